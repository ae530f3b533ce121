//! What one graph has computed so far, kept so that nothing is computed twice.

use std::hash::BuildHasher;
use std::sync::Arc;

use dimwise_shape::Size;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::contents::Element;
use crate::element::ElementType;
use crate::proto::{Attribute, AttributeValue, Graph, Node, ValueId};
use crate::rules;
use crate::value::{Shape, Value};

/// A small tensor, as a key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Contents {
    pub dtype: ElementType,
    pub shape: Shape,
    pub elements: Arc<[Element]>,
}

impl Contents {
    fn of(value: &Value) -> Option<Self> {
        Some(Self {
            elements: value.contents.clone()?,
            dtype: value.dtype()?,
            shape: value.ty.shape()?.clone(),
        })
    }

    pub fn of_constant(value: &Value) -> Option<Self> {
        value.constant().and_then(|_| Self::of(value))
    }

    pub fn len(&self) -> usize {
        self.elements.len()
    }
}

#[derive(Default)]
pub struct Scope<'m> {
    pub nodes: Vec<Node<'m>>,
    pub outputs: FxHashSet<ValueId>,
    producers: FxHashMap<ValueId, usize>,
    by_fingerprint: FxHashMap<u64, usize>,
    by_contents: FxHashMap<Contents, ValueId>,
    by_source: FxHashMap<u32, SmallVec<[ValueId; MAX_CANDIDATES]>>,
    /// For each symbolic length, the first tensors that have it: inputs, and those whose shape is taken.
    pub holders: FxHashMap<Size, Vec<ValueId>>,
    /// For each symbolic length, the first outputs of `Shape` that list it.
    pub listings: FxHashMap<Size, Vec<ValueId>>,
}

/// How many values are kept for one length, or for one source of elements.
const MAX_CANDIDATES: usize = 4;

fn note<'a>(
    table: &mut FxHashMap<Size, Vec<ValueId>>,
    id: ValueId,
    lengths: impl Iterator<Item = &'a Size>,
) {
    for length in lengths.filter(|length| length.as_int().is_none()) {
        let known = table.entry(length.clone()).or_default();
        if known.len() < MAX_CANDIDATES && !known.contains(&id) {
            known.push(id);
        }
    }
}

/// Whether two runs of the node on the same inputs give the same outputs.
fn is_repeatable(node: &Node<'_>) -> bool {
    let draws = node.op.starts_with("Random")
        || node.op.ends_with("Dropout")
        || matches!(node.op, "Bernoulli" | "Multinomial");
    !draws && node.subgraphs().next().is_none() && rules::find(node.domain, node.op).is_some()
}

fn is_same_attribute(a: &Attribute<'_>, b: &Attribute<'_>) -> bool {
    a.name == b.name
        && match (&a.value, &b.value) {
            (AttributeValue::Int(a), AttributeValue::Int(b)) => a == b,
            (AttributeValue::Ints(a), AttributeValue::Ints(b)) => a == b,
            _ => a.raw == b.raw,
        }
}

pub fn fingerprint(node: &Node<'_>) -> u64 {
    let attribute = |attribute: &Attribute<'_>| match &attribute.value {
        AttributeValue::Int(value) => FxBuildHasher.hash_one((attribute.name, value)),
        AttributeValue::Ints(values) => FxBuildHasher.hash_one((attribute.name, values)),
        _ => FxBuildHasher.hash_one(&attribute.raw[..attribute.raw.len().min(256)]),
    };
    FxBuildHasher.hash_one((
        node.op,
        &node.inputs,
        node.attributes.iter().map(attribute).fold(0, u64::wrapping_add),
    ))
}

impl<'m> Scope<'m> {
    pub fn new(graph: &Graph<'_>) -> Self {
        let mut scope = Self {
            outputs: graph.outputs.iter().map(|output| output.id).collect(),
            ..Self::default()
        };
        let count = graph.nodes.len();
        scope.nodes.reserve(count);
        scope.producers.reserve(count);
        scope.by_fingerprint.reserve(count);
        scope.by_contents.reserve(count / 4 + graph.initializers.len());
        scope.by_source.reserve(count + graph.initializers.len());
        scope
    }

    pub fn add(&mut self, node: Node<'m>) {
        let fingerprint = fingerprint(&node);
        self.add_with(node, fingerprint);
    }

    pub fn add_with(&mut self, node: Node<'m>, fingerprint: u64) {
        self.producers.extend(
            node.outputs.iter().filter(|id| id.is_present()).map(|&id| (id, self.nodes.len())),
        );
        self.by_fingerprint.insert(fingerprint, self.nodes.len());
        self.nodes.push(node);
    }

    /// The node of this graph that makes `id`, if it is one of the standard operators `ops`.
    pub fn producer(&self, id: ValueId, ops: &[&str]) -> Option<&Node<'m>> {
        Some(&self.nodes[*self.producers.get(&id)?]).filter(|node| ops.iter().any(|op| node.is(op)))
    }

    pub fn is_computed(&self, id: ValueId) -> bool {
        self.producers.contains_key(&id)
    }

    /// An earlier node that does all that `node` does.
    pub fn find_repeat(&self, node: &Node<'_>, fingerprint: u64) -> Option<&Node<'m>> {
        let first = &self.nodes[*self.by_fingerprint.get(&fingerprint)?];
        let is_same = (first.op, first.domain, first.overload, &first.inputs)
            == (node.op, node.domain, node.overload, &node.inputs)
            && first
                .outputs
                .iter()
                .map(|id| id.is_present())
                .eq(node.outputs.iter().map(|id| id.is_present()))
            && first.attributes.len() == node.attributes.len()
            && node
                .attributes
                .iter()
                .all(|ours| first.attributes.iter().any(|theirs| is_same_attribute(ours, theirs)));
        (is_same && is_repeatable(node)).then_some(first)
    }

    /// An earlier value that is proved to equal `value`. If there is none, `id` is the first.
    pub fn find_equal(&mut self, id: ValueId, values: &[Value]) -> Option<ValueId> {
        let value = &values[id.index()];
        value.dtype().zip(value.shape())?;
        if let Some(contents) = Contents::of(value) {
            return Some(*self.by_contents.entry(contents).or_insert(id))
                .filter(|&first| first != id);
        }
        let views = self.by_source.entry(value.source).or_default();
        let first = views.iter().copied().find(|view| values[view.index()].ty == value.ty);
        if first.is_none() {
            views.truncate(MAX_CANDIDATES - 1);
            views.push(id);
        }
        first.filter(|&first| first != id)
    }

    pub fn note_lengths(&mut self, tensor: ValueId, value: &Value) {
        note(&mut self.holders, tensor, value.shape().into_iter().flatten());
    }

    pub fn note_shape(&mut self, node: &Node<'_>, shape: &Value) {
        let lengths = shape.contents().into_iter().flatten().filter_map(Element::as_size);
        node.outputs
            .first()
            .into_iter()
            .zip([lengths])
            .for_each(|(&id, lengths)| note(&mut self.listings, id, lengths));
    }
}
