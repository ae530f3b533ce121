//! Parses a model's messages, turning names into ids on the way.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::field::*;
use super::link::{Linker, sort_nodes};
use super::wire::{Field, each_field};
use super::*;
use crate::error::{Error, Result};

/// Parses a `StringStringEntryProto`.
pub fn entry(raw: &[u8]) -> Result<(&str, &str)> {
    let mut pair = ("", "");
    each_field(raw, |field| {
        match field.number {
            entry::KEY => pair.0 = field.text()?,
            entry::VALUE => pair.1 = field.text()?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(pair)
}

impl<'a> ModelProto<'a> {
    pub fn parse(raw: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::default();
        let (mut ir_version, mut has_training_graphs) = (None, false);
        let (mut opsets, mut graphs, mut functions) = (Opsets::default(), Vec::new(), Vec::new());
        each_field(raw, |field| {
            match field.number {
                model::IR_VERSION => ir_version = Some(field.int()?),
                model::OPSET => opsets.0.push(parse_opset(field.bytes()?)?),
                model::GRAPH => graphs.push(field.bytes()?),
                model::FUNCTION => functions.push(reader.function(field.bytes()?)?),
                model::TRAINING => has_training_graphs = true,
                _ => {}
            }
            Ok(())
        })?;
        let lacking =
            |what| Error::invalid(format!("not an ONNX model, or a truncated one: {what}"));
        let [graph] = graphs[..] else { return Err(lacking("it must hold exactly one graph")) };
        let ir_version = ir_version.ok_or_else(|| lacking("it has no IR version"))?;
        let graph = reader.graph(graph)?;
        if opsets.0.is_empty() {
            return Err(lacking("it imports no operator set"));
        }
        let Reader { linker, has_external_data, .. } = reader;
        let names = linker.names;
        Ok(Self {
            raw,
            ir_version,
            opsets,
            graph,
            functions,
            names,
            has_external_data,
            has_training_graphs,
        })
    }
}

fn parse_domain(field: Field<'_>) -> Result<&str> {
    Ok(Some(field.text()?).filter(|&domain| domain != "ai.onnx").unwrap_or(""))
}

fn parse_opset(raw: &[u8]) -> Result<(&str, i64)> {
    let mut import = ("", 0);
    each_field(raw, |field| {
        match field.number {
            opset::DOMAIN => import.0 = parse_domain(field)?,
            opset::VERSION => import.1 = field.int()?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(import)
}

fn parse_type(raw: &[u8], depth: usize) -> Result<Declared<'_>> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!("types nest more than {MAX_DEPTH} deep")));
    }
    let mut declared = Declared::Missing;
    each_field(raw, |kind| {
        let (mut dtype, mut dims, mut inner) = (None, None, Declared::Missing);
        let mut parse_parts = || {
            each_field(kind.bytes()?, |part| {
                match (kind.number, part.number) {
                    (type_kind::TENSOR, tensor_type::ELEMENT) | (type_kind::MAP, map_type::KEY) => {
                        dtype = ElementType::from_code(part.int()?);
                    }
                    (type_kind::TENSOR, tensor_type::SHAPE) => {
                        dims = Some(parse_shape(part.bytes()?)?)
                    }
                    (type_kind::SEQUENCE | type_kind::OPTIONAL, container_type::ELEMENT)
                    | (type_kind::MAP, map_type::VALUE) => {
                        inner = parse_type(part.bytes()?, depth + 1)?
                    }
                    _ => {}
                }
                Ok(())
            })
        };
        declared = match kind.number {
            type_kind::TENSOR => parse_parts().map(|()| Declared::Tensor(dtype, dims))?,
            type_kind::SEQUENCE => parse_parts().map(|()| Declared::Sequence(inner.into()))?,
            type_kind::OPTIONAL => parse_parts().map(|()| Declared::Optional(inner.into()))?,
            type_kind::MAP => parse_parts().map(|()| Declared::Map(dtype, inner.into()))?,
            type_kind::SPARSE | type_kind::OPAQUE => Declared::Other,
            _ => return Ok(()),
        };
        Ok(())
    })?;
    Ok(declared)
}

fn parse_shape(raw: &[u8]) -> Result<Arc<[DeclaredDim<'_>]>> {
    let mut dims = SmallVec::<[_; 8]>::new();
    each_field(raw, |field| {
        if field.number != shape::DIM {
            return Ok(());
        }
        if dims.len() == MAX_RANK {
            return Err(Error::invalid(format!("a declared rank is past the limit of {MAX_RANK}")));
        }
        let mut parsed = DeclaredDim::Unnamed;
        each_field(field.bytes()?, |part| {
            // Converters spell "unknown" as -1, "?" and so on; two such dims need not be equal.
            match part.number {
                dim::VALUE if part.int()? >= 0 => parsed = DeclaredDim::Fixed(part.int()?),
                dim::PARAM if !matches!(part.text()?.trim(), "" | "?" | "*" | "-1" | "None") => {
                    parsed = DeclaredDim::Named(part.text()?);
                }
                _ => {}
            }
            Ok(())
        })?;
        dims.push(parsed);
        Ok(())
    })?;
    Ok(dims[..].into())
}

/// The parts of a graph or function, before names are resolved.
#[derive(Default)]
struct Parts<'a> {
    nodes: Vec<&'a [u8]>,
    initializers: Vec<Field<'a>>,
    inputs: Vec<(&'a str, ValueInfo<'a>)>,
    outputs: Vec<(&'a str, ValueInfo<'a>)>,
    value_info: Vec<&'a [u8]>,
    pinned: Vec<&'a str>,
}

#[derive(Default)]
struct Reader<'a> {
    linker: Linker<'a>,
    has_external_data: bool,
    /// The types so far, by their bytes. A model's annotations repeat a few.
    types: FxHashMap<&'a [u8], Declared<'a>>,
    /// Those of the nodes being read, the outermost first.
    attributes: Vec<Attribute<'a>>,
}

impl<'a> Reader<'a> {
    /// A `ValueInfoProto` whose name has no id yet.
    fn value_info(&mut self, raw: &'a [u8]) -> Result<(&'a str, ValueInfo<'a>)> {
        let (mut name, mut info) = ("", ValueInfo { raw, ..ValueInfo::default() });
        each_field(raw, |field| {
            match field.number {
                value_info::NAME => name = field.text()?,
                value_info::TYPE => {
                    info.declared = match self.types.entry(field.bytes()?) {
                        Entry::Occupied(known) => known.get().clone(),
                        Entry::Vacant(new) => new.insert(parse_type(field.bytes()?, 0)?).clone(),
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok((name, info))
    }

    fn tensor(&mut self, field: Field<'a>) -> Result<(&'a str, Tensor<'a>)> {
        let parsed = Tensor::parse(field.bytes()?)?;
        self.has_external_data |= matches!(parsed.1.data, Data::External { .. });
        Ok(parsed)
    }

    fn sparse_tensor(&mut self, field: Field<'a>) -> Result<(&'a str, Tensor<'a>)> {
        // Either of its two parts may be external; the writer looks.
        self.has_external_data = true;
        Tensor::parse_sparse(field.bytes()?)
    }

    fn graph(&mut self, raw: &'a [u8]) -> Result<Graph<'a>> {
        let mut parts = Parts::default();
        each_field(raw, |field| {
            match field.number {
                graph::NODE => parts.nodes.push(field.bytes()?),
                graph::INITIALIZER | graph::SPARSE_INITIALIZER => parts.initializers.push(field),
                graph::INPUT => parts.inputs.push(self.value_info(field.bytes()?)?),
                graph::OUTPUT => parts.outputs.push(self.value_info(field.bytes()?)?),
                graph::VALUE_INFO => parts.value_info.push(field.bytes()?),
                graph::QUANTIZATION => each_field(field.bytes()?, |part| {
                    match part.number {
                        quantization::TENSOR => parts.pinned.push(part.text()?),
                        quantization::PARAMETER => parts.pinned.push(entry(part.bytes()?)?.1),
                        _ => {}
                    }
                    Ok(())
                })?,
                _ => {}
            }
            Ok(())
        })?;
        self.link(raw, parts)
    }

    fn function(&mut self, raw: &'a [u8]) -> Result<Function<'a>> {
        let (mut domain, mut name, mut overload) = ("", "", "");
        let (mut parts, mut opsets, mut defaults) =
            (Parts::default(), Opsets::default(), Vec::new());
        each_field(raw, |field| {
            match field.number {
                function::NAME => name = field.text()?,
                function::DOMAIN => domain = parse_domain(field)?,
                function::OVERLOAD => overload = field.text()?,
                function::INPUT => parts.inputs.push((field.text()?, ValueInfo::default())),
                function::OUTPUT => parts.outputs.push((field.text()?, ValueInfo::default())),
                function::NODE => parts.nodes.push(field.bytes()?),
                function::VALUE_INFO => parts.value_info.push(field.bytes()?),
                function::OPSET => opsets.0.push(parse_opset(field.bytes()?)?),
                function::DEFAULT => defaults.push(self.attribute(field.bytes()?)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Function { domain, name, overload, opsets, defaults, body: self.link(raw, parts)? })
    }

    fn link(&mut self, raw: &'a [u8], parts: Parts<'a>) -> Result<Graph<'a>> {
        let mut graph = Graph { raw, ..Graph::default() };
        self.linker.enter(parts.nodes.len() + parts.initializers.len() + parts.inputs.len())?;
        for (name, info) in parts.inputs {
            graph.inputs.push(ValueInfo { id: self.linker.define(name)?, ..info });
        }
        let first_initializer = ValueId(self.linker.names.len() as u32);
        graph.initializers.reserve(parts.initializers.len());
        for field in parts.initializers {
            let (name, tensor) = match field.number {
                graph::INITIALIZER => self.tensor(field)?,
                _ => self.sparse_tensor(field)?,
            };
            let input = self.linker.local(name).filter(|&id| id < first_initializer);
            graph.initializers.push((input.map_or_else(|| self.linker.define(name), Ok)?, tensor));
        }
        graph.nodes.reserve(parts.nodes.len());
        for node in parts.nodes {
            graph.nodes.push(self.node(node)?);
        }
        for (name, info) in parts.outputs {
            graph.outputs.push(ValueInfo { id: self.linker.refer(name), ..info });
        }
        graph.value_info.reserve(parts.value_info.len());
        for raw in parts.value_info {
            let (name, info) = self.value_info(raw)?;
            graph.value_info.extend(self.linker.local(name).map(|id| ValueInfo { id, ..info }));
        }
        graph.pinned.extend(parts.pinned.iter().filter_map(|name| self.linker.local(name)));
        if self.linker.leave(&mut graph)? {
            sort_nodes(&mut graph.nodes, &self.linker.names)?;
        }
        Ok(graph)
    }

    fn node(&mut self, raw: &'a [u8]) -> Result<Node<'a>> {
        let mut parsed = Node { raw, ..Node::default() };
        let (mut outputs, first_attribute) = (SmallVec::<[&str; 4]>::new(), self.attributes.len());
        each_field(raw, |field| {
            match field.number {
                node::INPUT => parsed.inputs.push(self.linker.refer(field.text()?)),
                node::OUTPUT => outputs.push(field.text()?),
                node::NAME => parsed.name = field.text()?,
                node::OP_TYPE => parsed.op = field.text()?,
                node::ATTRIBUTE => {
                    let attribute = self.attribute(field.bytes()?)?;
                    self.attributes.push(attribute);
                }
                number => {
                    parsed.has_other_fields = true;
                    match number {
                        node::DOMAIN => parsed.domain = parse_domain(field)?,
                        node::OVERLOAD => parsed.overload = field.text()?,
                        _ => {}
                    }
                }
            }
            Ok(())
        })?;
        parsed.attributes = Attributes::new(self.attributes.drain(first_attribute..));
        for name in outputs {
            parsed.outputs.push(self.linker.define(name)?);
        }
        Ok(parsed)
    }

    fn attribute(&mut self, raw: &'a [u8]) -> Result<Attribute<'a>> {
        use AttributeValue as V;
        let (mut name, mut reference, mut kind, mut value) = ("", "", 0, None);
        let (mut floats, mut ints, mut strings, mut graphs) =
            (Vec::new(), Vec::new(), 0, Vec::new());
        each_field(raw, |field| {
            match field.number {
                attribute::NAME => name = field.text()?,
                attribute::KIND => kind = field.int()? as u32,
                attribute::REFERENCE => reference = field.text()?,
                attribute::FLOAT => value = Some(V::Float(field.float()?)),
                attribute::INT => value = Some(V::Int(field.int()?)),
                attribute::STRING => value = Some(V::String(field.bytes()?)),
                attribute::TENSOR => value = Some(V::Tensor(self.tensor(field)?.1)),
                attribute::SPARSE => value = Some(V::Tensor(self.sparse_tensor(field)?.1)),
                attribute::GRAPH => value = Some(V::Graph(self.graph(field.bytes()?)?.into())),
                attribute::TYPE => value = Some(V::Type(parse_type(field.bytes()?, 0)?.into())),
                attribute::FLOATS => {
                    floats.extend(field.fixed(4).map(|bits| f32::from_bits(bits as u32)))
                }
                attribute::INTS => field.each_int(|int| ints.push(int))?,
                attribute::STRINGS => strings += 1,
                attribute::GRAPHS => graphs.push(self.graph(field.bytes()?)?),
                attribute::TENSORS => drop(self.tensor(field)?),
                attribute::SPARSES => drop(self.sparse_tensor(field)?),
                _ => {}
            }
            Ok(())
        })?;
        // Writers that follow proto3 leave out zeros and empty lists, so the kind has the last word.
        let value = match (value, kind) {
            _ if !reference.is_empty() => V::Reference(reference),
            _ if kind == attribute_kind::INTS || !ints.is_empty() => V::Ints(ints),
            _ if kind == attribute_kind::FLOATS || !floats.is_empty() => V::Floats(floats),
            _ if kind == attribute_kind::STRINGS || strings > 0 => V::Strings(strings),
            _ if !graphs.is_empty() => V::Graphs(graphs),
            (Some(value), _) => value,
            (None, attribute_kind::FLOAT) => V::Float(0.0),
            (None, attribute_kind::INT) => V::Int(0),
            (None, attribute_kind::STRING) => V::String(&[]),
            (None, _) => V::Other,
        };
        Ok(Attribute { raw, name, value })
    }
}
