//! Last changes, which let a back end go over large data once and in the order of memory.

use super::lengths;
use crate::ops::{MatVec, Op};
use crate::rewrite::driver::{replacement, substitute};
use crate::rewrite::{Evaluator, Log, fold};
use crate::{Graph, NodeMap, NodeSet, Result, Tensor};

/// Rows shorter than this leave a tile mostly empty.
const SHORT_ROW: i64 = 64;

pub(super) fn run(graph: &Graph, evaluate: Evaluator, log: &mut Log) -> Result<Option<Graph>> {
    let mut elsewhere: NodeSet = graph.roots().map(Tensor::id).collect();
    for node in graph.nodes().iter().filter(|node| !matches!(node.op(), Op::Map(_))) {
        elsewhere.extend(node.inputs().iter().map(Tensor::id));
    }
    let mut replacements = NodeMap::default();
    for node in graph.nodes() {
        let is_tall = lengths(node).is_some_and(|[rows, columns]| {
            (2..=SHORT_ROW).contains(&columns) && rows >= 4 * columns.max(SHORT_ROW)
        });
        let (name, new) =
            if is_tall && node.as_constant().is_some() && !elsewhere.contains(&node.id()) {
                (
                    "store short rows as long columns",
                    replacement(node, "store", |x| by_columns(x, evaluate))?,
                )
            } else {
                ("fuse products with a vector", replacement(node, "fuse", with_vector)?)
            };
        if let Some(new) = new {
            log.count(name);
            replacements.insert(node.id(), new);
        }
    }
    (!replacements.is_empty()).then(|| substitute(graph, &replacements)).transpose()
}

/// The constant `x` as a view of its transpose.
fn by_columns(x: &Tensor, evaluate: Evaluator) -> Result<Option<Tensor>> {
    let stored = fold::constants(&[x.matrix_transpose()?], evaluate)?;
    stored.map(|stored| stored[0].matrix_transpose()).transpose()
}

/// A product of a tall matrix and a vector, either way round, as an op that joins a loop over the rows.
fn with_vector(node: &Tensor) -> Result<Option<Tensor>> {
    let (Op::MatMul(_), [a, b], Some([rows, columns])) = (node.op(), node.inputs(), lengths(node))
    else {
        return Ok(None);
    };
    let (matrix, vector, unit) = match (rows, columns) {
        (2.., 1) => (a.clone(), b, 1),
        (1, 2..) => (b.matrix_transpose()?, a, 0),
        _ => return Ok(None),
    };
    let Some([outer, inner]) = lengths(&matrix) else { return Ok(None) };
    let op = MatVec { transposed: inner > outer };
    let is_tall = outer.max(inner) >= 4 * MatVec::MAX_COLUMNS
        && (1..=MatVec::MAX_COLUMNS).contains(&outer.min(inner));
    if !is_tall || !node.dtype().is_float() || a.rank() > 2 || b.rank() > 2 {
        return Ok(None);
    }
    let matrix = if op.transposed { matrix.matrix_transpose()? } else { matrix };
    op.apply(&matrix, &vector.squeeze(unit)?)?.expand_dims(unit).map(Some)
}
