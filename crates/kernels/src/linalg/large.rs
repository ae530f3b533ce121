//! Large matrices, through faer. It always runs on one thread, so that bits never depend on a pool.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::cholesky::llt::inverse::{inverse, inverse_scratch};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::triangular_solve as triangular;
use faer::traits::RealField;
use faer::{Accum, Auto, ColMut, Conj, Mat, MatMut, MatRef, Par};

use super::{Matrix, spectrum};
use crate::element::Float;
use crate::parallel::for_each;
use crate::{Halt, Level};

fn allocate(needed: StackReq) -> MemBuffer {
    MemBuffer::try_new(needed).unwrap_or_else(|_| Halt::OutOfMemory(needed.size_bytes()).raise())
}

/// The first matrix of `matrix`, which has at least one row and one column.
#[allow(unsafe_code)]
pub(super) fn view<T: Float>(matrix: Matrix<'_>, rows: usize, columns: usize) -> MatRef<'_, T> {
    let elements = matrix.checked_elements::<T>([1, rows, columns]);
    // SAFETY: every element of the matrix was checked to be inside.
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

/// As [`multiply`], in blocks that are large enough to pay for packing their operands. With `parallel`,
/// they are spread over the current pool.
pub(super) fn multiply_in_blocks<T: Float + RealField>(
    level: Level,
    [m, k, n]: [usize; 3],
    operands: [Matrix; 2],
    out: &mut [T],
    parallel: bool,
) {
    const BLOCK: [usize; 2] = [1152, 768];
    // Each operand is read several times, so one that has gaps is copied first.
    let shapes = [[m, k], [k, n]];
    let copies = [0, 1].map(|at| {
        let (matrix, [rows, columns]) = (operands[at], shapes[at]);
        (matrix.row_stride != 1 && matrix.column_stride != 1)
            .then(|| matrix.packed::<T>(level, rows, columns))
    });
    let [a, b] = [0, 1].map(|at| {
        let [rows, columns] = shapes[at];
        view::<T>(
            copies[at].as_ref().map_or(operands[at], |copy| Matrix::from_rows(copy, columns)),
            rows,
            columns,
        )
    });
    let [height, width] = [(m, BLOCK[0]), (n, BLOCK[1])]
        .map(|(len, most)| len.div_ceil(len.div_ceil(most).max(2)).next_multiple_of(96));
    let mut blocks = Vec::new();
    for (row, band) in out.chunks_mut(height * n).enumerate() {
        let mut rest = MatMut::from_row_major_slice_mut(band, height.min(m - row * height), n);
        for column in (0..n).step_by(width) {
            let block;
            (block, rest) = rest.split_at_col_mut(width.min(n - column));
            blocks.push((
                a.subrows(row * height, block.nrows()),
                b.subcols(column, block.ncols()),
                block,
            ));
        }
    }
    for_each(blocks, parallel, |(a, b, out)| {
        faer::linalg::matmul::matmul(out, Accum::Replace, a, b, T::ONE, Par::Seq)
    });
}

/// Replaces the lower triangle of a column-major matrix with its Cholesky factor, if it has one.
pub(super) fn cholesky<T: Float + RealField>(n: usize, matrix: &mut [T]) -> bool {
    let mut scratch = allocate(cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()));
    let matrix = MatMut::from_column_major_slice_mut(matrix, n, n);
    let stack = MemStack::new(&mut scratch);
    cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default()).is_ok()
}

/// Writes the inverse of the matrix whose lower Cholesky factor is the first of `factor`.
pub(super) fn cholesky_inverse<T: Float + RealField>(n: usize, factor: Matrix, out: &mut [T]) {
    let mut scratch = MemBuffer::new(inverse_scratch::<T>(n, Par::Seq));
    let lower = MatMut::from_column_major_slice_mut(out, n, n);
    inverse(lower, view(factor, n, n), Par::Seq, MemStack::new(&mut scratch));
    // A band of rows at a time keeps their cache lines for the next columns.
    for band in (0..n).step_by(32) {
        for column in band + 1..n {
            let (before, own) = out.split_at_mut(column * n);
            let mirrored = before[band * n + column..].iter().step_by(n);
            own[band..column.min(band + 32)]
                .iter_mut()
                .zip(mirrored)
                .for_each(|(to, from)| *to = *from);
        }
    }
}

/// Replaces a column-major matrix with its LU factors. Gives the old number of each row.
pub(super) fn lu<T: Float + RealField>(n: usize, matrix: &mut [T]) -> Vec<usize> {
    let mut scratch = allocate(lu_in_place_scratch::<usize, T>(n, n, Par::Seq, Default::default()));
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

/// Leaves `R` in the upper triangle of `a`, and the first columns of `Q` in `q`, which is zero.
pub(super) fn qr(mut a: MatMut<f64>, q: Option<MatMut<f64>>) {
    let (m, n) = a.shape();
    let (k, block) = (m.min(n), qr::recommended_block_size::<f64>(m, n));
    let widest = q.as_ref().map_or(n, |q| q.ncols().max(n));
    let needed = qr::qr_in_place_scratch::<f64>(m, widest, block, Par::Seq, Default::default());
    let (mut scratch, mut weights) = (allocate(needed), Mat::zeros(block, k));
    let stack = MemStack::new(&mut scratch);
    qr::qr_in_place(a.as_mut(), weights.as_mut(), Par::Seq, stack, Default::default());
    let Some(mut q) = q else { return };
    q.as_mut().diagonal_mut().fill(1.0);
    // From the last block back, each leaves the rows and columns before it as the identity's.
    for start in (0..k).step_by(block).rev() {
        let count = block.min(k - start);
        householder::apply_block_householder_on_the_left_in_place_with_conj(
            a.as_ref().get(start.., start..start + count),
            weights.get(..count, start..start + count),
            Conj::No,
            q.as_mut().get_mut(start.., start..),
            Par::Seq,
            stack,
        );
    }
}

/// Writes the descending singular values of `a`, which is scaled to about 1 and is not wide.
pub(super) fn singular_values(level: Level, mut a: MatMut<f64>, values: &mut [f64]) {
    let n = a.ncols();
    // A QR decomposition is much quicker, and its `R` has the same values.
    if a.nrows() >= 2 * n {
        qr(a.as_mut(), None);
        a = a.subrows_mut(0, n);
        (0..n).for_each(|j| a.as_mut().get_mut(j + 1.., j).fill(0.0));
    }
    let needed =
        svd::bidiag::bidiag_in_place_scratch::<f64>(a.nrows(), n, Par::Seq, Default::default());
    let (mut scratch, mut left, mut right) =
        (allocate(needed), Mat::zeros(1, n), Mat::zeros(1, n - 1));
    let stack = MemStack::new(&mut scratch);
    svd::bidiag::bidiag_in_place(
        a.as_mut(),
        left.as_mut(),
        right.as_mut(),
        Par::Seq,
        stack,
        Default::default(),
    );
    let band = (0..n).map(|i| [if i == 0 { 0.0 } else { a[(i - 1, i)] }, a[(i, i)]]);
    spectrum::singular_values(level, band, values);
}

/// Writes the ascending eigenvalues of the lower triangle of `a`, and its eigenvectors. Tells whether
/// they converged.
pub(super) fn eigen(a: MatRef<f64>, values: &mut [f64], vectors: MatMut<f64>) -> bool {
    let wanted = ComputeEigenvectors::Yes;
    let needed =
        evd::self_adjoint_evd_scratch::<f64>(a.nrows(), wanted, Par::Seq, Default::default());
    let (mut scratch, values) = (allocate(needed), ColMut::from_slice_mut(values));
    let stack = MemStack::new(&mut scratch);
    evd::self_adjoint_evd(
        a,
        values.as_diagonal_mut(),
        Some(vectors),
        Par::Seq,
        stack,
        Default::default(),
    )
    .is_ok()
}

/// Writes the descending singular values, and `U` above `V`. Tells whether they converged.
pub(super) fn singular(a: MatRef<f64>, values: &mut [f64], mut vectors: MatMut<f64>) -> bool {
    // Dividing and conquering is faster for vectors, but in faer 0.24 it can lose half the digits
    // of clustered values. So its result is checked, with QR iteration to fall back on.
    let mut params: svd::SvdParams = Auto::<f64>::auto();
    if values.len() >= params.recursion_threshold
        && singular_by(params, a, values, vectors.as_mut())
        && is_singular_decomposition(a, values, vectors.as_ref())
    {
        return true;
    }
    params.recursion_threshold = usize::MAX;
    singular_by(params, a, values, vectors)
}

fn singular_by(
    params: svd::SvdParams,
    a: MatRef<f64>,
    values: &mut [f64],
    vectors: MatMut<f64>,
) -> bool {
    let ((m, n), width) = (a.shape(), vectors.ncols());
    let wanted =
        if width == values.len() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::Full };
    let (u, v) = vectors.split_at_row_mut(m);
    let [u, v] = [(u, m), (v, n)].map(|(part, rows)| Some(part.subcols_mut(0, width.min(rows))));
    let needed = svd::svd_scratch::<f64>(m, n, wanted, wanted, Par::Seq, params.into());
    let (mut scratch, values) = (allocate(needed), ColMut::from_slice_mut(values));
    let stack = MemStack::new(&mut scratch);
    svd::svd(a, values.as_diagonal_mut(), u, v, Par::Seq, stack, params.into()).is_ok()
}

/// Tries `A V = U S` and the orthogonality of `U` and `V` on one vector with no pattern.
fn is_singular_decomposition(a: MatRef<f64>, values: &[f64], vectors: MatRef<f64>) -> bool {
    let (u, v) = vectors.subcols(0, values.len()).split_at_row(a.nrows());
    let probe = Mat::from_fn(values.len(), 1, |i, _| 1.5 + ((i * i) as f64).sin());
    let scaled = Mat::from_fn(values.len(), 1, |i, _| values[i] * probe[(i, 0)]);
    let slack = 4.0 * f64::EPSILON * vectors.nrows() as f64;
    let agree = |x: Mat<f64>, y: &Mat<f64>, scale: f64| {
        (0..x.nrows()).all(|i| (x[(i, 0)] - y[(i, 0)]).abs() <= slack * scale)
    };
    agree(a * (v * &probe), &(u * &scaled), values[0])
        && [u, v].into_iter().all(|basis| agree(basis.transpose() * (basis * &probe), &probe, 1.0))
}
