//! One row for each scalar op.

use dimwise_scalar::{DType, Kind, ScalarOp};

use super::division::{Division, integer_power};
use super::{Fault, Function, cast, lanewise, serial, vectorised};
use crate::Level;
use crate::element::{self, Element, typed};
use crate::level::dispatch;
use crate::math::{self, scalar};

/// The row of a function that is computed in `f64`, one lane at a time.
macro_rules! scalar_math {
    ($dtype:ident, $scalar:expr) => {
        typed!(float $dtype, T => |_, args, out| math::serial::<T, _>($scalar, args, out))
    };
}

/// The code of `op` for a `dtype` in its domain.
pub(super) fn function(op: ScalarOp, dtype: DType) -> Function {
    use ScalarOp::*;
    let (width, kind) = (dtype.bytes(), dtype.kind());
    match op {
        Add if kind == Kind::Bool => function(BitwiseOr, dtype),
        Add => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| a.plus(b))),
        Subtract => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| a.minus(b))),
        Multiply => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| a.times(b))),
        Divide => typed!(float dtype, T => vectorised!(|a: T, b: T| a / b)),
        FloorDivide => typed!(any dtype, T => serial!(|a: T, b: T| a.floor_divmod(b).0)),
        Remainder => typed!(any dtype, T => serial!(|a: T, b: T| a.floor_divmod(b).1)),
        Fmod => typed!(any dtype, T => serial!(|a: T, b: T| a.fmod(b))),
        Power if kind == Kind::Float => scalar_math!(dtype, |[a, b]| libm::pow(a, b)),
        Power => typed!(integer dtype, T => |_, args, out| {
            lanewise!(args, out, |a: T, b: T| integer_power(a, i128::from(b) as u64));
            first_fault(element::cast::<T>(args[1]).iter().map(|&b| i128::from(b) < 0))
        }),
        Negative => typed!(wrapping dtype, T => vectorised!(|x: T| x.negated())),
        Abs => typed!(any dtype, T => vectorised!(|x: T| x.magnitude())),
        Sign => typed!(any dtype, T => vectorised!(|x: T| x.sign())),
        Reciprocal if kind == Kind::Float => typed!(float dtype, T => vectorised!(|x: T| 1.0 / x)),
        Reciprocal => {
            typed!(integer dtype, T => serial!(|x: T| if x.magnitude() == 1 { x } else { 0 }))
        }
        Maximum => typed!(any dtype, T => vectorised!(|a: T, b: T| a.greater(b))),
        Minimum => typed!(any dtype, T => vectorised!(|a: T, b: T| a.lesser(b))),

        Equal => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| u8::from(a == b))),
        NotEqual => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| u8::from(a != b))),
        Less => typed!(any dtype, T => less::<T>),
        LessEqual => typed!(any dtype, T => less_equal::<T>),
        Greater => typed!(any dtype, T => |level, x, out| less::<T>(level, &[x[1], x[0]], out)),
        GreaterEqual => {
            typed!(any dtype, T => |level, x, out| less_equal::<T>(level, &[x[1], x[0]], out))
        }
        IsNan => typed!(float dtype, T => vectorised!(|x: T| u8::from(x.is_nan()))),
        IsInf => typed!(float dtype, T => vectorised!(|x: T| u8::from(x.is_infinite()))),
        IsFinite => typed!(float dtype, T => vectorised!(|x: T| u8::from(x.is_finite()))),
        SignBit => typed!(float dtype, T => vectorised!(|x: T| u8::from(x.is_sign_negative()))),
        Where => typed!(width width, T => vectorised!(|condition: u8, a: T, b: T| {
            // A plain `if` becomes a choice of address, and so a gather.
            b ^ ((a ^ b) & T::from(condition != 0).wrapping_neg())
        })),

        BitwiseAnd => typed!(width width, T => vectorised!(|a: T, b: T| a & b)),
        BitwiseOr => typed!(width width, T => vectorised!(|a: T, b: T| a | b)),
        BitwiseXor => typed!(width width, T => vectorised!(|a: T, b: T| a ^ b)),
        Invert if kind == Kind::Bool => vectorised!(|x: u8| x ^ 1),
        Invert => typed!(width width, T => vectorised!(|x: T| !x)),
        LeftShift => typed!(width width, T => {
            vectorised!(|a: T, b: T| if b < T::BITS as T { a << b } else { 0 })
        }),
        RightShift => typed!(integer dtype, T => vectorised!(|a: T, b: T| {
            if (0..T::BITS as T).contains(&b) { a >> b } else { a >> (T::BITS - 1) >> 1 }
        })),

        Floor => typed!(float dtype, T => vectorised!(|x: T| x.floor())),
        Ceil => typed!(float dtype, T => vectorised!(|x: T| x.ceil())),
        Trunc => typed!(float dtype, T => vectorised!(|x: T| x.trunc())),
        Rint => typed!(float dtype, T => vectorised!(|x: T| x.round_ties_even())),
        CopySign => typed!(float dtype, T => vectorised!(|a: T, b: T| a.copysign(b))),
        NextAfter => {
            typed!(float dtype, T => serial!(|a: T, b: T| libm::Libm::<T>::nextafter(a, b)))
        }
        Sqrt => typed!(float dtype, T => vectorised!(|x: T| x.sqrt())),

        Cbrt => scalar_math!(dtype, |[x]| libm::cbrt(x)),
        Hypot => scalar_math!(dtype, |[a, b]| libm::hypot(a, b)),
        Exp => scalar_math!(dtype, |[x]| libm::exp(x)),
        Exp2 => scalar_math!(dtype, |[x]| libm::exp2(x)),
        Expm1 => scalar_math!(dtype, |[x]| libm::expm1(x)),
        Log => scalar_math!(dtype, |[x]| libm::log(x)),
        Log2 => scalar_math!(dtype, |[x]| libm::log2(x)),
        Log10 => scalar_math!(dtype, |[x]| libm::log10(x)),
        Log1p => scalar_math!(dtype, |[x]| libm::log1p(x)),
        LogAddExp => scalar_math!(dtype, |[a, b]| scalar::logaddexp(a, b)),
        Sin => scalar_math!(dtype, |[x]| libm::sin(x)),
        Cos => scalar_math!(dtype, |[x]| libm::cos(x)),
        Tan => scalar_math!(dtype, |[x]| libm::tan(x)),
        Arcsin => scalar_math!(dtype, |[x]| libm::asin(x)),
        Arccos => scalar_math!(dtype, |[x]| libm::acos(x)),
        Arctan => scalar_math!(dtype, |[x]| libm::atan(x)),
        Arctan2 => scalar_math!(dtype, |[y, x]| libm::atan2(y, x)),
        Sinh => scalar_math!(dtype, |[x]| libm::sinh(x)),
        Cosh => scalar_math!(dtype, |[x]| libm::cosh(x)),
        Tanh => scalar_math!(dtype, |[x]| libm::tanh(x)),
        Arcsinh => scalar_math!(dtype, |[x]| libm::asinh(x)),
        Arccosh => scalar_math!(dtype, |[x]| scalar::arccosh(x)),
        Arctanh => scalar_math!(dtype, |[x]| libm::atanh(x)),

        Erf => scalar_math!(dtype, |[x]| libm::erf(x)),
        Erfc => scalar_math!(dtype, |[x]| libm::erfc(x)),
        Erfcx => scalar_math!(dtype, |[x]| xsf::erfcx(x)),
        Ndtr => scalar_math!(dtype, |[x]| xsf::ndtr(x)),
        LogNdtr => scalar_math!(dtype, |[x]| xsf::log_ndtr(x)),
        Ndtri => scalar_math!(dtype, |[x]| xsf::ndtri(x)),
        GammaLn => scalar_math!(dtype, |[x]| scalar::gammaln(x)),
        Digamma => scalar_math!(dtype, |[x]| xsf::digamma(x)),
        BetaLn => scalar_math!(dtype, |[a, b]| xsf::betaln(a, b)),
        Expit => scalar_math!(dtype, |[x]| scalar::expit(x)),
        Logit => scalar_math!(dtype, |[x]| xsf::logit(x)),
        Softplus => scalar_math!(dtype, |[x]| scalar::logaddexp(x, 0.0)),
        XLogY => scalar_math!(dtype, |[x, y]| scalar::scaled(x, y, libm::log)),
        XLog1pY => scalar_math!(dtype, |[x, y]| scalar::scaled(x, y, libm::log1p)),

        WrapIndex => wrap_index,
        Cast(target) => cast::function(dtype, target),
    }
}

/// The code of `a * b + c` for a float `dtype`.
pub(super) fn multiply_add(dtype: DType) -> Function {
    typed!(float dtype, T => vectorised!(|a: T, b: T, c: T| a * b + c))
}

#[inline(never)]
fn less<T: Element>(level: Level, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
    vectorised!(|a: T, b: T| u8::from(a < b))(level, args, out)
}

#[inline(never)]
fn less_equal<T: Element>(level: Level, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
    vectorised!(|a: T, b: T| u8::from(a <= b))(level, args, out)
}

fn wrap_index(level: Level, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
    let signs = dispatch!(level, _ => {
        let mut signs = 0;
        lanewise!(args, out, |index: i64, len: i64| {
            let wrapped = index.wrapping_add(len & (index >> 63));
            signs |= wrapped | !wrapped.wrapping_sub(len);
            wrapped
        });
        signs
    });
    if signs >= 0 {
        return Ok(());
    }
    let lanes = element::cast::<i64>(out).iter().zip(element::cast::<i64>(args[1]));
    first_fault(lanes.map(|(index, &len)| !(0..len).contains(index)))
}

fn first_fault(mut refused: impl Iterator<Item = bool>) -> Result<(), Fault> {
    refused.position(|refused| refused).map_or(Ok(()), |lane| Err(Fault { lane }))
}
