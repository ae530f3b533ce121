//! The transcendentals against scalar libraries. Those err too, so the bounds here are the sum of
//! both errors; `tools/accuracy.py` measures ours alone.

use dimwise_kernels::{Kernel, Level};
use dimwise_scalar::DType;
use dimwise_scalar::ScalarOp::{self, *};

use crate::support::{Array, EDGES, Source, run};

type Reference = fn(f64, f64) -> f64;

fn logaddexp(a: f64, b: f64) -> f64 {
    if a == b { a + std::f64::consts::LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// Each op, its reference, and the ULPs by which they may differ.
const REFERENCES: &[(ScalarOp, Reference, f64)] = &[
    (Exp, |x, _| x.exp(), 2.0),
    (Exp2, |x, _| x.exp2(), 2.0),
    (Expm1, |x, _| x.exp_m1(), 2.0),
    (Log, |x, _| x.ln(), 2.0),
    (Log2, |x, _| x.log2(), 2.0),
    (Log10, |x, _| libm::log10(x), 2.0),
    (Log1p, |x, _| x.ln_1p(), 2.0),
    (Power, f64::powf, 2.0),
    (Cbrt, |x, _| libm::cbrt(x), 1.0),
    (Hypot, f64::hypot, 2.0),
    (Sin, |x, _| x.sin(), 2.0),
    (Cos, |x, _| x.cos(), 2.0),
    (Tan, |x, _| x.tan(), 2.0),
    (Arcsin, |x, _| x.asin(), 2.0),
    (Arccos, |x, _| x.acos(), 2.0),
    (Arctan, |x, _| x.atan(), 2.0),
    (Arctan2, f64::atan2, 2.0),
    (Sinh, |x, _| x.sinh(), 3.0),
    (Cosh, |x, _| x.cosh(), 3.0),
    (Tanh, |x, _| x.tanh(), 3.0),
    (Arcsinh, |x, _| libm::asinh(x), 3.0),
    (Arccosh, |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 3.0),
    (Arctanh, |x, _| libm::atanh(x), 3.0),
    (Expit, |x, _| if x < -40.0 { x.exp() } else { xsf::expit(x) }, 4.0),
    (Logit, |x, _| xsf::logit(x), 4.0),
    (Softplus, |x, _| logaddexp(x, 0.0), 3.0),
    (LogAddExp, logaddexp, 3.0),
    (XLogY, |x, y| if x == 0.0 && !y.is_nan() { 0.0 } else { x * y.ln() }, 3.0),
    (XLog1pY, |x, y| if x == 0.0 && !y.is_nan() { 0.0 } else { x * y.ln_1p() }, 3.0),
    (Erf, |x, _| libm::erf(x), 2.0),
    (Erfc, |x, _| libm::erfc(x), 5.0),
    (Erfcx, |x, _| xsf::erfcx(x), 8.0),
    (Ndtr, |x, _| libm::erfc(-x / std::f64::consts::SQRT_2) / 2.0, 8.0),
    (LogNdtr, |x, _| xsf::log_ndtr(x), 8.0),
    (Ndtri, |x, _| xsf::ndtri(x), 8.0),
    (GammaLn, |x, _| if x.is_finite() { libm::lgamma(x) } else { x }, 6.0),
    (Digamma, |x, _| xsf::digamma(x), 8.0),
    (Log1mExp, |x, _| if x > -0.7 { (-x.exp_m1()).ln() } else { (-x.exp()).ln_1p() }, 4.0),
    (ErfInv, |x, _| xsf::erfinv(x), 8.0),
    (ErfcInv, |x, _| xsf::erfcinv(x), 8.0),
    (Gamma, |x, _| libm::tgamma(x), 12.0),
    (I0e, |x, _| xsf::bessel_i0e(x), 10.0),
    (I1e, |x, _| xsf::bessel_i1e(x), 16.0),
];

/// What a reference loses to the rounding of its own intermediate results.
fn reference_error(op: ScalarOp, x: f64, value: f64) -> f64 {
    let squared = 2.0 * x.abs().min(40.0).powi(2) * value.abs();
    f64::EPSILON
        * match op {
            Erfcx | Ndtr if x < 0.0 => squared,
            LogNdtr if x > 0.0 => squared,
            _ => 0.0,
        }
}

/// The size of the terms that cancel near the roots of `op`, whose error a result inherits.
fn cancelling_terms(op: ScalarOp, x: f64) -> f64 {
    match op {
        LogAddExp => 1.0,
        GammaLn if x < 0.0 && x > -20.0 => libm::lgamma(2.0 - x).max(1.0),
        Digamma if x < 0.0 => (3.0 - x).ln(),
        _ => 0.0,
    }
}

fn arguments(seed: u64, edge: fn(usize) -> usize) -> impl Iterator<Item = f64> {
    let mut source = Source(seed << 32);
    let edges = (0..EDGES.len().pow(2)).map(move |i| EDGES[edge(i)]);
    edges.chain((0..6000).map(move |i| {
        let unit = source.between(-1.0, 1.0);
        match i % 6 {
            0 => unit,
            1 => 12.0 * unit,
            2 => 760.0 * unit,
            3 => unit * source.between(-150.0, 128.0).exp2(),
            4 => unit * source.between(-1080.0, 1023.0).exp2(),
            _ => (unit * source.between(0.0, 32.0).exp2()).round() * std::f64::consts::FRAC_PI_2,
        }
    }))
}

#[test]
fn functions_match_scalar_libraries_over_the_whole_range() {
    let precisions = [
        (DType::F32, f64::from(f32::EPSILON), f64::from(f32::MIN_POSITIVE)),
        (DType::F64, f64::EPSILON, f64::MIN_POSITIVE),
    ];
    for (dtype, epsilon, least) in precisions {
        let args = [
            Array::of_floats(dtype, arguments(1, |i| i % EDGES.len())),
            Array::of_floats(dtype, arguments(2, |i| i / EDGES.len())),
        ];
        let points: Vec<_> = args[0].floats().into_iter().zip(args[1].floats()).collect();
        for &(op, reference, ulps) in REFERENCES {
            let expected = Array::of_floats(dtype, points.iter().map(|&(x, y)| reference(x, y)));
            for level in Level::available() {
                let got = run(Kernel::map(level, op, dtype).unwrap(), &args[..op.arity()], dtype);
                let results = got.unwrap().floats().into_iter().zip(expected.floats());
                for (&(x, y), (got, expected)) in points.iter().zip(results) {
                    let size = cancelling_terms(op, x).max(least).max(expected.abs());
                    let ulp = size.log2().floor().exp2() * epsilon;
                    let allowed = ulps * ulp + reference_error(op, x, expected);
                    // `erfcinv` crosses zero at 1, where neither sign is the right one.
                    // The odd `i1e` may keep the sign of a zero, which SciPy's drops.
                    let is_signless =
                        op == LogAddExp || op == ErfcInv && x == 1.0 || op == I1e && x == 0.0;
                    let close = expected.is_finite()
                        && (got - expected).abs() <= allowed
                        && (is_signless || got.signum() == expected.signum());
                    assert!(
                        close
                            || got == expected && got.is_infinite()
                            || got.is_nan() && expected.is_nan(),
                        "{op:?}({x:e}, {y:e}) in {dtype} at {}: {got:e}, not {expected:e}",
                        level.name()
                    );
                }
            }
        }
    }
}

#[test]
fn answers_that_a_float_holds_are_exact() {
    let mut cases = vec![(Exp, 0.0, 0.0, 1.0), (Cos, 0.0, 0.0, 1.0), (Cosh, 0.0, 0.0, 1.0)];
    cases.extend([(Erfc, 0.0, 0.0, 1.0), (Erfcx, 0.0, 0.0, 1.0), (Ndtr, 0.0, 0.0, 0.5)]);
    cases.extend([(Expit, 0.0, 0.0, 0.5), (Hypot, 3.0, 4.0, 5.0), (Ndtri, 0.5, 0.0, 0.0)]);
    cases.extend([(GammaLn, 1.0, 0.0, 0.0), (GammaLn, 2.0, 0.0, 0.0), (Logit, 0.5, 0.0, 0.0)]);
    for n in 0..=10 {
        let x = f64::from(n);
        cases.extend([(Log10, 10f64.powi(n), 0.0, x), (Log2, 2f64.powi(n), 0.0, x)]);
        cases.extend([(Exp2, x, 0.0, 2f64.powi(n)), (Cbrt, x.powi(3), 0.0, x)]);
        cases.extend((-5..=5).map(f64::from).map(|base| (Power, base, x, base.powi(n))));
        cases.push((Power, x * x, 0.5, x));
    }
    for level in Level::available() {
        for dtype in [DType::F32, DType::F64] {
            for &(op, x, y, expected) in &cases {
                let args = [x, y].map(|arg| Array::of_floats(dtype, [arg].into_iter()));
                let got = run(Kernel::map(level, op, dtype).unwrap(), &args[..op.arity()], dtype);
                assert_eq!(got.unwrap().floats(), [expected], "{op:?}({x}, {y}) in {dtype}");
            }
        }
    }
}

#[test]
fn gammainccinv_keeps_its_digits_at_subnormal_probabilities() {
    for q in [5e-324, 4e-323, 3e-318, 1e-310] {
        let args = [3.0, q].map(|arg| Array::of_floats(DType::F64, [arg].into_iter()));
        let kernel = Kernel::map(Level::best(), GammaIncCInv, DType::F64).unwrap();
        let x = run(kernel, &args, DType::F64).unwrap().floats()[0];
        let log_tail = (1.0 + x + x * x / 2.0).ln() - x;
        assert!((log_tail - q.ln()).abs() < 1e-12, "{x} at {q:e}");
    }
}
