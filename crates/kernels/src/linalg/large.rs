//! Large matrices, through faer. It always runs on one thread, so that bits never depend on a pool.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};

use super::Matrix;
use crate::element::Float;

/// The first matrix of `matrix`, which has at least one row and one column.
#[allow(unsafe_code)]
fn view<T: Float>(matrix: Matrix<'_>, rows: usize, columns: usize) -> MatRef<'_, T> {
    let elements = matrix.elements::<T>();
    let reach = |len: usize, stride: isize| (len as i128 - 1) * stride as i128;
    let (down, across) = (reach(rows, matrix.row_stride), reach(columns, matrix.column_stride));
    for corner in [0, down, across, down + across] {
        let position = matrix.offset as i128 + corner;
        assert!((0..elements.len() as i128).contains(&position), "a matrix leaves its buffer");
    }
    // SAFETY: the four corners are inside `elements`, and so is every element between them.
    unsafe {
        let first = elements.as_ptr().add(matrix.offset);
        MatRef::from_raw_parts(first, rows, columns, matrix.row_stride, matrix.column_stride)
    }
}

/// Writes the product of the first matrices of `a` and `b`.
pub(super) fn multiply<T: Float + RealField>(
    [m, k, n]: [usize; 3],
    a: Matrix,
    b: Matrix,
    out: &mut [T],
) {
    let out = MatMut::from_row_major_slice_mut(out, m, n);
    let (a, b) = (view::<T>(a, m, k), view::<T>(b, k, n));
    faer::linalg::matmul::matmul(out, Accum::Replace, a, b, T::ONE, Par::Seq);
}

/// Replaces the lower triangle of a column-major matrix with its Cholesky factor, if it has one.
pub(super) fn factor<T: Float + RealField>(n: usize, matrix: &mut [T]) -> bool {
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()));
    let matrix = MatMut::from_column_major_slice_mut(matrix, n, n);
    let stack = MemStack::new(&mut scratch);
    cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default()).is_ok()
}
