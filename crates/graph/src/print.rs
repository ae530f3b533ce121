//! Graphs as text, one typed node a line.

use std::fmt;

use dimwise_shape::printable;

use crate::control::Body;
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

pub(crate) fn is_inline(node: &Tensor) -> bool {
    node.rank() == 0 && matches!(node.op(), Op::Constant(_) | Op::SizeValue(_) | Op::Key(_))
}

impl Body {
    /// What each node is called in the printed body. Its parameters are numbered.
    pub fn names(&self) -> NodeMap<String> {
        let mut names = self.graph().names();
        names.extend(self.parameter_names());
        names
    }

    pub(crate) fn parameter_names(&self) -> impl Iterator<Item = (usize, String)> {
        self.parameters().iter().zip(0..).map(|(x, at)| (x.id(), format!("${at}")))
    }
}

impl Op {
    /// What each of the op's bodies is called.
    pub(crate) fn body_titles(&self) -> &'static [&'static str] {
        if let Op::Cond(_) = self { &["then", "else"] } else { &["step"] }
    }
}

/// The parameters on one line, and the graph indented below them.
impl fmt::Display for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = self.parameters().iter().enumerate();
        let parameters: Vec<_> = parameters.map(|(at, x)| format!("${at}: {}", x.ty())).collect();
        let graph = fmt::from_fn(|f| self.graph().write(f, &self.names(), false));
        write!(f, "({}):\n{}", parameters.join(", "), indented(graph))
    }
}

fn indented(text: impl fmt::Display) -> String {
    text.to_string().lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, &self.names(), true)
    }
}

impl Graph {
    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        names: &NodeMap<String>,
        lists_inputs: bool,
    ) -> fmt::Result {
        let all =
            |nodes: &[Tensor]| nodes.iter().map(|x| names[&x.id()].clone()).collect::<Vec<_>>();
        let mut symbols: NodeMap<Vec<_>> = NodeMap::default();
        for (symbol, value) in self.measures() {
            symbols.entry(value.id()).or_default().push(symbol);
        }
        for node in self.nodes() {
            let name = &names[&node.id()];
            let definition = || node.op().primitive().describe(&all(node.inputs()));
            if node.op().has_results() {
                writeln!(f, "{name} = {}", definition())?;
            } else if !is_inline(node) && (lists_inputs || node.name().is_none()) {
                writeln!(f, "{name}: {} = {}", node.ty(), definition())?;
            }
            for (title, body) in node.op().body_titles().iter().zip(node.op().bodies()) {
                writeln!(f, "{}", indented(format_args!("{title}{body}")))?;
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
