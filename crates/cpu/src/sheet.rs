//! Tiles that span short inner axes.
//!
//! A line along a short axis holds few elements, and one across it is strided. A sheet takes many
//! whole rows instead, where a row is all the axes inside the one that it runs along. An operand
//! that moves evenly through a sheet is a line still. Each other one is [`Uneven`].

use std::ops::RangeInclusive;

use dimwise_graph::{Lengths, Strides};
use dimwise_kernels::Copier;

use crate::in_place::{LONG_TILE, needs_no_registers};
use crate::nest::{DISPATCH_COST, Operand, Run, STRIDED_COST, Use, is_crosswise};
use crate::place::for_each_offset;
use crate::program::{Instruction, Program};

/// The `lane_stride` of an uneven operand. Being neither 0 nor 1, it takes no shortcut of a line's.
pub(crate) const UNEVEN: isize = isize::MIN;

/// What a row costs where rows are moved or folded one by one, in units of one addition.
const ROW_COST: f64 = 12.0;
/// From this length on, a row gains more from whole registers than from runs of equal indices.
const LONG_ROW: usize = 8;

/// How many tiles of a transposed operand are copied together.
pub(crate) const STRIP: usize = 32;
/// The elements that fill whole cache lines, in any float dtype.
const ALIGNED: usize = 16;

/// How a tile reaches an operand that is not a line, or is not read as one.
pub(crate) enum Uneven {
    /// Its tiles are lines with the stride `along`, and each starts `down` elements after the last.
    Transposed { down: usize, along: isize },
    /// It is copied to a register: by the first plan for a full tile, by the second for the last.
    Copied(Box<[Copier; 2]>),
    /// Its elements lie at these distances from the first.
    Offsets(Vec<i64>),
    /// It is an index that picks whole rows, or the array that has them. These are its strides.
    Picked { down: isize, along: usize },
    /// Each row is folded into the next element of a result.
    RowFolds,
    /// Each column is folded into the next element of a result.
    ColumnFolds,
}

/// How an operand moves through a sheet.
#[derive(Clone, Copy)]
struct Course {
    down: isize,
    /// The stride along a row, if it is the same all along.
    along: Option<isize>,
}

/// An [`Uneven`] before it is planned, or else the stride of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Even(isize),
    /// To copy [across](is_crosswise) cache lines takes many rows to pay.
    Copied {
        is_crosswise: bool,
    },
    Offsets,
    Picked {
        down: isize,
    },
    RowFolds {
        columns: usize,
    },
    ColumnFolds,
}

/// A sheet that a loop could take.
pub(crate) struct Sheet {
    /// The level that it runs along.
    pub axis: usize,
    pub columns: usize,
    /// The rows in a full tile.
    pub rows: usize,
    /// A guess at what its shape adds to the time for one element.
    pub cost: f64,
    ways: Vec<Way>,
}

impl Sheet {
    /// The cheapest sheet over the innermost `levels`, if any fits a tile and suits every operand.
    pub fn best(program: &Program, levels: &[Run], operands: &[Operand]) -> Option<Sheet> {
        let columns = |axis: usize| {
            let mut lengths = levels[axis + 1..].iter().map(|level| level.length);
            lengths.try_fold(1, usize::checked_mul).filter(|&columns| columns <= program.tile)
        };
        let fitting =
            (0..levels.len()).rev().skip(1).map_while(|axis| Some((axis, columns(axis)?)));
        fitting
            .filter_map(|(axis, columns)| Sheet::new(program, levels, axis, columns, operands))
            .min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    fn new(
        program: &Program,
        levels: &[Run],
        axis: usize,
        columns: usize,
        operands: &[Operand],
    ) -> Option<Sheet> {
        let has_runs = |instruction: &Instruction| {
            matches!(
                instruction,
                Instruction::Gather { runs: Some(_), .. }
                    | Instruction::Scatter { runs: Some(_), .. }
            )
        };
        if columns < LONG_ROW && program.body.iter().any(has_runs) {
            return None;
        }
        let courses: Vec<_> =
            (0..operands.len()).map(|at| Course::of(&levels[axis..], at)).collect();
        let is_picked = picked_operands(program, &courses, operands);

        let (per_row, strided) = (ROW_COST / columns as f64, STRIDED_COST as f64);
        let (mut ways, mut cost) = (Vec::new(), 0.0);
        for (at, (operand, &Course { down, along })) in operands.iter().zip(&courses).enumerate() {
            let is_even = |along: isize| along.checked_mul(columns as isize) == Some(down);
            let (way, own_cost) = match (operand.usage, down, along) {
                // A line would move each element of the array on its own.
                (_, _, Some(1)) if is_picked[at] => (Way::Picked { down }, per_row / 4.0 - strided),
                _ if is_picked[at] => (Way::Picked { down }, per_row / 4.0 - 1.0),
                (_, _, Some(along @ (0 | 1))) if is_even(along) => (Way::Even(along), 0.0),
                (_, _, Some(along)) if is_even(along) => (Way::Even(along), strided),
                _ if operand.region.is_none() || !operand.index_strides.is_empty() => {
                    (Way::Offsets, 1.0)
                }
                // The copy lasts for as long as the offset does.
                (Use::Read, 0, _) => (Way::Copied { is_crosswise: false }, 0.0),
                (Use::Read, _, Some(0 | 1)) => {
                    (Way::Copied { is_crosswise: false }, 1.5 + per_row / 2.0)
                }
                (Use::Read, ..) => {
                    let crosses = |along| columns >= STRIP && is_crosswise(operand, down, along);
                    (Way::Copied { is_crosswise: along.is_some_and(crosses) }, 1.0 + strided)
                }
                (Use::Reduce(_), 1, Some(0)) => (Way::RowFolds { columns }, per_row),
                (Use::Reduce(_), 0, Some(1)) => (Way::ColumnFolds, 0.0),
                _ => return None,
            };
            ways.push(way);
            cost += own_cost;
        }
        let is_long = needs_no_registers(program, operands, |at| ways[at]);
        // The folds of a long tile's rows still take a register.
        let most =
            if is_long { program.tile.min(LONG_TILE / columns) } else { program.tile / columns };
        let aligned = ALIGNED >> columns.trailing_zeros().min(ALIGNED.ilog2());
        let rows = match levels[axis].length {
            _ if most < 2 => return None,
            all if all <= most => all,
            _ if most >= 4 * aligned => most - most % aligned,
            _ => most,
        };
        if rows >= STRIP / 2 {
            let crosswise = ways.iter().filter(|&&way| way == Way::Copied { is_crosswise: true });
            cost -= strided / 2.0 * crosswise.count() as f64;
        }
        cost += (program.body.len() * DISPATCH_COST) as f64 / (rows * columns) as f64;
        Some(Sheet { axis, columns, rows, cost, ways })
    }

    /// Tells each operand how it moves through this sheet of `levels`.
    pub fn assign(&self, program: &Program, levels: &[Run], operands: &mut [Operand]) {
        let levels = &levels[self.axis..];
        let last_rows = (levels[0].length - 1) % self.rows + 1;
        let shape = |rows| -> Lengths {
            std::iter::once(rows).chain(levels[1..].iter().map(|level| level.length)).collect()
        };
        for (at, (operand, way)) in operands.iter_mut().zip(&self.ways).enumerate() {
            let strides: Strides = levels.iter().map(|level| level.strides[at]).collect();
            let copier = |rows| Copier::new(program.level, operand.width, &shape(rows), &strides);
            operand.lane_stride = if let Way::Even(stride) = *way { stride } else { UNEVEN };
            operand.uneven = match way {
                Way::Even(_) => None,
                Way::Copied { .. } => {
                    Some(Uneven::Copied([self.rows, last_rows].map(copier).into()))
                }
                Way::Offsets => {
                    let mut offsets = Vec::new();
                    for_each_offset(&shape(self.rows), [&strides], [0], |[at]| {
                        offsets.push(at as i64)
                    });
                    Some(Uneven::Offsets(offsets))
                }
                &Way::Picked { down } => {
                    Some(Uneven::Picked { down, along: strides[strides.len() - 1] as usize })
                }
                Way::RowFolds { .. } => Some(Uneven::RowFolds),
                Way::ColumnFolds => Some(Uneven::ColumnFolds),
            };
        }
    }
}

impl Course {
    /// The course of operand number `at`, down the first of `levels` and along the others.
    fn of(levels: &[Run], at: usize) -> Course {
        let is_even = levels[1..].windows(2).all(|pair| {
            pair[1].strides[at].checked_mul(pair[1].length as isize) == Some(pair[0].strides[at])
        });
        Course {
            down: levels[0].strides[at],
            along: is_even.then(|| levels[levels.len() - 1].strides[at]),
        }
    }
}

/// Which operands are indices or indexed, if every gather and scatter moves whole rows by indices
/// that serve nothing else. Otherwise none is marked.
fn picked_operands(program: &Program, courses: &[Course], operands: &[Operand]) -> Vec<bool> {
    let mut is_picked = vec![false; operands.len()];
    let mut pick = |at: Option<usize>, strides: RangeInclusive<isize>| {
        let suits = |along| strides.contains(&along);
        let at =
            at.filter(|&at| courses[at].along.is_some_and(suits) && operands[at].region.is_some())?;
        is_picked[at] = true;
        Some(())
    };
    let all = program.body.iter().try_for_each(|instruction| match instruction {
        Instruction::Gather { operand, indices, .. }
        | Instruction::Scatter { operand, indices, .. } => {
            pick(Some(*operand), 1..=isize::MAX)?;
            indices.iter().try_for_each(|index| {
                pick(index.operand.filter(|at| program.pure_indices.contains(at)), 0..=0)
            })
        }
        _ => Some(()),
    });
    all.map_or_else(|| vec![false; operands.len()], |()| is_picked)
}
