use dimwise_scalar::DType;
use dimwise_shape::Requirements;
use smallvec::smallvec;

use super::{Primitive, call};
use crate::signature::broadcast_batches;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// Where a value would go in a sorted vector of the same dtype: `(n),()->()`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SearchSorted {
    /// Whether it goes after the elements that equal it.
    pub right: bool,
}

impl SearchSorted {
    pub(crate) fn apply(self, sorted: &Tensor, values: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![sorted.clone(), values.clone()];
        let axes = broadcast_batches(&mut operands, &[1, 0], &mut needs)?;
        Tensor::new(self, operands, Type::new(DType::I64, axes), needs)
    }
}

impl Primitive for SearchSorted {
    fn name(&self) -> &'static str {
        "searchsorted"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[1, 0], 0))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, self.right.then(|| "side=right".into()))
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
