use dimwise_shape::Requirements;

use super::Primitive;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Selection, Signature, Tensor, Type, Variable};

/// The LU factors of a float matrix, with partial pivoting: `(n,n)->(n+1,n)`.
///
/// Step `j` swaps row `j` with the first row from `j` on whose element `j` is largest in magnitude,
/// and eliminates below it unless that element is zero. The first `n` rows hold `U`, and below the
/// diagonal the rest of the unit triangle `L`. The last holds the row that each step chose.
///
/// Solves and determinants are spelled out in it after derivatives are taken, as it has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lu;

impl Lu {
    /// The factors of `a` or of its transpose, and whether it is the latter.
    ///
    /// A view and its transpose get the same factors, so a solve and its derivative share them.
    pub(crate) fn of_either_way(a: &Tensor) -> Result<(Tensor, bool)> {
        let transposed = Selection::of(a).is_some_and(|(_, selection)| {
            let place = |axis| selection.map.variables().position(|v| v == Variable::Axis(axis));
            place(a.rank() - 1).zip(place(a.rank() - 2)).is_some_and(|(across, down)| across < down)
        });
        let a = if transposed { a.matrix_transpose()? } else { a.clone() };
        Ok((Lu::of(&a)?, transposed))
    }

    /// The factors of `a`.
    pub(crate) fn of(a: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut axes = a.square_axes(&mut needs)?;
        axes[a.rank() - 2] = (axes[a.rank() - 2].size() + 1).into();
        let ty = Type::new(a.dtype(), axes);
        Tensor::new(Lu, [a.clone()], ty, needs)
    }
}

impl Primitive for Lu {
    fn name(&self) -> &'static str {
        "lu"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2], 2))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.no_derivative()
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
