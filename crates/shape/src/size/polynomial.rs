//! The canonical form of a size, and how it is interned.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use super::division::find_remainder;
use super::extremum::Side;
use super::samples::Samples;
use super::{Bounds, Repr, Size, Symbol, canonical_order};

/// The most nodes in an expression, written out as a tree. This bounds the time and the depth of
/// every recursion over sizes.
const MAX_WEIGHT: u32 = 1500;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum AtomKind {
    Symbol(Symbol),
    FloorDiv([Size; 2]),
    Extremum(Side, Vec<Size>),
}

impl AtomKind {
    pub fn operands(&self) -> &[Size] {
        match self {
            AtomKind::Symbol(_) => &[],
            AtomKind::FloorDiv(operands) => operands,
            AtomKind::Extremum(_, operands) => operands,
        }
    }

    /// The bounds that follow from those of the operands.
    pub fn bounds_given(&self, of: impl Fn(&Size) -> Bounds) -> Bounds {
        match self {
            AtomKind::Symbol(symbol) => symbol.bounds(),
            AtomKind::FloorDiv([a, b]) => of(a).floor_div(of(b)),
            AtomKind::Extremum(side, operands) => operands
                .iter()
                .map(of)
                .reduce(|a, b| Bounds { min: side.of(a.min, b.min), max: side.of(a.max, b.max) })
                .unwrap_or(Bounds::ANY),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            AtomKind::Symbol(_) => 0,
            AtomKind::FloorDiv(_) => 1,
            AtomKind::Extremum(side, _) => 2 + *side as u8,
        }
    }
}

/// A factor that polynomial arithmetic does not look into.
#[derive(Clone)]
pub(super) struct Atom(Arc<AtomData>);

pub(super) struct AtomData {
    pub kind: AtomKind,
    pub bounds: Bounds,
    pub samples: Samples,
    pub weight: u32,
    depends_on_data: bool,
    hash: u64,
}

impl Atom {
    fn new(kind: AtomKind) -> Atom {
        let (weight, depends_on_data) = match &kind {
            AtomKind::Symbol(symbol) => {
                (symbol.ceiling().map_or(0, Size::weight), symbol.is_fresh())
            }
            _ => (
                kind.operands().iter().map(Size::weight).sum(),
                kind.operands().iter().any(Size::depends_on_data),
            ),
        };
        let (bounds, hash) = (kind.bounds_given(Size::bounds), FxBuildHasher.hash_one(&kind));
        let samples = Samples::of_atom(&kind);
        Atom(Arc::new(AtomData {
            kind,
            bounds,
            samples,
            weight: weight + 1,
            depends_on_data,
            hash,
        }))
    }
}

impl Deref for Atom {
    type Target = AtomData;

    fn deref(&self) -> &AtomData {
        &self.0
    }
}

impl PartialEq for Atom {
    fn eq(&self, other: &Atom) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.hash == other.hash && self.kind == other.kind)
    }
}

impl Eq for Atom {}

impl Hash for Atom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Atom) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Atom {
    fn cmp(&self, other: &Atom) -> Ordering {
        if let (AtomKind::Symbol(a), AtomKind::Symbol(b)) = (&self.kind, &other.kind) {
            return a.cmp(b);
        }
        let (a, b) = (self.kind.operands(), other.kind.operands());
        (self.kind.rank(), a.len()).cmp(&(other.kind.rank(), b.len())).then_with(|| {
            let mut orders = a.iter().zip(b).map(|(a, b)| canonical_order(a, b));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        })
    }
}

/// Atoms in ascending order, a power being a repeat.
pub(super) type Factors = SmallVec<[Atom; 2]>;
pub(super) type Terms = SmallVec<[Term; 3]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Term {
    pub factors: Factors,
    pub coefficient: i64,
}

impl Term {
    /// The only factor, if there is just one.
    pub fn as_atom(&self) -> Option<&Atom> {
        match &self.factors[..] {
            [atom] => Some(atom),
            _ => None,
        }
    }

    pub fn bounds(&self) -> Bounds {
        let coefficient = Bounds::exactly(self.coefficient);
        self.factors.iter().fold(coefficient, |product, atom| product.times(atom.bounds))
    }
}

impl PartialOrd for Term {
    fn partial_cmp(&self, other: &Term) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Highest degree first, then lexicographic. Multiplication keeps this order, as long division
/// needs.
impl Ord for Term {
    fn cmp(&self, other: &Term) -> Ordering {
        (other.factors.len().cmp(&self.factors.len()))
            .then_with(|| self.factors.cmp(&other.factors))
            .then(self.coefficient.cmp(&other.coefficient))
    }
}

pub(super) struct Polynomial {
    pub terms: Terms,
    pub constant: i64,
    pub bounds: Bounds,
    pub samples: Samples,
    pub weight: u32,
    pub depends_on_data: bool,
    pub hash: u64,
}

impl Size {
    pub(super) fn from_atom(kind: AtomKind) -> Size {
        if !kind.operands().iter().all(Size::is_valid) {
            return Size::INVALID;
        }
        Size::from_term(Term { factors: smallvec![Atom::new(kind)], coefficient: 1 })
    }

    pub(super) fn from_term(term: Term) -> Size {
        Size::from_terms(smallvec![term], 0)
    }

    /// The sum of `terms`, in any order and with any repeats, and `constant`.
    pub(super) fn from_terms(mut terms: Terms, constant: i64) -> Size {
        let mut constant = i128::from(constant);
        terms.sort_unstable();
        let mut overflows = false;
        terms.dedup_by(|term, kept| {
            let is_repeat = !term.factors.is_empty() && term.factors == kept.factors;
            if is_repeat {
                let sum = kept.coefficient.overflowing_add(term.coefficient);
                (kept.coefficient, overflows) = (sum.0, overflows || sum.1);
            }
            is_repeat
        });
        // Terms without factors sort last.
        while let Some(term) = terms.last().filter(|term| term.factors.is_empty()) {
            constant += i128::from(term.coefficient);
            terms.pop();
        }
        terms.retain(|term| term.coefficient != 0);
        // Without i64::MIN, every coefficient can be negated and divided.
        if overflows || terms.iter().any(|term| term.coefficient == i64::MIN) {
            return Size::INVALID;
        }
        match i64::try_from(constant) {
            Ok(constant) if terms.is_empty() => constant.into(),
            Ok(constant) => intern(terms, constant),
            Err(_) => Size::INVALID,
        }
    }
}

fn intern(terms: Terms, constant: i64) -> Size {
    let hash = FxBuildHasher.hash_one((&terms[..], constant));
    let mut table = super::table::lock();
    let known = table
        .iter_hash(hash)
        .filter_map(|(other, entry)| if *other == hash { entry.upgrade() } else { None })
        .find(|known| known.constant == constant && known.terms[..] == terms[..]);
    if let Some(known) = known {
        return Size(Repr::Symbolic(known));
    }

    let atoms = || terms.iter().flat_map(|term| &term.factors);
    let weight = atoms().fold(1u32, |sum, atom| sum.saturating_add(atom.weight));
    if weight > MAX_WEIGHT {
        return Size::INVALID;
    }
    let bounds = sum_bounds(&terms, constant);
    if bounds.min == bounds.max {
        return bounds.min.into();
    }
    let depends_on_data = atoms().any(|atom| atom.depends_on_data);
    let samples = Samples::of_sum(&terms, constant);
    let polynomial =
        Arc::new(Polynomial { terms, constant, bounds, samples, weight, depends_on_data, hash });

    // Short-lived sizes come back often, so a dead entry of the same hash is taken over.
    let entry = Arc::downgrade(&polynomial);
    if let Some(dead) = table.find_mut(hash, |(h, old)| *h == hash && old.strong_count() == 0) {
        dead.1 = entry;
    } else {
        if table.len() == table.capacity() {
            table.retain(|(_, old)| old.strong_count() > 0);
            let room = table.len().max(1024);
            table.reserve(room, |(hash, _)| *hash);
        }
        table.insert_unique(hash, (hash, entry), |(hash, _)| *hash);
    }
    Size(Repr::Symbolic(polynomial))
}

fn sum_bounds(terms: &[Term], constant: i64) -> Bounds {
    let by_term = terms.iter().fold(Bounds::exactly(constant), |sum, t| sum.plus(t.bounds()));
    match find_remainder(terms, constant) {
        Some(found) => {
            by_term.intersection(found.bounds().plus(sum_bounds(&found.rest, found.constant)))
        }
        None => by_term,
    }
}
