//! Computes at compile time what depends on constants alone.

use std::sync::Arc;

use dimwise_shape::Requirements;

use super::Log;
use super::driver::substitute;
use crate::ops::{Constant, Op};
use crate::{Array, Graph, NodeMap, NodeSet, Result, Tensor};

/// Computes tensors that have no inputs. A back end supplies it, so there is no second evaluator.
pub type Evaluator = fn(&[Tensor]) -> Result<Vec<Array>>;

/// A result this small is worth storing even if it comes from less.
const SMALL: i64 = 64;
/// Nothing is computed on the way that is both larger than this and much larger than its sources.
const LARGE: i64 = 1 << 20;

/// The number of elements of a node, and that of the largest constant that it comes from.
#[derive(Clone, Copy)]
struct Footprint {
    own: i64,
    source: i64,
}

fn footprint(node: &Tensor, known: &NodeMap<Footprint>) -> Option<Footprint> {
    let mut source = match node.op() {
        Op::Input(_) | Op::Key(_) => return None,
        op if op.has_results() => return None,
        Op::Constant(_) => node.size().as_int()?,
        _ => 0,
    };
    for input in node.inputs() {
        source = source.max(known.get(&input.id())?.source);
    }
    let mut is_static = true;
    node.for_each_size(&mut |size| is_static &= size.as_int().is_some());
    let own = is_static.then(|| node.size().as_int())??;
    (own <= LARGE.max(source.saturating_mul(4))).then_some(Footprint { own, source })
}

fn is_worth_storing(node: &Tensor, Footprint { own, source }: Footprint) -> bool {
    match node.op() {
        Op::Constant(_) | Op::Positions(_) => false,
        // A view costs nothing to run.
        Op::Select(_) if node.inputs().len() == 1 => own <= SMALL,
        _ => own <= source.max(SMALL),
    }
}

/// The graph with constant parts computed, or `None` if it has none.
pub(super) fn run(graph: &Graph, evaluate: Evaluator, log: &mut Log) -> Result<Option<Graph>> {
    let mut constant = NodeMap::default();
    for node in graph.fetched() {
        if let Some(footprint) = footprint(node, &constant) {
            constant.insert(node.id(), footprint);
        }
    }
    let is_worth =
        |node: &Tensor| constant.get(&node.id()).is_some_and(|&own| is_worth_storing(node, own));
    if !graph.nodes().iter().any(is_worth) {
        return Ok(None);
    }
    let mut needed: NodeSet = graph.roots().map(Tensor::id).collect();
    let mut targets = Vec::new();
    for node in graph.fetched().rev() {
        match needed.contains(&node.id()).then(|| is_worth(node)) {
            None => {}
            Some(true) => targets.push(node.clone()),
            Some(false) => needed.extend(node.inputs().iter().map(Tensor::id)),
        }
    }
    let folded = store(graph, &targets, evaluate)?;
    targets.iter().filter(|_| folded.is_some()).for_each(|_| log.count("fold constants"));
    Ok(folded)
}

/// The graph with constants in place of `targets`, or `None` if there are none.
pub(super) fn store(
    graph: &Graph,
    targets: &[Tensor],
    evaluate: Evaluator,
) -> Result<Option<Graph>> {
    let Some(values) = constants(targets, evaluate)? else { return Ok(None) };
    substitute(graph, &targets.iter().map(Tensor::id).zip(values).collect()).map(Some)
}

/// The values of `targets`. What fails is left in its graph, to fail at the call as it would have.
pub(super) fn constants(targets: &[Tensor], evaluate: Evaluator) -> Result<Option<Vec<Tensor>>> {
    let Some(Ok(values)) = (!targets.is_empty()).then(|| evaluate(targets)) else {
        return Ok(None);
    };
    let fold = |(node, value): (&Tensor, Array)| {
        node.shared_site().enter(|| {
            Tensor::new(Constant(Arc::new(value)), [], node.ty().clone(), Requirements::default())
        })
    };
    targets.iter().zip(values).map(fold).collect::<Result<_>>().map(Some)
}
