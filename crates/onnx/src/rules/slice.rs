//! Operators that cut a tensor along its axes.

use dimwise_shape::{Requirements, Size, rules};
use smallvec::SmallVec;

use super::{counts, follows_elements, picked, positions, strides};
use crate::contents::Element;
use crate::infer::{Context, Lengths, Solver, Step, distinct_axes, editable, refuse, with_length};

/// An end that runtimes read as "to the last element", whatever the length.
fn is_open_end(end: &Size) -> bool {
    end.is(i64::MAX) || end.is(i32::MAX.into())
}

/// The first position and the number of positions. The number is invalid if it is unknown.
fn span(solver: &mut Solver, length: &Size, [start, end, step]: [&Size; 3]) -> Step<[Size; 2]> {
    let is_open = is_open_end(end);
    let is_forward = step.bounds().min >= 0;
    if start.is(0) && is_open && step.is(1) {
        return Ok([Size::ZERO, length.clone()]);
    }
    // Going backwards to an open end, runtimes take everything and the specification nothing.
    if !is_forward && (is_open || step.bounds().max > 0) {
        return Ok([Size::INVALID, Size::INVALID]);
    }
    let mut needs = Requirements::default();
    let mut span = |[length, start, end, step]: [Size; 4]| {
        // Unlike in Python, a start before the first element is moved to it.
        let start = match start.as_int() {
            _ if is_forward || start.is(-1) || start.bounds().min >= 0 => start,
            Some(start) if start < -(1 << 62) => Size::ZERO,
            _ => (&start + &length * (-&start).min(1).max(0)).max(0),
        };
        let span =
            rules::slice(&length, Some(&start), Some(&end).filter(|_| !is_open), &step, &mut needs);
        span.map_or([Size::INVALID, Size::INVALID], |span| [span.start, span.length])
    };
    if step.is(0) {
        refuse!("its step is 0");
    }
    let operands = [length, start, end, step].map(Size::clone);
    if operands.iter().all(|operand| operand.as_int().is_some()) {
        return Ok(span(operands));
    }
    let count = solver.remember_one("slice", &operands, |solver| {
        Ok(solver.facts.compute(operands.each_ref(), |operands| span(operands)[1].clone()))
    })?;
    Ok([Size::INVALID, count])
}

pub fn slice(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let lists = (
        cx.required_list(1, "starts"),
        cx.required_list(2, "ends"),
        cx.fixed_list(3, "axes"),
        cx.list(4, ""),
    );
    let (Ok(starts), Ok(ends), Ok(axes), Ok(steps)) = lists else {
        let cut = cx
            .fixed_list(3, "axes")
            .ok()
            .flatten()
            .map(|axes| distinct_axes(&axes, shape.len()))
            .transpose()?;
        let is_kept = |axis| cut.as_ref().is_some_and(|cut| !cut.contains(&axis));
        let length = |(axis, length): (usize, &Size)| {
            if is_kept(axis) { length.clone() } else { cx.unknown(Some(length.clone())) }
        };
        let lengths: Lengths = shape.iter().enumerate().map(length).collect();
        return cx.set(0, lengths);
    };
    let axes =
        distinct_axes(&axes.unwrap_or_else(|| (0..starts.len() as i64).collect()), shape.len())?;
    let steps = steps.unwrap_or_else(|| axes.iter().map(|_| Element::int(1)).collect());
    if [starts.len(), ends.len(), steps.len()] != [axes.len(); 3] {
        refuse!("its starts, ends, axes and steps must be equally many");
    }
    let (mut lengths, mut moves) = (editable(shape), SmallVec::<[_; 4]>::new());
    for (at, &axis) in axes.iter().enumerate() {
        let (length, bounds) = (&shape[axis], [&starts[at], &ends[at], &steps[at]]);
        let [first, count] = match bounds.map(Element::as_size) {
            [Some(start), Some(end), Some(step)] => span(cx, length, [start, end, step])?,
            _ => [Size::INVALID, Size::INVALID],
        };
        moves.push(first.as_int().zip(steps[at].as_int()).map(|(first, step)| (axis, first, step)));
        lengths[axis] = if count.is_valid() {
            count
        } else {
            let operands: Lengths =
                bounds.into_iter().flat_map(Element::key).chain([length.clone()]).collect();
            cx.remember_one("unknown slice", &operands, |solver| {
                Ok(solver.unknown(Some(length.clone())))
            })?
        };
    }
    let is_whole = lengths[..] == shape[..] && steps.iter().all(|step| step.as_int() == Some(1));
    if is_whole {
        cx.set(0, shape)?;
        cx.pass_elements();
        return Ok(());
    }
    let counts_after = counts(&lengths);
    cx.set(0, lengths)?;
    if !follows_elements(cx) || moves.contains(&None) {
        return Ok(());
    }
    let (mut strides, mut offset) = (strides(&counts(shape)), 0i64);
    for (axis, first, step) in moves.into_iter().flatten() {
        offset = offset.wrapping_add(first.wrapping_mul(strides[axis]));
        strides[axis] = strides[axis].wrapping_mul(step);
    }
    cx.set_contents(picked(cx, positions(&counts_after, &strides, offset)))
}

pub fn split(cx: &mut Context) -> Step {
    let (shape, parts) = (cx.shape(0)?, cx.outputs.len());
    let axis = cx.axis(0, shape.len())?;
    let total = &shape[axis];
    let lengths: Vec<Size> = match cx.list(1, "split") {
        Ok(Some(listed)) if !listed.is_empty() => {
            if listed.len() != parts {
                refuse!("it has {parts} outputs, but {} lengths", listed.len());
            }
            let lengths =
                listed.iter().map(|element| cx.length(element)).collect::<Step<Vec<_>>>()?;
            cx.equal(total, &lengths.iter().sum())?;
            lengths
        }
        Ok(_) if cx.int("num_outputs").is_some() => {
            let most = cx.calculate("ceiling", [total, &parts.into()], |[total, parts]| {
                total.ceil_div(parts)
            });
            let last = cx.nonnegative(total - &most * (parts as i64 - 1))?;
            std::iter::repeat_n(most, parts - 1).chain([last]).collect()
        }
        Ok(_) => vec![cx.divide(total, &parts.into())?; parts],
        Err(_) => (0..parts).map(|_| cx.unknown(Some(total.clone()))).collect(),
    };
    let (input, mut offset) = (cx.input(0), Some(0));
    for (at, length) in lengths.into_iter().enumerate() {
        let (part, start) = (with_length(shape, axis, length.clone()), offset);
        offset =
            offset.zip(length.as_int()).and_then(|(offset, length)| length.checked_add(offset));
        if let (Some(start), Some(_), Some(_)) = (start, offset, &input.contents) {
            let (counts, strides) = (counts(&part), strides(&counts(shape)));
            cx.outputs[at].contents =
                Some(picked(cx, positions(&counts, &strides, start.wrapping_mul(strides[axis]))));
        }
        cx.set(at, part)?;
    }
    Ok(())
}
