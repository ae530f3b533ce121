//! Loops and branches under `vmap`.
//!
//! Where all lanes take the same path, the body is mapped. Where they may not, the lanes take turns.

use dimwise_shape::Axis;

use super::{Argument, Body, Loop};
use crate::build::where_;
use crate::ops::{Cond, Input, Scan, Steps};
use crate::vmap::{Batch, map_nodes, stretch};
use crate::{NodeMap, Result, Tensor};

/// The parameters and outputs of `body` if the parameters with `has_lanes` gain that axis. An output
/// gains it only if it must. `None` if a length would vary between lanes.
fn map_body(
    body: &Body,
    has_lanes: &[bool],
    lanes: &Axis,
) -> Result<Option<(Vec<Tensor>, Vec<Tensor>)>> {
    let (mut parameters, mut mapped) = (body.parameters().to_vec(), NodeMap::default());
    for (parameter, _) in parameters.iter_mut().zip(has_lanes).filter(|(_, has)| **has) {
        let axes = [lanes].into_iter().chain(parameter.axes()).cloned().collect();
        let new =
            Input::parameter(parameter.name().unwrap_or_default(), parameter.ty().with_axes(axes));
        mapped.insert(std::mem::replace(parameter, new.clone()).id(), new);
    }
    if !body.graph().measures().is_empty() {
        let changed = body.graph().dependents(|node| mapped.contains_key(&node.id()));
        if body.graph().measures().iter().any(|(_, value)| changed.contains(&value.id())) {
            return Ok(None);
        }
    }
    map_nodes(body.graph().nodes().iter(), lanes, &mut mapped, &|_| true)?;
    let outputs = body.outputs().iter().map(|old| mapped.get(&old.id()).unwrap_or(old).clone());
    Ok(Some((parameters, outputs.collect())))
}

impl Batch<'_> {
    fn has_lanes(&self) -> Vec<bool> {
        (0..self.inputs.len()).map(|at| self.operand(at).is_some()).collect()
    }

    /// `new`, which stands for `old`, with the lane axis.
    fn with_lanes(&self, new: &Tensor, old: &Tensor) -> Result<Tensor> {
        if new.rank() > old.rank() { Ok(new.clone()) } else { stretch(new, self.lanes) }
    }

    /// The results of a node that has several, from a scan that runs it for one lane after another.
    pub(crate) fn lane_by_lane(&self) -> Result<Vec<Tensor>> {
        let (mut sequences, mut invariants) = (Vec::new(), Vec::new());
        let parameters = self.inputs.iter().zip(self.has_lanes()).map(|(operand, has_lanes)| {
            let (list, make): (_, fn(&str, &Tensor) -> Argument) = if has_lanes {
                (&mut sequences, Argument::slice)
            } else {
                (&mut invariants, Argument::whole)
            };
            list.push(make("operand", operand));
            list[list.len() - 1].parameter.clone()
        });
        let ys = self.node.with_inputs(parameters.collect()).results();
        let steps = Steps::Along { axis: self.lanes.clone(), reverse: false };
        Ok(Loop { steps, carries: Vec::new(), sequences, invariants, ys, demands: Vec::new() }
            .close()?
            .results())
    }
}

impl Scan {
    /// Each result, with the lane axis first if it differs between lanes.
    pub(crate) fn batch_results(&self, step: &Batch) -> Result<Vec<Tensor>> {
        let (mut has_lanes, old) = (step.has_lanes(), self.body.outputs());
        let (parameters, mut outputs) = loop {
            let mapped = map_body(&self.body, &has_lanes, step.lanes)?;
            let Some((parameters, outputs)) =
                mapped.filter(|_| self.length().is_some() || !has_lanes[0])
            else {
                return step.lane_by_lane();
            };
            let gained = (0..self.carries).filter(|&at| outputs[at].rank() > parameters[at].rank());
            let gained: Vec<_> = gained.collect();
            if gained.is_empty() {
                break (parameters, outputs);
            }
            gained.into_iter().for_each(|at| has_lanes[at] = true);
        };
        let mut operands = step.inputs.to_vec();
        for at in (0..self.carries + self.sequences).filter(|&at| has_lanes[at]) {
            if at < self.carries {
                operands[at] = step.stretched(at)?;
                outputs[at] = step.with_lanes(&outputs[at], &old[at])?;
            } else {
                operands[at] = operands[at].move_axis(0, 1)?;
            }
        }
        let scan =
            Scan { body: Body::new(parameters, &outputs, self.body.demands()), ..self.clone() };
        let results = Loop::open(&scan, &operands).close()?.results();
        let lanes_first = |(at, (result, old)): (usize, (Tensor, crate::Type))| {
            if at >= self.carries && result.rank() > old.axes.len() {
                result.move_axis(1, 0)
            } else {
                Ok(result)
            }
        };
        results.into_iter().zip(self.result_types()).enumerate().map(lanes_first).collect()
    }
}

impl Cond {
    /// Each result, with the lane axis first if it differs between lanes.
    pub(crate) fn batch_results(&self, step: &Batch) -> Result<Vec<Tensor>> {
        let has_lanes = step.has_lanes();
        let [a, b] =
            self.branches.each_ref().map(|body| map_body(body, &has_lanes[1..], step.lanes));
        let (Some(mut a), Some(mut b), false) = (a?, b?, has_lanes[0] && self.may_fail()) else {
            return step.lane_by_lane();
        };
        for ((a, b), old) in a.1.iter_mut().zip(&mut b.1).zip(self.branches[0].outputs()) {
            if has_lanes[0] || a.rank() != b.rank() {
                (*a, *b) = (step.with_lanes(a, old)?, step.with_lanes(b, old)?);
            }
        }
        let branches = [(a, 0), (b, 1)].map(|((parameters, outputs), side)| {
            Body::new(parameters, &outputs, self.branches[side].demands())
        });
        let (holds, operands) = (&step.inputs[0], &step.inputs[1..]);
        if !has_lanes[0] {
            return Ok(Cond { branches }.apply(holds, operands.iter().cloned())?.results());
        }
        // Neither branch can fail, so nobody can tell that both run.
        let [a, b] = branches.map(|body| body.call(operands).0);
        let choose = |(a, b): (Tensor, Tensor)| {
            where_(holds.arrange([Some(0)].into_iter().chain((1..a.rank()).map(|_| None)))?, a, b)
        };
        a.into_iter().zip(b).map(choose).collect()
    }
}
