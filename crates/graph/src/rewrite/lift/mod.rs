//! Moves selections up through batched ops, so that only what is used is computed.
//!
//! The graph is swept once from the outputs down. When a node's turn comes, all its users are known.
//! If each takes only a selection of it, and those are cheaper than the whole, each selection is
//! applied to the node's operands instead. Then it is their turn.

mod batches;
mod cores;
mod cost;

use std::collections::hash_map::Entry;

pub(super) use cost::estimate_count;
use dimwise_shape::Size;
use rustc_hash::FxHashMap;

use super::Log;
use super::driver::{replacement, substitute};
use crate::ops::Op;
use crate::{Graph, NodeMap, NodeSet, Result, Selection, Signature, Tensor, Variable};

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
                let lifted = if is_needed {
                    Err("all of it is used")
                } else {
                    self.lift_all(node, &signature, &users, log)?
                };
                lifted.unwrap_or_else(|reason| {
                    if matches!(node.op(), Op::Draw(_)) {
                        log.note(|| format!("did not lift through {}: {reason}", node.site()));
                    }
                    Vec::new()
                })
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

    /// What each of `users`, the selections from `node`, becomes, or why they stay as they are.
    fn lift_all(
        &mut self,
        node: &Tensor,
        signature: &Signature,
        users: &[Tensor],
        log: &mut Log,
    ) -> Result<Lifted> {
        let selections: Vec<_> =
            users.iter().filter_map(Selection::of).map(|(_, selection)| selection).collect();
        let core_rule = match node.op() {
            Op::MatMul(_) => Some(cores::rows_and_columns as CoreRule),
            Op::Reshape(_) if node.is_random() || !node.inputs()[0].inputs().is_empty() => {
                Some(cores::unmerge as CoreRule)
            }
            _ => None,
        };
        let core_rule = core_rule.filter(|_| cost::narrows_cores(node, signature, &selections));
        if core_rule.is_none()
            && let Some(reason) = cost::reason_to_decline(node, signature, &selections)
        {
            return Ok(Err(reason));
        }
        let Some(spare) = self.spare_copies.checked_sub(users.len() - 1) else {
            return Ok(Err("it has too many users to copy it for each"));
        };
        self.spare_copies = spare;
        let lift = |(user, selection): (&Tensor, &Selection)| {
            log.count("lift selections");
            replacement(user, "lift", |_| {
                let lifted = match core_rule {
                    Some(rule) => rule(selection, node)?,
                    None => batches::lift(selection, node, signature, log)?,
                };
                selection.keeping_idle_indices(lifted).map(Some)
            })
        };
        users.iter().zip(&selections).map(lift).collect::<Result<_>>().map(Ok)
    }
}

type Lifted = std::result::Result<Vec<Option<Tensor>>, &'static str>;

/// A selection from a node, taken through its core axes too.
type CoreRule = fn(&Selection, &Tensor) -> Result<Tensor>;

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
