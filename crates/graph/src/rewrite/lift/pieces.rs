//! Lifting a selection through the ops that put a tensor together from pieces.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements, Size};

use super::cost::Guess;
use super::frame::Frame;
use crate::build::{full, where_};
use crate::ops::{Concatenate, Op, Positions, Scatter, Update};
use crate::{Coordinate, Result, Selection, Tensor, Variable};

/// A gather from a concatenation reads every piece at every position, so they must be few.
const MAX_PIECES: usize = 8;

/// A slice of a concatenation joins slices of the pieces, and a gather chooses among gathers.
pub(super) fn through_concatenation(
    selection: &Selection,
    node: &Tensor,
    guess: Guess,
) -> Result<Option<Tensor>> {
    let &Op::Concatenate(Concatenate { axis }) = node.op() else { return Ok(None) };
    let mut end = Size::ZERO;
    let pieces = node.inputs().iter().map(|piece| {
        let length = piece.axes()[axis].size();
        let next = &end + length;
        (piece, std::mem::replace(&mut end, next), length)
    });
    let pieces: Vec<_> = pieces.collect();
    let frame = Frame::of(selection, node.axes());
    let is_gather = |at: usize| {
        at != axis && frame.0[at].is_none() && {
            let steps = &selection.map.coordinates[at].steps;
            steps.iter().any(|(variable, _)| matches!(variable, Variable::Index(_)))
        }
    };
    let may_choose =
        pieces.len() <= MAX_PIECES && pieces.iter().all(|(.., length)| guess.is_positive(length));
    if let Some(window) = frame.0[axis].as_ref().filter(|window| window.step.is(1))
        && !(may_choose && (0..node.rank()).any(is_gather))
    {
        let cut = pieces.iter().map(|(piece, start, length)| {
            let mut own = frame.clone();
            own.0[axis] = Some(window.overlap(start, length));
            own.cut(piece)
        });
        let ty = node.ty().with_axes(frame.selection(node.axes()).axes);
        let cut = cut.collect::<Result<Vec<_>>>()?;
        let joined = Tensor::new(Concatenate { axis }, cut, ty, Requirements::default())?;
        return frame.select(selection, &joined).map(Some);
    }
    if !may_choose {
        return Ok(None);
    }
    let (position, mut chosen) = (selection.as_tensor(&selection.map.coordinates[axis])?, None);
    for (piece, start, length) in pieces {
        let mut own = selection.clone();
        own.map.coordinates[axis] = Coordinate::indexed(own.indices.len());
        own.indices.push(position.subtract(&start)?.maximum(0)?.minimum(length - 1)?);
        let taken = own.restricted(own.map.coordinates.iter().cloned()).apply(piece)?;
        chosen = Some(match chosen {
            Some(earlier) => where_(position.less(&start)?, earlier, taken)?,
            None => taken,
        });
    }
    Ok(chosen)
}

/// A slice of a scatter is a scatter of slices. Other elements that are set are looked up.
pub(super) fn through_scatter(
    selection: &Selection,
    node: &Tensor,
    guess: Guess,
) -> Result<Option<Tensor>> {
    let Op::Scatter(scatter) = node.op() else { return Ok(None) };
    let (target, values) = (&node.inputs()[0], &node.inputs()[1]);
    let (indices, axes) = (node.inputs()[2..].to_vec(), values.ty().axes.clone());
    let write =
        Write { places: Selection { map: scatter.map.clone(), indices, axes }, target, values };
    let wanted = Frame::of(selection, node.axes());
    let frame = wanted.keeping(|at| {
        let is_run = wanted.0[at].as_ref().is_some_and(|window| window.step.is(1));
        write.axis_along(at).is_some() && (is_run || write.fills(at))
    });
    let framed = guess.count(&frame.selection(node.axes()).axes, node.axes(), false);
    let moving: Axes =
        selection.moving_axes().iter().map(|at| selection.axes[at].clone()).collect();
    let lanes = write.lanes();
    if scatter.update == Update::Set
        && (node.is_random() || !lanes.is_empty())
        && 2.0 * guess.count(&moving, node.axes(), node.is_random()) <= framed
        && values.ty().sizes().all(|length| guess.is_positive(length))
    {
        return write.look_up(selection, &lanes).map(Some);
    }
    let cut = || frame.select(selection, &write.within(&frame, scatter.update)?);
    (!frame.is_whole()).then(cut).transpose()
}

/// The parts of a scatter.
struct Write<'a> {
    places: Selection,
    target: &'a Tensor,
    values: &'a Tensor,
}

impl Write<'_> {
    /// The axis of the values that steps one by one along axis `at` of the target, and no other.
    fn axis_along(&self, at: usize) -> Option<usize> {
        let [(Variable::Axis(axis), step)] = &self.places.map.coordinates[at].steps[..] else {
            return None;
        };
        let uses = self.places.map.variables().filter(|other| *other == Variable::Axis(*axis));
        (step.is(1) && uses.count() == 1).then_some(*axis)
    }

    /// Whether an axis of the values runs along all of axis `at` of the target.
    fn fills(&self, at: usize) -> bool {
        let length = self.target.axes()[at].size();
        self.axis_along(at).is_some_and(|axis| self.places.axes[axis].size() == length)
    }

    /// The pairs of an axis of the target and one of the values along which nothing else changes.
    fn lanes(&self) -> Vec<(usize, usize)> {
        let by_index = Selection { map: Default::default(), ..self.places.clone() }.moving_axes();
        let filled = (0..self.target.rank()).filter(|&at| self.fills(at));
        let pairs = filled.filter_map(|at| Some((at, self.axis_along(at)?)));
        pairs.filter(|(_, axis)| !by_index.contains(*axis)).collect()
    }

    /// The part of the scatter in `frame`, each of whose windows has an axis of the values along it.
    fn within(&self, frame: &Frame, update: Update) -> Result<Tensor> {
        let (mut map, mut own) = (self.places.map.clone(), Frame::whole(self.values.rank()));
        for (at, window) in frame.0.iter().enumerate() {
            let (Some(window), Some(axis)) = (window, self.axis_along(at)) else { continue };
            own.0[axis] = Some(if self.fills(at) {
                window.clone()
            } else {
                let start = &mut map.coordinates[at].start;
                let overlap = window.overlap(start, self.places.axes[axis].size());
                *start = &*start + &overlap.start - &window.start;
                overlap
            });
        }
        let part = own.selection(self.values.axes());
        let indices = (self.places.indices.iter())
            .map(|index| part.for_operand(self.values.axes(), index.axes()).apply(index));
        let places =
            Selection { map, indices: indices.collect::<Result<_>>()?, axes: part.axes.clone() };
        let (target, values) = (frame.cut(self.target)?, part.apply(self.values)?);
        Scatter::apply(update, &target, places, &values, Requirements::default())
    }

    /// What `selection` takes, found by way of a table of which value each place gets. One table
    /// serves all `lanes`.
    fn look_up(&self, selection: &Selection, lanes: &[(usize, usize)]) -> Result<Tensor> {
        let (mut places, mut table) = (self.places.clone(), self.target.ty().axes.clone());
        for &(at, axis) in lanes {
            (table[at], places.axes[axis]) = (Axis::UNIT, Axis::UNIT);
        }
        let lengths: Vec<Size> = places.axes.iter().map(|axis| axis.size().clone()).collect();
        let numbers = Positions::of(places.axes.clone(), Requirements::default())?;
        let blank = full(table, -1, DType::I64)?;
        let table = Scatter::apply(Update::Set, &blank, places, &numbers, Requirements::default())?;
        let found = selection.for_operand(self.target.axes(), table.axes()).apply(&table)?;

        let mut source = Selection { map: Default::default(), ..selection.clone() };
        for (axis, position) in found.maximum(0)?.unravel(&lengths)?.into_iter().enumerate() {
            source.map.coordinates.push(match lanes.iter().find(|(_, lane)| *lane == axis) {
                Some(&(at, _)) => selection.map.coordinates[at].clone(),
                None => Coordinate::indexed(source.indices.len()),
            });
            source.indices.push(position);
        }
        let written =
            source.restricted(source.map.coordinates.iter().cloned()).apply(self.values)?;
        where_(found.less(0)?, selection.clone().apply(self.target)?, written)
    }
}
