//! The points at which the incomplete gamma and beta functions have a given value.
//!
//! The logarithm of a tail is concave in the logarithm or logit of the point, and nearly linear far
//! out. Halley's method there takes about three steps from a normal approximation.

use fearless_simd::Simd;

use super::{Form, NEARLY_ALL, Summed, Tail, beta_lanes, gamma_lanes};
use crate::level::{Level, dispatch};
use crate::math::exponential::{exp, expit};
use crate::math::factorial::inverse_factorial;
use crate::math::gaussian::ndtri;
use crate::math::logarithm::log;
use crate::math::pair::Pair;
use crate::math::vector::Doubles;
use crate::math::{Operands, evaluate};

/// A lane that needs more steps than this is given up.
const MOST_STEPS: u32 = 8;

pub(crate) fn gamma_inverse(level: Level, args: Operands, out: &mut [u8], tail: Tail) {
    let scalar = if tail == Tail::Lower { xsf::gammaincinv } else { super::scalar::gammainccinv };
    evaluate!(f64, level, args, out, |[a, p, _]| gamma_inverse_lanes(a, p, tail), scalar(a, p));
}

pub(crate) fn beta_inverse(level: Level, args: Operands, out: &mut [u8]) {
    let scalar = |a, b, p| if a > 0.0 && b > 0.0 { xsf::betaincinv(a, b, p) } else { f64::NAN };
    evaluate!(f64, level, args, out, |[a, b, p]| beta_inverse_lanes(a, b, p), scalar(a, b, p));
}

/// The point at which `tail` is `p`, starting from `guess`. `at(x)` gives a tail there and the slope
/// of the log-density, and `moved(x, factor)` is the point with `factor` times its size or odds.
#[inline(always)]
fn solve<S: Simd>(
    (tail, p): (Tail, Doubles<S>),
    guess: Doubles<S>,
    at: impl Fn(Doubles<S>) -> (Summed<S>, Doubles<S>),
    moved: impl Fn(Doubles<S>, Doubles<S>) -> Doubles<S>,
) -> Doubles<S> {
    // The smaller tail has the more digits.
    let upper = if tail == Tail::Lower { p.gt(0.5) } else { p.lt(0.5) };
    let target = p.at_most(1.0 - p);
    let (mut x, mut root) = (guess, p.constant(f64::NAN));
    for _ in 0..MOST_STEPS {
        let (summed, drift) = at(x);
        let is_wanted = (upper & summed.upper) | !(upper | summed.upper);
        let size = summed.size.value();
        let wanted = (1.0 - size).unless(is_wanted, size);
        let rate = summed.hazard * size / wanted;
        let rate = rate.unless(upper, -rate);
        let miss = log(target / wanted);
        let newton = miss / rate;
        let bend = newton * (drift - rate);
        x = moved(x, exp(newton / bend.fma(0.5, 1.0).at_least(0.5)));
        // What a step leaves is about the cube of these.
        let is_done = (miss.abs() + bend.abs() + newton.abs()).lt(2e-6);
        root = root.unless(is_done & (is_wanted | size.lt(NEARLY_ALL)), x);
        x = x.only_if(!is_done);
        if !x.eq(x).any_true() {
            break;
        }
    }
    root
}

#[inline(always)]
fn gamma_inverse_lanes<S: Simd>(a: Doubles<S>, p: Doubles<S>, tail: Tail) -> Doubles<S> {
    let (lower, z) = if tail == Tail::Lower { (p, ndtri(p)) } else { (1.0 - p, -ndtri(p)) };
    // The cube root is nearly normal, and the first term of the series bounds the point from below.
    let variance = 1.0 / (a * 9.0);
    let root = z.fma(variance.sqrt(), 1.0 - variance);
    let least = exp((log(lower) - inverse_factorial(Pair::exact(a)).log()) / a);
    solve(
        (tail, p),
        (a * root * root * root).at_least(least),
        #[inline(always)]
        |x| (gamma_lanes::<S, false>(a, x, 0.0), a - x),
        #[inline(always)]
        |x, factor| x * factor,
    )
}

#[inline(always)]
fn beta_inverse_lanes<S: Simd>(a: Doubles<S>, b: Doubles<S>, p: Doubles<S>) -> Doubles<S> {
    // The logit is nearly normal, with this correction for its skew.
    let (z, first, second) = (ndtri(p), 1.0 / a, 1.0 / b);
    let skew = z.fma(z, 2.0) * (second - first) * (1.0 / 6.0);
    solve(
        (Tail::Lower, p),
        expit(z.fma((first + second).sqrt(), log(a * second) + skew)),
        #[inline(always)]
        |x| (beta_lanes::<S, false>(a, b, x, Form::Value), (a + b).fma(-x, a)),
        #[inline(always)]
        |x, factor| x * factor / x.fma(factor, 1.0 - x),
    )
}
