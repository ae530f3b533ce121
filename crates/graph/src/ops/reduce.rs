use dimwise_scalar::Reduction;
use dimwise_shape::{Axis, Requirements};
use smallvec::smallvec;

use super::{Primitive, call};
use crate::{AxisSet, Result, Signature, Tensor, Type};

/// Its operand folded over some axes, in the operand's own dtype.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    /// How elements are combined.
    pub reduction: Reduction,
    /// The axes that are folded away.
    pub axes: AxisSet,
}

impl Reduce {
    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor> {
        if self.axes.is_empty() {
            return Ok(x.clone());
        }
        let mut needs = Requirements::default();
        let has_identity = matches!(self.reduction, Reduction::Sum | Reduction::Product);
        for axis in self.axes.iter().filter(|_| !has_identity) {
            require_elements(&x.axes()[axis], &mut needs)?;
        }
        let ty = Type::new(x.dtype(), self.axes.others(x.rank()).map(|axis| &x.axes()[axis]));
        Tensor::new(self, [x.clone()], ty, needs)
    }
}

/// An axis with no elements has no greatest or least one.
pub(super) fn require_elements(axis: &Axis, needs: &mut Requirements) -> Result<()> {
    Ok(needs.at_most(1, axis.size(), || format!("{} may not be empty", axis.describe()))?)
}

impl Primitive for Reduce {
    fn name(&self) -> &'static str {
        self.reduction.name()
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        Some(Signature { inputs: smallvec![self.axes], output: AxisSet::default(), is_movable: true })
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [format!("axes={:?}", self.axes.iter().collect::<Vec<_>>())])
    }
}
