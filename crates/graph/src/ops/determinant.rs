use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, Size};

use super::{Cofactors, Lu, Primitive};
use crate::build::where_;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// The determinant of a float matrix, or a part of it: `(n,n)->()`.
///
/// It is spelled out with [`Lu`] before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Determinant {
    /// The determinant itself.
    Value,
    /// Its sign, which is 0 for a singular matrix.
    Sign,
    /// The logarithm of its magnitude.
    LogAbs,
}

impl Determinant {
    pub(crate) fn apply(self, a: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let axes = a.square_axes(&mut needs)?;
        Tensor::new(self, [a.clone()], Type::new(a.dtype(), &axes[..a.rank() - 2]), needs)
    }

    /// What this op stands for.
    pub(crate) fn by_factors(self, a: &Tensor) -> Result<Tensor> {
        let (packed, _) = Lu::of_either_way(a)?;
        let order = Axis::from(packed.length(-1)?);
        let square = packed.block([Size::ZERO, Size::ZERO], [order.clone(), order.clone()])?;
        let pivots = square.diagonal(0, -2, -1)?;
        if self == Determinant::LogAbs {
            return self.of_product(&pivots);
        }
        let swaps =
            packed.block([order.size().clone(), Size::ZERO], [Axis::UNIT, order])?.squeeze(-2)?;
        let stays = swaps.equal(swaps.positions_along(swaps.rank() - 1)?.astype(a.dtype())?)?;
        self.of_product(&where_(stays, &pivots, pivots.negative()?)?)
    }

    /// This part of the product of `factors` along their last axis.
    pub(crate) fn of_product(self, factors: &Tensor) -> Result<Tensor> {
        match self {
            // Adding zero turns a negative zero positive.
            Determinant::Sign => factors.sign()?.prod(-1)?.add(0.0),
            Determinant::LogAbs => factors.abs()?.log()?.sum(-1),
            // Through logarithms, no partial product overflows.
            Determinant::Value => {
                let magnitude =
                    Determinant::LogAbs.of_product(&factors.astype(DType::F64)?)?.exp()?;
                Determinant::Sign.of_product(factors)?.multiply(magnitude.astype(factors.dtype())?)
            }
        }
    }
}

impl Primitive for Determinant {
    fn name(&self) -> &'static str {
        match self {
            Determinant::Value => "det",
            Determinant::Sign => "det_sign",
            Determinant::LogAbs => "log_abs_det",
        }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2], 0))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        if *self == Determinant::Sign {
            return Ok(Pulled::new());
        }
        let a = &step.node.inputs()[0];
        step.through_cores(|cotangent, _| {
            let slope = match self {
                Determinant::Value => Cofactors::apply(a, None),
                _ => a.inv()?.matrix_transpose(),
            };
            slope? * cotangent.expand_dims_at(&[-2, -1])
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
