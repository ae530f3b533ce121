//! Log-densities of draws.

use dimwise_scalar::DType;

use super::Family;
use crate::build::{broadcast_arrays, where_};
use crate::ops::{Draw, Op};
use crate::{Error, Result, Tensor, operation};

impl Family {
    /// The log-density of `value` for each batch element, or minus infinity where the parameters
    /// are not valid.
    pub fn log_density(self, value: &Tensor, parameters: &[Tensor]) -> Result<Tensor> {
        let mut constraints = (self.0.constraints)(parameters)?.into_iter();
        constraints.try_fold((self.0.log_density)(value, parameters)?, |density, constraint| {
            where_(constraint.holds, density, f64::NEG_INFINITY)
        })
    }
}

/// The log-density of `draw` at `value`, for each batch element.
#[track_caller]
pub fn logp(draw: &Tensor, value: &Tensor) -> Result<Tensor> {
    operation("logp", || match (draw.op(), draw.inputs()) {
        (Op::Draw(Draw(family)), [_, positions, parameters @ ..]) => {
            let is_exact = !draw.dtype().is_float() && !value.dtype().is_float();
            let value = value.astype(if is_exact { DType::I64 } else { DType::F64 })?;
            let density = family.log_density(&value, parameters)?;
            Ok(broadcast_arrays(&[density, positions.clone()])?.remove(0))
        }
        _ => Err(Error::value(format!("{draw:?} is no draw"))),
    })
}
