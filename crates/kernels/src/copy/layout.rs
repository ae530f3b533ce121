//! The axes of a copy, and walks over them. Everything here counts bytes.

use std::ops::Range;

use smallvec::SmallVec;

use crate::element::step;

/// The bytes that sit easily in the first cache, and that are fetched ahead of their use.
const REACH: usize = 16 << 10;

/// One axis, with its strides in the source and in the output.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) from: isize,
    pub(super) to: usize,
}

pub(super) type Axes = SmallVec<[Axis; 8]>;

/// A view with no unit axes, no two axes that could be one, and the widest element possible.
pub(super) struct Layout {
    pub(super) width: usize,
    /// Outermost in the output first.
    pub(super) axes: Axes,
}

impl Layout {
    #[inline]
    pub(super) fn new(width: usize, shape: &[usize], strides: &[isize]) -> Layout {
        let mut layout = Layout { width, axes: Axes::new() };
        let mut to = width;
        for (&len, &stride) in shape.iter().zip(strides).rev().filter(|(len, _)| **len != 1) {
            let from = stride * width as isize;
            match layout.axes.last_mut() {
                None if from == to as isize => layout.width *= len,
                Some(inner) if from == inner.from * inner.len as isize => inner.len *= len,
                _ => layout.axes.push(Axis { len, from, to }),
            }
            to *= len;
        }
        layout.axes.reverse();
        layout
    }

    /// How far on in the source are the bytes that are wanted some kilobytes of output later.
    /// Processors prefetch a few long runs by themselves, but not many short ones.
    pub(super) fn lookahead(&self) -> isize {
        let steps = |axis: &Axis| REACH.div_ceil(axis.to);
        let long = self.axes.iter().rev().find(|axis| axis.len >= 8 * steps(axis));
        long.map_or(0, |axis| axis.from * steps(axis) as isize)
    }

    /// The first `len` slices along the outermost axis.
    pub(super) fn with_outer_len(&self, len: usize) -> Layout {
        let mut axes = self.axes.clone();
        axes[0].len = len;
        axes.retain(|axis| axis.len != 1);
        Layout { width: self.width, axes }
    }
}

/// Calls `visit(from, to)` at each index of `axes`, in C order.
pub(super) fn walk(axes: &[Axis], from: usize, to: usize, visit: &mut dyn FnMut(usize, usize)) {
    match axes {
        [] => visit(from, to),
        [axis, inner @ ..] => (0..axis.len).for_each(|i| {
            let (from, to) = (step(from, i, axis.from), to + i * axis.to);
            if inner.is_empty() { visit(from, to) } else { walk(inner, from, to, visit) }
        }),
    }
}

/// The same stretch of many lines. A line runs along the innermost axis of the output.
pub(super) struct Sheet {
    from: usize,
    to: usize,
    /// The two axes from line to line.
    across: [Axis; 2],
    pub(super) line: Axis,
    pub(super) stretch: Range<usize>,
}

impl Sheet {
    /// Calls `visit(from, to)` with the start of each line.
    #[inline(always)]
    pub(super) fn lines(&self, mut visit: impl FnMut(usize, usize)) {
        let [outer, inner] = self.across;
        for i in 0..outer.len {
            let (from, to) = (step(self.from, i, outer.from), self.to + i * outer.to);
            for j in 0..inner.len {
                visit(step(from, j, inner.from), to + j * inner.to);
            }
        }
    }
}

/// Covers `axes` with sheets. If an outer axis reuses the cache lines that a line reads, sheets
/// go across that one, in stretches whose source stays in the first cache. A stretch is a multiple
/// of `grain`, and those of a line come in order.
#[inline]
pub(super) fn sheets(axes: &[Axis], start: usize, grain: usize, visit: &mut dyn FnMut(Sheet)) {
    const UNIT: Axis = Axis { len: 1, from: 0, to: 0 };
    let (&line, outer) = axes.split_last().expect("a contiguous view needs no walk");
    let pitch = line.from.unsigned_abs();
    let reuses = |axis: &Axis| axis.from != 0 && axis.from.unsigned_abs() < pitch.min(256);
    let nearest = (0..outer.len()).filter(|&i| reuses(&outer[i]));
    let nearest = nearest.min_by_key(|&i| outer[i].from.unsigned_abs());
    let mut outer = Axes::from_slice(outer);
    let (inner, stretch) = match nearest {
        Some(i) if line.len <= 64 => (outer.remove(i), line.len),
        Some(i) => (outer.remove(i), (REACH / pitch).max(64).next_multiple_of(grain)),
        None => (outer.pop().unwrap_or(UNIT), line.len),
    };
    let across = [if stretch < line.len { UNIT } else { outer.pop().unwrap_or(UNIT) }, inner];
    walk(&outer, start, 0, &mut |from, to| {
        let mut first = 0;
        while first < line.len {
            visit(Sheet { from, to, across, line, stretch: first..line.len.min(first + stretch) });
            first += stretch;
        }
    });
}
