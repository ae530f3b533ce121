//! Operators that combine the elements along axes.

use dimwise_shape::Size;

use super::elementwise::same_shape;
use super::scalar::{self, Binary};
use crate::infer::{Context, Lengths, Step, Stop};

/// Gives the output the input's shape without `axes`; an empty list means all of them.
fn reduce_axes(cx: &mut Context, axes: &[i64]) -> Step {
    let keeps_axes = cx.int_or("keepdims", 1) != 0;
    if axes.is_empty() && !keeps_axes {
        return cx.set(0, []);
    }
    let shape = cx.shape(0)?;
    let mut is_reduced = u64::MAX * u64::from(axes.is_empty());
    for &axis in axes {
        is_reduced |= 1 << dimwise_shape::rules::wrap_axis(axis, shape.len())?;
    }
    let length = |(axis, length): (usize, &Size)| match is_reduced >> axis & 1 {
        0 => Some(length.clone()),
        _ => keeps_axes.then_some(Size::ONE),
    };
    cx.set(0, shape.iter().enumerate().filter_map(length).collect::<Lengths>())
}

pub fn by_attribute(cx: &mut Context) -> Step {
    reduce_axes(cx, cx.ints("axes").unwrap_or(&[]))
}

/// `op` combines two integers, for the reductions that shapes are computed with.
pub fn reduce(cx: &mut Context, op: Option<Binary>) -> Step {
    let axes = match cx.fixed_list(1, "axes") {
        Ok(axes) => axes.unwrap_or_default(),
        Err(stop) => return unknown_axes(cx, stop),
    };
    if axes.is_empty() && cx.flag("noop_with_empty_axes") {
        return same_shape(cx);
    }
    reduce_axes(cx, &axes)?;
    let input = cx.input(0);
    let (Some(op), Some(dtype), Some(contents), Some(1)) =
        (op, input.dtype(), input.contents(), cx.small_count())
    else {
        return Ok(());
    };
    match contents.split_first() {
        // The order in which floats are summed is up to the runtime.
        Some((first, others)) if dtype.precision().is_none() => {
            let result = others
                .iter()
                .try_fold(first.clone(), |all, next| scalar::binary(cx, op, dtype, &all, next))?;
            cx.set_contents([result])
        }
        None if op == Binary::Mul && dtype.precision().is_none() => {
            cx.set_contents([crate::contents::Element::int(1)])
        }
        _ => Ok(()),
    }
}

fn unknown_axes(cx: &mut Context, stop: Stop) -> Step {
    let shape = cx.shape(0)?;
    if cx.int_or("keepdims", 1) != 0 {
        let lengths: Lengths = shape
            .iter()
            .map(|length| if length.is(1) { Size::ONE } else { cx.unknown(Some(length.max(1))) })
            .collect();
        return cx.set(0, lengths);
    }
    // With several axes, one might be named twice.
    match (cx.input(1).count(), shape.len()) {
        (Some(1), rank @ 1..) => cx.set(0, vec![Size::INVALID; rank - 1]),
        _ => Err(stop),
    }
}

pub fn arg_extreme(cx: &mut Context) -> Step {
    reduce_axes(cx, &[cx.int_or("axis", 0)])
}

pub fn cumulative_sum(cx: &mut Context) -> Step {
    same_shape(cx)?;
    let input = cx.input(0);
    let is_plain = cx.shape(0)?.len() == 1
        && !cx.flag("exclusive")
        && !cx.flag("reverse")
        && cx.small_count().is_some();
    let dtype = input.dtype().filter(|dtype| is_plain && dtype.precision().is_none());
    let Some((dtype, mut sums)) = dtype.zip(input.contents().map(<[_]>::to_vec)) else {
        return Ok(());
    };
    for at in 1..sums.len() {
        sums[at] = scalar::binary(cx, Binary::Add, dtype, &sums[at - 1], &sums[at])?;
    }
    cx.set_contents(sums)
}
