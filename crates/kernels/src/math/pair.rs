//! Numbers carried in two floats, for the steps where one would lose the last bit.

use fearless_simd::Simd;

use super::vector::{Mask, Vector};
use crate::element::Float;

/// The unevaluated sum `high + low`.
#[derive(Clone, Copy)]
pub(super) struct Pair<S: Simd, T: Float> {
    pub(super) high: Vector<S, T>,
    pub(super) low: Vector<S, T>,
}

/// A constant as the nearest `f64` and what that lacks.
#[derive(Clone, Copy)]
pub(super) struct Constant(pub(super) f64, pub(super) f64);

impl Constant {
    /// The nearest `T`, and what that lacks.
    #[inline(always)]
    pub(super) fn parts<T: Float>(self) -> (f64, f64) {
        let high = T::narrow(self.0).widen();
        (high, (self.0 - high) + self.1)
    }
}

impl<S: Simd, T: Float> Pair<S, T> {
    #[inline(always)]
    pub(super) fn exact(high: Vector<S, T>) -> Self {
        // Adding a negative zero changes nothing, so the compiler drops it.
        Pair { high, low: high.constant(-0.0) }
    }

    /// `a + b` exactly.
    #[inline(always)]
    pub(super) fn sum(a: Vector<S, T>, b: Vector<S, T>) -> Self {
        let high = a + b;
        let from_b = high - a;
        Pair { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// `large + small` exactly, if `large` is zero or has no lesser exponent.
    #[inline(always)]
    pub(super) fn ordered_sum(large: Vector<S, T>, small: Vector<S, T>) -> Self {
        let high = large + small;
        Pair { high, low: (large - high) + small }
    }

    /// `a * b` exactly.
    #[inline(always)]
    pub(super) fn product(a: Vector<S, T>, b: Vector<S, T>) -> Self {
        let high = a * b;
        Pair { high, low: a.fma(b, -high) }
    }

    /// Adds a term that is no larger than `low` may be.
    #[inline(always)]
    pub(super) fn nudged(self, small: Vector<S, T>) -> Self {
        Pair { high: self.high, low: self.low + small }
    }

    #[inline(always)]
    pub(super) fn plus(self, other: Vector<S, T>) -> Self {
        Pair::sum(self.high, other).nudged(self.low)
    }

    #[inline(always)]
    pub(super) fn times(self, other: Vector<S, T>) -> Self {
        let product = Pair::product(self.high, other);
        Pair { high: product.high, low: self.low.fma(other, product.low) }
    }

    #[inline(always)]
    pub(super) fn plus_pair(self, other: Self) -> Self {
        self.plus(other.high).nudged(other.low)
    }

    #[inline(always)]
    pub(super) fn times_pair(self, other: Self) -> Self {
        let product = self.times(other.high);
        Pair { high: product.high, low: self.high.fma(other.low, product.low) }
    }

    #[inline(always)]
    pub(super) fn negated(self) -> Self {
        Pair { high: -self.high, low: -self.low }
    }

    /// The quotient, at the cost of one division. Both `low`s must be within rounding of zero.
    #[inline(always)]
    pub(super) fn over(self, divisor: Self) -> Self {
        let inverse = 1.0 / divisor.high;
        let high = self.high * inverse;
        let rest = (-high).fma(divisor.low, (-high).fma(divisor.high, self.high) + self.low);
        Pair { high, low: rest * inverse }
    }

    /// The square root. Zero gives NaN.
    #[inline(always)]
    pub(super) fn sqrt(self) -> Self {
        let square = self.normalised();
        let high = square.high.sqrt();
        Pair { high, low: ((-high).fma(high, square.high) + square.low) / (high + high) }
    }

    /// The same sum, with `low` within rounding of zero.
    #[inline(always)]
    pub(super) fn normalised(self) -> Self {
        Pair::ordered_sum(self.high, self.low)
    }

    /// `other` where `mask` is true, and `self` elsewhere.
    #[inline(always)]
    pub(super) fn unless(self, mask: Mask<S, T>, other: Self) -> Self {
        Pair { high: self.high.unless(mask, other.high), low: self.low.unless(mask, other.low) }
    }

    #[inline(always)]
    pub(super) fn rounded(self) -> Vector<S, T> {
        self.high + self.low
    }
}
