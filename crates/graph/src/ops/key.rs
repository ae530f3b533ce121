use std::sync::Arc;

use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::Primitive;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// The `uint64` key of one random stream, made from the seed of the call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The name of the generator.
    pub generator: Arc<str>,
    /// Which of the generator's streams this is.
    pub stream: u64,
    /// Tells apart generators of one name, which would draw the same numbers.
    pub(crate) owner: u64,
}

impl Key {
    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        Tensor::new(self, [], Type::scalar(DType::U64), Requirements::default())
    }
}

impl Primitive for Key {
    fn name(&self) -> &'static str {
        "key"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, _: &[String]) -> String {
        match &*self.generator {
            "" => format!("key({})", self.stream),
            name => format!("key({name:?}, {})", self.stream),
        }
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.key_for_each_lane()
    }
}
