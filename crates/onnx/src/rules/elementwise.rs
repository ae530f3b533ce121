//! Operators that work on each element by itself.

use std::sync::Arc;

use super::scalar::{self, Binary, Unary};
use super::{broadcast_strides, common_dtype, counts, positions};
use crate::contents::Element;
use crate::element::ElementType;
use crate::infer::{Context, Elements, Step, Stop, refuse, shape_of};
use crate::value::{Shape, Type, Value};

pub fn identity(cx: &mut Context) -> Step {
    cx.outputs[0] = cx.input(0).clone();
    Ok(())
}

/// Every output has the first input's shape.
pub fn same_shape(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    (0..cx.outputs.len()).try_for_each(|at| cx.set(at, shape))
}

pub fn along_axis(cx: &mut Context) -> Step {
    if cx.int("axis").is_some() {
        cx.axis(0, cx.shape(0)?.len())?;
    }
    same_shape(cx)
}

pub fn equal_shapes(cx: &mut Context) -> Step {
    let a = cx.shape(0)?;
    let b = cx.shape_of_rank(1, a.len())?;
    let shape = a.iter().zip(&*b).map(|(a, b)| cx.equal(a, b)).collect::<Step<Shape>>()?;
    cx.set(0, shape)
}

/// Gives the output the first input's shape, and its elements one by one through `change`.
fn map(cx: &mut Context, mut change: impl FnMut(&mut Context, &Element) -> Element) -> Step {
    same_shape(cx)?;
    let Some(contents) = cx.input(0).contents().filter(|_| cx.small_count().is_some()) else {
        return Ok(());
    };
    let contents: Arc<[Element]> = contents.iter().map(|element| change(cx, element)).collect();
    cx.set_contents(contents)
}

pub fn unary(cx: &mut Context, op: Unary) -> Step {
    let dtype = cx.input(0).dtype();
    map(cx, |cx, element| {
        dtype.map_or(Element::UNKNOWN, |dtype| scalar::unary(cx, op, dtype, element))
    })
}

pub fn cast(cx: &mut Context) -> Step {
    let (input, Some(to)) = (cx.input(0), cx.outputs[0].dtype()) else { return same_shape(cx) };
    let ranges = input.dtype().and_then(ElementType::integer_range).zip(to.integer_range());
    let is_widening = ranges.is_some_and(|(from, to)| to.0 <= from.0 && from.1 <= to.1);
    if input.dtype() == Some(to) || is_widening && input.dtype() != Some(ElementType::UInt64) {
        same_shape(cx)?;
        cx.pass_elements();
        return Ok(());
    }
    map(cx, |cx, element| scalar::cast(cx, element, to))
}

pub fn clip(cx: &mut Context) -> Step {
    let Some(dtype) = cx.input(0).dtype().filter(|_| cx.opset >= 11) else { return same_shape(cx) };
    map(cx, |cx, element| {
        let limits = [(cx.input(1), Binary::Max), (cx.input(2), Binary::Min)];
        limits.into_iter().filter(|(limit, _)| limit.is_present()).fold(
            element.clone(),
            |element, (limit, op)| {
                scalar::binary(cx, op, dtype, &element, &limit.element(0))
                    .unwrap_or(Element::UNKNOWN)
            },
        )
    })
}

/// Gives the output the broadcast shape of `inputs`.
pub fn broadcast<'v>(cx: &mut Context, mut inputs: impl Iterator<Item = &'v Value>) -> Step {
    let first = inputs.next().ok_or_else(|| Stop::Contradiction("it has no input".into()))?;
    let mut shape = shape_of(first)?.clone();
    for input in inputs {
        shape = cx.broadcast(shape, shape_of(input)?)?;
    }
    cx.set(0, shape)
}

/// The elements of `input`, broadcast to the shape of the small first output.
fn spread(cx: &Context, input: &Value) -> Elements {
    let (from, to) = (input.shape().unwrap_or(&[]), cx.outputs[0].shape().unwrap_or(&[]));
    match (&input.contents, cx.small_count()) {
        (Some(contents), Some(count)) if contents.len() == count => {
            contents.iter().cloned().collect()
        }
        _ => positions(&counts(to), &broadcast_strides(from, to.len()), 0)
            .map(|at| input.element(at))
            .collect(),
    }
}

pub fn variadic(cx: &mut Context, op: Option<Binary>) -> Step {
    let dtype = if op == Some(Binary::Pow) { cx.input(0).dtype() } else { common_dtype(cx, 0)? };
    if cx.outputs[0].dtype().is_none() {
        cx.outputs[0].ty = Type::Tensor(dtype, None);
    }
    broadcast(cx, cx.inputs())?;
    let Some((op, dtype)) = op.zip(dtype) else { return Ok(()) };
    if !cx.inputs().all(|input| input.contents.is_some()) || cx.small_count().is_none() {
        return Ok(());
    }
    let mut results = spread(cx, cx.input(0));
    for input in cx.inputs().skip(1) {
        for (result, operand) in results.iter_mut().zip(&spread(cx, input)) {
            *result = scalar::binary(cx, op, dtype, result, operand)?;
        }
    }
    cx.set_contents(&results[..])
}

pub fn binary(cx: &mut Context, op: Binary) -> Step {
    if cx.node.inputs.len() != 2 || !cx.has(0) || !cx.has(1) {
        refuse!("it must have two inputs");
    }
    // Before opset 7, the second input was broadcast to the first.
    if cx.opset < 7 && cx.flag("broadcast") {
        return same_shape(cx);
    }
    variadic(cx, Some(op))?;
    let (a, b) = (cx.input(0), cx.input(1));
    let shifted = match (op, &a.extremes, &b.extremes) {
        (Binary::Add, Some(extremes), _) => b.as_size().map(|by| (extremes, by.clone())),
        (Binary::Add, _, Some(extremes)) => a.as_size().map(|by| (extremes, by.clone())),
        (Binary::Sub, Some(extremes), _) => b.as_size().map(|by| (extremes, -by)),
        _ => None,
    };
    cx.outputs[0].extremes =
        shifted.map(|(extremes, by)| Arc::new(extremes.each_ref().map(|extreme| extreme + &by)));
    Ok(())
}

pub fn select(cx: &mut Context) -> Step {
    common_dtype(cx, 1)?;
    cx.shape(2)?;
    broadcast(cx, cx.inputs())?;
    if cx.input(0).contents.is_none() || cx.small_count().is_none() {
        return Ok(());
    }
    let [truths, yes, no] = [0, 1, 2].map(|index| spread(cx, cx.input(index)));
    let pick =
        |((truth, yes), no): ((&Element, &Element), &Element)| match (truth.as_size(), yes, no) {
            (Some(truth), ..) if truth.is(1) => yes.clone(),
            (Some(truth), ..) if truth.is(0) => no.clone(),
            _ if yes == no => no.clone(),
            (Some(truth), Element::Int(yes), Element::Int(no)) => {
                Element::int(cx.select(truth, yes, no))
            }
            _ => Element::UNKNOWN,
        };
    let contents: Arc<[Element]> = truths.iter().zip(&yes).zip(&no).map(pick).collect();
    cx.set_contents(contents)
}
