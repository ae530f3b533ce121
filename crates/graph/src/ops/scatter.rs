use dimwise_shape::{Requirements, rules};

use super::Primitive;
use super::select::subscript;
use crate::{IndexMap, Result, Selection, Signature, Tensor};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use super::{Op, Positions};
use crate::build::{Operand, full};

/// How a new value meets the one that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    /// It replaces it. Where positions repeat, the last in row-major order wins.
    Set,
    /// It is added, once for each time that its position occurs.
    Add,
}

/// A copy of its first operand, with the elements of its second written where a
/// [`Select`](super::Select) with the same map and index tensors would read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// How the values are written.
    pub update: Update,
    /// Where each value goes.
    pub map: IndexMap,
}

impl Scatter {
    /// How and where `node` writes, if it is a scatter.
    pub(crate) fn places(node: &Tensor) -> Option<(Update, Selection)> {
        let (Op::Scatter(scatter), [_, values, indices @ ..]) = (node.op(), node.inputs()) else { return None };
        let (map, axes) = (scatter.map.clone(), values.ty().axes.clone());
        Some((scatter.update, Selection { map, indices: indices.to_vec(), axes }))
    }

    /// `values` has the dtype of `target`, and broadcasts to the selection's axes.
    pub(crate) fn apply(
        update: Update,
        target: &Tensor,
        mut selection: Selection,
        values: &Tensor,
        mut needs: Requirements,
    ) -> Result<Tensor> {
        selection.drop_idle_steps();
        if values.is_by_name() {
            rules::align_by_name(&[&selection.axes, values.axes()], &mut needs)?;
        }
        let values = values.broadcast_to(selection.axes)?;
        let mut ty = target.ty().clone();
        ty.indexes.take_if(|dim| update == Update::Add || values.ty().indexes.as_ref() != Some(dim));
        let inputs = [target.clone(), values].into_iter().chain(selection.indices);
        Tensor::new(Scatter { update, map: selection.map }, inputs, ty, needs)
    }
}

impl Primitive for Scatter {
    fn name(&self) -> &'static str {
        match self.update {
            Update::Set => "scatter_set",
            Update::Add => "scatter_add",
        }
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        format!("{}({}, {})", self.name(), subscript(&operands[0], &self.map, &operands[2..]), operands[1])
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let (inputs, cotangent) = (step.node.inputs(), step.cotangent);
        let axes = inputs[1].ty().axes.clone();
        let selection = Selection { map: self.map.clone(), indices: inputs[2..].to_vec(), axes };
        let overwrite = |target: &Tensor, values: &Tensor| {
            Scatter::apply(Update::Set, target, selection.clone(), values, Requirements::default())
        };
        let everywhere = |value: Operand| full(step.node.ty().axes.clone(), &value, value.dtype());
        let read = |whole: &Tensor| selection.clone().apply(whole);
        step.each(|at| {
            Ok(Some(match (at, self.update) {
                (0, Update::Add) => cotangent.clone(),
                (0, Update::Set) => cotangent.masked(&overwrite(&everywhere(true.into())?, &Operand::from(false).to_tensor()?)?)?,
                (_, Update::Set) if !selection.indices.is_empty() => {
                    // Of the values for one position, only the last counts.
                    let order = Positions::of(selection.axes.clone(), Requirements::default())?;
                    let winners = read(&overwrite(&everywhere(0.into())?, &order)?)?;
                    cotangent.moved(read)?.masked(&winners.equal(order)?)?
                }
                _ => cotangent.moved(read)?,
            }))
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.when_batched(|| {
            let selection = step.selection(&self.map, step.node.inputs()[1].axes(), 2, true)?;
            Scatter::apply(self.update, &step.stretched(0)?, selection, &step.inputs[1], Requirements::default())
        })
    }
}
