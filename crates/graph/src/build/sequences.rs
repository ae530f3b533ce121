//! Differences, sliding windows, convolution and interpolation.

use dimwise_scalar::{DType, Reduction};
use dimwise_shape::{Axis, Requirements, Size};
use smallvec::smallvec;

use super::{AxisRef, Operand, OutOfRange, Padding, concatenate, positions, where_};
use crate::{Coordinate, Error, Result, Selection, Tensor, Variable, operation};

/// The highest order of difference. Beyond it, the binomial weights overflow a `float64`.
const MAX_ORDER: i64 = 1024;

/// Which results of a convolution are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Wherever the vectors overlap at all.
    Full,
    /// The middle ones, as many as the longer vector has elements.
    Same,
    /// Wherever the shorter vector lies within the longer.
    Valid,
}

impl Tensor {
    /// Along axis `at`, all elements but the last, and all but the first.
    pub(crate) fn neighbours(&self, at: usize) -> Result<[Tensor; 2]> {
        let length = (self.axes()[at].size() - 1).max(0);
        let from = |start| self.span(at, start, length.clone(), Requirements::default());
        Ok([from(Size::ZERO)?, from(Size::ONE)?])
    }

    /// Each element less the one before it along `axis`, `order` times over.
    ///
    /// For booleans, whether the two differ. `ends` go before and after the axis first.
    #[track_caller]
    pub fn diff(
        &self,
        order: i64,
        axis: impl Into<AxisRef>,
        ends: [Option<&Tensor>; 2],
    ) -> Result<Tensor> {
        operation("diff", || {
            if !(0..=MAX_ORDER).contains(&order) {
                return Err(Error::value(format!(
                    "the order may be 0 to {MAX_ORDER}, not {order}"
                )));
            }
            let at = self.axis_position(axis)?;
            let mut slab = self.ty().axes.clone();
            slab[at] = Axis::UNIT;
            let stretch = |end: &Tensor| match end.rank() {
                0 => end.broadcast_to(slab.clone()),
                _ => Ok(end.clone()),
            };
            let [before, after] = ends.map(|end| end.filter(|_| order > 0).map(stretch));
            let pieces = [before, Some(Ok(self.clone())), after].into_iter().flatten();
            let pieces = pieces.collect::<Result<Vec<_>>>()?;
            let whole = if pieces.len() == 1 { self.clone() } else { concatenate(&pieces, at)? };
            whole.positionally(|whole| {
                (0..order).try_fold(whole.clone(), |x, _| {
                    let [earlier, later] = x.neighbours(at)?;
                    if x.dtype() == DType::Bool {
                        later.not_equal(earlier)
                    } else {
                        later.subtract(earlier)
                    }
                })
            })
        })
    }

    /// The integral along `axis` by the trapezoidal rule, with these widths between the elements.
    ///
    /// `widths` is a scalar, a vector along that axis, or broadcasts to the intervals.
    #[track_caller]
    pub fn trapezoid(
        &self,
        widths: impl Into<Operand>,
        axis: impl Into<AxisRef>,
    ) -> Result<Tensor> {
        operation("trapezoid", || {
            let at = self.axis_position(axis)?;
            let widths = match widths.into() {
                Operand::Tensor(widths) if widths.rank() == 1 => {
                    widths.by_position().along_axis(at, self.rank())?.into()
                }
                widths => widths,
            };
            self.positionally(|x| {
                let [earlier, later] = x.neighbours(at)?;
                earlier.add(later)?.multiply(widths)?.divide(2.0)?.sum(at)
            })
        })
    }

    /// Every run of `window` consecutive elements along `axis`, each along a new last axis.
    #[track_caller]
    pub fn sliding_windows(
        &self,
        window: impl Into<Axis>,
        axis: impl Into<AxisRef>,
    ) -> Result<Tensor> {
        operation("sliding_window_view", || {
            let (window, at) = (window.into(), self.axis_position(axis)?);
            let axis = &self.axes()[at];
            let mut needs = Requirements::default();
            needs.length(window.size())?;
            needs.at_most(window.size(), axis.size(), || {
                format!("a window of {} does not fit in {}", window.size(), axis.describe())
            })?;
            let mut selection = Selection::identity(self.axes().iter().cloned());
            selection.axes[at] = axis.resized(axis.size() - window.size() + 1);
            selection.axes.push(window);
            selection.map.coordinates[at] =
                Coordinate::along(at).plus(Variable::Axis(self.rank()), Size::ONE);
            selection.apply_requiring(self, needs)
        })
    }

    /// The discrete convolution of two vectors, neither of which may be empty.
    #[track_caller]
    pub fn convolve(&self, other: &Tensor, overlap: Overlap) -> Result<Tensor> {
        operation("convolve", || convolution(self, other, overlap, false))
    }

    /// The cross-correlation of two vectors: the convolution with `other` reversed.
    #[track_caller]
    pub fn correlate(&self, other: &Tensor, overlap: Overlap) -> Result<Tensor> {
        operation("correlate", || convolution(self, &other.flip(..)?, overlap, true))
    }

    /// The piecewise linear function through the points `(knots, values)`, at each element.
    ///
    /// `knots` must increase. `outside` are the results below and above them, by default the end values.
    #[track_caller]
    pub fn interp(
        &self,
        knots: &Tensor,
        values: &Tensor,
        outside: [Option<Operand>; 2],
    ) -> Result<Tensor> {
        operation("interp", || {
            let (knots, values) = (as_samples(knots, DType::F64)?, as_samples(values, DType::F64)?);
            let mut needs = Requirements::default();
            let count = knots.axes()[0].pair(&values.axes()[0], &mut needs)?.size().clone();
            let knots = knots.with_axes(smallvec![(&count).into()], needs)?;
            let values = values.with_axes(smallvec![(&count).into()], Requirements::default())?;
            self.astype(DType::F64)?.positionally(|x| {
                let above = knots.searchsorted(x, true)?;
                let right = above.maximum(1)?.minimum(&count - 1)?;
                let point = |at: &Tensor| {
                    let take = |from: &Tensor| from.take(at, 0, OutOfRange::Clip);
                    Ok::<_, Error>((take(&knots)?, take(&values)?))
                };
                let ((x0, y0), (x1, y1)) = (point(&right.subtract(1)?)?, point(&right)?);
                let slope = y1.subtract(&y0)?.divide(x1.subtract(&x0)?)?;
                let line = slope.multiply(x.subtract(&x0)?)?.add(&y0)?;
                // The line keeps the slope for the gradient, unless that would lose the knot's value.
                let lost = |knot: &Tensor| x.equal(knot)?.bitwise_and(line.isfinite()?.invert()?);
                let inside = where_(lost(&x1)?, &y1, where_(lost(&x0)?, &y0, &line)?)?;
                let [below, beyond] = outside;
                let above = where_(x.greater(&x1)?, beyond.unwrap_or(y1.into()), inside)?;
                where_(x.less(&x0)?, below.unwrap_or(y0.into()), above)
            })
        })
    }
}

/// `x` as a vector of `dtype`, by position, which may not be empty.
fn as_samples(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let x = x.by_position().at_least_rank(1)?.astype(dtype)?;
    let [axis] = x.axes() else {
        return Err(Error::shape(format!("a vector is needed, not {}", x.ty())));
    };
    let mut needs = Requirements::default();
    needs.at_most(1, axis.size(), || format!("{} may not be empty", axis.describe()))?;
    x.with_axes(x.ty().axes.clone(), needs)
}

/// The longer and the shorter of two vectors, and 1 if the second is the longer, else 0.
fn by_length(a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor, Size)> {
    // Each length stands twice in that of the result, so a chain of these would double it each time.
    let unnamed = |x: &Tensor| {
        let length = crate::measure::abbreviated(x.size(), 24, "length", None)?;
        x.with_axes(smallvec![length.into()], Requirements::default())
    };
    let (a, b) = (unnamed(a)?, unnamed(b)?);
    let (n, m) = (a.size(), b.size());
    let swapped = (&m - &n).min(1).max(0);
    Ok(match swapped.as_int() {
        Some(0) => (a, b, swapped),
        Some(_) => (b, a, swapped),
        None => {
            let both = concatenate(&[a, b], 0)?;
            let long = both.span(0, &n * &swapped, n.max(&m), Requirements::default())?;
            let short = both.span(0, &n - &n * &swapped, n.min(&m), Requirements::default())?;
            (long, short, swapped)
        }
    })
}

/// `count` windows of the vector `x` from `start` on, each a column of `width` elements.
fn window_columns(x: &Tensor, start: Size, width: &Size, count: &Size) -> Result<Tensor> {
    let coordinate = Coordinate::stepping(start, 0, Size::ONE).plus(Variable::Axis(1), Size::ONE);
    Selection::affine([coordinate], [width.into(), count.into()]).apply(x)
}

fn convolution(a: &Tensor, b: &Tensor, overlap: Overlap, is_correlation: bool) -> Result<Tensor> {
    let (by_name, dtype) = (a.is_by_name() || b.is_by_name(), a.dtype().promote(b.dtype()));
    let (a, b) = (as_samples(a, dtype)?, as_samples(b, dtype)?);
    let (long, short, swapped) = by_length(&a, &b)?;
    let (length, width) = (long.size(), short.size());
    let inner = &length - &width + 1;
    let (before, total) = match overlap {
        Overlap::Full => (&width - 1, a.size() + b.size() - 1),
        // NumPy centres a correlation the other way round when it swaps the vectors.
        Overlap::Same if is_correlation => ((&width - swapped).floor_div(2), length.clone()),
        Overlap::Same => (width.floor_div(2), length.clone()),
        Overlap::Valid => (Size::ZERO, inner.clone()),
    };
    let after = if overlap == Overlap::Same { &width - 1 - &before } else { before.clone() };
    let weights = short.flip(0)?.expand_dims(1)?;
    let weigh = |windows: Tensor, weights: &Tensor| {
        windows.multiply(weights)?.reduce(Reduction::Sum, 0, dtype)
    };
    let mut result = weigh(window_columns(&long, Size::ZERO, &width, &inner)?, &weights)?;
    if !before.is(0) || !after.is(0) {
        let zeros = Padding::Constant([0.into(), 0.into()]);
        let padded = long.pad(0, [before.clone(), after.clone()], &zeros)?;
        // A weight that hangs over the end must not count, or an infinite one would give NaN.
        let edge = |start: Size, count: &Size| {
            let place =
                positions(&width)?.expand_dims(1)?.add(positions(count)?)?.add(&start - &before)?;
            let is_inside = place.greater_equal(0)?.bitwise_and(place.less(&length)?)?;
            let weights = where_(is_inside, &weights, Operand::Int(0).to_dtype(dtype)?)?;
            weigh(window_columns(&padded, start, &width, count)?, &weights)
        };
        result =
            concatenate(&[edge(Size::ZERO, &before)?, result, edge(&before + &inner, &after)?], 0)?;
    }
    let own = &a.axes()[0];
    let axis = if overlap == Overlap::Same && total == *own.size() {
        own.clone()
    } else {
        own.resized(total)
    };
    Ok(result.with_axes(smallvec![axis], Requirements::default())?.with_by_name(by_name))
}
