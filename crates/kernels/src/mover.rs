//! Moving elements between tiles and arrays.

use bytemuck::cast_slice;
use fearless_simd::prelude::*;

use crate::Level;
use crate::copy::shuffle::{load_strided, store_strided};
use crate::element::{Element, cast, cast_mut, step, typed};
use crate::level::dispatch;
use crate::simd::{LINE, load_even, read_stream, store};

/// Loads and stores of elements of one width.
#[derive(Clone, Copy, Debug)]
pub struct Mover {
    level: Level,
    width: usize,
}

#[allow(unsafe_code)]
impl Mover {
    /// A mover of elements of `width` bytes: 1, 2, 4 or 8.
    pub fn new(level: Level, width: usize) -> Mover {
        assert!(matches!(width, 1 | 2 | 4 | 8), "no mover for elements of {width} bytes");
        Mover { level, width }
    }

    /// Fills `out` with the first element of `element`, which need not be aligned.
    pub fn fill(&self, element: &[u8], out: &mut [u8]) {
        typed!(width self.width, T => {
            let value: T = bytemuck::pod_read_unaligned(&element[..size_of::<T>()]);
            dispatch!(self.level, _ => for out in cast_mut::<T>(out) {
                *out = value;
            })
        });
    }

    /// Fills `out` with the elements of `src` at `offset`, `offset + stride` and so on.
    pub fn load(&self, src: &[u8], offset: usize, stride: isize, out: &mut [u8]) {
        match stride {
            _ if out.is_empty() => {}
            0 => self.fill(&src[offset * self.width..], out),
            1 => out.copy_from_slice(&src[offset * self.width..][..out.len()]),
            2 => typed!(width self.width, T => dispatch!(self.level, simd => {
                load_alternate::<_, T>(simd, &cast(src)[offset..], cast_mut(out));
            })),
            _ if self.load_by_shuffles((src, offset, stride), out) => {}
            _ => {
                typed!(width self.width, T => load_each::<T>(cast(src), (offset, stride), cast_mut(out)))
            }
        }
    }

    fn load_by_shuffles(&self, line: (&[u8], usize, isize), out: &mut [u8]) -> bool {
        dispatch!(self.level, simd => load_strided(simd, self.width, line, out), else false)
    }

    /// Writes `tile` to the elements of `dst` at `offset`, `offset + stride` and so on.
    pub fn store(&self, tile: &[u8], dst: &mut [u8], offset: usize, stride: isize) {
        match stride {
            _ if tile.is_empty() => {}
            1 => dst[offset * self.width..][..tile.len()].copy_from_slice(tile),
            -1 => {
                let reversed = &mut dst[(offset + 1) * self.width - tile.len()..][..tile.len()];
                self.load(tile, tile.len() / self.width - 1, -1, reversed);
            }
            _ => typed!(width self.width, T => {
                let done = self.store_by_shuffles(tile, &mut dst[offset * self.width..], stride);
                let (tile, dst) = (&cast::<T>(tile)[done..], cast_mut::<T>(dst));
                if !tile.is_empty() {
                    let line = (step(offset, done, stride), stride);
                    for_each_place(line, tile.len(), dst.len(), |lane, place| {
                        // SAFETY: the lane and its place are within bounds.
                        unsafe { *dst.get_unchecked_mut(place) = *tile.get_unchecked(lane) };
                    });
                }
            }),
        }
    }

    fn store_by_shuffles(&self, tile: &[u8], dst: &mut [u8], stride: isize) -> usize {
        let Ok(gap @ 1..) = usize::try_from(stride) else { return 0 };
        dispatch!(self.level, simd => store_strided(simd, self.width, tile, gap, dst), else 0)
    }
}

/// Copies one element at a time, from an offset and a stride.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn load_each<T: Copy>(src: &[T], line: (usize, isize), out: &mut [T]) {
    for_each_place(line, out.len(), src.len(), |lane, place| {
        // SAFETY: the lane and its place are within bounds.
        unsafe { *out.get_unchecked_mut(lane) = *src.get_unchecked(place) };
    });
}

/// Copies the elements at even places of `src`.
#[inline(always)]
fn load_alternate<S: Simd, T: Element>(simd: S, src: &[T], out: &mut [T]) {
    let lanes = T::Register::<S>::LEN;
    let whole = out.len().min(src.len() / 2) / lanes * lanes;
    for (pair, out) in src.chunks_exact(2 * lanes).zip(out[..whole].chunks_exact_mut(lanes)) {
        (0..size_of::<[T::Register<S>; 2]>().div_ceil(LINE))
            .for_each(|line| read_stream::<S, T>(pair, line * lanes));
        load_even::<S, T>(simd, cast_slice(pair)).store_slice(out);
    }
    if whole < out.len() {
        let rest = &src[2 * whole..2 * out.len() - 1];
        store(load_even::<S, T>(simd, cast_slice(rest)), &mut out[whole..]);
    }
}

/// Calls `visit` with each lane below `len` and its place, all of which are checked to be below `end`.
#[inline(always)]
fn for_each_place(
    (offset, stride): (usize, isize),
    len: usize,
    end: usize,
    mut visit: impl FnMut(usize, usize),
) {
    let last = (len as isize - 1).checked_mul(stride).and_then(|by| offset.checked_add_signed(by));
    assert!(last.is_some_and(|last| offset.max(last) < end), "a line leaves its buffer");
    // Eight at a turn spend less on counting.
    for first in (0..len / 8).map(|group| 8 * group) {
        (first..first + 8).for_each(|lane| visit(lane, step(offset, lane, stride)));
    }
    (len / 8 * 8..len).for_each(|lane| visit(lane, step(offset, lane, stride)));
}

/// Fills `out` with `start`, `start + step` and so on, wrapping.
pub fn ramp(level: Level, start: i64, step: i64, out: &mut [i64]) {
    dispatch!(level, simd => write_ramp(simd, start, step, out));
}

#[inline(always)]
fn write_ramp<S: Simd>(simd: S, start: i64, step: i64, out: &mut [i64]) {
    let mut values = S::i64s::from_fn(simd, |lane| start.plus(step.times(lane as i64)));
    let mut registers = out.chunks_exact_mut(S::i64s::LEN);
    for out in &mut registers {
        values.store_slice(out);
        values += step.times(S::i64s::LEN as i64);
    }
    store(values, registers.into_remainder());
}

/// Adds `scale` times each of `terms` to the element beside it in `acc`, wrapping.
pub fn add_scaled(level: Level, acc: &mut [i64], terms: &[i64], scale: i64) {
    let terms = &terms[..acc.len()];
    dispatch!(level, _ => for (acc, &term) in acc.iter_mut().zip(terms) {
        *acc = acc.plus(term.times(scale));
    });
}
