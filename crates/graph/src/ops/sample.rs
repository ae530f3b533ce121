use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use smallvec::smallvec;

use super::{Primitive, call};
use crate::signature::broadcast_batches;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// One standard normal number for each key and position. A [`Draw`](super::Draw) is spelled out in
/// these just before it is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sample;

impl Sample {
    pub(crate) fn apply(key: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let (mut operands, mut needs) = (smallvec![key.clone(), positions.clone()], Requirements::default());
        let axes = broadcast_batches(&mut operands, &[], &mut needs)?;
        Tensor::new(Sample, operands, Type::new(DType::F64, axes), needs)
    }
}

impl Primitive for Sample {
    fn name(&self) -> &'static str {
        "standard_normal"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::elementwise(node))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [])
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
