//! Where the elements of a value are, once all sizes are known.

use dimwise_graph::{
    Array, ArrayView, Bindings, Buffer, Error, IndexMap, Lengths, Result, Strides, Variable,
    contiguous_strides,
};
use dimwise_kernels::{Level, Strided, copy_strided};
use smallvec::{SmallVec, smallvec};

use crate::threads::with_threads;

/// A strided view of one region of memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    /// `None` for positions, where each element's value is its own offset.
    pub region: Option<usize>,
    pub width: usize,
    pub offset: isize,
    pub shape: Lengths,
    pub strides: Strides,
}

/// How far each index tensor of a selection moves the offset.
pub(crate) type IndexStrides = SmallVec<[i64; 2]>;

impl Place {
    pub fn contiguous(region: Option<usize>, width: usize, shape: Lengths) -> Place {
        Place { region, width, offset: 0, strides: contiguous_strides(&shape), shape }
    }

    /// The layout of a view, in a region whose number is still to be filled in.
    pub fn of(view: &ArrayView) -> Place {
        let offset = if view.shape.contains(&0) { 0 } else { view.offset as isize };
        let (shape, strides) = (view.shape.clone(), view.strides.clone());
        Place { region: Some(0), width: view.dtype.bytes(), offset, shape, strides }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &length| count.saturating_mul(length))
    }

    pub fn is_contiguous(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        let follows = |inner: usize, (&length, &stride): (&usize, &isize)| {
            (length == 1 || stride as usize == inner).then(|| inner.saturating_mul(length))
        };
        axes.try_fold(1, follows).is_some() || self.count() == 0
    }

    /// What `map` selects from this place, with the given shape.
    ///
    /// The arithmetic wraps: a step may be of any size where it is never taken.
    pub fn select(
        &self,
        map: &IndexMap,
        shape: Lengths,
        indices: usize,
        bindings: &Bindings,
    ) -> Result<(Place, IndexStrides)> {
        let mut view = Place { strides: smallvec![0; shape.len()], shape, ..self.clone() };
        let mut index_strides: IndexStrides = smallvec![0; indices];
        if view.count() == 0 {
            return Ok((Place { offset: 0, ..view }, index_strides));
        }
        // Machine code reads views unchecked, and one from a file may claim anything.
        let length = |shape: &Lengths, at: usize| i64::try_from(shape[at]).ok();
        let (own, taken) = (|at| length(&self.shape, at), |at| length(&view.shape, at));
        map.check_range(own, taken, |size| bindings.get(size))?;
        for (coordinate, &stride) in map.coordinates.iter().zip(&self.strides) {
            let scaled =
                |size| Ok::<_, Error>((bindings.eval(size)? as isize).wrapping_mul(stride));
            view.offset = view.offset.wrapping_add(scaled(&coordinate.start)?);
            for (variable, step) in &coordinate.steps {
                match *variable {
                    Variable::Axis(axis) if view.shape[axis] == 1 => {}
                    Variable::Axis(axis) => {
                        view.strides[axis] = view.strides[axis].wrapping_add(scaled(step)?)
                    }
                    Variable::Index(at) => {
                        index_strides[at] = index_strides[at].wrapping_add(scaled(step)? as i64)
                    }
                }
            }
        }
        Ok((view, index_strides))
    }

    /// The same elements under another shape, if that needs no copy.
    pub fn reshaped(&self, shape: &Lengths) -> Option<Place> {
        let strides = reshaped_strides(&self.shape, &self.strides, shape)?;
        let offset = if shape.contains(&0) { 0 } else { self.offset };
        Some(Place { offset, shape: shape.clone(), strides, ..*self })
    }

    /// The strides for a loop of this rank, with zero wherever this place is broadcast.
    pub fn strides_in(&self, rank: usize) -> Strides {
        let mut strides: Strides = smallvec![0; rank];
        for ((stride, &own), &length) in
            strides.iter_mut().rev().zip(self.strides.iter().rev()).zip(self.shape.iter().rev())
        {
            *stride = if length == 1 { 0 } else { own };
        }
        strides
    }
}

/// The strides of the same elements under `shape`, if that needs no copy.
pub(crate) fn reshaped_strides(
    lengths: &[usize],
    strides: &[isize],
    shape: &[usize],
) -> Option<Strides> {
    let mut result: Strides = smallvec![0; shape.len()];
    if shape.contains(&0) {
        return Some(result);
    }
    // From the inside out, each new axis takes its length from a run of evenly spaced elements.
    let mut old = lengths.iter().zip(strides).rev().filter(|(length, _)| **length > 1);
    let (mut run, mut step) = (1, 0);
    for (&length, stride) in shape.iter().zip(&mut result).rev() {
        while run % length != 0 {
            let (&more, &spacing) = old.next()?;
            if run == 1 {
                step = spacing;
            } else if spacing != step * run as isize {
                return None;
            }
            run *= more;
        }
        *stride = step;
        (run, step) = (run / length, step * length as isize);
    }
    Some(result)
}

/// Calls `visit` with the offset of each operand at every position of `shape`, in row-major order.
pub(crate) fn for_each_offset<const N: usize>(
    shape: &[usize],
    strides: [&[isize]; N],
    mut offsets: [isize; N],
    mut visit: impl FnMut([isize; N]),
) {
    if shape.contains(&0) {
        return;
    }
    let mut counters: Lengths = smallvec![0; shape.len()];
    loop {
        visit(offsets);
        let Some(axis) = (0..shape.len()).rfind(|&axis| counters[axis] + 1 < shape[axis]) else {
            return;
        };
        for (offset, strides) in offsets.iter_mut().zip(strides) {
            let back: isize = (axis + 1..shape.len())
                .map(|inner| strides[inner] * counters[inner] as isize)
                .sum();
            *offset += strides[axis] - back;
        }
        counters[axis] += 1;
        counters[axis + 1..].fill(0);
    }
}

/// Whether a view's bytes start and end where elements do.
#[inline]
pub(crate) fn is_aligned(view: &ArrayView) -> bool {
    (view.bytes.as_ptr().addr() | view.bytes.len()) & (view.dtype.bytes() - 1) == 0
}

/// Fails if a view reaches outside its bytes, or they are not aligned.
pub(crate) fn check_view(view: &ArrayView) -> Result<()> {
    let width = view.dtype.bytes();
    if Array::bytes_needed(view.dtype, &view.shape)? == 0 && view.strides.len() == view.shape.len()
    {
        return Ok(());
    }
    let spans = view
        .shape
        .iter()
        .zip(&view.strides)
        .map(|(&length, &stride)| (length as i128 - 1) * stride as i128);
    let low = view.offset as i128 + spans.clone().map(|span| span.min(0)).sum::<i128>();
    let high = view.offset as i128 + spans.map(|span| span.max(0)).sum::<i128>();
    let is_inside = view.strides.len() == view.shape.len()
        && low >= 0
        && high < (view.bytes.len() / width) as i128;
    if is_inside && is_aligned(view) {
        return Ok(());
    }
    Err(Error::value("an array view reaches outside its memory, or is not aligned for its dtype"))
}

/// Copies strided elements into `out` in row-major order, on several threads if there are many.
pub(crate) fn copy_elements(
    level: Level,
    width: usize,
    shape: &[usize],
    source: Strided,
    out: &mut [u8],
) {
    if !out.is_empty() {
        with_threads(out.len() / 4, |parallel| {
            copy_strided(level, width, shape, source, out, parallel)
        });
    }
}

/// A contiguous copy of a view.
pub fn copy_view(view: &ArrayView) -> Result<Array> {
    check_view(view)?;
    let mut buffer = Buffer::new(Array::bytes_needed(view.dtype, &view.shape)?)?;
    let source = Strided { bytes: view.bytes, offset: view.offset, strides: &view.strides };
    copy_elements(Level::best(), view.dtype.bytes(), &view.shape, source, &mut buffer);
    Array::from_buffer(view.dtype, &view.shape, buffer)
}
