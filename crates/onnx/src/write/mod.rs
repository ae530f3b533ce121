//! Encodes a graph again, copying every field that is not its to change.

mod types;

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::infer::Findings;
use crate::proto::field::*;
use crate::proto::wire::{Message, inner};
use crate::proto::{
    Attribute, AttributeValue, Data, Graph, ModelProto, Node, Tensor, ValueId, ValueInfo,
};
use types::{Policy, Types};

/// Which values get an annotation.
#[derive(Clone, Copy, PartialEq)]
pub enum Annotate {
    All,
    /// Those that have one, which changes only where it is refuted or a size is now fixed.
    Declared,
}

/// `model` with `graph` for its own. `names` are those of its values, by id.
pub fn encode<'a>(
    model: &ModelProto<'a>,
    graph: &'a Graph<'a>,
    names: &[impl AsRef<str>],
    findings: &Findings,
    annotate: Annotate,
) -> Result<Message<'a>> {
    let mut writer =
        Writer { old_names: &model.names, names, findings, annotate, types: Types::new(findings) };
    let mut message = Message::without(model.raw, &[model::GRAPH, model::OPSET])?;
    message.message(model::GRAPH, writer.graph(graph, true)?);
    // Operator sets come last, as in any writer, so that a truncated file is noticed.
    for opset in crate::proto::wire::payloads(model.raw, model::OPSET)? {
        message.bytes(model::OPSET, opset);
    }
    Ok(message)
}

struct Writer<'w, N> {
    old_names: &'w [&'w str],
    names: &'w [N],
    findings: &'w Findings,
    annotate: Annotate,
    types: Types<'w>,
}

impl<N: AsRef<str>> Writer<'_, N> {
    fn name(&self, id: ValueId) -> &str {
        self.names[id.index()].as_ref()
    }

    fn keeps_name(&self, id: ValueId) -> bool {
        let name = self.name(id);
        self.old_names.get(id.index()).is_some_and(|&old| std::ptr::eq(old, name) || old == name)
    }

    fn graph<'a>(&mut self, graph: &'a Graph<'a>, is_main: bool) -> Result<Message<'a>> {
        use graph::*;
        let mut message = Message::without(
            graph.raw,
            &[NODE, INITIALIZER, SPARSE_INITIALIZER, INPUT, OUTPUT, VALUE_INFO],
        )?;
        let nodes = graph.nodes.iter().map(|node| node.raw.len().min(512));
        let infos = graph.value_info.iter().map(|info| info.raw.len());
        message.reserve(nodes.chain(infos).sum::<usize>() + 256 * graph.initializers.len());
        for node in &graph.nodes {
            message.message(NODE, self.node(node)?);
        }
        for (id, tensor) in &graph.initializers {
            match tensor.data {
                Data::Sparse => {
                    message.message(SPARSE_INITIALIZER, sparse_tensor(tensor, self.name(*id))?)
                }
                _ if self.keeps_name(*id) => message.bytes(INITIALIZER, tensor.raw),
                _ => message.message(INITIALIZER, self.tensor(*id, tensor)?),
            }
        }
        // A subgraph's signature is left alone: runtimes take the shape of an empty loop's results from it.
        let (signature, interior) = match self.annotate {
            Annotate::All => {
                (if is_main { Policy::KeepNames } else { Policy::Correct }, Policy::Replace)
            }
            Annotate::Declared => (Policy::Correct, Policy::Correct),
        };
        for (number, infos) in [(INPUT, &graph.inputs), (OUTPUT, &graph.outputs)] {
            for info in infos {
                self.value_info(&mut message, number, info, signature)?;
            }
        }
        for info in &graph.value_info {
            self.value_info(&mut message, VALUE_INFO, info, interior)?;
        }
        if self.annotate == Annotate::All {
            let described: FxHashSet<_> =
                graph.value_info.iter().chain(&graph.outputs).map(|info| info.id).collect();
            for &id in graph.nodes.iter().flat_map(|node| &node.outputs) {
                if !described.contains(&id) && self.findings.values[id.index()].dtype().is_some() {
                    self.value_info(
                        &mut message,
                        VALUE_INFO,
                        &ValueInfo { id, ..ValueInfo::default() },
                        interior,
                    )?;
                }
            }
        }
        Ok(message)
    }

    fn value_info<'a>(
        &mut self,
        graph: &mut Message<'a>,
        number: u32,
        info: &ValueInfo<'a>,
        policy: Policy,
    ) -> Result<()> {
        let Findings { set_names, refuted, .. } = self.findings;
        let is_true = set_names.is_empty() && !refuted.contains_key(&info.id);
        if policy == Policy::Correct && is_true && !info.raw.is_empty() && self.keeps_name(info.id)
        {
            graph.bytes(number, info.raw);
            return Ok(());
        }
        let mut message = Message::default();
        message.text(value_info::NAME, self.name(info.id));
        let ty = self.types.encode(info, inner(info.raw, value_info::TYPE)?, policy)?;
        let replaced = [value_info::NAME, value_info::TYPE];
        message.copy_from(info.raw, &replaced[..1 + usize::from(ty.is_some())])?;
        ty.into_iter().for_each(|ty| message.message(value_info::TYPE, ty));
        graph.message(number, message);
        Ok(())
    }

    fn node<'a>(&mut self, node: &'a Node<'a>) -> Result<Message<'a>> {
        use node::*;
        let mut message = Message::default();
        node.inputs.iter().for_each(|&id| message.text(INPUT, self.name(id)));
        node.outputs.iter().for_each(|&id| message.text(OUTPUT, self.name(id)));
        if !node.name.is_empty() {
            message.text(NAME, node.name);
        }
        message.text(OP_TYPE, node.op);
        for attribute in node.attributes.iter() {
            match attribute.value {
                AttributeValue::Graph(_) | AttributeValue::Graphs(_) => {
                    message.message(ATTRIBUTE, self.attribute(attribute)?)
                }
                AttributeValue::Int(_) | AttributeValue::Ints(_) if attribute.raw.is_empty() => {
                    message.message(ATTRIBUTE, self.attribute(attribute)?)
                }
                _ => message.bytes(ATTRIBUTE, attribute.raw),
            }
        }
        if node.has_other_fields {
            message.copy_from(node.raw, &[INPUT, OUTPUT, NAME, OP_TYPE, ATTRIBUTE])?;
        }
        Ok(message)
    }

    /// Encodes an attribute that holds graphs, or that a rewrite made.
    fn attribute<'a>(&mut self, attribute: &'a Attribute<'a>) -> Result<Message<'a>> {
        use attribute::*;
        let mut message = Message::without(attribute.raw, &[NAME, GRAPH, GRAPHS])?;
        message.text(NAME, attribute.name);
        match &attribute.value {
            AttributeValue::Graph(graph) => message.message(GRAPH, self.graph(graph, false)?),
            AttributeValue::Graphs(graphs) => {
                for graph in graphs {
                    message.message(GRAPHS, self.graph(graph, false)?);
                }
            }
            AttributeValue::Int(value) => {
                message.int(INT, *value);
                message.int(KIND, attribute_kind::INT.into());
            }
            AttributeValue::Ints(values) => {
                values.iter().for_each(|&value| message.int(INTS, value));
                message.int(KIND, attribute_kind::INTS.into());
            }
            _ => unreachable!("rewrites make only attributes of integers"),
        }
        Ok(message)
    }

    /// Encodes an initializer that has a new name, or that a rewrite made.
    fn tensor<'a>(&self, id: ValueId, tensor: &Tensor<'a>) -> Result<Message<'a>> {
        let mut message = renamed(tensor.raw, self.name(id))?;
        if let (Data::Made, Some(dtype)) = (&tensor.data, tensor.dtype) {
            let (elements, mut bytes) = (&self.findings.values[id.index()].contents, Vec::new());
            for element in elements.as_deref().unwrap_or(&[]) {
                let bits = element.to_bits(dtype).unwrap_or(0).to_le_bytes();
                bytes.extend_from_slice(&bits[..dtype.bits() as usize / 8]);
            }
            tensor.dims.iter().for_each(|&dim| message.int(tensor::DIMS, dim));
            message.int(tensor::DATA_TYPE, dtype as i64);
            message.text(tensor::RAW, bytes);
        }
        Ok(message)
    }
}

fn renamed<'a>(tensor: &'a [u8], name: &str) -> Result<Message<'a>> {
    let mut message = Message::default();
    message.text(tensor::NAME, name);
    message.copy_from(tensor, &[tensor::NAME])?;
    Ok(message)
}

fn sparse_tensor<'a>(tensor: &Tensor<'a>, name: &str) -> Result<Message<'a>> {
    let mut message = Message::without(tensor.raw, &[sparse::VALUES])?;
    message.message(sparse::VALUES, renamed(inner(tensor.raw, sparse::VALUES)?, name)?);
    Ok(message)
}
