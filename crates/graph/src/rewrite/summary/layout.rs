//! Last changes, which let a back end go over large data once and in the order of memory.

use std::collections::hash_map::Entry;

use super::lengths;
use crate::ops::{CholeskyInverse, MatVec, Op, Solve};
use crate::rewrite::driver::{replacement, substitute};
use crate::rewrite::structure::is_identity;
use crate::rewrite::{Evaluator, Log, fold};
use crate::{Graph, NodeMap, NodeSet, Result, Tensor};

/// Rows shorter than this leave a tile mostly empty.
const SHORT_ROW: i64 = 64;
/// A matrix with fewer rows stays in the cache between two products.
const MIN_ROWS: usize = 1024;
/// Smaller systems are solved in registers.
const LARGE_ORDER: i64 = 33;

pub(super) fn run(graph: &Graph, evaluate: Evaluator, log: &mut Log) -> Result<Option<Graph>> {
    let mut elsewhere: NodeSet = graph.roots().map(Tensor::id).collect();
    for node in graph.nodes().iter().filter(|node| !matches!(node.op(), Op::Map(_))) {
        elsewhere.extend(node.inputs().iter().map(Tensor::id));
    }
    let mut replacements = NodeMap::default();
    for node in graph.fetched() {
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
                continue;
            };
        if let Some(new) = new {
            log.count(name);
            replacements.insert(node.id(), new);
        }
    }
    fuse_products(graph, &mut replacements, log)?;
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

/// Products of tall constants and vectors, either way round, as ops that join a loop over the rows.
fn fuse_products(graph: &Graph, replacements: &mut NodeMap<Tensor>, log: &mut Log) -> Result<()> {
    let products: Vec<_> = graph.nodes().iter().filter_map(Product::of).collect();
    let mut panels = NodeMap::<Tensor>::default();
    for product in &products {
        // A copy in panels pays where the matrix is read twice.
        let is_opposite =
            |other: &Product| other.matrix.id() == product.matrix.id() && other.op != product.op;
        let (Some(array), true) = (product.matrix.as_constant(), products.iter().any(is_opposite))
        else {
            continue;
        };
        let panels = match panels.entry(product.matrix.id()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(MatVec::panels(array)?),
        };
        let fused = replacement(product.node, "fuse", |node| {
            let (vector, length) = (
                node.inputs()[product.vector].squeeze(product.vector)?,
                node.size().as_int().unwrap_or_default(),
            );
            product
                .op
                .clone()
                .apply(panels, &vector, length)?
                .expand_dims(product.vector as i64)
                .map(Some)
        })?;
        log.count("fuse products with a vector");
        replacements.extend(fused.map(|fused| (product.node.id(), fused)));
    }
    Ok(())
}

struct Product<'a> {
    node: &'a Tensor,
    op: MatVec,
    /// The constant, which the product may take transposed.
    matrix: &'a Tensor,
    /// Which operand is the vector. That is its axis of length 1, too.
    vector: usize,
}

impl Product<'_> {
    fn of(node: &Tensor) -> Option<Product<'_>> {
        let vector = match (node.op(), lengths(node)?) {
            (Op::MatMul(_), [_, 1]) => 1,
            (Op::MatMul(_), [1, _]) => 0,
            _ => return None,
        };
        let view = &node.inputs()[1 - vector];
        let (matrix, lengths) = (view.transpose_source().unwrap_or(view), lengths::<2>(view)?);
        let (inner, outer) = (lengths[vector] as usize, lengths[1 - vector] as usize);
        let is_tall =
            inner.max(outer) >= MIN_ROWS && (2..=MatVec::MAX_COLUMNS).contains(&inner.min(outer));
        (is_tall && node.dtype().is_float() && matrix.as_constant().is_some()).then_some(Product {
            node,
            op: MatVec { transposed: inner > outer },
            matrix,
            vector,
        })
    }
}
