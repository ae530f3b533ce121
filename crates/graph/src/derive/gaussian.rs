//! Shortcuts past a Cholesky factor, for the two terms of a Gaussian log-density.
//!
//! With `K = L @ L.T`, the derivative of `sum(log(diag(L)))` for `K` is half its inverse, and that of
//! `sum(solve(L, b)**2)` an outer product. Going through the factor takes six times the work.

use dimwise_scalar::{Reduction, ScalarOp};
use dimwise_shape::Axis;

use super::matrix::onto_lower;
use super::{Backward, Cotangent};
use crate::build::eye;
use crate::ops::{Cholesky, Op, Solve};
use crate::{Coordinate, Graph, NodeMap, NodeSet, Result, Selection, Tensor, Variable};

/// Smaller matrices gain nothing.
const MIN_ORDER: i64 = 16;
/// How many views are looked through.
const DEPTH: u32 = 3;

const LOWER: Solve = Solve::Triangular { lower: true, unit: false };

/// The nodes that have a shortcut, each with its factor.
pub(super) struct Shortcuts(NodeMap<Tensor>);

fn is_one_factor(x: &Tensor) -> bool {
    let is_large = |axis: &Axis| axis.size().as_int().is_none_or(|order| order >= MIN_ORDER);
    *x.op() == Op::Cholesky(Cholesky { semidefinite: false })
        && x.axes()[..x.rank() - 2].iter().all(Axis::is_unit)
        && is_large(&x.axes()[x.rank() - 1])
}

/// The factor that `x` is, but for leading axes of length 1.
fn factor_behind(x: &Tensor) -> Option<&Tensor> {
    let view = Selection::of(x).filter(|(source, view)| view.keeps(source.axes()));
    Some(view.map_or(x, |(source, _)| source)).filter(|factor| is_one_factor(factor))
}

/// The factor that `x` is the diagonal of, and the axis that runs along it.
fn diagonal_of(x: &Tensor) -> Option<(&Tensor, usize)> {
    let (source, view) = Selection::of(x)?;
    let (factor, axis) = (factor_behind(source)?, view.moving_axes().iter().next()?);
    let is_along = |coordinate: &Coordinate| *coordinate == Coordinate::along(axis);
    let is_whole = x.size() == *factor.axes()[factor.rank() - 1].size() && view.indices.is_empty();
    (is_whole && view.map.coordinates.iter().rev().take(2).all(is_along)).then_some((factor, axis))
}

struct Users<'a> {
    of: NodeMap<Vec<&'a Tensor>>,
    roots: NodeSet,
}

impl Users<'_> {
    /// Whether all that is used of `x` is its sum along `axis`, or if `squared`, that of its square.
    fn only_sum(&self, x: &Tensor, axis: usize, squared: bool, depth: u32) -> bool {
        let sums = |user: &&Tensor| match (user.op(), Selection::of(user)) {
            (Op::Reduce(reduce), _) => {
                !squared && reduce.reduction == Reduction::Sum && reduce.axes.contains(axis)
            }
            (_, Some((_, view))) => {
                let [(Variable::Axis(place), _)] = view.map.coordinates[axis].steps[..] else {
                    return false;
                };
                depth > 0 && view.covers(x) && self.only_sum(user, place, squared, depth - 1)
            }
            _ => {
                let is_square = |[a, b]: &[Tensor; 2]| a.id() == b.id();
                squared
                    && user.operands_of(ScalarOp::Multiply).is_some_and(is_square)
                    && self.only_sum(user, axis, false, depth)
            }
        };
        !self.roots.contains(&x.id())
            && self.of.get(&x.id()).is_some_and(|all| all.iter().all(sums))
    }
}

impl Shortcuts {
    pub fn find(graph: &Graph, active: &NodeSet) -> Shortcuts {
        let mut found = NodeMap::default();
        if !graph.nodes().iter().any(is_one_factor) {
            return Shortcuts(found);
        }
        let mut users =
            Users { of: NodeMap::default(), roots: graph.roots().map(Tensor::id).collect() };
        for node in graph.nodes() {
            node.inputs().iter().for_each(|x| users.of.entry(x.id()).or_default().push(node));
        }
        for node in graph.nodes() {
            let factor = match node.operands_of(ScalarOp::Log) {
                Some([x]) => diagonal_of(x).and_then(|(factor, axis)| {
                    users.only_sum(node, axis, false, DEPTH).then_some(factor)
                }),
                None if *node.op() == Op::Solve(LOWER) => factor_behind(&node.inputs()[0])
                    .filter(|_| users.only_sum(node, node.rank() - 2, true, DEPTH)),
                None => None,
            };
            let factor = factor.filter(|factor| active.contains(&factor.id()));
            found.extend(factor.map(|factor| (node.id(), factor.clone())));
        }
        Shortcuts(found)
    }

    /// Some tensors with their cotangents, if this step has a shortcut.
    pub fn pull(&self, step: &Backward) -> Result<Option<Vec<(Tensor, Cotangent)>>> {
        let Some(factor) = self.0.get(&step.node.id()) else { return Ok(None) };
        let (matrix, upper) = (&factor.inputs()[0], factor.matrix_transpose()?);
        let for_matrix = |twice: Cotangent| {
            let half = twice.converted(|value| onto_lower(&value.multiply(0.5)?))?;
            Result::Ok((matrix.clone(), half))
        };
        if *step.node.op() == Op::Solve(LOWER) {
            let pulled = LOWER.pull_back(step, &LOWER.transposed().apply(&upper, step.node)?)?;
            let place = |(at, cotangent)| match at {
                0 => for_matrix(cotangent),
                _ => Ok((step.node.inputs()[at].clone(), cotangent)),
            };
            return pulled.into_iter().map(place).collect::<Result<_>>().map(Some);
        }
        let order = factor.length(-1)?;
        let identity = eye(&order, &order, 0, factor.dtype())?;
        let inverse = LOWER.transposed().apply(&upper, &LOWER.apply(factor, &identity)?)?;
        // The cotangent is the same all along the diagonal, so it may scale the rows.
        let axis = diagonal_of(&step.node.inputs()[0]).map(|(_, axis)| axis);
        let by_row = |x: &Tensor| {
            let column = x.arrange([axis, None])?;
            Selection::stretching(column.axes(), inverse.ty().axes.clone()).apply(&column)
        };
        let twice = step.cotangent.moved(by_row)?.scaled(|value| value.multiply(&inverse))?;
        Ok(Some(vec![for_matrix(twice)?]))
    }
}
