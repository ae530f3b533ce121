//! Folding axes away.

use dimwise_scalar::{DType, Kind, Reduction};
use dimwise_shape::{Requirements, Size};

use super::{Along, Among, Operand, full};
use crate::ops::{Reduce, Reshape};
use crate::{AxisSet, Result, Tensor, Type, operation};

/// The dtype in which NumPy adds up and multiplies elements of `dtype`.
pub(crate) fn accumulator(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Bool | Kind::Signed => DType::I64,
        Kind::Unsigned => DType::U64,
        Kind::Float => dtype,
    }
}

/// The element that leaves any other unchanged under `reduction`.
pub(super) fn identity(reduction: Reduction, dtype: DType) -> Operand {
    match (reduction, dtype.integer_range()) {
        (Reduction::Sum, _) => 0.into(),
        (Reduction::Product, _) => 1.into(),
        (Reduction::Max, Some((least, _))) => Operand::Int(least),
        (Reduction::Min, Some((_, greatest))) => Operand::Int(greatest),
        (Reduction::Max, None) => f64::NEG_INFINITY.into(),
        (Reduction::Min, None) => f64::INFINITY.into(),
    }
}

impl Tensor {
    /// Folds some axes with `reduction`, in `dtype`.
    #[track_caller]
    pub fn reduce(
        &self,
        reduction: Reduction,
        along: impl Into<Along>,
        dtype: DType,
    ) -> Result<Tensor> {
        operation(reduction.name(), || {
            self.folding(along.into(), |axes| {
                Reduce { reduction, axes }.apply(&self.astype(dtype)?)
            })
        })
    }

    /// As [`Tensor::reduce`] in this tensor's dtype, but an empty axis gives the identity.
    pub(crate) fn reduce_or_identity(&self, reduction: Reduction, along: Along) -> Result<Tensor> {
        self.folding(along, |axes| {
            let kept = Type::new(self.dtype(), axes.others(self.rank()).map(|at| &self.axes()[at]));
            if axes.is_empty() {
                Ok(self.clone())
            } else if self.count_along(axes).is(0) {
                let filled = full(kept.axes, identity(reduction, kept.dtype), kept.dtype)?;
                // The empty sum keeps this tensor, and so its requirements, in the graph.
                filled.add(self.reduce(Reduction::Sum, axes, kept.dtype)?)
            } else {
                Tensor::new(
                    Reduce { reduction, axes },
                    [self.clone()],
                    kept,
                    Requirements::default(),
                )
            }
        })
    }

    /// Runs `fold` on the axes that `along` names, and puts them back with length 1 if it says so.
    pub(crate) fn folding(
        &self,
        along: Along,
        fold: impl FnOnce(AxisSet) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let axes = self.axis_set(&along)?;
        let folded = fold(axes)?;
        if !along.keepdims {
            return Ok(folded);
        }
        let mut kept = 0..;
        folded.arrange(
            (0..self.rank()).map(|axis| if axes.contains(axis) { None } else { kept.next() }),
        )
    }

    /// The other axes, and then `axes` merged into one.
    pub(crate) fn lanes(&self, axes: AxisSet) -> Result<Tensor> {
        let order = axes.others(self.rank()).chain(axes.iter()).map(Some);
        let ordered = self.arrange(order.chain(axes.is_empty().then_some(None)))?;
        if axes.len() <= 1 {
            return Ok(ordered);
        }
        let others = axes.others(self.rank()).map(|at| self.axes()[at].clone());
        let merged = others.chain([self.count_along(axes).into()]).collect();
        Reshape::apply(&ordered, merged, Requirements::default())
    }

    /// The number of elements along `axes`.
    pub(crate) fn count_along(&self, axes: AxisSet) -> Size {
        axes.iter().map(|axis| self.axes()[axis].size()).product()
    }

    /// The sum. Booleans and integers add up in 64 bits.
    #[track_caller]
    pub fn sum(&self, along: impl Into<Along>) -> Result<Tensor> {
        self.reduce(Reduction::Sum, along, accumulator(self.dtype()))
    }

    /// The product. Booleans and integers multiply in 64 bits.
    #[track_caller]
    pub fn prod(&self, along: impl Into<Along>) -> Result<Tensor> {
        self.reduce(Reduction::Product, along, accumulator(self.dtype()))
    }

    /// The greatest element, or NaN if there is one. The axes may not be empty.
    #[track_caller]
    pub fn max(&self, along: impl Into<Along>) -> Result<Tensor> {
        self.reduce(Reduction::Max, along, self.dtype())
    }

    /// The least element, or NaN if there is one. The axes may not be empty.
    #[track_caller]
    pub fn min(&self, along: impl Into<Along>) -> Result<Tensor> {
        self.reduce(Reduction::Min, along, self.dtype())
    }

    /// Whether any element is nonzero.
    #[track_caller]
    pub fn any(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("any", || self.reduce(Reduction::Sum, along, DType::Bool))
    }

    /// Whether every element is nonzero.
    #[track_caller]
    pub fn all(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("all", || self.reduce(Reduction::Product, along, DType::Bool))
    }

    /// The arithmetic mean. That of integers is a `float64`, and that of nothing is NaN.
    #[track_caller]
    pub fn mean(&self, along: impl Into<Along>) -> Result<Tensor> {
        Among::from(self.clone()).mean(along)
    }
}
