//! The algebra of sizes.

mod arithmetic;
mod bounds;
mod condition;
mod display;
mod division;
mod evaluate;
mod extremum;
mod facts;
mod form;
mod polynomial;
mod prove;
mod samples;
mod symbol;
mod table;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use bounds::Bounds;
pub use condition::Condition;
pub use facts::{Facts, Mark};
pub use form::Form;
use polynomial::{Atom, AtomKind, Polynomial, Term};
pub use symbol::{Origin, Symbol};

/// An integer that may depend on symbols: a length, an offset or a stride.
///
/// Sizes are interned polynomials over symbols, floor divisions, minima and maxima, so `==` is one
/// pointer comparison. It may say no for sizes that are in fact equal; [`Condition`] tries harder.
///
/// Arithmetic never fails. Like a NaN, an [invalid](Size::is_valid) size results from overflow,
/// division by zero or an expression that has grown too large, and spreads through all that
/// follows.
///
/// ```
/// use dimwise_shape::Size;
///
/// let n = Size::named("n");
/// let halved_twice = (&n * 4 + 3).floor_div(2).floor_div(2);
/// assert_eq!(halved_twice, n);
/// assert_eq!(n.ceil_div(2).to_string(), "(n + 1)//2");
/// ```
#[derive(Clone)]
pub struct Size(Repr);

#[derive(Clone)]
enum Repr {
    Int(i64),
    Symbolic(Arc<Polynomial>),
    Invalid,
}

impl Size {
    /// The size 0.
    pub const ZERO: Size = Size(Repr::Int(0));
    /// The size 1.
    pub const ONE: Size = Size(Repr::Int(1));
    /// The size that is not [valid](Size::is_valid).
    pub const INVALID: Size = Size(Repr::Invalid);

    /// The length called `name`, which may be any integer from zero up.
    pub fn named(name: &str) -> Size {
        Symbol::named(name).into()
    }

    /// The value, if it depends on no symbol.
    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        match self.0 {
            Repr::Int(value) => Some(value),
            _ => None,
        }
    }

    /// Whether this is known to be exactly `value`.
    #[inline]
    pub fn is(&self, value: i64) -> bool {
        self.as_int() == Some(value)
    }

    /// The symbol, if this is one and nothing more.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match &self.as_atom()?.kind {
            AtomKind::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// False after an overflow, a division by zero or too large an expression.
    #[inline]
    pub fn is_valid(&self) -> bool {
        !matches!(self.0, Repr::Invalid)
    }

    /// Whether any symbol in this size is [fresh](Symbol::fresh).
    #[inline]
    pub fn depends_on_data(&self) -> bool {
        self.polynomial().is_some_and(|polynomial| polynomial.depends_on_data)
    }

    /// An interval that holds every value of this size.
    #[inline]
    pub fn bounds(&self) -> Bounds {
        match &self.0 {
            Repr::Int(value) => Bounds::exactly(*value),
            Repr::Symbolic(polynomial) => polynomial.bounds,
            Repr::Invalid => Bounds::ANY,
        }
    }

    /// Of two sizes that are known to be equal, the one that says more, or else the shorter.
    pub fn simpler<'a>(&'a self, other: &'a Size) -> &'a Size {
        let complexity = |size: &Size| {
            (!size.is_valid(), size.as_int().is_none(), size.depends_on_data(), size.weight())
        };
        if complexity(other) < complexity(self) { other } else { self }
    }

    #[inline]
    fn polynomial(&self) -> Option<&Polynomial> {
        match &self.0 {
            Repr::Symbolic(polynomial) => Some(polynomial),
            _ => None,
        }
    }

    /// The terms that hold symbols, in canonical order.
    fn terms(&self) -> &[Term] {
        self.polynomial().map_or(&[], |polynomial| &polynomial.terms)
    }

    /// The term that holds no symbol.
    #[inline]
    fn constant(&self) -> i64 {
        self.as_int().or(self.polynomial().map(|polynomial| polynomial.constant)).unwrap_or(0)
    }

    fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [term] if term.coefficient == 1 && self.constant() == 0 => term.as_atom(),
            _ => None,
        }
    }

    /// The number of nodes in the expression, written out as a tree.
    fn weight(&self) -> u32 {
        self.polynomial().map_or(1, |polynomial| polynomial.weight)
    }
}

impl From<i64> for Size {
    #[inline]
    fn from(value: i64) -> Size {
        Size(Repr::Int(value))
    }
}

impl From<i32> for Size {
    fn from(value: i32) -> Size {
        i64::from(value).into()
    }
}

impl From<usize> for Size {
    fn from(value: usize) -> Size {
        i64::try_from(value).map_or(Size::INVALID, Size::from)
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Size {
        size.clone()
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Size {
        Size::from_atom(AtomKind::Symbol(symbol))
    }
}

impl PartialEq for Size {
    #[inline]
    fn eq(&self, other: &Size) -> bool {
        match (&self.0, &other.0) {
            (Repr::Int(a), Repr::Int(b)) => a == b,
            (Repr::Symbolic(a), Repr::Symbolic(b)) => Arc::ptr_eq(a, b),
            (Repr::Invalid, Repr::Invalid) => true,
            _ => false,
        }
    }
}

impl Eq for Size {}

impl Hash for Size {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.polynomial().map_or(self.constant() as u64, |p| p.hash));
    }
}

/// An order that is the same in every process, with integers last. It says nothing of magnitude.
fn canonical_order(a: &Size, b: &Size) -> Ordering {
    if a == b {
        return Ordering::Equal;
    }
    let key = |size: &Size| size.terms().is_empty();
    key(a).cmp(&key(b)).then_with(|| a.terms().cmp(b.terms())).then(a.constant().cmp(&b.constant()))
}
