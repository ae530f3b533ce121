//! Distinct positions of a support axis that cover all that its users take.

use dimwise_scalar::{DType, Reduction};
use dimwise_shape::Size;
use rustc_hash::FxHashMap;

use crate::build::{broadcast_arrays, concatenate, constant, positions};
use crate::ops::SearchSorted;
use crate::random::{Picks, row_major};
use crate::{Array, Coordinate, Result, Selection, Tensor};

pub(super) struct Cover {
    /// Distinct positions along the last axis. Any axes before it are the batch axes of the draw.
    pub kept: Tensor,
    /// The number of positions that the users ask for, which may be more than are kept.
    pub count: Size,
    /// Where each piece, which is what one user takes, is found among the kept positions.
    places: Vec<Place>,
}

enum Place {
    /// Where it was.
    Same,
    /// From this one on, counting through these axes of the user.
    Run(i64, Vec<usize>),
    /// At these.
    Listed(Tensor),
}

impl Cover {
    /// `batch` has the user's axes for each batch axis if each element keeps its own positions.
    pub fn of(pieces: &[&Picks], length: &Size, batch: &[Vec<usize>]) -> Result<Cover> {
        if pieces.iter().any(|piece| piece.is_whole) {
            let places = pieces.iter().map(|_| Place::Same).collect();
            return Ok(Cover { kept: positions(length)?, count: length.clone(), places });
        }
        let known = pieces.iter().map(|piece| piece.known.as_deref()).collect::<Option<Vec<_>>>();
        if let Some(known) = known.filter(|_| batch.is_empty()) {
            return Cover::of_known(pieces, &known);
        }

        let own_axes = |piece: &Picks| -> Vec<usize> {
            piece.moving.iter().filter(|at| !batch.iter().flatten().any(|own| own == at)).collect()
        };
        let groups = |piece: &Picks| [batch, &[own_axes(piece)]].concat();
        let flat = |piece: &Picks| piece.positions.grouped(&groups(piece));
        let mut different: Vec<&Picks> = Vec::new();
        for &piece in pieces {
            let is_same = |other: &&Picks| {
                other.recipe == piece.recipe && (batch.is_empty() || other.moving == piece.moving)
            };
            if piece.recipe.is_none() || !different.iter().any(is_same) {
                different.push(piece);
            }
        }
        if let [only] = different[..]
            && (only.is_distinct || own_axes(only).is_empty())
        {
            let kept = flat(only)?;
            let places = pieces.iter().map(|piece| Place::Run(0, own_axes(piece))).collect();
            return Ok(Cover { count: kept.length(-1)?, kept, places });
        }

        let wanted = joined(different.into_iter().map(flat).collect::<Result<_>>()?)?;
        let kept = spread(&wanted, length)?;
        let place = |piece: &&Picks| {
            let found =
                SearchSorted { right: false }.apply(&kept.expand_dims(-2)?, &flat(piece)?)?;
            // Where another piece varies along the batch, so do this one's places.
            let mut axes = piece.positions.ty().axes.clone();
            for (group, axis) in batch.iter().zip(found.axes()) {
                group.iter().for_each(|&at| axes[at] = axis.clone());
            }
            found.ungrouped(&groups(piece), axes).map(Place::Listed)
        };
        let places = pieces.iter().map(place).collect::<Result<_>>()?;
        Ok(Cover { kept, count: wanted.length(-1)?, places })
    }

    /// Keeps positions in the order of their first use, so that one user needs no further gather.
    fn of_known(pieces: &[&Picks], known: &[&[i64]]) -> Result<Cover> {
        let (mut kept, mut numbers, mut places) = (Vec::new(), FxHashMap::default(), Vec::new());
        for (piece, known) in pieces.iter().zip(known) {
            let number = |&position: &i64| {
                *numbers.entry(position).or_insert_with(|| {
                    kept.push(position);
                    kept.len() as i64 - 1
                })
            };
            let found: Vec<i64> = known.iter().map(number).collect();
            let first = found.first().copied().unwrap_or(0);
            places.push(if found.iter().zip(first..).all(|(&place, next)| place == next) {
                Place::Run(first, piece.moving.iter().collect())
            } else {
                let axes = piece.positions.ty().axes.clone();
                Place::Listed(constant(Array::vector(&found)?)?.reshape(axes)?)
            });
        }
        let kept = constant(Array::vector(&kept)?)?;
        Ok(Cover { count: kept.size(), kept, places })
    }

    /// Makes coordinate `at` of `selection`, which took piece number `piece`, take it from the kept.
    pub fn redirect(&self, piece: usize, selection: &mut Selection, at: usize) {
        selection.map.coordinates[at] = match &self.places[piece] {
            Place::Same => return,
            Place::Run(first, axes) => {
                Coordinate { start: (*first).into(), ..row_major(&selection.axes, axes) }
            }
            Place::Listed(places) => {
                selection.indices.push(places.clone());
                Coordinate::indexed(selection.indices.len() - 1)
            }
        };
    }
}

/// Lists of positions as one, for each batch element.
fn joined(mut lists: Vec<Tensor>) -> Result<Tensor> {
    if lists.len() == 1 {
        return Ok(lists.remove(0));
    }
    let heads = lists.iter().map(|list| list.sum(-1)).collect::<Result<Vec<_>>>()?;
    let batch = broadcast_arrays(&heads)?.remove(0);
    let widened = |list: &Tensor| {
        list.broadcast_to(batch.axes().iter().chain(list.axes().last()).cloned().collect())
    };
    concatenate(&lists.iter().map(widened).collect::<Result<Vec<_>>>()?, -1)
}

/// As many distinct positions as `wanted` has entries, or else all `length`, in ascending order and
/// with every wanted one among them.
///
/// A repeat moves up to the next free position, and what then sticks out at the end is pushed back.
/// So the count does not depend on the data, and no family needs a rule for repeats.
fn spread(wanted: &Tensor, length: &Size) -> Result<Tensor> {
    let count = wanted.length(-1)?;
    let ranks = positions(&count)?;
    let shifts = (wanted.sort(-1)? - &ranks)?.cumulate(Reduction::Max, -1, DType::I64)?;
    let spread = (shifts.minimum(length - &count)? + ranks)?;
    let (kept, last) = (count.min(length), wanted.rank() - 1);
    let mut tail = Selection::identity(spread.ty().axes.clone());
    (tail.map.coordinates[last].start, tail.axes[last]) = (count - &kept, kept.into());
    tail.apply(&spread)
}
