//! The logarithm of the gamma function and its derivatives.
//!
//! Small arguments are stepped to a polynomial that has the roots factored out, so these keep
//! their relative accuracy there. Large ones use the asymptotic series, and negative ones are
//! reflected.

use std::f64::consts::PI;

use fearless_simd::Simd;

use super::coefficients::{
    DIGAMMA, DIGAMMA_TAIL, EULER_MACLAURIN, GAMMALN, STIRLING, TRIGAMMA_TAIL,
};
use super::logarithm::{log_of_ordinary, log1p};
use super::pair::Constant;
use super::trigonometric::sin_cos_pi;
use super::vector::{Doubles, Vector};
use super::{Operands, evaluate, scalar};
use crate::element::Float;
use crate::level::{Level, dispatch};

/// Where the asymptotic series take over.
pub(super) const LARGE: f64 = 8.0;
const DIGAMMA_ROOT: Constant = Constant(1.4616321449683622, 9.549995429965697e-17);
/// `(log(2π) - 1) / 2`.
const STIRLING_CONSTANT: f64 = 0.4189385332046727;

#[inline(always)]
pub(crate) fn gammaln<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let value = gammaln_of_positive(x.abs());
    if !x.lt(0.0).any_true() {
        return value;
    }
    let product = (sin_cos_pi(x).0 * x / PI).abs();
    value.unless(x.lt(0.0), (-log_of_ordinary(product) - value).only_if(product.is_ordinary()))
}

#[inline(always)]
fn gammaln_of_positive<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let small = x.lt(LARGE);
    let (mut near, mut argument) = (x, x);
    if small.any_true() {
        // `x` is `2 + t + steps`, with `t` from -3/4 to 1/4.
        let whole = (x + 0.75).floor();
        let t = x - whole;
        near = t.fma(t, t) * (t + 0.25).through(&GAMMALN);
        let mut product =
            x.constant(1.0).unless(whole.lt(2.0), x).unless(whole.lt(1.0), x.fma(x, x));
        for step in 1..=6 {
            let step = f64::from(step);
            product = product.unless(whole.ge(step + 2.0), product * (x - step));
        }
        argument = x.unless(small, product);
        near = near.unless(whole.lt(2.0), -near);
    }
    let log = log_of_ordinary(argument);
    let near = near + log;
    let mut value = near.unless((x + 0.75).lt(2.0), 0.0 - near);
    if x.ge(LARGE).any_true() {
        let inverse = 1.0 / x;
        let series = inverse.fma((inverse * inverse).through(&STIRLING), STIRLING_CONSTANT);
        value = (x - 0.5).fma(log - 1.0, series).unless(small, value);
    }
    value.only_if(x.is_ordinary())
}

#[inline(always)]
pub(crate) fn digamma<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let negative = x.lt(0.0);
    let value = digamma_of_positive(x.unless(negative, 1.0 - x));
    if !negative.any_true() {
        return value;
    }
    let (sin, cos) = sin_cos_pi(x);
    value.unless(negative, (cos / sin).fma(-PI, value).only_if(sin.abs().is_ordinary()))
}

/// `log(x) - digamma(x)`, for an `x` that is at least [`LARGE`].
#[inline(always)]
fn log_minus_digamma<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let inverse = 1.0 / x;
    let z = inverse * inverse;
    z.fma(z.through(&DIGAMMA_TAIL), inverse * 0.5)
}

/// `digamma(to) - digamma(from)`, given the `gap` between them, which may be small beside both.
#[inline(always)]
pub(super) fn digamma_rise<S: Simd>(
    from: Doubles<S>,
    to: Doubles<S>,
    gap: Doubles<S>,
) -> Doubles<S> {
    let far = log1p(gap / from) + (log_minus_digamma(from) - log_minus_digamma(to));
    (digamma_of_positive(to) - digamma_of_positive(from)).unless(from.at_most(to).ge(LARGE), far)
}

#[inline(always)]
pub(super) fn digamma_of_positive<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (small, mut value) = (x.lt(LARGE), x);
    if x.ge(LARGE).any_true() {
        value = log_of_ordinary(x) - log_minus_digamma(x);
    }
    if small.any_true() {
        // `x` is `y + steps`, with `y` from 1 to 2. The steps' reciprocals add up as one fraction.
        let steps = x.floor() - 1.0;
        let (y, below) = (x - steps, steps.lt(0.0));
        let (mut top, mut bottom) =
            (x.constant(0.0).unless(below, -1.0), x.constant(1.0).unless(below, x));
        for step in 1..=6 {
            let (taken, term) = (steps.ge(f64::from(step)), x - f64::from(step));
            top = top.unless(taken, top.fma(term, bottom));
            bottom = bottom.unless(taken, bottom * term);
        }
        let (high, low) = DIGAMMA_ROOT.parts::<T>();
        let from_root = (y - high).unless(below, x - (high - 1.0)) - low;
        value = value.unless(small, (from_root / y).fma((y - 1.5).through(&DIGAMMA), top / bottom));
    }
    value.only_if(x.is_ordinary())
}

#[inline(always)]
pub(crate) fn trigamma<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let negative = x.lt(0.0);
    let y = x.unless(negative, 1.0 - x);
    let small = y.lt(LARGE);
    let inverse = 1.0 / y.unless(small, y + 9.0);
    let z = inverse * inverse;
    let mut value = z.fma(inverse.fma(z.through(&TRIGAMMA_TAIL), 0.5), inverse);
    if small.any_true() {
        // The inverse squares of `y + k` and `y + 9 - k` add up to `(2p + gap²) / p²`, where `p`
        // is their product.
        let (w, mut sum) = (y.fma(y + 9.0, 8.0), value);
        for (offset, gap) in [(12.0, 1.0), (10.0, 3.0), (6.0, 5.0), (0.0, 7.0)] {
            let inverse = 1.0 / (w + offset);
            sum = inverse.fma(inverse.fma(gap * gap, 2.0), sum);
        }
        value = value.unless(small, sum + 1.0 / (y * y));
    }
    if negative.any_true() {
        let ratio = PI / sin_cos_pi(x).0;
        value = value.unless(negative, ratio.fma(ratio, -value));
    }
    value.only_if((y * y).is_ordinary())
}

pub(crate) fn polygamma(level: Level, args: Operands, out: &mut [u8]) {
    evaluate!(f64, level, args, out, |[n, x, _]| polygamma_lanes(n, x), scalar::polygamma(n, x));
}

/// The terms of the Hurwitz zeta function that are summed before its Euler-Maclaurin series.
pub(super) const ZETA_TERMS: u32 = 10;

#[inline(always)]
fn polygamma_lanes<S: Simd>(n: Doubles<S>, x: Doubles<S>) -> Doubles<S> {
    let mut value = x.constant(f64::NAN);
    if n.eq(0.0).any_true() {
        value = value.unless(n.eq(0.0), digamma(x));
    }
    if n.eq(1.0).any_true() {
        value = value.unless(n.eq(1.0), trigamma(x));
    }
    let higher = n.is_between(1.0, 16.0) & n.floor().eq(n) & x.is_between(1e-16, 1e16);
    if !higher.any_true() {
        return value;
    }
    let (_, bits) = n.nearest_multiple(1.0);
    let end = x + f64::from(ZETA_TERMS);
    let (inverse, mut series) = (1.0 / end, x.constant(0.0));
    for (j, &coefficient) in EULER_MACLAURIN.iter().enumerate().rev() {
        let next = n + (2 * j + 2) as f64;
        series = series.fma(next.fma(next, next) * (inverse * inverse), coefficient);
    }
    let mut sum = (series.fma((n + 1.0) * inverse, 0.5) + end / n) / times_power(end, bits);
    for k in (0..ZETA_TERMS).rev() {
        sum = sum + 1.0 / times_power(x + f64::from(k), bits);
    }
    let mut factorial = x.constant(-1.0);
    for k in 1..16 {
        factorial = factorial.unless(n.ge(f64::from(k)), factorial * -f64::from(k));
    }
    value.unless(higher, factorial * sum)
}

/// `x` to the power `n + 1`, where `n` is the lowest four bits of `bits`.
#[inline(always)]
fn times_power<S: Simd>(x: Doubles<S>, bits: Doubles<S>) -> Doubles<S> {
    let (mut power, mut square) = (x, x);
    for bit in 0..4 {
        power = power.unless(bits.shift_right(bit).is_odd(), power * square);
        square = square * square;
    }
    power
}
