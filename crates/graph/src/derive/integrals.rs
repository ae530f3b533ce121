//! Derivatives beyond the first in a shape or an order, which have no closed form and no kernel.
//!
//! Each function is written here as a sum over fixed nodes along one more axis, and that is
//! differentiated like any graph. The sum does not depend on where its nodes lie, so they are held.

use std::f64::consts::{FRAC_2_PI, LN_2, PI};
use std::slice;

use dimwise_scalar::{DType, ScalarOp};

use super::vjp;
use crate::build::{Operand, constant, elementwise, where_};
use crate::ops::Input;
use crate::replace::Rebuilder;
use crate::{Array, Graph, Result, Tensor, Type};

/// The derivative in operand `second` of `slope`, which is that of `log` in operand `first`.
pub(super) fn curvature(
    slope: &Tensor,
    [first, second]: [usize; 2],
    log: impl FnOnce(&[Tensor]) -> Result<Tensor>,
) -> Result<Tensor> {
    // On stand-ins, the work does not grow with the graph that the operands come from.
    let ty = Type::new(DType::F64, slope.axes());
    let points: Vec<_> = slope.inputs().iter().map(|_| Input::parameter("x", ty.clone())).collect();
    let derive = |y: Vec<Tensor>, at| vjp(&y, slice::from_ref(&points[at]), &[1.0.into()]);
    let graph = Graph::new(&derive(derive(vec![log(&points)?], first)?, second)?);
    let swaps = points.iter().zip(slope.inputs()).map(|(point, operand)| {
        Ok((point.id(), operand.astype(DType::F64)?.broadcast_to(ty.axes.clone())?))
    });
    let rebuilt = Rebuilder::new(&graph).swapping(&graph, &swaps.collect::<Result<_>>()?);
    rebuilt.get(&graph.outputs()[0]).astype(slope.dtype())? * where_(slope.isnan()?, slope, 1)
}

fn table(numbers: impl Iterator<Item = f64>) -> Result<Tensor> {
    let numbers: Vec<f64> = numbers.collect();
    constant(Array::new(&[numbers.len()], &numbers)?)
}

/// Each of `operands` with room for the nodes.
fn lifted<const N: usize>(operands: [&Tensor; N]) -> Result<[Tensor; N]> {
    let lifted = operands.iter().map(|x| x.expand_dims(-1)).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|at| lifted[at].clone()))
}

/// The logarithm of the integral over `u > 0` of `exp(exponent(u))`, which is 1 at 0 and falls
/// within about `1 / rate`. By the trapezoid rule, after a double-exponential change of variable.
fn log_integral(rate: &Tensor, exponent: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    const STEP: f64 = 1.0 / 16.0;
    let steps = || (-58..76).map(|node| f64::from(node) * STEP);
    let stretched = |t: f64| (t - (-t).exp()).exp();
    let weights = table(steps().map(|t| STEP * stretched(t) * (1.0 + (-t).exp())))?;
    let rate = rate.stop_gradient()?;
    let nodes = (table(steps().map(stretched))? / rate.expand_dims(-1))?;
    (exponent(&nodes)?.exp()? * weights)?.sum(-1)?.log()? - rate.log()
}

fn apply(op: ScalarOp, operands: &[&Tensor]) -> Result<Tensor> {
    elementwise(op, &operands.iter().map(|&x| Operand::from(x)).collect::<Vec<_>>())
}

/// The logarithm of a tail of the gamma distribution, given `[a, x]`, or of the beta one, given
/// `[a, b, x]`. At either end of `x` it is a constant.
pub(super) fn log_tail(operands: &[Tensor], is_upper: bool) -> Result<Tensor> {
    let (x, end) = (&operands[operands.len() - 1], [f64::INFINITY, 1.0][operands.len() - 2]);
    let (sums_upper, summed) = match operands {
        [a, b, _] => smaller_beta_tail(a, b, x)?,
        _ => smaller_gamma_tail(&operands[0], x)?,
    };
    let log = where_(sums_upper.equal(is_upper)?, &summed, summed.log1mexp()?)?;
    where_(x.equal(0)?.bitwise_or(x.equal(end)?)?, 0, log)
}

/// Whether it is the upper tail that is summed, and its logarithm.
fn smaller_gamma_tail(a: &Tensor, x: &Tensor) -> Result<(Tensor, Tensor)> {
    let is_upper = x.greater((a + 1)?)?;
    // The lower tail is one term and the tail of the next shape, which is tame as `a` nears zero.
    let a = where_(&is_upper, a, (a + 1)?)?;
    let (gap, side) = ((&a - x)?, where_(&is_upper, 1.0, -1.0)?);
    // The variable is the logarithm of a point over `x`.
    let log_mass = log_integral(&(gap.abs()? + x.sqrt())?, |distance| {
        let [gap, x, side] = lifted([&gap, x, &side])?;
        let u = (distance * side)?;
        (gap * &u)? - (x * (u.expm1()? - &u))
    })?;
    let odds = (log_mass + x.log())?;
    let rest = where_(&is_upper, &odds, odds.softplus()?)?;
    Ok((is_upper, (apply(ScalarOp::GammaLogDensity, &[&a, x])? + rest)?))
}

/// As [`smaller_gamma_tail`]. The upper tail is the lower one of the mirrored distribution.
fn smaller_beta_tail(a: &Tensor, b: &Tensor, x: &Tensor) -> Result<(Tensor, Tensor)> {
    let (total, y) = ((a + b)?, (1.0 - x)?);
    let is_upper = ((&total + 2)? * x)?.greater((a + 1)?)?;
    let either = |upper: &Tensor, lower: &Tensor| where_(&is_upper, upper, lower);
    let (a, b) = (either(a, &(a + 1)?)?, either(&(b + 1)?, b)?);
    let density = apply(ScalarOp::BetaLogDensity, &[&a, &b, x])?;
    let (a, b, x, y) = (either(&b, &a)?, either(&a, &b)?, either(&y, x)?, either(x, &y)?);
    let rate = (((&a * &y)? - (&b * &x))?.abs()? + ((&a + &b)? * (&x * &y))?.sqrt())?;
    // The variable is how far the logit of a point is below that of `x`.
    let log_mass = log_integral(&rate, |u| {
        let [a, b, x, y] = lifted([&a, &b, &x, &y])?;
        let (up, down) = ((y * u.expm1())?, (x * u.negative()?.expm1())?);
        ((a * up.log1p())? + (b * down.log1p()))?.negative()
    })?;
    let rest = (log_mass + (x * &total)?.log())?.softplus()?;
    Ok((is_upper, ((density + (y / total)?.log())? + rest)?))
}

/// The logarithm of `kve(v, x)`, which is half the integral of `exp(vt - x (cosh(t) - 1))`.
pub(super) fn log_second_kind(v: &Tensor, x: &Tensor) -> Result<Tensor> {
    const NODES: i32 = 320;
    /// The integrand is left off where its logarithm has fallen by this much.
    const DEPTH: f64 = 60.0;
    let (order, point) = (v.stop_gradient()?, x.stop_gradient()?);
    let (radius, peak) = (order.hypot(&point)?, (&order / &point)?.arcsinh()?);
    // At a distance `d` outwards from the peak, the fall is at least `radius * (cosh(d) - 1)`.
    // Inwards it is at least `excess * (cosh(d) - 1)`, and at least `|v| * (d + expm1(-d))`.
    let reach = |scale: &Tensor| (0.5 * DEPTH / scale)?.sqrt()?.arcsinh()? * 2;
    let excess = ((&point / (&radius + order.abs()))? * &point)?;
    let share = (DEPTH / order.abs()?)?;
    let (outer, inner) =
        (reach(&radius)?, reach(&excess)?.minimum(((&share * 2)?.sqrt()? + share)?)?);
    let (below, step) = (where_(order.less(0)?, &outer, &inner)?, ((outer + inner)? / NODES)?);
    // The nodes are too few where the order is small and `x` is tiny.
    let step = where_((&step * (&radius + 9)?.sqrt())?.less(1)?, step, f64::NAN)?;

    let (rising, falling) = ((x * peak.exp())?, (x * peak.negative()?.exp())?);
    let [order, rising, falling, below, spacing] = lifted([v, &rising, &falling, &below, &step])?;
    let u = ((table((0..=NODES).map(f64::from))? * spacing)? - below)?;
    let fall = ((rising * u.expm1())? + (falling * u.negative()?.expm1()))?;
    let sum = ((order * &u)? - (fall * 0.5))?.exp()?.sum(-1)?;
    let half_sinh = (&peak * 0.5)?.sinh()?;
    let height = ((v * &peak)? - ((x * &half_sinh)? * (&half_sinh * 2)))?;
    let log = ((height + (sum * step)?.log())? - LN_2)?;
    where_(x.equal(0)?.bitwise_or(x.isinf()?)?, 0, log)
}

/// The logarithm of `abs(ive(v, x))`. Each term of its series is a product of two gamma densities.
pub(super) fn log_first_kind(v: &Tensor, x: &Tensor) -> Result<Tensor> {
    const HALF: i32 = 96;
    let is_reflected = v.less(0)?;
    let w = where_(&is_reflected, v.negative()?, v)?;
    let half = (x * 0.5)?;
    let peak = ((x / (w.hypot(x)? + &w))? * &half)?;
    // A wide peak is as good as smooth, so a term stands for those that are skipped after it.
    let stride = (peak.sqrt()? / 8)?.floor()?.add(1)?;
    let first = (&peak - (&stride * HALF))?.floor()?.maximum(0)?;
    let [order, half, peak, first, spacing] = lifted([&w, &half, &peak.floor()?, &first, &stride])?;
    let density = |k: &Tensor| apply(ScalarOp::GammaLogDensity, &[&(k + 1)?, &half]);
    let term = |k: &Tensor| density(k)? + density(&(k + &order)?);
    let terms = term(&((table((0..=2 * HALF).map(f64::from))? * spacing)? + first)?)?;
    // In units of the greatest term, the derivatives of the others are small too.
    let greatest = term(&peak)?;
    let sum = ((terms - &greatest)?.exp()?.sum(-1)? * stride)?;
    let log_first = (sum.log()? + greatest.squeeze(-1))?;

    // `I(-w) = I(w) + 2/π sin(πw) K(w)`, with both in units of the larger.
    let log_second = (log_second_kind(&w, x)? - (x * 2))?;
    let whole = w.rint()?;
    let sine = (((&w - &whole)? * PI)?.sin()? * (1.0 - (whole.remainder(2)? * 2)?))?;
    let unit = log_first.maximum(&log_second)?.stop_gradient()?;
    let sum = ((&log_first - &unit)?.exp()? + ((sine * FRAC_2_PI)? * (log_second - &unit)?.exp()))?;
    let log = where_(is_reflected, (sum.abs()?.log()? + unit)?, log_first)?;
    where_(x.equal(0)?.bitwise_or(x.isinf()?)?, 0, log)
}
