//! Lifting a selection along the core axes of the ops that allow it.

use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, Size};

use crate::build::{Operand, matching_groups};
use crate::ops::MatMul;
use crate::{AxisSet, Coordinate, Result, Selection, Tensor, Variable};

/// Some elements of a product need only those rows of one operand and those columns of the other.
pub(super) fn rows_and_columns(selection: &Selection, product: &Tensor) -> Result<Tensor> {
    let rank = product.rank();
    let moved_by = |coordinates: &[Coordinate]| {
        selection.restricted(coordinates.iter().cloned()).moving_axes()
    };
    let coordinates = &selection.map.coordinates;
    let [batch, rows, columns] =
        [&coordinates[..rank - 2], &coordinates[rank - 2..rank - 1], &coordinates[rank - 1..]]
            .map(moved_by);
    // An axis that only the rows, or only the columns, move along stays a side of the matrix.
    let side = |own: AxisSet, other: AxisSet| {
        own.iter().rfind(|&at| !other.contains(at) && !batch.contains(at))
    };
    let sides = [side(rows, columns), side(columns, rows)];
    let is_batch = |&at: &usize| {
        [batch, rows, columns].iter().any(|axes| axes.contains(at)) && !sides.contains(&Some(at))
    };
    let order: Vec<_> = (0..selection.axes.len()).filter(is_batch).map(Some).chain(sides).collect();
    let part = selection.restricted(coordinates.iter().cloned()).arranged(&order)?;

    let take = |operand: &Tensor, from_end: usize| {
        let (inner, place) = (operand.rank() - from_end, order.len() - from_end);
        let mut outer = operand.ty().axes.clone();
        outer[inner] = Axis::UNIT;
        // Any length but 1 makes the operand's stand-in axis a broadcast, which takes nothing.
        let mut whole = product.ty().axes.clone();
        whole[rank - from_end] = Size::from(2).into();
        let mut taken = part.for_operand(&whole, &outer);
        (taken.map.coordinates[inner], taken.axes[place]) =
            (Coordinate::along(place), operand.axes()[inner].clone());
        taken.apply(operand)
    };
    let lifted = MatMul::apply(&take(&product.inputs()[0], 1)?, &take(&product.inputs()[1], 2)?)?;
    let back = order.iter().map(|from| from.map_or(Coordinate::at(0), Coordinate::along));
    Selection::affine(back, selection.axes.iter().cloned()).apply(&lifted)
}

/// Some elements of a reshape are a gather from its source, at positions that are divided out.
pub(super) fn unmerge(selection: &Selection, reshape: &Tensor) -> Result<Tensor> {
    let source = &reshape.inputs()[0];
    let mut result = Selection {
        indices: selection.indices.clone(),
        ..Selection::affine([], selection.axes.iter().cloned())
    };
    for (from, to) in matching_groups(source.axes(), reshape.axes()) {
        let (mut flat, mut stride) = (Coordinate::at(0), Size::ONE);
        for at in to.rev() {
            flat = flat.plus_scaled(&selection.map.coordinates[at], &stride);
            stride = stride * reshape.axes()[at].size();
        }
        if from.len() == 1 {
            result.map.coordinates.push(flat);
            continue;
        }
        let lengths: Vec<Size> =
            source.axes()[from].iter().map(|axis| axis.size().clone()).collect();
        for position in selection.as_tensor(&flat)?.unravel(&lengths)? {
            result.map.coordinates.push(Coordinate::indexed(result.indices.len()));
            result.indices.push(position);
        }
    }
    result.restricted(result.map.coordinates.iter().cloned()).apply(source)
}

impl Selection {
    /// The value of `coordinate` for each element of this selection.
    pub(super) fn as_tensor(&self, coordinate: &Coordinate) -> Result<Tensor> {
        coordinate.steps.iter().try_fold(
            Operand::from(&coordinate.start).to_dtype(DType::I64)?,
            |sum, (variable, step)| {
                let values = match *variable {
                    Variable::Index(at) => self.indices[at].clone(),
                    Variable::Axis(at) => {
                        let trailing = (at + 1..self.axes.len()).map(|_| Axis::UNIT);
                        crate::ops::Positions::of(
                            [self.axes[at].clone()].into_iter().chain(trailing).collect(),
                            Requirements::default(),
                        )?
                    }
                };
                sum.add(values.multiply(step)?)
            },
        )
    }
}
