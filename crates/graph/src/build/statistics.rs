//! Spreads, weighted means, and reductions over some of the elements.

use dimwise_scalar::{DType, Reduction, ScalarOp};
use dimwise_shape::{Requirements, describe_shape};

use super::reductions::{accumulator, identity};
use super::{Along, Operand, elementwise, where_};
use crate::{AxisSet, Error, Result, Tensor, operation};

/// The elements of a tensor that count in a reduction. See [`Tensor::among`].
#[derive(Clone, Debug)]
pub struct Among {
    all: Tensor,
    /// By position, and of the same shape. `None` counts every element.
    counted: Option<Tensor>,
}

impl From<Tensor> for Among {
    fn from(all: Tensor) -> Among {
        Among { all, counted: None }
    }
}

impl Among {
    /// The same elements converted to `dtype`.
    pub fn astype(&self, dtype: DType) -> Result<Among> {
        Ok(Among { all: self.all.astype(dtype)?, counted: self.counted.clone() })
    }

    /// `values` for the elements that count, and `filler` for the others.
    fn filled(&self, values: &Tensor, filler: Operand) -> Result<Tensor> {
        let Some(counted) = &self.counted else { return Ok(values.clone()) };
        values.positionally(|values| where_(counted, values, filler.to_dtype(values.dtype())?))
    }

    fn count(&self, along: Along, dtype: DType) -> Result<Tensor> {
        match &self.counted {
            Some(counted) => counted.sum(along)?.astype(dtype),
            None => Operand::from(self.all.count_along(self.all.axis_set(&along)?)).to_dtype(dtype),
        }
    }

    /// Folds some axes, starting from `initial`, in `dtype` or else in the one that NumPy picks.
    ///
    /// Without `initial`, a maximum or a minimum is NaN where no element counts.
    #[track_caller]
    pub fn reduce(
        &self,
        reduction: Reduction,
        along: impl Into<Along>,
        dtype: Option<DType>,
        initial: Option<Operand>,
    ) -> Result<Tensor> {
        operation(reduction.name(), || {
            let (along, own) = (along.into(), self.all.dtype());
            let (combine, default) = match reduction {
                Reduction::Sum => (ScalarOp::Add, accumulator(own)),
                Reduction::Product => (ScalarOp::Multiply, accumulator(own)),
                Reduction::Max => (ScalarOp::Maximum, own),
                Reduction::Min => (ScalarOp::Minimum, own),
            };
            let dtype = dtype.unwrap_or(default);
            let x = self.filled(&self.all.astype(dtype)?, identity(reduction, dtype))?;
            match (initial, &self.counted, reduction) {
                (Some(initial), ..) => {
                    let folded = x.reduce_or_identity(reduction, along)?;
                    elementwise(combine, &[folded.into(), initial.to_dtype(dtype)?.into()])
                }
                (None, Some(counted), Reduction::Max | Reduction::Min) if dtype.is_float() => x
                    .reduce(reduction, along.clone(), dtype)?
                    .positionally(|folded| where_(counted.any(along)?, folded, f64::NAN)),
                (None, Some(_), Reduction::Max | Reduction::Min) => {
                    Err(Error::value("no element might count, so an initial value is needed"))
                }
                (None, ..) => x.reduce(reduction, along, dtype),
            }
        })
    }

    /// The arithmetic mean. That of integers is a `float64`, and that of nothing is NaN.
    #[track_caller]
    pub fn mean(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("mean", || {
            self.all.to_real()?.positionally(|x| {
                let along = along.into();
                self.filled(x, 0.into())?.sum(along.clone())?.divide(self.count(along, x.dtype())?)
            })
        })
    }

    /// The variance: the sum of squared deviations over the count less `correction`.
    #[track_caller]
    pub fn var(&self, along: impl Into<Along>, correction: f64) -> Result<Tensor> {
        operation("var", || {
            self.all.to_real()?.positionally(|x| {
                let along = along.into();
                let centre = self.mean(Along::keeping(along.clone()))?.by_position();
                let squares = self.filled(&x.subtract(centre)?, 0.into())?.square()?;
                let count = self.count(along.clone(), x.dtype())?;
                let freedom = if correction == 0.0 {
                    count
                } else {
                    count.subtract(correction)?.maximum(0)?
                };
                squares.sum(along)?.divide(freedom)
            })
        })
    }

    /// The square root of [`Among::var`].
    #[track_caller]
    pub fn std(&self, along: impl Into<Along>, correction: f64) -> Result<Tensor> {
        operation("std", || self.var(along, correction)?.sqrt())
    }
}

impl Tensor {
    /// The elements where `mask`, which broadcasts to this tensor, holds: NumPy's `where=`.
    #[track_caller]
    pub fn among(&self, mask: &Tensor) -> Result<Among> {
        operation("among", || {
            let counted = self.stretch_to_fit(&mask.astype(DType::Bool)?)?;
            Ok(Among { all: self.clone(), counted: Some(counted) })
        })
    }

    /// `other` broadcast to this tensor's axes, by name if either is by-name. It comes back by position.
    fn stretch_to_fit(&self, other: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let by_name = self.is_by_name() || other.is_by_name();
        if by_name && other.rank() > 0 {
            dimwise_shape::rules::align_by_name(&[self.axes(), other.axes()], &mut needs)?;
        }
        let stretched = other.clone().with_by_name(by_name).broadcast_to(self.ty().axes.clone())?;
        stretched.by_position().with_axes(stretched.ty().axes.clone(), needs)
    }

    /// The variance: the sum of squared deviations over the count less `correction`.
    #[track_caller]
    pub fn var(&self, along: impl Into<Along>, correction: f64) -> Result<Tensor> {
        Among::from(self.clone()).var(along, correction)
    }

    /// The square root of [`Tensor::var`].
    #[track_caller]
    pub fn std(&self, along: impl Into<Along>, correction: f64) -> Result<Tensor> {
        Among::from(self.clone()).std(along, correction)
    }

    /// The greatest element less the least.
    #[track_caller]
    pub fn ptp(&self, along: impl Into<Along>) -> Result<Tensor> {
        let along = along.into();
        operation("ptp", || self.positionally(|x| x.max(along.clone())?.subtract(x.min(along)?)))
    }

    /// The number of nonzero elements.
    #[track_caller]
    pub fn count_nonzero(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("count_nonzero", || self.astype(DType::Bool)?.sum(along))
    }

    /// The weighted mean, and the sum of the weights, which may not be zero.
    ///
    /// `weights` has this tensor's shape, or just the axes that are folded.
    #[track_caller]
    pub fn average(&self, weights: &Tensor, along: impl Into<Along>) -> Result<[Tensor; 2]> {
        operation("average", || {
            let (along, by_name) = (along.into(), self.is_by_name() || weights.is_by_name());
            let weights = match &along.axes {
                _ if by_name || weights.rank() == self.rank() => weights.clone(),
                Some(axes) if axes.len() == weights.rank() => {
                    let folded = self.axis_positions(axes)?;
                    weights
                        .arrange((0..self.rank()).map(|at| folded.iter().position(|&f| f == at)))?
                }
                _ => {
                    let (own, theirs) =
                        (describe_shape(self.axes()), describe_shape(weights.axes()));
                    return Err(Error::shape(format!(
                        "the weights {theirs} match neither {own} nor the axes that are averaged"
                    )));
                }
            };
            let dtype = self.to_real()?.dtype().promote(weights.dtype());
            let weights = self.stretch_to_fit(&weights.astype(dtype)?)?;
            let total = weights.sum(along.clone())?;
            let total = total.check(&total.not_equal(0)?, "the weights sum to zero")?;
            let mean = self.by_position().multiply(weights)?.sum(along)?.divide(&total)?;
            Ok([mean, total].map(|result| result.with_by_name(by_name)))
        })
    }

    /// The covariance of the rows of a matrix, whose columns are the observations.
    #[track_caller]
    pub fn cov(&self, correction: f64) -> Result<Tensor> {
        operation("cov", || {
            if self.rank() != 2 {
                return Err(Error::shape(format!("a matrix is needed, not {}", self.ty())));
            }
            self.astype(DType::F64)?.positionally(|x| {
                let observations = AxisSet::default().with(1);
                let centred = x.subtract(x.mean(Along::keeping(observations))?)?;
                let count = Operand::from(x.count_along(observations)).to_dtype(DType::F64)?;
                centred.matmul(&centred.t()?)?.divide(count.subtract(correction)?.maximum(0)?)
            })
        })
    }

    /// The correlation of the rows of a matrix, whose columns are the observations.
    #[track_caller]
    pub fn corrcoef(&self) -> Result<Tensor> {
        operation("corrcoef", || {
            self.cov(1.0)?.positionally(|cov| {
                let spread = cov.diagonal(0, 0, 1)?.sqrt()?;
                let scaled = cov.divide(spread.expand_dims(1)?)?.divide(spread)?;
                scaled.clip(Some((-1).into()), Some(1.into()))
            })
        })
    }
}
