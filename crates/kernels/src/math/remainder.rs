//! NumPy's three divisions of floats, step for step as in `map::division`.

use fearless_simd::Simd;

use super::vector::{Mask, Vector};
use crate::element::Float;

#[inline(always)]
pub(crate) fn fmod<S: Simd, T: Float>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
    // The quotient may round up to a whole number, one too many. Either remainder is exact.
    let quotient = (a.abs() / b.abs()).floor();
    let rest = (-quotient).fma(b.abs(), a.abs());
    rest.unless(rest.lt(0.0), rest + b.abs()).times_sign(a).only_if(quotient.lt(0.5 / T::EPSILON))
}

/// Where truncating division, which left `rest`, went past the floor.
#[inline(always)]
fn overshot<S: Simd, T: Float>(rest: Vector<S, T>, b: Vector<S, T>) -> Mask<S, T> {
    rest.times_sign(b).lt(0.0)
}

#[inline(always)]
pub(crate) fn remainder<S: Simd, T: Float>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
    let rest = fmod(a, b);
    rest.unless(overshot(rest, b), rest + b).abs().times_sign(b)
}

#[inline(always)]
pub(crate) fn floor_divide<S: Simd, T: Float>(a: Vector<S, T>, b: Vector<S, T>) -> Vector<S, T> {
    let rest = fmod(a, b);
    let quotient = (a - rest) / b;
    let quotient = quotient.unless(overshot(rest, b), quotient - 1.0);
    let floor = quotient.floor();
    floor.unless((quotient - floor).gt(0.5), floor + 1.0).abs().times_sign(a.xor_bits(b))
}
