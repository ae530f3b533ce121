use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::reduce::require_elements;
use super::Primitive;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// Where the first greatest or least element stands along the last axis: `(n)->()`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArgExtreme {
    /// Whether it is the greatest that is sought.
    pub greatest: bool,
}

impl ArgExtreme {
    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor> {
        let (last, batch) = x.split_last_axis()?;
        let mut needs = Requirements::default();
        require_elements(last, &mut needs)?;
        let ty = Type { indexes: last.whole_dim().cloned(), ..Type::new(DType::I64, batch) };
        Tensor::new(self, [x.clone()], ty, needs)
    }
}

impl Primitive for ArgExtreme {
    fn name(&self) -> &'static str {
        if self.greatest { "argmax" } else { "argmin" }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[1], 0))
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
