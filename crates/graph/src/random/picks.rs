//! What a selection takes along one axis of a draw, and what can be proved about that.

use dimwise_scalar::ScalarOp;
use dimwise_shape::{Axes, Axis, Requirements, Size};
use rustc_hash::FxHashSet;

use crate::build::Operand;
use crate::ops::{Map, Op, Positions};
use crate::{AxisSet, Coordinate, Result, Selection, Tensor, Variable};

/// A longer slice is not listed position by position.
const MAX_LISTED: i64 = 1 << 12;
/// How many nodes deep a proof that indices are distinct may look.
const MAX_DEPTH: u32 = 16;

/// The positions that a selection takes along one axis of its source.
pub(crate) struct Picks {
    /// `int64`, with every axis of the selection. Those along which it is constant have length 1.
    pub positions: Tensor,
    /// The other axes.
    pub moving: AxisSet,
    /// The elements of `positions`, if they are known now.
    pub known: Option<Vec<i64>>,
    /// Whether they are proved to differ from each other.
    pub is_distinct: bool,
    /// Whether they are all the positions of the axis, in order.
    pub is_whole: bool,
    /// Equal for picks that list the same positions, along whichever axes.
    pub recipe: Option<Recipe>,
}

/// A start, a step, a count, and the nodes that any index is made from.
type Recipe = ([Size; 3], Vec<usize>);

impl Picks {
    /// What `selection` takes along axis number `at` of its source, which has this `length`.
    pub fn of(selection: &Selection, at: usize, length: &Size) -> Result<Picks> {
        let Coordinate { start, steps } = &selection.map.coordinates[at];
        let mut line = selection.restricted([selection.map.coordinates[at].clone()]);
        let moving = line.moving_axes();
        moving.others(line.axes.len()).for_each(|axis| line.axes[axis] = Axis::UNIT);

        let mut sum = (steps.is_empty() || !start.is(0)).then(|| Operand::from(start));
        for (variable, step) in steps {
            let term = match *variable {
                Variable::Index(index) => selection.indices[index].clone(),
                Variable::Axis(axis) => {
                    let trailing = line.axes[axis + 1..].iter().map(|_| Axis::UNIT);
                    let axes = [line.axes[axis].clone()].into_iter().chain(trailing);
                    Positions::of(axes.collect(), Requirements::default())?
                }
            };
            let term = if step.is(1) { term } else { term.multiply(step)? };
            sum = Some(sum.map_or(Ok(term.clone()), |sum| term.add(sum))?.into());
        }
        let positions = sum.unwrap_or(0.into()).to_tensor()?.at_least_rank(line.axes.len())?;

        let count = positions.size();
        let (step, index) = match &steps[..] {
            [] => (Some(Size::ONE), None),
            [(Variable::Axis(_), step)] => (Some(step.clone()), None),
            [(Variable::Index(at), step)] => (Some(step.clone()), Some(&selection.indices[*at])),
            _ => (None, None),
        };
        let known = || {
            let (start, step) = (start.as_int()?, step.as_ref()?.as_int()?);
            let place = |at: i64| start.wrapping_add(step.wrapping_mul(at));
            Some(match index {
                Some(index) => literal(index)?.iter().copied().map(place).collect(),
                None => (0..count.as_int().filter(|&n| n <= MAX_LISTED)?).map(place).collect(),
            })
        };
        Ok(Picks {
            positions,
            moving,
            known: known(),
            is_distinct: line.repeats_nothing(),
            is_whole: index.is_none()
                && start.is(0)
                && step.as_ref().is_some_and(|step| step.is(1))
                && count == *length,
            recipe: step.map(|step| ([start.clone(), step, count], index.map_or(vec![], origin))),
        })
    }
}

/// What `x` is a view of, as long as the views only add or drop axes of length 1.
fn without_unit_axes(mut x: &Tensor) -> &Tensor {
    while let Some((source, view)) = Selection::of(x) {
        let long = |axes: &[Axis]| (0..axes.len()).filter(|&at| !axes[at].is_unit()).collect();
        let (old, new): (Vec<_>, Vec<_>) = (long(source.axes()), long(x.axes()));
        let stays = |(&old, &new): (&usize, &usize)| {
            view.map.coordinates[old] == Coordinate::along(new)
                && source.axes()[old].size() == x.axes()[new].size()
        };
        if !view.indices.is_empty() || old.len() != new.len() || !old.iter().zip(&new).all(stays) {
            break;
        }
        x = source;
    }
    x
}

/// The elements of an index that was written out.
fn literal(index: &Tensor) -> Option<&[i64]> {
    without_unit_axes(index).as_constant()?.elements().ok()
}

fn origin(index: &Tensor) -> Vec<usize> {
    let index = without_unit_axes(index);
    match index.operands_of::<2>(ScalarOp::WrapIndex) {
        Some(operands) => operands.iter().map(|x| without_unit_axes(x).id()).collect(),
        None => vec![index.id()],
    }
}

impl Selection {
    /// Whether it is proved that no element of the source is taken twice.
    pub(crate) fn repeats_nothing(&self) -> bool {
        self.is_one_to_one(MAX_DEPTH)
    }

    fn is_one_to_one(&self, depth: u32) -> bool {
        let tells_apart = |coordinate: &&Coordinate| match &coordinate.steps[..] {
            [(Variable::Index(at), _)] => is_distinct(&self.indices[*at], depth),
            [_] => true,
            // The pieces of an axis that was split.
            steps => {
                let axes = steps.iter().filter_map(|(variable, _)| match variable {
                    Variable::Axis(axis) => Some(*axis),
                    Variable::Index(_) => None,
                });
                row_major(&self.axes, &axes.collect::<Vec<_>>()).steps == coordinate.steps
            }
        };
        let told = self.restricted(self.map.coordinates.iter().filter(tells_apart).cloned());
        told.moving_axes().others(self.axes.len()).all(|axis| self.axes[axis].is_unit())
    }
}

impl Tensor {
    /// Whether it is proved that these indices or positions differ from each other.
    pub(crate) fn repeats_nothing(&self) -> bool {
        is_distinct(self, MAX_DEPTH)
    }
}

/// Whether the elements are distinct, and none is negative.
fn is_distinct(x: &Tensor, depth: u32) -> bool {
    let Some(depth) = depth.checked_sub(1) else { return false };
    match x.op() {
        Op::Positions(_) | Op::Nonzero(_) => true,
        Op::Constant(constant) => {
            let mut seen = FxHashSet::default();
            constant.0.integers().all(|value| value >= 0 && seen.insert(value))
        }
        Op::Reshape(_) | Op::Map(Map(ScalarOp::WrapIndex)) => is_distinct(&x.inputs()[0], depth),
        _ => Selection::of(x)
            .is_some_and(|(source, view)| view.is_one_to_one(depth) && is_distinct(source, depth)),
    }
}

/// The position that counts through the axes numbered in `group`, the last one fastest.
pub(crate) fn row_major(axes: &[Axis], group: &[usize]) -> Coordinate {
    let (mut coordinate, mut step) = (Coordinate::at(0), Size::ONE);
    for &axis in group.iter().rev() {
        coordinate = coordinate.plus(Variable::Axis(axis), step.clone());
        step = step * axes[axis].size();
    }
    coordinate
}

impl Tensor {
    /// One axis for each group of this tensor's axes. Axes in no group must have length 1.
    pub(crate) fn grouped(&self, groups: &[Vec<usize>]) -> Result<Tensor> {
        let members = |group: &Vec<usize>| match &group[..] {
            [] => vec![None],
            axes => axes.iter().copied().map(Some).collect(),
        };
        let arranged = self.arrange(groups.iter().flat_map(members))?;
        if arranged.rank() == groups.len() {
            return Ok(arranged);
        }
        let length = |group: &Vec<usize>| -> Axis {
            group.iter().map(|&at| self.axes()[at].size()).product::<Size>().into()
        };
        arranged.reshape_requiring(groups.iter().map(length).collect(), Requirements::default())
    }

    /// Undoes [`grouped`](Tensor::grouped) for a tensor that had these `axes`.
    pub(crate) fn ungrouped(&self, groups: &[Vec<usize>], axes: Axes) -> Result<Tensor> {
        let coordinates: Vec<_> = groups.iter().map(|group| row_major(&axes, group)).collect();
        Selection::affine(coordinates, axes).apply(self)
    }

    /// Whether the elements along the last axis differ from each other.
    pub(crate) fn are_distinct(&self) -> Result<Tensor> {
        let sorted = self.sort(-1)?;
        let part = |index: crate::build::Index| sorted.index_along(self.rank() - 1, index);
        part((1..).into())?.not_equal(part((..-1).into())?)?.all(-1)
    }
}
