//! Floor division and modulo.
//!
//! There is no atom for `x % k`. It is held as `x - k*(x//k)`, so that padding `x` up to a multiple
//! of `k` cancels by plain arithmetic, and is recognised again for bounds and printing.

use super::arithmetic::gcd;
use super::polynomial::{Factors, Terms};
use super::{AtomKind, Bounds, Size, Term};

/// Long division gives up after this many terms of the quotient.
const MAX_QUOTIENT_TERMS: usize = 64;

/// Python's `//`, or `None` on overflow or division by zero.
pub(super) fn floor_div(a: i64, b: i64) -> Option<i64> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

impl Size {
    /// Python's `//`. A divisor that is symbolic is taken to be nonzero.
    pub fn floor_div(&self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        if !self.is_valid() || !divisor.is_valid() || divisor.is(0) {
            return Size::INVALID;
        }
        match (self.as_int(), divisor.as_int()) {
            (Some(a), Some(b)) => floor_div(a, b).map_or(Size::INVALID, Size::from),
            _ if divisor.bounds().max <= 0 => (-self).floor_div(-divisor),
            (_, Some(divisor)) => self.floor_div_int(divisor),
            _ => self.floor_div_symbolic(&divisor),
        }
    }

    /// Division that rounds up.
    pub fn ceil_div(&self, divisor: impl Into<Size>) -> Size {
        -(-self).floor_div(divisor)
    }

    /// Python's `%`.
    pub fn modulo(&self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        self - self.floor_div(&divisor) * divisor
    }

    /// The quotient, if `divisor` divides this size as a polynomial.
    pub fn exact_div(&self, divisor: &Size) -> Option<Size> {
        if divisor.is(1) {
            return Some(self.clone());
        }
        if self == divisor && self.is_valid() && !self.is(0) {
            return Some(Size::ONE);
        }
        let leading = divisor.all_terms().next()?;
        let (mut rest, mut quotient) = (self.clone(), Terms::new());
        while let Some(term) = { rest.all_terms().next() } {
            let part = term.exact_div(&leading).filter(|_| quotient.len() < MAX_QUOTIENT_TERMS)?;
            rest = rest.plus_scaled(&(Size::from_term(part.clone()) * divisor), -1);
            quotient.push(part);
        }
        rest.is_valid().then(|| Size::from_terms(quotient, 0))
    }

    /// Takes whole multiples of a positive `divisor` out of the division.
    fn floor_div_int(&self, divisor: i64) -> Size {
        if divisor == 1 {
            return self.clone();
        }
        let is_reduced = |value: i64| value.unsigned_abs() < divisor.unsigned_abs();
        if (0..divisor).contains(&self.constant())
            && self.terms().iter().all(|t| is_reduced(t.coefficient))
        {
            return self.floor_div_reduced(divisor);
        }
        let split = |part: fn(i64, i64) -> i64, constant| {
            let terms = self.terms().iter();
            let terms =
                terms.map(|t| Term { coefficient: part(t.coefficient, divisor), ..t.clone() });
            Size::from_terms(terms.collect(), constant)
        };
        let whole = split(|a, b| a / b, self.constant().div_euclid(divisor));
        let rest = split(|a, b| a % b, self.constant().rem_euclid(divisor));
        whole + rest.floor_div_reduced(divisor)
    }

    /// Divides a size whose coefficients are all smaller than `divisor`.
    fn floor_div_reduced(&self, divisor: i64) -> Size {
        let Some(leading) = self.terms().first() else {
            return self.floor_div(divisor);
        };
        let common = gcd(self.content(), divisor);
        if common > 1 {
            return self.floor_div_int(common).floor_div(divisor / common);
        }
        if let Some((side, operands)) = self.as_extremum() {
            return Size::extremum(side, operands.iter().map(|size| size.floor_div(divisor)));
        }
        if let Some(merged) = self.merge_nested_division(divisor) {
            return merged;
        }
        if leading.coefficient < 0 {
            return -(-self + (divisor - 1)).floor_div(divisor);
        }
        Size::from_atom(AtomKind::FloorDiv([self.clone(), divisor.into()]))
    }

    /// `(x//a + r)//b` is `(x + a*r)//(a*b)`, and `-(x//a)` is `(a - 1 - x)//a`.
    fn merge_nested_division(&self, divisor: i64) -> Option<Size> {
        self.terms().iter().filter(|term| term.coefficient.abs() == 1).find_map(|term| {
            let AtomKind::FloorDiv([x, a]) = &term.as_atom()?.kind else { return None };
            let a = a.as_int()?;
            let x = if term.coefficient == 1 { x.clone() } else { -x + (a - 1) };
            let rest = self.plus_scaled(&Size::from_term(term.clone()), -1);
            Some(x.plus_scaled(&rest, a).floor_div(a.checked_mul(divisor)?)).filter(Size::is_valid)
        })
    }

    fn floor_div_symbolic(&self, divisor: &Size) -> Size {
        if let Some(quotient) = self.exact_div(divisor) {
            return quotient;
        }
        if let Some(common) = common_factor(self, divisor)
            && let (Some(a), Some(b)) = (self.exact_div(&common), divisor.exact_div(&common))
        {
            return a.floor_div(b);
        }
        if self.bounds().min >= 0 && (divisor - self - 1).is_nonnegative() {
            return Size::ZERO;
        }
        Size::from_atom(AtomKind::FloorDiv([self.clone(), divisor.clone()]))
    }
}

/// The greatest single term that divides both sizes, unless that is 1.
fn common_factor(a: &Size, b: &Size) -> Option<Size> {
    let common = a.all_terms().chain(b.all_terms()).reduce(|common, mut term| Term {
        coefficient: gcd(common.coefficient, term.coefficient),
        factors: common.factors.into_iter().filter(|f| remove(&mut term.factors, f)).collect(),
    })?;
    Some(Size::from_term(common)).filter(|common| !common.is(1))
}

fn remove(factors: &mut Factors, atom: &super::Atom) -> bool {
    factors.iter().position(|factor| factor == atom).map(|at| factors.remove(at)).is_some()
}

impl Term {
    pub(super) fn exact_div(&self, divisor: &Term) -> Option<Term> {
        let mut factors = self.factors.clone();
        let divides = self.coefficient.checked_rem(divisor.coefficient)? == 0
            && divisor.factors.iter().all(|atom| remove(&mut factors, atom));
        divides.then(|| Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

/// A polynomial read as `scale * (dividend % divisor) + rest + constant`.
pub(super) struct Remainder {
    pub scale: i64,
    pub dividend: Size,
    pub divisor: Size,
    pub rest: Terms,
    pub constant: i64,
}

impl Remainder {
    /// Bounds of `scale * (dividend % divisor)`.
    pub fn bounds(&self) -> Bounds {
        let Bounds { min, max } = self.divisor.bounds();
        let max = if max == i64::MAX { max } else { max - 1 };
        let remainder = if min >= 0 { Bounds { min: 0, max } } else { Bounds::ANY };
        remainder.times(Bounds::exactly(self.scale))
    }
}

/// Finds `x - k*(x//k)` among the terms. It interns nothing, so the interner may call it.
pub(super) fn find_remainder(terms: &[Term], constant: i64) -> Option<Remainder> {
    let try_atom = |term: &Term, atom: &super::Atom| {
        let AtomKind::FloorDiv([dividend, divisor]) = &atom.kind else { return None };
        if divisor.as_int().is_some_and(|k| term.factors.len() > 1 || term.coefficient % k != 0) {
            return None;
        }
        let mut multiple = divisor.all_terms();
        let (Some(k), None) = (multiple.next(), multiple.next()) else { return None };
        let k_times_atom =
            k.times(&Term { factors: [atom.clone()].into_iter().collect(), coefficient: 1 })?;
        let scale = -term.exact_div(&k_times_atom).filter(|t| t.factors.is_empty())?.coefficient;
        let mut rest: Terms = terms.iter().filter(|other| *other != term).cloned().collect();
        for part in dividend.terms() {
            let coefficient = part.coefficient.checked_mul(scale)?;
            let same = |t: &Term| t.coefficient == coefficient && t.factors == part.factors;
            rest.remove(rest.iter().position(same)?);
        }
        let constant = constant.checked_sub(dividend.constant().checked_mul(scale)?)?;
        Some(Remainder {
            scale,
            dividend: dividend.clone(),
            divisor: divisor.clone(),
            rest,
            constant,
        })
    };
    if terms.len() < 2 && terms.iter().all(|term| term.factors.len() < 2) {
        return None;
    }
    terms.iter().find_map(|term| term.factors.iter().find_map(|atom| try_atom(term, atom)))
}
