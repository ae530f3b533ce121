//! Rewrites that keep work from being repeated along axes that are mere broadcasts.

use dimwise_scalar::{Reduction, ScalarOp};
use dimwise_shape::Axis;

use super::driver::{Rule, list};
use crate::build::{Along, where_};
use crate::ops::{Map, Op};
use crate::{AxisSet, Result, Selection, Tensor};

/// The rules that may apply to a node with this op.
pub(super) fn rules(op: &Op) -> &'static [Rule] {
    match op {
        // These fail on some operands, which an axis of length 0 must keep from being looked at.
        Op::Map(Map(ScalarOp::WrapIndex | ScalarOp::Power)) => &[],
        Op::Map(_) => list![map_before_broadcasting "broadcast after elementwise work"],
        Op::Reduce(_) => {
            list![reduce_before_broadcasting "reduce without broadcasting", choose_after_reducing "choose after reducing"]
        }
        _ => &[],
    }
}

/// What `x` is a broadcast of, with length 1 on the axes that it stretches, and those axes.
fn unstretched(x: &Tensor) -> Result<Option<(Tensor, AxisSet)>> {
    let Some((source, mut selection)) = Selection::of(x) else { return Ok(None) };
    let still = selection.moving_axes().others(x.rank());
    let stretched: AxisSet = still.filter(|&at| !x.axes()[at].is_unit()).collect();
    if stretched.is_empty() {
        return Ok(None);
    }
    stretched.iter().for_each(|at| selection.axes[at] = Axis::UNIT);
    Ok(Some((
        if selection.keeps(source.axes()) { source.clone() } else { selection.apply(source)? },
        stretched,
    )))
}

fn map_before_broadcasting(node: &Tensor) -> Result<Option<Tensor>> {
    let Op::Map(map) = node.op() else { return Ok(None) };
    let (mut operands, mut is_changed) = (node.inputs().to_vec(), false);
    for operand in &mut operands {
        if let Some((compact, _)) = unstretched(operand)? {
            (*operand, is_changed) = (compact, true);
        }
    }
    is_changed.then(|| map.clone().apply(operands.into())).transpose()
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
    let Some((compact, stretched)) = unstretched(x)?.filter(|_| reduce.reduction == Reduction::Sum)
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
