//! Cholesky factors of a batch of matrices.

use dimwise_scalar::DType;
use faer::traits::RealField;
use fearless_simd::prelude::*;

use super::across::{Lanes, gather, matrices_per_task, scatter, splat};
use super::{Matrix, large, semidefinite};
use crate::Level;
use crate::element::{Float, cast_mut, typed};
use crate::halt::abandonable;
use crate::level::dispatch;
use crate::parallel::for_chunks;
use crate::simd::as_if_changed;

/// Up to this order, a register holds one element of several matrices.
const SMALL: usize = 32;

/// Writes the lower Cholesky factors of `batch` matrices of order `n`, in C order.
///
/// Only lower triangles are read, and a matrix that is not positive definite gives all NaN.
///
/// With `semidefinite`, a singular positive semidefinite matrix `A` gives an `L` with `L Lᵀ = A`
/// that need not be triangular. Both triangles are then read, and a matrix that is indefinite or
/// asymmetric by more than rounding gives all NaN.
pub fn cholesky(
    level: Level,
    dtype: DType,
    [batch, n]: [usize; 2],
    a: Matrix,
    out: &mut [u8],
    semidefinite: bool,
    parallel: bool,
) {
    let size = n * n * dtype.bytes();
    assert_eq!(out.len(), batch * size, "the output is not of the factors' size");
    if out.is_empty() {
        return;
    }
    let matrices = if n <= SMALL { matrices_per_task(n * n) } else { 1 };
    for_chunks(out, matrices * size, parallel, &|chunk, out| {
        let a = a.starting_at(chunk * matrices, 0, 0);
        typed!(float dtype, T => {
            let out = cast_mut::<T>(out);
            if n <= SMALL {
                dispatch!(level, simd => factor_across(simd, n, a, out));
            } else {
                factor_large(level, n, a, out);
            }
            if semidefinite {
                for (i, out) in out.chunks_exact_mut(n * n).enumerate() {
                    semidefinite::amend(n, a.starting_at(i, 0, 0), out);
                }
            }
        });
    });
}

/// Writes the inverses of matrices of order `n`, given their lower Cholesky factors.
pub fn cholesky_inverse(dtype: DType, n: usize, factors: Matrix, out: &mut [u8]) {
    typed!(float dtype, T => for (i, out) in cast_mut::<T>(out).chunks_exact_mut(n * n).enumerate() {
        large::cholesky_inverse(n, factors.starting_at(i, 0, 0), out);
    });
}

/// Factors as many matrices at once as a register has lanes.
#[inline(always)]
fn factor_across<S: Simd, T: Float>(simd: S, n: usize, a: Matrix, out: &mut [T]) {
    let (lanes, batch) = (Lanes::<S, T>::LEN, out.len() / (n * n));
    let [zero, one, nan] = [0.0, 1.0, f64::NAN].map(
        #[inline(always)]
        |value| splat::<S, T>(simd, value),
    );
    let (mut matrix, mut spare) = (vec![zero; n * n], Vec::new());
    for first in (0..batch).step_by(lanes) {
        let count = lanes.min(batch - first);
        gather::<S, T>(simd, a.starting_at(first, 0, 0), [count, n], &mut matrix, &mut spare);
        let mut definite = one.simd_eq(one);
        for column in 0..n {
            let mut inverse = one;
            for row in column..n {
                let mut rest = matrix[row * n + column];
                let (left, above) = (&matrix[row * n..][..column], &matrix[column * n..][..column]);
                for (&left, &above) in left.iter().zip(above) {
                    rest -= left * above;
                }
                matrix[column * n + row] = zero;
                matrix[row * n + column] = if row == column {
                    definite &= rest.simd_gt(zero) & rest.simd_lt(T::GREATEST);
                    let root = rest.sqrt();
                    inverse = one / root;
                    root
                } else {
                    rest * inverse
                };
            }
        }
        if !definite.all_true() {
            for entry in &mut matrix {
                *entry = definite.select(as_if_changed(*entry), nan);
            }
        }
        scatter::<S, T>(simd, &matrix, count, &mut out[first * n * n..]);
    }
}

fn factor_large<T: Float + RealField>(level: Level, n: usize, a: Matrix, out: &mut [T]) {
    let mut columns = a.transposed().packed::<T>(level, n, n);
    let finite = |columns: &[T]| columns.iter().step_by(n + 1).all(|x| x.widen().is_finite());
    let (is_definite, columns) =
        abandonable(n * n * n / 6, move || (large::cholesky(n, &mut columns), columns));
    if !(is_definite && finite(&columns)) {
        return out.fill(T::narrow(f64::NAN));
    }
    Matrix::from_rows(&columns, n).transposed().pack_into(level, [1, n, n], out);
    for (row, out) in out.chunks_exact_mut(n).enumerate() {
        out[row + 1..].fill(T::ZERO);
    }
}
