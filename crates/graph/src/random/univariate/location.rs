//! Families with a location and a scale.

use std::f64::consts::{LN_2, PI};

use super::terms::{LOG_SQRT_TAU, log_rising, log1p_square};
use super::{excluding, family, is_nonnegative, is_positive, located};
use crate::build::{Operand, where_};
use crate::{Result, Tensor};

pub(super) fn log_standard_normal(z: &Tensor) -> Result<Tensor> {
    z.square()?.multiply(-0.5)? - LOG_SQRT_TAU
}

/// Degrees of freedom, cut off where more make no difference, so that they may be infinite.
pub(super) fn finite_freedom(df: &Tensor) -> Result<Tensor> {
    df.minimum(1e40)
}

family! {
    NORMAL = "normal"(loc: smooth, scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| noise.normal()? * scale + loc,
        log_density: |x| located(x, [loc, scale], log_standard_normal),
    }
}

family! {
    HALFNORM = "halfnorm"(loc: smooth, scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| noise.normal()?.abs()? * scale + loc,
        log_density: |x| located(x, [loc, scale], |z| {
            excluding([z.less(0)?], log_standard_normal(z)? + LN_2)
        }),
    }
}

family! {
    STUDENT_T = "t"(df: rough, loc: smooth, scale: smooth) -> F64 {
        requires: [
            is_positive(df) => "df must be positive",
            is_nonnegative(scale) => "scale may not be negative",
        ],
        sample: |noise| {
            // With few degrees of freedom, the gamma variate underflows long before its root does.
            let half = (finite_freedom(df)? * 0.5)?;
            let spread = (noise.part(0)?.log_gamma(&half)?.multiply(-0.5)?.exp()? * half.sqrt())?;
            noise.normal()? * spread * scale + loc
        },
        log_density: |x| located(x, [loc, scale], |z| {
            let df = finite_freedom(df)?;
            let gammas = log_rising(&(&df * 0.5)?, &Operand::from(0.5).to_tensor()?)?;
            let peak = (gammas - (&df * PI)?.log()?.multiply(0.5))?;
            peak - (log1p_square(&(z / df.sqrt())?)? * (df + 1)?.multiply(0.5))
        }),
    }
}

family! {
    CAUCHY = "cauchy"(loc: smooth, scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| noise.uniform()?.subtract(0.5)?.multiply(PI)?.tan()? * scale + loc,
        log_density: |x| located(x, [loc, scale], |z| -PI.ln() - log1p_square(z)?),
    }
}

family! {
    LAPLACE = "laplace"(loc: smooth, scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| {
            let u = noise.uniform()?;
            let left = u.minimum((1.0 - &u)?)?.multiply(2)?.log()?;
            where_(u.less(0.5)?, &left, left.negative()?)? * scale + loc
        },
        log_density: |x| located(x, [loc, scale], |z| -LN_2 - z.abs()?),
    }
}

family! {
    LOGISTIC = "logistic"(loc: smooth, scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| noise.uniform()?.logit()? * scale + loc,
        log_density: |x| located(x, [loc, scale], |z| {
            z.softplus()?.negative()? - z.negative()?.softplus()
        }),
    }
}

family! {
    GUMBEL = "gumbel"(loc: smooth, scale: smooth) -> F64 {
        requires: [is_nonnegative(scale) => "scale may not be negative"],
        sample: |noise| loc - (noise.exponential()?.log()? * scale),
        log_density: |x| located(x, [loc, scale], |z| {
            excluding([z.isinf()?], z.negative()? - z.negative()?.exp())
        }),
    }
}
