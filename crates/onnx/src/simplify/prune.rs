//! Drops what no output needs, and tidies a graph's signature.

use rustc_hash::FxHashSet;

use super::names::Names;
use crate::proto::{Declared, Graph, Node, ValueId, ValueInfo};

/// `is_overridable` tells the initializers that must stay even if they are unused.
pub fn drop_dead(
    graph: &mut Graph<'_>,
    value_count: usize,
    is_overridable: &dyn Fn(ValueId) -> bool,
) {
    let mut is_live = vec![false; value_count];
    graph.initializers.iter().for_each(|(id, _)| is_live[id.index()] = is_overridable(*id));
    sweep(graph, &mut is_live);
}

fn sweep(graph: &mut Graph<'_>, is_live: &mut [bool]) {
    graph
        .outputs
        .iter()
        .map(|output| &output.id)
        .chain(&graph.pinned)
        .for_each(|id| is_live[id.index()] = true);
    graph.nodes.reverse();
    graph.nodes.retain_mut(|node| {
        let is_needed = node.outputs.iter().any(|id| id.is_present() && is_live[id.index()]);
        if is_needed {
            node.inputs.iter().for_each(|id| is_live[id.index()] = true);
            node.subgraphs_mut().for_each(|subgraph| sweep(subgraph, is_live));
        }
        is_needed
    });
    graph.nodes.reverse();
    graph.initializers.retain(|(id, _)| is_live[id.index()]);
    graph.value_info.retain(|info| is_live[info.id.index()]);
}

/// Before IR version 4, the initializers are exactly the inputs that the caller need not feed.
pub fn list_initializers_as_inputs(graph: &mut Graph<'_>, original: &Graph<'_>) {
    let ids =
        |graph: &Graph<'_>| graph.initializers.iter().map(|(id, _)| *id).collect::<FxHashSet<_>>();
    let (before, mut unlisted) = (ids(original), ids(graph));
    graph.inputs.retain(|input| unlisted.remove(&input.id) || !before.contains(&input.id));
    for (id, tensor) in graph.initializers.iter().filter(|(id, _)| unlisted.contains(id)) {
        // The writer fills in a shape that is declared with the wrong rank or without lengths.
        graph.inputs.push(ValueInfo {
            raw: &[],
            id: *id,
            declared: Declared::Tensor(tensor.dtype, Some([].into())),
        });
    }
}

/// Lets a node make an output itself, where an `Identity` only gave its value the output's name.
pub fn elide_output_copies(graph: &mut Graph<'_>, names: &mut Names<'_>) {
    let outputs: FxHashSet<_> = graph.outputs.iter().map(|output| output.id).collect();
    let is_copy = |node: &Node<'_>| node.raw.is_empty() && node.is("Identity");
    let copies = graph.nodes.iter().filter(|node| is_copy(node));
    let mut copied: FxHashSet<_> = copies.map(|node| node.input(0)).collect();
    copied.retain(|id| !outputs.contains(id) && !graph.pinned.contains(id));
    let (mut renamable, mut renamed) = (FxHashSet::<ValueId>::default(), FxHashSet::default());
    graph.nodes.retain_mut(|node| {
        if is_copy(node) && renamable.remove(&node.input(0)) {
            names.take_over(node.input(0), node.outputs[0]);
            renamed.insert(node.input(0));
            return false;
        }
        if node.domain.is_empty() {
            node.subgraphs_mut().for_each(|subgraph| elide_output_copies(subgraph, names));
        }
        renamable.extend(node.outputs.iter().filter(|id| copied.contains(*id)));
        true
    });
    graph.value_info.retain(|info| !renamed.contains(&info.id));
}
