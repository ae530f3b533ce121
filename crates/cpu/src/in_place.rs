//! Loops that work on their operands where those lie, and so can take tiles of any length.
//!
//! This must agree with the [machine](crate::machine) on when an instruction uses a register's own
//! storage, which has room for a short tile alone.

use crate::nest::{Operand, Use};
use crate::program::{Instruction, Program};
use crate::sheet::Way;

/// The elements in a tile that needs no register, and so need not fit one.
pub(crate) const LONG_TILE: usize = 16384;

/// Dot products of every other element are taken row by row, which pays from this length on.
pub(crate) const MIN_ROW_WITH_GAPS: usize = 32;

/// Whether every tile is read where it lies and computed where it belongs, if each operand moves
/// through it in this `way`.
pub(crate) fn needs_no_registers(
    program: &Program,
    operands: &[Operand],
    way: impl Fn(usize) -> Way,
) -> bool {
    let way = |at: usize| operands[at].region.map(|_| way(at));
    let is_in_place = |operand: Option<usize>| operand.and_then(way) == Some(Way::Even(1));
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
        Instruction::Load { operand, takes_scalar, takes_gaps, .. } => match way(operand) {
            Some(Way::Even(2)) => takes_gaps && (all_have_gaps || !has_dot),
            // It has room of its own, as long as the tile is.
            Some(Way::Transposed) => true,
            Some(Way::Even(0)) => takes_scalar && !has_dot,
            way => matches!(way, Some(Way::Even(1) | Way::Picked { down: 1 })),
        },
        Instruction::Store { operand, .. } => is_in_place(Some(operand)),
        Instruction::Apply { stored_in, .. } => is_in_place(stored_in),
        Instruction::Chain(ref chain) => {
            chain.is_dot() || chain.outputs.iter().all(|&(to, at)| !to.is_sum && is_in_place(at))
        }
        Instruction::Accumulate { from, operand, .. } => match way(operand) {
            Some(Way::Even(1)) => !from.is_sum,
            way => matches!(way, Some(Way::Even(0) | Way::RowFolds { .. })),
        },
        Instruction::Gather { stored_in, operand, .. } => {
            is_in_place(stored_in) && is_only_indexed(operand)
        }
        Instruction::Scatter { operand, .. } => is_only_indexed(operand),
        Instruction::Dots { .. } | Instruction::Weigh { .. } | Instruction::Check { .. } => false,
    })
}
