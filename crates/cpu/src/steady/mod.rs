//! Arithmetic whose rounding is the same for a part of a result as for the whole.
//!
//! The fastest order for a float sum depends on how many sums there are, on strides and on what
//! else shares the loop. A steady schedule takes an order that depends on the summed lengths alone,
//! so that the chunks of a [split](crate::Function::split) have the bits of one call.

mod product;

use dimwise_graph::control::Body;
use dimwise_graph::ops::{Op, Update};
use dimwise_graph::{AxisSet, Tensor};
use dimwise_kernels::{Link, Term};
use dimwise_scalar::Reduction;
pub(crate) use product::multiply;

use crate::fusion::{Group, Sink, Value, Values};
use crate::program::{Instruction, Program};

/// Up to this many terms and columns, the kernels of linear algebra keep to one order.
const SMALL: usize = 32;

/// What fixes the order of a loop. Sinks share a loop only if they agree on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    /// Any order gives the same bits.
    Free,
    /// Floats are folded over these axes, counted from the last.
    Folding(AxisSet),
    /// This scatter adds floats, in row-major order.
    Adding(Value),
}

impl Order {
    pub fn of(sink: Sink, values: &Values) -> Order {
        let node = &values.nodes[sink.target()];
        match node.op() {
            _ if !values.is_steady || !rounds_by_order(node) => Order::Free,
            Op::Reduce(reduce) => {
                let last = node.inputs()[0].rank() - 1;
                Order::Folding(reduce.axes.iter().map(|axis| last - axis).collect())
            }
            _ => Order::Adding(sink.target()),
        }
    }

    /// The order of a loop, which may also store values that it computes on the way.
    pub fn of_loop(group: &Group, values: &Values) -> Order {
        let mut orders = group.sinks.iter().map(|&sink| Order::of(sink, values));
        orders.find(|order| *order != Order::Free).unwrap_or(Order::Free)
    }
}

/// Whether the bits of `node` depend on the order in which its op takes the terms.
fn rounds_by_order(node: &Tensor) -> bool {
    node.dtype().is_float()
        && match node.op() {
            Op::Reduce(reduce) => matches!(reduce.reduction, Reduction::Sum | Reduction::Product),
            Op::Scatter(scatter) => scatter.update == Update::Add,
            Op::MatMul(_) | Op::Cholesky(_) | Op::Solve(_) | Op::Lu(_) => true,
            _ => false,
        }
}

/// Whether each system of `node`, which has this order, must be solved on its own. The kernel would
/// join large ones that share a matrix.
pub(crate) fn solves_alone(node: &Tensor, order: usize) -> bool {
    matches!(node.op(), Op::Solve(_)) && order > SMALL
}

/// Whether some axis of these tensors has a name, so that a split may shorten it.
pub(crate) fn has_named_axis(tensors: &[Tensor]) -> bool {
    tensors.iter().flat_map(Tensor::axes).any(|axis| axis.dim().is_some())
}

/// Whether `body` must keep to its plan. Machine code has an order of its own, and a chunk may be
/// tiny enough for it where the whole is not.
pub(crate) fn needs_plan(body: &Body) -> bool {
    fn rounds(body: &Body) -> bool {
        let mut nodes = body.graph().nodes().iter();
        nodes.any(|node| rounds_by_order(node) || node.op().bodies().iter().any(rounds))
    }
    has_named_axis(body.parameters()) && rounds(body)
}

impl Program {
    /// Takes out the shortcuts that round otherwise, and that only some loops can take.
    pub(crate) fn make_steady(&mut self) {
        for instruction in &mut self.body {
            match instruction {
                Instruction::Scatter { runs, .. } => *runs = None,
                Instruction::Chain(chain) => {
                    for link in &mut chain.links {
                        if let Link::Shrink(number) = *link {
                            *link = Link::Divide(Term::Input(number));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
