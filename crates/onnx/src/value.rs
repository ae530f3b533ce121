//! What is known of one value.

use std::fmt;
use std::sync::Arc;

use dimwise_shape::Size;

use crate::contents::Element;
use crate::element::ElementType;

/// The lengths of a tensor's axes.
pub type Shape = Arc<[Size]>;

/// The type of a value, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    /// Nothing is known.
    #[default]
    Unknown,
    /// A tensor. Without a shape, even its rank is unknown.
    Tensor(Option<ElementType>, Option<Shape>),
    /// A list of values.
    Sequence(Arc<Sequence>),
    /// A value that may be missing, and whether it is there, if that is known.
    Optional(Arc<Type>, Option<bool>),
    /// A map, by the type of its keys and of its values.
    Map(Option<ElementType>, Arc<Type>),
}

/// What is known of a list of values.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequence {
    /// What all items share. A length that may differ between them is not
    /// [valid](Size::is_valid), and prints as `?`.
    pub element: Type,
    /// The number of items; not valid if it is unknown.
    pub length: Size,
    /// The type of each item, for a short list of known length.
    pub items: Option<Vec<Type>>,
}

impl Type {
    pub(crate) fn sequence(element: Type, length: Size) -> Type {
        Type::Sequence(Arc::new(Sequence { element, length, items: None }))
    }

    /// `tensor`, `sequence`, `optional`, `map` or `unknown`.
    pub fn kind(&self) -> &'static str {
        match self {
            Type::Unknown => "unknown",
            Type::Tensor(..) => "tensor",
            Type::Sequence(_) => "sequence",
            Type::Optional(..) => "optional",
            Type::Map(..) => "map",
        }
    }

    /// The type of the tensors in a container, or this type if it is none.
    pub fn innermost(&self) -> &Type {
        match self {
            Type::Unknown | Type::Tensor(..) => self,
            Type::Sequence(sequence) => sequence.element.innermost(),
            Type::Optional(inner, _) | Type::Map(_, inner) => inner.innermost(),
        }
    }

    /// The type of the elements of a tensor, or of the tensors in a container.
    pub fn dtype(&self) -> Option<ElementType> {
        match self.innermost() {
            Type::Tensor(dtype, _) => *dtype,
            _ => None,
        }
    }

    /// The shape of a tensor whose rank is known.
    pub fn shape(&self) -> Option<&Shape> {
        match self {
            Type::Tensor(_, shape) => shape.as_ref(),
            _ => None,
        }
    }

    /// Whether the dtype and rank are known, and every length in terms of the inputs' sizes.
    pub fn is_resolved(&self) -> bool {
        match self {
            Type::Tensor(Some(_), Some(shape)) => shape.iter().all(is_resolved),
            Type::Unknown | Type::Tensor(..) => false,
            Type::Sequence(sequence) => match &sequence.items {
                Some(items) => items.iter().all(Type::is_resolved),
                None => sequence.element.is_resolved(),
            },
            Type::Optional(inner, _) | Type::Map(_, inner) => inner.is_resolved(),
        }
    }

    pub(crate) fn depth(&self) -> usize {
        match self {
            Type::Unknown | Type::Tensor(..) => 0,
            Type::Sequence(sequence) => 1 + sequence.element.depth(),
            Type::Optional(inner, _) | Type::Map(_, inner) => 1 + inner.depth(),
        }
    }

    /// A type that covers both, with `length` applied to each pair of matching lengths.
    pub(crate) fn join(&self, other: &Type, length: &mut dyn FnMut(&Size, &Size) -> Size) -> Type {
        match (self, other) {
            (Type::Tensor(dtype, a), Type::Tensor(other_dtype, b)) => {
                let shapes = a.as_ref().zip(b.as_ref()).filter(|(a, b)| a.len() == b.len());
                let shape =
                    shapes.map(|(a, b)| a.iter().zip(&**b).map(|(a, b)| length(a, b)).collect());
                Type::Tensor(dtype.or(*other_dtype), shape)
            }
            (Type::Sequence(a), Type::Sequence(b)) => {
                let element = match (a.length.is(0), b.length.is(0)) {
                    (true, false) => b.element.clone(),
                    (false, true) => a.element.clone(),
                    _ => a.element.common(&b.element),
                };
                let items = a.items.clone().filter(|_| a.items == b.items);
                Type::Sequence(Arc::new(Sequence {
                    element,
                    length: length(&a.length, &b.length),
                    items,
                }))
            }
            (Type::Optional(a, is_there), Type::Optional(b, other_is_there)) => Type::Optional(
                a.join(b, length).into(),
                is_there.filter(|_| is_there == other_is_there),
            ),
            (Type::Optional(a, _), b) | (b, Type::Optional(a, _)) => {
                Type::Optional(a.join(b, length).into(), None)
            }
            (Type::Map(key, a), Type::Map(_, b)) => Type::Map(*key, a.common(b).into()),
            // Both must have one type, though nothing follows for the shape.
            (Type::Tensor(dtype, _), Type::Unknown) | (Type::Unknown, Type::Tensor(dtype, _)) => {
                Type::Tensor(*dtype, None)
            }
            _ => Type::Unknown,
        }
    }

    /// What two items of one sequence share.
    pub(crate) fn common(&self, other: &Type) -> Type {
        self.join(other, &mut |a, b| if a == b { a.clone() } else { Size::INVALID })
    }

    /// This type with every length replaced.
    pub(crate) fn map_lengths(&self, change: &mut dyn FnMut(&Size) -> Size) -> Type {
        match self {
            Type::Unknown | Type::Tensor(_, None) => self.clone(),
            Type::Tensor(dtype, Some(shape)) => {
                Type::Tensor(*dtype, Some(shape.iter().map(change).collect()))
            }
            Type::Sequence(sequence) => Type::Sequence(Arc::new(Sequence {
                element: sequence.element.map_lengths(change),
                length: change(&sequence.length),
                items: sequence
                    .items
                    .as_ref()
                    .map(|items| items.iter().map(|item| item.map_lengths(change)).collect()),
            })),
            Type::Optional(inner, is_there) => {
                Type::Optional(inner.map_lengths(change).into(), *is_there)
            }
            Type::Map(key, inner) => Type::Map(*key, inner.map_lengths(change).into()),
        }
    }
}

/// Whether `size` is an expression of the inputs' sizes alone.
pub(crate) fn is_resolved(size: &Size) -> bool {
    size.is_valid() && !size.depends_on_data()
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |dtype: &Option<ElementType>| dtype.map_or("?", ElementType::name);
        match self {
            Type::Unknown => f.write_str("?"),
            Type::Tensor(dtype, None) => write!(f, "{}[...]", name(dtype)),
            Type::Tensor(dtype, Some(shape)) => write!(f, "{}{shape:?}", name(dtype)),
            Type::Sequence(sequence) => write!(f, "sequence<{}>", sequence.element),
            Type::Optional(inner, _) => write!(f, "optional<{inner}>"),
            Type::Map(key, inner) => write!(f, "map<{}, {inner}>", name(key)),
        }
    }
}

/// What is known of a value: its type and, for a small tensor, its contents. It prints as both.
#[derive(Clone, Debug, Default)]
pub struct Value {
    pub(crate) ty: Type,
    pub(crate) contents: Option<Arc<[Element]>>,
    /// The least and greatest element of an integer tensor, wherever it is not empty.
    pub(crate) extremes: Option<Arc<[Size; 2]>>,
    /// Values of one source hold the same elements in the same order. 0 marks an absent input.
    pub(crate) source: u32,
    /// Whether it lies behind an unknown operator or an input without a shape.
    pub(crate) is_lost: bool,
}

impl Value {
    /// The type, with the shape if it is a tensor.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Option<ElementType> {
        self.ty.dtype()
    }

    /// The shape of a tensor whose rank is known.
    pub fn shape(&self) -> Option<&[Size]> {
        self.ty.shape().map(|shape| &**shape)
    }

    /// The elements in row-major order, for a small tensor of which at least one is known.
    pub fn contents(&self) -> Option<&[Element]> {
        self.contents.as_deref().filter(|all| all.is_empty() || all.iter().any(Element::is_known))
    }

    /// The elements in row-major order, if all are the same numbers for every input.
    pub fn constant(&self) -> Option<&[Element]> {
        self.contents.as_deref().filter(|all| all.iter().all(Element::is_constant))
    }

    pub(crate) fn is_present(&self) -> bool {
        self.source != 0
    }

    /// The number of elements, if every length is an integer.
    pub(crate) fn count(&self) -> Option<usize> {
        count(self.shape()?)
    }

    /// The element at a row-major position, which may stand for an unknown.
    pub(crate) fn element(&self, at: usize) -> Element {
        let known = self.contents.as_ref().and_then(|contents| contents.get(at));
        known.cloned().unwrap_or(Element::unknown(self.source, at))
    }

    /// The only element of a tensor, if it is a known integer or boolean.
    pub(crate) fn as_size(&self) -> Option<&Size> {
        match self.contents.as_deref()? {
            [Element::Int(size)] => Some(size),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Longer contents are cut short.
        const SHOWN: usize = 12;
        let Some(elements) = self.contents() else { return self.ty.fmt(f) };
        let show = |element: &Element| match (element, self.dtype()) {
            (Element::Float(number), Some(ElementType::Float32)) => format!("{:?}", *number as f32),
            _ => element.to_string(),
        };
        let mut shown: Vec<_> = elements.iter().take(SHOWN).map(show).collect();
        shown.extend((elements.len() > SHOWN).then(|| "...".into()));
        match self.shape() {
            Some([]) => write!(f, "{} = {}", self.ty, shown.concat()),
            _ => write!(f, "{} = [{}]", self.ty, shown.join(", ")),
        }
    }
}

/// The number of elements in a shape whose lengths are all integers.
pub(crate) fn count(shape: &[Size]) -> Option<usize> {
    shape
        .iter()
        .try_fold(1usize, |count, length| count.checked_mul(length.as_int()?.try_into().ok()?))
}
