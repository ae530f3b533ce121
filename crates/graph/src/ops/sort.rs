use dimwise_scalar::DType;
use dimwise_shape::Requirements;

use super::Primitive;
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::Selection;

/// A stable, ascending sort along the last axis, with NaN last: `(n)->(n)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// Whether the result says where each element came from, in place of the element.
    pub gives_positions: bool,
}

impl Sort {
    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor> {
        let (last, batch) = x.split_last_axis()?;
        let axes = batch.iter().cloned().chain([last.resized(last.size().clone())]).collect();
        let ty = if self.gives_positions {
            Type { dtype: DType::I64, axes, indexes: last.whole_dim().cloned() }
        } else {
            x.ty().with_axes(axes)
        };
        Tensor::new(self, [x.clone()], ty, Requirements::default())
    }
}

impl Primitive for Sort {
    fn name(&self) -> &'static str {
        if self.gives_positions { "argsort" } else { "sort" }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[1], 1))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let x = &step.node.inputs()[0];
        let sources = Sort { gives_positions: true }.apply(x)?;
        step.each(|_| step.cotangent.spread(&Selection::along(x, x.rank() - 1, &sources), x).map(Some))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
