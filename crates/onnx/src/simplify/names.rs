//! Keeps the names of values apart while they move between graphs.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use crate::proto::{Graph, ValueId};

pub struct Names<'m> {
    list: Vec<Cow<'m, str>>,
    taken: FxHashSet<Cow<'m, str>>,
}

fn each_definition(graph: &Graph<'_>, visit: &mut impl FnMut(ValueId)) {
    graph.inputs.iter().for_each(|input| visit(input.id));
    graph.initializers.iter().for_each(|(id, _)| visit(*id));
    graph.nodes.iter().flat_map(|node| &node.outputs).for_each(|&id| visit(id));
}

impl<'m> Names<'m> {
    /// Renames each value of a standard operator's subgraph whose name is also used elsewhere.
    pub fn new(names: &[&'m str], graph: &Graph<'_>) -> Self {
        let list: Vec<_> = names.iter().copied().map(Cow::from).collect();
        let mut names = Self { taken: list.iter().cloned().collect(), list };
        if graph.nodes.iter().any(|node| node.subgraphs().next().is_some()) {
            names.set_apart(graph, &mut FxHashSet::default());
        }
        names
    }

    fn set_apart(&mut self, graph: &Graph<'_>, seen: &mut FxHashSet<Cow<'m, str>>) {
        let mut own = FxHashSet::default();
        each_definition(graph, &mut |id| {
            if id.is_present() && own.insert(id) && !seen.insert(self.list[id.index()].clone()) {
                self.list[id.index()] = self.unused(id);
            }
        });
        let standard = graph.nodes.iter().filter(|node| node.domain.is_empty());
        standard
            .flat_map(|node| node.subgraphs())
            .for_each(|subgraph| self.set_apart(subgraph, seen));
    }

    fn unused(&mut self, like: ValueId) -> Cow<'m, str> {
        let stem = if like.is_present() { &self.list[like.index()] } else { "constant" };
        let mut candidates =
            (self.taken.len()..).map(|number| Cow::from(format!("{stem}_{number}")));
        candidates.find(|name| self.taken.insert(name.clone())).expect("the numbers do not run out")
    }

    /// A new value, whose name recalls that of `like` if that is present.
    pub fn add(&mut self, like: ValueId) -> ValueId {
        let name = self.unused(like);
        self.list.push(name);
        ValueId(self.list.len() as u32 - 1)
    }

    /// Gives `id` the name of `other`, which must no longer be defined.
    pub fn take_over(&mut self, id: ValueId, other: ValueId) {
        self.list[id.index()] = self.list[other.index()].clone();
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn into_list(self) -> Vec<Cow<'m, str>> {
        self.list
    }
}
