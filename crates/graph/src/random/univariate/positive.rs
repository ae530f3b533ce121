//! Families on the half line that come from one normal or exponential variate.

use super::location::log_standard_normal;
use super::{excluding, family, is_nonnegative, is_off_half_line, is_positive, located, scaled};
use crate::build::where_;

family! {
    EXPONENTIAL = "exponential"(scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| noise.exponential()? * scale,
        log_density: |x| excluding([x.less(0)?], scaled(x, scale, |z| z.negative())),
    }
}

family! {
    LOGNORMAL = "lognormal"(mean: smooth, sigma: smooth) -> F64 {
        requires: [is_nonnegative(sigma) => "sigma may not be negative"],
        sample: |noise| (noise.normal()? * sigma + mean)?.exp(),
        log_density: |x| {
            // The logarithm may be finite where `x` itself has underflowed to 0.
            let log = x.log()?;
            let density = located(&log, [mean, sigma], log_standard_normal)? - &log;
            excluding([x.less(0)?, log.isinf()?], density)
        },
    }
}

family! {
    /// Pareto's second kind, which starts at 0. SciPy calls it `lomax`.
    PARETO = "pareto"(a: smooth) -> F64 {
        requires: [is_positive(a) => "a must be positive"],
        sample: |noise| (noise.exponential()? / a)?.expm1(),
        log_density: |x| excluding([x.less(0)?], a.log()? - ((a + 1)? * x.log1p())),
    }
}

family! {
    RAYLEIGH = "rayleigh"(scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| noise.exponential()?.multiply(2)?.sqrt()? * scale,
        log_density: |x| {
            let density = scaled(x, scale, |z| z.log()? - z.square()?.multiply(0.5));
            excluding([is_off_half_line(x)?], density)
        },
    }
}

family! {
    /// The inverse Gaussian. A draw jumps between two roots as its parameters move.
    WALD = "wald"(mean: rough, scale: rough) -> F64 {
        requires: [
            is_positive(mean) => "mean must be positive",
            is_positive(scale) => "scale must be positive",
        ],
        sample: |noise| {
            // The roots of Michael, Schucany and Haas (1976) are the mean times and over `ratio`.
            let y = (noise.normal()?.square()? * (mean / scale)?.multiply(0.5))?;
            let ratio = (y.sqrt()? * (&y + 2)?.sqrt() + (y + 1)?)?;
            let is_greater = (noise.part(0)?.uniform()? * (&ratio + 1))?.less(1)?;
            where_(is_greater, (mean * &ratio)?, (mean / &ratio)?)
        },
        log_density: |x| {
            let z = ((x - mean) / mean * (scale / x)?.sqrt()?)?;
            let stretch = (scale.log()?.multiply(0.5)? - x.log()?.multiply(1.5))?;
            excluding([x.less_equal(0)?, x.isinf()?], log_standard_normal(&z)? + stretch)
        },
    }
}

family! {
    WEIBULL = "weibull"(a: smooth) -> F64 {
        requires: [is_nonnegative(a) => "a may not be negative"],
        sample: |noise| where_(a.equal(0)?, 0, (noise.exponential()?.log()? / a)?.exp()?),
        log_density: |x| {
            let density = a.log()? + (a - 1)?.xlogy(x) - x.power(a)?;
            excluding([is_off_half_line(x)?, a.equal(0)?], density)
        },
    }
}
