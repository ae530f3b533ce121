//! Picking elements: the one mechanism behind slices, transposes, broadcasts and gathers.

use dimwise_shape::{Axes, Axis, Requirements, Size};
use smallvec::{SmallVec, smallvec};

use crate::ops::{Op, Select};
use crate::{AxisSet, Result, Tensor};

/// What a position in the source may depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variable {
    /// The position along this axis of the result.
    Axis(usize),
    /// The value of this index tensor.
    Index(usize),
}

/// A position along one axis of the source: `start` plus a multiple of each variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Coordinate {
    /// The position where every variable is 0.
    pub start: Size,
    /// How far it moves for a unit of each variable.
    pub steps: SmallVec<[(Variable, Size); 1]>,
}

impl Coordinate {
    /// A fixed position.
    pub fn at(start: impl Into<Size>) -> Coordinate {
        Coordinate { start: start.into(), steps: SmallVec::new() }
    }

    /// The least and the greatest position, given the lengths of a `result` that has elements and the
    /// `value` of each size. It is `None` where those are, and with an index.
    pub fn ends(
        &self,
        result: impl Fn(usize) -> Option<i64>,
        value: impl Fn(&Size) -> Option<i64>,
    ) -> Option<[i128; 2]> {
        let mut ends = [i128::from(value(&self.start)?); 2];
        for (variable, step) in &self.steps {
            let Variable::Axis(axis) = *variable else { return None };
            let span = (i128::from(result(axis)?) - 1) * i128::from(value(step)?);
            let end = &mut ends[usize::from(span > 0)];
            *end = end.saturating_add(span);
        }
        Some(ends)
    }

    /// The position along `axis` of the result.
    pub fn along(axis: usize) -> Coordinate {
        Coordinate::stepping(Size::ZERO, axis, Size::ONE)
    }

    /// `start`, moving by `step` along `axis` of the result.
    pub fn stepping(start: Size, axis: usize, step: Size) -> Coordinate {
        Coordinate { start, steps: smallvec![(Variable::Axis(axis), step)] }
    }

    /// The value of the index tensor numbered `index`.
    pub fn indexed(index: usize) -> Coordinate {
        Coordinate { start: Size::ZERO, steps: smallvec![(Variable::Index(index), Size::ONE)] }
    }

    /// This position, also moving by `step` for a unit of `variable`.
    pub fn plus(mut self, variable: Variable, step: Size) -> Coordinate {
        match self.steps.binary_search_by_key(&variable, |(variable, _)| *variable) {
            Ok(at) => self.steps[at].1 = &self.steps[at].1 + step,
            Err(at) => self.steps.insert(at, (variable, step)),
        }
        self
    }

    /// This position plus `scale` times `other`.
    pub(crate) fn plus_scaled(mut self, other: &Coordinate, scale: &Size) -> Coordinate {
        self.start = self.start + scale * &other.start;
        other.steps.iter().fold(self, |sum, (variable, step)| sum.plus(*variable, scale * step))
    }

    /// The same position, with its variables numbered anew.
    pub(crate) fn renumbered(&self, renumber: impl Fn(Variable) -> Variable) -> Coordinate {
        let start = Coordinate::at(&self.start);
        self.steps
            .iter()
            .fold(start, |sum, (variable, step)| sum.plus(renumber(*variable), step.clone()))
    }
}

/// For each element of a result, where it stands in a source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexMap {
    /// The position along each axis of the source.
    pub coordinates: Vec<Coordinate>,
}

impl IndexMap {
    /// Fails if a position is known to be outside the source, given that the result is not empty.
    ///
    /// The closures give a length of the source, one of the result, and the value of a size.
    pub fn check_range(
        &self,
        source: impl Fn(usize) -> Option<i64>,
        result: impl Fn(usize) -> Option<i64>,
        value: impl Fn(&Size) -> Option<i64>,
    ) -> Result<()> {
        let is_outside = |(at, coordinate): (usize, &Coordinate)| {
            let [least, greatest] = coordinate.ends(&result, &value)?;
            Some(least < 0 || greatest >= source(at)?.into())
        };
        match self.coordinates.iter().enumerate().position(|pair| is_outside(pair) == Some(true)) {
            Some(axis) => Err(crate::Error::index(format!("a view reaches outside axis {axis}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = Variable> + Clone {
        self.coordinates
            .iter()
            .flat_map(|coordinate| &coordinate.steps)
            .map(|(variable, _)| *variable)
    }

    pub(crate) fn for_each_size(&self, visit: &mut dyn FnMut(&Size)) {
        for coordinate in &self.coordinates {
            visit(&coordinate.start);
            coordinate.steps.iter().for_each(|(_, step)| visit(step));
        }
    }

    pub(crate) fn replace_sizes(&mut self, replace: &dyn Fn(&Size) -> Size) {
        for coordinate in &mut self.coordinates {
            coordinate.start = replace(&coordinate.start);
            coordinate.steps.iter_mut().for_each(|(_, step)| *step = replace(step));
        }
    }
}

/// A choice of elements, not yet applied to a tensor.
///
/// Whoever makes one sees to it that every position is in range.
#[derive(Clone, Default)]
pub struct Selection {
    /// Where each element comes from.
    pub map: IndexMap,
    /// `int64` tensors of positions that are in range. They broadcast to `axes`.
    pub indices: Vec<Tensor>,
    /// The axes of the result.
    pub axes: Axes,
}

impl Selection {
    /// A selection without index tensors.
    pub fn affine(
        coordinates: impl IntoIterator<Item = Coordinate>,
        axes: impl IntoIterator<Item = Axis>,
    ) -> Selection {
        let map = IndexMap { coordinates: coordinates.into_iter().collect() };
        Selection { map, indices: Vec::new(), axes: axes.into_iter().collect() }
    }

    /// Every element where it is, under these axes.
    pub fn identity(axes: impl IntoIterator<Item = Axis>) -> Selection {
        let axes: Axes = axes.into_iter().collect();
        Selection::affine((0..axes.len()).map(Coordinate::along), axes)
    }

    /// The axes of `source` in this order. `None` is a new axis of length 1, and an axis that is
    /// left out is read at position 0.
    pub fn arranging(source: &[Axis], order: impl IntoIterator<Item = Option<usize>>) -> Selection {
        let mut selection = Selection::affine(source.iter().map(|_| Coordinate::at(0)), []);
        for (place, from) in order.into_iter().enumerate() {
            selection.axes.push(from.map_or(Axis::UNIT, |from| source[from].clone()));
            if let Some(from) = from {
                selection.map.coordinates[from] = Coordinate::along(place);
            }
        }
        selection
    }

    /// `source` broadcast to `axes`.
    pub fn stretching(source: &[Axis], axes: Axes) -> Selection {
        let places = source.iter().zip(axes.len() - source.len()..);
        let stretch = |(own, at): (&Axis, _)| {
            if own.is_unit() { Coordinate::at(0) } else { Coordinate::along(at) }
        };
        Selection::affine(places.map(stretch), axes)
    }

    /// Each element of `source` from where `positions`, which has its shape, says along `axis`.
    pub(crate) fn along(source: &Tensor, axis: usize, positions: &Tensor) -> Selection {
        let mut selection = Selection::identity(source.ty().axes.clone());
        selection.map.coordinates[axis] = Coordinate::indexed(0);
        selection.indices.push(positions.clone());
        selection
    }

    /// The source and selection of `node`, if it is one.
    pub fn of(node: &Tensor) -> Option<(&Tensor, Selection)> {
        let Op::Select(select) = node.op() else { return None };
        Some((&node.inputs()[0], select.selection(node)))
    }

    /// The chosen elements of `source`.
    pub fn apply(self, source: &Tensor) -> Result<Tensor> {
        self.apply_requiring(source, Requirements::default())
    }

    /// The chosen elements of `source`, which are in range if `needs` are met.
    pub fn apply_requiring(mut self, source: &Tensor, needs: Requirements) -> Result<Tensor> {
        // Only its steps tell a log-density that `z[:, :1]` ends in a support axis, and
        // `z[:, 0, None]` does not. Whoever reads a selection back drops the idle ones.
        let written = source.is_random().then(|| self.map.clone());
        self.drop_idle_steps();
        if needs.is_empty() && self.axes[..] == *source.axes() && self.keeps_all_of(source) {
            return Ok(source.clone());
        }
        let inputs = std::iter::once(source.clone()).chain(self.indices);
        Tensor::new(
            Select(written.unwrap_or(self.map)),
            inputs,
            source.ty().with_axes(self.axes),
            needs,
        )
    }

    /// Leaves out steps that never move, so that equal selections look alike.
    pub(crate) fn drop_idle_steps(&mut self) {
        for coordinate in &mut self.map.coordinates {
            coordinate.steps.retain(|(variable, step)| {
                !step.is(0)
                    && !matches!(variable, Variable::Axis(axis) if self.axes[*axis].is_unit())
            });
        }
    }

    /// Whether every element of `source` stays where it is. Names may change.
    pub(crate) fn keeps_all_of(&self, source: &Tensor) -> bool {
        self.axes.len() == source.rank() && self.keeps(source.axes())
    }

    /// Whether `source` stays as it is, but for new leading axes of length 1.
    pub(crate) fn keeps(&self, source: &[Axis]) -> bool {
        let leading = &self.axes[..self.axes.len().saturating_sub(source.len())];
        self.indices.is_empty() && leading.iter().all(Axis::is_unit) && self.ends_in(source)
    }

    /// Whether the last axes of the result are those of `source`, whole and in order.
    pub(crate) fn ends_in(&self, source: &[Axis]) -> bool {
        let Some(extra) = self.axes.len().checked_sub(source.len()) else { return false };
        let stays = |(at, (coordinate, axis)): (usize, (&Coordinate, &Axis))| {
            let in_place = *coordinate == Coordinate::along(extra + at)
                || (axis.is_unit() && *coordinate == Coordinate::at(0));
            in_place && axis.size() == self.axes[extra + at].size()
        };
        self.map.coordinates.iter().zip(source).enumerate().all(stays)
    }

    /// Whether this only moves and splits the axes of `source` and adds others, and so takes all of it.
    pub(crate) fn covers(&self, source: &Tensor) -> bool {
        let splits = |(coordinate, axis): (&Coordinate, &Axis)| {
            let cover = |covered: Size, (variable, step): &(Variable, Size)| match variable {
                Variable::Axis(place) if *step == covered => {
                    Some(covered * self.axes[*place].size())
                }
                _ => None,
            };
            coordinate.steps.iter().rev().try_fold(Size::ONE, cover).as_ref() == Some(axis.size())
        };
        self.map.variables().count() == self.moving_axes().len()
            && self.map.coordinates.iter().zip(source.axes()).all(splits)
    }

    /// The axes of the result along which the position in the source changes.
    pub(crate) fn moving_axes(&self) -> AxisSet {
        let by_step = self.map.variables().filter_map(|variable| match variable {
            Variable::Axis(axis) => Some(axis),
            Variable::Index(_) => None,
        });
        let by_index = self.indices.iter().flat_map(|index| {
            let axes = index.axes().iter().zip(self.axes.len() - index.rank()..);
            axes.filter(|(axis, _)| !axis.is_unit()).map(|(_, place)| place)
        });
        by_step.chain(by_index).collect()
    }

    /// The selection that has only these coordinates and the indices that they use.
    pub(crate) fn restricted(
        &self,
        coordinates: impl IntoIterator<Item = Coordinate>,
    ) -> Selection {
        let mut result = Selection::affine(coordinates, self.axes.iter().cloned());
        let used: Vec<usize> = (0..self.indices.len())
            .filter(|&at| result.map.variables().any(|variable| variable == Variable::Index(at)))
            .collect();
        if used.len() < self.indices.len() {
            for coordinate in &mut result.map.coordinates {
                *coordinate = coordinate.renumbered(|variable| match variable {
                    Variable::Index(at) => Variable::Index(used.partition_point(|&old| old < at)),
                    axis => axis,
                });
            }
        }
        result.indices = used.iter().map(|&at| self.indices[at].clone()).collect();
        result
    }

    /// What this selection from a tensor with axes `whole` takes from an operand with axes `part`
    /// that is broadcast to them. Axes along which that does not vary get length 1.
    pub(crate) fn for_operand(&self, whole: &[Axis], part: &[Axis]) -> Selection {
        let extra = whole.len() - part.len();
        let coordinates = part.iter().zip(&whole[extra..]).zip(&self.map.coordinates[extra..]);
        let mut result = self.restricted(coordinates.map(|((own, whole), coordinate)| {
            if own.is_unit() && !whole.is_unit() { Coordinate::at(0) } else { coordinate.clone() }
        }));
        for place in result.moving_axes().others(result.axes.len()) {
            result.axes[place] = Axis::UNIT;
        }
        result
    }

    /// The one selection that does what `inner` followed by this one does.
    pub(crate) fn after(&self, inner: &Selection) -> Result<Selection> {
        let mut indices = self.indices.clone();
        let mut passed_on = Vec::new();
        for index in &inner.indices {
            let part = self.for_operand(&inner.axes, index.axes());
            passed_on.extend(part.indices.iter().map(Tensor::id));
            indices.push(if part.keeps(index.axes()) { index.clone() } else { part.apply(index)? });
        }
        let compose = |coordinate: &Coordinate| {
            let mut sum = Coordinate::at(&coordinate.start);
            for (variable, step) in &coordinate.steps {
                match *variable {
                    Variable::Index(at) => {
                        sum = sum.plus(Variable::Index(self.indices.len() + at), step.clone())
                    }
                    Variable::Axis(axis) => {
                        sum = sum.plus_scaled(&self.map.coordinates[axis], step)
                    }
                }
            }
            sum
        };
        let all = Selection { map: IndexMap::default(), indices, axes: self.axes.clone() };
        let mut result = all.restricted(inner.map.coordinates.iter().map(compose));
        // An index that no longer moves anything is still computed, since that is what checks it.
        for index in all.indices {
            let is_kept = |kept: &Tensor| kept.id() == index.id();
            if !passed_on.contains(&index.id()) && !result.indices.iter().any(is_kept) {
                result.indices.push(index);
            }
        }
        Ok(result)
    }

    /// The same choice of elements with the result's axes in another order.
    ///
    /// Place `n` holds the old axis `order[n]`, or a new one of length 1 for `None`. The position
    /// in the source must not change along an axis that is left out.
    pub(crate) fn arranged(&self, order: &[Option<usize>]) -> Result<Selection> {
        let place = |axis| order.iter().position(|&from| from == Some(axis)).unwrap_or(axis);
        let renumber = |variable| match variable {
            Variable::Axis(axis) => Variable::Axis(place(axis)),
            index => index,
        };
        let mut result = Selection::affine(
            self.map.coordinates.iter().map(|coordinate| coordinate.renumbered(renumber)),
            order.iter().map(|from| from.map_or(Axis::UNIT, |from| self.axes[from].clone())),
        );
        for index in &self.indices {
            let extra = self.axes.len() - index.rank();
            let own = order.iter().map(|from| from.and_then(|from| from.checked_sub(extra)));
            let view = Selection::arranging(index.axes(), own.skip_while(Option::is_none));
            result.indices.push(view.apply_merged(index)?);
        }
        Ok(result)
    }

    /// As [`Selection::apply`], but merged with `source` if that is a plain view itself.
    fn apply_merged(self, source: &Tensor) -> Result<Tensor> {
        match Selection::of(source) {
            Some((base, inner))
                if inner.indices.is_empty()
                    && !self.keeps_all_of(source)
                    && source.demands().is_empty() =>
            {
                self.after(&inner)?.apply(base)
            }
            _ => self.apply(source),
        }
    }
}
