use std::sync::Arc;

use dimwise_scalar::DType;
use dimwise_shape::Requirements;
use smallvec::smallvec;

use super::{Primitive, call};
use crate::signature::broadcast_batches;
use crate::{Result, Signature, Tensor};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// Its first operand, or an error if an element that is used is false in its second.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    /// What the error says.
    pub message: Arc<str>,
}

impl Check {
    pub(crate) fn apply(self, value: &Tensor, holds: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![value.clone(), holds.astype(DType::Bool)?];
        let axes = broadcast_batches(&mut operands, &[], &mut needs)?;
        Tensor::new(self, operands, value.ty().with_axes(axes), needs)
    }
}

impl Primitive for Check {
    fn name(&self) -> &'static str {
        "check"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::elementwise(node))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [format!("{:?}", self.message)])
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.each(|_| Ok(Some(step.cotangent.clone())))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
