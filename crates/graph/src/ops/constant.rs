use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::Primitive;
use crate::{Array, Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// Longer constants print without their elements.
const MAX_PRINTED: usize = 8;

/// An array that is known when the graph is built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constant(pub Arc<Array>);

impl Constant {
    pub(crate) fn of(array: Array) -> Result<Tensor> {
        let ty = Type::new(array.dtype(), array.shape().iter().copied());
        Tensor::new(Constant(Arc::new(array)), [], ty, Requirements::default())
    }

    fn elements(&self) -> Vec<String> {
        fn show<T: crate::Element + std::fmt::Debug>(array: &Array) -> Vec<String> {
            array.elements::<T>().into_iter().flatten().map(|value| format!("{value:?}")).collect()
        }
        match self.0.dtype() {
            DType::Bool => show::<bool>(&self.0),
            DType::F32 => show::<f32>(&self.0),
            DType::F64 => show::<f64>(&self.0),
            _ => self.0.integers().map(|value| value.to_string()).collect(),
        }
    }
}

/// Reads only the two ends, so that hashing a large array is quick.
impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let bytes = self.0.bytes();
        let end = bytes.len().min(256);
        (&bytes[..end], &bytes[bytes.len() - end..]).hash(state);
    }
}

impl Primitive for Constant {
    fn name(&self) -> &'static str {
        "constant"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, _: &[String]) -> String {
        match self.0.shape() {
            [] => self.elements().concat(),
            [length] if *length <= MAX_PRINTED => format!("[{}]", self.elements().join(", ")),
            _ => self.name().into(),
        }
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
