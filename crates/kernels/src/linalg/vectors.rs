//! Products of a float matrix with a vector, which run at the speed of the memory.
//!
//! Loads may run on past the end of a row. Those lanes are cleared or never stored.

use fearless_simd::prelude::*;

use super::Matrix;
use super::across::{Lanes, MAX_LANES, splat};
use crate::Level;
use crate::element::{Float, step};
use crate::level::dispatch;
use crate::simd::{LINE, load, read_stream, register_at, store};

/// The longest rows for [`by_short_rows`].
pub(super) const SHORT: usize = 48;

/// The most rows and columns for [`by_tiny_dots`].
pub(super) const TINY: usize = 4;

/// Multiplies each `m` by `k` matrix of `a` by its column of `b`, an element at a time. Their rows
/// would leave most of a register empty. Tells whether it did, which the baseline does not.
pub(super) fn by_tiny_dots<T: Float>(
    level: Level,
    [m, k]: [usize; 2],
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) -> bool {
    dispatch!(level, simd => {
        match k {
            2 => tiny_dots::<_, T, 2>(simd, m, a, b, out),
            3 => tiny_dots::<_, T, 3>(simd, m, a, b, out),
            _ => tiny_dots::<_, T, 4>(simd, m, a, b, out),
        }
        true
    }, else false)
}

#[inline(always)]
#[allow(unsafe_code)]
fn tiny_dots<S: Simd, T: Float, const K: usize>(
    _: S,
    m: usize,
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    let batch = out.len() / m;
    let (left, right) =
        (a.checked_elements::<T>([batch, m, K]), b.checked_elements::<T>([batch, K, 1]));
    for (i, out) in out.chunks_exact_mut(m).enumerate() {
        read_stream::<S, T>(left, a.starting_at(i, 0, 0).offset);
        // SAFETY: every element of both batches was checked to be inside.
        let column: [T; K] = std::array::from_fn(|term| unsafe {
            *right.get_unchecked(b.starting_at(i, term, 0).offset)
        });
        for (row, out) in out.iter_mut().enumerate().take(TINY) {
            let mut sum = T::ZERO;
            for (term, &weight) in column.iter().enumerate() {
                // SAFETY: as above.
                sum = unsafe { left.get_unchecked(a.starting_at(i, row, term).offset) }
                    .fused(weight, sum);
            }
            *out = sum;
        }
    }
}

/// Multiplies the row `a` of length `k` by `b`, whose rows are contiguous.
pub(super) fn by_scaled_rows<T: Float>(
    level: Level,
    k: usize,
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    let sum = WeightedSum { k, weights: a.elements(), elements: b.elements(), a, b };
    dispatch!(level, simd => sum.write(simd, out));
}

/// A sum of the `k` rows of `b`, each times its element of `a`.
struct WeightedSum<'a, T> {
    k: usize,
    weights: &'a [T],
    elements: &'a [T],
    a: Matrix<'a>,
    b: Matrix<'a>,
}

impl<T: Float> WeightedSum<'_, T> {
    /// A row's weight, and the elements from its start on.
    #[inline(always)]
    fn term<S: Simd>(&self, simd: S, row: usize) -> (Lanes<S, T>, &[T]) {
        let weight = self.weights[step(self.a.offset, row, self.a.column_stride)];
        (
            SimdBase::splat(simd, weight),
            &self.elements[step(self.b.offset, row, self.b.row_stride)..],
        )
    }

    #[inline(always)]
    fn write<S: Simd>(&self, simd: S, out: &mut [T]) {
        match out.len().div_ceil(Lanes::<S, T>::LEN) {
            1 => self.in_registers::<S, 1>(simd, out),
            2 => self.in_registers::<S, 2>(simd, out),
            3 => self.in_registers::<S, 3>(simd, out),
            _ => {
                let (whole, rest) = out.split_at_mut(out.len() - out.len() % Lanes::<S, T>::LEN);
                let mut tail = splat::<S, T>(simd, 0.0);
                whole.fill(T::ZERO);
                for eight in 0..self.k / 8 {
                    self.add_rows::<S, 8>(simd, 8 * eight, whole, &mut tail);
                }
                for row in self.k - self.k % 8..self.k {
                    self.add_rows::<S, 1>(simd, row, whole, &mut tail);
                }
                store(tail, rest);
            }
        }
    }

    /// For rows `WIDE` registers wide. Four partial sums hide the latency of each.
    #[inline(always)]
    fn in_registers<S: Simd, const WIDE: usize>(&self, simd: S, out: &mut [T]) {
        let mut sums = [[splat::<S, T>(simd, 0.0); WIDE]; 4];
        for four in 0..self.k / 4 {
            for (part, sums) in sums.iter_mut().enumerate() {
                self.add_row(simd, 4 * four + part, sums);
            }
        }
        for row in self.k - self.k % 4..self.k {
            self.add_row(simd, row, &mut sums[0]);
        }
        let [a, b, c, d] = sums;
        for j in 0..WIDE {
            store((a[j] + b[j]) + (c[j] + d[j]), &mut out[j * Lanes::<S, T>::LEN..]);
        }
    }

    #[inline(always)]
    fn add_row<S: Simd, const WIDE: usize>(
        &self,
        simd: S,
        row: usize,
        sums: &mut [Lanes<S, T>; WIDE],
    ) {
        let (weight, row) = self.term(simd, row);
        for (j, sum) in sums.iter_mut().enumerate() {
            *sum =
                weight.mul_add(load::<S, Lanes<S, T>>(simd, &row[j * Lanes::<S, T>::LEN..]), *sum);
        }
    }

    /// Adds `ROWS` rows from `first` on to `whole` registers in memory and to the `tail` after them.
    #[inline(always)]
    fn add_rows<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        first: usize,
        whole: &mut [T],
        tail: &mut Lanes<S, T>,
    ) {
        let (lanes, len) = (Lanes::<S, T>::LEN, whole.len());
        let mut terms = [(*tail, self.elements); ROWS];
        for (i, term) in terms.iter_mut().enumerate() {
            let (weight, row) = self.term(simd, first + i);
            *tail = weight.mul_add(load::<S, Lanes<S, T>>(simd, &row[len..]), *tail);
            *term = (weight, &row[..len]);
        }
        for (at, out) in whole.chunks_exact_mut(lanes).enumerate() {
            let mut sum = Lanes::<S, T>::from_slice(simd, out);
            for (weight, row) in terms {
                let entries = Lanes::<S, T>::from_slice(simd, &row[at * lanes..(at + 1) * lanes]);
                sum = weight.mul_add(entries, sum);
            }
            sum.store_slice(out);
        }
    }
}

/// Multiplies `a`, whose rows are contiguous, by the column `b` of length `k`, at most [`SHORT`].
/// It has at least [`MAX_LANES`] rows.
pub(super) fn by_short_rows<T: Float>(level: Level, k: usize, a: Matrix, b: Matrix, out: &mut [T]) {
    let (mut column, mut present) = ([T::ZERO; SHORT], [T::ZERO; SHORT]);
    for row in 0..k {
        (column[row], present[row]) = (b.get(row, 0), T::ONE);
    }
    dispatch!(level, simd => short_dots(simd, k, a, [&column, &present], out));
}

/// Sums the lanes of as many rows at once as a register has lanes. There are at least so many.
#[inline(always)]
fn short_dots<S: Simd, T: Float>(
    simd: S,
    k: usize,
    a: Matrix,
    [column, present]: [&[T]; 2],
    out: &mut [T],
) {
    let (lanes, zero, mut spare) = (Lanes::<S, T>::LEN, splat::<S, T>(simd, 0.0), [0; LINE]);
    for first in (0..out.len()).step_by(lanes) {
        // The last group steps back, and does some rows again.
        let first = first.min(out.len() - lanes);
        let mut sums = [zero; MAX_LANES];
        for part in (0..k).step_by(lanes) {
            let weights: Lanes<S, T> = load(simd, &column[part..]);
            let counts = load::<S, Lanes<S, T>>(simd, &present[part..]).simd_gt(zero);
            let mut at = (step(a.offset, first, a.row_stride) + part) * size_of::<T>();
            for sum in &mut sums[..lanes] {
                let entries = Lanes::<S, T>::from_bytes(
                    register_at::<S, T>(simd, a.bytes, at, &mut spare).to_bytes(),
                );
                *sum = weights.mul_add(counts.select(entries, zero), *sum);
                at = step(at, size_of::<T>(), a.row_stride);
            }
        }
        for round in 1..=lanes.ilog2() {
            for i in 0..lanes >> round {
                let (even, odd) = sums[2 * i].deinterleave(sums[2 * i + 1]);
                sums[i] = even + odd;
            }
        }
        store(sums[0], &mut out[first..]);
    }
}
