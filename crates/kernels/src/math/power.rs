//! Powers, as `exp(y log(x))` with more bits than a float holds. Tables of sixteen keep both short.

use std::f64::consts::LOG2_E;

use fearless_simd::Simd;

use super::coefficients::{EXP_NEAR, INVERSE, LOG_HIGH, LOG_LOW, LOG_NEAR, ROOT, ROOT_ERROR};
use super::exponential::saturation;
use super::logarithm::LN_2;
use super::pair::{Constant, Pair};
use super::vector::{Vector, by_precision};
use crate::element::Float;

const THIRD: Constant = Constant(1.0 / 3.0, 1.850371707708594e-17);
/// The pieces of the mantissa start here, which puts 1 in the middle of one.
const LEAST_MANTISSA: f64 = 1.0 - 8.5 / 32.0;

/// `log(x)` for an ordinary `x`.
#[inline(always)]
fn log<S: Simd, T: Float>(x: Vector<S, T>) -> Pair<S, T> {
    let (m, e, piece) = x.split_from(LEAST_MANTISSA);
    // The tables and this part of `log(2)` are so short that `r` and `head` are exact.
    let unit = by_precision::<T>((1u64 << 16) as f64, (1u64 << 42) as f64);
    let short = (LN_2.0 * unit) as u64 as f64 / unit;
    let r = m.fma(piece.entry_of(&INVERSE), -1.0);
    let head = e.fma(short, piece.entry_of(&LOG_HIGH));
    let tail = e.fma((LN_2.0 - short) + LN_2.1, piece.entry_of(&LOG_LOW));
    let half = r * -0.5;
    let parabola = r.fma(half, r);
    let sum = Pair::ordered_sum(head, parabola);
    // What is left is `r² * slope`. A large exponent magnifies each rounding in it, so there is just one.
    let (square, (third, excess)) = (Pair::product(r, r), THIRD.parts::<T>());
    let slope = r.fma(third, square.high.fma(r.through(&LOG_NEAR), r * excess));
    let high = square.high.fma(slope, sum.high);
    let rest = square.low.fma(slope, sum.low + (r.fma(half, r - parabola) + tail));
    Pair { high, low: square.high.fma(slope, sum.high - high) + rest }
}

/// `exp(x)` for `x` within the saturation.
#[inline(always)]
fn exp<S: Simd, T: Float>(x: Pair<S, T>) -> Vector<S, T> {
    let ((n, piece), (high, low)) = (x.high.nearest_multiple(16.0 * LOG2_E), LN_2.parts::<T>());
    let r = n.fma(-high / 16.0, x.high) + n.fma(-low / 16.0, x.low);
    let excess = (r * r).fma(r.through(&EXP_NEAR), r + piece.entry_of(&ROOT_ERROR));
    let root = piece.entry_of(&ROOT);
    root.fma(excess, root).scale((n * (1.0 / 16.0)).floor())
}

#[inline(always)]
pub(crate) fn power<S: Simd, T: Float>(x: Vector<S, T>, y: Vector<S, T>) -> Vector<S, T> {
    let (exponent, limit) = (log(x.abs()).times(y), saturation::<T>());
    let size = exp(exponent);
    if !(!(x.is_ordinary() & exponent.high.abs().lt(limit))).any_true() {
        return size;
    }
    let size = size.unless(exponent.high.ge(limit), f64::INFINITY);
    let size = size.unless((-exponent.high).ge(limit), 0.0).only_if(x.abs().is_ordinary());
    let size = size.unless(x.eq(0.0) & y.gt(0.0), 0.0);
    let (whole, half) = (y.floor().eq(y), y * 0.5);
    let signed = size.unless(whole & half.floor().ne(half), size.times_sign(x));
    signed.only_if((whole | x.ge(0.0)) & y.abs().lt(f64::INFINITY))
}
