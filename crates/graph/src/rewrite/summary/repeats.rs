//! Computes a costly function of constant data once for each value that the data take.
//!
//! Counts take few values, so the `gammaln(y + alpha)` of a likelihood becomes a short table.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use dimwise_scalar::{DType, Reduction, ScalarOp};
use rustc_hash::FxHashMap;

use super::lengths;
use crate::ops::{Constant, Map, Op};
use crate::rewrite::Log;
use crate::rewrite::driver::{replacement, substitute};
use crate::{Array, Coordinate, Graph, NodeMap, Result, Selection, Tensor};

const MIN_ROWS: i64 = 256;
/// How often each value must occur, on average.
const MIN_REPEATS: usize = 8;
/// The most nodes in one function.
const MAX_NODES: usize = 32;

/// A vector that depends on constant vectors and on scalars alone.
struct Function<'a> {
    /// Its nodes in order, from the constants on.
    nodes: Vec<&'a Tensor>,
    is_costly: bool,
    /// The distinct rows of its constants, if it is costly.
    classes: Option<Rc<Classes>>,
}

/// The distinct rows of some constant vectors.
struct Classes {
    /// The first row of each class, and the class of each row.
    firsts: Tensor,
    of_row: Tensor,
    counts: Tensor,
}

impl Classes {
    fn of(constants: &[&Array]) -> Result<Option<Classes>> {
        let rows = constants[0].shape()[0];
        let (mut of_row, mut firsts) = (vec![0i64; rows], Vec::new());
        for constant in constants {
            let mut known = FxHashMap::default();
            firsts.clear();
            let elements = constant.bytes().chunks_exact(constant.dtype().bytes());
            for (row, (class, element)) in of_row.iter_mut().zip(elements).enumerate() {
                let bits = element.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
                *class = *known.entry((*class, bits)).or_insert_with(|| {
                    firsts.push(row as i64);
                    firsts.len() as i64 - 1
                });
                if firsts.len() > rows / MIN_REPEATS {
                    return Ok(None);
                }
            }
        }
        let mut counts = vec![0i64; firsts.len()];
        of_row.iter().for_each(|&class| counts[class as usize] += 1);
        let [firsts, of_row, counts] =
            [firsts, of_row, counts].map(|all| Constant::of(Array::vector(&all)?));
        Ok(Some(Classes { firsts: firsts?, of_row: of_row?, counts: counts? }))
    }

    /// `function` for each class.
    fn table(&self, function: &Function) -> Result<Tensor> {
        let (mut short, mut last) = (NodeMap::<Tensor>::default(), self.firsts.clone());
        for node in &function.nodes {
            let operands = node.inputs().iter().map(|x| short.get(&x.id()).unwrap_or(x).clone());
            last = match node.op() {
                Op::Map(map) => map.clone().apply(operands.collect())?,
                _ => look_up(node, &self.firsts)?,
            };
            short.insert(node.id(), last.clone());
        }
        Ok(last)
    }
}

fn look_up(table: &Tensor, index: &Tensor) -> Result<Tensor> {
    let plain = Selection::affine([Coordinate::indexed(0)], index.ty().axes.clone());
    Selection { indices: vec![index.clone()], ..plain }.apply(table)
}

fn function_of<'a>(node: &'a Tensor, known: &NodeMap<Function<'a>>) -> Option<Function<'a>> {
    lengths(node).filter(|&[rows]| rows >= MIN_ROWS)?;
    let is_costly = match node.op() {
        Op::Constant(_) => false,
        Op::Map(Map(ScalarOp::WrapIndex)) => return None,
        Op::Map(Map(op)) => {
            node.dtype().is_float() && *op != ScalarOp::Divide && !op.domain().contains(DType::I64)
        }
        _ => return None,
    };
    let mut function = Function { nodes: Vec::new(), is_costly, classes: None };
    for input in node.inputs().iter().filter(|x| !x.size().is(1)) {
        let inner = known.get(&input.id())?;
        function.is_costly |= inner.is_costly;
        for &node in &inner.nodes {
            if function.nodes.iter().all(|other| other.id() != node.id()) {
                function.nodes.push(node);
            }
        }
    }
    function.nodes.push(node);
    (function.nodes.len() <= MAX_NODES).then_some(function)
}

/// The graph with tables in place of such functions, or `None` if it has none.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let (mut functions, mut replacements) = (NodeMap::default(), NodeMap::default());
    let mut known = FxHashMap::<Vec<usize>, Option<Rc<Classes>>>::default();
    for node in graph.fetched() {
        if let Some(mut function) = function_of(node, &functions) {
            if function.is_costly {
                let data =
                    function.nodes.iter().filter_map(|node| Some((node.id(), node.as_constant()?)));
                let (ids, constants): (Vec<_>, Vec<_>) = data.unzip();
                function.classes = match known.entry(ids) {
                    Entry::Occupied(entry) => entry.get().clone(),
                    Entry::Vacant(entry) => {
                        entry.insert(Classes::of(&constants)?.map(Rc::new)).clone()
                    }
                };
            }
            if !function.is_costly || function.classes.is_some() {
                functions.insert(node.id(), function);
                continue;
            }
        }
        for input in node.inputs() {
            let Some(function @ Function { classes: Some(classes), .. }) =
                functions.get(&input.id())
            else {
                continue;
            };
            let is_sum = node.dtype().is_float()
                && matches!(node.op(), Op::Reduce(reduce) if reduce.reduction == Reduction::Sum);
            let old = if is_sum { node } else { input };
            let new = replacement(old, "tabulate", |_| {
                let table = classes.table(function)?;
                if is_sum {
                    table.multiply(classes.counts.astype(table.dtype())?)?.sum(0)
                } else {
                    look_up(&table, &classes.of_row)
                }
                .map(Some)
            })?;
            log.count("compute once for each value of the data");
            replacements.extend(new.map(|new| (old.id(), new)));
        }
    }
    (!replacements.is_empty()).then(|| substitute(graph, &replacements)).transpose()
}
