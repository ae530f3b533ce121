//! The derivative of each scalar op.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10, TAU};

use dimwise_scalar::ScalarOp;

use super::{Backward, Cotangent, special};
use crate::build::{Operand, elementwise, where_};
use crate::{Result, Tensor};

const SQRT_2_PI: f64 = 2.506_628_274_631_000_7;

/// The cotangent of operand number `at`, or `None` where the derivative is zero.
pub(crate) fn pull_back(op: ScalarOp, step: &Backward, at: usize) -> Result<Option<Cotangent>> {
    use ScalarOp as S;
    let (cotangent, y, inputs) = (step.cotangent, step.node, step.node.inputs());
    let (x, a, b) = (&inputs[at], &inputs[0], &inputs[inputs.len() - 1]);
    let other = if at == 0 { b } else { a };
    let times = |factor: Result<Tensor>| cotangent.times(&factor?).map(Some);
    let over = |divisor: Result<Tensor>| cotangent.over(&divisor?).map(Some);
    let gaussian = |scale: f64| (x * x)?.multiply(-scale)?.exp();
    let one_minus_square = || (1.0 - x)? * (1.0 + x);
    match (op, at) {
        (S::Add, _) | (S::Subtract | S::Remainder | S::Fmod | S::NextAfter, 0) => {
            Ok(Some(cotangent.clone()))
        }
        (S::Subtract | S::Negative, _) => cotangent.negated().map(Some),
        (S::Cast(_), _) => cotangent.converted(|value| value.astype(x.dtype())).map(Some),
        (S::Multiply, 0) if a.id() == b.id() => {
            cotangent.times(x)?.times(&Operand::from(2).to_dtype(x.dtype())?).map(Some)
        }
        (S::Multiply, _) if a.id() == b.id() => Ok(None),
        (S::Multiply, _) => times(Ok(other.clone())),
        (S::Divide, 0) => over(Ok(b.clone())),
        (S::Divide, _) => cotangent.over(b)?.times(y)?.negated().map(Some),
        (S::Remainder | S::Fmod, _) => times(((y - a) / b)?.rint()),
        (S::Power, 0) => match b.uniform_value() {
            Some(0.0) => Ok(None),
            Some(exponent) => times(a.power(exponent - 1.0)? * exponent),
            // 0 * 0**-1 would be NaN.
            None => times(b * a.power(where_(b.equal(0)?.bitwise_and(a.equal(0)?)?, 0, (b - 1)?)?)),
        },
        // At a base of 0 the power is flat in its exponent, to every order.
        (S::Power, _) => times(y * where_(a.equal(0)?, 1, a)?.log()),
        (S::Reciprocal, _) => times(-y * y),
        (S::Abs, _) => times(x.sign()),
        (S::CopySign, 0) => times(x.sign() * &y.sign()?),
        (S::Maximum | S::Minimum, _) => {
            let loses = if op == S::Maximum { x.less(other) } else { x.greater(other) }?;
            let shared =
                cotangent.converted(|value| where_(x.equal(other)?, (value * 0.5)?, value))?;
            shared.masked(&loses.invert()?).map(Some)
        }
        (S::Where, 1) => cotangent.masked(a).map(Some),
        (S::Where, _) => cotangent.masked(&a.invert()?).map(Some),

        (S::Sqrt, _) => over(y * 2),
        (S::Cbrt, _) => over((y * y)? * 3),
        (S::Hypot, _) => times(x / y),
        (S::Exp, _) => times(Ok(y.clone())),
        (S::Exp2, _) => times(y * LN_2),
        (S::Expm1, _) => times(x.exp()),
        (S::Log, _) => over(Ok(x.clone())),
        (S::Log2, _) => over(x * LN_2),
        (S::Log10, _) => over(x * LN_10),
        (S::Log1p, _) => over(x + 1),
        // Two equal infinities have no difference, but still share evenly.
        (S::LogAddExp, _) => {
            times(where_(x.isinf()?.bitwise_and(x.equal(other)?)?, 0, (x - other)?)?.expit())
        }
        (S::Sin, _) => times(x.cos()),
        (S::Cos, _) => times(x.sin()?.negative()),
        (S::Tan, _) => times((y * y)? + 1),
        (S::Arcsin, _) => over(one_minus_square()?.sqrt()),
        (S::Arccos, _) => over(one_minus_square()?.sqrt()?.negative()),
        (S::Arctan, _) => over((x * x)? + 1),
        (S::Arctan2, _) => {
            let radius = a.hypot(b)?;
            times(if at == 0 { b / &radius } else { -a / &radius } / &radius)
        }
        (S::Sinh, _) => times(x.cosh()),
        (S::Cosh, _) => times(x.sinh()),
        // 1 - tanh(x)**2 would lose every digit in the tails.
        (S::Tanh, _) => times((x * 2)?.expit()? * (x * -2)?.expit()?.multiply(4)?),
        (S::Arcsinh, _) => over(x.hypot(1)),
        (S::Arccosh, _) => over((x - 1)?.sqrt()? * (x + 1)?.sqrt()),
        (S::Arctanh, _) => over(one_minus_square()),

        (S::Erf, _) => times(gaussian(1.0)? * FRAC_2_SQRT_PI),
        (S::Erfc, _) => times(gaussian(1.0)? * -FRAC_2_SQRT_PI),
        (S::Erfcx, _) => times(erfcx_slope(x, y)),
        (S::Ndtr, _) => times(gaussian(0.5)? / SQRT_2_PI),
        (S::LogNdtr, _) => {
            // The left tail needs erfcx, which overflows in the right one.
            let left = (2.0 / SQRT_2_PI) / (x * -FRAC_1_SQRT_2)?.erfcx()?;
            times(where_(x.less(0)?, left?, ((gaussian(0.5)? / SQRT_2_PI) / &x.ndtr()?)?))
        }
        (S::Ndtri, _) => times((y * y)?.multiply(0.5)?.exp()? * SQRT_2_PI),
        (S::GammaLn, _) => times(x.digamma()),
        (S::Gamma, _) => times(y * x.digamma()),
        (S::Digamma, _) => times(x.trigamma()),
        (S::Trigamma, _) => times(elementwise(S::Polygamma, &[2.into(), x.into()])),
        (S::Polygamma, 0) => step.no_derivative(),
        (S::Polygamma, _) => times((a + 1)?.polygamma(x)),
        (S::BetaLn, _) => times(x.digamma()? - (a + b)?.digamma()),
        (S::Expit, _) => times(y * (-x)?.expit()),
        (S::Logit, _) => over(x * (1.0 - x)),
        (S::Softplus, _) => times(x.expit()),
        (S::XLogY, 0) => times(b.log()),
        (S::XLog1pY, 0) => times(b.log1p()),
        (S::XLogY | S::XLog1pY, _) => {
            let base = if op == S::XLogY { b.clone() } else { (b + 1)? };
            times(a / where_(a.equal(0)?.bitwise_and(base.equal(0)?)?, 1, base))
        }
        // Subtracting from zero gives a zero of either sign the slope of the left side.
        (S::Log1mExp, _) => times(x.exp()?.negative()? / (0.0 - x.expm1()?)),
        (S::ErfInv, _) => times((y * y)?.exp()? / FRAC_2_SQRT_PI),
        (S::ErfcInv, _) => times((y * y)?.exp()? / -FRAC_2_SQRT_PI),
        (S::ErfcxInv, _) => over(erfcx_slope(y, x)),
        (S::OwensT, 0) => {
            times(gaussian(0.5)? * ((a * b)? * FRAC_1_SQRT_2)?.erf()?.divide(-2.0 * SQRT_2_PI)?)
        }
        (S::OwensT, _) => {
            let spread = ((b * b)? + 1)?;
            times((a * a)?.add((a * b)?.power(2)?)?.multiply(-0.5)?.exp()? / (spread * TAU))
        }
        (
            S::GammaInc
            | S::GammaIncC
            | S::GammaIncInv
            | S::GammaIncCInv
            | S::LogGammaInc
            | S::LogGammaIncC
            | S::GammaLogDensity
            | S::LogGammaIncDa
            | S::LogGammaIncCDa
            | S::BetaInc
            | S::BetaIncC
            | S::BetaIncInv
            | S::LogBetaInc
            | S::LogBetaIncC
            | S::BetaLogDensity
            | S::LogBetaIncDa
            | S::LogBetaIncDb
            | S::LogBetaIncCDa
            | S::LogBetaIncCDb,
            _,
        ) => times(special::incomplete(op, step, at)),
        (S::NdtriExp, _) => times((y * -FRAC_1_SQRT_2)?.erfcx()? * (SQRT_2_PI / 2.0)),
        (S::Jv, 0) => step.no_derivative(),
        (S::Jv, _) => times(((a - 1)?.jv(x)? - (a + 1)?.jv(x))? * 0.5),
        (S::I0, _) => times(x.i1()),
        (S::I1, _) => times((x.i0()? + elementwise(S::Iv, &[2.into(), x.into()]))? * 0.5),
        (S::I0e | S::I1e, _) => times(special::scaled_low_order(op == S::I1e, x, y)),
        (S::Iv | S::Ive | S::LogIve | S::LogIvDv | S::Kv | S::Kve | S::LogKve | S::LogKvDv, _) => {
            times(special::bessel(op, step, at))
        }

        (
            S::FloorDivide
            | S::Sign
            | S::Floor
            | S::Ceil
            | S::Trunc
            | S::Rint
            | S::CopySign
            | S::NextAfter,
            _,
        )
        | (S::Equal | S::NotEqual | S::Less | S::LessEqual | S::Greater | S::GreaterEqual, _)
        | (S::IsNan | S::IsInf | S::IsFinite | S::SignBit | S::WrapIndex, _)
        | (
            S::BitwiseAnd | S::BitwiseOr | S::BitwiseXor | S::Invert | S::LeftShift | S::RightShift,
            _,
        ) => Ok(None),
    }
}

/// `2*x*erfcx(x) - 2/sqrt(pi)`, whose terms cancel for large `x`, where its series takes over.
fn erfcx_slope(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let u = (-0.5 / (x * x)?)?;
    let mut series = u.clone();
    for term in (1..14).rev() {
        series = ((series * f64::from(2 * term + 1))?.add(1)? * &u)?;
    }
    where_(
        x.greater(12)?,
        (series * FRAC_2_SQRT_PI)?,
        (x * y)?.multiply(2)?.subtract(FRAC_2_SQRT_PI)?,
    )
}
