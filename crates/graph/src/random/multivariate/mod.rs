//! Families whose draws are vectors or matrices.

use dimwise_scalar::DType;
use smallvec::smallvec;

use super::family::{Constraint, Definition, Parameter};
use crate::Error;
use crate::ops::{Cholesky, MatMul};

pub(super) static ALL: &[&Definition] = &[&MULTIVARIATE_NORMAL];

pub(crate) static MULTIVARIATE_NORMAL: Definition = Definition {
    name: "multivariate_normal",
    parameters: &[Parameter::real("mean", 1), Parameter::real("cov", 2)],
    dtype: DType::F64,
    support_rank: 1,
    support: |p, needs| {
        let cov = p[1].square_axes(needs)?;
        Ok(smallvec![p[0].split_last_axis()?.0.pair(&cov[cov.len() - 2], needs)?])
    },
    constraints: |p| {
        let holds = Cholesky { semidefinite: true }.apply(&p[1])?.isfinite()?.all([-2, -1])?;
        Ok(vec![Constraint { holds, message: "cov must be symmetric and positive semidefinite" }])
    },
    limits: |_| Ok(Vec::new()),
    sample: |noise, p| {
        let factor = Cholesky { semidefinite: true }.apply(&p[1])?;
        let rows = noise.within(&[1.into(), p[0].split_last_axis()?.0.clone()])?.normal()?;
        MatMul::apply(&rows, &factor.matrix_transpose()?)?.squeeze(-2)? + &p[0]
    },
    log_density: |_, _| Err(Error::value("multivariate_normal has no log-density")),
};
