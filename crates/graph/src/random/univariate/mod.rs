//! Families whose draws are scalars.

use std::f64::consts::TAU;

use dimwise_scalar::DType;
use dimwise_shape::Axes;

use super::family::{Constraint, Definition, Parameter};

pub(super) static ALL: &[&Definition] = &[&NORMAL];

pub(crate) static NORMAL: Definition = Definition {
    name: "normal",
    parameters: &[Parameter::real("loc", 0), Parameter::real("scale", 0)],
    dtype: DType::F64,
    support_rank: 0,
    support: |_, _| Ok(Axes::new()),
    constraints: |p| {
        Ok(vec![Constraint {
            holds: p[1].less(0)?.invert()?,
            message: "scale may not be negative",
        }])
    },
    sample: |noise, p| noise.normal()? * &p[1] + &p[0],
    log_density: |x, p| ((x - &p[0]) / &p[1])?.square()? * -0.5 - &(p[1].log()? + 0.5 * TAU.ln())?,
};
