//! What an inference has to say besides the values.

use std::fmt;

use dimwise_shape::{Condition, Size, Symbol, printable};

/// A node, as a person would look for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeLabel {
    /// The node's name, or else that of its first output. Inside a model-local function, the
    /// calling nodes come first, joined by `/`.
    pub name: String,
    /// The operator.
    pub op: String,
}

impl fmt::Display for NodeLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", printable(&self.op), printable(&self.name))
    }
}

/// Something that must hold of the inputs' sizes. It prints as a Python expression.
#[derive(Clone, Debug)]
pub struct Requirement {
    /// At least one of these holds. Broadcasting is what gives more than one.
    pub any_of: Vec<Condition>,
    /// If true, the model may run without this, but the inferred shapes rely on it.
    pub is_assumption: bool,
    /// The node that needs it.
    pub node: NodeLabel,
}

impl Requirement {
    /// Whether it holds for these sizes, or `None` if a symbol has no value.
    pub fn holds(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<bool> {
        let answers: Vec<_> =
            self.any_of.iter().map(|condition| condition.eval(value_of)).collect();
        if answers.contains(&Some(true)) {
            Some(true)
        } else {
            (!answers.contains(&None)).then_some(false)
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separators = std::iter::once("").chain(std::iter::repeat(" or "));
        separators
            .zip(&self.any_of)
            .try_for_each(|(separator, condition)| write!(f, "{separator}{condition}"))
    }
}

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Nothing is amiss; for instance, a length depends on data.
    Note,
    /// Knowledge was lost, or an annotation holds for only some sizes.
    Warning,
    /// An annotation is false for every input.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        })
    }
}

/// A remark on the model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The node that it is about, if any.
    pub node: Option<NodeLabel>,
    /// What happened, and why.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.severity)?;
        if let Some(node) = &self.node {
            write!(f, "{node}: ")?;
        }
        printable(&self.message).fmt(f)
    }
}

/// A length that the inputs' sizes do not determine. It prints with its bounds.
#[derive(Clone, Debug)]
pub struct UnknownLength {
    /// The symbol that stands for it in shapes.
    pub symbol: Symbol,
    /// A size that it never exceeds, if one is known.
    pub at_most: Option<Size>,
    /// The node that gives rise to it, if any does.
    pub node: Option<NodeLabel>,
}

impl fmt::Display for UnknownLength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0 <= {}", self.symbol)?;
        self.at_most.iter().try_for_each(|at_most| write!(f, " <= {at_most}"))
    }
}
