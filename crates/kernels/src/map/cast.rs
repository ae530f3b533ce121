//! Conversions between dtypes.

use dimwise_scalar::{DType, Kind};

use super::{Fault, Function, vectorised};
use crate::Level;
use crate::element::{Element, typed};
use crate::level::dispatch;

/// The conversion from `source` to `target`.
// The arms that convert a type to itself are never reached.
#[allow(clippy::unnecessary_cast)]
pub(super) fn function(source: DType, target: DType) -> Function {
    let same_bits = source.bytes() == target.bytes() && source.is_float() == target.is_float();
    match (source.kind(), target.kind()) {
        (_, Kind::Bool) => typed!(wrapping source, T => vectorised!(|x: T| u8::from(x != T::ZERO))),
        _ if same_bits => copy,
        (_, Kind::Float) => {
            typed!(float target, R => typed!(any source, T => vectorised!(|x: T| x as R)))
        }
        (Kind::Float, _) => typed!(float source, T => match target {
            DType::I8 | DType::U8 => vectorised!(|x: T| x.truncate_32() as u8),
            DType::I16 | DType::U16 => vectorised!(|x: T| x.truncate_32() as u16),
            DType::I32 => vectorised!(|x: T| x.truncate_32()),
            DType::U32 => vectorised!(|x: T| x.truncate_64() as u32),
            DType::I64 => vectorised!(|x: T| x.truncate_64()),
            _ => vectorised!(|x: T| {
                let half = -(i64::MIN as T);
                if x >= half { (x - half).truncate_64() ^ i64::MIN } else { x.truncate_64() }
            }),
        }),
        (Kind::Signed, _) if source.bytes() < target.bytes() => match (source, target.bytes()) {
            (DType::I8, 2) => vectorised!(|x: i8| i16::from(x)),
            (DType::I8, 4) => vectorised!(|x: i8| i32::from(x)),
            (DType::I8, _) => vectorised!(|x: i8| i64::from(x)),
            (DType::I16, 4) => vectorised!(|x: i16| i32::from(x)),
            (DType::I16, _) => vectorised!(|x: i16| i64::from(x)),
            _ => vectorised!(|x: i32| i64::from(x)),
        },
        _ => typed!(width source.bytes(), T => {
            typed!(width target.bytes(), R => vectorised!(|x: T| x as R))
        }),
    }
}

/// The identity.
fn copy(_: Level, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
    out.copy_from_slice(args[0]);
    Ok(())
}

/// Rounding toward zero that gives the least integer for NaN and for what does not fit, as NumPy
/// does on x86. Rust's saturating `as` does not vectorise.
pub(super) trait Truncate {
    fn truncate_32(self) -> i32;
    fn truncate_64(self) -> i64;
}

macro_rules! truncations {
    ($($name:ident $integer:ident)*) => {$(
        #[inline(always)]
        #[allow(unsafe_code)]
        fn $name(self) -> $integer {
            let least = $integer::MIN as Self;
            let fitting = if self.abs() < -least { self } else { least };
            // SAFETY: `fitting` is finite and within the integer's range.
            unsafe { fitting.to_int_unchecked() }
        }
    )*};
}

impl Truncate for f32 {
    truncations!(truncate_32 i32 truncate_64 i64);
}

impl Truncate for f64 {
    truncations!(truncate_32 i32 truncate_64 i64);
}
