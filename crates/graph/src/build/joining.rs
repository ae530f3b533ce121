//! Joining tensors, and taking them apart.

use dimwise_shape::{Axes, Axis, Condition, ErrorKind, Requirements, Size, describe_shape, rules};

use super::operand::promote_all;
use super::{AxisRef, Index, Slice, broadcast_arrays};
use crate::ops::Concatenate;
use crate::{Coordinate, Error, Result, Selection, Tensor, operation};

/// The most tensors that one is taken apart into.
const MAX_PIECES: i64 = 1 << 20;

fn first_of(pieces: &[Tensor]) -> Result<&Tensor> {
    pieces.first().ok_or_else(|| Error::value("at least one tensor is needed"))
}

/// Joins tensors along an axis that they all have.
///
/// If any is by-name, they are lined up by name and stretched over each other's dims.
#[track_caller]
pub fn concatenate(pieces: &[Tensor], axis: impl Into<AxisRef>) -> Result<Tensor> {
    operation("concatenate", || {
        let (first, axis) = (first_of(pieces)?, axis.into());
        let dtype = promote_all(pieces.iter().map(Tensor::dtype));
        let pieces: Vec<_> =
            pieces.iter().map(|piece| piece.astype(dtype)).collect::<Result<_>>()?;
        if pieces.iter().any(Tensor::is_by_name) {
            return concatenate_by_name(&pieces, axis);
        }
        let named = pieces.iter().find_map(|piece| piece.axis_position(&axis).ok());
        let at =
            named.filter(|&at| at < first.rank()).map_or_else(|| first.axis_position(&axis), Ok)?;
        Concatenate { axis: at }.apply(pieces, Requirements::default())
    })
}

fn concatenate_by_name(pieces: &[Tensor], axis: AxisRef) -> Result<Tensor> {
    let leader =
        pieces.iter().find(|piece| piece.axis_position(&axis).is_ok()).unwrap_or(&pieces[0]);
    let at = leader.axis_position(axis)?;
    let mut all: Axes = leader.ty().axes.clone();
    for axis in pieces.iter().flat_map(Tensor::axes).filter(|axis| axis.dim().is_some()) {
        if all.iter().all(|known| known.name() != axis.name()) {
            all.push(axis.clone());
        }
    }
    let mut needs = Requirements::default();
    let mut stretch = |piece: &Tensor| {
        let piece = piece.lined_up_with(&all)?.by_position();
        let others = |axes: &[Axis]| [&axes[..at], &axes[at + 1..]].concat();
        rules::align_by_name(&[&others(&all), &others(piece.axes())], &mut needs)?;
        let mut axes = all.clone();
        axes[at] = piece.axes()[at].clone();
        piece.broadcast_to(axes)
    };
    let pieces = pieces.iter().map(&mut stretch).collect::<Result<_>>()?;
    Ok(Concatenate { axis: at }.apply(pieces, needs)?.by_name())
}

/// Joins tensors of one shape along a new axis, at this position of the result.
#[track_caller]
pub fn stack(pieces: &[Tensor], axis: i64) -> Result<Tensor> {
    operation("stack", || {
        let by_name = pieces.iter().any(Tensor::is_by_name);
        let pieces = if by_name { broadcast_arrays(pieces)? } else { pieces.to_vec() };
        let first = first_of(&pieces)?;
        if let Some(odd) = pieces.iter().find(|piece| piece.rank() != first.rank()) {
            let (first, odd) = (describe_shape(first.axes()), describe_shape(odd.axes()));
            return Err(Error::shape(format!(
                "cannot stack {first} and {odd}: their ranks differ"
            )));
        }
        let raised = pieces.iter().map(|piece| piece.by_position().expand_dims(axis));
        Ok(concatenate(&raised.collect::<Result<Vec<_>>>()?, axis)?.with_by_name(by_name))
    })
}

/// Where to cut an axis.
#[derive(Clone, Debug)]
pub enum Cuts {
    /// Into this many pieces, which must come out equally long.
    Equal(i64),
    /// Into this many pieces, of which the first few may be one longer.
    NearlyEqual(i64),
    /// Before each of these positions, which act as the bounds of slices.
    At(Vec<Size>),
}

fn check_piece_count(count: i64, least: i64) -> Result<()> {
    if (least..=MAX_PIECES).contains(&count) {
        return Ok(());
    }
    Err(Error::value(format!("there may be {least} to {MAX_PIECES} pieces, not {count}")))
}

impl Tensor {
    /// The `length` positions from `start` on along axis `at`, which are in range if `needs` are met.
    pub(crate) fn span(
        &self,
        at: usize,
        start: Size,
        length: Size,
        needs: Requirements,
    ) -> Result<Tensor> {
        let mut selection = Selection::identity(self.axes().iter().cloned());
        selection.axes[at] = self.axes()[at].sliced(&start, &Size::ONE, length);
        selection.map.coordinates[at] = Coordinate::stepping(start, at, Size::ONE);
        selection.apply_requiring(self, needs)
    }

    /// `index` applied to axis `at`.
    pub(crate) fn index_along(&self, at: usize, index: impl Into<Index>) -> Result<Tensor> {
        let mut key = vec![Index::Slice(Slice::default()); at];
        key.push(index.into());
        self.index(&key)
    }

    /// The tensor in pieces along `axis`.
    #[track_caller]
    pub fn split(&self, cuts: Cuts, axis: impl Into<AxisRef>) -> Result<Vec<Tensor>> {
        operation("split", || {
            let at = self.axis_position(axis)?;
            let axis = &self.axes()[at];
            let mut needs = Requirements::default();
            let (count, spare) = match cuts {
                Cuts::At(positions) => {
                    let bounds = || positions.iter().cloned().map(Some);
                    let slices = [None].into_iter().chain(bounds()).zip(bounds().chain([None]));
                    let cut =
                        |(start, stop)| self.index_along(at, Slice { start, stop, step: None });
                    return slices.map(cut).collect();
                }
                Cuts::NearlyEqual(count) => {
                    check_piece_count(count, 1)?;
                    (count, axis.size().modulo(count))
                }
                Cuts::Equal(count) => {
                    check_piece_count(count, 1)?;
                    let divides = Condition::Divisible(axis.size().clone(), count.into());
                    needs.require(divides, ErrorKind::Shape, || {
                        format!("{} does not split into {count} equal pieces", axis.describe())
                    })?;
                    (count, Size::ZERO)
                }
            };
            let short = axis.size().floor_div(count);
            let piece = |n: i64| {
                let length =
                    if spare.is(0) { short.clone() } else { (axis.size() - n).ceil_div(count) };
                self.span(at, &short * n + spare.min(n), length, needs.clone())
            };
            (0..count).map(piece).collect()
        })
    }

    /// One tensor for each position along `axis`, whose length must be known.
    #[track_caller]
    pub fn unstack(&self, axis: impl Into<AxisRef>) -> Result<Vec<Tensor>> {
        operation("unstack", || {
            let at = self.axis_position(axis)?;
            let axis = &self.axes()[at];
            let count = axis.size().as_int().ok_or_else(|| {
                let axis = axis.describe();
                Error::shape(format!("{axis} has no known length; give it one with specify_shape"))
            })?;
            check_piece_count(count, 0)?;
            (0..count).map(|position| self.index_along(at, position)).collect()
        })
    }
}
