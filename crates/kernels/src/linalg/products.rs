//! Matrix products in registers, for the shapes and dtypes that faer does not serve.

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

/// Makes each row of the result as a sum of the rows of `b`, in order. Those are contiguous.
pub(super) fn by_rows<T: Element, R: Ring<T>>(
    level: Level,
    [_, m, k, n]: [usize; 4],
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    dispatch!(level, simd => for (i, out) in out.chunks_exact_mut(m * n).enumerate() {
        one_by_rows::<_, T, R>(simd, [m, k, n], a.starting_at(i, 0, 0), b.starting_at(i, 0, 0), out);
    });
}

#[inline(always)]
fn one_by_rows<S: Simd, T: Element, R: Ring<T>>(
    simd: S,
    [m, k, n]: [usize; 3],
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    /// Rows in flight, to hide the latency of their sums.
    const ROWS: usize = 4;
    let lanes = T::Register::<S>::LEN;
    // A wide `b` is taken a few rows at a time, so that the prefetcher can follow each of them.
    let depth = if n > 4 * lanes { 16 } else { k };
    let mut row = 0;
    while row < m {
        let rows = if m - row >= ROWS { ROWS } else { 1 };
        let mut done = 0;
        while done < k {
            let (terms, mut column) = (depth.min(k - done), 0);
            while column < n {
                let (a, b) = (a.starting_at(0, row, done), b.starting_at(0, done, column));
                let block = Block { a, b, terms, fresh: done == 0, n, width: n - column };
                let out = &mut out[row * n + column..];
                if rows == ROWS {
                    block.add::<S, T, R, ROWS>(simd, out);
                } else {
                    block.add::<S, T, R, 1>(simd, out);
                }
                column += lanes;
            }
            done += terms;
        }
        row += rows;
    }
}

/// Some terms of a part of the result that is one register wide.
struct Block<'a> {
    a: Matrix<'a>,
    b: Matrix<'a>,
    terms: usize,
    /// Whether these are the first terms.
    fresh: bool,
    n: usize,
    /// The columns from here to the end of the row.
    width: usize,
}

impl Block<'_> {
    #[inline(always)]
    fn add<S: Simd, T: Element, R: Ring<T>, const ROWS: usize>(&self, simd: S, out: &mut [T]) {
        let (a, b) = (self.a.elements::<T>(), self.b.elements::<T>());
        let mut sums = [T::Register::<S>::splat(simd, T::ZERO); ROWS];
        if !self.fresh {
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, &out[row * self.n..][..self.width]);
            }
        }
        for term in 0..self.terms {
            let right = load(simd, &b[step(self.b.offset, term, self.b.row_stride)..]);
            for (row, sum) in sums.iter_mut().enumerate() {
                let left = SimdBase::splat(simd, a[self.a.starting_at(0, row, term).offset]);
                *sum = R::multiply_add::<S>(left, right, *sum);
            }
        }
        for (row, &sum) in sums.iter().enumerate() {
            store(sum, &mut out[row * self.n..][..self.width]);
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
