//! What is known of sizes so far, and what the model has demanded of them.

use std::hash::BuildHasher;

use dimwise_shape::{Bounds, Condition, Facts, Mark, Size, Symbol};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::contents::{Element, Token};
use crate::expression::identifier;
use crate::proto::Node;
use crate::report::{Diagnostic, NodeLabel, Requirement, Severity, UnknownLength};
use crate::value::Shape;

/// Why a rule did not finish.
pub enum Stop {
    /// Too little is known, for this reason. What the rule has set so far stands.
    Unknown(&'static str),
    /// The node cannot run.
    Contradiction(String),
    /// The node would make a rank past the limit.
    AbsurdRank,
}

pub type Step<T = ()> = Result<T, Stop>;

impl From<dimwise_shape::Error> for Stop {
    fn from(error: dimwise_shape::Error) -> Stop {
        Stop::Contradiction(error.message)
    }
}

/// Stops a rule because its node cannot run.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::infer::Stop::Contradiction(format!($($message)*)))
    };
}
pub(crate) use refuse;

struct Remembered {
    question: &'static str,
    operands: Vec<Size>,
    answer: Shape,
}

/// Where the solver stood when a subgraph was entered.
#[derive(Clone, Copy)]
pub struct Scope {
    facts: Mark,
    remembered: usize,
    requirements: usize,
    diagnostics: usize,
    unknowns: usize,
}

#[derive(Default)]
pub struct Solver<'m> {
    pub facts: Facts,
    /// Whether rules may assume what the model does not demand, such as `batch >= 1`.
    pub may_assume: bool,
    pub requirements: Vec<Requirement>,
    pub diagnostics: Vec<Diagnostic>,
    pub unknowns: Vec<UnknownLength>,
    /// The node at hand, and the function calls that led to it.
    pub node: Option<&'m Node<'m>>,
    pub callers: Vec<&'m Node<'m>>,
    pub names: &'m [&'m str],
    pub taken_names: FxHashSet<String>,
    name_counts: FxHashMap<String, usize>,
    remembered: FxHashMap<u64, Remembered>,
    remembered_order: Vec<u64>,
    sources: u32,
}

impl<'m> Solver<'m> {
    pub fn new(names: &'m [&'m str], may_assume: bool) -> Self {
        let mut solver = Self { names, may_assume, ..Self::default() };
        solver.remembered.reserve(names.len().min(100));
        solver
    }

    pub fn label(&self) -> Option<NodeLabel> {
        let node = self.node?;
        let path: Vec<_> =
            self.callers.iter().chain([&node]).map(|it| it.label(self.names)).collect();
        Some(NodeLabel { name: path.join("/"), op: node.op.into() })
    }

    pub fn report(&mut self, severity: Severity, message: String) {
        self.diagnostics.push(Diagnostic { severity, node: self.label(), message });
    }

    pub fn new_source(&mut self) -> u32 {
        self.sources += 1;
        self.sources
    }

    /// `wanted`, or that with a number, so that no other symbol has the name.
    pub fn unique_name(&mut self, wanted: &str) -> String {
        let (stem, count) =
            (identifier(wanted), self.name_counts.entry(wanted.into()).or_default());
        loop {
            let name = if *count == 0 { stem.clone() } else { format!("{stem}_{count}") };
            *count += 1;
            if self.taken_names.insert(name.clone()) {
                return name;
            }
        }
    }

    /// A new length that the inputs' sizes do not determine.
    pub fn unknown(&mut self, at_most: Option<Size>) -> Size {
        let op = self.node.map_or("unknown", |node| node.op);
        self.unknown_named(&format!("{}_len", op.to_lowercase()), at_most)
    }

    pub fn unknown_named(&mut self, name: &str, at_most: Option<Size>) -> Size {
        let at_most = at_most.filter(Size::is_valid).map(|size| size.max(0));
        if at_most == Some(Size::ZERO) {
            return Size::ZERO;
        }
        let symbol = Symbol::fresh(&self.unique_name(name), Bounds::LENGTH, at_most.clone(), None);
        self.unknowns.push(UnknownLength { symbol: symbol.clone(), at_most, node: self.label() });
        symbol.into()
    }

    /// The length that an element gives, which may not be negative.
    pub fn length(&mut self, element: &Element) -> Step<Size> {
        match element {
            Element::Int(size) => self.nonnegative(size.clone()),
            Element::Unknown(token) => self.positive_part(*token),
            _ => Ok(self.unknown(None)),
        }
    }

    /// `max(element, 0)` for an unknown element: the same symbol wherever the element is used.
    pub fn positive_part(&mut self, token: Token) -> Step<Size> {
        self.remember_one("element", &Element::Unknown(token).key(), |solver| {
            Ok(solver.unknown(None))
        })
    }

    pub fn nonnegative(&mut self, length: Size) -> Step<Size> {
        if length.bounds().min < 0 {
            self.at_most(&Size::ZERO, &length, || format!("a length would be {length}"))?;
        }
        Ok(length)
    }

    /// Answers a question about sizes once: the layers of a model ask the same ones again and again.
    pub fn remember(
        &mut self,
        question: &'static str,
        operands: &[&[Size]],
        answer: impl FnOnce(&mut Self) -> Step<Shape>,
    ) -> Step<Shape> {
        if let Some(known) = self.recall(question, operands) {
            return Ok(known.clone());
        }
        let answer = answer(self)?;
        self.memorize(question, operands, answer.clone());
        Ok(answer)
    }

    pub fn remember_one(
        &mut self,
        question: &'static str,
        operands: &[Size],
        answer: impl FnOnce(&mut Self) -> Step<Size>,
    ) -> Step<Size> {
        if let Some(known) = self.recall(question, &[operands]) {
            return Ok(known[0].clone());
        }
        let answer = answer(self)?;
        self.memorize(question, &[operands], [answer.clone()].into());
        Ok(answer)
    }

    pub fn recall(&self, question: &'static str, operands: &[&[Size]]) -> Option<&Shape> {
        let known = self.remembered.get(&fingerprint(question, operands))?;
        let is_same = known.question == question
            && known.operands.iter().eq(operands.iter().copied().flatten());
        is_same.then_some(&known.answer)
    }

    pub fn memorize(&mut self, question: &'static str, operands: &[&[Size]], answer: Shape) {
        // Invalid sizes compare equal, but stand for anything.
        if operands.iter().copied().flatten().all(Size::is_valid) {
            let key = fingerprint(question, operands);
            self.remembered
                .insert(key, Remembered { question, operands: operands.concat(), answer });
            self.remembered_order.push(key);
        }
    }

    /// Applies `formula` under the facts. `name` tells it from other formulas.
    pub fn compute<const N: usize>(
        &mut self,
        name: &'static str,
        sizes: [&Size; N],
        formula: impl FnOnce([Size; N]) -> Size,
    ) -> Size {
        self.apply(name, sizes, |facts| facts.compute(sizes, formula))
    }

    /// Like [`compute`](Self::compute), and quicker for a formula that has no cases to decide.
    pub fn calculate<const N: usize>(
        &mut self,
        name: &'static str,
        sizes: [&Size; N],
        formula: impl FnOnce([Size; N]) -> Size,
    ) -> Size {
        self.apply(name, sizes, |facts| facts.simplify(&formula(sizes.map(Size::clone))))
    }

    fn apply<const N: usize>(
        &mut self,
        name: &'static str,
        sizes: [&Size; N],
        answer: impl FnOnce(&mut Facts) -> Size,
    ) -> Size {
        if sizes.iter().all(|size| size.as_int().is_some()) {
            return answer(&mut self.facts);
        }
        self.remember_one(name, &sizes.map(Size::clone), |solver| Ok(answer(&mut solver.facts)))
            .unwrap_or(Size::INVALID)
    }

    /// `max(size, 0)`.
    pub fn positive_part_of(&mut self, size: &Size) -> Size {
        self.compute("max", [size, &Size::ZERO], |[a, b]| a.max(b))
    }

    /// `yes` where `truth` is 1, and `no` where it is 0.
    pub fn select(&mut self, truth: &Size, yes: &Size, no: &Size) -> Size {
        let same = Condition::Equal(yes.clone(), no.clone());
        let mut agree_at = |value: i64| {
            let case = Condition::Equal(truth.clone(), value.into());
            self.facts.suppose(&case, |facts| facts.decide(&same) == Some(true)) != Some(false)
        };
        match () {
            () if agree_at(1) => no.clone(),
            () if agree_at(0) => yes.clone(),
            () => self
                .compute("select", [truth, yes, no], |[truth, yes, no]| truth * (yes - &no) + no),
        }
    }

    pub fn product(&mut self, lengths: &[Size]) -> Size {
        match lengths {
            [length] => length.clone(),
            _ if lengths.iter().all(|length| length.as_int().is_some()) => lengths.iter().product(),
            _ => self
                .remember_one("product", lengths, |_| Ok(lengths.iter().product()))
                .unwrap_or(Size::INVALID),
        }
    }

    pub fn is_equal(&mut self, a: &Size, b: &Size) -> Option<bool> {
        match (a.as_int(), b.as_int()) {
            (Some(a), Some(b)) => Some(a == b),
            _ if a == b => a.is_valid().then_some(true),
            _ if a.bounds().max < b.bounds().min || b.bounds().max < a.bounds().min => Some(false),
            _ => self.facts.decide(&Condition::Equal(a.clone(), b.clone())),
        }
    }

    /// Whether `size` is proved to be `least` or more.
    pub fn is_at_least(&mut self, size: &Size, least: i64) -> bool {
        self.facts.bounds(size).min >= least
            || self.facts.decide(&Condition::AtMost(least.into(), size.clone())) == Some(true)
    }

    /// Records that the node cannot run unless `condition` holds.
    pub fn require(&mut self, condition: &Condition, why: impl FnOnce() -> String) -> Step {
        let stated = self.facts.assume(condition).ok_or_else(|| Stop::Contradiction(why()))?;
        stated.into_iter().for_each(|condition| self.list(vec![condition], false));
        Ok(())
    }

    /// Records that the node cannot run unless one of `conditions` holds.
    pub fn require_any(&mut self, conditions: &[Condition], why: impl FnOnce() -> String) -> Step {
        let mut open = Vec::new();
        for condition in conditions {
            let mark = self.facts.mark();
            let stated = self.facts.assume(condition);
            self.facts.forget_since(mark);
            match stated.as_deref() {
                None => {}
                Some([]) => return Ok(()),
                Some([plainer]) => open.push(plainer.clone()),
                Some(_) => open.push(condition.clone()),
            }
        }
        for at in (0..open.len()).rev() {
            let condition = open.remove(at);
            let is_covered =
                |facts: &mut Facts| open.iter().any(|other| facts.decide(other) == Some(true));
            if open.is_empty() || self.facts.suppose(&condition, is_covered) == Some(false) {
                open.insert(at, condition);
            }
        }
        match &open[..] {
            [] => return Err(Stop::Contradiction(why())),
            [only] => self.require(only, why)?,
            _ => self.list(open, false),
        }
        Ok(())
    }

    /// Whether `condition` holds, if need be as an assumption about the inputs' sizes.
    pub fn assume(&mut self, condition: &Condition) -> bool {
        if !self.may_assume || !condition.operands().into_iter().all(crate::value::is_resolved) {
            return self.facts.decide(condition) == Some(true);
        }
        let Some(stated) = self.facts.assume(condition) else { return false };
        stated.into_iter().for_each(|condition| self.list(vec![condition], true));
        true
    }

    /// Like [`assume`](Self::assume), for a limit far beyond usual lengths. Such a limit is also
    /// assumed of a length that depends on data, with a note.
    pub fn assume_moderate(&mut self, limit: &Condition) -> bool {
        if !self.may_assume || !limit.operands().into_iter().any(Size::depends_on_data) {
            return self.assume(limit);
        }
        let Some(stated) = self.facts.assume(limit) else { return false };
        for condition in stated {
            self.report(
                Severity::Note,
                format!("its type holds a length exactly only if {condition}, which is assumed"),
            );
        }
        true
    }

    pub fn assume_positive(&mut self, size: &Size) -> bool {
        self.facts.bounds(size).min >= 1 || self.assume(&Condition::AtMost(Size::ONE, size.clone()))
    }

    fn list(&mut self, any_of: Vec<Condition>, is_assumption: bool) {
        let is_of_inputs = !any_of.iter().flat_map(Condition::operands).any(Size::depends_on_data);
        if is_of_inputs && let Some(node) = self.label() {
            self.requirements.push(Requirement { any_of, is_assumption, node });
        }
    }

    /// Requires two lengths to be equal, and gives the simpler.
    pub fn equal(&mut self, a: &Size, b: &Size) -> Step<Size> {
        if a == b {
            return Ok(a.clone());
        }
        self.remember_one("equal", &[a.clone(), b.clone()], |solver| {
            let why = || format!("the lengths {a} and {b} must be equal");
            solver.require(&Condition::Equal(a.clone(), b.clone()), why)?;
            Ok(solver.facts.simplify(a).simpler(&solver.facts.simplify(b)).clone())
        })
    }

    pub fn at_most(&mut self, low: &Size, high: &Size, why: impl FnOnce() -> String) -> Step {
        if low.bounds().max <= self.facts.bounds(high).min {
            return Ok(());
        }
        let operands = [low.clone(), high.clone()];
        let condition = Condition::AtMost(low.clone(), high.clone());
        self.remember_one("at most", &operands, |solver| {
            solver.require(&condition, why).map(|()| Size::ZERO)
        })
        .map(drop)
    }

    /// `length / parts`, which must be whole.
    pub fn divide(&mut self, length: &Size, parts: &Size) -> Step<Size> {
        self.remember_one("divide", &[length.clone(), parts.clone()], |solver| {
            let why = || format!("the length {length} must be a multiple of {parts}");
            solver.at_most(&Size::ONE, parts, why)?;
            let mut needs = dimwise_shape::Requirements::default();
            let quotient = dimwise_shape::rules::infer_length(length, parts, why, &mut needs)?;
            solver.require_all(needs).map(|()| quotient)
        })
    }

    /// Records what one of the shared shape rules could not prove.
    pub fn require_all(&mut self, needs: dimwise_shape::Requirements) -> Step {
        needs.into_iter().try_for_each(|need| self.require(&need.condition, || need.error.message))
    }

    pub fn enter(&self) -> Scope {
        Scope {
            facts: self.facts.mark(),
            remembered: self.remembered_order.len(),
            requirements: self.requirements.len(),
            diagnostics: self.diagnostics.len(),
            unknowns: self.unknowns.len(),
        }
    }

    /// Forgets what was learnt in a subgraph that may not run, and gives back its requirements.
    /// Its assumptions stay listed, because the shapes inside rely on them.
    pub fn leave(&mut self, scope: Scope) -> Vec<Requirement> {
        self.facts.forget_since(scope.facts);
        for key in self.remembered_order.drain(scope.remembered..) {
            self.remembered.remove(&key);
        }
        self.requirements.extract_if(scope.requirements.., |found| !found.is_assumption).collect()
    }

    /// Like [`leave`](Self::leave), for a pass over a subgraph whose values are thrown away.
    pub fn discard(&mut self, scope: Scope) {
        self.leave(scope);
        self.diagnostics.truncate(scope.diagnostics);
        self.unknowns.truncate(scope.unknowns);
    }

    /// Whether `size` means the same outside `scope`: none of its symbols was made inside.
    pub fn outlives(&self, size: &Size, scope: Scope) -> bool {
        let is_inner = |symbol: &Symbol| {
            self.unknowns[scope.unknowns..].iter().any(|made| made.symbol == *symbol)
        };
        size.is_valid() && !(size.depends_on_data() && size.symbols().iter().any(is_inner))
    }

    /// The requirements, without those that others make redundant.
    pub fn distinct_requirements(&mut self) -> Vec<Requirement> {
        let mut listed = std::mem::take(&mut self.requirements);
        let mut seen = FxHashSet::default();
        listed.retain_mut(|Requirement { any_of, .. }| {
            if any_of.len() > 1 {
                let answers: Vec<_> = any_of.iter().map(|it| self.facts.decide(it)).collect();
                if answers.contains(&Some(true)) {
                    return false;
                }
                // Other requirements may have ruled some of the choices out since.
                if answers.contains(&None) {
                    let mut answers = answers.iter();
                    any_of.retain(|_| answers.next() == Some(&None));
                }
            }
            seen.insert(any_of.clone()) && !any_of.iter().any(holds_at_zero_and_above)
        });
        // Each was news when it was listed, so only a later one can imply it. A requirement may
        // follow from an assumption, and so can never stand in for one.
        let mut later = [Facts::default(), Facts::default()];
        let mut mentions = FxHashMap::<Symbol, usize>::default();
        let symbols = |condition: &Condition| {
            condition.operands().into_iter().flat_map(Size::symbols).collect::<Vec<_>>()
        };
        listed
            .iter()
            .flat_map(|it| symbols(&it.any_of[0]))
            .for_each(|it| *mentions.entry(it).or_default() += 1);
        listed.reverse();
        listed.retain(|requirement| match &requirement.any_of[..] {
            [only] if symbols(only).iter().any(|symbol| mentions[symbol] > 1) => later
                [usize::from(requirement.is_assumption)]
            .assume(only)
            .is_none_or(|news| !news.is_empty()),
            _ => true,
        });
        listed.reverse();
        listed
    }
}

/// Whether a condition on one symbol always holds, as seen by taking 0 apart from the rest.
fn holds_at_zero_and_above(condition: &Condition) -> bool {
    let holds_at = |size: i64| condition.eval(&|_| Some(size)) == Some(true);
    if ![0, 1, 1 << 40].into_iter().all(holds_at) {
        return false;
    }
    let mut symbols: Vec<_> = condition.operands().into_iter().flat_map(Size::symbols).collect();
    symbols.dedup();
    let [symbol] = &symbols[..] else { return false };
    let is_positive = Condition::AtMost(Size::ONE, symbol.clone().into());
    Facts::default().suppose(&is_positive, |facts| facts.decide(condition)) == Some(Some(true))
}

fn fingerprint(question: &str, operands: &[&[Size]]) -> u64 {
    FxBuildHasher.hash_one((question, operands))
}
