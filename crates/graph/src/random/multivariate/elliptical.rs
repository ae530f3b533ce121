//! Normal and Student t vectors, and normal matrices.

use std::f64::consts::{PI, TAU};

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements};
use smallvec::smallvec;

use super::kept::{block, entries};
use super::matrices::{diagonal, half_log_det, identity, is_regular, root, solve_lower};
use super::{Joint, Law, Marginal, Sampler, no_limits, require};
use crate::build::{Operand, positions, where_, zeros};
use crate::ops::{MatMul, Solve};
use crate::random::Noise;
use crate::random::family::{Constraint, Definition, Parameter};
use crate::{Result, Tensor};

pub(super) static NORMAL: Joint = Joint {
    definition: Definition {
        name: "multivariate_normal",
        parameters: &[Parameter::real("mean", 1), Parameter::real("cov", 2)],
        dtype: DType::F64,
        support_rank: 1,
        support: vector_support,
        constraints: |p| {
            Ok(vec![semidefinite(&p[1], "cov must be symmetric and positive semidefinite")?])
        },
        limits: no_limits,
        sample: |noise, p| correlated(noise, &root(&p[1])?)? + &p[0],
        log_density: |x, p| Distance::new(&(x - &p[0])?, &regular_root(&p[1])?)?.normal(),
    },
    marginal: Ok(Marginal::of(|p, kept| {
        Ok((NORMAL.family(), vec![entries(&p[0], &[&kept[0]])?, block(&p[1], &kept[0])?]))
    })),
    observed_density: Ok(|x, observed, p| Distance::observed(x, observed, &p[0], &p[1])?.normal()),
    conditional: Ok(|sample, x, observed, p| {
        corrected(&sample(NORMAL.family(), p)?, x, observed, &p[1])
    }),
};

pub(super) static NORMAL_FROM_FACTOR: Joint = Joint {
    definition: Definition {
        name: "multivariate_normal_cholesky",
        parameters: &[Parameter::real("mean", 1), Parameter::real("chol", 2)],
        dtype: DType::F64,
        support_rank: 1,
        support: vector_support,
        constraints: |p| {
            let holds = p[1].triu(1)?.equal(0)?.bitwise_and(p[1].isfinite()?)?.all([-2, -1])?;
            Ok(vec![require(holds, "chol must be finite and lower triangular")])
        },
        limits: no_limits,
        sample: |noise, p| correlated(noise, &p[1])? + &p[0],
        log_density: |x, p| {
            let is_regular = diagonal(&p[1])?.not_equal(0)?.all(-1)?.expand_dims_at(&[-2, -1])?;
            Distance::new(&(x - &p[0])?, &p[1].check(&is_regular, SINGULAR)?)?.normal()
        },
    },
    marginal: Ok(Marginal { multiplies_out: true, ..Marginal::of(marginal_of_factor) }),
    observed_density: Ok(|x, observed, p| {
        Distance::observed(x, observed, &p[0], &outer(&p[1])?)?.normal()
    }),
    conditional: Ok(|sample, x, observed, p| {
        corrected(&sample(NORMAL_FROM_FACTOR.family(), p)?, x, observed, &outer(&p[1])?)
    }),
};

pub(super) static STUDENT_T: Joint = Joint {
    definition: Definition {
        name: "multivariate_t",
        parameters: &[
            Parameter::real("loc", 1),
            Parameter::real("shape", 2),
            Parameter::real("df", 0).rough(),
        ],
        dtype: DType::F64,
        support_rank: 1,
        support: vector_support,
        constraints: |p| {
            Ok(vec![
                semidefinite(&p[1], "shape must be symmetric and positive semidefinite")?,
                require(p[2].greater(0)?, "df must be positive"),
            ])
        },
        limits: no_limits,
        sample: |noise, p| {
            let half = (&p[2] * 0.5)?;
            let stretch = ((half.log()? - noise.part(0)?.log_gamma(&half)?)? * 0.5)?.exp()?;
            let stretch = where_(half.isinf()?, 1, stretch)?.expand_dims(-1)?;
            correlated(noise, &root(&p[1])?)? * stretch + p[0].clone()
        },
        log_density: |x, p| Distance::new(&(x - &p[0])?, &regular_root(&p[1])?)?.student(&p[2]),
    },
    marginal: Ok(Marginal::of(|p, kept| {
        let (loc, shape) = (entries(&p[0], &[&kept[0]])?, block(&p[1], &kept[0])?);
        Ok((STUDENT_T.family(), vec![loc, shape, p[2].clone()]))
    })),
    observed_density: Ok(|x, observed, p| {
        Distance::observed(x, observed, &p[0], &p[1])?.student(&p[2])
    }),
    conditional: Ok(conditional_student),
};

pub(super) static MATRIX_NORMAL: Joint = Joint {
    definition: Definition {
        name: "matrix_normal",
        parameters: &[
            Parameter::real("mean", 2),
            Parameter::real("rowcov", 2),
            Parameter::real("colcov", 2),
        ],
        dtype: DType::F64,
        support_rank: 2,
        support: |p, needs| {
            let [rows, columns] = p[0].matrix_axes()?;
            Ok(smallvec![paired(rows, &p[1], needs)?, paired(columns, &p[2], needs)?])
        },
        constraints: |p| {
            Ok(vec![
                semidefinite(&p[1], "rowcov must be symmetric and positive semidefinite")?,
                semidefinite(&p[2], "colcov must be symmetric and positive semidefinite")?,
            ])
        },
        limits: no_limits,
        sample: |noise, p| {
            let standard = noise.within(p[0].matrix_axes()?)?.normal()?;
            let rows = MatMul::apply(&standard, &root(&p[2])?.matrix_transpose()?)?;
            MatMul::apply(&root(&p[1])?, &rows)? + &p[0]
        },
        log_density: |x, p| {
            let (left, right) = (regular_root(&p[1])?, regular_root(&p[2])?);
            let half = solve_lower(&left, &(x - &p[0])?)?.matrix_transpose()?;
            let (rows, columns) = (x.length(-2)?, x.length(-1)?);
            let distance = Distance {
                squared: solve_lower(&right, &half)?.square()?.sum([-2, -1])?,
                half_log_det: (half_log_det(&left)? * &columns + (half_log_det(&right)? * &rows)?)?,
                count: Operand::from(rows * columns).to_dtype(DType::F64)?,
            };
            distance.normal()
        },
    },
    marginal: Ok(Marginal::of(|p, kept| {
        let mean = entries(&p[0], &[&kept[0], &kept[1]])?;
        Ok((MATRIX_NORMAL.family(), vec![mean, block(&p[1], &kept[0])?, block(&p[2], &kept[1])?]))
    })),
    observed_density: Ok(|x, observed, p| {
        Distance::observed(&flat(x)?, &flat(observed)?, &flat(&p[0])?, &kronecker(p)?)?.normal()
    }),
    conditional: Ok(|sample, x, observed, p| {
        let prior = sample(MATRIX_NORMAL.family(), p)?;
        let vectors = corrected(&flat(&prior)?, &flat(x)?, &flat(observed)?, &kronecker(p)?)?;
        vectors.reshape(prior.ty().axes.clone())
    }),
};

const SINGULAR: &str = "the covariance is singular, so these entries have no density; leave out \
                        those that the others determine";

/// `axis`, paired with the rows of a square matrix.
fn paired(axis: &Axis, matrix: &Tensor, needs: &mut Requirements) -> Result<Axis> {
    Ok(axis.pair(&matrix.square_axes(needs)?[matrix.rank() - 2], needs)?)
}

fn vector_support(p: &[Tensor], needs: &mut Requirements) -> Result<Axes> {
    Ok(smallvec![paired(p[0].split_last_axis()?.0, &p[1], needs)?])
}

fn semidefinite(matrix: &Tensor, message: &'static str) -> Result<Constraint> {
    // A matrix that has no root gets one that is all NaN, so one entry tells.
    let corner = diagonal(&root(matrix)?)?.index_along(matrix.rank() - 2, ..1)?;
    Ok(require(corner.isfinite()?.all(-1)?, message))
}

/// The Cholesky factor, or NaN if `cov` is no covariance. A singular one fails the call.
fn regular_root(cov: &Tensor) -> Result<Tensor> {
    let root = root(cov)?;
    let passes = is_regular(&root)?.bitwise_or(diagonal(&root)?.isnan()?.any(-1)?)?;
    root.check(&passes.expand_dims_at(&[-2, -1])?, SINGULAR)
}

fn outer(root: &Tensor) -> Result<Tensor> {
    MatMul::apply(root, &root.matrix_transpose()?)
}

/// `matrix @ vector` for each batch element, as rows so that a shared matrix gives one product.
fn transformed(matrix: &Tensor, vectors: &Tensor) -> Result<Tensor> {
    MatMul::apply(&vectors.expand_dims(-2)?, &matrix.matrix_transpose()?)?.squeeze(-2)
}

/// Normal vectors around 0, whose covariance has this root.
fn correlated(noise: &Noise, root: &Tensor) -> Result<Tensor> {
    transformed(root, &noise.within(&root.matrix_axes()?[1..])?.normal()?)
}

/// The Cholesky factor of the observed block of `cov`, set into an identity matrix.
fn observed_root(cov: &Tensor, observed: &Tensor) -> Result<Tensor> {
    let both = observed.expand_dims(-1)?.bitwise_and(observed.expand_dims(-2)?)?;
    regular_root(&where_(both, cov, identity(cov)?)?)
}

/// `prior`, a draw with covariance `cov`, moved by its regression on its error at the observed
/// entries. That is a draw from the conditional law, with no second factorisation (Matheron's rule).
fn corrected(prior: &Tensor, x: &Tensor, observed: &Tensor, cov: &Tensor) -> Result<Tensor> {
    let root = observed_root(cov, observed)?;
    let half = solve_lower(&root, &where_(observed, (x - prior)?, 0)?.expand_dims(-1)?)?;
    let back = Solve::Triangular { lower: false, unit: false };
    transformed(cov, &back.apply(&root.matrix_transpose()?, &half)?.squeeze(-1)?)? + prior
}

/// A block of the factor is no factor of the block: all of the kept rows count.
fn marginal_of_factor(p: &[Tensor], kept: &[Tensor]) -> Result<Law> {
    let columns = positions(p[1].length(-1)?)?;
    let rows = entries(&p[1], &[&kept[0], &columns])?;
    let is_lower = columns.less_equal(kept[0].expand_dims(-1)?)?.bitwise_or(rows.equal(0)?)?;
    let cov = outer(&where_(is_lower, rows, f64::NAN)?)?;
    Ok((NORMAL.family(), vec![entries(&p[0], &[&kept[0]])?, cov]))
}

fn conditional_student(
    sample: Sampler,
    x: &Tensor,
    observed: &Tensor,
    p: &[Tensor],
) -> Result<Tensor> {
    let Distance { squared, count, .. } = Distance::observed(x, observed, &p[0], &p[1])?;
    let df = (&p[2] + &count)?;
    let center = zeros(p[0].axes()[p[0].rank() - 1..].into(), DType::F64)?;
    let noise = sample(STUDENT_T.family(), &[center, p[1].clone(), df.clone()])?;
    let widening = where_(df.isinf()?, 1, ((&p[2] + squared)? / df)?)?.sqrt()?.expand_dims(-1)?;
    corrected(&(noise * widening + p[0].clone())?, x, observed, &p[1])
}

/// Each matrix as a vector, row after row.
fn flat(matrix: &Tensor) -> Result<Tensor> {
    let batch = matrix.rank() - 2;
    let groups = (0..batch).map(|at| vec![at]).chain([vec![batch, batch + 1]]);
    matrix.grouped(&groups.collect::<Vec<_>>())
}

/// The covariance of a [flat] normal matrix.
fn kronecker(p: &[Tensor]) -> Result<Tensor> {
    let product = (p[1].expand_dims_at(&[-3, -1])? * p[2].expand_dims_at(&[-4, -2])?)?;
    let rows = flat(&product)?;
    flat(&rows.move_axis(rows.rank() - 1, rows.rank() - 3)?)
}

/// All that an elliptical density needs of a value.
struct Distance {
    /// The squared Mahalanobis distance from the center.
    squared: Tensor,
    half_log_det: Tensor,
    /// The number of entries.
    count: Tensor,
}

impl Distance {
    fn new(residual: &Tensor, root: &Tensor) -> Result<Distance> {
        let squared = solve_lower(root, &residual.expand_dims(-1)?)?.square()?.sum([-2, -1])?;
        Ok(Distance {
            squared,
            half_log_det: half_log_det(root)?,
            count: Operand::from(residual.length(-1)?).to_dtype(DType::F64)?,
        })
    }

    fn observed(x: &Tensor, observed: &Tensor, center: &Tensor, cov: &Tensor) -> Result<Distance> {
        let residual = where_(observed, (x - center)?, 0)?;
        let count = observed.sum(-1)?.astype(DType::F64)?;
        Ok(Distance { count, ..Distance::new(&residual, &observed_root(cov, observed)?)? })
    }

    fn normal(&self) -> Result<Tensor> {
        &self.squared * -0.5 - (&self.count * (0.5 * TAU.ln()) + self.half_log_det.clone())?
    }

    fn student(&self, df: &Tensor) -> Result<Tensor> {
        // The ratio of gamma functions goes by way of betaln, which keeps its digits at large df.
        let half = (self.count.maximum(1)? * 0.5)?;
        let constant =
            (half.gammaln()? - (df * 0.5)?.betaln(&half)? - (&half * (df * PI)?.log()?)?)?;
        let decay = ((df + &self.count)? * 0.5 * (&self.squared / df)?.log1p()?)?;
        let density = (where_(self.count.equal(0)?, 0, constant)? - &self.half_log_det - decay)?;
        where_(df.isinf()?, self.normal()?, density)
    }
}
