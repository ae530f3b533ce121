//! Finds the draw behind an indexed, transposed or reshaped tensor, and how it is seen.

use dimwise_scalar::{DType, ScalarOp};
use dimwise_shape::{Axis, Requirements, Size};

use super::Family;
use super::picks::row_major;
use crate::build::matching_groups;
use crate::ops::{Draw, Map, Op, Positions, Select};
use crate::{Coordinate, Error, Result, Selection, Tensor, Variable};

/// Which axes of the draw an axis of the view runs over: [`BATCH`], and a bit for each support axis.
pub(super) type Roles = u8;
pub(super) const BATCH: Roles = 1;

/// The role of the support axis with this number.
pub(super) fn support_role(number: usize) -> Roles {
    2 << number
}

/// A tensor whose elements are those of one draw.
pub(super) struct View {
    pub family: Family,
    pub draw: Tensor,
    /// The nodes that pick and move the elements, from the draw outwards.
    pub layers: Vec<Tensor>,
}

impl View {
    pub fn of(tensor: &Tensor) -> Result<View> {
        let (mut node, mut layers) = (tensor.by_position(), Vec::new());
        loop {
            match node.op() {
                Op::Draw(Draw(family)) => {
                    layers.reverse();
                    return Ok(View { family: *family, draw: node, layers });
                }
                _ if !node.is_random() => {
                    let message = format!("{tensor:?} is not random, or else it is itself given");
                    return Err(Error::value(message));
                }
                Op::Select(_) | Op::Reshape(_) if node.inputs()[0].is_random() => {}
                Op::Check(_) | Op::Barrier(_) => {}
                Op::Map(Map(ScalarOp::Cast(_))) if keeps_values(&node) => {}
                Op::Map(Map(ScalarOp::Minimum)) if keeps_below_one(&node) => {}
                op => {
                    return Err(Error::value(format!(
                        "the law of a function of draws has no closed form in general, and this \
                         is {}, from {}; pass a draw, which may be indexed, transposed or reshaped",
                        op.name(),
                        node.site()
                    )));
                }
            }
            let source = node.inputs()[0].clone();
            layers.push(std::mem::replace(&mut node, source));
        }
    }

    /// The outermost node.
    pub fn tensor(&self) -> &Tensor {
        self.layers.last().unwrap_or(&self.draw)
    }

    /// The number of the draw's batch axes.
    pub fn batch_rank(&self) -> usize {
        self.draw.rank() - self.family.0.support_rank
    }

    /// The role of each axis of the view.
    pub fn roles(&self) -> Vec<Roles> {
        let support = (0..self.family.0.support_rank).map(support_role);
        let own = std::iter::repeat_n(BATCH, self.batch_rank()).chain(support).collect();
        self.layers.iter().fold(own, |roles: Vec<Roles>, layer| roles_after(layer, &roles))
    }

    /// Leaves out a final reshape that merges a support axis with another. Tells if there was one.
    pub fn unmerge(&mut self) -> bool {
        let moves = |layer: &Tensor| match Selection::of(layer) {
            Some((source, selection)) => !selection.keeps_all_of(source),
            None => matches!(layer.op(), Op::Reshape(_)),
        };
        let last = self.layers.iter().rposition(moves);
        let is_mixed = self.roles().iter().any(|roles| roles.count_ones() > 1);
        let last = last.filter(|&at| is_mixed && matches!(self.layers[at].op(), Op::Reshape(_)));
        last.map(|at| self.layers.truncate(at)).is_some()
    }

    /// All the layers as one selection from the draw, and whether it is proved to repeat nothing.
    pub fn selection(&self) -> Result<(Selection, bool)> {
        let mut whole = Selection::identity(self.draw.ty().axes.clone());
        let mut repeats_nothing = true;
        for layer in &self.layers {
            if let Some((_, selection)) = Selection::of(layer) {
                repeats_nothing &= selection.repeats_nothing();
                whole = selection.after(&whole)?;
            } else if matches!(layer.op(), Op::Reshape(_)) {
                whole = unravel(layer)?.after(&whole)?;
            }
        }
        whole.drop_idle_steps();
        Ok((whole, repeats_nothing))
    }
}

/// Whether a cast widens, or belongs to the call that drew its operand.
fn keeps_values(cast: &Tensor) -> bool {
    let (source, dtype) = (&cast.inputs()[0], cast.dtype());
    source.dtype().promote(dtype) == dtype
        || (dtype.is_float() && source.dtype().is_float())
        || (matches!(source.op(), Op::Draw(_)) && cast.site().operation == source.site().operation)
}

/// Whether a minimum only keeps a uniform draw on the unit interval from rounding up to a `float32` 1.
fn keeps_below_one(minimum: &Tensor) -> bool {
    let [cast, limit] = minimum.inputs() else { return false };
    let Some([draw]) = cast.operands_of(ScalarOp::Cast(DType::F32)) else { return false };
    let bounds = draw.inputs().iter().skip(2).map(Tensor::uniform_value);
    matches!(draw.op(), Op::Draw(Draw(family)) if family.name() == "uniform")
        && bounds.eq([Some(0.0), Some(1.0)])
        && limit.as_number() == Some(1f32.next_down().into())
}

/// A reshape as a selection.
fn unravel(reshape: &Tensor) -> Result<Selection> {
    let (source, axes) = (reshape.inputs()[0].axes(), reshape.axes());
    let mut selection = Selection::affine(source.iter().map(|_| Coordinate::at(0)), axes.to_vec());
    for (from, to) in matching_groups(source, axes) {
        if from.len() == 1 {
            selection.map.coordinates[from.start] = row_major(axes, &to.collect::<Vec<_>>());
            continue;
        }
        let trailing = axes[to.end..].iter().map(|_| Axis::UNIT);
        let shape = axes[to].iter().cloned().chain(trailing).collect();
        let (flat, mut stride) = (Positions::of(shape, Requirements::default())?, Size::ONE);
        for at in from.rev().filter(|&at| !source[at].is_unit()) {
            selection.map.coordinates[at] = Coordinate::indexed(selection.indices.len());
            selection.indices.push(flat.floor_divide(&stride)?.remainder(source[at].size())?);
            stride = stride * source[at].size();
        }
    }
    Ok(selection)
}

/// The roles of the axes of `layer`, given those of its source.
fn roles_after(layer: &Tensor, before: &[Roles]) -> Vec<Roles> {
    let (source, mut roles) = (&layer.inputs()[0], vec![0; layer.rank()]);
    match layer.op() {
        Op::Reshape(_) => {
            for (from, to) in matching_groups(source.axes(), layer.axes()) {
                let counts = |&at: &usize| from.len() == 1 || !source.axes()[at].is_unit();
                let all = from.clone().filter(counts).fold(0, |all, at| all | before[at]);
                roles[to].fill(all);
            }
        }
        Op::Select(select @ Select(map)) if !select.selection(layer).keeps_all_of(source) => {
            let steps = map.coordinates.iter().zip(before).flat_map(|(coordinate, &role)| {
                coordinate.steps.iter().map(move |(variable, _)| (*variable, role))
            });
            let mut indexed = Vec::new();
            for (variable, role) in steps {
                match variable {
                    Variable::Axis(axis) => roles[axis] |= role,
                    Variable::Index(at) => {
                        let axes = layer.inputs()[1 + at].axes();
                        let span = layer.rank() - axes.len()..layer.rank();
                        for (place, _) in span.clone().zip(axes).filter(|(_, a)| !a.is_unit()) {
                            roles[place] |= role;
                        }
                        indexed.push((span, role));
                    }
                }
            }
            // An index of one element does not say which of its axes of length 1 is its own.
            for (span, role) in indexed {
                let has_axis = roles[span.clone()]
                    .iter()
                    .any(|&other| other == role || (role == BATCH && other & BATCH != 0));
                if let Some(free) = roles[span].iter_mut().find(|other| !has_axis && **other == 0) {
                    *free = role;
                }
            }
        }
        _ => return before.to_vec(),
    }
    roles
}
