//! What a draw takes for its parameters, and which derivatives it refuses.

use dimwise_scalar::DType;

use super::family::{Family, Parameter};
use crate::build::{Operand, where_};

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
        if let Some(number) = value.as_number().filter(|_| value.rank() == 0) {
            let is_count = number.floor() == number && number.abs() < INT64_END;
            return Operand::Float(if is_count { number } else { -1.0 }).to_dtype(self.dtype);
        }
        let is_count = value.floor()?.equal(&value)?.bitwise_and(value.abs()?.less(INT64_END)?)?;
        where_(is_count, value, -1)?.astype(self.dtype)
    }
}

impl Family {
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
