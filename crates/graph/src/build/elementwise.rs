//! Elementwise functions and operators.

use dimwise_scalar::{DType, Domain, Kind, ScalarOp};
use smallvec::smallvec;

use super::{Operand, result_type};
use crate::ops::{Check, Map};
use crate::{Error, Result, Tensor, operation};

/// Applies `op` to each element of the operands, with NumPy's broadcasting and promotion.
#[track_caller]
pub fn elementwise(op: ScalarOp, operands: &[Operand]) -> Result<Tensor> {
    operation(op.name(), || {
        if operands.len() != op.arity() {
            return Err(Error::dtype(format!("{} operands are needed", op.arity())));
        }
        let (condition, values) = operands.split_at(usize::from(op == ScalarOp::Where));
        let promoted = result_type(values);
        match (op, values) {
            (ScalarOp::Cast(dtype), [x]) => return x.to_dtype(dtype),
            (ScalarOp::Floor | ScalarOp::Ceil | ScalarOp::Trunc, [x]) if !promoted.is_float() => {
                return x.to_tensor();
            }
            (ScalarOp::Power, [_, Operand::Int(..0)]) if !promoted.is_float() => {
                return Err(Error::value("integers cannot be raised to a negative power"));
            }
            (_, [a, b]) if op.result(DType::I8) == DType::Bool => {
                if let Some(exact) = compare_integers(op, a, b, promoted)? {
                    return Ok(exact);
                }
            }
            _ => {}
        }
        let dtype = working_dtype(op, values, promoted)?;
        let condition = condition.iter().map(|operand| operand.to_dtype(DType::Bool));
        let values = values.iter().map(|operand| operand.to_dtype(dtype));
        Map(op).apply(condition.chain(values).collect::<Result<_>>()?)
    })
}

fn working_dtype(op: ScalarOp, operands: &[Operand], promoted: DType) -> Result<DType> {
    let dtype = match op.domain() {
        Domain::Arithmetic | Domain::Integer if promoted == DType::Bool => DType::I8,
        Domain::Real if !promoted.is_float() => DType::F64,
        Domain::Float if !promoted.is_float() || operands.len() > 1 => {
            let own = operands.iter().map(|operand| match operand {
                Operand::Tensor(tensor) => tensor.dtype().to_float(),
                _ => promoted.to_float(),
            });
            own.fold(DType::F32, DType::promote)
        }
        _ => promoted,
    };
    if op.domain().contains(dtype) {
        return Ok(dtype);
    }
    let dtypes: Vec<_> = operands.iter().map(|operand| operand.dtype().name()).collect();
    let mend = if dtype == DType::Bool { "; use ^ or ~, or convert with astype" } else { "" };
    Err(Error::dtype(format!("not defined for {}{mend}", dtypes.join(" and "))))
}

/// Compares integers that no one dtype holds, exactly, as NumPy does.
fn compare_integers(
    op: ScalarOp,
    a: &Operand,
    b: &Operand,
    promoted: DType,
) -> Result<Option<Tensor>> {
    if a.dtype().is_float() || b.dtype().is_float() {
        return Ok(None);
    }
    // The answer where the left operand is the smaller, or else the larger.
    let answer = |left_is_less: bool| match op {
        ScalarOp::Less | ScalarOp::LessEqual => left_is_less,
        ScalarOp::Greater | ScalarOp::GreaterEqual => !left_is_less,
        _ => op == ScalarOp::NotEqual,
    };
    for (own, other, is_left) in [(a, b, true), (b, a, false)] {
        match (own, promoted.integer_range()) {
            (Operand::Int(value), Some((min, max))) if *value < min || *value > max => {
                let answer = answer((*value < min) == is_left);
                return where_(other, answer, answer).map(Some);
            }
            (Operand::Size(_), _) if promoted != DType::I64 => {
                let own = Operand::from(own.to_tensor()?);
                let pair = if is_left { [own, other.clone()] } else { [other.clone(), own] };
                return elementwise(op, &pair).map(Some);
            }
            (Operand::Tensor(signed), None) if signed.dtype().kind() == Kind::Signed => {
                let unsigned =
                    Map(op).apply(smallvec![a.to_dtype(DType::U64)?, b.to_dtype(DType::U64)?])?;
                // The comparison comes first, so that by-name operands keep their order.
                let negative = signed.less(0)?;
                let exact = if answer(is_left) {
                    unsigned.bitwise_or(negative)
                } else {
                    unsigned.bitwise_and(negative.invert()?)
                };
                return exact.map(Some);
            }
            _ => {}
        }
    }
    Ok(None)
}

/// `if_true` where `condition` holds, else `if_false`.
#[track_caller]
pub fn where_(
    condition: impl Into<Operand>,
    if_true: impl Into<Operand>,
    if_false: impl Into<Operand>,
) -> Result<Tensor> {
    elementwise(ScalarOp::Where, &[condition.into(), if_true.into(), if_false.into()])
}

macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident),*; binary: $($binary:ident $binary_op:ident),*;
     ternary: $($ternary:ident $ternary_op:ident),*) => {
        impl Tensor {
            $(#[doc = concat!("`", stringify!($unary), "` of each element, as in NumPy or SciPy.")]
            #[track_caller]
            pub fn $unary(&self) -> Result<Tensor> {
                elementwise(ScalarOp::$unary_op, &[self.into()])
            })*

            $(#[doc = concat!("`", stringify!($binary), "` of each pair of elements, as in NumPy or SciPy.")]
            #[track_caller]
            pub fn $binary(&self, other: impl Into<Operand>) -> Result<Tensor> {
                elementwise(ScalarOp::$binary_op, &[self.into(), other.into()])
            })*

            $(#[doc = concat!("`", stringify!($ternary), "(self, b, x)` of each triple of elements, as in SciPy.")]
            #[track_caller]
            pub fn $ternary(&self, b: impl Into<Operand>, x: impl Into<Operand>) -> Result<Tensor> {
                elementwise(ScalarOp::$ternary_op, &[self.into(), b.into(), x.into()])
            })*
        }
    };
}

methods! {
    unary: negative Negative, abs Abs, sign Sign, reciprocal Reciprocal, isnan IsNan, isinf IsInf,
        isfinite IsFinite, signbit SignBit, invert Invert, floor Floor, ceil Ceil, trunc Trunc,
        rint Rint, sqrt Sqrt, cbrt Cbrt, exp Exp, exp2 Exp2, expm1 Expm1, log Log, log2 Log2,
        log10 Log10, log1p Log1p, sin Sin, cos Cos, tan Tan, arcsin Arcsin, arccos Arccos,
        arctan Arctan, sinh Sinh, cosh Cosh, tanh Tanh, arcsinh Arcsinh, arccosh Arccosh,
        arctanh Arctanh, erf Erf, erfc Erfc, erfcx Erfcx, ndtr Ndtr, log_ndtr LogNdtr, ndtri Ndtri,
        gammaln GammaLn, digamma Digamma, expit Expit, logit Logit, softplus Softplus,
        log1mexp Log1mExp, erfinv ErfInv, erfcinv ErfcInv, erfcxinv ErfcxInv, gamma Gamma,
        trigamma Trigamma, ndtri_exp NdtriExp, i0 I0, i1 I1, i0e I0e, i1e I1e;
    binary: add Add, subtract Subtract, multiply Multiply, divide Divide, floor_divide FloorDivide,
        remainder Remainder, fmod Fmod, power Power, maximum Maximum, minimum Minimum, equal Equal,
        not_equal NotEqual, less Less, less_equal LessEqual, greater Greater,
        greater_equal GreaterEqual, bitwise_and BitwiseAnd, bitwise_or BitwiseOr,
        bitwise_xor BitwiseXor, left_shift LeftShift, right_shift RightShift, copysign CopySign,
        nextafter NextAfter, hypot Hypot, logaddexp LogAddExp, arctan2 Arctan2, betaln BetaLn,
        xlogy XLogY, xlog1py XLog1pY, owens_t OwensT, polygamma Polygamma, gammainc GammaInc,
        gammaincc GammaIncC, gammaincinv GammaIncInv, gammainccinv GammaIncCInv,
        log_gammainc LogGammaInc, log_gammaincc LogGammaIncC, iv Iv, ive Ive, kv Kv, kve Kve,
        log_ive LogIve, log_kve LogKve, jv Jv;
    ternary: betainc BetaInc, betaincc BetaIncC, betaincinv BetaIncInv, log_betainc LogBetaInc,
        log_betaincc LogBetaIncC
}

impl Tensor {
    /// The elements converted to `dtype`.
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        operation("astype", || Map(ScalarOp::Cast(dtype)).apply(smallvec![self.clone()]))
    }

    /// Whether each element is zero.
    #[track_caller]
    pub fn logical_not(&self) -> Result<Tensor> {
        operation("logical_not", || self.astype(DType::Bool)?.invert())
    }

    /// This tensor, but a call fails with `message` if `holds` is false for an element that it uses.
    #[track_caller]
    pub fn check(&self, holds: &Tensor, message: &str) -> Result<Tensor> {
        operation("check", || Check { message: message.into() }.apply(self, holds))
    }
}

/// Operators give a `Result`, and take one too, so that `(&x * 2.0 + &y)?` needs one `?`.
mod operators {
    use std::ops;

    use super::{Operand, Result, ScalarOp, Tensor, elementwise};

    macro_rules! operators {
        ($($trait:ident $method:ident $op:ident),*) => {$(
            operators!(@one $trait $method $op: Tensor, &Tensor);
            operators!(@number $trait $method $op: f64, Tensor; f64, &Tensor; i64, Tensor; i64, &Tensor);
        )*};
        (@one $trait:ident $method:ident $op:ident: $($tensor:ty),*) => {$(
            impl<T: Into<Operand>> ops::$trait<T> for $tensor {
                type Output = Result<Tensor>;

                #[track_caller]
                fn $method(self, other: T) -> Result<Tensor> {
                    elementwise(ScalarOp::$op, &[self.into(), other.into()])
                }
            }

            impl ops::$trait<Result<Tensor>> for $tensor {
                type Output = Result<Tensor>;

                #[track_caller]
                fn $method(self, other: Result<Tensor>) -> Result<Tensor> {
                    elementwise(ScalarOp::$op, &[self.into(), other?.into()])
                }
            }

            impl ops::$trait<$tensor> for Result<Tensor> {
                type Output = Result<Tensor>;

                #[track_caller]
                fn $method(self, other: $tensor) -> Result<Tensor> {
                    elementwise(ScalarOp::$op, &[self?.into(), other.into()])
                }
            }
        )*};
        (@number $trait:ident $method:ident $op:ident: $($number:ty, $tensor:ty);*) => {$(
            impl ops::$trait<$tensor> for $number {
                type Output = Result<Tensor>;

                #[track_caller]
                fn $method(self, other: $tensor) -> Result<Tensor> {
                    elementwise(ScalarOp::$op, &[self.into(), other.into()])
                }
            }
        )*};
    }

    operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);

    impl ops::Neg for &Tensor {
        type Output = Result<Tensor>;

        #[track_caller]
        fn neg(self) -> Result<Tensor> {
            self.negative()
        }
    }
}
