//! The values of a size at a few fixed choices of its symbols.
//!
//! Most questions about sizes have no answer that always holds, and a proof is slowest when it
//! fails. One sample on the wrong side shows at once that there is no proof to look for. Samples
//! never prove anything, so one that is no real value costs a proof at worst.

use std::array::from_fn;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::division::floor_div;
use super::{AtomKind, Repr, Size, Symbol, Term};

const COUNT: usize = 4;
/// Stands for an overflow or a division by zero.
const MISSING: i64 = i64::MIN;

#[derive(Clone, Copy)]
pub(super) struct Samples([i64; COUNT]);

impl Samples {
    fn combine(self, other: Samples, op: impl Fn(i64, i64) -> Option<i64>) -> Samples {
        Samples(from_fn(|at| match (self.0[at], other.0[at]) {
            (MISSING, _) | (_, MISSING) => MISSING,
            (a, b) => op(a, b).unwrap_or(MISSING),
        }))
    }

    /// The least value, the next, and two that differ from symbol to symbol.
    fn of_symbol(symbol: &Symbol) -> Samples {
        let (bounds, hash) = (symbol.bounds(), FxBuildHasher.hash_one(symbol));
        let least =
            if bounds.min == i64::MIN { bounds.max.min(0).saturating_sub(9) } else { bounds.min };
        let steps = [0, 1, 2 + (hash >> 8) as i64 % 29, 1031 - (hash >> 8) as i64 % 29 * 17];
        let free = Samples(steps.map(|step| least.saturating_add(step).min(bounds.max)));
        let below = |value: i64, ceiling: i64| {
            Some(value.min(ceiling)).filter(|&value| value >= bounds.min)
        };
        symbol.ceiling().map_or(free, |ceiling| free.combine(ceiling.samples(), below))
    }

    pub fn of_atom(kind: &AtomKind) -> Samples {
        match kind {
            AtomKind::Symbol(symbol) => Samples::of_symbol(symbol),
            AtomKind::FloorDiv([a, b]) => a.samples().combine(b.samples(), floor_div),
            AtomKind::Extremum(side, operands) => {
                let pick = |best: Samples, next| best.combine(next, |a, b| Some(side.of(a, b)));
                operands.iter().map(Size::samples).reduce(pick).unwrap_or(Samples([MISSING; COUNT]))
            }
        }
    }

    pub fn of_sum(terms: &[Term], constant: i64) -> Samples {
        terms.iter().fold(Samples([constant; COUNT]), |sum, term| {
            let times = |product: Samples, atom: &super::Atom| {
                product.combine(atom.samples, i64::checked_mul)
            };
            let product = term.factors.iter().fold(Samples([term.coefficient; COUNT]), times);
            sum.combine(product, i64::checked_add)
        })
    }
}

impl Size {
    fn samples(&self) -> Samples {
        match &self.0 {
            Repr::Int(value) => Samples([*value; COUNT]),
            Repr::Symbolic(polynomial) => polynomial.samples,
            Repr::Invalid => Samples([MISSING; COUNT]),
        }
    }

    /// Whether `test` holds of this size and `other` at one of the samples.
    pub(super) fn is_ever(&self, other: &Size, test: impl Fn(&i64, &i64) -> bool) -> bool {
        let (ours, theirs) = (self.samples().0, other.samples().0);
        ours.iter().zip(&theirs).any(|(a, b)| *a != MISSING && *b != MISSING && test(a, b))
    }
}
