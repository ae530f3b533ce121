//! Splits tall matrices with few columns into one vector for each.
//!
//! Work along the short axis then becomes elementwise, so that a mixture or a small design matrix
//! takes one pass over the data, in full registers.

use dimwise_scalar::ScalarOp;
use dimwise_shape::{Axis, Requirements, trusting_names};

use super::{constant_behind, lengths};
use crate::build::stack;
use crate::ops::{Map, Op, Reduce, Scatter, Update, combining};
use crate::rewrite::driver::replacement;
use crate::rewrite::{Evaluator, Log, fold};
use crate::{AxisSet, Coordinate, Graph, NodeMap, NodeSet, Result, Selection, Tensor, Variable};

const MAX_COLUMNS: i64 = 8;
const MIN_ROWS: i64 = 64;

/// The short axis of a tall or a wide matrix. In either, the lines along the other are its columns.
#[derive(Clone, Copy)]
struct Short {
    axis: usize,
    length: i64,
}

impl Short {
    fn of(x: &Tensor) -> Option<Short> {
        let lengths = lengths::<2>(x)?;
        let axis = usize::from(lengths[1] < lengths[0]);
        ((1..=MAX_COLUMNS).contains(&lengths[axis]) && lengths[1 - axis] >= MIN_ROWS)
            .then_some(Short { axis, length: lengths[axis] })
    }

    /// Picks one column of `x`.
    fn column(self, x: &Tensor, at: i64) -> Selection {
        let mut coordinates = [Coordinate::along(0), Coordinate::along(0)];
        coordinates[self.axis] = Coordinate::at(at);
        Selection::affine(coordinates, [Axis::from(x.axes()[1 - self.axis].size())])
    }
}

/// Whether `node` is a product of a constant with few columns and a vector, either way round.
fn is_short_product(node: &Tensor) -> bool {
    let (Op::MatMul(_), [a, b]) = (node.op(), node.inputs()) else { return false };
    let fits = |matrix: &Tensor, vector: &Tensor, unit: usize| {
        Short::of(matrix).is_some()
            && constant_behind(matrix).is_some()
            && lengths::<2>(vector).is_some_and(|lengths| lengths[unit] == 1)
    };
    node.dtype().is_float() && (fits(a, b, 1) || fits(b, a, 0))
}

/// Whether `node` folds the columns of its operands into something that is not split.
fn is_sink(node: &Tensor) -> bool {
    match (node.op(), node.inputs()) {
        (Op::Reduce(_), [x]) => Short::of(x).is_some(),
        (Op::Scatter(Scatter { update: Update::Add, .. }), [_, values, _, ..]) => {
            Short::of(values).is_some()
        }
        _ => is_short_product(node) && Short::of(node).is_none(),
    }
}

/// The nodes that are computed column by column, as no user needs them whole.
fn find_split(graph: &Graph) -> NodeSet {
    let (mut whole, mut split) =
        (NodeSet::from_iter(graph.roots().map(Tensor::id)), NodeSet::default());
    for node in graph.fetched().rev() {
        let can_split = matches!(node.op(), Op::Map(_) | Op::Select(_)) || is_short_product(node);
        let own = Short::of(node).filter(|_| can_split && !whole.contains(&node.id()));
        split.extend(own.map(|_| node.id()));
        for (at, input) in node.inputs().iter().enumerate() {
            let takes_columns = match node.op() {
                Op::Select(select) => Short::of(input).is_some_and(|short| {
                    let steps = || select.0.coordinates[short.axis].steps.iter();
                    let is_across =
                        |variable| own.is_some_and(|own| variable == Variable::Axis(own.axis));
                    at == 0
                        && select.0.coordinates[short.axis].start.as_int().is_some()
                        && steps()
                            .all(|(variable, step)| is_across(*variable) && step.as_int().is_some())
                }),
                Op::Scatter(_) => at == 1 && is_sink(node),
                _ => own.is_some() || is_sink(node),
            };
            whole.extend((!takes_columns).then(|| input.id()));
        }
    }
    split
}

#[derive(Default)]
struct Splitter {
    rebuilt: NodeMap<Tensor>,
    columns: NodeMap<Vec<Tensor>>,
    /// The columns of constants, which are worth storing on their own.
    strided: Vec<Tensor>,
}

impl Splitter {
    /// `selection` of the old node `x`. If that is split, it stays within one column.
    fn pick(&mut self, mut selection: Selection, x: &Tensor) -> Result<Tensor> {
        if let (Some(columns), Some(short)) = (self.columns.get(&x.id()), Short::of(x)) {
            let at = selection.map.coordinates.remove(short.axis).start.as_int();
            let column = columns.get(at.unwrap_or_default() as usize);
            let outside = || crate::Error::index("a view reaches outside its matrix");
            return selection.apply(column.ok_or_else(outside)?);
        }
        let picked = selection.apply(&self.rebuilt[&x.id()])?;
        if picked.rank() == 1
            && x.rank() == 2
            && picked.inputs().len() == 1
            && x.as_constant().is_some()
        {
            self.strided.push(picked.clone());
        }
        Ok(picked)
    }

    /// What column `at` of `whole` takes of its operand `x`: a vector, or a scalar.
    fn part(&mut self, x: &Tensor, whole: &Tensor, short: Short, at: i64) -> Result<Tensor> {
        let part = short.column(whole, at).for_operand(whole.axes(), x.axes());
        let part = if part.axes[0].is_unit() { part.arranged(&[])? } else { part };
        self.pick(part, x)
    }

    fn columns_of(&mut self, x: &Tensor) -> Result<Vec<Tensor>> {
        let Some(short) = Short::of(x) else { return Ok(Vec::new()) };
        (0..short.length).map(|at| self.part(x, x, short, at)).collect()
    }

    /// A selection from an old node as one from the new nodes, for one column of `x`.
    fn through(
        &mut self,
        mut inner: Selection,
        x: &Tensor,
        short: Short,
        at: i64,
    ) -> Result<Selection> {
        inner.indices.iter_mut().for_each(|index| *index = self.rebuilt[&index.id()].clone());
        let selection = short.column(x, at).after(&inner)?;
        let constants = selection.indices.iter().filter(|index| constant_behind(index).is_some());
        self.strided.extend(constants.cloned());
        Ok(selection)
    }

    fn column(&mut self, node: &Tensor, short: Short, at: i64) -> Result<Tensor> {
        let column = match (node.op(), Selection::of(node)) {
            (_, Some((source, inner))) => {
                let selection = self.through(inner, node, short, at)?;
                self.pick(selection, source)?
            }
            (Op::Map(map), _) => {
                let operands = node.inputs().iter().map(|x| self.part(x, node, short, at));
                map.clone().apply(operands.collect::<Result<_>>()?)?
            }
            _ => {
                let (matrix, vector) = (&node.inputs()[1 - short.axis], &node.inputs()[short.axis]);
                let weights = self.rebuilt[&vector.id()].squeeze(short.axis)?.unstack(0)?;
                let terms = self.columns_of(matrix)?.into_iter().zip(weights);
                combine(ScalarOp::Add, terms.map(|(x, weight)| x.multiply(weight)))?
            }
        };
        Selection::stretching(column.axes(), short.column(node, 0).axes).apply(&column)
    }

    fn sink(&mut self, node: &Tensor) -> Result<Tensor> {
        let inputs = node.inputs();
        let along_rows = |reduction| Reduce { reduction, axes: AxisSet::from_iter([0]) };
        match node.op() {
            Op::Reduce(Reduce { reduction, axes }) => {
                let (columns, fold) = (self.columns_of(&inputs[0])?, along_rows(*reduction));
                if !Short::of(&inputs[0]).is_some_and(|short| axes.contains(short.axis)) {
                    let folds = columns.iter().map(|column| fold.clone().apply(column));
                    return stack(&folds.collect::<Result<Vec<_>>>()?, 0);
                }
                let rows = combine(combining(*reduction), columns.into_iter().map(Ok))?;
                if axes.len() == 2 { fold.apply(&rows) } else { Ok(rows) }
            }
            _ if let Some((_, whole)) = Scatter::places(node) => {
                let (mut sum, values) = (self.rebuilt[&inputs[0].id()].clone(), &inputs[1]);

                let Some(short) = Short::of(values) else { return Ok(sum) };
                for (column, at) in self.columns_of(values)?.iter().zip(0..) {
                    let selection = self.through(whole.clone(), values, short, at)?;
                    sum = Scatter::apply(
                        Update::Add,
                        &sum,
                        selection,
                        column,
                        Requirements::default(),
                    )?;
                }
                Ok(sum)
            }
            _ => {
                let mut sums = Vec::new();
                let columns = self.columns_of(&inputs[1])?;
                for row in self.columns_of(&inputs[0])? {
                    for column in &columns {
                        sums.push(row.multiply(column)?.sum(0)?);
                    }
                }
                stack(&sums, 0)?.reshape_requiring(node.ty().axes.clone(), Requirements::default())
            }
        }
    }
}

/// One or more terms, joined by `op`.
fn combine(op: ScalarOp, terms: impl Iterator<Item = Result<Tensor>>) -> Result<Tensor> {
    let join = |a: Result<Tensor>, b: Result<Tensor>| Map(op).apply([a?, b?].into());
    terms.reduce(join).expect("a split matrix has a column")
}

/// The graph with short axes split, or `None` if it has none.
pub(super) fn run(graph: &Graph, evaluate: Evaluator, log: &mut Log) -> Result<Option<Graph>> {
    if !graph.nodes().iter().any(|node| is_sink(node) || is_short_product(node)) {
        return Ok(None);
    }
    let (split, mut splitter) = (find_split(graph), Splitter::default());
    for node in graph.fetched() {
        if let Some(short) = Short::of(node).filter(|_| split.contains(&node.id())) {
            let columns = (0..short.length).map(|at| splitter.column(node, short, at));
            let columns =
                node.shared_site().enter(|| trusting_names(|| columns.collect::<Result<_>>()))?;
            splitter.columns.insert(node.id(), columns);
            continue;
        }
        let new = replacement(node, "split columns", |node| match Selection::of(node) {
            _ if is_sink(node) => {
                log.count("split short axes into columns");
                splitter.sink(node).map(Some)
            }
            Some((source, mut selection)) if split.contains(&source.id()) => {
                selection.indices.iter_mut().for_each(|x| *x = splitter.rebuilt[&x.id()].clone());
                splitter.pick(selection, source).map(Some)
            }
            _ => Ok(None),
        })?;
        let inputs = || node.inputs().iter().map(|x| splitter.rebuilt[&x.id()].clone()).collect();
        let new = new.unwrap_or_else(|| node.with_inputs(inputs()));
        splitter.rebuilt.insert(node.id(), new);
    }
    let graph = graph.map_roots(|root| splitter.rebuilt[&root.id()].clone());
    Ok(Some(fold::store(&graph, &splitter.strided, evaluate)?.unwrap_or(graph)))
}
