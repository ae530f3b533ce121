//! What a function asks of its caller.

use std::collections::hash_map::Entry;

use dimwise_shape::{Axis, Condition, Dim, Size, Symbol, printable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ops::Op;
use crate::{Demand, Error, Graph, NodeSet, Result, Tensor};

/// The inputs of a function, the symbols that a call must bind, and what must hold of them.
///
/// It is drawn up from the graph as the user built it, so no rewrite can erase an error.
#[derive(Clone)]
pub struct Contract {
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) demands: Vec<Demand>,
    /// Dims of one name share a length, which is also the symbol of that name.
    pub(crate) dim_lengths: Vec<(Dim, Size, Size)>,
    labelled_dims: Vec<Dim>,
}

impl Contract {
    /// The contract of a function from `inputs` to the outputs of `graph`.
    pub fn new(inputs: &[Tensor], graph: &Graph) -> Result<Contract> {
        check_inputs(inputs, graph)?;
        check_generators(graph)?;
        let nodes = inputs.iter().chain(graph.nodes());
        let (mut symbols, mut seen) = (Vec::new(), FxHashSet::default());
        for node in nodes.clone() {
            node.for_each_size(&mut |size| {
                if size.as_int().is_none() && seen.insert(size.clone()) {
                    symbols.extend(size.symbols().into_iter().filter(|symbol| !symbol.is_fresh()));
                }
            });
        }
        symbols.sort();
        symbols.dedup();
        let dim_lengths = dim_lengths(nodes.clone(), &symbols)?;
        let mut names = FxHashSet::default();
        let labelled = declared_dims(nodes.clone()).filter(|dim| dim.labels().is_some());
        Ok(Contract {
            labelled_dims: labelled.filter(|dim| names.insert(dim.name())).cloned().collect(),
            inputs: inputs.to_vec(),
            symbols,
            demands: distinct_demands(nodes),
            dim_lengths,
        })
    }

    /// The inputs, in order.
    #[inline]
    pub fn inputs(&self) -> &[Tensor] {
        &self.inputs
    }

    /// The dims that are declared with labels anywhere in the graph, one for each name.
    pub fn labelled_dims(&self) -> &[Dim] {
        &self.labelled_dims
    }

    /// Every requirement that is checked at a call.
    pub fn demands(&self) -> &[Demand] {
        &self.demands
    }
}

impl Tensor {
    /// The name of an input.
    pub fn name(&self) -> Option<&str> {
        match self.op() {
            Op::Input(input) => Some(&input.name),
            _ => None,
        }
    }
}

pub(crate) fn distinct_demands<'a>(nodes: impl Iterator<Item = &'a Tensor>) -> Vec<Demand> {
    let mut seen = FxHashSet::default();
    let demands = nodes.flat_map(Tensor::demands);
    demands.filter(|demand| seen.insert(&demand.requirement.condition)).cloned().collect()
}

fn check_inputs(inputs: &[Tensor], graph: &Graph) -> Result<()> {
    let mut names = FxHashSet::default();
    for input in inputs {
        let Some(name) = input.name() else {
            return Err(Error::dtype(format!("{input:?} is computed, so it cannot be an input")));
        };
        if !names.insert(name) {
            return Err(Error::value(format!("two inputs are named {}", printable(name))));
        }
        if input.ty().sizes().any(Size::depends_on_data) {
            return Err(Error::shape(format!(
                "the shape of {input:?} depends on data, so it cannot be an input"
            )));
        }
    }
    let given: NodeSet = inputs.iter().map(Tensor::id).collect();
    match graph.nodes().iter().find(|node| node.name().is_some() && !given.contains(&node.id())) {
        Some(missing) => Err(Error::value(format!(
            "the outputs depend on {missing:?}, declared at {}, which is not among the inputs",
            missing.site().source
        ))),
        None => Ok(()),
    }
}

fn check_generators(graph: &Graph) -> Result<()> {
    let mut first_use = FxHashMap::default();
    for node in graph.fetched() {
        let Op::Key(key) = node.op() else { continue };
        let (owner, other) = *first_use.entry(&key.generator).or_insert((&key.owner, node.site()));
        if *owner != key.owner {
            let message = format!(
                "this draw and {other} come from two generators named {:?}, which would repeat \
                 each other's numbers; use one generator, or name them differently",
                key.generator
            );
            return Err(Error::value(message).at(node.site()));
        }
    }
    Ok(())
}

/// Every mention of a dim, as it was declared before any renaming.
fn declared_dims<'a>(nodes: impl Iterator<Item = &'a Tensor>) -> impl Iterator<Item = &'a Dim> {
    let dims =
        nodes.flat_map(|node| node.axes().iter().filter_map(Axis::dim).chain(&node.ty().indexes));
    dims.map(Dim::declared).filter(|dim| !dim.name().is_empty())
}

/// Pairs of lengths that must agree because their dims have one name.
fn dim_lengths<'a>(
    nodes: impl Iterator<Item = &'a Tensor>,
    symbols: &[Symbol],
) -> Result<Vec<(Dim, Size, Size)>> {
    let mut declared: FxHashMap<&str, Vec<&Dim>> = FxHashMap::default();
    let mut pairs = Vec::new();
    for dim in declared_dims(nodes) {
        let others = match declared.entry(dim.name()) {
            Entry::Occupied(others) if others.get().contains(&dim) => continue,
            entry => entry.or_default(),
        };
        others.iter().try_for_each(|other| other.check_labels_agree(dim))?;
        let symbol =
            symbols.iter().find(|symbol| symbol.name() == dim.name()).cloned().map(Size::from);
        for length in others.iter().map(|other| other.length().clone()).chain(symbol) {
            match Condition::Equal(length.clone(), dim.length().clone()).decide() {
                Some(true) => {}
                None => pairs.push((dim.clone(), length, dim.length().clone())),
                Some(false) => {
                    let message =
                        format!("dim {dim} is declared with lengths {length} and {}", dim.length());
                    return Err(Error::shape(message));
                }
            }
        }
        others.push(dim);
    }
    Ok(pairs)
}
