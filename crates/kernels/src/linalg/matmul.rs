//! The choice of a kernel for a matrix product, and its split into fixed blocks.

use dimwise_scalar::{DType, Reduction};

use super::products::{Arithmetic, Logic, by_dots, by_rows};
use super::vectors::{SHORT, TINY, by_scaled_rows, by_short_rows, by_tiny_dots};
use super::{Matrix, large};
use crate::element::{cast_mut, typed};
use crate::parallel::for_chunks;
use crate::{Level, Mover, Reducer};

/// Up to this `k` and `n`, an element of a product with several columns is summed in order of `k`, whatever the layout or `m`.
const SMALL: usize = 32;
/// About the bytes of a matrix that are copied at a time, for a product with a vector.
const BLOCK: usize = 16 << 10;
/// A `b` with more elements than this is too costly to pack for every few hundred rows of a product,
/// if that has so many rows and columns.
const UNCACHED: usize = 1 << 21;
const MIN_BLOCKED_SIDE: usize = 512;
/// The multiplications that are worth a task of their own.
const TASK: usize = 1 << 16;

/// Evaluates `$body` with `$T` naming the type of the elements and `$R` their arithmetic.
macro_rules! in_ring {
    ($dtype:expr, $T:ident, $R:ident => $body:expr) => {
        if $dtype == DType::Bool {
            type $T = u8;
            type $R = Logic;
            $body
        } else {
            type $R = Arithmetic;
            typed!(wrapping $dtype, $T => $body)
        }
    };
}

/// Writes the products of `batch` matrices `a` (`m` by `k`) and `b` (`k` by `n`) in C order.
///
/// Integers wrap, and booleans give the "or" of "and"s. The result does not depend on `parallel`.
/// When `k` and `n` are at most 32 and `n` is not 1, a row of it depends on that row of `a` and on
/// `b` alone. So it does for any `n` if `k` is below 4.
pub fn matmul(
    level: Level,
    dtype: DType,
    [mut batch, mut m, k, n]: [usize; 4],
    mut a: Matrix,
    b: Matrix,
    out: &mut [u8],
    parallel: bool,
) {
    let row = n * dtype.bytes();
    assert_eq!(out.len(), batch * m * row, "the output is not of the product's size");
    if out.is_empty() || k == 0 {
        return out.fill(0);
    }
    if b.batch_stride == 0 && (m == 1 || a.batch_stride == a.row_stride.wrapping_mul(m as isize)) {
        a.row_stride = if m == 1 { a.batch_stride } else { a.row_stride };
        (batch, m) = (1, batch * m);
    }
    if dtype.is_float()
        && k > SMALL
        && k * n > UNCACHED
        && m >= MIN_BLOCKED_SIDE
        && n >= MIN_BLOCKED_SIDE
    {
        return typed!(float dtype, T => for (i, out) in cast_mut::<T>(out).chunks_mut(m * n).enumerate() {
            let (a, b) = (a.starting_at(i, 0, 0), b.starting_at(i, 0, 0));
            large::multiply_in_blocks::<T>(level, [m, k, n], [a, b], out, parallel);
        });
    }
    // Each block of rows packs `b` anew, so a large product needs tall blocks.
    let rows = (TASK / (k * n)).max(if n == 1 { 64 } else { 256 }).next_multiple_of(64);
    let matrices = (TASK / (m * k * n)).clamp(1, batch);
    for_chunks(out, matrices * m * row, parallel, &|chunk, out| {
        let (a, b) = (a.starting_at(chunk * matrices, 0, 0), b.starting_at(chunk * matrices, 0, 0));
        if matrices > 1 {
            return multiply(level, dtype, [out.len() / (m * row), m, k, n], a, b, out);
        }
        // Columns of `a` are read whole, which short blocks would break up.
        let rows = if a.row_stride == 1 { rows.max(2048) } else { rows };
        for_chunks(out, rows * row, parallel, &|block, out| {
            let a = a.starting_at(0, block * rows, 0);
            multiply(level, dtype, [1, out.len() / row, k, n], a, b, out);
        });
    });
}

fn multiply(level: Level, dtype: DType, shape: [usize; 4], a: Matrix, b: Matrix, out: &mut [u8]) {
    let [batch, m, k, n] = shape;
    let small = k < 4 || n <= SMALL && k <= if n == 1 { SMALL / 2 } else { SMALL };
    if dtype.is_float() {
        if n == 1
            && m <= TINY
            && (2..=TINY).contains(&k)
            && typed!(float dtype, T => by_tiny_dots::<T>(level, [m, k], a, b, cast_mut(out)))
        {
            return;
        }
        let (left, right) = if m == 1 { (a, b) } else { (b.transposed(), a.transposed()) };
        if (m == 1) != (n == 1)
            && k > SMALL
            && m * n > SMALL
            && right.row_stride != 1
            && right.column_stride != 1
        {
            for (i, out) in out.chunks_mut(m * n * dtype.bytes()).enumerate() {
                by_packed_blocks(
                    level,
                    dtype,
                    k,
                    left.starting_at(i, 0, 0),
                    right.starting_at(i, 0, 0),
                    out,
                );
            }
            return;
        }
        let scales_rows = (m == 1) != (n == 1) && k > SMALL && right.column_stride == 1;
        if scales_rows || (n == 1 && m > SMALL && (4..=SHORT).contains(&k) && a.column_stride == 1)
        {
            let [left, right] = if scales_rows { [left, right] } else { [a, b] };
            return typed!(float dtype, T => for (i, out) in cast_mut::<T>(out).chunks_mut(m * n).enumerate() {
                let kernel = if scales_rows { by_scaled_rows::<T> } else { by_short_rows::<T> };
                kernel(level, k, left.starting_at(i, 0, 0), right.starting_at(i, 0, 0), out);
            });
        }
    }
    if n == 1 && m > 1 && a.row_stride == 1 {
        // The transposed product has the same layout, and long rows.
        return along_rows(level, dtype, [batch, 1, k, m], b.transposed(), a.transposed(), out);
    }
    if !small && (m == 1 || n == 1) && a.column_stride == 1 && b.row_stride == 1 {
        let (rows, column) = if n == 1 { (a, b) } else { (b.transposed(), a.transposed()) };
        for (i, out) in out.chunks_mut(m * n * dtype.bytes()).enumerate() {
            let (rows, column) = (rows.starting_at(i, 0, 0), column.starting_at(i, 0, 0));
            in_ring!(dtype, T, R => by_dots::<T, R>(level, k, rows, column, cast_mut(out)));
        }
    } else if small || !dtype.is_float() || (m == 1 && n > 1 && b.column_stride == 1) {
        along_rows(level, dtype, shape, a, b, out);
    } else {
        typed!(float dtype, T => for (i, out) in cast_mut::<T>(out).chunks_mut(m * n).enumerate() {
            large::multiply([m, k, n], a.starting_at(i, 0, 0), b.starting_at(i, 0, 0), out);
        });
    }
}

/// Multiplies the row `a` of length `k` by `b`, which is contiguous along neither axis. Each block
/// of `b` is used while its copy is in the cache.
fn by_packed_blocks(level: Level, dtype: DType, k: usize, a: Matrix, b: Matrix, out: &mut [u8]) {
    let (width, mut vector) = (dtype.bytes(), Vec::new());
    let (n, a) = (
        out.len() / width,
        with_contiguous_rows(level, width, [1, 1, k], Matrix { batch_stride: 0, ..a }, &mut vector),
    );
    let takes_terms = b.column_stride.unsigned_abs() <= b.row_stride.unsigned_abs();
    let (lines, [count, len]) = if takes_terms { (b, [k, n]) } else { (b.transposed(), [n, k]) };
    // The kernels take eight lines at a time, unless so many would not fit any cache.
    let most =
        (BLOCK / (len * width)).clamp(1, count).next_multiple_of(if len < 1 << 16 { 8 } else { 1 });
    let mut room = crate::halt::zeroed::<u64>(((most + 1) * len * width).div_ceil(8));
    let (partial, block) = bytemuck::cast_slice_mut(&mut room).split_at_mut(len * width);
    let (mover, sum) = (Mover::new(level, width), Reducer::new(level, Reduction::Sum, dtype));
    for first in (0..count).step_by(most) {
        let rows = most.min(count - first);
        for (row, line) in block.chunks_exact_mut(len * width).take(rows).enumerate() {
            mover.load(
                lines.bytes,
                lines.starting_at(0, first + row, 0).offset,
                lines.column_stride,
                line,
            );
        }
        let packed = Matrix {
            bytes: block,
            offset: 0,
            batch_stride: 0,
            row_stride: len as isize,
            column_stride: 1,
        };
        if !takes_terms {
            let out = &mut out[first * width..][..rows * width];
            multiply(level, dtype, [1, rows, k, 1], packed, a.transposed(), out);
            continue;
        }
        let (weights, target) =
            (a.starting_at(0, 0, first), if first == 0 { &mut *out } else { &mut *partial });
        typed!(float dtype, T => by_scaled_rows::<T>(level, rows, weights, packed, cast_mut(target)));
        if first > 0 {
            sum.accumulate(out, partial);
        }
    }
}

fn along_rows(level: Level, dtype: DType, shape: [usize; 4], a: Matrix, b: Matrix, out: &mut [u8]) {
    let [batch, m, k, n] = shape;
    let (mut left, mut right) = (Vec::new(), Vec::new());
    // The elements of `a` are read one by one, so short rows may as well have gaps.
    let a = match (k, a.column_stride) {
        (5..=SMALL, 0..) => a,
        _ => with_contiguous_rows(level, dtype.bytes(), [batch, m, k], a, &mut left),
    };
    let b = with_contiguous_rows(level, dtype.bytes(), [batch, k, n], b, &mut right);
    in_ring!(dtype, T, R => by_rows::<T, R>(level, shape, a, b, cast_mut(out)));
}

/// `matrix` if its rows are contiguous, or else a copy of it in `storage`.
#[inline]
fn with_contiguous_rows<'a>(
    level: Level,
    width: usize,
    [batch, rows, columns]: [usize; 3],
    matrix: Matrix<'a>,
    storage: &'a mut Vec<u64>,
) -> Matrix<'a> {
    if matrix.column_stride == 1 || columns == 1 {
        return matrix;
    }
    let (batch, batch_stride) =
        if matrix.batch_stride == 0 { (1, 0) } else { (batch, rows * columns) };
    let size = batch * rows * columns * width;
    *storage = crate::halt::zeroed(size.div_ceil(8));
    let bytes = &mut bytemuck::cast_slice_mut(storage)[..size];
    matrix.pack(level, width, [batch, rows, columns], bytes);
    let (batch_stride, row_stride) = (batch_stride as isize, columns as isize);
    Matrix { bytes, offset: 0, batch_stride, row_stride, column_stride: 1 }
}
