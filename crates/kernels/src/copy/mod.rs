//! Copying any strided view into a contiguous buffer.

use crate::Level;
use crate::element::step;

/// A view of an array. Its offset and strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    /// The memory that holds every element of the view.
    pub bytes: &'a [u8],
    /// Where the first element is.
    pub offset: usize,
    /// The distance between neighbours along each axis.
    pub strides: &'a [isize],
}

/// Copies `src`, of this `shape` and with elements of `width` bytes, to `out` in C order.
pub fn copy_strided(
    _level: Level,
    width: usize,
    shape: &[usize],
    src: Strided,
    out: &mut [u8],
    _parallel: bool,
) {
    if out.is_empty() {
        return;
    }
    let Some((&len, shape)) = shape.split_first() else {
        return out.copy_from_slice(&src.bytes[src.offset * width..][..width]);
    };
    for (i, out) in out.chunks_mut(out.len() / len).enumerate() {
        let offset = step(src.offset, i, src.strides[0]);
        let part = Strided { offset, strides: &src.strides[1..], ..src };
        copy_strided(_level, width, shape, part, out, _parallel);
    }
}
