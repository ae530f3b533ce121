use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::{Error, ErrorKind, Result, Size};

/// The name of one position along a [`Dim`].
#[derive(Clone, Debug)]
pub enum Label {
    /// A truth value.
    Bool(bool),
    /// A whole number. It equals the [`Label::Real`] of the same value.
    Int(i64),
    /// A floating-point number.
    Real(f64),
    /// A string.
    Text(Arc<str>),
    /// An instant, in nanoseconds since 1970.
    Time(i128),
    /// A duration in nanoseconds.
    Span(i128),
}

impl Label {
    fn key(&self) -> (u8, i128, &str) {
        match self {
            Label::Bool(value) => (0, (*value).into(), ""),
            Label::Int(value) => (0, (*value).into(), ""),
            Label::Real(value) if *value as i128 as f64 == *value => (0, *value as i128, ""),
            Label::Real(value) if value.is_nan() => (1, -1, ""),
            Label::Real(value) => (1, value.to_bits().into(), ""),
            Label::Text(text) => (2, 0, text),
            Label::Time(value) => (3, *value, ""),
            Label::Span(value) => (4, *value, ""),
        }
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Label) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Label {}

/// Labels of different sorts have no order.
impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Label) -> Option<std::cmp::Ordering> {
        let (ours, theirs) = (self.key(), other.key());
        let number = |label: &Label| match label {
            Label::Real(value) => Some(*value),
            Label::Int(value) => Some(*value as f64),
            _ => None,
        };
        if ours == theirs || (ours.0 == theirs.0 && ours.0 != 1) {
            return Some(ours.cmp(&theirs));
        }
        number(self)?.partial_cmp(&number(other)?)
    }
}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Label {
        Label::Text(text.into())
    }
}

impl From<i64> for Label {
    fn from(value: i64) -> Label {
        Label::Int(value)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Label::Bool(value) => write!(f, "{value}"),
            Label::Int(value) => write!(f, "{value}"),
            Label::Real(value) => write!(f, "{value:?}"),
            Label::Text(text) => write!(f, "{text:?}"),
            Label::Time(value) => write!(f, "the time {value} ns after 1970"),
            Label::Span(value) => write!(f, "{value} ns"),
        }
    }
}

/// A named dimension, such as `country`. Axes pair up by this name.
#[derive(Clone, Debug)]
pub struct Dim(Arc<Data>);

#[derive(Debug)]
struct Data {
    name: Box<str>,
    length: Size,
    labels: Option<Arc<[Label]>>,
    renamed_from: Option<Dim>,
    /// `None` marks a label that repeats.
    positions: OnceLock<FxHashMap<Label, Option<i64>>>,
}

impl Dim {
    /// A dim whose length is the symbol of the same name.
    pub fn new(name: &str) -> Dim {
        Dim::sized(name, Size::named(name))
    }

    /// A dim of the given length.
    pub fn sized(name: &str, length: impl Into<Size>) -> Dim {
        Dim::build(name, length.into(), None, None)
    }

    /// A dim with one label for each position.
    pub fn labelled(name: &str, labels: impl IntoIterator<Item = impl Into<Label>>) -> Dim {
        let labels: Arc<[Label]> = labels.into_iter().map(Into::into).collect();
        Dim::build(name, labels.len().into(), Some(labels), None)
    }

    fn build(
        name: &str,
        length: Size,
        labels: Option<Arc<[Label]>>,
        renamed_from: Option<Dim>,
    ) -> Dim {
        Dim(Arc::new(Data {
            name: name.into(),
            length,
            labels,
            renamed_from,
            positions: OnceLock::new(),
        }))
    }

    /// The same length and labels under another name.
    pub fn renamed(&self, name: &str) -> Dim {
        let declared = self.declared();
        if declared.name() == name {
            return declared.clone();
        }
        Dim::build(name, self.0.length.clone(), self.0.labels.clone(), Some(declared.clone()))
    }

    /// The dim as the user declared it, before any renaming.
    pub fn declared(&self) -> &Dim {
        self.0.renamed_from.as_ref().unwrap_or(self)
    }

    /// The dim's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The length of the whole dim.
    pub fn length(&self) -> &Size {
        &self.0.length
    }

    /// The labels, if the dim has any.
    pub fn labels(&self) -> Option<&[Label]> {
        self.0.labels.as_deref()
    }

    /// Where `label` stands in the whole dim.
    pub fn position(&self, label: &Label) -> Result<i64> {
        let positions = self.0.positions.get_or_init(|| {
            let mut positions = FxHashMap::default();
            for (at, label) in self.labels().into_iter().flatten().enumerate() {
                positions.entry(label.clone()).and_modify(|p| *p = None).or_insert(Some(at as i64));
            }
            positions
        });
        let problem = match positions.get(label) {
            Some(Some(at)) => return Ok(*at),
            Some(None) => "more than one label",
            None => "no label",
        };
        Err(Error::new(ErrorKind::Label, format!("dim {self} has {problem} {label}")))
    }

    /// Fails if `other`, a dim of the same name, declares other labels.
    pub fn check_labels_agree(&self, other: &Dim) -> Result<()> {
        let (Some(ours), Some(theirs)) = (self.labels(), other.labels()) else { return Ok(()) };
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ok(());
        }
        let difference = match ours.iter().zip(theirs).position(|(a, b)| a != b) {
            Some(at) => format!("{} and {} at position {at}", ours[at], theirs[at]),
            None if ours.len() == theirs.len() => return Ok(()),
            None => format!("{} and {} of them", ours.len(), theirs.len()),
        };
        Err(Error::shape(format!("dim {self} is declared with different labels: {difference}")))
    }
}

impl PartialEq for Dim {
    fn eq(&self, other: &Dim) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.name(), self.length(), self.labels(), &self.0.renamed_from)
                == (other.name(), other.length(), other.labels(), &other.0.renamed_from)
    }
}

impl Eq for Dim {}

impl Hash for Dim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

/// The name, with control characters escaped.
impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::printable(self.name()).fmt(f)
    }
}
