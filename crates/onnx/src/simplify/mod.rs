//! Makes a model smaller in one pass over its nodes, and one back to drop the dead ones.
//!
//! The inference behind it assumes nothing, so every rewrite holds for every input that the model
//! runs on, empty ones included.

mod names;
mod no_ops;
mod prune;
mod repeats;
mod rewrites;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use dimwise_shape::Size;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contents::Element;
use crate::element::ElementType;
use crate::error::Result;
use crate::infer::Findings;
use crate::model::Model;
use crate::proto::wire::Message;
use crate::proto::{AttributeValue, Data, Graph, Node, Tensor, ValueId, ValueInfo};
use crate::report::{Diagnostic, Severity};
use crate::value::{Type, Value};
use crate::write::{self, Annotate};
use names::Names;
use repeats::{Contents, Scope};

/// The most elements that a folded constant may have.
pub const FOLD_LIMIT: usize = 16_384;
/// A folded constant with more elements than this may be no larger than one that it is made of.
const GROWTH_LIMIT: usize = 4096;

/// A simplified model, ready to be written.
pub struct Simplified<'m> {
    model: &'m Model,
    graph: Graph<'m>,
    names: Vec<Cow<'m, str>>,
    findings: Findings,
    nodes_before: usize,
}

fn count_nodes(graph: &Graph<'_>) -> usize {
    graph.nodes.iter().map(|node| 1 + node.subgraphs().map(count_nodes).sum::<usize>()).sum()
}

impl Simplified<'_> {
    /// The number of nodes in the original, with those of its subgraphs.
    pub fn nodes_before(&self) -> usize {
        self.nodes_before
    }

    /// The number of nodes that are left.
    pub fn nodes_after(&self) -> usize {
        count_nodes(&self.graph)
    }

    /// What kept the model from being simplified further, and which annotations were false.
    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.findings.diagnostics.iter().filter(|diagnostic| diagnostic.severity > Severity::Note)
    }

    fn encode(&self) -> Result<Message<'_>> {
        write::encode(
            self.model.proto()?,
            &self.graph,
            &self.names,
            &self.findings,
            Annotate::Declared,
        )
    }

    /// Writes the model, as [`Inference::save`](crate::Inference::save) does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.model.source().save(self.model.proto()?, &self.encode()?, path.as_ref())
    }

    /// The serialised model. References to external data stay as they are.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.encode()?.to_vec())
    }
}

pub fn run(model: &Model, mut findings: Findings) -> Result<Simplified<'_>> {
    let proto = model.proto()?;
    let (mut graph, nodes_before) = (proto.graph.clone(), count_nodes(&proto.graph));
    let mut names = Names::new(&proto.names, &graph);
    if proto.has_training_graphs || graph.nodes.iter().any(|node| node.op == "Gradient") {
        let message =
            "a model for training refers to its values by name, so its nodes are left as they are"
                .into();
        findings.diagnostics.push(Diagnostic { severity: Severity::Warning, node: None, message });
        return Ok(Simplified { model, graph, names: names.into_list(), findings, nodes_before });
    }
    let mut simplifier = Simplifier {
        replacements: (0..proto.names.len() as u32).map(ValueId).collect(),
        opset: proto.opsets.version("").unwrap_or(0),
        original: &proto.graph,
        shows_zero_sign: OnceCell::new(),
        findings: &mut findings,
        names: &mut names,
        constants: FxHashMap::default(),
        initializers: Vec::new(),
    };
    simplifier.constants.reserve(graph.initializers.len() + graph.nodes.len() / 8);
    simplifier.pool_initializers(&graph);
    simplifier.graph(&mut graph);
    graph.initializers.append(&mut simplifier.initializers);

    let was_input =
        |id| proto.graph.inputs.binary_search_by_key(&id, |input: &ValueInfo<'_>| input.id).is_ok();
    let are_inputs_constant = !proto.inputs_override_initializers();
    prune::drop_dead(&mut graph, names.len(), &|id| !are_inputs_constant && was_input(id));
    if are_inputs_constant {
        prune::list_initializers_as_inputs(&mut graph, &proto.graph);
    }
    prune::elide_output_copies(&mut graph, &mut names);
    Ok(Simplified { model, graph, names: names.into_list(), findings, nodes_before })
}

struct Simplifier<'s, 'm> {
    findings: &'s mut Findings,
    names: &'s mut Names<'m>,
    opset: i64,
    /// For each value, the one to use in its place.
    replacements: Vec<ValueId>,
    original: &'m Graph<'m>,
    /// Traced when it is first needed.
    shows_zero_sign: OnceCell<Vec<bool>>,
    constants: FxHashMap<Contents, ValueId>,
    /// New constants. They go to the main graph, where every subgraph sees them.
    initializers: Vec<(ValueId, Tensor<'m>)>,
}

impl<'m> Simplifier<'_, 'm> {
    fn value(&self, id: ValueId) -> &Value {
        &self.findings.values[id.index()]
    }

    fn shape(&self, id: ValueId) -> Option<&[Size]> {
        self.value(id).shape()
    }

    fn replace(&mut self, id: ValueId, by: ValueId) {
        if id.is_present() {
            self.replacements[id.index()] = by;
        }
    }

    /// Lets the first of equal initializers of the main graph stand for the others.
    fn pool_initializers(&mut self, graph: &Graph<'m>) {
        let outputs: FxHashSet<_> = graph.outputs.iter().map(|output| output.id).collect();
        for &(id, _) in graph
            .initializers
            .iter()
            .filter(|(id, _)| !outputs.contains(id) && !graph.pinned.contains(id))
        {
            if let Some(key) = Contents::of_constant(self.value(id)) {
                self.replacements[id.index()] = *self.constants.entry(key).or_insert(id);
            }
        }
    }

    fn graph(&mut self, graph: &mut Graph<'m>) {
        let mut scope = Scope::new(graph);
        for id in graph
            .inputs
            .iter()
            .map(|input| input.id)
            .chain(graph.initializers.iter().map(|(id, _)| *id))
        {
            scope.find_equal(id, &self.findings.values);
            scope.note_lengths(id, self.value(id));
        }
        let produced = graph.nodes.iter().flat_map(|node| &node.outputs);
        let own_outputs: FxHashSet<_> =
            produced.filter(|id| scope.outputs.contains(id)).copied().collect();
        for node in std::mem::take(&mut graph.nodes) {
            self.node(node, graph, &mut scope);
        }
        // An output keeps its name, so one that was replaced is copied from its replacement.
        let mut copied = FxHashSet::default();
        for output in graph.outputs.iter_mut() {
            let by = self.replacements[output.id.index()];
            if by != output.id && !own_outputs.contains(&output.id) {
                output.id = by;
            } else if by != output.id && copied.insert(output.id) {
                scope.nodes.push(Node {
                    op: "Identity",
                    inputs: [by][..].into(),
                    outputs: [output.id][..].into(),
                    ..Node::default()
                });
            }
        }
        graph.nodes = scope.nodes;
    }

    fn node(&mut self, mut node: Node<'m>, graph: &mut Graph<'m>, scope: &mut Scope<'m>) {
        node.inputs.iter_mut().for_each(|id| *id = self.replacements[id.index()]);
        if node.is("If")
            && let Some(truth) = self.value(node.input(0)).as_size().and_then(Size::as_int)
        {
            return self.inline_branch(node, truth != 0, graph, scope);
        }
        let is_understood = node.domain.is_empty();
        for subgraph in node.subgraphs_mut() {
            if is_understood { self.graph(subgraph) } else { self.redirect(subgraph) }
        }
        if node.outputs.iter().any(|id| graph.pinned.contains(id)) {
            return scope.add(node);
        }
        if let [output] = node.outputs[..]
            && let Some(by) = self.stand_in(&node, output, scope)
        {
            return self.replace(output, by);
        }
        // The node still runs for those of its outputs that have no stand-in.
        for &output in node.outputs.iter().filter(|_| node.outputs.len() > 1) {
            if let Some(by) = self.stand_in(&node, output, scope)
                && !scope.outputs.contains(&output)
            {
                self.replace(output, by);
            }
        }
        self.rewrite(&mut node, scope);
        if let [output] = node.outputs[..]
            && let Some(by) =
                self.unchanged_input(&node, output).or_else(|| self.undone_input(&node, scope))
        {
            return self.replace(output, by);
        }
        let fingerprint = repeats::fingerprint(&node);
        match scope.find_repeat(&node, fingerprint).map(|first| first.outputs.clone()) {
            Some(outputs) => node
                .outputs
                .iter()
                .zip(outputs)
                .for_each(|(&id, by)| self.replace(id, self.replacements[by.index()])),
            None => {
                if node.is("Shape") {
                    scope.note_lengths(node.input(0), self.value(node.input(0)));
                    scope.note_shape(
                        &node,
                        self.value(node.outputs.first().copied().unwrap_or_default()),
                    );
                }
                scope.add_with(node, fingerprint);
            }
        }
    }

    /// A constant, or an earlier value, that equals `output`.
    fn stand_in(
        &mut self,
        node: &Node<'m>,
        output: ValueId,
        scope: &mut Scope<'m>,
    ) -> Option<ValueId> {
        let stored = match node.attribute("value") {
            Some(AttributeValue::Tensor(tensor)) if node.is("Constant") => Some(tensor),
            _ => None,
        };
        let value = self.value(output);
        let is_no_larger = |count| {
            node.inputs
                .iter()
                .any(|&id| !scope.is_computed(id) && self.value(id).count() >= Some(count))
        };
        let key = Contents::of_constant(value)
            .filter(|key| key.len() <= GROWTH_LIMIT || stored.is_some() || is_no_larger(key.len()));
        let frees_name = node.outputs.len() == 1 && !scope.outputs.contains(&output);
        let replaced = if frees_name { output } else { ValueId::ABSENT };
        match (key, stored) {
            (Some(key), _) => Some(self.constant(key, replaced)),
            (None, Some(tensor)) => {
                let id = self.add_value(replaced, value.clone());
                self.initializers.push((id, tensor.clone()));
                Some(id)
            }
            (None, None) => {
                let earlier = scope
                    .find_equal(output, &self.findings.values)
                    .map(|id| self.replacements[id.index()]);
                earlier.or_else(|| self.unchanged_input(node, output))
            }
        }
    }

    fn add_value(&mut self, replaced: ValueId, value: Value) -> ValueId {
        let id = self.names.add(replaced);
        self.findings.values.push(value);
        self.replacements.push(id);
        id
    }

    /// The initializer that holds `contents`.
    fn constant(&mut self, contents: Contents, replaced: ValueId) -> ValueId {
        if let Some(&id) = self.constants.get(&contents) {
            return id;
        }
        let Contents { dtype, shape, elements } = contents.clone();
        let dims = shape.iter().filter_map(Size::as_int).collect();
        let tensor = Tensor { raw: &[], dtype: Some(dtype), dims, data: Data::Made };
        let value = Value {
            ty: Type::Tensor(Some(dtype), Some(shape)),
            contents: Some(elements),
            ..Value::default()
        };
        let id = self.add_value(replaced, value);
        self.initializers.push((id, tensor));
        self.constants.insert(contents, id);
        id
    }

    fn int64s(&mut self, shape: &[Size], values: &[i64]) -> ValueId {
        let elements: Arc<[Element]> = values.iter().map(|&value| Element::int(value)).collect();
        self.constant(
            Contents { dtype: ElementType::Int64, shape: shape.into(), elements },
            ValueId::ABSENT,
        )
    }

    fn int64_list(&mut self, values: &[i64]) -> ValueId {
        self.int64s(&[values.len().into()], values)
    }

    fn inline_branch(
        &mut self,
        mut node: Node<'m>,
        truth: bool,
        graph: &mut Graph<'m>,
        scope: &mut Scope<'m>,
    ) {
        let name = if truth { "then_branch" } else { "else_branch" };
        let taken =
            node.attributes.with_graphs_mut().iter_mut().find_map(|attribute| match &mut attribute
                .value
            {
                AttributeValue::Graph(branch)
                    if attribute.name == name && branch.inputs.is_empty() =>
                {
                    Some(std::mem::take(&mut **branch))
                }
                _ => None,
            });
        let Some(mut branch) = taken else {
            node.subgraphs_mut().for_each(|subgraph| self.redirect(subgraph));
            return scope.add(node);
        };
        graph.initializers.append(&mut branch.initializers);
        graph.value_info.append(&mut branch.value_info);
        for mut inner in branch.nodes {
            // Node names need be unique only within one graph, so the branch's cannot come along.
            inner.name = "";
            self.node(inner, graph, scope);
        }
        for (&id, output) in node.outputs.iter().zip(&branch.outputs) {
            self.replace(id, self.replacements[output.id.index()]);
        }
    }

    /// Updates what a subgraph takes from outside, and changes nothing else in it.
    fn redirect(&self, graph: &mut Graph<'m>) {
        graph
            .outputs
            .iter_mut()
            .for_each(|output| output.id = self.replacements[output.id.index()]);
        for node in &mut graph.nodes {
            node.inputs.iter_mut().for_each(|id| *id = self.replacements[id.index()]);
            node.subgraphs_mut().for_each(|inner| self.redirect(inner));
        }
    }
}
