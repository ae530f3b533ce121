//! Scalar functions that `libm` and `xsf` lack, or whose edge cases differ there from SciPy's.

pub(crate) fn logaddexp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    a.max(b) + libm::log1p(libm::exp(-gap))
}

pub(crate) fn expit(x: f64) -> f64 {
    let small = libm::exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

pub(crate) fn arccosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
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
