//! Puts a vector together from its parts, where a gradient adds each to a slice of zeros.

use std::collections::BTreeMap;

use dimwise_shape::{Axis, Requirements, Size};

use super::lengths;
use crate::build::{concatenate, zeros};
use crate::ops::{Op, Scatter, Update};
use crate::rewrite::Log;
use crate::rewrite::driver::{replacement, substitute};
use crate::{Coordinate, Graph, NodeMap, NodeSet, Result, Selection, Tensor};

/// Neighbours of up to this many elements in all are joined first, so that scalar code can do it.
const TINY: i64 = 16;

/// Where `node` adds its values to a vector, and how many, if those places follow each other.
fn slice_of(node: &Tensor) -> Option<(i64, i64)> {
    let (Op::Scatter(Scatter { update: Update::Add, map }), [_, values]) =
        (node.op(), node.inputs())
    else {
        return None;
    };
    let ([coordinate], Some([_])) = (&map.coordinates[..], lengths(node)) else { return None };
    let count = values.size().as_int().filter(|&count| count > 0)?;
    let is_run = coordinate.steps.len() == usize::from(count > 1)
        && coordinate.steps.iter().all(|(_, step)| step.is(1))
        && values.axes().iter().filter(|axis| !axis.is_unit()).count() < 2;
    is_run.then_some((coordinate.start.as_int()?, count))
}

/// The graph with such sums joined, or `None` if it has none.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let adds = |x: &Tensor| matches!(x.op(), Op::Scatter(Scatter { update: Update::Add, .. }));
    let sums: Vec<_> = graph.nodes().iter().rev().filter(|node| adds(node)).collect();
    if sums.is_empty() {
        return Ok(None);
    }
    let mut users = graph.table::<usize>();
    let used = graph.nodes().iter().flat_map(Tensor::inputs).chain(graph.roots());
    used.for_each(|x| *users.entry(x.id()).or_default() += 1);
    let (mut inner, mut replacements) = (NodeSet::default(), NodeMap::default());
    for last in sums {
        if inner.contains(&last.id()) {
            continue;
        }
        let mut pile = vec![last];
        while let Some(next) =
            Some(&pile[pile.len() - 1].inputs()[0]).filter(|x| adds(x) && users[&x.id()] == 1)
        {
            inner.insert(next.id());
            pile.push(next);
        }
        if let Some(joined) = replacement(last, "join", |_| join(&pile))? {
            log.count("join slices");
            replacements.insert(last.id(), joined);
        }
    }
    (!replacements.is_empty()).then(|| substitute(graph, &replacements)).transpose()
}

fn slice(start: i64, count: impl Into<Size>) -> Selection {
    Selection::affine(
        [Coordinate::stepping(start.into(), 0, Size::ONE)],
        [Axis::from(count.into())],
    )
}

/// The first of `pile`, each of which adds to the next.
fn join(pile: &[&Tensor]) -> Result<Option<Tensor>> {
    let base = &pile[pile.len() - 1].inputs()[0];
    let (mut parts, mut others) = (BTreeMap::<_, Tensor>::new(), Vec::new());
    for &node in pile.iter().rev() {
        let Some((start, count)) = slice_of(node) else {
            others.push(node);
            continue;
        };
        let values = &node.inputs()[1];
        let long = values.axes().iter().position(|axis| !axis.is_unit());
        let values = values.arrange([long])?;
        // Elements one by one cannot overlap in part.
        let step = if count <= TINY { 1 } else { count };
        for first in (0..count).step_by(step as usize) {
            let values = slice(first, step).apply(&values)?;
            let sum = parts
                .remove(&(start + first, step))
                .map_or(Ok(values.clone()), |sum| sum.add(values))?;
            parts.insert((start + first, step), sum);
        }
    }
    let (Some([length]), false) = (lengths(base), parts.is_empty()) else { return Ok(None) };
    let (mut runs, mut overlapping) = (Vec::<(i64, i64, Vec<Tensor>)>::new(), Vec::new());
    for ((start, count), values) in parts {
        match runs.last_mut() {
            Some((_, end, _)) if *end > start => overlapping.push((start, values)),
            Some((first, end, run)) if *end == start && start + count - *first <= TINY => {
                *end += count;
                run.push(values);
            }
            _ => runs.push((start, start + count, vec![values])),
        }
    }
    let (mut sum, mut pieces, mut filled) = (base.clone(), Vec::new(), 0);
    let is_empty = base.is_zero();
    let gap = |count: i64| zeros([Axis::from(count)].into_iter().collect(), base.dtype());
    for (start, end, run) in runs {
        let values = concatenate(&run, 0)?;
        if is_empty {
            pieces.extend([gap(start - filled)?, values]);
            filled = end;
        } else {
            overlapping.push((start, values));
        }
    }
    if is_empty {
        pieces.push(gap(length - filled)?);
        sum = concatenate(&pieces, 0)?;
    }
    for (start, values) in overlapping {
        let places = slice(start, values.size());
        sum = Scatter::apply(Update::Add, &sum, places, &values, Requirements::default())?;
    }
    let add = |sum: Tensor, node: &Tensor| {
        node.with_inputs([sum].into_iter().chain(node.inputs()[1..].iter().cloned()).collect())
    };
    Ok(Some(others.into_iter().fold(sum, add)))
}
