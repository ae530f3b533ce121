//! Gathers and scatters, of single elements or of whole rows.

use std::ops::Range;

use bytemuck::Pod;
use dimwise_scalar::DType;

use crate::element::{Element, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::mover::load_each;
use crate::simd::{prefetch_near, read_ahead};
use crate::{Fault, Level};

/// The elements in one turn of a loop, which so spends little on counting.
const GROUP: usize = 8;
/// The rows of an array with more bytes than this are asked for, so many rows ahead.
const UNCACHED: usize = 1 << 20;
const ROWS_AHEAD: usize = 32;
/// The most offsets that are asked for ahead.
const MAX_AHEAD: usize = 1024;

/// The rows of an array that the rows of a tile come from or go to.
#[derive(Clone, Copy)]
pub struct Picks<'a> {
    /// Each row starts at `origin` plus `scale` times its offset.
    offsets: &'a [i64],
    origin: usize,
    scale: i64,
    columns: usize,
    /// The distance between the elements of a row.
    gap: usize,
}

/// Evaluates `$body` for the level, with `$merge` naming the quickest way to combine one row into
/// another, for `$all` whose rows have no gaps. `$picks` are those, with as much constant as can be.
macro_rules! merging {
    ($level:expr, $all:expr, $picks:ident, $merge:ident => $body:expr) => {
        merging!(@pieces $level, $all, $picks, $merge => $body; 2 3, 4 7, 8 15)
    };
    (@pieces $level:expr, $all:expr, $picks:ident, $merge:ident => $body:expr; $($n:literal $most:literal),*) => {
        dispatch!($level, _ => match $all.columns {
            $($n => {
                let ($picks, $merge) = ($all.of_rows($n, 1), merge_ends::<T, $n, _>);
                $body
            }
            columns @ ..=$most => {
                let ($picks, $merge) = ($all.of_rows(columns, 1), merge_ends::<T, $n, _>);
                $body
            })*
            columns => {
                let ($picks, $merge) = ($all.of_rows(columns, 1), merge_long::<T, _>);
                $body
            }
        })
    };
}

impl<'a> Picks<'a> {
    /// The single elements at `offsets`.
    #[inline]
    pub fn at(offsets: &'a [i64]) -> Self {
        Picks::scaled(0, offsets, 1)
    }

    /// The single elements at `origin` plus `scale` times each of `offsets`. None lies before `origin`.
    #[inline]
    pub fn scaled(origin: usize, offsets: &'a [i64], scale: i64) -> Self {
        Picks { offsets, origin, scale, columns: 1, gap: 1 }
    }

    /// The rows that start at these elements, and have `columns` elements `gap` apart. Neither is zero.
    #[inline]
    pub fn of_rows(self, columns: usize, gap: usize) -> Self {
        Picks { columns, gap, ..self }
    }

    /// The offsets as they were given.
    #[inline]
    pub fn offsets(self) -> &'a [i64] {
        self.offsets
    }

    /// Fills `tile` from `src`. Both have elements of `width` bytes.
    ///
    /// # Errors
    /// At the first row outside `src`.
    pub fn gather(
        self,
        level: Level,
        width: usize,
        src: &[u8],
        tile: &mut [u8],
    ) -> Result<(), Fault> {
        typed!(width width, T => {
            let (src, tile) = (cast::<T>(src).get(self.origin..).unwrap_or_default(), cast_mut::<T>(tile));
            let is_done = match self.columns {
                1 if self.scale == 1 => gather_elements(src, self.offsets, position, tile),
                1 => gather_elements(src, self.offsets, move |offset| self.start(offset), tile),
                columns if self.gap > 1 => {
                    let copy = |from: &[T], to: &mut [T]| load_each(from, (0, self.gap as isize), to);
                    // A row of one whole turn of that loop needs no loop.
                    match columns {
                        GROUP => self.of_rows(GROUP, self.gap).gather_rows(src, tile, copy),
                        _ => self.gather_rows(src, tile, copy),
                    }
                }
                _ => merging!(level, self, picks, merge => {
                    picks.gather_rows(src, tile, #[inline(always)] |from, to| merge(from, to, |_, new| new))
                }),
            };
            is_done.ok_or_else(|| self.fault(src.len()))
        })
    }

    /// Writes `tile` to `dst`. The last write to a place wins.
    ///
    /// # Errors
    /// At the first row outside `dst`.
    pub fn scatter(
        self,
        level: Level,
        width: usize,
        tile: &[u8],
        dst: &mut [u8],
    ) -> Result<(), Fault> {
        typed!(width width, T => self.update::<T>(level, tile, dst, |_, new| new))
    }

    /// Adds `tile`, in order, to `dst`.
    ///
    /// # Errors
    /// At the first row outside `dst`.
    pub fn scatter_add(
        self,
        level: Level,
        dtype: DType,
        tile: &[u8],
        dst: &mut [u8],
    ) -> Result<(), Fault> {
        match dtype {
            DType::Bool => self.update::<u8>(level, tile, dst, |a, b| a | b),
            _ => typed!(wrapping dtype, T => self.update::<T>(level, tile, dst, T::plus)),
        }
    }

    fn update<T: Pod>(
        self,
        level: Level,
        tile: &[u8],
        dst: &mut [u8],
        combine: impl Fn(T, T) -> T + Copy,
    ) -> Result<(), Fault> {
        let (tile, dst) =
            (cast::<T>(tile), cast_mut::<T>(dst).get_mut(self.origin..).unwrap_or_default());
        let is_done = match self.columns {
            1 if self.scale == 1 => update_elements(tile, self.offsets, position, dst, combine),
            1 => {
                update_elements(tile, self.offsets, move |offset| self.start(offset), dst, combine)
            }
            _ if self.gap > 1 => self.update_rows(tile, dst, |from, to| {
                for (at, &x) in from.iter().enumerate() {
                    to[at * self.gap] = combine(to[at * self.gap], x);
                }
            }),
            _ => merging!(level, self, picks, merge => {
                picks.update_rows(tile, dst, #[inline(always)] |from, to| merge(from, to, combine))
            }),
        };
        is_done.ok_or_else(|| self.fault(dst.len()))
    }

    #[inline(always)]
    fn gather_rows<T: Pod>(
        self,
        src: &[T],
        tile: &mut [T],
        copy: impl Fn(&[T], &mut [T]),
    ) -> Option<()> {
        let later = self.rows_ahead(src);
        let (first, last) = tile.split_at_mut(later.len() * self.columns);
        for ((row, &offset), &later) in
            first.chunks_exact_mut(self.columns).zip(self.offsets).zip(later)
        {
            self.fetch(later, src);
            copy(&src[self.span(offset, src)?], row);
        }
        for (row, &offset) in last.chunks_exact_mut(self.columns).zip(&self.offsets[later.len()..])
        {
            copy(&src[self.span(offset, src)?], row);
        }
        Some(())
    }

    #[inline(always)]
    fn update_rows<T: Pod>(
        self,
        tile: &[T],
        dst: &mut [T],
        merge: impl Fn(&[T], &mut [T]),
    ) -> Option<()> {
        let later = self.rows_ahead(dst);
        for (at, (row, &offset)) in tile.chunks_exact(self.columns).zip(self.offsets).enumerate() {
            later.get(at).inspect(|&&later| self.fetch(later, dst));
            let span = self.span(offset, dst)?;
            merge(row, &mut dst[span]);
        }
        Some(())
    }

    /// In a large array, asks for the first rows, so that the waits for them overlap. Gives the offsets
    /// that are still to be asked for.
    #[inline(always)]
    fn rows_ahead<T>(self, array: &[T]) -> &'a [i64] {
        let wanted = if size_of_val(array) > UNCACHED { self.offsets } else { &[] };
        let (first, later) = wanted.split_at(wanted.len().min(ROWS_AHEAD));
        for &offset in first {
            self.fetch(offset, array);
        }
        later
    }

    #[inline(always)]
    fn fetch<T>(self, offset: i64, array: &[T]) {
        for at in [0, self.reach() / 2, self.reach() - 1] {
            prefetch_near(array, self.start(offset).wrapping_add(at));
        }
    }

    /// The part of `array` that a row spans, if it is inside.
    #[inline(always)]
    fn span<T>(self, offset: i64, array: &[T]) -> Option<Range<usize>> {
        let start = self.start(offset);
        (start <= array.len().checked_sub(self.reach())?).then(|| start..start + self.reach())
    }

    #[inline(always)]
    fn start(self, offset: i64) -> usize {
        position(offset.wrapping_mul(self.scale))
    }

    #[inline(always)]
    fn reach(self) -> usize {
        (self.columns - 1) * self.gap + 1
    }

    #[cold]
    fn fault(self, len: usize) -> Fault {
        let is_outside = |&offset: &i64| self.start(offset).saturating_add(self.reach()) > len;
        Fault { lane: self.offsets.iter().position(is_outside).unwrap_or(0) * self.columns }
    }
}

/// Whether every one of `indices` is from 0 to `length - 1`.
pub fn are_in_range(level: Level, indices: &[i64], length: i64) -> bool {
    dispatch!(level, _ => {
        let mut signs = 0;
        for &index in indices {
            signs |= index | !index.wrapping_sub(length);
        }
        signs >= 0
    })
}

/// Asks for the offsets of the next tile, which are checked before it begins.
#[inline(always)]
fn ask_for_next_tile(offsets: &[i64; GROUP], tile: usize) {
    prefetch_near(offsets, tile.min(MAX_AHEAD));
}

/// An offset as an index. A negative one is beyond any buffer.
#[inline(always)]
fn position(offset: i64) -> usize {
    usize::try_from(offset as u64).unwrap_or(usize::MAX)
}

fn gather_elements<T: Pod>(
    src: &[T],
    offsets: &[i64],
    position: impl Fn(i64) -> usize,
    tile: &mut [T],
) -> Option<()> {
    let gather = |offsets: &[i64], tile: &mut [T]| {
        for (out, &offset) in tile.iter_mut().zip(offsets) {
            *out = *src.get(position(offset))?;
        }
        Some(())
    };
    let len = tile.len();
    let (offsets, last_offsets) = offsets[..len].as_chunks::<GROUP>();
    let (groups, last) = tile.as_chunks_mut::<GROUP>();
    for (at, (offsets, group)) in offsets.iter().zip(groups).enumerate() {
        ask_for_next_tile(offsets, len);
        // Where each tile picks from a row of its own, the next row is wanted next.
        if size_of_val(src) > UNCACHED {
            read_ahead(src, position((GROUP * at) as i64));
            read_ahead(src, position((GROUP * at + GROUP / 2) as i64));
        }
        gather(offsets, group)?;
    }
    gather(last_offsets, last)
}

fn update_elements<T: Pod>(
    tile: &[T],
    offsets: &[i64],
    position: impl Fn(i64) -> usize,
    dst: &mut [T],
    combine: impl Fn(T, T) -> T,
) -> Option<()> {
    let mut update = |offsets: &[i64], tile: &[T]| {
        for (&x, &offset) in tile.iter().zip(offsets) {
            let place = dst.get_mut(position(offset))?;
            *place = combine(*place, x);
        }
        Some(())
    };
    let (offsets, last_offsets) = offsets[..tile.len()].as_chunks::<GROUP>();
    let (groups, last) = tile.as_chunks::<GROUP>();
    for (offsets, group) in offsets.iter().zip(groups) {
        read_ahead(group, 0);
        ask_for_next_tile(offsets, tile.len());
        update(offsets, group)?;
    }
    update(last_offsets, last)
}

/// Combines a row of `N` to `2 * N` elements into another, as two pieces that may overlap.
#[inline(always)]
fn merge_ends<T: Pod, const N: usize, F: Fn(T, T) -> T + Copy>(
    from: &[T],
    to: &mut [T],
    combine: F,
) {
    let last = from.len() - N;
    let first = merged::<T, N>(from, to, combine);
    if last > 0 {
        let second = merged::<T, N>(&from[last..], &to[last..], combine);
        to[last..][..N].copy_from_slice(&second);
    }
    to[..N].copy_from_slice(&first);
}

/// Combines a row of at least 16 elements into another.
#[inline(always)]
fn merge_long<T: Pod, F: Fn(T, T) -> T + Copy>(mut from: &[T], mut to: &mut [T], combine: F) {
    while from.len() > 32 {
        merge_ends::<T, 16, F>(&from[..16], to, combine);
        (from, to) = (&from[16..], &mut to[16..]);
    }
    merge_ends::<T, 16, F>(from, to, combine);
}

#[inline(always)]
fn merged<T: Pod, const N: usize>(from: &[T], to: &[T], combine: impl Fn(T, T) -> T) -> [T; N] {
    let (from, to, mut merged) = (&from[..N], &to[..N], [T::zeroed(); N]);
    for i in 0..N {
        merged[i] = combine(to[i], from[i]);
    }
    merged
}
