//! Log-densities of draws, and draws of what was not observed.

use dimwise_scalar::DType;
use dimwise_shape::trusting_names;

use super::Family;
use super::evidence::Evidence;
use crate::build::{Operand, where_};
use crate::ops::{Draw, Key, Op};
use crate::{Error, Graph, Result, Tensor, operation};

impl Family {
    /// The log-density of `value` for each batch element, or minus infinity where the parameters
    /// are not valid.
    pub fn log_density(self, value: &Tensor, parameters: &[Tensor]) -> Result<Tensor> {
        self.where_valid((self.0.log_density)(value, parameters)?, parameters)
    }

    fn where_valid(self, density: Tensor, parameters: &[Tensor]) -> Result<Tensor> {
        (self.0.constraints)(parameters)?.into_iter().try_fold(density, |density, constraint| {
            where_(constraint.holds, density, f64::NEG_INFINITY)
        })
    }
}

impl Evidence {
    /// The value as the family's rules take it, with 0 where it was not observed.
    fn known_value(&self) -> Result<Tensor> {
        let own = self.family.0.dtype;
        let value =
            self.value.astype(if self.value.dtype().is_float() { DType::F64 } else { own })?;
        self.observed.as_ref().map_or(Ok(value.clone()), |observed| where_(observed, value, 0))
    }
}

/// The log-density of `draw` at `value`: one number for each batch element.
///
/// `draw` may be indexed, transposed or reshaped, but may not repeat an element. `value` broadcasts
/// with it. Entries where `observed` is false are integrated out, whatever `value` holds there.
/// `given` pairs each draw that the parameters depend on with its value.
#[track_caller]
pub fn logp(
    draw: &Tensor,
    value: &Tensor,
    observed: Option<&Tensor>,
    given: &[(Tensor, Operand)],
) -> Result<Tensor> {
    operation("logp", || {
        let evidence = Evidence::new(draw, value, observed, given)?;
        let Evidence { family, parameters, observed, .. } = &evidence;
        trusting_names(|| {
            let value = evidence.known_value()?;
            let density = match (observed, family.joint()) {
                (None, _) => family.log_density(&value, parameters)?,
                (Some(mask), None) => where_(mask, family.log_density(&value, parameters)?, 0)?,
                (Some(mask), Some(joint)) => {
                    let rule = joint.observed_density.map_err(Error::value)?;
                    family.where_valid(rule(&value, mask, parameters)?, parameters)?
                }
            };
            evidence.for_each_element(&density)
        })
    })
}

/// `value`, with the entries where `observed` is false drawn from their law given the others.
///
/// The arguments are those of [`logp`]. It takes the next stream of the generator of `draw`.
#[track_caller]
pub fn impute(
    draw: &Tensor,
    value: &Tensor,
    observed: &Tensor,
    given: &[(Tensor, Operand)],
) -> Result<Tensor> {
    operation("impute", || {
        let evidence = Evidence::new(draw, value, Some(observed), given)?;
        let Evidence { family, parameters, value, batch, .. } = &evidence;
        let observed = evidence.observed.as_ref().unwrap_or(observed);
        let sample = |family: Family, parameters: &[Tensor]| {
            Draw(family).apply(next_key(&evidence.key)?, parameters.into(), Some(batch.clone()))
        };
        trusting_names(|| {
            let drawn = match family.joint() {
                None => sample(*family, parameters)?,
                Some(joint) => {
                    let rule = joint.conditional.map_err(Error::value)?;
                    let known = family.checked(&evidence.known_value()?, parameters)?;
                    rule(&sample, &known, observed, parameters)?
                }
            };
            evidence.as_viewed(&where_(observed, value, drawn)?)
        })
    })
}

/// The key of the next stream of the generator that `key` comes from.
fn next_key(key: &Tensor) -> Result<Tensor> {
    let graph = Graph::new(std::slice::from_ref(key));
    let next = graph.nodes().iter().find_map(|node| match node.op() {
        Op::Key(key) => Some(Key::next(&key.generator, &key.owner)),
        _ => None,
    });
    next.unwrap_or_else(|| Err(Error::value("the draw has no generator")))
}
