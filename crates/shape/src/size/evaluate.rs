//! Giving values to symbols, and finding values for them.

use smallvec::SmallVec;

use super::division::floor_div;
use super::extremum::merge_opposites;
use super::polynomial::{Factors, Terms};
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
        self.substituted(replacement).unwrap_or_else(|| self.clone())
    }

    /// Like [`substitute`](Size::substitute), but `None` if no symbol is replaced.
    pub(super) fn substituted(
        &self,
        replacement: &impl Fn(&Symbol) -> Option<Size>,
    ) -> Option<Size> {
        let (mut terms, mut is_changed) = (Terms::new(), false);
        for term in self.terms() {
            let (mut kept, mut product) = (Factors::new(), None::<Size>);
            for atom in &term.factors {
                match atom.substituted(replacement) {
                    Some(new) => {
                        product = Some(product.map_or(new.clone(), |product| product * new))
                    }
                    None => kept.push(atom.clone()),
                }
            }
            let kept = Term { factors: kept, coefficient: term.coefficient };
            let Some(product) = product else {
                terms.push(kept);
                continue;
            };
            if self.as_atom().is_some() || !product.is_valid() {
                return Some(product);
            }
            is_changed = true;
            for part in product.all_terms() {
                match part.times(&kept) {
                    Some(part) => terms.push(part),
                    None => return Some(Size::INVALID),
                }
            }
        }
        is_changed.then(|| merge_opposites(Size::from_terms(terms, self.constant())))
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

impl Atom {
    fn substituted(&self, replacement: &impl Fn(&Symbol) -> Option<Size>) -> Option<Size> {
        let operands = self.kind.operands();
        let changed: SmallVec<[_; 2]> =
            operands.iter().map(|size| size.substituted(replacement)).collect();
        let is_changed = changed.iter().any(Option::is_some);
        let mut operands =
            changed.into_iter().zip(operands).map(|(new, old)| new.unwrap_or_else(|| old.clone()));
        match &self.kind {
            AtomKind::Symbol(symbol) => replacement(symbol),
            _ if !is_changed => None,
            AtomKind::FloorDiv(_) => Some(operands.next()?.floor_div(operands.next()?)),
            AtomKind::Extremum(side, _) => Some(Size::extremum(*side, operands)),
        }
    }
}
