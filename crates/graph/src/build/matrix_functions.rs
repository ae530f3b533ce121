//! The powers, the exponential and the pseudo-inverse of a matrix, and its LU factors.

use dimwise_scalar::DType;
use dimwise_shape::{Requirements, Size};

use super::{Norm, eye, where_};
use crate::control::while_loop;
use crate::ops::Lu;
use crate::{Result, Tensor, operation};

/// The degree of the Padé approximant of the exponential.
const DEGREE: usize = 13;
/// Up to this 1-norm, that approximant is exact to double precision (Higham, 2005).
const REACH: f64 = 5.371920351148152;

impl Tensor {
    /// Each square matrix to a whole power, by repeated squaring. A negative power inverts it first.
    #[track_caller]
    pub fn matrix_power(&self, exponent: i64) -> Result<Tensor> {
        operation("matrix_power", || {
            let base = if exponent < 0 { self.inv()? } else { self.clone() };
            let mut needs = Requirements::default();
            let axes = base.square_axes(&mut needs)?;
            let (base, count) = (base.by_position().unnamed()?, exponent.unsigned_abs());
            let power = match count.checked_ilog2() {
                None => eye(base.length(-1)?, base.length(-1)?, 0, base.dtype())?,
                Some(top) => (0..top).rev().try_fold(base.clone(), |power, bit| {
                    let square = power.matmul(&power)?;
                    if count >> bit & 1 == 1 { square.matmul(&base) } else { Ok(square) }
                })?,
            };
            let result =
                crate::Selection::stretching(power.axes(), axes).apply_requiring(&power, needs)?;
            Ok(result.with_by_name(self.is_by_name()))
        })
    }

    /// The exponential of each matrix, by scaling and squaring.
    #[track_caller]
    pub fn expm(&self) -> Result<Tensor> {
        operation("expm", || {
            let mut needs = Requirements::default();
            let axes = self.square_axes(&mut needs)?;
            let a = self.unnamed()?.astype(DType::F64)?;
            let norm = a.stop_gradient()?.matrix_norm(Norm::Order(1.0), true)?;
            let halvings = (&norm / REACH)?.log2()?.ceil()?.maximum(0)?;
            let halvings = where_(norm.isfinite()?, halvings, 0)?;
            let small = pade(&(a * halvings.negative()?.exp2())?, axes[self.rank() - 1].size())?;
            let squared = while_loop(
                |state| state[1].greater(0)?.any(..),
                |state| {
                    let (power, left) = (&state[0], &state[1]);
                    Ok(vec![where_(left.greater(0)?, power.matmul(power)?, power)?, (left - 1)?])
                },
                &[small.into(), halvings.into()],
            )?;
            let result = squared[0].astype(self.to_real()?.dtype())?;
            crate::Selection::identity(axes).apply_requiring(&result, needs)
        })
    }

    /// The Moore-Penrose inverse of each matrix. Singular values up to `rcond` times the greatest
    /// count as zero.
    #[track_caller]
    pub fn pinv(&self, rcond: f64) -> Result<Tensor> {
        operation("pinv", || {
            let [left, values, right] = self.svd(false)?;
            let values = values.expand_dims(-2)?;
            let greatest = values.vector_norm(f64::INFINITY, -1)?.expand_dims(-1)?;
            let inverses =
                where_(values.less_equal((greatest * rcond)?)?, 0, values.reciprocal()?)?;
            (right.matrix_transpose()? * inverses)?.matmul(&left.matrix_transpose()?)
        })
    }

    /// The packed LU factors of each square matrix and its `int32` pivots, as SciPy's `lu_factor`.
    ///
    /// They have no derivative.
    #[track_caller]
    pub fn lu_factor(&self) -> Result<[Tensor; 2]> {
        operation("lu_factor", || {
            let packed = Lu::of(&self.to_real()?)?;
            let side = &self.axes()[self.rank() - 1];
            let side = || side.size().into();
            let factors = packed.block([Size::ZERO, Size::ZERO], [side(), side()])?;
            let last = self.axes()[self.rank() - 1].size().clone();
            let pivots = packed.block([last, Size::ZERO], [Size::from(1).into(), side()])?;
            Ok([factors, pivots.squeeze(-2)?.astype(DType::I32)?])
        })
    }
}

/// The diagonal Padé approximant of the exponential of matrices with this many rows.
fn pade(a: &Tensor, rows: &Size) -> Result<Tensor> {
    let mut weights = [1.0; DEGREE + 1];
    for k in 0..DEGREE {
        weights[k + 1] = weights[k] * (DEGREE - k) as f64 / ((2 * DEGREE - k) * (k + 1)) as f64;
    }
    let second = a.matmul(a)?;
    let fourth = second.matmul(&second)?;
    let sixth = fourth.matmul(&second)?;
    let identity = eye(rows, rows, 0, DType::F64)?;
    // The terms of every other degree from `first` on, over `a` to the power `first`.
    let alternate = |first: usize| {
        let three = |from: usize| {
            ((&second * weights[from])? + (&fourth * weights[from + 2]))?
                + (&sixth * weights[from + 4])
        };
        (sixth.matmul(&three(first + 8)?)? + three(first + 2))? + (&identity * weights[first])
    };
    let (even, odd) = (alternate(0)?, a.matmul(&alternate(1)?)?);
    (&even - &odd)?.solve(&(even + odd)?)
}
