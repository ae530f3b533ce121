//! Derivatives.
//!
//! Each op has one rule, which pulls a cotangent back to its operands. Forward mode is the
//! transpose of that, and Jacobians map either over a basis.

mod cotangent;
pub(crate) mod decompose;
mod gaussian;
mod integrals;
pub(crate) mod matrix;
pub(crate) mod scalar;
mod special;

pub(crate) use cotangent::Cotangent;
use dimwise_scalar::DType;
use dimwise_shape::{Axis, Requirements, trusting_names};
use smallvec::{SmallVec, smallvec};

use crate::build::{Along, Operand, ones, where_, zeros};
use crate::contract::distinct_demands;
use crate::control::active_nodes;
use crate::ops::{Barrier, Input, Op, Positions};
use crate::rewrite::{self, Log};
use crate::{Error, Graph, NodeMap, NodeSet, Result, Tensor, Type, operation};

/// The cotangents of some of a node's operands, with their numbers.
pub(crate) type Pulled = SmallVec<[(usize, Cotangent); 2]>;

/// One step of the sweep from the outputs back.
pub(crate) struct Backward<'a> {
    pub node: &'a Tensor,
    pub cotangent: &'a Cotangent,
    /// For a node with several results, the cotangent of each that has one. `cotangent` is one of them.
    pub results: &'a [Option<Cotangent>],
    /// The float nodes that depend on a variable.
    active: &'a NodeSet,
}

impl Backward<'_> {
    /// The numbers of the operands that need a cotangent.
    pub fn wanted(&self) -> SmallVec<[usize; 4]> {
        let inputs = self.node.inputs();
        (0..inputs.len()).filter(|&at| self.active.contains(&inputs[at].id())).collect()
    }

    /// Runs `pull` for the number of each operand that needs a cotangent.
    pub fn each(&self, mut pull: impl FnMut(usize) -> Result<Option<Cotangent>>) -> Result<Pulled> {
        let wanted = self.wanted().into_iter();
        wanted.filter_map(|at| pull(at).transpose().map(|pulled| Ok((at, pulled?)))).collect()
    }

    /// As [`Backward::each`], for an op with trailing core axes that mixes the elements of each.
    ///
    /// `pull` gets the cotangent as a tensor. Batch elements that are not used stay masked.
    pub fn through_cores(&self, pull: impl Fn(&Tensor, usize) -> Result<Tensor>) -> Result<Pulled> {
        let Some(signature) = self.node.signature() else { return self.no_derivative() };
        let value = self.cotangent.cleaned()?;
        let used = self
            .cotangent
            .mask()
            .map(|mask| mask.any(Along::from(signature.output)))
            .transpose()?;
        self.each(|at| {
            let cores = signature.inputs[at].iter().map(|_| None);
            let used =
                used.as_ref().map(|used| used.arrange((0..used.rank()).map(Some).chain(cores)));
            Ok(Some(Cotangent::within(pull(&value, at)?, used.transpose()?)))
        })
    }

    /// The error for an op that cannot be differentiated.
    pub fn no_derivative<T>(&self) -> Result<T> {
        Err(no_derivative(self.node))
    }
}

fn no_derivative(node: &Tensor) -> Error {
    let (name, site) = (node.op().name(), node.site());
    Error::dtype(format!(
        "{name}, from {site}, has no derivative; wrap its operands in stop_gradient to hold them fixed"
    ))
}

impl Tensor {
    /// The same value, which derivatives take for a constant.
    #[track_caller]
    pub fn stop_gradient(&self) -> Result<Tensor> {
        operation("stop_gradient", || Barrier::StopGradient.apply(self))
    }
}

/// The gradient of the scalar `cost` for each variable, which has that variable's type.
///
/// A variable may be any float tensor, not only an input.
#[track_caller]
pub fn grad(cost: &Tensor, variables: &[Tensor]) -> Result<Vec<Tensor>> {
    operation("grad", || {
        if cost.rank() > 0 {
            return Err(Error::shape(format!(
                "the cost must be a scalar, not {}; sum it, or use jacobian",
                cost.ty()
            )));
        }
        vjp(std::slice::from_ref(cost), variables, &[ones(smallvec![], cost.dtype())?.into()])
    })
}

/// The sum over the outputs of each one's cotangent times its Jacobian, for each variable.
#[track_caller]
pub fn vjp(
    outputs: &[Tensor],
    variables: &[Tensor],
    cotangents: &[Operand],
) -> Result<Vec<Tensor>> {
    operation("vjp", || {
        let cotangents = conform(outputs, cotangents, "output")?;
        require_floats(outputs, variables)?;
        // A derivative requires of sizes all that its function does, even where it uses less.
        let demands = distinct_demands(Graph::new(&[outputs, &cotangents].concat()).nodes().iter());
        let seeds = cotangents.into_iter().map(|cotangent| Cotangent::within(cotangent, None));
        let seeds: Vec<_> = outputs.iter().cloned().zip(seeds).collect();
        let gradient = |(found, variable): (Option<Cotangent>, &Tensor)| {
            found.map_or_else(
                || zeros(variable.ty().axes.clone(), variable.dtype()),
                |x| x.cleaned(),
            )
        };
        let gradients: Vec<Tensor> = trusting_names(|| {
            pull_back(&seeds, variables)?
                .into_iter()
                .zip(variables)
                .map(gradient)
                .collect::<Result<_>>()
        })?;
        let restate = |(gradient, variable): (Tensor, &Tensor)| {
            gradient
                .restated(Type::new(variable.dtype(), variable.axes()), &demands)
                .with_by_name(variable.is_by_name())
        };
        Ok(gradients.into_iter().zip(variables).map(restate).collect())
    })
}

fn require_floats(outputs: &[Tensor], variables: &[Tensor]) -> Result<()> {
    if let Some(variable) = variables.iter().find(|variable| !variable.dtype().is_float()) {
        return Err(Error::dtype(format!("a derivative needs a float variable, not {variable:?}")));
    }
    if let Some(output) = outputs.iter().find(|output| !output.dtype().is_float()) {
        let (name, site, dtype) = (output.op().name(), output.site(), output.dtype());
        return Err(Error::dtype(format!(
            "{name}, from {site}, gives {dtype} and so has no derivative"
        )));
    }
    Ok(())
}

/// How each output changes when each variable moves along its tangent.
#[track_caller]
pub fn jvp(outputs: &[Tensor], variables: &[Tensor], tangents: &[Operand]) -> Result<Vec<Tensor>> {
    operation("jvp", || {
        let tangents: Vec<Operand> =
            conform(variables, tangents, "variable")?.iter().map(Into::into).collect();
        let [pulled, dummies] = transposed(outputs, variables)?;
        vjp(&pulled, &dummies, &tangents)
    })
}

/// Outputs and variables whose Jacobian is the transpose of that of these.
fn transposed(outputs: &[Tensor], variables: &[Tensor]) -> Result<[Vec<Tensor>; 2]> {
    // A vjp is linear in its cotangents, so its own vjp for them does not depend on them.
    let dummies = outputs.iter().map(|output| {
        Ok(zeros(output.ty().axes.clone(), output.dtype())?
            .stop_gradient()?
            .with_by_name(output.is_by_name()))
    });
    let dummies = dummies.collect::<Result<Vec<_>>>()?;
    Ok([vjp(outputs, variables, &dummies.iter().map(Into::into).collect::<Vec<_>>())?, dummies])
}

/// The derivative of each element of `output` for each of `variable`, with the axes of both.
#[track_caller]
pub fn jacobian(output: &Tensor, variable: &Tensor) -> Result<Tensor> {
    operation("jacobian", || {
        let axes = output.axes().iter().chain(variable.axes()).cloned().collect();
        let (output, variable) = (&[output.by_position()], &[variable.by_position()]);
        require_floats(output, variable)?;
        let is_forward = variable[0]
            .size()
            .as_int()
            .is_some_and(|few| output[0].size().as_int().is_none_or(|many| few < many));
        let [seeds, sources] = if is_forward {
            transposed(output, variable)?
        } else {
            [output.into(), variable.into()]
        };
        let seed = &seeds[0];
        // The other elements are masked, since zero times an infinite slope would be NaN.
        let direction = Input::declare("direction", Type::new(DType::Bool, seed.axes()))?;
        let slice =
            vjp(&[where_(&direction, seed, seed.stop_gradient()?)?], &sources, &[1.into()])?;

        let positions = |axes| Positions::of(axes, Requirements::default());
        let lanes = positions(
            [seed.size().into()]
                .into_iter()
                .chain(seed.axes().iter().map(|_| Axis::UNIT))
                .collect(),
        )?;
        let basis = lanes.equal(positions(seed.ty().axes.clone())?)?;
        let slices = Graph::new(&slice).map_lanes(&[(direction, basis)], &|_| true)?.remove(0);
        let slices = if is_forward { slices.move_axis(0, output[0].rank())? } else { slices };
        let dtype = output[0].dtype().promote(variable[0].dtype());
        let jacobian =
            slices.astype(dtype)?.unnamed()?.reshape_requiring(axes, Requirements::default())?;
        Ok(jacobian.restated(
            Type::new(jacobian.dtype(), output[0].axes().iter().chain(variable[0].axes())),
            &[],
        ))
    })
}

/// The second derivatives of the scalar `cost`, with the axes of `variable` twice.
#[track_caller]
pub fn hessian(cost: &Tensor, variable: &Tensor) -> Result<Tensor> {
    operation("hessian", || jacobian(&grad(cost, std::slice::from_ref(variable))?[0], variable))
}

/// Each of `values` with the type of its owner.
fn conform(owners: &[Tensor], values: &[Operand], role: &str) -> Result<Vec<Tensor>> {
    if owners.len() != values.len() {
        return Err(Error::value(format!(
            "each {role} needs one direction, but {} have {}",
            owners.len(),
            values.len()
        )));
    }
    let fit = |(owner, value): (&Tensor, &Operand)| {
        Ok(value.to_dtype(owner.dtype())?.broadcast_to(owner.ty().axes.clone())?.by_position())
    };
    owners.iter().zip(values).map(fit).collect()
}

/// The graph to differentiate: stabilised, with each variable behind a barrier that no rewrite looks
/// through, and with the draws that depend on one spelled out.
///
/// With it come the user's own nodes, under the ids of those that have their values.
fn prepare(graph: &Graph, variables: &[Tensor]) -> Result<(Graph, NodeMap<Tensor>)> {
    let outputs = graph.outputs();
    let numbers: NodeMap<usize> =
        variables.iter().enumerate().rev().map(|(at, variable)| (variable.id(), at)).collect();
    let is_held = |node: &Tensor| *node.op() == Barrier::StopGradient.into();
    // Integer nodes count in both sets: a discrete draw carries no cotangent, but its law moves.
    let mut reaching: NodeSet = outputs.iter().map(Tensor::id).collect();
    for node in graph.fetched().rev() {
        if reaching.contains(&node.id()) && !is_held(node) {
            reaching.extend(node.inputs().iter().map(Tensor::id));
        }
    }
    let mut moving: NodeSet = numbers.keys().copied().collect();
    let mut marked: NodeMap<Tensor> = NodeMap::default();
    for node in graph.fetched() {
        let moves = !is_held(node) && node.inputs().iter().any(|x| moving.contains(&x.id()));
        let mut new = node.with_inputs(
            node.inputs()
                .iter()
                .map(|input| marked.get(&input.id()).unwrap_or(input).clone())
                .collect(),
        );
        if moves {
            moving.insert(node.id());
        }
        if let (Op::Draw(draw), true) = (node.op(), moves && reaching.contains(&node.id())) {
            draw.0.require_derivative(node, |parameter| moving.contains(&parameter.id()))?;
            new = rewrite::replacement(&new, "spell out", rewrite::spell_out)?.unwrap_or(new);
        }
        if let Some(&at) = numbers.get(&node.id()) {
            new = Barrier::Variable(at).apply(&new)?;
        }
        if new.id() != node.id() {
            marked.insert(node.id(), new);
        }
    }
    let outputs: Vec<_> =
        outputs.iter().map(|output| marked.get(&output.id()).unwrap_or(output).clone()).collect();
    // The derivative of a part of a draw should cost a part too.
    let (mut whole, quiet) = (Graph::new(&outputs), &mut Log::default());
    if outputs.iter().any(Tensor::is_random) {
        whole = rewrite::lifted(whole, quiet)?;
    }
    let kept: NodeSet = whole.nodes().iter().map(Tensor::id).collect();
    let pairs = graph.nodes().iter().map(|own| (own, marked.get(&own.id()).unwrap_or(own)));
    let (own, copies): (Vec<_>, Vec<_>) = pairs
        .filter(|(_, copy)| kept.contains(&copy.id()))
        .map(|(own, copy)| (own, copy.clone()))
        .unzip();
    let stable = rewrite::stabilize(&Graph::new(&[whole.outputs(), &copies].concat()), quiet)?;
    let (outputs, copies) = stable.outputs().split_at(outputs.len());
    let prepared = Graph::new(outputs);
    let used: NodeSet = prepared.nodes().iter().map(Tensor::id).collect();
    let originals = copies.iter().zip(own).rev().filter(|(copy, _)| used.contains(&copy.id()));
    Ok((prepared, originals.map(|(copy, own)| (copy.id(), own.clone())).collect()))
}

/// The cotangent of each variable that has one, given some tensors with theirs.
pub(crate) fn pull_back(
    seeds: &[(Tensor, Cotangent)],
    variables: &[Tensor],
) -> Result<Vec<Option<Cotangent>>> {
    let outputs: Vec<_> = seeds.iter().map(|(output, _)| output.clone()).collect();
    let given = Graph::new(&outputs);
    let (graph, originals) = prepare(&given, variables)?;
    let variable_of = |node: &Tensor| match node.op() {
        Op::Barrier(Barrier::Variable(at)) => Some(*at),
        _ => None,
    };
    let active = active_nodes(&graph, &|node| variable_of(node).is_some());

    let shortcuts = gaussian::Shortcuts::find(&graph, &active);
    let mut cotangents: NodeMap<Cotangent> = NodeMap::default();
    let deposit = |cotangents: &mut NodeMap<Cotangent>, node: &Tensor, more: Cotangent| {
        let more = more.fitted(node)?;
        let sum =
            cotangents.remove(&node.id()).map_or(Ok(more.clone()), |known| known.plus(&more))?;
        cotangents.insert(node.id(), sum);
        Ok::<_, Error>(())
    };
    for (output, (_, seed)) in
        graph.outputs().iter().zip(seeds).filter(|(output, _)| active.contains(&output.id()))
    {
        deposit(&mut cotangents, output, seed.clone())?;
    }
    let mut found: NodeMap<Cotangent> = NodeMap::default();
    let mut several: NodeMap<Vec<Option<Cotangent>>> = NodeMap::default();
    for node in graph.fetched().rev() {
        let results = several.remove(&node.id()).unwrap_or_default();
        let cotangent =
            cotangents.remove(&node.id()).or_else(|| results.iter().flatten().next().cloned());
        let Some(cotangent) = cotangent else { continue };
        if let (Op::Output(output), [maker]) = (node.op(), node.inputs()) {
            let none = || vec![None; maker.op().result_types().len()];
            let sum = &mut several.entry(maker.id()).or_insert_with(none)[output.0];
            *sum =
                Some(sum.as_ref().map_or(Ok(cotangent.clone()), |known| known.plus(&cotangent))?);
        }
        if let Some(at) = variable_of(node) {
            found.insert(
                variables[at].id(),
                Cotangent::clean(cotangent.cleaned()?, cotangent.mask().cloned()),
            );
        }
        // What goes wrong in a derivative belongs to the line that it is the derivative of.
        node.shared_site().around(|| {
            let step = Backward { node, cotangent: &cotangent, results: &results, active: &active };
            if let Some(pulled) = shortcuts.pull(&step)? {
                return pulled
                    .into_iter()
                    .try_for_each(|(x, more)| deposit(&mut cotangents, &x, more));
            }
            let pulled = node.op().primitive().backward(&step)?;
            pulled
                .into_iter()
                .try_for_each(|(at, more)| deposit(&mut cotangents, &node.inputs()[at], more))
        })?;
    }

    let found: Vec<_> = variables.iter().map(|variable| found.get(&variable.id())).collect();
    let mut parts = Vec::new();
    for cotangent in found.iter().flatten() {
        parts.extend([cotangent.cleaned()?].into_iter().chain(cotangent.mask().cloned()));
    }
    // The very nodes that the user holds go back in, to be differentiated, mapped or replaced.
    let own: NodeSet = given.nodes().iter().map(Tensor::id).collect();
    let restore = |node: &Tensor| match variable_of(node) {
        Some(at) => Some(variables[at].by_position()),
        None => originals.get(&node.id()).filter(|_| !own.contains(&node.id())).cloned(),
    };
    let restored = rewrite::swap_nodes(&Graph::new(&parts), restore)?;
    let mut parts = restored.outputs().iter().cloned();
    let read = |old: Option<&Cotangent>| {
        let (old, value) = (old?, parts.next()?);
        Some(Cotangent::clean(value, old.mask().and_then(|_| parts.next())))
    };
    Ok(found.into_iter().map(read).collect())
}
