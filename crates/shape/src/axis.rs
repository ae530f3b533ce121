use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Condition, Dim, Error, ErrorKind, Label, Requirements, Result, Size};

/// The axes of a tensor, outermost first.
pub type Axes = SmallVec<[Axis; 3]>;

thread_local! {
    static NAMES_ARE_TRUSTED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with axes of different names allowed to pair, giving an unnamed axis.
///
/// This is for code that derives new shapes from ones that were checked already, such as a rewrite
/// that has looked through a renaming.
pub fn trusting_names<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            NAMES_ARE_TRUSTED.set(self.0);
        }
    }
    let _outer = Restore(NAMES_ARE_TRUSTED.replace(true));
    work()
}

/// Which positions of its [`Dim`] an axis holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// All of them, in order.
    Whole,
    /// Those at `start`, `start + step` and so on.
    Stepped {
        /// The first position.
        start: Size,
        /// The distance between positions.
        step: Size,
    },
    /// These, in this order. Where the dim's length is symbolic, a negative one counts from its end.
    Listed(Arc<[i64]>),
    /// It is not known which.
    Unknown,
}

/// One axis of a tensor: a length and an optional name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    size: Size,
    named: Option<Arc<(Dim, Part)>>,
}

impl Axis {
    /// An unnamed axis of length 1.
    pub const UNIT: Axis = Axis { size: Size::ONE, named: None };

    /// An axis of length `size` that holds `part` of `dim`.
    pub fn of(dim: Dim, part: Part, size: Size) -> Axis {
        Axis { size, named: Some(Arc::new((dim, part))) }
    }

    /// The length.
    pub fn size(&self) -> &Size {
        &self.size
    }

    /// The dim that names this axis.
    pub fn dim(&self) -> Option<&Dim> {
        self.named.as_ref().map(|named| &named.0)
    }

    /// The name of the axis's dim.
    pub fn name(&self) -> Option<&str> {
        self.dim().map(Dim::name)
    }

    /// The positions of its dim that this axis holds.
    pub fn part(&self) -> &Part {
        self.named.as_ref().map_or(&Part::Unknown, |named| &named.1)
    }

    /// The dim, if this axis holds all of it in order.
    pub fn whole_dim(&self) -> Option<&Dim> {
        self.dim().filter(|_| *self.part() == Part::Whole)
    }

    /// Whether the length is known to be 1, so that the axis stretches when it is broadcast.
    pub fn is_unit(&self) -> bool {
        self.size.is(1)
    }

    fn with_part(&self, part: impl FnOnce() -> Part, size: Size) -> Axis {
        match self.dim() {
            Some(dim) => Axis::of(dim.clone(), part(), size),
            None => size.into(),
        }
    }

    /// An axis of the same name that holds `size` unknown positions.
    pub fn resized(&self, size: Size) -> Axis {
        self.with_part(|| Part::Unknown, size)
    }

    /// The same positions under a length that is required to be equal.
    pub fn restated(&self, size: Size) -> Axis {
        if size == self.size { self.clone() } else { self.with_part(|| self.part().clone(), size) }
    }

    /// The `size` positions from `start` on, `step` apart.
    pub fn sliced(&self, start: &Size, step: &Size, size: Size) -> Axis {
        if start.is(0) && step.is(1) && size == self.size {
            return self.clone();
        }
        let part = || match self.part() {
            Part::Whole => Part::Stepped { start: start.clone(), step: step.clone() },
            Part::Stepped { start: first, step: stride } => {
                let (start, step) = (first + stride * start, stride * step);
                let whole = self.dim().is_some_and(|dim| *dim.length() == size);
                if whole && start.is(0) && step.is(1) {
                    Part::Whole
                } else if start.is_valid() && step.is_valid() {
                    Part::Stepped { start, step }
                } else {
                    Part::Unknown
                }
            }
            Part::Listed(listed) => match (start.as_int(), step.as_int(), size.as_int()) {
                (Some(start), Some(step), Some(count)) => Part::Listed(
                    (0..count).map(|at| listed[(start + at * step) as usize]).collect(),
                ),
                _ => Part::Unknown,
            },
            Part::Unknown => Part::Unknown,
        };
        self.with_part(part, size.clone())
    }

    /// The positions at constant `indices`, which may count from the end.
    pub fn taken(&self, indices: &[i64]) -> Axis {
        let part = || {
            let position = |&index: &i64| match index {
                ..0 => self.position_of(&self.size + index),
                _ => self.position(index),
            };
            indices
                .iter()
                .map(position)
                .collect::<Option<_>>()
                .map_or(Part::Unknown, |p| self.listing(p))
        };
        self.with_part(part, indices.len().into())
    }

    /// The axis that results from joining `pieces` of this axis's dim, `size` long in all.
    pub(crate) fn joined<'a>(&self, pieces: impl Iterator<Item = &'a Axis>, size: Size) -> Axis {
        let part = || {
            let positions = |piece: &Axis| piece.positions().filter(|_| piece.dim() == self.dim());
            let all =
                self.dim().and_then(Dim::labels).and_then(|_| pieces.map(positions).collect());
            all.map_or(Part::Unknown, |all: Vec<Vec<i64>>| self.listing(all.concat()))
        };
        self.with_part(part, size)
    }

    fn listing(&self, positions: Vec<i64>) -> Part {
        let complete = self.dim().is_some_and(|dim| dim.length().is(positions.len() as i64));
        let in_order = positions.iter().zip(0..).all(|(position, at)| *position == at);
        if complete && in_order { Part::Whole } else { Part::Listed(positions.into()) }
    }

    /// Where element `at` of this axis stands in the whole dim.
    fn position(&self, at: i64) -> Option<i64> {
        self.position_of(at.into())
    }

    fn position_of(&self, at: Size) -> Option<i64> {
        let position = match self.part() {
            Part::Whole => at,
            Part::Stepped { start, step } => start + step * at,
            Part::Listed(listed) => {
                return listed.get(usize::try_from(at.as_int()?).ok()?).copied();
            }
            Part::Unknown => return None,
        };
        position
            .as_int()
            .or_else(|| (position - self.dim()?.length()).as_int().filter(|&back| back < 0))
    }

    /// Where each element stands in the whole dim, if that is known now. See [`Part::Listed`].
    pub fn positions(&self) -> Option<Vec<i64>> {
        self.named.as_ref()?;
        (0..self.size.as_int()?).map(|at| self.position(at)).collect()
    }

    /// The label of each element, if they are known.
    pub fn labels(&self) -> Option<Vec<Label>> {
        let labels = self.dim()?.labels()?;
        self.positions()?.iter().map(|&at| labels.get(at as usize).cloned()).collect()
    }

    /// Where each of `labels` stands on this axis.
    pub fn locate(&self, labels: &[Label]) -> Result<Vec<i64>> {
        let dim = self.as_labelled_dim()?;
        labels.iter().map(|label| dim.position(label)).collect()
    }

    /// The start and stop of the positions from label `first` to label `last`, both included.
    ///
    /// Where the labels are sorted, the two need not be among them.
    pub fn locate_range(&self, first: Option<&Label>, last: Option<&Label>) -> Result<[i64; 2]> {
        let dim = self.as_labelled_dim()?;
        let labels = dim.labels().unwrap_or_default();
        let order = [Ordering::Less, Ordering::Greater].into_iter().find(|order| {
            labels
                .is_sorted_by(|a, b| a.partial_cmp(b).is_some_and(|found| found != order.reverse()))
        });
        let bound = |label: &Label, is_stop: bool| match order {
            Some(order) if labels.iter().all(|own| own.partial_cmp(label).is_some()) => {
                let before = |own: &Label| {
                    own.partial_cmp(label) == Some(order) || (is_stop && own == label)
                };
                Ok(labels.partition_point(before) as i64)
            }
            _ => dim.position(label).map(|at| at + i64::from(is_stop)),
        };
        let start = first.map_or(Ok(0), |label| bound(label, false))?;
        Ok([start, last.map_or(Ok(labels.len() as i64), |label| bound(label, true))?])
    }

    /// A dim with just the labels of this axis.
    fn as_labelled_dim(&self) -> Result<Dim> {
        let known = match self.dim().filter(|dim| dim.labels().is_some()) {
            Some(dim) if *self.part() == Part::Whole => Some(dim.clone()),
            Some(dim) => self.labels().map(|labels| Dim::labelled(dim.name(), labels)),
            None => None,
        };
        known.ok_or_else(|| {
            let message = format!("{} has no known labels; index it by position", self.describe());
            Error::new(ErrorKind::Label, message)
        })
    }

    /// Whether both axes are known to hold the same positions, given that their lengths are equal.
    pub fn holds_same_part(&self, other: &Axis) -> bool {
        match (self.part(), other.part()) {
            (Part::Unknown, _) | (_, Part::Unknown) => false,
            (ours, theirs) if ours == theirs => true,
            (Part::Listed(_), _) | (_, Part::Listed(_)) => {
                self.positions().is_some_and(|ours| Some(ours) == other.positions())
            }
            _ if self.is_unit() => self.position(0).is_some_and(|at| Some(at) == other.position(0)),
            _ => false,
        }
    }

    /// Whether the axes are known to hold different positions of one declared dim.
    pub(crate) fn holds_other_part(&self, other: &Axis) -> bool {
        let spacing = |axis: &Axis| match axis.part() {
            Part::Whole => Some((Size::ZERO, Size::ONE)),
            Part::Stepped { start, step } => Some((start.clone(), step.clone())),
            Part::Listed(_) | Part::Unknown => None,
        };
        let differ = |a, b| Condition::Equal(a, b).decide() == Some(false);
        let is_forward = |positions: &Vec<i64>| positions.iter().all(|&at| at >= 0);
        match (spacing(self), spacing(other)) {
            _ if self.dim().map(Dim::declared) != other.dim().map(Dim::declared)
                || self.size.is(0) =>
            {
                false
            }
            (Some((a, by_a)), Some((b, by_b))) => {
                differ(a, b) || (differ(by_a, by_b) && self.size.bounds().max > 1)
            }
            _ => {
                let [ours, theirs] = [self, other].map(|axis| axis.positions().filter(is_forward));
                ours.zip(theirs)
                    .is_some_and(|(ours, theirs)| ours.iter().zip(theirs).any(|(a, b)| *a != b))
            }
        }
    }

    /// The axis that results when this one and `other` are matched element by element.
    pub fn pair(&self, other: &Axis, needs: &mut Requirements) -> Result<Axis> {
        if self == other {
            return Ok(self.clone());
        }
        self.check_names_agree(other)?;
        let size = needs.equal(&self.size, &other.size, || {
            format!("{} must be as long as {}", self.describe(), other.describe())
        })?;
        let (Some(ours), Some(theirs)) = (self.dim(), other.dim()) else {
            return Ok(if self.named.is_some() { self } else { other }.restated(size));
        };
        let agreement = ours.check_labels_agree(theirs);
        if NAMES_ARE_TRUSTED.get() && (agreement.is_err() || ours.name() != theirs.name()) {
            return Ok(size.into());
        }
        agreement?;
        let knowledge = |dim: &Dim| (dim.labels().is_some(), dim.declared().name() == dim.name());
        let richer = if knowledge(theirs) > knowledge(ours) { other } else { self };
        Ok(if self.holds_same_part(other) { richer.restated(size) } else { richer.resized(size) })
    }

    /// As [`Axis::pair`], but an axis whose length is known to be 1 stretches.
    pub fn broadcast(&self, other: &Axis, needs: &mut Requirements) -> Result<Axis> {
        let (unit, long) = match (self.is_unit(), other.is_unit()) {
            (true, false) => (self, other),
            (false, true) => (other, self),
            _ => return self.pair(other, needs),
        };
        self.check_names_agree(other)?;
        let unnamed = long.named.is_none();
        Ok(if unnamed { unit.resized(long.size.clone()) } else { long.clone() })
    }

    pub(crate) fn check_names_agree(&self, other: &Axis) -> Result<()> {
        match (self.name(), other.name()) {
            _ if NAMES_ARE_TRUSTED.get() => Ok(()),
            (Some(ours), Some(theirs)) if ours != theirs => Err(Error::shape(format!(
                "{} cannot pair with {}, since they are different dims; use .by_name to \
                 broadcast by name, transpose to line them up, or .rename if they are one dim",
                self.describe(),
                other.describe()
            ))),
            _ => Ok(()),
        }
    }

    /// The name and length in words, for messages.
    pub fn describe(&self) -> String {
        match self.dim() {
            Some(dim) => format!("dim {dim} (length {})", self.size),
            None => format!("an axis of length {}", self.size),
        }
    }
}

macro_rules! unnamed_axis_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Axis {
            fn from(size: $source) -> Axis {
                Axis { size: size.into(), named: None }
            }
        }
    )*};
}

unnamed_axis_from!(Size, &Size, i32, i64, usize);

impl From<&Dim> for Axis {
    fn from(dim: &Dim) -> Axis {
        Axis::of(dim.clone(), Part::Whole, dim.length().clone())
    }
}

impl From<&Axis> for Axis {
    fn from(axis: &Axis) -> Axis {
        axis.clone()
    }
}

/// `3`, `2*n`, `country`, or `state=50` where the length is not the symbol of the same name.
impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dim() {
            Some(dim) if self.size.as_symbol().is_none_or(|s| s.name() != dim.name()) => {
                write!(f, "{dim}={}", self.size)
            }
            _ => self.size.fmt(f),
        }
    }
}

/// A shape as it stands in a type: `[country, 3]`.
pub fn describe_shape<T: fmt::Display>(axes: impl IntoIterator<Item = T>) -> String {
    let axes: Vec<String> = axes.into_iter().map(|axis| axis.to_string()).collect();
    format!("[{}]", axes.join(", "))
}
