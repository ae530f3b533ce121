//! Rewrites of linear algebra: they use the structure of a matrix, and factor each only once.

use dimwise_scalar::ScalarOp;
use dimwise_shape::{Axis, Size};
use rustc_hash::FxHashMap;

use super::Log;
use super::driver::{Rule, list, replacement, substitute};
use super::structure::{Triangular, diagonal_source, is_identity, spoiled};
use crate::build::{Along, broadcast_arrays, concatenate};
use crate::ops::{Basis, Cholesky, Determinant, Map, MatMul, Op, Solve};
use crate::{Graph, NodeMap, Result, Selection, Tensor};

type Found = Result<Option<Tensor>>;

/// The rules that may apply to a node with this op.
pub(super) fn rules(op: &Op) -> &'static [Rule] {
    match op {
        Op::MatMul(_) => list![
            solve_for_inverse "solve in place of an inverse",
            scale_by_diagonal "use diagonal operands",
            multiply_outer "multiply outer products"
        ],
        Op::Solve(Solve::General) => {
            list![factor_once "factor before broadcasting", substitute_directly "use triangular operands"]
        }
        Op::Determinant(Determinant::Sign | Determinant::LogAbs) => {
            list![factor_once "factor before broadcasting", multiply_diagonal "use triangular operands"]
        }
        Op::Cholesky(Cholesky { semidefinite: false }) => {
            list![factor_once "factor before broadcasting", reuse_factor "use triangular operands"]
        }
        Op::Cholesky(_) | Op::Determinant(_) | Op::Decompose(_) => {
            list![factor_once "factor before broadcasting"]
        }
        Op::Map(Map(ScalarOp::Log)) => {
            list![log_determinant "take logarithms of determinants stably"]
        }
        _ => &[],
    }
}

/// The rewrites that must know the whole graph, or come after all others. `None` if there are none.
pub(super) fn finish(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let with_vectors: FxHashMap<_, _> = (graph.nodes().iter())
        .filter_map(|node| match node.op() {
            Op::Decompose(op) if op.basis != Basis::None => {
                Some(((op.kind, node.inputs()[0].id()), node))
            }
            _ => None,
        })
        .collect();
    let mut replacements = NodeMap::default();
    for node in graph.fetched() {
        let (name, found) = match node.op() {
            Op::Decompose(op) if op.basis == Basis::None => {
                let whole = with_vectors.get(&(op.kind, node.inputs()[0].id()));
                let head = |whole: &&Tensor| {
                    whole.block([Size::ZERO, Size::ZERO], node.matrix_axes()?.clone())
                };
                (
                    "share decompositions",
                    replacement(node, "share", |_| whole.map(head).transpose())?,
                )
            }
            // Any sooner, and a logarithm that follows would not find the determinant.
            Op::Determinant(Determinant::Value) => {
                ("use triangular operands", replacement(node, "det", multiply_diagonal)?)
            }
            _ => continue,
        };
        if let Some(new) = found {
            log.count(name);
            replacements.insert(node.id(), new);
        }
    }
    (!replacements.is_empty()).then(|| substitute(graph, &replacements)).transpose()
}

/// Copies of one matrix along batch axes are factored as one.
fn factor_once(node: &Tensor) -> Found {
    let a = &node.inputs()[0];
    let Some((source, mut selection)) = Selection::of(a) else { return Ok(None) };
    let still = selection.moving_axes().others(a.rank() - 2);
    let copies: Vec<_> = still.filter(|&at| !a.axes()[at].is_unit()).collect();
    if copies.is_empty() {
        return Ok(None);
    }
    copies.iter().for_each(|&at| selection.axes[at] = Axis::UNIT);
    let one = if selection.keeps(source.axes()) && source.rank() >= 2 {
        source.clone()
    } else {
        selection.apply(source)?
    };
    match node.op() {
        Op::Solve(op) => op.apply(&one, &node.inputs()[1]),
        Op::Cholesky(op) => op.clone().apply(&one),
        Op::Determinant(op) => op.apply(&one),
        Op::Decompose(op) => op.apply(&one),
        _ => return Ok(None),
    }
    .map(Some)
}

/// The solves, first to last, that `x` is the result of for an identity matrix.
fn inverse_steps(x: &Tensor) -> Result<Option<Vec<(Solve, Tensor)>>> {
    let source = x.transpose_source();
    let (mut rest, mut steps) = (source.unwrap_or(x), Vec::new());
    // An inverse is one solve, or two if the matrix is a product of triangles.
    while let (Op::Solve(op @ (Solve::General | Solve::Triangular { .. })), [a, b], ..2) =
        (rest.op(), rest.inputs(), steps.len())
    {
        steps.insert(0, (*op, a.clone()));
        if is_identity(b) {
            return if source.is_some() { transposed(steps) } else { Ok(steps) }.map(Some);
        }
        rest = b;
    }
    Ok(None)
}

fn transposed(steps: Vec<(Solve, Tensor)>) -> Result<Vec<(Solve, Tensor)>> {
    steps.into_iter().rev().map(|(op, a)| Ok((op.transposed(), a.matrix_transpose()?))).collect()
}

/// `inv(a) @ b` is `solve(a, b)`, which is faster and more accurate.
fn solve_for_inverse(node: &Tensor) -> Found {
    let [left, right] = node.inputs() else { return Ok(None) };
    let run = |steps: Vec<(Solve, Tensor)>, b: Tensor| {
        steps.iter().try_fold(b, |b, (op, a)| op.apply(a, &b))
    };
    if let Some(steps) = inverse_steps(left)? {
        return run(steps, right.clone()).map(Some);
    }
    let on_the_right =
        |steps| run(transposed(steps)?, left.matrix_transpose()?)?.matrix_transpose();
    inverse_steps(right)?.map(on_the_right).transpose()
}

/// A product with a diagonal matrix scales rows or columns.
fn scale_by_diagonal(node: &Tensor) -> Found {
    for (at, along) in [(0, -2), (1, -1)] {
        let (own, other) = (&node.inputs()[at], &node.inputs()[1 - at]);
        let Some(diagonal) = diagonal_source(own.transpose_source().unwrap_or(own))? else {
            continue;
        };
        let scaled = other.multiply(diagonal.expand_dims(-3 - along)?)?;
        if !node.dtype().is_float() {
            return Ok(Some(scaled));
        }
        // The zeros still make NaN of the whole row or column of an element that is not finite.
        let is_finite = other.isfinite()?;
        let holds = is_finite.all(Along::keeping(along))?.bitwise_or(is_finite.invert()?)?;
        return spoiled(&scaled, &holds).map(Some);
    }
    Ok(None)
}

/// A column times a row is elementwise work, which fuses with what uses it.
fn multiply_outer(node: &Tensor) -> Found {
    let [a, b] = node.inputs() else { return Ok(None) };
    (a.length(-1)?.is(1) && b.length(-2)?.is(1)).then(|| a.multiply(b)).transpose()
}

/// A triangular matrix, or a product of two, needs no factorisation.
fn substitute_directly(node: &Tensor) -> Found {
    let [a, b] = node.inputs() else { return Ok(None) };
    let solve = |a: &Triangular, b: &Tensor| {
        if !a.is_diagonal() {
            return Solve::Triangular { lower: a.is_lower, unit: false }.apply(&a.matrix, b);
        }
        let diagonal = a.diagonal()?;
        let pivots = spoiled(&diagonal, &diagonal.isfinite()?)?;
        if is_identity(b) {
            pivots.reciprocal()?.to_diagonal(0)
        } else {
            b / pivots.expand_dims(-1)
        }
    };
    if let Some([first, second]) = Triangular::factors_of(a)? {
        return solve(&second, &solve(&first, b)?).map(Some);
    }
    Triangular::of(a)?.map(|a| solve(&a, b)).transpose()
}

/// The determinant of a triangular matrix is the product of its diagonal.
fn multiply_diagonal(node: &Tensor) -> Found {
    let (Op::Determinant(part), [a]) = (node.op(), node.inputs()) else { return Ok(None) };
    if let Some([first, second]) = Triangular::factors_of(a)? {
        let both = broadcast_arrays(&[first.diagonal()?, second.diagonal()?])?;
        return part.of_product(&concatenate(&both, -1)?).map(Some);
    }
    Triangular::of(a)?.map(|a| part.of_product(&a.diagonal()?)).transpose()
}

/// The factor of `L @ L.T` is `L` but for the signs of its columns, and that of a diagonal matrix
/// is its square root.
fn reuse_factor(node: &Tensor) -> Found {
    let a = &node.inputs()[0];
    let everywhere = |holds: Tensor| holds.all(-1)?.expand_dims_at(&[-2, -1]);
    if let Some(a) = Triangular::of(a)?.filter(Triangular::is_diagonal) {
        let diagonal = a.diagonal()?;
        let is_definite = everywhere(diagonal.greater(0)?.bitwise_and(diagonal.isfinite()?)?)?;
        return spoiled(&diagonal.sqrt()?.to_diagonal(0)?, &is_definite).map(Some);
    }
    let is_transpose =
        |a: &Tensor, b: &Tensor| a.transpose_source().is_some_and(|source| source.id() == b.id());
    let (Op::MatMul(MatMul), [left, right]) = (a.op(), a.inputs()) else { return Ok(None) };
    let Some([factor, _]) = Triangular::factors_of(a)? else { return Ok(None) };
    if !factor.is_lower || !(is_transpose(left, right) || is_transpose(right, left)) {
        return Ok(None);
    }
    let diagonal = factor.diagonal()?;
    let is_definite = everywhere(diagonal.not_equal(0)?.bitwise_and(left.isfinite()?.all(-1)?)?)?;
    spoiled(&left.multiply(diagonal.sign()?.expand_dims(-2)?)?, &is_definite).map(Some)
}

/// A determinant overflows long before its logarithm does.
fn log_determinant(node: &Tensor) -> Found {
    let x = &node.inputs()[0];
    let (x, is_root) = x.operands_of(ScalarOp::Sqrt).map_or((x, false), |[x]| (x, true));
    let (x, is_signed) = x.operands_of(ScalarOp::Abs).map_or((x, true), |[x]| (x, false));
    let (Op::Determinant(Determinant::Value), [a]) = (x.op(), x.inputs()) else { return Ok(None) };
    let mut log = Determinant::LogAbs.apply(a)?;
    if is_signed {
        log = spoiled(&log, &Determinant::Sign.apply(a)?.greater_equal(0)?)?;
    }
    if is_root { log.multiply(0.5) } else { Ok(log) }.map(Some)
}
