//! The methods of a generator that draw vectors, matrices and orderings.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements, Size};

use super::orderings::TOO_MANY;
use super::{cells, elliptical, matrices, orderings};
use crate::build::{AxisRef, Operand, OutOfRange, eye, positions, zeros};
use crate::random::{Family, Generator};
use crate::{Error, Result, Tensor, operation};

/// How [`Generator::choice`] picks.
#[derive(Clone, Debug)]
pub struct Choice {
    /// Whether an element may be picked more than once.
    pub replace: bool,
    /// The probability of each element, if they are not all equal. It may have batch axes.
    pub p: Option<Tensor>,
    /// The axis to pick along.
    pub axis: AxisRef,
}

impl Default for Choice {
    fn default() -> Choice {
        Choice { replace: true, p: None, axis: 0.into() }
    }
}

macro_rules! plain_draws {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident),*) $joint:path;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, $($parameter: impl Into<Operand>,)* size: Option<Axes>) -> Result<Tensor> {
            self.draw($joint.family(), &[$($parameter.into()),*], size)
        }
    )*};
}

impl Generator {
    plain_draws! {
        /// Normal vectors. `cov` may be singular.
        multivariate_normal(mean, cov) elliptical::NORMAL;
        /// Normal vectors whose covariance has the lower triangular factor `chol`.
        multivariate_normal_cholesky(mean, chol) elliptical::NORMAL_FROM_FACTOR;
        /// Shares that add up to 1. A concentration of 0 gives a share of 0.
        dirichlet(alpha) cells::DIRICHLET;
        /// Counts of `n` trials. The last cell has the probability that the others leave.
        multinomial(n, pvals) cells::MULTINOMIAL;
        /// Counts of `n` trials whose probabilities are a Dirichlet draw.
        dirichlet_multinomial(alpha, n) cells::DIRICHLET_MULTINOMIAL;
        /// Counts of each color among `nsample` items that are taken without replacement.
        multivariate_hypergeometric(colors, nsample) cells::HYPERGEOMETRIC;
    }

    /// Student t vectors around `loc`, or else 0. A scalar or a vector for `shape` is a diagonal.
    #[track_caller]
    pub fn multivariate_t(
        &self,
        loc: Option<&Tensor>,
        shape: &Tensor,
        df: impl Into<Operand>,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation("multivariate_t", || {
            let loc = loc.map(|loc| loc.at_least_rank(1)).transpose()?;
            let shape = square(shape, loc.as_ref().and_then(|loc| loc.axes().last()))?;
            let origin = || zeros(shape.matrix_axes()?[..1].into(), DType::F64);
            let parameters = [loc.map_or_else(origin, Ok)?.into(), shape.into(), df.into()];
            self.draw(elliptical::STUDENT_T.family(), &parameters, size)
        })
    }

    /// Normal matrices around `mean`, or else 0, with a covariance among rows and one among
    /// columns. A scalar or a vector for either is a diagonal.
    #[track_caller]
    pub fn matrix_normal(
        &self,
        mean: Option<&Tensor>,
        rowcov: &Tensor,
        colcov: &Tensor,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation("matrix_normal", || {
            let sides = mean.map(Tensor::matrix_axes).transpose()?;
            let rowcov = square(rowcov, sides.map(|[rows, _]| rows))?;
            let colcov = square(colcov, sides.map(|[_, columns]| columns))?;
            let axes = [rowcov.matrix_axes()?[0].clone(), colcov.matrix_axes()?[0].clone()];
            let mean = mean.cloned().map_or_else(|| zeros(axes[..].into(), DType::F64), Ok)?;
            let parameters = [mean.into(), rowcov.into(), colcov.into()];
            self.draw(elliptical::MATRIX_NORMAL.family(), &parameters, size)
        })
    }

    /// Wishart matrices, whose mean is `df * scale`. A scalar or a vector for `scale` is a diagonal.
    #[track_caller]
    pub fn wishart(
        &self,
        df: impl Into<Operand>,
        scale: &Tensor,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation("wishart", || {
            self.draw(matrices::WISHART.family(), &[df.into(), square(scale, None)?.into()], size)
        })
    }

    /// The inverses of Wishart matrices whose scale is the inverse of `scale`.
    #[track_caller]
    pub fn invwishart(
        &self,
        df: impl Into<Operand>,
        scale: &Tensor,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation("invwishart", || {
            let parameters = [df.into(), square(scale, None)?.into()];
            self.draw(matrices::INVERSE_WISHART.family(), &parameters, size)
        })
    }

    /// `n` by `n` correlation matrices, with a density in proportion to `det**(eta - 1)`.
    #[track_caller]
    pub fn lkj(
        &self,
        n: impl Into<Axis>,
        eta: impl Into<Operand>,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation("lkj", || {
            self.draw(matrices::LKJ.family(), &[positions(n)?.into(), eta.into()], size)
        })
    }

    /// Elements of `a` along an axis, or integers below it if it is a scalar.
    ///
    /// Without replacement, the axes of `size` are the support of one draw, and come after any
    /// batch axes of `p`.
    #[track_caller]
    pub fn choice(
        &self,
        a: impl Into<Operand>,
        size: Option<Axes>,
        how: &Choice,
    ) -> Result<Tensor> {
        operation("choice", || {
            let population = Population::new(a.into(), &how.axis)?;
            let p = how.p.as_ref().map(|p| population.weighted(p)).transpose()?;
            let picks = match p {
                _ if !how.replace => self.distinct(&population, p, &size.unwrap_or_default())?,
                Some(p) => self.draw(Family::named("categorical")?, &[p.into()], size)?,
                None => self.integers(0, &population.count, size, DType::I64, false)?,
            };
            population.take(&picks)
        })
    }

    /// Picks without replacement, along the axes `support`.
    fn distinct(&self, from: &Population, p: Option<Tensor>, support: &[Axis]) -> Result<Tensor> {
        let mut needs = Requirements::default();
        support.iter().try_for_each(|axis| needs.length(axis.size()))?;
        let count: Size = support.iter().map(Axis::size).product();
        if matches!((&from.count, count.as_int()), (Operand::Int(n), Some(k)) if *n < k.into()) {
            return Err(Error::value(TOO_MANY));
        }
        let slots = positions(if let [only] = support { only.clone() } else { count.into() })?;
        let draw = match p {
            Some(p) => self.draw(
                orderings::WEIGHTED_PERMUTATION.family(),
                &[p.into(), slots.into()],
                None,
            )?,
            None => self.draw(
                orderings::PERMUTATION.family(),
                &[from.count.clone(), slots.into()],
                None,
            )?,
        };
        let axes = draw.axes()[..draw.rank() - 1].iter().chain(support).cloned().collect();
        draw.reshape_requiring(axes, needs)
    }

    /// `x` in a random order along an axis, or the integers below it if it is a scalar.
    ///
    /// The axes of `size`, for as many independent orders, come just before that axis.
    #[track_caller]
    pub fn permutation(
        &self,
        x: impl Into<Operand>,
        axis: impl Into<AxisRef>,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation("permutation", || {
            let population = Population::new(x.into(), &axis.into())?;
            let slots = match &population.elements {
                Some((x, at)) => unordered(&x.axes()[*at]),
                None => population.count.to_size()?.max(0).into(),
            };
            population.take(&self.orders(slots, size)?)
        })
    }

    /// `x` with each lane along `axis` in an order of its own, or else with all elements shuffled.
    #[track_caller]
    pub fn permuted(&self, x: &Tensor, axis: Option<AxisRef>) -> Result<Tensor> {
        operation("permuted", || {
            x.positionally(|x| match axis {
                None => {
                    let order = self.orders(x.size().into(), None)?;
                    x.ravel()?
                        .index_along(0, order)?
                        .reshape(x.axes().iter().map(unordered).collect())
                }
                Some(axis) => x.along_last(axis, |lanes| {
                    let (along, batch) = lanes.split_last_axis()?;
                    lanes.take_along_axis(&self.orders(unordered(along), Some(batch.into()))?, -1)
                }),
            })
        })
    }

    fn orders(&self, slots: Axis, size: Option<Axes>) -> Result<Tensor> {
        let parameters = [slots.size().into(), positions(slots)?.into()];
        self.draw(orderings::PERMUTATION.family(), &parameters, size)
    }
}

/// An axis of the same name and length, whose positions and labels are no longer known.
fn unordered(axis: &Axis) -> Axis {
    axis.resized(axis.size().clone())
}

/// `x` if it is a matrix, and else one with `x` on its diagonal. A scalar gets `side` for its axes.
fn square(x: &Tensor, side: Option<&Axis>) -> Result<Tensor> {
    match (x.rank(), side.cloned().unwrap_or(Axis::UNIT)) {
        (0, side) => x.by_position() * eye(side.clone(), side, 0, DType::F64)?,
        (1, _) => x.to_diagonal(0),
        _ => Ok(x.clone()),
    }
}

/// What is picked from.
struct Population {
    /// A tensor and its axis, unless it is a range of integers.
    elements: Option<(Tensor, usize)>,
    count: Operand,
}

impl Population {
    fn new(source: Operand, axis: &AxisRef) -> Result<Population> {
        match source {
            Operand::Tensor(x) if x.rank() > 0 => {
                let at = x.axis_position(axis)?;
                Ok(Population { count: x.axes()[at].size().into(), elements: Some((x, at)) })
            }
            count if count.dtype().is_integer() => Ok(Population { elements: None, count }),
            other => Err(Error::value(format!(
                "an integer or a tensor with an axis is needed, not a {} scalar",
                other.dtype()
            ))),
        }
    }

    /// `p`, required to have an entry for each element.
    fn weighted(&self, p: &Tensor) -> Result<Tensor> {
        let own = match &self.elements {
            Some((x, at)) => x.axes()[*at].clone(),
            None => self.count.to_size()?.into(),
        };
        let (mut axes, mut needs) = (p.ty().axes.clone(), Requirements::default());
        let paired = p.split_last_axis()?.0.pair(&own, &mut needs).map_err(|error| {
            Error::shape(format!("p needs one entry for each element of a: {error}"))
        })?;
        axes[p.rank() - 1] = paired;
        p.astype(DType::F64)?.with_axes(axes, needs)
    }

    fn take(&self, picks: &Tensor) -> Result<Tensor> {
        match &self.elements {
            Some((x, at)) => x.take(picks, *at, OutOfRange::Raise),
            None => Ok(picks.clone()),
        }
    }
}
