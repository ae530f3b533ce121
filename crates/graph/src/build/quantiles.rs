//! Order statistics.

use std::str::FromStr;

use dimwise_scalar::DType;
use dimwise_shape::{Requirements, Size, printable};

use super::{Along, Operand, Padding, result_type, where_};
use crate::{Error, Result, Tensor, operation};

/// How a quantile is estimated from a sample. The names are NumPy's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuantileMethod {
    /// Between the two elements around position `q * (n - 1)`.
    Linear,
    /// The lower of those two.
    Lower,
    /// The higher of those two.
    Higher,
    /// The nearer of those two.
    Nearest,
    /// Halfway between those two.
    Midpoint,
    /// The least element at which the sample's distribution function reaches `q`.
    InvertedCdf,
    /// The same, but halfway to the next where it equals `q`.
    AveragedInvertedCdf,
    /// The element whose rank is nearest to `q * n`.
    ClosestObservation,
    /// Linear, with element `k` of `n`, from 1, at `q = (k - alpha) / (n + 1 - alpha - beta)`.
    Plotted {
        /// The correction at the lower end.
        alpha: f64,
        /// The correction at the upper end.
        beta: f64,
    },
}

use QuantileMethod::*;

const METHODS: [(&str, QuantileMethod); 13] = [
    ("linear", Linear),
    ("lower", Lower),
    ("higher", Higher),
    ("nearest", Nearest),
    ("midpoint", Midpoint),
    ("inverted_cdf", InvertedCdf),
    ("averaged_inverted_cdf", AveragedInvertedCdf),
    ("closest_observation", ClosestObservation),
    ("interpolated_inverted_cdf", Plotted { alpha: 0.0, beta: 1.0 }),
    ("hazen", Plotted { alpha: 0.5, beta: 0.5 }),
    ("weibull", Plotted { alpha: 0.0, beta: 0.0 }),
    ("median_unbiased", Plotted { alpha: 1.0 / 3.0, beta: 1.0 / 3.0 }),
    ("normal_unbiased", Plotted { alpha: 0.375, beta: 0.375 }),
];

impl FromStr for QuantileMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<QuantileMethod> {
        METHODS.iter().find(|(known, _)| *known == name).map(|(_, method)| *method).ok_or_else(
            || {
                let known = METHODS.map(|(known, _)| known).join(", ");
                Error::value(format!(
                    "there is no method '{}'; use one of {known}",
                    printable(name)
                ))
            },
        )
    }
}

impl QuantileMethod {
    /// Where quantile `q` stands among `count` sorted elements, in `float64`.
    fn position(self, q: &Tensor, count: &Tensor) -> Result<Tensor> {
        let (spread, rank) = (count.subtract(1)?.multiply(q)?, count.multiply(q)?);
        match self {
            Linear => Ok(spread),
            Lower => spread.floor(),
            Higher => spread.ceil(),
            Nearest => spread.rint(),
            Midpoint => spread.floor()?.add(spread.ceil()?)?.multiply(0.5),
            InvertedCdf => rank.ceil()?.subtract(1),
            AveragedInvertedCdf => rank.floor()?.add(rank.ceil()?)?.subtract(1)?.multiply(0.5),
            ClosestObservation => rank.rint()?.subtract(1),
            Plotted { alpha, beta } => {
                rank.add(q.multiply(1.0 - alpha - beta)?.add(alpha)?)?.subtract(1)
            }
        }
    }

    fn picks_an_element(self) -> bool {
        matches!(self, Lower | Higher | Nearest | InvertedCdf | ClosestObservation)
    }
}

const BAD_QUANTILE: &str = "a quantile must be from 0 to 1, and a percentile from 0 to 100";

/// The quantiles `q` of the lanes along the last axis of `sorted`, which hold `count` numbers each.
///
/// `q` has length 1 along every axis of `sorted`, and so does the result along the last.
fn interpolate(
    sorted: &Tensor,
    count: &Tensor,
    q: &Tensor,
    method: QuantileMethod,
    dtype: DType,
) -> Result<Tensor> {
    let last = count.subtract(1)?;
    let position = method.position(q, count)?.minimum(&last)?.maximum(0)?;
    let sorted = sorted.at_least_rank(position.rank())?;
    let element = |at: Tensor| sorted.take_along_axis(&at.astype(DType::I64)?, -1);
    if method.picks_an_element() {
        return element(position);
    }
    let below = position.floor()?;
    let share = position.subtract(&below)?.astype(dtype)?;
    let high = element(below.add(1)?.minimum(&last)?.maximum(0)?)?.astype(dtype)?;
    let low = element(below)?.astype(dtype)?;
    // Stepping from the nearer element keeps the result monotonic, and exact at both ends.
    let (gap, is_nearer_high) = (high.subtract(&low)?, share.greater_equal(0.5)?);
    let step = where_(&is_nearer_high, share.subtract(1)?, &share)?.multiply(gap)?;
    where_(is_nearer_high, high, low)?.add(step)
}

impl Tensor {
    /// The middle element, or the mean of the middle two. It is NaN with a NaN, and of nothing.
    #[track_caller]
    pub fn median(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("median", || {
            self.positionally(|x| {
                x.folding(along.into(), |axes| {
                    let lanes = x.lanes(axes)?;
                    let count = x.count_along(axes);
                    let start = (&count - 1).max(0).floor_div(2);
                    let length = (&count - &start * 2).min(2);
                    let middle = lanes.sort(-1)?.span(
                        lanes.rank() - 1,
                        start,
                        length,
                        Requirements::default(),
                    )?;
                    lanes.spreading_nan(middle.mean(-1)?)
                })
            })
        })
    }

    /// The median of the elements that are not NaN.
    #[track_caller]
    pub fn nanmedian(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("nanmedian", || {
            self.to_real()?.positionally(|x| {
                x.folding(along.into(), |axes| {
                    // One more NaN gives an empty lane something to pick.
                    let nan = Padding::Constant([f64::NAN.into(), f64::NAN.into()]);
                    let lanes = x.lanes(axes)?.pad(-1, [Size::ZERO, Size::ONE], &nan)?;
                    let middle = |method| lanes.quantile(0.5, -1, method, true);
                    middle(Lower)?.add(middle(Higher)?)?.divide(2)
                })
            })
        })
    }

    /// `result`, but NaN for each lane along this tensor's last axis that holds one.
    fn spreading_nan(&self, result: Tensor) -> Result<Tensor> {
        if !self.dtype().is_float() {
            return Ok(result);
        }
        where_(self.isnan()?.any(-1)?, f64::NAN, result)
    }

    /// The quantiles `q`, whose axes come first in the result. The folded axes may not be empty.
    ///
    /// A NaN makes its lane's quantiles NaN, or with `skips_nan` is left out.
    #[track_caller]
    pub fn quantile(
        &self,
        q: impl Into<Operand>,
        along: impl Into<Along>,
        method: QuantileMethod,
        skips_nan: bool,
    ) -> Result<Tensor> {
        operation("quantile", || {
            let (q, along) = (q.into(), along.into());
            let dtype = result_type([&self.into(), &q, &Operand::Float(0.0)]);
            let q = q.to_dtype(DType::F64)?.by_position();
            let known = q.as_constant().map(|known| known.elements::<f64>()).transpose()?;
            let q = match known.map(|known| known.iter().all(|q| (0.0..=1.0).contains(q))) {
                Some(true) => q,
                Some(false) => return Err(Error::value(BAD_QUANTILE)),
                None => {
                    q.check(&q.greater_equal(0)?.bitwise_and(q.less_equal(1)?)?, BAD_QUANTILE)?
                }
            };
            self.positionally(|x| {
                let axes = x.axis_set(&along)?;
                let lanes = x.lanes(axes)?;
                let mut needs = Requirements::default();
                needs
                    .at_most(1, x.count_along(axes), || "an empty axis has no quantiles".into())?;
                let sorted = lanes.with_axes(lanes.ty().axes.clone(), needs)?.sort(-1)?;
                let count = if skips_nan {
                    lanes.isnan()?.invert()?.sum(Along::keeping(-1))?.astype(DType::F64)?
                } else {
                    Operand::from(x.count_along(axes)).to_dtype(DType::F64)?
                };
                let across =
                    q.arrange((0..q.rank()).map(Some).chain((0..lanes.rank()).map(|_| None)))?;
                let picked = interpolate(&sorted, &count, &across, method, dtype)?;
                let picked = picked.squeeze(-1)?;
                let result = if skips_nan { picked } else { lanes.spreading_nan(picked)? };
                let kept = axes.iter().filter(|_| along.keepdims).map(|at| (q.rank() + at) as i64);
                result.expand_dims_at(&kept.collect::<Vec<_>>())
            })
        })
    }
}
