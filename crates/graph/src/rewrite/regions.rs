//! Gathers nodes into regions, for a back end that runs each as a whole.

use dimwise_shape::Axis;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::driver::substitute;
use crate::control::{Argument, Body};
use crate::ops::{Scan, Steps, no_value};
use crate::{Graph, NodeMap, NodeSet, Result, Tensor};

/// The graph with the nodes that `may_join` in as few regions as their order allows, wherever such a
/// set `is_worth` it. A region is a [`Scan`] of one step, with no carries and no sequences.
pub fn gather_regions(
    graph: &Graph,
    may_join: impl Fn(&Tensor) -> bool,
    is_worth: impl Fn(&[Tensor]) -> bool,
) -> Result<Graph> {
    // A node's round is the number of times that a path to it leaves a region. The members of one
    // round cannot wait for each other through any other node.
    let measured: FxHashMap<_, _> = graph.measures().iter().cloned().collect();
    let sources = |node: &Tensor| {
        let symbols = node.fresh_symbols();
        let measures = symbols.iter().filter_map(|symbol| measured.get(symbol));
        node.inputs().iter().chain(measures).map(Tensor::id).collect::<SmallVec<[_; 4]>>()
    };
    let (mut rounds, mut count) = (graph.table::<(usize, bool)>(), 0);
    for node in graph.fetched() {
        let joins = !node.inputs().is_empty() && may_join(node);
        let after = |source: usize| {
            let (round, has_joined) = rounds[&source];
            round + usize::from(has_joined && !joins)
        };
        let round = sources(node).into_iter().map(after).max().unwrap_or(0);
        rounds.insert(node.id(), (round, joins));
        count = count.max(if joins { round + 1 } else { 0 });
    }
    if count == 0 {
        return Ok(graph.clone());
    }
    // Each member then moves to the last round that it can, so that no loop waits for it needlessly.
    let (mut latest, mut regions) = (graph.table::<usize>(), vec![Vec::new(); count]);
    for node in graph.fetched().rev() {
        let (round, joins) = rounds.entry(node.id()).or_default();
        if *joins {
            *round = latest.get(&node.id()).map_or(count - 1, |&last| last.min(count - 1));
            regions[*round].push(node.clone());
        }
        let last = if *joins { *round } else { round.saturating_sub(1) };
        for source in sources(node) {
            latest.entry(source).and_modify(|known| *known = last.min(*known)).or_insert(last);
        }
    }
    regions.iter_mut().for_each(|members| members.reverse());
    regions.retain(|members| is_worth(members));
    if regions.is_empty() {
        return Ok(graph.clone());
    }
    let mut exported: NodeSet = graph.roots().map(Tensor::id).collect();
    for node in graph.fetched() {
        let inputs = node.inputs().iter().map(Tensor::id);
        exported.extend(inputs.filter(|id| rounds[id] != rounds[&node.id()]));
    }
    let mut replacements = NodeMap::default();
    for members in &regions {
        let outputs: Vec<_> = members.iter().filter(|node| exported.contains(&node.id())).collect();
        let results = members[0].shared_site().enter(|| enclose(members, &outputs))?;
        replacements.extend(outputs.iter().map(|output| output.id()).zip(results));
    }
    substitute(graph, &replacements)
}

/// `outputs`, as the results of a region that computes `members`.
fn enclose(members: &[Tensor], outputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let (mut inside, mut parameters, mut operands) =
        (NodeMap::<Tensor>::default(), Vec::new(), Vec::new());
    for node in members {
        let mut bring_in = |input: &Tensor| {
            if input.is_literal() {
                return input.clone();
            }
            let Argument { parameter, value } = Argument::whole("operand", input);
            parameters.push(parameter.clone());
            operands.push(value);
            parameter
        };
        let inputs = node
            .inputs()
            .iter()
            .map(|x| inside.entry(x.id()).or_insert_with(|| bring_in(x)).clone());
        let new = Tensor::assemble(
            node.op().clone(),
            inputs.collect(),
            node.ty().clone(),
            Vec::new(),
            node.shared_site(),
        );
        inside.insert(node.id(), new);
    }
    let body = Body::new(
        parameters,
        &outputs.iter().map(|x| inside[&x.id()].clone()).collect::<Vec<_>>(),
        &[],
    );
    let scan = Scan {
        body,
        steps: Steps::Along { axis: Axis::UNIT, reverse: false },
        carries: 0,
        sequences: 0,
    };
    let results = Tensor::new(scan, operands, no_value(), Default::default())?.results();
    results.iter().map(|stack| stack.arrange((1..stack.rank()).map(Some))).collect()
}
