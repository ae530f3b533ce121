//! Last changes, which let a back end go over large data once and in the order of memory.

use super::lengths;
use crate::ops::{CholeskyInverse, MatVec, Op, Solve};
use crate::rewrite::driver::{replacement, substitute};
use crate::rewrite::structure::is_identity;
use crate::rewrite::{Evaluator, Log, fold};
use crate::{Graph, NodeMap, NodeSet, Result, Tensor};

/// Rows shorter than this leave a tile mostly empty.
const SHORT_ROW: i64 = 64;
/// Smaller systems are solved in registers.
const LARGE_ORDER: i64 = 33;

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
            } else if let Op::Solve(_) = node.op() {
                ("invert from the Cholesky factor", replacement(node, "invert", from_factor)?)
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

/// Two solves that invert `L @ L.T`, as one op.
fn from_factor(node: &Tensor) -> Result<Option<Tensor>> {
    let solves = |x: &Tensor, lower| *x.op() == Op::Solve(Solve::Triangular { lower, unit: false });
    let ([upper, inner], true) = (node.inputs(), solves(node, false)) else { return Ok(None) };
    let ([lower, identity], true) = (inner.inputs(), solves(inner, true)) else { return Ok(None) };
    let is_large = lower.length(-1)?.as_int().is_none_or(|order| order >= LARGE_ORDER);
    let is_pair = upper.transpose_source().is_some_and(|source| source.id() == lower.id());
    (is_large && is_pair && is_identity(identity))
        .then(|| CholeskyInverse::apply(lower))
        .transpose()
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
