use dimwise_shape::{Requirements, rules};

use super::{Primitive, call};
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use dimwise_shape::Size;
use crate::Selection;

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

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let mut starts = vec![Size::ZERO];
        for piece in step.node.inputs() {
            starts.push(&starts[starts.len() - 1] + piece.axes()[self.axis].size());
        }
        step.each(|at| {
            let mut part = Selection::identity(step.node.inputs()[at].ty().axes.clone());
            part.map.coordinates[self.axis].start = starts[at].clone();
            step.cotangent.moved(|whole| part.clone().apply(whole)).map(Some)
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.when_batched(|| {
            let pieces = (0..step.inputs.len()).map(|at| step.stretched(at)).collect::<Result<_>>()?;
            Concatenate { axis: self.axis + 1 }.apply(pieces, Requirements::default())
        })
    }
}
