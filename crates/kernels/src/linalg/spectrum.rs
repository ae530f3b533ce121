//! Eigenvalues of a tridiagonal matrix and singular values of a bidiagonal one, by bisection.
//!
//! The pivots of `A - xI` have as many negative signs as `A` has eigenvalues below `x`. Each lane
//! settles the 64 bits of one eigenvalue by 64 such counts. That is more arithmetic than QR
//! iteration takes, but no step of one lane waits for another's.

use fearless_simd::prelude::*;

use super::across::{Lanes, splat};
use crate::Level;
use crate::level::dispatch;
use crate::simd::store;

type Register<S> = Lanes<S, f64>;

/// The registers in flight, which hide the latency of a division.
const WIDE: usize = 4;
/// Lifts entries of about 1 so that the squares of far smaller ones do not underflow. Their own
/// squares stay below 2^513, the greatest bound that a search tries.
const LIFT: f64 = f64::from_bits((1023 + 220) << 52);

/// Writes the ascending eigenvalues of a symmetric tridiagonal matrix that is scaled to about 1.
/// Each of its rows is the entry before the diagonal, zero for the first, and the one on it.
pub(super) fn eigenvalues(level: Level, rows: impl Iterator<Item = [f64; 2]>, out: &mut [f64]) {
    let rows: Vec<_> = rows.map(|[off, on]| [(off * LIFT).powi(2), on * LIFT]).collect();
    dispatch!(level, simd => bisect::<_, false>(simd, &rows, out));
    out.iter_mut().for_each(|value| *value /= LIFT);
}

/// Writes the descending singular values of a bidiagonal matrix, given as for [`eigenvalues`].
pub(super) fn singular_values(level: Level, rows: impl Iterator<Item = [f64; 2]>, out: &mut [f64]) {
    let rows: Vec<_> = rows.map(|row| row.map(|entry| (entry * LIFT).powi(2))).collect();
    dispatch!(level, simd => bisect::<_, true>(simd, &rows, out));
    out.iter_mut().for_each(|value| *value = value.sqrt() / LIFT);
    out.reverse();
}

/// Finds for each rank the greatest float that has at most so many eigenvalues below it.
#[inline(always)]
fn bisect<S: Simd, const FACTORED: bool>(simd: S, rows: &[[f64; 2]], out: &mut [f64]) {
    let lanes = Register::<S>::LEN;
    for (group, out) in out.chunks_mut(WIDE * lanes).enumerate() {
        let mut ranks = [S::u64s::splat(simd, 0); WIDE];
        for at in 0..WIDE * lanes {
            ranks[at / lanes][at % lanes] = (group * WIDE * lanes + at) as u64;
        }
        let mut keys = [S::u64s::splat(simd, 0); WIDE];
        for bit in (0..64).rev() {
            let mut bounds = [splat::<S, f64>(simd, 0.0); WIDE];
            for i in 0..WIDE {
                bounds[i] = from_key::<S>(keys[i] | (1 << bit));
            }
            let counts = count_below::<S, FACTORED>(simd, rows, bounds);
            for i in 0..WIDE {
                keys[i] = counts[i].simd_le(ranks[i]).select(keys[i] | (1 << bit), keys[i]);
            }
        }
        for (key, out) in keys.into_iter().zip(out.chunks_mut(lanes)) {
            store(from_key::<S>(key), out);
        }
    }
}

/// The float that has this place in the order of all floats.
#[inline(always)]
fn from_key<S: Simd>(key: S::u64s) -> Register<S> {
    SimdFloat::from_bits(key.simd_lt(1 << 63).select(!key, key ^ (1 << 63)))
}

/// How many eigenvalues lie below each bound. If `FACTORED`, they are those of `B Bᵀ`, which is
/// never formed, as that would lose the small ones.
#[inline(always)]
fn count_below<S: Simd, const FACTORED: bool>(
    simd: S,
    rows: &[[f64; 2]],
    bounds: [Register<S>; WIDE],
) -> [S::u64s; WIDE] {
    let (zero, one) = (splat::<S, f64>(simd, 0.0), splat::<S, f64>(simd, 1.0));
    let (mut counts, mut ratios) = ([S::u64s::splat(simd, 0); WIDE], [zero; WIDE]);
    for &[coupling, diagonal] in rows {
        // After a zero pivot a ratio is infinite, which must not reach an uncoupled row.
        if coupling == 0.0 {
            ratios = [zero; WIDE];
        }
        for i in 0..WIDE {
            let pivot = if FACTORED {
                let shift = ratios[i].mul_sub(coupling, bounds[i]);
                let (pivot, ratio) = (shift + diagonal, shift / (shift + diagonal));
                ratios[i] = ratio.simd_eq(ratio).select(ratio, one);
                pivot
            } else {
                let pivot = ratios[i].mul_add(-coupling, -bounds[i] + diagonal);
                ratios[i] = one / pivot;
                pivot
            };
            counts[i] += pivot.to_bits() >> 63;
        }
    }
    counts
}
