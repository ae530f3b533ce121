//! Which operands of a node with several results bear on which of them.

use super::Body;
use crate::ops::{Barrier, Op, Output, Scan};
use crate::{Graph, NodeMap, NodeSet, Tensor};

/// The float nodes of `graph` that change smoothly with a variable, and the nodes that make them.
pub(crate) fn active_nodes(graph: &Graph, is_variable: &dyn Fn(&Tensor) -> bool) -> NodeSet {
    let (mut active, mut results) = (NodeSet::default(), NodeMap::<Vec<bool>>::default());
    for node in graph.nodes() {
        let mut operands = node.inputs().iter().map(|input| active.contains(&input.id()));
        let is_active = match node.op() {
            _ if is_variable(node) => true,
            Op::Barrier(Barrier::StopGradient) => false,
            Op::Output(Output(at)) => {
                node.dtype().is_float()
                    && results.get(&node.inputs()[0].id()).is_some_and(|all| all[*at])
            }
            op if op.has_results() && operands.clone().any(|is_active| is_active) => {
                results.insert(node.id(), active_results(op, &operands.collect::<Vec<_>>()));
                true
            }
            _ => node.dtype().is_float() && operands.any(|is_active| is_active),
        };
        if is_active {
            active.insert(node.id());
        }
    }
    active
}

fn active_outputs(body: &Body, parameters: &[bool]) -> Vec<bool> {
    let chosen = body.parameters().iter().zip(parameters).filter(|(_, is_active)| **is_active);
    let chosen: NodeSet = chosen.map(|(parameter, _)| parameter.id()).collect();
    let active = active_nodes(body.graph(), &|node| chosen.contains(&node.id()));
    body.outputs().iter().map(|output| active.contains(&output.id())).collect()
}

/// Sets the flags of `all` that are set in `more`, and tells whether that changed any.
fn include(all: &mut [bool], more: &[bool]) -> bool {
    all.iter_mut().zip(more).fold(false, |grew, (flag, more)| {
        let is_new = *more && !*flag;
        *flag |= more;
        grew || is_new
    })
}

pub(super) fn active_results(op: &Op, operands: &[bool]) -> Vec<bool> {
    match op {
        Op::Scan(scan) => {
            let mut parameters = operands.to_vec();
            loop {
                let mut outputs = active_outputs(&scan.body, &parameters);
                if !include(&mut parameters[..scan.carries], &outputs) {
                    include(&mut outputs, &parameters[..scan.carries]);
                    return [&outputs[..], &parameters[..scan.carries]].concat();
                }
            }
        }
        Op::Cond(cond) => {
            let [mut either, other] =
                cond.branches.each_ref().map(|body| active_outputs(body, &operands[1..]));
            include(&mut either, &other);
            either
        }
        _ => vec![true; op.result_types().len()],
    }
}

/// What some roots of a graph need of it.
pub(crate) struct Liveness {
    pub nodes: NodeSet,
    /// For each node with several results, which of them.
    pub results: NodeMap<Vec<bool>>,
}

impl Liveness {
    /// What the measures of `graph` need, and those outputs for which `used` is set.
    pub fn new(graph: &Graph, used: impl IntoIterator<Item = bool>) -> Liveness {
        let outputs =
            graph.outputs().iter().zip(used).filter_map(|(output, used)| used.then_some(output));
        Liveness::of(graph, outputs.chain(graph.measures().iter().map(|(_, value)| value)))
    }

    /// What these nodes of `graph` need through their inputs.
    pub fn of<'a>(graph: &Graph, roots: impl Iterator<Item = &'a Tensor>) -> Liveness {
        let mut live =
            Liveness { nodes: roots.map(Tensor::id).collect(), results: NodeMap::default() };
        for node in graph.nodes().iter().rev() {
            if !live.nodes.contains(&node.id()) {
                continue;
            }
            if let (Op::Output(Output(at)), [maker]) = (node.op(), node.inputs()) {
                let none = || vec![false; maker.op().result_types().len()];
                live.results.entry(maker.id()).or_insert_with(none)[*at] = true;
            }
            let needed = match (node.op(), live.results.get(&node.id())) {
                (Op::Scan(scan), Some(used)) => scan.needed_operands(used),
                (Op::Cond(cond), Some(used)) => {
                    let [mut either, other] =
                        cond.branches.each_ref().map(|body| body.needed_parameters(used));
                    include(&mut either, &other);
                    [vec![true], either].concat()
                }
                _ => Vec::new(),
            };
            let inputs =
                node.inputs().iter().enumerate().filter(|(at, _)| needed.get(*at) != Some(&false));
            live.nodes.extend(inputs.map(|(_, input)| input.id()));
        }
        live
    }
}

impl Body {
    /// Which parameters the outputs for which `used` is set depend on.
    pub(crate) fn needed_parameters(&self, used: &[bool]) -> Vec<bool> {
        let live = Liveness::new(self.graph(), used.iter().copied());
        self.parameters().iter().map(|parameter| live.nodes.contains(&parameter.id())).collect()
    }
}

impl Scan {
    /// Which operands the results for which `used` is set depend on.
    pub(crate) fn needed_operands(&self, used: &[bool]) -> Vec<bool> {
        let (outputs, histories) = used.split_at(self.body.outputs().len());
        let mut outputs = outputs.to_vec();
        include(&mut outputs, histories);
        if self.length().is_none() {
            outputs[..Scan::WHILE_CARRIES].fill(true);
        }
        loop {
            let mut parameters = self.body.needed_parameters(&outputs);
            if !include(&mut outputs[..self.carries], &parameters) {
                include(&mut parameters, &outputs[..self.carries]);
                return parameters;
            }
        }
    }
}
