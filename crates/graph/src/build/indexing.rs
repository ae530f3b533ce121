//! NumPy's indexing, in full, as one [`Selection`].

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use dimwise_scalar::{DType, ScalarOp};
use dimwise_shape::{Axes, Axis, ErrorKind, Requirements, Size, describe_shape, rules};
use smallvec::smallvec;

use super::Operand;
use crate::measure::abbreviated;
use crate::ops::{Constant, Map, Nonzero, Positions, Scatter, Update};
use crate::{Array, Coordinate, Error, Result, Selection, Tensor, operation};

/// Python's `start:stop:step`.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// The first position, or `None` for the end that `step` moves away from.
    pub start: Option<Size>,
    /// The position to stop before, or `None` to go on to the end.
    pub stop: Option<Size>,
    /// The distance between positions, or `None` for 1.
    pub step: Option<Size>,
}

/// One entry of a subscript.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position, counted from the end if it is negative. The axis goes away.
    At(Size),
    /// Evenly spaced positions.
    Slice(Slice),
    /// A new axis of length 1.
    NewAxis,
    /// As many whole axes as are not otherwise indexed.
    Ellipsis,
    /// Integer positions, or a boolean mask over as many axes as it has.
    Array(Tensor),
}

macro_rules! index_from {
    ($($source:ty, $value:pat => $index:expr;)*) => {$(
        impl From<$source> for Index {
            fn from($value: $source) -> Index {
                $index
            }
        }
    )*};
}

fn between(start: Option<Size>, stop: Option<Size>) -> Index {
    Index::Slice(Slice { start, stop, step: None })
}

index_from! {
    i32, at => Index::At(at.into());
    i64, at => Index::At(at.into());
    Size, at => Index::At(at);
    Slice, slice => Index::Slice(slice);
    Tensor, array => Index::Array(array);
    &Tensor, array => Index::Array(array.clone());
    RangeFull, _ => between(None, None);
}

impl<T: Into<Size>> From<Range<T>> for Index {
    fn from(range: Range<T>) -> Index {
        between(Some(range.start.into()), Some(range.end.into()))
    }
}

impl<T: Into<Size>> From<RangeFrom<T>> for Index {
    fn from(range: RangeFrom<T>) -> Index {
        between(Some(range.start.into()), None)
    }
}

impl<T: Into<Size>> From<RangeTo<T>> for Index {
    fn from(range: RangeTo<T>) -> Index {
        between(None, Some(range.end.into()))
    }
}

impl Index {
    /// The number of the source's axes that this entry indexes.
    fn axes_used(&self) -> usize {
        match self {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Array(mask) if mask.dtype() == DType::Bool => mask.rank(),
            Index::At(_) | Index::Slice(_) | Index::Array(_) => 1,
        }
    }
}

impl Slice {
    /// The coordinate and the axis that slicing `axis` gives, at `place` of the result.
    pub(super) fn cut(
        &self,
        axis: &Axis,
        place: usize,
        needs: &mut Requirements,
    ) -> Result<(Coordinate, Axis)> {
        let step = self.step.as_ref().unwrap_or(&Size::ONE);
        let span = rules::slice(axis.size(), self.start.as_ref(), self.stop.as_ref(), step, needs)?;
        let start = shortened(span.start, "start", None)?;
        let length = shortened(span.length, "length", Some(axis.size()))?;
        let sliced = axis.sliced(&start, &span.step, length);
        Ok((Coordinate::stepping(start, place, span.step), sliced))
    }
}

/// Keeps slices of slices with run-time bounds from piling up.
fn shortened(size: Size, stem: &str, ceiling: Option<&Size>) -> Result<Size> {
    if size.depends_on_data() { abbreviated(size, 12, stem, ceiling) } else { Ok(size) }
}

/// The coordinate of one position along `axis`.
pub(super) fn pick(axis: &Axis, at: &Size, needs: &mut Requirements) -> Result<Coordinate> {
    Ok(Coordinate::at(rules::index(axis.size(), at, || axis.describe(), needs)?))
}

/// An array index, ready to gather with.
pub(super) struct Gather {
    /// For each axis that is indexed, `int64` positions that are in range.
    pub positions: Vec<Tensor>,
    /// The axes that the index brings to the result.
    pub axes: Axes,
    /// Its one axis under the name of the axis that it indexes, if it has no name of its own.
    pub inherited: Option<Axis>,
}

impl Gather {
    /// Prepares `index` for the axes that it covers. Constants are checked now if `is_used`.
    pub fn new(
        index: &Tensor,
        covered: &[Axis],
        is_used: bool,
        needs: &mut Requirements,
    ) -> Result<Gather> {
        match index.dtype() {
            DType::Bool => Gather::masking(index, covered, needs),
            dtype if dtype.is_integer() => Gather::taking(index, &covered[0], is_used, needs),
            dtype => {
                Err(Error::index(format!("an index must hold integers or booleans, not {dtype}")))
            }
        }
    }

    fn masking(mask: &Tensor, covered: &[Axis], needs: &mut Requirements) -> Result<Gather> {
        let mut paired = Axes::new();
        for (axis, own) in covered.iter().zip(mask.axes()) {
            let equal = dimwise_shape::Condition::Equal(axis.size().clone(), own.size().clone());
            needs.require(equal, ErrorKind::Index, || {
                format!("a mask with {} does not match {}", own.describe(), axis.describe())
            })?;
            paired.push(axis.pair(own, needs)?);
        }
        let positions =
            if mask.rank() == 0 { vec![Nonzero::apply(mask)?] } else { mask.nonzero()? };
        let inherited = (paired.len() == 1).then(|| indexed_by(&paired[0], &positions[0]));
        Ok(Gather { axes: positions[0].ty().axes.clone(), positions, inherited })
    }

    fn taking(
        index: &Tensor,
        axis: &Axis,
        is_used: bool,
        needs: &mut Requirements,
    ) -> Result<Gather> {
        check_declared_dim(index, axis)?;
        let is_unnamed_vector = matches!(index.axes(), [only] if only.dim().is_none());
        let positions = wrap(index, axis, is_used, needs)?;
        let known = if positions.as_constant().is_some() { &positions } else { index };
        let inherited = is_unnamed_vector.then(|| indexed_by(axis, known));
        Ok(Gather { positions: vec![positions], axes: index.ty().axes.clone(), inherited })
    }
}

/// What is left of `axis` when the vector `positions` indexes it.
fn indexed_by(axis: &Axis, positions: &Tensor) -> Axis {
    match positions.as_constant().filter(|_| axis.dim().is_some()) {
        Some(constant) => axis.taken(&constant.integers().map(|at| at as i64).collect::<Vec<_>>()),
        None => axis.resized(positions.size()),
    }
}

/// An index that is declared to hold positions of a dim fits only the whole of that dim.
fn check_declared_dim(index: &Tensor, axis: &Axis) -> Result<()> {
    let (Some(declared), Some(dim)) = (&index.ty().indexes, axis.dim()) else { return Ok(()) };
    let problem = if declared.name() != dim.name() {
        format!("it is used on {}", axis.describe())
    } else if axis.whole_dim().is_none() {
        "this axis no longer holds all of that dim in order; index first, then slice".into()
    } else {
        return Ok(declared.check_labels_agree(dim)?);
    };
    Err(Error::shape(format!("the index holds positions of dim {declared}, but {problem}")))
}

/// `index` as `int64` positions from the start of `axis`, checked now or when they are used.
fn wrap(index: &Tensor, axis: &Axis, is_used: bool, needs: &mut Requirements) -> Result<Tensor> {
    let length = axis.size();
    if !is_used {
        return index.astype(DType::I64);
    }
    if let Some(constant) = index.as_constant().filter(|_| index.demands().is_empty()) {
        let values = constant.integers().map(|at| at.min(i64::MAX.into()) as i64);
        let (least, greatest) = (values.clone().min(), values.clone().max());
        for extreme in
            [least.filter(|&at| at < 0), greatest.filter(|&at| at >= 0)].into_iter().flatten()
        {
            pick(axis, &extreme.into(), needs)?;
        }
        let offset = if least.is_some_and(|at| at < 0) { length.as_int() } else { Some(0) };
        if offset == Some(0) && index.dtype() == DType::I64 {
            return Ok(index.clone());
        }
        if let Some(offset) = offset {
            let wrapped: Vec<i64> =
                values.map(|at| if at < 0 { at + offset } else { at }).collect();
            return Constant::of(Array::new(constant.shape(), &wrapped)?);
        }
    }
    // Above `int64`, a plain conversion would wrap around to a valid negative index.
    let index = if index.dtype() == DType::U64 { index.minimum(i64::MAX)? } else { index.clone() };
    Map(ScalarOp::WrapIndex)
        .apply(smallvec![index.astype(DType::I64)?, Operand::from(length).to_tensor()?])
}

/// Works out what a subscript selects from a tensor with axes `source`.
fn resolve(source: &[Axis], key: &[Index], needs: &mut Requirements) -> Result<Selection> {
    let used: usize = key.iter().map(Index::axes_used).sum();
    let ellipses = key.iter().filter(|index| matches!(index, Index::Ellipsis)).count();
    if ellipses > 1 {
        return Err(Error::index("a subscript may have only one ellipsis"));
    }
    let Some(spare) = source.len().checked_sub(used) else {
        return Err(Error::index(format!(
            "{used} indices are too many for {}",
            describe_shape(source)
        )));
    };
    let key = key.iter().chain((ellipses == 0).then_some(&Index::Ellipsis));
    let mut rest = source;
    let entries: smallvec::SmallVec<[(&Index, &[Axis]); 4]> = key
        .map(|index| {
            let count = if matches!(index, Index::Ellipsis) { spare } else { index.axes_used() };
            (index, rest.split_off(..count).unwrap_or_default())
        })
        .collect();

    let (gathers, mut block) = resolve_arrays(&entries, needs)?;
    // Array indices, and integers among them, give one block of axes. It stands in their place if
    // they are adjacent, and first if anything comes between them.
    let is_advanced = |(index, _): &(&Index, _)| matches!(index, Index::Array(_) | Index::At(_));
    let first = entries.iter().position(is_advanced).unwrap_or(0);
    let last = entries.iter().rposition(is_advanced).unwrap_or(0);
    let block_entry = if entries[first..=last].iter().all(is_advanced) { first } else { 0 };

    let mut selection = Selection::default();
    let mut gathers = gathers.into_iter();
    let mut block_end = 0;
    for (at, (index, covered)) in entries.iter().enumerate() {
        let Selection { map, indices, axes } = &mut selection;
        if at == block_entry {
            axes.append(&mut block);
            block_end = axes.len();
        }
        match index {
            Index::NewAxis => axes.push(Axis::UNIT),
            Index::At(position) => map.coordinates.push(pick(&covered[0], position, needs)?),
            Index::Slice(slice) => {
                let (coordinate, axis) = slice.cut(&covered[0], axes.len(), needs)?;
                map.coordinates.push(coordinate);
                axes.push(axis);
            }
            Index::Ellipsis => {
                map.coordinates.extend((axes.len()..).take(covered.len()).map(Coordinate::along));
                axes.extend(covered.iter().cloned());
            }
            Index::Array(_) => {
                map.coordinates
                    .extend((indices.len()..).take(covered.len()).map(Coordinate::indexed));
                indices.extend(gathers.next().into_iter().flat_map(|gather| gather.positions));
            }
        }
    }
    let trailing = selection.axes.len() - block_end;
    for index in selection.indices.iter_mut().filter(|index| index.rank() > 0) {
        *index = index.arrange((0..index.rank()).map(Some).chain((0..trailing).map(|_| None)))?;
    }
    Ok(selection)
}

/// Prepares the array indices, and broadcasts their axes together.
fn resolve_arrays(
    entries: &[(&Index, &[Axis])],
    needs: &mut Requirements,
) -> Result<(Vec<Gather>, Axes)> {
    let arrays = entries.iter().filter_map(|(index, covered)| match index {
        Index::Array(array) => Some((array, *covered)),
        _ => None,
    });
    let picks_nothing = |array: &Tensor| match array.dtype() {
        DType::Bool => array.as_constant().is_some_and(|mask| !mask.bytes().contains(&1)),
        _ => array.ty().sizes().any(|size| size.is(0)),
    };
    let is_used = !arrays.clone().any(|(array, _)| picks_nothing(array));
    let gathers = arrays
        .map(|(array, covered)| Gather::new(array, covered, is_used || array.rank() == 0, needs));
    let mut gathers = gathers.collect::<Result<Vec<_>>>()?;
    let shaped: Vec<_> = gathers.iter().filter(|gather| !gather.axes.is_empty()).collect();
    let block = match shaped[..] {
        [Gather { inherited: Some(axis), .. }] => smallvec![axis.clone()],
        _ => rules::broadcast(shaped.iter().map(|gather| &gather.axes[..]), needs)?,
    };
    if !is_used {
        // These were not checked, and a rewrite may apply one of them without the others.
        let empty = Positions::of(block.clone(), Requirements::default())?;
        let positions = gathers.iter_mut().flat_map(|gather| &mut gather.positions);
        positions.filter(|index| index.rank() > 0).for_each(|index| *index = empty.clone());
    }
    Ok((gathers, block))
}

/// Some elements of a tensor, about to be updated. See [`Tensor::at`].
pub struct At<'a> {
    target: &'a Tensor,
    key: &'a [Index],
}

impl At<'_> {
    /// The tensor with `values` at these elements. Where an index repeats, the last value wins.
    #[track_caller]
    pub fn set(&self, values: impl Into<Operand>) -> Result<Tensor> {
        operation("set", || self.update(Update::Set, values.into()))
    }

    /// The tensor with `values` added at these elements, once for each time that an index occurs.
    #[track_caller]
    pub fn add(&self, values: impl Into<Operand>) -> Result<Tensor> {
        operation("add", || {
            let (values, dtype) = (values.into(), self.target.dtype());
            let own = values.dtype();
            if (own.is_float() && !dtype.is_float()) || (own != dtype && dtype == DType::Bool) {
                return Err(Error::dtype(format!(
                    "cannot add {own} into {dtype}; convert with astype"
                )));
            }
            self.update(Update::Add, values)
        })
    }

    fn update(&self, update: Update, values: Operand) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let selection = resolve(self.target.axes(), self.key, &mut needs)?;
        let mut values = values.to_dtype(self.target.dtype())?;
        // One value under a mask is a choice, which needs no count of the mask.
        if let ([Index::Array(mask)], 0) = (self.key, values.rank())
            && mask.dtype() == DType::Bool
        {
            let (old, spare) = (self.target.by_position(), mask.rank()..self.target.rank());
            let mask = mask
                .by_position()
                .arrange((0..mask.rank()).map(Some).chain(spare.map(|_| None)))?;
            let new = if update == Update::Add {
                old.add(values.by_position())?
            } else {
                values.by_position()
            };
            let chosen = super::where_(mask, new, &old)?.with_axes(old.ty().axes.clone(), needs)?;
            return Ok(chosen.with_by_name(self.target.is_by_name()));
        }
        if self.target.is_by_name() {
            values = values.by_name();
        }
        let extra = values.rank().saturating_sub(selection.axes.len());
        if extra > 0 && values.axes()[..extra].iter().all(Axis::is_unit) {
            values = values.arrange((extra..values.rank()).map(Some))?;
        }
        Scatter::apply(update, self.target, selection, &values, needs)
    }
}

impl Tensor {
    /// NumPy's `x[key]`. The [`index!`](crate::index) macro writes a key.
    #[track_caller]
    pub fn index(&self, key: &[Index]) -> Result<Tensor> {
        operation("index", || {
            let mut needs = Requirements::default();
            resolve(self.axes(), key, &mut needs)?.apply_requiring(self, needs)
        })
    }

    /// The elements `x[key]`, to [set](At::set) or [add](At::add) to in a copy.
    pub fn at<'a>(&'a self, key: &'a [Index]) -> At<'a> {
        At { target: self, key }
    }
}
