//! When an instruction works on an operand where that lies.
//!
//! A register's own storage has room for a short tile alone, so a loop that uses none can take long ones.

use crate::nest::{Operand, Use};
use crate::program::{Instruction, Program, Register};
use crate::sheet::Way;

/// The elements in a tile that needs no register, and so need not fit one.
pub(crate) const LONG_TILE: usize = 16384;

/// Dot products of every other element are taken row by row, which pays from this length on.
pub(crate) const MIN_ROW_WITH_GAPS: usize = 32;

/// What the users of a load can read besides a contiguous tile.
#[derive(Clone, Copy, Default)]
pub(crate) struct Takes {
    /// One element that stands for all.
    pub scalar: bool,
    /// Every other element.
    pub gaps: bool,
    /// The first of some positions that count up.
    pub first: bool,
}

impl Takes {
    /// The elements that a line of `len` spans, if it need not be copied.
    #[inline(always)]
    pub fn span(self, stride: isize, len: usize) -> Option<usize> {
        match stride {
            1 => Some(len),
            0 if self.scalar => Some(1),
            2 if self.gaps => Some(2 * len - 1),
            _ => None,
        }
    }
}

/// Where a result is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Destination {
    /// Straight in the operand that it is bound for.
    Operand,
    /// In its register, as a tile or as the sum of one.
    Tile,
    Sum,
}

impl Destination {
    /// That of `to`. If it is bound for an operand, that has this `stride`.
    #[inline(always)]
    pub fn of(to: Register, stride: Option<isize>) -> Destination {
        match (to.is_sum, stride) {
            (false, Some(1)) => Destination::Operand,
            (true, None | Some(0)) => Destination::Sum,
            _ => Destination::Tile,
        }
    }
}

/// Whether every tile is read where it lies and computed where it belongs, if each operand moves
/// through it in this `way`.
pub(crate) fn needs_no_registers(
    program: &Program,
    operands: &[Operand],
    way: impl Fn(usize) -> Way,
) -> bool {
    let way = |at: usize| operands[at].region.map(|_| way(at));
    let is_in_place = |to: Register, operand: Option<usize>| match operand.and_then(way) {
        Some(Way::Even(stride)) => Destination::of(to, Some(stride)) == Destination::Operand,
        _ => false,
    };
    let is_only_indexed = |at: usize| {
        matches!(way(at), Some(Way::Even(0) | Way::Picked { down: 0 }))
            && matches!(operands[at].index_strides[..], [(1..)])
    };
    let is_dot =
        |instruction: &_| matches!(instruction, Instruction::Chain(chain) if chain.is_dot());
    let has_dot = program.body.iter().any(is_dot);
    // Only the dot product's own loop is accurate over a long tile. It takes factors that are spaced alike.
    let all_have_gaps = (0..operands.len()).all(|at| match (operands[at].usage, way(at)) {
        (Use::Read, way) => way == Some(Way::Even(2)),
        (_, way) => {
            matches!(way, Some(Way::Even(0) | Way::RowFolds { columns: MIN_ROW_WITH_GAPS.. }))
        }
    });
    program.prologue.iter().chain(&program.body).all(|instruction| match *instruction {
        Instruction::Load { operand, takes, .. } => match way(operand) {
            Some(Way::Even(stride)) => {
                takes.span(stride, 1).is_some() && (stride == 1 || all_have_gaps || !has_dot)
            }
            // A copy has room of its own, as long as the tile is.
            way => {
                matches!(way, Some(Way::Picked { down: 1 } | Way::Copied { is_crosswise: true }))
            }
        },
        Instruction::Store { from, operand, .. } => is_in_place(from, Some(operand)),
        Instruction::Apply { to, stored_in, .. } => is_in_place(to, stored_in),
        Instruction::Chain(ref chain) => {
            chain.is_dot() || chain.outputs.iter().all(|&(to, at)| is_in_place(to, at))
        }
        Instruction::Accumulate { from, operand, .. } => match way(operand) {
            Some(Way::Even(1)) => !from.is_sum,
            way => matches!(way, Some(Way::Even(0) | Way::RowFolds { .. })),
        },
        Instruction::Gather { to, stored_in, operand, .. } => {
            is_in_place(to, stored_in) && is_only_indexed(operand)
        }
        Instruction::Scatter { operand, .. } => is_only_indexed(operand),
        Instruction::Dots { .. } | Instruction::Weigh { .. } | Instruction::Check { .. } => false,
    })
}
