//! Proofs that a size is never negative.
//!
//! Intervals forget that `n` in `n - min(n, 5)` is the same `n` twice. So atoms are eliminated one
//! at a time, outermost first, each replaced by a symbolic bound on the side that matters.

use super::extremum::Side;
use super::polynomial::Terms;
use super::{Atom, AtomKind, Bounds, Size, Term};

/// The most eliminations that one proof may try.
const FUEL: u32 = 96;

impl Size {
    /// Whether this size is proved to be zero or more.
    pub fn is_nonnegative(&self) -> bool {
        prove(self, &mut { FUEL })
    }

    /// Whether this size is proved to be no more than `other`.
    pub fn is_at_most(&self, other: &Size) -> bool {
        if !self.is_valid() || !other.is_valid() {
            return false;
        }
        let (low, high) = (self.bounds(), other.bounds());
        // Every value fits in 64 bits, so the extreme integers bound even unbounded sizes.
        if self == other || low.max <= high.min {
            return true;
        }
        !self.is_ever(other, i64::gt)
            && low.min <= high.max
            && other.plus_scaled(self, -1).is_nonnegative()
    }

    /// Writes this size as `slope * atom + rest`, if the atom appears in no higher power.
    pub(super) fn linear_in(&self, atom: &Atom) -> Option<(Size, Size)> {
        let (mut slope, mut rest) = (Terms::new(), Terms::new());
        for term in self.terms() {
            let factors = term.factors.iter().filter(|factor| *factor != atom).cloned().collect();
            let others = Term { factors, coefficient: term.coefficient };
            match term.factors.len() - others.factors.len() {
                0 => rest.push(others),
                1 => slope.push(others),
                _ => return None,
            }
        }
        Some((Size::from_terms(slope, 0), Size::from_terms(rest, self.constant())))
    }
}

fn prove(size: &Size, fuel: &mut u32) -> bool {
    let bounds = size.bounds();
    if bounds.min >= 0 {
        return true;
    }
    if bounds.max < 0 || *fuel == 0 || size.is_ever(&Size::ZERO, i64::lt) {
        return false;
    }
    *fuel -= 1;
    let Some(atom) = next_to_eliminate(size) else { return false };
    let Some((slope, rest)) = size.linear_in(atom) else { return grows_from_least(size, atom) };
    let with = |value: &Size| rest.plus_scaled(&(&slope * value), 1);
    let sign = match slope.bounds() {
        bounds if bounds.min >= 0 => 1,
        bounds if bounds.max <= 0 => -1,
        _ => 0,
    };

    let by_structure = match &atom.kind {
        AtomKind::Extremum(side, operands) => {
            return if sign != 0 && side.scaled(sign) == Side::Max {
                operands.iter().any(|operand| prove(&with(operand), fuel))
            } else {
                operands.iter().all(|operand| prove(&with(operand), fuel))
            };
        }
        _ if sign == 0 => return false,
        AtomKind::FloorDiv([x, divisor]) => match divisor.as_int() {
            // k*(x//k) lies in x-k+1..=x, and a multiple of k above -k is not negative.
            Some(k) => {
                let multiple = if sign > 0 { x - (k - 1) } else { x.clone() };
                prove(&((&slope * multiple).plus_scaled(&rest, k) + (k - 1)), fuel)
            }
            None => {
                sign < 0
                    && x.bounds().min >= 0
                    && divisor.bounds().min >= 0
                    && prove(&with(x), fuel)
            }
        },
        AtomKind::Symbol(symbol) => {
            sign < 0 && symbol.ceiling().is_some_and(|ceiling| prove(&with(ceiling), fuel))
        }
    };
    let worst = if sign > 0 { atom.bounds.min } else { atom.bounds.max };
    by_structure || (worst != i64::MIN && worst != i64::MAX && prove(&with(&worst.into()), fuel))
}

/// For a power of a symbol that starts above zero: counts the symbol from its least value, as in
/// `2*n*n - n - 1`, which for `n = 1 + k` is `2*k*k + 3*k`.
fn grows_from_least(size: &Size, atom: &Atom) -> bool {
    let AtomKind::Symbol(symbol) = &atom.kind else { return false };
    let shifted = || Size::from(symbol.twin(Bounds::LENGTH)) + atom.bounds.min;
    atom.bounds.min > 0
        && size.substitute(&|other| (other == symbol).then(shifted)).bounds().min >= 0
}

/// Extrema that need every case go first, so that each case can then choose among the others.
fn next_to_eliminate(size: &Size) -> Option<&Atom> {
    let candidates = size.terms().iter().flat_map(|term| {
        term.factors.iter().filter_map(move |atom| match &atom.kind {
            AtomKind::Extremum(side, _) => Some((side.scaled(term.coefficient) == Side::Min, atom)),
            // The interval of a plain symbol on its own is exact already.
            AtomKind::Symbol(symbol) if symbol.ceiling().is_none() => {
                (term.factors.len() > 1 && term.coefficient > 0).then_some((false, atom))
            }
            _ => Some((false, atom)),
        })
    });
    let priority = |(all_cases, atom): &(bool, &Atom)| (*all_cases, atom.weight, atom.bounds.min);
    candidates.max_by_key(priority).map(|(_, atom)| atom)
}
