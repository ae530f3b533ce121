//! The table of distributions.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};
use smallvec::smallvec;

use crate::ops::{Cholesky, MatMul, Positions, Sample};
use crate::{Error, Result, Tensor};

/// A family of distributions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// `(),()->()`: the mean and the standard deviation.
    Normal,
    /// `(n),(n,n)->(n)`: the mean and the covariance.
    MultivariateNormal,
}

const NEGATIVE_SCALE: &str = "scale may not be negative";

impl Family {
    /// Every family.
    pub const ALL: &[Family] = &[Family::Normal, Family::MultivariateNormal];
    /// NumPy's name for the family.
    pub fn name(self) -> &'static str {
        match self {
            Family::Normal => "normal",
            Family::MultivariateNormal => "multivariate_normal",
        }
    }

    /// The number of core axes of each parameter.
    pub(crate) fn parameter_ranks(self) -> &'static [usize] {
        match self {
            Family::Normal => &[0, 0],
            Family::MultivariateNormal => &[1, 2],
        }
    }

    /// The number of axes of one draw.
    pub(crate) fn support_rank(self) -> usize {
        match self {
            Family::Normal => 0,
            Family::MultivariateNormal => 1,
        }
    }

    pub(crate) fn dtype(self) -> DType {
        DType::F64
    }

    /// Refuses what is sure to fail at every call.
    pub(crate) fn check_constants(self, parameters: &[Tensor]) -> Result<()> {
        let (name, count) = (self.name(), self.parameter_ranks().len());
        if parameters.len() != count {
            return Err(Error::dtype(format!("{name} takes {count} parameters")));
        }
        match self {
            Family::Normal if parameters[1].as_number().is_some_and(|scale| scale < 0.0) => {
                Err(Error::value(NEGATIVE_SCALE))
            }
            _ => Ok(()),
        }
    }

    /// The axes of one draw.
    pub(crate) fn support(self, parameters: &[Tensor], needs: &mut Requirements) -> Result<Axes> {
        match self {
            Family::Normal => Ok(Axes::new()),
            Family::MultivariateNormal => {
                let cov = parameters[1].square_axes(needs)?;
                Ok(smallvec![parameters[0].split_last_axis()?.0.pair(&cov[cov.len() - 2], needs)?])
            }
        }
    }

    /// The draw, spelled out in ops that a back end can run.
    pub(crate) fn sample(
        self,
        key: &Tensor,
        positions: &Tensor,
        parameters: &[Tensor],
    ) -> Result<Tensor> {
        match self {
            Family::Normal => {
                let (loc, scale) = (&parameters[0], &parameters[1]);
                let scale = scale.check(&scale.less(0)?.logical_not()?, NEGATIVE_SCALE)?;
                Sample::apply(key, positions)?.multiply(scale)?.add(loc)
            }
            Family::MultivariateNormal => {
                let (mean, cov) = (&parameters[0], &parameters[1]);
                let factor = Cholesky { semidefinite: true }.apply(cov)?;
                let message = "cov must be symmetric and positive semidefinite";
                let factor = factor.check(&factor.equal(&factor)?, message)?;

                let length = mean.split_last_axis()?.0.size();
                let within =
                    Positions::of(smallvec![1.into(), length.into()], Requirements::default())?;
                let positions =
                    positions.expand_dims(-1)?.expand_dims(-1)?.multiply(length)?.add(within)?;
                let rows =
                    MatMul::apply(&Sample::apply(key, &positions)?, &factor.matrix_transpose()?)?;
                rows.squeeze(-2)?.add(mean)
            }
        }
    }
}
