//! Giving values to symbols, and finding values for them.

use super::division::floor_div;
use super::{Atom, AtomKind, Size, Symbol, Term};

impl Size {
    /// The value, or `None` if a symbol has none, or on overflow or division by zero.
    pub fn eval(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        let eval_atom = |atom: &Atom| match &atom.kind {
            AtomKind::Symbol(symbol) => value_of(symbol),
            AtomKind::FloorDiv([a, b]) => floor_div(a.eval(value_of)?, b.eval(value_of)?),
            AtomKind::Extremum(side, operands) => {
                let mut values = operands.iter().map(|operand| operand.eval(value_of));
                let first = values.next()??;
                values.try_fold(first, |best, value| Some(side.of(best, value?)))
            }
        };
        let mut sum = self.is_valid().then_some(i128::from(self.constant()))?;
        for term in self.terms() {
            let mut product = i128::from(term.coefficient);
            for atom in &term.factors {
                product = product.checked_mul(eval_atom(atom)?.into())?;
            }
            sum = sum.checked_add(product)?;
        }
        sum.try_into().ok()
    }

    /// This size with symbols replaced, in canonical form again.
    pub fn substitute(&self, replacement: &impl Fn(&Symbol) -> Option<Size>) -> Size {
        if self.terms().is_empty() {
            return self.clone();
        }
        let atom = |atom: &Atom| match &atom.kind {
            AtomKind::Symbol(symbol) => {
                replacement(symbol).unwrap_or_else(|| symbol.clone().into())
            }
            AtomKind::FloorDiv([a, b]) => {
                a.substitute(replacement).floor_div(b.substitute(replacement))
            }
            AtomKind::Extremum(side, operands) => {
                Size::extremum(*side, operands.iter().map(|size| size.substitute(replacement)))
            }
        };
        let term = |term: &Term| term.factors.iter().map(atom).product::<Size>() * term.coefficient;
        self.terms().iter().map(term).sum::<Size>() + self.constant()
    }

    /// Calls `visit` for every occurrence of a symbol.
    pub fn for_each_symbol(&self, visit: &mut impl FnMut(&Symbol)) {
        for atom in self.terms().iter().flat_map(|term| &term.factors) {
            match &atom.kind {
                AtomKind::Symbol(symbol) => visit(symbol),
                kind => kind.operands().iter().for_each(|size| size.for_each_symbol(visit)),
            }
        }
    }

    /// The distinct symbols, in order of first occurrence.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        self.for_each_symbol(&mut |symbol| {
            if !symbols.contains(symbol) {
                symbols.push(symbol.clone());
            }
        });
        symbols
    }

    /// Solves `self == target` for a size that is strictly monotonic in its only symbol.
    ///
    /// Gives the only value that could fit, which the caller must check: for `2*n + 1 == 4`
    /// nothing does. Gives `None` where several might, as for `n//2 == 4`.
    pub fn solve(&self, target: i64) -> Option<(Symbol, i64)> {
        let leading = self.terms().first()?;
        let AtomKind::Symbol(symbol) = &leading.factors[0].kind else { return None };
        let sign = leading.coefficient.signum();
        let monotonic = self.terms().iter().all(|term| {
            term.coefficient.signum() == sign
                && term.factors.iter().all(|f| *f == leading.factors[0])
        });
        if !monotonic || symbol.bounds().min < 0 {
            return None;
        }
        let reached = |value| {
            self.eval(&|_| Some(value)).is_none_or(|got| got.cmp(&target) as i64 * sign >= 0)
        };
        let (mut low, mut high) = (symbol.bounds().min, symbol.bounds().max);
        while low < high {
            let middle = low + (high - low) / 2;
            if reached(middle) { high = middle } else { low = middle + 1 }
        }
        Some((symbol.clone(), low))
    }
}
