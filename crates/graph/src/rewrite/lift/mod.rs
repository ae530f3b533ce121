//! Moves selections up through batched ops, so that only what is used is computed.
//!
//! The graph is swept once from the outputs down. When a node's turn comes, all its users are known.
//! If each takes only a selection of it, and those are cheaper than the whole, each selection is
//! applied to the node's operands instead. Then it is their turn. If they are not cheaper, the
//! slices that they all keep to are lifted alone.

mod batches;
mod cores;
mod cost;
mod frame;
mod loops;
mod pieces;

use std::collections::hash_map::Entry;

pub(crate) use cost::Guess;
pub(super) use cost::estimate_count;
use dimwise_shape::{Size, trusting_names};
use frame::Frame;
use rustc_hash::FxHashMap;

use super::driver::{self, replacement, substitute};
use super::{Log, simplify};
use crate::ops::Op;
use crate::{Graph, NodeMap, NodeSet, Result, Selection, Tensor, Variable};

/// How many copies of a node may be made for its several users, for each node of the graph.
const COPIES_PER_NODE: usize = 4;
/// Through how many loops in a row a slice is lifted.
const MAX_ROUNDS: usize = 16;

/// The graph with selections lifted, or `None` if there are none to lift.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    run_guessing(graph, Guess::default(), log)
}

/// The graph with selections lifted and tidied, by rewrites that only move elements.
pub(crate) fn lift_exactly(graph: &Graph, guess: Guess) -> Result<Graph> {
    let log = &mut Log::default();
    let lifted = run_guessing(graph, guess, log)?;
    let moves = |op: &Op| match op {
        Op::Select(_) | Op::Concatenate(_) => simplify::rules(op),
        _ => &[],
    };
    driver::run(lifted.as_ref().unwrap_or(graph), &[moves], log)
}

fn run_guessing(graph: &Graph, guess: Guess, log: &mut Log) -> Result<Option<Graph>> {
    let mut lifted = sweep(graph, guess, log)?;
    for _ in 0..MAX_ROUNDS {
        let Some(cut) = loops::run(lifted.as_ref().unwrap_or(graph), guess, log)? else { break };
        lifted = sweep(&cut, guess, log)?.or(Some(cut));
    }
    Ok(lifted)
}

fn sweep(graph: &Graph, guess: Guess, log: &mut Log) -> Result<Option<Graph>> {
    let mut sweep = Sweep {
        guess,
        original: graph.nodes().iter().map(Tensor::id).collect(),
        needed_whole: graph.roots().map(Tensor::id).collect(),
        selected_by: NodeMap::default(),
        known: FxHashMap::default(),
        replacements: NodeMap::default(),
        spare_copies: 1000 + COPIES_PER_NODE * graph.nodes().len(),
    };
    for node in graph.fetched().rev() {
        sweep.visit(node, log)?;
    }
    if sweep.replacements.is_empty() {
        return Ok(None);
    }
    substitute(graph, &sweep.replacements).map(Some)
}

struct Sweep<'a> {
    guess: Guess<'a>,
    original: NodeSet,
    needed_whole: NodeSet,
    /// The distinct selections from each node that has not had its turn.
    selected_by: NodeMap<Vec<Tensor>>,
    known: FxHashMap<(Op, Vec<usize>, Vec<Size>), Tensor>,
    replacements: NodeMap<Tensor>,
    spare_copies: usize,
}

impl Sweep<'_> {
    fn visit(&mut self, node: &Tensor, log: &mut Log) -> Result<()> {
        let users = self.selected_by.remove(&node.id()).unwrap_or_default();
        let mut is_needed = self.needed_whole.contains(&node.id());
        let replacements = match node.op() {
            _ if users.is_empty() => Vec::new(),
            Op::Select(_) => users
                .iter()
                .map(|user| merge(user, node, is_needed, self.guess))
                .collect::<Result<_>>()?,
            op if matches!(op, Op::Scatter(_)) || node.signature().is_some() => {
                let lifted = if is_needed {
                    Err("all of it is used")
                } else {
                    self.lift_all(node, &users, log)?
                };
                lifted.unwrap_or_else(|reason| {
                    if matches!(node.op(), Op::Draw(_)) {
                        log.note(|| format!("did not lift through {}: {reason}", node.site()));
                    }
                    Vec::new()
                })
            }
            _ => Vec::new(),
        };
        let mut replacements = replacements.into_iter();
        for user in users {
            match replacements.next().flatten() {
                Some(new) => {
                    self.keep_new(&new);
                    self.replacements.insert(user.id(), new);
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
                            self.replacements.insert(node.id(), same.get().clone());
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

    /// What each of `users`, the selections from `node`, becomes, or why they stay as they are.
    fn lift_all(
        &mut self,
        node: &Tensor,
        users: &[Tensor],
        log: &mut Log,
    ) -> Result<Lifted<Option<Tensor>>> {
        let selections: Vec<_> =
            users.iter().filter_map(Selection::of).map(|(_, selection)| selection).collect();
        let lift = || match self.lift_each(node, &selections, log)? {
            Err(reason) => Ok(self.lift_frame(node, &selections, log)?.ok_or(reason)),
            lifted => Ok(lifted),
        };
        let lifted = match users[0].shared_site().enter(|| trusting_names(lift))? {
            Ok(lifted) => lifted,
            Err(reason) => return Ok(Err(reason)),
        };
        let finish = |((user, selection), lifted): ((&Tensor, &Selection), Tensor)| {
            log.count("lift selections");
            replacement(user, "lift", |_| selection.keeping_idle_indices(lifted).map(Some))
        };
        users.iter().zip(&selections).zip(lifted).map(finish).collect::<Result<_>>().map(Ok)
    }

    /// Each of `selections` from `node`, computed on its own, or why that would not pay.
    fn lift_each(
        &mut self,
        node: &Tensor,
        selections: &[Selection],
        log: &mut Log,
    ) -> Result<Lifted<Tensor>> {
        let Some(spare) = self.spare_copies.checked_sub(selections.len() - 1) else {
            return Ok(Err("it has too many users to copy it for each"));
        };
        let (signature, guess) = (node.signature(), self.guess);
        let cores = signature.as_ref().map_or_else(|| (0..node.rank()).collect(), |own| own.output);
        let through_cores = match core_rule(node) {
            Some(rule) if cost::narrows_cores(node, cores, selections, guess) => selections
                .iter()
                .map(|selection| rule(selection, node, guess))
                .collect::<Result<_>>()?,
            _ => None,
        };
        let lifted = match (through_cores, signature) {
            (Some(lifted), _) => lifted,
            (None, None) => return Ok(Err("it has no batch axes")),
            (None, Some(signature)) => {
                if let Some(reason) = cost::reason_to_decline(node, &signature, selections, guess) {
                    return Ok(Err(reason));
                }
                let lift = |selection| batches::lift(selection, node, &signature, log);
                selections.iter().map(lift).collect::<Result<_>>()?
            }
        };
        self.spare_copies = spare;
        Ok(Ok(lifted))
    }

    /// Each of `selections`, from the one part of `node` that they all keep to, if that pays.
    fn lift_frame(
        &mut self,
        node: &Tensor,
        selections: &[Selection],
        log: &mut Log,
    ) -> Result<Option<Vec<Tensor>>> {
        let frame = Frame::around(selections, node.axes(), self.guess);
        if frame.is_whole() || self.guess.is_too_small(node, node.axes()) {
            return Ok(None);
        }
        let all = frame.selection(node.axes());
        let Ok(lifted) = self.lift_each(node, std::slice::from_ref(&all), log)? else {
            return Ok(None);
        };
        let part = Selection::stretching(lifted[0].axes(), all.axes).apply(&lifted[0])?;
        selections.iter().map(|selection| frame.select(selection, &part).map(Some)).collect()
    }
}

type Lifted<T> = std::result::Result<Vec<T>, &'static str>;

/// A selection from a node, taken through its core axes too, if it can be.
type CoreRule = fn(&Selection, &Tensor, Guess) -> Result<Option<Tensor>>;

fn core_rule(node: &Tensor) -> Option<CoreRule> {
    Some(match node.op() {
        Op::MatMul(_) => |selection, node, _| cores::rows_and_columns(selection, node).map(Some),
        Op::Reshape(_) if node.is_random() || !node.inputs()[0].inputs().is_empty() => {
            |selection, node, _| cores::unmerge(selection, node).map(Some)
        }
        Op::Concatenate(_) => pieces::through_concatenation,
        Op::Scatter(_) => pieces::through_scatter,
        _ => return None,
    })
}

impl Selection {
    /// `lifted`, with the indices that move nothing in this selection, since computing them is what
    /// checks them.
    pub(super) fn keeping_idle_indices(&self, lifted: Tensor) -> Result<Tensor> {
        let is_idle =
            |at: &usize| !self.map.variables().any(|variable| variable == Variable::Index(*at));
        let indices: Vec<_> =
            (0..self.indices.len()).filter(is_idle).map(|at| self.indices[at].clone()).collect();
        if indices.is_empty() {
            return Ok(lifted);
        }
        Selection { indices, ..Selection::stretching(lifted.axes(), self.axes.clone()) }
            .apply(&lifted)
    }
}

/// `user`, a selection from the selection `inner`, as one selection, unless that repeats a gather.
fn merge(
    user: &Tensor,
    inner: &Tensor,
    inner_is_needed: bool,
    guess: Guess,
) -> Result<Option<Tensor>> {
    replacement(user, "merge selections", |user| {
        let (Some((_, outer)), Some((source, selection))) =
            (Selection::of(user), Selection::of(inner))
        else {
            return Ok(None);
        };
        let moving: Vec<_> = outer.moving_axes().iter().map(|at| outer.axes[at].clone()).collect();
        let grows = moving.len() < outer.axes.iter().filter(|axis| !axis.is_unit()).count()
            || guess.count(&moving, inner.axes(), inner.is_random())
                > guess.count(inner.axes(), inner.axes(), false);
        if !selection.indices.is_empty() && (inner_is_needed || grows) {
            return Ok(None);
        }
        Ok(outer.after(&selection).and_then(|merged| merged.apply(source)).ok())
    })
}
