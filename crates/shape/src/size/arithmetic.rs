//! Sums and products.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use super::extremum::merge_opposites;
use super::polynomial::{Factors, Terms};
use super::{Size, Term};

/// More pairs of terms than this could not make a valid product.
const MAX_PRODUCT_TERMS: usize = 4096;

impl Size {
    /// `self + scale * other`, term by term.
    pub(super) fn plus_scaled(&self, other: &Size, scale: i64) -> Size {
        let sum = || {
            let constant = i128::from(other.constant()) * i128::from(scale);
            let constant = i64::try_from(constant + i128::from(self.constant())).ok()?;
            if self.terms().is_empty() && other.terms().is_empty() {
                return Some(constant.into());
            }
            let mut terms: Terms = self.terms().iter().cloned().collect();
            for term in other.terms() {
                let coefficient = term.coefficient.checked_mul(scale)?;
                terms.push(Term { factors: term.factors.clone(), coefficient });
            }
            Some(Size::from_terms(terms, constant))
        };
        if !self.is_valid() || !other.is_valid() {
            Size::INVALID
        } else if other.is(0) || scale == 0 {
            self.clone()
        } else if self.is(0) && scale == 1 {
            other.clone()
        } else {
            sum().unwrap_or(Size::INVALID)
        }
    }

    /// The terms, with a nonzero constant as a last one that has no factors.
    pub(super) fn all_terms(&self) -> impl Iterator<Item = Term> + Clone {
        let constant = Term { factors: Factors::new(), coefficient: self.constant() };
        self.terms().iter().cloned().chain((self.constant() != 0).then_some(constant))
    }

    /// The greatest integer that divides every term that holds a symbol, or 0 if there is none.
    pub(super) fn content(&self) -> i64 {
        self.terms().iter().fold(0, |divisor, term| gcd(divisor, term.coefficient))
    }
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

impl Term {
    pub(super) fn times(&self, other: &Term) -> Option<Term> {
        let mut factors: Factors = self.factors.iter().chain(&other.factors).cloned().collect();
        factors.sort_unstable();
        Some(Term { factors, coefficient: self.coefficient.checked_mul(other.coefficient)? })
    }
}

fn add(a: &Size, b: &Size) -> Size {
    if let (Some(a), Some(b)) = (a.as_int(), b.as_int()) {
        return a.checked_add(b).map_or(Size::INVALID, Size::from);
    }
    merge_opposites(a.plus_scaled(b, 1))
}

fn sub(a: &Size, b: &Size) -> Size {
    if let (Some(a), Some(b)) = (a.as_int(), b.as_int()) {
        return a.checked_sub(b).map_or(Size::INVALID, Size::from);
    }
    merge_opposites(a.plus_scaled(b, -1))
}

fn mul(a: &Size, b: &Size) -> Size {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) => a.checked_mul(b).map_or(Size::INVALID, Size::from),
        (Some(scale), _) => Size::ZERO.plus_scaled(b, scale),
        (_, Some(scale)) => Size::ZERO.plus_scaled(a, scale),
        _ if !a.is_valid() || !b.is_valid() => Size::INVALID,
        _ if a.terms().len() * b.terms().len() > MAX_PRODUCT_TERMS => Size::INVALID,
        _ => a
            .all_terms()
            .flat_map(|left| b.all_terms().map(move |right| left.times(&right)))
            .collect::<Option<Terms>>()
            .map_or(Size::INVALID, |terms| Size::from_terms(terms, 0)),
    }
}

macro_rules! operator {
    ($trait:ident $method:ident: $($left:ty, $right:ty;)*) => {$(
        impl $trait<$right> for $left {
            type Output = Size;

            fn $method(self, other: $right) -> Size {
                $method(&Size::from(self), &Size::from(other))
            }
        }
    )*};
    ($($trait:ident $method:ident),*) => {$(
        operator!($trait $method: Size, Size; Size, &Size; &Size, Size; Size, i64; &Size, i64;);

        impl $trait for &Size {
            type Output = Size;

            fn $method(self, other: &Size) -> Size {
                $method(self, other)
            }
        }
    )*};
}

operator!(Add add, Sub sub, Mul mul);

impl Neg for &Size {
    type Output = Size;

    fn neg(self) -> Size {
        Size::ZERO.plus_scaled(self, -1)
    }
}

impl Neg for Size {
    type Output = Size;

    fn neg(self) -> Size {
        -&self
    }
}

impl<T: Into<Size>> Sum<T> for Size {
    fn sum<I: Iterator<Item = T>>(sizes: I) -> Size {
        sizes.fold(Size::ZERO, |sum, size| sum + size.into())
    }
}

impl<T: Into<Size>> Product<T> for Size {
    fn product<I: Iterator<Item = T>>(sizes: I) -> Size {
        sizes.fold(Size::ONE, |product, size| product * size.into())
    }
}
