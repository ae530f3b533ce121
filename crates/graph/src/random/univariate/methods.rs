//! A method of [`Generator`] for each family.

use dimwise_scalar::DType;
use dimwise_shape::Axes;

use super::{bounded, counts, finite, gamma, location, noncentral, positive};
use crate::build::Operand;
use crate::random::checks::INT64_END;
use crate::random::{Family, Generator};
use crate::{Error, Result, Tensor, operation};

macro_rules! methods {
    ($(
        $(#[$doc:meta])*
        $name:ident($($parameter:ident),*) => $family:path $([$($fixed:expr),*])?;
    )*) => {
        impl Generator {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(
                &self,
                $($parameter: impl Into<Operand>,)*
                size: Option<Axes>,
            ) -> Result<Tensor> {
                self.draw(Family(&$family), &[$($parameter.into(),)* $($($fixed.into()),*)?], size)
            }
        )*}
    };
}

methods! {
    /// Numbers strictly between 0 and 1.
    random() => bounded::UNIFORM[0.0, 1.0];
    /// Numbers spread evenly from `low` to `high`.
    uniform(low, high) => bounded::UNIFORM;
    /// Numbers from 0 to 1 with a density of `a * x^(a - 1)`.
    power(a) => bounded::POWER;
    /// Numbers whose density rises in a line from `left` to `mode`, and falls to `right`.
    triangular(left, mode, right) => bounded::TRIANGULAR;
    /// Normal numbers that are from `a` to `b` standard deviations from `loc`.
    truncnorm(a, b, loc, scale) => bounded::TRUNCNORM;
    /// Angles from -π to π around `mu`, with concentration `kappa`.
    vonmises(mu, kappa) => bounded::VONMISES;

    /// Normal numbers with mean `loc` and standard deviation `scale`.
    normal(loc, scale) => location::NORMAL;
    /// Normal numbers with mean 0 and standard deviation 1.
    standard_normal() => location::NORMAL[0.0, 1.0];
    /// `loc` plus the magnitude of a normal number with standard deviation `scale`.
    halfnorm(loc, scale) => location::HALFNORM;
    /// Student's t with `df` degrees of freedom, a location and a scale.
    t(df, loc, scale) => location::STUDENT_T;
    /// Student's t with `df` degrees of freedom.
    standard_t(df) => location::STUDENT_T[0.0, 1.0];
    /// Cauchy numbers with a location and a scale.
    cauchy(loc, scale) => location::CAUCHY;
    /// Cauchy numbers with location 0 and scale 1.
    standard_cauchy() => location::CAUCHY[0.0, 1.0];
    /// Laplace, or double exponential, numbers.
    laplace(loc, scale) => location::LAPLACE;
    /// Logistic numbers.
    logistic(loc, scale) => location::LOGISTIC;
    /// Gumbel numbers, as for a maximum.
    gumbel(loc, scale) => location::GUMBEL;

    /// Exponential numbers with mean `scale`.
    exponential(scale) => positive::EXPONENTIAL;
    /// Exponential numbers with mean 1.
    standard_exponential() => positive::EXPONENTIAL[1.0];
    /// Numbers whose logarithm is normal with this mean and standard deviation.
    lognormal(mean, sigma) => positive::LOGNORMAL;
    /// Pareto numbers of the second kind, which start at 0.
    pareto(a) => positive::PARETO;
    /// Rayleigh numbers with mode `scale`.
    rayleigh(scale) => positive::RAYLEIGH;
    /// Inverse Gaussian numbers.
    wald(mean, scale) => positive::WALD;
    /// Weibull numbers with shape `a` and scale 1.
    weibull(a) => positive::WEIBULL;

    /// Gamma numbers with mean `shape * scale`.
    gamma(shape, scale) => gamma::GAMMA;
    /// Gamma numbers with scale 1.
    standard_gamma(shape) => gamma::GAMMA[1.0];
    /// Chi-squared numbers with `df` degrees of freedom.
    chisquare(df) => gamma::CHISQUARE;
    /// `loc` plus `scale` over a gamma number of shape `a`.
    invgamma(a, loc, scale) => gamma::INVGAMMA;
    /// Beta numbers with mean `a / (a + b)`.
    beta(a, b) => gamma::BETA;
    /// Fisher's ratio of variances.
    f(dfnum, dfden) => gamma::F;
    /// Chi-squared numbers with noncentrality `nonc`.
    noncentral_chisquare(df, nonc) => noncentral::NONCENTRAL_CHISQUARE;
    /// Fisher's ratio of variances, with noncentrality `nonc` in the numerator.
    noncentral_f(dfnum, dfden, nonc) => noncentral::NONCENTRAL_F;

    /// Poisson counts with mean `lam`.
    poisson(lam) => counts::POISSON;
    /// The failures before success number `n`, each trial succeeding with chance `p`.
    negative_binomial(n, p) => counts::NEGATIVE_BINOMIAL;
    /// The trials up to and including the first success.
    geometric(p) => counts::GEOMETRIC;
    /// Counts from 1 up, with chances in proportion to `p^k / k`.
    logseries(p) => counts::LOGSERIES;
    /// Counts from 1 up, with chances in proportion to `k^-a`.
    zipf(a) => counts::ZIPF;

    /// 1 with chance `p`, else 0.
    bernoulli(p) => finite::BERNOULLI;
    /// A position along the last axis of `p`, which holds their chances.
    categorical(p) => finite::CATEGORICAL;
    /// The successes in `n` trials, each with chance `p`.
    binomial(n, p) => finite::BINOMIAL;
    /// The successes in `n` trials that share one chance, which is a beta number.
    betabinom(n, a, b) => finite::BETABINOM;
    /// The good items among `nsample` that are taken without replacement.
    hypergeometric(ngood, nbad, nsample) => finite::HYPERGEOMETRIC;
}

impl Generator {
    /// Integers of `dtype` from `low` up to `high`, which is included only with `endpoint`.
    #[track_caller]
    pub fn integers(
        &self,
        low: impl Into<Operand>,
        high: impl Into<Operand>,
        size: Option<Axes>,
        dtype: DType,
        endpoint: bool,
    ) -> Result<Tensor> {
        operation("integers", || {
            let family =
                if dtype == DType::U64 { &finite::UNSIGNED_INTEGERS } else { &finite::INTEGERS };
            let bounds = [
                bound("low", low.into(), 0, dtype, family.dtype)?,
                bound("high", high.into(), (!endpoint).into(), dtype, family.dtype)?,
            ];
            self.draw(Family(family), &bounds, size)?.astype(dtype)
        })
    }
}

/// `value - excess` in the dtype `wide`, given that it fits in `dtype`.
fn bound(name: &str, value: Operand, excess: i128, dtype: DType, wide: DType) -> Result<Operand> {
    let Some((min, max)) = dtype.integer_range() else {
        return Err(Error::dtype(format!("the dtype must be an integer or bool, not {dtype}")));
    };
    let (min, max) = (min + excess, max + excess);
    let message = format!("{name} must be a whole number from {min} to {max} for {dtype}");
    let value = match value {
        Operand::Float(value) if value.fract() == 0.0 => Operand::Int(value as i128),
        Operand::Bool(value) => Operand::Int(value.into()),
        value => value,
    };
    let tensor = match value {
        Operand::Int(value) if (min..=max).contains(&value) => {
            return Ok(Operand::Int(value - excess));
        }
        Operand::Int(_) | Operand::Float(_) => return Err(Error::value(message)),
        value => value.to_tensor()?,
    };
    let mut fits = tensor
        .greater_equal(Operand::Int(min))?
        .bitwise_and(tensor.less_equal(Operand::Int(max))?)?;
    if tensor.dtype().is_float() {
        let end = if wide == DType::U64 { 2.0 * INT64_END } else { INT64_END };
        fits = fits.bitwise_and(tensor.floor()?.equal(&tensor)?)?.bitwise_and(tensor.less(end)?)?;
    }
    Ok(tensor.check(&fits, &message)?.astype(wide)?.subtract(Operand::Int(excess))?.into())
}
