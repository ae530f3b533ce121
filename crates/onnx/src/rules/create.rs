//! Operators that make a tensor from attributes, shapes or scalars.

use std::sync::Arc;

use dimwise_shape::Size;
use dimwise_shape::rules::range_length;

use super::scalar::{self, Binary};
use super::{fraction, set_dtype};
use crate::contents::Element;
use crate::element::ElementType;
use crate::infer::{Context, Lengths, Step, editable, refuse};
use crate::proto::AttributeValue;
use crate::value::{Shape, Type};

pub fn constant(cx: &mut Context) -> Step {
    let found =
        cx.node.attributes.iter().find_map(|it| crate::infer::resolve(&it.value, cx.arguments));
    let (dtype, length, contents): (_, _, Arc<[Element]>) = match found {
        Some(AttributeValue::Tensor(tensor)) => {
            cx.outputs[0] = cx.store.value(tensor, cx.solver.new_source());
            return Ok(());
        }
        Some(AttributeValue::Int(value)) => {
            (ElementType::Int64, None, [Element::int(*value)].into())
        }
        Some(AttributeValue::Float(value)) => {
            (ElementType::Float32, None, [Element::Float((*value).into())].into())
        }
        Some(AttributeValue::Ints(values)) => (
            ElementType::Int64,
            Some(values.len()),
            values.iter().map(|&it| Element::int(it)).collect(),
        ),
        Some(AttributeValue::Floats(values)) => (
            ElementType::Float32,
            Some(values.len()),
            values.iter().map(|&it| Element::Float(it.into())).collect(),
        ),
        Some(AttributeValue::String(_)) => (ElementType::String, None, [].into()),
        Some(AttributeValue::Strings(count)) => (ElementType::String, Some(*count), [].into()),
        _ => refuse!("it has no value"),
    };
    cx.outputs[0].contents = Some(contents).filter(|_| dtype != ElementType::String);
    cx.set_type(Type::Tensor(Some(dtype), Some(length.into_iter().map(Size::from).collect())))
}

/// The lengths that the list in input `index` gives.
pub fn listed_lengths(cx: &mut Context, index: usize) -> Step<Shape> {
    let list = cx.required_list(index, "shape")?;
    Ok(list.iter().map(|element| cx.length(element)).collect::<Step<Lengths>>()?[..].into())
}

pub fn constant_of_shape(cx: &mut Context) -> Step {
    let (dtype, fill) = match cx.attribute("value") {
        Some(AttributeValue::Tensor(tensor)) if tensor.count() == Some(1) => {
            (tensor.dtype, cx.store.read(tensor).map(|contents| contents[0].clone()))
        }
        None => (Some(ElementType::Float32), Some(Element::Float(0.0))),
        _ => refuse!("its value must be a tensor of one element"),
    };
    set_dtype(cx, 0, dtype);
    let shape = listed_lengths(cx, 0)?;
    cx.set(0, shape)?;
    match (fill, cx.small_count()) {
        (Some(fill), Some(count)) => {
            cx.outputs[0].contents = Some(std::iter::repeat_n(fill, count).collect())
        }
        (Some(Element::Int(fill)), None) => {
            cx.outputs[0].extremes = Some(Arc::new([fill.clone(), fill]))
        }
        _ => {}
    }
    Ok(())
}

pub fn shape(cx: &mut Context) -> Step {
    let Ok(shape) = cx.shape(0) else { return cx.set(0, [Size::INVALID]) };
    let rank = shape.len() as i64;
    let position = |at: i64| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize;
    let (start, end) = (position(cx.int_or("start", 0)), position(cx.int_or("end", rank)));
    let lengths = &shape[start..end.max(start)];
    cx.set(0, cx.store.shape(&[lengths.len() as i64]))?;
    cx.set_contents(lengths.iter().cloned().map(Element::Int).collect::<Arc<_>>())
}

pub fn size(cx: &mut Context) -> Step {
    cx.set(0, [])?;
    let Ok(shape) = cx.shape(0) else { return Ok(()) };
    let count = cx.product(shape);
    cx.set_contents([Element::int(count)])
}

pub fn range(cx: &mut Context) -> Step {
    let [start, limit, step] = [0, 1, 2].map(|index| cx.input(index).element(0));
    let step = if cx.has(2) { step } else { Element::int(1) };
    if step.as_int() == Some(0) || matches!(step, Element::Float(0.0)) {
        refuse!("its step is 0");
    }
    let length = match (&start, &limit, &step) {
        (Element::Int(start), Element::Int(limit), Element::Int(step)) => {
            integer_range_length(cx, start, limit, step)?
        }
        (_, Element::Unknown(token), _)
            if start.as_int() == Some(0) && step.as_int() == Some(1) =>
        {
            cx.positive_part(*token)?
        }
        _ => float_range_length(cx, [&start, &limit, &step]).unwrap_or(Size::INVALID),
    };
    if let (Element::Int(start), Some(step)) = (&start, step.as_int()) {
        let last = cx.calculate(
            "last of range",
            [start, &length, &step.into()],
            |[start, length, step]| start + (length - 1) * step,
        );
        let extremes = if step > 0 { [start.clone(), last] } else { [last, start.clone()] };
        cx.outputs[0].extremes = Some(Arc::new(extremes));
    }
    cx.set(0, [length])?;
    let Some((count, dtype)) = cx.small_count().zip(cx.outputs[0].dtype()) else { return Ok(()) };
    // Whether a runtime adds up float steps or multiplies them shows only if they are not exact.
    if [&start, &step]
        .iter()
        .any(|it| it.as_size().is_none() && fraction::exact_operand(it).is_none())
    {
        return Ok(());
    }
    let mut contents = Vec::with_capacity(count);
    contents.extend((count > 0).then_some(start));
    while let Some(last) = contents.last().filter(|_| contents.len() < count) {
        contents.push(scalar::binary(cx, Binary::Add, dtype, last, &step)?);
    }
    cx.set_contents(contents)
}

fn integer_range_length(cx: &mut Context, start: &Size, limit: &Size, step: &Size) -> Step<Size> {
    if step.bounds().min == 0 {
        cx.at_most(&Size::ONE, step, || "its step is 0".into())?;
    } else if step.bounds().min < 0 && step.bounds().max >= 0 {
        return Ok(Size::INVALID);
    }
    Ok(cx.compute("range", [start, limit, step], |[start, limit, step]| {
        range_length(&start, &limit, &step)
    }))
}

fn float_range_length(cx: &mut Context, operands: [&Element; 3]) -> Option<Size> {
    if let [&Element::Float(start), &Element::Float(limit), &Element::Float(step)] = operands {
        // Runtimes differ in the precision of this division; a claim needs both to agree.
        let single = f64::from(((limit as f32 - start as f32) / step as f32).ceil());
        let double = ((limit - start) / step).ceil();
        let is_sure = single == double || cx.outputs[0].dtype() == Some(ElementType::Float64);
        return (is_sure && double.abs() < 1e18).then(|| (double.max(0.0) as i64).into());
    }
    let [start, limit, step] = operands.map(fraction::exact_operand);
    let (start, limit, step) = (start?, limit?, step?);
    if step.numerator.as_int().is_none_or(|step| step == 0)
        || ![&start, &limit].iter().all(|it| fraction::can_trust(cx, it))
    {
        return None;
    }
    let scaled = |it: &Size, by: [&Size; 2]| it * by[0] * by[1];
    Some(range_length(
        &scaled(&start.numerator, [&limit.denominator, &step.denominator]),
        &scaled(&limit.numerator, [&start.denominator, &step.denominator]),
        &scaled(&step.numerator, [&start.denominator, &limit.denominator]),
    ))
}

pub fn one_hot(cx: &mut Context) -> Step {
    let mut shape = editable(cx.shape(0)?);
    let depth = match cx.input(1).element(0) {
        float @ (Element::Float(_) | Element::Fraction(_)) => {
            scalar::cast(cx, &float, ElementType::Int64)
        }
        other => other,
    };
    let depth = if depth == Element::UNKNOWN { Size::INVALID } else { cx.length(&depth)? };
    shape.insert(cx.axis(-1, shape.len() + 1)?, depth);
    cx.set(0, shape)
}

pub fn eye_like(cx: &mut Context) -> Step {
    let shape = cx.shape_of_rank(0, 2)?;
    cx.set(0, shape)
}

pub fn shape_attribute(cx: &mut Context) -> Step {
    let Some(dims) = cx.ints("shape") else { refuse!("its shape is missing") };
    cx.set(0, cx.store.shape(dims))
}

pub fn multinomial(cx: &mut Context) -> Step {
    let [batch, _] = cx.lengths(0)?;
    cx.set(0, [batch, cx.int_or("sample_size", 1).into()])
}
