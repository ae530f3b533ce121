use dimwise_shape::Requirements;

use super::{Constant, Primitive};
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Array, Buffer, Error, Result, Signature, Tensor, Type};

/// A tall, constant float matrix times a vector, or its transpose times one.
///
/// Both go over the rows once, so they can share a loop with the elementwise work between them. The
/// first operand holds the matrix in [panels](MatVec::PANEL). The op appears only at the very end of
/// the rewrites, in place of a [`MatMul`](super::MatMul).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatVec {
    /// Whether the vector weighs the rows.
    pub transposed: bool,
}

impl MatVec {
    /// The rows in a panel, which holds them column after column. The last is filled up with zeros.
    pub const PANEL: usize = 64;
    /// The most columns. Some hundred rows of these stay in the second-level cache.
    pub const MAX_COLUMNS: usize = 256;

    /// The panels of a float matrix, or of its transpose if that is the taller.
    pub(crate) fn panels(matrix: &Array) -> Result<Tensor> {
        fn pack<T: bytemuck::Pod>(from: &[u8], [rows, columns]: [usize; 2], [down, across]: [usize; 2], to: &mut [u8]) {
            let from: &[T] = bytemuck::cast_slice(from);
            for (at, line) in bytemuck::cast_slice_mut::<_, T>(to).chunks_exact_mut(MatVec::PANEL).enumerate() {
                let (first, column) = (at / columns * MatVec::PANEL, at % columns);
                for (to, row) in line.iter_mut().zip(first..) {
                    *to = if row < rows { from[row * down + column * across] } else { T::zeroed() };
                }
            }
        }
        let (dtype, [a, b]) = (matrix.dtype(), [0, 1].map(|at| matrix.shape()[at]));
        let (lengths, strides) = if a > b { ([a, b], [b, 1]) } else { ([b, a], [1, b]) };
        let shape = [lengths[0].div_ceil(MatVec::PANEL), lengths[1], MatVec::PANEL];
        let mut buffer = Buffer::new(Array::bytes_needed(dtype, &shape)?)?;
        let pack = if dtype.bytes() == 4 { pack::<f32> } else { pack::<f64> };
        pack(matrix.bytes(), lengths, strides, &mut buffer);
        Constant::of(Array::from_buffer(dtype, &shape, buffer)?)
    }

    /// The product, which has `length` elements.
    pub(crate) fn apply(self, panels: &Tensor, vector: &Tensor, length: i64) -> Result<Tensor> {
        let ty = Type::new(panels.dtype(), [length]);
        Tensor::new(self, [panels.clone(), vector.clone()], ty, Requirements::default())
    }
}

impl Primitive for MatVec {
    fn name(&self) -> &'static str {
        if self.transposed { "vecmat" } else { "matvec" }
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.no_derivative()
    }

    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Err(Error::value("a graph that is ready to run cannot be mapped"))
    }
}
