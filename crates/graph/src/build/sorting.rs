//! Sorting, searching and running totals.

use dimwise_scalar::{DType, Reduction};
use dimwise_shape::Requirements;

use super::reductions::accumulator;
use super::{Along, AxisRef, fit_into, stack};
use crate::ops::{ArgExtreme, Cumulate, Nonzero, SearchSorted, Sort};
use crate::{Error, Result, Tensor, operation};

impl Tensor {
    /// Runs `work` on this tensor with `axis` last, and moves that axis back.
    pub(crate) fn along_last(
        &self,
        axis: impl Into<AxisRef>,
        work: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let at = self.axis_position(axis)?;
        let last = self.rank() - 1;
        work(&self.move_axis(at, last)?)?.move_axis(last, at)
    }

    /// The elements in ascending order along `axis`, with NaN last.
    #[track_caller]
    pub fn sort(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("sort", || self.along_last(axis, |x| Sort { gives_positions: false }.apply(x)))
    }

    /// The positions that would sort `axis`. Equal elements keep their order.
    #[track_caller]
    pub fn argsort(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("argsort", || self.along_last(axis, |x| Sort { gives_positions: true }.apply(x)))
    }

    /// A tensor whose order is the reverse of this one's. Doing it twice gives this one.
    fn reversed_order(&self) -> Result<Tensor> {
        if self.dtype().is_float() { self.negative() } else { self.invert() }
    }

    /// The elements in descending order along `axis`, with NaN last.
    #[track_caller]
    pub fn sort_descending(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("sort", || self.reversed_order()?.sort(axis)?.reversed_order())
    }

    /// The positions that would sort `axis` in descending order. Equal elements keep their order.
    #[track_caller]
    pub fn argsort_descending(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("argsort", || self.reversed_order()?.argsort(axis))
    }

    fn arg_extreme(&self, greatest: bool, along: Along) -> Result<Tensor> {
        self.folding(along, |axes| ArgExtreme { greatest }.apply(&self.lanes(axes)?))
    }

    /// Where the first greatest element, or the first NaN, stands. Several axes count as one.
    #[track_caller]
    pub fn argmax(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("argmax", || self.arg_extreme(true, along.into()))
    }

    /// Where the first least element, or the first NaN, stands. Several axes count as one.
    #[track_caller]
    pub fn argmin(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("argmin", || self.arg_extreme(false, along.into()))
    }

    /// Where each of `values` would go in this sorted vector: before its equals, or after if `right`.
    #[track_caller]
    pub fn searchsorted(&self, values: &Tensor, right: bool) -> Result<Tensor> {
        operation("searchsorted", || {
            if self.rank() != 1 {
                return Err(Error::shape(format!("a vector is needed, not {}", self.ty())));
            }
            let dtype = self.dtype().promote(values.dtype());
            SearchSorted { right }.apply(&self.astype(dtype)?, &values.astype(dtype)?)
        })
    }

    /// The running `reduction` along `axis`, in `dtype`.
    #[track_caller]
    pub fn cumulate(
        &self,
        reduction: Reduction,
        axis: impl Into<AxisRef>,
        dtype: DType,
    ) -> Result<Tensor> {
        operation("cumulate", || {
            Cumulate { reduction, axis: self.axis_position(axis)? }.apply(&self.astype(dtype)?)
        })
    }

    /// The running sum along `axis`. Booleans and integers add up in 64 bits.
    #[track_caller]
    pub fn cumsum(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("cumsum", || self.cumulate(Reduction::Sum, axis, accumulator(self.dtype())))
    }

    /// The running product along `axis`. Booleans and integers multiply in 64 bits.
    #[track_caller]
    pub fn cumprod(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("cumprod", || self.cumulate(Reduction::Product, axis, accumulator(self.dtype())))
    }

    /// The row-major positions of the nonzero elements.
    #[track_caller]
    pub fn flatnonzero(&self) -> Result<Tensor> {
        operation("flatnonzero", || Nonzero::apply(&self.by_position().astype(DType::Bool)?))
    }

    /// The position of each nonzero element, as a row.
    #[track_caller]
    pub fn argwhere(&self) -> Result<Tensor> {
        operation("argwhere", || {
            let rows = stack(&self.by_position().at_least_rank(1)?.nonzero()?, 1)?;
            rows.index_along(1, ..self.rank())
        })
    }

    /// For each axis, the positions of the nonzero elements, in row-major order.
    ///
    /// Their number is a symbol, the same one for every use of this tensor as a mask.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        operation("nonzero", || {
            if self.rank() == 0 {
                return Err(Error::shape("a scalar has no axes; give it one first"));
            }
            self.flatnonzero()?.unravel(&self.shape())
        })
    }
}

/// The positions that would sort `axis` by the last of `keys`, then by the one before, and so on.
#[track_caller]
pub fn lexsort(keys: &[Tensor], axis: impl Into<AxisRef>) -> Result<Tensor> {
    operation("lexsort", || {
        let axis = axis.into();
        let (first, others) =
            keys.split_first().ok_or_else(|| Error::value("at least one key is needed"))?;
        let mut needs = Requirements::default();
        for key in others {
            fit_into(key.axes(), first.ty().axes.clone(), &mut needs)?;
        }
        let first = first.with_axes(first.ty().axes.clone(), needs)?;
        others.iter().try_fold(first.argsort(&axis)?, |order, key| {
            let refined = key.take_along_axis(&order, &axis)?.argsort(&axis)?;
            order.take_along_axis(&refined, &axis)
        })
    })
}
