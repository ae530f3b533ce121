//! Swapping parts of a graph for others.

use dimwise_shape::{Axis, Condition, Part, Size, Symbol};
use rustc_hash::FxHashMap;

use crate::build::{Operand, result_type};
use crate::measure::{measure, stem_of};
use crate::tensor::Inputs;
use crate::{Demand, Error, Graph, NodeMap, NodeSet, Result, Tensor, operation};

impl Graph {
    /// The outputs, computed with each first tensor of `pairs` replaced by the second.
    ///
    /// A replacement must have the same dtype, and axes that pair with the old ones. A tensor that
    /// is not in the graph is an error.
    #[track_caller]
    pub fn replace(&self, pairs: &[(Tensor, Operand)]) -> Result<Vec<Tensor>> {
        operation("replace", || {
            let present: NodeSet = self.nodes().iter().map(Tensor::id).collect();
            match pairs.iter().find(|(old, _)| !present.contains(&old.id())) {
                Some((old, _)) => Err(Error::value(format!(
                    "{old:?}, from {}, is not in the graph; an equal tensor that was built anew is another node",
                    old.site()
                ))),
                None => self.replace_present(pairs),
            }
        })
    }

    /// As [`Graph::replace`], but a tensor that is not in the graph is passed over.
    #[track_caller]
    pub fn replace_present(&self, pairs: &[(Tensor, Operand)]) -> Result<Vec<Tensor>> {
        operation("replace", || {
            let given: NodeMap<&Operand> = pairs.iter().map(|(old, new)| (old.id(), new)).collect();
            let mut rebuilder = Rebuilder::new(self);
            for node in self.nodes() {
                let new = match given.get(&node.id()) {
                    Some(new) => conform(
                        new,
                        &rebuilder.with_new_sizes(node, node.inputs().iter().cloned().collect()),
                    )?,
                    None => rebuilder.rebuild(node),
                };
                rebuilder.record(node, new);
            }
            let outputs = self.outputs().iter();
            Ok(outputs.map(|old| rebuilder.get(old).with_by_name(old.is_by_name())).collect())
        })
    }
}

/// `new`, required to have the type of `old`.
fn conform(new: &Operand, old: &Tensor) -> Result<Tensor> {
    let new = new.to_dtype(match new {
        Operand::Tensor(tensor) => tensor.dtype(),
        number => result_type([number, &old.into()]),
    })?;
    if new.dtype() != old.dtype() {
        return Err(Error::dtype(format!("{} cannot stand for {}", new.ty(), old.ty())));
    }
    // What was built on the old tensor took its labels, and the dim that it indexes, on trust.
    for (own, theirs) in new.axes().iter().zip(old.axes()).filter(|(own, _)| own.dim().is_some()) {
        if own.name() == theirs.name() && theirs.labels().is_some() && !own.holds_same_part(theirs)
        {
            let axis = theirs.describe();
            return Err(Error::shape(format!(
                "the replacement may hold other labels of {axis}; if that is meant, .rename its axis"
            )));
        }
    }
    if let Some((own, theirs)) = new.ty().indexes.as_ref().zip(old.ty().indexes.as_ref())
        && own.name() != theirs.name()
    {
        return Err(Error::shape(format!(
            "positions of dim {own} cannot stand for those of dim {theirs}"
        )));
    }
    let paired = new
        .by_position()
        .specify_shape(&old.axes().iter().cloned().map(Some).collect::<Vec<_>>())?;
    paired.with_axes(old.ty().axes.clone(), Default::default())
}

/// Copies a graph node by node. A size that depends on a changed node becomes a new symbol.
pub(crate) struct Rebuilder<'a> {
    measured: NodeMap<Vec<&'a Symbol>>,
    nodes: NodeMap<Tensor>,
    symbols: FxHashMap<Symbol, Size>,
}

impl<'a> Rebuilder<'a> {
    pub fn new(graph: &'a Graph) -> Rebuilder<'a> {
        let mut measured: NodeMap<Vec<_>> = NodeMap::default();
        for (symbol, value) in graph.measures() {
            measured.entry(value.id()).or_default().push(symbol);
        }
        Rebuilder { measured, nodes: NodeMap::default(), symbols: FxHashMap::default() }
    }

    /// Starts with these symbols replaced.
    pub fn renaming(self, symbols: FxHashMap<Symbol, Size>) -> Rebuilder<'a> {
        Rebuilder { symbols, ..self }
    }

    /// Copies all of `graph`, with the nodes whose ids `swaps` lists replaced.
    pub fn swapping(mut self, graph: &Graph, swaps: &NodeMap<Tensor>) -> Rebuilder<'a> {
        for node in graph.nodes() {
            self.record(node, swaps.get(&node.id()).cloned().unwrap_or_else(|| self.rebuild(node)));
        }
        self
    }

    /// What `old` has become.
    pub fn get(&self, old: &Tensor) -> Tensor {
        self.nodes.get(&old.id()).unwrap_or(old).clone()
    }

    /// Notes that `old` has become `new`.
    pub fn record(&mut self, old: &Tensor, new: Tensor) {
        if new.id() != old.id() {
            self.remeasure(old, new);
        }
    }

    /// As [`Rebuilder::record`], but what `old` measures gets a new symbol even if it is unchanged.
    pub fn remeasure(&mut self, old: &Tensor, new: Tensor) {
        for symbol in self.measured.remove(&old.id()).into_iter().flatten() {
            let ceiling = symbol.ceiling().map(|ceiling| self.size(ceiling));
            let size = measure(stem_of(symbol), &new, new.clone(), symbol.bounds(), ceiling);
            self.symbols.insert(symbol.clone(), size);
        }
        self.nodes.insert(old.id(), new);
    }

    /// `node` on what its inputs and sizes have become.
    pub fn rebuild(&self, node: &Tensor) -> Tensor {
        self.with_new_sizes(node, node.inputs().iter().map(|input| self.get(input)).collect())
    }

    fn size(&self, size: &Size) -> Size {
        if size.depends_on_data() {
            size.substitute(&|old| self.symbols.get(old).cloned())
        } else {
            size.clone()
        }
    }

    fn with_new_sizes(&self, node: &Tensor, inputs: Inputs) -> Tensor {
        let same_inputs = inputs.iter().map(Tensor::id).eq(node.inputs().iter().map(Tensor::id));
        if same_inputs && !node.fresh_symbols().iter().any(|old| self.symbols.contains_key(old)) {
            return node.clone();
        }
        let mut op = node.op().clone();
        op.replace_sizes(&|size| self.size(size));
        let axis = |axis: &Axis| match axis.part() {
            Part::Stepped { start, step } if start.depends_on_data() || step.depends_on_data() => {
                axis.resized(self.size(axis.size()))
            }
            _ => axis.restated(self.size(axis.size())),
        };
        let ty = node.ty().with_axes(node.axes().iter().map(axis).collect());
        Tensor::assemble(op, inputs, ty, self.demands(node.demands()), node.shared_site())
    }

    /// These requirements, of what their sizes have become.
    pub fn demands(&self, demands: &[Demand]) -> Vec<Demand> {
        let mut demands = demands.to_vec();
        for demand in &mut demands {
            let (Condition::Equal(a, b) | Condition::AtMost(a, b) | Condition::Divisible(a, b)) =
                &mut demand.requirement.condition;
            (*a, *b) = (self.size(a), self.size(b));
        }
        demands
    }
}
