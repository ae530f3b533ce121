//! Replaces constant data by their sufficient statistics, where only sums of squares need them.
//!
//! A residual such as `y - a[group] - b*x` is a sum of columns of data, each times a coefficient that
//! is the same throughout a group. Its sum is then one of the columns' sums, and its sum of squares
//! one of the rows of their triangular factor, so a call costs the number of groups and not of rows.

use dimwise_scalar::{DType, Reduction, ScalarOp};
use dimwise_shape::{Axis, Requirements, trusting_names};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::finite::{Facts, guarded};
use super::lengths;
use super::segments::is_constant_lookup;
use super::statistics::Groups;
use crate::build::ones;
use crate::ops::{Constant, Map, Op, Scatter, Update};
use crate::rewrite::Log;
use crate::rewrite::driver::substitute;
use crate::{Array, Graph, NodeMap, NodeSet, Result, Selection, Tensor, Variable};

const MIN_ROWS: i64 = 256;
const MAX_TERMS: usize = 12;
/// With these limits, no product of data overflows or underflows.
const MAX_DEGREE: usize = 4;
const MAGNITUDES: std::ops::Range<f64> = 1e-35..1e35;
/// Residuals that are a smaller share of their data would lose digits that subtracting first keeps.
const LEAST_LEFT: f64 = 1e-3;

/// A product of constant vectors, by their numbers, each of which may be a divisor. Empty for ones.
type Column = SmallVec<[(usize, bool); 2]>;

/// Columns with their coefficients, which are scalars or have one element for each group.
type Form = Vec<(Column, Tensor)>;

/// A form, plus products of two.
#[derive(Clone, Default)]
struct Quadratic {
    linear: Form,
    products: Vec<(Tensor, Form, Form)>,
    /// The constant that gives each row's group, if any coefficient depends on that.
    index: Option<Tensor>,
}

impl Quadratic {
    fn term(column: Column, coefficient: Tensor, index: Option<Tensor>) -> Quadratic {
        Quadratic { linear: vec![(column, coefficient)], products: Vec::new(), index }
    }

    fn as_term(&self) -> Option<&(Column, Tensor)> {
        self.linear.first().filter(|_| self.linear.len() == 1 && self.products.is_empty())
    }

    /// The value for each group, if it does not depend on data.
    fn as_coefficient(&self) -> Option<&Tensor> {
        self.as_term().filter(|(column, _)| column.is_empty()).map(|(_, value)| value)
    }

    /// This with `change` applied to one factor of each term, and with each times `by`.
    fn scaled(&self, by: &Column, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Quadratic> {
        let times = |column: &Column| {
            let mut product: Column = column.iter().chain(by).copied().collect();
            product.sort_unstable();
            product
        };
        let mut result = self.clone();
        for (column, coefficient) in &mut result.linear {
            (*column, *coefficient) = (times(column), change(coefficient)?);
        }
        for (scale, first, _) in &mut result.products {
            *scale = change(scale)?;
            first.iter_mut().for_each(|(column, _)| *column = times(column));
        }
        Ok(result)
    }

    fn plus(mut self, other: Quadratic) -> Result<Quadratic> {
        for (column, more) in other.linear {
            match self.linear.iter_mut().find(|(own, _)| *own == column) {
                Some((_, coefficient)) => *coefficient = coefficient.add(more)?,
                None => self.linear.push((column, more)),
            }
        }
        self.products.extend(other.products);
        Ok(self)
    }

    fn is_small(&self) -> bool {
        let factors = self.products.iter().flat_map(|(_, a, b)| [a, b]);
        let is_small = |form: &Form| {
            form.len() <= MAX_TERMS && form.iter().all(|(column, _)| column.len() <= MAX_DEGREE)
        };
        self.products.len() <= MAX_DEGREE && factors.chain([&self.linear]).all(is_small)
    }
}

/// The rows of a triangular factor, each from its diagonal on.
type Factor = Vec<Vec<Tensor>>;

struct Analysis<'a> {
    one: Tensor,
    data: Vec<&'a [f64]>,
    values: NodeMap<Quadratic>,
    factors: FxHashMap<(Vec<Column>, Option<usize>), Option<Factor>>,
}

/// The number of rows of a long vector of doubles.
fn rows_of(x: &Tensor) -> Option<i64> {
    lengths(x).map(|[rows]| rows).filter(|&rows| rows >= MIN_ROWS && x.dtype() == DType::F64)
}

fn groups_of(index: Option<&Tensor>) -> Groups<'_> {
    let of_row = index.and_then(|index| index.as_constant()?.elements::<i64>().ok());
    Groups {
        of_row,
        count: of_row.and_then(|all| all.iter().max()).map_or(1, |&last| last as usize + 1),
    }
}

/// The one constant vector that `selection` goes by, and the selection of each group's element once.
fn by_group(selection: &Selection) -> Option<(Tensor, Selection)> {
    let [index] = &selection.indices[..] else { return None };
    if !is_constant_lookup(&selection.map, &selection.indices)
        || index.size() != *selection.axes[0].size()
    {
        return None;
    }
    let coordinates =
        selection.map.coordinates.iter().map(|at| at.renumbered(|_| Variable::Axis(0)));
    let axis = Axis::from(groups_of(Some(index)).count);
    Some((index.clone(), Selection::affine(coordinates, [axis])))
}

/// The index that all share, or `Err` if they differ.
fn shared<'t>(
    indices: impl Iterator<Item = Option<&'t Tensor>>,
) -> std::result::Result<Option<Tensor>, ()> {
    let mut indices = indices.flatten();
    let first = indices.next();
    indices
        .all(|other| first.is_some_and(|first| first.id() == other.id()))
        .then(|| first.cloned())
        .ok_or(())
}

impl<'a> Analysis<'a> {
    fn operand(&self, x: &Tensor) -> Result<Option<Quadratic>> {
        if x.size().is(1) {
            return Ok(Some(Quadratic::term(Column::new(), x.arrange([])?, None)));
        }
        Ok(self.values.get(&x.id()).cloned())
    }

    fn value(&mut self, node: &'a Tensor) -> Result<Option<Quadratic>> {
        if let Some(array) = node.as_constant() {
            if !array.all_floats(|x| x == 0.0 || MAGNITUDES.contains(&x.abs())) {
                return Ok(None);
            }
            self.data.push(array.elements()?);
            let column = [(self.data.len() - 1, false)].into_iter().collect();
            return Ok(Some(Quadratic::term(column, self.one.clone(), None)));
        }
        if let Some((source, selection)) = Selection::of(node) {
            let Some((index, once)) = by_group(&selection) else {
                let is_spread = selection.indices.is_empty() && source.size().is(1);
                return if is_spread { self.operand(source) } else { Ok(None) };
            };
            return Ok(Some(Quadratic::term(Column::new(), once.apply(source)?, Some(index))));
        }
        let Op::Map(Map(op)) = node.op() else { return Ok(None) };
        let operands =
            node.inputs().iter().map(|x| self.operand(x)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(operands) = operands else { return Ok(None) };
        let Ok(index) = shared(operands.iter().map(|x| x.index.as_ref())) else { return Ok(None) };
        let value = self.apply(*op, operands)?;
        Ok(value.filter(Quadratic::is_small).map(|value| Quadratic { index, ..value }))
    }

    fn apply(&self, op: ScalarOp, operands: Vec<Quadratic>) -> Result<Option<Quadratic>> {
        if let Some(values) = operands.iter().map(|x| x.as_coefficient().cloned()).collect() {
            return Ok(Some(Quadratic::term(Column::new(), Map(op).apply(values)?, None)));
        }
        let negated = |x: &Quadratic| x.scaled(&Column::new(), Tensor::negative);
        Ok(Some(match (op, &operands[..]) {
            (ScalarOp::Negative, [x]) => negated(x)?,
            (ScalarOp::Add, [a, b]) => a.clone().plus(b.clone())?,
            (ScalarOp::Subtract, [a, b]) => a.clone().plus(negated(b)?)?,
            (ScalarOp::Multiply, [a, b] | [b, a]) if let Some((column, by)) = b.as_term() => {
                a.scaled(column, |x| x.multiply(by))?
            }
            (ScalarOp::Multiply, [a, b]) if a.products.is_empty() && b.products.is_empty() => {
                let products = vec![(self.one.clone(), a.linear.clone(), b.linear.clone())];
                Quadratic { products, ..Quadratic::default() }
            }
            (ScalarOp::Divide, [a, b]) if let Some((column, by)) = b.as_term() => {
                let inverse = column.iter().map(|&(data, divides)| (data, !divides)).collect();
                a.scaled(&inverse, |x| x.divide(by))?
            }
            _ => return Ok(None),
        }))
    }

    fn elements(&self, column: &Column, rows: usize) -> Vec<f64> {
        let mut product = vec![1.0; rows];
        for &(data, divides) in column {
            for (product, x) in product.iter_mut().zip(self.data[data]) {
                *product = if divides { *product / x } else { *product * x };
            }
        }
        product
    }

    /// The sum of `value` over each group, unless that would be slower or less accurate.
    fn sums(
        &mut self,
        value: &Quadratic,
        index: Option<&Tensor>,
        rows: usize,
    ) -> Result<Option<Tensor>> {
        let groups = groups_of(index);
        let constant = |values: &[f64]| {
            Constant::of(if index.is_some() {
                Array::vector(values)
            } else {
                Array::scalar(values[0])
            }?)
        };
        let (mut terms, most) = (Vec::new(), rows / groups.count / 2);
        if value.linear.len() > most {
            return Ok(None);
        }
        for (scale, a, b) in &value.products {
            let mut columns: Vec<_> = a.iter().chain(b).map(|(column, _)| column.clone()).collect();
            columns.sort_unstable();
            columns.dedup();
            let key = (columns.clone(), index.map(Tensor::id));
            if !self.factors.contains_key(&key) && columns.len() <= most {
                let elements = columns.iter().map(|column| self.elements(column, rows)).collect();
                let stored =
                    |row: &Vec<Vec<f64>>| row.iter().map(|entry| constant(entry)).collect();
                let factor = groups.factor(elements, LEAST_LEFT);
                let factor = factor.map(|rows| rows.iter().map(stored).collect()).transpose()?;
                self.factors.insert(key.clone(), factor);
            }
            let Some(Some(factor)) = self.factors.get(&key) else { return Ok(None) };
            let mut products = Vec::new();
            for (at, row) in factor.iter().enumerate() {
                let rotated = |form: &Form| {
                    let entries = columns[at..].iter().zip(row);
                    total(entries.filter_map(|(column, entry)| {
                        form.iter().find(|(own, _)| own == column).map(|(_, x)| x.multiply(entry))
                    }))
                };
                products.extend(rotated(a)?.zip(rotated(b)?).map(|(a, b)| a.multiply(b)));
            }
            terms.extend(total(products.into_iter())?.map(|sum| sum.multiply(scale)));
        }
        for (column, coefficient) in &value.linear {
            let sums = groups.sums(self.elements(column, rows).into_iter());
            terms.push(coefficient.multiply(constant(&sums)?));
        }
        total(terms.into_iter())
    }

    /// `sink` from statistics, with the index of its groups and whether it has a sum of squares.
    fn compress(&mut self, sink: &Tensor, terms: &Tensor) -> Result<Option<Compressed>> {
        let (Some(value), Some(rows)) = (self.values.get(&terms.id()).cloned(), rows_of(terms))
        else {
            return Ok(None);
        };
        let (mut index, mut target) = (value.index.clone(), None);
        if let Some((_, places)) = Scatter::places(sink) {
            let Some((own, once)) = by_group(&places) else {
                return Ok(None);
            };
            let Ok(both) = shared([Some(&own), index.as_ref()].into_iter()) else {
                return Ok(None);
            };
            (index, target) = (both, Some(once));
        }
        let Some(sums) = self.sums(&value, index.as_ref(), rows as usize)? else { return Ok(None) };
        let new = match target {
            Some(once) => Scatter::apply(
                Update::Add,
                &sink.inputs()[0],
                once,
                &sums,
                Requirements::default(),
            )?,
            None => sums.sum(..)?,
        };
        Ok(Some(Compressed { new, sums }))
    }
}

struct Compressed {
    new: Tensor,
    /// The sum for each group.
    sums: Tensor,
}

fn total(terms: impl Iterator<Item = Result<Tensor>>) -> Result<Option<Tensor>> {
    terms.reduce(|sum, term| sum?.add(term?)).transpose()
}

/// The vector that `node` sums, as a whole or by index.
fn terms_of(node: &Tensor) -> Option<&Tensor> {
    match (node.op(), node.inputs()) {
        (Op::Reduce(reduce), [terms]) if reduce.reduction == Reduction::Sum => Some(terms),
        (Op::Scatter(Scatter { update: Update::Add, .. }), [_, terms, _]) => Some(terms),
        _ => None,
    }
    .filter(|terms| rows_of(terms).is_some())
}

/// The graph with statistics in place of data, or `None` if there is no sum of squares to allow it.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let one = ones(Default::default(), DType::F64)?;
    let mut analysis = Analysis {
        one,
        data: Vec::new(),
        values: NodeMap::default(),
        factors: FxHashMap::default(),
    };
    for node in graph.nodes().iter().filter(|node| rows_of(node).is_some()) {
        let value = node.shared_site().enter(|| trusting_names(|| analysis.value(node)))?;
        analysis.values.extend(value.map(|value| (node.id(), value)));
    }
    let sinks: Vec<_> =
        graph.nodes().iter().filter_map(|node| Some((node, terms_of(node)?))).collect();
    let has_squares = |analysis: &Analysis, terms: &Tensor| {
        analysis.values.get(&terms.id()).is_some_and(|value| !value.products.is_empty())
    };
    // Other sums cancel no worse than the squares of the same rows, so those vouch for them.
    let squared: NodeSet = sinks
        .iter()
        .filter(|(_, terms)| has_squares(&analysis, terms))
        .filter_map(|(_, terms)| Some(rows_of(terms)? as usize))
        .collect();
    if squared.is_empty() {
        return Ok(None);
    }
    let facts = Facts::of(graph);
    let (mut replacements, mut guards) = (NodeMap::default(), Vec::new());
    for rows in squared {
        let mut found = Vec::new();
        for &(sink, terms) in sinks.iter().filter(|(_, terms)| terms.size().is(rows as i64)) {
            match sink.shared_site().enter(|| trusting_names(|| analysis.compress(sink, terms)))? {
                Some(compressed) => found.push((sink, compressed)),
                None if has_squares(&analysis, terms) => {
                    found.clear();
                    break;
                }
                None => {}
            }
        }
        for (sink, Compressed { new, sums }) in found {
            // An infinite coefficient gives NaN here where the rows would give an infinity.
            if !facts.is_finite(sink) {
                guards.push(sums.sum(..)?.isfinite()?);
            }
            replacements.insert(sink.id(), new);
            log.count("sum from sufficient statistics");
        }
    }
    (!replacements.is_empty())
        .then(|| substitute(&guarded(graph, &guards)?, &replacements))
        .transpose()
}
