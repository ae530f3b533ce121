//! Distinct elements, and membership.

use dimwise_scalar::{DType, Kind};
use dimwise_shape::{Requirements, Size};
use smallvec::smallvec;

use super::{AxisRef, Padding, concatenate, lexsort, ones, zeros};
use crate::{Error, Result, Tensor, index, operation};

/// The distinct elements of a tensor. Their number is one symbol, bounded by the number of all.
#[derive(Clone, Debug)]
pub struct Unique {
    /// Each distinct element, in ascending order.
    pub values: Tensor,
    /// Where each first occurs.
    pub indices: Tensor,
    /// For each element, which of `values` it is.
    pub inverse: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
}

impl Unique {
    /// From the `sorted` items, the `order` that sorts them, and whether each differs from the last.
    fn of(sorted: &Tensor, order: &Tensor, differs: Tensor) -> Result<Unique> {
        let count = order.size();
        let is_first =
            concatenate(&[ones(smallvec![count.min(1).into()], DType::Bool)?, differs], 0)?
                .with_axes(smallvec![(&count).into()], Requirements::default())?;
        let starts = is_first.flatnonzero()?;
        let end = Padding::Constant([0.into(), (&count).into()]);
        let blank = zeros(smallvec![count.into()], DType::I64)?;
        Ok(Unique {
            values: sorted.index(index![&starts])?,
            indices: order.index(index![&starts])?,
            inverse: blank.at(index![order]).set(is_first.cumsum(0)?.subtract(1)?)?,
            counts: starts.pad(0, [Size::ZERO, Size::ONE], &end)?.diff(1, 0, [None, None])?,
        })
    }
}

impl Tensor {
    /// This tensor by position, with no name on axis `at`.
    fn unnamed_at(&self, at: usize) -> Result<Tensor> {
        let mut axes = self.ty().axes.clone();
        axes[at] = axes[at].size().into();
        self.by_position().with_axes(axes, Requirements::default())
    }

    /// The distinct elements. NaNs are all distinct, unless `equal_nan`.
    #[track_caller]
    pub fn unique(&self, equal_nan: bool) -> Result<Unique> {
        operation("unique", || {
            let flat = self.ravel()?.unnamed_at(0)?;
            let sorted = flat.sort(0)?;
            let [earlier, later] = sorted.neighbours(0)?;
            let mut differs = later.not_equal(&earlier)?;
            if equal_nan && self.dtype().is_float() {
                differs = differs.bitwise_and(earlier.isnan()?.invert()?)?;
            }
            let unique = Unique::of(&sorted, &flat.argsort(0)?, differs)?;
            let inverse = unique
                .inverse
                .reshape_requiring(self.ty().axes.clone(), Requirements::default())?;
            Ok(Unique { inverse: inverse.with_by_name(self.is_by_name()), ..unique })
        })
    }

    /// The distinct slices along `axis`, in lexicographic order. The other lengths must be known.
    #[track_caller]
    pub fn unique_along(&self, axis: impl Into<AxisRef>) -> Result<Unique> {
        operation("unique", || {
            let at = self.axis_position(axis)?;
            let items = self.unnamed_at(at)?.move_axis(at, 0)?;
            let rows = items.lanes((1..self.rank()).collect())?;
            if rows.axes()[1].size().as_int().is_none_or(|width| width == 0) {
                let found = self.ty();
                return Err(Error::shape(format!(
                    "the other axes of {found} need known lengths above 0"
                )));
            }
            let order = lexsort(&rows.flip(1)?.unstack(1)?, 0)?;
            let [earlier, later] = rows.index(index![&order])?.neighbours(0)?;
            let differs = later.not_equal(earlier)?.any(1)?;
            let unique = Unique::of(&items.index(index![&order])?, &order, differs)?;
            let inverse = unique
                .inverse
                .with_axes(smallvec![self.axes()[at].clone()], Requirements::default())?;
            Ok(Unique { values: unique.values.move_axis(0, at)?, inverse, ..unique })
        })
    }

    /// Whether each element is among those of `members`.
    #[track_caller]
    pub fn isin(&self, members: &Tensor) -> Result<Tensor> {
        operation("isin", || {
            self.positionally(|x| {
                let members = members.ravel()?.unnamed_at(0)?;
                let is_mixed = |signed: &Tensor, other: &Tensor| {
                    signed.dtype().kind() == Kind::Signed && other.dtype() == DType::U64
                };
                // No dtype holds both exactly, but a negative number equals no unsigned one.
                if is_mixed(x, &members) {
                    return x.astype(DType::U64)?.isin(&members)?.bitwise_and(x.greater_equal(0)?);
                }
                if is_mixed(&members, x) {
                    return x.isin(
                        &members.index(index![members.greater_equal(0)?])?.astype(DType::U64)?,
                    );
                }
                let sorted = members.sort(0)?;
                let found = sorted.searchsorted(x, false)?.less(sorted.searchsorted(x, true)?)?;
                if x.dtype().is_float() {
                    found.bitwise_and(x.isnan()?.invert()?)
                } else {
                    Ok(found)
                }
            })
        })
    }
}
