//! The elements of small tensors.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use dimwise_shape::Size;
use smallvec::SmallVec;

use crate::element::ElementType;

/// One element of a small tensor.
#[derive(Clone, Debug)]
pub enum Element {
    /// An integer, or a boolean as 0 or 1.
    Int(Size),
    /// A float that is the same for every input.
    Float(f64),
    /// A float that depends on the inputs' sizes.
    Fraction(Arc<Fraction>),
    /// Depends on data.
    Unknown(Token),
}

/// Tells unknown elements apart: those with equal tokens are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    pub(crate) source: u32,
    pub(crate) at: u32,
}

/// A float that is `numerator / denominator`, up to rounding.
#[derive(Clone, Debug, PartialEq)]
pub struct Fraction {
    /// The dividend.
    pub numerator: Size,
    /// The divisor, which is positive.
    pub denominator: Size,
    pub(crate) accuracy: Accuracy,
    /// Integers that a float32 had to hold on the way. The accuracy is promised only while they
    /// are small enough.
    pub(crate) peaks: SmallVec<[Size; 2]>,
}

/// How the float that a runtime computes relates to a [`Fraction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accuracy {
    Exact,
    /// One division was rounded, which moves neither the floor nor the ceiling.
    Rounded,
    /// Only the floor is the same.
    Floor,
}

impl Element {
    /// Stands for an unknown that has no identity yet.
    pub(crate) const UNKNOWN: Element = Element::Unknown(Token { source: 0, at: 0 });

    pub(crate) fn unknown(source: u32, at: usize) -> Element {
        Element::Unknown(Token { source, at: at as u32 })
    }

    pub(crate) fn int(size: impl Into<Size>) -> Element {
        Some(size.into()).filter(Size::is_valid).map_or(Element::UNKNOWN, Element::Int)
    }

    /// The element that `bits` stand for in a type that [`is_followed`].
    pub(crate) fn from_bits(dtype: ElementType, bits: u64) -> Option<Element> {
        let unused = 64 - dtype.bits();
        Some(match dtype.integer_range() {
            None => Element::Float(dtype.float_from_bits(bits)),
            Some((0, 1)) => Element::Int(i64::from(bits != 0).into()),
            Some((0, _)) => Element::Int(i64::try_from(bits << unused >> unused).ok()?.into()),
            Some(_) => Element::Int(((bits << unused) as i64 >> unused).into()),
        })
    }

    /// The bits of a constant in `dtype`.
    pub(crate) fn to_bits(&self, dtype: ElementType) -> Option<u64> {
        match self {
            Element::Float(number) => Some(dtype.float_to_bits(*number)),
            _ => Some(self.as_int()? as u64),
        }
    }

    /// The size, if this is an integer or a boolean.
    pub fn as_size(&self) -> Option<&Size> {
        match self {
            Element::Int(size) => Some(size),
            _ => None,
        }
    }

    /// The number, if this is a constant integer or boolean.
    pub fn as_int(&self) -> Option<i64> {
        self.as_size()?.as_int()
    }

    /// Stands for this element among the sizes that an answer is remembered by.
    pub(crate) fn key(&self) -> [Size; 2] {
        match self {
            Element::Int(size) => [Size::ZERO, size.clone()],
            Element::Unknown(Token { source: source @ 1.., at }) => {
                [*source, *at].map(|part| i64::from(part).into())
            }
            _ => [Size::INVALID, Size::INVALID],
        }
    }

    pub(crate) fn depends_on_data(&self) -> bool {
        match self {
            Element::Int(size) => size.depends_on_data(),
            Element::Fraction(it) => {
                it.numerator.depends_on_data() || it.denominator.depends_on_data()
            }
            Element::Float(_) | Element::Unknown(_) => false,
        }
    }

    pub(crate) fn map_sizes(&self, change: &mut impl FnMut(&Size) -> Size) -> Element {
        match self {
            Element::Int(size) => Element::Int(change(size)),
            Element::Fraction(it) => {
                let (numerator, denominator) = (change(&it.numerator), change(&it.denominator));
                Element::Fraction(Arc::new(Fraction {
                    numerator,
                    denominator,
                    ..Fraction::clone(it)
                }))
            }
            other => other.clone(),
        }
    }

    /// Whether anything is known of it.
    pub fn is_known(&self) -> bool {
        !matches!(self, Element::Unknown(_))
    }

    /// Whether it is the same number for every input.
    pub fn is_constant(&self) -> bool {
        matches!(self, Element::Float(_)) || self.as_int().is_some()
    }
}

/// Whether the contents of tensors of this type are followed.
pub(crate) fn is_followed(dtype: ElementType) -> bool {
    dtype.integer_range().is_some() || dtype.precision().is_some()
}

/// Floats compare by their bits, so a NaN equals itself and 0 differs from -0.
impl PartialEq for Element {
    fn eq(&self, other: &Element) -> bool {
        match (self, other) {
            (Element::Int(a), Element::Int(b)) => a == b,
            (Element::Float(a), Element::Float(b)) => a.to_bits() == b.to_bits(),
            (Element::Fraction(a), Element::Fraction(b)) => Arc::ptr_eq(a, b),
            (Element::Unknown(a), Element::Unknown(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Element {}

impl Hash for Element {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Element::Int(size) => size.hash(state),
            Element::Float(number) => number.to_bits().hash(state),
            Element::Fraction(fraction) => fraction.numerator.hash(state),
            Element::Unknown(token) => token.hash(state),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Element::Int(size) => size.fmt(f),
            Element::Float(number) => write!(f, "{number:?}"),
            Element::Fraction(fraction) if fraction.denominator.is(1) => fraction.numerator.fmt(f),
            Element::Fraction(fraction) => {
                write!(f, "({})/({})", fraction.numerator, fraction.denominator)
            }
            Element::Unknown(_) => f.write_str("?"),
        }
    }
}
