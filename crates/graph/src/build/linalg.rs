//! Linear algebra on stacks of matrices.

use dimwise_scalar::DType;

use crate::ops::{Cholesky, MatMul};
use crate::{Error, Result, Tensor, operation};

impl Tensor {
    /// The matrix product. A vector counts as a row on the left and as a column on the right.
    #[track_caller]
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        operation("matmul", || {
            if self.rank() == 0 || other.rank() == 0 {
                return Err(Error::shape("an operand is a scalar; use * to scale"));
            }
            let dtype = self.dtype().promote(other.dtype());
            let (a, b) = (self.astype(dtype)?, other.astype(dtype)?);
            let (is_row, is_column) = (a.rank() == 1, b.rank() == 1);
            let a = if is_row { a.expand_dims(0)? } else { a };
            let b = if is_column { b.expand_dims(1)? } else { b };
            let product = MatMul::apply(&a, &b)?;
            let rank = product.rank();
            let stays =
                |axis: &usize| !(is_row && axis + 2 == rank || is_column && axis + 1 == rank);
            product.arrange((0..rank).filter(stays).map(Some))
        })
    }

    /// The lower Cholesky factor of each matrix, read from its lower triangle.
    ///
    /// A matrix that is not positive definite gives NaN.
    #[track_caller]
    pub fn cholesky(&self) -> Result<Tensor> {
        operation("cholesky", || Cholesky { semidefinite: false }.apply(&self.to_real()?))
    }

    /// This tensor if it holds floats, else as `float64`.
    pub(crate) fn to_real(&self) -> Result<Tensor> {
        self.astype(if self.dtype().is_float() { self.dtype() } else { DType::F64 })
    }
}
