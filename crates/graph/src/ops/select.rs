use super::Primitive;
use crate::{Coordinate, IndexMap, Signature, Tensor, Variable};
use crate::Result;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::Selection;

/// Elements of its first operand, picked by a [`Selection`](crate::Selection). Any further
/// operands are that selection's index tensors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Select(pub IndexMap);

/// `x[i1 + 1, index]`, where `i0`, `i1` and so on run over the axes of the result.
pub(super) fn subscript(source: &str, map: &IndexMap, indices: &[String]) -> String {
    let show = |coordinate: &Coordinate| {
        let steps = coordinate.steps.iter().map(|(variable, step)| {
            let name = match variable {
                Variable::Axis(axis) => format!("i{axis}"),
                Variable::Index(at) => indices[*at].clone(),
            };
            match step.as_int() {
                Some(1) => name,
                Some(-1) => format!("-{name}"),
                None if step.as_symbol().is_none() => format!("({step})*{name}"),
                _ => format!("{step}*{name}"),
            }
        });
        let shows_start = !coordinate.start.is(0) || coordinate.steps.is_empty();
        let start = shows_start.then(|| coordinate.start.to_string());
        start.into_iter().chain(steps).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
    };
    format!("{source}[{}]", map.coordinates.iter().map(show).collect::<Vec<_>>().join(", "))
}

impl Primitive for Select {
    fn name(&self) -> &'static str {
        "select"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        subscript(&operands[0], &self.0, &operands[1..])
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        let selection = self.selection(step.node);
        step.each(|_| step.cotangent.spread(&selection, &step.node.inputs()[0]).map(Some))
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.when_batched(|| {
            let source = step.operand(0);
            step.selection(&self.0, step.node.axes(), 1, source.is_some())?.apply(source.unwrap_or(&step.inputs[0]))
        })
    }
}

impl Select {
    /// The selection that `node`, which has this op, makes.
    pub(crate) fn selection(&self, node: &Tensor) -> Selection {
        let mut selection = Selection { map: self.0.clone(), indices: node.inputs()[1..].to_vec(), axes: node.ty().axes.clone() };
        selection.drop_idle_steps();
        selection
    }
}
