use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::{Constant, Primitive};
use crate::{Array, Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::Error;

/// The row-major positions of the true elements of a mask.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Nonzero;

impl Nonzero {
    pub(crate) fn apply(mask: &Tensor) -> Result<Tensor> {
        if let Some(constant) = mask.as_constant().filter(|_| mask.demands().is_empty()) {
            let set = constant.bytes().iter().zip(0i64..).filter(|(byte, _)| **byte != 0);
            return Constant::of(Array::vector(&set.map(|(_, at)| at).collect::<Vec<_>>())?);
        }
        let ty = Type::new(DType::I64, [mask.true_count()?]);
        Tensor::new(Nonzero, [mask.clone()], ty, Requirements::default())
    }
}

impl Primitive for Nonzero {
    fn name(&self) -> &'static str {
        "nonzero"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.when_batched(|| Err(Error::shape("the number of true elements would vary from lane to lane")))
    }
}
