//! The terms that log-densities share, in forms that stay accurate for huge counts and shapes.
//!
//! Each takes `log(p)` and `log1p(-p)` of its argument as it is given, so that the stabilising
//! rewrites reach whatever made it. Only near the mode of a large count, where those terms cancel,
//! does a saddle-point form take over (Loader, 2000).

use std::f64::consts::TAU;

use crate::build::{Operand, where_};
use crate::{Result, Tensor};

/// From here up, three terms of Stirling's series are exact to rounding.
const LARGE: f64 = 100.0;
/// How far a count may be from its mean, as a share of the count, for the saddle-point form.
const NEAR: f64 = 0.1;

/// `log(2π) / 2`.
pub(super) const LOG_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

/// The polynomial with these coefficients, highest first.
fn polynomial(x: &Tensor, coefficients: &[f64]) -> Result<Tensor> {
    let last = coefficients.len() - 1;
    let step = |sum: Tensor, &coefficient: &f64| sum.add(coefficient)? * x;
    coefficients[1..last].iter().try_fold((x * coefficients[0])?, step)? + coefficients[last]
}

/// What `gammaln(x)` has beyond Stirling's formula, for a large `x`.
fn stirling_error(x: &Tensor) -> Result<Tensor> {
    let inverse = x.reciprocal()?;
    polynomial(&inverse.square()?, &[1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0])? * inverse
}

/// `k * log(k / mean) - gap` for a small `gap`, which is `k - mean`.
fn deviance(k: &Tensor, gap: &Tensor) -> Result<Tensor> {
    let v = ((gap * 0.5)? / (k - (gap * 0.5)))?;
    let square = v.square()?;
    let series = polynomial(&square, &[13.0, 11.0, 9.0, 7.0, 5.0, 3.0].map(|odd| 2.0 / odd))?;
    (series * square * k)?.add(gap)? * v
}

/// Where `count` is large, and `gap` small beside it.
fn is_near_mode(count: &Tensor, gap: &Tensor) -> Result<Tensor> {
    count.greater(LARGE)?.bitwise_and(gap.abs()?.less((count * NEAR)?)?)
}

/// The pair, exchanged where `flips` holds. A derivative follows one side, also at a tie.
pub(super) fn swapped(flips: &Tensor, [a, b]: [&Tensor; 2]) -> Result<[Tensor; 2]> {
    Ok([where_(flips, b, a)?, where_(flips, a, b)?])
}

/// `gammaln(x + step) - gammaln(x)`, for a step that is not negative.
pub(super) fn log_rising(x: &Tensor, step: &Tensor) -> Result<Tensor> {
    let end = (x + step)?;
    let bend = ((&end - 0.5)? * (step / x)?.log1p() - step.clone())?;
    let errors = (stirling_error(&end)? - stirling_error(x))?;
    let large = (step * x.log() + (bend + errors)?)?;
    where_(x.greater(LARGE)?, large, (end.gammaln()? - x.gammaln())?)
}

/// `betaln(a, b)`, whose error does not grow with the greater of the two.
pub(super) fn log_beta(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let [small, large] = swapped(&a.greater(b)?, [a, b])?;
    small.gammaln()? - log_rising(&large, &small)
}

/// The log-density at `x` of a gamma variate of scale 1, and the log-probability of `shape - 1`
/// under a Poisson law of mean `x`. `power` is `shape - 1`, as exactly as the caller has it.
pub(super) fn log_gamma_density(power: &Tensor, shape: &Tensor, x: &Tensor) -> Result<Tensor> {
    let gap = (power - x)?;
    let spread = power.log()?.multiply(-0.5)?.subtract(LOG_SQRT_TAU)?;
    let saddle = (spread - stirling_error(power) - deviance(power, &gap)?)?;
    let plain = (power.xlogy(x)? - x - shape.gammaln()?)?;
    where_(is_near_mode(power, &gap)?, saddle, plain)
}

/// The log-probability of a count `k` under a Poisson law.
pub(super) fn log_poisson(k: &Tensor, mean: &Tensor) -> Result<Tensor> {
    log_gamma_density(k, &(k + 1)?, mean)
}

/// How many more `wins` there are than their mean, at a chance of `p`.
pub(super) fn surplus(wins: &Tensor, losses: &Tensor, p: &Tensor) -> Result<Tensor> {
    (wins * (1.0 - p))? - (losses * p)
}

/// The log-probability of `wins` and `losses` whose [`surplus`] is `gap`, plus `extra`. It is
/// `plain`, which the caller writes for the same value, unless that would cancel.
pub(super) fn refined(
    plain: Result<Tensor>,
    [wins, losses]: [&Tensor; 2],
    gap: &Tensor,
    extra: impl Into<Operand>,
) -> Result<Tensor> {
    let total = (wins + losses)?;
    let spread = (wins / &total * losses.clone())?.multiply(TAU)?.log()?.multiply(-0.5)?;
    let errors = (stirling_error(&total)? - stirling_error(wins) - stirling_error(losses)?)?;
    let deviances = (deviance(wins, gap)? + deviance(losses, &gap.negative()?))?;
    let saddle = (spread + errors - deviances)?.add(extra)?;
    where_(is_near_mode(&wins.minimum(losses)?, gap)?, saddle, plain?)
}

/// `wins * log(p) + losses * log(1 - p)`, where a weight of 0 makes its term 0.
pub(super) fn log_chances(wins: &Tensor, losses: &Tensor, p: &Tensor) -> Result<Tensor> {
    wins.xlogy(p)? + losses.xlog1py(p.negative()?)
}

/// The log-probability of so many wins and losses, in any order.
pub(super) fn log_binomial(wins: &Tensor, losses: &Tensor, p: &Tensor) -> Result<Tensor> {
    let [few, many] = swapped(&wins.greater(losses)?, [wins, losses])?;
    let orders = (log_rising(&(many + 1)?, &few)? - (few + 1)?.gammaln())?;
    refined(orders + log_chances(wins, losses, p), [wins, losses], &surplus(wins, losses, p)?, 0)
}

/// The log-density of a beta variate at an `x` from 0 to 1.
pub(super) fn log_beta_density(a: &Tensor, b: &Tensor, x: &Tensor) -> Result<Tensor> {
    let (wins, losses) = ((a - 1)?, (b - 1)?);
    let plain = log_chances(&wins, &losses, x)? - log_beta(a, b);
    refined(plain, [&wins, &losses], &surplus(&wins, &losses, x)?, (a + &losses)?.log()?)
}

/// The log-density of the ratio of gamma variates of shapes `a` and `b`, at an `x` from 0 up.
pub(super) fn log_gamma_ratio_density(a: &Tensor, b: &Tensor, x: &Tensor) -> Result<Tensor> {
    let below_one = ((a - 1)?.xlogy(x)? - ((a + b)? * x.log1p()))?;
    let above_one = (((b + 1)? * x.log())?.negative()? - ((a + b)? * x.reciprocal()?.log1p()))?;
    let plain = where_(x.greater(1)?, above_one, below_one)? - log_beta(a, b);
    // Near the mode of equal shapes, `1 - x` is exact where the two products would be rounded.
    let gap = (where_(
        x.less(2)?.bitwise_and(x.greater(0.5)?)?,
        ((a - b)? + (b * (1.0 - x)))?,
        (a - (b * x))?,
    )? / (x + 1))?;
    refined(plain, [a, b], &gap, (a / (a + b) * b.clone() / x.clone())?.log()?)
}

/// `log(1 + x * x)`, also where the square overflows.
pub(super) fn log1p_square(x: &Tensor) -> Result<Tensor> {
    let size = x.abs()?;
    where_(size.greater(1e100)?, (size.log()? * 2)?, x.square()?.log1p()?)
}
