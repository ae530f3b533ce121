//! What is refused as soon as a draw, or its derivative, is asked for.

use dimwise_scalar::{DType, ScalarOp};

use super::family::{Family, Parameter};
use crate::build::{Operand, where_};
use crate::ops::{Map, Op};
use crate::{Error, Result, Tensor};

/// Two to the power 63, the first float that `int64` does not hold.
pub(super) const INT64_END: f64 = -(i64::MIN as f64);

impl Parameter {
    /// `value` in this parameter's dtype. Integer parameters are counts, so a float that is no
    /// whole number becomes -1, for the family's constraints to refuse.
    pub(super) fn convert(&self, value: &Operand) -> Result<Tensor> {
        if self.dtype.is_float() || !value.dtype().is_float() {
            return value.to_dtype(self.dtype);
        }
        let value = value.to_dtype(DType::F64)?;
        if let Some(number) = plain_number(&value, 0) {
            let is_count = number.floor() == number && number.abs() < INT64_END;
            return Operand::Float(if is_count { number } else { -1.0 }).to_dtype(self.dtype);
        }
        let is_count = value.floor()?.equal(&value)?.bitwise_and(value.abs()?.less(INT64_END)?)?;
        where_(is_count, value, -1)?.astype(self.dtype)
    }
}

impl Family {
    /// Refuses parameters that are plain numbers and not valid. All others wait for the call.
    pub(super) fn check_numbers(self, parameters: &[Tensor]) -> Result<()> {
        if parameters.iter().all(|parameter| parameter.rank() > 0) {
            return Ok(());
        }
        let mut conditions = self.conditions(parameters)?.into_iter();
        let broken = conditions.find(|condition| plain_number(&condition.holds, 8) == Some(0.0));
        broken.map_or(Ok(()), |condition| Err(Error::value(condition.message)))
    }

    /// Refuses a derivative of `draw` if it has none in a parameter that `moves`.
    pub(crate) fn require_derivative(
        self,
        draw: &Tensor,
        moves: impl Fn(&Tensor) -> bool,
    ) -> Result<()> {
        for (parameter, value) in self.0.parameters.iter().zip(&draw.inputs()[2..]) {
            if moves(value) && !(parameter.is_smooth && self.0.dtype.is_float()) {
                let (family, line, name) = (self.name(), &draw.site().source, parameter.name);
                return Err(Error::dtype(format!(
                    "the {family} draw at {line} has no derivative in {name}; \
                     wrap the draw or {name} in stop_gradient to hold it fixed"
                )));
            }
        }
        Ok(())
    }
}

/// The value of a scalar that is at most `depth` simple steps from literal numbers.
fn plain_number(x: &Tensor, depth: u32) -> Option<f64> {
    use ScalarOp as S;
    let (0, Op::Map(Map(op))) = (x.rank(), x.op()) else {
        // An integer that a float would round must not decide a comparison.
        let is_exact = |value: &f64| x.dtype().is_float() || value.abs() < 1.0 / f64::EPSILON;
        return x.as_number().filter(|value| x.rank() == 0 && is_exact(value));
    };
    let operand = |x| plain_number(x, depth.checked_sub(1)?);
    let (a, b) = (operand(x.inputs().first()?)?, operand(x.inputs().last()?)?);
    Some(match (op, x.dtype()) {
        (S::Less, _) => f64::from(a < b),
        (S::LessEqual, _) => f64::from(a <= b),
        (S::Greater, _) => f64::from(a > b),
        (S::GreaterEqual, _) => f64::from(a >= b),
        (S::IsFinite, _) => f64::from(a.is_finite()),
        (S::Invert, DType::Bool) => 1.0 - a,
        (S::BitwiseAnd, DType::Bool) => a.min(b),
        (S::Subtract, DType::F64 | DType::I64) => a - b,
        (S::Add, DType::F64) => a + b,
        (S::Multiply, DType::F64) => a * b,
        (S::Sqrt, DType::F64) => a.sqrt(),
        (S::Cast(_), DType::F64) => a,
        _ => return None,
    })
}
