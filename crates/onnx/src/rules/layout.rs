//! Operators that move, join, repeat or pad axes.

use dimwise_shape::Size;

use super::create::listed_lengths;
use super::{
    broadcast_strides, common_dtype, counts, follows_elements, picked, positions, strides,
};
use crate::contents::Element;
use crate::infer::{Context, Ints, Lengths, Solver, Step, Stop, distinct_axes, editable, refuse};
use crate::value::{Shape, Value};

pub fn transpose(cx: &mut Context) -> Step {
    let (shape, order) = match cx.ints("perm") {
        Some(order) => (cx.shape_of_rank(0, order.len())?, distinct_axes(order, order.len())?),
        None => (cx.shape(0)?.clone(), (0..cx.shape(0)?.len()).rev().collect()),
    };
    cx.set(0, order.iter().map(|&axis| shape[axis].clone()).collect::<Shape>())?;
    cx.outputs[0].extremes = cx.input(0).extremes.clone();
    if !follows_elements(cx) {
        return Ok(());
    }
    let (before, steps) = (counts(&shape), strides(&counts(&shape)));
    let (counts, strides): (Vec<_>, Vec<_>) =
        order.iter().map(|&axis| (before[axis], steps[axis])).unzip();
    cx.set_contents(picked(cx, positions(&counts, &strides, 0)))
}

/// The shape of tensors joined along `axis`, and its position. `None` is a shape of unknown rank.
pub fn joined_shape<'s>(
    solver: &mut Solver,
    shapes: impl Iterator<Item = Option<&'s [Size]>> + Clone,
    axis: i64,
) -> Step<(Lengths, usize)> {
    let first = shapes
        .clone()
        .flatten()
        .next()
        .ok_or(Stop::Unknown("the rank of its inputs is unknown"))?;
    let (mut lengths, axis) =
        (editable(first), dimwise_shape::rules::wrap_axis(axis, first.len())?);
    lengths[axis] = Size::ZERO;
    for shape in shapes {
        let Some(shape) = shape else {
            lengths[axis] = Size::INVALID;
            continue;
        };
        if shape.len() != first.len() {
            refuse!("the ranks {} and {} differ", first.len(), shape.len());
        }
        for (at, (ours, theirs)) in lengths.iter_mut().zip(shape).enumerate() {
            if at == axis {
                *ours = solver.calculate("add", [ours, theirs], |[a, b]| a + b);
            } else if !ours.is_valid() {
                *ours = theirs.clone();
            } else if ours != theirs && theirs.is_valid() {
                *ours = solver.equal(ours, theirs)?;
            }
        }
    }
    Ok((lengths, axis))
}

pub fn concat(cx: &mut Context) -> Step {
    common_dtype(cx, 0)?;
    let Some(axis) = cx.int("axis") else { refuse!("its axis is missing") };
    let inputs = cx.inputs();
    let (lengths, axis) = joined_shape(cx, inputs.clone().map(Value::shape), axis)?;
    let rows = crate::value::count(&lengths[..axis]);
    cx.set(0, lengths)?;
    let Some((count, rows)) = cx.small_count().zip(rows) else { return Ok(()) };
    let mut contents = Vec::with_capacity(count);
    for row in 0..rows.min(count) {
        for input in inputs.clone() {
            let Some(width) = input.count().map(|count| count / rows) else { return Ok(()) };
            contents.extend((row * width..(row + 1) * width).map(|at| input.element(at)));
        }
    }
    cx.set_contents(contents)
}

pub fn expand(cx: &mut Context) -> Step {
    let (shape, target) = (cx.shape(0)?, listed_lengths(cx, 1)?);
    let expanded = cx.broadcast(shape.clone(), &target)?;
    cx.set(0, &expanded)?;
    if expanded.ends_with(shape)
        && expanded[..expanded.len() - shape.len()].iter().all(|length| length.is(1))
    {
        cx.pass_elements();
        return Ok(());
    }
    cx.outputs[0].extremes = cx.input(0).extremes.clone();
    if !follows_elements(cx) {
        return Ok(());
    }
    cx.set_contents(picked(
        cx,
        positions(&counts(&expanded), &broadcast_strides(shape, expanded.len()), 0),
    ))
}

pub fn tile(cx: &mut Context) -> Step {
    let repeats = match (listed_lengths(cx, 1), cx.shape(0)) {
        (Err(Stop::Unknown(_)), Ok(shape)) => return cx.set(0, vec![Size::INVALID; shape.len()]),
        (repeats, _) => repeats?,
    };
    let shape = cx.shape_of_rank(0, repeats.len())?;
    let lengths: Lengths = shape
        .iter()
        .zip(&*repeats)
        .map(|(length, times)| cx.calculate("multiply", [length, times], |[a, b]| a * b))
        .collect();
    cx.set(0, lengths)?;
    cx.outputs[0].extremes = cx.input(0).extremes.clone();
    if !follows_elements(cx) {
        return Ok(());
    }
    // Each axis is read as two: the repeat, which stays in place, and the axis itself.
    let view: Vec<_> =
        counts(&repeats).into_iter().zip(counts(&shape)).flat_map(<[usize; 2]>::from).collect();
    let strides: Vec<_> =
        strides(&counts(&shape)).into_iter().flat_map(|stride| [0, stride]).collect();
    cx.set_contents(picked(cx, positions(&view, &strides, 0)))
}

pub fn pad(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let Ok(axes) = cx.fixed_list(3, "") else { return cx.set(0, vec![Size::INVALID; shape.len()]) };
    let axes = distinct_axes(
        &axes.unwrap_or_else(|| (0..shape.len() as i64).collect::<Ints>()),
        shape.len(),
    )?;
    let pads = match cx.required_list(1, "pads") {
        Err(Stop::Unknown(_)) => std::iter::repeat_n(Element::UNKNOWN, 2 * axes.len()).collect(),
        pads => pads?,
    };
    if pads.len() != 2 * axes.len() {
        refuse!("it needs {} pads, not {}", 2 * axes.len(), pads.len());
    }
    let mut lengths = editable(shape);
    for (at, &axis) in axes.iter().enumerate() {
        lengths[axis] = match (pads[at].as_size(), pads[axes.len() + at].as_size()) {
            (Some(before), Some(after)) if before.is(0) && after.is(0) => continue,
            (Some(before), Some(after)) => {
                let padded = cx.calculate(
                    "pad",
                    [&shape[axis], before, after],
                    |[length, before, after]| length + before + after,
                );
                cx.nonnegative(padded)?
            }
            _ => Size::INVALID,
        };
    }
    cx.set(0, lengths)?;
    // Exporters pad the list of pads for another `Pad` this way.
    let is_constant = cx.text("mode").is_none_or(|mode| mode == "constant") && cx.opset >= 11;
    let fill = if cx.has(2) { cx.input(2).element(0) } else { Element::int(0) };
    let is_integer = cx.outputs[0].dtype().is_some_and(|dtype| dtype.integer_range().is_some());
    let (Some(count), Some(old), [_], [before, _], true) = (
        cx.small_count(),
        cx.input(0).contents(),
        &shape[..],
        &pads[..],
        is_constant && is_integer,
    ) else {
        return Ok(());
    };
    let Some(before) = before.as_int() else { return Ok(()) };
    let element = |at: i64| {
        at.checked_sub(before)
            .and_then(|at| old.get(usize::try_from(at).ok()?))
            .unwrap_or(&fill)
            .clone()
    };
    cx.set_contents((0..count as i64).map(element).collect::<Vec<_>>())
}

pub fn triangle(cx: &mut Context) -> Step {
    let shape = cx.shape_from_rank(0, 2)?;
    cx.set(0, shape)?;
    let diagonal = if cx.has(1) { cx.input(1).element(0).as_int() } else { Some(0) };
    let (Some(contents), Some(diagonal), [.., rows, columns]) =
        (cx.small_count().and(cx.input(0).contents()), diagonal, &counts(shape)[..])
    else {
        return Ok(());
    };
    let is_float = cx.input(0).dtype().is_some_and(|dtype| dtype.precision().is_some());
    let (zero, is_upper) =
        (if is_float { Element::Float(0.0) } else { Element::int(0) }, cx.int_or("upper", 1) != 0);
    let kept = contents.iter().enumerate().map(|(at, element)| {
        let offset = (at % columns) as i64 - (at / columns % rows) as i64;
        if offset == diagonal || (offset > diagonal) == is_upper { element } else { &zero }.clone()
    });
    cx.set_contents(kept.collect::<Vec<_>>())
}

pub fn center_crop_pad(cx: &mut Context) -> Step {
    let mut lengths = editable(cx.shape(0)?);
    let all: Ints = (0..lengths.len() as i64).collect();
    let axes = distinct_axes(cx.ints("axes").unwrap_or(&all), lengths.len())?;
    let target = match listed_lengths(cx, 1) {
        Err(Stop::Unknown(_)) => vec![Size::INVALID; axes.len()].into(),
        target => target?,
    };
    if target.len() != axes.len() {
        refuse!("it needs {} lengths, not {}", axes.len(), target.len());
    }
    axes.iter().zip(&*target).for_each(|(&axis, length)| lengths[axis] = length.clone());
    cx.set(0, lengths)
}

pub fn depth_to_space(cx: &mut Context) -> Step {
    let ([batch, channels, height, width], block) = (cx.lengths(0)?, cx.positive("blocksize")?);
    let channels = cx.divide(&channels, &(&block * &block))?;
    cx.set(0, [batch, channels, height * &block, width * &block])
}

pub fn space_to_depth(cx: &mut Context) -> Step {
    let ([batch, channels, height, width], block) = (cx.lengths(0)?, cx.positive("blocksize")?);
    let (height, width) = (cx.divide(&height, &block)?, cx.divide(&width, &block)?);
    cx.set(0, [batch, channels * &block * &block, height, width])
}
