//! Families on an interval.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI, TAU};

use dimwise_scalar::Sampler;

use super::location::log_standard_normal;
use super::terms::LOG_SQRT_TAU;
use super::{excluding, family, is_nonnegative, is_positive, located};
use crate::build::where_;
use crate::ops::Sample;
use crate::{Result, Tensor};

family! {
    UNIFORM = "uniform"(low: smooth, high: smooth) -> F64 {
        requires: [
            (high - low)?.isfinite() => "high - low must be finite",
            low.less_equal(high) => "low may not be above high",
        ],
        sample: |noise| noise.uniform()? * (high - low) + low,
        log_density: |x| {
            let density = where_(x.isnan()?, x, (high - low)?.log()?.negative()?);
            excluding([x.less(low)?, x.greater(high)?, low.equal(high)?], density)
        },
    }
}

family! {
    POWER = "power"(a: smooth) -> F64 {
        requires: [is_positive(a) => "a must be positive"],
        sample: |noise| (noise.uniform()?.log()? / a)?.exp(),
        log_density: |x| {
            // SciPy leaves a pole at 0 out of the support.
            let density = (a.log()? + (a - 1)?.xlogy(x))?;
            excluding([x.less(0)?, x.greater(1)?, density.isinf()?], Ok(density))
        },
    }
}

family! {
    TRIANGULAR = "triangular"(left: smooth, mode: smooth, right: smooth) -> F64 {
        requires: [
            left.greater(mode)?.invert() => "left may not be above mode",
            mode.greater(right)?.invert() => "mode may not be above right",
            left.greater_equal(right)?.invert() => "left must be below right",
        ],
        sample: |noise| {
            let (u, width) = (noise.uniform()?, (right - left)?);
            let (before, after) = (((mode - left) / &width)?, ((right - mode) / &width)?);
            let rising = ((&u * &before)?.sqrt()? * &width + left)?;
            let falling = (right - (((1.0 - &u)? * after)?.sqrt()? * &width))?;
            where_(u.less(before)?, rising, falling)
        },
        log_density: |x| {
            let is_rising = x.less(mode)?.bitwise_or(mode.equal(right)?)?;
            let end = where_(is_rising, left, right)?;
            let density = ((x - &end)? / (mode - &end))?.log()? - (right - left)?.log();
            excluding([x.less(left)?, x.greater(right)?], density? + LN_2)
        },
    }
}

/// The log-density at `z` of a standard normal variate that is kept between `low` and `high`.
fn log_truncated_normal(z: &Tensor, low: &Tensor, high: &Tensor) -> Result<Tensor> {
    /// A bound that is this much farther out than another might as well be infinite.
    const FAR: f64 = 40.0;
    // By symmetry, most of the interval is to the right of 0.
    let flips = (low + high)?.less(0)?;
    let (a, b) = (where_(&flips, high.negative()?, low)?, where_(&flips, low.negative()?, high)?);
    let width = (&b - &a)?.minimum(FAR)?;
    let middle = (&width * 0.5 + &a)?;
    let fall_from = |point: &Tensor| ((point - z)? * (point + z))? * 0.5;

    let erf = |x: Tensor| x.multiply(FRAC_1_SQRT_2)?.erf();
    let mass = (erf(b.minimum(FAR)?)? - erf(a.maximum(-FAR)?))?.multiply(0.5)?;
    let central = (log_standard_normal(z)? - mass.log())?;

    // Far out, the density and the mass are both taken relative to the density at the near bound.
    let erfcx = |x: &Tensor| x.multiply(FRAC_1_SQRT_2)?.erfcx();
    let beyond = ((&width * &middle)?.negative()?.exp()? * erfcx(&(&a + &width)?))?;
    let tail = (fall_from(&a)? - (erfcx(&a)? - beyond)?.log())?.add(LN_2 - LOG_SQRT_TAU)?;

    // Either mass cancels over a short interval, where a series about the middle takes over.
    let drop = (&width * &middle)?;
    let curve = (drop.square()? - width.square())?.divide(24)?.log1p()?;
    let narrow = (fall_from(&middle)? - width.log() - curve)?;
    let is_narrow = width.maximum(drop.abs()?)?.less(1e-3)?;
    where_(is_narrow, narrow, where_(a.greater(1)?, tail, central)?)
}

family! {
    /// As in SciPy, the bounds count standard deviations from `loc`.
    TRUNCNORM = "truncnorm"(a: smooth, b: smooth, loc: smooth, scale: smooth) -> F64 {
        requires: [
            a.greater_equal(b)?.invert() => "a must be below b",
            is_nonnegative(scale) => "scale may not be negative",
        ],
        sample: |noise| Sample(Sampler::TruncatedNormal).apply(noise, &[a, b])? * scale + loc,
        log_density: |x| {
            // A draw at a bound is rounded on its way to `x`, so the bounds are tested both ways.
            let z = ((x - loc) / scale)?;
            let is_below = z.less(a)?.bitwise_and(x.less((a * scale + loc)?)?)?;
            let is_above = z.greater(b)?.bitwise_and(x.greater((b * scale + loc)?)?)?;
            let density = located(x, [loc, scale], |z| log_truncated_normal(z, a, b));
            excluding([is_below, is_above], density)
        },
    }
}

family! {
    /// Draws are from -π to π, as in NumPy. The density repeats beyond those, as in SciPy.
    VONMISES = "vonmises"(mu: smooth, kappa: rough) -> F64 {
        requires: [is_nonnegative(kappa) => "kappa may not be negative"],
        sample: |noise| {
            let angle = (Sample(Sampler::VonMises).apply(noise, &[kappa])? + mu)?;
            let wrapped = (&angle + PI)?.remainder(TAU)?.subtract(PI)?;
            where_(angle.abs()?.greater(PI)?, wrapped, angle)
        },
        log_density: |x| {
            let fall = ((x - mu)?.multiply(0.5)?.sin()?.square()? * kappa)?.multiply(-2)?;
            excluding([x.isinf()?], fall - kappa.i0e()?.multiply(TAU)?.log())
        },
    }
}
