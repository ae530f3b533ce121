//! The derivatives of loops and branches.
//!
//! Both compute their body again, from the values that it started with. The masks of cotangents
//! cross the edge of a body as booleans, so that an unused step's or branch's NaN stays out.

use dimwise_scalar::DType;
use dimwise_shape::{Axis, Bounds};

use super::flow::active_results;
use super::{Argument, Body, Carry, Loop};
use crate::build::{Operand, full, zeros};
use crate::derive::{Backward, Cotangent, Pulled, pull_back};
use crate::measure::measure;
use crate::ops::{Cond, Scan, Steps};
use crate::{Result, Tensor};

fn everywhere(like: &Tensor, holds: bool) -> Result<Tensor> {
    full(like.ty().axes.clone(), holds, DType::Bool)
}

/// The value and the mask of a cotangent for `like`, which may have no mask or be missing.
fn spelled_out(cotangent: Option<&Cotangent>, like: &Tensor) -> Result<[Tensor; 2]> {
    Ok(match cotangent {
        None => [zeros(like.ty().axes.clone(), like.dtype())?, everywhere(like, false)?],
        Some(known) => {
            [known.cleaned()?, known.mask().cloned().map_or_else(|| everywhere(like, true), Ok)?]
        }
    })
}

/// `outer` as parameters of a body, which `make` makes and which are added to `arguments`.
fn pass_in(
    outer: &Cotangent,
    make: fn(&str, &Tensor) -> Argument,
    arguments: &mut Vec<Argument>,
) -> Result<Cotangent> {
    let mut pass = |name, value: &Tensor| {
        arguments.push(make(name, value));
        arguments[arguments.len() - 1].parameter.clone()
    };
    Ok(Cotangent::clean(
        pass("cotangent", &outer.cleaned()?),
        outer.mask().map(|mask| pass("used", mask)),
    ))
}

/// Where a node's results hold the value and the mask of one operand's cotangent.
type Found = (usize, usize, Option<usize>);

fn collect(node: &Tensor, found: impl IntoIterator<Item = Found>) -> Pulled {
    let read = |(operand, value, mask): Found| {
        (operand, Cotangent::clean(node.result(value), mask.map(|mask| node.result(mask))))
    };
    found.into_iter().map(read).collect()
}

impl Cond {
    /// The cotangents of the `wanted` ones of `operands`, which the branches' parameters stand for.
    pub(crate) fn pull_back(
        &self,
        holds: &Tensor,
        operands: &[Tensor],
        wanted: &[usize],
        seeds: &[Option<Cotangent>],
    ) -> Result<Pulled> {
        let (mut extra, mut seeded) = (Vec::new(), Vec::new());
        for (at, seed) in seeds.iter().enumerate() {
            seeded.extend(
                seed.as_ref().map(|seed| Ok((at, pass_in(seed, Argument::whole, &mut extra)?))),
            );
        }
        let seeded = seeded.into_iter().collect::<Result<Vec<_>>>()?;
        let pull = |body: &Body| {
            let seeds: Vec<_> = seeded
                .iter()
                .map(|(at, seed)| (body.outputs()[*at].clone(), seed.clone()))
                .collect();
            pull_back(
                &seeds,
                &wanted.iter().map(|&at| body.parameters()[at].clone()).collect::<Vec<_>>(),
            )
        };
        let [first, second] = &self.branches;
        let if_true = pull(first)?;
        let if_false = if first == second { if_true.clone() } else { pull(second)? };

        let (mut outputs, mut found) = ([Vec::new(), Vec::new()], Vec::new());
        for (&at, pair) in wanted.iter().zip(if_true.iter().zip(&if_false).map(<[_; 2]>::from)) {
            if pair.iter().all(|pulled| pulled.is_none()) {
                continue;
            }
            let is_masked =
                pair.iter().any(|pulled| pulled.as_ref().is_none_or(|x| x.mask().is_some()));
            found.push((at, outputs[0].len(), is_masked.then_some(outputs[0].len() + 1)));
            for ((outputs, pulled), body) in outputs.iter_mut().zip(pair).zip(&self.branches) {
                let parts = spelled_out(pulled.as_ref(), &body.parameters()[at])?;
                outputs.extend(parts.into_iter().take(1 + usize::from(is_masked)));
            }
        }
        let branches = [0, 1].map(|side| {
            let body = &self.branches[side];
            let parameters = body.parameters().iter().chain(extra.iter().map(|x| &x.parameter));
            Body::new(parameters.cloned().collect(), &outputs[side], body.demands())
        });
        let operands = operands.iter().cloned().chain(extra.into_iter().map(|x| x.value));
        Ok(collect(&Cond { branches }.apply(holds, operands)?, found))
    }
}

impl Scan {
    /// The derivative of a `while` loop: that of a scan with as many steps as it took.
    ///
    /// The scan lies in a branch that is always taken. That keeps its length, which depends on data,
    /// out of the graph around it, where `vmap` could not let it vary.
    pub(crate) fn pull_back_while(&self, step: &Backward) -> Result<Pulled> {
        let operands = step.node.inputs().iter().cloned().chain([step.node.result(1)]);
        let operands: Vec<_> = operands.collect();
        let parameters: Vec<_> =
            operands.iter().map(|x| Argument::whole("operand", x).parameter).collect();
        let (count, inputs) = (&parameters[operands.len() - 1], &parameters[..operands.len() - 1]);
        let axis = Axis::from(measure("steps", count, count.clone(), Bounds::LENGTH, None));
        let replay =
            Loop { steps: Steps::Along { axis, reverse: false }, ..Loop::open(self, inputs) }
                .close()?;
        let body = Body::new(parameters, &replay.results()[..self.carries], &[]);
        let always = Operand::from(true).to_tensor()?;
        Cond { branches: [body.clone(), body] }.pull_back(
            &always,
            &operands,
            &step.wanted(),
            &step.results[..self.carries],
        )
    }

    /// The derivative of a scan: a scan the other way, over the history of its carries.
    pub(crate) fn pull_back_along(
        &self,
        step: &Backward,
        axis: &Axis,
        reverse: bool,
    ) -> Result<Pulled> {
        let (forward, outputs) = (Loop::open(self, step.node.inputs()), self.body.outputs());
        let mut is_wanted = vec![false; step.node.inputs().len()];
        step.wanted().into_iter().for_each(|at| is_wanted[at] = true);
        let active = active_results(step.node.op(), &is_wanted);
        let needed =
            self.needed_operands(&step.results.iter().map(Option::is_some).collect::<Vec<_>>());
        let moves =
            |&at: &usize| needed[at] && if at < self.carries { active[at] } else { is_wanted[at] };
        let moving: Vec<usize> = (0..needed.len()).filter(moves).collect();
        let variables: Vec<_> =
            moving.iter().map(|&at| self.body.parameters()[at].clone()).collect();
        let carried = &moving[..moving.partition_point(|&at| at < self.carries)];

        let histories = forward.carries.iter().zip(outputs.len()..).map(|(carry, at)| Argument {
            parameter: carry.parameter.clone(),
            value: step.node.result(at),
        });
        let mut backward = Loop {
            steps: Steps::Along { axis: axis.clone(), reverse: !reverse },
            carries: Vec::new(),
            sequences: histories.chain(forward.sequences.iter().cloned()).collect(),
            ys: Vec::new(),
            ..forward
        };
        let mut seeds = Vec::new();
        let stacked = outputs[self.carries..].iter().chain(self.body.parameters());
        for (output, seed) in stacked.zip(&step.results[self.carries..]) {
            if let Some(seed) = seed {
                seeds.push((
                    output.clone(),
                    pass_in(seed, Argument::slice, &mut backward.sequences)?,
                ));
            }
        }

        // A carry's cotangent needs a mask if the last step's has one, or if a step may give it one.
        let has_mask =
            |cotangent: &Option<Cotangent>| cotangent.as_ref().is_none_or(|x| x.mask().is_some());
        let mut is_masked: Vec<bool> =
            carried.iter().map(|&at| has_mask(&step.results[at])).collect();
        let (pulled, mut found) = loop {
            let (mut seeds, mut found) = (seeds.clone(), Vec::new());
            backward.carries.clear();
            for (&at, &is_masked) in carried.iter().zip(&is_masked) {
                let first = backward.carries.len();
                let [value, mask] = spelled_out(step.results[at].as_ref(), &outputs[at])?;
                backward.carries.push(Carry::starting_as("cotangent", &value));
                backward.carries.extend(is_masked.then(|| Carry::starting_as("used", &mask)));
                let [value, mask] = [first, first + 1]
                    .map(|at| backward.carries.get(at).map(|x| x.parameter.clone()));
                seeds.extend(
                    value.map(|value| (outputs[at].clone(), Cotangent::clean(value, mask))),
                );
                found.push((at, first, is_masked.then_some(first + 1)));
            }
            let pulled = pull_back(&seeds, &variables)?;
            let now: Vec<bool> =
                is_masked.iter().zip(&pulled).map(|(was, x)| *was || has_mask(x)).collect();
            if std::mem::replace(&mut is_masked, now) == is_masked {
                break (pulled, found);
            }
        };
        for (&(at, value, mask), pulled) in found.iter().zip(&pulled) {
            let parts = spelled_out(pulled.as_ref(), &outputs[at])?;
            for (carry, next) in [Some(value), mask].into_iter().flatten().zip(parts) {
                backward.carries[carry].next = next;
            }
        }
        found.retain(|(at, ..)| is_wanted[*at]);

        let others = moving.iter().zip(&variables).zip(pulled).skip(carried.len());
        let others = others.filter_map(|((&at, variable), pulled)| Some((at, variable, pulled?)));
        let (slices, wholes): (Vec<_>, Vec<_>) =
            others.partition(|(at, ..)| *at < self.carries + self.sequences);
        for (at, variable, pulled) in wholes {
            let first = backward.carries.len();
            let [mut sum, mut used] =
                spelled_out(None, variable)?.map(|x| Carry::starting_as("sum", &x));
            // With no steps nothing is used, which only a mask can tell.
            let is_masked = pulled.mask().is_some() || axis.size().bounds().min < 1;
            let total = Cotangent::clean(sum.parameter.clone(), Some(used.parameter.clone()))
                .plus(&pulled)?;
            [sum.next, used.next] = spelled_out(Some(&total), variable)?;
            backward.carries.push(sum);
            backward.carries.extend(is_masked.then_some(used));
            found.push((at, first, is_masked.then_some(first + 1)));
        }
        for (at, _, pulled) in slices {
            let first = backward.carries.len() + backward.ys.len();
            backward.ys.extend([pulled.cleaned()?].into_iter().chain(pulled.mask().cloned()));
            found.push((at, first, pulled.mask().map(|_| first + 1)));
        }
        Ok(collect(&backward.close()?, found))
    }
}
