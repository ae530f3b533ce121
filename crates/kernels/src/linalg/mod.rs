//! Batched matrix products and factorisations.

mod across;
mod cholesky;
mod decompose;
mod large;
mod lu;
mod matmul;
mod orthogonal;
mod panels;
mod products;
mod semidefinite;
mod solve;
mod spectrum;
mod tridiagonal;
mod vectors;

pub use cholesky::{cholesky, cholesky_inverse};
pub use decompose::{Decomposition, decompose};
pub use lu::lu;
pub use matmul::matmul;
pub use panels::{MAX_PANEL_COLUMNS, PANEL, panel_dots, panel_sums};
pub use solve::{Factors, solve};

use crate::element::{Element, cast, step};

/// A batch of matrices. Its offset and strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// The memory that holds every element.
    pub bytes: &'a [u8],
    /// Where the first element of the first matrix is.
    pub offset: usize,
    /// The distance from one matrix to the next.
    pub batch_stride: isize,
    /// The distance from one row to the next.
    pub row_stride: isize,
    /// The distance from one column to the next.
    pub column_stride: isize,
}

impl<'a> Matrix<'a> {
    /// One matrix in C order.
    fn from_rows<T: Element>(elements: &'a [T], columns: usize) -> Self {
        let (bytes, row_stride) = (bytemuck::cast_slice(elements), columns as isize);
        Matrix { bytes, offset: 0, batch_stride: 0, row_stride, column_stride: 1 }
    }

    /// The part that starts at this matrix, row and column.
    #[inline(always)]
    fn starting_at(self, batch: usize, row: usize, column: usize) -> Self {
        let matrix = step(self.offset, batch, self.batch_stride);
        let offset = step(step(matrix, row, self.row_stride), column, self.column_stride);
        Matrix { offset, ..self }
    }

    #[inline(always)]
    fn transposed(self) -> Self {
        Matrix { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    #[inline(always)]
    fn elements<T: Element>(self) -> &'a [T] {
        cast(self.bytes)
    }

    /// As [`Matrix::elements`], having checked that they hold all of a batch of this shape, which is not empty.
    fn checked_elements<T: Element>(self, shape: [usize; 3]) -> &'a [T] {
        let (mut low, mut high) = (self.offset as i128, self.offset as i128);
        for (len, stride) in
            shape.into_iter().zip([self.batch_stride, self.row_stride, self.column_stride])
        {
            let reach = (len as i128 - 1) * stride as i128;
            (low, high) = (low + reach.min(0), high + reach.max(0));
        }
        let elements = self.elements();
        assert!(low >= 0 && high < elements.len() as i128, "a matrix leaves its buffer");
        elements
    }

    /// An element of the first matrix.
    #[inline(always)]
    fn get<T: Element>(self, row: usize, column: usize) -> T {
        self.elements()[self.starting_at(0, row, column).offset]
    }

    /// Copies the batch to `out` in C order.
    fn pack(self, level: crate::Level, width: usize, shape: [usize; 3], out: &mut [u8]) {
        let strides = &[self.batch_stride, self.row_stride, self.column_stride];
        let view = crate::Strided { bytes: self.bytes, offset: self.offset, strides };
        crate::copy_strided(level, width, &shape, view, out, false);
    }

    /// As [`Matrix::pack`], for elements of a known type.
    fn pack_into<T: Element>(self, level: crate::Level, shape: [usize; 3], out: &mut [T]) {
        self.pack(level, size_of::<T>(), shape, bytemuck::cast_slice_mut(out));
    }

    /// A copy of the first matrix in C order.
    fn packed<T: Element>(self, level: crate::Level, rows: usize, columns: usize) -> Vec<T> {
        let mut copy = crate::halt::zeroed(rows * columns);
        self.pack_into(level, [1, rows, columns], &mut copy);
        copy
    }
}
