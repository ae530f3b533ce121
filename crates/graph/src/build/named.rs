//! Naming axes, and indexing by name and by label as xarray does.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Dim, Label, Requirements, describe_shape};

use super::indexing::{Gather, pick};
use super::{AxisRef, Index, Slice};
use crate::ops::{Constant, Op};
use crate::{Array, Coordinate, Error, Result, Selection, Tensor, operation};

/// What to pick along an axis, by label.
#[derive(Clone, Debug)]
pub enum Labels {
    /// One label. The axis goes away.
    One(Label),
    /// These labels, in this order.
    Many(Vec<Label>),
    /// From one label to another, both included. `None` is that end of the axis.
    Between(Option<Label>, Option<Label>),
}

/// What an axis is to be called.
#[derive(Clone, Debug)]
pub enum NewName {
    /// Another name, with the labels kept.
    Name(String),
    /// The whole of this dim, which must be as long.
    Dim(Dim),
    /// Nothing.
    Unnamed,
}

impl Tensor {
    /// This tensor under `axes`, whose lengths are equal to its own if `needs` are met.
    pub(crate) fn with_axes(&self, axes: Axes, needs: Requirements) -> Result<Tensor> {
        // A constant stays one, so that it still gives constant shapes as an index.
        if let Op::Constant(constant) = self.op()
            && needs.is_empty()
            && self.demands().is_empty()
            && axes.iter().map(Axis::size).eq(self.ty().sizes())
        {
            let renamed = Tensor::new(constant.clone(), [], self.ty().with_axes(axes), needs)?;
            return Ok(renamed.with_by_name(self.is_by_name()));
        }
        Selection::identity(axes).apply_requiring(self, needs)
    }

    /// This tensor with more known of its axes. `None` leaves an axis as it is.
    ///
    /// A length becomes a requirement. A name may be added, but not changed.
    #[track_caller]
    pub fn specify_shape(&self, shape: &[Option<Axis>]) -> Result<Tensor> {
        operation("specify_shape", || {
            if shape.len() != self.rank() {
                let (count, own) = (shape.len(), describe_shape(self.axes()));
                return Err(Error::shape(format!("{count} axes are given for the shape {own}")));
            }
            let mut needs = Requirements::default();
            let axes = self.axes().iter().zip(shape).map(|(own, given)| match given {
                Some(given) => given.pair(own, &mut needs),
                None => Ok(own.clone()),
            });
            let axes = axes.collect::<dimwise_shape::Result<_>>()?;
            self.with_axes(axes, needs)
        })
    }

    /// This tensor with some axes named anew, all at once, so that two may swap names.
    #[track_caller]
    pub fn rename(&self, names: &[(AxisRef, NewName)]) -> Result<Tensor> {
        operation("rename", || {
            let mut needs = Requirements::default();
            let mut axes = self.ty().axes.clone();
            let positions = self.axis_positions(names.iter().map(|(axis, _)| axis))?;
            for (at, (_, name)) in positions.into_iter().zip(names) {
                let (old, size) = (&self.axes()[at], axes[at].size().clone());
                axes[at] = match (name, old.dim()) {
                    (NewName::Unnamed, _) => size.into(),
                    (NewName::Dim(dim), _) => Axis::from(dim).pair(&size.into(), &mut needs)?,
                    (NewName::Name(name), Some(dim)) => {
                        Axis::of(dim.renamed(name), old.part().clone(), size)
                    }
                    (NewName::Name(name), None) => (&Dim::sized("", size).renamed(name)).into(),
                };
            }
            self.with_axes(axes, needs)
        })
    }

    /// Indexes axes by name, as xarray's `isel` does.
    ///
    /// Unnamed vectors index their axes independently. Named indices line up by name, with each
    /// other and with the axes that stay.
    #[track_caller]
    pub fn isel(&self, indexers: &[(AxisRef, Index)]) -> Result<Tensor> {
        operation("isel", || {
            let positions = self.axis_positions(indexers.iter().map(|(axis, _)| axis))?;
            let mut outer = Outer::default();
            for (at, axis) in self.axes().iter().enumerate() {
                let indexer = positions.iter().position(|&indexed| indexed == at);
                outer.push(axis, indexer.map_or(&Index::from(..), |n| &indexers[n].1))?;
            }
            outer.apply(self)
        })
    }

    /// Where each of `labels` stands along `axis`, as a constant vector.
    #[track_caller]
    pub fn locate(&self, axis: impl Into<AxisRef>, labels: &[Label]) -> Result<Tensor> {
        operation("sel", || {
            Constant::of(Array::vector(&self.axes()[self.axis_position(axis)?].locate(labels)?)?)
        })
    }

    /// Indexes axes by label, as xarray's `sel` does.
    #[track_caller]
    pub fn sel(&self, indexers: &[(AxisRef, Labels)]) -> Result<Tensor> {
        operation("sel", || {
            let by_position = |(axis, labels): &(AxisRef, Labels)| {
                let own = &self.axes()[self.axis_position(axis)?];
                let locate =
                    |label: &Label| Ok::<_, Error>(own.locate(std::slice::from_ref(label))?[0]);
                let index = match labels {
                    Labels::One(label) => locate(label)?.into(),
                    Labels::Many(labels) => self.locate(axis, labels)?.into(),
                    Labels::Between(first, last) => {
                        let [start, stop] = own.locate_range(first.as_ref(), last.as_ref())?;
                        Index::Slice(Slice {
                            start: Some(start.into()),
                            stop: Some(stop.into()),
                            step: None,
                        })
                    }
                };
                Ok((axis.clone(), index))
            };
            self.isel(&indexers.iter().map(by_position).collect::<Result<Vec<_>>>()?)
        })
    }
}

/// A selection under construction, whose axes come in order of first appearance.
#[derive(Default)]
struct Outer {
    selection: Selection,
    needs: Requirements,
    /// For each index tensor, the place of each of its axes in the result.
    places: Vec<Vec<usize>>,
    /// For each axis of the result, whether a named index brought it.
    is_shared: Vec<bool>,
}

impl Outer {
    /// Adds `axis` to the result, or pairs it with one of its name if a named index brought either.
    fn place(&mut self, axis: &Axis, is_shared: bool) -> Result<usize> {
        let axes = &mut self.selection.axes;
        let joins = |&at: &usize| {
            (is_shared || self.is_shared[at])
                && axis.name().is_some()
                && axes[at].name() == axis.name()
        };
        let Some(at) = (0..axes.len()).find(joins) else {
            axes.push(axis.clone());
            self.is_shared.push(is_shared);
            return Ok(axes.len() - 1);
        };
        dimwise_shape::rules::align_by_name(
            &[&axes[at..=at], std::slice::from_ref(axis)],
            &mut self.needs,
        )?;
        axes[at] = axes[at].pair(axis, &mut self.needs)?;
        Ok(at)
    }

    fn push(&mut self, axis: &Axis, index: &Index) -> Result<()> {
        let coordinate = match index {
            Index::At(at) => pick(axis, at, &mut self.needs)?,
            Index::Slice(slice) => {
                let (coordinate, sliced) = slice.cut(axis, 0, &mut self.needs)?;
                let place = self.place(&sliced, false)?;
                coordinate.renumbered(|_| crate::Variable::Axis(place))
            }
            Index::Array(array) if array.dtype() != DType::Bool || array.rank() == 1 => {
                if array.dtype() == DType::Bool {
                    crate::signature::check_labels(&[&array.by_name()], [axis, &array.axes()[0]])?;
                }
                let gather = Gather::new(array, std::slice::from_ref(axis), true, &mut self.needs)?;
                let places = match &gather.inherited {
                    Some(axis) => vec![self.place(axis, false)?],
                    None if gather.axes.iter().all(|axis| axis.dim().is_some()) => gather
                        .axes
                        .iter()
                        .map(|axis| self.place(axis, true))
                        .collect::<Result<_>>()?,
                    None => {
                        return Err(Error::index(
                            "an index with several axes needs a name for each",
                        ));
                    }
                };
                if (1..places.len()).any(|at| places[..at].contains(&places[at])) {
                    return Err(Error::shape("a name repeats in an index; rename one of its axes"));
                }
                self.places.push(places);
                self.selection.indices.extend(gather.positions);
                Coordinate::indexed(self.places.len() - 1)
            }
            _ => {
                return Err(Error::index(
                    "an indexer is an integer, a slice, integers or a 1-D mask",
                ));
            }
        };
        self.selection.map.coordinates.push(coordinate);
        Ok(())
    }

    fn apply(mut self, source: &Tensor) -> Result<Tensor> {
        let rank = self.selection.axes.len();
        for (index, places) in self.selection.indices.iter_mut().zip(&self.places) {
            let order = (0..rank).map(|place| places.iter().position(|&own| own == place));
            *index = index.arrange(order.skip_while(Option::is_none))?;
        }
        self.selection.apply_requiring(source, self.needs)
    }
}
