//! Cuts parameters down to the positions of the support that are kept.

use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, rules};

use crate::build::{Operand, concatenate, full, where_};
use crate::ops::{Scatter, Update};
use crate::{Coordinate, Result, Selection, Tensor};

/// The selection from `source` of the positions `kept` along each of its last axes.
fn keeping(source: &[Axis], kept: &[&Tensor], needs: &mut Requirements) -> Result<Selection> {
    let own = &source[..source.len() - kept.len()];
    let batches = kept.iter().map(|kept| &kept.axes()[..kept.rank() - 1]);
    let batch = rules::broadcast(std::iter::once(own).chain(batches), needs)?;
    let mut selection = Selection::stretching(own, batch);
    for (number, positions) in kept.iter().enumerate() {
        let last = positions.rank() - 1;
        let cores = (0..kept.len()).map(|other| (other == number).then_some(last));
        selection.axes.push(positions.axes()[last].size().into());
        selection.map.coordinates.push(Coordinate::indexed(number));
        selection.indices.push(positions.arrange((0..last).map(Some).chain(cores))?);
    }
    Ok(selection)
}

/// The entries of `x` at the positions `kept` along each of its last axes.
pub(super) fn entries(x: &Tensor, kept: &[&Tensor]) -> Result<Tensor> {
    let mut needs = Requirements::default();
    keeping(x.axes(), kept, &mut needs)?.apply_requiring(x, needs)
}

/// The rows and columns `kept` of each matrix.
pub(super) fn block(matrix: &Tensor, kept: &Tensor) -> Result<Tensor> {
    entries(matrix, &[kept, kept])
}

/// The sum of the weights that are not kept. A difference of sums would lose a small one.
pub(super) fn sum_of_rest(weights: &Tensor, kept: &Tensor) -> Result<Tensor> {
    let mut axes = kept.ty().axes.clone();
    axes[kept.rank() - 1] = weights.split_last_axis()?.0.clone();
    let (none, mut needs) = (full(axes, false, DType::Bool)?, Requirements::default());
    let selection = keeping(none.axes(), &[kept], &mut needs)?;
    let is_kept =
        Scatter::apply(Update::Set, &none, selection, &Operand::from(true).to_tensor()?, needs)?;
    where_(is_kept, 0, weights)?.sum(-1)
}

/// Each vector of `x` with one more entry at its end.
pub(crate) fn appended(x: &Tensor, last: impl Into<Operand>) -> Result<Tensor> {
    let mut axes = x.ty().axes.clone();
    axes[x.rank() - 1] = Axis::UNIT;
    let last = last.into().to_dtype(x.dtype())?.expand_dims(-1)?.broadcast_to(axes)?;
    concatenate(&[x.clone(), last], -1)
}
