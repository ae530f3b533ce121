//! One row for each scalar op.

use dimwise_scalar::{DType, ScalarOp};

use super::division::{divide_floats, divide_integers, integer_power};
use super::{Fault, Function, cast, lanewise, serial, vectorised};
use crate::Level;
use crate::element::{self, Element, typed};
use crate::level::dispatch;
use crate::math::bessel::{self, Output};
use crate::math::incomplete::{self, Form, Tail};
use crate::math::{
    exponential, factorial, formula, gamma, gaussian, in_double, logarithm, power, remainder,
    scalar, trigonometric,
};

/// The code of `op` for a `dtype` in its domain.
pub(super) fn function(op: ScalarOp, dtype: DType) -> Function {
    use ScalarOp::*;
    let (width, float) = (dtype.bytes(), dtype.is_float());
    match op {
        Add if dtype == DType::Bool => function(BitwiseOr, dtype),
        Add => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| a.plus(b))),
        Subtract => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| a.minus(b))),
        Multiply => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| a.times(b))),
        Divide => typed!(float dtype, T => vectorised!(|a: T, b: T| a / b)),
        FloorDivide if float => {
            formula!(dtype, remainder::floor_divide, divide_floats::<T, false>, a, b)
        }
        FloorDivide => typed!(integer dtype, T => divide_integers::<T, false>),
        Remainder if float => formula!(dtype, remainder::remainder, divide_floats::<T, true>, a, b),
        Remainder => typed!(integer dtype, T => divide_integers::<T, true>),
        Fmod if float => formula!(dtype, remainder::fmod, libm::fmod, a, b),
        Fmod => typed!(integer dtype, T => serial!(|a: T, b: T| a.checked_rem(b).unwrap_or(0))),
        Power if float => formula!(dtype, power::power, libm::pow, a, b),
        Power => typed!(integer dtype, T => |_, args, out| {
            lanewise!(args, out, |a: T, b: T| integer_power(a, i128::from(b) as u64));
            first_fault(element::cast::<T>(args[1]).iter().map(|&b| i128::from(b) < 0))
        }),
        Negative => typed!(wrapping dtype, T => vectorised!(|x: T| x.negated())),
        Abs => typed!(any dtype, T => vectorised!(|x: T| x.magnitude())),
        Sign => typed!(any dtype, T => vectorised!(|x: T| x.sign())),
        Reciprocal if float => typed!(float dtype, T => vectorised!(|x: T| 1.0 / x)),
        Reciprocal => {
            typed!(integer dtype, T => serial!(|x: T| if x.magnitude() == 1 { x } else { 0 }))
        }
        Maximum => typed!(any dtype, T => vectorised!(|a: T, b: T| a.greater(b))),
        Minimum => typed!(any dtype, T => vectorised!(|a: T, b: T| a.lesser(b))),

        Equal => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| u8::from(a == b))),
        NotEqual => typed!(wrapping dtype, T => vectorised!(|a: T, b: T| u8::from(a != b))),
        Less => typed!(any dtype, T => less::<T>),
        LessEqual => typed!(any dtype, T => less_equal::<T>),
        // Swapping the operands stalls the processor, which only the most common tests are spared.
        Greater if float => typed!(float dtype, T => vectorised!(|a: T, b: T| u8::from(a > b))),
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
        Invert if dtype == DType::Bool => vectorised!(|x: u8| x ^ 1),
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

        Cbrt => formula!(dtype, logarithm::cbrt, libm::cbrt, x),
        Hypot => formula!(dtype, logarithm::hypot, libm::hypot, a, b),
        Exp => formula!(dtype, exponential::exp, libm::exp, x),
        Exp2 => formula!(dtype, exponential::exp2, libm::exp2, x),
        Expm1 => formula!(dtype, exponential::expm1, libm::expm1, x),
        Log => formula!(dtype, logarithm::log, libm::log, x),
        Log2 => formula!(dtype, logarithm::log2, libm::log2, x),
        Log10 => formula!(dtype, logarithm::log10, libm::log10, x),
        Log1p => formula!(dtype, logarithm::log1p, libm::log1p, x),
        LogAddExp => formula!(dtype, exponential::logaddexp, scalar::logaddexp, a, b),
        Sin => formula!(dtype, trigonometric::sin, libm::sin, x),
        Cos => formula!(dtype, trigonometric::cos, libm::cos, x),
        Tan => formula!(dtype, trigonometric::tan, libm::tan, x),
        Arcsin => formula!(dtype, trigonometric::arcsin, libm::asin, x),
        Arccos => formula!(dtype, trigonometric::arccos, libm::acos, x),
        Arctan => formula!(dtype, trigonometric::arctan, libm::atan, x),
        Arctan2 => formula!(dtype, trigonometric::arctan2, libm::atan2, y, x),
        Sinh => formula!(dtype, exponential::sinh, libm::sinh, x),
        Cosh => formula!(dtype, exponential::cosh, libm::cosh, x),
        Tanh => formula!(dtype, exponential::tanh, scalar::tanh, x),
        Arcsinh => formula!(dtype, logarithm::arcsinh, libm::asinh, x),
        Arccosh => formula!(dtype, logarithm::arccosh, scalar::arccosh, x),
        Arctanh => formula!(dtype, logarithm::arctanh, libm::atanh, x),

        Erf => formula!(dtype, gaussian::erf, libm::erf, x),
        Erfc => formula!(dtype, gaussian::erfc, libm::erfc, x),
        Erfcx => formula!(dtype, gaussian::erfcx, scalar::erfcx, x),
        Ndtr => formula!(dtype, gaussian::ndtr, xsf::ndtr, x),
        LogNdtr => formula!(dtype, gaussian::log_ndtr, xsf::log_ndtr, x),
        Ndtri => formula!(dtype, gaussian::ndtri, xsf::ndtri, x),
        NdtriExp => in_double!(dtype, |[x, ..]| xsf::ndtri_exp(x)),
        GammaLn => formula!(dtype, gamma::gammaln, scalar::gammaln, x),
        Digamma => formula!(dtype, gamma::digamma, xsf::digamma, x),
        BetaLn => in_double!(dtype, factorial::betaln()),
        Expit => formula!(dtype, exponential::expit, scalar::expit, x),
        Logit => formula!(dtype, logarithm::logit, xsf::logit, x),
        Softplus => formula!(dtype, exponential::softplus, scalar::softplus, x),
        XLogY => formula!(dtype, logarithm::xlogy, scalar::xlogy, x, y),
        XLog1pY => formula!(dtype, logarithm::xlog1py, scalar::xlog1py, x, y),
        Log1mExp => formula!(dtype, exponential::log1mexp, scalar::log1mexp, x),
        ErfInv => formula!(dtype, gaussian::erfinv, xsf::erfinv, x),
        ErfcInv => formula!(dtype, gaussian::erfcinv, xsf::erfcinv, x),
        ErfcxInv => in_double!(dtype, |[x, ..]| scalar::erfcxinv(x)),
        OwensT => in_double!(dtype, gaussian::owens_t()),
        Gamma => in_double!(dtype, factorial::gamma()),
        Trigamma => formula!(dtype, gamma::trigamma, scalar::trigamma, x),
        Polygamma => in_double!(dtype, gamma::polygamma()),

        GammaInc => in_double!(dtype, incomplete::gamma(Tail::Lower, Form::Value)),
        GammaIncC => in_double!(dtype, incomplete::gamma(Tail::Upper, Form::Value)),
        GammaIncInv => in_double!(dtype, incomplete::gamma_inverse(Tail::Lower)),
        GammaIncCInv => in_double!(dtype, incomplete::gamma_inverse(Tail::Upper)),
        LogGammaInc => in_double!(dtype, incomplete::gamma(Tail::Lower, Form::Log)),
        LogGammaIncC => in_double!(dtype, incomplete::gamma(Tail::Upper, Form::Log)),
        GammaLogDensity => in_double!(dtype, incomplete::gamma_log_density()),
        LogGammaIncDa => in_double!(dtype, incomplete::gamma(Tail::Lower, Form::SlopeInA)),
        LogGammaIncCDa => in_double!(dtype, incomplete::gamma(Tail::Upper, Form::SlopeInA)),

        BetaInc => in_double!(dtype, incomplete::beta(Tail::Lower, Form::Value)),
        BetaIncC => in_double!(dtype, incomplete::beta(Tail::Upper, Form::Value)),
        BetaIncInv => in_double!(dtype, incomplete::beta_inverse()),
        LogBetaInc => in_double!(dtype, incomplete::beta(Tail::Lower, Form::Log)),
        LogBetaIncC => in_double!(dtype, incomplete::beta(Tail::Upper, Form::Log)),
        BetaLogDensity => in_double!(dtype, incomplete::beta_log_density()),
        LogBetaIncDa => in_double!(dtype, incomplete::beta(Tail::Lower, Form::SlopeInA)),
        LogBetaIncDb => in_double!(dtype, incomplete::beta(Tail::Lower, Form::SlopeInB)),
        LogBetaIncCDa => in_double!(dtype, incomplete::beta(Tail::Upper, Form::SlopeInA)),
        LogBetaIncCDb => in_double!(dtype, incomplete::beta(Tail::Upper, Form::SlopeInB)),

        Jv => in_double!(dtype, |[v, x, _]| scalar::jv(v, x)),
        I0 => formula!(dtype, bessel::i0, bessel::scalar::i0, x),
        I1 => formula!(dtype, bessel::i1, bessel::scalar::i1, x),
        I0e => formula!(dtype, bessel::i0e, xsf::bessel_i0e, x),
        I1e => formula!(dtype, bessel::i1e, xsf::bessel_i1e, x),
        Iv => in_double!(dtype, bessel::first_kind(Output::Value)),
        Ive => in_double!(dtype, bessel::first_kind(Output::Scaled)),
        LogIve => in_double!(dtype, bessel::first_kind(Output::LogScaled)),
        LogIvDv => in_double!(dtype, bessel::first_kind(Output::Slope)),
        Kv => in_double!(dtype, bessel::second_kind(Output::Value)),
        Kve => in_double!(dtype, bessel::second_kind(Output::Scaled)),
        LogKve => in_double!(dtype, bessel::second_kind(Output::LogScaled)),
        LogKvDv => in_double!(dtype, bessel::second_kind(Output::Slope)),

        WrapIndex => wrap_index,
        Cast(target) => cast::function(dtype, target),
    }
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
