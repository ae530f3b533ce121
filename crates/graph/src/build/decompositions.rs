//! Eigenvalues, singular values and QR. As in NumPy, all are computed in `float64`.

use dimwise_scalar::DType;

use super::{Triangle, where_};
use crate::derive::matrix::at_or_below;
use crate::ops::{Basis, Decompose, Decomposition};
use crate::{Result, Selection, Tensor, operation};

impl Tensor {
    /// The parts of a decomposition, in this tensor's float dtype.
    fn decomposed(&self, kind: Decomposition, basis: Basis) -> Result<Vec<Tensor>> {
        let dtype = self.to_real()?.dtype();
        let parts = Decompose { kind, basis }.parts(&self.astype(DType::F64)?)?;
        parts.iter().map(|part| part.astype(dtype)).collect()
    }

    /// The matrices with `triangle` as their lower one, and the names of their axes unchanged.
    fn as_lower(&self, triangle: Triangle) -> Result<Tensor> {
        if triangle == Triangle::Lower {
            return Ok(self.clone());
        }
        let mut needs = Default::default();
        let axes = self.square_axes(&mut needs)?;
        Selection::identity(axes).apply_requiring(&self.matrix_transpose()?, needs)
    }

    /// The symmetric matrices that have the lower triangles of these.
    #[track_caller]
    pub fn symmetric_from_lower(&self) -> Result<Tensor> {
        operation("symmetric_from_lower", || {
            self.positionally(|x| where_(at_or_below(x, 0)?, x, x.as_lower(Triangle::Upper)?))
        })
    }

    /// The ascending eigenvalues of each symmetric matrix, read from one triangle.
    #[track_caller]
    pub fn eigvalsh(&self, triangle: Triangle) -> Result<Tensor> {
        operation("eigvalsh", || {
            self.as_lower(triangle)?.decomposed(Decomposition::Eigen, Basis::None)?[0].squeeze(-2)
        })
    }

    /// The same eigenvalues, and the matrix that has their unit eigenvectors as columns.
    #[track_caller]
    pub fn eigh(&self, triangle: Triangle) -> Result<[Tensor; 2]> {
        operation("eigh", || {
            // A rewrite takes the values from the node for the vectors, if those are used at all.
            let mut parts =
                self.as_lower(triangle)?.decomposed(Decomposition::Eigen, Basis::Reduced)?;
            Ok([self.eigvalsh(triangle)?, parts.remove(1)])
        })
    }

    /// The descending singular values of each matrix.
    #[track_caller]
    pub fn svdvals(&self) -> Result<Tensor> {
        operation("svdvals", || {
            self.decomposed(Decomposition::Singular, Basis::None)?[0].squeeze(-2)
        })
    }

    /// `U`, the singular values and the transpose of `V`. With `full`, `U` and `V` are square.
    #[track_caller]
    pub fn svd(&self, full: bool) -> Result<[Tensor; 3]> {
        operation("svd", || {
            let parts = self.decomposed(Decomposition::Singular, basis(full))?;
            Ok([parts[1].clone(), self.svdvals()?, parts[2].matrix_transpose()?])
        })
    }

    /// `Q`, with orthonormal columns, and the upper triangular `R`. With `full`, `Q` is square.
    #[track_caller]
    pub fn qr(&self, full: bool) -> Result<[Tensor; 2]> {
        operation("qr", || {
            let parts = self.decomposed(Decomposition::Qr, basis(full))?;
            Ok([parts[1].clone(), parts[0].clone()])
        })
    }

    /// The `R` of [`Tensor::qr`], without the work for `Q`.
    #[track_caller]
    pub fn qr_triangle(&self) -> Result<Tensor> {
        operation("qr", || Ok(self.decomposed(Decomposition::Qr, Basis::None)?.remove(0)))
    }
}

fn basis(full: bool) -> Basis {
    if full { Basis::Full } else { Basis::Reduced }
}
