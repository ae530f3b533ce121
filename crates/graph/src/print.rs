//! Graphs as text, one typed node a line.

use std::fmt;

use dimwise_shape::printable;

use crate::ops::Op;
use crate::{Graph, NodeMap, Tensor};

impl Graph {
    /// What each node is called in the printed graph. Scalar constants and keys stand for themselves.
    pub fn names(&self) -> NodeMap<String> {
        let mut numbers = 0..;
        let name = |node: &Tensor| match node.op() {
            Op::Input(input) => printable(&input.name).to_string(),
            op if is_inline(node) => op.primitive().describe(&[]),
            _ => format!("%{}", numbers.next().unwrap_or_default()),
        };
        self.nodes().iter().map(Tensor::id).zip(self.nodes().iter().map(name)).collect()
    }
}

fn is_inline(node: &Tensor) -> bool {
    node.rank() == 0 && matches!(node.op(), Op::Constant(_) | Op::SizeValue(_) | Op::Key(_))
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names();
        let all =
            |nodes: &[Tensor]| nodes.iter().map(|x| names[&x.id()].clone()).collect::<Vec<_>>();
        let mut symbols: NodeMap<Vec<_>> = NodeMap::default();
        for (symbol, value) in self.measures() {
            symbols.entry(value.id()).or_default().push(symbol);
        }
        for node in self.nodes() {
            let name = &names[&node.id()];
            if !is_inline(node) {
                let definition = node.op().primitive().describe(&all(node.inputs()));
                writeln!(f, "{name}: {} = {definition}", node.ty())?;
            }
            for symbol in symbols.get(&node.id()).into_iter().flatten() {
                writeln!(f, "size {symbol} = {name}")?;
            }
        }
        write!(f, "return {}", all(self.outputs()).join(", "))
    }
}

/// The whole graph of the tensor.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Graph::new(std::slice::from_ref(self)).fmt(f)
    }
}

/// The name or op of the tensor, and its type.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.op() {
            Op::Input(input) => &input.name,
            op => op.name(),
        };
        let by_name = if self.is_by_name() { ", by name" } else { "" };
        write!(f, "Tensor({}: {}{by_name})", printable(name), self.ty())
    }
}
