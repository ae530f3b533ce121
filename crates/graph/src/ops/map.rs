use dimwise_scalar::ScalarOp;
use dimwise_shape::Requirements;

use super::Primitive;
use crate::signature::broadcast_batches;
use crate::tensor::Inputs;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::derive::scalar;

/// A scalar op on every element of its operands, which broadcast and have the dtypes that it takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map(pub ScalarOp);

impl Map {
    pub(crate) fn apply(self, mut operands: Inputs) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let axes = broadcast_batches(&mut operands, &[], &mut needs)?;
        let last = operands[self.0.arity() - 1].ty();
        let dtype = self.0.result(last.dtype);
        let keeps_positions = matches!(self.0, ScalarOp::Cast(_)) && dtype.is_integer();
        let indexes = last.indexes.clone().filter(|_| keeps_positions);
        Tensor::new(self, operands, Type { dtype, axes, indexes }, needs)
    }
}

impl Primitive for Map {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::elementwise(node))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.each(|at| scalar::pull_back(self.0, step, at))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
