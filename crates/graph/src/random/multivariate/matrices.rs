//! Random covariance and correlation matrices, all by way of Bartlett's decomposition.

use std::f64::consts::{LN_2, PI};

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};
use smallvec::smallvec;

use super::kept::block;
use super::{Joint, Law, Marginal, Rule, integers, no_limits, require};
use crate::build::{Along, Operand, eye, positions, where_};
use crate::ops::{Cholesky, MatMul, Solve};
use crate::random::Noise;
use crate::random::family::{Constraint, Definition, Parameter};
use crate::{Result, Tensor};

/// How far from 1 the diagonal of a correlation matrix may be.
const SLACK: f64 = 1e-6;
const SCATTERED: &str = "scattered entries of such a matrix have no law in closed form; only a \
                         principal block does, which you get by indexing the draw";
const SCALED: &[Parameter] = &[Parameter::real("df", 0).rough(), Parameter::real("scale", 2)];

pub(super) static WISHART: Joint = Joint {
    definition: Definition {
        name: "wishart",
        parameters: SCALED,
        dtype: DType::F64,
        support_rank: 2,
        support: scale_support,
        constraints: scale_constraints,
        limits: no_limits,
        sample: |noise, p| {
            let factor = MatMul::apply(&root(&p[1])?, &bartlett(noise, &p[0], &p[1])?)?;
            MatMul::apply(&factor, &factor.matrix_transpose()?)
        },
        log_density: |x, p| {
            let own = root(x)?;
            wishart_density(&p[0], &own, &own, &root(&p[1])?)
        },
    },
    marginal: principal(|p, kept| {
        let df = where_(has_enough_df(p)?, &p[0], f64::NAN)?;
        Ok((WISHART.family(), vec![df, block(&p[1], &kept[0])?]))
    }),
    observed_density: Err(SCATTERED),
    conditional: Err(SCATTERED),
};

pub(super) static INVERSE_WISHART: Joint = Joint {
    definition: Definition {
        name: "invwishart",
        parameters: SCALED,
        dtype: DType::F64,
        support_rank: 2,
        support: scale_support,
        constraints: scale_constraints,
        limits: no_limits,
        sample: |noise, p| {
            let upper = root(&p[1])?.matrix_transpose()?;
            let factor = solve_lower(&bartlett(noise, &p[0], &p[1])?, &upper)?;
            MatMul::apply(&factor.matrix_transpose()?, &factor)
        },
        log_density: |x, p| {
            let own = root(x)?;
            wishart_density(&p[0], &own, &root(&p[1])?, &own)
        },
    },
    marginal: principal(|p, kept| {
        let df = (&p[0] - (p[1].length(-1)? - kept[0].length(-1)?))?;
        Ok((INVERSE_WISHART.family(), vec![df, block(&p[1], &kept[0])?]))
    }),
    observed_density: Err(SCATTERED),
    conditional: Err(SCATTERED),
};

/// Its first parameter is the positions along a row, of which only the axis counts.
pub(super) static LKJ: Joint = Joint {
    definition: Definition {
        name: "lkj",
        parameters: &[integers("n", 1), Parameter::real("eta", 0).rough()],
        dtype: DType::F64,
        support_rank: 2,
        support: |p, _| {
            let side = p[0].split_last_axis()?.0;
            Ok(smallvec![side.clone(), side.clone()])
        },
        constraints: |p| {
            let holds = p[1].greater(0)?.bitwise_and(p[1].isfinite()?)?;
            Ok(vec![require(holds, "eta must be positive and finite")])
        },
        limits: no_limits,
        // The correlations of a Wishart matrix with 2*eta + n - 1 degrees of freedom.
        sample: |noise, p| {
            let factor = triangle(noise, &lkj_shapes(p)?)?;
            let rows = (&factor / factor.square()?.sum(Along::keeping(-1))?.sqrt()?)?;
            let products = MatMul::apply(&rows, &rows.matrix_transpose()?)?;
            where_(identity(&products)?, 1, products.minimum(1)?.maximum(-1)?)
        },
        log_density: |x, p| {
            // Each row but the first adds the volume of a ball, with one dimension for each above it.
            let above = positions(p[0].length(-1)?)?;
            let (half, is_first) = ((above.maximum(1)? * 0.5)?, above.equal(0)?);
            let shapes = lkj_shapes(p)?;
            let volumes = (shapes.betaln(&half)? - half.gammaln()? + (half * PI.ln())?)?;
            let own = root(x)?;
            let density = ((&p[1] - 1)? * 2 * half_log_det(&own)?)?;
            let density = (density - where_(is_first, 0, volumes)?.sum(-1)?)?;
            let is_off = (diagonal(x)? - 1)?.abs()?.greater(SLACK)?.any(-1)?;
            on_definite(&own, where_(is_off, f64::NEG_INFINITY, density)?)
        },
    },
    marginal: principal(|p, kept| {
        let (order, count) = (p[0].length(-1)?, kept[0].length(-1)?);
        let gain = (Operand::from(order - &count).to_tensor()? * 0.5)?;
        let eta = where_(p[1].greater(0)?, (&p[1] + gain)?, f64::NAN)?;
        Ok((LKJ.family(), vec![positions(count)?, eta]))
    }),
    observed_density: Err(SCATTERED),
    conditional: Err(SCATTERED),
};

const fn principal(rule: fn(&[Tensor], &[Tensor]) -> Result<Law>) -> Rule<Marginal> {
    Ok(Marginal { is_principal: true, ..Marginal::of(rule) })
}

fn scale_support(p: &[Tensor], needs: &mut Requirements) -> Result<Axes> {
    Ok(p[1].square_axes(needs)?[p[1].rank() - 2..].into())
}

fn has_enough_df(p: &[Tensor]) -> Result<Tensor> {
    p[0].greater(p[1].length(-1)? - 1)?.bitwise_and(p[0].isfinite()?)
}

fn scale_constraints(p: &[Tensor]) -> Result<Vec<Constraint>> {
    Ok(vec![
        require(has_enough_df(p)?, "df must be finite, and above the order of the matrix less 1"),
        require(is_regular(&root(&p[1])?)?, "scale must be symmetric and positive definite"),
    ])
}

/// As [`half_dfs`], but written so that a tiny `eta` is not rounded away.
fn lkj_shapes(p: &[Tensor]) -> Result<Tensor> {
    p[1].expand_dims(-1)? + (positions(p[0].length(-1)?)?.flip(0)? * 0.5)?
}

/// Half the degrees of freedom of each diagonal entry of Bartlett's factor.
fn half_dfs(df: &Tensor, matrix: &Tensor) -> Result<Tensor> {
    (df.expand_dims(-1)? - positions(matrix.length(-1)?)?)? * 0.5
}

/// The Cholesky factor of a Wishart matrix of the order of `scale`, for the identity as its scale.
fn bartlett(noise: &Noise, df: &Tensor, scale: &Tensor) -> Result<Tensor> {
    triangle(noise, &half_dfs(df, scale)?)
}

/// Normal numbers below a diagonal of the roots of twice gamma variates of these shapes.
fn triangle(noise: &Noise, shapes: &Tensor) -> Result<Tensor> {
    let side = shapes.split_last_axis()?.0;
    let below = noise.within(&[side.clone(), side.clone()])?.normal()?.tril(-1)?;
    let logs = noise.part(0)?.within(std::slice::from_ref(side))?.log_gamma(shapes)?;
    where_(identity(&below)?, ((logs + LN_2)? * 0.5)?.exp()?.expand_dims(-1)?, below)
}

/// The log-density of the Wishart or its inverse, at a value with the root `own`. The exponent is
/// the trace of one matrix over another, which have the other two roots.
fn wishart_density(df: &Tensor, own: &Tensor, over: &Tensor, under: &Tensor) -> Result<Tensor> {
    let order = Operand::from(over.length(-1)?).to_dtype(DType::F64)?;
    let log_gamma = ((&order * (&order - 1)?)? * (0.25 * PI.ln()))?;
    let log_gamma = (log_gamma + half_dfs(df, over)?.gammaln()?.sum(-1)?)?;
    let logs = (half_log_det(over)? - half_log_det(under)? - (&order * (0.5 * LN_2))?)?;
    let half_trace = (solve_lower(under, over)?.square()?.sum([-2, -1])? * 0.5)?;
    let volume = (half_log_det(own)? * (order + 1)?)?;
    on_definite(own, (df * logs - log_gamma - half_trace - volume)?)
}

/// `density` where the value, which has this root, is symmetric and positive definite.
fn on_definite(root: &Tensor, density: Tensor) -> Result<Tensor> {
    where_(is_regular(root)?, density, f64::NEG_INFINITY)
}

/// A square root of a symmetric, positive semidefinite matrix, and all NaN for any other.
pub(super) fn root(matrix: &Tensor) -> Result<Tensor> {
    Cholesky { semidefinite: true }.apply(matrix)
}

/// Whether a [`root`] is the Cholesky factor of a positive definite matrix.
pub(super) fn is_regular(root: &Tensor) -> Result<Tensor> {
    where_(identity(root)?, root.greater(0)?, root.triu(1)?.equal(0)?)?.all([-2, -1])
}

/// The boolean identity matrix of the order of `matrix`.
pub(super) fn identity(matrix: &Tensor) -> Result<Tensor> {
    let order = matrix.length(-1)?;
    eye(&order, &order, 0, DType::Bool)
}

pub(super) fn diagonal(matrix: &Tensor) -> Result<Tensor> {
    matrix.diagonal(0, -2, -1)
}

/// Half the log-determinant of the matrix that has this triangular root.
pub(super) fn half_log_det(root: &Tensor) -> Result<Tensor> {
    diagonal(root)?.abs()?.log()?.sum(-1)
}

pub(super) fn solve_lower(root: &Tensor, right: &Tensor) -> Result<Tensor> {
    Solve::Triangular { lower: true, unit: false }.apply(root, right)
}
