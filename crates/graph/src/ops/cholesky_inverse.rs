use dimwise_shape::Requirements;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor};

/// The inverse of `L @ L.T`, from the lower triangle of a float `L`: `(n,n)->(n,n)`.
///
/// It takes a third of the work of two solves, and appears in their place at the end of the rewrites.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CholeskyInverse;

impl CholeskyInverse {
    pub(crate) fn apply(factor: &Tensor) -> Result<Tensor> {
        Tensor::new(CholeskyInverse, [factor.clone()], factor.ty().clone(), Requirements::default())
    }
}

impl Primitive for CholeskyInverse {
    fn name(&self) -> &'static str {
        "cholesky_inverse"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2], 2))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.no_derivative()
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
