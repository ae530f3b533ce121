//! Single passes along rows: running reductions, and searches for true elements.

use dimwise_scalar::{DType, Reduction};
use fearless_simd::prelude::*;

use crate::element::{Element, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::reduce::{Fold, folding};
use crate::simd::{register_bytes, true_lanes};
use crate::{Level, Reducer};

/// Writes the running `reduction` along the middle axis of a C-contiguous array.
pub fn cumulate(
    level: Level,
    reduction: Reduction,
    dtype: DType,
    [outer, len, inner]: [usize; 3],
    src: &[u8],
    out: &mut [u8],
) {
    if outer == 0 || len == 0 || inner == 0 {
        return;
    }
    let row = inner * dtype.bytes();
    let slabs = src[..outer * len * row].chunks(len * row).zip(out.chunks_mut(len * row));
    if inner < 16 {
        return folding!(reduction, dtype, F, T => for (src, out) in slabs {
            cumulate_columns::<T, F>(inner, cast(src), cast_mut(out));
        });
    }
    let reducer = Reducer::new(level, reduction, dtype);
    for (src, out) in slabs {
        out[..row].copy_from_slice(&src[..row]);
        for start in (row..len * row).step_by(row) {
            out.copy_within(start - row..start, start);
            reducer.accumulate(&mut out[start..][..row], &src[start..][..row]);
        }
    }
}

#[inline]
fn cumulate_columns<T: Element, F: Fold<T>>(inner: usize, src: &[T], out: &mut [T]) {
    let out = &mut out[..src.len()];
    if inner == 1 {
        let mut acc = src[0];
        out[0] = acc;
        for (out, &x) in out[1..].iter_mut().zip(&src[1..]) {
            acc = F::one(acc, x);
            *out = acc;
        }
    } else {
        for i in 0..src.len() {
            out[i] = if i < inner { src[i] } else { F::one(out[i - inner], src[i]) };
        }
    }
}

/// Writes the positions of the nonzero bytes of `mask`. `out` has room for exactly those.
pub fn nonzero(level: Level, mask: &[u8], out: &mut [i64]) {
    let found = dispatch!(level, simd => positions(simd, mask, out));
    assert_eq!(found, out.len(), "the mask has another count of true elements");
}

/// For each byte, the positions of its set bits.
static SET_BITS: [[u8; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut rest, mut count) = (byte, 0);
        while rest != 0 {
            table[byte][count] = rest.trailing_zeros() as u8;
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        byte += 1;
    }
    table
};

#[inline(always)]
fn positions<S: Simd>(simd: S, mask: &[u8], out: &mut [i64]) -> usize {
    let lanes = register_bytes::<S>();
    let mut found = 0;
    for (index, chunk) in mask.chunks(lanes).enumerate() {
        let mut bits = true_lanes(simd, chunk);
        let start = (index * lanes) as i64;
        if bits != 0 && found + lanes <= out.len() {
            // Eight positions are written for each eight bytes; later ones overwrite the surplus.
            for (group, &byte) in bits.to_le_bytes()[..lanes / 8].iter().enumerate() {
                let set = SET_BITS[usize::from(byte)];
                for (out, bit) in out[found..found + 8].iter_mut().zip(set) {
                    *out = start + 8 * group as i64 + i64::from(bit);
                }
                found += byte.count_ones() as usize;
            }
            continue;
        }
        while bits != 0 {
            out[found] = start + i64::from(bits.trailing_zeros());
            (bits, found) = (bits & (bits - 1), found + 1);
        }
    }
    found
}
