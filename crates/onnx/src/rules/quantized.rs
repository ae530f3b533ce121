//! Operators on quantised or packed tensors that no float operator's rule covers.

use dimwise_shape::Size;
use dimwise_shape::rules::wrap_axis;

use super::elementwise;
use super::layout::joined_shape;
use crate::element::ElementType;
use crate::infer::{Context, Step, editable, joined, refuse, with_length};
use crate::value::Value;

pub fn dynamic_quantize(cx: &mut Context) -> Step {
    cx.set(1, cx.store.shape(&[]))?;
    cx.set(2, cx.store.shape(&[]))?;
    cx.set(0, cx.shape(0)?)
}

/// Broadcasts the inputs at `operands`; the others are scales and zero points.
pub fn broadcast(cx: &mut Context, operands: &[usize]) -> Step {
    let inputs: Vec<_> = operands.iter().map(|&index| cx.input(index)).collect();
    elementwise::broadcast(cx, inputs.into_iter())
}

pub fn concat(cx: &mut Context) -> Step {
    let tensors: Vec<_> =
        (2..cx.node.inputs.len()).step_by(3).map(|index| cx.input(index)).collect();
    let axis = cx.int_or("axis", 0);
    let (lengths, _) = joined_shape(cx, tensors.iter().copied().map(Value::shape), axis)?;
    cx.set(0, lengths)
}

/// A product with a packed matrix whose lengths are the attributes `K` and `N`.
pub fn packed_matmul(cx: &mut Context) -> Step {
    let (shape, mut inner, mut columns) =
        (cx.shape_from_rank(0, 1)?, cx.positive("K")?, cx.positive("N")?);
    if cx.int("transB") == Some(0) {
        std::mem::swap(&mut inner, &mut columns);
    }
    cx.equal(&shape[shape.len() - 1], &inner)?;
    cx.set(0, with_length(shape, shape.len() - 1, columns))
}

pub fn gather_blocks(cx: &mut Context) -> Step {
    let (mut data, indices) = (editable(cx.shape(0)?), cx.shape(1)?);
    let axis = wrap_axis(cx.int_or("gather_axis", 0), data.len())?;
    // Narrow codes that are stored as bytes lie side by side along the last axis.
    if let (Some(ElementType::UInt8), Some(last)) = (cx.input(0).dtype(), data.last_mut()) {
        *last = &*last * Size::from(8).floor_div(cx.int_or("bits", 4));
    }
    cx.set(0, joined(&[&data[..axis], indices, &data[axis + 1..]]))
}

pub fn pack(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let axis = cx.axis(-1, shape.len())?;
    let combinations = |radix: i64, group: i64| {
        u64::try_from(radix).ok()?.checked_pow(group.try_into().ok()?)?.checked_next_power_of_two()
    };
    let (group, bits) = match (cx.int("bits"), cx.int("radix").zip(cx.int("group_size"))) {
        (Some(bits), _) => (1, bits),
        (None, Some((radix, group))) if let Some(all) = combinations(radix, group) => {
            (group, all.trailing_zeros().into())
        }
        _ => refuse!("it needs bits, or a radix and a group_size"),
    };
    let word = cx.outputs[0].dtype().map_or(0, |dtype| i64::from(dtype.bits()));
    cx.set(0, with_length(shape, axis, (shape[axis].ceil_div(group) * bits).ceil_div(word)))
}

pub fn unpack(cx: &mut Context) -> Step {
    let (shape, count) = (cx.shape(0)?, cx.scalar_length(1)?);
    cx.set(0, with_length(shape, cx.axis(-1, shape.len())?, count))
}
