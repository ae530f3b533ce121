use dimwise_scalar::{DType, Reduction};
use dimwise_shape::Requirements;

use super::{Determinant, Primitive, Reduce};
use crate::build::{Along, eye, where_};
use crate::control::cond;
use crate::derive::{Backward, Pulled};
use crate::signature::broadcast_batches;
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// The gradient of the determinant of a float matrix, singular or not: `(n,n)->(n,n)`. With a second
/// matrix, it is the derivative of that gradient along it: `(n,n),(n,n)->(n,n)`.
///
/// It is spelled out before it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cofactors;

impl Cofactors {
    pub(crate) fn apply(a: &Tensor, along: Option<&Tensor>) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let square = a.square_axes(&mut needs)?;
        let mut operands = [a].into_iter().chain(along).cloned().collect();
        let cores = &[2, 2][..1 + usize::from(along.is_some())];
        let mut axes = broadcast_batches(&mut operands, cores, &mut needs)?;
        axes.extend(square[a.rank() - 2..].iter().cloned());
        Tensor::new(Cofactors, operands, Type::new(a.dtype(), axes), needs)
    }

    /// What this op stands for.
    pub(crate) fn by_factors(a: &Tensor, along: Option<&Tensor>) -> Result<Tensor> {
        if along.is_some() {
            // The formula through the inverse would lose every digit near a singular matrix.
            return by_singular_values(a, along);
        }
        let determinant = Determinant::Value.apply(a)?.expand_dims_at(&[-2, -1])?;
        let quick = (a.inv()?.matrix_transpose()? * &determinant)?;
        let tiny = if a.dtype() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let is_finite = quick.isfinite()?.all(Along::keeping([-2, -1]))?;
        let is_right = is_finite.bitwise_and(determinant.abs()?.greater_equal(tiny)?)?;
        let mended = || Ok(vec![where_(&is_right, &quick, by_singular_values(a, None)?)?]);
        Ok(cond(&is_right.all(..)?, || Ok(vec![quick.clone()]), mended)?.remove(0))
    }
}

/// For each element, the product of the others along `axis`.
fn others(x: &Tensor, axis: i64) -> Result<Tensor> {
    Reduce { reduction: Reduction::Product, axes: x.axis_set(&axis.into())? }.product_of_others(x)
}

fn identity_mask(a: &Tensor) -> Result<Tensor> {
    eye(a.length(-1)?, a.length(-1)?, 0, DType::Bool)
}

/// The cofactors of a diagonal matrix are products, and those of an orthogonal one are its own
/// elements but for a sign.
fn by_singular_values(matrix: &Tensor, along: Option<&Tensor>) -> Result<Tensor> {
    // Rows and columns are scaled first, so that a small one is not lost among the others.
    let sizes = |x: &Tensor, axis: i64| -> Result<[Tensor; 2]> {
        let size = x.abs()?.reduce_or_identity(Reduction::Max, Along::keeping(axis))?;
        let divisor = where_(size.equal(0)?, 1, &size)?;
        // A line of zeros makes the cofactors of the others zero, but not their derivatives.
        Ok([others(along.map_or(&size, |_| &divisor), -3 - axis)?, divisor])
    };
    let a = matrix.astype(DType::F64)?;
    let [of_rows, rows] = sizes(&a, -1)?;
    let [of_columns, columns] = sizes(&(&a / &rows)?, -2)?;
    let scaled = |x: &Tensor| (x / &rows)? / &columns;
    let [u, values, vh] = scaled(&a)?.svd(false)?;
    let values = values.expand_dims(-2)?;
    let left = match along {
        None => (&u * others(&values, -1))?,
        Some(along) => {
            let turned = u.matrix_transpose()?.matmul(&scaled(along)?)?.matmul(&vh.matrix_transpose()?)?;
            let is_diagonal = identity_mask(&a)?;
            let pairs = where_(&is_diagonal, 0, others(&where_(&is_diagonal, 1, values)?, -1)?)?;
            let sums = (&pairs * turned.diagonal(0, -2, -1)?.expand_dims(-2))?.sum(Along::keeping(-1))?;
            u.matmul(&where_(is_diagonal, sums, (-&pairs * turned.matrix_transpose()?)?)?)?
        }
    };
    let sign = (Determinant::Sign.apply(&u)? * Determinant::Sign.apply(&vh))?;
    let scale = ((of_rows * of_columns)? * sign.expand_dims_at(&[-2, -1]))?;
    (left.matmul(&vh)? * scale)?.astype(matrix.dtype())
}

impl Primitive for Cofactors {
    fn name(&self) -> &'static str {
        "cofactors"
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2, 2][..node.inputs().len()], 2))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.through_cores(|cotangent, at| match (step.node.inputs(), at) {
            // The cofactors of one row are linear in each other row, so they are moved in turn.
            ([a, along], 0) => {
                let is_moved = identity_mask(a)?.expand_dims(-1)?;
                let moved = where_(&is_moved, along.expand_dims(-3)?, a.expand_dims(-3)?)?;
                let rest = where_(&is_moved, 0, cotangent.expand_dims(-3)?)?;
                where_(&is_moved, 0, Cofactors::apply(&moved, Some(&rest))?)?.sum(-3)
            }
            // Second derivatives are symmetric.
            (inputs, _) => Cofactors::apply(&inputs[0], Some(cotangent)),
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
