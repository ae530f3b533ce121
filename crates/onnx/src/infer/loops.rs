//! `Loop`, `Scan` and `SequenceMap`.
//!
//! The body of a `Loop` is inferred on the initial state. Each length that it changes becomes a
//! symbol, and it is inferred again, until its outputs fit its inputs.

use dimwise_shape::Size;
use dimwise_shape::rules::wrap_axis;

use super::control::{body, step};
use super::solver::Scope;
use super::{Engine, Step, Stop, editable, fixed_part, joined, refuse};
use crate::contents::Element;
use crate::element::ElementType;
use crate::error::{ErrorKind, Result};
use crate::proto::{Declared, Graph, Node};
use crate::value::{Type, Value};

/// The pass over a body that holds for every iteration.
struct Steady {
    scope: Scope,
    /// The types of the state on the way in, and the symbols that stand for lengths that change.
    state: Vec<Type>,
    changing: Vec<Size>,
    outputs: Vec<Value>,
}

impl<'m> Engine<'m> {
    /// A loop's counter or condition, which runtimes pass with an axis if it is declared with one.
    fn scalar(&mut self, dtype: ElementType, value: Size, declared: &Declared<'_>) -> Value {
        let has_axis = matches!(declared, Declared::Tensor(_, Some(dims)) if dims.len() == 1);
        let ty =
            Type::Tensor(Some(dtype), Some(self.store.shape(if has_axis { &[1] } else { &[] })));
        Value { contents: Some([Element::int(value)].into()), ..self.new_value(ty) }
    }

    /// Like `value`, but with other elements: what an iteration other than the first gets.
    fn of_type(&mut self, ty: Type, value: &Value) -> Value {
        Value { is_lost: value.is_lost, ..self.new_value(ty) }
    }

    fn settle(
        &mut self,
        scope: Scope,
        graph: &'m Graph<'m>,
        mut inputs: Vec<Value>,
        is_sure_to_run: bool,
    ) -> Result<Steady> {
        let mut state: Vec<_> = inputs[2..].iter().map(|value| value.ty.clone()).collect();
        let mut changing = Vec::new();
        loop {
            let (pass, doubts) = (self.solver.enter(), self.doubts.len());
            for (input, ty) in inputs[2..].iter_mut().zip(&state) {
                *input = self.of_type(ty.clone(), input);
            }
            let outputs = self.subgraph(graph, inputs.clone())?;
            let mut widened = Vec::new();
            for (ty, output) in state.iter().zip(&outputs[1..]) {
                // What joins a sequence may not keep a symbol that means one iteration's length.
                let next = match &output.ty {
                    Type::Sequence(sequence) => Type::sequence(
                        self.outside(&sequence.element, scope),
                        sequence.length.clone(),
                    ),
                    Type::Tensor(..) => output.ty.clone(),
                    other => self.outside(other, scope),
                };
                widened.push(ty.join(&next, &mut |ours, theirs| {
                    let stays =
                        changing.contains(ours) || self.solver.is_equal(ours, theirs) == Some(true);
                    if stays { ours.clone() } else { Size::INVALID }
                }));
            }
            if widened == state {
                let needs = self.solver.leave(pass);
                self.solver.requirements.extend(needs.into_iter().filter(|_| is_sure_to_run));
                return Ok(Steady { scope, state, changing, outputs });
            }
            self.solver.discard(pass);
            self.forget(graph, doubts);
            let name = |wide: Type| self.name_changing_lengths(wide, &mut changing);
            state = widened.into_iter().map(name).collect();
        }
    }

    fn name_changing_lengths(&mut self, ty: Type, changing: &mut Vec<Size>) -> Type {
        let mut name = |length: &Size| {
            if length.is_valid() {
                return length.clone();
            }
            let symbol = self.solver.unknown(None);
            changing.push(symbol.clone());
            symbol
        };
        match &ty {
            Type::Tensor(..) => ty.map_lengths(&mut name),
            Type::Sequence(sequence) if !sequence.length.is_valid() => {
                Type::sequence(sequence.element.clone(), name(&sequence.length))
            }
            _ => ty,
        }
    }

    /// The state after `trips` iterations. A length that each one adds the same to is exact.
    fn final_state(
        &mut self,
        steady: &Steady,
        initial: &[Value],
        last: &[Value],
        trips: &Size,
    ) -> Vec<Value> {
        let lengths = |ty: &Type| match ty {
            Type::Sequence(sequence) => vec![sequence.length.clone()],
            _ => ty.shape().map_or(Vec::new(), |shape| shape.to_vec()),
        };
        let mut results = Vec::new();
        for ((ty, first), last) in steady.state.iter().zip(initial).zip(last) {
            let (during, before, after) = (lengths(ty), lengths(&first.ty), lengths(&last.ty));
            let ty = ty.map_lengths(&mut |length| {
                if !steady.changing.contains(length) {
                    return length.clone();
                }
                let at = during.iter().position(|other| other == length);
                let Some((before, after)) = at.and_then(|at| before.get(at).zip(after.get(at)))
                else {
                    return Size::INVALID;
                };
                match after - length {
                    growth if self.solver.outlives(&growth, steady.scope) => {
                        before + growth * trips
                    }
                    _ if self.solver.outlives(after, steady.scope) => {
                        self.solver.select(&trips.min(1), after, before)
                    }
                    _ => Size::INVALID,
                }
            });
            results.push(Value { ty, is_lost: last.is_lost, ..Value::default() });
        }
        results
    }

    /// The types of a body's outputs in its first iteration, unless that cannot run.
    fn first_iteration(
        &mut self,
        graph: &'m Graph<'m>,
        mut inputs: Vec<Value>,
    ) -> Result<Option<Vec<Type>>> {
        let (scope, doubts) = (self.solver.enter(), self.doubts.len());
        inputs[0].contents = Some([Element::int(0)].into());
        let may_assume = std::mem::replace(&mut self.solver.may_assume, false);
        let outputs = self.subgraph(graph, inputs);
        self.solver.may_assume = may_assume;
        let types = outputs
            .map(|outputs| outputs.iter().map(|output| self.outside(&output.ty, scope)).collect());
        self.solver.discard(scope);
        self.forget(graph, doubts);
        match types {
            Err(error) if error.kind() == ErrorKind::Contradiction => Ok(None),
            types => types.map(Some),
        }
    }

    /// `ty` without the lengths that mean something only within one iteration.
    fn outside(&self, ty: &Type, scope: Scope) -> Type {
        ty.map_lengths(&mut |length| {
            if self.solver.outlives(length, scope) { length.clone() } else { Size::INVALID }
        })
    }

    /// The type of `item` stacked `trips` times along `axis`.
    fn stacked(
        &mut self,
        item: &Type,
        declared: &Declared<'_>,
        trips: &Size,
        axis: i64,
    ) -> Step<Type> {
        let Some(mut lengths) = item.shape().map(|shape| shape.to_vec()) else {
            return Ok(Type::Tensor(item.dtype(), None));
        };
        // With no iteration to look at, a runtime goes by the lengths that are declared.
        let declared =
            fixed_part(declared).shape().filter(|shape| shape.len() == lengths.len()).cloned();
        let is_declared = lengths.iter().all(Size::is_valid) && declared.as_ref() == item.shape();
        if !is_declared && !self.solver.assume_positive(trips) {
            lengths
                .iter_mut()
                .filter(|length| length.as_int().is_none())
                .for_each(|length| *length = Size::INVALID);
        }
        for (length, declared) in lengths.iter_mut().zip(declared.iter().flat_map(|shape| &**shape))
        {
            if !length.is_valid() {
                *length = declared.clone();
            }
        }
        lengths.insert(wrap_axis(axis, lengths.len() + 1)?, trips.clone());
        Ok(Type::Tensor(item.dtype(), Some(lengths.into())))
    }

    pub(super) fn repeat(&mut self, node: &'m Node<'m>, outputs: &mut Vec<Value>) -> Result<Step> {
        let mut given = self.input_values(node);
        given.resize_with(given.len().max(2), Value::default);
        let count = given.len() - 2;
        let graph = step!(body(node, "body", given.len(), 1 + node.outputs.len().max(count)));
        let limit = match given[0].element(0) {
            _ if !given[0].is_present() => None,
            Element::Int(limit) => Some(self.solver.positive_part_of(&limit)),
            Element::Unknown(token) => Some(step!(self.solver.positive_part(token))),
            _ => None,
        };
        let is_true = |value: &Value| value.as_size().is_some_and(|truth| truth.is(1));
        let starts = !given[1].is_present() || is_true(&given[1]);
        let is_sure_to_run =
            starts && limit.as_ref().is_none_or(|limit| self.solver.is_at_least(limit, 1));

        let (scope, doubts) = (self.solver.enter(), self.doubts.len());
        let iteration =
            self.solver.unknown_named("iteration", limit.as_ref().map(|limit| limit - 1));
        let mut inputs = given.clone();
        inputs[0] = self.scalar(ElementType::Int64, iteration, &graph.inputs[0].declared);
        inputs[1] = self.scalar(ElementType::Bool, Size::ONE, &graph.inputs[1].declared);
        let first = if graph.outputs.len() > 1 + count {
            self.first_iteration(graph, inputs.clone())?
        } else {
            None
        };
        let steady = match self.settle(scope, graph, inputs, is_sure_to_run) {
            Err(error) if error.kind() == ErrorKind::Contradiction && !is_sure_to_run => {
                self.solver.discard(scope);
                self.forget(graph, doubts);
                self.warn_of_dead_end("its body", Some(error));
                outputs.extend(given.drain(2..).map(|value| Value {
                    ty: Type::Tensor(value.dtype(), None),
                    ..Value::default()
                }));
                return Ok(Ok(()));
            }
            steady => steady?,
        };
        let trips = match limit {
            Some(limit) if starts && is_true(&steady.outputs[0]) => limit,
            limit => self.solver.unknown(limit),
        };
        if is_sure_to_run {
            self.solver.facts.assume(&dimwise_shape::Condition::AtMost(Size::ONE, trips.clone()));
        }
        *outputs = self.final_state(&steady, &given[2..], &steady.outputs[1..], &trips);
        for (at, item) in steady.outputs.iter().enumerate().skip(1 + count) {
            // The items must all have one shape, so the first iteration tells it too.
            let mut ty = self.outside(&item.ty, scope);
            if let Some(first) =
                first.as_ref().map(|first| &first[at]).filter(|first| first.shape().is_some())
            {
                ty = if ty.shape().is_some() {
                    ty.join(first, &mut |a, b| a.simpler(b).clone())
                } else {
                    first.clone()
                };
            }
            let ty = step!(self.stacked(&ty, &graph.outputs[at].declared, &trips, 0));
            outputs.push(Value { ty, is_lost: item.is_lost, ..Value::default() });
        }
        Ok(Ok(()))
    }

    pub(super) fn scan(&mut self, node: &'m Node<'m>, outputs: &mut Vec<Value>) -> Result<Step> {
        let context = self.context(node, &mut []);
        let (input_axes, output_axes) =
            (context.ints("scan_input_axes"), context.ints("scan_output_axes"));
        let axis_of = |axes: Option<&[i64]>, at: usize| {
            axes.and_then(|axes| axes.get(at).copied()).unwrap_or(0)
        };
        // In opset 8, sequence lengths come first and everything has a leading batch axis.
        let (is_batched, scanned) = (context.opset < 9, context.int_or("num_scan_inputs", 0));
        let mut inputs: Vec<_> =
            self.input_values(node).into_iter().skip(is_batched.into()).collect();
        let Some(count) = usize::try_from(scanned)
            .ok()
            .filter(|&n| n > 0)
            .and_then(|n| inputs.len().checked_sub(n))
        else {
            return Ok(Err(Stop::Contradiction(format!(
                "it cannot scan {scanned} of {} inputs",
                inputs.len()
            ))));
        };
        let graph = step!(body(node, "body", inputs.len(), node.outputs.len().max(count)));
        let (mut batch, mut trips) = (None, None);
        for (at, input) in inputs.iter_mut().enumerate() {
            if is_batched {
                *input = step!(self.unstacked(input, 0, &mut batch));
            }
            if at >= count {
                *input = step!(self.unstacked(input, axis_of(input_axes, at - count), &mut trips));
            }
        }
        let trips = trips.unwrap_or_else(|| self.solver.unknown(None));
        for (input, parameter) in inputs.iter_mut().zip(&graph.inputs) {
            let ty = step!(self.same_type(&input.ty, &fixed_part(&parameter.declared)));
            *input = self.of_type(ty, input);
        }
        // Unlike that of a `Loop`, the state keeps its shape, so one pass tells of every iteration.
        let (scope, initial) = (self.solver.enter(), inputs[..count].to_vec());
        let results = self.subgraph(graph, inputs)?;
        for (at, result) in results.iter().enumerate() {
            let ty = self.outside(&result.ty, scope);
            let ty = step!(match initial.get(at) {
                Some(state) => self.same_type(&state.ty, &ty),
                None => self.stacked(
                    &ty,
                    &graph.outputs[at].declared,
                    &trips,
                    axis_of(output_axes, at - count)
                ),
            });
            outputs.push(Value { ty, is_lost: result.is_lost, ..Value::default() });
        }
        for output in outputs.iter_mut().filter(|_| is_batched) {
            let batch = [batch.clone().unwrap_or(Size::INVALID)];
            output.ty = Type::Tensor(
                output.dtype(),
                output.shape().map(|shape| joined(&[&batch, shape])[..].into()),
            );
        }
        Ok(Ok(()))
    }

    /// Requires a tensor to have the lengths that are known of `other`, if it has that rank.
    fn same_type(&mut self, ty: &Type, other: &Type) -> Step<Type> {
        let Some((ours, theirs)) =
            ty.shape().zip(other.shape()).filter(|(a, b)| a.len() == b.len())
        else {
            return Ok(ty.clone());
        };
        let same = |(ours, theirs): (&Size, &Size)| {
            if theirs.is_valid() { self.solver.equal(ours, theirs) } else { Ok(ours.clone()) }
        };
        Ok(Type::Tensor(
            ty.dtype(),
            Some(ours.iter().zip(&**theirs).map(same).collect::<Step<_>>()?),
        ))
    }

    /// One slice of `value` along `axis`, whose length must be `length` if that is known.
    fn unstacked(&mut self, value: &Value, axis: i64, length: &mut Option<Size>) -> Step<Value> {
        let mut shape = None;
        if let Some(mut lengths) = value.shape().map(editable) {
            let own = lengths.remove(wrap_axis(axis, lengths.len())?);
            *length = Some(self.solver.equal(length.as_ref().unwrap_or(&own), &own)?);
            shape = Some(lengths[..].into());
        }
        Ok(self.of_type(Type::Tensor(value.dtype(), shape), value))
    }

    pub(super) fn map_sequence(
        &mut self,
        node: &'m Node<'m>,
        outputs: &mut Vec<Value>,
    ) -> Result<Step> {
        let mut inputs = self.input_values(node);
        let graph = step!(body(node, "body", inputs.len(), node.outputs.len()));
        let length = step!(sequence_length(inputs.first()));
        let scope = self.solver.enter();
        for input in &mut inputs {
            if let Type::Sequence(sequence) = &input.ty {
                *input = self.of_type(sequence.element.clone(), input);
                self.name_unknown_lengths(&mut input.ty);
            }
        }
        let items = self.subgraph(graph, inputs)?;
        self.solver.leave(scope);
        let listed = |item: &Value| Type::sequence(self.outside(&item.ty, scope), length.clone());
        outputs.extend(items.iter().map(|item| Value {
            ty: listed(item),
            is_lost: item.is_lost,
            ..Value::default()
        }));
        Ok(Ok(()))
    }
}

fn sequence_length(value: Option<&Value>) -> Step<Size> {
    match value.map(Value::ty) {
        Some(Type::Sequence(sequence)) => Ok(sequence.length.clone()),
        Some(Type::Unknown) => Ok(Size::INVALID),
        _ => refuse!("its first input must be a sequence"),
    }
}
