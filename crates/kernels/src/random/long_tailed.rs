//! Counts from 1 up that may span all of `int64`: geometric, logarithmic and Zipf.

use std::f64::consts::LN_2;

use fearless_simd::Simd;

use super::counts::INT64_END;
use super::lanes::{CHUNK, Lanes};
use super::rejection::{Method, Reals, accepted};
use crate::math::exponential::{exp, expm1};
use crate::math::logarithm::{log_of_ordinary, log1p};

/// The trials up to the first success, given the logarithm of the chance to fail.
#[inline(always)]
fn trials<S: Simd>(u: Reals<S>, log_failure: Reals<S>) -> Reals<S> {
    (log_of_ordinary(u) / log_failure).floor() + 1.0
}

/// Inversion.
pub(super) struct Geometric;

impl Method<1> for Geometric {
    #[inline(always)]
    fn attempt<S: Simd>([u, _]: [Reals<S>; 2], [p]: [Reals<S>; 1]) -> Reals<S> {
        u.constant(1.0).unless(p.gt(0.0) & p.lt(1.0), trials(u, log1p(-p)))
    }
}

/// A geometric count whose chance of success is `1 - p` to a uniform power (Kemp, 1981).
pub(super) struct LogSeries;

impl Method<1> for LogSeries {
    #[inline(always)]
    fn attempt<S: Simd>([u, v]: [Reals<S>; 2], [p]: [Reals<S>; 1]) -> Reals<S> {
        let log_success = v * log1p(-p);
        let log_failure = log_of_ordinary((-expm1(log_success)).at_least(f64::MIN_POSITIVE))
            .unless(log_success.lt(-LN_2), log1p(-exp(log_success)));
        u.constant(1.0).unless(p.gt(0.0) & p.lt(1.0), trials(u, log_failure))
    }
}

/// Rejection from the floor of a Pareto variate (Devroye, 1986) that ends where `int64` does.
pub(super) struct Zipf;

impl Method<1> for Zipf {
    #[inline(always)]
    fn attempt<S: Simd>([u, v]: [Reals<S>; 2], [exponent]: [Reals<S>; 1]) -> Reals<S> {
        let power = u.constant(-1e3).unless(exponent.gt(1.0) & exponent.lt(1e3), 1.0 - exponent);
        let x = exp(log1p(u * expm1(power * (63.0 * LN_2))) / power).floor();
        let is_kept = (v * x * expm1(power * log1p(1.0 / x))).ge(expm1(power * LN_2));
        x.only_if(is_kept & x.lt(INT64_END))
    }
}

/// The counts of `M`, or the greatest `int64` for those beyond it.
pub(super) fn draw<M: Method<1>>(lanes: &Lanes, parameter: &[f64], out: &mut [i64]) {
    /// From here up, the logarithm that a count comes from is too coarse to reach every integer.
    const COARSE: i64 = 1 << 40;
    let counts = &mut [0.0; CHUNK][..out.len()];
    accepted::<M, 1>(lanes, [parameter], counts);
    out.iter_mut().zip(counts).for_each(|(out, count)| *out = *count as i64);
    if out.iter().all(|&count| count < COARSE) {
        return;
    }
    // The law is flat over the bits below a count's first 40, so those are drawn on their own.
    let bits = &mut [0; CHUNK][..out.len()];
    lanes.bits(0, bits);
    for (count, bits) in out.iter_mut().zip(bits).filter(|(count, _)| **count < i64::MAX) {
        let low = ((*count / COARSE) as u64 + 1).next_power_of_two() - 1;
        *count ^= (*bits & low) as i64;
    }
}
