//! Families of counts that have no greatest.

use dimwise_scalar::{DType, Sampler};

use super::terms::{log_beta, log_chances, log_poisson, refined, surplus};
use super::{excluding, family, is_no_count, is_probability};
use crate::build::{Operand, where_};
use crate::ops::Sample;
use crate::{Result, Tensor};

/// The greatest Poisson mean: ten standard deviations short of the end of `int64`.
const MAX_MEAN: f64 = 9.223_372_006_484_771e18;

family! {
    POISSON = "poisson"(lam: rough) -> I64 {
        requires: [
            lam.greater_equal(0)?.bitwise_and(lam.isfinite()?)
                => "lam must be finite and at least 0",
        ],
        limits: [lam.less_equal(MAX_MEAN) => "lam is too large for an int64 count"],
        sample: |noise| noise.poisson(lam),
        log_density: |x| excluding([is_no_count(x, 0)?], log_poisson(&x.astype(DType::F64)?, lam)),
    }
}

family! {
    /// The failures before success number `n`, which need not be whole.
    NEGATIVE_BINOMIAL = "negative_binomial"(n: rough, p: rough) -> I64 {
        requires: [
            n.greater(0)?.bitwise_and(n.isfinite()?) => "n must be finite and positive",
            is_probability(p) => "p must be above 0 and at most 1",
        ],
        limits: [
            p.greater(0) => "p must be above 0 and at most 1",
            ((n.sqrt()? * 10 + n)? * (1.0 - p))?.less_equal((p * MAX_MEAN)?)
                => "n is too large, or p too small, for an int64 count",
        ],
        sample: |noise| noise.poisson(&(noise.part(0)?.gamma(n)? * ((1.0 - p) / p))?),
        log_density: |x| {
            let k = x.astype(DType::F64)?;
            let orders = (log_beta(n, &(&k + 1)?)? + (n + &k)?.log())?;
            let plain = log_chances(n, &k, p)? - where_(k.equal(0)?, 0, orders);
            let last_wins = (n / (n + &k))?.log()?;
            excluding([is_no_count(x, 0)?], refined(plain, [n, &k], &surplus(n, &k, p)?, last_wins))
        },
    }
}

family! {
    /// The trials up to and including the first success.
    GEOMETRIC = "geometric"(p: rough) -> I64 {
        requires: [is_probability(p) => "p must be above 0 and at most 1"],
        limits: [p.greater(0) => "p must be above 0 and at most 1"],
        sample: |noise| Sample(Sampler::Geometric).apply(noise, &[p]),
        log_density: |x| {
            let failures = x.astype(DType::F64)?.subtract(1)?;
            excluding([is_no_count(x, 1)?], p.log()? + failures.xlog1py(p.negative()?))
        },
    }
}

family! {
    LOGSERIES = "logseries"(p: rough) -> I64 {
        requires: [is_probability(p) => "p must be at least 0 and below 1"],
        limits: [p.less(1) => "p must be at least 0 and below 1"],
        sample: |noise| Sample(Sampler::LogSeries).apply(noise, &[p]),
        log_density: |x| {
            let k = x.astype(DType::F64)?;
            let total = (p.negative()?.log1p()?.negative()? / p)?.log()?;
            let total = where_(p.less(1e-17)?, (p * 0.5)?, total)?;
            excluding([is_no_count(x, 1)?], (&k - 1)?.xlogy(p)? - k.log() - total)
        },
    }
}

/// The logarithm of Riemann's zeta function above 1, by the Euler-Maclaurin formula.
fn log_zeta(a: &Tensor) -> Result<Tensor> {
    /// The first term that is not summed on its own.
    const CUT: f64 = 10.0;
    /// The ratio of each `B(2j) / (2j)!` to the one before it, for `j` from 8 down to 2.
    const RATIOS: [f64; 7] = [
        -3617.0 / 142_800.0,
        -35.0 / 1382.0,
        -691.0 / 27_300.0,
        -5.0 / 198.0,
        -1.0 / 40.0,
        -1.0 / 42.0,
        -1.0 / 60.0,
    ];
    let term = |k: f64| a.multiply(-k.ln())?.exp();
    let mut corrections = Operand::from(1.0).to_tensor()?;
    for (ratio, j) in RATIOS.into_iter().zip((1..=7).rev()) {
        let rise = ((a + (2 * j - 1))? * (a + 2 * j))?;
        corrections = ((rise * corrections)?.multiply(ratio / (CUT * CUT))? + 1)?;
    }
    let tail = (CUT / (a - 1)? + (a * corrections)?.divide(12.0 * CUT)?)?.add(0.5)?;
    (2..10).rev().try_fold((tail * term(CUT))?, |sum, k| sum + term(k.into()))?.log1p()
}

family! {
    /// As in NumPy, a draw is conditioned on fitting in `int64`.
    ZIPF = "zipf"(a: rough) -> I64 {
        requires: [a.greater(1) => "a must be above 1"],
        sample: |noise| Sample(Sampler::Zipf).apply(noise, &[a]),
        log_density: |x| {
            let fall = (a.minimum(f64::MAX)? * x.astype(DType::F64)?.log())?;
            excluding([is_no_count(x, 1)?], fall.negative()? - log_zeta(&a.minimum(2000)?))
        },
    }
}
