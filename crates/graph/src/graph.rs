//! Walking the nodes that some outputs depend on.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};
use std::sync::Arc;

use dimwise_shape::{Size, Symbol};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::Tensor;
use crate::measure::measured_by;

/// A table keyed by [`Tensor::id`].
pub type NodeMap<T> = HashMap<usize, T, BuildHasherDefault<IdHasher>>;
/// A set of [`Tensor::id`]s.
pub type NodeSet = HashSet<usize, BuildHasherDefault<IdHasher>>;

/// The places of a node's inputs in some list.
pub(crate) type Edges = SmallVec<[usize; 2]>;

/// How many nodes are fetched from memory together.
const BATCH: usize = 64;
/// About the most nodes that stay in a core's own cache.
const CACHED_NODES: usize = 1024;

/// Hashes the id of a node. Nodes that were made together are mostly used together, so they
/// get neighbouring buckets. In a large graph, that saves a cache miss for each look-up.
#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is one word");
    }

    #[inline]
    fn write_usize(&mut self, id: usize) {
        // Low bits choose the bucket, and the top seven tell neighbours apart.
        let (run, place) = (id / 32, (id % 32) as u64);
        self.0 = FxBuildHasher.hash_one(run).wrapping_add(place).wrapping_add(place << 57);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Some outputs with all that they depend on, through inputs and through sizes.
#[derive(Clone)]
pub struct Graph {
    outputs: Vec<Tensor>,
    measures: Vec<(Symbol, Tensor)>,
    nodes: Arc<Vec<Tensor>>,
    /// In a body, the fresh symbols that are measured outside it.
    outer: Vec<Symbol>,
    /// The walk does not look into the nodes whose id is below this.
    since: usize,
}

impl Graph {
    /// The graph of `outputs`.
    pub fn new(outputs: &[Tensor]) -> Graph {
        Graph::with_measures(outputs.to_vec(), Vec::new())
    }

    /// A graph in which these symbols are measured, whether or not a node mentions them.
    pub(crate) fn with_measures(outputs: Vec<Tensor>, measures: Vec<(Symbol, Tensor)>) -> Graph {
        Graph { outputs, measures, nodes: Arc::default(), outer: Vec::new(), since: 0 }.walk()
    }

    /// The graph of `outputs`, in which a node that was made before `id` was given out is a leaf.
    pub(crate) fn since(outputs: &[Tensor], id: usize) -> Graph {
        Graph { outputs: outputs.to_vec(), since: id, ..Graph::new(&[]) }.walk()
    }

    /// The graph of the `nodes` at these `outputs`, where `edges` has the places of each node's inputs,
    /// and no size is measured. Unlike a walk, this does not wait for one node to find the next.
    pub(crate) fn among(nodes: Vec<Tensor>, edges: &[Edges], outputs: &[usize]) -> Graph {
        let graph = Graph {
            outputs: outputs.iter().map(|&at| nodes[at].clone()).collect(),
            ..Graph::new(&[])
        };
        let mut left: Vec<_> =
            nodes.into_iter().map(|node| Some(node.with_by_name(false))).collect();
        let mut stack: Vec<_> = outputs.iter().rev().map(|&at| (at, None)).collect();
        let mut nodes = Vec::with_capacity(left.len());
        while let Some((at, expanded)) = stack.pop() {
            if expanded.is_some() {
                nodes.extend(expanded);
            } else if left[at].is_some() {
                stack.push((at, left[at].take()));
                stack.extend(edges[at].iter().rev().map(|&input| (input, None)));
            }
        }
        Graph { nodes: nodes.into(), ..graph }
    }

    /// Whether the outputs are all that tells it from [`Graph::new`]'s.
    pub(crate) fn is_plain(&self) -> bool {
        self.measures.is_empty() && self.outer.is_empty() && self.since == 0
    }

    /// The same graph without the measures whose value `is_outer`.
    pub(crate) fn leaving_out(mut self, is_outer: impl Fn(&Tensor) -> bool) -> Graph {
        let left = self.measures.extract_if(.., |(_, value)| is_outer(value));
        self.outer.extend(left.map(|(symbol, _)| symbol));
        Graph { nodes: Arc::default(), ..self }.walk()
    }

    /// Finds the nodes, and the measures that they need.
    fn walk(self) -> Graph {
        let mut graph = self;
        let mut known: FxHashMap<Symbol, Tensor> = graph.measures.iter().cloned().collect();
        let roots = graph.roots().rev();
        let mut stack: Vec<(Tensor, bool)> =
            roots.map(|root| (root.by_position(), false)).collect();
        let (mut seen, mut nodes) = (NodeSet::default(), Vec::new());
        while let Some((node, expanded)) = stack.pop() {
            if expanded {
                nodes.push(node);
            } else if seen.insert(node.id()) {
                stack.push((node.clone(), true));
                if node.id() < graph.since {
                    continue;
                }
                let open = node.inputs().iter().rev().filter(|input| !seen.contains(&input.id()));
                stack.extend(open.map(|input| (input.clone(), false)));
                for symbol in node.fresh_symbols() {
                    if !known.contains_key(&symbol)
                        && !graph.outer.contains(&symbol)
                        && let Some(value) = measured_by(&symbol)
                    {
                        known.insert(symbol.clone(), value.clone());
                        graph.measures.push((symbol.clone(), value.clone()));
                    }
                    stack.extend(known.get(&symbol).map(|value| (value.clone(), false)));
                }
            }
        }
        Graph { nodes: nodes.into(), ..graph }
    }

    /// The same graph with each output and measure replaced.
    pub(crate) fn map_roots(&self, replace: impl Fn(&Tensor) -> Tensor) -> Graph {
        let measures = self.measures.iter().map(|(symbol, value)| (symbol.clone(), replace(value)));
        let (outputs, measures): (Vec<_>, Vec<_>) =
            (self.outputs.iter().map(&replace).collect(), measures.collect());

        Graph {
            outputs,
            measures,
            nodes: Arc::default(),
            outer: self.outer.clone(),
            since: self.since,
        }
        .walk()
    }

    /// The graph of other outputs, with the same measures.
    pub(crate) fn with_outputs(&self, outputs: Vec<Tensor>) -> Graph {
        let (measures, outer) = (self.measures.clone(), self.outer.clone());
        Graph { outputs, measures, nodes: Arc::default(), outer, since: self.since }.walk()
    }

    /// The tensors that were asked for.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    /// Each size that depends on data, with the scalar that gives its value.
    pub fn measures(&self) -> &[(Symbol, Tensor)] {
        &self.measures
    }

    /// The measures and the outputs.
    pub fn roots(&self) -> impl DoubleEndedIterator<Item = &Tensor> {
        self.measures.iter().map(|(_, value)| value).chain(&self.outputs)
    }

    /// Every node, after all that it depends on.
    pub fn nodes(&self) -> &[Tensor] {
        &self.nodes
    }

    /// A table with room for every node.
    pub(crate) fn table<T>(&self) -> NodeMap<T> {
        NodeMap::with_capacity_and_hasher(self.nodes.len(), Default::default())
    }

    /// As [`Graph::nodes`], for a loop that does much with each. A large graph is not in the cache, and
    /// this lets the waits for many nodes overlap.
    pub fn fetched(&self) -> impl DoubleEndedIterator<Item = &Tensor> {
        let is_large = self.nodes.len() > CACHED_NODES;
        let fetch = move |batch: &&[Tensor]| {
            if is_large {
                batch.iter().for_each(Tensor::fetch);
                batch.iter().flat_map(Tensor::inputs).for_each(Tensor::fetch);
            }
        };
        self.nodes.chunks(BATCH).inspect(fetch).flatten()
    }
}

impl Tensor {
    /// The symbols in this node's sizes whose values depend on data.
    pub fn fresh_symbols(&self) -> SmallVec<[Symbol; 2]> {
        let mut symbols = SmallVec::new();
        if !self.has_measured_size() {
            return symbols;
        }
        self.for_each_size(&mut |size: &Size| {
            if size.depends_on_data() {
                size.for_each_symbol(&mut |symbol| {
                    if symbol.is_fresh() && !symbols.contains(symbol) {
                        symbols.push(symbol.clone());
                    }
                });
            }
        });
        symbols
    }
}
