//! Whether a lift would pay.

use dimwise_shape::{Axis, Size, Symbol};

use super::batches::batch_part;
use super::frame::Frame;
use crate::ops::Op;
use crate::{AxisSet, Bindings, Coordinate, Selection, Signature, Tensor, Variable};

/// Less than this is not worth computing in pieces, unless it is drawn.
const SMALL: f64 = 1024.0;
/// This many elements take hundreds of megabytes.
const HUGE: f64 = 1e8;
/// How many nodes the search for a draw may visit.
const MAX_SEARCH: usize = 64;

/// What is known of the lengths in a graph.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guess<'a> {
    /// The sizes of a split call.
    whole: Option<&'a Bindings>,
    /// Those, and the sizes of a typical chunk.
    chunk: Option<&'a Bindings>,
}

impl<'a> Guess<'a> {
    /// For the chunks of a split call.
    pub fn knowing(whole: &'a Bindings, chunk: &'a Bindings) -> Guess<'a> {
        Guess { whole: Some(whole), chunk: Some(chunk) }
    }

    /// A guess at the number of elements along `axes`, for comparison with the number along `source`.
    ///
    /// An unknown source is taken to be long. An index of unknown length is taken to be longer still,
    /// as when a few groups are spread over many observations, unless draws are at stake: there a wrong
    /// guess costs a small factor in one direction and has no limit in the other.
    pub fn count(self, axes: &[Axis], source: &[Axis], is_random: bool) -> f64 {
        let own: Vec<Symbol> = source.iter().flat_map(|axis| axis.size().symbols()).collect();
        let foreign = if is_random { 1 << 10 } else { 1 << 21 };
        let length = |axis: &Axis| self.length(axis.size(), &own, foreign);
        axes.iter().map(|axis| length(axis).map_or(f64::MAX, |n| n as f64)).product()
    }

    fn length(self, size: &Size, own: &[Symbol], foreign: i64) -> Option<i64> {
        size.eval(&|symbol| match (self.known(&symbol.clone().into()), symbol.ceiling()) {
            (Some(value), _) => Some(value),
            (None, Some(ceiling)) => self.length(ceiling, own, foreign),
            (None, None) => {
                Some(if own.contains(symbol) { 1 << 20 } else { foreign }.min(symbol.bounds().max))
            }
        })
    }

    /// The value of `size` in a typical chunk.
    pub(super) fn known(self, size: &Size) -> Option<i64> {
        self.chunk?.get(size)
    }

    /// Whether `length` is sure not to be 0.
    pub(super) fn is_positive(self, length: &Size) -> bool {
        self.whole.and_then(|whole| whole.get(length)).unwrap_or(length.bounds().min) > 0
    }

    /// In a chunk every lift pays, as what is not lifted is read and computed by all chunks.
    fn is_for_chunk(self) -> bool {
        self.chunk.is_some()
    }

    /// Whether the elements of `node` along `axes` are too few to compute in pieces.
    pub(super) fn is_too_small(self, node: &Tensor, axes: &[Axis]) -> bool {
        !self.is_for_chunk() && !node.is_random() && self.count(axes, axes, false) < SMALL
    }
}

/// Why `selections` should not be lifted along the batch axes of `node`, if there is a reason.
pub(super) fn reason_to_decline(
    node: &Tensor,
    signature: &Signature,
    selections: &[Selection],
    guess: Guess,
) -> Option<&'static str> {
    let batch: Vec<Axis> =
        signature.output.others(node.rank()).map(|at| node.axes()[at].clone()).collect();
    let mut used = 0.0;
    for selection in selections {
        let (part, order) = batch_part(selection, signature);
        let axes = order.iter().map(|&at| part.axes[at].clone());
        let coordinates = part.map.coordinates.iter().map(|c| c.renumbered(renumbering(&order)));
        let compact =
            Selection { indices: part.indices.clone(), ..Selection::affine(coordinates, axes) };
        if compact.axes.len() == batch.len() && compact.keeps(&batch) {
            return Some("every batch element is used");
        }
        // New axes of length 1 on a stored result are free, but on its operand they would stop fusion.
        let long = compact.axes.iter().filter(|axis| !axis.is_unit()).map(Axis::size);
        let in_order =
            compact.map.variables().is_sorted() && compact.map.coordinates.iter().all(is_plain);
        if signature.is_movable
            && in_order
            && compact.indices.is_empty()
            && long.eq(batch.iter().filter(|axis| !axis.is_unit()).map(Axis::size))
        {
            return Some("every batch element is used");
        }
        let repeats_nothing =
            part.indices.is_empty() && part.map.coordinates.iter().all(|c| c.steps.len() < 2);
        if repeats_nothing && selections.len() == 1 {
            return None;
        }
        // An index of unknown length along a support goes on to the draw, which may then shrink.
        let support = selection.map.coordinates.iter().rev().take(support_rank_behind(node));
        let on_support = selection.restricted(support.cloned()).moving_axes();
        let is_open = |axis: &Axis| {
            let is_own =
                |symbol: &Symbol| batch.iter().any(|own| own.size().symbols().contains(symbol));
            !axis.size().symbols().iter().all(is_own)
        };
        let counted = order.iter().zip(&compact.axes);
        let counted = counted.filter(|&(&at, axis)| !(on_support.contains(at) && is_open(axis)));
        let counted: Vec<Axis> = counted.map(|(_, axis)| axis.clone()).collect();
        used += guess.count(&counted, &batch, node.is_random());
    }
    // If this lift is declined, what lies outside the frame is still left out.
    let framed = Frame::around(selections, node.axes(), guess).selection(node.axes()).axes;
    let framed: Vec<_> =
        signature.output.others(node.rank()).map(|at| framed[at].clone()).collect();
    let whole =
        guess.count(&batch, &batch, false).min(guess.count(&framed, &batch, node.is_random()));
    // Where a length is only a guess, a huge draw is not made on the strength of it.
    let own: Vec<Symbol> = batch.iter().flat_map(|axis| axis.size().symbols()).collect();
    let lengths = selections.iter().flat_map(|selection| &selection.axes);
    let is_guess = !guess.is_for_chunk()
        && lengths.flat_map(|axis| axis.size().symbols()).any(|symbol| !own.contains(&symbol));
    if used > whole && !(is_guess && node.is_random() && whole >= HUGE) {
        Some("the indices are likely to take more elements than there are")
    } else if selections.len() > 1 && guess.is_too_small(node, &batch) {
        Some("it is too small to copy for each user")
    } else {
        None
    }
}

/// The number of support axes of the draw that `node` is an elementwise function of, if it is one.
fn support_rank_behind(node: &Tensor) -> usize {
    let mut pending = vec![node];
    for _ in 0..MAX_SEARCH {
        let Some(next) = pending.pop() else { break };
        match next.op() {
            Op::Draw(draw) if next.id() != node.id() && draw.0.0.support_rank > 0 => {
                return draw.0.0.support_rank;
            }
            Op::Map(_) | Op::Check(_) => {
                pending.extend(next.inputs().iter().filter(|input| input.is_random()))
            }
            _ => {}
        }
    }
    0
}

/// Whether `selections` take so little along the axes `cores` of `node` that it pays to compute just
/// that.
pub(super) fn narrows_cores(
    node: &Tensor,
    cores: AxisSet,
    selections: &[Selection],
    guess: Guess,
) -> bool {
    let share = |axes: &[usize], selection: &Selection| {
        let part =
            selection.restricted(axes.iter().map(|&at| selection.map.coordinates[at].clone()));
        let taken: Vec<_> = part.moving_axes().iter().map(|at| part.axes[at].clone()).collect();
        let whole: Vec<_> = axes.iter().map(|&at| node.axes()[at].clone()).collect();
        guess.count(&taken, node.axes(), node.is_random()) / guess.count(&whole, node.axes(), false)
    };
    let (cores, all): (Vec<_>, Vec<_>) = (cores.iter().collect(), (0..node.rank()).collect());
    let pays = |share: f64| if guess.is_for_chunk() { share < 1.0 } else { share <= 0.5 };
    selections.iter().all(|selection| pays(share(&cores, selection)))
        && pays(selections.iter().map(|selection| share(&all, selection)).sum())
        && !guess.is_too_small(node, node.axes())
}

/// [`Guess::count`] where no length is known.
pub(in crate::rewrite) fn estimate_count(axes: &[Axis], source: &[Axis], is_random: bool) -> f64 {
    Guess::default().count(axes, source, is_random)
}

/// Whether a coordinate runs from 0 along at most one variable.
fn is_plain(coordinate: &Coordinate) -> bool {
    coordinate.start.is(0)
        && coordinate.steps.len() < 2
        && coordinate.steps.iter().all(|(_, step)| step.is(1))
}

fn renumbering(order: &[usize]) -> impl Fn(Variable) -> Variable {
    move |variable| match variable {
        Variable::Axis(axis) => Variable::Axis(order.partition_point(|&other| other < axis)),
        index => index,
    }
}
