//! A model as it lies in its file.
//!
//! Every message borrows from the file and keeps its own bytes in `raw`. A rewrite encodes the
//! fields that are parsed here and copies the others from `raw`, so unknown fields survive.

pub mod field;
mod link;
mod read;
mod tensor;
pub mod wire;

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::element::ElementType;
pub use read::entry;
pub use tensor::{Data, Tensor};

/// The highest rank of any tensor; NumPy's limit too.
pub const MAX_RANK: usize = 64;
/// How deep subgraphs, function calls and container types may nest.
pub const MAX_DEPTH: usize = 64;

/// A value of the main graph, a subgraph or a function. Scopes are resolved: two values of one
/// name in different graphs have different ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub u32);

impl ValueId {
    /// An optional input or output that is left out; its name is empty.
    pub const ABSENT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn is_present(self) -> bool {
        self != Self::ABSENT
    }
}

pub type ValueIds = SmallVec<[ValueId; 4]>;

/// The version of each imported domain. The standard domain is the empty string.
#[derive(Default)]
pub struct Opsets<'a>(pub Vec<(&'a str, i64)>);

impl Opsets<'_> {
    pub fn version(&self, domain: &str) -> Option<i64> {
        self.0.iter().find(|(name, _)| *name == domain).map(|&(_, version)| version)
    }
}

pub struct ModelProto<'a> {
    pub raw: &'a [u8],
    pub ir_version: i64,
    pub opsets: Opsets<'a>,
    pub graph: Graph<'a>,
    pub functions: Vec<Function<'a>>,
    /// The name of each value, by id.
    pub names: Vec<&'a str>,
    pub has_external_data: bool,
    pub has_training_graphs: bool,
}

impl ModelProto<'_> {
    /// Before IR version 4 every initializer had to be listed as an input, and was constant.
    pub fn inputs_override_initializers(&self) -> bool {
        self.ir_version >= 4
    }
}

pub struct Function<'a> {
    pub domain: &'a str,
    pub name: &'a str,
    pub overload: &'a str,
    pub opsets: Opsets<'a>,
    pub defaults: Vec<Attribute<'a>>,
    pub body: Graph<'a>,
}

#[derive(Clone, Default)]
pub struct Graph<'a> {
    pub raw: &'a [u8],
    /// In dependency order.
    pub nodes: Vec<Node<'a>>,
    pub initializers: Vec<(ValueId, Tensor<'a>)>,
    pub inputs: Vec<ValueInfo<'a>>,
    pub outputs: Vec<ValueInfo<'a>>,
    pub value_info: Vec<ValueInfo<'a>>,
    /// Values that quantization annotations refer to by name.
    pub pinned: Vec<ValueId>,
}

#[derive(Default)]
pub struct Node<'a> {
    /// Empty for a node that a rewrite made.
    pub raw: &'a [u8],
    /// Whether `raw` holds more than inputs, outputs, a name, an operator and attributes.
    pub has_other_fields: bool,
    pub name: &'a str,
    pub op: &'a str,
    pub domain: &'a str,
    pub overload: &'a str,
    pub inputs: ValueIds,
    pub outputs: ValueIds,
    pub attributes: Attributes<'a>,
}

/// A derived clone would copy the ids one by one.
impl Clone for Node<'_> {
    fn clone(&self) -> Self {
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|ids| ValueIds::from_slice(ids));
        Self { inputs, outputs, attributes: self.attributes.clone(), ..*self }
    }
}

/// A node's attributes, which its copies share until one changes them.
#[derive(Clone, Default)]
pub struct Attributes<'a>(Option<Arc<[Attribute<'a>]>>);

impl<'a> Attributes<'a> {
    pub fn new(all: impl ExactSizeIterator<Item = Attribute<'a>>) -> Self {
        Self((all.len() > 0).then(|| all.collect()))
    }

    /// The attributes to change, if any of them holds a graph.
    pub fn with_graphs_mut(&mut self) -> &mut [Attribute<'a>] {
        match &mut self.0 {
            Some(all) if all.iter().any(|it| !it.value.graphs().is_empty()) => Arc::make_mut(all),
            _ => &mut [],
        }
    }
}

impl<'a> Deref for Attributes<'a> {
    type Target = [Attribute<'a>];

    fn deref(&self) -> &Self::Target {
        self.0.as_deref().unwrap_or(&[])
    }
}

impl<'a> Node<'a> {
    /// Whether this is the standard operator `op`.
    pub fn is(&self, op: &str) -> bool {
        self.op == op && self.domain.is_empty()
    }

    /// Its name, or else that of its first output.
    pub fn label(&self, names: &[&'a str]) -> &'a str {
        match (self.name, self.outputs.iter().find(|id| id.is_present())) {
            ("", Some(output)) => names[output.index()],
            (name, _) => name,
        }
    }

    pub fn input(&self, index: usize) -> ValueId {
        self.inputs.get(index).copied().unwrap_or_default()
    }

    pub fn attribute(&self, name: &str) -> Option<&AttributeValue<'a>> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|found| &found.value)
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph<'a>> {
        self.attributes.iter().flat_map(|attribute| attribute.value.graphs())
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph<'a>> {
        self.attributes.with_graphs_mut().iter_mut().flat_map(|attribute| {
            match &mut attribute.value {
                AttributeValue::Graph(graph) => std::slice::from_mut(&mut **graph),
                AttributeValue::Graphs(graphs) => graphs,
                _ => &mut [],
            }
        })
    }

    /// Visits every value that the node or one of its subgraphs reads.
    pub fn each_use(&self, visit: &mut impl FnMut(ValueId)) {
        self.inputs.iter().copied().for_each(&mut *visit);
        for graph in self.subgraphs() {
            graph.nodes.iter().for_each(|node| node.each_use(visit));
            graph.outputs.iter().for_each(|output| visit(output.id));
        }
    }
}

#[derive(Clone)]
pub struct Attribute<'a> {
    /// Empty for an attribute that a rewrite made.
    pub raw: &'a [u8],
    pub name: &'a str,
    pub value: AttributeValue<'a>,
}

#[derive(Clone)]
pub enum AttributeValue<'a> {
    Float(f32),
    Int(i64),
    String(&'a [u8]),
    Tensor(Tensor<'a>),
    Graph(Box<Graph<'a>>),
    Type(Box<Declared<'a>>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    /// How many there are; no shape depends on their text.
    Strings(usize),
    Graphs(Vec<Graph<'a>>),
    /// Stands for the calling node's attribute of this name.
    Reference(&'a str),
    Other,
}

impl<'a> AttributeValue<'a> {
    pub fn graphs(&self) -> &[Graph<'a>] {
        match self {
            AttributeValue::Graph(graph) => std::slice::from_ref(graph),
            AttributeValue::Graphs(graphs) => graphs,
            _ => &[],
        }
    }
}

#[derive(Clone, Default)]
pub struct ValueInfo<'a> {
    pub raw: &'a [u8],
    pub id: ValueId,
    pub declared: Declared<'a>,
}

/// A type as the file states it.
#[derive(Clone, Default)]
pub enum Declared<'a> {
    #[default]
    Missing,
    Tensor(Option<ElementType>, Option<Arc<[DeclaredDim<'a>]>>),
    Sequence(Box<Declared<'a>>),
    Optional(Box<Declared<'a>>),
    Map(Option<ElementType>, Box<Declared<'a>>),
    /// A sparse tensor or an opaque type, which no rule looks into.
    Other,
}

#[derive(Clone, Copy)]
pub enum DeclaredDim<'a> {
    Unnamed,
    Fixed(i64),
    Named(&'a str),
}
