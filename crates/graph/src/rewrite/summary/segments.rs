//! Sorts constant observations by group, once, so that a back end can treat each group as a run.
//!
//! It applies to a stretch of elementwise work on vectors that starts from constants and constant
//! gathers and ends only in sums. There, the order of the elements is free.

use rustc_hash::FxHashMap;

use crate::ops::{Constant, Op, Scatter, Update};
use crate::rewrite::Log;
use crate::rewrite::driver::substitute;
use crate::{Array, Graph, NodeMap, NodeSet, Result, Selection, Tensor};

/// Shorter vectors, or groups that are smaller on average, gain nothing.
const MIN_LENGTH: usize = 64;
const MIN_GROUP: usize = 4;

/// The graph with observations sorted, or `None` if there are none to sort.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let mut seeds = graph.nodes().iter().filter(|node| is_sum_by_group(node)).peekable();
    if seeds.peek().is_none() {
        return Ok(None);
    }
    let mut users: NodeMap<Vec<&Tensor>> = NodeMap::default();
    for node in graph.nodes() {
        node.inputs().iter().for_each(|input| users.entry(input.id()).or_default().push(node));
    }
    let roots: NodeSet = graph.roots().map(Tensor::id).collect();
    let (mut seen, mut replacements) = (NodeSet::default(), NodeMap::default());
    for seed in seeds {
        let Some(stretch) = Stretch::around(seed, &users, &roots, &mut seen) else { continue };
        let indices = stretch
            .sums
            .iter()
            .filter(|sum| is_sum_by_group(sum))
            .flat_map(|sum| &sum.inputs()[2..]);
        let Some(order) = indices.filter_map(order_by_group).min_by_key(|(groups, _)| *groups)
        else {
            continue;
        };
        let order = Constant::of(Array::vector(&order.1)?)?;
        let sorted = |x: &Tensor| {
            if x.rank() == 1 && !x.axes()[0].is_unit() {
                Selection::along(x, 0, &order).apply(x)
            } else {
                Ok(x.clone())
            }
        };
        for sum in stretch.sums {
            let skipped = usize::from(matches!(sum.op(), Op::Scatter(_)));
            let inputs = sum.inputs()[..skipped]
                .iter()
                .cloned()
                .map(Ok)
                .chain(sum.inputs()[skipped..].iter().map(sorted));
            replacements.insert(sum.id(), sum.with_inputs(inputs.collect::<Result<_>>()?));
        }
        log.count("sort observations by group");
    }
    (!replacements.is_empty()).then(|| substitute(graph, &replacements)).transpose()
}

/// Whether `node` adds a vector into the places that constant indices give.
fn is_sum_by_group(node: &Tensor) -> bool {
    let Op::Scatter(Scatter { update: Update::Add, map }) = node.op() else { return false };
    let (values, indices) = (&node.inputs()[1], &node.inputs()[2..]);
    values.rank() == 1 && !indices.is_empty() && is_constant_lookup(map, indices)
}

/// Whether the positions depend on constant indices alone, which can number groups.
pub(super) fn is_constant_lookup(map: &crate::IndexMap, indices: &[Tensor]) -> bool {
    map.variables().all(|variable| matches!(variable, crate::Variable::Index(_)))
        && indices.iter().all(|index| {
            let groups = index.as_constant().and_then(|array| array.elements::<i64>().ok());
            groups.is_some_and(|groups| groups.iter().fold(0, |bits, group| bits | group) >= 0)
        })
}

/// The number of groups, and an order that keeps each together, if that is worth it and not so yet.
///
/// Groups of one size follow each other, which makes the loops over them predictable.
fn order_by_group(index: &Tensor) -> Option<(usize, Vec<i64>)> {
    let groups: &[i64] = index.as_constant()?.elements().ok()?;
    let mut sizes: FxHashMap<i64, usize> = FxHashMap::default();
    groups.iter().for_each(|&group| *sizes.entry(group).or_default() += 1);
    if groups.len() < MIN_LENGTH.max(MIN_GROUP * sizes.len()) {
        return None;
    }
    let mut by_size: Vec<_> = sizes.iter().map(|(&group, &size)| (size, group)).collect();
    by_size.sort_unstable();
    let mut start = 0;
    for (size, group) in by_size {
        sizes.insert(group, start);
        start += size;
    }
    let mut order = vec![0; groups.len()];
    for (at, group) in groups.iter().enumerate() {
        let next = sizes.get_mut(group)?;
        order[*next] = at as i64;
        *next += 1;
    }
    order.iter().zip(0..).any(|(from, to)| *from != to).then_some((sizes.len(), order))
}

/// Connected elementwise work on vectors.
struct Stretch<'a> {
    /// The nodes in which it ends.
    sums: Vec<&'a Tensor>,
}

impl<'a> Stretch<'a> {
    /// The stretch that `seed` sums, if it is new and the order of its elements is free.
    fn around(
        seed: &'a Tensor,
        users: &NodeMap<Vec<&'a Tensor>>,
        roots: &NodeSet,
        seen: &mut NodeSet,
    ) -> Option<Stretch<'a>> {
        let (mut sums, mut stack, mut is_free) = (Vec::new(), vec![&seed.inputs()[1]], true);
        while let Some(node) = stack.pop() {
            let is_spread = matches!(node.op(), Op::Select(_))
                && node.inputs().len() == 1
                && node.inputs()[0].size().is(1);
            if node.size().is(1)
                || node.as_constant().is_some()
                || is_spread
                || !seen.insert(node.id())
            {
                continue;
            }
            is_free &= node.rank() == 1 && !roots.contains(&node.id());
            match node.op() {
                Op::Map(_) | Op::Check(_) => stack.extend(node.inputs()),
                Op::Select(select) => is_free &= is_constant_lookup(&select.0, &node.inputs()[1..]),
                _ => is_free = false,
            }
            for &user in users.get(&node.id()).into_iter().flatten() {
                match user.op() {
                    Op::Map(_) | Op::Check(_) => stack.push(user),
                    Op::Reduce(_) => sums.push(user),
                    _ if is_sum_by_group(user) && user.inputs()[0].id() != node.id() => {
                        sums.push(user)
                    }
                    _ => is_free = false,
                }
            }
        }
        (is_free && !sums.is_empty()).then_some(Stretch { sums })
    }
}
