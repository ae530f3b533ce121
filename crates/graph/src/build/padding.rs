//! Lengthening an axis at its ends.

use dimwise_scalar::DType;
use dimwise_shape::{Condition, ErrorKind, Requirements, Size};

use super::{Along, AxisRef, Operand, OutOfRange, concatenate, full, linspace, positions};
use crate::{Result, Tensor, operation};

/// A summary of some elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    /// The greatest.
    Maximum,
    /// The least.
    Minimum,
    /// The mean, rounded for integers.
    Mean,
    /// The median, rounded for integers.
    Median,
}

/// What the new elements are. Each pair is for the start and for the end.
#[derive(Clone, Debug)]
pub enum Padding {
    /// These values.
    Constant([Operand; 2]),
    /// The element at that end.
    Edge,
    /// The mirror image about the element at that end.
    Reflect,
    /// The mirror image, which repeats the element at that end.
    Symmetric,
    /// The elements from the other end.
    Wrap,
    /// Even steps from the element at that end to these values.
    LinearRamp([Operand; 2]),
    /// A statistic of so many elements at that end, or of all.
    Statistic(Statistic, [Option<Size>; 2]),
}

impl Tensor {
    /// This tensor with `widths` more elements before and after those along `axis`.
    #[track_caller]
    pub fn pad(
        &self,
        axis: impl Into<AxisRef>,
        widths: [Size; 2],
        padding: &Padding,
    ) -> Result<Tensor> {
        operation("pad", || {
            let at = self.axis_position(axis)?;
            let axis = &self.axes()[at];
            let mut needs = Requirements::default();
            for width in &widths {
                needs.at_most(0, width, || {
                    format!("a width may not be negative, but one is {width}")
                })?;
            }
            if !matches!(padding, Padding::Constant(_)) {
                let is_filled =
                    Condition::AtMost((&widths[0] + &widths[1]).min(1), axis.size().clone());
                needs.require(is_filled, ErrorKind::Shape, || {
                    format!(
                        "{} may not be empty, unless it is padded with a constant",
                        axis.describe()
                    )
                })?;
            }
            self.with_axes(self.ty().axes.clone(), needs)?.positionally(|x| {
                let mut pieces = vec![x.clone()];
                for (side, width) in widths.iter().enumerate().filter(|(_, width)| !width.is(0)) {
                    pieces.insert(side * pieces.len(), x.margin(at, side, width, padding)?);
                }
                if pieces.len() == 1 { Ok(x.clone()) } else { concatenate(&pieces, at) }
            })
        })
    }

    /// The `width` elements that go before axis `at`, or after it if `side` is 1.
    fn margin(&self, at: usize, side: usize, width: &Size, padding: &Padding) -> Result<Tensor> {
        let length = self.axes()[at].size();
        let mut axes = self.ty().axes.clone();
        axes[at] = width.into();
        let places = || positions(width)?.add(if side == 0 { -width } else { length.clone() });
        let mirrored = |period: Size, fold: Size| {
            let place = places()?.remainder(period.max(1))?;
            let image = Operand::from(fold).to_tensor()?.subtract(&place)?;
            self.take(&place.minimum(image)?, at, OutOfRange::Raise)
        };
        let end = |count: Size| {
            let start = if side == 0 { Size::ZERO } else { length - &count };
            self.span(at, start, count, Requirements::default())
        };
        match padding {
            Padding::Constant(values) => full(axes, &values[side], self.dtype()),
            Padding::Edge => self.take(&places()?, at, OutOfRange::Clip),
            Padding::Wrap => self.take(&places()?, at, OutOfRange::Wrap),
            Padding::Reflect => mirrored(length * 2 - 2, length * 2 - 2),
            Padding::Symmetric => mirrored(length * 2, length * 2 - 1),
            Padding::LinearRamp(ends) => {
                let edge = self.index_along(at, -(side as i64))?;
                let [ramp, _] = linspace(&ends[side], edge, width, false, Some(self.dtype()))?;
                if side == 0 { ramp } else { ramp.flip(0)? }.move_axis(0, at)
            }
            Padding::Statistic(statistic, counts) => {
                let count =
                    counts[side].as_ref().map_or(length.clone(), |count| count.max(0).min(length));
                let (sample, along) = (end(count)?, Along::keeping(at));
                let value = match statistic {
                    Statistic::Maximum => sample.max(along)?,
                    Statistic::Minimum => sample.min(along)?,
                    Statistic::Mean => sample.mean(along)?,
                    Statistic::Median => sample.median(along)?,
                };
                let is_rounded = value.dtype() == DType::F64 && self.dtype().is_integer();
                full(axes, if is_rounded { value.rint()? } else { value }, self.dtype())
            }
        }
    }
}
