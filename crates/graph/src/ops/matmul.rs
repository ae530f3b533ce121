use dimwise_shape::{Requirements, describe_shape};
use smallvec::smallvec;

use super::Primitive;
use crate::build::{Along, where_};
use crate::derive::matrix::summed_product;
use crate::derive::{Backward, Pulled};
use crate::signature::{broadcast_batches, check_labels};
use crate::vmap::Batch;
use crate::{Error, Result, Signature, Tensor, Type};

/// The product of two stacks of matrices of one dtype: `(m,k),(k,n)->(m,n)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatMul;

impl MatMul {
    pub(crate) fn apply(a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![a.clone(), b.clone()];
        let mut axes = broadcast_batches(&mut operands, &[2, 2], &mut needs)?;
        let ([rows, inner], [other_inner, columns]) = (a.matrix_axes()?, b.matrix_axes()?);
        inner.pair(other_inner, &mut needs).map_err(|error| {
            let (a, b) = (describe_shape(a.axes()), describe_shape(b.axes()));
            Error::shape(format!("cannot multiply {a} by {b}: {error}"))
        })?;
        check_labels(&[a, b], [inner, other_inner])?;
        axes.extend([rows.clone(), columns.clone()]);
        Tensor::new(MatMul, operands, Type::new(a.dtype(), axes), needs)
    }
}

impl Primitive for MatMul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2, 2], 2))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let (inputs, value) = (step.node.inputs(), step.cotangent.cleaned()?);
        // Which rows (for the left operand) or columns of the product count at all.
        let used = |at: usize| {
            step.cotangent.mask().map(|mask| mask.any(Along::keeping(-1 - at as i64))).transpose()
        };
        step.each(|at| {
            let other = &inputs[1 - at];
            let other = match used(1 - at)? {
                Some(used) if !other.is_finite_constant() => where_(used, other, 0)?,
                _ => other.clone(),
            };
            let other = other.matrix_transpose()?;
            let factors = if at == 0 { [&value, &other] } else { [&other, &value] };
            summed_product(factors, used(at)?, &inputs[at]).map(Some)
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
