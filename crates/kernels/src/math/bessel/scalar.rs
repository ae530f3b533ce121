//! The Bessel functions where their formulas give up: at negative orders of the first kind, and at
//! arguments so tiny or huge that one term of a series is exact.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, TAU};

use bytemuck::{bytes_of, bytes_of_mut};
use libm::{exp, lgamma, log};
use xsf::digamma;

use super::{HUGE, Output};
use crate::Level;
use crate::math::Operands;

/// `scaled * exp(|x|)`, which overflows only if the product does.
fn grown(scaled: f64, x: f64) -> f64 {
    let root = exp(0.5 * x.abs().min(1.4e3));
    if x.is_infinite() { root * root * 1f64.copysign(scaled) } else { scaled * root * root }
}

pub(crate) fn i0(x: f64) -> f64 {
    grown(xsf::bessel_i0e(x), x)
}

pub(crate) fn i1(x: f64) -> f64 {
    grown(xsf::bessel_i1e(x), x)
}

/// The `output` of a function, from the logarithm of its scaled form and the slope of that.
fn answer(log_scaled: f64, slope: f64, growth: f64, output: Output) -> f64 {
    match output {
        Output::Value if growth.is_infinite() => exp(growth),
        Output::Value => exp(log_scaled + growth),
        Output::Scaled => exp(log_scaled),
        Output::LogScaled => log_scaled,
        Output::Slope => slope,
    }
}

/// The first term of Debye's expansion. `sign` is 1 for the first kind and -1 for the second.
fn far(v: f64, x: f64, sign: f64, output: Output) -> f64 {
    let position = if v / x < HUGE { libm::asinh(v / x) } else { log(v) - log(x) + LN_2 };
    let log_height = v * (position - libm::tanh(0.5 * position));
    let log_radius = log(libm::hypot(0.5 * v, 0.5 * x)) + LN_2;
    let constant = if sign > 0.0 { -log(TAU) } else { log(FRAC_PI_2) };
    answer(0.5 * (constant - log_radius) - sign * log_height, -sign * position, sign * x, output)
}

pub(super) fn first_kind(level: Level, v: f64, x: f64, output: Output) -> f64 {
    let at = |kind: fn(Level, Operands, &mut [u8], Output), v: f64, x: f64, output| {
        let mut result = 0.0;
        kind(level, [bytes_of(&v), bytes_of(&x), bytes_of(&x)], bytes_of_mut(&mut result), output);
        result
    };
    let whole = v.fract() == 0.0;
    if v.is_nan() || x.is_nan() || v == f64::NEG_INFINITY {
        f64::NAN
    } else if x < 0.0 {
        match output {
            Output::Value | Output::Scaled if whole => {
                xsf::cospi(v) * first_kind(level, v, -x, output)
            }
            Output::LogScaled if v % 2.0 == 0.0 => first_kind(level, v, -x, output),
            _ => f64::NAN,
        }
    } else if x == 0.0 && output == Output::Slope {
        // At zero, the order changes nothing.
        0.0
    } else if v < 0.0 && whole && output != Output::Slope {
        at(super::first_kind, -v, x, output)
    } else if x >= HUGE && v < 0.0 {
        far(v.abs(), x, 1.0, output) * if output == Output::Slope { -1.0 } else { 1.0 }
    } else if x >= HUGE || v >= HUGE {
        far(v, x, 1.0, output)
    } else if x <= 1.0 / HUGE && !(v < 0.0 && whole) {
        let log_half = log(x) - LN_2;
        let (log_gamma, sign) = libm::lgamma_r(v + 1.0);
        let size = if v == 0.0 { -x } else { v * log_half - log_gamma };
        let power = libm::pow(x, v) * libm::exp2(-v) / libm::tgamma(v + 1.0);
        match output {
            Output::Slope => log_half - digamma(v + 1.0),
            Output::LogScaled => size + log(f64::from(sign)),
            _ if power.is_normal() => power,
            _ => f64::from(sign) * exp(size),
        }
    } else if v > -1.0 {
        // The formula has no other reason to give up, and reflection would lead back here.
        f64::NAN
    } else {
        // The reflection formula, `I(-w) = I(w) + 2/π sin(πw) K(w)`.
        let (first, second) = (super::first_kind, super::second_kind);
        let (w, weight) = (-v, FRAC_2_PI * xsf::sinpi(-v));
        let log_first = at(first, w, x, Output::LogScaled);
        let log_second = at(second, w, x, Output::LogScaled) - 2.0 * x;
        // Both are in units of the larger.
        let unit = log_first.max(log_second);
        let (i, k) = (exp(log_first - unit), exp(log_second - unit));
        match output {
            Output::Value => at(first, w, x, output) + weight * at(second, w, x, output),
            Output::Scaled if x < 300.0 && log_second + 2.0 * x < 700.0 => {
                at(first, w, x, output) + weight * at(second, w, x, output) * exp(-2.0 * x)
            }
            Output::Scaled => (i + weight * k) * exp(0.5 * unit) * exp(0.5 * unit),
            Output::LogScaled => unit + log(i + weight * k),
            Output::Slope => {
                let of_second = 2.0 * xsf::cospi(w) + weight * at(second, w, x, output);
                -(i * at(first, w, x, output) + k * of_second) / (i + weight * k)
            }
        }
    }
}

pub(super) fn second_kind(v: f64, x: f64, output: Output) -> f64 {
    if v.is_nan() || x.is_nan() || x < 0.0 {
        return f64::NAN;
    }
    if v < 0.0 {
        return second_kind(-v, x, output) * if output == Output::Slope { -1.0 } else { 1.0 };
    }
    if x == 0.0 {
        return answer(f64::INFINITY, 0.0, 0.0, output);
    }
    if x >= HUGE || v >= HUGE {
        return far(v, x, -1.0, output);
    }
    let depth = LN_2 - log(x);
    if v >= 0.25 {
        let value = 0.5 * libm::tgamma(v) * libm::exp2(v) * libm::pow(x, -v);
        return match output {
            Output::Value | Output::Scaled if value.is_finite() => value,
            _ => answer(lgamma(v) - LN_2 + v * depth, digamma(v) + depth, 0.0, output),
        };
    }
    // The terms in `x^v` and `x^-v` make a hyperbolic sine, whose angle is `v * reach`.
    let v = v.max(1e-100);
    let (above, below) = (xsf::lgam1p(v), xsf::lgam1p(-v));
    let angle = v * depth + 0.5 * (above - below);
    let value = libm::sinh(angle) / v * exp(0.5 * (above + below));
    let (rising, falling) = (digamma(1.0 + v), digamma(1.0 - v));
    let reach = depth + 0.5 * (rising + falling);
    let growth =
        if angle < 1e-3 { reach * angle / 3.0 } else { reach / libm::tanh(angle) - 1.0 / v };
    answer(log(value), growth + 0.5 * (rising - falling), 0.0, output)
}
