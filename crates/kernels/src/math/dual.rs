//! Series and continued fractions that carry a derivative along.
//!
//! A lane stops at its own last term, so its result does not depend on its neighbours. Where a
//! caller ignores the derivative, the compiler drops it.

use std::ops::{Add, Mul, Neg};

use fearless_simd::Simd;

use super::vector::{Doubles, Mask};

/// A lane that needs more terms than this is given up.
const MOST_TERMS: u32 = 1000;
/// A term that is this share of the sum, or less, is the last.
pub(super) const NEGLIGIBLE: f64 = f64::EPSILON / 8.0;

/// A value and its derivative in one parameter.
#[derive(Clone, Copy)]
pub(super) struct Dual<S: Simd> {
    pub(super) value: Doubles<S>,
    pub(super) slope: Doubles<S>,
}

impl<S: Simd> Dual<S> {
    #[inline(always)]
    pub(super) fn new(value: Doubles<S>, slope: f64) -> Self {
        Dual { value, slope: value.constant(slope) }
    }

    #[inline(always)]
    pub(super) fn reciprocal(self) -> Self {
        let value = 1.0 / self.value;
        Dual { value, slope: -self.slope * value * value }
    }

    /// `self * factor + term`.
    #[inline(always)]
    pub(super) fn fma(self, factor: Self, term: Self) -> Self {
        let slope = self.slope.fma(factor.value, self.value.fma(factor.slope, term.slope));
        Dual { value: self.value.fma(factor.value, term.value), slope }
    }

    /// `self` times what does not depend on the parameter.
    #[inline(always)]
    pub(super) fn times(self, factor: Doubles<S>) -> Self {
        Dual { value: self.value * factor, slope: self.slope * factor }
    }

    /// `other` where `mask` is true, and `self` elsewhere.
    #[inline(always)]
    pub(super) fn unless(self, mask: Mask<S, f64>, other: Self) -> Self {
        Dual {
            value: self.value.unless(mask, other.value),
            slope: self.slope.unless(mask, other.slope),
        }
    }

    /// The derivative of the logarithm.
    #[inline(always)]
    pub(super) fn log_slope(self) -> Doubles<S> {
        self.slope / self.value
    }
}

impl<S: Simd> Add for Dual<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Dual { value: self.value + other.value, slope: self.slope + other.slope }
    }
}

impl<S: Simd> Add<f64> for Dual<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: f64) -> Self {
        Dual { value: self.value + other, ..self }
    }
}

impl<S: Simd> Mul for Dual<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let slope = self.slope.fma(other.value, self.value * other.slope);
        Dual { value: self.value * other.value, slope }
    }
}

impl<S: Simd> Mul<f64> for Dual<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: f64) -> Self {
        self.times(self.value.constant(other))
    }
}

impl<S: Simd> Neg for Dual<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Dual { value: -self.value, slope: -self.slope }
    }
}

/// The sum, in the `active` lanes, of a series whose term `k` is the one before times `ratio(k)`.
/// With `SLOPE`, it goes on until the derivative settles too.
#[inline(always)]
pub(super) fn series<S: Simd, const SLOPE: bool>(
    mut active: Mask<S, f64>,
    first: Dual<S>,
    mut ratio: impl FnMut(f64) -> Dual<S>,
) -> Dual<S> {
    let zero = Dual::new(first.value.constant(0.0), 0.0);
    let (mut term, mut sum, mut k) = (first, first, 0);
    while active.any_true() && k < MOST_TERMS {
        k += 1;
        term = zero.unless(active, term * ratio(f64::from(k)));
        sum = sum + term;
        active = term.value.abs().gt(sum.value.abs() * NEGLIGIBLE);
        if SLOPE {
            active = active | term.slope.abs().gt(sum.slope.abs() * NEGLIGIBLE);
        }
    }
    Dual { value: sum.value.only_if(!active), ..sum }
}

/// `1 / (first + a1 / (b1 + a2 / (b2 + ...)))`, where `terms(k)` is `(ak, bk)`, by Steed's method.
#[inline(always)]
pub(super) fn continued_fraction<S: Simd, const SLOPE: bool>(
    active: Mask<S, f64>,
    first: Dual<S>,
    mut terms: impl FnMut(f64) -> (Dual<S>, Dual<S>),
) -> Dual<S> {
    let mut inverse = first.reciprocal();
    series::<S, SLOPE>(
        active,
        inverse,
        #[inline(always)]
        |k| {
            let (a, b) = terms(k);
            let carried = a * inverse;
            inverse = a.fma(inverse, b).reciprocal();
            -carried * inverse
        },
    )
}
