//! Spells out, in the ops that a back end runs, those that it does not.

use super::driver::{Outcome, replacement, transform};
use crate::ops::{Cofactors, Op, Output, Solve};
use crate::random::Noise;
use crate::{Graph, Result, Tensor};

pub(crate) fn spell_out(node: &Tensor) -> Result<Option<Tensor>> {
    match (node.op(), node.inputs()) {
        (Op::Draw(draw), [key, positions, parameters @ ..]) => draw
            .0
            .sample(&Noise { key: key.clone(), positions: positions.clone() }, parameters)
            .map(Some),
        (Op::Output(Output(at)), [maker]) if passes_through(maker.op()) => {
            Ok(Some(maker.inputs()[*at].clone()))
        }
        (Op::Barrier(_), [x]) => Ok(Some(x.clone())),
        (Op::Solve(Solve::General), [a, b]) => Solve::by_factors(a, b).map(Some),
        (Op::Determinant(part), [a]) => part.by_factors(a).map(Some),
        (Op::Cofactors(_), [a, along @ ..]) => Cofactors::by_factors(a, along.first()).map(Some),
        (op, operands) if op.bodies().iter().any(|body| has_any(body.graph())) => {
            let mut op = op.clone();
            for body in op.bodies_mut() {
                *body =
                    run(body.graph())?.map_or_else(|| body.clone(), |graph| body.rewritten(&graph));
            }
            Tensor::new(op, operands.iter().cloned(), node.ty().clone(), Default::default())
                .map(Some)
        }
        _ => Ok(None),
    }
}

fn has_any(graph: &Graph) -> bool {
    graph.nodes().iter().map(Tensor::op).any(|op| {
        matches!(op, Op::Draw(_) | Op::Barrier(_) | Op::Solve(Solve::General) | Op::Determinant(_))
            || passes_through(op)
            || matches!(op, Op::Cofactors(_))
            || op.bodies().iter().any(|body| has_any(body.graph()))
    })
}

fn passes_through(op: &Op) -> bool {
    matches!(op, Op::Callback(callback) if callback.passes_through())
}

/// The graph without such ops, or `None` if it has none.
pub(super) fn run(graph: &Graph) -> Result<Option<Graph>> {
    if !has_any(graph) {
        return Ok(None);
    }
    let expand = |node: Tensor| {
        Ok(replacement(&node, "spell out", spell_out)?.map_or(Outcome::Done(node), Outcome::Again))
    };
    transform(graph, expand).map(Some)
}
