//! Products of a vector with a tall float matrix that is stored in panels.
//!
//! A panel holds [`PANEL`] rows, column after column, and the last is filled up with zeros. Both
//! products then read whole registers in the order of memory. A loop runs them on one tile of rows
//! after another, so each asks for half of the next tile, and the memory is never idle.

use dimwise_scalar::DType;
use fearless_simd::prelude::*;

use super::across::{Lanes, splat};
use crate::Level;
use crate::element::{Float, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::simd::{LINE, load, prefetch, store};

/// The rows in a panel.
pub const PANEL: usize = 64;
/// The most columns.
pub const MAX_PANEL_COLUMNS: usize = 256;

/// Writes the product of each of the first rows of `panels` with `vector`.
pub fn panel_dots(level: Level, dtype: DType, panels: &[u8], vector: &[u8], out: &mut [u8]) {
    typed!(float dtype, T => dispatch!(level, simd => dots::<_, T>(simd, panels, cast(vector), cast_mut(out))));
}

/// Writes the sum of the first rows of `panels`, each times its weight.
pub fn panel_sums(level: Level, dtype: DType, panels: &[u8], weights: &[u8], out: &mut [u8]) {
    typed!(float dtype, T => dispatch!(level, simd => sums::<_, T>(simd, panels, cast(weights), cast_mut(out))));
}

/// Calls `visit` with each column's number and its elements in the `rows` rows from `first` on. They
/// lie in one panel of a tile of `tile` rows.
#[inline(always)]
fn for_each_column<T: Float>(
    panels: &[u8],
    [tile, columns, half]: [usize; 3],
    [first, rows]: [usize; 2],
    mut visit: impl FnMut(usize, &[T]),
) {
    let start = first / PANEL * PANEL * columns;
    let mut ahead = ((2 + half) * tile + first) * columns * size_of::<T>() / 2;
    for (at, column) in
        cast::<T>(panels)[start..][..PANEL * columns].chunks_exact(PANEL).enumerate()
    {
        for line in 0..(rows * size_of::<T>() / 2).div_ceil(LINE) {
            prefetch(panels, ahead + line * LINE);
        }
        ahead += rows * size_of::<T>() / 2;
        visit(at, &column[first % PANEL..][..rows]);
    }
}

#[inline(always)]
fn dots<S: Simd, T: Float>(simd: S, panels: &[u8], vector: &[T], out: &mut [T]) {
    let (lanes, tile) = (Lanes::<S, T>::LEN, out.len());
    let count = (PANEL / lanes).min(8);
    for (block, out) in out.chunks_mut(count * lanes).enumerate() {
        let mut sums = [splat::<S, T>(simd, 0.0); 8];
        for_each_column::<T>(
            panels,
            [tile, vector.len(), 0],
            [block * count * lanes, count * lanes],
            #[inline(always)]
            |at, column| {
                let weight = Lanes::<S, T>::splat(simd, vector[at]);
                for i in 0..count {
                    sums[i] = weight.mul_add(
                        Lanes::<S, T>::from_slice(simd, &column[i * lanes..][..lanes]),
                        sums[i],
                    );
                }
            },
        );
        for (i, &sum) in sums[..count].iter().enumerate() {
            let start = out.len().min(i * lanes);
            store(sum, &mut out[start..]);
        }
    }
}

#[inline(always)]
fn sums<S: Simd, T: Float>(simd: S, panels: &[u8], weights: &[T], out: &mut [T]) {
    let (lanes, zero) = (Lanes::<S, T>::LEN, splat::<S, T>(simd, 0.0));
    let (count, mut totals) = ((PANEL / lanes).min(8), [zero; MAX_PANEL_COLUMNS]);
    for (block, own) in weights.chunks(count * lanes).enumerate() {
        let mut held = [zero; 8];
        for (i, held) in held[..count].iter_mut().enumerate() {
            *held = load(simd, &own[own.len().min(i * lanes)..]);
        }
        for_each_column::<T>(
            panels,
            [weights.len(), out.len(), 1],
            [block * count * lanes, count * lanes],
            #[inline(always)]
            |at, column| {
                for i in 0..count {
                    totals[at] = held[i].mul_add(
                        Lanes::<S, T>::from_slice(simd, &column[i * lanes..][..lanes]),
                        totals[at],
                    );
                }
            },
        );
    }
    for (out, total) in out.iter_mut().zip(&totals) {
        *out = total.reduce_sum();
    }
}
