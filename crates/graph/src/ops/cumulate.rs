use dimwise_scalar::Reduction;
use dimwise_shape::Requirements;

use super::{Primitive, call};
use crate::{Result, Signature, Tensor, Type};

/// The running reduction of its operand along an axis, in the operand's own dtype.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cumulate {
    /// How elements are combined.
    pub reduction: Reduction,
    /// The position of the axis.
    pub axis: usize,
}

impl Cumulate {
    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor> {
        Tensor::new(self, [x.clone()], Type::new(x.dtype(), x.axes()), Requirements::default())
    }
}

impl Primitive for Cumulate {
    fn name(&self) -> &'static str {
        match self.reduction {
            Reduction::Sum => "cumsum",
            Reduction::Product => "cumprod",
            Reduction::Max => "cummax",
            Reduction::Min => "cummin",
        }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::along(node, self.axis))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [format!("axis={}", self.axis)])
    }
}
