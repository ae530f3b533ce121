//! NumPy's floor division, and the integer power.

use super::cast::Truncate;
use super::{Fault, lanewise};
use crate::Level;
use crate::element::{Element, Float, cast};
use crate::level::dispatch;

/// Division with a whole quotient. An integer divisor of zero gives zero.
pub(super) trait Division: Element {
    /// The quotient rounded down, and the remainder with the sign of `divisor`.
    fn floor_divmod(self, divisor: Self) -> (Self, Self);
}

/// An integer that can be divided as a float, since no level divides integers in registers.
pub(super) trait Integer: Division {
    /// Zero if `f64` holds this with a bit to spare.
    fn excess(self) -> u64;
    /// [`Division::floor_divmod`] for operands with no excess.
    fn floor_divmod_as_floats(self, divisor: Self) -> (Self, Self);
}

macro_rules! integers {
    ($($type:ident)*) => {$(
        impl Division for $type {
            #[inline(always)]
            fn floor_divmod(self, divisor: Self) -> (Self, Self) {
                if divisor == 0 {
                    return (0, 0);
                }
                let (quotient, rest) = (self.wrapping_div(divisor), self.wrapping_rem(divisor));
                let overshot = Self::from((rest != 0) & ((rest ^ divisor) < Self::ZERO));
                (quotient - overshot, rest + overshot * divisor) } }

        impl Integer for $type {
            #[inline(always)]
            fn excess(self) -> u64 {
                self.abs_diff(0) as u64 >> 52
            }

            #[inline(always)]
            fn floor_divmod_as_floats(self, divisor: Self) -> (Self, Self) {
                let floor = (self as f64 / divisor as f64).floor();
                let narrow = Self::MAX as u64 <= i32::MAX as u64;
                let quotient = if narrow { floor.truncate_32() as Self } else { floor.truncate_64() as Self };
                if divisor == 0 { (0, 0) } else { (quotient, self.minus(quotient.times(divisor))) }
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 u8 u16 u32 u64);

macro_rules! floats {
    ($($type:ident)*) => {$(
        impl Division for $type {
            #[inline(always)]
            fn floor_divmod(self, divisor: Self) -> (Self, Self) {
                let mut rest = self % divisor;
                if divisor == 0.0 {
                    return (self / divisor, rest);
                }
                let mut quotient = (self - rest) / divisor;
                if rest == 0.0 {
                    rest = rest.copysign(divisor);
                } else if (rest < 0.0) != (divisor < 0.0) {
                    rest += divisor;
                    quotient -= 1.0;
                }
                if quotient == 0.0 {
                    return (quotient.copysign(self / divisor), rest);
                }
                // The quotient is whole but for rounding.
                let floor = quotient.floor();
                (if quotient - floor > 0.5 { floor + 1.0 } else { floor }, rest)
            }
        }
    )*};
}
floats!(f32 f64);

/// The kernel of `floor_divide` on integers, or of `remainder` if `REST`.
pub(super) fn divide_integers<T: Integer, const REST: bool>(
    level: Level,
    args: &[&[u8]],
    out: &mut [u8],
) -> Result<(), Fault> {
    let pick = |(quotient, rest)| if REST { rest } else { quotient };
    let done = dispatch!(level, _ => {
        let mut excess = 0;
        for (a, b) in cast::<T>(args[0]).iter().zip(cast::<T>(args[1])) {
            excess |= a.excess() | b.excess();
        }
        if excess == 0 {
            lanewise!(args, out, |a: T, b: T| pick(a.floor_divmod_as_floats(b)));
        }
        excess == 0
    }, else false);
    if !done {
        lanewise!(args, out, |a: T, b: T| pick(a.floor_divmod(b)));
    }
    Ok(())
}

/// `floor_divide` of floats, or `remainder` if `REST`, with the roundings of `T`.
pub(super) fn divide_floats<T: Float + Division, const REST: bool>(a: f64, b: f64) -> f64 {
    let (quotient, rest) = T::narrow(a).floor_divmod(T::narrow(b));
    if REST { rest } else { quotient }.widen()
}

/// `base` to the power `exponent`, wrapping.
#[inline(always)]
pub(super) fn integer_power<T: Element>(mut base: T, mut exponent: u64) -> T {
    let mut power = T::ONE;
    while exponent != 0 {
        if exponent & 1 == 1 {
            power = power.times(base);
        }
        base = base.times(base);
        exponent >>= 1;
    }
    power
}
