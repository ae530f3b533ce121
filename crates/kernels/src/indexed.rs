//! Gathers and scatters, of single elements or of whole rows.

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
    /// Where in the array each row starts.
    pub offsets: &'a [i64],
    /// The neighbouring elements in a row, at least one.
    pub columns: usize,
}

impl Picks<'_> {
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
            let (src, tile) = (cast::<T>(src), cast_mut::<T>(tile));
            let is_done = match self.columns {
                1 => gather_elements(src, self.offsets, tile),
                _ => dispatch!(level, _ => self.gather_rows(src, tile)),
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
        let (tile, dst) = (cast::<T>(tile), cast_mut::<T>(dst));
        let is_done = match self.columns {
            1 => update_elements(tile, self.offsets, dst, combine),
            _ => dispatch!(level, _ => self.update_rows(tile, dst, combine)),
        };
        is_done.ok_or_else(|| self.fault(dst.len()))
    }

    #[inline(always)]
    fn gather_rows<T: Pod>(self, src: &[T], tile: &mut [T]) -> Option<()> {
        for (at, row) in tile.chunks_exact_mut(self.columns).enumerate() {
            self.look_ahead(at, src);
            merge(src.get(position(self.offsets[at])..)?.get(..row.len())?, row, |_, new| new);
        }
        Some(())
    }

    #[inline(always)]
    fn update_rows<T: Pod>(
        self,
        tile: &[T],
        dst: &mut [T],
        combine: impl Fn(T, T) -> T + Copy,
    ) -> Option<()> {
        for (at, row) in tile.chunks_exact(self.columns).enumerate() {
            self.look_ahead(at, dst);
            merge(row, dst.get_mut(position(self.offsets[at])..)?.get_mut(..row.len())?, combine);
        }
        Some(())
    }

    #[inline(always)]
    fn look_ahead<T: Pod>(self, row: usize, array: &[T]) {
        if let Some(&offset) = self.offsets.get(row + AHEAD) {
            prefetch(bytemuck::cast_slice(array), position(offset).wrapping_mul(size_of::<T>()));
        }
    }

    #[cold]
    fn fault(self, len: usize) -> Fault {
        let is_outside = |&offset: &i64| position(offset).saturating_add(self.columns) > len;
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

/// Combines a row into one of its length, in pieces of fixed lengths. Unlike masked stores, those
/// pass their values straight on to the next visit of the row.
#[inline(always)]
fn merge<T: Pod>(from: &[T], to: &mut [T], combine: impl Fn(T, T) -> T + Copy) {
    let mut at = 0;
    while from.len() - at >= 16 {
        merge_piece::<T, 16>(from, to, &mut at, combine);
    }
    merge_piece::<T, 8>(from, to, &mut at, combine);
    if at < from.len() {
        merge_piece::<T, 4>(from, to, &mut at, combine);
        merge_piece::<T, 2>(from, to, &mut at, combine);
        merge_piece::<T, 1>(from, to, &mut at, combine);
    }
}

/// Combines the `N` elements from `at` on and moves past them, if there are so many.
#[inline(always)]
fn merge_piece<T: Pod, const N: usize>(
    from: &[T],
    to: &mut [T],
    at: &mut usize,
    combine: impl Fn(T, T) -> T,
) {
    if let (Some(&from), Some(to)) =
        (from[*at..].first_chunk::<N>(), to[*at..].first_chunk_mut::<N>())
    {
        let mut merged = *to;
        for i in 0..N {
            merged[i] = combine(merged[i], from[i]);
        }
        (*to, *at) = (merged, *at + N);
    }
}
