//! Log-densities of draws.

use super::Family;
use crate::build::where_;
use crate::{Result, Tensor};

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
