use dimwise_scalar::Reduction;
use dimwise_shape::Requirements;

use super::{Primitive, call};
use crate::{Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled, Cotangent};
use crate::vmap::Batch;
use super::Recurrence;
use crate::Selection;
use crate::build::where_;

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

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let (x, axis) = (&step.node.inputs()[0], self.axis);
        let from_end = |reduction, x: &Tensor| Cumulate { reduction, axis }.apply(&x.flip(axis)?)?.flip(axis);
        let value = step.cotangent.cleaned()?;
        let reached = step.cotangent.mask().map(|mask| from_end(Reduction::Max, mask)).transpose()?;
        let pulled = match self.reduction {
            Reduction::Sum => from_end(Reduction::Sum, &value)?,
            Reduction::Product => {
                let used = reached.as_ref().map_or(Ok(x.clone()), |reached| where_(reached, x, 0))?;
                let tails = Recurrence::from_end(&used.shifted(axis, false, 0)?, &value, axis)?;
                tails.multiply(products_before(x, axis)?)?
            }
            Reduction::Max | Reduction::Min => {
                let positions = x.positions_along(axis)?;
                let records = where_(x.equal(step.node)?, positions, 0)?;
                let holders = Cumulate { reduction: Reduction::Max, axis }.apply(&records)?;
                return step.each(|_| step.cotangent.spread(&Selection::along(x, axis, &holders), x).map(Some));
            }
        };
        step.each(|_| Ok(Some(Cotangent::within(pulled.clone(), reached.clone()))))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}

/// The product of the elements before each along `axis`.
pub(super) fn products_before(x: &Tensor, axis: usize) -> Result<Tensor> {
    Cumulate { reduction: Reduction::Product, axis }.apply(&x.shifted(axis, true, 1)?)
}
