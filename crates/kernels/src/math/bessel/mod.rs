//! The modified Bessel functions.
//!
//! Orders 0 and 1 have polynomials. For any other, far from the origin of the plane of order and
//! argument both kinds use Debye's expansion. Near it, the first kind uses its power series and
//! the second its integral. All three also give the derivative in the order.

pub(crate) mod scalar;

use std::f64::consts::{FRAC_PI_2, TAU};

use fearless_simd::Simd;

use super::coefficients::{I0_FAR, I0_NEAR, I1_FAR, I1_NEAR};
use super::dual::{Dual, NEGLIGIBLE, series};
use super::exponential::{exp, expm1};
use super::factorial::inverse_factorial;
use super::gamma::digamma_of_positive;
use super::logarithm::{fine_log, fine_log_of_pair};
use super::pair::Pair;
use super::scaled::Scaled;
use super::vector::{Doubles, Mask, Vector};
use super::{Operands, evaluate};
use crate::element::Float;
use crate::level::{Level, dispatch};

/// The first kind of order 1 if `ODD` and else of order 0, times `exp(-|x|)` if `SCALED`.
#[inline(always)]
fn low_order<S: Simd, T: Float, const ODD: bool, const SCALED: bool>(
    x: Vector<S, T>,
) -> Vector<S, T> {
    let (size, square) = (x.abs(), Pair::product(x, x));
    let (near, mut value) = (size.lt(8.0), size);
    if near.any_true() {
        let rest = if ODD { square.high.through(&I1_NEAR) } else { square.high.through(&I0_NEAR) };
        // The slope in the square is about `rest * (1 + size / 4)`, which makes up for its rounding.
        let sum = square.high.fma(rest, (square.low * rest).fma(size.fma(0.25, 1.0), 1.0));
        value = if ODD { sum * 0.5 * size } else { sum };
        value = if SCALED { value * exp(-size) } else { value };
    }
    if (!near).any_true() {
        let t = 16.0 / size - 1.0;
        let far = if ODD { t.through(&I1_FAR) } else { t.through(&I0_FAR) } / size.sqrt();
        let far = if SCALED { far } else { far * exp(size) };
        value = far.only_if(far.lt(f64::INFINITY)).unless(near, value);
    }
    if ODD { value.times_sign(x) } else { value }
}

macro_rules! low_orders {
    ($($name:ident $odd:literal $scaled:literal),*) => {$(
        #[inline(always)]
        pub(crate) fn $name<S: Simd, T: Float>(x: Vector<S, T>) -> Vector<S, T> {
            low_order::<S, T, $odd, $scaled>(x)
        }
    )*};
}
low_orders!(i0 false false, i1 true false, i0e false true, i1e true true);

/// What is wanted of a Bessel function.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Value,
    /// The value without its exponential growth or decay in `x`.
    Scaled,
    LogScaled,
    /// The derivative of the logarithm in the order.
    Slope,
}

pub(crate) fn first_kind(level: Level, args: Operands, out: &mut [u8], output: Output) {
    evaluate!(
        f64,
        level,
        args,
        out,
        |[v, x, _]| everywhere match output {
            Output::Slope => first_kind_lanes::<_, true>(v, x, output),
            _ => first_kind_lanes::<_, false>(v, x, output),
        },
        scalar::first_kind(level, v, x, output)
    );
}

pub(crate) fn second_kind(level: Level, args: Operands, out: &mut [u8], output: Output) {
    evaluate!(
        f64,
        level,
        args,
        out,
        |[v, x, _]| everywhere match output {
            Output::Slope => second_kind_lanes::<_, true>(v.abs(), x, output).times_sign(v),
            _ => second_kind_lanes::<_, false>(v.abs(), x, output),
        },
        scalar::second_kind(v, x, output)
    );
}

/// Formulas take orders and arguments below this, and arguments above its reciprocal.
const HUGE: f64 = 1e140;
/// The radius from which Debye's expansion is exact to rounding.
const FAR: f64 = 40.0;
const DEBYE_TERMS: usize = 14;

/// Row `k` is Debye's polynomial `u(k, p) / p^k` in `p²`.
static DEBYE: [[f64; DEBYE_TERMS]; DEBYE_TERMS] = {
    let (mut rows, mut k) = ([[0.0; DEBYE_TERMS]; DEBYE_TERMS], 0);
    rows[0][0] = 1.0;
    while k + 1 < DEBYE_TERMS {
        let mut j = 0;
        while j <= k {
            let power = (k + 2 * j) as f64;
            rows[k + 1][j] += rows[k][j] * (power / 2.0 + 0.125 / (power + 1.0));
            rows[k + 1][j + 1] -= rows[k][j] * (power / 2.0 + 0.625 / (power + 3.0));
            j += 1;
        }
        k += 1;
    }
    rows
};

/// The peak of `exp(vt - x (cosh(t) - 1))`, whose integral is twice the scaled second kind.
struct Peak<S: Simd> {
    /// `hypot(v, x)`, which is the curvature of the logarithm.
    radius: Doubles<S>,
    /// `asinh(v / x)`.
    position: Doubles<S>,
    log_height: Pair<S, f64>,
}

impl<S: Simd> Peak<S> {
    #[inline(always)]
    fn new(v: Doubles<S>, x: Doubles<S>) -> Self {
        let square = Pair::product(v, v);
        let radius = square.plus_pair(Pair::product(x, x)).sqrt();
        let growth = radius.plus(v).over(Pair::exact(x)).normalised();
        let position = fine_log_of_pair(growth);
        let log_height = position.times(v).plus_pair(square.over(radius.plus(x)).negated());
        Peak { radius: radius.high, position: position.rounded(), log_height }
    }

    /// Debye's series over the root of the radius, and the slope of its logarithm. `sign` is 1 for
    /// the first kind and -1 for the second.
    #[inline(always)]
    fn debye(&self, v: Doubles<S>, sign: f64) -> (Doubles<S>, Doubles<S>) {
        let inverse = Dual { value: self.radius, slope: v / self.radius }.reciprocal();
        let ratio = Dual::new(v, 1.0) * inverse;
        let (square, step) = (ratio * ratio, inverse * sign);
        let mut sum = Dual::new(v.constant(0.0), 0.0);
        for (k, row) in DEBYE.iter().enumerate().rev() {
            let mut term = Dual::new(v.constant(row[k]), 0.0);
            for &coefficient in row[..k].iter().rev() {
                term = term.fma(square, Dual::new(v.constant(coefficient), 0.0));
            }
            sum = sum.fma(step, term);
        }
        (sum.value / self.radius.sqrt(), inverse.log_slope().fma(0.5, sum.log_slope()))
    }

    /// Half the integral in units of the height, by the trapezoid rule, and its mean distance from
    /// the peak. Lanes end within 3,000 steps, since `x` is not tiny.
    #[inline(always)]
    fn integral(
        &self,
        mut active: Mask<S, f64>,
        v: Doubles<S>,
        x: Doubles<S>,
    ) -> (Doubles<S>, Doubles<S>) {
        let step = 0.68 / (self.radius + 9.0).sqrt();
        let (rise, half_excess) = (expm1(step), 0.5 * x * x / (self.radius + v));
        let zero = v.constant(0.0);
        let (mut up, mut sum, mut moment, mut k) = (zero, v.constant(1.0), zero, 0.0);
        while active.any_true() {
            k += 1.0;
            // `expm1` of `u` and of `-u`.
            up = up.fma(rise, rise) + up;
            let (u, down) = (step * k, -up / (up + 1.0));
            let even = half_excess * up * down;
            let right = zero.unless(active, exp(v.fma(u - up, even)));
            let left = zero.unless(active, exp((-v).fma(u + down, even)));
            (sum, moment) = (sum + (left + right), u.fma(right - left, moment));
            active = left.gt(sum * NEGLIGIBLE);
        }
        (sum * step * 0.5, moment / sum)
    }
}

/// The `output` of a function whose scaled form is `scaled`, and `exp(-growth)` times its value.
#[inline(always)]
fn answer<S: Simd>(scaled: Scaled<S>, growth: Doubles<S>, output: Output) -> Doubles<S> {
    if output == Output::LogScaled {
        return scaled.log();
    }
    if output == Output::Value { scaled.times_exp(Pair::exact(growth)) } else { scaled }.value()
}

#[inline(always)]
fn first_kind_lanes<S: Simd, const SLOPE: bool>(
    v: Doubles<S>,
    signed: Doubles<S>,
    output: Output,
) -> Doubles<S> {
    // Whole orders are even in the order, and even or odd in the argument.
    let whole = v.floor().eq(v);
    let (v, x) = if SLOPE {
        (v, signed)
    } else {
        (v.unless(whole, v.abs()), signed.unless(whole, signed.abs()))
    };
    let inside = v.is_between(-1.0, HUGE) & x.is_between(1.0 / HUGE, HUGE);
    let far = v.fma(v, x * x).ge(FAR * FAR);
    let (mut scaled, mut slope) = (Scaled { factor: x, exponent: Pair::exact(x) }, x);
    if (inside & !far).any_true() {
        let (order, square) = (Dual::new(v, 1.0), Pair::product(x, x * 0.25));
        let sum = series::<S, SLOPE>(
            inside & !far,
            Dual::new(x.constant(1.0), 0.0),
            #[inline(always)]
            |k| ((order + k) * k).reciprocal().times(square.high),
        );
        let log = fine_log(x * 0.5);
        scaled =
            inverse_factorial(Pair::exact(v)).times_exp(log.times(v).plus(-x)).times(sum.value);
        if SLOPE {
            slope = log.rounded() - digamma_of_positive(v + 1.0) + sum.log_slope();
        }
    }
    if (inside & far).any_true() {
        let peak = Peak::new(v, x);
        let (sum, sum_slope) = peak.debye(v, 1.0);
        let expanded = Scaled { factor: sum / TAU.sqrt(), exponent: peak.log_height.negated() };
        (scaled, slope) =
            (scaled.unless(far, expanded), slope.unless(far, sum_slope - peak.position));
    }
    if SLOPE {
        return slope.only_if(inside);
    }
    let value = answer(scaled, x, output);
    let flipped = if output == Output::LogScaled { x.constant(f64::NAN) } else { -value };
    value.unless(signed.lt(0.0) & (v * 0.5).floor().ne(v * 0.5), flipped).only_if(inside)
}

#[inline(always)]
fn second_kind_lanes<S: Simd, const SLOPE: bool>(
    v: Doubles<S>,
    x: Doubles<S>,
    output: Output,
) -> Doubles<S> {
    let inside = v.lt(HUGE) & x.is_between(1.0 / HUGE, HUGE);
    let peak = Peak::new(v, x);
    let far = peak.radius.ge(FAR);
    let (mut factor, mut slope) = peak.integral(inside & !far, v, x);
    if (inside & far).any_true() {
        let (sum, sum_slope) = peak.debye(v, -1.0);
        (factor, slope) =
            (factor.unless(far, sum * FRAC_PI_2.sqrt()), slope.unless(far, sum_slope));
    }
    let scaled = Scaled { factor, exponent: peak.log_height };
    if SLOPE { peak.position + slope } else { answer(scaled, -x, output) }.only_if(inside)
}
