//! Loops, branches and foreign code.
//!
//! Each is one node with several results, which [`Output`](crate::ops::Output) nodes pick out. A
//! closure is called with stand-ins for its arguments, and what it builds becomes a [`Body`].

mod batch;
mod body;
mod derivative;
mod flow;
mod looping;
mod trace;

pub use body::Body;
use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, describe_shape};
pub(crate) use flow::{Liveness, active_nodes};
pub(crate) use looping::{Carry, Loop};
use smallvec::smallvec;
pub(crate) use trace::Argument;
use trace::{Trace, common_type, conform};

use crate::build::{Operand, result_type};
use crate::ops::{Cond, Positions, Steps};
use crate::{Error, Result, Selection, Site, Tensor, operation};

/// What a scan runs over.
#[derive(Clone, Debug, Default)]
pub struct Over {
    /// Each step gets one position along the first axis of each of these.
    pub xs: Vec<Tensor>,
    /// The number of steps, which is needed if there are no `xs`.
    pub length: Option<Axis>,
    /// Whether the steps go from the last position to the first. The outputs stay in place.
    pub reverse: bool,
}

impl Over {
    /// The first axis of these tensors, from start to end.
    pub fn tensors(xs: &[Tensor]) -> Over {
        Over { xs: xs.to_vec(), ..Over::default() }
    }

    /// This many steps, with nothing to read.
    pub fn steps(length: impl Into<Axis>) -> Over {
        Over { length: Some(length.into()), ..Over::default() }
    }

    /// The axis of the steps, and the `xs` with that very axis.
    fn resolve(&self) -> Result<(Axis, Vec<Tensor>, Requirements)> {
        let (mut axis, mut needs) = (self.length.clone(), Requirements::default());
        for x in &self.xs {
            let own = x.axes().first().ok_or_else(|| {
                Error::shape(format!(
                    "each of xs needs an axis to step along, but one is {}",
                    x.ty()
                ))
            })?;
            axis = Some(axis.as_ref().unwrap_or(own).pair(own, &mut needs)?);
        }
        let axis = axis.ok_or_else(|| Error::value("either xs or length must be given"))?;
        needs.length(axis.size())?;
        let aligned = |x: &Tensor| {
            Selection::identity([&axis].into_iter().chain(&x.axes()[1..]).cloned()).apply(x)
        };
        let xs = self.xs.iter().map(aligned).collect::<Result<_>>()?;
        Ok((axis, xs, needs))
    }
}

/// Runs `step` along an axis, as `jax.lax.scan` does. Gives the last carries and the stacked outputs.
///
/// `step` takes the carries and a slice of each of the `xs`, and gives the next carries and its
/// outputs. It is called to build the graph, not at each step. Draws that it makes are fresh at each
/// step, and those that it closes over are not. A carry that starts as a plain number takes the
/// dtype that `step` gives it.
#[track_caller]
pub fn scan<T: Into<Operand>>(
    mut step: impl FnMut(&[Tensor], &[Tensor]) -> Result<(Vec<T>, Vec<Tensor>)>,
    init: &[Operand],
    over: &Over,
) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    operation("scan", || {
        let (axis, xs, needs) = over.resolve()?;
        let mut sequences: Vec<_> = xs.iter().map(|x| Argument::slice("x", x)).collect();
        let slices: Vec<_> =
            sequences.iter().zip(&xs).map(|(x, like)| x.parameter.named_like(like)).collect();
        let numbers = Positions::of(smallvec![axis.clone()], Requirements::default())?;
        sequences.push(Argument::slice("step", &numbers));

        let traced = TracedStep::new(init, |carries| step(carries, &slices))?;
        let number = sequences[xs.len()].parameter.clone();
        let steps = Steps::Along { axis, reverse: over.reverse };
        let mut carries = traced.finish(steps, sequences, &number, needs)?;
        let ys = carries.split_off(init.len());
        Ok((carries, ys))
    })
}

/// Applies `body` to the carries for as long as `condition` holds of them, and gives the last ones.
///
/// Draws that the closures make are fresh at each step.
#[track_caller]
pub fn while_loop<T: Into<Operand>>(
    mut condition: impl FnMut(&[Tensor]) -> Result<Tensor>,
    mut body: impl FnMut(&[Tensor]) -> Result<Vec<T>>,
    init: &[Operand],
) -> Result<Vec<Tensor>> {
    operation("while_loop", || {
        let site = Site::current();
        let mut holds = |carries: &[Tensor]| predicate(&Site::suspend(|| condition(carries))?);
        let mut traced = TracedStep::new(init, |carries| Ok((body(carries)?, Vec::new())))?;
        let mut at = |pick: fn(&Carry) -> &Tensor| {
            holds(&traced.carries.iter().map(pick).cloned().collect::<Vec<_>>())
        };
        let (initial, next) = (at(|carry| &carry.initial)?, at(|carry| &carry.next)?);
        let counter = site.around(Carry::counter)?;
        let number = counter.parameter.clone();
        let parameter = Argument::whole("continues", &initial).parameter;
        traced.carries.splice(0..0, [Carry { parameter, initial, next }, counter]);
        Ok(traced.finish(Steps::While, Vec::new(), &number, Requirements::default())?.split_off(2))
    })
}

/// The results of `if_true` if the scalar `holds`, and else those of `if_false`.
///
/// Nothing that the other closure builds is computed, checked or required.
#[track_caller]
pub fn cond<T: Into<Operand>>(
    holds: &Tensor,
    if_true: impl FnOnce() -> Result<Vec<T>>,
    if_false: impl FnOnce() -> Result<Vec<T>>,
) -> Result<Vec<Tensor>> {
    operation("cond", || {
        let holds = predicate(holds)?;
        let (trace, (a, b)) = Trace::run(|| Ok((operands(if_true()?), operands(if_false()?))))?;
        if a.len() != b.len() {
            return Err(Error::dtype(format!(
                "the branches give {} and {} results",
                a.len(),
                b.len()
            )));
        }
        let (mut outputs, mut others, mut by_name) = (Vec::new(), Vec::new(), Vec::new());
        for (at, pair) in a.iter().zip(&b).map(<[_; 2]>::from).enumerate() {
            let [a, b] = pair.map(|value| settle(value, result_type(pair)));
            let (a, b, what) = (a?, b?, format!("result {at}"));
            let ty = common_type(&what, [("if true", &a), ("if false", &b)])?;
            outputs.push(conform(&what, &a, &ty)?);
            others.push(conform(&what, &b, &ty)?);
            by_name.push(a.is_by_name() || b.is_by_name());
        }
        let (closed, captures) = trace.close(&[], &[outputs, others].concat(), None)?;
        let parameters: Vec<_> = captures.iter().map(|capture| capture.parameter.clone()).collect();
        let (a, b) = closed.split_at(a.len());
        let branches = [a, b].map(|outputs| Body::new(parameters.clone(), outputs, &[]));
        branches
            .iter()
            .try_for_each(|body| refuse_own_lengths(body, "is known only in one branch"))?;
        let node =
            Cond { branches }.apply(&holds, captures.into_iter().map(|capture| capture.value))?;
        Ok(node.results().into_iter().zip(by_name).map(|(x, flag)| x.with_by_name(flag)).collect())
    })
}

fn operands<T: Into<Operand>>(values: Vec<T>) -> Vec<Operand> {
    values.into_iter().map(Into::into).collect()
}

/// A tensor as it is, or a plain number as `dtype`.
fn settle(value: &Operand, dtype: DType) -> Result<Tensor> {
    match value {
        Operand::Tensor(tensor) => Ok(tensor.clone()),
        number => number.to_dtype(dtype),
    }
}

fn predicate(holds: &Tensor) -> Result<Tensor> {
    if holds.rank() > 0 {
        let shape = describe_shape(holds.axes());
        return Err(Error::shape(format!(
            "a condition must be a scalar, but has shape {shape}; reduce it with any or all, or use where"
        )));
    }
    holds.by_position().astype(DType::Bool)
}

fn refuse_own_lengths(body: &Body, problem: &str) -> Result<()> {
    match body.outputs().iter().find(|x| x.ty().sizes().any(|size| body.measures(size))) {
        Some(x) => Err(Error::shape(format!(
            "a result is {}, whose length depends on data and {problem}",
            x.ty()
        ))),
        None => Ok(()),
    }
}

/// One step of a loop as its closure built it, still in terms of the tensors around it.
struct TracedStep {
    trace: Trace,
    carries: Vec<Carry>,
    ys: Vec<Tensor>,
}

impl TracedStep {
    fn new<T: Into<Operand>>(
        init: &[Operand],
        mut step: impl FnMut(&[Tensor]) -> Result<(Vec<T>, Vec<Tensor>)>,
    ) -> Result<TracedStep> {
        let mut initial = init.iter().map(Operand::to_tensor).collect::<Result<Vec<_>>>()?;
        // Each round may settle the dtype of one more plain number, on which the next may depend.
        for rounds_left in (0..=init.len()).rev() {
            let stand_in = |x: &Tensor| Argument::whole("carry", x).parameter.named_like(x);
            let parameters: Vec<_> = initial.iter().map(stand_in).collect();
            let (trace, (next, ys)) = Trace::run(|| step(&parameters))?;
            if next.len() != init.len() {
                let (before, after) = (init.len(), next.len());
                return Err(Error::dtype(format!(
                    "a step takes {before} carries, but gives {after}"
                )));
            }
            let (next, mut is_settled) = (operands(next), true);
            for ((given, initial), next) in init.iter().zip(&mut initial).zip(&next) {
                let dtype = result_type([given, next]);
                if !matches!(given, Operand::Tensor(_))
                    && dtype != initial.dtype()
                    && rounds_left > 0
                {
                    (*initial, is_settled) = (given.to_dtype(dtype)?, false);
                }
            }
            if is_settled {
                let carries = parameters.into_iter().zip(initial).zip(&next).map(
                    |((parameter, initial), next)| {
                        let next = settle(next, result_type([next, &(&initial).into()]))?;
                        Ok(Carry { parameter, initial, next })
                    },
                );
                let traced = TracedStep { trace, carries: carries.collect::<Result<_>>()?, ys };
                return traced.check_types().map(|_| traced);
            }
        }
        unreachable!("the last round changes no dtype")
    }

    /// The type of each carry's last value.
    fn check_types(&self) -> Result<Vec<crate::Type>> {
        let check = |(at, carry): (usize, &Carry)| {
            let values = [("before a step", &carry.initial), ("after it", &carry.next)];
            common_type(&format!("carry {at}"), values)
        };
        self.carries.iter().enumerate().map(check).collect()
    }

    /// The last carries, and then the stacked outputs.
    fn finish(
        mut self,
        steps: Steps,
        sequences: Vec<Argument>,
        number: &Tensor,
        needs: Requirements,
    ) -> Result<Vec<Tensor>> {
        let types = self.check_types()?;
        let built = self.carries.iter().map(|carry| &carry.next).chain(&self.ys);
        let by_name: Vec<_> = built.map(Tensor::is_by_name).collect();
        let next =
            self.carries.iter().map(|carry| conform("a carry", &carry.next, carry.parameter.ty()));
        let outputs = [next.collect::<Result<_>>()?, self.ys].concat();
        let parameters = self.carries.iter().map(|carry| &carry.parameter);
        let parameters: Vec<_> =
            parameters.chain(sequences.iter().map(|x| &x.parameter)).cloned().collect();
        let (mut outputs, invariants) = self.trace.close(&parameters, &outputs, Some(number))?;
        let ys = outputs.split_off(self.carries.len());
        for (carry, next) in self.carries.iter_mut().zip(outputs) {
            *carry = Carry {
                parameter: carry.parameter.by_position(),
                initial: carry.initial.by_position(),
                next,
            };
        }
        let site = Site::current();
        let demands =
            needs.into_iter().map(|requirement| crate::Demand { requirement, site: site.clone() });
        let whole = Loop {
            steps,
            carries: self.carries,
            sequences,
            invariants,
            ys,
            demands: demands.collect(),
        };
        refuse_own_lengths(&whole.body(), "may vary from step to step")?;
        let node = whole.close()?;
        // A size that came from a closed-over tensor keeps its symbol, so only names are added here.
        let dress = |(at, by_name): (usize, bool)| {
            let result = node.result(at);
            types
                .get(at)
                .map_or(result.clone(), |ty| result.restated(ty.clone(), &[]))
                .with_by_name(by_name)
        };
        Ok(by_name.into_iter().enumerate().map(dress).collect())
    }
}

impl Tensor {
    /// The same tensor, broadcasting by name if `other` does.
    fn named_like(&self, other: &Tensor) -> Tensor {
        self.clone().with_by_name(other.is_by_name())
    }
}
