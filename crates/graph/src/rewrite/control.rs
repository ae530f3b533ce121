//! Rewrites of loops and branches: those of their bodies, and those across a body's edge.

use super::{Log, fission};
use crate::control::{Argument, Body, Liveness, Loop};
use crate::ops::{Cond, Op, Output, Scan};
use crate::{Graph, NodeMap, Result, Selection, Tensor};

/// What stands for each result of a node, or `None` for one that is not used.
pub(super) type Results = Vec<Option<Tensor>>;

/// Rewrites the graph of a body.
pub(super) type Rewrite<'a> = &'a dyn Fn(&Graph, &mut Log) -> Result<Graph>;

/// The graph with its loops and branches rewritten, or `None` if it has none.
pub(super) fn run(graph: &Graph, rewrite: Rewrite, log: &mut Log) -> Result<Option<Graph>> {
    if graph.nodes().iter().all(|node| node.op().bodies().is_empty()) {
        return Ok(None);
    }
    let graph = replace_each(graph, |node, used| match node.op() {
        Op::Scan(scan) => {
            let (mut pruned, places) = prune(scan, node.inputs(), used, log);
            take_in_literals(&mut pruned)?;
            let body = pruned.body();
            let body = body.rewritten(&rewrite(body.graph(), log)?);
            let (carries, sequences) = (pruned.carries.len(), pruned.sequences.len());
            let scan = Scan { body, steps: pruned.steps.clone(), carries, sequences };
            Ok(pick(&Loop::open(&scan, &pruned.operands()).close()?.results(), &places))
        }
        Op::Cond(cond) => rewrite_cond(cond, node.inputs(), used, rewrite, log),
        _ => Ok(keep(node)),
    })?;
    let graph = replace_each(&graph, |node, used| match node.op() {
        Op::Scan(scan) => {
            let (pruned, places) = prune(scan, node.inputs(), used, log);
            let is_used = |at| places.contains(&Some(at));
            Ok(pick(&fission::run(pruned, &is_used, log)?, &places))
        }
        _ => Ok(keep(node)),
    })?;
    // What one loop no longer reads, the loop before it need not stack.
    replace_each(&graph, |node, used| match node.op() {
        Op::Scan(scan) => {
            let (pruned, places) = prune(scan, node.inputs(), used, log);
            Ok(pick(&pruned.close()?.results(), &places))
        }
        _ => Ok(keep(node)),
    })
    .map(Some)
}

fn keep(node: &Tensor) -> Results {
    node.results().into_iter().map(Some).collect()
}

fn pick(results: &[Tensor], places: &[Option<usize>]) -> Results {
    places.iter().map(|place| place.map(|at| results[at].clone())).collect()
}

/// Rebuilds the live part of a graph. `replace` gets each node with several results, on its rebuilt
/// operands, and which results are used.
fn replace_each(
    graph: &Graph,
    mut replace: impl FnMut(&Tensor, &[bool]) -> Result<Results>,
) -> Result<Graph> {
    let live = Liveness::new(graph, std::iter::repeat(true));
    let (mut nodes, mut results) = (NodeMap::<Tensor>::default(), NodeMap::<Results>::default());
    for node in graph.nodes().iter().filter(|node| live.nodes.contains(&node.id())) {
        let new = match (node.op(), node.inputs()) {
            (Op::Output(Output(at)), [maker]) => {
                results[&maker.id()][*at].clone().expect("a result that is used is kept")
            }
            (_, inputs) => node.with_inputs(
                inputs.iter().map(|x| nodes.get(&x.id()).unwrap_or(x).clone()).collect(),
            ),
        };
        if let Some(used) = live.results.get(&node.id()) {
            let build = || dimwise_shape::trusting_names(|| replace(&new, used));
            results.insert(node.id(), node.shared_site().enter(build)?);
        }
        nodes.insert(node.id(), new);
    }
    Ok(graph.map_roots(|root| nodes[&root.id()].clone()))
}

/// The loop without what no used result needs, and where each used result is among its own.
fn prune(
    scan: &Scan,
    operands: &[Tensor],
    used: &[bool],
    log: &mut Log,
) -> (Loop, Vec<Option<usize>>) {
    let (mut pruned, needed) = (Loop::open(scan, operands), scan.needed_operands(used));
    let (carries, outputs) = (scan.carries, scan.body.outputs().len());
    let is_kept = |at: usize| match at {
        _ if at < carries => needed[at],
        _ if at < outputs => used[at],
        _ => needed[at - outputs],
    };
    if !(0..outputs).all(is_kept) {
        log.count("drop unused outputs");
    }
    let mut positions = 0..;
    pruned.carries.retain(|_| positions.next().is_some_and(is_kept));
    pruned.ys.retain(|_| positions.next().is_some_and(is_kept));
    let mut needed_operands = needed[carries..].iter();
    pruned.sequences.retain(|_| needed_operands.next() == Some(&true));
    pruned.invariants.retain(|_| needed_operands.next() == Some(&true));
    let mut places = 0..;
    let places =
        (0..used.len()).map(|at| is_kept(at).then(|| places.next()).flatten().filter(|_| used[at]));
    (pruned, places.collect())
}

/// Puts literals in place of the parameters that stand for them, and reads an operand that is passed
/// twice, or that is the same at each step, only once.
fn take_in_literals(whole: &mut Loop) -> Result<()> {
    let (body, mut swaps) = (whole.body(), NodeMap::default());
    let surely_runs = whole.steps.length().is_some_and(|length| length.bounds().min > 0);
    for Argument { parameter, value } in std::mem::take(&mut whole.sequences) {
        let still = Selection::of(&value).filter(|(source, selection)| {
            // With no steps, even the position that all would read may be out of range.
            !selection.moving_axes().contains(0)
                && selection.indices.is_empty()
                && (surely_runs || source.rank() == 0)
        });
        match still {
            Some((source, selection)) => {
                let value = selection
                    .arranged(&(1..value.rank()).map(Some).collect::<Vec<_>>())?
                    .apply(source)?;
                whole.invariants.push(Argument { parameter, value });
            }
            None => whole.sequences.push(Argument { parameter, value }),
        }
    }
    find_swaps(&whole.sequences, false, &mut swaps);
    find_swaps(&whole.invariants, true, &mut swaps);
    whole.swap(&body, &swaps);
    Ok(())
}

/// Lists what may stand for the parameters of `arguments`: an earlier one, or else a literal.
fn find_swaps(arguments: &[Argument], takes_literals: bool, swaps: &mut NodeMap<Tensor>) {
    let mut first: NodeMap<&Tensor> = NodeMap::default();
    for Argument { parameter, value } in arguments {
        let is_literal = takes_literals && value.is_literal();
        let new = if is_literal { value } else { first.entry(value.id()).or_insert(parameter) };
        if new.id() != parameter.id() {
            swaps.insert(parameter.id(), new.restated(parameter.ty().clone(), &[]));
        }
    }
}

fn rewrite_cond(
    cond: &Cond,
    operands: &[Tensor],
    used: &[bool],
    rewrite: Rewrite,
    log: &mut Log,
) -> Result<Results> {
    let (holds, operands) = (&operands[0], &operands[1..]);
    let taken = holds.uniform_value().map(|holds| usize::from(holds == 0.0));
    let mut rewritten = |body: &Body| {
        let pairs = body.parameters().iter().cloned().zip(operands.iter().cloned());
        let mut swaps = NodeMap::default();
        find_swaps(
            &pairs.map(|(parameter, value)| Argument { parameter, value }).collect::<Vec<_>>(),
            true,
            &mut swaps,
        );
        let (outputs, demands) = body.swapping(&swaps);
        let outputs: Vec<_> =
            outputs.into_iter().zip(used).filter_map(|(x, used)| used.then_some(x)).collect();
        let body = Body::new(body.parameters().to_vec(), &outputs, &demands);
        Ok::<_, crate::Error>(body.rewritten(&rewrite(body.graph(), log)?))
    };
    let first = rewritten(&cond.branches[taken.unwrap_or(0)])?;
    let second = if taken.is_some() { first.clone() } else { rewritten(&cond.branches[1])? };
    let results =
        if taken.is_some() && first.demands().is_empty() && first.graph().measures().is_empty() {
            log.count("decide constant conditions");
            first.call(operands).0
        } else {
            let all = vec![true; first.outputs().len()];
            let [a, b] = [&first, &second].map(|body| body.needed_parameters(&all));
            let needed = |all: &[Tensor]| -> Vec<Tensor> {
                all.iter()
                    .enumerate()
                    .filter(|(at, _)| a[*at] || b[*at])
                    .map(|(_, x)| x.clone())
                    .collect()
            };
            let branches = [first, second]
                .map(|body| Body::new(needed(body.parameters()), body.outputs(), body.demands()));
            Cond { branches }.apply(holds, needed(operands).into_iter())?.results()
        };
    let mut results = results.into_iter();
    Ok(used.iter().map(|used| used.then(|| results.next()).flatten()).collect())
}
