//! What the derivatives of matrix ops share.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements, rules};

use super::Cotangent;
use crate::build::{Along, tri, where_};
use crate::ops::{MatMul, Reshape};
use crate::{AxisSet, Result, Selection, Tensor};

/// Whether each place of the matrices of `x` is on or below the diagonal `offset` above the main one.
pub(crate) fn at_or_below(x: &Tensor, offset: i64) -> Result<Tensor> {
    let [rows, columns] = x.matrix_axes()?;
    tri(rows.size(), columns.size(), offset, DType::Bool)
}

/// The cotangent of a lower triangle, given the symmetric one of the matrix that it stands for.
pub(crate) fn onto_lower(symmetric: &Tensor) -> Result<Tensor> {
    where_(at_or_below(symmetric, -1)?, symmetric.multiply(2)?, symmetric.tril(0)?)
}

/// The product of two stacks as the cotangent of `operand`, counting only where `used`.
///
/// Batch axes that `operand` was broadcast along join the contracted axis, so that one large product
/// takes the place of many and their sum. Both factors must be zero in unused batch elements.
pub(crate) fn summed_product(
    [left, right]: [&Tensor; 2],
    used: Option<Tensor>,
    operand: &Tensor,
) -> Result<Cotangent> {
    let batches = [left, right].map(|x| &x.axes()[..x.rank() - 2]);
    let batch = rules::broadcast(batches.into_iter(), &mut Requirements::default())?;
    let rank = batch.len();
    let is_shared = |&at: &usize| {
        let own = (at + operand.rank()).checked_sub(rank + 2);
        !batch[at].is_unit() && own.is_none_or(|own| operand.axes()[own].is_unit())
    };
    let shared: AxisSet = (0..rank).filter(is_shared).collect();
    if shared.is_empty() {
        return Ok(Cotangent::within(MatMul::apply(left, right)?, used));
    }
    // The rows of all the matrices along the shared axes, one under another.
    let stacked = |x: &Tensor| {
        let whole: Axes = batch.iter().chain(x.matrix_axes()?).cloned().collect();
        let x = Selection::stretching(x.axes(), whole).apply(x)?;
        let kept = (0..rank).map(|at| (!shared.contains(at)).then_some(at));
        let ordered = x.arrange(kept.chain(shared.iter().chain([rank, rank + 1]).map(Some)))?;
        let core = [Axis::from(x.count_along(shared.with(rank))), x.axes()[rank + 1].clone()];
        let axes = ordered.axes()[..rank].iter().cloned().chain(core).collect();
        Reshape::apply(&ordered, axes, Requirements::default())
    };
    let left = stacked(&left.matrix_transpose()?)?.matrix_transpose()?;
    let used = used.map(|used| used.any(Along::keeping(shared))).transpose()?;
    Ok(Cotangent::within(MatMul::apply(&left, &stacked(right)?)?, used))
}
