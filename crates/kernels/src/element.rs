//! The Rust types of elements, and the way from a dtype to its type.

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, SimdElement, SimdFloat, SimdFloatElement};

/// The elements in `bytes`. An empty buffer may have any address.
#[inline(always)]
pub(crate) fn cast<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// As [`cast`], for writing.
#[inline(always)]
pub(crate) fn cast_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

/// The position `count` strides on from `offset`. One before the buffer wraps to a huge number,
/// which the bounds check at its use refuses.
#[inline(always)]
pub(crate) fn step(offset: usize, count: usize, stride: isize) -> usize {
    offset.wrapping_add(count.wrapping_mul(stride as usize))
}

/// An integer or a float, with NumPy's arithmetic.
pub(crate) trait Element: Pod + SimdElement + Send + Sync {
    /// A register of these.
    type Register<S: Simd>: SimdBase<S, Element = Self, ByteVector = S::u8s>;
    const FLOAT: bool;
    const ZERO: Self;
    const ONE: Self;
    const LEAST: Self;
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    fn is_nan(self) -> bool;

    /// `a * b + c` in each lane, fused where the level can.
    fn multiply_add<S: Simd>(
        a: Self::Register<S>,
        b: Self::Register<S>,
        c: Self::Register<S>,
    ) -> Self::Register<S>;

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn sign(self) -> Self {
        let (above, below) = (self > Self::ZERO, self < Self::ZERO);
        let unit = if below { Self::ONE.negated() } else { Self::ZERO };
        let unit = if above { Self::ONE } else { unit };
        if self.is_nan() { self } else { unit }
    }
}

macro_rules! integers {
    ($($type:ident $register:ident)*) => {$(
        impl Element for $type {
            type Register<S: Simd> = S::$register;
            const FLOAT: bool = false;
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn negated(self) -> Self { self.wrapping_neg() }
            #[inline(always)]
            fn magnitude(self) -> Self { self.abs_diff(0) as Self }
            #[inline(always)]
            fn is_nan(self) -> bool { false }
            #[inline(always)]
            fn multiply_add<S: Simd>(a: S::$register, b: S::$register, c: S::$register) -> S::$register {
                a * b + c
            }
        }
    )*};
}
integers!(i8 i8s i16 i16s i32 i32s i64 i64s u8 u8s u16 u16s u32 u32s u64 u64s);

macro_rules! floats {
    ($($type:ident $register:ident)*) => {$(
        impl Element for $type {
            type Register<S: Simd> = S::$register;
            const FLOAT: bool = true;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LEAST: Self = Self::NEG_INFINITY;
            const GREATEST: Self = Self::INFINITY;

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self - other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
            #[inline(always)]
            fn negated(self) -> Self { -self }
            #[inline(always)]
            fn magnitude(self) -> Self { self.abs() }
            #[inline(always)]
            fn is_nan(self) -> bool { self.is_nan() }
            #[inline(always)]
            fn multiply_add<S: Simd>(a: S::$register, b: S::$register, c: S::$register) -> S::$register {
                a.mul_add(b, c)
            }
        }

        impl Float for $type {
            type Floats<S: Simd> = S::$register;
            const DOUBLE: bool = size_of::<$type>() == 8;
            const EPSILON: f64 = $type::EPSILON as f64;

            #[inline(always)]
            fn narrow(value: f64) -> Self { value as Self }
            #[inline(always)]
            fn widen(self) -> f64 { self.into() }
            #[inline(always)]
            fn fused(self, factor: Self, term: Self) -> Self { self.mul_add(factor, term) }
        }
    )*};
}
floats!(f32 f32s f64 f64s);

/// `f32` or `f64`.
pub(crate) trait Float: Element + SimdFloatElement {
    /// [`Element::Register`], known to hold floats.
    type Floats<S: Simd>: SimdFloat<S, Element = Self, ByteVector = S::u8s>;
    const DOUBLE: bool;
    const EPSILON: f64;

    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
    /// `self * factor + term`, rounded once. It is slow at the baseline.
    fn fused(self, factor: Self, term: Self) -> Self;
}

/// Evaluates `$body` with `$T` naming the Rust type of `$dtype`. The first word says which dtypes
/// can occur, and which share code:
///
/// - `any`: all, with booleans as `u8`.
/// - `wrapping`: all, with integers as the unsigned type of their width.
/// - `integer`, `float`: those kinds alone.
/// - `width`: takes a width in bytes for a dtype, and gives that unsigned type.
macro_rules! typed {
    (@arms $value:expr, $T:ident => $body:expr; $($pattern:pat => $type:ty),*) => {{
        #[allow(unused_imports)]
        use dimwise_scalar::DType::*;
        match $value {
            $($pattern => { type $T = $type; $body })*
            #[allow(unreachable_patterns)]
            other => panic!("no kernel of this kind for elements of {other:?}"),
        }
    }};
    (any $dtype:expr, $T:ident => $body:expr) => {
        typed!(@arms $dtype, $T => $body; I8 => i8, I16 => i16, I32 => i32, I64 => i64,
            Bool | U8 => u8, U16 => u16, U32 => u32, U64 => u64, F32 => f32, F64 => f64)
    };
    (wrapping $dtype:expr, $T:ident => $body:expr) => {
        typed!(@arms $dtype, $T => $body; Bool | I8 | U8 => u8, I16 | U16 => u16,
            I32 | U32 => u32, I64 | U64 => u64, F32 => f32, F64 => f64)
    };
    (integer $dtype:expr, $T:ident => $body:expr) => {
        typed!(@arms $dtype, $T => $body; I8 => i8, I16 => i16, I32 => i32, I64 => i64,
            U8 => u8, U16 => u16, U32 => u32, U64 => u64)
    };
    (float $dtype:expr, $T:ident => $body:expr) => {
        typed!(@arms $dtype, $T => $body; F32 => f32, F64 => f64)
    };
    (width $width:expr, $T:ident => $body:expr) => {
        typed!(@arms $width, $T => $body; 1 => u8, 2 => u16, 4 => u32, 8 => u64)
    };
}
pub(crate) use typed;
