//! The logarithm of the gamma function and its derivative, for positive arguments.
//!
//! Small arguments are stepped to a polynomial that has the roots factored out, so these keep
//! their relative accuracy there. Large ones use the asymptotic series.

use fearless_simd::Simd;

use super::coefficients::{DIGAMMA, DIGAMMA_TAIL, GAMMALN, STIRLING};
use super::logarithm::log_of_ordinary;
use super::pair::Constant;
use super::vector::Vector;
use crate::element::Float;

/// Where the asymptotic series take over.
const LARGE: f64 = 8.0;
const DIGAMMA_ROOT: Constant = Constant(1.4616321449683622, 9.549995429965697e-17);
/// `(log(2π) - 1) / 2`.
const STIRLING_CONSTANT: f64 = 0.4189385332046727;

#[inline(always)]
pub(crate) fn gammaln<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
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
    let inverse = 1.0 / x;
    let series = inverse.fma((inverse * inverse).through(&STIRLING), STIRLING_CONSTANT);
    let near = near + log;
    let near = near.unless((x + 0.75).lt(2.0), 0.0 - near);
    (x - 0.5).fma(log - 1.0, series).unless(small, near).only_if(x.is_ordinary())
}

#[inline(always)]
pub(crate) fn digamma<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (small, mut value) = (x.lt(LARGE), x);
    if x.ge(LARGE).any_true() {
        let inverse = 1.0 / x;
        let z = inverse * inverse;
        value = log_of_ordinary(x) - z.fma(z.through(&DIGAMMA_TAIL), inverse * 0.5);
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
