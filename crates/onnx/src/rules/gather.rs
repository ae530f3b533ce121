//! Operators that pick elements by index, by mask or by order.

use dimwise_shape::{Condition, Requirements, Size, rules};

use super::{counts, follows_elements, picked, strides};
use crate::contents::Element;
use crate::infer::{Context, Solver, Step, Stop, joined, refuse, with_length};
use crate::value::Value;

/// Requires the indices that are known to lie within an axis of `length` elements.
fn require_in_range(solver: &mut Solver, indices: &Value, length: &Size) -> Step {
    let (listed, fixed) = (indices.contents.as_deref().unwrap_or(&[]), length.as_int());
    let numbers = listed.iter().filter_map(Element::as_int);
    if numbers.clone().count() == listed.len()
        && indices.extremes.is_none()
        && fixed.is_some_and(|length| numbers.clone().all(|at| (-length..length).contains(&at)))
    {
        return Ok(());
    }
    let symbolic =
        listed.iter().filter_map(Element::as_size).filter(|at| at.as_int().is_none()).cloned();
    let outermost = numbers.clone().min().into_iter().chain(numbers.max()).map(Size::from);
    let shape = indices.shape().unwrap_or(&[Size::INVALID]);
    for at in outermost
        .chain(symbolic)
        .chain(indices.extremes.iter().flat_map(|both| both.iter().cloned()))
    {
        solver.remember("index", &[&[at.clone(), length.clone()], shape], |solver| {
            let mut needs = Requirements::default();
            let fits =
                rules::index(length, &at, || format!("an axis of length {length}"), &mut needs);
            // The extremes of an empty tensor are no indices.
            let empty = shape.iter().map(|length| Condition::Equal(length.clone(), Size::ZERO));
            if let Err(error) = fits {
                solver.require_any(&empty.clone().collect::<Vec<_>>(), || error.message)?;
            }
            for need in needs {
                let cases: Vec<_> = [need.condition].into_iter().chain(empty.clone()).collect();
                solver.require_any(&cases, || need.error.message)?;
            }
            Ok([].into())
        })?;
    }
    Ok(())
}

/// The position that a constant index names among `count`.
fn position(index: &Element, count: usize) -> Option<usize> {
    rules::wrap_axis(index.as_int()?, count).ok()
}

pub fn gather(cx: &mut Context) -> Step {
    let (data, indices) = (cx.shape(0)?, cx.shape(1)?);
    let axis = cx.axis(0, data.len())?;
    let index_value = cx.input(1);
    require_in_range(cx, index_value, &data[axis])?;
    match data.len() {
        1 => cx.set(0, indices)?,
        _ => cx.set(0, joined(&[&data[..axis], indices, &data[axis + 1..]]))?,
    }
    let Some(listed) = index_value.contents().filter(|_| follows_elements(cx)) else {
        return Ok(());
    };
    let counts = counts(data);
    let Some(chosen) =
        listed.iter().map(|index| position(index, counts[axis])).collect::<Option<super::Counts>>()
    else {
        return Ok(());
    };
    if cx.small_count() == Some(0) {
        return cx.set_contents([]);
    }
    let (rows, width) =
        (counts[..axis].iter().product(), counts[axis + 1..].iter().product::<usize>());
    let starts = (0..rows).flat_map(|row: usize| chosen.iter().map(move |at| (row, at)));
    let starts = starts.map(|(row, at)| (row * counts[axis] + at) * width);
    match (rows * chosen.len() * width, starts) {
        (1, mut starts) => cx.set_contents([cx.input(0).element(starts.next().unwrap_or(0))]),
        (_, starts) => cx.set_contents(picked(cx, starts.flat_map(|start| start..start + width))),
    }
}

pub fn gather_elements(cx: &mut Context) -> Step {
    let indices = cx.shape(1)?;
    let data = cx.shape_of_rank(0, indices.len())?;
    let (axis, index_value) = (cx.axis(0, data.len())?, cx.input(1));
    require_in_range(cx, index_value, &data[axis])?;
    cx.set(0, indices)
}

/// The shape of the slices of `data` that `indices` pick, the first `batch` axes being shared.
fn indexed_shape(data: &[Size], indices: &[Size], batch: i64) -> Step<crate::infer::Lengths> {
    let Some((depth, outer)) = indices.split_last() else {
        refuse!("its indices must have an axis")
    };
    let depth =
        depth.as_int().ok_or(Stop::Unknown("the last length of its indices is not fixed"))?;
    match depth.checked_add(batch).and_then(|used| data.get(usize::try_from(used).ok()?..)) {
        Some(inner) => Ok(joined(&[outer, inner])),
        None => refuse!("its indices reach past the {} axes of its data", data.len()),
    }
}

pub fn gather_nd(cx: &mut Context) -> Step {
    let shape = indexed_shape(cx.shape(0)?, cx.shape(1)?, cx.int_or("batch_dims", 0))?;
    cx.set(0, shape)
}

pub fn scatter_nd(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    cx.set(0, shape)?;
    let operands =
        [0, 1, 2].map(|index| cx.input(index).contents().filter(|_| cx.small_count().is_some()));
    let ([Some(data), Some(indices), Some(updates)], None | Some("none")) =
        (operands, cx.text("reduction"))
    else {
        return Ok(());
    };
    let (counts, depth) =
        (counts(shape), cx.shape(1)?.last().and_then(Size::as_int).unwrap_or(0) as usize);
    let Some(width) = counts
        .get(depth..)
        .filter(|_| depth > 0 && !data.is_empty())
        .map(|inner| inner.iter().product::<usize>())
    else {
        return Ok(());
    };
    if updates.len() != indices.len() / depth * width {
        refuse!("it has {} updates for {} elements", updates.len(), indices.len() / depth * width);
    }
    let (mut contents, strides) = (data.to_vec(), strides(&counts));
    for (index, update) in indices.chunks(depth).zip(updates.chunks(width)) {
        let offsets = (0..depth)
            .map(|axis| Some(position(&index[axis], counts[axis])? * strides[axis] as usize));
        let Some(start) = offsets.sum::<Option<usize>>() else { return Ok(()) };
        contents[start..start + width].clone_from_slice(update);
    }
    cx.set_contents(contents)
}

/// The number of nonzero elements: the same symbol for every use of one mask.
fn count_nonzero(cx: &mut Context, mask: &Value) -> Step<Size> {
    if let Some(contents) = mask.constant() {
        let is_zero = |it: &&Element| it.as_int() == Some(0) || matches!(it, Element::Float(0.0));
        return Ok((contents.len() - contents.iter().filter(is_zero).count()).into());
    }
    let total = mask.shape().map(|shape| cx.product(shape));
    if let (Some(total), Some([least, _])) = (&total, mask.extremes.as_deref())
        && least.bounds().min > 0
    {
        return Ok(total.clone());
    }
    cx.remember_one("nonzero", &[i64::from(mask.source).into()], |solver| Ok(solver.unknown(total)))
}

pub fn non_zero(cx: &mut Context) -> Step {
    let mask = cx.input(0);
    // Runtimes give a scalar one row, and the specification none.
    let rank = mask.shape().map(<[Size]>::len).filter(|&rank| rank > 0);
    let count = count_nonzero(cx, mask)?;
    cx.set(0, [rank.map_or(Size::INVALID, Size::from), count])
}

pub fn compress(cx: &mut Context) -> Step {
    let (mask, is_flat) = (cx.input(1), cx.int("axis").is_none());
    let (shape, axis) = match cx.shape(0) {
        Err(_) if is_flat => return cx.set(0, [Size::INVALID]),
        Ok(shape) if is_flat => ([cx.product(shape)].into(), 0),
        shape => (shape.map(Clone::clone)?, cx.axis(0, cx.shape(0)?.len())?),
    };
    // What a mask has beyond the axis is left out.
    let fits =
        matches!(mask.shape(), Some([length]) if cx.is_at_least(&(&shape[axis] - length), 0));
    let count = if fits { count_nonzero(cx, mask)? } else { cx.unknown(Some(shape[axis].clone())) };
    cx.set(0, with_length(&shape, axis, count))
}

pub fn unique(cx: &mut Context) -> Step {
    let (shape, axis) = match (cx.shape(0), cx.int("axis")) {
        (Ok(shape), Some(_)) => (shape.clone(), cx.axis(0, shape.len())?),
        (Ok(shape), None) => ([cx.product(shape)].into(), 0),
        (Err(_), None) => ([Size::INVALID].into(), 0),
        (Err(stop), Some(_)) => {
            return (1..4).try_for_each(|at| cx.set(at, [Size::INVALID])).and(Err(stop));
        }
    };
    let count = cx.unknown(Some(shape[axis].clone()));
    cx.set(0, with_length(&shape, axis, count.clone()))?;
    cx.set(1, [count.clone()])?;
    cx.set(2, [shape[axis].clone()])?;
    cx.set(3, [count])
}

pub fn top_k(cx: &mut Context) -> Step {
    let shape = cx.shape(0)?;
    let axis = cx.axis(-1, shape.len())?;
    let k = match cx.int("k") {
        Some(k) => cx.nonnegative(k.into())?,
        None => cx.scalar_length(1)?,
    };
    cx.at_most(&k, &shape[axis], || format!("it cannot take {k} of {} elements", shape[axis]))?;
    let shape = with_length(shape, axis, k);
    cx.set(0, &shape)?;
    cx.set(1, shape)
}

pub fn non_max_suppression(cx: &mut Context) -> Step {
    let [batch, classes, boxes] = cx.lengths(1)?;
    let each = cx.input(2).as_size().map_or(boxes.clone(), |most| boxes.min(most));
    let count = cx.unknown(Some(batch * classes * each));
    cx.set(0, [count, 3.into()])
}
