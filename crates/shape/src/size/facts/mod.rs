//! What is known of symbols beyond their own bounds.
//!
//! Interning uses only a symbol's own bounds. So a question is put to *twins*: symbols of the same
//! names whose bounds are as narrow as the facts allow. Twins never leave this module.

mod narrow;
mod residues;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::extremum::Side;
use super::{Atom, AtomKind, Bounds, Condition, Size, Symbol, Term};
use residues::Residues;

/// A proof looks through only this many of the latest relations, to keep its cost constant.
const RELATIONS_SEARCHED: usize = 24;

/// Conditions that are taken to hold, and what follows from them.
///
/// ```
/// use dimwise_shape::{Condition, Facts, Size};
///
/// let seq = Size::named("seq");
/// let mut facts = Facts::default();
/// let stated = facts.assume(&Condition::Equal(seq.min(512), seq.clone())).unwrap();
/// assert_eq!(stated[0].to_string(), "seq <= 512");
/// assert_eq!(facts.simplify(&seq.min(600)), seq);
/// ```
#[derive(Default)]
pub struct Facts {
    known: FxHashMap<Symbol, Known>,
    /// What each change to `known` replaced.
    trail: Vec<(Symbol, Option<Known>)>,
    /// Sizes that are never negative, where no bound on one symbol says so.
    relations: Vec<Size>,
    tightened: FxHashMap<Size, Size>,
    loosened: FxHashMap<Size, Size>,
}

#[derive(Clone)]
struct Known {
    bounds: Bounds,
    /// Made when it is first needed.
    twin: OnceLock<Size>,
    /// An expression over other symbols that this one equals.
    solution: Option<Size>,
    residues: Option<Residues>,
}

/// A state that [`Facts::forget_since`] can go back to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark(usize, usize);

impl Facts {
    /// The present state.
    pub fn mark(&self) -> Mark {
        Mark(self.trail.len(), self.relations.len())
    }

    /// Forgets what was assumed since `mark` was taken.
    pub fn forget_since(&mut self, Mark(changes, relations): Mark) {
        self.relations.truncate(relations);
        for (symbol, before) in self.trail.drain(changes..).rev() {
            match before {
                Some(before) => self.known.insert(symbol, before),
                None => self.known.remove(&symbol),
            };
            self.tightened = FxHashMap::default();
        }
    }

    /// Asks `question` as if `condition` held, or gives `None` if it cannot hold.
    pub fn suppose<T>(
        &mut self,
        condition: &Condition,
        question: impl FnOnce(&mut Facts) -> T,
    ) -> Option<T> {
        let (mark, tightened) = (self.mark(), std::mem::take(&mut self.tightened));
        let answer = self.assume(condition).map(|_| question(self));
        self.forget_since(mark);
        self.tightened = tightened;
        answer
    }

    /// An interval that holds every value that the facts leave to `size`.
    pub fn bounds(&self, size: &Size) -> Bounds {
        if self.known.is_empty() || size.polynomial().is_none() {
            return size.bounds();
        }
        let of_atom = |atom: &Atom| match &atom.kind {
            AtomKind::Symbol(symbol) => self.known.get(symbol).map_or(atom.bounds, |known| {
                let solved = known.solution.as_ref().map_or(Bounds::ANY, Size::bounds);
                known.bounds.intersection(solved)
            }),
            kind => kind.bounds_given(|operand| self.bounds(operand)),
        };
        let sum = size.terms().iter().fold(Bounds::exactly(size.constant()), |sum, term| {
            let coefficient = Bounds::exactly(term.coefficient);
            sum.plus(term.factors.iter().map(of_atom).fold(coefficient, Bounds::times))
        });
        sum.intersection(size.bounds())
    }

    /// A size that equals `size` wherever the facts hold.
    pub fn simplify(&mut self, size: &Size) -> Size {
        // Narrower bounds settle minima and maxima; they seldom do anything for other atoms.
        if self.known.is_empty() || !self.can_simplify(size) {
            return size.clone();
        }
        self.compute([size], |[size]| size)
    }

    fn can_simplify(&self, size: &Size) -> bool {
        size.terms().iter().flat_map(|term| &term.factors).any(|atom| match &atom.kind {
            AtomKind::Symbol(symbol) => self.known.get(symbol).is_some_and(|known| {
                known.solution.is_some() || known.bounds.min == known.bounds.max
            }),
            AtomKind::FloorDiv(operands) => {
                operands.iter().any(|operand| self.can_simplify(operand))
            }
            AtomKind::Extremum(..) => true,
        })
    }

    /// Applies `formula` to `sizes`, simplifying by the facts at every step.
    pub fn compute<const N: usize>(
        &mut self,
        sizes: [&Size; N],
        formula: impl FnOnce([Size; N]) -> Size,
    ) -> Size {
        let result = formula(sizes.map(|size| self.tighten(size)));
        self.loosen(&result)
    }

    /// True or false if that holds wherever the facts do, else `None`.
    pub fn decide(&mut self, condition: &Condition) -> Option<bool> {
        let [a, b] = condition.operands();
        if matches!(condition, Condition::AtMost(..))
            && a.is_valid()
            && b.is_valid()
            && self.bounds(a).max <= self.bounds(b).min
        {
            return Some(true);
        }
        let (tight_a, tight_b) = (self.tighten(a), self.tighten(b));
        // The ceilings of fresh symbols speak of the originals, not of their twins.
        let has_ceilings =
            (a.depends_on_data() || b.depends_on_data()) && (tight_a != *a || tight_b != *b);
        let tight = condition.with_operands(tight_a, tight_b);
        if let Some(answer) = tight.decide().or_else(|| has_ceilings.then(|| condition.decide())?) {
            return Some(answer);
        }
        let is_inequality = matches!(condition, Condition::AtMost(..));
        let may_be_periodic = !is_inequality && residues::may_be_periodic(&tight);
        let Bounds { min, max } = tight.operands()[1].bounds();
        let may_divide_by_zero =
            matches!(condition, Condition::Divisible(..)) && min <= 0 && 0 <= max;
        if may_divide_by_zero || !may_be_periodic && self.relations.is_empty() {
            return None;
        }
        let gap = tight.gap();
        if may_be_periodic && let Some((_, before, after)) = self.residues_where_zero(&gap) {
            return if after.is_empty() { Some(false) } else { (before == after).then_some(true) };
        }
        if may_be_periodic && self.is_always_zero(&gap) {
            Some(true)
        } else if self.relations.is_empty() {
            None
        } else if is_inequality && self.follows(&gap, 1, 0) {
            Some(true)
        } else if self.follows(&gap, -1, 1) || (!is_inequality && self.follows(&gap, 1, 1)) {
            Some(false)
        } else {
            (!is_inequality && self.follows(&gap, 1, 0) && self.follows(&gap, -1, 0))
                .then_some(true)
        }
    }

    /// Takes `condition` to hold from now on, and says in the plainest terms what that adds.
    ///
    /// Gives `None`, and adds nothing, if the facts rule the condition out.
    pub fn assume(&mut self, condition: &Condition) -> Option<Vec<Condition>> {
        let (mark, mut stated) = (self.mark(), Vec::new());
        if let Some(symbols) = self.positive_factors(condition) {
            let positive = Bounds { min: 1, max: i64::MAX };
            symbols.into_iter().for_each(|symbol| _ = self.narrow_symbol(symbol, positive));
            self.state_bounds_since(mark, &mut stated);
            return Some(stated);
        }
        if let Some(holds) = self.decide(condition) {
            return holds.then(Vec::new);
        }
        let [a, b] = condition.operands().map(|size| self.tighten(size));
        let gap = self.loosen(&condition.with_operands(a, b).gap());
        let is_possible = match condition {
            // Too large to reason with, but it still must hold.
            _ if !gap.is_valid() => {
                stated.extend(
                    condition.operands().iter().all(|it| it.is_valid()).then(|| condition.clone()),
                );
                true
            }
            Condition::AtMost(..) => self.assume_nonnegative(&gap, &mut stated),
            Condition::Equal(..) => self.assume_zero(&gap, as_equation(&gap), &mut stated),
            Condition::Divisible(_, divisor) => {
                let magnitude = divisor.abs() - 1;
                (!magnitude.is_valid() || self.assume_nonnegative(&magnitude, &mut stated))
                    && self.assume_zero(&gap, condition.clone(), &mut stated)
            }
        };
        if !is_possible {
            self.forget_since(mark);
        }
        is_possible.then_some(stated)
    }

    /// The commonest condition is that a product of free lengths is not zero. Gives those lengths.
    fn positive_factors<'c>(&self, condition: &'c Condition) -> Option<Vec<&'c Symbol>> {
        let Condition::AtMost(least, product) = condition else { return None };
        let [term] = product.terms() else { return None };
        let is_free = |symbol: &&Symbol| {
            let known = self.known.get(*symbol);
            symbol.bounds() == Bounds::LENGTH
                && known.is_none_or(|known| known.solution.is_none() && known.bounds.max > 0)
        };
        let factors = term.factors.iter().map(|atom| match &atom.kind {
            AtomKind::Symbol(symbol) => Some(symbol).filter(is_free),
            _ => None,
        });
        (least.is(1) && product.constant() == 0 && term.coefficient > 0)
            .then(|| factors.collect())?
    }

    fn assume_nonnegative(&mut self, gap: &Size, stated: &mut Vec<Condition>) -> bool {
        let tight = self.tighten(gap);
        if tight.is_nonnegative() {
            return true;
        }
        if let Some((Side::Min, operands)) = gap.as_extremum() {
            return operands.iter().all(|operand| self.assume_nonnegative(operand, stated));
        }
        let mark = self.mark();
        if !self.narrow(&tight, Bounds::LENGTH) {
            return false;
        }
        if self.tighten(gap).is_nonnegative() {
            self.state_bounds_since(mark, stated);
        } else {
            let (more, less) = sides(gap);
            stated.push(Condition::AtMost(less, more));
            self.relations.push(gap.clone());
        }
        true
    }

    fn assume_zero(
        &mut self,
        gap: &Size,
        statement: Condition,
        stated: &mut Vec<Condition>,
    ) -> bool {
        let tight = self.tighten(gap);
        if let Some((symbol, _, after)) = self.residues_where_zero(&tight) {
            stated.push(after.as_condition(&symbol).unwrap_or(statement));
            self.update(&symbol, |known| known.residues = Some(after));
            return true;
        }
        if let Some((side, operands)) = gap.as_extremum()
            && operands.contains(&Size::ZERO)
        {
            let sign = if side == Side::Min { 1 } else { -1 };
            return operands
                .iter()
                .all(|operand| self.assume_nonnegative(&(operand * sign), stated));
        }
        let mark = self.mark();
        if !self.narrow(&tight, Bounds::exactly(0)) {
            return false;
        }
        let rest = self.compute([gap], |[gap]| gap);
        if let Some(rest) = rest.as_int() {
            self.state_bounds_since(mark, stated);
            return rest == 0;
        }
        stated.push(statement);
        let Some((symbol, solution)) = solve_for_symbol(&rest) else {
            self.relations.extend([gap.clone(), -gap]);
            return true;
        };
        let bounds = self.bounds(&symbol.clone().into());
        self.update(&symbol, |known| known.solution = Some(solution.clone()));
        let solution = self.tighten(&solution);
        self.narrow(&solution, bounds)
    }

    fn state_bounds_since(&self, mark: Mark, stated: &mut Vec<Condition>) {
        let changes = &self.trail[mark.0..];
        for (at, (symbol, before)) in changes.iter().enumerate() {
            if changes[..at].iter().any(|(earlier, _)| earlier == symbol) {
                continue;
            }
            let before = before.as_ref().map_or(symbol.bounds(), |known| known.bounds);
            let (Bounds { min, max }, size) =
                (self.known[symbol].bounds, Size::from(symbol.clone()));
            if min == max {
                stated.push(Condition::Equal(size, min.into()));
                continue;
            }
            stated.extend((min > before.min).then(|| Condition::AtMost(min.into(), size.clone())));
            stated.extend((max < before.max).then(|| Condition::AtMost(size, max.into())));
        }
    }

    /// Whether `sign * tight` is never below `least`, given one of the relations.
    fn follows(&mut self, tight: &Size, sign: i64, least: i64) -> bool {
        let searched =
            self.relations.len().saturating_sub(RELATIONS_SEARCHED)..self.relations.len();
        let falls_short = |ours: &i64, relation: &i64| {
            i128::from(sign) * i128::from(*ours) - i128::from(*relation) < least.into()
        };
        tight.bounds().times(Bounds::exactly(sign)).min >= least
            || searched.rev().any(|at| {
                let relation = self.tighten(&self.relations[at].clone());
                let shares_a_term =
                    |term: &Term| tight.terms().iter().any(|t| t.factors == term.factors);
                !tight.is_ever(&relation, falls_short)
                    && relation.terms().iter().any(shares_a_term)
                    && (tight * sign).plus_scaled(&relation, -1).bounds().min >= least
            })
    }

    fn update(&mut self, symbol: &Symbol, change: impl FnOnce(&mut Known)) {
        let before = self.known.get(symbol).cloned();
        let mut known = before.clone().unwrap_or_else(|| Known {
            bounds: symbol.bounds(),
            twin: OnceLock::new(),
            solution: None,
            residues: None,
        });
        change(&mut known);
        self.known.insert(symbol.clone(), known);
        self.trail.push((symbol.clone(), before));
        self.tightened = FxHashMap::default();
    }

    /// Rewrites `size` over twins.
    fn tighten(&mut self, size: &Size) -> Size {
        if self.known.is_empty() || size.polynomial().is_none() {
            return size.clone();
        }
        if let Some(tight) = self.tightened.get(size) {
            return tight.clone();
        }
        let solution = |symbol: &Symbol| self.known.get(symbol)?.solution.clone();
        let mut solved = size.clone();
        while let Some(next) = replaced(&solved, &solution) {
            solved = next;
        }
        let tight = replaced(&solved, &|symbol| {
            let known = self.known.get(symbol).filter(|known| known.bounds != symbol.bounds())?;
            Some(known.twin.get_or_init(|| symbol.twin(known.bounds).into()).clone())
        });
        let tight = tight.unwrap_or(solved);
        self.tightened.insert(size.clone(), tight.clone());
        tight
    }

    /// Rewrites `tight` over the original symbols.
    fn loosen(&mut self, tight: &Size) -> Size {
        if self.known.is_empty() || tight.polynomial().is_none() {
            return tight.clone();
        }
        let original = |symbol: &Symbol| {
            (symbol.original() != symbol).then(|| symbol.original().clone().into())
        };
        let loose = self.loosened.entry(tight.clone());
        loose.or_insert_with(|| tight.substitute(&original)).clone()
    }
}

/// `size` with symbols replaced, unless none is or the result is invalid.
fn replaced(size: &Size, replacement: &impl Fn(&Symbol) -> Option<Size>) -> Option<Size> {
    size.substituted(replacement).filter(Size::is_valid)
}

/// Writes `gap` as the difference of two sums that have no minus sign.
fn sides(gap: &Size) -> (Size, Size) {
    let more = Size::from_terms(gap.all_terms().filter(|term| term.coefficient > 0).collect(), 0);
    let less = more.plus_scaled(gap, -1);
    (more, less)
}

fn as_equation(gap: &Size) -> Condition {
    let (more, less) = sides(gap);
    Condition::Equal(less, more)
}

/// Finds a symbol that stands alone on one side of `gap == 0`. A symbol that the user named is
/// never explained by one that depends on data.
fn solve_for_symbol(gap: &Size) -> Option<(Symbol, Size)> {
    let mut candidates = gap.terms().iter().filter_map(|term| {
        let AtomKind::Symbol(symbol) = &term.as_atom()?.kind else { return None };
        let solution = Size::from(symbol.clone()).plus_scaled(gap, -term.coefficient);
        let is_fit = term.coefficient.abs() == 1
            && solution.is_valid()
            && (symbol.is_fresh() || !solution.depends_on_data() && solution.bounds().min >= 0)
            && !solution.symbols().contains(symbol);
        is_fit.then(|| (symbol.clone(), solution))
    });
    candidates.next_back()
}

impl Condition {
    fn with_operands(&self, a: Size, b: Size) -> Condition {
        match self {
            Condition::Equal(..) => Condition::Equal(a, b),
            Condition::AtMost(..) => Condition::AtMost(a, b),
            Condition::Divisible(..) => Condition::Divisible(a, b),
        }
    }

    /// What is zero, or for an inequality at least zero, where the condition holds.
    fn gap(&self) -> Size {
        match self {
            Condition::Equal(a, b) | Condition::AtMost(a, b) => b - a,
            Condition::Divisible(a, b) => a.modulo(b),
        }
    }
}
