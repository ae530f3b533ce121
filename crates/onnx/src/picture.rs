//! Draws a model, or the part around a node, with what the inference found.

use dimwise_dot::{Dot, Look};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, ErrorKind, Result};
use crate::infer::Findings;
use crate::proto::{Graph, ModelProto, Node, ValueId};
use crate::report::NodeLabel;

/// A box of the picture.
struct Vertex<'m> {
    look: Look,
    lines: Vec<String>,
    /// The names that it can be asked for by.
    names: Vec<&'m str>,
    /// The vertices that feed it.
    sources: Vec<usize>,
}

enum Part {
    Vertex(usize),
    Cluster(String, Vec<Part>),
}

struct Picture<'m> {
    model: &'m ModelProto<'m>,
    findings: &'m Findings,
    /// The requirements and diagnostics of each node.
    remarks: FxHashMap<&'m NodeLabel, Vec<String>>,
    vertices: Vec<Vertex<'m>>,
    /// The vertex that gives each value. Stored values have none: they are lines of their users.
    producers: FxHashMap<ValueId, usize>,
}

/// The DOT text of the whole model, or of what lies within some steps of a named node or value.
pub fn draw(
    model: &ModelProto<'_>,
    findings: &Findings,
    around: Option<(&str, usize)>,
) -> Result<String> {
    let mut remarks = FxHashMap::<_, Vec<_>>::default();
    for it in &findings.requirements {
        let verb = if it.is_assumption { "assumes" } else { "demands" };
        remarks.entry(&it.node).or_default().push(format!("{verb} {it}"));
    }
    for (node, it) in findings.diagnostics.iter().filter_map(|it| Some((it.node.as_ref()?, it))) {
        remarks.entry(node).or_default().push(format!("{}: {}", it.severity, it.message));
    }
    let mut picture =
        Picture { model, findings, remarks, vertices: Vec::new(), producers: FxHashMap::default() };
    let mut parts = picture.graph(&model.graph);
    parts.extend(picture.outputs(&model.graph).into_iter().map(Part::Vertex));
    let shown = match around {
        Some((name, steps)) => picture.near(name, steps)?,
        None => vec![true; picture.vertices.len()],
    };
    let mut dot = Dot::default();
    picture.write(&parts, &shown, &mut dot);
    picture.connect(&shown, &mut dot);
    Ok(dot.to_string())
}

impl<'m> Picture<'m> {
    fn name(&self, id: ValueId) -> &'m str {
        self.model.names[id.index()]
    }

    fn add(&mut self, vertex: Vertex<'m>) -> usize {
        self.vertices.push(vertex);
        self.vertices.len() - 1
    }

    /// Adds the box of an input or an output.
    fn terminal(&mut self, look: Look, id: ValueId) -> usize {
        let lines = vec![self.name(id).into(), self.findings.values[id.index()].to_string()];
        let sources = self.producers.get(&id).copied().into_iter().collect();
        self.add(Vertex { look, lines, names: vec![self.name(id)], sources })
    }

    fn outputs(&mut self, graph: &Graph<'_>) -> Vec<usize> {
        graph.outputs.iter().map(|output| self.terminal(Look::Output, output.id)).collect()
    }

    fn graph(&mut self, graph: &'m Graph<'m>) -> Vec<Part> {
        let stored: FxHashSet<_> = graph.initializers.iter().map(|(id, _)| *id).collect();
        let mut parts = Vec::new();
        for id in graph.inputs.iter().map(|input| input.id).filter(|id| !stored.contains(id)) {
            let vertex = self.terminal(Look::Input, id);
            self.producers.insert(id, vertex);
            parts.push(Part::Vertex(vertex));
        }
        for node in graph.nodes.iter().filter(|node| !node.is("Constant")) {
            self.node(node, &mut parts);
        }
        parts
    }

    fn node(&mut self, node: &'m Node<'m>, parts: &mut Vec<Part>) {
        let values = &self.findings.values;
        let present =
            |ids: &'m [ValueId]| ids.iter().copied().filter(|id| values[id.index()].is_present());
        if present(&node.outputs).next().is_none() {
            // It lies in a branch that is never taken.
            return;
        }
        let (mut sources, mut stored) = (Vec::new(), Vec::new());
        for id in present(&node.inputs) {
            match self.producers.get(&id) {
                Some(&producer) => sources.push(producer),
                None => stored.push(format!("with {}", values[id.index()])),
            }
        }
        for attribute in node.attributes.iter() {
            for graph in attribute.value.graphs() {
                let mut inside = self.graph(graph);
                if graph.outputs.iter().all(|output| values[output.id.index()].is_present()) {
                    let outputs = self.outputs(graph);
                    sources.extend(&outputs);
                    inside.extend(outputs.into_iter().map(Part::Vertex));
                }
                parts.push(Part::Cluster(format!("{} of {}", attribute.name, node.op), inside));
            }
        }
        let label = NodeLabel { name: node.label(&self.model.names).into(), op: node.op.into() };
        let remarks = self.remarks.get(&label).map_or(&[][..], Vec::as_slice);
        let results = present(&node.outputs).map(|id| format!("→ {}", values[id.index()]));
        let lines = [label.op, label.name].into_iter().chain(stored).chain(results);
        let vertex = self.add(Vertex {
            look: if remarks.is_empty() { Look::Operation } else { Look::Marked },
            lines: lines.chain(remarks.iter().cloned()).collect(),
            names: present(&node.outputs).map(|id| self.name(id)).chain([node.name]).collect(),
            sources,
        });
        self.producers.extend(present(&node.outputs).map(|id| (id, vertex)));
        parts.push(Part::Vertex(vertex));
    }

    fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        let vertices = self.vertices.iter().enumerate();
        vertices.flat_map(|(to, vertex)| vertex.sources.iter().map(move |&from| (from, to)))
    }

    /// Which vertices lie at most `steps` edges before or after one that has this name.
    fn near(&self, name: &str, steps: usize) -> Result<Vec<bool>> {
        let is_named = |vertex: &Vertex<'_>| !name.is_empty() && vertex.names.contains(&name);
        let start: Vec<_> = self.vertices.iter().map(|it| is_named(it).then_some(0)).collect();
        if !start.contains(&Some(0)) {
            let message = format!("no input, node or computed value is named {name:?}");
            return Err(Error::new(ErrorKind::Usage, message));
        }
        // Vertices are in dependency order, so one sweep finds all distances in one direction.
        let sweep = |edges: &mut dyn Iterator<Item = (usize, usize)>| {
            let mut distances = start.clone();
            for (from, to) in edges {
                let through = distances[from].filter(|&it| it < steps).map(|it| it + 1);
                distances[to] = distances[to].into_iter().chain(through).min();
            }
            distances
        };
        let edges: Vec<_> = self.edges().collect();
        let after = sweep(&mut edges.iter().copied());
        let before = sweep(&mut edges.iter().rev().map(|&(from, to)| (to, from)));
        Ok(before
            .into_iter()
            .zip(after)
            .map(|(before, after)| before.or(after).is_some())
            .collect())
    }

    fn write(&self, parts: &[Part], shown: &[bool], dot: &mut Dot) {
        for part in parts {
            match part {
                &Part::Vertex(at) if shown[at] => {
                    dot.node(at, self.vertices[at].look, &self.vertices[at].lines);
                }
                Part::Vertex(_) => {}
                Part::Cluster(title, parts) => {
                    dot.cluster(title, |dot| self.write(parts, shown, dot));
                }
            }
        }
    }

    /// Draws the edges, and a dashed box for the neighbours of a vertex that are not shown.
    fn connect(&self, shown: &[bool], dot: &mut Dot) {
        let count = self.vertices.len();
        let (mut hidden_users, mut hidden_sources) = (vec![0; count], FxHashSet::default());
        for (from, to) in self.edges().filter(|&(from, to)| shown[from] || shown[to]) {
            if !shown[to] {
                hidden_users[from] += 1;
                continue;
            }
            if !shown[from] && hidden_sources.insert(from) {
                let lines = self.vertices[from].lines.iter().enumerate();
                let brief = lines.filter(|(at, line)| *at < 2 || line.starts_with('→'));
                dot.node(from, Look::Elided, brief.map(|(_, line)| line));
            }
            dot.edge(from, to, "");
        }
        for (from, users) in hidden_users.into_iter().enumerate().filter(|&(_, users)| users > 0) {
            dot.node(count + from, Look::Elided, [format!("{users} more")]);
            dot.edge(from, count + from, "");
        }
    }
}
