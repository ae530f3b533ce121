//! Totals by group.

use dimwise_scalar::{DType, Reduction};
use dimwise_shape::{Axis, Bounds, Requirements, Size};
use smallvec::smallvec;

use super::indexing::Gather;
use super::reductions::accumulator;
use super::{Along, AxisRef, ones, zeros};
use crate::measure::measure;
use crate::ops::{Scatter, Update};
use crate::{Coordinate, Error, Result, Selection, Tensor, operation};

/// Which group each position along an axis belongs to.
#[derive(Clone, Debug)]
pub struct Groups {
    /// A vector of positions along `onto`.
    pub index: Tensor,
    /// The axis that has one position for each group. By default, the dim that `index` indexes.
    pub onto: Option<Axis>,
    /// The axis that is grouped. By default, the one named as that of `index`, or else the first.
    pub axis: Option<AxisRef>,
}

impl From<&Tensor> for Groups {
    fn from(index: &Tensor) -> Groups {
        Groups { index: index.clone(), onto: None, axis: None }
    }
}

impl Groups {
    /// The position of the axis of `x` that is grouped.
    fn position_in(&self, x: &Tensor) -> Result<usize> {
        let ([own], true) = (self.index.axes(), self.index.dtype().is_integer()) else {
            let found = self.index.ty();
            return Err(Error::dtype(format!(
                "the groups must be a vector of integers, not {found}"
            )));
        };
        let is_named = |name: &&str| x.axes().iter().any(|axis| axis.name() == Some(name));
        let default = || own.name().filter(is_named).map_or(0.into(), AxisRef::from);
        x.axis_position(self.axis.clone().unwrap_or_else(default))
    }

    fn totals(&self, x: &Tensor, at: usize) -> Result<Tensor> {
        let onto = self.onto.clone().or_else(|| self.index.ty().indexes.as_ref().map(Axis::from));
        let onto = onto.ok_or_else(|| {
            Error::shape(
                "the number of groups is not known; give a Dim, or declare the index with indexes=",
            )
        })?;
        let mut needs = Requirements::default();
        let mut selection = Selection::identity(x.axes().iter().cloned());
        selection.axes[at] = x.axes()[at].pair(&self.index.axes()[0], &mut needs)?;
        selection.map.coordinates[at] = Coordinate::indexed(0);
        let index = self.index.by_position().along_axis(at, x.rank())?;
        selection.indices =
            Gather::new(&index, std::slice::from_ref(&onto), true, &mut needs)?.positions;
        let mut axes = x.ty().axes.clone();
        axes[at] = onto;
        Scatter::apply(Update::Add, &zeros(axes, x.dtype())?, selection, &x.by_position(), needs)
    }
}

impl Tensor {
    /// The sum of each group. The axis of groups takes the place of the one that is grouped.
    #[track_caller]
    pub fn group_sum(&self, groups: impl Into<Groups>) -> Result<Tensor> {
        operation("group_sum", || {
            let groups = groups.into();
            if self.is_by_name() || groups.index.is_by_name() {
                let own = &self.axes()[groups.position_in(self)?..][..1];
                dimwise_shape::rules::align_by_name(
                    &[own, groups.index.axes()],
                    &mut Requirements::default(),
                )?;
            }
            let totals = groups
                .totals(&self.astype(accumulator(self.dtype()))?, groups.position_in(self)?)?;
            Ok(totals.with_by_name(self.is_by_name() || groups.index.is_by_name()))
        })
    }

    /// The mean of each group, or NaN for one with no members.
    #[track_caller]
    pub fn group_mean(&self, groups: impl Into<Groups>) -> Result<Tensor> {
        operation("group_mean", || {
            let groups = groups.into();
            self.to_real()?.group_sum(groups.clone())?.positionally(|totals| {
                let counts =
                    groups.totals(&ones(groups.index.ty().axes.clone(), DType::I64)?, 0)?;
                let counts = counts.astype(totals.dtype())?;
                totals.divide(counts.along_axis(groups.position_in(self)?, self.rank())?)
            })
        })
    }

    /// How often each integer from 0 up occurs in this vector, or the sum of its `weights`.
    ///
    /// The result reaches to the greatest integer, and is at least `min_length` long.
    #[track_caller]
    pub fn bincount(
        &self,
        weights: Option<&Tensor>,
        min_length: impl Into<Size>,
    ) -> Result<Tensor> {
        operation("bincount", || {
            if self.rank() != 1 || (self.dtype().is_float() && !self.size().is(0)) {
                return Err(Error::dtype(format!(
                    "a vector of integers is needed, not {}",
                    self.ty()
                )));
            }
            let bins = self.by_position().astype(DType::I64)?;
            let used = match self.as_constant() {
                Some(known) => Size::from(known.integers().max().unwrap_or(-1).max(-1) as i64) + 1,
                None => {
                    let greatest = bins.reduce_or_identity(Reduction::Max, Along::default())?;
                    let used = greatest.maximum(-1)?.minimum(i64::MAX - 1)?.add(1)?;
                    measure("bins", self, used, Bounds::LENGTH, None)
                }
            };
            let index = bins.check(&bins.greater_equal(0)?, "an element may not be negative")?;
            let groups = Groups { index, onto: Some(used.max(min_length).into()), axis: None };
            match weights {
                Some(weights) => weights.by_position().astype(DType::F64)?.group_sum(groups),
                None => ones(smallvec![self.size().into()], DType::I64)?.group_sum(groups),
            }
        })
    }
}
