//! Walking the nodes that some outputs depend on.

use dimwise_shape::{Size, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::Tensor;
use crate::measure::measured_by;

/// A table keyed by [`Tensor::id`]. Its owner keeps the nodes alive.
pub type NodeMap<T> = FxHashMap<usize, T>;
/// A set of [`Tensor::id`]s. Its owner keeps the nodes alive.
pub type NodeSet = FxHashSet<usize>;

/// Some outputs with all that they depend on, through inputs and through sizes.
#[derive(Clone)]
pub struct Graph {
    outputs: Vec<Tensor>,
    measures: Vec<(Symbol, Tensor)>,
    nodes: Vec<Tensor>,
    /// In a body, the fresh symbols that are measured outside it.
    outer: Vec<Symbol>,
    /// The walk does not look into the nodes that were born before this.
    since: u64,
}

impl Graph {
    /// The graph of `outputs`.
    pub fn new(outputs: &[Tensor]) -> Graph {
        Graph::with_measures(outputs.to_vec(), Vec::new())
    }

    /// A graph in which these symbols are measured, whether or not a node mentions them.
    pub(crate) fn with_measures(outputs: Vec<Tensor>, measures: Vec<(Symbol, Tensor)>) -> Graph {
        Graph { outputs, measures, nodes: Vec::new(), outer: Vec::new(), since: 0 }.walk()
    }

    /// The graph of `outputs`, in which a node that was born before `birth` is a leaf.
    pub(crate) fn since(outputs: &[Tensor], birth: u64) -> Graph {
        Graph { outputs: outputs.to_vec(), since: birth, ..Graph::new(&[]) }.walk()
    }

    /// The same graph without the measures whose value `is_outer`.
    pub(crate) fn leaving_out(mut self, is_outer: impl Fn(&Tensor) -> bool) -> Graph {
        let left = self.measures.extract_if(.., |(_, value)| is_outer(value));
        self.outer.extend(left.map(|(symbol, _)| symbol));
        Graph { nodes: Vec::new(), ..self }.walk()
    }

    /// Finds the nodes, and the measures that they need.
    fn walk(self) -> Graph {
        let mut graph = self;
        let mut known: FxHashMap<Symbol, Tensor> = graph.measures.iter().cloned().collect();
        let roots = graph.roots().rev();
        let mut stack: Vec<(Tensor, bool)> =
            roots.map(|root| (root.by_position(), false)).collect();
        let mut seen = NodeSet::default();
        while let Some((node, expanded)) = stack.pop() {
            if expanded {
                graph.nodes.push(node);
            } else if seen.insert(node.id()) {
                stack.push((node.clone(), true));
                if node.birth() < graph.since {
                    continue;
                }
                stack.extend(node.inputs().iter().rev().map(|input| (input.clone(), false)));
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
        graph
    }

    /// The same graph with each output and measure replaced.
    pub(crate) fn map_roots(&self, replace: impl Fn(&Tensor) -> Tensor) -> Graph {
        let measures = self.measures.iter().map(|(symbol, value)| (symbol.clone(), replace(value)));
        let (outputs, measures) = (self.outputs.iter().map(&replace).collect(), measures.collect());
        Graph { outputs, measures, nodes: Vec::new(), outer: self.outer.clone(), since: self.since }
            .walk()
    }

    /// The graph of other outputs, with the same measures.
    pub(crate) fn with_outputs(&self, outputs: Vec<Tensor>) -> Graph {
        let (measures, outer) = (self.measures.clone(), self.outer.clone());
        Graph { outputs, measures, nodes: Vec::new(), outer, since: self.since }.walk()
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
}

impl Tensor {
    /// The symbols in this node's sizes whose values depend on data.
    pub fn fresh_symbols(&self) -> SmallVec<[Symbol; 2]> {
        let mut symbols = SmallVec::new();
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
