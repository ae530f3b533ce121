//! Graphs within nodes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dimwise_scalar::ScalarOp;
use dimwise_shape::{Size, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::measure::measured_by;
use crate::ops::{Map, Op};
use crate::replace::Rebuilder;
use crate::tensor::next_id;
use crate::{Demand, Graph, NodeMap, NodeSet, Tensor};

/// The graph of a loop's step or of a branch. It reads its parameters and nothing else, and its
/// node passes in whatever it closes over. Two bodies are equal only if they are the same one.
#[derive(Clone)]
pub struct Body(Arc<Parts>);

struct Parts {
    id: usize,
    parameters: Vec<Tensor>,
    graph: Graph,
    demands: Vec<Demand>,
    symbols: Vec<Symbol>,
    may_fail: bool,
    depth: usize,
}

impl Body {
    /// The body that computes `outputs`, and requires `inherited` besides what their nodes do.
    pub(crate) fn new(parameters: Vec<Tensor>, outputs: &[Tensor], inherited: &[Demand]) -> Body {
        let required = inherited.iter().flat_map(|demand| demand.requirement.condition.operands());
        let measures: Vec<_> = (required.filter(|size| size.depends_on_data()))
            .flat_map(Size::symbols)
            .filter_map(|symbol| Some((symbol.clone(), measured_by(&symbol)?.clone())))
            .collect();
        let graph =
            Graph::with_measures(outputs.iter().map(Tensor::by_position).collect(), measures);
        let own: NodeSet = parameters.iter().map(Tensor::id).collect();
        let graph = graph.measuring_only(|node| own.contains(&node.id()));

        let mut seen = FxHashSet::default();
        let demands = inherited.iter().chain(graph.nodes().iter().flat_map(Tensor::demands));
        let demands: Vec<Demand> =
            demands.filter(|demand| seen.insert(&demand.requirement.condition)).cloned().collect();

        let mut sizes = FxHashSet::default();
        for node in parameters.iter().chain(graph.nodes()) {
            node.for_each_size(&mut |size| _ = sizes.insert(size.clone()));
        }
        sizes.extend(demands.iter().flat_map(|d| d.requirement.condition.operands()).cloned());
        let mut symbols: Vec<Symbol> = sizes.iter().flat_map(Size::symbols).collect();
        symbols.retain(|symbol| graph.measures().iter().all(|(own, _)| own != symbol));
        symbols.sort();
        symbols.dedup();

        let inner = graph.nodes().iter().flat_map(|node| node.op().bodies());
        let depth = 1 + inner.map(Body::depth).max().unwrap_or(0);
        let may_fail = graph.nodes().iter().any(Tensor::may_fail) || !graph.measures().is_empty();
        Body(Arc::new(Parts {
            id: next_id(),
            parameters,
            graph,
            demands,
            symbols,
            may_fail,
            depth,
        }))
    }

    /// Tells bodies apart, from each other and from nodes and generators.
    pub(crate) fn id(&self) -> usize {
        self.0.id
    }

    /// The inputs of the graph, in the order of the operands that they stand for.
    pub fn parameters(&self) -> &[Tensor] {
        &self.0.parameters
    }

    /// The graph. It measures only the sizes that depend on its parameters.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The outputs of the graph.
    pub fn outputs(&self) -> &[Tensor] {
        self.0.graph.outputs()
    }

    /// What must hold whenever the body runs, gathered before any rewrite.
    pub fn demands(&self) -> &[Demand] {
        &self.0.demands
    }

    /// The symbols that get their values outside the body.
    pub fn symbols(&self) -> &[Symbol] {
        &self.0.symbols
    }

    /// Whether some data may make the body fail, or never end.
    pub(crate) fn may_fail(&self) -> bool {
        self.0.may_fail
    }

    /// The number of bodies in the longest chain of one within another, this one included.
    pub(crate) fn depth(&self) -> usize {
        self.0.depth
    }

    /// Whether `size` depends on data that the body computes.
    pub(crate) fn measures(&self, size: &Size) -> bool {
        let is_own = |symbol: &Symbol| self.graph().measures().iter().any(|(own, _)| own == symbol);
        size.depends_on_data() && size.symbols().iter().any(is_own)
    }

    /// Whether a size of `node` depends on data that the body computes.
    pub(crate) fn measures_a_size_of(&self, node: &Tensor) -> bool {
        !self.graph().measures().is_empty()
            && node.fresh_symbols().into_iter().any(|symbol| self.measures(&symbol.into()))
    }

    /// The outputs and requirements, with the nodes whose ids `swaps` lists replaced.
    pub(crate) fn swapping(&self, swaps: &NodeMap<Tensor>) -> (Vec<Tensor>, Vec<Demand>) {
        self.read_from(&Rebuilder::new(self.graph()).swapping(self.graph(), swaps))
    }

    /// The outputs and requirements, with `arguments` in place of the parameters.
    pub(crate) fn call(&self, arguments: &[Tensor]) -> (Vec<Tensor>, Vec<Demand>) {
        let ids = self.parameters().iter().map(Tensor::id);
        self.swapping(&ids.zip(arguments.iter().map(Tensor::by_position)).collect())
    }

    fn read_from(&self, rebuilder: &Rebuilder) -> (Vec<Tensor>, Vec<Demand>) {
        let outputs = self.outputs().iter().map(|output| rebuilder.get(output));
        (outputs.collect(), rebuilder.demands(self.demands()))
    }

    /// This body with `graph`, which its own was rewritten to.
    pub(crate) fn rewritten(&self, graph: &Graph) -> Body {
        // A symbol leads to the scalar that it measures, and that must be the rewritten one.
        let mut rebuilder = Rebuilder::new(graph);
        for node in graph.nodes() {
            rebuilder.remeasure(node, rebuilder.rebuild(node));
        }
        let outputs: Vec<_> = graph.outputs().iter().map(|output| rebuilder.get(output)).collect();
        Body::new(self.parameters().to_vec(), &outputs, &rebuilder.demands(self.demands()))
    }

    /// This body with each of its outer sizes replaced.
    pub(crate) fn with_sizes(&self, replace: &dyn Fn(&Size) -> Size) -> Body {
        let changes = self.symbols().iter().filter_map(|symbol| {
            let new = replace(&symbol.clone().into());
            (new.as_symbol() != Some(symbol)).then(|| (symbol.clone(), new))
        });
        let changes: FxHashMap<Symbol, Size> = changes.collect();
        if changes.is_empty() {
            return self.clone();
        }
        let rebuilder = Rebuilder::new(self.graph()).renaming(changes);
        let parameters: Vec<_> = self.parameters().iter().map(|x| rebuilder.rebuild(x)).collect();
        let swaps = self.parameters().iter().map(Tensor::id).zip(parameters.clone()).collect();
        let (outputs, demands) = self.read_from(&rebuilder.swapping(self.graph(), &swaps));
        Body::new(parameters, &outputs, &demands)
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Body) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Body({:?} -> {:?})", self.parameters(), self.outputs())
    }
}

impl Tensor {
    /// Whether some data may make this node fail or never end, so that it may not run unasked.
    pub(crate) fn may_fail(&self) -> bool {
        match self.op() {
            Op::Check(_) | Op::Draw(_) | Op::Callback(_) | Op::Map(Map(ScalarOp::WrapIndex)) => {
                true
            }
            Op::Map(Map(ScalarOp::Power)) => !self.dtype().is_float(),
            Op::Scan(scan) => scan.length().is_none() || scan.body.may_fail(),
            Op::Cond(cond) => cond.may_fail(),
            _ => false,
        }
    }
}

impl Graph {
    /// The nodes that are sources, or that depend on one through inputs or sizes.
    pub(crate) fn dependents(&self, is_source: impl Fn(&Tensor) -> bool) -> NodeSet {
        let measured: FxHashMap<_, _> = self.measures().iter().cloned().collect();
        let mut found = NodeSet::default();
        for node in self.nodes() {
            let symbols =
                if measured.is_empty() { Default::default() } else { node.fresh_symbols() };
            let mut sources =
                node.inputs().iter().chain(symbols.iter().filter_map(|s| measured.get(s)));
            if is_source(node) || sources.any(|source| found.contains(&source.id())) {
                found.insert(node.id());
            }
        }
        found
    }

    /// The same graph, which leaves to its surroundings the sizes that depend on no source.
    pub(crate) fn measuring_only(self, is_source: impl Fn(&Tensor) -> bool) -> Graph {
        if self.measures().is_empty() {
            return self;
        }
        let own = self.dependents(is_source);
        self.leaving_out(|value| !own.contains(&value.id()))
    }
}
