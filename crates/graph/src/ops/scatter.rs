use dimwise_shape::{Requirements, rules};

use super::Primitive;
use super::select::subscript;
use crate::{IndexMap, Result, Selection, Signature, Tensor};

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
}
