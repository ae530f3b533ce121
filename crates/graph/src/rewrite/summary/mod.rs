//! Rewrites for functions that sum up data, as a log-density and its gradient do.
//!
//! They may reorder sums, and they depend on sizes and on the values of constants. Some hold only
//! if every result is finite: see [`Lowered`].

mod columns;
mod finite;
mod layout;
mod moments;
mod pieces;
mod segments;
mod statistics;

use dimwise_scalar::ScalarOp;

use super::{Evaluator, Log, Lowered, Optimize, driver, optimize, simplify};
use crate::ops::{Map, Op};
use crate::{Graph, NodeSet, Result, Tensor};

pub(super) fn run(
    mut graph: Graph,
    may_assume_finite: bool,
    evaluate: Evaluator,
    log: &mut Log,
) -> Result<Lowered> {
    let tidy = |graph: &mut Graph, changed: Option<Graph>| {
        let Some(changed) = changed else { return Ok(false) };
        *graph = optimize(&changed, Optimize::Full, evaluate, &mut Log::default())?;
        Result::Ok(true)
    };
    let is_summary = graph.outputs().iter().any(is_total) && graph.measures().is_empty();
    let may_assume_finite = may_assume_finite
        && is_summary
        && !graph.outputs().iter().any(Tensor::is_random)
        && can_run_twice(&graph);
    let mut assumes_finite = false;
    if may_assume_finite {
        let changed = finite::run(&graph, log)?;
        assumes_finite |= tidy(&mut graph, changed)?;
    }
    if is_summary {
        let changed = columns::run(&graph, evaluate, log)?;
        tidy(&mut graph, changed)?;
    }
    if may_assume_finite {
        let changed = moments::run(&graph, log)?;
        assumes_finite |= tidy(&mut graph, changed)?;
    }
    // The lift takes the new order up to the constants, and folding applies it to them.
    let changed = segments::run(&graph, log)?;
    tidy(&mut graph, changed)?;
    if is_summary {
        let joined = pieces::run(&graph, log)?;
        let laid_out = layout::run(joined.as_ref().unwrap_or(&graph), evaluate, log)?;
        // Views around the new nodes would keep them out of their neighbours' loops.
        if let Some(changed) = laid_out.or(joined) {
            graph = driver::run(&changed, &[simplify::rules], &mut Log::default())?;
        }
    }
    Ok(Lowered { graph, assumes_finite })
}

fn is_total(output: &Tensor) -> bool {
    output.rank() == 0 && output.dtype().is_float()
}

/// Whether a call may run twice, the first time with wrong floats: nobody sees it, it ends, and no
/// error depends on them.
fn can_run_twice(graph: &Graph) -> bool {
    let mut from_floats = NodeSet::default();
    graph.nodes().iter().all(|node| {
        let is_from_floats =
            node.dtype().is_float() || node.inputs().iter().any(|x| from_floats.contains(&x.id()));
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
