use dimwise_shape::{Requirements, rules};

use super::{Primitive, call};
use crate::{Result, Signature, Tensor, Type};

/// Its operands, which share a dtype, joined along an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Concatenate {
    /// The position of that axis.
    pub axis: usize,
}

impl Concatenate {
    pub(crate) fn apply(self, pieces: Vec<Tensor>, mut needs: Requirements) -> Result<Tensor> {
        let shapes: Vec<_> = pieces.iter().map(Tensor::axes).collect();
        let axes = rules::concatenate(&shapes, self.axis, &mut needs)?;
        let Type { dtype, mut indexes, .. } = pieces[0].ty().clone();
        indexes.take_if(|dim| pieces.iter().any(|piece| piece.ty().indexes.as_ref() != Some(dim)));
        Tensor::new(self, pieces, Type { dtype, axes, indexes }, needs)
    }
}

impl Primitive for Concatenate {
    fn name(&self) -> &'static str {
        "concatenate"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::along(node, self.axis))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [format!("axis={}", self.axis)])
    }
}
