use dimwise_shape::{Axes, Requirements};

use smallvec::smallvec;

use super::Primitive;
use crate::{Result, Signature, Tensor};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;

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

    /// The axes at either end that keep their lengths are batch axes.
    fn signature(&self, node: &Tensor) -> Option<Signature> {
        let (from, to) = (node.inputs()[0].shape(), node.shape());
        let leading = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let trailing = from[leading..].iter().rev().zip(to[leading..].iter().rev()).take_while(|(a, b)| a == b).count();
        let core = |rank: usize| (leading..rank - trailing).collect();
        Some(Signature { inputs: smallvec![core(from.len())], output: core(to.len()), is_movable: true })
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let axes = &step.node.inputs()[0].ty().axes;
        let restore = |x: &Tensor| x.reshape_requiring(axes.clone(), Requirements::default());
        step.each(|_| step.cotangent.moved(restore).map(Some))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
