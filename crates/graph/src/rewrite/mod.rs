//! Rewrites: named, directional changes to a graph that keep its types and values.
//!
//! They run in fixed phases under a budget of steps. Requirements are gathered beforehand, into a
//! [`Contract`](crate::Contract), so the nodes that rewrites make need not carry them.

mod driver;
mod expand;
mod fold;
mod lift;
mod log;
mod simplify;

use dimwise_shape::Requirements;
pub use fold::Evaluator;
pub use log::Log;

use crate::contract::distinct_demands;
use crate::ops::Select;
use crate::{Graph, Result, Selection, Tensor};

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
    // Equal nodes are merged first, so that the lift knows all the users of each.
    let graph = driver::run(graph, simplify::rules, log)?;
    let graph = match lift::run(&graph, log)? {
        Some(lifted) => driver::run(&lifted, simplify::rules, log)?,
        None => graph,
    };
    match fold::run(&graph, evaluate, log)? {
        Some(folded) => driver::run(&folded, simplify::rules, log),
        None => Ok(graph),
    }
}

/// Rewrites `graph`, and spells out the ops that a back end does not run as they are.
pub fn lower(graph: &Graph, level: Optimize, evaluate: Evaluator, log: &mut Log) -> Result<Graph> {
    let graph = optimize(graph, level, evaluate, log)?;
    match expand::run(&graph)? {
        Some(expanded) => optimize(&expanded, level, evaluate, &mut Log::default()),
        None => Ok(graph),
    }
}

/// The outputs of `rewritten`, with the types and all the requirements of those of `original`.
pub fn restore_outputs(original: &Graph, rewritten: &Graph) -> Result<Vec<Tensor>> {
    let demands = distinct_demands(original.nodes().iter());
    let restore = |(old, new): (&Tensor, &Tensor)| {
        let new = if new.name().is_none() {
            new.clone()
        } else if demands.is_empty() && new.ty() == old.ty() {
            return Ok(new.clone().with_by_name(old.is_by_name()));
        } else {
            let map = Selection::identity(old.ty().axes.clone()).map;
            Tensor::new(Select(map), [new.clone()], old.ty().clone(), Requirements::default())?
        };
        let (op, inputs) = (new.op().clone(), new.inputs().iter().cloned().collect());
        let restored =
            Tensor::assemble(op, inputs, old.ty().clone(), demands.clone(), new.site().clone());
        Ok(restored.with_by_name(old.is_by_name()))
    };
    original.outputs().iter().zip(rewritten.outputs()).map(restore).collect()
}
