//! Keeps the names of values apart while they move between graphs.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use crate::proto::{Graph, ValueId};

pub struct Names<'m> {
    list: Vec<Cow<'m, str>>,
    /// Starts the names that are made up, and none of the model's own.
    prefix: String,
    made_up: usize,
}

fn each_definition(graph: &Graph<'_>, visit: &mut impl FnMut(ValueId)) {
    graph.inputs.iter().for_each(|input| visit(input.id));
    graph.initializers.iter().for_each(|(id, _)| visit(*id));
    graph.nodes.iter().flat_map(|node| &node.outputs).for_each(|&id| visit(id));
}

impl<'m> Names<'m> {
    /// Renames each value of a standard operator's subgraph whose name is also used elsewhere.
    pub fn new(names: &[&'m str], graph: &Graph<'_>) -> Self {
        let marks = names.iter().filter_map(|name| name.strip_prefix("folded"));
        let marks = marks.map(|rest| rest.len() - rest.trim_start_matches('_').len()).max();
        let prefix = format!("folded{}", "_".repeat(marks.unwrap_or(0) + 1));
        let mut names =
            Self { list: names.iter().copied().map(Cow::from).collect(), prefix, made_up: 0 };
        if graph.nodes.iter().any(|node| node.subgraphs().next().is_some()) {
            names.set_apart(graph, &mut FxHashSet::default());
        }
        names
    }

    fn set_apart(&mut self, graph: &Graph<'_>, seen: &mut FxHashSet<Cow<'m, str>>) {
        let mut own = FxHashSet::default();
        each_definition(graph, &mut |id| {
            if id.is_present() && own.insert(id) && !seen.insert(self.list[id.index()].clone()) {
                self.list[id.index()] = self.unused();
            }
        });
        let standard = graph.nodes.iter().filter(|node| node.domain.is_empty());
        standard
            .flat_map(|node| node.subgraphs())
            .for_each(|subgraph| self.set_apart(subgraph, seen));
    }

    fn unused(&mut self) -> Cow<'m, str> {
        self.made_up += 1;
        format!("{}{}", self.prefix, self.made_up).into()
    }

    /// A new value. It takes over the name of `replaced`, if that is present.
    pub fn add(&mut self, replaced: ValueId) -> ValueId {
        let name =
            if replaced.is_present() { self.list[replaced.index()].clone() } else { self.unused() };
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
