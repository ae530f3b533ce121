//! Moves selections up through batched ops, so that only what is used is computed.
//!
//! The graph is swept once from the outputs down. When a node's turn comes, all its users are known.
//! If each takes only a selection of it, and those are cheaper than the whole, each selection is
//! applied to the node's operands instead. Then it is their turn.

use std::collections::hash_map::Entry;

use dimwise_shape::{Axes, Axis, Requirements, Size, Symbol, describe_shape};
use rustc_hash::FxHashMap;

use super::Log;
use super::driver::{replacement, substitute};
use crate::ops::Op;
use crate::{
    AxisSet, Coordinate, Graph, NodeMap, NodeSet, Result, Selection, Signature, Tensor, Variable,
};

/// How many copies of a node may be made for its several users, for each node of the graph.
const COPIES_PER_NODE: usize = 4;

/// The graph with selections lifted, or `None` if there are none to lift.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let mut sweep = Sweep {
        original: graph.nodes().iter().map(Tensor::id).collect(),
        needed_whole: graph.roots().map(Tensor::id).collect(),
        selected_by: NodeMap::default(),
        known: FxHashMap::default(),
        replacements: NodeMap::default(),
        spare_copies: 1000 + COPIES_PER_NODE * graph.nodes().len(),
    };
    for node in graph.nodes().iter().rev() {
        sweep.visit(node, log)?;
    }
    if sweep.replacements.is_empty() {
        return Ok(None);
    }
    let replacements = sweep.replacements.iter().map(|(id, (_, new))| (*id, new.clone()));
    substitute(graph, &replacements.collect()).map(Some)
}

struct Sweep {
    original: NodeSet,
    needed_whole: NodeSet,
    /// The distinct selections from each node that has not had its turn.
    selected_by: NodeMap<Vec<Tensor>>,
    known: FxHashMap<(Op, Vec<usize>, Vec<Size>), Tensor>,
    /// The old node is held too, so that no other can take over its id.
    replacements: NodeMap<(Tensor, Tensor)>,
    spare_copies: usize,
}

impl Sweep {
    fn visit(&mut self, node: &Tensor, log: &mut Log) -> Result<()> {
        let users = self.selected_by.remove(&node.id()).unwrap_or_default();
        let mut is_needed = self.needed_whole.contains(&node.id());
        let replacements = match (node.op(), node.signature()) {
            _ if users.is_empty() => Vec::new(),
            (Op::Select(_), _) => {
                users.iter().map(|user| merge(user, node, is_needed)).collect::<Result<_>>()?
            }
            (_, Some(signature)) => {
                match self.reason_to_decline(node, &signature, &users, is_needed) {
                    Some(reason) => {
                        if matches!(node.op(), Op::Draw(_)) {
                            log.note(|| format!("did not lift through {}: {reason}", node.site()));
                        }
                        Vec::new()
                    }
                    None => {
                        self.spare_copies -= users.len() - 1;
                        let lifted = |user| {
                            replacement(user, "lift", |user| {
                                lift(user, node, &signature, log).map(Some)
                            })
                        };
                        users.iter().map(lifted).collect::<Result<_>>()?
                    }
                }
            }
            (_, None) => Vec::new(),
        };
        let mut replacements = replacements.into_iter();
        for user in users {
            match replacements.next().flatten() {
                Some(new) => {
                    self.keep_new(&new);
                    self.replacements.insert(user.id(), (user, new));
                }
                None => is_needed = true,
            }
        }
        if is_needed {
            self.keep(node.clone());
        }
        Ok(())
    }

    /// Notes that a node made by this sweep, or the original that stands in its place, is used.
    fn keep_new(&mut self, node: &Tensor) {
        if self.original.contains(&node.id()) {
            self.needed_whole.insert(node.id());
        } else {
            self.keep(node.clone());
        }
    }

    /// Notes what a node that stays in the graph needs of its inputs.
    fn keep(&mut self, node: Tensor) {
        let mut stack = vec![node];
        while let Some(node) = stack.pop() {
            let mut inputs = node.inputs();
            if matches!(node.op(), Op::Select(_)) && self.original.contains(&inputs[0].id()) {
                let key =
                    (node.op().clone(), inputs.iter().map(Tensor::id).collect(), node.shape());
                match self.known.entry(key) {
                    Entry::Occupied(same) => {
                        if same.get().id() != node.id() {
                            self.replacements.insert(node.id(), (node.clone(), same.get().clone()));
                        }
                        continue;
                    }
                    Entry::Vacant(entry) => entry.insert(node.clone()),
                };
                self.selected_by.entry(inputs[0].id()).or_default().push(node.clone());
                inputs = &inputs[1..];
            }
            for input in inputs {
                if self.original.contains(&input.id()) {
                    self.needed_whole.insert(input.id());
                } else {
                    stack.push(input.clone());
                }
            }
        }
    }

    fn reason_to_decline(
        &self,
        node: &Tensor,
        signature: &Signature,
        users: &[Tensor],
        is_needed: bool,
    ) -> Option<&'static str> {
        if is_needed {
            return Some("all of it is used");
        }
        let batch: Vec<Axis> =
            signature.output.others(node.rank()).map(|at| node.axes()[at].clone()).collect();
        let mut used = 0.0;
        for (_, selection) in users.iter().filter_map(Selection::of) {
            let (part, order) = batch_part(&selection, signature);
            let axes = order.iter().map(|&at| part.axes[at].clone());
            let coordinates =
                part.map.coordinates.iter().map(|c| c.renumbered(renumbering(&order)));
            let compact =
                Selection { indices: part.indices.clone(), ..Selection::affine(coordinates, axes) };
            if compact.axes.len() == batch.len() && compact.keeps(&batch) {
                return Some("every batch element is used");
            }
            let repeats_nothing =
                part.indices.is_empty() && part.map.coordinates.iter().all(|c| c.steps.len() < 2);
            if repeats_nothing && users.len() == 1 {
                return None;
            }
            used += estimate_count(&compact.axes, &batch, node.is_random());
        }
        let whole = estimate_count(&batch, &batch, false);
        if used > whole {
            Some("the indices would take more elements than there are")
        } else if users.len() - 1 > self.spare_copies
            || (users.len() > 1 && !node.is_random() && whole < 1024.0)
        {
            Some("it has too many users to copy it for each")
        } else {
            None
        }
    }
}

/// A guess at the number of elements along `axes`, for comparison with the number along `source`.
///
/// An unknown source is taken to be long. An index of unknown length is taken to be longer still,
/// as when a few groups are spread over many observations, unless draws are at stake: there a wrong
/// guess costs a small factor in one direction and has no limit in the other.
fn estimate_count(axes: &[Axis], source: &[Axis], is_random: bool) -> f64 {
    fn estimate(size: &Size, own: &[Symbol], foreign: i64) -> Option<i64> {
        size.eval(&|symbol| match symbol.ceiling() {
            Some(ceiling) => estimate(ceiling, own, foreign),
            None => {
                Some(if own.contains(symbol) { 1 << 20 } else { foreign }.min(symbol.bounds().max))
            }
        })
    }
    let own: Vec<Symbol> = source.iter().flat_map(|axis| axis.size().symbols()).collect();
    let foreign = if is_random { 1 << 10 } else { 1 << 21 };
    axes.iter()
        .map(|axis| estimate(axis.size(), &own, foreign).map_or(f64::MAX, |n| n as f64))
        .product()
}

/// What `selection` takes along the batch axes, and which axes of its result that fills.
fn batch_part(selection: &Selection, signature: &Signature) -> (Selection, Vec<usize>) {
    let coordinates = &selection.map.coordinates;
    let part = selection
        .restricted(signature.output.others(coordinates.len()).map(|at| coordinates[at].clone()));
    let moving = part.moving_axes();
    let core = selection
        .restricted(signature.output.iter().map(|at| coordinates[at].clone()))
        .moving_axes();
    // Axes of length 1 come along if they stand before the core, so that no view is left over.
    let core_starts =
        core.iter().next().unwrap_or(part.axes.len().saturating_sub(signature.output.len()));
    let fills = |&at: &usize| moving.contains(at) || (part.axes[at].is_unit() && at < core_starts);
    let order = (0..part.axes.len()).filter(fills).collect();
    (part, order)
}

fn renumbering(order: &[usize]) -> impl Fn(Variable) -> Variable {
    move |variable| match variable {
        Variable::Axis(axis) => Variable::Axis(order.partition_point(|&other| other < axis)),
        index => index,
    }
}

/// `user`, a selection from the selection `inner`, as one selection, unless that repeats a gather.
fn merge(user: &Tensor, inner: &Tensor, inner_is_needed: bool) -> Result<Option<Tensor>> {
    replacement(user, "merge selections", |user| {
        let (Some((_, outer)), Some((source, selection))) =
            (Selection::of(user), Selection::of(inner))
        else {
            return Ok(None);
        };
        let moving: Vec<_> = outer.moving_axes().iter().map(|at| outer.axes[at].clone()).collect();
        let grows = moving.len() < outer.axes.iter().filter(|axis| !axis.is_unit()).count()
            || estimate_count(&moving, inner.axes(), inner.is_random())
                > estimate_count(inner.axes(), inner.axes(), false);
        if !selection.indices.is_empty() && (inner_is_needed || grows) {
            return Ok(None);
        }
        Ok(outer.after(&selection).and_then(|merged| merged.apply(source)).ok())
    })
}

/// `user`, a selection from `node`, with its batch part applied to the operands of `node` instead.
fn lift(user: &Tensor, node: &Tensor, signature: &Signature, log: &mut Log) -> Result<Tensor> {
    let Some((_, selection)) = Selection::of(user) else { return Ok(user.clone()) };
    let (part, order) = batch_part(&selection, signature);
    let part = part.arranged(&order.iter().copied().map(Some).collect::<Vec<_>>())?;
    let core = selection
        .restricted(signature.output.iter().map(|at| selection.map.coordinates[at].clone()));

    // A movable core stays where the user has it, so that no transpose is left over.
    let core_at = match core.moving_axes().iter().next() {
        _ if !signature.is_movable => order.len(),
        Some(place) => order.partition_point(|&other| other < place),
        None => signature.inputs[0].iter().next().unwrap_or(0).min(order.len()),
    };
    let batch: Axes =
        signature.output.others(node.rank()).map(|at| node.axes()[at].clone()).collect();
    let operands = node.inputs().iter().zip(&signature.inputs);
    let operands =
        operands.map(|(operand, &cores)| select_operand(operand, cores, &part, &batch, core_at));
    let operands = operands.collect::<Result<Vec<_>>>()?;

    let mut axes = part.axes.clone();
    axes.insert_many(core_at, signature.output.iter().map(|at| node.axes()[at].clone()));
    let op = node.op().with_cores((core_at..core_at + signature.inputs[0].len()).collect());
    let lifted = node
        .site()
        .clone()
        .enter(|| Tensor::new(op, operands, node.ty().with_axes(axes), Requirements::default()))?;
    log.count("lift selections");
    if matches!(node.op(), Op::Draw(_)) {
        let (before, after) = (describe_shape(node.axes()), describe_shape(lifted.axes()));
        log.note(|| format!("lifted through {}: draws {after} in place of {before}", node.site()));
    }

    let mut rest = core;
    let mut coordinates: Vec<_> = order.iter().map(|&at| Coordinate::along(at)).collect();
    coordinates.splice(core_at..core_at, rest.map.coordinates);
    rest.map.coordinates = coordinates;
    // An index that moves nothing is still computed, since that is what checks it.
    let is_idle =
        |at: &usize| !selection.map.variables().any(|variable| variable == Variable::Index(*at));
    rest.indices.extend(
        (0..selection.indices.len()).filter(is_idle).map(|at| selection.indices[at].clone()),
    );
    rest.drop_idle_steps();
    if rest.keeps_all_of(&lifted) { Ok(lifted) } else { rest.apply(&lifted) }
}

/// What `part`, a selection from the `batch` axes of a result, takes from one operand, with the
/// operand's core axes whole and starting at `core_at`.
fn select_operand(
    operand: &Tensor,
    cores: AxisSet,
    part: &Selection,
    batch: &[Axis],
    core_at: usize,
) -> Result<Tensor> {
    let own: Axes = cores.others(operand.rank()).map(|at| operand.axes()[at].clone()).collect();
    let taken = part.for_operand(batch, &own);
    let cores_are_last = cores.iter().eq(own.len()..operand.rank()) && core_at == part.axes.len();
    if cores_are_last
        && own.len() < batch.len()
        && own.len() <= taken.axes.len()
        && taken.keeps(&own)
    {
        return Ok(operand.clone());
    }
    let mut order: Vec<_> = (0..taken.axes.len()).map(Some).collect();
    order.splice(core_at..core_at, cores.iter().map(|_| None));
    let mut selection = taken.arranged(&order)?;
    for (core, place) in cores.iter().zip(core_at..) {
        selection.axes[place] = operand.axes()[core].clone();
        selection.map.coordinates.insert(core, Coordinate::along(place));
    }
    selection.drop_idle_steps();
    if selection.keeps_all_of(operand) { Ok(operand.clone()) } else { selection.apply(operand) }
}
