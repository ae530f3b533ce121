//! Norms of vectors and matrices.

use dimwise_scalar::Reduction;

use super::{Along, AxisRef};
use crate::{AxisSet, Error, Result, Tensor, operation};

/// Which norm, as NumPy's `ord` says it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// For a vector, the root of this order of the sum of such powers of the magnitudes. Order 0
    /// counts what is not zero, and the infinite orders give the extreme magnitudes.
    ///
    /// For a matrix, the greatest column sum (1), singular value (2) or row sum (infinity) of
    /// magnitudes. Their negatives give the least.
    Order(f64),
    /// The root of the sum of the squares of a matrix.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
}

impl Tensor {
    /// The norm of the vectors that these axes form together. See [`Norm::Order`].
    #[track_caller]
    pub fn vector_norm(&self, order: f64, along: impl Into<Along>) -> Result<Tensor> {
        operation("vector_norm", || {
            let (x, along) = (self.to_real()?, along.into());
            match order {
                0.0 => x.not_equal(0)?.reduce(Reduction::Sum, along, x.dtype()),
                1.0 => x.abs()?.sum(along),
                2.0 => x.square()?.sum(along)?.sqrt(),
                _ if order.is_infinite() => x.abs()?.extreme(order, along),
                _ => x.abs()?.power(order)?.sum(along)?.power(order.recip()),
            }
        })
    }

    /// The norm of each matrix in the last two axes.
    #[track_caller]
    pub fn matrix_norm(&self, norm: Norm, keepdims: bool) -> Result<Tensor> {
        operation("matrix_norm", || {
            self.matrix_axes()?;
            self.norm(Some(norm), Along { keepdims, ..[-2, -1].into() })
        })
    }

    /// A vector norm along one axis or a matrix norm along two, as NumPy's `norm`.
    ///
    /// The default is the root of the sum of squares, which also serves for all axes at once.
    #[track_caller]
    pub fn norm(&self, norm: Option<Norm>, along: impl Into<Along>) -> Result<Tensor> {
        operation("norm", || {
            let along = along.into();
            let all = || (0..self.rank()).map(AxisRef::from).collect();
            let axes = self.axis_positions(along.axes.clone().unwrap_or_else(all))?;
            match (norm, &axes[..]) {
                (None, _) if along.axes.is_none() => self.vector_norm(2.0, along),
                (None, [_]) | (None | Some(Norm::Frobenius), [_, _]) => {
                    self.vector_norm(2.0, along)
                }
                (Some(Norm::Order(order)), [_]) => self.vector_norm(order, along),
                (Some(_), [_]) => Err(Error::value("a vector has no Frobenius or nuclear norm")),
                (Some(norm), &[rows, columns]) => self.folding(along, |pair: AxisSet| {
                    let order = pair.others(self.rank()).chain([rows, columns]).map(Some);
                    self.to_real()?.arrange(order)?.induced_norm(norm)
                }),
                _ => Err(Error::shape(format!(
                    "a norm is taken along one axis or two, not {}; vector_norm takes any number",
                    axes.len()
                ))),
            }
        })
    }

    /// A matrix norm of the last two axes that is not a vector norm too.
    fn induced_norm(&self, norm: Norm) -> Result<Tensor> {
        let Norm::Order(order) = norm else { return self.svdvals()?.sum(-1) };
        let candidates = match order.abs() {
            1.0 => self.abs()?.sum(-2)?,
            2.0 => self.svdvals()?,
            f64::INFINITY => self.abs()?.sum(-1)?,
            _ => {
                return Err(Error::value(format!(
                    "a matrix has no norm of order {order}; use 1, 2, infinity or their negatives"
                )));
            }
        };
        candidates.extreme(order, (-1).into())
    }

    /// The greatest of these magnitudes, which is 0 of none, or for a negative `order` the least.
    fn extreme(&self, order: f64, along: Along) -> Result<Tensor> {
        if order < 0.0 {
            self.min(along)
        } else {
            self.reduce_or_identity(Reduction::Max, along)?.maximum(0)
        }
    }
}
