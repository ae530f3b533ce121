//! A fused group as a short register program over tiles.
//!
//! `assemble` writes one instruction for each node, `chains` joins the arithmetic among them, and
//! `registers` then packs what is left into few tiles.

mod assemble;
mod chains;
mod registers;

use std::sync::Arc;

pub(crate) use assemble::kernel_of;
use dimwise_graph::{Result, Tensor};
use dimwise_kernels::{Kernel, Level, Link, Mover, Reducer, Runs, dot_factors};
use dimwise_scalar::DType;
use smallvec::{SmallVec, smallvec};

use crate::fusion::{Group, Sink, Value, Values};
use crate::in_place::Takes;

/// The most bytes in a register. They are halved for a program with more than each of these numbers of
/// registers, so that all stay in the first-level cache.
const TILE_BYTES: usize = 8192;
const CROWDED: [usize; 2] = [3, 10];

/// The distance between registers. The extra cache lines keep them from sharing cache sets.
pub(crate) const TILE_STRIDE: usize = TILE_BYTES + 5 * 64;

/// The memory that one operand of a loop stands for.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// A node that has a place already.
    Load(Value),
    /// The source of this selection, as the selection sees it.
    Gather(Value),
    /// The panels of a matrix that has one row for each element of the loop, and this many rows.
    Panels(Value, usize),
    /// All of a node, in row-major order.
    Whole(Value),
    Write(Sink),
}

/// A register, and the width of the elements in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Register {
    pub number: usize,
    pub width: usize,
    /// Whether it is loaded from a scalar.
    pub is_uniform: bool,
    /// Whether whatever computes it also sums it, as far as the loop's order allows. Its length then tells
    /// what it holds: the sum of a tile, that of each row, or the tile as it is.
    pub is_sum: bool,
}

/// An index tensor of a gather or a scatter.
#[derive(Clone, Copy)]
pub(crate) struct IndexTile {
    pub register: Register,
    /// The operand that it was loaded from, if the loop does not compute it.
    pub operand: Option<usize>,
}

pub(crate) type IndexTiles = SmallVec<[IndexTile; 1]>;

/// Float arithmetic that runs in vector registers.
pub(crate) struct Chain {
    pub dtype: DType,
    pub links: Vec<Link>,
    pub inputs: Vec<Register>,
    /// Each with the operand that it is bound for. It goes straight there if it can.
    pub outputs: Vec<(Register, Option<usize>)>,
    pub slots: usize,
    /// Whether each output is only stored.
    pub is_final: bool,
}

impl Chain {
    /// Whether it only sums the products of two tiles. It can then sum each row of a sheet too.
    #[inline]
    pub fn is_dot(&self) -> bool {
        dot_factors(&self.links).is_some()
    }
}

/// The runs of a gather's or a scatter's one constant index, and the float dtype that it moves.
pub(crate) type IndexRuns = Option<(Arc<BoundedRuns>, DType)>;
/// Runs, and the least and the greatest of their values.
type BoundedRuns = (Runs, [i64; 2]);

/// It has a tag of its own, which is quicker to dispatch on than one hidden in a field.
#[repr(u8)]
pub(crate) enum Instruction {
    Chain(Chain),
    Load {
        to: Register,
        operand: usize,
        mover: Mover,
        takes: Takes,
    },
    Gather {
        to: Register,
        stored_in: Option<usize>,
        operand: usize,
        mover: Mover,
        indices: IndexTiles,
        runs: IndexRuns,
    },
    /// With `stored_in`, the result goes straight to that operand where it is contiguous.
    Apply {
        to: Register,
        kernel: Kernel,
        arguments: SmallVec<[Register; 3]>,
        stored_in: Option<usize>,
        node: Tensor,
    },
    /// The product of each row of a matrix with a vector.
    Dots {
        to: Register,
        matrix: usize,
        vector: usize,
        columns: usize,
        dtype: DType,
    },
    /// Adds up the rows of a matrix, each times its weight.
    Weigh {
        from: Register,
        matrix: usize,
        operand: usize,
        columns: usize,
        reducer: Reducer,
        dtype: DType,
    },
    Check {
        holds: Register,
        node: Tensor,
    },
    Store {
        from: Register,
        operand: usize,
        mover: Mover,
    },
    /// With `starts_empty`, the first tile that reaches an element overwrites it.
    Accumulate {
        from: Register,
        operand: usize,
        mover: Mover,
        reducer: Reducer,
        adds: bool,
        /// Whether a chain may start the sum.
        may_chain: bool,
        starts_empty: bool,
    },
    Scatter {
        from: Register,
        operand: usize,
        indices: IndexTiles,
        adds: Option<DType>,
        runs: IndexRuns,
    },
}

impl Instruction {
    /// The registers that are read, and those that are written.
    pub fn registers(&mut self) -> (SmallVec<[&mut Register; 4]>, SmallVec<[&mut Register; 2]>) {
        fn all(indices: &mut IndexTiles) -> impl Iterator<Item = &mut Register> {
            indices.iter_mut().map(|index| &mut index.register)
        }
        match self {
            Instruction::Load { to, .. } | Instruction::Dots { to, .. } => {
                (smallvec![], smallvec![to])
            }
            Instruction::Chain(Chain { inputs, outputs, .. }) => {
                (inputs.iter_mut().collect(), outputs.iter_mut().map(|(to, _)| to).collect())
            }
            Instruction::Gather { to, indices, .. } => (all(indices).collect(), smallvec![to]),
            Instruction::Apply { to, arguments, .. } => {
                (arguments.iter_mut().collect(), smallvec![to])
            }
            Instruction::Check { holds: from, .. }
            | Instruction::Weigh { from, .. }
            | Instruction::Store { from, .. }
            | Instruction::Accumulate { from, .. } => (smallvec![from], smallvec![]),
            Instruction::Scatter { from, indices, .. } => {
                (all(indices).chain([from]).collect(), smallvec![])
            }
        }
    }
}

pub(crate) struct Program {
    pub level: Level,
    pub operands: Vec<Access>,
    /// The operands that the body loads only to index with.
    pub pure_indices: Vec<usize>,
    /// Runs once, before the first tile.
    pub prologue: Vec<Instruction>,
    pub body: Vec<Instruction>,
    pub registers: usize,
    /// The most slots that a chain needs.
    pub slots: usize,
    /// The most elements in a tile.
    pub tile: usize,
    /// A guess at the time for one element, in units of one addition.
    pub cost: usize,
}

impl Program {
    pub fn new(group: &Group, values: &Values, level: Level) -> Result<Program> {
        let mut program = assemble::assemble(group, values, level)?;
        for instruction in program.prologue.iter_mut().chain(&mut program.body) {
            let tiles = instruction.registers().1.into_iter().filter(|to| !to.is_sum);
            program.tile = tiles.fold(program.tile, |tile, to| tile.min(TILE_BYTES / to.width));
        }
        program.body = chains::join(program.body, &mut program.registers);
        for instruction in &program.body {
            if let Instruction::Chain(chain) = instruction {
                program.slots = program.slots.max(chain.slots);
            }
        }
        if values.is_steady {
            program.make_steady();
        }
        program.skip_needless_copies();
        program.find_pure_indices();
        program.share_registers();
        program.prologue.shrink_to_fit();
        program.body.shrink_to_fit();
        let scalars = program.prologue.iter().filter(|load| {
            matches!(load, Instruction::Load { takes: Takes { scalar: true, .. }, .. })
        });
        let tiles = program.registers - scalars.count();
        program.tile >>= CROWDED.into_iter().filter(|&most| tiles > most).count();
        Ok(program)
    }
}
