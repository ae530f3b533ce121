//! Scalar functions that `libm` and `xsf` lack, or do not give as SciPy does or well enough.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2};

use super::coefficients::{DIGAMMA_TAIL, EULER_MACLAURIN, STIRLING};
use super::factorial::LOG_ROOT_TAU;
use super::gamma::{LARGE, ZETA_TERMS};

pub(crate) fn logaddexp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    a.max(b) + libm::log1p(libm::exp(-gap))
}

pub(crate) fn expit(x: f64) -> f64 {
    let small = libm::exp(-x.abs());
    over_sum(if x < 0.0 { small } else { 1.0 }, 1.0, small)
}

/// `top / (large + small)`, without the rounding of the sum.
fn over_sum(top: f64, large: f64, small: f64) -> f64 {
    let bottom = large + small;
    let ratio = top / bottom;
    ratio + (libm::fma(-ratio, bottom, top) - ratio * (small - (bottom - large))) / bottom
}

/// `libm`'s errs by just over 2 ULP.
pub(crate) fn tanh(x: f64) -> f64 {
    if x.abs() >= 0.55 {
        return libm::tanh(x);
    }
    let top = libm::expm1(2.0 * x.abs());
    over_sum(top, 2.0, top).copysign(x)
}

/// `libm`'s errs by just over 2 ULP near 1.
pub(crate) fn arccosh(x: f64) -> f64 {
    if !(1.0..2.0).contains(&x) {
        return if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    }
    let excess = x - 1.0;
    let root = libm::fma(x, x, -1.0).sqrt();
    let sum = root + excess;
    libm::log1p(sum) + (excess - (sum - root)) / (1.0 + sum)
}

pub(crate) fn gammaln(x: f64) -> f64 {
    if x.is_finite() { libm::lgamma(x) } else { x }
}

pub(crate) fn softplus(x: f64) -> f64 {
    logaddexp(x, 0.0)
}

pub(crate) fn xlogy(x: f64, y: f64) -> f64 {
    if x == 0.0 && !y.is_nan() { 0.0 } else { x * libm::log(y) }
}

pub(crate) fn xlog1py(x: f64, y: f64) -> f64 {
    if x == 0.0 && !y.is_nan() { 0.0 } else { x * libm::log1p(y) }
}

pub(crate) fn log1mexp(x: f64) -> f64 {
    if x > -LN_2 { libm::log(-libm::expm1(x)) } else { libm::log1p(-libm::exp(x)) }
}

/// `xsf`'s rounds the square of a negative argument, which costs up to 500 ULP.
pub(crate) fn erfcx(x: f64) -> f64 {
    if !(-27.0..0.0).contains(&x) {
        return xsf::erfcx(x);
    }
    let growth = libm::exp(x * x) * (1.0 + libm::fma(x, x, -(x * x)));
    2.0 * growth - xsf::erfcx(-x)
}

/// Newton's method on `log(erfcx(x))`, which is convex.
pub(crate) fn erfcxinv(y: f64) -> f64 {
    if y <= 0.0 || y == f64::INFINITY {
        return if y < 0.0 { f64::NAN } else { f64::INFINITY.copysign(1.0 - y) };
    }
    // `erfcx(x)` is about `2 / (√π (x + √(x² + 2)))`.
    let sum = FRAC_2_SQRT_PI / y;
    let mut x = if y > 1.0 { -libm::log(y).sqrt() } else { sum / 2.0 - 1.0 / sum };
    if y < 1e-5 {
        return x;
    }
    for _ in 0..12 {
        // Left of 1/2, this form neither overflows nor loses the root at zero.
        let excess = if x < 0.5 {
            libm::fma(x, x, libm::log1p(-libm::erf(x)) - libm::log(y))
        } else {
            libm::log(erfcx(x) / y)
        };
        let step = excess / (2.0 * x - FRAC_2_SQRT_PI / erfcx(x));
        x -= step;
        if step.abs() <= 1e-9 * x.abs() {
            break;
        }
    }
    if y == 1.0 { 0.0 } else { x }
}

/// The two orders that are used most have code of their own, which is many times faster.
pub(crate) fn jv(v: f64, x: f64) -> f64 {
    match v {
        0.0 if x.is_finite() => libm::j0(x),
        1.0 if x.is_finite() => libm::j1(x),
        _ => xsf::bessel_j(v, x),
    }
}

/// What Stirling's formula lacks of `gammaln(x)`, for an `x` that is at least [`LARGE`].
pub(super) fn stirling_rest(x: f64) -> f64 {
    STIRLING.at(1.0 / (x * x)) / x
}

/// `log(x) - digamma(x)`.
pub(super) fn log_minus_digamma(x: f64) -> f64 {
    if x < LARGE {
        return libm::log(x) - xsf::digamma(x);
    }
    (0.5 + DIGAMMA_TAIL.at(1.0 / (x * x)) / x) / x
}

/// `xsf`'s loses digits where one argument dwarfs the other.
pub(super) fn betaln(a: f64, b: f64) -> f64 {
    let (small, large) = if a < b { (a, b) } else { (b, a) };
    if !(small > 0.0 && (LARGE..f64::INFINITY).contains(&large)) {
        return xsf::betaln(a, b);
    }
    let growth = libm::log1p(small / large);
    let rest = stirling_rest(large) - stirling_rest(a + b);
    if small < LARGE {
        let shortfall = libm::fma(0.5 - small - large, growth, small);
        return libm::lgamma(small) - small * libm::log(large) + (shortfall + rest);
    }
    let constant = LOG_ROOT_TAU.0 - 0.5 * libm::log(large) + (rest + stirling_rest(small));
    constant - (small - 0.5) * libm::log1p(large / small) - large * growth
}

pub(crate) fn trigamma(x: f64) -> f64 {
    polygamma(1.0, x)
}

/// `xsf`'s overflows for a high order, and takes a step for each unit of a negative argument.
pub(super) fn polygamma(n: f64, x: f64) -> f64 {
    if n == 0.0 {
        return xsf::digamma(x);
    }
    if n < 0.0 || n.fract() != 0.0 || x.is_nan() {
        return f64::NAN;
    }
    let sign = if n % 2.0 == 0.0 { -1.0 } else { 1.0 };
    if x > 0.0 {
        return sign * polygamma_size(n, x);
    }
    if x == x.floor() {
        return sign * f64::INFINITY;
    }
    // The terms left of zero are a whole series, less its part beyond `x`.
    let (right, left) = (polygamma_size(n, x - x.floor()), polygamma_size(n, x.ceil() - x));
    let both = if sign < 0.0 && x.fract() == -0.5 { 0.0 } else { left + sign * right };
    both - polygamma_size(n, 1.0 - x)
}

/// `n!` times the Hurwitz zeta function at `n + 1` and a positive `x`.
fn polygamma_size(n: f64, x: f64) -> f64 {
    if x == f64::INFINITY {
        return 0.0;
    }
    // Terms are in units of the first, and their sum is divided by `x`.
    let term = |k: u32| libm::exp(-(n + 1.0) * libm::log1p(f64::from(k) / x));
    let (end, last) = (x + f64::from(ZETA_TERMS), term(ZETA_TERMS));
    let series = EULER_MACLAURIN.iter().enumerate().rev().fold(0.0, |series, (j, coefficient)| {
        let next = n + (2 * j + 2) as f64;
        series * (next / end) * ((next + 1.0) / end) + coefficient
    });
    let tail = if last > 0.0 { last * (series * (n + 1.0) / end + 0.5 + end / n) } else { 0.0 };
    let sum = (0..ZETA_TERMS).rev().fold(tail, |sum, k| sum + term(k)) / x;
    let root = libm::pow(x, -0.5 * n);
    let size = libm::tgamma(n + 1.0) * root * sum * root;
    if size.is_normal() {
        return size;
    }
    libm::exp(libm::lgamma(n + 1.0) - n * libm::log(x) + libm::log(sum))
}
