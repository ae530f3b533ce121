//! The tile machine: runs a program over every tile of a nest.
#![allow(unsafe_code)]

mod indexed;
mod uneven;

use std::cell::RefCell;
use std::ops::Range;

use dimwise_graph::ops::{Map, Op};
use dimwise_graph::{Buffer, Error, Result, Tensor};
use dimwise_kernels::{
    Fault, Fence, Kernel, Mover, Reducer, Tiles, panel_dots, panel_sums, ramp, run_chain,
};
use dimwise_scalar::ScalarOp;
pub(crate) use indexed::{out_of_range, scatter};
use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::in_place::{Destination, MIN_ROW_WITH_GAPS};
use crate::memory::{Memory, Region};
use crate::nest::{Nest, Split, Use};
use crate::program::{Chain, Instruction, Program, Register, TILE_STRIDE};
use crate::sheet::{STRIP, UNEVEN, Uneven};
use crate::threads::with_threads;

/// How many tiles' folds are collected before they are folded in turn. Two levels keep long sums
/// accurate.
const MAX_PENDING: usize = 64;

/// Runs one loop.
pub(crate) fn run(program: &Program, nest: &Nest, memory: &mut Memory) -> Result<()> {
    let memory = *memory;
    let Some(Split { level, chunks }) = nest.split else {
        return run_task(program, nest, memory, None, &[]);
    };
    // A reduction that folds the split level gets one partial result for each task.
    let mut partials = Vec::new();
    for instruction in &program.body {
        if let Instruction::Accumulate { operand, reducer, .. }
        | Instruction::Weigh { operand, reducer, .. } = instruction
            && let (Use::Reduce(count), 0) =
                (nest.operands[*operand].usage, nest.levels[level].strides[*operand])
        {
            let bytes = count * nest.operands[*operand].width;
            partials.push((*operand, *reducer, bytes, Buffer::new(chunks * bytes)?));
        }
    }
    let regions: Vec<_> = partials
        .iter_mut()
        .map(|(operand, _, bytes, all)| (*operand, *bytes, Region::writing(all)))
        .collect();
    let length = nest.levels[level].length as u128;
    let task = |chunk: usize| {
        dimwise_kernels::Stop::checkpoint();
        let [start, end] =
            [chunk, chunk + 1].map(|at| (length * at as u128 / chunks as u128) as usize);
        let own = regions
            .iter()
            .map(|&(operand, bytes, all)| (operand, all.slice(chunk * bytes..(chunk + 1) * bytes)));
        run_task(
            program,
            nest,
            memory,
            Some((level, start..end)),
            &own.collect::<SmallVec<[_; 4]>>(),
        )
    };
    let failure = |chunk| task(chunk).err();
    let failure = with_threads(nest.work, |parallel| {
        if parallel {
            (0..chunks).into_par_iter().find_map_first(failure)
        } else {
            (0..chunks).find_map(failure)
        }
    });
    failure.map_or(Ok(()), Err)?;

    for (operand, reducer, bytes, mut all) in partials {
        let total = uneven::fold_by_halves(&reducer, &mut all, bytes);
        let result =
            nest.operands[operand].region.map_or(Region::EMPTY, |region| memory.region(region));
        // SAFETY: all tasks are over, and this loop alone writes its result.
        unsafe { result.slice(0..bytes).write() }.copy_from_slice(total);
    }
    Ok(())
}

/// Where one operand stands.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// `None` for positions.
    region: Option<Region>,
    offset: isize,
    stride: isize,
    pending: Pending,
}

impl Cursor {
    #[inline]
    fn memory(&self) -> Region {
        self.region.unwrap_or(Region::EMPTY)
    }
}

/// Folds of whole tiles that are all bound for one element of a result. For an uneven operand it is
/// `count` tiles of `len` elements: the last that were copied or transposed, or some that are combined in one.
#[derive(Clone, Copy, Default)]
struct Pending {
    count: usize,
    len: usize,
    offset: isize,
    overwrites: bool,
    /// Which tile of the machine's storage holds them.
    tile: usize,
}

/// What a thread keeps from one loop to the next.
#[derive(Default)]
struct Scratch {
    storage: Option<Buffer>,
    registers: Vec<Region>,
    cursors: Vec<Cursor>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Runs the part of a loop in which one level covers `range`. `partials` stand in for some results.
fn run_task(
    program: &Program,
    nest: &Nest,
    memory: Memory,
    range: Option<(usize, Range<usize>)>,
    partials: &[(usize, Region)],
) -> Result<()> {
    SCRATCH.with_borrow_mut(|Scratch { storage, registers, cursors }| {
        // After the registers come one spare tile, and those of the operands that are uneven or folded into.
        let mut tiles = program.registers + 1;
        if cursors.len() < nest.operands.len() {
            cursors.resize(nest.operands.len(), Cursor::default());
        }
        let cursors = &mut cursors[..nest.operands.len()];
        for (cursor, operand) in cursors.iter_mut().zip(&nest.operands) {
            cursor.region = operand.region.map(|region| memory.region(region));
            (cursor.offset, cursor.stride) = (operand.offset, operand.lane_stride);
            (cursor.pending.count, cursor.pending.tile) = (0, tiles);

            tiles += match (&operand.uneven, operand.usage) {
                (Some(Uneven::Transposed { .. }), _) => STRIP,
                (Some(Uneven::Copied(_)), _) => (nest.tile * operand.width).div_ceil(TILE_STRIDE),
                (Some(_), _) | (_, Use::Reduce(_) | Use::Scatter) => 1,
                (None, Use::Read | Use::Write) => 0,
            };
        }
        partials.iter().for_each(|&(operand, region)| cursors[operand].region = Some(region));
        let (tiled, bytes) =
            (tiles * TILE_STRIDE, tiles * TILE_STRIDE + program.slots * Tiles::SLOT);
        let storage = match storage {
            Some(storage) if storage.len() >= bytes => storage,
            _ => storage.insert(Buffer::new(bytes)?),
        };
        if registers.len() < program.registers {
            registers.resize(program.registers, Region::EMPTY);
        }
        let storage = Region::writing(storage);
        let mut machine = Machine {
            program,
            nest,
            storage,
            slots: storage.slice(tiled..bytes),
            registers,
            cursors,
            // SAFETY: only final results are streamed, which no instruction reads or writes again.
            fence: nest.streams.then(|| unsafe { Fence::new() }),
            len: nest.tile,
            rows: nest.tile / nest.columns,
            steps_left: 0,
            advanced: 0,
        };
        // SAFETY: `memory` is alive, the storage is this thread's own, and `Nest` splits a loop only
        // where the ranges that its tasks write stay apart.
        unsafe { machine.run(range) }
    })
}

struct Machine<'a> {
    program: &'a Program,
    nest: &'a Nest,
    storage: Region,
    /// The part of the storage that chains keep their values in.
    slots: Region,
    /// Where each register's tile is: in the storage, or in an operand that is contiguous.
    registers: &'a mut [Region],
    cursors: &'a mut [Cursor],
    fence: Option<Fence>,
    /// The length of the current tile, and its rows.
    len: usize,
    rows: usize,
    /// How often the innermost level has still to step.
    steps_left: usize,
    /// A bit for each level that has left its first position.
    advanced: u64,
}

// Every unsafe method here needs what `run_task` states. Beyond that, an instruction never writes
// the register of one of its arguments, and a loop stores over what it reads only once it is done with
// that tile.
#[allow(unsafe_op_in_unsafe_fn)]
impl Machine<'_> {
    unsafe fn run(&mut self, range: Option<(usize, Range<usize>)>) -> Result<()> {
        let Machine { program, nest, .. } = *self;
        self.execute(&program.prologue)?;
        if nest.levels.is_empty() {
            self.execute(&program.body)?;
        } else {
            self.visit_tiles(range)?;
        }
        for instruction in &program.body {
            if let Instruction::Accumulate { from, operand, reducer, .. } = instruction
                && self.cursors[*operand].pending.count > 0
            {
                self.flush(*operand, reducer, from.width);
            }
        }
        Ok(())
    }

    unsafe fn visit_tiles(&mut self, range: Option<(usize, Range<usize>)>) -> Result<()> {
        let Machine { program, nest, .. } = *self;
        let mut ranges: SmallVec<[_; 6]> =
            nest.levels.iter().map(|level| 0..level.length).collect();
        let mut counters: SmallVec<[usize; 6]> = smallvec![0; ranges.len()];
        if let Some((level, range)) = range {
            self.step(level, range.start as isize);
            (counters[level], ranges[level]) = (range.start, range);
        }
        let (ranges, counters) = (&ranges[..], &mut counters[..]);
        let (mut tiles, innermost) = (0u8, ranges.len() - 1);
        let (rows, all_rows) = (self.rows, nest.lanes / nest.columns);
        'tiles: loop {
            if let Some(level) = nest.tile_level {
                self.rows = rows.min(all_rows - counters[level] * rows);
                self.len = self.rows * nest.columns;
            }
            self.steps_left = ranges[innermost].end - 1 - counters[innermost];
            self.execute(&program.body)?;
            tiles = tiles.wrapping_add(1);
            if tiles == 0 {
                dimwise_kernels::Stop::checkpoint();
            }
            for (level, range) in ranges.iter().enumerate().rev() {
                if counters[level] + 1 < range.end {
                    counters[level] += 1;
                    self.advanced |= 1 << level;
                    self.step(level, 1);
                    continue 'tiles;
                }
                counters[level] = range.start;
                self.advanced &= !(1 << level);
                self.step(level, 1 - range.len() as isize);
            }
            return Ok(());
        }
    }

    #[inline]
    fn step(&mut self, level: usize, by: isize) {
        for (cursor, stride) in self.cursors.iter_mut().zip(&self.nest.levels[level].strides) {
            cursor.offset = cursor.offset.wrapping_add(stride.wrapping_mul(by));
        }
    }

    /// Room for the current tile in the storage's tile `number`.
    #[inline]
    fn own_tile(&self, number: usize, width: usize) -> Region {
        self.own_bytes(number, self.len * width)
    }

    #[inline]
    fn own_bytes(&self, number: usize, bytes: usize) -> Region {
        self.storage.slice(number * TILE_STRIDE..number * TILE_STRIDE + bytes)
    }

    #[inline]
    fn spare_tile(&self, width: usize) -> Region {
        self.own_tile(self.program.registers, width)
    }

    #[inline]
    unsafe fn read<'t>(&self, register: Register) -> &'t [u8] {
        self.registers[register.number].at_most(self.len * register.width).read()
    }

    /// The memory that the current tile of an operand spans, and where in it the tile starts.
    #[inline]
    fn span(&self, operand: usize, width: usize) -> (Region, usize) {
        let Cursor { region, offset, stride, .. } = self.cursors[operand];
        let reach = stride.unsigned_abs() * (self.len - 1);
        let first = if stride < 0 { reach } else { 0 };
        (region.unwrap_or(Region::EMPTY).elements(offset - first as isize, reach + 1, width), first)
    }

    #[inline]
    unsafe fn execute(&mut self, instructions: &[Instruction]) -> Result<()> {
        for instruction in instructions {
            match instruction {
                Instruction::Load { to, operand, mover, takes } => {
                    let Cursor { region, offset, stride, .. } = self.cursors[*operand];
                    match (region, takes.span(stride, self.len)) {
                        (Some(region), Some(count)) => {
                            self.registers[to.number] = region.elements(offset, count, to.width)
                        }
                        (None, _) if takes.first && stride == 1 => {
                            let first = self.own_bytes(to.number, to.width);
                            first.write().copy_from_slice(&(offset as i64).to_ne_bytes());
                            self.registers[to.number] = first;
                        }
                        _ => self.load(*to, *operand, 0, mover),
                    }
                }
                Instruction::Apply { to, arguments, stored_in: None, node, .. }
                    if self.needs_no_wrapping(node, arguments) =>
                {
                    self.registers[to.number] = self.registers[arguments[0].number]
                }
                Instruction::Chain(chain) => self.run_chain(chain),
                Instruction::Apply { to, kernel, arguments, stored_in, node } => {
                    let out = self.destination(*to, *stored_in);
                    let mut tiles: [&[u8]; 5] = [&[]; 5];
                    tiles
                        .iter_mut()
                        .zip(arguments)
                        .for_each(|(tile, &argument)| *tile = self.read(argument));
                    let tiles = &tiles[..arguments.len()];
                    apply(kernel, node, tiles, out.write())?;
                    self.registers[to.number] = out;
                }
                Instruction::Dots { to, matrix, vector, columns, dtype } => {
                    let (out, vector) =
                        (self.own_tile(to.number, to.width), self.rest(*vector, to.width));
                    let (panels, vector) =
                        (self.rest(*matrix, to.width), vector.slice(0..columns * to.width));
                    panel_dots(
                        self.program.level,
                        *dtype,
                        panels.read(),
                        vector.read(),
                        out.write(),
                    );
                    self.registers[to.number] = out;
                }
                Instruction::Weigh { from, matrix, operand, columns, reducer, dtype } => {
                    let spare = self.storage.skip(self.program.registers * TILE_STRIDE);
                    let [sum, spare] = [self.rest(*operand, from.width), spare]
                        .map(|room| room.slice(0..columns * from.width));
                    let (panels, out) = (
                        self.rest(*matrix, from.width),
                        if self.advanced == 0 { sum } else { spare },
                    );
                    panel_sums(
                        self.program.level,
                        *dtype,
                        panels.read(),
                        self.read(*from),
                        out.write(),
                    );
                    if self.advanced != 0 {
                        reducer.accumulate(sum.write(), spare.read());
                    }
                }
                Instruction::Check { holds, node } => {
                    if let (Op::Check(check), 0) =
                        (node.op(), self.read(*holds).iter().fold(1, |all, holds| all & holds))
                    {
                        return Err(Error::value(&*check.message).at(node.site()));
                    }
                }
                Instruction::Store { from, operand, mover } => {
                    let (tile, cursor) = (self.read(*from), &self.cursors[*operand]);
                    if !cursor.memory().is_at(cursor.offset, from.width, tile.as_ptr()) {
                        self.store(tile, from.width, *operand, mover)
                    }
                }
                Instruction::Accumulate { from, operand, mover, reducer, starts_empty, .. } => {
                    let is_first = self.advanced & self.nest.operands[*operand].still_levels == 0;
                    self.accumulate(*from, *operand, mover, reducer, *starts_empty && is_first);
                }
                Instruction::Gather { to, stored_in, operand, mover, indices, runs } => {
                    self.gather(*to, *stored_in, *operand, mover, indices, runs)?
                }
                Instruction::Scatter { from, operand, indices, adds, runs } => {
                    self.scatter(*from, *operand, indices, *adds, runs)?
                }
            }
        }
        Ok(())
    }

    /// The memory of an operand from the current tile on.
    fn rest(&self, operand: usize, width: usize) -> Region {
        let Cursor { region, offset, .. } = self.cursors[operand];
        region.unwrap_or(Region::EMPTY).skip(offset as usize * width)
    }

    /// Where a result goes: straight to the operand that stores it, if that is contiguous.
    #[inline(always)]
    fn destination(&self, to: Register, stored_in: Option<usize>) -> Region {
        let cursor = stored_in.map(|operand| &self.cursors[operand]);
        let stride = cursor.map(|cursor| if self.nest.tile == 1 { 1 } else { cursor.stride });
        match (Destination::of(to, stride), cursor) {
            (Destination::Operand, Some(cursor)) => {
                cursor.memory().elements(cursor.offset, self.len, to.width)
            }
            (Destination::Sum, _) => self.own_bytes(to.number, to.width),
            _ => self.own_tile(to.number, to.width),
        }
    }

    #[inline]
    unsafe fn run_chain(&mut self, chain: &Chain) {
        let Chain { dtype, links, inputs, outputs, .. } = chain;
        let (mut sources, mut results) =
            (SmallVec::<[&[u8]; 64]>::new(), SmallVec::<[&mut [u8]; 32]>::new());
        let (len, mut reads_memory, mut are_spaced_alike) = (self.len * dtype.bytes(), false, true);
        for input in inputs {
            let tile = self.registers[input.number];
            let tile = if input.is_uniform { tile.at_most(input.width) } else { tile }.read();
            let has_gaps = tile.len() > len && self.nest.columns >= MIN_ROW_WITH_GAPS;
            are_spaced_alike &= (tile.len() == len || has_gaps)
                && sources.first().is_none_or(|first| first.len() == tile.len());
            reads_memory |= tile.len() > input.width && !self.storage.contains(tile.as_ptr());
            sources.push(tile);
        }
        let mut fence = self.fence.as_ref().filter(|_| chain.is_final);
        for &(to, stored_in) in outputs {
            let folds_rows =
                |at: usize| matches!(self.nest.operands[at].uneven, Some(Uneven::RowFolds));
            let out = if to.is_sum
                && stored_in.is_some_and(folds_rows)
                && chain.is_dot()
                && are_spaced_alike
            {
                self.own_bytes(to.number, self.rows * to.width)
            } else {
                self.destination(to, stored_in)
            };
            self.registers[to.number] = out;
            fence = fence.filter(|_| !self.storage.contains(out.read().as_ptr()));
            results.push(out.write());
        }
        let (slots, reads_ahead) = (self.slots.write(), reads_memory && self.nest.reads_ahead);
        run_chain(
            self.program.level,
            *dtype,
            links,
            &mut Tiles { len, inputs: &sources, outputs: &mut results, slots, reads_ahead, fence },
        );
    }

    /// Loads the current tile of an operand, moved by `shift`. A contiguous one is not copied.
    #[inline]
    unsafe fn load(&mut self, to: Register, operand: usize, shift: isize, mover: &Mover) {
        let Cursor { region, offset, stride, .. } = self.cursors[operand];
        let offset = offset + shift;
        if let (Some(region), true) = (region, stride == 1 || self.nest.tile == 1) {
            self.registers[to.number] = region.elements(offset, self.len, to.width);
            return;
        }
        if stride == UNEVEN {
            return self.load_uneven(to, operand, offset, mover);
        }
        let tile = self.own_tile(to.number, to.width);
        match region {
            None => ramp(
                self.program.level,
                offset as i64,
                stride as i64,
                bytemuck::cast_slice_mut(tile.write()),
            ),
            Some(region) if stride == 0 => {
                mover.fill(region.elements(offset, 1, to.width).read(), tile.write())
            }
            Some(region) => mover.load(region.read(), offset as usize, stride, tile.write()),
        }
        self.registers[to.number] = tile;
    }

    unsafe fn store(&self, tile: &[u8], width: usize, operand: usize, mover: &Mover) {
        let (span, first) = self.span(operand, width);

        match self.cursors[operand].stride {
            0 => span.write().copy_from_slice(&tile[tile.len() - width..]),
            1 => span.write().copy_from_slice(tile),
            stride => mover.store(tile, span.write(), first, stride),
        }
    }

    #[inline]
    unsafe fn accumulate(
        &mut self,
        from: Register,
        operand: usize,
        mover: &Mover,
        reducer: &Reducer,
        overwrites: bool,
    ) {
        let (tile, Cursor { offset, stride, .. }) = (self.read(from), self.cursors[operand]);
        match stride {
            _ if self.nest.tile == 1 && !overwrites => {
                reducer.accumulate(self.span(operand, from.width).0.write(), tile)
            }
            0 if overwrites && self.nest.operands[operand].still_levels == 0 => {
                let result = self.cursors[operand].memory().elements(offset, 1, from.width).write();
                match (from.is_sum, from.width) {
                    // With a known width, the copy of a finished sum is one move.
                    (true, 4) => result[..4].copy_from_slice(&tile[..4]),
                    (true, 8) => result[..8].copy_from_slice(&tile[..8]),
                    _ => reducer.fold(tile, result),
                }
            }
            0 => {
                let pending = &self.cursors[operand].pending;
                if pending.offset != offset || pending.count == MAX_PENDING {
                    self.flush(operand, reducer, from.width);
                }
                let pending = &mut self.cursors[operand].pending;
                if pending.count == 0 {
                    (pending.offset, pending.overwrites) = (offset, overwrites);
                }
                let start = pending.tile * TILE_STRIDE + pending.count * from.width;
                pending.count += 1;
                reducer.fold(tile, self.storage.slice(start..start + from.width).write());
            }
            UNEVEN => self.accumulate_uneven(tile, operand, reducer, overwrites),
            _ if overwrites => self.store(tile, from.width, operand, mover),
            1 => reducer.accumulate(self.span(operand, from.width).0.write(), tile),
            _ => {
                let ((span, first), sum) =
                    (self.span(operand, from.width), self.spare_tile(from.width).write());
                mover.load(span.read(), first, stride, sum);
                reducer.accumulate(sum, tile);
                mover.store(sum, span.write(), first, stride);
            }
        }
    }

    /// Folds an operand's pending folds into their element of the result.
    unsafe fn flush(&mut self, operand: usize, reducer: &Reducer, width: usize) {
        if self.cursors[operand].stride == UNEVEN {
            return self.flush_columns(operand, reducer, width);
        }
        let Cursor { region: Some(region), pending, .. } = &mut self.cursors[operand] else {
            return;
        };
        let (count, start) = (std::mem::take(&mut pending.count), pending.tile * TILE_STRIDE);
        if count == 0 {
            return;
        }
        let folds = self.storage.slice(start..start + count * width).read();
        let result = region.elements(pending.offset, 1, width).write();
        match (pending.overwrites, count) {
            (true, 1) => result.copy_from_slice(folds),
            (true, _) => reducer.fold(folds, result),
            (false, _) => {
                let mut total = 0u64;
                let total = &mut bytemuck::bytes_of_mut(&mut total)[..width];
                reducer.fold(folds, total);
                reducer.accumulate(result, total);
            }
        }
    }
}

/// Runs the kernel of `node`.
#[inline]
pub(crate) fn apply(
    kernel: &Kernel,
    node: &Tensor,
    arguments: &[&[u8]],
    out: &mut [u8],
) -> Result<()> {
    kernel.run(arguments, out).map_err(|fault| explain_fault(node, arguments, fault))
}

#[cold]
fn explain_fault(node: &Tensor, arguments: &[&[u8]], Fault { lane }: Fault) -> Error {
    let error = match node.op() {
        Op::Map(Map(ScalarOp::WrapIndex)) => {
            let [index, length] =
                [0, 1].map(|at| bytemuck::cast_slice::<_, i64>(arguments[at])[lane]);
            Error::index(format!("index {index} is out of range for an axis of length {length}"))
        }
        _ => Error::value("integers cannot be raised to a negative power"),
    };
    error.at(node.site())
}
