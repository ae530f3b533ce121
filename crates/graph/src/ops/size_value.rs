use dimwise_scalar::DType;
use dimwise_shape::{Requirements, Size};

use super::{Constant, Primitive};
use crate::{Array, Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// A symbolic size as an `int64` scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SizeValue(pub Size);

impl SizeValue {
    pub(crate) fn of(size: &Size, needs: Requirements) -> Result<Tensor> {
        match size.as_int() {
            Some(value) if needs.is_empty() => Constant::of(Array::scalar(value)?),
            _ => Tensor::new(SizeValue(size.clone()), [], Type::scalar(DType::I64), needs),
        }
    }
}

impl Primitive for SizeValue {
    fn name(&self) -> &'static str {
        "size"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, _: &[String]) -> String {
        format!("size({})", self.0)
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
