//! NumPy's three divisions, and the integer power.

use crate::element::Element;

/// Division with a whole quotient. An integer divisor of zero gives zero.
pub(super) trait Division: Element {
    /// The remainder with the sign of `self`.
    fn fmod(self, divisor: Self) -> Self;
    /// The quotient rounded down, and the remainder with the sign of `divisor`.
    fn floor_divmod(self, divisor: Self) -> (Self, Self);
}

macro_rules! integers {
    ($($type:ident)*) => {$(
        impl Division for $type {
            #[inline(always)]
            fn fmod(self, divisor: Self) -> Self {
                self.checked_rem(divisor).unwrap_or(0)
            }

            #[inline(always)]
            fn floor_divmod(self, divisor: Self) -> (Self, Self) {
                if divisor == 0 {
                    return (0, 0);
                }
                let (quotient, rest) = (self.wrapping_div(divisor), self.wrapping_rem(divisor));
                let overshot = Self::from((rest != 0) & ((rest ^ divisor) < Self::ZERO));
                (quotient - overshot, rest + overshot * divisor)
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 u8 u16 u32 u64);

macro_rules! floats {
    ($($type:ident)*) => {$(
        impl Division for $type {
            #[inline(always)]
            fn fmod(self, divisor: Self) -> Self {
                self % divisor
            }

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
