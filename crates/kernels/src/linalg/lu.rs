//! LU factors of a batch of matrices.

use dimwise_scalar::DType;
use faer::traits::RealField;
use fearless_simd::prelude::*;

use super::across::{Lanes, gather, matrices_per_task, scatter, splat, swap_rows};
use super::{Matrix, large};
use crate::Level;
use crate::element::{Float, cast_mut, typed};
use crate::halt::abandonable;
use crate::level::dispatch;
use crate::parallel::for_chunks;

/// Writes the LU factors, with partial pivoting, of `batch` matrices of order `n`.
///
/// Each result has `n + 1` rows. The first `n` hold `U`, and below the diagonal the rest of the
/// unit triangle `L`. Element `j` of the last row is the row that step `j` swapped row `j` with.
/// A singular matrix has a zero on the diagonal, and the factors beyond it mean nothing.
pub fn lu(
    level: Level,
    dtype: DType,
    [batch, n]: [usize; 2],
    a: Matrix,
    out: &mut [u8],
    parallel: bool,
) {
    let size = (n + 1) * n * dtype.bytes();
    assert_eq!(out.len(), batch * size, "the output is not of the factors' size");
    if out.is_empty() {
        return;
    }
    let is_small = n <= if batch < 4 { 12 } else { 32 };
    let matrices = if is_small { matrices_per_task(n * n) } else { 1 };
    for_chunks(out, matrices * size, parallel, &|chunk, out| {
        let a = a.starting_at(chunk * matrices, 0, 0);
        typed!(float dtype, T => if is_small {
            dispatch!(level, simd => factor_across::<_, T>(simd, n, a, cast_mut(out)));
        } else {
            factor_large::<T>(level, n, a, cast_mut(out));
        });
    });
}

#[inline(always)]
fn factor_across<S: Simd, T: Float>(simd: S, n: usize, a: Matrix, out: &mut [T]) {
    let (lanes, size, one) = (Lanes::<S, T>::LEN, (n + 1) * n, splat::<S, T>(simd, 1.0));
    let (batch, mut packed, mut spare) = (out.len() / size, vec![one; size], Vec::new());
    for first in (0..batch).step_by(lanes) {
        let count = lanes.min(batch - first);
        let (matrix, swaps) = packed.split_at_mut(n * n);
        gather::<S, T>(simd, a.starting_at(first, 0, 0), [count, n], matrix, &mut spare);
        for (j, swap) in swaps.iter_mut().enumerate() {
            let mut number = splat::<S, T>(simd, j as f64);
            let (mut greatest, mut partner) = (matrix[j * n + j].abs(), number);
            for row in j + 1..n {
                let candidate = matrix[row * n + j].abs();
                let wins = candidate.simd_gt(greatest);
                number += one;
                (greatest, partner) =
                    (wins.select(candidate, greatest), wins.select(number, partner));
            }
            *swap = partner;
            swap_rows::<S, T>(matrix, n, j, partner);
            let (own, mut later) = matrix[j * n..].split_at_mut(n);
            let pivot = greatest.simd_eq(T::ZERO).select(one, own[j]);
            while let Some((row, rest)) = later.split_at_mut_checked(n) {
                // A true quotient makes equal rows cancel exactly.
                let multiplier = row[j] / pivot;
                row[j] = multiplier;
                for (entry, above) in row[j + 1..].iter_mut().zip(&own[j + 1..]) {
                    *entry -= multiplier * *above;
                }
                later = rest;
            }
        }
        scatter::<S, T>(simd, &packed, count, &mut out[first * size..]);
    }
}

fn factor_large<T: Float + RealField>(level: Level, n: usize, a: Matrix, out: &mut [T]) {
    let (factors, swaps) = out.split_at_mut(n * n);
    let mut columns = a.transposed().packed::<T>(level, n, n);
    let (order, columns) =
        abandonable(n * n * n / 3, move || (large::lu(n, &mut columns), columns));
    Matrix::from_rows(&columns, n).transposed().pack_into(level, [1, n, n], factors);

    // Replays the permutation, to find where each pivot row stood when its turn came.
    let (mut row_at, mut place_of): (Vec<_>, Vec<_>) = (0..n).map(|row| (row, row)).unzip();
    for (j, swap) in swaps.iter_mut().enumerate() {
        let place = place_of[order[j]];
        *swap = T::narrow(place as f64);
        row_at[place] = row_at[j];
        place_of[row_at[j]] = place;
    }
    // faer divides by a zero pivot, which would make the determinant NaN in place of 0.
    if let Some(j) = (0..n).find(|j| factors[j * n + j] == T::ZERO)
        && (0..n * n).all(|at| a.get::<T>(at / n, at % n).widen().is_finite())
    {
        factors[j * n..].fill(T::ZERO);
    }
}
