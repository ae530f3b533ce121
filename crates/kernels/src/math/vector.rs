//! Floats in registers with the notation of scalars, so that one formula serves every level and
//! both precisions.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

use super::exponential::saturation;
use crate::element::Float;
use crate::simd::{self, load_or, store};

/// The registers in a [`Vector`].
const WIDTH: usize = 4;

/// Several registers of `T`. A formula is one long chain of dependent steps, and the other chains beside
/// it fill the gaps. Where a method takes an operand, that may be a constant.
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd, T: Float>([T::Floats<S>; WIDTH]);

/// A [`Vector`] of `f64`.
pub(super) type Doubles<S> = Vector<S, f64>;

/// A truth value for each lane of a [`Vector`].
#[derive(Clone, Copy)]
pub(crate) struct Mask<S: Simd, T: Float>([<T::Floats<S> as SimdBase<S>>::Mask; WIDTH]);

/// The array of `$body` for each register `$i`.
macro_rules! each {
    ($i:ident => $body:expr) => {
        each!($i => $body; 0 1 2 3)
    };
    ($i:ident => $body:expr; $($number:literal)*) => {
        [$({
            let $i = $number;
            $body
        }),*]
    };
}

/// The coefficients of one approximation, for each precision.
pub(super) struct Polynomial<const SINGLE: usize, const DOUBLE: usize> {
    pub(super) single: [f64; SINGLE],
    pub(super) double: [f64; DOUBLE],
}

impl<const SINGLE: usize, const DOUBLE: usize> Polynomial<SINGLE, DOUBLE> {
    /// The value at one number.
    pub(super) fn at(&self, x: f64) -> f64 {
        self.double.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
    }
}

/// Sixteen numbers, for each precision.
pub(super) struct Lookup {
    pub(super) single: [f32; 16],
    pub(super) double: [f64; 16],
}

/// A [`Vector`], or a constant for every lane of one.
pub(crate) trait Operand<S: Simd, T: Float>: Copy {
    fn beside(self, other: Vector<S, T>) -> [T::Floats<S>; WIDTH];
}

impl<S: Simd, T: Float> Operand<S, T> for Vector<S, T> {
    #[inline(always)]
    fn beside(self, _: Self) -> [T::Floats<S>; WIDTH] {
        self.0
    }
}

impl<S: Simd, T: Float> Operand<S, T> for f64 {
    #[inline(always)]
    fn beside(self, other: Vector<S, T>) -> [T::Floats<S>; WIDTH] {
        [SimdBase::splat(other.0[0].token(), T::narrow(self)); WIDTH]
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident)*) => {$(
        impl<S: Simd, T: Float, O: Operand<S, T>> $trait<O> for Vector<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: O) -> Self {
                let other = other.beside(self);
                Vector(each!(i => self.0[i].$method(other[i])))
            }
        }

        impl<S: Simd, T: Float> $trait<Vector<S, T>> for f64 {
            type Output = Vector<S, T>;

            #[inline(always)]
            fn $method(self, other: Vector<S, T>) -> Vector<S, T> {
                other.constant(self).$method(other)
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div);

impl<S: Simd, T: Float> Neg for Vector<S, T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Vector(each!(i => -self.0[i]))
    }
}

macro_rules! logic {
    ($($trait:ident $method:ident)*) => {$(
        impl<S: Simd, T: Float> $trait for Mask<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Mask(each!(i => self.0[i].$method(other.0[i])))
            }
        }
    )*};
}
logic!(BitAnd bitand BitOr bitor);

impl<S: Simd, T: Float> Not for Mask<S, T> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Mask(each!(i => !self.0[i]))
    }
}

impl<S: Simd, T: Float> Mask<S, T> {
    #[inline(always)]
    pub(crate) fn any_true(self) -> bool {
        ((self.0[0] | self.0[1]) | (self.0[2] | self.0[3])).any_true()
    }
}

macro_rules! comparisons {
    ($($name:ident $method:ident)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self, other: impl Operand<S, T>) -> Mask<S, T> {
            let other = other.beside(self);
            Mask(each!(i => self.0[i].$method(other[i])))
        }
    )*};
}

macro_rules! on_bits {
    ($($name:ident $operator:tt)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self, other: impl Operand<S, T>) -> Self {
            let other = other.beside(self);
            Vector(each!(i => SimdFloat::from_bits(self.0[i].to_bits() $operator other[i].to_bits())))
        }
    )*};
}

macro_rules! unary {
    ($($name:ident)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self) -> Self {
            Vector(each!(i => self.0[i].$name()))
        }
    )*};
}

impl<S: Simd, T: Float> Vector<S, T> {
    pub(crate) const LEN: usize = WIDTH * T::Floats::<S>::LEN;
    /// Two to the power of the fraction's width: from here up, floats are whole.
    const WHOLE: f64 = 1.0 / T::EPSILON;
    const FRACTION_BITS: u32 = if T::DOUBLE { 52 } else { 23 };
    const BIAS: f64 = by_precision::<T>(127.0, 1023.0);

    comparisons!(lt simd_lt gt simd_gt ge simd_ge eq simd_eq ne simd_ne);
    on_bits!(and_bits & or_bits | xor_bits ^ add_bits + sub_bits -);
    unary!(abs sqrt floor);

    /// The first lanes of `from`. What it lacks is a half, which few formulas give up on.
    #[inline(always)]
    pub(crate) fn load(simd: S, from: &[T]) -> Self {
        let lanes = Self::LEN / WIDTH;
        if let Some(whole) = from.get(..Self::LEN) {
            return Vector(each!(i => SimdBase::from_slice(simd, &whole[i * lanes..][..lanes])));
        }
        let padding = SimdBase::splat(simd, T::narrow(0.5));
        Vector(
            each!(i => if from.len() > i * lanes { load_or(simd, &from[i * lanes..], padding) } else { padding }),
        )
    }

    /// Writes as many of the first lanes as `to` has room for.
    #[inline(always)]
    pub(crate) fn store(self, to: &mut [T]) {
        let lanes = Self::LEN / WIDTH;
        if let Some(whole) = to.get_mut(..Self::LEN) {
            each!(i => self.0[i].store_slice(&mut whole[i * lanes..][..lanes]));
            return;
        }
        each!(i => if to.len() > i * lanes { store(self.0[i], &mut to[i * lanes..]) });
    }

    /// The lanes of `self` and `other` in turn.
    #[inline(always)]
    pub(crate) fn interleave(self, other: Self) -> [Self; 2] {
        let [a, b, c, d] = each!(i => self.0[i].interleave(other.0[i]));
        [Vector([a.0, a.1, b.0, b.1]), Vector([c.0, c.1, d.0, d.1])]
    }

    #[inline(always)]
    pub(crate) fn shift_right(self, bits: u32) -> Self {
        Vector(each!(i => SimdFloat::from_bits(self.0[i].to_bits() >> bits)))
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        Vector(each!(i => SimdFloat::from_bits(self.0[i].to_bits() << bits)))
    }

    /// A float whose sign bit is bit number `bit` of `self`.
    #[inline(always)]
    pub(crate) fn bit_as_sign(self, bit: u32) -> Self {
        self.shift_left(8 * size_of::<T>() as u32 - 1 - bit)
    }

    /// Where the lowest bit is set.
    #[inline(always)]
    pub(crate) fn is_odd(self) -> Mask<S, T> {
        self.bit_as_sign(0).or_bits(1.0).lt(0.0)
    }

    /// `value` in every lane.
    #[inline(always)]
    pub(crate) fn constant(self, value: f64) -> Self {
        Vector(value.beside(self))
    }

    /// `self * factor + term`, rounded once.
    #[inline(always)]
    pub(crate) fn fma(self, factor: impl Operand<S, T>, term: impl Operand<S, T>) -> Self {
        let (factor, term) = (factor.beside(self), term.beside(self));
        if const { simd::has_fma::<S>() } {
            self.fused(factor, term)
        } else {
            self.emulated_fma(factor, term)
        }
    }

    #[inline(always)]
    fn fused(self, factor: [T::Floats<S>; WIDTH], term: [T::Floats<S>; WIDTH]) -> Self {
        Vector(each!(i => self.0[i].mul_add_precise(factor[i], term[i])))
    }

    /// It takes hundreds of instructions, and a copy at each use would take minutes to compile.
    #[inline(never)]
    fn emulated_fma(self, factor: [T::Floats<S>; WIDTH], term: [T::Floats<S>; WIDTH]) -> Self {
        self.fused(factor, term)
    }

    /// `self`, negated where the sign bit of `other` is set.
    #[inline(always)]
    pub(crate) fn times_sign(self, other: Self) -> Self {
        self.xor_bits(other.and_bits(-0.0))
    }

    /// `other` where `mask` is true, and `self` elsewhere.
    #[inline(always)]
    pub(crate) fn unless(self, mask: Mask<S, T>, other: impl Operand<S, T>) -> Self {
        let other = other.beside(self);
        Vector(each!(i => mask.0[i].select(other[i], self.0[i])))
    }

    /// Gives up on the lanes where `mask` is false, which leaves them to the scalar function.
    #[inline(always)]
    pub(crate) fn only_if(self, mask: Mask<S, T>) -> Self {
        self.constant(f64::NAN).unless(mask, self)
    }

    /// The lesser of the two, or NaN if `self` is.
    #[inline(always)]
    pub(crate) fn at_most(self, limit: impl Operand<S, T>) -> Self {
        self.unless(self.gt(limit), limit)
    }

    /// The greater of the two, or NaN if `self` is.
    #[inline(always)]
    pub(crate) fn at_least(self, limit: impl Operand<S, T>) -> Self {
        self.unless(self.lt(limit), limit)
    }

    /// The whole number nearest `self * factor`, and a float whose low bits are that integer.
    #[inline(always)]
    pub(crate) fn nearest_multiple(self, factor: f64) -> (Self, Self) {
        let shifted = self.fma(factor, 1.5 * Self::WHOLE);
        (shifted - 1.5 * Self::WHOLE, shifted)
    }

    /// Two to the power `self`, which is whole and within the normal exponents.
    #[inline(always)]
    pub(crate) fn power_of_two(self) -> Self {
        (self + (Self::WHOLE + Self::BIAS)).shift_left(Self::FRACTION_BITS)
    }

    /// `self`, which is near 1, times two to the whole power `n`. The result may overflow or be
    /// subnormal.
    #[inline(always)]
    pub(crate) fn scale(self, n: Self) -> Self {
        if let Some(scaled) = self.scale_at_once(n) {
            return scaled;
        }
        // The low bits are the sum of two biased exponents, each of which is in range.
        let both = n + (Self::WHOLE + 2.0 * Self::BIAS);
        let first = both.shift_right(1).shift_left(Self::FRACTION_BITS);
        self * first * both.shift_left(Self::FRACTION_BITS).sub_bits(first)
    }

    /// As [`Vector::scale`], for an `n` from 0 down to that of the [`saturation`].
    #[inline(always)]
    pub(super) fn scale_down(self, n: Self) -> Self {
        if let Some(scaled) = self.scale_at_once(n) {
            return scaled;
        }
        const LIFT: f64 = 64.0;
        const { assert!(saturation::<T>() * std::f64::consts::LOG2_E + 2.0 < Self::BIAS + LIFT) };
        let lifted = (n + (Self::WHOLE + Self::BIAS + LIFT)).shift_left(Self::FRACTION_BITS);
        self * lifted * const { 1.0 / (1u128 << LIFT as u32) as f64 }
    }

    #[inline(always)]
    fn scale_at_once(self, n: Self) -> Option<Self> {
        let [a, b, c, d] = each!(i => simd::scale::<S, T>(self.0[i], n.0[i]));
        Some(Vector([a?, b?, c?, d?]))
    }

    /// True if a lane is NaN, and seldom otherwise.
    #[inline(always)]
    pub(super) fn may_hold_nan(self) -> bool {
        let sum = (self.0[0] + self.0[1]) + (self.0[2] + self.0[3]);
        sum.simd_ne(sum).any_true()
    }

    /// The entry of `table` that the low four bits of each lane name. `T` is `f32`.
    #[inline(always)]
    pub(crate) fn look_up(self, table: &[f32; 16]) -> Self {
        Vector(each!(i => Bytes::from_bytes(simd::look_up::<S>(table, self.0[i].to_bytes()))))
    }

    /// As [`Vector::look_up`], in either precision.
    #[inline(always)]
    pub(super) fn entry_of(self, table: &Lookup) -> Self {
        if !T::DOUBLE {
            return self.look_up(&table.single);
        }
        Vector(
            each!(i => Bytes::from_bytes(simd::look_up_doubles::<S>(&table.double, self.0[i].to_bytes()))),
        )
    }

    /// Writes a positive normal number as `m * 2^e`, with `m` from √½ to √2. Gives `(m, e)`.
    #[inline(always)]
    pub(crate) fn split_exponent(self) -> (Self, Self) {
        let (mantissa, exponent, _) = self.split_from(std::f64::consts::FRAC_1_SQRT_2);
        (mantissa, exponent)
    }

    /// As [`Vector::split_exponent`], with `m` from `least` to twice that. The low four bits of the
    /// third result tell which sixteenth of those floats `m` is in.
    #[inline(always)]
    pub(super) fn split_from(self, least: f64) -> (Self, Self, Self) {
        let shifted = self.add_bits(self.constant(1.0).sub_bits(least));
        let mantissa = self.sub_bits(shifted.and_bits(f64::INFINITY)).add_bits(1.0);
        let biased = shifted.shift_right(Self::FRACTION_BITS).or_bits(Self::WHOLE);
        (
            mantissa,
            biased - (Self::WHOLE + Self::BIAS),
            shifted.shift_right(Self::FRACTION_BITS - 4),
        )
    }

    /// Where `self` is positive, normal and finite.
    #[inline(always)]
    pub(crate) fn is_ordinary(self) -> Mask<S, T> {
        let least = by_precision::<T>(f32::MIN_POSITIVE as f64, f64::MIN_POSITIVE);
        self.ge(least) & self.lt(f64::INFINITY)
    }

    /// Where `self` is strictly between the bounds.
    #[inline(always)]
    pub(crate) fn is_between(self, low: f64, high: f64) -> Mask<S, T> {
        self.gt(low) & self.lt(high)
    }

    /// The value of `polynomial` at `self`.
    #[inline(always)]
    pub(super) fn through<const A: usize, const B: usize>(self, of: &Polynomial<A, B>) -> Self {
        if T::DOUBLE { self.horner(&of.double) } else { self.horner(&of.single) }
    }

    /// Two interleaved chains halve the latency. The constant term comes last, for accuracy.
    #[inline(always)]
    fn horner<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        let square = self * self;
        let mut chains = [self.constant(coefficients[N - 1]), self.constant(coefficients[N - 2])];
        let mut degree = N - 3;
        while degree > 0 {
            chains = [chains[1], chains[0].fma(square, coefficients[degree])];
            degree -= 1;
        }
        chains[0].fma(self, chains[1]).fma(self, coefficients[0])
    }
}

/// The first value for `f32`, the second for `f64`.
pub(super) const fn by_precision<T: Float>(single: f64, double: f64) -> f64 {
    if T::DOUBLE { double } else { single }
}
