//! Matrix products in registers, for the shapes and dtypes that faer does not serve.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Matrix;
use crate::Level;
use crate::element::{Element, step};
use crate::level::dispatch;
use crate::simd::{LINE, as_if_changed, byte_numbers, load, register_at, store};

/// What a product multiplies and adds with.
pub(super) trait Ring<T: Element> {
    fn multiply_add<S: Simd>(
        a: T::Register<S>,
        b: T::Register<S>,
        sum: T::Register<S>,
    ) -> T::Register<S>;
    fn add(a: T, b: T) -> T;
    fn total<S: Simd>(lanes: impl SimdBase<S, Element = T>) -> T;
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

    #[inline(always)]
    fn add(a: T, b: T) -> T {
        a.plus(b)
    }

    #[inline(always)]
    fn total<S: Simd>(lanes: impl SimdBase<S, Element = T>) -> T {
        lanes.reduce_sum()
    }
}

impl Ring<u8> for Logic {
    #[inline(always)]
    fn multiply_add<S: Simd>(a: S::u8s, b: S::u8s, sum: S::u8s) -> S::u8s {
        (a & b) | sum
    }

    #[inline(always)]
    fn add(a: u8, b: u8) -> u8 {
        a | b
    }

    #[inline(always)]
    fn total<S: Simd>(lanes: impl SimdBase<S, Element = u8>) -> u8 {
        lanes.reduce_max()
    }
}

/// Makes each row of the result as a sum of the rows of `b`, in order. The rows of `b` are contiguous,
/// and those of `a` do not run backwards.
pub(super) fn by_rows<T: Element, R: Ring<T>>(
    level: Level,
    [batch, m, k, n]: [usize; 4],
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    let (left, right) = (a.elements::<T>(), b.elements::<T>());
    if T::FLOAT
        && (2..=4).contains(&k)
        && a.column_stride == 1
        && n * size_of::<T>() <= level.register_bytes()
    {
        return dispatch!(level, simd => match k {
            2 => by_held_rows::<_, T, 2>(simd, [batch, m, n], a, b, out),
            3 => by_held_rows::<_, T, 3>(simd, [batch, m, n], a, b, out),
            _ => by_held_rows::<_, T, 4>(simd, [batch, m, n], a, b, out),
        });
    }
    dispatch!(level, simd => for i in 0..batch {
        let (a, b) = (a.starting_at(i, 0, 0), b.starting_at(i, 0, 0));
        let product = Product { left, right, a, b, n, gap: a.column_stride.unsigned_abs() };
        product.write::<_, R>(simd, m, k, &mut out[i * m * n..][..m * n]);
    });
}

/// As [`by_rows`], where each of the `K` rows of `b` fits a register, and so stays in one.
#[inline(always)]
fn by_held_rows<S: Simd, T: Element, const K: usize>(
    simd: S,
    [batch, m, n]: [usize; 3],
    a: Matrix,
    b: Matrix,
    mut out: &mut [T],
) {
    let (left, zero) = (a.elements::<T>(), T::Register::<S>::splat(simd, T::ZERO));
    let mut spare = [0; LINE];
    for i in 0..batch {
        let mut held = [zero; K];
        for (term, held) in held.iter_mut().enumerate() {
            let at = b.starting_at(i, term, 0).offset * size_of::<T>();
            *held = register_at::<S, T>(simd, b.bytes, at, &mut spare);
        }
        for row in 0..m {
            let (weights, mut sum) = (&left[a.starting_at(i, row, 0).offset..][..K], zero);
            for term in 0..K {
                sum = T::multiply_add::<S>(SimdBase::splat(simd, weights[term]), held[term], sum);
            }
            // What spills into later rows is overwritten in turn.
            store(sum, out);
            out = &mut out[n..];
        }
    }
}

/// One product of a batch.
struct Product<'a, T> {
    left: &'a [T],
    right: &'a [T],
    a: Matrix<'a>,
    b: Matrix<'a>,
    n: usize,
    /// The distance between the elements of a row of `a`.
    gap: usize,
}

impl<T: Element> Product<'_, T> {
    /// Keeps several sums in flight to hide their latency: of rows, or else of columns.
    #[inline(always)]
    fn write<S: Simd, R: Ring<T>>(&self, simd: S, m: usize, k: usize, out: &mut [T]) {
        let (n, lanes) = (self.n, T::Register::<S>::LEN);

        if n <= lanes {
            for eight in 0..m / 8 {
                self.write_narrow::<S, R, 8>(simd, 8 * eight, k, out);
            }
            if m % 8 >= 4 {
                self.write_narrow::<S, R, 4>(simd, m - m % 8, k, out);
            }
            for row in m - m % 4..m {
                self.write_narrow::<S, R, 1>(simd, row, k, out);
            }
            return;
        }
        // A wide `b` is taken a few rows at a time, so that the prefetcher can follow each.
        let depth = if n > 4 * lanes && k * n > 4096 { 16 } else { k };
        // Only AVX-512 has the registers for a block that is four wide.
        let has_room = lanes * size_of::<T>() == LINE;
        let mut row = 0;
        while row < m {
            // To do some rows again is faster than to do the last few one by one.
            if m >= 4 && m - row > 1 && depth == k {
                row = row.min(m - 4);
            }
            let rows = if m - row >= 4 { 4 } else { 1 };
            let mut done = 0;
            while done < k {
                let (terms, mut column) = (done..k.min(done + depth), 0);
                while column < n {
                    let left = (n - column).div_ceil(lanes);
                    if rows == 4 && T::FLOAT && has_room && n > 2 * lanes {
                        self.add::<S, R, 4, 4>(simd, [row, column], terms.clone(), out);
                        column += 4 * lanes;
                    } else if rows == 4 && T::FLOAT && !has_room && (left == 3 || left > 4) {
                        self.add::<S, R, 4, 3>(simd, [row, column], terms.clone(), out);
                        column += 3 * lanes;
                    } else if rows == 4 {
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

    /// The stretches of `ROWS` rows of `a`, from `row` on, that hold `terms`. There is at least one.
    #[inline(always)]
    fn weights<const ROWS: usize>(&self, row: usize, terms: &Range<usize>) -> [&[T]; ROWS] {
        let mut rows = [self.left; ROWS];
        for (i, weights) in rows.iter_mut().enumerate() {
            let start = step(self.a.offset, row + i, self.a.row_stride);
            *weights =
                &self.left[start + terms.start * self.gap..][..(terms.len() - 1) * self.gap + 1];
        }
        rows
    }

    /// Writes `ROWS` rows of the result, each of which fits a register.
    #[inline(always)]
    fn write_narrow<S: Simd, R: Ring<T>, const ROWS: usize>(
        &self,
        simd: S,
        row: usize,
        k: usize,
        out: &mut [T],
    ) {
        let (weights, mut sums) =
            (self.weights::<ROWS>(row, &(0..k)), [T::Register::<S>::splat(simd, T::ZERO); ROWS]);
        for term in 0..k {
            let right = load(simd, &self.right[step(self.b.offset, term, self.b.row_stride)..]);
            for i in 0..ROWS {
                sums[i] = R::multiply_add::<S>(
                    SimdBase::splat(simd, weights[i][term * self.gap]),
                    right,
                    sums[i],
                );
            }
        }
        // What spills into later rows is overwritten in turn.
        for (i, sum) in sums.into_iter().enumerate() {
            store(sum, &mut out[(row + i) * self.n..]);
        }
    }

    /// Adds `terms` to a block of the result that is `ROWS` high and `WIDE` registers wide. Rows are
    /// longer than a register.
    #[inline(always)]
    fn add<S: Simd, R: Ring<T>, const ROWS: usize, const WIDE: usize>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
        terms: Range<usize>,
        out: &mut [T],
    ) {
        let (n, lanes) = (self.n, T::Register::<S>::LEN);
        // A register that would pass the end of its row overlaps those before it instead.
        let last = n.checked_sub(lanes).expect("a row holds a register");
        let columns: [usize; WIDE] = std::array::from_fn(|j| last.min(column + j * lanes));
        let (weights, out) = (self.weights::<ROWS>(row, &terms), &mut out[row * n..][..ROWS * n]);
        macro_rules! at {
            ($row:expr, $j:expr) => {
                T::Register::<S>::from_slice(simd, &$row[columns[$j]..][..lanes])
            };
        }
        let mut sums = [[T::Register::<S>::splat(simd, T::ZERO); WIDE]; ROWS];
        if terms.start > 0 {
            for i in 0..ROWS {
                for j in 0..WIDE {
                    sums[i][j] = at!(out[i * n..][..n], j);
                }
            }
        }
        let mut start = step(self.b.offset, terms.start, self.b.row_stride);
        for term in 0..terms.len() {
            let right = &self.right[start..][..n];
            // With one weight at a time, a block of four by three fits sixteen registers.
            for i in 0..ROWS {
                let weight = SimdBase::splat(simd, weights[i][term * self.gap]);
                for j in 0..WIDE {
                    sums[i][j] = R::multiply_add::<S>(weight, at!(right, j), sums[i][j]);
                }
            }
            start = step(start, 1, self.b.row_stride);
        }
        // The lanes that belong to the block before have had these terms already.
        let is_done =
            byte_numbers(simd).simd_lt((column.saturating_sub(last) * size_of::<T>()) as u8);
        for i in 0..ROWS {
            let row = &mut out[i * n..][..n];
            if column > last {
                let merged =
                    is_done.select(as_if_changed(at!(row, 0)).to_bytes(), sums[i][0].to_bytes());
                T::Register::<S>::from_bytes(merged).store_slice(&mut row[last..]);
                continue;
            }
            for j in 0..WIDE {
                sums[i][j].store_slice(&mut row[columns[j]..][..lanes]);
            }
        }
    }
}

/// Multiplies `a`, whose rows are contiguous, by the contiguous column `b` of length `k`.
pub(super) fn by_dots<T: Element, R: Ring<T>>(
    level: Level,
    k: usize,
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    let (left, column) = (a.elements::<T>(), &b.elements::<T>()[b.offset..][..k]);
    let row = |index| &left[step(a.offset, index, a.row_stride)..][..k];
    let (fours, rest) = out.as_chunks_mut::<4>();
    dispatch!(level, simd => {
        for (out, i) in fours.iter_mut().zip((0..).step_by(4)) {
            let sums = dots::<_, T, R>(simd, [row(i), row(i + 1), row(i + 2), row(i + 3)], [column; 4]);
            *out = [R::total(sums[0]), R::total(sums[1]), R::total(sums[2]), R::total(sums[3])];
        }
        // A lone row is cut in four, to keep as many sums in flight.
        for (out, i) in rest.iter_mut().zip(4 * fours.len()..) {
            let ((rows, row_end), (columns, column_end)) = (quarters(row(i)), quarters(column));
            let sums = dots::<_, T, R>(simd, rows, columns);
            let ends = dots::<_, T, R>(simd, [row_end; 4], [column_end; 4]);
            let totals = [ends[0], sums[0], sums[1], sums[2], sums[3]];
            *out = T::ZERO;
            for sum in totals {
                *out = R::add(*out, R::total(sum));
            }
        }
    });
}

/// Four equal parts of whole cache lines, and what is left.
#[inline(always)]
fn quarters<T>(all: &[T]) -> ([&[T]; 4], &[T]) {
    let len = size_of_val(all) / (4 * LINE) * (LINE / size_of::<T>());
    (
        [&all[..len], &all[len..][..len], &all[2 * len..][..len], &all[3 * len..][..len]],
        &all[4 * len..],
    )
}

/// Four dot products of one length, each still spread over the lanes of a register.
#[inline(always)]
fn dots<S: Simd, T: Element, R: Ring<T>>(
    simd: S,
    a: [&[T]; 4],
    b: [&[T]; 4],
) -> [T::Register<S>; 4] {
    let (len, lanes) = (a[0].len(), T::Register::<S>::LEN);
    let mut sums = [T::Register::<S>::splat(simd, T::ZERO); 4];
    let mut start = 0;
    while start < len {
        for i in 0..4 {
            let (a, b) = (load(simd, &a[i][start..len]), load(simd, &b[i][start..len]));
            sums[i] = R::multiply_add::<S>(a, b, sums[i]);
        }
        start += lanes;
    }
    sums
}
