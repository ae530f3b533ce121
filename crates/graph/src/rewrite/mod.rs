//! Rewrites: named, directional changes to a graph that keep its types and values.
//!
//! They run in fixed phases under a budget of steps. Requirements are gathered beforehand, into a
//! [`Contract`](crate::Contract), so the nodes that rewrites make need not carry them.

mod broadcasts;
mod control;
mod driver;
mod expand;
mod fission;
mod fold;
mod lift;
mod linalg;
mod log;
mod marginal;
mod regions;
mod simplify;
mod stabilize;
mod structure;
mod summary;

pub(crate) use driver::{replacement, substitute, swap_nodes};
pub(crate) use expand::spell_out;
pub use fold::Evaluator;
pub(crate) use lift::{Guess, lift_exactly};
pub use log::Log;
pub use regions::gather_regions;

use crate::contract::distinct_demands;
use crate::{Graph, Result, Tensor};

/// Which rewrites run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Optimize {
    /// None: the graph runs as it was built.
    None,
    /// All but those that keep a draw's law and change its numbers.
    SameDraws,
    /// All.
    #[default]
    Full,
}

/// Rewrites `graph`. `evaluate` computes the parts that are constant.
pub fn optimize(
    graph: &Graph,
    level: Optimize,
    evaluate: Evaluator,
    log: &mut Log,
) -> Result<Graph> {
    if level == Optimize::None {
        return Ok(graph.clone());
    }
    let graph = optimize_nodes(graph, level, evaluate, log)?;
    // A derivative computes a body's draws again, and must get the numbers that the body got.
    let rewrite_body =
        |body: &Graph, log: &mut Log| optimize(body, Optimize::SameDraws, evaluate, log);
    match control::run(&graph, &rewrite_body, log)? {
        Some(rewritten) => optimize_nodes(&rewritten, level, evaluate, log),
        None => Ok(graph),
    }
}

/// Runs the rewrites that do not look into bodies.
fn optimize_nodes(
    graph: &Graph,
    level: Optimize,
    evaluate: Evaluator,
    log: &mut Log,
) -> Result<Graph> {
    // Equal nodes are merged first, so that the lift knows all the users of each.
    let graph = stabilize(graph, log)?;
    let graph = lifted(graph, log)?;
    let graph = if level == Optimize::Full { marginal::run(graph, log)? } else { graph };
    let graph = match linalg::finish(&graph, log)? {
        Some(finished) => stabilize(&finished, log)?,
        None => graph,
    };
    match fold::run(&graph, evaluate, log)? {
        Some(folded) => stabilize(&folded, log),
        None => Ok(graph),
    }
}

pub(crate) fn lifted(graph: Graph, log: &mut Log) -> Result<Graph> {
    lift::run(&graph, log)?.map_or(Ok(graph), |lifted| stabilize(&lifted, log))
}

/// Runs the local rewrites, those that avoid overflow and cancellation first.
pub(crate) fn stabilize(graph: &Graph, log: &mut Log) -> Result<Graph> {
    driver::run(graph, &[stabilize::rules, linalg::rules, simplify::rules, broadcasts::rules], log)
}

/// A graph that a back end can run.
pub struct Lowered {
    /// The rewritten graph.
    pub graph: Graph,
    /// Whether its results count only if every float among them is finite. If one is not, the graph
    /// that is lowered without that assumption has the right results.
    pub assumes_finite: bool,
}

/// Rewrites `graph`, and spells out the ops that a back end does not run as they are.
pub fn lower(
    graph: &Graph,
    level: Optimize,
    may_assume_finite: bool,
    evaluate: Evaluator,
    log: &mut Log,
) -> Result<Lowered> {
    let graph = optimize(graph, level, evaluate, log)?;
    let quiet = &mut Log::default();
    let graph = expand::run(&graph)?
        .map_or(Ok(graph), |expanded| optimize(&expanded, level, evaluate, quiet))?;
    match level {
        Optimize::Full => summary::run(graph, may_assume_finite, evaluate, log),
        _ => Ok(Lowered { graph, assumes_finite: false }),
    }
}

/// The outputs of `rewritten`, with the types and all the requirements of those of `original`.
pub fn restore_outputs(original: &Graph, rewritten: &Graph) -> Vec<Tensor> {
    let demands = distinct_demands(original.nodes().iter());
    let restore = |(old, new): (&Tensor, &Tensor)| {
        // A copy of the node keeps its op in view, but an input must stay the node that it is.
        let restored = match new.name() {
            Some(_) => new.restated(old.ty().clone(), &demands),
            None => Tensor::assemble(
                new.op().clone(),
                new.inputs().into(),
                old.ty().clone(),
                demands.clone(),
                new.shared_site(),
            ),
        };
        restored.with_by_name(old.is_by_name())
    };
    original.outputs().iter().zip(rewritten.outputs()).map(restore).collect()
}
