//! Nodes whose output is one of their inputs.
//!
//! Those that only pass elements on, such as `Identity` or a `Reshape` to the same shape, need no
//! rule here: the inference shows that their outputs equal earlier values.

use super::Simplifier;
use super::repeats::Scope;
use crate::contents::Element;
use crate::element::ElementType;
use crate::proto::{AttributeValue, Graph, Node, ValueId};
use crate::value::Value;

impl Simplifier<'_, '_> {
    /// Whether every element of `id` is `number`. A zero's sign counts.
    fn is_filled(&self, id: ValueId, number: f64) -> bool {
        let is_number = |element: &Element| {
            *element == Element::Float(number) || element.as_int() == Some(number as i64)
        };
        self.value(id).constant().is_some_and(|all| !all.is_empty() && all.iter().all(is_number))
    }

    fn shows_sign(&self, id: ValueId) -> bool {
        let trace = || trace_zero_signs(self.original, &self.findings.values);
        self.shows_zero_sign.get_or_init(trace)[id.index()]
    }

    pub(super) fn unchanged_input(&self, node: &Node<'_>, output: ValueId) -> Option<ValueId> {
        let (first, second) = (node.input(0), node.input(1));
        if !node.domain.is_empty() || !first.is_present() || node.outputs.first() != Some(&output) {
            return None;
        }
        let keeps_type =
            |&id: &ValueId| self.shape(id).is_some() && self.value(id).ty == self.value(output).ty;
        let beside = |number| {
            [(first, second), (second, first)]
                .into_iter()
                .find(|(_, other)| self.is_filled(*other, number))
                .map(|(id, _)| id)
        };
        let unchanged = match node.op {
            "Identity" => return Some(first),
            "Dropout"
                if self.opset >= 7
                    && (!node.input(2).is_present() || self.is_filled(node.input(2), 0.0)) =>
            {
                return Some(first);
            }
            "Cast" | "CastLike" => {
                return self
                    .value(first)
                    .dtype()
                    .filter(|&from| Some(from) == self.value(output).dtype())
                    .map(|_| first);
            }
            "Concat" | "Sum" | "Mean" | "Min" | "Max" if node.inputs.len() == 1 => {
                return Some(first);
            }
            "Split" if node.outputs.len() == 1 => return Some(first),
            "Transpose" => {
                return permutation(node).filter(|order| order.is_sorted()).map(|_| first);
            }
            "Tile" => first,
            "Pad" if self.is_filled(second, 0.0) => first,
            "Pad" if matches!(node.attribute("pads"), Some(AttributeValue::Ints(pads)) if pads.iter().all(|&pad| pad == 0)) => {
                first
            }
            "Concat" => {
                let is_empty = |id| {
                    self.shape(id).is_some_and(|shape| shape.iter().any(|length| length.is(0)))
                };
                let mut filled = node.inputs.iter().filter(|&&id| !is_empty(id));
                *filled.next().filter(|_| filled.next().is_none())?
            }
            "Mul" | "And" => beside(1.0)?,
            // Adding +0 turns -0 into +0.
            "Add" => beside(-0.0).or_else(|| beside(0.0).filter(|_| !self.shows_sign(output)))?,
            "Or" => beside(-0.0)?,
            "Sub" if self.is_filled(second, 0.0) => first,
            "Div" | "Pow" if self.is_filled(second, 1.0) => first,
            "Where" if self.is_filled(first, 1.0) => second,
            "Where" if self.is_filled(first, 0.0) || second == node.input(2) => node.input(2),
            _ => return None,
        };
        Some(unchanged).filter(keeps_type)
    }

    /// The input of the node before, if `node` undoes what that did.
    pub(super) fn undone_input(&self, node: &Node<'_>, scope: &Scope<'_>) -> Option<ValueId> {
        let is_own_inverse = node.is("Not") || node.is("Neg");
        Some(scope.producer(node.input(0), &[node.op]).filter(|_| is_own_inverse)?.input(0))
    }
}

pub(super) fn permutation<'n>(node: &'n Node<'_>) -> Option<&'n [i64]> {
    match node.attribute("perm")? {
        AttributeValue::Ints(order)
            if order.iter().all(|&axis| (0..order.len() as i64).contains(&axis)) =>
        {
            Some(order)
        }
        _ => None,
    }
}

/// For each value, whether an output might change by more than a zero's sign if its zeros changed
/// theirs. Only a division and the like can tell -0 from +0.
fn trace_zero_signs(graph: &Graph<'_>, values: &[Value]) -> Vec<bool> {
    let mut shows = vec![true; values.len()];
    graph.nodes.iter().flat_map(|node| &node.outputs).for_each(|id| shows[id.index()] = false);
    let is_nonzero = |id: &ValueId| {
        let all = values[id.index()].constant();
        all.is_some_and(|all| {
            all.iter().all(|it| matches!(it, Element::Float(number) if *number != 0.0))
        })
    };
    for node in graph.nodes.iter().rev() {
        let passes = node.outputs.iter().any(|id| id.is_present() && shows[id.index()]);
        let tells = match node.op {
            _ if !node.domain.is_empty() || node.subgraphs().next().is_some() => true,
            "Shape" | "Size" | "Exp" | "Sigmoid" | "Softmax" | "Abs" => false,
            "Add" if passes => !node.inputs.iter().any(is_nonzero),
            "Pow" => {
                passes
                    || !values[node.input(1).index()]
                        .constant()
                        .is_some_and(|all| all.iter().all(is_nonnegative))
            }
            "Cast" | "CastLike" => {
                passes
                    || node.outputs.iter().any(|id| {
                        values[id.index()].dtype().is_none_or(|to| to == ElementType::String)
                    })
            }
            "Reciprocal" | "BitCast" => true,
            "Div" => {
                shows[node.input(1).index()] = true;
                passes
            }
            _ => passes,
        };
        if tells {
            node.each_use(&mut |id| shows[id.index()] = true);
        }
    }
    shows
}

fn is_nonnegative(power: &Element) -> bool {
    matches!(power, Element::Float(0.0..)) || power.as_int().is_some_and(|power| power >= 0)
}
