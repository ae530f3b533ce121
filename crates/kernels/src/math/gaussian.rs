//! The error function and the normal distribution.
//!
//! A branch is skipped when no lane takes it, which changes no lane's result.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use fearless_simd::Simd;

use super::coefficients::{ERF, ERF_PIECES, ERFCX, LEGENDRE, NDTRI, NDTRI_TAIL};
use super::exponential::{exp, exp_of_pair};
use super::logarithm::log_of_pair;
use super::pair::{Constant, Pair};
use super::vector::{Doubles, Vector, by_precision};
use super::{Operands, evaluate};
use crate::element::Float;
use crate::level::{Level, dispatch};

/// `erfcx(a)` for `a` that is neither negative nor near overflow.
#[inline(always)]
fn scaled_tail<S: Simd, T: Float>(a: Vector<S, T>) -> Pair<S, T> {
    let (one, u) = (a.constant(1.0), a / (a + 4.0));
    Pair::ordered_sum(one, u * u.fma(2.0, -1.0).through(&ERFCX)).over(Pair::sum(one, a + a))
}

/// `factor * exp(exponent)`.
#[inline(always)]
fn times_exp<S: Simd, T: Float>(factor: Pair<S, T>, exponent: Pair<S, T>) -> Vector<S, T> {
    let (m, n) = exp_of_pair(exponent);
    factor.times(m.rounded()).rounded().scale(n)
}

/// `erfc(|x|)`.
#[inline(always)]
fn tail<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let a = x.abs().at_most(30.0);
    times_exp(scaled_tail(a), Pair::product(a, -a))
}

#[inline(always)]
pub(crate) fn erf<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    if !T::DOUBLE {
        return ERF_PIECES.at(x);
    }
    let (near, far) = (x.fma((x * x).through(&ERF), x), x.abs().ge(1.0));
    if far.any_true() { near.unless(far, (1.0 - tail(x)).times_sign(x)) } else { near }
}

#[inline(always)]
pub(crate) fn erfc<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let tail = tail(x);
    tail.unless(x.lt(0.0), 2.0 - tail)
}

#[inline(always)]
pub(crate) fn erfcx<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let right = scaled_tail(x.abs()).rounded().only_if(x.abs().lt(by_precision::<T>(1e30, 1e300)));
    if !x.lt(0.0).any_true() {
        return right;
    }
    let (m, n) = exp_of_pair(Pair::product(x, x));
    right.unless(x.lt(0.0), m.rounded().scale(n).fma(2.0, -right))
}

/// `ndtr(-a)` as `factor * exp(exponent)`. The exponent is exact, which keeps the tail accurate.
#[inline(always)]
fn normal_tail<S: Simd, T: Float>(a: Vector<S, T>) -> (Pair<S, T>, Pair<S, T>) {
    let Pair { high, low } = scaled_tail(a * FRAC_1_SQRT_2);
    (Pair { high: high * 0.5, low: low * 0.5 }, Pair::product(a, a * -0.5))
}

#[inline(always)]
pub(crate) fn ndtr<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (factor, exponent) = normal_tail(x.abs().at_most(40.0));
    let tail = times_exp(factor, exponent);
    tail.unless(x.gt(0.0), 1.0 - tail)
}

#[inline(always)]
pub(crate) fn log_ndtr<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (factor, exponent) = normal_tail(x.at_most(40.0).abs());
    let right = x.gt(0.0);
    let mut argument = factor;
    if right.any_true() {
        let tail = times_exp(factor, exponent);
        argument = factor.unless(right, Pair::ordered_sum(x.constant(1.0), -tail));
    }
    let log = log_of_pair(argument);
    exponent.nudged(log).rounded().unless(right, -log.abs())
}

/// `ndtri(p) / (2p - 1)`, given `4p (1 - p)`.
#[inline(always)]
fn quantile_ratio<S: Simd, T: Float>(product: Pair<S, T>) -> Vector<S, T> {
    let w = -log_of_pair(product);
    let mut ratio = (w - 3.0).through(&NDTRI);
    if w.gt(6.25).any_true() {
        let root = w.sqrt();
        let far = root * (1.0 / root - 0.25).through(&NDTRI_TAIL);
        ratio = ratio.unless(w.gt(6.25), far.only_if(w.lt(64.0)));
    }
    ratio
}

#[inline(always)]
pub(crate) fn ndtri<S: Simd, T: Float>(p: Vector<S, T>) -> Vector<S, T> {
    quantile_ratio(Pair::ordered_sum(p.constant(1.0), -p).times(p * 4.0)) * p.fma(2.0, -1.0)
}

#[inline(always)]
fn over_root_two<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (high, low) = Constant(FRAC_1_SQRT_2, -4.833646656726457e-17).parts::<T>();
    x.fma(high, x * low)
}

#[inline(always)]
pub(crate) fn erfinv<S: Simd, T: Float>(y: Vector<S, T>) -> Vector<S, T> {
    over_root_two(quantile_ratio(Pair::product(y, -y).plus(y.constant(1.0)))) * y
}

#[inline(always)]
pub(crate) fn erfcinv<S: Simd, T: Float>(q: Vector<S, T>) -> Vector<S, T> {
    over_root_two(quantile_ratio(Pair::ordered_sum(q.constant(2.0), -q).times(q))) * (1.0 - q)
}

pub(crate) fn owens_t(level: Level, args: Operands, out: &mut [u8]) {
    evaluate!(f64, level, args, out, |[h, a, _]| everywhere owens_t_lanes(h, a), h + a);
}

/// Owen's integral by Gauss-Legendre quadrature, out to where its integrand vanishes. A slope
/// above 1 is traded for its reciprocal.
#[inline(always)]
fn owens_t_lanes<S: Simd>(h: Doubles<S>, a: Doubles<S>) -> Doubles<S> {
    let (h, slope) = (h.abs().at_most(40.0), a.abs());
    let (steep, crossing) = (slope.gt(1.0), (h * slope).unless(h.eq(0.0), 0.0).at_most(40.0));
    let height = h.unless(steep, crossing);
    let reach = slope.unless(steep, 1.0 / slope).at_most(8.6 / height);
    let (exponent, mut sum) = (Pair::product(height, height * -0.5), h.constant(0.0));
    for &(node, weight) in &LEGENDRE {
        let square = (reach * node) * (reach * node);
        sum = exp(exponent.high * square).fma(weight / (square + 1.0), sum);
    }
    let (m, n) = exp_of_pair(exponent);
    let mut value = (m.rounded() * sum * (reach / TAU)).scale(n);
    if steep.any_true() {
        let (first, second) = (ndtr(-h), ndtr(-crossing));
        value = value.unless(steep, (-first).fma(second, (first + second) * 0.5) - value);
    }
    value.times_sign(a)
}
