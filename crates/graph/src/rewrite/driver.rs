//! Runs local rewrites from the inputs up, and merges equal nodes.

use std::hash::{Hash, Hasher};

use dimwise_shape::{Condition, Size, trusting_names};
use hashbrown::HashTable;
use rustc_hash::FxHasher;

use super::Log;
use crate::graph::Edges;
use crate::ops::Op;
use crate::{Error, Graph, NodeMap, NodeSet, Result, Selection, Tensor};

/// Rewrites stop after this many for each node, should some ever undo each other.
const STEPS_PER_NODE: usize = 16;

/// A local rewrite: another way to compute a node, or `None` if it does not apply.
pub(super) struct Rule {
    pub name: &'static str,
    pub apply: fn(&Tensor) -> Result<Option<Tensor>>,
}

/// Nodes, told apart by what they compute. Names of axes do not count.
struct Computations {
    /// The hash of each node, and its place among `nodes`.
    table: HashTable<(u64, usize)>,
    nodes: Vec<Tensor>,
}

impl Computations {
    fn with_capacity(count: usize) -> Computations {
        Computations { table: HashTable::with_capacity(count), nodes: Vec::with_capacity(count) }
    }

    fn hash(node: &Tensor) -> u64 {
        let mut state = FxHasher::default();
        (node.op(), node.dtype()).hash(&mut state);
        node.inputs().iter().for_each(|input| input.id().hash(&mut state));
        node.ty().sizes().for_each(|size| size.hash(&mut state));
        state.finish()
    }

    fn find(&self, node: &Tensor, hash: u64) -> Option<&Tensor> {
        let is_same = |other: &Tensor| {
            node.inputs().iter().map(Tensor::id).eq(other.inputs().iter().map(Tensor::id))
                && has_same_type(node, other)
                && node.op() == other.op()
        };
        let found = self.table.find(hash, |&(own, at)| own == hash && is_same(&self.nodes[at]));
        found.map(|&(_, at)| &self.nodes[at])
    }

    fn insert(&mut self, node: Tensor, hash: u64) {
        self.table.insert_unique(hash, (hash, self.nodes.len()), |&(hash, _)| hash);
        self.nodes.push(node);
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

/// Rebuilds a graph from the inputs up. `after` gets each node with its inputs rebuilt.
pub(crate) fn transform(
    graph: &Graph,
    after: impl FnMut(Tensor) -> Result<Outcome>,
) -> Result<Graph> {
    Rebuilder::run(graph, graph.fetched(), |_| None, after)
}

/// The graph with what `swap` gives in place of some nodes, from the outputs down. What only those
/// depend on is not looked at.
pub(crate) fn swap_nodes(graph: &Graph, swap: impl Fn(&Tensor) -> Option<Tensor>) -> Result<Graph> {
    let mut needed: NodeSet = graph.roots().map(Tensor::id).collect();
    for node in graph.fetched().rev() {
        if needed.contains(&node.id()) && swap(node).is_none() {
            needed.extend(node.inputs().iter().map(Tensor::id));
        }
    }
    let nodes = graph.fetched().filter(|node| needed.contains(&node.id()));
    Rebuilder::run(graph, nodes, swap, |node| Ok(Outcome::Done(node)))
}

/// Puts each replacement in place of the node whose id it is listed under.
pub(crate) fn substitute(graph: &Graph, replacements: &NodeMap<Tensor>) -> Result<Graph> {
    let swap = |node: &Tensor| replacements.get(&node.id()).cloned();
    Rebuilder::run(graph, graph.fetched(), swap, |node| Ok(Outcome::Done(node)))
}

enum Task {
    Visit(Tensor),
    Build(Tensor),
    /// The node with this id becomes whatever the one with that id does.
    Forward(usize, usize),
}

struct Rebuilder {
    /// Where in `results` each node's is.
    done: NodeMap<usize>,
    results: Vec<Tensor>,
    /// Where the inputs of each result are, for as long as they are all results too.
    edges: Option<Vec<Edges>>,
    stack: Vec<Task>,
}

impl Rebuilder {
    /// Rebuilds `nodes`, which include the roots of `graph`, and all that they come to depend on.
    /// `before` may swap a node for another before its inputs are looked at.
    fn run<'a>(
        graph: &Graph,
        nodes: impl Iterator<Item = &'a Tensor>,
        before: impl Fn(&Tensor) -> Option<Tensor>,
        mut after: impl FnMut(Tensor) -> Result<Outcome>,
    ) -> Result<Graph> {
        let count = graph.nodes().len();
        let mut rebuilder = Rebuilder {
            done: graph.table(),
            results: Vec::with_capacity(count),
            edges: Some(Vec::with_capacity(count)),
            stack: Vec::new(),
        };
        for node in nodes {
            rebuilder.visit(node, &before, &mut after)?;
        }
        Ok(rebuilder.finish(graph))
    }

    fn visit(
        &mut self,
        node: &Tensor,
        before: &impl Fn(&Tensor) -> Option<Tensor>,
        after: &mut impl FnMut(Tensor) -> Result<Outcome>,
    ) -> Result<()> {
        self.enter(node, before, after)?;
        while let Some(task) = self.stack.pop() {
            match task {
                Task::Visit(node) => self.enter(&node, before, after)?,
                Task::Build(node) => self.build(&node, after)?,
                Task::Forward(old, new) => _ = self.done.insert(old, self.done[&new]),
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        node: &Tensor,
        before: &impl Fn(&Tensor) -> Option<Tensor>,
        after: &mut impl FnMut(Tensor) -> Result<Outcome>,
    ) -> Result<()> {
        if self.done.contains_key(&node.id()) {
            return Ok(());
        }
        match before(node) {
            Some(other) => self.forward(node, other),
            None => self.build(node, after)?,
        }
        Ok(())
    }

    /// Rebuilds `node`, or puts that off until its inputs are done.
    fn build(
        &mut self,
        node: &Tensor,
        after: &mut impl FnMut(Tensor) -> Result<Outcome>,
    ) -> Result<()> {
        let place = |input: &Tensor| self.done.get(&input.id()).copied();
        let Some(edges) = node.inputs().iter().map(place).collect::<Option<Edges>>() else {
            self.stack.push(Task::Build(node.clone()));
            let open =
                node.inputs().iter().rev().filter(|input| !self.done.contains_key(&input.id()));
            self.stack.extend(open.cloned().map(Task::Visit));
            return Ok(());
        };
        match after(node.with_borrowed_inputs(edges.iter().map(|&at| &self.results[at])))? {
            Outcome::Again(other) => self.forward(node, other),
            Outcome::Done(new) => self.settle(node, new, edges),
        }
        Ok(())
    }

    /// Makes `new` the result of `node`, whose inputs have their results at `edges`.
    fn settle(&mut self, node: &Tensor, new: Tensor, edges: Edges) {
        let seen = self.done.get(&new.id()).copied();
        let known = seen.filter(|&at| self.results[at].id() == new.id());
        let at = known.unwrap_or(self.results.len());
        self.done.insert(node.id(), at);
        if known.is_none() {
            let inputs = edges.iter().map(|&at| self.results[at].id());
            let is_plain = seen.is_none()
                && !new.has_measured_size()
                && inputs.eq(new.inputs().iter().map(Tensor::id));
            self.edges.take_if(|_| !is_plain);
            self.edges.iter_mut().zip([edges]).for_each(|(all, own)| all.push(own));
            self.done.entry(new.id()).or_insert(at);
            self.results.push(new);
        }
    }

    fn forward(&mut self, node: &Tensor, other: Tensor) {
        self.stack.extend([Task::Forward(node.id(), other.id()), Task::Visit(other)]);
    }

    fn finish(self, graph: &Graph) -> Graph {
        let place = |root: &Tensor| self.done[&root.id()];
        match self.edges {
            Some(edges) if graph.is_plain() => Graph::among(
                self.results,
                &edges,
                &graph.outputs().iter().map(place).collect::<Vec<_>>(),
            ),
            _ => graph.map_roots(|root| self.results[place(root)].clone()),
        }
    }
}

/// Builds a replacement for `node` under its site, and sees to it that the type is kept.
pub(crate) fn replacement(
    node: &Tensor,
    name: &str,
    build: impl FnOnce(&Tensor) -> Result<Option<Tensor>>,
) -> Result<Option<Tensor>> {
    node.shared_site().enter(|| {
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
    let mut known = Computations::with_capacity(graph.nodes().len());
    let rewrite = |node: Tensor| {
        let hash = Computations::hash(&node);
        if let Some(same) = known.find(&node, hash) {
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
        known.insert(node.clone(), hash);
        Ok(Outcome::Done(node))
    };
    let rewritten = transform(graph, rewrite)?;
    if budget == 0 {
        log.note(|| "stopped early, as the budget of steps ran out".into());
    }
    Ok(rewritten)
}
