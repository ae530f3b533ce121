//! Equations that repeat with a period, such as `2*(n//2) == n`, solved by trying one period.

use std::sync::Arc;

use super::super::arithmetic::gcd;
use super::super::{Atom, AtomKind, Condition, Size, Symbol};
use super::Facts;

const MAX_PERIOD: i64 = 4096;
/// The most evaluations that the proof of one identity may take.
const MAX_POINTS: usize = 1 << 15;

/// For each remainder of a symbol, whether it is possible. The length is the modulus.
#[derive(Clone, PartialEq)]
pub(super) struct Residues(Arc<[bool]>);

impl Residues {
    pub fn is_empty(&self) -> bool {
        !self.0.contains(&true)
    }

    /// `symbol % m == r`, if that says it all.
    pub fn as_condition(&self, symbol: &Symbol) -> Option<Condition> {
        let first = self.0.iter().position(|&is_possible| is_possible)?;
        let modulus = self.0.len() / self.0.iter().filter(|&&is_possible| is_possible).count();
        let mut residues = self.0.iter().enumerate();
        let is_one_class = self.0.len().is_multiple_of(modulus)
            && residues.all(|(at, &is_possible)| is_possible == (at % modulus == first));
        let size = Size::from(symbol.clone());
        is_one_class.then(|| match first {
            0 => Condition::Divisible(size, modulus.into()),
            _ => Condition::Equal(size.modulo(modulus), first.into()),
        })
    }
}

impl Facts {
    fn residues(&self, symbol: &Symbol) -> &[bool] {
        let known = self.known.get(symbol).and_then(|known| known.residues.as_ref());
        known.map_or(&[true], |residues| &residues.0)
    }

    /// Proves identities such as `n - n//2 == (n + 1)//2`, also within products.
    ///
    /// On each choice of residues the size is a polynomial, and one that is zero at more points
    /// along each symbol than its degree is zero everywhere.
    pub(super) fn is_always_zero(&self, tight: &Size) -> bool {
        let Some(period) = period(tight).filter(|&period| period > 1) else { return false };
        let symbols = tight.symbols();
        let points = |symbol: &Symbol| {
            let known = self.residues(symbol.original());
            let powers = tight.terms().iter().map(|term| {
                let has_symbol = |atom: &&Atom| match &atom.kind {
                    AtomKind::Symbol(own) => own == symbol,
                    kind => {
                        kind.operands().iter().any(|operand| operand.symbols().contains(symbol))
                    }
                };
                term.factors.iter().filter(has_symbol).count() as i64
            });
            let span = lcm(period, known.len() as i64)? * (1 + powers.max()?);
            Some((0..span).filter(|&value| known[value as usize % known.len()]).collect::<Vec<_>>())
        };
        let Some(axes) = symbols.iter().map(points).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let count = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.len()));
        // From the far corner, where sizes that differ at all mostly do.
        count <= MAX_POINTS
            && (0..count).rev().all(|point| {
                let value_of = |symbol: &Symbol| {
                    let at = symbols.iter().position(|other| other == symbol)?;
                    let stride: usize = axes[..at].iter().map(Vec::len).product();
                    Some(axes[at][point / stride % axes[at].len()])
                };
                tight.eval(&value_of) == Some(0)
            })
    }

    /// For a periodic size of one symbol: the symbol, its possible residues, and those of them
    /// that make the size zero.
    pub(super) fn residues_where_zero(&self, tight: &Size) -> Option<(Symbol, Residues, Residues)> {
        let period = period(tight).filter(|&period| period > 1 && degree(tight) == 1)?;
        let [symbol] = &tight.symbols()[..] else { return None };
        let at = |value| tight.eval(&|_| Some(value));
        if at(0)? != at(period)? {
            return None;
        }
        let symbol = symbol.original().clone();
        let known = self.residues(&symbol);
        let modulus = lcm(period, known.len() as i64)?;
        let before: Arc<[bool]> = known.iter().copied().cycle().take(modulus as usize).collect();
        let after = (0..)
            .zip(before.iter())
            .map(|(value, &was)| was && at(value).is_none_or(|gap| gap == 0));
        let after = Residues(after.collect());
        Some((symbol, Residues(before), after))
    }
}

/// Whether a condition divides by an integer, without which nothing has a period.
pub(super) fn may_be_periodic(condition: &Condition) -> bool {
    let divides = |size: &Size| period(size).is_some_and(|period| period > 1);
    matches!(condition, Condition::Divisible(..)) || condition.operands().into_iter().any(divides)
}

fn lcm(a: i64, b: i64) -> Option<i64> {
    (a / gcd(a, b)).checked_mul(b).filter(|&multiple| multiple <= MAX_PERIOD)
}

fn degree(size: &Size) -> usize {
    size.terms().first().map_or(0, |leading| leading.factors.len())
}

/// A step over which every atom grows by a fixed amount: each is a symbol, or an integer divides
/// a sum of such atoms.
fn period(size: &Size) -> Option<i64> {
    let mut atoms = size.terms().iter().flat_map(|term| &term.factors);
    atoms.try_fold(1, |common, atom| match &atom.kind {
        AtomKind::Symbol(_) => Some(common),
        AtomKind::FloorDiv([dividend, divisor]) if degree(dividend) == 1 => {
            lcm(common, period(dividend)?.checked_mul(divisor.as_int()?)?)
        }
        _ => None,
    })
}
