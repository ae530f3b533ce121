use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// The first entries of `0, 1, 2, ...` after each in turn is swapped with the one at the position
/// that the operand holds, as in the shuffle of Fisher and Yates: `(n)->(n)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shuffle;

impl Shuffle {
    pub(crate) fn apply(partners: &Tensor) -> Result<Tensor> {
        Tensor::new(Shuffle, [partners.clone()], Type::new(DType::I64, partners.axes()), Requirements::default())
    }
}

impl Primitive for Shuffle {
    fn name(&self) -> &'static str {
        "shuffle"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[1], 1))
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
