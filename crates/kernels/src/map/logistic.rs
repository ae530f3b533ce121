//! `softplus` and `expit` in parts, so that those of `x` and of `-x` can share the costly ones.

use dimwise_scalar::DType;

use super::Function;
use crate::element::typed;
use crate::level::dispatch;
use crate::math::{exponential, formula, logarithm, scalar};

/// One part. Together they give the bits that the whole functions do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Logistic {
    /// `exp(-abs(x))`.
    Decay,
    /// `log1p` of the decay.
    Excess,
    /// `softplus`, from `x` and its excess.
    Softplus,
    /// `expit`, from `x` and its decay.
    Expit,
}

pub(super) fn function(part: Logistic, dtype: DType) -> Function {
    match part {
        Logistic::Decay => formula!(dtype, exponential::decay, scalar_decay, x),
        Logistic::Excess => formula!(dtype, logarithm::log1p_of_fraction, libm::log1p, decay),
        Logistic::Softplus => {
            formula!(dtype, exponential::softplus_from, scalar_softplus, x, excess)
        }
        Logistic::Expit => formula!(dtype, exponential::expit_from, scalar_expit, x, decay),
    }
}

fn scalar_decay(x: f64) -> f64 {
    libm::exp(-x.abs())
}

fn scalar_softplus(x: f64, _: f64) -> f64 {
    scalar::softplus(x)
}

fn scalar_expit(x: f64, _: f64) -> f64 {
    scalar::expit(x)
}
