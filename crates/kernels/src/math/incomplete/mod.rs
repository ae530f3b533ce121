//! The regularised incomplete gamma and beta functions, their logarithms and their derivatives.
//!
//! Each lane sums the series or continued fraction of the tail that converges quickly there, and
//! takes the other tail from it. Huge shapes need too many terms, and go to [`scalar`].

mod inverse;
mod scalar;

use fearless_simd::Simd;

use super::dual::{Dual, continued_fraction, series};
use super::factorial::{inverse_beta, inverse_factorial};
use super::gamma::{digamma_of_positive as digamma, digamma_rise};
use super::logarithm::{fine_log, fine_log_of_pair, log_of_ordinary, log1p};
use super::pair::Pair;
use super::scaled::Scaled;
use super::vector::{Doubles, Mask};
use super::{Operands, evaluate};
use crate::level::{Level, dispatch};
pub(crate) use inverse::{beta_inverse, gamma_inverse};

/// The side of `x` that is integrated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tail {
    Lower,
    Upper,
}

/// What is wanted of a tail. A slope is that of its logarithm, in a shape parameter.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Value,
    Log,
    SlopeInA,
    SlopeInB,
}

pub(crate) fn gamma(level: Level, args: Operands, out: &mut [u8], tail: Tail, form: Form) {
    // The continued fraction is slow for a small `x`, where only the upper tail needs it.
    let least = if (tail, form) == (Tail::Lower, Form::Value) { 6.0 } else { 0.0 };
    evaluate!(
        f64,
        level,
        args,
        out,
        |[a, x, _]| match form {
            Form::Value | Form::Log => gamma_lanes::<_, false>(a, x, least).answer(tail, form),
            _ => gamma_lanes::<_, true>(a, x, least).answer(tail, form),
        },
        scalar::gamma(a, x, tail, form)
    );
}

pub(crate) fn beta(level: Level, args: Operands, out: &mut [u8], tail: Tail, form: Form) {
    evaluate!(
        f64,
        level,
        args,
        out,
        |[a, b, x]| match form {
            Form::Value | Form::Log => beta_lanes::<_, false>(a, b, x, form).answer(tail, form),
            _ => beta_lanes::<_, true>(a, b, x, form).answer(tail, form),
        },
        scalar::beta(a, b, x, tail, form)
    );
}

pub(crate) fn gamma_log_density(level: Level, args: Operands, out: &mut [u8]) {
    evaluate!(
        f64,
        level,
        args,
        out,
        |[a, x, _]| gamma_power(a, x).times(a / x).log().only_if(gamma_is_moderate(a, x)),
        scalar::gamma_log_density(a, x)
    );
}

pub(crate) fn beta_log_density(level: Level, args: Operands, out: &mut [u8]) {
    evaluate!(
        f64,
        level,
        args,
        out,
        |[a, b, x]| {
            beta_power(a, b, x).times(1.0 / (-x).fma(x, x)).log().only_if(beta_is_moderate(a, b, x))
        },
        scalar::beta_log_density(a, b, x)
    );
}

#[inline(always)]
fn gamma_is_moderate<S: Simd>(a: Doubles<S>, x: Doubles<S>) -> Mask<S, f64> {
    a.is_between(1e-100, 5e3) & x.is_between(1e-300, 1e100)
}

#[inline(always)]
fn beta_is_moderate<S: Simd>(a: Doubles<S>, b: Doubles<S>, x: Doubles<S>) -> Mask<S, f64> {
    a.is_between(1e-100, 1e4) & b.is_between(1e-100, 1e4) & x.is_between(1e-300, 1.0)
}

/// `x^a exp(-x) / gamma(a + 1)`.
#[inline(always)]
fn gamma_power<S: Simd>(a: Doubles<S>, x: Doubles<S>) -> Scaled<S> {
    inverse_factorial(Pair::exact(a)).times_exp(fine_log(x).times(a).plus(-x))
}

/// `x^a (1 - x)^b / beta(a, b)`.
#[inline(always)]
fn beta_power<S: Simd>(a: Doubles<S>, b: Doubles<S>, x: Doubles<S>) -> Scaled<S> {
    let log_rest = fine_log_of_pair(Pair::ordered_sum(x.constant(1.0), -x));
    inverse_beta(a, b).times_exp(fine_log(x).times(a).plus_pair(log_rest.times(b)))
}

/// The tail that was summed in each lane.
struct Summed<S: Simd> {
    /// Where that is the upper one.
    upper: Mask<S, f64>,
    size: Scaled<S>,
    /// The derivative of the size's logarithm in a shape.
    slope: Doubles<S>,
    /// The density, as that of the point's logarithm or logit, over the size.
    hazard: Doubles<S>,
}

/// Subtraction from 1 leaves too few digits of what is greater than this.
const NEARLY_ALL: f64 = 0.95;

impl<S: Simd> Summed<S> {
    #[inline(always)]
    fn answer(self, tail: Tail, form: Form) -> Doubles<S> {
        let Summed { upper, size, slope, .. } = self;
        let is_wanted = if tail == Tail::Upper { upper } else { !upper };
        let value = size.value().at_most(1.0);
        match form {
            Form::Value => (1.0 - value).only_if(value.lt(NEARLY_ALL)).unless(is_wanted, value),
            Form::Log => log1p(-value).unless(is_wanted, size.log()).only_if(value.lt(NEARLY_ALL)),
            // The scalar slopes gain less, and cost more.
            _ => (slope * value / (value - 1.0)).unless(is_wanted, slope).only_if(value.lt(0.999)),
        }
    }
}

/// Sums the upper tail only beyond `least`.
#[inline(always)]
fn gamma_lanes<S: Simd, const SLOPE: bool>(a: Doubles<S>, x: Doubles<S>, least: f64) -> Summed<S> {
    let (inside, upper) = (gamma_is_moderate(a, x), x.gt((a + 1.0).at_least(least)));
    let (shape, gap) = (Dual::new(a, 1.0), Dual::new(x - a, -1.0));
    let lower_sum = series::<S, SLOPE>(
        inside & !upper,
        Dual::new(x.constant(1.0), 0.0),
        #[inline(always)]
        |k| (shape + k).reciprocal().times(x),
    );
    let upper_sum = continued_fraction::<S, SLOPE>(
        inside & upper,
        gap + 1.0,
        #[inline(always)]
        |k| ((shape + -k) * k, gap + (2.0 * k + 1.0)),
    );
    let sum = lower_sum.unless(upper, upper_sum * shape);
    let slope = if SLOPE { log_of_ordinary(x) - digamma(a + 1.0) + sum.log_slope() } else { x };
    let size = gamma_power(a, x).times(sum.value.only_if(inside));
    Summed { upper, size, slope, hazard: a / sum.value }
}

/// By the continued fraction of DiDonato and Morris, whose terms do not cancel near the mean.
#[inline(always)]
fn beta_lanes<S: Simd, const SLOPE: bool>(
    a: Doubles<S>,
    b: Doubles<S>,
    x: Doubles<S>,
    form: Form,
) -> Summed<S> {
    let (inside, power, sum) = (beta_is_moderate(a, b, x), beta_power(a, b, x), Pair::sum(a, b));
    let gap = (-sum.low).fma(x, (-sum.high).fma(x, a));
    // The upper tail is the lower one of the mirrored distribution.
    let upper = gap.lt(x.fma(2.0, -1.0));
    let (a, b) = (a.unless(upper, b), b.unless(upper, a));
    let (x, y) = (x.unless(upper, 1.0 - x), (1.0 - x).unless(upper, x));
    let in_first = if form == Form::SlopeInA { !upper } else { upper };

    let first = Dual { value: a, slope: x.constant(0.0).unless(in_first, 1.0) };
    let (second, total) = (Dual { value: b, slope: 1.0 - first.slope }, Dual::new(sum.high, 1.0));
    let gap = Dual { value: gap.unless(upper, -gap) + 1.0, slope: (-x).unless(in_first, y) };
    let mut inverse = (first + 1.0).reciprocal();
    let fraction = continued_fraction::<S, SLOPE>(
        inside,
        gap * inverse,
        #[inline(always)]
        |m| {
            let step = inverse.times(x);
            let shared = (second + -m) * m * step;
            let top = shared * step * (total + (m - 1.0));
            inverse = (first + (2.0 * m + 1.0)).reciprocal();
            let far = Dual { value: (y + 1.0).fma(m, gap.value), ..gap };
            let bottom = ((first + m) * inverse).fma(far, shared + m);
            (if m > 1.0 { top * (first + (m - 1.0)) } else { top }, bottom)
        },
    );
    let mut slope = x;
    if SLOPE {
        let (base, rest) = (y.unless(in_first, x), x.unless(in_first, y));
        let log = log_of_ordinary(base).unless(rest.lt(0.5), log1p(-rest));
        let growth =
            digamma_rise(b.unless(in_first, a + 1.0), sum.high, a.unless(in_first, b - 1.0));
        slope = log + growth + fraction.log_slope();
    }
    let size = power.times(fraction.value.only_if(inside) / a);
    Summed { upper, size, slope, hazard: a / fraction.value }
}
