//! Large matrices, through faer. It always runs on one thread, so that bits never depend on a pool.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve as triangular;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};

use super::Matrix;
use crate::element::Float;

/// The first matrix of `matrix`, which has at least one row and one column.
#[allow(unsafe_code)]
pub(super) fn view<T: Float>(matrix: Matrix<'_>, rows: usize, columns: usize) -> MatRef<'_, T> {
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
pub(super) fn cholesky<T: Float + RealField>(n: usize, matrix: &mut [T]) -> bool {
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()));
    let matrix = MatMut::from_column_major_slice_mut(matrix, n, n);
    let stack = MemStack::new(&mut scratch);
    cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default()).is_ok()
}

/// Replaces a column-major matrix with its LU factors. Gives the old number of each row.
pub(super) fn lu<T: Float + RealField>(n: usize, matrix: &mut [T]) -> Vec<usize> {
    let mut scratch =
        MemBuffer::new(lu_in_place_scratch::<usize, T>(n, n, Par::Seq, Default::default()));
    let matrix = MatMut::from_column_major_slice_mut(matrix, n, n);
    let (mut order, mut inverse, stack) = (vec![0; n], vec![0; n], MemStack::new(&mut scratch));
    lu_in_place(matrix, &mut order, &mut inverse, Par::Seq, stack, Default::default());
    order
}

/// Swaps these pairs of rows in turn.
pub(super) fn swap_rows<T: Float + RealField>(
    mut x: MatMut<T>,
    pairs: impl Iterator<Item = (usize, usize)>,
) {
    let pairs: Vec<_> = pairs.filter(|(a, b)| a != b).collect();
    if x.row_stride() != 1 {
        return pairs.iter().for_each(|&(a, b)| faer::perm::swap_rows_idx(x.as_mut(), a, b));
    }
    for mut column in x.col_iter_mut() {
        pairs.iter().for_each(|&(a, b)| (column[a], column[b]) = (column[b], column[a]));
    }
}

/// Replaces right-hand sides with the solutions for a triangular matrix.
pub(super) fn substitute<T: Float + RealField>(
    a: MatRef<T>,
    lower: bool,
    unit: bool,
    x: MatMut<T>,
) {
    match (lower, unit) {
        (true, false) => triangular::solve_lower_triangular_in_place(a, x, Par::Seq),
        (true, true) => triangular::solve_unit_lower_triangular_in_place(a, x, Par::Seq),
        (false, false) => triangular::solve_upper_triangular_in_place(a, x, Par::Seq),
        (false, true) => triangular::solve_unit_upper_triangular_in_place(a, x, Par::Seq),
    }
}
