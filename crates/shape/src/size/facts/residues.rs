//! Equations that repeat with a period, such as `2*(n//2) == n`, solved by trying one period.

use std::sync::Arc;

use super::super::arithmetic::gcd;
use super::super::{AtomKind, Condition, Size, Symbol};
use super::Facts;

const MAX_PERIOD: i64 = 4096;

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
    /// For a periodic size of one symbol: the symbol, its possible residues, and those of them
    /// that make the size zero.
    pub(super) fn residues_where_zero(&self, tight: &Size) -> Option<(Symbol, Residues, Residues)> {
        let period = period(tight).filter(|&period| period > 1)?;
        let [symbol] = &tight.symbols()[..] else { return None };
        let at = |value| tight.eval(&|_| Some(value));
        if at(0)? != at(period)? {
            return None;
        }
        let symbol = self.original(symbol);
        let known = self.known.get(&symbol).and_then(|known| known.residues.as_ref());
        let known = known.map_or(&[true][..], |residues| &residues.0);
        let modulus = lcm(period, known.len() as i64)?;
        let before: Arc<[bool]> = known.iter().copied().cycle().take(modulus as usize).collect();
        let after = (0..)
            .zip(before.iter())
            .map(|(value, &was)| was && at(value).is_none_or(|gap| gap == 0));
        let after = Residues(after.collect());
        Some((symbol, Residues(before), after))
    }
}

fn lcm(a: i64, b: i64) -> Option<i64> {
    (a / gcd(a, b)).checked_mul(b).filter(|&multiple| multiple <= MAX_PERIOD)
}

/// A step over which a sum of symbols and divisions by integers always grows by the same amount.
fn period(size: &Size) -> Option<i64> {
    size.terms().iter().try_fold(1, |common, term| match &term.as_atom()?.kind {
        AtomKind::Symbol(_) => Some(common),
        AtomKind::FloorDiv([dividend, divisor]) => {
            lcm(common, period(dividend)?.checked_mul(divisor.as_int()?)?)
        }
        AtomKind::Extremum(..) => None,
    })
}
