//! Resolves names through nested scopes, and puts nodes in dependency order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::{Graph, MAX_DEPTH, Node, ValueId};
use crate::error::{Error, Result};

#[derive(Default)]
struct Scope<'a> {
    defined: FxHashMap<&'a str, ValueId>,
    /// Stand-ins for names that were used before any definition was seen.
    pending: Vec<ValueId>,
}

pub struct Linker<'a> {
    pub names: Vec<&'a str>,
    scopes: Vec<Scope<'a>>,
}

impl Default for Linker<'_> {
    fn default() -> Self {
        Self { names: vec![""], scopes: Vec::new() }
    }
}

impl<'a> Linker<'a> {
    pub fn enter(&mut self, capacity: usize) -> Result<()> {
        if self.scopes.len() > MAX_DEPTH {
            return Err(Error::invalid(format!("subgraphs nest more than {MAX_DEPTH} deep")));
        }
        let mut scope = Scope::default();
        scope.defined.reserve(capacity);
        self.names.reserve(capacity);
        self.scopes.push(scope);
        Ok(())
    }

    fn add(&mut self, name: &'a str) -> (ValueId, &mut Scope<'a>) {
        self.names.push(name);
        let scope = self.scopes.last_mut().expect("names occur only inside a graph");
        (ValueId(self.names.len() as u32 - 1), scope)
    }

    pub fn define(&mut self, name: &'a str) -> Result<ValueId> {
        if name.is_empty() {
            return Ok(ValueId::ABSENT);
        }
        let (id, scope) = self.add(name);
        match scope.defined.insert(name, id) {
            None => Ok(id),
            Some(_) => Err(Error::invalid(format!("the value {name:?} is defined twice"))),
        }
    }

    pub fn local(&self, name: &str) -> Option<ValueId> {
        self.scopes.last()?.defined.get(name).copied()
    }

    pub fn refer(&mut self, name: &'a str) -> ValueId {
        if name.is_empty() {
            return ValueId::ABSENT;
        }
        if let Some(&id) = self.scopes.iter().rev().find_map(|scope| scope.defined.get(name)) {
            return id;
        }
        let (id, scope) = self.add(name);
        scope.pending.push(id);
        id
    }

    /// Closes the scope of `graph`, and tells whether it uses a value ahead of its definition.
    pub fn leave(&mut self, graph: &mut Graph<'a>) -> Result<bool> {
        let scope = self.scopes.pop().expect("a scope was entered");
        let mut late = FxHashMap::default();
        for id in scope.pending {
            let name = self.names[id.index()];
            match (scope.defined.get(name), self.scopes.last_mut()) {
                (Some(&defined), _) => drop(late.insert(id, defined)),
                (None, Some(outer)) => outer.pending.push(id),
                (None, None) => {
                    return Err(Error::invalid(format!(
                        "the value {name:?} is used but never defined"
                    )));
                }
            }
        }
        if !late.is_empty() {
            replace_uses(graph, &late);
        }
        Ok(!late.is_empty())
    }
}

fn replace_uses(graph: &mut Graph<'_>, late: &FxHashMap<ValueId, ValueId>) {
    let replace = |id: &mut ValueId| *id = late.get(id).copied().unwrap_or(*id);
    graph.outputs.iter_mut().for_each(|output| replace(&mut output.id));
    for node in &mut graph.nodes {
        node.inputs.iter_mut().for_each(replace);
        node.subgraphs_mut().for_each(|subgraph| replace_uses(subgraph, late));
    }
}

/// Moves each node after those that it depends on, and otherwise keeps the file's order.
pub fn sort_nodes(nodes: &mut Vec<Node<'_>>, names: &[&str]) -> Result<()> {
    let mut producers = FxHashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        producers.extend(node.outputs.iter().filter(|id| id.is_present()).map(|&id| (id, index)));
    }
    let (mut waiting, mut users) = (vec![0usize; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        node.each_use(&mut |id| {
            if let Some(&producer) = producers.get(&id) {
                waiting[index] += 1;
                users[producer].push(index);
            }
        });
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&i| waiting[i] == 0).map(Reverse).collect();
    let mut sorted = Vec::with_capacity(nodes.len());
    while let Some(Reverse(index)) = ready.pop() {
        sorted.push(std::mem::take(&mut nodes[index]));
        for &user in &users[index] {
            waiting[user] -= 1;
            if waiting[user] == 0 {
                ready.push(Reverse(user));
            }
        }
    }
    let Some(mut index) = waiting.iter().position(|&count| count > 0) else {
        *nodes = sorted;
        return Ok(());
    };
    // A stuck node may only lie behind a cycle; walking back from it must enter one.
    let mut through = ValueId::ABSENT;
    while std::mem::replace(&mut waiting[index], usize::MAX) != usize::MAX {
        nodes[index].each_use(&mut |id| {
            if producers.get(&id).is_some_and(|&producer| waiting[producer] > 0) {
                through = id;
            }
        });
        index = producers[&through];
    }
    Err(Error::invalid(format!(
        "the graph has a cycle through the value {:?}",
        names[through.index()]
    )))
}
