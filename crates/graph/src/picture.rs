//! Graphs as pictures, in Graphviz's DOT language.

use std::collections::VecDeque;

use dimwise_dot::{Dot, Look};
use dimwise_shape::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::control::Body;
use crate::ops::Op;
use crate::print::is_inline;
use crate::{Graph, NodeMap, Tensor};

/// How many rows the arrows may cross for each node. Graphviz takes minutes over a few hundred long
/// ones, and without them a node's label still names its operands.
const ROWS_PER_NODE: usize = 4;

/// A graph to draw, with its nodes named as they are when it is printed.
pub struct Picture {
    graph: Graph,
    names: NodeMap<String>,
    /// Those of a body.
    parameters: Vec<Tensor>,
    titles: Vec<String>,
    groups: Vec<(String, Vec<Tensor>)>,
    bodies: NodeMap<Vec<Picture>>,
}

impl Picture {
    /// About as many nodes as one can take in, and as Graphviz lays out in a second or two.
    pub const MAX_NODES: usize = 300;

    /// The graph of `outputs`, as it was built.
    pub fn of(outputs: &[Tensor]) -> Picture {
        Picture::plain(&Graph::new(outputs))
    }

    fn plain(graph: &Graph) -> Picture {
        Picture::new(graph, Vec::new(), &|_, _, body| Picture::plain(body.graph()))
    }

    /// `graph` with a titled frame around each of `groups`. `inner` gives the picture of a node's
    /// body, which has the given number.
    pub fn new(
        graph: &Graph,
        groups: Vec<(String, Vec<Tensor>)>,
        inner: &dyn Fn(&Tensor, usize, &Body) -> Picture,
    ) -> Picture {
        let bodies_of = |node: &Tensor| {
            let bodies = node.op().bodies().iter().enumerate();
            (node.id(), bodies.map(|(at, body)| inner(node, at, body).taking(body)).collect())
        };
        let owners = graph.nodes().iter().filter(|node| !node.op().bodies().is_empty());
        let title =
            |at| if graph.outputs().len() == 1 { "output".into() } else { format!("output {at}") };
        Picture {
            graph: graph.clone(),
            names: graph.names(),
            parameters: Vec::new(),
            titles: (0..graph.outputs().len()).map(title).collect(),
            groups,
            bodies: owners.map(bodies_of).collect(),
        }
    }

    fn taking(mut self, body: &Body) -> Picture {
        self.names.extend(body.parameter_names());
        Picture { parameters: body.parameters().into(), ..self }
    }

    /// The same picture, with its outputs called these.
    pub fn titled(mut self, titles: impl IntoIterator<Item = String>) -> Picture {
        self.titles.iter_mut().zip(titles).for_each(|(own, title)| *own = title);
        self
    }

    /// The DOT text. Of a graph with more than `max_nodes`, it shows those nearest to the outputs.
    pub fn to_dot(&self, max_nodes: usize) -> String {
        let mut layout = Layout::default();
        let outputs = layout.add(self, &[]);
        let ends = outputs.into_iter().zip(&self.titles).zip(self.graph.outputs());
        let ends: Vec<_> = ends.collect();
        layout.show_nearest(
            ends.iter().take(max_nodes).filter_map(|((from, _), _)| *from),
            max_nodes,
        );

        let (mut dot, count) = (Dot::default(), layout.vertices.len());
        layout.draw(self, &mut dot);
        let long_arrows = layout.draw_arrows(&mut dot);
        let mut spare = 2 * count..;
        for (((from, title), output), id) in ends.iter().take(max_nodes).zip(spare.by_ref()) {
            let value = if is_inline(output) { &self.names[&output.id()] } else { "" };
            dot.node(id, Look::Output, [title, value]);
            from.inspect(|&from| dot.edge(from, id, ""));
        }
        let left_out = [
            ("nodes", layout.vertices.iter().filter(|vertex| !vertex.is_shown).count()),
            ("outputs", ends.len().saturating_sub(max_nodes)),
            ("long arrows", long_arrows),
        ];
        let notes = left_out.iter().filter(|(_, count)| *count > 0);
        let notes: Vec<_> =
            notes.map(|(what, count)| format!("{what} not shown: {count}")).collect();
        if !notes.is_empty() {
            dot.node(spare.start, Look::Elided, notes);
        }
        dot.to_string()
    }

    /// How a node is drawn, and its lines of text.
    fn describe(&self, node: &Tensor) -> (Look, Vec<String>) {
        let (name, ty) = (&self.names[&node.id()], node.ty().to_string());
        let operands: Vec<_> = node.inputs().iter().map(|x| self.names[&x.id()].clone()).collect();
        let definition = format!("{name} = {}", node.op().primitive().describe(&operands));
        match node.op() {
            Op::Input(_) => (Look::Input, vec![name.clone(), ty]),
            op if op.has_results() => (Look::Marked, vec![definition]),
            _ if operands.is_empty() => (Look::Constant, vec![definition, ty]),
            _ => (Look::Operation, vec![definition, ty]),
        }
    }
}

struct Vertex {
    /// The vertices that it depends on, each with the size that it takes from there, if any.
    sources: Vec<(usize, Option<Symbol>)>,
    /// The sizes whose value it is.
    measures: Vec<Symbol>,
    is_shown: bool,
}

/// The nodes of a picture and of its bodies, numbered.
#[derive(Default)]
struct Layout {
    vertices: Vec<Vertex>,
    /// Bodies may share nodes, so a number belongs to a node within one picture.
    numbers: FxHashMap<(*const Picture, usize), usize>,
}

impl Layout {
    fn number(&self, picture: &Picture, node: &Tensor) -> Option<usize> {
        self.numbers.get(&(picture as _, node.id())).copied()
    }

    /// Adds the nodes of `picture`, whose parameters stand for `arguments`, and gives its outputs.
    /// A scalar constant has no vertex, as it is written where it is used.
    fn add(&mut self, picture: &Picture, arguments: &[Option<usize>]) -> Vec<Option<usize>> {
        let passed: NodeMap<_> = picture.parameters.iter().map(Tensor::id).zip(arguments).collect();
        let measured: FxHashMap<_, _> = picture.graph.measures().iter().cloned().collect();
        for node in picture.graph.nodes().iter().filter(|node| !is_inline(node)) {
            let mut sources: Vec<_> =
                node.inputs().iter().map(|x| self.number(picture, x)).collect();
            if let Some(bodies) = picture.bodies.get(&node.id()) {
                let arguments = sources.split_off(usize::from(matches!(node.op(), Op::Cond(_))));
                sources.extend(bodies.iter().flat_map(|body| self.add(body, &arguments)));
            }
            sources.extend(passed.get(&node.id()).copied());
            let mut seen = FxHashSet::default();
            let sources = sources.into_iter().flatten().filter(|source| seen.insert(*source));
            let mut sources: Vec<_> = sources.map(|source| (source, None)).collect();

            // A length gets an arrow only where it first shows up.
            let mut symbols = node.fresh_symbols();
            for input in node.inputs() {
                if is_inline(input) {
                    symbols.extend(input.fresh_symbols());
                } else if !symbols.is_empty() {
                    let known = input.fresh_symbols();
                    symbols.retain(|symbol| !known.contains(symbol));
                }
            }
            let origin =
                |symbol| Some((self.number(picture, measured.get(&symbol)?)?, Some(symbol)));
            sources.extend(symbols.into_iter().filter_map(origin));
            self.numbers.insert((picture, node.id()), self.vertices.len());
            self.vertices.push(Vertex { sources, measures: Vec::new(), is_shown: false });
        }
        for (symbol, value) in picture.graph.measures() {
            if let Some(at) = self.number(picture, value) {
                self.vertices[at].measures.push(symbol.clone());
            }
        }
        picture.graph.outputs().iter().map(|output| self.number(picture, output)).collect()
    }

    fn show_nearest(&mut self, outputs: impl Iterator<Item = usize>, mut room: usize) {
        // What no output leads to, such as a length that is only checked, comes last.
        let (mut queue, mut rest) = (VecDeque::from_iter(outputs), (0..self.vertices.len()).rev());
        while let Some(at) = queue.pop_front().or_else(|| rest.next()).filter(|_| room > 0) {
            let vertex = &mut self.vertices[at];
            if !std::mem::replace(&mut vertex.is_shown, true) {
                room -= 1;
                queue.extend(vertex.sources.iter().map(|(source, _)| source));
            }
        }
    }

    fn draw(&self, picture: &Picture, dot: &mut Dot) {
        let mut drawn: FxHashSet<usize> = FxHashSet::default();
        let mut draw_new = |nodes: &[Tensor], dot: &mut Dot| {
            let new = nodes.iter().filter(|node| drawn.insert(node.id()));
            new.for_each(|node| self.draw_node(picture, node, dot));
        };
        let is_shown =
            |picture, node| self.number(picture, node).is_some_and(|at| self.vertices[at].is_shown);
        for (title, nodes) in &picture.groups {
            if nodes.iter().any(|node| is_shown(picture, node)) {
                dot.cluster(title, |dot| draw_new(nodes, dot));
            }
        }
        draw_new(picture.graph.nodes(), dot);
        for node in picture.graph.nodes().iter().filter(|node| is_shown(picture, node)) {
            let bodies = picture.bodies.get(&node.id()).into_iter().flatten();
            for (title, body) in node.op().body_titles().iter().zip(bodies) {
                let title = format!("{}: {title}", picture.names[&node.id()]);
                dot.cluster(&title, |dot| self.draw(body, dot));
            }
        }
    }

    fn draw_node(&self, picture: &Picture, node: &Tensor, dot: &mut Dot) {
        let Some(at) = self.number(picture, node).filter(|&at| self.vertices[at].is_shown) else {
            return;
        };
        let (vertex, (look, mut lines)) = (&self.vertices[at], picture.describe(node));
        lines.extend(vertex.measures.iter().map(|symbol| format!("size {symbol}")));
        dot.node(at, look, lines);
        let hidden = vertex.sources.iter().filter(|(source, _)| !self.vertices[*source].is_shown);
        if let count @ 1.. = hidden.count() {
            let stub = self.vertices.len() + at;
            dot.node(stub, Look::Elided, [format!("{count} more")]);
            dot.edge(stub, at, "");
        }
    }

    /// Draws the arrows, shortest first, and tells how many there was no room for.
    fn draw_arrows(&self, dot: &mut Dot) -> usize {
        let shown = self.vertices.iter().enumerate().filter(|(_, vertex)| vertex.is_shown);
        let (mut rows, mut arrows) = (vec![0usize; self.vertices.len()], Vec::new());
        for (to, vertex) in shown.clone().rev() {
            for (from, symbol) in
                vertex.sources.iter().filter(|(at, _)| self.vertices[*at].is_shown)
            {
                rows[*from] = rows[*from].max(rows[to] + 1);
                arrows.push((*from, to, symbol.as_ref().map_or("", Symbol::name)));
            }
        }
        arrows.sort_by_key(|&(from, to, _)| (rows[from] - rows[to], to));
        let mut room = ROWS_PER_NODE * shown.count().max(Picture::MAX_NODES);
        let fitting = arrows.iter().map_while(|&(from, to, text)| {
            room = room.checked_sub(rows[from] - rows[to])?;
            Some((from, to, text))
        });
        arrows.len() - fitting.inspect(|&(from, to, text)| dot.edge(from, to, text)).count()
    }
}
