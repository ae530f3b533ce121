//! Linear algebra on stacks of matrices.

use dimwise_scalar::{DType, Reduction};
use dimwise_shape::{Axis, Requirements, Size};
use smallvec::smallvec;

use super::reductions::accumulator;
use super::{AxisRef, eye};
use crate::ops::{Cholesky, Determinant, MatMul, Reshape, Solve};
use crate::signature::broadcast_batches;
use crate::{Error, Result, Selection, Tensor, operation};

/// The triangle of a square matrix that is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
}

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

    /// The `x` with `self @ x` equal to `b`, which is one vector or a stack of matrices.
    ///
    /// The rows of `self` pair with those of `b`, and its columns name the rows of `x`. A singular
    /// matrix gives infinities or NaN.
    #[track_caller]
    pub fn solve(&self, b: &Tensor) -> Result<Tensor> {
        operation("solve", || self.solving(b, |a, b| Solve::General.apply(a, b)))
    }

    /// As [`Tensor::solve`], reading one triangle only, and with `unit_diagonal` not its diagonal.
    #[track_caller]
    pub fn solve_triangular(
        &self,
        b: &Tensor,
        triangle: Triangle,
        unit_diagonal: bool,
    ) -> Result<Tensor> {
        let solve = Solve::Triangular { lower: triangle == Triangle::Lower, unit: unit_diagonal };
        operation("solve_triangular", || self.solving(b, |a, b| solve.apply(a, b)))
    }

    /// As [`Tensor::solve`], for the matrix that has this Cholesky factor.
    #[track_caller]
    pub fn cho_solve(&self, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
        operation("cho_solve", || {
            self.solving(b, |factor, b| {
                let (mut lower, mut upper) = (factor.clone(), factor.matrix_transpose()?);
                if triangle == Triangle::Upper {
                    (lower, upper) = (upper, lower);
                }
                let half = lower.solve_triangular(b, Triangle::Lower, false)?;
                upper.solve_triangular(&half, Triangle::Upper, false)
            })
        })
    }

    /// Runs `solve` on stacks of matrices of one float dtype.
    fn solving(
        &self,
        b: &Tensor,
        solve: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let dtype = self.to_real()?.dtype().promote(b.to_real()?.dtype());
        let (a, b) = (self.astype(dtype)?, b.astype(dtype)?);
        match b.rank() {
            0 => Err(Error::shape("the right-hand side is a scalar, not a vector or a matrix")),
            1 => solve(&a, &b.expand_dims(1)?)?.squeeze(-1),
            _ => solve(&a, &b),
        }
    }

    /// The inverse of each matrix, whose rows are named as the matrix's columns and the other way
    /// round. A singular matrix gives infinities or NaN.
    #[track_caller]
    pub fn inv(&self) -> Result<Tensor> {
        operation("inv", || {
            let a = self.to_real()?;
            let rows = &a.square_axes(&mut Requirements::default())?[a.rank() - 2];
            Solve::General.apply(&a, &eye(rows.size(), rows, 0, a.dtype())?)
        })
    }

    /// The determinant of each matrix.
    #[track_caller]
    pub fn det(&self) -> Result<Tensor> {
        operation("det", || Determinant::Value.apply(&self.to_real()?))
    }

    /// The sign of each determinant, and the logarithm of its magnitude.
    #[track_caller]
    pub fn slogdet(&self) -> Result<[Tensor; 2]> {
        operation("slogdet", || {
            let a = self.to_real()?;
            Ok([Determinant::Sign.apply(&a)?, Determinant::LogAbs.apply(&a)?])
        })
    }

    /// The sum along the diagonal `offset` places above the main one, as [`Tensor::diagonal`] finds it.
    #[track_caller]
    pub fn trace(
        &self,
        offset: impl Into<Size>,
        rows: impl Into<AxisRef>,
        columns: impl Into<AxisRef>,
        dtype: Option<DType>,
    ) -> Result<Tensor> {
        operation("trace", || {
            let dtype = dtype.unwrap_or(accumulator(self.dtype()));
            self.diagonal(offset, rows, columns)?.reduce(Reduction::Sum, -1, dtype)
        })
    }

    /// The Kronecker product along every axis, as NumPy's `kron`. Its axes are unnamed.
    #[track_caller]
    pub fn kron(&self, other: &Tensor) -> Result<Tensor> {
        operation("kron", || self.kronecker(other, self.rank().max(other.rank())))
    }

    /// The Kronecker product of each pair of matrices, or of two vectors. Batch axes broadcast.
    #[track_caller]
    pub fn matrix_kron(&self, other: &Tensor) -> Result<Tensor> {
        operation("kron", || self.kronecker(other, self.rank().max(other.rank()).min(2)))
    }

    /// The Kronecker product along the last `core` axes.
    fn kronecker(&self, other: &Tensor, core: usize) -> Result<Tensor> {
        let padded =
            |x: &Tensor| x.arrange((x.rank()..core).map(|_| None).chain((0..x.rank()).map(Some)));
        let mut operands = smallvec![padded(self)?, padded(other)?];
        let mut needs = Requirements::default();
        let mut axes = broadcast_batches(&mut operands, &[core, core], &mut needs)?;
        let [a, b] = [0, 1].map(|at| operands[at].by_position());
        let sizes = |x: &Tensor| x.shape().into_iter().skip(x.rank() - core);
        axes.extend(sizes(&a).zip(sizes(&b)).map(|(a, b)| Axis::from(a * b)));
        let spaced = |x: &Tensor, is_outer: bool| {
            let pair = |at| if is_outer { [Some(at), None] } else { [None, Some(at)] };
            let batch = x.rank() - core;
            x.unnamed()?.arrange((0..batch).map(Some).chain((batch..x.rank()).flat_map(pair)))
        };
        let product = spaced(&a, true)?.multiply(spaced(&b, false)?)?;
        Ok(Reshape::apply(&product, axes, needs)?
            .with_by_name(self.is_by_name() || other.is_by_name()))
    }

    /// The part of each matrix that starts at this row and column and has these axes.
    ///
    /// The caller sees to it that it is in range.
    pub(crate) fn block(&self, starts: [Size; 2], axes: [Axis; 2]) -> Result<Tensor> {
        let mut selection = Selection::identity(self.ty().axes.clone());
        for ((start, axis), at) in starts.into_iter().zip(axes).zip(self.rank() - 2..) {
            (selection.map.coordinates[at].start, selection.axes[at]) = (start, axis);
        }
        selection.apply(self)
    }

    /// The stack of matrices that this node is the transpose of, if it is one.
    pub(crate) fn transpose_source(&self) -> Option<&Tensor> {
        let (source, selection) = Selection::of(self)?;
        let mut order: Vec<_> = (0..self.rank()).map(Some).collect();
        order.swap(self.rank().checked_sub(2)?, self.rank() - 1);
        selection.arranged(&order).ok()?.keeps_all_of(source).then_some(source)
    }

    /// This tensor if it holds floats, else as `float64`.
    pub(crate) fn to_real(&self) -> Result<Tensor> {
        self.astype(if self.dtype().is_float() { self.dtype() } else { DType::F64 })
    }
}
