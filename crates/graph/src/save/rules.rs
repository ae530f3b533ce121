//! Checks each loaded node against its op's type rule.
//!
//! A node keeps the type and the requirements that it was saved with, as only they hold its names
//! and messages. Its rule must give the same dtype and lengths. What the rule cannot prove must be
//! required somewhere in the graph, and is added if it is not.

use dimwise_scalar::{DType, Reduction, ScalarOp};
use dimwise_shape::{Axis, Condition, MAX_RANK, Part, Requirement, Requirements, Size};
use rustc_hash::FxHashSet;

use crate::control::Body;
use crate::ops::{self, Op, Scan, Solve, no_value};
use crate::signature::broadcast_batches;
use crate::tensor::Inputs;
use crate::{
    Demand, Error, Graph, IndexMap, NodeMap, NodeSet, Result, Site, Tensor, Type, Variable,
};

pub(super) fn ensure(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::value(problem)) }
}

#[derive(Default)]
pub(super) struct Rules {
    /// What each node's rule could not prove.
    unproved: NodeMap<Vec<Condition>>,
    /// The types of the results of each node that has several.
    results: NodeMap<Vec<Type>>,
}

impl Rules {
    pub fn node(
        &mut self,
        op: Op,
        inputs: Inputs,
        ty: Type,
        demands: Vec<Demand>,
        site: Site,
    ) -> Result<Tensor> {
        let node = Tensor::assemble(op, inputs, ty, demands, site.into());
        let mut needs = Needs::default();
        let checked = self.derive(&node, &mut needs).and_then(|ty| needs.fit(&ty, node.ty()));
        checked
            .map_err(|error| Error::value(format!("{}: {}", node.op().name(), error.message())))?;
        if !needs.0.is_empty() {
            self.unproved.insert(node.id(), needs.0);
        }
        Ok(node)
    }

    pub fn body(
        &self,
        parameters: Vec<Tensor>,
        outputs: &[Tensor],
        demands: Vec<Demand>,
    ) -> Result<Body> {
        let own: NodeSet =
            parameters.iter().filter(|x| x.name().is_some()).map(Tensor::id).collect();
        ensure(own.len() == parameters.len(), "the parameters of a body must be distinct inputs")?;
        let mut body = Body::new(parameters, outputs, &demands);
        let missing = self.missing(body.graph(), body.demands().iter());
        if !missing.is_empty() {
            body =
                Body::new(body.parameters().into(), outputs, &[body.demands(), &missing].concat());
        }
        let is_foreign = |node: &Tensor| {
            matches!(node.op(), Op::Input(_) | Op::Key(_)) && !own.contains(&node.id())
        };
        ensure(
            !body.graph().nodes().iter().any(is_foreign),
            "a body may read only its parameters",
        )?;
        let mut ends = body.parameters().iter().chain(outputs);
        let is_steady = ends.all(|x| !x.ty().sizes().any(|size| body.measures(size)));
        ensure(is_steady, "a body may not decide its outer lengths")?;
        Ok(body)
    }

    /// The outputs of a function, which require all that their nodes need.
    pub fn secured(&self, mut outputs: Vec<Tensor>) -> Vec<Tensor> {
        if !self.unproved.is_empty()
            && let graph = Graph::new(&outputs)
            && let Some(first) = outputs.first_mut()
        {
            let missing = self.missing(&graph, graph.nodes().iter().flat_map(Tensor::demands));
            *first = first.restated(first.ty().clone(), &missing);
        }
        outputs
    }

    /// What the nodes of `graph` need besides `stated`. Unless the file was tampered with, it
    /// follows from what is stated here or further out.
    fn missing<'a>(&self, graph: &Graph, stated: impl Iterator<Item = &'a Demand>) -> Vec<Demand> {
        let mut known: FxHashSet<_> = stated.map(|x| x.requirement.condition.clone()).collect();
        let mut missing = Vec::new();
        for node in graph.nodes() {
            for condition in self.unproved.get(&node.id()).into_iter().flatten() {
                let is_mirrored = matches!(condition, Condition::Equal(a, b)
                    if known.contains(&Condition::Equal(b.clone(), a.clone())));
                if !is_mirrored && known.insert(condition.clone()) {
                    let error =
                        dimwise_shape::Error::shape("the lengths of the operands do not fit");
                    let requirement = Requirement { condition: condition.clone(), error };
                    missing.push(Demand { requirement, site: node.site().clone() });
                }
            }
        }
        missing
    }

    /// The type that the op's rule gives. Rules take the number and the dtypes of their operands
    /// for granted, so each arm sees to those first.
    fn derive(&mut self, node: &Tensor, needs: &mut Needs) -> Result<Type> {
        let (claimed, none) = (node.ty(), Requirements::default);
        let all_are = |operands: &[Tensor], dtype| operands.iter().all(|x| x.dtype() == dtype);
        let is_uniform = node.inputs().first().is_some_and(|x| all_are(node.inputs(), x.dtype()));
        let is_float = is_uniform && node.inputs()[0].dtype().is_float();
        let operands: Inputs = node.inputs().iter().map(without_names).collect();
        let rebuilt = match (node.op().clone(), &operands[..]) {
            (Op::Input(_), []) => return Ok(claimed.clone()),
            (Op::Constant(ops::Constant(array)), []) => {
                ensure(
                    claimed.sizes().all(|size| size.as_int().is_some()),
                    "its shape is symbolic",
                )?;
                return Ok(Type::new(array.dtype(), array.shape().iter().copied()));
            }
            (Op::SizeValue(_), []) => return Ok(Type::scalar(DType::I64)),
            (Op::Positions(_), []) => return Ok(Type::new(DType::I64, &claimed.axes)),
            (Op::Key(_), []) => return Ok(Type::scalar(DType::U64)),
            (Op::Map(map), operands) if takes(map.0, operands) => map.apply(operands.into()),
            (Op::Check(op), [value, holds]) if holds.dtype() == DType::Bool => {
                op.apply(value, holds)
            }
            (Op::Barrier(op), [x]) => op.apply(x),
            (Op::Select(select), [source, indices @ ..]) => {
                needs.selection(&select.0, source.axes(), indices, node.axes())?;
                return Ok(Type::new(source.dtype(), node.axes()));
            }
            (Op::Scatter(scatter), [target, values, indices @ ..])
                if values.dtype() == target.dtype() =>
            {
                needs.selection(&scatter.map, target.axes(), indices, values.axes())?;
                return Ok(target.ty().clone());
            }
            (Op::Reshape(_), [x]) => {
                needs.equal(&x.size(), &node.size())?;
                return Ok(Type::new(x.dtype(), node.axes()));
            }
            (Op::Concatenate(op), pieces) if is_uniform && op.axis < pieces[0].rank() => {
                op.apply(pieces.into(), none())
            }
            // An axis may be empty, which gives the identity, unless the node requires otherwise.
            (Op::Reduce(op), [x]) if op.axes.iter().next_back().is_some_and(|at| at < x.rank()) => {
                ops::Reduce { reduction: Reduction::Sum, ..op }.apply(x)
            }
            (Op::Cumulate(op), [x]) if op.axis < x.rank() => op.apply(x),
            (Op::Recurrence(_), [a, b]) if is_float => {
                needs.equal(a.split_last_axis()?.0.size(), b.split_last_axis()?.0.size())?;
                ops::Recurrence::apply(a, b)
            }
            (Op::ArgExtreme(op), [x]) => op.apply(x),
            (Op::Sort(op), [x]) => op.apply(x),
            (Op::SearchSorted(op), [sorted, values]) if is_uniform => op.apply(sorted, values),
            (Op::Nonzero(_), [mask]) if mask.dtype() == DType::Bool => {
                return Ok(Type::new(DType::I64, [node.inputs()[0].true_count()?]));
            }
            (Op::MatMul(_), [a, b]) if is_uniform => ops::MatMul::apply(a, b),
            (Op::Cholesky(op), [a]) if is_float => op.apply(a),
            (Op::Solve(op @ (Solve::General | Solve::Triangular { .. })), [a, b]) if is_float => {
                op.apply(a, b)
            }
            (Op::Determinant(op), [a]) if is_float => op.apply(a),
            (Op::Cofactors(_), [a]) if is_float => ops::Cofactors::apply(a, None),
            (Op::Cofactors(_), [a, along]) if is_float => {
                let mut sides = a.matrix_axes()?.iter().zip(along.matrix_axes()?);
                sides.try_for_each(|(a, b)| needs.equal(a.size(), b.size()))?;
                ops::Cofactors::apply(a, Some(along))
            }
            (Op::Decompose(op), [a]) if a.dtype() == DType::F64 => op.apply(a),
            (Op::Draw(ops::Draw(family)), operands) => {
                let (definition, mut unproved) = (family.0, none());
                let dtypes = definition.parameters.iter().map(|parameter| parameter.dtype);
                let mut axes = needs.noise(operands, dtypes, &family.parameter_ranks())?;
                axes.extend((definition.support)(&operands[2..], &mut unproved)?);
                needs.extend(unproved);
                return Ok(Type::new(definition.dtype, axes));
            }
            (Op::Sample(ops::Sample(sampler)), operands) => {
                let axes = needs.noise(operands, sampler.parameters().iter().copied(), &[])?;
                return Ok(Type::new(sampler.result(), axes));
            }
            (Op::Scan(scan), operands) => {
                needs.scan(&scan, operands)?;
                return several_results(node);
            }
            (Op::Cond(ops::Cond { branches: [a, b] }), [holds, operands @ ..]) => {
                needs.fit(holds.ty(), &Type::scalar(DType::Bool))?;
                needs.fit_all(a.parameters(), operands)?;
                needs.fit_all(b.parameters(), operands)?;
                needs.fit_all(a.outputs(), b.outputs())?;
                return several_results(node);
            }
            (Op::Output(ops::Output(at)), [maker]) => {
                let own = self.results.entry(maker.id());
                let types = own.or_insert_with(|| maker.op().result_types());
                return types.get(at).cloned().ok_or_else(|| Error::value("no such result"));
            }
            (_, operands) => {
                let types: Vec<_> = operands.iter().take(8).map(|x| x.ty().to_string()).collect();
                return Err(Error::value(format!("it cannot take ({})", types.join(", "))));
            }
        }?;
        needs.0.extend(rebuilt.demands().iter().map(|x| x.requirement.condition.clone()));
        Ok(rebuilt.ty().clone())
    }
}

/// A stand-in of the same lengths. Names were checked when the graph was built, and pairing their
/// labels again would let a short file cost much.
fn without_names(x: &Tensor) -> Tensor {
    if x.axes().iter().all(|axis| axis.dim().is_none()) {
        return x.clone();
    }
    ops::Input::parameter("operand", Type::new(x.dtype(), x.ty().sizes()))
}

fn several_results(node: &Tensor) -> Result<Type> {
    let types = node.op().result_types();
    ensure(types.iter().all(|ty| ty.axes.len() <= MAX_RANK), "a result has too many axes")?;
    Ok(no_value())
}

/// Whether the operands are as many, and of such dtypes, as a kernel of `op` takes.
fn takes(op: ScalarOp, operands: &[Tensor]) -> bool {
    operands.len() == op.arity() && {
        let (condition, values) = operands.split_at(usize::from(op == ScalarOp::Where));
        condition.iter().all(|x| x.dtype() == DType::Bool)
            && op.domain().contains(values[0].dtype())
            && values.iter().all(|x| x.dtype() == values[0].dtype())
    }
}

/// What one node needs of sizes, and cannot be proved.
#[derive(Default)]
struct Needs(Vec<Condition>);

impl Needs {
    fn extend(&mut self, unproved: Requirements) {
        self.0.extend(unproved.into_iter().map(|requirement| requirement.condition));
    }

    fn equal(&mut self, a: &Size, b: &Size) -> Result<()> {
        ensure(a.is_valid() && b.is_valid(), "a size overflows or is too complex")?;
        let condition = Condition::Equal(a.clone(), b.clone());
        match condition.decide() {
            Some(true) => {}
            Some(false) => return Err(Error::value(format!("a length of {a} stands for {b}"))),
            None => self.0.push(condition),
        }
        Ok(())
    }

    /// Requires the two to have the same dtype and lengths.
    fn fit(&mut self, a: &Type, b: &Type) -> Result<()> {
        if a.dtype != b.dtype || a.axes.len() != b.axes.len() {
            return Err(Error::value(format!("{a} stands for {b}")));
        }
        a.sizes().zip(b.sizes()).try_for_each(|(a, b)| self.equal(a, b))
    }

    fn fit_all(&mut self, a: &[Tensor], b: &[Tensor]) -> Result<()> {
        ensure(a.len() == b.len(), "its body takes or gives another number of values")?;
        a.iter().zip(b).try_for_each(|(a, b)| self.fit(a.ty(), b.ty()))
    }

    /// Whether positions are in range is checked here if it is known, and else at the call.
    fn selection(
        &mut self,
        map: &IndexMap,
        source: &[Axis],
        indices: &[Tensor],
        axes: &[Axis],
    ) -> Result<()> {
        ensure(map.coordinates.len() == source.len(), "it needs one coordinate for each axis")?;
        let exists = |variable| match variable {
            Variable::Axis(axis) => axis < axes.len(),
            Variable::Index(at) => at < indices.len(),
        };
        ensure(map.variables().all(exists), "it steps along an axis or an index that it lacks")?;
        let are_sorted = map.coordinates.iter().all(|own| own.steps.is_sorted_by(|a, b| a.0 < b.0));
        ensure(are_sorted, "its steps are out of order")?;
        for index in indices {
            ensure(
                index.dtype() == DType::I64 && index.rank() <= axes.len(),
                "an index does not fit",
            )?;
            let pairs = index.axes().iter().rev().zip(axes.iter().rev());
            pairs
                .filter(|(own, _)| !own.is_unit())
                .try_for_each(|(a, b)| self.equal(a.size(), b.size()))?;
        }
        if axes.iter().all(|axis| axis.size().bounds().min > 0) {
            let length = |axes: &[Axis], at: usize| axes[at].size().as_int();
            map.check_range(|at| length(source, at), |at| length(axes, at), Size::as_int)?;
        }
        Ok(())
    }

    /// The batch axes of a key, positions, and parameters with these dtypes and core ranks.
    fn noise(
        &mut self,
        operands: &[Tensor],
        dtypes: impl Iterator<Item = DType>,
        cores: &[usize],
    ) -> Result<dimwise_shape::Axes> {
        let dtypes = [DType::U64, DType::I64].into_iter().chain(dtypes);
        ensure(operands.iter().map(Tensor::dtype).eq(dtypes), "its operands have other dtypes")?;
        let (mut unproved, cores) = (Requirements::default(), [&[0, 0], cores].concat());
        let axes = broadcast_batches(&mut operands.into(), &cores, &mut unproved)?;
        self.extend(unproved);
        Ok(axes)
    }

    fn scan(&mut self, scan: &Scan, operands: &[Tensor]) -> Result<()> {
        let (parameters, outputs) = (scan.body.parameters(), scan.body.outputs());
        let stepped = scan.carries..scan.carries.saturating_add(scan.sequences);
        let counts_fit = operands.len() == parameters.len()
            && stepped.end <= operands.len()
            && scan.carries <= outputs.len();
        ensure(counts_fit, "its body takes or gives another number of values")?;
        for (at, (parameter, operand)) in parameters.iter().zip(operands).enumerate() {
            let lead = scan.length().filter(|_| stepped.contains(&at));
            let whole = lead.into_iter().chain(parameter.ty().sizes());
            self.fit(&Type::new(parameter.dtype(), whole), operand.ty())?;
        }
        if scan.length().is_none() {
            let own = parameters[..scan.carries].iter().take(Scan::WHILE_CARRIES);
            let types = [DType::Bool, DType::I64].map(|dtype| (dtype, 0));
            ensure(own.map(|x| (x.dtype(), x.rank())).eq(types), "it needs a flag and a counter")?;
        }
        self.fit_all(&parameters[..scan.carries], &outputs[..scan.carries])
    }
}

/// Fails if a named axis is known to hold positions that its dim lacks.
pub(super) fn check_axis(axis: &Axis) -> Result<()> {
    let (count, whole) = (axis.size().as_int(), axis.dim().and_then(|dim| dim.length().as_int()));
    let is_within =
        |position: i128| whole.is_none_or(|whole| (0..whole.into()).contains(&position));
    let fits = match axis.part() {
        Part::Whole => count.zip(whole).is_none_or(|(count, whole)| count == whole),
        Part::Stepped { start, step } => match (start.as_int(), step.as_int(), count) {
            (Some(start), Some(step), Some(count @ 1..)) => {
                let last = i128::from(start) + i128::from(step) * i128::from(count - 1);
                is_within(start.into()) && is_within(last) && (step != 0 || count == 1)
            }
            _ => true,
        },
        Part::Listed(positions) => {
            count.is_none_or(|count| count == positions.len() as i64)
                && positions.iter().all(|&position| is_within(position.into()))
        }
        Part::Unknown => true,
    };
    ensure(fits, "an axis holds positions that its dim lacks")
}
