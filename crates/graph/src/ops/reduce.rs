use dimwise_scalar::{Reduction, ScalarOp};
use dimwise_shape::{Axis, Requirements};
use smallvec::smallvec;

use super::{Primitive, call};
use crate::{AxisSet, Result, Signature, Tensor, Type};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::build::where_;
use crate::{Coordinate, Selection};
use super::cumulate::products_before;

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

/// The op by which `reduction` combines two elements.
pub fn combining(reduction: Reduction) -> ScalarOp {
    match reduction {
        Reduction::Sum => ScalarOp::Add,
        Reduction::Product => ScalarOp::Multiply,
        Reduction::Max => ScalarOp::Maximum,
        Reduction::Min => ScalarOp::Minimum,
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

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let x = &step.node.inputs()[0];
        let restore = |folded: &Tensor| self.unfold(folded, x);
        let cotangent = step.cotangent.moved(restore)?;
        step.each(|_| {
            Ok(Some(match self.reduction {
                Reduction::Sum => cotangent.clone(),
                Reduction::Product => cotangent.scaled(|value| value.multiply(self.product_of_others(x)?))?,
                Reduction::Max | Reduction::Min => {
                    // Ties share. A NaN ties with nothing, and must not look like a zero.
                    let extreme = restore(step.node)?;
                    let ties = x.equal(&extreme)?;
                    let count = restore(&ties.reduce(Reduction::Sum, self.axes, x.dtype())?)?;
                    cotangent.scaled(|value| value.divide(where_(extreme.isnan()?, &extreme, count)?))?.masked(&ties.bitwise_or(extreme.isnan()?)?)?
                }
            }))
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}

impl Reduce {
    /// `folded` stretched back over the axes of `x` that this op folds.
    fn unfold(&self, folded: &Tensor, x: &Tensor) -> Result<Tensor> {
        let kept = self.axes.others(x.rank()).map(Coordinate::along);
        Selection::affine(kept, x.ty().axes.clone()).apply(folded)
    }

    /// For each element, the product of all the others. It divides by nothing, so zeros are safe.
    pub(super) fn product_of_others(&self, x: &Tensor) -> Result<Tensor> {
        let (mut others, mut rest) = (crate::build::ones(Default::default(), x.dtype())?, x.clone());
        for axis in self.axes.iter() {
            let after = products_before(&rest.flip(axis)?, axis)?.flip(axis)?;
            others = others.multiply(products_before(&rest, axis)?.multiply(after)?)?;
            rest = rest.prod(crate::build::Along::keeping(axis))?;
        }
        Ok(others)
    }
}
