//! Takes out of a scan the costly work that no step must wait for, to do it for all steps at once.
//!
//! Work that depends on no carry goes before the loop, and work that no carry depends on goes after
//! it. A sum over the steps is such work too. Cheap arithmetic stays, since storing a value costs more
//! than computing it.

use dimwise_scalar::ScalarOp;
use dimwise_shape::{Axis, Requirements, Size};

use super::Log;
use crate::control::{Argument, Body, Carry, Liveness, Loop};
use crate::ops::{Map, MatMul, Op, Steps};
use crate::vmap::map_nodes;
use crate::{NodeMap, NodeSet, Result, Tensor};

/// A value with this many elements may be stored for each step even if the loop stacks no larger.
const MAX_STORED: i64 = 256;

/// The results of `whole`. Those that are not used may be left as anything.
pub(super) fn run(
    whole: Loop,
    is_used: &dyn Fn(usize) -> bool,
    log: &mut Log,
) -> Result<Vec<Tensor>> {
    let Steps::Along { axis, .. } = whole.steps.clone() else {
        return Ok(whole.close()?.results());
    };
    let (carries, outputs) = (whole.carries.len(), whole.carries.len() + whole.ys.len());
    let sequences = whole.sequences.iter().filter(|x| !x.value.is_literal()).map(|x| &x.parameter);
    let histories = whole.carries.iter().zip(outputs..).filter(|(_, at)| is_used(*at));
    let stacked = sequences.chain(&whole.ys).chain(histories.map(|(carry, _)| &carry.parameter));
    let mut split = Split { stacked: stacked.map(Tensor::size).collect(), whole, axis };
    if split.stacked.is_empty() {
        return Ok(split.whole.close()?.results());
    }
    split.move_before(log)?;
    let sums = split.open_sums(&|at| is_used(outputs + at))?;
    let unchanged =
        |carry: &Carry| (carry.next.id() == carry.parameter.id()).then(|| carry.initial.clone());
    let unchanged: Vec<_> = split.whole.carries.iter().map(unchanged).collect();
    let (node, mut ys) = split.move_after(log)?;

    let mut results = node.results();
    let histories = results.split_off(results.len() - carries);
    let mut results: Vec<_> =
        unchanged.into_iter().zip(results).map(|(same, last)| same.unwrap_or(last)).collect();
    let mut terms = ys.split_off(outputs - carries).into_iter();
    for Sum { carry, factors, is_negated } in sums {
        let factors: Vec<_> = terms.by_ref().take(factors).collect();
        let total = match &factors[..] {
            [a, b] => sum_of_products(a, b)?,
            terms => terms[0].sum(0)?,
        };
        results[carry] =
            if is_negated { &results[carry] - total } else { &results[carry] + total }?;
        log.count("sum after a loop");
    }
    Ok([results, ys, histories].concat())
}

/// The factors of a product of two matrices that is not tiny. A column times a row is one too.
fn large_product(node: &Tensor) -> Option<[Tensor; 2]> {
    let [a, b] = node.inputs() else { return None };
    let is_outer = |a: &Tensor, b: &Tensor| a.axes()[1].is_unit() && b.axes()[0].is_unit();
    match node.op() {
        _ if a.rank() != 2 || b.rank() != 2 || node.is_tiny() => None,
        Op::MatMul(_) => Some([a, b]),
        Op::Map(Map(ScalarOp::Multiply)) => {
            [[a, b], [b, a]].into_iter().find(|[a, b]| is_outer(a, b))
        }
        _ => None,
    }
    .map(|factors| factors.map(Tensor::clone))
}

/// The sum over the first axis of the products of two stacks of matrices, as one product.
fn sum_of_products(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let tall = |x: &Tensor| {
        let axes = [(x.axes()[0].size() * x.axes()[1].size()).into(), x.axes()[2].clone()];
        x.reshape_requiring(axes.into_iter().collect(), Requirements::default())
    };
    MatMul::apply(&tall(&a.matrix_transpose()?)?.matrix_transpose()?, &tall(b)?)
}

/// Whether a node takes much longer for one step than it does for each of many.
fn is_costly(node: &Tensor) -> bool {
    use ScalarOp as S;
    match node.op() {
        Op::Map(Map(op)) => {
            let is_simple = matches!(
                op,
                S::Divide
                    | S::Sqrt
                    | S::Floor
                    | S::Ceil
                    | S::Trunc
                    | S::Rint
                    | S::CopySign
                    | S::Cast(_)
            );
            let is_function = *op == S::Power || !op.domain().contains(dimwise_scalar::DType::I64);
            node.dtype().is_float() && is_function && !is_simple
        }
        Op::Sample(_) => true,
        Op::Check(_) | Op::Barrier(_) | Op::Reduce(_) | Op::Concatenate(_) => false,
        _ => node.signature().is_some() && !node.inputs().iter().all(Tensor::is_tiny),
    }
}

/// A term that was taken out of a carry's sum. It is the next output, or the product of the next two.
struct Sum {
    carry: usize,
    factors: usize,
    is_negated: bool,
}

struct Split {
    whole: Loop,
    axis: Axis,
    /// The number of elements in one step of each thing that the loop reads or writes a stack of.
    stacked: Vec<Size>,
}

impl Split {
    /// Whether storing a node for all steps takes about the memory that the loop needs anyway.
    fn fits(&self, node: &Tensor) -> bool {
        let size = node.size();
        size.is_at_most(&MAX_STORED.into())
            || self.stacked.iter().any(|other| size.is_at_most(other))
    }

    /// Whether a node may run outside the loop. Draws wait until they are spelled out, so that no
    /// rewrite can change their numbers in a loop but not in its derivative.
    fn may_leave(body: &Body, node: &Tensor) -> bool {
        !node.op().has_results()
            && !matches!(node.op(), Op::Draw(_) | Op::Output(_))
            && !body.measures_a_size_of(node)
    }

    /// What each sequence's and invariant's parameter is outside the loop.
    fn outer_values(&self) -> NodeMap<Tensor> {
        let arguments = self.whole.sequences.iter().chain(&self.whole.invariants);
        arguments.map(|x| (x.parameter.id(), x.value.clone())).collect()
    }

    fn move_before(&mut self, log: &mut Log) -> Result<()> {
        let (body, mut outer) = (self.whole.body(), self.outer_values());
        let graph = body.graph();
        let slices: NodeSet = self.whole.sequences.iter().map(|x| x.parameter.id()).collect();
        let stepping = graph.dependents(|node| slices.contains(&node.id()));
        let staying = graph.dependents(|node| match node.op() {
            Op::Input(_) => !outer.contains_key(&node.id()),
            _ if stepping.contains(&node.id()) => {
                !Split::may_leave(&body, node) || !self.fits(node)
            }
            _ => !Split::may_leave(&body, node) || node.may_fail(),
        });
        let is_worth = |node: &&Tensor| {
            is_costly(node) && stepping.contains(&node.id()) && !staying.contains(&node.id())
        };
        let costly: Vec<_> = graph.nodes().iter().filter(is_worth).cloned().collect();
        if costly.is_empty() {
            return Ok(());
        }
        let needed = Liveness::of(graph, costly.iter()).nodes;
        let moved = graph.nodes().iter().filter(|node| needed.contains(&node.id()));
        map_nodes(moved, &self.axis, &mut outer, &|_| true)?;
        let mut swaps = NodeMap::default();
        for node in &costly {
            let parameter = Argument::whole("ahead", node).parameter;
            swaps.insert(node.id(), parameter.clone());
            self.whole.sequences.push(Argument { parameter, value: outer[&node.id()].clone() });
            log.count("compute before a loop");
        }
        self.whole.swap(&body, &swaps);
        Ok(())
    }

    /// Turns the costly terms of each carry that only adds things up into further outputs.
    fn open_sums(&mut self, has_history: &dyn Fn(usize) -> bool) -> Result<Vec<Sum>> {
        let body = self.whole.body();
        let graph = body.graph();
        let mut users: NodeMap<usize> = NodeMap::default();
        for node in graph.nodes().iter().flat_map(Tensor::inputs).chain(graph.roots()) {
            *users.entry(node.id()).or_default() += 1;
        }
        let is_private = |node: &Tensor| users.get(&node.id()) == Some(&1);
        let terms = |at: usize| {
            let carry = &self.whole.carries[at];
            let is_sum =
                is_private(&carry.parameter) && carry.next.dtype().is_float() && !has_history(at);
            is_sum.then(|| terms_of(&carry.next, &carry.parameter, &is_private)).flatten()
        };
        let terms: Vec<_> = (0..self.whole.carries.len()).map(terms).collect();
        let needed = Liveness::new(graph, terms.iter().map(Option::is_none)).nodes;
        let costly = graph.dependents(|node| {
            (is_costly(node) || large_product(node).is_some()) && !needed.contains(&node.id())
        });

        let mut sums = Vec::new();
        for (carry, terms) in terms.into_iter().enumerate() {
            let stored =
                |term: &Tensor| large_product(term).map_or_else(|| vec![term.clone()], Vec::from);
            let is_worth = |term: &Tensor| {
                costly.contains(&term.id())
                    && stored(term).iter().all(|x| self.fits(x) && !body.measures_a_size_of(x))
            };
            let (leaving, rest): (Vec<_>, Vec<_>) =
                terms.into_iter().flatten().partition(|(term, _)| is_worth(term));
            if leaving.is_empty() {
                continue;
            }
            for (term, is_negated) in leaving {
                sums.push(Sum { carry, factors: stored(&term).len(), is_negated });
                self.whole.ys.extend(stored(&term));
            }
            let carry = &mut self.whole.carries[carry];
            carry.next =
                rest.into_iter().try_fold(carry.parameter.clone(), |sum, (term, is_negated)| {
                    if is_negated { sum - term } else { sum + term }
                })?;
        }
        Ok(sums)
    }

    /// The node of what is left of the loop, and the outputs that it had, stacked.
    fn move_after(mut self, log: &mut Log) -> Result<(Tensor, Vec<Tensor>)> {
        let (body, carries) = (self.whole.body(), self.whole.carries.len());
        let graph = body.graph();
        let mut staying = Liveness::new(graph, (0..carries).map(|_| true)).nodes;
        for node in graph.nodes().iter().rev() {
            if staying.contains(&node.id()) || !Split::may_leave(&body, node) || !self.fits(node) {
                staying.extend(node.inputs().iter().chain([node]).map(Tensor::id));
            }
        }
        let mut outer = self.outer_values();
        let own: NodeSet = self.whole.carries.iter().map(|x| x.parameter.id()).collect();
        let slices: NodeSet = self.whole.sequences.iter().map(|x| x.parameter.id()).collect();
        let stepping =
            graph.dependents(|node| own.contains(&node.id()) || slices.contains(&node.id()));
        let leaving = graph.dependents(|node| {
            // A view of a sequence is stacked already.
            let is_stacked = matches!((node.op(), node.inputs()), (Op::Select(_), [x]) if slices.contains(&x.id()));
            (is_costly(node) || is_stacked) && stepping.contains(&node.id()) && !staying.contains(&node.id())
        });

        // What the leaving nodes read of the rest, and the outputs that stay, are stacked.
        let ys = std::mem::take(&mut self.whole.ys);
        let readers = graph.nodes().iter().filter(|node| leaving.contains(&node.id()));
        let read: Vec<_> =
            readers.flat_map(Tensor::inputs).filter(|x| !leaving.contains(&x.id())).collect();
        let is_outside = |x: &&Tensor| outer.contains_key(&x.id()) || x.is_literal();
        let read: Vec<_> = read.into_iter().filter(|x| !is_outside(x)).collect();
        if leaving.is_empty() || !read.iter().all(|x| self.fits(x) && !body.measures_a_size_of(x)) {
            self.whole.ys = ys;
            let node = self.whole.close()?;
            let stacked = node.results()[carries..][..body.outputs().len() - carries].to_vec();
            return Ok((node, stacked));
        }
        let mut seen = NodeSet::default();
        let kept = ys.iter().filter(|y| !leaving.contains(&y.id()));
        let stored: Vec<_> =
            read.into_iter().chain(kept).filter(|x| seen.insert(x.id())).cloned().collect();
        (self.whole.ys, self.whole.demands) = (stored.clone(), body.demands().to_vec());
        let node = self.whole.close()?;
        outer.extend(stored.iter().map(Tensor::id).zip(node.results().split_off(carries)));
        let moved = graph.nodes().iter().filter(|node| leaving.contains(&node.id()));
        map_nodes(moved, &self.axis, &mut outer, &|_| true)?;
        log.count("compute after a loop");
        Ok((node, ys.iter().map(|y| outer[&y.id()].clone()).collect()))
    }
}

/// The terms that `sum` adds to `start`, each with whether it is subtracted, if that is all it does
/// and nothing else sees a partial sum.
fn terms_of(
    sum: &Tensor,
    start: &Tensor,
    is_private: &dyn Fn(&Tensor) -> bool,
) -> Option<Vec<(Tensor, bool)>> {
    let (mut stack, mut terms, mut has_start) = (vec![(sum, false)], Vec::new(), false);
    while let Some((node, is_negated)) = stack.pop() {
        let is_open =
            is_private(node) && node.inputs().iter().all(|x| x.ty().sizes().eq(sum.ty().sizes()));
        match (node.op(), node.inputs()) {
            _ if node.id() == start.id() => has_start = !is_negated,
            (Op::Map(Map(op @ (ScalarOp::Add | ScalarOp::Subtract))), [a, b]) if is_open => {
                stack.extend([(a, is_negated), (b, is_negated != (*op == ScalarOp::Subtract))])
            }
            _ => terms.push((node.clone(), is_negated)),
        }
    }
    has_start.then_some(terms)
}
