//! Cholesky factors of a batch of matrices.

use dimwise_scalar::DType;
use faer::traits::RealField;
use fearless_simd::prelude::*;

use super::{Matrix, large, semidefinite};
use crate::Level;
use crate::element::{Float, cast_mut, step, typed};
use crate::level::dispatch;
use crate::parallel::for_chunks;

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
    let matrices = if n <= SMALL { ((1 << 14) / (n * n)).next_multiple_of(16) } else { 1 };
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

/// Factors as many matrices at once as a register has lanes.
#[inline(always)]
fn factor_across<S: Simd, T: Float>(simd: S, n: usize, a: Matrix, out: &mut [T]) {
    let lanes = T::Floats::<S>::LEN;
    let elements = a.elements::<T>();
    let (zero, one) = (T::Floats::<S>::splat(simd, T::ZERO), T::Floats::<S>::splat(simd, T::ONE));
    // The rows of the lower triangle, end to end.
    let mut triangle = vec![one; n * (n + 1) / 2];
    let start = |row: usize| row * (row + 1) / 2;
    out.fill(T::ZERO);
    for (group, out) in out.chunks_mut(lanes * n * n).enumerate() {
        let last = out.len() / (n * n) - 1;
        for row in 0..n {
            for (column, entry) in triangle[start(row)..start(row + 1)].iter_mut().enumerate() {
                let first = a.starting_at(group * lanes, row, column).offset;
                for lane in 0..lanes {
                    entry[lane] = elements[step(first, lane.min(last), a.batch_stride)];
                }
            }
        }
        let mut definite = one.simd_eq(one);
        for column in 0..n {
            let mut inverse = one;
            for row in column..n {
                let mut rest = triangle[start(row) + column];
                let (left, above) = (&triangle[start(row)..], &triangle[start(column)..]);
                for (&left, &above) in left[..column].iter().zip(above) {
                    rest -= left * above;
                }
                triangle[start(row) + column] = if row == column {
                    definite &= rest.simd_gt(zero) & rest.simd_lt(T::GREATEST);
                    let root = rest.sqrt();
                    inverse = one / root;
                    root
                } else {
                    rest * inverse
                };
            }
        }
        let definite = definite.to_bitmask();
        for (lane, out) in out.chunks_exact_mut(n * n).enumerate() {
            if definite >> lane & 1 == 0 {
                out.fill(T::narrow(f64::NAN));
                continue;
            }
            for (row, out) in out.chunks_exact_mut(n).enumerate() {
                for (out, entry) in out.iter_mut().zip(&triangle[start(row)..start(row + 1)]) {
                    *out = entry[lane];
                }
            }
        }
    }
}

fn factor_large<T: Float + RealField>(level: Level, n: usize, a: Matrix, out: &mut [T]) {
    let mut columns = vec![T::ZERO; n * n];
    a.transposed().pack(level, size_of::<T>(), [1, n, n], bytemuck::cast_slice_mut(&mut columns));
    let finite = |columns: &[T]| columns.iter().step_by(n + 1).all(|x| x.widen().is_finite());
    if !(large::factor(n, &mut columns) && finite(&columns)) {
        return out.fill(T::narrow(f64::NAN));
    }
    let bytes = bytemuck::cast_slice(&columns);
    let factor =
        Matrix { bytes, offset: 0, batch_stride: 0, row_stride: 1, column_stride: n as isize };
    factor.pack(level, size_of::<T>(), [1, n, n], bytemuck::cast_slice_mut(out));
    for (row, out) in out.chunks_exact_mut(n).enumerate() {
        out[row + 1..].fill(T::ZERO);
    }
}
