//! Families whose draws are scalars.
//!
//! As in NumPy, a NaN parameter of a continuous family gives NaN, and one of a discrete family is
//! not valid. A scale of 0 may be drawn from but has no density, so that is minus infinity.

mod bounded;
mod counts;
mod finite;
mod gamma;
mod location;
mod methods;
mod noncentral;
mod positive;
mod terms;

use dimwise_scalar::DType;
use dimwise_shape::Axes;

use super::Noise;
use super::family::{Constraint, Definition, Parameter};
use crate::build::where_;
use crate::{Result, Tensor};

pub(super) static ALL: &[&Definition] = &[
    &location::NORMAL,
    &location::HALFNORM,
    &location::STUDENT_T,
    &location::CAUCHY,
    &location::LAPLACE,
    &location::LOGISTIC,
    &location::GUMBEL,
    &positive::EXPONENTIAL,
    &positive::LOGNORMAL,
    &positive::PARETO,
    &positive::RAYLEIGH,
    &positive::WALD,
    &positive::WEIBULL,
    &gamma::GAMMA,
    &gamma::CHISQUARE,
    &gamma::INVGAMMA,
    &gamma::BETA,
    &gamma::F,
    &noncentral::NONCENTRAL_CHISQUARE,
    &noncentral::NONCENTRAL_F,
    &bounded::UNIFORM,
    &bounded::POWER,
    &bounded::TRIANGULAR,
    &bounded::TRUNCNORM,
    &bounded::VONMISES,
    &counts::POISSON,
    &counts::NEGATIVE_BINOMIAL,
    &counts::GEOMETRIC,
    &counts::LOGSERIES,
    &counts::ZIPF,
    &finite::INTEGERS,
    &finite::UNSIGNED_INTEGERS,
    &finite::BERNOULLI,
    &finite::CATEGORICAL,
    &finite::BINOMIAL,
    &finite::BETABINOM,
    &finite::HYPERGEOMETRIC,
];

/// A `float64` family with no limits, which every entry starts from.
const fn continuous(
    name: &'static str,
    parameters: &'static [Parameter],
    constraints: fn(&[Tensor]) -> Result<Vec<Constraint>>,
    sample: fn(&Noise, &[Tensor]) -> Result<Tensor>,
    log_density: fn(&Tensor, &[Tensor]) -> Result<Tensor>,
) -> Definition {
    Definition {
        name,
        parameters,
        dtype: DType::F64,
        support_rank: 0,
        support: |_, _| Ok(Axes::new()),
        constraints,
        limits: |_| Ok(Vec::new()),
        sample,
        log_density,
    }
}

/// Defines a family, whose rules see its parameters under their own names.
///
/// A parameter is `smooth` or `rough` as a draw has a derivative in it or not, or else a `count`.
macro_rules! family {
    (
        $(#[$doc:meta])*
        $family:ident = $name:literal($($parameter:ident: $kind:ident),*) -> $dtype:ident {
            requires: [$($holds:expr => $message:literal),* $(,)?],
            $(limits: [$($within:expr => $beyond:literal),* $(,)?],)?
            sample: |$noise:ident| $sample:expr,
            log_density: |$x:ident| $density:expr,
        }
    ) => {
        $(#[$doc])*
        pub(crate) static $family: super::Definition = super::Definition {
            dtype: dimwise_scalar::DType::$dtype,
            limits: family!(@conditions [$($parameter),*] $($($within => $beyond),*)?),
            ..super::continuous(
                $name,
                &[$(super::$kind(stringify!($parameter))),*],
                family!(@conditions [$($parameter),*] $($holds => $message),*),
                |$noise, parameters| family!(@with parameters [$($parameter),*] $sample),
                |$x, parameters| family!(@with parameters [$($parameter),*] $density),
            )
        };
    };
    (@conditions $names:tt $($holds:expr => $message:literal),*) => {
        |parameters| family!(@with parameters $names Ok(vec![
            $(super::Constraint { holds: $holds?, message: $message }),*
        ]))
    };
    (@with $all:ident [$($parameter:ident),*] $body:expr) => {{
        // Few rules need every parameter.
        #[allow(unused_variables)]
        let [$($parameter),*] = $all else {
            let names = stringify!($($parameter),*);
            return Err($crate::Error::dtype(format!("the parameters are {names}")));
        };
        $body
    }};
}
use family;

const fn smooth(name: &'static str) -> Parameter {
    Parameter::real(name, 0)
}

const fn rough(name: &'static str) -> Parameter {
    smooth(name).rough()
}

const fn count(name: &'static str) -> Parameter {
    Parameter { dtype: DType::I64, ..rough(name) }
}

const fn unsigned(name: &'static str) -> Parameter {
    Parameter { dtype: DType::U64, ..rough(name) }
}

const fn vector(name: &'static str) -> Parameter {
    Parameter::real(name, 1).rough()
}

/// Where `x` is above 0, or NaN.
fn is_positive(x: &Tensor) -> Result<Tensor> {
    x.less_equal(0)?.invert()
}

/// Where `x` is at least 0, or NaN.
fn is_nonnegative(x: &Tensor) -> Result<Tensor> {
    x.less(0)?.invert()
}

fn is_probability(p: &Tensor) -> Result<Tensor> {
    p.greater_equal(0)?.bitwise_and(p.less_equal(1)?)
}

/// `density`, but minus infinity where any of `outside` holds.
fn excluding<const N: usize>(outside: [Tensor; N], density: Result<Tensor>) -> Result<Tensor> {
    outside.into_iter().try_fold(density?, |density, out| where_(out, f64::NEG_INFINITY, density))
}

/// Where `x` is negative or infinite.
fn is_off_half_line(x: &Tensor) -> Result<Tensor> {
    x.less(0)?.bitwise_or(x.isinf()?)
}

/// Where `x` is a number, but no whole one from `least` up.
fn is_no_count(x: &Tensor, least: i64) -> Result<Tensor> {
    match x.dtype().is_float() {
        true => x.less(least)?.bitwise_or(x.floor()?.less(x)?)?.bitwise_or(x.isinf()?),
        false => x.less(least),
    }
}

/// The log-density of `loc + scale * z` at `x`, from that of `z`.
fn located(
    x: &Tensor,
    [loc, scale]: [&Tensor; 2],
    standard: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    scaled(&(x - loc)?, scale, standard)
}

/// The log-density of `scale * z` at `x`, from that of `z`.
fn scaled(
    x: &Tensor,
    scale: &Tensor,
    standard: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    excluding([scale.equal(0)?], standard(&(x / scale)?)? - scale.log())
}

impl Noise {
    /// An exponential variate of mean 1 for each element.
    fn exponential(&self) -> Result<Tensor> {
        self.uniform()?.log()?.negative()
    }
}
