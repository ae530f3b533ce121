//! Sorting, searching and running totals.

use dimwise_scalar::{DType, Reduction};

use super::AxisRef;
use super::reductions::accumulator;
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

    fn arg_extreme(&self, greatest: bool, axis: AxisRef) -> Result<Tensor> {
        let at = self.axis_position(axis)?;
        ArgExtreme { greatest }.apply(&self.move_axis(at, self.rank() - 1)?)
    }

    /// Where the first greatest element, or the first NaN, stands along `axis`.
    #[track_caller]
    pub fn argmax(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("argmax", || self.arg_extreme(true, axis.into()))
    }

    /// Where the first least element, or the first NaN, stands along `axis`.
    #[track_caller]
    pub fn argmin(&self, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("argmin", || self.arg_extreme(false, axis.into()))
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

    /// For each axis, the positions of the nonzero elements, in row-major order.
    ///
    /// Their number is a symbol, the same one for every use of this tensor as a mask.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        operation("nonzero", || {
            if self.rank() == 0 {
                return Err(Error::shape("a scalar has no axes; give it one first"));
            }
            Nonzero::apply(&self.astype(DType::Bool)?)?.unravel(&self.shape())
        })
    }
}
