//! Matrix products in which an element depends on its own row and column alone.
//!
//! The kernel sums in order as long as a product is small. So a large one is cut into small ones,
//! whose results are added in order too.

use bytemuck::cast_slice_mut;
use dimwise_kernels::{Level, Matrix, Reducer, matmul};
use dimwise_scalar::{DType, Reduction};
use rayon::prelude::*;

use super::SMALL;

/// The rows of one task. Their sums for one panel of columns stay in the first-level cache.
const ROWS: usize = 64;

/// As [`matmul`], for floats.
pub(crate) fn multiply(
    level: Level,
    dtype: DType,
    [batch, m, k, n]: [usize; 4],
    [a, b]: [Matrix; 2],
    out: &mut [u8],
    parallel: bool,
) {
    if n == 1 && a.batch_stride == 0 && m > 1 {
        // One matrix times many columns is many rows times its transpose, with the same layout.
        let rows = Matrix { row_stride: b.batch_stride, column_stride: b.row_stride, ..b };
        let columns = Matrix { row_stride: a.column_stride, column_stride: a.row_stride, ..a };
        return multiply(level, dtype, [1, batch, k, m], [rows, columns], out, parallel);
    }
    if k < 4 || (k <= SMALL && (2..=SMALL).contains(&n)) {
        return matmul(level, dtype, [batch, m, k, n], a, b, out, parallel);
    }
    if batch > 1 && m == 1 && b.batch_stride == 0 {
        let rows = Matrix { row_stride: a.batch_stride, ..a };
        return multiply(level, dtype, [1, batch, k, n], [rows, b], out, parallel);
    }
    let (row, matrices) = (n * dtype.bytes(), (ROWS / m).max(1));
    for_blocks(out, matrices * m * row, parallel, |stack, out| {
        let count = out.len() / (m * row);
        let [a, b] = [a, b].map(|matrix| moved(matrix, [stack * matrices, 0, 0]));
        for_blocks(out, ROWS * row, parallel, |block, out| {
            let shape = [count, out.len() / (count * row), k, n];
            by_panels(level, dtype, shape, [moved(a, [0, block * ROWS, 0]), b], out);
        });
    });
}

fn by_panels(
    level: Level,
    dtype: DType,
    [batch, m, k, n]: [usize; 4],
    [a, b]: [Matrix; 2],
    out: &mut [u8],
) {
    let (width, reducer) = (dtype.bytes(), Reducer::new(level, Reduction::Sum, dtype));
    let mut storage = vec![0u64; 2 * batch * m * n.clamp(2, SMALL)];
    for column in (0..n).step_by(SMALL) {
        let columns = SMALL.min(n - column);
        // A lone column would go to another kernel, so it is taken twice.
        let (taken, column_stride) = if columns == 1 { (2, 0) } else { (columns, b.column_stride) };
        let panel = Matrix { column_stride, ..moved(b, [0, 0, column]) };
        let bytes = batch * m * taken * width;
        let (sums, more) = cast_slice_mut(&mut storage)[..2 * bytes].split_at_mut(bytes);
        for term in (0..k).step_by(SMALL) {
            let shape = [batch, m, SMALL.min(k - term), taken];
            let (a, b) = (moved(a, [0, 0, term]), moved(panel, [0, term, 0]));
            matmul(level, dtype, shape, a, b, if term == 0 { sums } else { more }, false);
            if term > 0 {
                reducer.accumulate(sums, more);
            }
        }
        for (out, sums) in out.chunks_exact_mut(n * width).zip(sums.chunks_exact(taken * width)) {
            out[column * width..][..columns * width].copy_from_slice(&sums[..columns * width]);
        }
    }
}

/// The part of `matrix` that starts at this matrix, row and column.
fn moved(matrix: Matrix, start: [usize; 3]) -> Matrix {
    let strides = [matrix.batch_stride, matrix.row_stride, matrix.column_stride];
    let shift: isize = start.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
    Matrix { offset: matrix.offset.wrapping_add_signed(shift), ..matrix }
}

fn for_blocks(
    out: &mut [u8],
    bytes: usize,
    parallel: bool,
    work: impl Fn(usize, &mut [u8]) + Sync,
) {
    let task = |(at, out): (usize, &mut [u8])| {
        dimwise_kernels::Stop::checkpoint();
        work(at, out)
    };
    if parallel {
        out.par_chunks_mut(bytes).enumerate().for_each(task);
    } else {
        out.chunks_mut(bytes).enumerate().for_each(task);
    }
}
