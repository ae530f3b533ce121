//! The logarithm, and the functions that are made of it.

use std::f64::consts;

use fearless_simd::Simd;

use super::coefficients::{LOG, LOG_FINE, LOG_WIDE};
use super::exponential::exp;
use super::pair::{Constant, Pair};
use super::vector::{Vector, by_precision};
use crate::element::Float;

pub(super) const LN_2: Constant = Constant(consts::LN_2, 2.3190468138462996e-17);
const LOG2_E: Constant = Constant(consts::LOG2_E, 2.0355273740931033e-17);
const LOG10_E: Constant = Constant(consts::LOG10_E, 1.098319650216765e-17);
const LOG10_2: Constant = Constant(consts::LOG10_2, -2.8037281277851704e-18);
const TWO_THIRDS: Constant = Constant(2.0 / 3.0, 3.700743415417188e-17);

/// `log1p(f) - f + extra` for `1 + f` from √½ to √2.
///
/// With `s = f / (2 + f)`, `log1p(f)` is `2 atanh(s)`, and `2s` is `f - sf`.
#[inline(always)]
fn beyond_linear<S: Simd, T: Float>(f: Vector<S, T>, extra: Vector<S, T>) -> Vector<S, T> {
    let s = f / (f + 2.0);
    let z = s * s;
    s.fma(z.fma(z.through(&LOG), -f), extra)
}

/// `log1p(f)` for `f` from 0 to 1.
#[inline(always)]
pub(crate) fn log1p_of_fraction<S: Simd, T: Float>(f: Vector<S, T>) -> Vector<S, T> {
    let s = f / (f + 2.0);
    let z = s * s;
    s.fma(z.fma(z.through(&LOG_WIDE), -f), f)
}

/// `e log(2) + log1p(f) + extra`.
#[inline(always)]
fn assemble<S: Simd, T: Float>(
    e: Vector<S, T>,
    f: Vector<S, T>,
    extra: Vector<S, T>,
) -> Vector<S, T> {
    let (high, low) = LN_2.parts::<T>();
    e.fma(high, f + beyond_linear(f, e.fma(low, extra)))
}

/// `log(x)` for an `x` that is positive, normal and finite.
#[inline(always)]
pub(crate) fn log_of_ordinary<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (m, e) = x.split_exponent();
    assemble(e, m - 1.0, x.constant(-0.0))
}

/// A logarithm of `x`, given its value where `x` is ordinary.
#[inline(always)]
fn with_edges<S: Simd, T: Float>(x: Vector<S, T>, log: Vector<S, T>) -> Vector<S, T> {
    let is_edge = !x.is_ordinary();
    if !is_edge.any_true() {
        return log;
    }
    log.unless(is_edge, f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY)
}

#[inline(always)]
pub(crate) fn log<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    with_edges(x, log_of_ordinary(x))
}

#[inline(always)]
pub(super) fn log_of_pair<S: Simd, T: Float>(x: Pair<S, T>) -> Vector<S, T> {
    let x = x.normalised();
    let (m, e) = x.high.split_exponent();
    assemble(e, m - 1.0, x.low / x.high).only_if(x.high.is_ordinary())
}

/// `factor * log(m)` for `m` from √½ to √2.
#[inline(always)]
fn scaled_log<S: Simd, T: Float>(m: Vector<S, T>, factor: Constant) -> Vector<S, T> {
    let (f, (high, low)) = (m - 1.0, factor.parts::<T>());
    f.fma(high, beyond_linear(f, m.constant(-0.0)).fma(high, f * low))
}

#[inline(always)]
pub(crate) fn log2<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (m, e) = x.split_exponent();
    with_edges(x, e + scaled_log(m, LOG2_E))
}

#[inline(always)]
pub(crate) fn log10<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let ((m, e), (high, low)) = (x.split_exponent(), LOG10_2.parts::<T>());
    with_edges(x, e.fma(high, e.fma(low, scaled_log(m, LOG10_E))))
}

#[inline(always)]
pub(crate) fn log1p<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (_, e) = (x + 1.0).split_exponent();
    // `(1 + x) / 2^e - 1`, without the rounding of `1 + x`.
    let scale = (-e).power_of_two();
    let f = Pair::ordered_sum(scale - 1.0, x * scale);
    let inside = x.gt(-1.0) & x.lt(by_precision::<T>(1e37, 1e307));
    assemble(e, f.high, f.low).abs().times_sign(x).only_if(inside)
}

#[inline(always)]
pub(crate) fn xlogy<S: Simd, T: Float>(x: Vector<S, T>, y: Vector<S, T>) -> Vector<S, T> {
    (x * log(y)).unless(x.eq(0.0) & y.eq(y), 0.0)
}

#[inline(always)]
pub(crate) fn xlog1py<S: Simd, T: Float>(x: Vector<S, T>, y: Vector<S, T>) -> Vector<S, T> {
    (x * log1p(y)).unless(x.eq(0.0) & y.eq(y), 0.0)
}

#[inline(always)]
pub(crate) fn logit<S: Simd, T: Float>(p: Vector<S, T>) -> Vector<S, T> {
    log_of_pair(Pair::exact(p).over(Pair::ordered_sum(p.constant(1.0), -p)))
}

/// An odd function of `x` with slope 1 at zero, given its value at `|x|` where that is not tiny.
#[inline(always)]
fn odd<S: Simd, T: Float>(x: Vector<S, T>, value: Vector<S, T>) -> Vector<S, T> {
    value.times_sign(x).unless(x.abs().lt(by_precision::<T>(1e-4, 1e-8)), x)
}

#[inline(always)]
pub(crate) fn arctanh<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (one, a) = (x.constant(1.0), x.abs());
    odd(x, log_of_pair(Pair::ordered_sum(one, a).over(Pair::ordered_sum(one, -a))) * 0.5)
}

#[inline(always)]
pub(crate) fn arcsinh<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    odd(x, log_of_pair(Pair::product(x, x).plus(x.constant(1.0)).sqrt().plus(x.abs())))
}

#[inline(always)]
pub(crate) fn arccosh<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    log_of_pair(Pair::product(x, x).plus(x.constant(-1.0)).sqrt().plus(x)).only_if(x.gt(1.0))
}

/// `log(x)` for an ordinary `x`, with about eleven bits more than a float holds.
#[inline(always)]
pub(super) fn fine_log<S: Simd, T: Float>(x: Vector<S, T>) -> Pair<S, T> {
    let (m, e) = x.split_exponent();
    let s = Pair::exact(m - 1.0).over(Pair::ordered_sum(m.constant(1.0), m));
    let square = Pair::product(s.high, s.high);
    let (z, cube) = (square.high, square.times(s.high));
    let (high, low) = TWO_THIRDS.parts::<T>();
    let slope = Pair::ordered_sum(m.constant(high), z * z.through(&LOG_FINE));
    let curve = cube.times(slope.high).nudged(cube.high * (slope.low + low));
    // The derivative of `2 atanh(s)` is `2 / (1 - z)`.
    let drift = (s.low + s.low) * z.fma(z + 1.0, 1.0);
    let series = Pair::ordered_sum(s.high + s.high, curve.high).nudged(curve.low + drift);
    let (high, low) = LN_2.parts::<T>();
    let whole = Pair::product(e, e.constant(high));
    Pair::ordered_sum(whole.high, series.high).nudged(e.fma(low, whole.low) + series.low)
}

/// As [`fine_log`], for a pair whose `low` is within rounding of zero.
#[inline(always)]
pub(super) fn fine_log_of_pair<S: Simd, T: Float>(x: Pair<S, T>) -> Pair<S, T> {
    fine_log(x.high).nudged(x.low / x.high)
}

#[inline(always)]
pub(crate) fn cbrt<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let a = x.abs();
    let guess = exp(log_of_ordinary(a) * (1.0 / 3.0));
    let square = Pair::product(guess, guess);
    let excess = square.low.fma(guess, square.high.fma(guess, -a));
    let root = guess - excess / (square.high * 3.0);
    root.times_sign(x).only_if((a * T::EPSILON).is_ordinary())
}

#[inline(always)]
pub(crate) fn hypot<S: Simd, T: Float>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
    let square = a.fma(a, b * b);
    square.sqrt().only_if((square * T::EPSILON).is_ordinary())
}
