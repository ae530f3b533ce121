use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::{Primitive, call};
use crate::{Result, Signature, Tensor, Type};

/// One standard normal number for each key and position. A [`Draw`](super::Draw) is spelled out in
/// these just before it is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sample;

impl Sample {
    pub(crate) fn apply(key: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let ty = Type::new(DType::F64, positions.axes());
        Tensor::new(Sample, [key.clone(), positions.clone()], ty, Requirements::default())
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
}
