use dimwise_shape::Requirements;

use super::{Primitive, no_value};
use crate::control::Body;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor};

/// The outputs of one of two bodies, chosen by its first operand, which is a boolean scalar. The
/// other operands are the arguments of either.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cond {
    /// The body to run if the boolean is true, and the one if not. Their outputs have equal types.
    pub branches: [Body; 2],
}

impl Cond {
    pub(crate) fn apply(self, holds: &Tensor, operands: impl Iterator<Item = Tensor>) -> Result<Tensor> {
        Tensor::new(self, [holds.clone()].into_iter().chain(operands), no_value(), Requirements::default())
    }

    /// Whether it matters to more than speed that a branch runs only when it is taken.
    pub(crate) fn may_fail(&self) -> bool {
        self.branches.iter().any(|body| body.may_fail() || !body.demands().is_empty())
    }
}

impl Primitive for Cond {
    fn name(&self) -> &'static str {
        "cond"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let (holds, operands) = (&step.node.inputs()[0], &step.node.inputs()[1..]);
        let wanted: Vec<_> = step.wanted().iter().map(|at| at - 1).collect();
        let pulled = self.pull_back(holds, operands, &wanted, step.results)?;
        Ok(pulled.into_iter().map(|(at, cotangent)| (at + 1, cotangent)).collect())
    }

    /// The sweep asks for all results at once, through `batch_results`.
    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
