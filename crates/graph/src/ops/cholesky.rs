use dimwise_shape::Requirements;

use super::{MatMul, Primitive, Solve, call};
use crate::build::{Along, where_};
use crate::derive::matrix::onto_lower;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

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
        let mut factor = step.node.clone();
        if self.semidefinite {
            // The factor of a singular matrix need not be triangular, and has no derivative.
            let is_triangular = factor.triu(1)?.equal(0)?.all(Along::keeping([-2, -1]))?;
            factor = where_(is_triangular, factor, f64::NAN)?;
        }
        let (upper, solve) =
            (factor.matrix_transpose()?, Solve::Triangular { lower: false, unit: false });
        step.through_cores(|cotangent, _| {
            let inner = MatMul::apply(&upper, &cotangent.tril(0)?)?.symmetric_from_lower()?;
            let twice = solve.apply(&upper, &solve.apply(&upper, &inner)?.matrix_transpose()?)?;
            let symmetric = twice.multiply(0.5)?;
            if self.semidefinite { Ok(symmetric) } else { onto_lower(&symmetric) }
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
