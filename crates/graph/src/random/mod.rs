//! Random draws on counter-based streams.

mod checks;
mod density;
mod family;
mod multivariate;
mod noise;
mod univariate;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use density::logp;
use dimwise_shape::Axes;
pub use family::Family;
pub(crate) use noise::{Noise, fold_into_key};

use crate::build::Operand;
use crate::ops::{Draw, Key};
use crate::{Error, Result, Tensor, operation};

/// A source of independent draws.
///
/// Each draw takes the generator's next stream. The numbers depend on that, on the generator's
/// name and on the seed of the call, so a program draws the same in every process.
#[derive(Debug)]
pub struct Generator {
    name: Arc<str>,
    owner: u64,
    next_stream: AtomicU64,
}

impl Default for Generator {
    fn default() -> Generator {
        Generator::named("")
    }
}

impl Generator {
    /// A generator with streams of its own. One function may not use two of the same name.
    pub fn named(name: &str) -> Generator {
        static NEXT_OWNER: AtomicU64 = AtomicU64::new(0);
        let owner = NEXT_OWNER.fetch_add(1, Ordering::Relaxed);
        Generator { name: name.into(), owner, next_stream: AtomicU64::new(0) }
    }

    /// Draws from `family`. The batch axes are `size`, or else those of the parameters.
    #[track_caller]
    pub fn draw(
        &self,
        family: Family,
        parameters: &[Operand],
        size: Option<Axes>,
    ) -> Result<Tensor> {
        operation(family.name(), || {
            let declared = family.0.parameters;
            if parameters.len() != declared.len() {
                return Err(Error::dtype(format!(
                    "the parameters are {:?}",
                    family.parameter_names().collect::<Vec<_>>()
                )));
            }
            let parameters = parameters
                .iter()
                .zip(declared)
                .map(|(value, parameter)| parameter.convert(value));
            let parameters = parameters.collect::<Result<crate::tensor::Inputs>>()?;

            let stream = self.next_stream.fetch_add(1, Ordering::Relaxed);
            let key = Key { generator: self.name.clone(), stream, owner: self.owner };
            let draw = Draw(family).apply(key.into_tensor()?, parameters, size)?;
            family.check_numbers(&draw.inputs()[2..])?;
            Ok(draw)
        })
    }

    /// Normal vectors. `mean` and `cov` may have batch axes, and `cov` may be singular.
    #[track_caller]
    pub fn multivariate_normal(
        &self,
        mean: &Tensor,
        cov: &Tensor,
        size: Option<Axes>,
    ) -> Result<Tensor> {
        self.draw(Family(&multivariate::MULTIVARIATE_NORMAL), &[mean.into(), cov.into()], size)
    }
}
