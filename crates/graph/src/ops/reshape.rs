use dimwise_shape::{Axes, Requirements};

use super::{Primitive, call};
use crate::{Result, Signature, Tensor};

/// The same elements in row-major order under another shape. Only a reshape that merges axes needs
/// this op; one that just splits them is a [`Select`](super::Select).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reshape;

impl Reshape {
    /// `needs` see to it that the number of elements stays the same.
    pub(crate) fn apply(source: &Tensor, axes: Axes, needs: Requirements) -> Result<Tensor> {
        Tensor::new(Reshape, [source.clone()], source.ty().with_axes(axes), needs)
    }
}

impl Primitive for Reshape {
    fn name(&self) -> &'static str {
        "reshape"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [])
    }
}
