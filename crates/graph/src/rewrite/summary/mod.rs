//! Rewrites for functions that sum up data, as a log-density and its gradient do.
//!
//! They may reorder sums, and they depend on sizes and on the values of constants. Some hold only
//! if every result is finite: see [`Lowered`].

mod columns;
mod finite;
mod layout;
mod moments;
mod pieces;
mod repeats;
mod rules;
mod segments;
mod statistics;

use dimwise_scalar::ScalarOp;

use super::{
    Evaluator, Log, Lowered, Optimize, broadcasts, driver, fold, optimize, simplify, stabilize,
};
use crate::ops::{Map, Op};
use crate::{Graph, NodeSet, Result, Tensor};

/// Data must have this many times the elements of each output, unless one of those is a scalar.
const MIN_SHRINKAGE: i64 = 4;

pub(super) fn run(
    mut graph: Graph,
    may_assume_finite: bool,
    evaluate: Evaluator,
    log: &mut Log,
) -> Result<Lowered> {
    let (is_summary, quiet) = (is_summary(&graph), &mut Log::default());
    let mut assumes_finite = false;
    if is_summary {
        let is_random = graph.outputs().iter().any(Tensor::is_random);
        let may_assume_finite = may_assume_finite && !is_random && can_run_twice(&graph);
        if may_assume_finite && let Some(changed) = finite::run(&graph, log)? {
            (graph, assumes_finite) = (changed, true);
        }
        graph = tidy(&graph, evaluate)?;
        if let Some(changed) = columns::run(&graph, evaluate, log)? {
            graph = tidy(&changed, evaluate)?;
        }
        if may_assume_finite && let Some(changed) = moments::run(&graph, log)? {
            (graph, assumes_finite) = (tidy(&changed, evaluate)?, true);
        }
        if let Some(changed) = repeats::run(&graph, log)? {
            graph = tidy(&changed, evaluate)?;
        }
    }
    // The lift takes the new order up to the constants, and folding applies it to them.
    if let Some(sorted) = segments::run(&graph, log)? {
        graph = optimize(&sorted, Optimize::Full, evaluate, quiet)?;
    }
    if is_summary {
        let joined = pieces::run(&graph, log)?;
        let laid_out = layout::run(joined.as_ref().unwrap_or(&graph), evaluate, log)?;
        if let Some(changed) = laid_out.or(joined) {
            graph = driver::run(&changed, &[simplify::rules, rules::rules], quiet)?;
        }
    }
    Ok(Lowered { graph, assumes_finite })
}

fn tidy(graph: &Graph, evaluate: Evaluator) -> Result<Graph> {
    let (tables, quiet) =
        ([stabilize::rules, simplify::rules, broadcasts::rules, rules::rules], &mut Log::default());
    let graph = driver::run(graph, &tables, quiet)?;
    fold::run(&graph, evaluate, quiet)?
        .map_or(Ok(graph), |folded| driver::run(&folded, &tables, quiet))
}

fn is_summary(graph: &Graph) -> bool {
    let constants = graph.nodes().iter().filter(|node| node.as_constant().is_some());
    let data = constants.filter_map(|constant| constant.size().as_int()).max().unwrap_or(0);
    let is_small =
        |output: &Tensor| output.size().as_int().is_some_and(|count| count <= data / MIN_SHRINKAGE);
    graph.measures().is_empty()
        && least_output(graph)
            .is_some_and(|least| least.rank() == 0 || graph.outputs().iter().all(is_small))
}

/// The smallest float output that surely has an element.
fn least_output(graph: &Graph) -> Option<&Tensor> {
    let floats = graph.outputs().iter().filter(|output| output.dtype().is_float());
    floats
        .filter(|output| output.size().as_int() > Some(0))
        .min_by_key(|output| (output.size().as_int(), output.rank()))
}

/// Whether a call may run twice, the first time with wrong floats: nobody sees it, it ends, and no
/// error depends on them.
fn can_run_twice(graph: &Graph) -> bool {
    let mut from_floats = NodeSet::default();
    !graph.nodes().iter().any(has_effects)
        || graph.fetched().all(|node| {
            let is_from_floats = node.dtype().is_float()
                || node.inputs().iter().any(|x| from_floats.contains(&x.id()));
            from_floats.extend(is_from_floats.then(|| node.id()));
            !(has_effects(node) && (is_from_floats || node.op().has_results()))
        })
}

fn has_effects(node: &Tensor) -> bool {
    match node.op() {
        Op::Callback(_) | Op::Check(_) | Op::Map(Map(ScalarOp::WrapIndex)) => true,
        Op::Map(Map(ScalarOp::Power)) => !node.dtype().is_float(),
        Op::Scan(scan) if scan.length().is_none() => true,
        op => op.bodies().iter().any(|body| {
            !body.demands().is_empty() && matches!(op, Op::Cond(_))
                || body.graph().nodes().iter().any(has_effects)
        }),
    }
}

/// The lengths of a tensor of this rank, if they are known.
fn lengths<const RANK: usize>(x: &Tensor) -> Option<[i64; RANK]> {
    let axes: &[_; RANK] = x.axes().try_into().ok()?;
    let lengths = axes.each_ref().map(|axis| axis.size().as_int());
    lengths.iter().all(Option::is_some).then(|| lengths.map(Option::unwrap_or_default))
}

/// The constant that `x` is, or is a view of.
fn constant_behind(x: &Tensor) -> Option<&Tensor> {
    let source = if let (Op::Select(_), [source]) = (x.op(), x.inputs()) { source } else { x };
    source.as_constant().map(|_| source)
}
