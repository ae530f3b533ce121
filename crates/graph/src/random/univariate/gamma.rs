//! Families that come from gamma variates. Those are drawn by rejection, so no draw has a
//! derivative in a shape.

use std::f64::consts::LN_2;

use super::location::finite_freedom;
use super::terms::{log_beta_density, log_gamma_density, log_gamma_ratio_density};
use super::{excluding, family, is_nonnegative, is_off_half_line, is_positive, located, scaled};
use crate::build::where_;
use crate::random::Noise;
use crate::{Result, Tensor};

pub(super) fn log_standard_gamma(shape: &Tensor, x: &Tensor) -> Result<Tensor> {
    let density = log_gamma_density(&(shape - 1)?, shape, x);
    excluding([is_off_half_line(x)?, shape.equal(0)?], density)
}

impl Noise {
    /// The logarithm of the ratio of two gamma variates, which is the logit of a beta variate.
    pub(super) fn log_gamma_ratio(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        // Where both logarithms would overflow, only the ratio of the shapes counts.
        let boost = where_((a + b)?.less(1e-200)?, 1e100, 1.0)?;
        self.part(0)?.log_gamma(&(a * &boost)?)? - self.part(1)?.log_gamma(&(b * &boost)?)
    }

    /// An F variate whose numerator has the shape `shape`, but is still divided by `dfnum`.
    pub(super) fn variance_ratio(
        &self,
        shape: &Tensor,
        [dfnum, dfden]: [&Tensor; 2],
    ) -> Result<Tensor> {
        let dfden = finite_freedom(dfden)?;
        (self.log_gamma_ratio(shape, &(&dfden * 0.5)?)? + (dfden / dfnum)?.log())?.exp()
    }
}

family! {
    GAMMA = "gamma"(shape: rough, scale: smooth) -> F64 {
        requires: [
            is_nonnegative(shape) => "shape may not be negative",
            is_nonnegative(scale) => "scale may not be negative",
        ],
        sample: |noise| noise.gamma(shape)? * scale,
        log_density: |x| scaled(x, scale, |z| log_standard_gamma(shape, z)),
    }
}

family! {
    CHISQUARE = "chisquare"(df: rough) -> F64 {
        requires: [is_positive(df) => "df must be positive"],
        sample: |noise| noise.gamma(&(df * 0.5)?)? * 2,
        log_density: |x| log_standard_gamma(&(df * 0.5)?, &(x * 0.5)?)? - LN_2,
    }
}

family! {
    INVGAMMA = "invgamma"(a: rough, loc: smooth, scale: smooth) -> F64 {
        requires: [
            is_positive(a) => "a must be positive",
            is_nonnegative(scale) => "scale may not be negative",
        ],
        sample: |noise| scale / noise.gamma(a) + loc,
        log_density: |x| located(x, [loc, scale], |z| {
            let density = log_standard_gamma(a, &z.reciprocal()?)? - z.log()?.multiply(2);
            excluding([z.less_equal(0)?, z.isinf()?], density)
        }),
    }
}

family! {
    BETA = "beta"(a: rough, b: rough) -> F64 {
        requires: [is_positive(a) => "a must be positive", is_positive(b) => "b must be positive"],
        sample: |noise| noise.log_gamma_ratio(a, b)?.expit(),
        log_density: |x| excluding([x.less(0)?, x.greater(1)?], log_beta_density(a, b, x)),
    }
}

family! {
    F = "f"(dfnum: rough, dfden: rough) -> F64 {
        requires: [
            is_positive(dfnum) => "dfnum must be positive",
            is_positive(dfden) => "dfden must be positive",
        ],
        sample: |noise| {
            let dfnum = finite_freedom(dfnum)?;
            noise.variance_ratio(&(&dfnum * 0.5)?, [&dfnum, dfden])
        },
        log_density: |x| {
            let (a, b) = ((finite_freedom(dfnum)? * 0.5)?, (finite_freedom(dfden)? * 0.5)?);
            let density = scaled(x, &(&b / &a)?, |z| log_gamma_ratio_density(&a, &b, z));
            excluding([is_off_half_line(x)?], density)
        },
    }
}
