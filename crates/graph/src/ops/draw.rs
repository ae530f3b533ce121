use dimwise_shape::{Axes, Requirements};

use super::{Positions, Primitive};
use crate::build::fit_into;
use crate::random::Family;
use crate::signature::broadcast_batches;
use crate::tensor::Inputs;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// A random draw: a pure function of a key, of each batch element's position and of the parameters.
///
/// Those are its operands, in that order. Since the positions are an operand, indexing a draw is
/// the same as drawing from indexed operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Draw(pub Family);

impl Draw {
    pub(crate) fn apply(self, key: Tensor, mut parameters: Inputs, size: Option<Axes>) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let by_name = parameters.iter().any(Tensor::is_by_name);
        let (definition, cores) = (self.0.0, &self.0.parameter_ranks()[..]);
        // An empty stand-in for `size` lets by-name parameters line up with its dims.
        if let Some(size) = size.clone().filter(|_| by_name) {
            parameters.insert(0, Positions::of(size, Requirements::default())?);
            broadcast_batches(&mut parameters, &[&[0], cores].concat(), &mut needs)?;
            parameters.remove(0);
            parameters.iter_mut().for_each(|parameter| *parameter = parameter.by_position());
        }
        let mut batch = broadcast_batches(&mut parameters, cores, &mut needs)?;
        if let Some(size) = size {
            batch = fit_into(&batch, size, &mut needs)?;
        }
        let support = (definition.support)(&parameters, &mut needs)?;
        let ty = Type::new(definition.dtype, batch.iter().chain(&support));
        let positions = Positions::of(batch, Requirements::default())?;
        let draw = Tensor::new(self, [key, positions].into_iter().chain(parameters), ty, needs)?;
        Ok(draw.with_by_name(by_name))
    }
}

impl Primitive for Draw {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        let cores = [vec![0, 0], self.0.parameter_ranks()].concat();
        Some(Signature::trailing(node, &cores, self.0.0.support_rank))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.no_derivative()
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
