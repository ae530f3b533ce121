use dimwise_shape::Requirements;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor};

/// Its operand, as something that rewrites and derivatives do not look through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Barrier {
    /// Derivatives take it for a constant.
    StopGradient,
    /// Stands for this one of the tensors that a derivative is being taken for, which rewrites
    /// must therefore leave in the graph.
    Variable(usize),
}

impl Barrier {
    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor> {
        Tensor::new(self, [x.clone()], x.ty().clone(), Requirements::default())
    }
}

impl Primitive for Barrier {
    fn name(&self) -> &'static str {
        match self {
            Barrier::StopGradient => "stop_gradient",
            Barrier::Variable(_) => "variable",
        }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        // A variable is needed whole, so nothing is lifted through it.
        (*self == Barrier::StopGradient).then(|| Signature::elementwise(node))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.each(|_| Ok((*self != Barrier::StopGradient).then(|| step.cotangent.clone())))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
