//! Moving, adding and stretching axes.

use dimwise_shape::{Axes, Axis, Requirements, describe_shape, rules};

use super::{Along, AxisRef};
use crate::signature::broadcast_batches;
use crate::{Error, Result, Selection, Tensor, operation};

/// The axes `target`, once `source` is broadcast to them. They gain its names, and never stretch.
pub(crate) fn fit_into(
    source: &[Axis],
    mut target: Axes,
    needs: &mut Requirements,
) -> Result<Axes> {
    let wanted = target.clone();
    let in_context = |cause: &dyn std::fmt::Display| {
        let (source, wanted) = (describe_shape(source), describe_shape(&wanted));
        Error::shape(format!("cannot broadcast {source} to {wanted}: {cause}"))
    };
    if source.len() > target.len() {
        return Err(in_context(&"it has more axes"));
    }
    for (goal, own) in target.iter_mut().rev().zip(source.iter().rev()) {
        let fitted = if own.is_unit() { goal.broadcast(own, needs) } else { goal.pair(own, needs) };
        *goal = fitted.map_err(|error| in_context(&error))?;
    }
    Ok(target)
}

impl Tensor {
    /// The axes in the given order.
    #[track_caller]
    pub fn transpose(&self, order: impl IntoIterator<Item = impl Into<AxisRef>>) -> Result<Tensor> {
        operation("transpose", || {
            let order = self.axis_positions(order)?;
            if order.len() != self.rank() {
                let (count, shape) = (order.len(), describe_shape(self.axes()));
                return Err(Error::shape(format!("{count} axes are given for the shape {shape}")));
            }
            self.arrange(order.into_iter().map(Some))
        })
    }

    /// The axes in reverse order.
    #[track_caller]
    pub fn t(&self) -> Result<Tensor> {
        self.transpose((0..self.rank()).rev())
    }

    /// The last two axes swapped.
    #[track_caller]
    pub fn matrix_transpose(&self) -> Result<Tensor> {
        operation("matrix_transpose", || {
            self.matrix_axes()?;
            self.move_axis(self.rank() - 1, self.rank() - 2)
        })
    }

    /// See [`Selection::arranging`].
    pub(crate) fn arrange(&self, order: impl IntoIterator<Item = Option<usize>>) -> Result<Tensor> {
        Selection::arranging(self.axes(), order).apply(self)
    }

    /// The axis at position `from` moved to position `to`.
    pub(crate) fn move_axis(&self, from: usize, to: usize) -> Result<Tensor> {
        let mut order: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).map(Some).collect();
        order.insert(to, Some(from));
        self.arrange(order)
    }

    /// Some axes moved to other positions. The rest keep their order.
    #[track_caller]
    pub fn moveaxis(&self, from: &[AxisRef], to: &[AxisRef]) -> Result<Tensor> {
        operation("moveaxis", || {
            let (from, to) = (self.axis_positions(from)?, self.axis_positions(to)?);
            if from.len() != to.len() {
                return Err(Error::shape("each axis that moves needs one destination"));
            }
            let mut others = (0..self.rank()).filter(|axis| !from.contains(axis));
            let moved = |place| to.iter().position(|&goal| goal == place).map(|at| from[at]);
            self.arrange((0..self.rank()).map(|place| moved(place).or_else(|| others.next())))
        })
    }

    /// Two axes in each other's place.
    #[track_caller]
    pub fn swapaxes(&self, a: impl Into<AxisRef>, b: impl Into<AxisRef>) -> Result<Tensor> {
        operation("swapaxes", || {
            let mut order: Vec<_> = (0..self.rank()).map(Some).collect();
            order.swap(self.axis_position(a)?, self.axis_position(b)?);
            self.arrange(order)
        })
    }

    /// With leading axes of length 1 added until there are `rank` axes.
    #[track_caller]
    pub fn at_least_rank(&self, rank: usize) -> Result<Tensor> {
        let added = (self.rank()..rank).map(|_| None);
        operation("atleast_nd", || self.arrange(added.chain((0..self.rank()).map(Some))))
    }

    /// This vector, placed to broadcast along axis `at` of a tensor of this rank.
    pub(crate) fn along_axis(&self, at: usize, rank: usize) -> Result<Tensor> {
        self.arrange((at..rank).map(|place| (place == at).then_some(0)))
    }

    /// Runs `work` on this tensor by position, and gives a by-name result if this one is by-name.
    pub(crate) fn positionally(
        &self,
        work: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        Ok(work(&self.by_position())?.with_by_name(self.is_by_name()))
    }

    /// A new axis of length 1, at this position of the result.
    #[track_caller]
    pub fn expand_dims(&self, axis: i64) -> Result<Tensor> {
        self.expand_dims_at(&[axis])
    }

    /// New axes of length 1, at these positions of the result.
    #[track_caller]
    pub fn expand_dims_at(&self, axes: &[i64]) -> Result<Tensor> {
        operation("expand_dims", || {
            let rank = self.rank() + axes.len();
            let mut order: Vec<_> = (0..rank).map(Some).collect();
            for &axis in axes {
                if order[rules::wrap_axis(axis, rank)?].take().is_none() {
                    return Err(Error::shape(format!("axis {axis} is given twice")));
                }
            }
            let mut own = 0..;
            self.arrange(order.into_iter().map(|place| place.and_then(|_| own.next())))
        })
    }

    /// Without the given axes, whose length must be 1. `..` drops those known to have length 1.
    #[track_caller]
    pub fn squeeze(&self, axes: impl Into<Along>) -> Result<Tensor> {
        operation("squeeze", || {
            let along = axes.into();
            let is_unit = |axis: &usize| along.axes.is_some() || self.axes()[*axis].is_unit();
            let dropped: crate::AxisSet = self.axis_set(&along)?.iter().filter(is_unit).collect();
            let mut needs = Requirements::default();
            for axis in dropped.iter().map(|at| &self.axes()[at]) {
                needs.equal(axis.size(), &1.into(), || {
                    format!("{} must have length 1", axis.describe())
                })?;
            }
            let kept = dropped.others(self.rank()).map(Some);
            Selection::arranging(self.axes(), kept).apply_requiring(self, needs)
        })
    }

    /// The tensor stretched to `axes`. A by-name tensor is lined up with them by name.
    #[track_caller]
    pub fn broadcast_to(&self, axes: Axes) -> Result<Tensor> {
        operation("broadcast_to", || {
            let mut needs = Requirements::default();
            axes.iter().try_for_each(|axis| needs.length(axis.size()))?;
            let source = if self.is_by_name() { self.lined_up_with(&axes)? } else { self.clone() };
            let axes = fit_into(source.axes(), axes, &mut needs)?;
            Selection::stretching(source.axes(), axes).apply_requiring(&source, needs)
        })
    }

    /// This tensor's named axes where `axes` has the same names, and length 1 elsewhere.
    pub(crate) fn lined_up_with(&self, axes: &[Axis]) -> Result<Tensor> {
        if self.axes().iter().map(Axis::name).eq(axes.iter().map(Axis::name)) {
            return Ok(self.clone());
        }
        let mut order = vec![None; axes.len()];
        for (at, own) in self.axes().iter().enumerate() {
            let mut places = (0..axes.len()).filter(|&place| axes[place].name() == own.name());
            match (own.name(), places.next(), places.next()) {
                (Some(_), Some(place), None) if order[place].is_none() => order[place] = Some(at),
                (None, ..) if own.is_unit() => {}
                _ => {
                    let (source, target) = (describe_shape(self.axes()), describe_shape(axes));
                    let axis = own.describe();
                    return Err(Error::shape(format!(
                        "cannot line {source} up with {target} by name: {axis} has no one match"
                    )));
                }
            }
        }
        self.arrange(order)
    }
}

/// The tensors stretched to their common shape.
#[track_caller]
pub fn broadcast_arrays(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    operation("broadcast_arrays", || {
        let by_name = tensors.iter().any(Tensor::is_by_name);
        let (mut operands, mut needs) =
            (tensors.iter().cloned().collect(), Requirements::default());
        let axes = broadcast_batches(&mut operands, &[], &mut needs)?;
        let stretch = |x: &Tensor| {
            let selection = Selection::stretching(x.axes(), axes.clone());
            Ok(selection.apply_requiring(x, needs.clone())?.with_by_name(by_name))
        };
        operands.iter().map(stretch).collect()
    })
}
