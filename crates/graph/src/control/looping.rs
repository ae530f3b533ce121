//! Loops taken apart, for the rules that make one loop from another.

use dimwise_scalar::DType;
use dimwise_shape::MAX_RANK;

use super::{Argument, Body};
use crate::build::zeros;
use crate::ops::{Op, Scan, Steps, no_value};
use crate::replace::Rebuilder;
use crate::site::SharedSite;
use crate::{Demand, Error, NodeMap, NodeSet, Result, Tensor};

/// A value that each step hands to the next.
#[derive(Clone)]
pub(crate) struct Carry {
    pub parameter: Tensor,
    pub initial: Tensor,
    pub next: Tensor,
}

impl Carry {
    /// A carry that starts as `initial`, and that no step changes so far.
    pub fn starting_as(name: &str, initial: &Tensor) -> Carry {
        let Argument { parameter, value } = Argument::whole(name, initial);
        Carry { next: parameter.clone(), parameter, initial: value }
    }

    /// The number of steps done.
    pub fn counter() -> Result<Carry> {
        let carry = Carry::starting_as("step", &zeros(Default::default(), DType::I64)?);
        Ok(Carry { next: carry.parameter.add(1)?, ..carry })
    }
}

/// The parts of a [`Scan`] node. `next` and `ys` depend on parameters alone.
#[derive(Clone)]
pub(crate) struct Loop {
    pub steps: Steps,
    pub carries: Vec<Carry>,
    pub sequences: Vec<Argument>,
    pub invariants: Vec<Argument>,
    pub ys: Vec<Tensor>,
    pub demands: Vec<Demand>,
}

impl Loop {
    /// The parts of `scan` on these operands.
    pub fn open(scan: &Scan, operands: &[Tensor]) -> Loop {
        let pairs = scan.body.parameters().iter().cloned().zip(operands.iter().cloned());
        let mut arguments = pairs.map(|(parameter, value)| Argument { parameter, value });
        let (next, ys) = scan.body.outputs().split_at(scan.carries);
        let carries = next.iter().cloned().zip(arguments.by_ref());
        Loop {
            steps: scan.steps.clone(),
            carries: carries
                .map(|(next, Argument { parameter, value })| Carry {
                    parameter,
                    initial: value,
                    next,
                })
                .collect(),
            sequences: arguments.by_ref().take(scan.sequences).collect(),
            invariants: arguments.collect(),
            ys: ys.to_vec(),
            demands: scan.body.demands().to_vec(),
        }
    }

    /// The body of one step.
    pub fn body(&self) -> Body {
        let others = self.sequences.iter().chain(&self.invariants).map(|other| &other.parameter);
        let parameters = self.carries.iter().map(|carry| &carry.parameter).chain(others);
        let outputs = self.carries.iter().map(|carry| &carry.next).chain(&self.ys);
        Body::new(
            parameters.cloned().collect(),
            &outputs.cloned().collect::<Vec<_>>(),
            &self.demands,
        )
    }

    /// Replaces the nodes of `body`, which is this loop's, whose ids `swaps` lists.
    pub fn swap(&mut self, body: &Body, swaps: &NodeMap<Tensor>) {
        let (mut next, demands) = body.swapping(swaps);
        (self.ys, self.demands) = (next.split_off(self.carries.len()), demands);
        self.carries.iter_mut().zip(next).for_each(|(carry, next)| carry.next = next);
    }

    /// The node of this loop, with the work that is the same at each step done before it.
    ///
    /// The node takes over the requirements that can be checked before any step runs.
    pub fn close(mut self) -> Result<Tensor> {
        let mut body = self.body();
        if self.hoist(&body) {
            body = self.body();
        }
        let used: NodeSet = body.graph().nodes().iter().map(Tensor::id).collect();
        for arguments in [&mut self.sequences, &mut self.invariants] {
            arguments.retain(|argument| used.contains(&argument.parameter.id()));
        }
        self.demands = body.demands().to_vec();
        let body = self.body();

        let is_outer = |demand: &&Demand| {
            !demand.requirement.condition.operands().into_iter().any(|size| body.measures(size))
        };
        let demands = body.demands().iter().filter(is_outer).cloned().collect();
        let (operands, carries, sequences) =
            (self.operands(), self.carries.len(), self.sequences.len());
        let scan = Scan { body, steps: self.steps, carries, sequences };
        if scan.result_types().iter().any(|ty| ty.axes.len() > MAX_RANK) {
            return Err(Error::shape(format!(
                "a tensor may have {MAX_RANK} axes, and stacking adds one"
            )));
        }
        Ok(Tensor::assemble(
            scan.into(),
            operands.into(),
            no_value(),
            demands,
            SharedSite::current(),
        ))
    }

    /// What the parameters of the body stand for.
    pub fn operands(&self) -> Vec<Tensor> {
        let others = self.sequences.iter().chain(&self.invariants).map(|other| &other.value);
        self.carries.iter().map(|carry| &carry.initial).chain(others).cloned().collect()
    }

    /// Turns the nodes that depend on invariants alone into invariants. Tells whether there are any.
    fn hoist(&mut self, body: &Body) -> bool {
        let surely_runs = self.steps.length().is_some_and(|length| length.bounds().min > 0);
        let values = self.invariants.iter().map(|x| (x.parameter.id(), x.value.clone()));
        let values: NodeMap<Tensor> = values.collect();
        let graph = body.graph();
        let varying = graph.dependents(|node| match node.op() {
            Op::Input(_) => !values.contains_key(&node.id()),
            _ => body.measures_a_size_of(node) || (node.may_fail() && !surely_runs),
        });
        // What comes from a few constants stays, to be folded where rewrites can see it.
        let outer = graph.dependents(|node| {
            !node.is_literal()
                && (node.inputs().is_empty() || !node.is_tiny() || node.op().has_results())
        });

        let (mut outside, mut swaps) = (Rebuilder::new(graph), NodeMap::default());
        for node in graph.nodes().iter().filter(|node| !varying.contains(&node.id())) {
            outside.record(
                node,
                values.get(&node.id()).cloned().unwrap_or_else(|| outside.rebuild(node)),
            );
        }
        let users = graph.nodes().iter().filter(|node| varying.contains(&node.id()));
        for node in users.flat_map(Tensor::inputs).chain(graph.roots()) {
            let id = node.id();
            if outer.contains(&id)
                && !varying.contains(&id)
                && !values.contains_key(&id)
                && !swaps.contains_key(&id)
            {
                let argument =
                    Argument::whole("hoisted", &outside.get(node).restated(node.ty().clone(), &[]));
                swaps.insert(id, argument.parameter.clone());
                self.invariants.push(argument);
            }
        }
        if !swaps.is_empty() {
            self.swap(body, &swaps);
        }
        !swaps.is_empty()
    }
}
