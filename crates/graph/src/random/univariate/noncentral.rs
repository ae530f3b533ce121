//! The noncentral families: central ones whose shape is raised by a Poisson count.

use std::f64::consts::LN_2;

use dimwise_scalar::DType;

use super::gamma::log_standard_gamma;
use super::location::finite_freedom;
use super::terms::{log_gamma_ratio_density, log_poisson};
use super::{excluding, family, is_nonnegative, is_off_half_line, is_positive, scaled};
use crate::build::{positions, where_};
use crate::random::Noise;
use crate::{Result, Tensor};

/// How many terms of a mixture are summed.
const TERMS: i64 = 64;

/// Half of `df`, plus a Poisson count of mean `nonc / 2`.
fn raised_shape(noise: &Noise, df: &Tensor, nonc: &Tensor) -> Result<Tensor> {
    let mean = (nonc * 0.5)?;
    // Past the range of the count, it differs from a normal variate by less than a rounding.
    let huge = (noise.normal()? * mean.sqrt() + &mean)?;
    where_(mean.less(1e18)?, noise.poisson(&mean)?, huge)? + (df * 0.5)
}

fn widened(x: &Tensor) -> Result<Tensor> {
    x.expand_dims(-1)
}

/// The logarithm of the mean of `exp(component(shape + j))` over a Poisson count `j` of mean
/// `nonc / 2`. The greatest term is where `j * (j + linear)` is `constant`.
///
/// The terms form a bell whose variance is between half of that `j` and all of it. Every so many
/// of them, at under half its width apart, sum to the same as all do, to rounding.
fn log_mixture(
    shape: &Tensor,
    nonc: &Tensor,
    [linear, constant]: [&Tensor; 2],
    component: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let root = linear.hypot((constant.sqrt()? * 2)?)?;
    let peak = where_(
        linear.greater(0)?,
        ((constant * 2)? / (&root + linear))?,
        ((root - linear)? * 0.5)?,
    )?;
    let peak = peak.stop_gradient()?;
    let stride = peak.sqrt()?.multiply(0.5)?.floor()?.maximum(1)?;
    let first = (peak.floor()? - (&stride * (TERMS / 2)))?.maximum(0)?;
    let steps = positions(TERMS)?.astype(DType::F64)?;
    let counts = (steps * widened(&stride) + widened(&first)?)?;
    // At a mean of exactly 0, the terms that carry the derivative would vanish.
    let weights = log_poisson(&counts, &widened(&(nonc * 0.5)?.add(1e-200)?)?)?;
    (weights + component(&(counts + widened(shape))?))?.logsumexp(-1)? + stride.log()
}

family! {
    NONCENTRAL_CHISQUARE = "noncentral_chisquare"(df: rough, nonc: rough) -> F64 {
        requires: [
            is_positive(df) => "df must be positive",
            is_nonnegative(nonc) => "nonc may not be negative",
        ],
        sample: |noise| noise.gamma(&raised_shape(&noise.part(0)?, df, nonc)?)? * 2,
        log_density: |x| {
            let (a, z) = ((df * 0.5)?, (x * 0.5)?);
            let peak = [&a, &(nonc * &z)?.multiply(0.5)?];
            let density = log_mixture(&a, nonc, peak, |a| log_standard_gamma(a, &widened(&z)?))?;
            // SciPy leaves a pole at 0 out of the support.
            excluding([is_off_half_line(x)?, density.isinf()?], density - LN_2)
        },
    }
}

family! {
    NONCENTRAL_F = "noncentral_f"(dfnum: rough, dfden: rough, nonc: rough) -> F64 {
        requires: [
            is_positive(dfnum) => "dfnum must be positive",
            is_positive(dfden) => "dfden must be positive",
            is_nonnegative(nonc) => "nonc may not be negative",
        ],
        sample: |noise| {
            let dfnum = finite_freedom(dfnum)?;
            noise.variance_ratio(&raised_shape(&noise.part(2)?, &dfnum, nonc)?, [&dfnum, dfden])
        },
        log_density: |x| {
            let (a, b) = ((finite_freedom(dfnum)? * 0.5)?, (finite_freedom(dfden)? * 0.5)?);
            let density = scaled(x, &(&b / &a)?, |z| {
                let pull = (z / (z + 1) * (nonc * 0.5)?)?;
                log_mixture(&a, nonc, [&(&a - &pull)?, &((&a + &b)? * &pull)?], |a| {
                    log_gamma_ratio_density(a, &widened(&b)?, &widened(z)?)
                })
            });
            // SciPy leaves 0 out of the support.
            excluding([x.less_equal(0)?, x.isinf()?], density)
        },
    }
}
