use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};

use super::Primitive;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

/// The `int64` tensor whose elements count up from 0 in row-major order. It takes no memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Positions;

impl Positions {
    pub(crate) fn of(axes: Axes, mut needs: Requirements) -> Result<Tensor> {
        axes.iter().try_for_each(|axis| needs.length(axis.size()))?;
        Tensor::new(Positions, [], Type::new(DType::I64, axes), needs)
    }
}

impl Primitive for Positions {
    fn name(&self) -> &'static str {
        "positions"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, _: &[String]) -> String {
        self.name().into()
    }

    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
