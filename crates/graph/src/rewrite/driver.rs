//! Runs local rewrites from the inputs up, and merges equal nodes.

use std::hash::{Hash, Hasher};

use dimwise_shape::{Condition, Size, trusting_names};
use rustc_hash::FxHashSet;

use super::Log;
use crate::ops::Op;
use crate::{Error, Graph, NodeMap, Result, Selection, Tensor};

/// Rewrites stop after this many for each node, should some ever undo each other.
const STEPS_PER_NODE: usize = 16;

/// A local rewrite: another way to compute a node, or `None` if it does not apply.
pub(super) struct Rule {
    pub name: &'static str,
    pub apply: fn(&Tensor) -> Result<Option<Tensor>>,
}

/// Compares nodes by what they compute. Names of axes do not count.
struct Computation(Tensor);

impl PartialEq for Computation {
    fn eq(&self, other: &Computation) -> bool {
        let (a, b) = (&self.0, &other.0);
        a.inputs().iter().map(Tensor::id).eq(b.inputs().iter().map(Tensor::id))
            && has_same_type(a, b)
            && a.op() == b.op()
    }
}

impl Eq for Computation {}

impl Hash for Computation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.op(), self.0.dtype()).hash(state);
        self.0.inputs().iter().for_each(|input| input.id().hash(state));
        self.0.ty().sizes().for_each(|size| size.hash(state));
    }
}

pub(super) fn has_same_type(a: &Tensor, b: &Tensor) -> bool {
    a.dtype() == b.dtype() && a.ty().sizes().eq(b.ty().sizes())
}

/// What becomes of a node in [`transform`].
pub(crate) enum Outcome {
    /// This, which is final.
    Done(Tensor),
    /// Whatever becomes of this.
    Again(Tensor),
}

/// Rebuilds a graph from the inputs up.
///
/// `before` may swap a node for another before its inputs are looked at. `after` gets it with its
/// inputs rebuilt.
pub(crate) fn transform(
    graph: &Graph,
    before: impl Fn(&Tensor) -> Option<Tensor>,
    mut after: impl FnMut(Tensor) -> Result<Outcome>,
) -> Result<Graph> {
    enum Task {
        Visit(Tensor),
        Build(Tensor),
        Forward(Tensor, Tensor),
    }
    // Each entry holds its old node too, so that no other node can take over its id.
    let mut done: NodeMap<(Tensor, Tensor)> = NodeMap::default();
    done.reserve(graph.nodes().len());
    let mut stack: Vec<Task> =
        graph.roots().rev().map(Tensor::by_position).map(Task::Visit).collect();
    while let Some(task) = stack.pop() {
        match task {
            Task::Visit(node) if done.contains_key(&node.id()) => {}
            Task::Visit(node) => match before(&node) {
                Some(other) => {
                    stack.extend([Task::Forward(node, other.clone()), Task::Visit(other)])
                }
                None => {
                    stack.push(Task::Build(node.clone()));
                    stack.extend(node.inputs().iter().rev().cloned().map(Task::Visit));
                }
            },
            Task::Build(node) => {
                let inputs = node.inputs().iter().map(|input| done[&input.id()].1.clone());
                match after(node.with_inputs(inputs.collect()))? {
                    Outcome::Again(other) => {
                        stack.extend([Task::Forward(node, other.clone()), Task::Visit(other)]);
                    }
                    Outcome::Done(new) => {
                        if new.id() != node.id() {
                            done.entry(new.id()).or_insert_with(|| (new.clone(), new.clone()));
                        }
                        done.insert(node.id(), (node, new));
                    }
                }
            }
            Task::Forward(node, other) => {
                let new = done[&other.id()].1.clone();
                done.insert(node.id(), (node, new));
            }
        }
    }
    Ok(graph.map_roots(|root| done[&root.id()].1.clone()))
}

/// Puts each replacement in place of the node whose id it is listed under.
pub(crate) fn substitute(graph: &Graph, replacements: &NodeMap<Tensor>) -> Result<Graph> {
    transform(graph, |node| replacements.get(&node.id()).cloned(), |node| Ok(Outcome::Done(node)))
}

/// Builds a replacement for `node` under its site, and sees to it that the type is kept.
pub(crate) fn replacement(
    node: &Tensor,
    name: &str,
    build: impl FnOnce(&Tensor) -> Result<Option<Tensor>>,
) -> Result<Option<Tensor>> {
    node.site().clone().enter(|| {
        let Some(new) = trusting_names(|| build(node))? else { return Ok(None) };
        if has_same_type(node, &new) {
            return Ok(Some(new));
        }
        let conflicts = |(a, b): (&Size, &Size)| {
            Condition::Equal(a.clone(), b.clone()).decide() == Some(false) && !b.is(1)
        };
        let sizes = node.ty().sizes().rev().zip(new.ty().sizes().rev());
        if node.dtype() != new.dtype() || node.rank() < new.rank() || sizes.clone().any(conflicts) {
            let (old, new) = (node.ty(), new.ty());
            return Err(Error::dtype(format!(
                "the rewrite {name} is faulty: it turns {old} into {new}"
            )));
        }
        // What is left are axes to broadcast, and lengths that the contract makes equal.
        Selection::stretching(new.axes(), node.ty().axes.clone()).apply(&new).map(Some)
    })
}

/// The rules that may apply to a node with this op.
pub(super) type Table = fn(&Op) -> &'static [Rule];

/// Lists rules as `function "name"`.
macro_rules! rules {
    ($($apply:ident $name:literal),*) => { &[$(Rule { name: $name, apply: $apply }),*] };
}
pub(super) use rules as list;

/// Applies the rules that `tables` list for each op, in that order, until none applies.
pub(super) fn run(graph: &Graph, tables: &[Table], log: &mut Log) -> Result<Graph> {
    let mut budget = STEPS_PER_NODE * (graph.nodes().len() + 4);
    let mut known: FxHashSet<Computation> = FxHashSet::default();
    known.reserve(graph.nodes().len());
    let rewrite = |node: Tensor| {
        let computation = Computation(node.clone());
        if let Some(Computation(same)) = known.get(&computation) {
            if same.id() != node.id() && !node.inputs().is_empty() {
                log.count("merge equal nodes");
            }
            return Ok(Outcome::Done(same.clone()));
        }
        let has_budget = budget > 0;
        for rule in tables.iter().flat_map(|table| table(node.op())).filter(|_| has_budget) {
            if let Some(new) = replacement(&node, rule.name, rule.apply)? {
                budget -= 1;
                log.count(rule.name);
                return Ok(Outcome::Again(new));
            }
        }
        known.insert(computation);
        Ok(Outcome::Done(node))
    };
    let rewritten = transform(graph, |_| None, rewrite)?;
    if budget == 0 {
        log.note(|| "stopped early, as the budget of steps ran out".into());
    }
    Ok(rewritten)
}
