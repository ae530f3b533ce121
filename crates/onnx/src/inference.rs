use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::infer::Findings;
use crate::model::Model;
use crate::picture;
use crate::proto::wire::Message;
use crate::proto::{Graph, ModelProto, ValueId};
use crate::report::{Diagnostic, Requirement, UnknownLength};
use crate::value::Value;
use crate::write::{self, Annotate};

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is fed by the caller, or by the node that runs its subgraph. An initializer that the
    /// caller may override is one too.
    Input,
    /// It is stored in the file: an initializer, or the output of a `Constant`.
    Stored,
    /// A node computes it.
    Computed,
}

/// A value of the model, with its name.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'i> {
    /// Its name in the model.
    pub name: &'i str,
    /// Where it comes from.
    pub role: Role,
    /// How many subgraphs it lies within; 0 in the main graph.
    pub depth: usize,
    /// What is known of it.
    pub value: &'i Value,
}

struct Listed {
    id: ValueId,
    name: Range<u32>,
    role: Role,
    depth: u8,
}

/// The values that are the same for every input, each distinct one held once.
pub struct Constants<'i> {
    /// The distinct constants.
    pub pool: Vec<&'i Value>,
    /// For each of [`Inference::values`], its position in the pool if it is constant.
    pub positions: Vec<Option<usize>>,
}

/// What is known of a model's values, and what the model demands of its inputs.
pub struct Inference {
    model: Model,
    findings: Findings,
    listed: Vec<Listed>,
    outputs: Vec<ValueId>,
    /// The text of the names, kept here because the file may change after the call.
    names: String,
    by_name: OnceLock<FxHashMap<Box<str>, usize>>,
}

impl Inference {
    pub(crate) fn new(model: &Model, findings: Findings) -> Result<Inference> {
        let proto = model.proto()?;
        let mut inference = Inference {
            model: model.clone(),
            findings,
            listed: Vec::with_capacity(proto.names.len()),
            outputs: proto.graph.outputs.iter().map(|output| output.id).collect(),
            names: String::with_capacity(proto.names.iter().map(|name| name.len()).sum()),
            by_name: OnceLock::new(),
        };
        inference.list(proto, &proto.graph, 0);
        Ok(inference)
    }

    fn list(&mut self, model: &ModelProto<'_>, graph: &Graph<'_>, depth: u8) {
        let add = |this: &mut Self, id: ValueId, role| {
            if this.findings.values[id.index()].is_present() {
                let start = this.names.len() as u32;
                this.names += model.names[id.index()];
                this.listed.push(Listed { id, name: start..this.names.len() as u32, role, depth });
            }
        };
        // The inputs got their ids first, so an initializer that is also one has a low id.
        let last_input = graph.inputs.iter().map(|input| input.id).max().unwrap_or_default();
        let mut stored: Vec<_> = graph.initializers.iter().map(|(id, _)| *id).collect();
        if model.inputs_override_initializers() {
            stored.retain(|&id| id > last_input);
        }
        stored.sort_unstable();
        graph
            .inputs
            .iter()
            .filter(|input| stored.binary_search(&input.id).is_err())
            .for_each(|input| add(self, input.id, Role::Input));
        stored.into_iter().for_each(|id| add(self, id, Role::Stored));
        for node in &graph.nodes {
            node.subgraphs().for_each(|subgraph| self.list(model, subgraph, depth + 1));
            let role = if node.is("Constant") { Role::Stored } else { Role::Computed };
            node.outputs.iter().for_each(|&id| add(self, id, role));
        }
    }

    fn entry(&self, listed: &Listed) -> Entry<'_> {
        let name = &self.names[listed.name.start as usize..listed.name.end as usize];
        Entry {
            name,
            role: listed.role,
            depth: listed.depth.into(),
            value: &self.findings.values[listed.id.index()],
        }
    }

    /// The model that this is about, which can be inferred again without being parsed again.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Every value of the main graph, and of each subgraph that can run, in dependency order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.listed.iter().map(|listed| self.entry(listed))
    }

    /// The value of this name. One in the main graph goes before those in subgraphs.
    pub fn value(&self, name: &str) -> Option<&Value> {
        let by_name = self.by_name.get_or_init(|| {
            let mut order: Vec<_> = self.values().enumerate().collect();
            order.sort_by_key(|(at, entry)| std::cmp::Reverse((entry.depth, *at)));
            order.into_iter().map(|(at, entry)| (entry.name.into(), at)).collect()
        });
        Some(self.entry(&self.listed[*by_name.get(name)?]).value)
    }

    /// The model's inputs.
    pub fn inputs(&self) -> impl Iterator<Item = Entry<'_>> {
        self.values().take_while(|entry| entry.role == Role::Input && entry.depth == 0)
    }

    /// The model's outputs.
    pub fn outputs(&self) -> impl Iterator<Item = Entry<'_>> {
        let by_id: FxHashMap<_, _> = self.listed.iter().map(|listed| (listed.id, listed)).collect();
        self.outputs.iter().filter_map(move |id| Some(self.entry(by_id.get(id)?)))
    }

    /// Of the values that nodes compute: how many are [resolved](crate::Type::is_resolved), and how many there are.
    pub fn resolved(&self) -> (usize, usize) {
        let computed = self.values().filter(|entry| entry.role == Role::Computed);
        computed.fold((0, 0), |(resolved, total), entry| {
            (resolved + usize::from(entry.value.ty().is_resolved()), total + 1)
        })
    }

    /// What the model demands of its inputs' sizes, and what the inference assumed of them.
    pub fn requirements(&self) -> &[Requirement] {
        &self.findings.requirements
    }

    /// Where knowledge was lost, and which annotations are false.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.findings.diagnostics
    }

    /// The lengths that the inputs' sizes do not determine.
    pub fn unknown_lengths(&self) -> &[UnknownLength] {
        &self.findings.unknowns
    }

    /// The small values that are proved to be the same for every input.
    pub fn constants(&self) -> Constants<'_> {
        let (mut pool, mut known) = (Vec::new(), FxHashMap::default());
        let mut position = |value| {
            let key = (Value::dtype(value), value.shape(), value.constant()?);
            Some(*known.entry(key).or_insert_with(|| {
                pool.push(value);
                pool.len() - 1
            }))
        };
        let positions = self.values().map(|entry| position(entry.value)).collect();
        Constants { pool, positions }
    }

    /// A picture of the model in Graphviz's DOT language, with each value's type and each node's
    /// requirements and diagnostics.
    pub fn to_dot(&self) -> Result<String> {
        picture::draw(self.model.proto()?, &self.findings, None)
    }

    /// The part of [`to_dot`](Self::to_dot) that lies at most `steps` nodes before or after the
    /// node, input or computed value of this name.
    pub fn to_dot_around(&self, name: &str, steps: usize) -> Result<String> {
        picture::draw(self.model.proto()?, &self.findings, Some((name, steps)))
    }

    fn encode(&self) -> Result<Message<'_>> {
        let model = self.model.proto()?;
        write::encode(model, &model.graph, &model.names, &self.findings, Annotate::All)
    }

    /// Writes the model with every value annotated. The file appears whole or not at all, and may
    /// replace the model's own. External data is copied if it goes to another folder.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.model.source().save(self.model.proto()?, &self.encode()?, path.as_ref())
    }

    /// The model with every value annotated. References to external data stay as they are.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.encode()?.to_vec())
    }
}
