//! Local rewrites that leave fewer and longer loops.

use dimwise_scalar::{Reduction, ScalarOp};
use dimwise_shape::Requirements;

use crate::ops::{Map, Op, Reduce, Scatter, Update};
use crate::rewrite::driver::{Rule, list};
use crate::{AxisSet, Result, Selection, Tensor, Variable};

type Found = Result<Option<Tensor>>;

/// The most pieces of a concatenation that are summed one by one.
const MAX_PIECES: usize = 4;
/// The most that are searched for the one that a view takes from.
const MAX_SEARCHED: usize = 64;

/// The rules that may apply to a node with this op.
pub(super) fn rules(op: &Op) -> &'static [Rule] {
    match op {
        Op::Map(Map(ScalarOp::Multiply | ScalarOp::Divide)) => {
            list![map_without_units "drop axes of length 1", negate_last "negate last"]
        }
        Op::Map(_) => list![map_without_units "drop axes of length 1"],
        Op::Reduce(_) => {
            list![reduce_without_units "drop axes of length 1", negate_sum "negate last", sum_pieces "sum piece by piece"]
        }
        Op::Scatter(_) => {
            list![scatter_without_units "drop axes of length 1", add_whole "add without scattering"]
        }
        Op::Select(_) => list![take_from_piece "take from a piece"],
        _ => &[],
    }
}

/// The axes of `x` that are not of length 1, if there are others.
fn long_axes(x: &Tensor) -> Option<Vec<usize>> {
    let long: Vec<_> = (0..x.rank()).filter(|&at| !x.axes()[at].is_unit()).collect();
    (long.len() < x.rank()).then_some(long)
}

/// `node` from its value without the axes of length 1.
fn with_units(squeezed: &Tensor, node: &Tensor) -> Found {
    let mut next = 0..;
    squeezed
        .arrange(node.axes().iter().map(|axis| if axis.is_unit() { None } else { next.next() }))
        .map(Some)
}

/// A view between two ops keeps them out of one loop, and views that add unit axes cancel once all
/// ops work without them.
fn map_without_units(node: &Tensor) -> Found {
    let (Op::Map(map), Some(long)) = (node.op(), long_axes(node)) else { return Ok(None) };
    let squeeze = |x: &Tensor| {
        let own = long.iter().filter_map(|at| at.checked_sub(node.rank() - x.rank()));
        x.arrange(own.filter(|_| !x.size().is(1)).map(Some))
    };
    with_units(&map.clone().apply(node.inputs().iter().map(squeeze).collect::<Result<_>>()?)?, node)
}

fn reduce_without_units(node: &Tensor) -> Found {
    let (Op::Reduce(reduce), [x]) = (node.op(), node.inputs()) else { return Ok(None) };
    let Some(long) = long_axes(x) else { return Ok(None) };
    let axes: AxisSet = (0..long.len()).filter(|&at| reduce.axes.contains(long[at])).collect();
    with_units(&Reduce { axes, ..*reduce }.apply(&x.arrange(long.into_iter().map(Some))?)?, node)
}

fn scatter_without_units(node: &Tensor) -> Found {
    let (Some((update, places)), [target, values, ..]) = (Scatter::places(node), node.inputs())
    else {
        return Ok(None);
    };
    let Some(long) = long_axes(values) else { return Ok(None) };
    let order: Vec<_> = long.into_iter().map(Some).collect();
    let (places, values) = (places.arranged(&order)?, values.arrange(order)?);
    Scatter::apply(update, target, places, &values, Requirements::default()).map(Some)
}

/// Adding to all of some zeros gives what is added.
fn add_whole(node: &Tensor) -> Found {
    let (Some((Update::Add, places)), [target, values]) = (Scatter::places(node), node.inputs())
    else {
        return Ok(None);
    };
    Ok((places.keeps_all_of(target) && target.is_zero()).then(|| values.clone()))
}

/// A sign moves on past a product, towards a sum or a constant that takes it in for nothing.
fn negate_last(node: &Tensor) -> Found {
    let (Op::Map(map), [a, b], true) = (node.op(), node.inputs(), node.dtype().is_float()) else {
        return Ok(None);
    };
    let apply = |a: &Tensor, b: &Tensor| map.clone().apply([a.clone(), b.clone()].into());
    let is_minus_one = |x: &Tensor| x.uniform_value() == Some(-1.0);
    let [x, y] =
        [a, b].map(|x| x.operands_of(ScalarOp::Negative).filter(|_| x.rank() == node.rank()));
    match (x, y) {
        _ if is_minus_one(b) => a.negative(),
        _ if is_minus_one(a) && map.0 == ScalarOp::Multiply => b.negative(),
        _ if node.rank() == 0 => return Ok(None),
        (Some([x]), _) => apply(x, b)?.negative(),
        (_, Some([y])) => apply(a, y)?.negative(),
        _ => return Ok(None),
    }
    .map(Some)
}

fn negate_sum(node: &Tensor) -> Found {
    let (Op::Reduce(reduce @ Reduce { reduction: Reduction::Sum, .. }), [x]) =
        (node.op(), node.inputs())
    else {
        return Ok(None);
    };
    // Subtracting keeps a sum that cancels from turning into -0.
    x.operands_of(ScalarOp::Negative).map(|[x]| 0 - reduce.clone().apply(x)?).transpose()
}

fn sum_pieces(node: &Tensor) -> Found {
    let (Op::Reduce(reduce @ Reduce { reduction: Reduction::Sum, .. }), [x]) =
        (node.op(), node.inputs())
    else {
        return Ok(None);
    };
    if !matches!(x.op(), Op::Concatenate(join) if reduce.axes.contains(join.axis))
        || x.inputs().len() > MAX_PIECES
    {
        return Ok(None);
    }
    x.inputs().iter().map(|piece| reduce.clone().apply(piece)).reduce(|a, b| a?.add(b?)).transpose()
}

/// A view that stays within one piece of a concatenation needs no other.
fn take_from_piece(node: &Tensor) -> Found {
    let Some((source, mut view)) = Selection::of(node) else { return Ok(None) };
    let Op::Concatenate(join) = source.op() else { return Ok(None) };
    let coordinate = &mut view.map.coordinates[join.axis];
    let reach = |(variable, step): &(Variable, dimwise_shape::Size)| match variable {
        Variable::Axis(axis) => {
            (node.axes()[*axis].size().as_int()? - 1).checked_mul(step.as_int()?)
        }
        Variable::Index(_) => None,
    };
    let (Some(start), Some(reaches)) =
        (coordinate.start.as_int(), coordinate.steps.iter().map(reach).collect::<Option<Vec<_>>>())
    else {
        return Ok(None);
    };
    let [low, high] = [i64::min, i64::max]
        .map(|side| reaches.iter().fold(start, |at, &reach| at.saturating_add(side(reach, 0))));
    let mut first = 0;
    for piece in source.inputs().iter().take(MAX_SEARCHED) {
        let Some(length) = piece.axes()[join.axis].size().as_int() else { break };
        if first <= low && high < first + length {
            coordinate.start = (start - first).into();
            return view.apply(piece).map(Some);
        }
        first += length;
    }
    Ok(None)
}
