//! Elementwise functions that are a few scalar ops each.

use dimwise_scalar::{DType, ScalarOp};

use super::{Operand, elementwise, result_type, where_};
use crate::{Result, Tensor, operation};

/// A bitwise op on the truth values of two operands, as `logical_and`.
fn logical(op: ScalarOp, a: &Tensor, b: Operand) -> Result<Tensor> {
    elementwise(op, &[a.astype(DType::Bool)?.into(), b.to_dtype(DType::Bool)?.into()])
}

/// The tolerances of [`isclose`].
#[derive(Clone, Debug)]
pub struct Closeness {
    /// The share of the second operand's magnitude by which the two may differ.
    pub relative: Operand,
    /// By how much more they may differ.
    pub absolute: Operand,
    /// Whether a NaN is close to a NaN.
    pub equal_nan: bool,
}

/// Whether each pair of elements is equal within a tolerance.
#[track_caller]
pub fn isclose(a: impl Into<Operand>, b: impl Into<Operand>, within: &Closeness) -> Result<Tensor> {
    operation("isclose", || {
        let (a, b) = (a.into(), b.into());
        let b = match b {
            Operand::Tensor(b) => b.to_real()?,
            number => number.to_dtype(result_type([&a, &Operand::Float(0.0)]))?,
        };
        let both = |op| elementwise(op, &[a.clone(), (&b).into()]);
        let allowed = b.abs()?.multiply(&within.relative)?.add(&within.absolute)?;
        let near = both(ScalarOp::Subtract)?.abs()?.less_equal(allowed)?;
        let close = near.bitwise_and(b.isfinite()?)?.bitwise_or(both(ScalarOp::Equal)?)?;
        if !within.equal_nan {
            return Ok(close);
        }
        close.bitwise_or(a.to_tensor()?.isnan()?.bitwise_and(b.isnan()?)?)
    })
}

/// The value of the first of `cases` whose condition holds, or else `default`.
#[track_caller]
pub fn select(cases: &[(Tensor, Operand)], default: impl Into<Operand>) -> Result<Tensor> {
    operation("select", || {
        let default = default.into();
        let dtype = result_type(cases.iter().map(|(_, value)| value).chain([&default]));
        cases.iter().rev().try_fold(default.to_dtype(dtype)?, |otherwise, (condition, value)| {
            where_(condition, value.to_dtype(dtype)?, otherwise)
        })
    })
}

impl Tensor {
    /// Whether both elements of each pair are nonzero.
    #[track_caller]
    pub fn logical_and(&self, other: impl Into<Operand>) -> Result<Tensor> {
        operation("logical_and", || logical(ScalarOp::BitwiseAnd, self, other.into()))
    }

    /// Whether either element of each pair is nonzero.
    #[track_caller]
    pub fn logical_or(&self, other: impl Into<Operand>) -> Result<Tensor> {
        operation("logical_or", || logical(ScalarOp::BitwiseOr, self, other.into()))
    }

    /// Whether just one element of each pair is nonzero.
    #[track_caller]
    pub fn logical_xor(&self, other: impl Into<Operand>) -> Result<Tensor> {
        operation("logical_xor", || logical(ScalarOp::BitwiseXor, self, other.into()))
    }

    /// Each element times itself. Booleans count as `int8`.
    #[track_caller]
    pub fn square(&self) -> Result<Tensor> {
        operation("square", || {
            let dtype = if self.dtype() == DType::Bool { DType::I8 } else { self.dtype() };
            self.astype(dtype)?.positionally(|x| x.multiply(x))
        })
    }

    /// The elements limited to an interval. `high` wins over `low`, and a NaN over both.
    #[track_caller]
    pub fn clip(&self, low: Option<Operand>, high: Option<Operand>) -> Result<Tensor> {
        operation("clip", || {
            // A bound that no element of the dtype can pass need not fit the dtype.
            let range = self.dtype().integer_range().filter(|_| self.dtype().is_integer());
            let (least, greatest) = range.unwrap_or((i128::MIN, i128::MAX));
            let low = low.filter(|low| !matches!(low, Operand::Int(low) if *low <= least));
            let high = high.filter(|high| !matches!(high, Operand::Int(high) if *high >= greatest));
            let x =
                self.astype(result_type([&self.into()].into_iter().chain(&low).chain(&high)))?;
            let dtype = x.dtype();
            let x = low.map_or(Ok(x.clone()), |low| x.maximum(low.to_dtype(dtype)?))?;
            high.map_or(Ok(x.clone()), |high| x.minimum(high.to_dtype(dtype)?))
        })
    }

    /// The elements rounded to `decimals` places, and a half to the even neighbour.
    #[track_caller]
    pub fn round(&self, decimals: i64) -> Result<Tensor> {
        operation("round", || {
            let scale = 10f64.powf(decimals.unsigned_abs() as f64);
            match decimals {
                0.. if self.dtype().is_integer() => Ok(self.clone()),
                0 => self.rint(),
                1.. => self.multiply(scale)?.rint()?.divide(scale),
                _ => self.divide(scale)?.rint()?.multiply(scale)?.astype(self.dtype()),
            }
        })
    }

    /// The greater of each pair, or the other where one is NaN.
    #[track_caller]
    pub fn fmax(&self, other: &Tensor) -> Result<Tensor> {
        operation("fmax", || {
            where_(self.greater_equal(other)?.bitwise_or(other.isnan()?)?, self, other)
        })
    }

    /// The lesser of each pair, or the other where one is NaN.
    #[track_caller]
    pub fn fmin(&self, other: &Tensor) -> Result<Tensor> {
        operation("fmin", || {
            where_(self.less_equal(other)?.bitwise_or(other.isnan()?)?, self, other)
        })
    }

    /// The elements with numbers in place of NaN and of the infinities, by default the dtype's extremes.
    #[track_caller]
    pub fn nan_to_num(
        &self,
        nan: f64,
        positive: Option<f64>,
        negative: Option<f64>,
    ) -> Result<Tensor> {
        operation("nan_to_num", || {
            let greatest = match self.dtype() {
                DType::F32 => f32::MAX.into(),
                DType::F64 => f64::MAX,
                _ => return Ok(self.clone()),
            };
            self.positionally(|x| {
                let end = where_(
                    x.greater(0)?,
                    Operand::from(positive.unwrap_or(greatest)).to_dtype(x.dtype())?,
                    negative.unwrap_or(-greatest),
                )?;
                where_(x.isfinite()?, x, where_(x.isnan()?, nan, end)?)
            })
        })
    }
}
