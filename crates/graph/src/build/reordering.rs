//! Reversing, rotating, repeating and picking elements along an axis.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Bounds, Requirements, Size, describe_shape};

use super::indexing::Gather;
use super::{Along, AxisRef, concatenate, positions};
use crate::measure::measure;
use crate::ops::Reshape;
use crate::{Coordinate, Error, Result, Selection, Tensor, operation};

/// What [`Tensor::take`] does with a position that is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfRange {
    /// It counts from the end if it is negative, and is otherwise an error.
    Raise,
    /// It wraps around.
    Wrap,
    /// The nearest end is taken.
    Clip,
}

const NEGATIVE_COUNT: &str = "a count may not be negative";

impl Tensor {
    /// The elements in reverse order along some axes.
    #[track_caller]
    pub fn flip(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("flip", || {
            let mut selection = Selection::identity(self.axes().iter().cloned());
            for at in self.axis_set(&along.into())?.iter() {
                let axis = &self.axes()[at];
                let (last, step) = (axis.size() - 1, Size::from(-1));
                selection.axes[at] = axis.sliced(&last, &step, axis.size().clone());
                selection.map.coordinates[at] = Coordinate::stepping(last, at, step);
            }
            selection.apply(self)
        })
    }

    /// The elements moved `shift` places along `axis`. Those that leave one end come in at the other.
    #[track_caller]
    pub fn roll(&self, shift: impl Into<Size>, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("roll", || {
            let at = self.axis_position(axis)?;
            let length = self.axes()[at].size();
            let moved = shift.into().modulo(length.max(1));
            if moved.is(0) {
                return Ok(self.clone());
            }
            self.positionally(|x| {
                let tail = x.span(at, length - &moved, moved.clone(), Requirements::default())?;
                let head = x.span(at, Size::ZERO, length - &moved, Requirements::default())?;
                concatenate(&[tail, head], at)
            })
        })
    }

    /// The elements moved `shift` places in row-major order. No axis keeps its labels.
    #[track_caller]
    pub fn roll_flat(&self, shift: impl Into<Size>) -> Result<Tensor> {
        operation("roll", || {
            let axes = self.axes().iter().map(|axis| axis.resized(axis.size().clone())).collect();
            let flat = self.lanes((0..self.rank()).collect())?;
            Reshape::apply(&flat.roll(shift, 0)?, axes, Requirements::default())
        })
    }

    /// Axis `at` made `count` times as long, by copies of each element or else of the whole axis.
    fn copied(&self, at: usize, count: &Size, of_each: bool) -> Result<Tensor> {
        if count.is(1) {
            return Ok(self.clone());
        }
        let mut needs = Requirements::default();
        needs.at_most(0, count, || format!("{NEGATIVE_COUNT}, but one is {count}"))?;
        let place = at + usize::from(of_each);
        let mut order: Vec<_> = (0..self.rank()).map(Some).collect();
        order.insert(place, None);
        let mut copies = Selection::arranging(self.axes(), order);
        copies.axes[place] = count.into();
        let mut axes = self.ty().axes.clone();
        axes[at] = axes[at].resized(axes[at].size() * count);
        Reshape::apply(&copies.apply_requiring(self, needs)?, axes, Requirements::default())
    }

    /// Copies of the whole tensor, side by side: as many along each of the last axes as `counts` says.
    #[track_caller]
    pub fn tile(&self, counts: &[Size]) -> Result<Tensor> {
        operation("tile", || {
            let x = self.at_least_rank(counts.len())?;
            let mut counts = counts.iter().zip(x.rank() - counts.len()..);
            counts.try_fold(x, |x, (count, at)| x.copied(at, count, false))
        })
    }

    /// Each element along `axis` repeated: `counts` is one count for all, or one for each.
    #[track_caller]
    pub fn repeat(&self, counts: &Tensor, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("repeat", || {
            let at = self.axis_position(axis)?;
            let is_empty = counts.size().is(0);
            if counts.rank() > 1 || (counts.dtype().is_float() && !is_empty) {
                let found = counts.ty();
                return Err(Error::dtype(format!(
                    "counts are one integer or a vector, not {found}"
                )));
            }
            let whole = counts.by_position().astype(DType::I64)?;
            if counts.size().is(1) {
                return self.copied(at, &whole.squeeze(..)?.to_size()?, true);
            }
            let mut needs = Requirements::default();
            let paired = self.axes()[at].pair(&counts.axes()[0], &mut needs)?;
            let checked = whole.check(&whole.greater_equal(0)?, NEGATIVE_COUNT)?;
            let total = match counts.as_constant().map(|known| known.integers()) {
                Some(known) if known.clone().any(|count| count < 0) => {
                    return Err(Error::value(NEGATIVE_COUNT));
                }
                Some(known) => known.map(|count| Size::from(count as i64)).sum(),
                None => {
                    let fits = checked.cumsum(0)?.greater_equal(0)?;
                    let total =
                        checked.check(&fits, "the sum of the counts overflows 64 bits")?.sum(..)?;
                    measure("total", counts, total.maximum(0)?, Bounds::LENGTH, None)
                }
            };
            let ends = checked.with_axes([paired].into_iter().collect(), needs)?.cumsum(0)?;
            self.take(&ends.searchsorted(&positions(total)?, true)?, at, OutOfRange::Raise)
        })
    }

    /// The elements at `indices` along `axis`, whose place the axes of `indices` take.
    #[track_caller]
    pub fn take(
        &self,
        indices: &Tensor,
        axis: impl Into<AxisRef>,
        out_of_range: OutOfRange,
    ) -> Result<Tensor> {
        operation("take", || {
            let at = self.axis_position(axis)?;
            let length = self.axes()[at].size();
            let indices = match (out_of_range, indices.dtype()) {
                (OutOfRange::Raise, DType::Bool) => indices.astype(DType::I64)?,
                (OutOfRange::Raise, _) | (_, DType::F32 | DType::F64) => indices.clone(),
                (OutOfRange::Wrap, _) => indices.astype(DType::I64)?.remainder(length)?,
                (OutOfRange::Clip, _) => {
                    indices.astype(DType::I64)?.minimum(length - 1)?.maximum(0)?
                }
            };
            self.index_along(at, indices)
        })
    }

    /// For each lane along `axis`, the elements at that lane of `indices`. The other axes broadcast.
    #[track_caller]
    pub fn take_along_axis(&self, indices: &Tensor, axis: impl Into<AxisRef>) -> Result<Tensor> {
        operation("take_along_axis", || {
            let at = self.axis_position(axis)?;
            let by_name = self.is_by_name() || indices.is_by_name();
            let indices = if by_name { self.line_up_lanes(indices, at)? } else { indices.clone() };
            if indices.rank() != self.rank() {
                let (own, theirs) = (describe_shape(self.axes()), describe_shape(indices.axes()));
                return Err(Error::shape(format!(
                    "the indices {theirs} need as many axes as {own}"
                )));
            }
            if !indices.dtype().is_integer() {
                return Err(Error::index(format!(
                    "indices must be integers, not {}",
                    indices.dtype()
                )));
            }
            let mut needs = Requirements::default();
            let mut axes = Axes::new();
            for (place, (own, theirs)) in self.axes().iter().zip(indices.axes()).enumerate() {
                axes.push(match theirs.dim() {
                    _ if place != at => own.broadcast(theirs, &mut needs)?,
                    Some(_) => theirs.clone(),
                    None => own.resized(theirs.size().clone()),
                });
            }
            let mut selection = Selection::stretching(self.axes(), axes);
            selection.map.coordinates[at] = Coordinate::indexed(0);
            selection.indices =
                Gather::new(&indices, &self.axes()[at..=at], true, &mut needs)?.positions;
            Ok(selection.apply_requiring(self, needs)?.with_by_name(by_name))
        })
    }

    /// `indices` lined up with this tensor by name, with the axis that has no match at `at`.
    fn line_up_lanes(&self, indices: &Tensor, at: usize) -> Result<Tensor> {
        let mut goal = self.ty().axes.clone();
        let is_new = |axis: &&Axis| self.axes().iter().all(|own| own.name() != axis.name());
        if let Some(new) = indices.axes().iter().find(is_new) {
            goal[at] = new.clone();
        }
        indices.lined_up_with(&goal)
    }
}
