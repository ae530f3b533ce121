//! Random draws on counter-based streams.

mod checks;
mod density;
mod evidence;
mod family;
mod multivariate;
mod noise;
mod picks;
mod univariate;
mod view;

use std::sync::Arc;

pub use density::{impute, logp};
use dimwise_scalar::DType;
use dimwise_shape::Axes;
pub use family::Family;
pub use multivariate::Choice;
pub(crate) use multivariate::{Marginal, Rule};
pub(crate) use noise::{Noise, fold_into_key};
pub(crate) use picks::{Picks, row_major};

use crate::build::Operand;
use crate::ops::{Draw, Key, Owner};
use crate::{Error, Result, Tensor, operation};

/// A source of independent draws.
///
/// Each draw takes the generator's next stream. The numbers depend on that, on the generator's
/// name and on the seed of the call, so a program draws the same in every process. A clone
/// shares its streams.
#[derive(Clone, Debug)]
pub struct Generator {
    pub(crate) name: Arc<str>,
    pub(crate) owner: Owner,
    /// What stands in for the name and the seed.
    pub(crate) key: Option<Tensor>,
}

impl Default for Generator {
    fn default() -> Generator {
        Generator::named("")
    }
}

impl Generator {
    /// A generator with streams of its own. One function may not use two of the same name.
    pub fn named(name: &str) -> Generator {
        Generator { name: name.into(), owner: Owner::default(), key: None }
    }

    /// A generator whose numbers depend on the `uint64` scalar `key` alone, and not on the seed.
    ///
    /// That is the key of its first stream. Two generators with equal keys draw the same.
    #[track_caller]
    pub fn from_key(key: &Tensor) -> Result<Generator> {
        operation("from_key", || {
            if (key.dtype(), key.rank()) != (DType::U64, 0) {
                return Err(Error::dtype(format!("a key is a uint64 scalar, not {}", key.ty())));
            }
            Ok(Generator { key: Some(key.by_position()), ..Generator::default() })
        })
    }

    /// Takes the next stream, and gives its key.
    pub fn key(&self) -> Result<Tensor> {
        let Some(key) = &self.key else { return Key::next(&self.name, &self.owner) };
        match self.owner.next_stream() {
            0 => Ok(key.clone()),
            // Lanes and steps count up from 0 and a draw's parts down, so these are far from both.
            stream => fold_into_key(key, &Operand::from(i64::MIN + stream as i64).to_tensor()?),
        }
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
            let parameters =
                parameters.iter().zip(declared).map(|(value, parameter)| parameter.convert(value));
            let parameters = parameters.collect::<Result<crate::tensor::Inputs>>()?;

            Draw(family).apply(self.key()?, parameters, size)
        })
    }
}
