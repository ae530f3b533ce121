use super::Primitive;
use crate::{Coordinate, IndexMap, Signature, Tensor, Variable};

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
}
