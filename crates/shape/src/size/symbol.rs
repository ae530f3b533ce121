use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Bounds, Size};

/// Whatever the maker of a fresh symbol needs in order to find its value later.
pub type Origin = Arc<dyn Any + Send + Sync>;

/// An unknown integer. Symbols of the same name, bounds and freshness are the same symbol.
#[derive(Clone)]
pub struct Symbol(Arc<Data>);

struct Data {
    name: Box<str>,
    bounds: Bounds,
    fresh: bool,
    ceiling: Option<Size>,
    origin: Option<Origin>,
    twin_of: Option<Symbol>,
}

/// A heavier ceiling is kept as a number only, so that masks of masks do not pile up.
const MAX_CEILING_WEIGHT: u32 = 64;

impl Symbol {
    /// A length that the user names: any integer from zero up.
    pub fn named(name: &str) -> Symbol {
        Symbol::bounded(name, Bounds::LENGTH)
    }

    /// A named integer within `bounds`.
    pub fn bounded(name: &str, bounds: Bounds) -> Symbol {
        let name = name.into();
        Symbol(Arc::new(Data {
            name,
            bounds,
            fresh: false,
            ceiling: None,
            origin: None,
            twin_of: None,
        }))
    }

    /// An integer that depends on data, within `bounds` and at most `ceiling`.
    ///
    /// The caller gives each such integer a name of its own.
    pub fn fresh(
        name: &str,
        mut bounds: Bounds,
        ceiling: Option<Size>,
        origin: Option<Origin>,
    ) -> Symbol {
        if let Some(ceiling) = &ceiling {
            bounds.max = bounds.max.min(ceiling.bounds().max);
        }
        let ceiling = ceiling
            .filter(|size| size.polynomial().is_some_and(|p| p.weight <= MAX_CEILING_WEIGHT));
        Symbol(Arc::new(Data {
            name: name.into(),
            bounds,
            fresh: true,
            ceiling,
            origin,
            twin_of: None,
        }))
    }

    /// The symbol's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The values that the symbol may take.
    pub fn bounds(&self) -> Bounds {
        self.0.bounds
    }

    /// Whether the value depends on data, not on the inputs' shapes alone.
    pub fn is_fresh(&self) -> bool {
        self.0.fresh
    }

    /// A symbolic size that the symbol never exceeds.
    pub fn ceiling(&self) -> Option<&Size> {
        self.0.ceiling.as_ref()
    }

    /// What was attached to a fresh symbol when it was made.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    /// A symbol that stands for this one where it is known to lie within other bounds.
    pub(super) fn twin(&self, bounds: Bounds) -> Symbol {
        let Data { name, fresh, ceiling, .. } = &*self.0;
        let (name, ceiling, twin_of) =
            (name.clone(), ceiling.clone(), Some(self.original().clone()));
        Symbol(Arc::new(Data { name, bounds, fresh: *fresh, ceiling, origin: None, twin_of }))
    }

    /// The symbol that a twin stands for, or else this one.
    pub(super) fn original(&self) -> &Symbol {
        self.0.twin_of.as_ref().unwrap_or(self)
    }

    fn key(&self) -> impl Ord {
        let ends = |symbol: &Symbol| (symbol.0.bounds.min, symbol.0.bounds.max);
        (self.0.fresh, &self.0.name, ends(self), self.0.twin_of.as_ref().map(ends))
    }
}

impl PartialEq for Symbol {
    fn eq(&self, other: &Symbol) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Symbol {}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Symbol) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Symbol {
    fn cmp(&self, other: &Symbol) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        self.key().cmp(&other.key()).then_with(|| match (self.ceiling(), other.ceiling()) {
            (Some(a), Some(b)) => super::canonical_order(a, b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        })
    }
}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::printable(self.name()).fmt(f)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
