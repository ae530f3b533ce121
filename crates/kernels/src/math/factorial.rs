//! The gamma and beta functions, from Stirling's series in extended precision.

use std::f64::consts::PI;

use fearless_simd::Simd;

use super::coefficients::STIRLING;
use super::logarithm::fine_log;
use super::pair::{Constant, Pair};
use super::scaled::Scaled;
use super::trigonometric::sin_cos_pi;
use super::vector::Doubles;
use super::{Operands, evaluate, scalar};
use crate::level::{Level, dispatch};

/// `log(√(2π))`.
pub(super) const LOG_ROOT_TAU: Constant = Constant(0.9189385332046728, -3.8782941580672414e-17);

/// `1 / gamma(x + 1)`, for `x` from -1 to 1e15. The argument is stepped up by 8.
#[inline(always)]
pub(super) fn inverse_factorial<S: Simd>(x: Pair<S, f64>) -> Scaled<S> {
    let one = x.high.constant(1.0);
    // Factors equally far from the middle of `x + 1` to `x + 8` have products near `w`.
    let w = x.plus(one).times_pair(x.plus(one * 8.0));
    let q = w.times_pair(w.plus(one * 12.0));
    let steps = q.times_pair(w.plus(one * 6.0).times_pair(w.plus(one * 10.0)));

    let z = x.plus(one * 9.0);
    let inverse = 1.0 / z.high;
    let log = fine_log(z.high).nudged(z.low * inverse).normalised();
    let rest = inverse.fma((inverse * inverse).through(&STIRLING), LOG_ROOT_TAU.1);
    let stirling = log.times_pair(x.plus(one * 8.5)).plus_pair(z.negated());
    let exponent = stirling.plus(one * LOG_ROOT_TAU.0).nudged(rest).negated();
    Scaled { factor: steps.rounded(), exponent }
}

/// `1 / beta(a, b)`, for positive arguments up to 1e15.
#[inline(always)]
pub(super) fn inverse_beta<S: Simd>(a: Doubles<S>, b: Doubles<S>) -> Scaled<S> {
    let sum = Pair::sum(a, b);
    let (first, second) = (inverse_factorial(Pair::exact(a)), inverse_factorial(Pair::exact(b)));
    let both = inverse_factorial(sum);
    let (small, large) = (a.at_most(b), a.at_least(b));
    Scaled {
        factor: first.factor * second.factor / both.factor * (large / sum.high * small),
        exponent: first.exponent.plus_pair(second.exponent).plus_pair(both.exponent.negated()),
    }
}

pub(crate) fn gamma(level: Level, args: Operands, out: &mut [u8]) {
    evaluate!(f64, level, args, out, |[x, ..]| gamma_lanes(x), libm::tgamma(x));
}

#[inline(always)]
fn gamma_lanes<S: Simd>(x: Doubles<S>) -> Doubles<S> {
    let inverse = inverse_factorial(Pair::exact(x.abs()));
    let (mut size, mut sign) = (inverse.times(x).reciprocal(), x);
    if x.lt(0.0).any_true() {
        sign = x.unless(x.lt(0.0), sin_cos_pi(x).0);
        size = size.unless(x.lt(0.0), inverse.times(PI / sign.abs()));
    }
    // The scalar function has the factorials that a float holds exactly.
    let is_exact = x.floor().eq(x) & x.lt(24.0);
    size.value().times_sign(sign).only_if(x.abs().is_between(1e-290, 1e3) & !is_exact)
}

pub(crate) fn betaln(level: Level, args: Operands, out: &mut [u8]) {
    evaluate!(f64, level, args, out, |[a, b, _]| betaln_lanes(a, b), scalar::betaln(a, b));
}

#[inline(always)]
fn betaln_lanes<S: Simd>(a: Doubles<S>, b: Doubles<S>) -> Doubles<S> {
    let value = (-inverse_beta(a, b).log()).unless(a.eq(1.0) & b.eq(1.0), 0.0);
    // The error of the exponents grows with the arguments, even where they cancel.
    let is_precise = (a + b).lt(value.abs().fma(2000.0, 2000.0));
    value.only_if(a.is_between(0.0, 1e15) & b.is_between(0.0, 1e15) & is_precise)
}
