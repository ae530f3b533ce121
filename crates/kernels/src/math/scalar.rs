//! Scalar functions that `libm` and `xsf` lack, or do not give as SciPy does or well enough.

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
