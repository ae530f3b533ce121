use dimwise_shape::Requirements;

use super::{Primitive, call};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Error, Result, Signature, Tensor, Type};

/// A tall float matrix times a vector: `(n,k),(k)->(n)`, or if it is transposed `(n,k),(n)->(k)`.
///
/// Both go over the rows once, so they can share a loop with the elementwise work between them. The
/// op appears only at the very end of the rewrites, in place of a [`MatMul`](super::MatMul).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatVec {
    /// Whether the vector weighs the rows.
    pub transposed: bool,
}

impl MatVec {
    /// The most columns. Some hundred rows of these stay in the second-level cache.
    pub const MAX_COLUMNS: i64 = 256;

    pub(crate) fn apply(self, matrix: &Tensor, vector: &Tensor) -> Result<Tensor> {
        let ty = Type::new(matrix.dtype(), [&matrix.matrix_axes()?[usize::from(self.transposed)]]);
        Tensor::new(self, [matrix.clone(), vector.clone()], ty, Requirements::default())
    }
}

impl Primitive for MatVec {
    fn name(&self) -> &'static str {
        if self.transposed { "vecmat" } else { "matvec" }
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [])
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.no_derivative()
    }

    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Err(Error::value("a graph that is ready to run cannot be mapped"))
    }
}
