//! Small moves that the rules of ops share.

use dimwise_shape::{Axis, Requirements, Size};

use super::{Operand, full};
use crate::ops::{Op, Positions, Scatter, Update};
use crate::{Result, Selection, Tensor};

impl Tensor {
    /// The elements moved one place along `axis`, to later or earlier ones, with `fill` in the gap.
    pub(crate) fn shifted(
        &self,
        axis: usize,
        later: bool,
        fill: impl Into<Operand>,
    ) -> Result<Tensor> {
        let window = |skips_first: bool| {
            let mut selection = Selection::identity(self.ty().axes.clone());
            selection.axes[axis] = (self.axes()[axis].size() - 1).max(0).into();
            selection.map.coordinates[axis].start = i64::from(skips_first).into();
            selection
        };
        let target = full(self.ty().axes.clone(), fill, self.dtype())?;
        Scatter::apply(
            Update::Set,
            &target,
            window(later),
            &window(!later).apply(self)?,
            Requirements::default(),
        )
    }

    /// Each element's position along `axis`, in a shape that broadcasts to this tensor's.
    pub(crate) fn positions_along(&self, axis: usize) -> Result<Tensor> {
        let trailing = (axis + 1..self.rank()).map(|_| Axis::UNIT);
        Positions::of(
            [self.axes()[axis].clone()].into_iter().chain(trailing).collect(),
            Requirements::default(),
        )
    }

    /// These row-major positions in a tensor of the given shape, as positions along each axis.
    pub(crate) fn unravel(&self, shape: &[Size]) -> Result<Vec<Tensor>> {
        let (mut rest, mut positions) = (self.clone(), Vec::new());
        for length in shape.iter().skip(1).rev() {
            let outer = rest.floor_divide(length)?;
            positions.push(rest.subtract(outer.multiply(length)?)?);
            rest = outer;
        }
        positions.extend(shape.first().map(|_| rest));
        positions.reverse();
        Ok(positions)
    }

    /// The same tensor with no names on its axes.
    pub(crate) fn unnamed(&self) -> Result<Tensor> {
        Selection::identity(self.ty().sizes().map(Axis::from)).apply(self)
    }

    /// Whether this is a float constant with no NaN or infinity, or a view of one.
    pub(crate) fn is_finite_constant(&self) -> bool {
        let source = if matches!(self.op(), Op::Select(_)) { &self.inputs()[0] } else { self };
        source.as_constant().is_some_and(|array| array.dtype().is_float() && array.is_finite())
    }
}
