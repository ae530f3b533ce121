//! Spells out draws in the ops that a back end runs.

use super::driver::{Outcome, replacement, transform};
use crate::ops::Op;
use crate::{Graph, Result, Tensor};

fn spell_out(node: &Tensor) -> Result<Option<Tensor>> {
    match (node.op(), node.inputs()) {
        (Op::Draw(draw), [key, positions, parameters @ ..]) => {
            draw.0.sample(key, positions, parameters).map(Some)
        }
        _ => Ok(None),
    }
}

/// The graph without draws, or `None` if it has none.
pub(super) fn run(graph: &Graph) -> Result<Option<Graph>> {
    if !graph.nodes().iter().any(|node| matches!(node.op(), Op::Draw(_))) {
        return Ok(None);
    }
    let expand = |node: Tensor| {
        Ok(replacement(&node, "spell out", spell_out)?.map_or(Outcome::Done(node), Outcome::Again))
    };
    transform(graph, |_| None, expand).map(Some)
}
