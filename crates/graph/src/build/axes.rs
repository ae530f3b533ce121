//! Naming an axis: by position, by name or by dim.

use std::ops::RangeFull;

use dimwise_shape::{Axes, Axis, Dim, Requirements, Size, describe_shape, printable, rules};

use crate::{AxisSet, Error, Result, Tensor};

/// One axis of a tensor.
#[derive(Clone, Debug)]
pub enum AxisRef {
    /// The axis at this position, counted from the end if it is negative.
    At(i64),
    /// The only axis of this name.
    Named(String),
}

/// The axes that a reduction folds: one, an array of them, or `..` for all.
#[derive(Clone, Debug, Default)]
pub struct Along {
    /// The axes, or `None` for all.
    pub axes: Option<Vec<AxisRef>>,
    /// Whether each stays in the result, unnamed and with length 1.
    pub keepdims: bool,
}

impl Along {
    /// The same axes, kept in the result with length 1.
    pub fn keeping(axes: impl Into<Along>) -> Along {
        Along { keepdims: true, ..axes.into() }
    }
}

macro_rules! axis_from {
    ($($source:ty, $value:ident => $axis:expr;)*) => {$(
        impl From<$source> for AxisRef {
            fn from($value: $source) -> AxisRef {
                $axis
            }
        }
    )*};
}

axis_from! {
    i32, at => AxisRef::At(at.into());
    i64, at => AxisRef::At(at);
    usize, at => AxisRef::At(at.try_into().unwrap_or(i64::MAX));
    &str, name => AxisRef::Named(name.into());
    &Dim, dim => dim.name().into();
    &AxisRef, axis => axis.clone();
}

impl<T: Into<AxisRef>> From<T> for Along {
    fn from(axis: T) -> Along {
        [axis].into()
    }
}

impl<T: Into<AxisRef>, const N: usize> From<[T; N]> for Along {
    fn from(axes: [T; N]) -> Along {
        Along { axes: Some(axes.map(Into::into).into()), keepdims: false }
    }
}

impl From<AxisSet> for Along {
    fn from(axes: AxisSet) -> Along {
        Along { axes: Some(axes.iter().map(Into::into).collect()), keepdims: false }
    }
}

impl From<RangeFull> for Along {
    fn from(_: RangeFull) -> Along {
        Along::default()
    }
}

impl Tensor {
    /// The position of an axis.
    pub fn axis_position(&self, axis: impl Into<AxisRef>) -> Result<usize> {
        let name = match axis.into() {
            AxisRef::At(at) => return Ok(rules::wrap_axis(at, self.rank())?),
            AxisRef::Named(name) => name,
        };
        let mut found = (0..self.rank()).filter(|&at| self.axes()[at].name() == Some(&name));
        let problem = match (found.next(), found.next()) {
            (Some(at), None) => return Ok(at),
            (Some(_), Some(_)) => "more than one axis",
            (None, _) => "no axis",
        };
        let (shape, name) = (describe_shape(self.axes()), printable(&name));
        Err(Error::shape(format!("{shape} has {problem} named {name}")))
    }

    /// The positions of distinct axes, in the order given.
    pub(crate) fn axis_positions(
        &self,
        axes: impl IntoIterator<Item = impl Into<AxisRef>>,
    ) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for axis in axes {
            let at = self.axis_position(axis)?;
            if positions.contains(&at) {
                return Err(Error::shape(format!("axis {at} is given twice")));
            }
            positions.push(at);
        }
        Ok(positions)
    }

    pub(crate) fn axis_set(&self, along: &Along) -> Result<AxisSet> {
        match &along.axes {
            Some(axes) => Ok(self.axis_positions(axes)?.into_iter().collect()),
            None => Ok((0..self.rank()).collect()),
        }
    }

    /// The length of an axis.
    pub fn length(&self, axis: impl Into<AxisRef>) -> Result<Size> {
        Ok(self.axes()[self.axis_position(axis)?].size().clone())
    }

    pub(crate) fn split_last_axis(&self) -> Result<(&Axis, &[Axis])> {
        self.axes().split_last().ok_or_else(|| Error::shape("a scalar has no axis to work along"))
    }

    /// The rows and columns of a stack of matrices.
    pub(crate) fn matrix_axes(&self) -> Result<&[Axis; 2]> {
        self.axes().last_chunk().ok_or_else(|| {
            Error::shape(format!(
                "a matrix needs two axes, but this has {}",
                describe_shape(self.axes())
            ))
        })
    }

    /// The axes of a stack of matrices whose two axes need equal lengths, but not equal names.
    pub(crate) fn square_axes(&self, needs: &mut Requirements) -> Result<Axes> {
        let [rows, columns] = self.matrix_axes()?;
        let length = needs.equal(rows.size(), columns.size(), || {
            format!(
                "a matrix must be square, but has {} by {}",
                rows.describe(),
                columns.describe()
            )
        })?;
        let square = [rows.restated(length.clone()), columns.restated(length)];
        Ok(self.axes()[..self.rank() - 2].iter().cloned().chain(square).collect())
    }
}
