use dimwise_shape::Requirements;

use super::{Primitive, call};
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// A matrix `L` with `L @ L.T` equal to its float operand, or NaN if there is none: `(n,n)->(n,n)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cholesky {
    /// Whether a singular operand is allowed. If not, `L` is lower triangular and only the lower
    /// triangle of the operand is read.
    pub semidefinite: bool,
}

impl Cholesky {
    pub(crate) fn apply(self, matrix: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let ty = Type::new(matrix.dtype(), matrix.square_axes(&mut needs)?);
        Tensor::new(self, [matrix.clone()], ty, needs)
    }
}

impl Primitive for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2], 2))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, self.semidefinite.then(|| "semidefinite".into()))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.no_derivative()
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
