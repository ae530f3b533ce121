//! The exponential, and the functions that are made of it.

use std::f64::consts::LOG2_E;

use fearless_simd::Simd;

use super::coefficients::{EXP, TANH_PIECES};
use super::logarithm::{LN_2, log_of_pair, log1p_of_fraction};
use super::pair::Pair;
use super::vector::{Mask, Vector, by_precision};
use crate::element::Float;

/// Beyond this in either direction, `exp` is zero or infinite.
pub(super) const fn saturation<T: Float>() -> f64 {
    by_precision::<T>(105.0, 750.0)
}

/// Writes `x` as `n log(2) + r`, and gives `(n, r)`. The high part of `r` is exact.
#[inline(always)]
fn reduce<S: Simd, T: Float>(x: Vector<S, T>) -> (Vector<S, T>, Pair<S, T>) {
    let (n, _) = x.nearest_multiple(LOG2_E);
    let (high, low) = LN_2.parts::<T>();
    (n, Pair { high: n.fma(-high, x), low: n * -low })
}

/// `exp(r)` for a reduced `r`.
#[inline(always)]
fn exp_reduced<S: Simd, T: Float>(r: Vector<S, T>) -> Vector<S, T> {
    (r * r).fma(r.through(&EXP), r) + 1.0
}

/// `exp(r) - 1 - r.high` for a reduced `r`.
#[inline(always)]
fn beyond_linear<S: Simd, T: Float>(r: Pair<S, T>) -> Vector<S, T> {
    let curve = r.high * r.high * r.high.through(&EXP);
    r.low.fma(r.high + curve, r.low) + curve
}

/// `exp(x)` as `(m, n)` for `m * 2^n`, for `x` up to the saturation.
#[inline(always)]
fn exp_unscaled<S: Simd, T: Float>(x: Vector<S, T>) -> (Vector<S, T>, Vector<S, T>) {
    let (n, r) = reduce(x.at_least(-saturation::<T>()));
    (exp_reduced(r.rounded()), n)
}

#[inline(always)]
pub(crate) fn exp<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (m, n) = exp_unscaled(x.at_most(saturation::<T>()));
    m.scale(n)
}

/// `exp(x)` as `(m, n)` for `m * 2^n`, with `m` good to a small part of its last bit.
#[inline(always)]
pub(super) fn exp_of_pair<S: Simd, T: Float>(x: Pair<S, T>) -> (Pair<S, T>, Vector<S, T>) {
    let limit = saturation::<T>();
    let (n, r) = reduce(x.high.at_most(limit).at_least(-limit));
    let r = r.nudged(x.low.unless(x.high.abs().gt(limit), 0.0));
    // In `f32`, the low part is too large for a first-order correction.
    let r = if T::DOUBLE { r } else { r.normalised() };
    (Pair::ordered_sum(n.constant(1.0), r.high).nudged(beyond_linear(r)), n)
}

#[inline(always)]
pub(crate) fn exp2<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let limit = saturation::<T>() * LOG2_E;
    let x = x.at_most(limit).at_least(-limit);
    let (n, _) = x.nearest_multiple(1.0);
    exp_reduced((x - n) * LN_2.0).scale(n)
}

/// `expm1(x)`, for an `x` whose exponential is a normal number. `low` is not small.
#[inline(always)]
fn expm1_parts<S: Simd, T: Float>(x: Vector<S, T>) -> Pair<S, T> {
    let (n, r) = reduce(x);
    let scale = n.power_of_two();
    let head = Pair::ordered_sum(scale - 1.0, scale * r.high);
    Pair { high: head.high, low: scale.fma(beyond_linear(r), head.low) }
}

/// Where the reciprocal of `exp(x)` is far from subnormal.
#[inline(always)]
fn moderate<S: Simd, T: Float>(x: Vector<S, T>) -> Mask<S, T> {
    x.lt(by_precision::<T>(85.0, 705.0))
}

#[inline(always)]
pub(crate) fn expm1<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    expm1_parts(x.at_least(-40.0)).rounded().abs().times_sign(x).only_if(moderate(x))
}

#[inline(always)]
pub(crate) fn sinh<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let e = expm1_parts(x.abs()).normalised();
    let ratio = e.over(e.plus(x.constant(1.0)));
    let twice = Pair::ordered_sum(e.high, ratio.high).nudged(e.low + ratio.low);
    (twice.rounded() * 0.5).times_sign(x).only_if(moderate(x.abs()))
}

#[inline(always)]
pub(crate) fn cosh<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let e = exp(x.abs());
    e.fma(0.5, 0.5 / e).only_if(moderate(x.abs()))
}

#[inline(always)]
pub(crate) fn tanh<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    if !T::DOUBLE {
        return TANH_PIECES.at(x);
    }
    // With `2|x| = n log(2) + 2h` and `s = 2^n`, it is `(s - 1 + (s + 1) t) / (s + 1 + (s - 1) t)` for
    // `t = tanh(h)`. Taking `n` a little late keeps `s + 1` and `s - 1` apart until the result is 1.
    let (size, (high, low)) = (x.abs().at_most(20.0), LN_2.parts::<T>());
    let (n, _) = size.nearest_multiple(1.998 * LOG2_E);
    let h = Pair { high: n.fma(-0.5 * high, size), low: n * (-0.5 * low) };
    let above = n.power_of_two() + 1.0;
    let below = above - 2.0;
    // `t` is `(h + p) / (1 + q)`, the sixth convergent of Lambert's continued fraction.
    let near = h.rounded();
    let z = near * near;
    let p = (near * z).fma(z.fma(1.0 / 495.0, 4.0 / 33.0), h.low);
    let q = z * z.fma(z.fma(1.0 / 10395.0, 2.0 / 99.0), 5.0 / 11.0);
    let (top, bottom) = (h.high + p, q + 1.0);
    let inverse = 1.0 / below.fma(top, above * bottom);
    // A guess with few bits makes the next two steps exact, and so too what it lacks.
    let guess = (above.fma(top, below * bottom) * inverse).and_bits(f64::from_bits(!0 << 36));
    let (first, second) = ((-guess).fma(above, below), (-guess).fma(below, above));
    let rest = first.fma(q, second.fma(p, second.fma(h.high, first)));
    rest.fma(inverse, guess).times_sign(x)
}

#[inline(always)]
pub(crate) fn decay<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (m, n) = exp_unscaled(-x.abs());
    m.scale_down(n)
}

#[inline(always)]
pub(crate) fn expit<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    expit_from(x, decay(x))
}

#[inline(always)]
pub(crate) fn expit_from<S: Simd, T: Float>(x: Vector<S, T>, small: Vector<S, T>) -> Vector<S, T> {
    let one = x.constant(1.0);
    Pair::exact(one.unless(x.lt(0.0), small)).over(Pair::ordered_sum(one, small)).rounded()
}

#[inline(always)]
pub(crate) fn softplus<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    softplus_from(x, log1p_of_fraction(decay(x)))
}

#[inline(always)]
pub(crate) fn softplus_from<S: Simd, T: Float>(
    x: Vector<S, T>,
    excess: Vector<S, T>,
) -> Vector<S, T> {
    x.at_least(0.0) + excess
}

#[inline(always)]
pub(crate) fn logaddexp<S: Simd, T: Float>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
    a.at_least(b) + log1p_of_fraction(decay(a - b))
}

#[inline(always)]
pub(crate) fn log1mexp<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (m, n) = exp_of_pair(Pair::exact(x));
    let m = m.normalised();
    let rest = Pair::ordered_sum(x.constant(1.0), -m.high.scale(n)).nudged(-m.low.scale(n));
    (-log_of_pair(rest).abs()).only_if(x.lt(0.0))
}
