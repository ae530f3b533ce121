//! The incomplete gamma and beta functions of any arguments, one at a time.
//!
//! Values are `xsf`'s. The slope of a tail's logarithm in a shape is the mean of that shape's score
//! over the tail, which a quadrature finds in the same time for shapes of any size.

use libm::{exp, expm1, log, log1p};
use xsf::{digamma, log1pmx};

use super::{Form, Tail};
use crate::math::factorial::LOG_ROOT_TAU;
use crate::math::gamma::LARGE;
use crate::math::scalar::{betaln, log_minus_digamma, stirling_rest, xlog1py, xlogy};

/// The integral over `u > 0` of a log-concave weight, and the mean of a score under it. `at(u)`
/// gives the weight's logarithm, which is 0 at 0 and falls within about `1 / rate`, and the score.
fn integrate(rate: f64, at: impl Fn(f64) -> (f64, f64)) -> (f64, f64) {
    const STEP: f64 = 1.0 / 16.0;
    let (mut mass, mut moment) = (0.0, 0.0);
    // The trapezoid rule, after a double-exponential change of variable.
    for node in -60..200 {
        let t = f64::from(node) * STEP;
        let squeeze = exp(-t);
        let stretched = exp(t - squeeze);
        let (log_weight, score) = at(stretched / rate);
        if log_weight < -45.0 {
            break;
        }
        let weight = exp(log_weight) * stretched * (1.0 + squeeze);
        (mass, moment) = (mass + weight, moment + weight * score);
    }
    (mass * STEP / rate, moment / mass)
}

/// `log(1 + gap / size)`, or what `otherwise` makes of it where the ratio is far from 1.
fn log_ratio(gap: f64, size: f64, otherwise: f64) -> f64 {
    if gap.abs() < 0.5 * size { log1p(gap / size) } else { otherwise }
}

/// `size * log_ratio - gap`, where `log_ratio` is `log(1 + gap / size)`.
fn deviance(gap: f64, size: f64, log_ratio: f64) -> f64 {
    if gap.abs() < 0.5 * size { size * log1pmx(gap / size) } else { size * log_ratio - gap }
}

/// `log(x / a)`.
fn log_over_mean(a: f64, x: f64) -> f64 {
    log_ratio(x - a, a, if (x / a).is_normal() { log(x / a) } else { log(x) - log(a) })
}

fn is_positive(x: f64) -> bool {
    x > 0.0 && x < f64::INFINITY
}

pub(super) fn gamma_log_density(a: f64, x: f64) -> f64 {
    if !(a >= 0.0 && x >= 0.0) {
        return f64::NAN;
    }
    if a.is_infinite() || x.is_infinite() {
        return f64::NEG_INFINITY;
    }
    if a < LARGE || x == 0.0 {
        return xlogy(a - 1.0, x) - x - libm::lgamma(a.min(LARGE));
    }
    let ratio = log_over_mean(a, x);
    deviance(x - a, a, ratio) - ratio - 0.5 * log(a) - LOG_ROOT_TAU.0 - stirling_rest(a)
}

pub(super) fn gamma(a: f64, x: f64, tail: Tail, form: Form) -> f64 {
    let value = |tail| match tail {
        Tail::Lower => xsf::gammainc(a, x),
        Tail::Upper => xsf::gammaincc(a, x),
    };
    match (form, tail) {
        (Form::Value, _) => value(tail),
        (Form::Log, _) if a == 0.0 => log(value(tail)),
        (Form::Log, Tail::Lower) => xsf::log_gammainc(a, x),
        (Form::Log, Tail::Upper) => xsf::log_gammaincc(a, x),
        // At either end of `x`, the shape changes nothing.
        _ if !(is_positive(a) && is_positive(x)) => 0.0 * value(tail),
        _ => {
            let summed = if x > a + 1.0 { Tail::Upper } else { Tail::Lower };
            let slope = gamma_slope(a, x, summed);
            if summed == tail { slope } else { -slope * (value(summed) / value(tail)) }
        }
    }
}

/// `xsf`'s has few digits for a subnormal `q`, so Newton's method goes on with logarithms.
pub(super) fn gammainccinv(a: f64, q: f64) -> f64 {
    let mut x = xsf::gammainccinv(a, q);
    if q.is_subnormal() && x > a + 1.0 && x < 1e15 {
        for _ in 0..4 {
            let log_tail = xsf::log_gammaincc(a, x);
            x += (log_tail - log(q)) * exp(log_tail - gamma_log_density(a, x));
        }
    }
    x
}

fn gamma_slope(a: f64, x: f64, tail: Tail) -> f64 {
    if tail == Tail::Lower && a < 1.0 {
        // The mean of the score cancels as the shape nears zero, so one term is taken off.
        let share = xsf::gammainc(a + 1.0, x) / xsf::gammainc(a, x).max(f64::MIN_POSITIVE);
        return (1.0 - share) * (log(x) - digamma(a + 1.0)) + share * gamma_slope(a + 1.0, x, tail);
    }
    // The variable is the logarithm of a point over `x`.
    let (_, mean) = integrate((a - x).abs() + x.sqrt(), |u| {
        let u = if tail == Tail::Lower { -u } else { u };
        let growth = expm1(u);
        ((a - x) * u + x * deviance(growth, 1.0, u), u)
    });
    mean + log_over_mean(a, x) + log_minus_digamma(a)
}

/// A point of a beta distribution. Each array has the entry for `a` and `x`, and then that for `b`
/// and `1 - x`.
#[derive(Clone, Copy)]
struct Point {
    shapes: [f64; 2],
    sides: [f64; 2],
    logs: [f64; 2],
    /// `a - (a + b) x`.
    gap: f64,
}

impl Point {
    fn new(a: f64, b: f64, x: f64) -> Point {
        let (small, large) = (a.min(b), a.max(b));
        // Halves keep the sum finite.
        let half = 0.5 * large + 0.5 * small;
        let lost = (0.5 * large - half) + 0.5 * small;
        let gap = 2.0 * (libm::fma(-half, x, 0.5 * a) - lost * x);
        Point { shapes: [a, b], sides: [x, 1.0 - x], logs: [log(x), log1p(-x)], gap }
    }

    /// The point whose lower tail is this one's `tail`.
    fn facing(self, tail: Tail) -> Point {
        let turned = |[first, second]: [f64; 2]| [second, first];
        let Point { shapes, sides, logs, gap } = self;
        match tail {
            Tail::Lower => self,
            Tail::Upper => Point {
                shapes: turned(shapes),
                sides: turned(sides),
                logs: turned(logs),
                gap: -gap,
            },
        }
    }

    /// The logarithm of a side over its mean.
    fn log_over_mean(self, side: usize) -> f64 {
        let (own, other) = (self.shapes[side], self.shapes[1 - side]);
        let spread = if other / own < 1e300 { log1p(other / own) } else { log(other) - log(own) };
        log_ratio([-self.gap, self.gap][side], own, self.logs[side] + spread)
    }

    /// The logarithm of `x^a (1 - x)^b / beta(a, b)`.
    fn log_power(self) -> f64 {
        let [a, b] = self.shapes;
        if a.min(b) < LARGE {
            return a * self.logs[0] + b * self.logs[1] - betaln(a, b);
        }
        let spread = 0.5 * (log(a.min(b)) - log1p(a.min(b) / a.max(b))) - LOG_ROOT_TAU.0;
        deviance(-self.gap, a, self.log_over_mean(0))
            + deviance(self.gap, b, self.log_over_mean(1))
            + (spread + stirling_rest(a + b) - stirling_rest(a) - stirling_rest(b))
    }

    /// The logarithm of the lower tail, and its slope in the shape of `side`.
    fn lower_tail(self, side: usize) -> (f64, f64) {
        let Point { shapes: [a, b], sides: [x, y], gap, .. } = self;
        if a < 1.0 {
            // The mean of the score cancels as the shape nears zero, so one term is taken off.
            let (rest, slope) =
                Point { shapes: [a + 1.0, b], gap: gap + y, ..self }.lower_tail(side);
            let term = self.log_power() - log(a);
            let (from, rise) = [(a + 1.0, b - 1.0), (b, a)][side];
            let growth = log_ratio(rise, from, log(a + b) - log(from))
                + (log_minus_digamma(from) - log_minus_digamma(a + b));
            let own = self.logs[side] + growth;
            let odds = exp(rest - term);
            return (term + log1p(odds), (own + odds * slope) / (1.0 + odds));
        }
        // The variable is how far the logit of a point is below that of `x`.
        let (mass, mean) = integrate(gap.abs() + (a * x * y + b * x * y).sqrt(), |u| {
            let (up, down) = (expm1(u), expm1(-u));
            let scores = [-log1p(y * up), -log1p(x * down)];
            let log_weight = if u < 0.5 {
                b * x * up * down - gap * up - a * log1pmx(y * up) - b * log1pmx(x * down)
            } else {
                a * scores[0] + b * scores[1]
            };
            (log_weight, scores[side])
        });
        let centre = log_minus_digamma(self.shapes[side]) - log_minus_digamma(a + b);
        (self.log_power() + log(mass), mean + self.log_over_mean(side) + centre)
    }
}

pub(super) fn beta_log_density(a: f64, b: f64, x: f64) -> f64 {
    if !(a >= 0.0 && b >= 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    if !(is_positive(a) && is_positive(b)) {
        return f64::NEG_INFINITY;
    }
    if a.min(b) < LARGE || x == 0.0 || x == 1.0 {
        return xlogy(a - 1.0, x) + xlog1py(b - 1.0, -x) - betaln(a, b);
    }
    Point::new(a, b, x).log_power() - log(x) - log1p(-x)
}

pub(super) fn beta(a: f64, b: f64, x: f64, tail: Tail, form: Form) -> f64 {
    let of = |tail| match tail {
        Tail::Lower => xsf::betainc(a, b, x),
        Tail::Upper => xsf::betaincc(a, b, x),
    };
    let (value, other) = (of(tail), if tail == Tail::Lower { Tail::Upper } else { Tail::Lower });
    let inside = is_positive(a) && is_positive(b) && x > 0.0 && x < 1.0;
    match form {
        Form::Value => value,
        Form::Log if value > 0.5 => log1p(-of(other)),
        Form::Log if value > 1e-290 || !inside => log(value),
        // At either end of `x`, the shapes change nothing.
        _ if !inside => 0.0 * value,
        _ => {
            let point = Point::new(a, b, x);
            let summed = if point.gap < 2.0 * x - 1.0 { Tail::Upper } else { Tail::Lower };
            let side = usize::from((form == Form::SlopeInA) == (summed == Tail::Upper));
            let (log_summed, slope) = point.facing(summed).lower_tail(side);
            match (form, summed == tail) {
                (Form::Log, true) => log_summed,
                (Form::Log, false) => log(value),
                (_, true) => slope,
                (_, false) => -slope * (of(other) / value),
            }
        }
    }
}
