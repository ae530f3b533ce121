use dimwise_shape::{Requirements, describe_shape};
use smallvec::smallvec;

use super::{Primitive, call};
use crate::signature::broadcast_batches;
use crate::{Error, Result, Signature, Tensor, Type};

/// The product of two stacks of matrices of one dtype: `(m,k),(k,n)->(m,n)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatMul;

impl MatMul {
    pub(crate) fn apply(a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![a.clone(), b.clone()];
        let mut axes = broadcast_batches(&mut operands, &[2, 2], &mut needs)?;
        let ([rows, inner], [other_inner, columns]) = (a.matrix_axes()?, b.matrix_axes()?);
        inner.pair(other_inner, &mut needs).map_err(|error| {
            let (a, b) = (describe_shape(a.axes()), describe_shape(b.axes()));
            Error::shape(format!("cannot multiply {a} by {b}: {error}"))
        })?;
        axes.extend([rows.clone(), columns.clone()]);
        Tensor::new(MatMul, operands, Type::new(a.dtype(), axes), needs)
    }
}

impl Primitive for MatMul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2, 2], 2))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, [])
    }
}
