//! The tile machine: runs a program over every tile of a nest.
#![allow(unsafe_code)]

mod uneven;

use std::cell::RefCell;
use std::ops::Range;

use dimwise_graph::ops::{Map, Op};
use dimwise_graph::{Buffer, Error, Result, Tensor};
use dimwise_kernels::{
    Fault, Kernel, Mover, Picks, Reducer, Runs, Spacing, Tiles, add_scaled, panel_dots, panel_sums,
    ramp, run_chain,
};
use dimwise_scalar::{DType, ScalarOp};
use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::memory::{Memory, Region};
use crate::nest::{Nest, Split, Use};
use crate::program::{Chain, IndexRuns, IndexTile, Instruction, Program, Register, TILE_STRIDE};
use crate::sheet::{UNEVEN, Uneven};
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
    /// Whether the region holds the elements at `shift` plus `stride` times each of `counts` from
    /// here. The builder checks its indices, but a graph from a file may not.
    #[inline]
    fn reaches(&self, shift: isize, stride: isize, counts: [i64; 2], width: usize) -> bool {
        let first = self.offset as i128 + shift as i128;
        let offsets = counts.map(|count| first + i128::from(count) * stride as i128);
        self.region.is_none_or(|region| offsets.iter().all(|&at| region.holds(at, width)))
    }
}

/// Folds of whole tiles that are all bound for one element of a result. For an uneven operand it is
/// one tile of `len` elements: the last that was copied, or `count` of them combined.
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
        // After the registers come one spare tile, and one for each operand that is uneven or folded into.
        let mut tiles = program.registers + 1;
        if cursors.len() < nest.operands.len() {
            cursors.resize(nest.operands.len(), Cursor::default());
        }
        let cursors = &mut cursors[..nest.operands.len()];
        for (cursor, operand) in cursors.iter_mut().zip(&nest.operands) {
            cursor.region = operand.region.map(|region| memory.region(region));
            (cursor.offset, cursor.stride) = (operand.offset, operand.lane_stride);
            (cursor.pending.count, cursor.pending.tile) = (0, tiles);
            tiles += usize::from(
                cursor.stride == UNEVEN || matches!(operand.usage, Use::Reduce(_) | Use::Scatter),
            );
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
            len: nest.tile,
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
    /// The length of the current tile.
    len: usize,
    /// A bit for each level that has left its first position.
    advanced: u64,
}

// Every unsafe method here needs what `run_task` states. Beyond that, an instruction never writes
// the register of one of its arguments, and no operand is both read and written.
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
        let mut tiles = 0u8;
        'tiles: loop {
            if let Some(level) = nest.tile_level {
                self.len = nest.tile.min(nest.lanes - counters[level] * nest.tile);
            }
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
        self.storage.slice(number * TILE_STRIDE..number * TILE_STRIDE + self.len * width)
    }

    #[inline]
    fn spare_tile(&self, width: usize) -> Region {
        self.own_tile(self.program.registers, width)
    }

    #[inline]
    unsafe fn read<'t>(&self, register: Register) -> &'t [u8] {
        let len = if register.is_sum { 1 } else { self.len };
        self.registers[register.number].slice(0..len * register.width).read()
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
                Instruction::Load { to, operand, mover } => self.load(*to, *operand, 0, mover),
                Instruction::Point { to, operand } => {
                    let Cursor { region, offset, .. } = &self.cursors[*operand];
                    self.registers[to.number] =
                        region.unwrap_or(Region::EMPTY).elements(*offset, 1, to.width);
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
                    self.store(self.read(*from), from.width, *operand, mover)
                }
                Instruction::Accumulate { from, operand, mover, reducer, starts_empty, .. } => {
                    let is_first = self.advanced & self.nest.operands[*operand].still_levels == 0;
                    self.accumulate(*from, *operand, mover, reducer, *starts_empty && is_first);
                }
                Instruction::Gather { to, operand, mover, indices, runs } => {
                    match self.along_runs(*operand, indices, runs) {
                        Some((runs, dtype, first, spacing)) => {
                            let (source, tile) = (
                                self.cursors[*operand].region.unwrap_or(Region::EMPTY),
                                self.own_tile(to.number, to.width),
                            );
                            runs.gather(
                                self.program.level,
                                dtype,
                                first,
                                source.read(),
                                spacing,
                                tile.write(),
                            );
                            self.registers[to.number] = tile;
                        }
                        None => self.gather(*to, *operand, mover, indices)?,
                    }
                }
                Instruction::Scatter { from, operand, indices, adds, runs } => {
                    let (tile, target) = (
                        self.read(*from),
                        self.cursors[*operand].region.unwrap_or(Region::EMPTY).write(),
                    );
                    if let Some((runs, dtype, first, spacing)) =
                        self.along_runs(*operand, indices, runs)
                    {
                        runs.scatter_add(self.program.level, dtype, first, tile, spacing, target);
                        continue;
                    }
                    let (level, picks) = (self.program.level, self.picks(*operand, indices));
                    let written = match adds {
                        Some(dtype) => picks.scatter_add(level, *dtype, tile, target),
                        None => picks.scatter(level, from.width, tile, target),
                    };
                    written.map_err(out_of_range)?;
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
        match stored_in.filter(|&operand| self.cursors[operand].stride == 1 || self.nest.tile == 1)
        {
            Some(operand) => self.span(operand, to.width).0,
            None => self.own_tile(to.number, to.width),
        }
    }

    #[inline]
    unsafe fn run_chain(&mut self, Chain { dtype, links, inputs, outputs, .. }: &Chain) {
        let (mut sources, mut results) =
            (SmallVec::<[&[u8]; 64]>::new(), SmallVec::<[&mut [u8]; 32]>::new());
        for input in inputs {
            let len = if input.is_uniform { 1 } else { self.len };
            sources.push(self.registers[input.number].slice(0..len * input.width).read());
        }
        for &(to, stored_in) in outputs {
            let out = self.destination(to, stored_in);
            self.registers[to.number] = out;
            results.push(out.write());
        }
        let (len, slots) = (self.len * dtype.bytes(), self.slots.write());
        run_chain(
            self.program.level,
            *dtype,
            links,
            &mut Tiles { len, inputs: &sources, outputs: &mut results, slots },
        );
    }

    /// The runs of an index, where the current tile starts in it, and the spacing of what it picks,
    /// if the tile runs along the index and along nothing else.
    #[inline(always)]
    fn along_runs<'r>(
        &self,
        operand: usize,
        indices: &[IndexTile],
        runs: &'r IndexRuns,
    ) -> Option<(&'r Runs, DType, usize, Spacing)> {
        let (found, dtype) = runs.as_ref()?;
        let (runs, extremes) = &**found;
        let (own, index) = (&self.cursors[operand], &self.cursors[indices[0].operand?]);
        let spacing = Spacing {
            offset: own.offset,
            stride: self.nest.operands[operand].index_strides[0] as isize,
        };
        // An index that is out of range is left to the general way, which reports it.
        let is_in_range = own.reaches(0, spacing.stride, *extremes, dtype.bytes());
        (own.stride == 0 && index.stride == 1 && is_in_range).then_some((
            runs,
            *dtype,
            index.offset as usize,
            spacing,
        ))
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

    #[inline]
    unsafe fn store(&self, tile: &[u8], width: usize, operand: usize, mover: &Mover) {
        let (span, first) = self.span(operand, width);
        if span.starts_at(tile.as_ptr()) {
            return;
        }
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
        let (tile, Cursor { offset, stride, pending, .. }) =
            (self.read(from), self.cursors[operand]);
        match stride {
            _ if self.nest.tile == 1 && !overwrites => {
                reducer.accumulate(self.span(operand, from.width).0.write(), tile)
            }
            0 if overwrites && self.nest.operands[operand].still_levels == 0 => {
                reducer.fold(tile, self.span(operand, from.width).0.write())
            }
            0 => {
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

    /// Where the elements or the rows of the current tile of a gather or a scatter are.
    unsafe fn picks<'t>(&self, operand: usize, indices: &[IndexTile]) -> Picks<'t> {
        let (Cursor { region, offset, stride, .. }, scales) =
            (self.cursors[operand], &self.nest.operands[operand].index_strides);
        let tile = |index: &IndexTile| bytemuck::cast_slice(self.read(index.register));
        if let (Some(_), 0, [1]) = (region, stride, &scales[..]) {
            return Picks::elements(offset as usize, tile(&indices[0]));
        }
        let offsets = if stride == UNEVEN {
            self.uneven_offsets(operand, offset, self.spare_tile(8))
        } else {
            let offsets = bytemuck::cast_slice_mut(self.spare_tile(8).write());
            ramp(self.program.level, offset as i64, stride as i64, offsets);
            offsets
        };
        indices.iter().zip(scales).for_each(|(index, &scale)| {
            add_scaled(self.program.level, offsets, tile(index), scale)
        });
        match self.nest.operands[operand].uneven {
            Some(Uneven::Picked { along, .. }) => Picks::rows(offsets, self.nest.columns, along),
            _ => Picks::elements(0, offsets),
        }
    }

    unsafe fn gather(
        &mut self,
        to: Register,
        operand: usize,
        mover: &Mover,
        indices: &[IndexTile],
    ) -> Result<()> {
        // Indices that stay the same along the tile pick a whole row, which is a plain load.
        if indices
            .iter()
            .all(|index| index.operand.is_some_and(|operand| self.cursors[operand].stride == 0))
        {
            let scaled = indices.iter().zip(&self.nest.operands[operand].index_strides);
            let shift = scaled.map(|(index, scale)| {
                bytemuck::cast_slice::<_, i64>(self.read(index.register))[0] * scale
            });
            let (shift, cursor) = (shift.sum::<i64>() as isize, &self.cursors[operand]);
            let ends = [0, self.len as i64 - 1];
            let stride = if cursor.stride == UNEVEN { 0 } else { cursor.stride };
            if !cursor.reaches(shift, stride, ends, to.width) {
                return Err(out_of_range(Fault { lane: 0 }));
            }
            self.load(to, operand, shift, mover);
            return Ok(());
        }
        let (picks, tile) = (self.picks(operand, indices), self.own_tile(to.number, to.width));
        match self.cursors[operand].region {
            Some(region) => picks
                .gather(self.program.level, to.width, region.read(), tile.write())
                .map_err(out_of_range)?,
            None => tile.write().copy_from_slice(bytemuck::cast_slice(picks.offsets())),
        }
        self.registers[to.number] = tile;
        Ok(())
    }
}

fn out_of_range(_: Fault) -> Error {
    Error::index("an index is out of range")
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
