//! The derivatives of the incomplete gamma and beta functions, and of the Bessel functions.
//!
//! A derivative in a shape or an order is an op of its own. Its derivative in `x` has a closed
//! form, and those in the shapes or the order come from `integrals`.

use std::f64::consts::TAU;

use dimwise_scalar::ScalarOp::{self, *};

use super::Backward;
use super::integrals::{curvature, log_first_kind, log_second_kind, log_tail};
use crate::build::{Operand, elementwise, where_};
use crate::{Result, Tensor};

/// The ops of one tail of a distribution. All take its shapes and then a point.
struct Tail {
    value: ScalarOp,
    log: ScalarOp,
    /// The derivatives of `log` in each shape.
    slopes: &'static [ScalarOp],
    log_density: ScalarOp,
    inverse: Option<ScalarOp>,
    /// 1 if the tail grows with the point, and -1 if it shrinks.
    direction: f64,
}

static TAILS: [Tail; 4] = [
    Tail {
        value: GammaInc,
        log: LogGammaInc,
        slopes: &[LogGammaIncDa],
        log_density: GammaLogDensity,
        inverse: Some(GammaIncInv),
        direction: 1.0,
    },
    Tail {
        value: GammaIncC,
        log: LogGammaIncC,
        slopes: &[LogGammaIncCDa],
        log_density: GammaLogDensity,
        inverse: Some(GammaIncCInv),
        direction: -1.0,
    },
    Tail {
        value: BetaInc,
        log: LogBetaInc,
        slopes: &[LogBetaIncDa, LogBetaIncDb],
        log_density: BetaLogDensity,
        inverse: Some(BetaIncInv),
        direction: 1.0,
    },
    Tail {
        value: BetaIncC,
        log: LogBetaIncC,
        slopes: &[LogBetaIncCDa, LogBetaIncCDb],
        log_density: BetaLogDensity,
        inverse: None,
        direction: -1.0,
    },
];

/// The derivative in operand number `at` of an op of [`TAILS`].
pub(super) fn incomplete(op: ScalarOp, step: &Backward, at: usize) -> Result<Tensor> {
    let (y, inputs) = (step.node, step.node.inputs());
    let (shapes, x) = (&inputs[..inputs.len() - 1], &inputs[inputs.len() - 1]);
    let apply = |op, point: &Tensor| {
        elementwise(op, &shapes.iter().chain([point]).map(Operand::from).collect::<Vec<_>>())
    };
    for tail in &TAILS {
        let (density, slope) = (tail.log_density, tail.slopes.get(at).copied());
        let hazard = || (apply(density, x)? - apply(tail.log, x))?.exp()? * tail.direction;
        let shape = tail.slopes.iter().position(|&slope| slope == op);
        return match (slope, shape) {
            _ if op == density => score(shapes, x, at),
            (Some(slope), _) if op == tail.value => y * apply(slope, x),
            (None, _) if op == tail.value => apply(density, x)?.exp()? * tail.direction,
            (Some(slope), _) if op == tail.log => apply(slope, x),
            (None, _) if op == tail.log => hazard(),
            (None, Some(shape)) => hazard()? * (score(shapes, x, shape)? - y),
            (Some(_), Some(shape)) => {
                curvature(y, [shape, at], |operands| log_tail(operands, tail.direction < 0.0))
            }
            (Some(slope), _) if Some(op) == tail.inverse => {
                let change = (apply(slope, y)? * x)?;
                // At an end of the range the density may be zero too.
                let log_density = where_(change.equal(0)?, 0, apply(density, y)?)?;
                (change * -tail.direction)? / log_density.exp()
            }
            (None, _) if Some(op) == tail.inverse => {
                apply(density, y)?.negative()?.exp()? * tail.direction
            }
            _ => continue,
        };
    }
    step.no_derivative()
}

/// The derivative in operand number `at` of the log-density of the gamma or beta distribution.
fn score(shapes: &[Tensor], x: &Tensor, at: usize) -> Result<Tensor> {
    // A shape of 1 has no pole at its end of the range.
    let pole = |shape: &Tensor, distance: &Tensor| {
        (shape - 1)? / where_(shape.equal(1)?.bitwise_and(distance.equal(0)?)?, 1, distance)
    };
    match (shapes, at) {
        ([a, b], 0) => x.log()? + ((a + b)?.digamma()? - a.digamma()),
        ([a, b], 1) => x.negative()?.log1p()? + ((a + b)?.digamma()? - b.digamma()),
        ([a, b], _) => pole(a, x)? - pole(b, &(1.0 - x)?),
        (_, 0) => x.log()? - shapes[0].digamma(),
        _ => pole(&shapes[0], x)? - 1,
    }
}

/// The derivative in operand number `at` of a Bessel function of any order.
pub(super) fn bessel(op: ScalarOp, step: &Backward, at: usize) -> Result<Tensor> {
    let (y, v, x) = (step.node, &step.node.inputs()[0], &step.node.inputs()[1]);
    let shifted = |op, shift: i64| elementwise(op, &[(v + shift)?.into(), x.into()]);
    let mean = |op| (shifted(op, -1)? + shifted(op, 1))? * 0.5;
    let slope = |op| elementwise(op, &[v.into(), x.into()]);
    // The function of the next order over this one. Logarithms neither overflow nor underflow.
    let next_second = || (shifted(LogKve, 1)? - v.log_kve(x))?.exp();
    let next_first = || {
        let size = (shifted(LogIve, 1)? - v.log_ive(x))?.exp()?;
        where_(v.less(-1)?.bitwise_or(x.less(0)?)?, (shifted(Ive, 1)? / v.ive(x))?, size)
    };
    match (op, at) {
        (Iv | Ive, 0) => y * slope(LogIvDv),
        (Kv | Kve, 0) => y * slope(LogKvDv),
        (LogIve, 0) => slope(LogIvDv),
        (LogKve, 0) => slope(LogKvDv),
        (Iv, _) => mean(Iv),
        (Kv, _) => mean(Kv)?.negative(),
        (Ive, _) => mean(Ive)? - (y * x.sign()),
        (Kve, _) => y - mean(Kve),
        (LogIve, _) => {
            let pole = (v / where_(v.equal(0)?.bitwise_and(x.equal(0)?)?, 1, x))?;
            (next_first()? - x.sign())? + pole
        }
        (LogKve, _) => (1.0 - &next_second()?)? + (v / x),
        (LogIvDv, 0) => curvature(y, [0, 0], |at| log_first_kind(&at[0], &at[1])),
        (LogKvDv, 0) => curvature(y, [0, 0], |at| log_second_kind(&at[0], &at[1])),
        (LogIvDv, 1) => (next_first()? * (shifted(LogIvDv, 1)? - y))? + x.reciprocal(),
        (LogKvDv, 1) => x.reciprocal()? - (next_second()? * (shifted(LogKvDv, 1)? - y)),
        _ => step.no_derivative(),
    }
}

/// The derivative of `y`, which is `i1e(x)` if `is_odd` and else `i0e(x)`. Its terms cancel for
/// large `x`, where the asymptotic series takes over.
pub(super) fn scaled_low_order(is_odd: bool, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    const FAR: f64 = 200.0;
    let unscaled = match is_odd {
        true => (x.i0e()? + elementwise(Ive, &[2.into(), x.into()]))? * 0.5,
        false => x.i1e(),
    };
    let size = x.abs()?;
    let (inverse, mu) = (size.maximum(FAR)?.reciprocal()?, if is_odd { 4.0 } else { 0.0 });
    let (mut power, mut coefficient) = ((&inverse * inverse.sqrt())?, TAU.sqrt().recip());
    let mut series = (&power * (-0.5 * coefficient))?;
    for k in (1..8).map(f64::from) {
        coefficient *= ((2.0 * k - 1.0).powi(2) - mu) / (8.0 * k);
        power = (power * &inverse)?;
        series = (series - (&power * (coefficient * (k + 0.5))))?;
    }
    let far = if is_odd { series } else { (series * x.sign())? };
    where_(size.greater(FAR)?, far, (unscaled? - (y * x.sign()))?)
}
