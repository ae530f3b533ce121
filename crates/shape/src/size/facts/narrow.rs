//! Pushes a bound on a size down to bounds on its symbols.

use std::sync::OnceLock;

use super::super::extremum::Side;
use super::super::{Atom, AtomKind, Bounds, Size, Symbol, Term};
use super::Facts;

impl Facts {
    /// Records what `tight` lying within `wanted` implies. False if it cannot lie there.
    pub(super) fn narrow(&mut self, tight: &Size, wanted: Bounds) -> bool {
        let left = tight.bounds().intersection(wanted);
        if left.min > left.max || left == tight.bounds() {
            return left.min <= left.max;
        }
        if let Some((side, operands)) = tight.as_extremum() {
            return self.narrow_extremum(side, &operands, wanted);
        }
        tight.terms().iter().all(|term| {
            let others = tight.terms().iter().filter(|other| *other != term);
            let others =
                others.fold(Bounds::exactly(tight.constant()), |sum, t| sum.plus(t.bounds()));
            self.narrow_term(term, wanted.plus(others.times(Bounds::exactly(-1))))
        })
    }

    fn narrow_term(&mut self, term: &Term, wanted: Bounds) -> bool {
        let (sign, scale) = (term.coefficient.signum(), Bounds::exactly(term.coefficient.abs()));
        let scaled = wanted.times(Bounds::exactly(sign));
        let rounded_up = scaled.plus(Bounds::exactly(scale.min - 1));
        let product =
            Bounds { min: rounded_up.floor_div(scale).min, max: scaled.floor_div(scale).max };
        if let Some(atom) = term.as_atom() {
            return self.narrow_atom(atom, product);
        }
        if product.min < 1 || term.factors.iter().any(|atom| atom.bounds.min < 0) {
            return true;
        }
        term.factors.iter().all(|atom| self.narrow_atom(atom, Bounds { min: 1, max: product.max }))
    }

    fn narrow_atom(&mut self, atom: &Atom, wanted: Bounds) -> bool {
        match &atom.kind {
            _ if wanted.min > wanted.max => false,
            AtomKind::Symbol(symbol) => self.narrow_symbol(symbol.original(), wanted),
            AtomKind::Extremum(side, operands) => self.narrow_extremum(*side, operands, wanted),
            AtomKind::FloorDiv([dividend, divisor]) => divisor.as_int().is_none_or(|divisor| {
                let remainder = Bounds { min: 0, max: divisor - 1 };
                self.narrow(dividend, wanted.times(Bounds::exactly(divisor)).plus(remainder))
            }),
        }
    }

    /// One side of the bound holds for every operand, the other for at least one.
    fn narrow_extremum(&mut self, side: Side, operands: &[Size], wanted: Bounds) -> bool {
        let (for_all, for_one) = match side {
            Side::Min => (Bounds { max: i64::MAX, ..wanted }, Bounds { min: i64::MIN, ..wanted }),
            Side::Max => (Bounds { min: i64::MIN, ..wanted }, Bounds { max: i64::MAX, ..wanted }),
        };
        let mut able = operands.iter().filter(|operand| {
            let left = operand.bounds().intersection(for_one);
            left.min <= left.max
        });
        let Some(first) = able.next() else { return false };
        let only = able.next().is_none().then_some(first);
        operands.iter().all(|operand| {
            self.narrow(operand, if Some(operand) == only { wanted } else { for_all })
        })
    }

    pub(super) fn narrow_symbol(&mut self, symbol: &Symbol, wanted: Bounds) -> bool {
        let before = self.known.get(symbol).map_or(symbol.bounds(), |known| known.bounds);
        let bounds = before.intersection(wanted);
        if bounds.min <= bounds.max && bounds != before {
            self.update(symbol, |known| (known.bounds, known.twin) = (bounds, OnceLock::new()));
        }
        bounds.min <= bounds.max
    }
}
