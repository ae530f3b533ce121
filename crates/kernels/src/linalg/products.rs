//! Matrix products in registers, for the shapes and dtypes that faer does not serve.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Matrix;
use crate::Level;
use crate::element::{Element, Float, step};
use crate::level::dispatch;
use crate::simd::{load, store};

/// What a product multiplies and adds with.
pub(super) trait Ring<T: Element> {
    fn multiply_add<S: Simd>(
        a: T::Register<S>,
        b: T::Register<S>,
        sum: T::Register<S>,
    ) -> T::Register<S>;
}

pub(super) struct Arithmetic;
pub(super) struct Logic;

impl<T: Element> Ring<T> for Arithmetic {
    #[inline(always)]
    fn multiply_add<S: Simd>(
        a: T::Register<S>,
        b: T::Register<S>,
        sum: T::Register<S>,
    ) -> T::Register<S> {
        T::multiply_add::<S>(a, b, sum)
    }
}

impl Ring<u8> for Logic {
    #[inline(always)]
    fn multiply_add<S: Simd>(a: S::u8s, b: S::u8s, sum: S::u8s) -> S::u8s {
        (a & b) | sum
    }
}

/// Makes each row of the result as a sum of the rows of `b`, in order. The rows of both `a` and
/// `b` are contiguous.
pub(super) fn by_rows<T: Element, R: Ring<T>>(
    level: Level,
    [batch, m, k, n]: [usize; 4],
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    let (left, right) = (a.elements::<T>(), b.elements::<T>());
    dispatch!(level, simd => for i in 0..batch {
        let (a, b) = (a.starting_at(i, 0, 0), b.starting_at(i, 0, 0));
        let product = Product { left, right, a, b, n };
        product.write::<_, R>(simd, m, k, &mut out[i * m * n..][..m * n]);
    });
}

/// One product of a batch.
struct Product<'a, T> {
    left: &'a [T],
    right: &'a [T],
    a: Matrix<'a>,
    b: Matrix<'a>,
    n: usize,
}

impl<T: Element> Product<'_, T> {
    /// Keeps several sums in flight to hide their latency: of rows, or else of columns.
    #[inline(always)]
    fn write<S: Simd, R: Ring<T>>(&self, simd: S, m: usize, k: usize, out: &mut [T]) {
        let (n, lanes) = (self.n, T::Register::<S>::LEN);
        let tall = m - m % 8;
        if n <= lanes {
            for row in (0..tall).step_by(8) {
                self.add::<S, R, 8, 1>(simd, [row, 0], 0..k, out);
            }
            for row in tall..m {
                self.add::<S, R, 1, 1>(simd, [row, 0], 0..k, out);
            }
            return;
        }
        // A wide `b` is taken a few rows at a time, so that the prefetcher can follow each.
        let depth = if n > 4 * lanes { 16 } else { k };
        let mut row = 0;
        while row < m {
            let rows = if m - row >= 4 { 4 } else { 1 };
            let mut done = 0;
            while done < k {
                let (terms, mut column) = (done..k.min(done + depth), 0);
                while column < n {
                    if rows == 4 {
                        self.add::<S, R, 4, 2>(simd, [row, column], terms.clone(), out);
                        column += 2 * lanes;
                    } else {
                        self.add::<S, R, 1, 4>(simd, [row, column], terms.clone(), out);
                        column += 4 * lanes;
                    }
                }
                done = terms.end;
            }
            row += rows;
        }
    }

    /// Adds `terms` to a block of the result that is `ROWS` high and `WIDE` registers wide.
    #[inline(always)]
    fn add<S: Simd, R: Ring<T>, const ROWS: usize, const WIDE: usize>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
        terms: Range<usize>,
        out: &mut [T],
    ) {
        let (n, lanes) = (self.n, T::Register::<S>::LEN);
        let zero = T::Register::<S>::splat(simd, T::ZERO);
        // Registers past the end of the row repeat its last, which keeps the loops free of tests.
        let last = (n - 1) / lanes * lanes;
        let columns: [usize; WIDE] = std::array::from_fn(|j| last.min(column + j * lanes));
        let mut sums = [[zero; WIDE]; ROWS];
        let mut lefts = [self.left; ROWS];
        for i in 0..ROWS {
            let start = step(self.a.offset, row + i, self.a.row_stride);
            lefts[i] = &self.left[start + terms.start..][..terms.len()];
            for j in 0..if terms.start == 0 { 0 } else { WIDE } {
                sums[i][j] = load(simd, &out[(row + i) * n..][columns[j]..n]);
            }
        }
        let mut start = step(self.b.offset, terms.start, self.b.row_stride);
        for term in 0..terms.len() {
            for j in 0..WIDE {
                let right = load(simd, &self.right[start + columns[j]..]);
                for (sums, left) in sums.iter_mut().zip(&lefts) {
                    sums[j] =
                        R::multiply_add::<S>(SimdBase::splat(simd, left[term]), right, sums[j]);
                }
            }
            start = step(start, 1, self.b.row_stride);
        }
        for (i, sums) in sums.iter().enumerate() {
            for (&sum, column) in sums.iter().zip(&columns) {
                // With one register a row, what spills into later rows is overwritten in turn.
                let end = if WIDE == 1 { out.len() } else { (row + i + 1) * n };
                store(sum, &mut out[(row + i) * n + column..end]);
            }
        }
    }
}

/// Multiplies `a`, whose rows are contiguous, by the contiguous column `b` of length `k`.
pub(super) fn by_dots<T: Float>(level: Level, k: usize, a: Matrix, b: Matrix, out: &mut [T]) {
    let column = &b.elements::<T>()[b.offset..][..k];
    dispatch!(level, simd => for (row, out) in out.iter_mut().enumerate() {
        *out = dot(simd, &a.elements()[a.starting_at(0, row, 0).offset..][..k], column);
    });
}

#[inline(always)]
fn dot<S: Simd, T: Float>(simd: S, a: &[T], b: &[T]) -> T {
    let lanes = T::Floats::<S>::LEN;
    let mut sums = [T::Floats::<S>::splat(simd, T::ZERO); 4];
    let (a, b) = (a.chunks_exact(4 * lanes), b.chunks_exact(4 * lanes));
    let tails = a.remainder().chunks(lanes).zip(b.remainder().chunks(lanes));
    for (a, b) in a.zip(b) {
        for (i, sum) in sums.iter_mut().enumerate() {
            let (a, b): (T::Floats<S>, T::Floats<S>) =
                (load(simd, &a[i * lanes..]), load(simd, &b[i * lanes..]));
            *sum = a.mul_add(b, *sum);
        }
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (a, b) in tails {
        let (a, b): (T::Floats<S>, T::Floats<S>) = (load(simd, a), load(simd, b));
        sum = a.mul_add(b, sum);
    }
    sum.reduce_sum()
}
