//! Loops of one tile, with every operand and register placed when the call is planned.
//!
//! A log-density is mostly such loops, and setting up the tile machine takes longer than they do.
#![allow(unsafe_code)]

use std::sync::Arc;

use dimwise_graph::Result;
use dimwise_kernels::{Mover, Picks, Reducer, Tiles, run_chain};
use dimwise_scalar::DType;
use smallvec::SmallVec;

use crate::in_place::Destination;
use crate::machine::{apply, out_of_range, scatter};
use crate::memory::{Memory, Region};
use crate::nest::{Nest, Operand};
use crate::program::{Instruction, Program, Register, TILE_STRIDE};

const CACHE_LINE: usize = 64;

/// Some bytes of a region.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Span {
    region: usize,
    start: usize,
    end: usize,
}

/// Evenly spaced elements of a region.
#[derive(Clone, Copy)]
struct Line {
    region: usize,
    offset: usize,
    stride: isize,
}

/// The elements of a region at `offset` plus `scale` times each of an index.
#[derive(Clone, Copy)]
struct Indexed {
    region: usize,
    offset: usize,
    scale: i64,
    index: Span,
}

enum Step {
    /// The chain or the kernel with this number in the program's body.
    Compute {
        at: usize,
        inputs: Box<[Span]>,
        outputs: Box<[Span]>,
    },
    Load {
        from: Line,
        to: Span,
        mover: Mover,
    },
    Store {
        from: Span,
        to: Line,
        mover: Mover,
    },
    Gather {
        from: Indexed,
        to: Span,
        width: usize,
    },
    Scatter {
        from: Span,
        to: Indexed,
        width: usize,
        adds: Option<DType>,
    },
    Fold {
        from: Span,
        to: Span,
        reducer: Reducer,
    },
    Combine {
        from: Span,
        to: Span,
        reducer: Reducer,
    },
}

pub(crate) struct Short {
    program: Arc<Program>,
    steps: Box<[Step]>,
    len: usize,
    slots: Span,
    pub work: usize,
}

impl Short {
    /// The bytes of scratch that the loop would need, if it is one tile.
    pub fn scratch(program: &Program, nest: &Nest) -> Option<usize> {
        let bytes = program.registers * register_bytes(nest) + program.slots * Tiles::SLOT;
        nest.levels.is_empty().then_some(bytes)
    }

    /// The loop, with its registers in the region `scratch`, unless it needs the tile machine.
    pub fn of(program: &Arc<Program>, nest: &Nest, scratch: usize) -> Option<Short> {
        let (len, mut steps) = (nest.tile, Vec::new());
        let mut registers = vec![Span::default(); program.registers];
        let line = |operand: usize| {
            let operand =
                Some(&nest.operands[operand]).filter(|operand| operand.uneven.is_none())?;
            let stride = if len == 1 { 1 } else { operand.lane_stride };
            Some(Line { region: operand.region?, offset: operand.offset as usize, stride })
        };
        let span = |Line { region, offset, .. }, count: usize, width: usize| Span {
            region,
            start: offset * width,
            end: (offset + count) * width,
        };
        let own = |to: Register, count: usize| {
            let start = to.number * register_bytes(nest);
            Span { region: scratch, start, end: start + count * to.width }
        };
        let destination = |to: Register, stored_in: Option<usize>| {
            let line = stored_in.and_then(line);
            match (Destination::of(to, line.map(|line| line.stride)), line) {
                (Destination::Operand, Some(line)) => span(line, len, to.width),
                (destination, _) => own(to, if destination == Destination::Sum { 1 } else { len }),
            }
        };
        let indexed = |operand: usize, index: Span| {
            let Operand { lane_stride: 0, index_strides, .. } = &nest.operands[operand] else {
                return None;
            };
            let (Line { region, offset, .. }, &[scale @ (1..)]) =
                (line(operand)?, &index_strides[..])
            else {
                return None;
            };
            Some(Indexed { region, offset, scale, index })
        };
        let prologue = program.prologue.iter().map(|load| (0, load));
        for (at, instruction) in prologue.chain(program.body.iter().enumerate()) {
            match *instruction {
                Instruction::Load { to, operand, mover, takes } => {
                    let from = line(operand)?;
                    registers[to.number] = match takes.span(from.stride, len) {
                        Some(count) => span(from, count, to.width),
                        None => {
                            steps.push(Step::Load { from, to: own(to, len), mover });
                            own(to, len)
                        }
                    };
                }
                Instruction::Chain(ref chain) => {
                    let inputs = chain.inputs.iter().map(|input| registers[input.number]).collect();
                    let outputs = chain.outputs.iter().map(|&(to, stored_in)| {
                        registers[to.number] = destination(to, stored_in);
                        registers[to.number]
                    });
                    steps.push(Step::Compute { at, inputs, outputs: outputs.collect() });
                }
                Instruction::Apply { to, ref arguments, stored_in, .. } => {
                    let inputs = arguments.iter().map(|input| registers[input.number]).collect();
                    registers[to.number] = destination(to, stored_in);
                    steps.push(Step::Compute {
                        at,
                        inputs,
                        outputs: [registers[to.number]].into(),
                    });
                }
                Instruction::Gather { to, stored_in, operand, ref indices, runs: None, .. } => {
                    let from = indexed(operand, registers[indices[0].register.number])?;
                    registers[to.number] = destination(to, stored_in);
                    steps.push(Step::Gather { from, to: registers[to.number], width: to.width });
                }
                Instruction::Scatter { from, operand, ref indices, adds, runs: None } => {
                    let to = indexed(operand, registers[indices[0].register.number])?;
                    steps.push(Step::Scatter {
                        from: registers[from.number],
                        to,
                        width: from.width,
                        adds,
                    });
                }
                Instruction::Store { from, operand, mover } => {
                    let (tile, to) =
                        (registers[from.number], line(operand).filter(|to| to.stride != 0)?);
                    if to.stride != 1 || tile != span(to, len, from.width) {
                        steps.push(Step::Store { from: tile, to, mover });
                    }
                }
                Instruction::Accumulate { from, operand, reducer, starts_empty, .. } => {
                    let (tile, result) = (registers[from.number], line(operand)?);
                    let one = span(result, 1, from.width);
                    match (starts_empty, result.stride) {
                        // The chain may as well write the sum where it belongs.
                        (true, stride) if from.is_sum && (stride == 0 || len == 1) => {
                            *last_write(&mut steps, tile)? = one
                        }
                        (true, stride) if stride == 0 || len == 1 => {
                            steps.push(Step::Fold { from: tile, to: one, reducer })
                        }
                        (false, 1) => steps.push(Step::Combine {
                            from: tile,
                            to: span(result, len, from.width),
                            reducer,
                        }),
                        _ => return None,
                    }
                }
                _ => return None,
            }
        }
        let start = program.registers * register_bytes(nest);
        let slots = Span { region: scratch, start, end: start + program.slots * Tiles::SLOT };
        Some(Short { program: program.clone(), steps: steps.into(), len, slots, work: nest.work })
    }

    pub fn run(&self, memory: &mut Memory) -> Result<()> {
        let at = |span: &Span| -> Region { memory.region(span.region).slice(span.start..span.end) };
        for step in &self.steps {
            // SAFETY: `memory` is alive. As in the tile machine, no step writes a register that it reads,
            // and an operand is stored over only once it is done with.
            unsafe {
                match step {
                    Step::Compute { at: number, inputs, outputs } => {
                        let (mut sources, mut results) =
                            (SmallVec::<[&[u8]; 64]>::new(), SmallVec::<[&mut [u8]; 32]>::new());
                        inputs.iter().for_each(|span| sources.push(at(span).read()));
                        match &self.program.body[*number] {
                            Instruction::Chain(chain) => {
                                outputs.iter().for_each(|span| results.push(at(span).write()));
                                let (len, slots) =
                                    (self.len * chain.dtype.bytes(), at(&self.slots).write());
                                let tiles = &mut Tiles {
                                    len,
                                    inputs: &sources,
                                    outputs: &mut results,
                                    slots,
                                    reads_ahead: false,
                                    fence: None,
                                };
                                run_chain(self.program.level, chain.dtype, &chain.links, tiles);
                            }
                            Instruction::Apply { kernel, node, .. } => {
                                apply(kernel, node, &sources, at(&outputs[0]).write())?
                            }
                            _ => unreachable!("only chains and kernels compute"),
                        }
                    }
                    Step::Load { from, to, mover } => mover.load(
                        memory.region(from.region).read(),
                        from.offset,
                        from.stride,
                        at(to).write(),
                    ),
                    Step::Store { from, to, mover } => mover.store(
                        at(from).read(),
                        memory.region(to.region).write(),
                        to.offset,
                        to.stride,
                    ),
                    Step::Gather { from, to, width } => {
                        let (picks, source) =
                            (from.picks(at(&from.index).read()), memory.region(from.region));
                        picks
                            .gather(self.program.level, *width, source.read(), at(to).write())
                            .map_err(out_of_range)?
                    }
                    Step::Scatter { from, to, width, adds } => {
                        let (picks, target) =
                            (to.picks(at(&to.index).read()), memory.region(to.region));
                        scatter(
                            self.program.level,
                            picks,
                            *adds,
                            *width,
                            at(from).read(),
                            target.write(),
                        )?
                    }
                    Step::Fold { from, to, reducer } => {
                        reducer.fold(at(from).read(), at(to).write())
                    }
                    Step::Combine { from, to, reducer } => {
                        reducer.accumulate(at(to).write(), at(from).read())
                    }
                }
            }
        }
        Ok(())
    }
}

impl Indexed {
    #[inline]
    fn picks<'a>(&self, index: &'a [u8]) -> Picks<'a> {
        Picks::scaled(self.offset, bytemuck::cast_slice(index), self.scale)
    }
}

/// Room for a tile of the widest elements.
fn register_bytes(nest: &Nest) -> usize {
    (nest.tile * 8).next_multiple_of(CACHE_LINE).min(TILE_STRIDE)
}

/// The output of the last step that wrote `tile`.
fn last_write(steps: &mut [Step], tile: Span) -> Option<&mut Span> {
    steps.iter_mut().rev().find_map(|step| match step {
        Step::Compute { outputs, .. } => outputs.iter_mut().find(|output| **output == tile),
        _ => None,
    })
}
