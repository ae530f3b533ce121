//! Lifting a selection along the batch axes of any op with a signature.

use dimwise_shape::{Axes, Axis, Requirements, describe_shape};

use super::Log;
use crate::ops::Op;
use crate::{AxisSet, Coordinate, Result, Selection, Signature, Tensor};

/// What `selection` takes along the batch axes, and which axes of its result that fills.
pub(super) fn batch_part(selection: &Selection, signature: &Signature) -> (Selection, Vec<usize>) {
    let coordinates = &selection.map.coordinates;
    let part = selection
        .restricted(signature.output.others(coordinates.len()).map(|at| coordinates[at].clone()));
    let moving = part.moving_axes();
    let core = selection
        .restricted(signature.output.iter().map(|at| coordinates[at].clone()))
        .moving_axes();
    // Axes of length 1 come along if they stand before the core, so that no view is left over.
    let core_starts =
        core.iter().next().unwrap_or(part.axes.len().saturating_sub(signature.output.len()));
    let fills = |&at: &usize| moving.contains(at) || (part.axes[at].is_unit() && at < core_starts);
    let order = (0..part.axes.len()).filter(fills).collect();
    (part, order)
}

/// A selection from `node`, with its batch part applied to the operands of `node` instead.
pub(super) fn lift(
    selection: &Selection,
    node: &Tensor,
    signature: &Signature,
    log: &mut Log,
) -> Result<Tensor> {
    let (part, order) = batch_part(selection, signature);
    let part = part.arranged(&order.iter().copied().map(Some).collect::<Vec<_>>())?;
    let core = selection
        .restricted(signature.output.iter().map(|at| selection.map.coordinates[at].clone()));

    // A movable core stays where the user has it, so that no transpose is left over.
    let core_at = match core.moving_axes().iter().next() {
        _ if !signature.is_movable => order.len(),
        Some(place) => order.partition_point(|&other| other < place),
        None => signature.inputs[0].iter().next().unwrap_or(0).min(order.len()),
    };
    let batch: Axes =
        signature.output.others(node.rank()).map(|at| node.axes()[at].clone()).collect();
    let operands = node.inputs().iter().zip(&signature.inputs);
    let operands =
        operands.map(|(operand, &cores)| select_operand(operand, cores, &part, &batch, core_at));
    let operands = operands.collect::<Result<Vec<_>>>()?;

    let mut axes = part.axes.clone();
    axes.insert_many(core_at, signature.output.iter().map(|at| node.axes()[at].clone()));
    let op = node.op().with_cores((core_at..core_at + signature.inputs[0].len()).collect());
    let lifted = node
        .site()
        .clone()
        .enter(|| Tensor::new(op, operands, node.ty().with_axes(axes), Requirements::default()))?;
    if matches!(node.op(), Op::Draw(_)) {
        let (before, after) = (describe_shape(node.axes()), describe_shape(lifted.axes()));
        log.note(|| format!("lifted through {}: draws {after} in place of {before}", node.site()));
    }

    let mut rest = core;
    let mut coordinates: Vec<_> = order.iter().map(|&at| Coordinate::along(at)).collect();
    coordinates.splice(core_at..core_at, rest.map.coordinates);
    rest.map.coordinates = coordinates;
    rest.drop_idle_steps();
    if rest.keeps_all_of(&lifted) { Ok(lifted) } else { rest.apply(&lifted) }
}

/// What `part`, a selection from the `batch` axes of a result, takes from one operand, with the
/// operand's core axes whole and starting at `core_at`.
fn select_operand(
    operand: &Tensor,
    cores: AxisSet,
    part: &Selection,
    batch: &[Axis],
    core_at: usize,
) -> Result<Tensor> {
    let own: Axes = cores.others(operand.rank()).map(|at| operand.axes()[at].clone()).collect();
    let taken = part.for_operand(batch, &own);
    let cores_are_last = cores.iter().eq(own.len()..operand.rank()) && core_at == part.axes.len();
    if cores_are_last
        && own.len() < batch.len()
        && own.len() <= taken.axes.len()
        && taken.keeps(&own)
    {
        return Ok(operand.clone());
    }
    let mut order: Vec<_> = (0..taken.axes.len()).map(Some).collect();
    order.splice(core_at..core_at, cores.iter().map(|_| None));
    let mut selection = taken.arranged(&order)?;
    for (core, place) in cores.iter().zip(core_at..) {
        selection.axes[place] = operand.axes()[core].clone();
        selection.map.coordinates.insert(core, Coordinate::along(place));
    }
    selection.drop_idle_steps();
    if selection.keeps_all_of(operand) { Ok(operand.clone()) } else { selection.apply(operand) }
}
