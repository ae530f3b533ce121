//! Rewrites that keep work from being repeated along axes that are mere broadcasts.

use dimwise_scalar::{DType, Reduction, ScalarOp};
use dimwise_shape::{Axis, Requirements};

use super::lift::estimate_count;
use crate::signature::broadcast_batches;
use crate::tensor::Inputs;

use super::driver::{Rule, list};
use crate::build::{Along, where_};
use crate::ops::{Map, Op};
use crate::{AxisSet, Coordinate, Result, Selection, Signature, Tensor};

/// The rules that may apply to a node with this op.
pub(super) fn rules(op: &Op) -> &'static [Rule] {
    match op {
        // These fail on some operands, which an axis of length 0 must keep from being looked at.
        Op::Map(Map(ScalarOp::WrapIndex | ScalarOp::Power)) => &[],
        Op::Map(Map(op)) if op.arity() > 1 => {
            list![compute_before_broadcasting "compute before broadcasting", use_scalars "compute before broadcasting"]
        }
        Op::Map(Map(op)) if op.arity() == 1 && !op.domain().contains(DType::I64) => {
            list![compute_before_broadcasting "compute before broadcasting", compute_before_gathering "compute before gathering"]
        }
        Op::Check(_) | Op::Draw(_) | Op::Concatenate(_) | Op::Barrier(_) => &[],
        Op::Reduce(_) => {
            list![reduce_before_broadcasting "reduce without broadcasting", choose_after_reducing "choose after reducing", compute_before_gathering "compute before gathering"]
        }
        Op::Cholesky(_) => {
            list![compute_before_broadcasting "compute before broadcasting", compute_before_gathering "compute before gathering"]
        }
        _ => list![compute_before_broadcasting "compute before broadcasting"],
    }
}

/// What `x` is a broadcast of, with length 1 on the axes that it stretches, and those axes. The axes
/// in `cores` stay as they are.
fn unstretched(x: &Tensor, cores: AxisSet) -> Result<Option<(Tensor, AxisSet)>> {
    let Some((source, mut selection)) = Selection::of(x) else { return Ok(None) };
    let still = selection.moving_axes().others(x.rank());
    let stretched: AxisSet =
        still.filter(|&at| !x.axes()[at].is_unit() && !cores.contains(at)).collect();
    if stretched.is_empty() {
        return Ok(None);
    }
    stretched.iter().for_each(|at| selection.axes[at] = Axis::UNIT);
    Ok(Some((
        if selection.keeps(source.axes()) { source.clone() } else { selection.apply(source)? },
        stretched,
    )))
}

/// `node`'s op on other operands, whose batch axes may be fewer or shorter.
fn with_other_batches(
    node: &Tensor,
    signature: &Signature,
    mut operands: Inputs,
) -> Result<Tensor> {
    let cores: Vec<_> = signature.inputs.iter().map(|cores| cores.len()).collect();
    let mut axes = broadcast_batches(&mut operands, &cores, &mut Requirements::default())?;
    let op = node.op().with_cores((axes.len()..axes.len() + cores[0]).collect());
    axes.extend(signature.output.iter().map(|at| node.axes()[at].clone()));
    Tensor::new(op, operands, node.ty().with_axes(axes), Requirements::default())
}

/// An op on copies along a batch axis is a copy of the op.
fn compute_before_broadcasting(node: &Tensor) -> Result<Option<Tensor>> {
    if !node.inputs().iter().any(|operand| matches!(operand.op(), Op::Select(_))) {
        return Ok(None);
    }
    let Some(signature) = node.signature().filter(|signature| !signature.is_movable) else {
        return Ok(None);
    };
    let (mut operands, mut is_changed) = (Inputs::from(node.inputs()), false);
    for (operand, &cores) in operands.iter_mut().zip(&signature.inputs) {
        if let Some((compact, _)) =
            unstretched(operand, cores)?.filter(|(compact, _)| compact.rank() >= cores.len())
        {
            (*operand, is_changed) = (compact, true);
        }
    }
    is_changed.then(|| with_other_batches(node, &signature, operands)).transpose()
}

/// An operand of one element is a scalar, which derivatives can keep out of their sums.
fn use_scalars(node: &Tensor) -> Result<Option<Tensor>> {
    let is_boxed = |x: &Tensor| x.rank() > 0 && x.size().is(1);
    let (Op::Map(map), false) = (node.op(), node.is_random()) else { return Ok(None) };
    let unboxed = |x: &Tensor| if is_boxed(x) { x.arrange([]) } else { Ok(x.clone()) };
    let apply = || map.clone().apply(node.inputs().iter().map(unboxed).collect::<Result<_>>()?);
    node.inputs().iter().any(is_boxed).then(apply).transpose()
}

/// Costly work on a few values that a long index repeats, such as a covariance for each group, is
/// done once for each value.
fn compute_before_gathering(node: &Tensor) -> Result<Option<Tensor>> {
    let (Some((source, selection)), Some(signature)) =
        (Selection::of(&node.inputs()[0]), node.signature())
    else {
        return Ok(None);
    };
    let (count, rank) = (signature.inputs[0].len(), selection.axes.len());
    let Some(own) = source.rank().checked_sub(count).filter(|_| !selection.indices.is_empty())
    else {
        return Ok(None);
    };
    let (batch, cores) = selection.map.coordinates.split_at(own);
    let mut outer = selection.restricted(batch.iter().cloned());
    let takes_whole_cores = signature.inputs[0].iter().eq(rank - count..rank)
        && Selection::affine(cores.iter().cloned(), selection.axes.iter().cloned())
            .ends_in(&source.axes()[own..])
        && outer.moving_axes().iter().all(|at| at < rank - count)
        && outer.indices.len() == selection.indices.len();
    let few = &source.axes()[..own];
    if !takes_whole_cores
        || estimate_count(&selection.axes[..rank - count], few, true)
            < 2.0 * estimate_count(few, few, false)
    {
        return Ok(None);
    }
    let computed = with_other_batches(node, &signature, [source.clone()].into_iter().collect())?;
    let order = (0..rank - count).map(Some).chain(signature.output.iter().map(|_| None));
    outer = outer.arranged(&order.collect::<Vec<_>>())?;
    outer.map.coordinates.extend(signature.output.iter().map(Coordinate::along));
    outer.axes = node.ty().axes.clone();
    outer.apply(&computed).map(Some)
}

/// A choice by one condition between a tensor and a constant is made once, after they are summed.
fn choose_after_reducing(node: &Tensor) -> Result<Option<Tensor>> {
    let x = &node.inputs()[0];
    let Some([condition, a, b]) = x.operands_of(ScalarOp::Where) else { return Ok(None) };
    if condition.rank() > 0 || [a, b].iter().all(|branch| branch.rank() > 0) {
        return Ok(None);
    }
    let reduced = |branch: &Tensor| {
        let stretched = Selection::stretching(branch.axes(), x.ty().axes.clone()).apply(branch)?;
        Ok::<_, crate::Error>(node.with_inputs([stretched].into_iter().collect()))
    };
    where_(condition, reduced(a)?, reduced(b)?).map(Some)
}

/// A sum over copies is a product, and "any" over copies is any one of them.
fn reduce_before_broadcasting(node: &Tensor) -> Result<Option<Tensor>> {
    let (Op::Reduce(reduce), [x]) = (node.op(), node.inputs()) else { return Ok(None) };
    let Some((compact, stretched)) =
        unstretched(x, AxisSet::default())?.filter(|_| reduce.reduction == Reduction::Sum)
    else {
        return Ok(None);
    };
    let copies = x.count_along(stretched.iter().filter(|&at| reduce.axes.contains(at)).collect());
    let padded = compact
        .arrange((compact.rank()..x.rank()).map(|_| None).chain((0..compact.rank()).map(Some)))?;
    let own: AxisSet = reduce.axes.iter().filter(|&at| !padded.axes()[at].is_unit()).collect();
    let once =
        padded.reduce(Reduction::Sum, Along::keeping(own), x.dtype())?.squeeze(reduce.axes)?;
    let count = crate::build::Operand::from(&copies).to_tensor()?;
    let total = once.multiply(count.astype(x.dtype())?)?;
    // A sum of no copies is 0, even of an infinity.
    if x.dtype().is_float() && copies.bounds().min < 1 {
        where_(count.greater(0)?, total, 0)
    } else {
        Ok(total)
    }
    .map(Some)
}
