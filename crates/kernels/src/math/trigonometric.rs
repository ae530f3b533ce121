//! The circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, SQRT_2};

use fearless_simd::Simd;

use super::coefficients::{ATAN, COS, SIN};
use super::pair::{Constant, Pair};
use super::vector::{Vector, by_precision};
use crate::element::Float;

const HALF_PI: Constant = Constant(FRAC_PI_2, 6.123233995736766e-17);

/// The sine and cosine of an angle within an eighth of a turn from zero. `low`s are not small.
#[inline(always)]
fn near_zero<S: Simd, T: Float>(angle: Pair<S, T>) -> (Pair<S, T>, Pair<S, T>) {
    let Pair { high: r, low } = angle;
    let (z, half) = (r * r, r * -0.5);
    let high = half.fma(r, 1.0);
    let rest = (-r).fma(low, half.fma(r, 1.0 - high));
    (
        Pair { high: r, low: (r * z).fma(z.through(&SIN), low * high) },
        Pair { high, low: (z * z).fma(z.through(&COS), rest) },
    )
}

/// The sine and cosine of an angle within an eighth of a turn from zero, to about one ULP.
#[inline(always)]
pub(crate) fn sin_cos_near_zero<S: Simd, T: Float>(
    r: Vector<S, T>,
) -> (Vector<S, T>, Vector<S, T>) {
    let z = r * r;
    ((r * z).fma(z.through(&SIN), r), z.fma(z.fma(z.through(&COS), -0.5), 1.0))
}

/// The sine and cosine of `πx`. Gives up on a huge `x`.
#[inline(always)]
pub(super) fn sin_cos_pi<S: Simd, T: Float>(x: Vector<S, T>) -> (Vector<S, T>, Vector<S, T>) {
    let (n, quadrant) = x.only_if(x.abs().lt(0.125 / T::EPSILON)).nearest_multiple(2.0);
    let (high, low) = HALF_PI.parts::<T>();
    let angle = Pair { high: x.constant(high), low: x.constant(low) }.times(x.fma(2.0, -n));
    (sine_in_quadrant(quadrant, angle), sine_in_quadrant(quadrant + 1.0, angle))
}

/// Writes `x` as `n π/2 + r`. Gives a float whose low bits are `n`, and `r`. Gives up on a huge `x`.
#[inline(always)]
fn reduce<S: Simd, T: Float>(x: Vector<S, T>) -> (Vector<S, T>, Pair<S, T>) {
    let (n, quadrant) =
        x.only_if(x.abs().lt(by_precision::<T>(3e4, 1e9))).nearest_multiple(FRAC_2_PI);
    let (first, rest) = HALF_PI.parts::<T>();
    let (second, third) =
        Constant(rest, by_precision::<T>(0.0, -1.4973849048591698e-33)).parts::<T>();
    let r = Pair::product(n, n.constant(-second)).plus(n.fma(-first, x));
    (quadrant, Pair { high: r.high, low: n.fma(-third, r.low) })
}

#[inline(always)]
fn sine_in_quadrant<S: Simd, T: Float>(quadrant: Vector<S, T>, r: Pair<S, T>) -> Vector<S, T> {
    let (sin, cos) = near_zero(r);
    let odd = quadrant.is_odd();
    sin.rounded().unless(odd, cos.rounded()).times_sign(quadrant.bit_as_sign(1))
}

#[inline(always)]
pub(crate) fn sin<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (quadrant, r) = reduce(x.abs());
    sine_in_quadrant(quadrant, r).times_sign(x)
}

#[inline(always)]
pub(crate) fn cos<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (quadrant, r) = reduce(x);
    sine_in_quadrant(quadrant + 1.0, r)
}

#[inline(always)]
pub(crate) fn tan<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    let (quadrant, r) = reduce(x.abs());
    let (sin, cos) = near_zero(r);
    let (sin, cos) = (sin.normalised(), cos.normalised());
    let odd = quadrant.is_odd();
    sin.unless(odd, cos.negated()).over(cos.unless(odd, sin)).rounded().times_sign(x)
}

/// The angle of the point `(x, y)`, both not negative, mirrored where `side` is negative.
#[inline(always)]
fn angle<S: Simd, T: Float>(y: Pair<S, T>, x: Pair<S, T>, side: Vector<S, T>) -> Vector<S, T> {
    // Turn the point back by one or two eighths of a turn, to near the axis.
    let (past, steep) = (y.high.gt(x.high * (SQRT_2 - 1.0)), y.high.gt(x.high * (SQRT_2 + 1.0)));
    let rise = y.unless(past, y.plus(-x.high).nudged(-x.low)).unless(steep, x.negated());
    let run = x.unless(past, x.plus(y.high).nudged(y.low)).unless(steep, y);
    let turned = side.constant(0.0).unless(past, 0.5).unless(steep, 1.0);
    let quarters = (turned - 1.0).times_sign(side) + 1.0;

    let t = rise.over(run);
    let z = t.high * t.high;
    let rest = (t.high * z).fma(z.through(&ATAN), (-z).fma(t.low, t.low));
    let (high, low) = HALF_PI.parts::<T>();
    let sum = Pair::ordered_sum(quarters * high, t.high.times_sign(side));
    let angle = sum.nudged(quarters.fma(low, rest.times_sign(side))).rounded();
    angle.only_if(
        (run.high * T::EPSILON).is_ordinary() & run.high.lt(by_precision::<T>(1e30, 1e300)),
    )
}

#[inline(always)]
pub(crate) fn arctan2<S: Simd, T: Float>(y: Vector<S, T>, x: Vector<S, T>) -> Vector<S, T> {
    angle(Pair::exact(y.abs()), Pair::exact(x.abs()), x).times_sign(y)
}

#[inline(always)]
pub(crate) fn arctan<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    arctan2(x, x.constant(1.0))
}

/// `sqrt(1 - x²)`.
#[inline(always)]
fn other_leg<S: Simd, T: Float>(x: Vector<S, T>) -> Pair<S, T> {
    Pair::product(x, -x).plus(x.constant(1.0)).sqrt()
}

#[inline(always)]
pub(crate) fn arcsin<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    angle(Pair::exact(x.abs()), other_leg(x), x.constant(1.0)).times_sign(x)
}

#[inline(always)]
pub(crate) fn arccos<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
    angle(other_leg(x), Pair::exact(x.abs()), x)
}
