//! Sequences and optionals.

use std::sync::Arc;

use dimwise_shape::Size;
use dimwise_shape::rules::wrap_axis;

use super::layout::joined_shape;
use crate::contents::Element;
use crate::element::ElementType;
use crate::infer::{Context, Step, Stop, editable, refuse, with_length};
use crate::proto::AttributeValue;
use crate::value::{Sequence, Type};

/// The items of a longer sequence are not told apart.
const MAX_ITEMS: usize = 256;

fn input<'v>(cx: &Context<'v, '_>) -> Step<&'v Sequence> {
    match &cx.input(0).ty {
        Type::Sequence(sequence) => Ok(sequence),
        Type::Tensor(Some(_), _) | Type::Map(..) => refuse!("its first input must be a sequence"),
        _ => Err(Stop::Unknown("the type of its sequence is unknown")),
    }
}

fn set_items(cx: &mut Context, items: Vec<Type>, dtype: Option<ElementType>) -> Step {
    let element = items.iter().cloned().reduce(|common, item| common.common(&item));
    let (element, length) = (element.unwrap_or(Type::Tensor(dtype, None)), items.len().into());
    let items = Some(items)
        .filter(|items| items.len() <= MAX_ITEMS && items.iter().all(|it| it.depth() == 0));
    cx.set_type(Type::Sequence(Arc::new(Sequence { element, length, items })))
}

/// The position that input `index` names among `count` items, if it is fixed; it may be `most`.
fn position(cx: &Context, index: usize, count: usize, most: i64) -> Step<Option<usize>> {
    let stated = if cx.has(index) { cx.input(index).element(0).as_int() } else { Some(most) };
    match stated.map(|at| if at < 0 { at + count as i64 } else { at }) {
        Some(at) if !(0..=most).contains(&at) => {
            refuse!("its position is out of range for {count} items")
        }
        at => Ok(at.map(|at| at as usize)),
    }
}

pub fn empty(cx: &mut Context) -> Step {
    set_items(
        cx,
        Vec::new(),
        ElementType::from_code(cx.int_or("dtype", ElementType::Float32 as i64)),
    )
}

pub fn construct(cx: &mut Context) -> Step {
    set_items(cx, cx.inputs().map(|item| item.ty.clone()).collect(), None)
}

pub fn insert(cx: &mut Context) -> Step {
    let (sequence, item) = (input(cx)?, &cx.input(1).ty);
    if let Some(mut items) = sequence.items.clone()
        && let Some(at) = position(cx, 2, items.len(), items.len() as i64)?
    {
        items.insert(at, item.clone());
        return set_items(cx, items, None);
    }
    let element = if sequence.length.is(0) { item.clone() } else { sequence.element.common(item) };
    cx.set_type(Type::sequence(element, &sequence.length + 1))
}

pub fn erase(cx: &mut Context) -> Step {
    let sequence = input(cx)?;
    if let Some(mut items) = sequence.items.clone()
        && let Some(at) = position(cx, 1, items.len(), items.len() as i64 - 1)?
    {
        items.remove(at);
        return set_items(cx, items, sequence.element.dtype());
    }
    let length = cx.nonnegative(&sequence.length - 1)?;
    cx.set_type(Type::sequence(sequence.element.clone(), length))
}

pub fn at(cx: &mut Context) -> Step {
    let sequence = input(cx)?;
    let item = match &sequence.items {
        Some(items) => position(cx, 1, items.len(), items.len() as i64 - 1)?.map(|at| &items[at]),
        None => None,
    };
    cx.set_type(item.unwrap_or(&sequence.element).clone())
}

/// The number of items: the same symbol wherever an unknown one is asked for.
fn item_count(cx: &mut Context, sequence: &Sequence) -> Step<Size> {
    if sequence.length.is_valid() {
        return Ok(sequence.length.clone());
    }
    let source = i64::from(cx.input(0).source).into();
    cx.remember_one("items", &[source], |solver| Ok(solver.unknown(None)))
}

pub fn length(cx: &mut Context) -> Step {
    cx.set(0, [])?;
    let Ok(sequence) = input(cx) else { return Ok(()) };
    let count = item_count(cx, sequence)?;
    cx.set_contents([Element::int(count)])
}

pub fn split(cx: &mut Context) -> Step {
    let dtype = cx.input(0).dtype();
    cx.set_type(Type::sequence(Type::Tensor(dtype, None), Size::INVALID))?;
    let shape = cx.shape(0)?;
    let axis = cx.axis(0, shape.len())?;
    let (total, part) =
        (&shape[axis], |length| Type::Tensor(dtype, Some(with_length(shape, axis, length))));
    if !cx.has(1) {
        let mut lengths = editable(&with_length(shape, axis, Size::ONE));
        if cx.int("keepdims") == Some(0) {
            lengths.remove(axis);
        }
        return cx.set_type(Type::sequence(
            Type::Tensor(dtype, Some(lengths[..].into())),
            total.clone(),
        ));
    }
    match (cx.input(1).shape(), cx.input(1).as_size(), cx.list(1, "")) {
        (Some([]), Some(most), _) => {
            cx.at_most(&Size::ONE, most, || "its parts have length 0".into())?;
            let count = cx.facts.compute([total, most], |[total, most]| total.ceil_div(most));
            if let Some(count @ 1..) = count.as_int().filter(|&count| count <= MAX_ITEMS as i64) {
                let last = total - most * (count - 1);
                return set_items(
                    cx,
                    (1..count).map(|_| most.clone()).chain([last]).map(part).collect(),
                    dtype,
                );
            }
            let is_even = cx.is_equal(&total.modulo(most), &Size::ZERO) == Some(true);
            cx.set_type(Type::sequence(
                part(if is_even { most.clone() } else { Size::INVALID }),
                count,
            ))
        }
        (Some([_]), _, Ok(Some(listed))) => {
            let lengths =
                listed.iter().map(|element| cx.length(element)).collect::<Step<Vec<_>>>()?;
            cx.equal(total, &lengths.iter().sum())?;
            set_items(cx, lengths.into_iter().map(part).collect(), dtype)
        }
        (Some([count]), ..) => cx.set_type(Type::sequence(part(Size::INVALID), count.clone())),
        _ => cx.set_type(Type::sequence(part(Size::INVALID), Size::INVALID)),
    }
}

pub fn concat(cx: &mut Context) -> Step {
    let (sequence, axis) = (input(cx)?, cx.int_or("axis", 0));
    if let Some(items) = sequence.items.as_ref().filter(|_| !cx.flag("new_axis")) {
        let (lengths, _) =
            joined_shape(cx, items.iter().map(|item| item.shape().map(|shape| &**shape)), axis)?;
        return cx.set(0, lengths);
    }
    let shape =
        sequence.element.shape().ok_or(Stop::Unknown("the rank of its items is unknown"))?;
    let (mut lengths, count) = (editable(shape), item_count(cx, sequence)?);
    if cx.flag("new_axis") {
        lengths.insert(wrap_axis(axis, shape.len() + 1)?, count);
    } else {
        let axis = wrap_axis(axis, shape.len())?;
        lengths[axis] = count * &shape[axis];
    }
    cx.set(0, lengths)
}

pub fn optional(cx: &mut Context) -> Step {
    let inner = match cx.attribute("type") {
        _ if cx.has(0) => cx.input(0).ty.clone(),
        Some(AttributeValue::Type(declared)) => crate::infer::fixed_part(declared),
        _ => refuse!("it has neither an input nor a type"),
    };
    cx.set_type(Type::Optional(inner.into(), Some(cx.has(0))))
}

pub fn has_element(cx: &mut Context) -> Step {
    cx.set(0, [])?;
    let is_there = match cx.input(0).ty {
        _ if !cx.has(0) => Some(false),
        Type::Optional(_, is_there) => is_there,
        Type::Unknown => None,
        _ => Some(true),
    };
    is_there.map_or(Ok(()), |is_there| cx.set_contents([Element::int(i64::from(is_there))]))
}

pub fn get_element(cx: &mut Context) -> Step {
    match &cx.input(0).ty {
        Type::Optional(inner, _) => cx.set_type(Type::clone(inner)),
        other => cx.set_type(other.clone()),
    }
}
