//! The truncated normal, by inversion, so that a variate is a smooth function of its bounds.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use fearless_simd::Simd;

use super::lanes::{CHUNK, Lanes};
use super::rejection::{Reals, each_register, load};
use crate::level::dispatch;
use crate::math::exponential::{exp, expm1};
use crate::math::gaussian::{erfcx, ndtr, ndtri};
use crate::math::logarithm::{log, log1p};

/// An interval that lies beyond this is inverted in logarithms.
const FAR: f64 = 5.0;
/// Over an interval shorter than this, the density is as good as linear.
const NARROW: f64 = 1e-6;

/// Standard normal variates from `low` to `high`, or NaN if those are not in order.
pub(super) fn normal(lanes: &Lanes, low: &[f64], high: &[f64], out: &mut [f64]) {
    let uniform = &mut [0.0; CHUNK][..out.len()];
    lanes.uniform(0, uniform);
    dispatch!(lanes.level, simd => each_register(out, #[inline(always)] |at| {
        quantile(load(simd, [uniform, low, high], at))
    }));
}

#[inline(always)]
fn quantile<S: Simd>([u, low, high]: [Reals<S>; 3]) -> Reals<S> {
    // By symmetry, most of the interval is to the right of 0.
    let flips = (low + high).lt(0.0);
    let (a, b) = (low.unless(flips, -high), high.unless(flips, -low));
    let (before, after) = (u.unless(flips, 1.0 - u), (1.0 - u).unless(flips, u));

    let (outside_a, above_b) = (ndtr(-a.abs()), ndtr(-b));
    let above = outside_a.unless(a.lt(0.0), 1.0 - outside_a).fma(after, above_b * before);
    let below = outside_a.fma(after, (1.0 - above_b) * before);
    let is_left = a.lt(0.0) & below.lt(above);
    let x = ndtri(above.unless(is_left, below));
    let mut x = (-x).unless(is_left, x);

    let width = b - a;
    let tilt = (a + b) * width * 0.25;
    x = x.unless(width.lt(NARROW), (before * (1.0 - tilt * after)).fma(width, a));
    if a.gt(FAR).any_true() {
        x = x.unless(a.gt(FAR), a + excess(a.at_most(1e150), width.at_most(40.0), before, after));
    }
    let x = x.at_least(a).at_most(b);
    x.unless(flips, -x).only_if(high.ge(low))
}

/// How far the quantile is past a large bound `a`.
#[inline(always)]
fn excess<S: Simd>(a: Reals<S>, width: Reals<S>, before: Reals<S>, after: Reals<S>) -> Reals<S> {
    let at_bound = erfcx(a * FRAC_1_SQRT_2);
    let (whole, _) = decay(a, at_bound, width);
    let share = before * expm1(-whole);
    let target = -log1p(share).unless(share.lt(-0.5), log(before.fma(exp(-whole), after)));
    // The decay is convex and this start is past the root, so Newton's method closes in from there.
    let mut step = target * 2.0 / (a.fma(a, target * 2.0).sqrt() + a);
    for _ in 0..4 {
        let (reached, inverse_slope) = decay(a, at_bound, step);
        step = (target - reached).fma(inverse_slope, step);
    }
    step
}

/// `log(ndtr(-a) / ndtr(-a - step))`, and the inverse of its slope.
#[inline(always)]
fn decay<S: Simd>(a: Reals<S>, at_bound: Reals<S>, step: Reals<S>) -> (Reals<S>, Reals<S>) {
    let scaled = erfcx((a + step) * FRAC_1_SQRT_2);
    (step.fma(step.fma(0.5, a), log(at_bound / scaled)), scaled * FRAC_PI_2.sqrt())
}
