use dimwise_shape::Requirements;
use smallvec::smallvec;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::signature::broadcast_batches;
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// `s[i] = a[i]*s[i - 1] + b[i]` along the last axis, from `s[0] = b[0]`: `(n),(n)->(n)`.
///
/// It is the derivative of a running product, even through zeros, and its own derivative too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recurrence;

impl Recurrence {
    pub(crate) fn apply(factors: &Tensor, terms: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![factors.clone(), terms.clone()];
        let mut axes = broadcast_batches(&mut operands, &[1, 1], &mut needs)?;
        axes.push(terms.split_last_axis()?.0.clone());
        Tensor::new(Recurrence, operands, Type::new(terms.dtype(), axes), needs)
    }

    /// `s[i] = a[i]*s[i + 1] + b[i]` along `axis` of `terms`.
    pub(super) fn from_end(factors: &Tensor, terms: &Tensor, axis: usize) -> Result<Tensor> {
        let last = terms.rank() - 1;
        let prepare = |x: &Tensor| x.broadcast_to(terms.ty().axes.clone())?.flip(axis)?.move_axis(axis, last);
        Recurrence::apply(&prepare(factors)?, &prepare(terms)?)?.move_axis(last, axis)?.flip(axis)
    }
}

impl Primitive for Recurrence {
    fn name(&self) -> &'static str {
        "recurrence"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[1, 1], 1))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let (factors, last) = (&step.node.inputs()[0], step.node.rank() - 1);
        step.through_cores(|value, at| {
            let tails = Recurrence::from_end(&factors.shifted(factors.rank() - 1, false, 0)?, value, last)?;
            if at == 0 { tails.multiply(step.node.shifted(last, true, 0)?) } else { Ok(tails) }
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
