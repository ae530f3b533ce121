//! Gathers and scatters, of single elements or of whole rows.

use std::ops::Range;

use bytemuck::Pod;
use dimwise_scalar::DType;

use crate::element::{Element, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::simd::prefetch;
use crate::{Fault, Level};

/// The elements in one turn of a loop, which so spends little on counting.
const GROUP: usize = 8;
/// How many rows ahead memory is asked for.
const AHEAD: usize = 16;

/// The rows of an array that the rows of a tile come from or go to.
#[derive(Clone, Copy)]
pub struct Picks<'a> {
    /// Where each row starts, counted from `origin`.
    offsets: &'a [i64],
    origin: usize,
    columns: usize,
    /// The distance between the elements of a row.
    gap: usize,
}

/// Evaluates `$body` for the level, with `$merge` naming the quickest way to combine one row into
/// another of `$columns` neighbouring elements.
macro_rules! merging {
    ($level:expr, $columns:expr, $merge:ident => $body:expr) => {
        dispatch!($level, _ => match $columns {
            ..4 => { let $merge = merge_ends::<T, 2, _>; $body }
            4..8 => { let $merge = merge_ends::<T, 4, _>; $body }
            8..16 => { let $merge = merge_ends::<T, 8, _>; $body }
            _ => { let $merge = merge_long::<T, _>; $body }
        })
    };
}

impl<'a> Picks<'a> {
    /// Single elements, at `offsets` from the one at `origin`.
    pub fn elements(origin: usize, offsets: &'a [i64]) -> Self {
        Picks { offsets, origin, columns: 1, gap: 1 }
    }

    /// Rows that start at `offsets`, with `columns` elements `gap` apart. Neither is zero.
    pub fn rows(offsets: &'a [i64], columns: usize, gap: usize) -> Self {
        Picks { offsets, origin: 0, columns, gap }
    }

    /// Where each element or row starts, counted from the origin.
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
                1 => gather_elements(src, self.offsets, tile),
                _ if self.gap > 1 => self.gather_rows(src, tile, |from, to| {
                    to.iter_mut().enumerate().for_each(|(at, to)| *to = from[at * self.gap]);
                }),
                _ => merging!(level, self.columns, merge => {
                    self.gather_rows(src, tile, #[inline(always)] |from, to| merge(from, to, |_, new| new))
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
            1 => update_elements(tile, self.offsets, dst, combine),
            _ if self.gap > 1 => self.update_rows(tile, dst, |from, to| {
                for (at, &x) in from.iter().enumerate() {
                    to[at * self.gap] = combine(to[at * self.gap], x);
                }
            }),
            _ => merging!(level, self.columns, merge => {
                self.update_rows(tile, dst, #[inline(always)] |from, to| merge(from, to, combine))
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
        for (at, row) in tile.chunks_exact_mut(self.columns).enumerate() {
            copy(src.get(self.span(at, src))?, row);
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
        for (at, row) in tile.chunks_exact(self.columns).enumerate() {
            merge(row, dst.get_mut(self.span(at, dst))?);
        }
        Some(())
    }

    /// The part of `array` that a row spans. It also asks for the memory of a later one.
    #[inline(always)]
    fn span<T: Pod>(self, row: usize, array: &[T]) -> Range<usize> {
        if let Some(&later) = self.offsets.get(row + AHEAD) {
            prefetch(bytemuck::cast_slice(array), position(later).wrapping_mul(size_of::<T>()));
        }
        let start = position(self.offsets[row]);
        start..start.wrapping_add(self.reach())
    }

    #[inline(always)]
    fn reach(self) -> usize {
        (self.columns - 1) * self.gap + 1
    }

    #[cold]
    fn fault(self, len: usize) -> Fault {
        let is_outside = |&offset: &i64| position(offset).saturating_add(self.reach()) > len;
        Fault { lane: self.offsets.iter().position(is_outside).unwrap_or(0) * self.columns }
    }
}

/// An offset as an index. A negative one is beyond any buffer.
#[inline(always)]
fn position(offset: i64) -> usize {
    usize::try_from(offset as u64).unwrap_or(usize::MAX)
}

fn gather_elements<T: Pod>(src: &[T], offsets: &[i64], tile: &mut [T]) -> Option<()> {
    let gather = |offsets: &[i64], tile: &mut [T]| {
        for (out, &offset) in tile.iter_mut().zip(offsets) {
            *out = *src.get(position(offset))?;
        }
        Some(())
    };
    let (offsets, last_offsets) = offsets[..tile.len()].as_chunks::<GROUP>();
    let (groups, last) = tile.as_chunks_mut::<GROUP>();
    offsets.iter().zip(groups).try_for_each(|(offsets, group)| gather(offsets, group))?;
    gather(last_offsets, last)
}

fn update_elements<T: Pod>(
    tile: &[T],
    offsets: &[i64],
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
    offsets.iter().zip(groups).try_for_each(|(offsets, group)| update(offsets, group))?;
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
