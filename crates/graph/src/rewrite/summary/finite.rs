//! What follows from all results being finite.
//!
//! A log-density is full of `where(valid, x, -inf)`, and its gradient of masks that come from those.
//! If the total is finite, each such condition held. So one guard tests them all, and the rest of the
//! graph takes them for true. The guard also takes in tests for corner cases that next to never occur.

use dimwise_scalar::{DType, Reduction, ScalarOp};

use super::{has_effects, least_output};
use crate::build::{full, where_};
use crate::ops::{Map, Op, Scatter, Update};
use crate::rewrite::Log;
use crate::rewrite::stabilize::range;
use crate::{Graph, NodeMap, NodeSet, Result, Selection, Tensor};

/// How deep to look for the bounds of a value.
const DEPTH: u32 = 16;
/// A scale that is compared with this much or more is tested for a limiting case.
const HUGE: f64 = 1e9;

/// What holds of every element of a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    NotNan,
    Finite,
    Is(bool),
}

/// What must hold if the float outputs of a graph are all finite.
pub(super) struct Facts(NodeMap<Fact>);

impl Facts {
    pub fn of(graph: &Graph) -> Facts {
        let mut facts = Facts(NodeMap::default());
        let floats = graph.outputs().iter().filter(|output| output.dtype().is_float());
        floats.for_each(|output| facts.learn(output, Fact::Finite));
        for node in graph.fetched().rev() {
            // An operand that is stretched to no elements at all is not seen.
            let is_seen = |x: &Tensor| node.size().bounds().min > 0 || x.size() == node.size();
            if let Some(truth) = guess(node, 0) {
                facts.0.entry(node.id()).or_insert(Fact::Is(truth));
            }
            if let Some((condition, truth)) = validity(node)
                && condition.size().is(1)
                && guess(condition, 2).is_none()
                && node.inputs()[1..].iter().any(|branch| branch.uniform_value().is_none())
            {
                facts.learn(condition, Fact::Is(truth));
            }
            let Some(&fact) = facts.0.get(&node.id()) else { continue };
            for (operand, fact) in deduce(node, fact) {
                if is_seen(operand) || matches!(node.op(), Op::Reduce(_)) {
                    facts.learn(operand, fact);
                }
            }
        }
        facts
    }

    fn learn(&mut self, node: &Tensor, fact: Fact) {
        if node.dtype().is_float() != matches!(fact, Fact::Is(_)) {
            let known = self.0.entry(node.id()).or_insert(fact);
            *known = fact.max(*known);
        }
    }

    pub fn is_finite(&self, x: &Tensor) -> bool {
        self.0.get(&x.id()) == Some(&Fact::Finite) || x.is_finite_constant()
    }

    fn is_number(&self, x: &Tensor, depth: u32) -> bool {
        use ScalarOp::{Abs, Exp, Expit, Ndtr, Negative, Softplus};
        let keeps_numbers = matches!(
            x.op(),
            Op::Map(Map(Abs | Exp | Expit | Ndtr | Negative | Softplus)) | Op::Select(_)
        );
        self.0.contains_key(&x.id())
            || x.is_finite_constant()
            || (keeps_numbers && depth > 0 && self.is_number(&x.inputs()[0], depth - 1))
    }

    /// Whether `test` is taken to have a value that goes against a guess, or against an operand's.
    fn is_contradicted(&self, test: &Tensor) -> bool {
        let Some(&Fact::Is(truth)) = self.0.get(&test.id()) else { return false };
        guess(test, 0) == Some(!truth)
            || deduce(test, Fact::Is(truth))
                .into_iter()
                .any(|(x, fact)| self.0.get(&x.id()).is_some_and(|&known| known != fact))
    }

    /// Whether the facts about its operands give `test` this value, so that it needs no guard.
    fn follows(&self, test: &Tensor, truth: bool) -> bool {
        let needs = deduce(test, Fact::Is(truth));
        !needs.is_empty() && needs.into_iter().all(|(x, fact)| self.0.get(&x.id()) == Some(&fact))
    }

    /// The value of a test that the facts about its operands decide.
    fn decide(&self, test: &Tensor) -> Option<bool> {
        let (Op::Map(Map(op)), operands) = (test.op(), test.inputs()) else { return None };
        let is_at_most = |low, high| {
            operands.iter().all(|x| x.dtype().is_float() && self.is_number(x, DEPTH))
                && range(low, DEPTH).1 <= range(high, DEPTH).0
        };
        match (op, operands) {
            (ScalarOp::IsFinite, [x]) => self.is_finite(x).then_some(true),
            (ScalarOp::IsInf, [x]) => self.is_finite(x).then_some(false),
            // A test for overflow keeps its guard, as a stable form may hide it once the mask is gone.
            (ScalarOp::Equal, [x, y]) if y.uniform_value() == Some(f64::NEG_INFINITY) => {
                self.is_finite(x).then_some(false)
            }
            (ScalarOp::IsNan, [x]) => self.is_number(x, DEPTH).then_some(false),
            (ScalarOp::LessEqual, [low, high]) | (ScalarOp::GreaterEqual, [high, low]) => {
                is_at_most(low, high).then_some(true)
            }
            (ScalarOp::Greater, [low, high]) | (ScalarOp::Less, [high, low]) => {
                is_at_most(low, high).then_some(false)
            }
            _ => None,
        }
    }
}

fn is_infinite(x: &Tensor) -> bool {
    x.uniform_value().is_some_and(|value| !value.is_finite())
}

/// The condition of a choice with a branch that is not finite, and its value where the other is taken.
fn validity(node: &Tensor) -> Option<(&Tensor, bool)> {
    let [condition, a, b] = node.operands_of(ScalarOp::Where)?;
    (is_infinite(a) != is_infinite(b)).then(|| (condition, is_infinite(b)))
}

/// The value that a test for a corner case next to always has. With a `depth`, it may be part of `test`.
fn guess(test: &Tensor, depth: u32) -> Option<bool> {
    let (Op::Map(Map(op)), operands) = (test.op(), test.inputs()) else { return None };
    let inner = |x| depth.checked_sub(1).and_then(|depth| guess(x, depth));
    let is_computed = |x: &Tensor| {
        let source = if let (Op::Select(_), [source]) = (x.op(), x.inputs()) { source } else { x };
        x.dtype().is_float() && matches!(source.op(), Op::Map(_) | Op::Reduce(_))
    };
    let is_scale = |x: &Tensor| x.size().is(1) && is_computed(x) && range(x, DEPTH).0 >= 0.0;
    match (op, operands) {
        (ScalarOp::Equal, [x, y]) if is_computed(x) && is_infinite(y) => Some(false),
        (ScalarOp::Equal | ScalarOp::LessEqual, [x, y])
            if y.uniform_value() == Some(0.0) && is_scale(x) =>
        {
            Some(false)
        }
        (ScalarOp::Greater, [x, y]) if y.uniform_value() >= Some(HUGE) && is_scale(x) => {
            Some(false)
        }
        (ScalarOp::IsFinite, [x]) if is_peak(x) => Some(true),
        (ScalarOp::BitwiseAnd, [a, b]) => {
            (inner(a) == Some(false) || inner(b) == Some(false)).then_some(false)
        }
        (ScalarOp::Invert, [x]) => inner(x).map(|truth| !truth),
        _ => None,
    }
}

/// Whether `x` is a maximum, as the shift of a `logsumexp` is.
fn is_peak(x: &Tensor) -> bool {
    let source = if let (Op::Select(_), [source]) = (x.op(), x.inputs()) { source } else { x };
    matches!(source.op(), Op::Reduce(reduce) if reduce.reduction == Reduction::Max)
}

/// What `fact` about `node` says of its operands. For a mask, that is also all that it takes.
fn deduce(node: &Tensor, fact: Fact) -> Vec<(&Tensor, Fact)> {
    use ScalarOp as S;
    let inputs = node.inputs();
    let first = |count: usize, fact| inputs.iter().take(count).map(|x| (x, fact)).collect();
    let branch = |truth: bool| (&inputs[if truth { 1 } else { 2 }], fact);
    match (node.op(), fact) {
        (Op::Reshape(_), _) => first(1, fact),
        (Op::Concatenate(_), _) => first(inputs.len(), fact),
        (Op::Select(_), _) if Selection::of(node).is_some_and(|(x, view)| view.covers(x)) => {
            first(1, fact)
        }
        (Op::Reduce(reduce), Fact::Is(truth)) => {
            let is_all = matches!(reduce.reduction, Reduction::Min | Reduction::Product);
            first(usize::from(is_all == truth), fact)
        }
        (Op::Map(Map(op)), Fact::Is(truth)) => match (op, truth) {
            (S::BitwiseAnd, true) | (S::BitwiseOr, false) => first(2, fact),
            (S::Invert, _) => first(1, Fact::Is(!truth)),
            _ => Vec::new(),
        },
        (_, Fact::Is(_)) => Vec::new(),
        (Op::Reduce(reduce), _) if reduce.reduction == Reduction::Sum => first(1, fact),
        (Op::Reduce(_), _) => first(1, Fact::NotNan),
        (Op::Scatter(Scatter { update: Update::Add, .. }), _) => first(2, fact),
        (Op::Map(Map(op)), _) => match op {
            S::Add | S::Subtract | S::Multiply | S::Negative | S::Abs | S::Cast(_) => {
                first(2, fact)
            }
            S::Sqrt | S::Log | S::Log1p | S::GammaLn => first(1, fact),
            S::Divide => vec![(&inputs[0], fact), (&inputs[1], Fact::NotNan)],
            S::Exp | S::Expm1 | S::Expit | S::Softplus | S::LogAddExp | S::LogNdtr | S::Tanh => {
                first(2, Fact::NotNan)
            }
            S::Where => match validity(node).filter(|_| fact == Fact::Finite) {
                Some((condition, truth)) => vec![(condition, Fact::Is(truth)), branch(truth)],
                None => guess(&inputs[0], 2).map(branch).into_iter().collect(),
            },
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// The graph with the tests that the facts decide left out, or `None` if that would save nothing
/// or be unsound.
pub(super) fn run(graph: &Graph, log: &mut Log) -> Result<Option<Graph>> {
    let facts = Facts::of(graph);
    if graph.fetched().any(|node| facts.is_contradicted(node)) {
        return Ok(None);
    }
    let (mut rebuilt, mut guards) = (graph.table::<Tensor>(), Vec::new());
    let (mut decided, mut in_doubt) = (0, NodeSet::default());
    for node in graph.fetched() {
        // A wrong assumption about integers or booleans must not raise an error either.
        let reads_doubt = node.inputs().iter().any(|x| in_doubt.contains(&x.id()));
        if reads_doubt && has_effects(node) {
            return Ok(None);
        }
        let mut new = node.with_borrowed_inputs(node.inputs().iter().map(|x| &rebuilt[&x.id()]));
        let mut truth = facts.decide(node);
        if let (None, Some(&Fact::Is(assumed))) = (truth, facts.0.get(&node.id())) {
            if !facts.follows(node, assumed) {
                guards.push(if assumed { new.all(..)? } else { new.any(..)?.invert()? });
            }
            truth = Some(assumed);
        } else if let (Some(truth), Some(&Fact::Is(assumed))) = (truth, facts.0.get(&node.id()))
            && truth != assumed
        {
            return Ok(None);
        }
        in_doubt.extend((reads_doubt || truth.is_some()).then(|| node.id()));
        if let Some(truth) = truth {
            new = node.shared_site().enter(|| full(node.ty().axes.clone(), truth, DType::Bool))?;
            decided += 1;
        }
        if let Some([x]) = new
            .clone()
            .operands_of(ScalarOp::Sign)
            .filter(|[x]| x.operands_of::<1>(ScalarOp::Exp).is_some())
        {
            guards.push(x.greater(0)?.all(..)?);
            (new, decided) = (node.full_like(1, node.dtype())?, decided + 1);
        }
        rebuilt.insert(node.id(), new);
    }
    if decided == 0 || graph.outputs().len() == 1 && decided == guards.len() {
        return Ok(None);
    }
    log.count("leave out masks unless a result is not finite");
    guarded(&graph.map_roots(|root| rebuilt[&root.id()].clone()), &guards).map(Some)
}

/// `graph`, with a total that is NaN unless all the `guards` hold.
pub(super) fn guarded(graph: &Graph, guards: &[Tensor]) -> Result<Graph> {
    let (Some((first, rest)), Some(total)) = (guards.split_first(), least_output(graph)) else {
        return Ok(graph.clone());
    };
    let holds = rest.iter().try_fold(first.clone(), |all, guard| all.bitwise_and(guard))?;
    let spoiled = where_(holds, total, f64::NAN)?;
    Ok(graph.map_roots(|root| if root.id() == total.id() { &spoiled } else { root }.clone()))
}
