use dimwise_scalar::DType;
use dimwise_shape::Requirements;
use smallvec::smallvec;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::signature::broadcast_batches;
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// The category that a uniform number picks, given the `float64` chance of each: `(n),()->()`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Categorize;

impl Categorize {
    /// How far chances may be from adding up to 1. It allows for ones computed in `float32`.
    pub const TOLERANCE: f64 = 1e-5;
    /// The result where the chances do not add up to 1, or one is negative.
    pub const REFUSAL: i64 = -1;

    pub(crate) fn apply(chances: &Tensor, uniforms: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![chances.clone(), uniforms.clone()];
        let axes = broadcast_batches(&mut operands, &[1, 0], &mut needs)?;
        Tensor::new(Categorize, operands, Type::new(DType::I64, axes), needs)
    }
}

impl Primitive for Categorize {
    fn name(&self) -> &'static str {
        "categorize"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[1, 0], 0))
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
