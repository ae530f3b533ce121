//! Families with finitely many values.

use dimwise_scalar::DType;

use super::terms::{log_beta_density, log_binomial, swapped};
use super::{excluding, family, is_no_count, is_probability};
use crate::build::where_;
use crate::ops::Categorize;
use crate::random::Noise;
use crate::{Result, Tensor};

fn real(x: &Tensor) -> Result<Tensor> {
    x.astype(DType::F64)
}

/// `last - low`, which a `uint64` holds where the dtype of the two may not.
fn span(low: &Tensor, last: &Tensor) -> Result<Tensor> {
    last.astype(DType::U64)? - low.astype(DType::U64)
}

fn integer_between(noise: &Noise, low: &Tensor, last: &Tensor) -> Result<Tensor> {
    noise.up_to(&span(low, last)?)?.astype(low.dtype())? + low
}

fn log_integer_between(x: &Tensor, low: &Tensor, last: &Tensor) -> Result<Tensor> {
    let density = where_(x.isnan()?, f64::NAN, real(&span(low, last)?)?.log1p()?.negative()?);
    excluding([is_no_count(x, i64::MIN)?, x.less(low)?, x.greater(last)?], density)
}

family! {
    /// Both bounds are included.
    INTEGERS = "integers"(low: count, high: count) -> I64 {
        requires: [low.less_equal(high) => "there is no integer from low to high"],
        sample: |noise| integer_between(noise, low, high),
        log_density: |x| log_integer_between(x, low, high),
    }
}

family! {
    /// Both bounds are included.
    UNSIGNED_INTEGERS = "unsigned_integers"(low: unsigned, high: unsigned) -> U64 {
        requires: [low.less_equal(high) => "there is no integer from low to high"],
        sample: |noise| integer_between(noise, low, high),
        log_density: |x| log_integer_between(x, low, high),
    }
}

family! {
    BERNOULLI = "bernoulli"(p: rough) -> I64 {
        requires: [is_probability(p) => "p must be from 0 to 1"],
        sample: |noise| noise.uniform()?.less(p)?.astype(DType::I64),
        log_density: |x| {
            let density = where_(x.equal(1)?, p.log()?, p.negative()?.log1p()?)?;
            excluding([is_no_count(x, 0)?, x.greater(1)?], where_(x.isnan()?, f64::NAN, density))
        },
    }
}

family! {
    /// A position along the last axis of `p`.
    CATEGORICAL = "categorical"(p: vector) -> I64 {
        // A draw checks `p` in the one pass that it makes over it, so each rule has its own check.
        requires: [],
        sample: |noise| {
            let category = Categorize::apply(p, &noise.uniform()?)?;
            let message = "p must add up to 1, and may not be negative";
            category.check(&category.not_equal(Categorize::REFUSAL)?, message)
        },
        log_density: |x| {
            let categories = p.split_last_axis()?.0.size();
            let is_outside = is_no_count(x, 0)?.bitwise_or(x.greater_equal(categories)?)?;
            let at = where_(is_outside.bitwise_or(x.isnan()?)?, 0, x)?;
            let at = at.astype(DType::I64)?.expand_dims(-1)?;
            let rank = p.rank().max(at.rank());
            let chance = p.at_least_rank(rank)?.take_along_axis(&at.at_least_rank(rank)?, -1)?;
            let adds_up = p.sum(-1)?.subtract(1)?.abs()?.less_equal(Categorize::TOLERANCE)?;
            let outside = [is_outside, adds_up.invert()?, p.less(0)?.any(-1)?];
            excluding(outside, where_(x.isnan()?, f64::NAN, chance.squeeze(-1)?.log()?))
        },
    }
}

family! {
    BINOMIAL = "binomial"(n: count, p: rough) -> I64 {
        requires: [
            n.greater_equal(0) => "n must be a whole number, at least 0",
            is_probability(p) => "p must be from 0 to 1",
        ],
        sample: |noise| noise.binomial(n, p),
        log_density: |x| {
            let density = log_binomial(&real(x)?, &real(&(n - x)?)?, p);
            excluding([is_no_count(x, 0)?, x.greater(n)?], density)
        },
    }
}

family! {
    BETABINOM = "betabinom"(n: count, a: rough, b: rough) -> I64 {
        requires: [
            n.greater_equal(0) => "n must be a whole number, at least 0",
            a.greater(0)?.bitwise_and(a.isfinite()?) => "a must be finite and positive",
            b.greater(0)?.bitwise_and(b.isfinite()?) => "b must be finite and positive",
        ],
        sample: |noise| {
            // The rarer outcome is counted, since a chance near 1 has few digits left.
            let logit = noise.log_gamma_ratio(a, b)?;
            let rarer = noise.binomial(n, &logit.abs()?.negative()?.expit()?)?;
            where_(logit.greater(0)?, (n - &rarer)?, &rarer)
        },
        log_density: |x| {
            let (wins, losses) = (real(x)?, real(&(n - x)?)?);
            let flips = (a + &wins)?.greater((b + &losses)?)?;
            let [a, b] = swapped(&flips, [a, b])?;
            let [wins, losses] = swapped(&flips, [&wins, &losses])?;
            // Bayes' rule holds at any chance, and no term is large at the posterior's mean.
            let (a_after, b_after) = ((&a + &wins)?, (&b + &losses)?);
            let p = (&a_after / (&a_after + &b_after))?.maximum(1e-300)?.stop_gradient()?;
            let update = log_beta_density(&a, &b, &p)? - log_beta_density(&a_after, &b_after, &p);
            let density = log_binomial(&wins, &losses, &p)? + update;
            excluding([is_no_count(x, 0)?, x.greater(n)?], density)
        },
    }
}

family! {
    HYPERGEOMETRIC = "hypergeometric"(ngood: count, nbad: count, nsample: count) -> I64 {
        requires: [
            ngood.greater_equal(0) => "ngood must be a whole number, at least 0",
            nbad.greater_equal(0) => "nbad must be a whole number, at least 0",
            nsample.greater_equal(0) => "nsample must be a whole number, at least 0",
            (nsample - ngood)?.less_equal(nbad) => "nsample may not be above ngood + nbad",
        ],
        sample: |noise| noise.hypergeometric(ngood, nbad, nsample),
        log_density: |x| {
            let bad_taken = (nsample - x)?;
            let good = [real(x)?, real(&(ngood - x)?)?];
            let bad = [real(&bad_taken)?, real(&(nbad - &bad_taken)?)?];
            let all = [(&good[0] + &bad[0])?, (&good[1] + &bad[1])?];
            // Were each item taken with one chance, this is the law given how many were. Any
            // chance will do, and no term is large at the share of the smaller part.
            let flips = all[0].greater(&all[1])?;
            let p = (all[0].minimum(&all[1])? / (&all[0] + &all[1])?.maximum(1))?;
            let term = |counts: &[Tensor; 2]| {
                let [wins, losses] = swapped(&flips, counts.each_ref())?;
                log_binomial(&wins, &losses, &p)
            };
            let outside = [is_no_count(x, 0)?, good[1].less(0)?, bad[0].less(0)?, bad[1].less(0)?];
            excluding(outside, term(&good)? + term(&bad) - term(&all)?)
        },
    }
}
