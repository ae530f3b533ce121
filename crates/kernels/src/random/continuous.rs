//! Gamma and von Mises variates.

use std::f64::consts::PI;

use fearless_simd::Simd;

use super::chosen::Chosen;
use super::lanes::{CHUNK, Lanes};
use super::rejection::{Method, ROOM, Reals, Room, accepted, each_register, load};
use crate::level::dispatch;
use crate::math::exponential::exp;
use crate::math::logarithm::log_of_ordinary;
use crate::math::trigonometric::{arctan, tan};

/// Marsaglia and Tsang (2000). A shape below 1 is raised by 1.
struct CubedNormal;

/// The `d` and the `root` of the proposal `d * root³` for a normal `x`.
#[inline(always)]
fn proposal<S: Simd>(x: Reals<S>, shape: Reals<S>) -> (Reals<S>, Reals<S>) {
    let shape = shape.constant(0.0).unless(shape.gt(0.0), shape);
    let d = (shape + 2.0 / 3.0).unless(shape.ge(1.0), shape - 1.0 / 3.0);
    (d, x / (d.sqrt() * 3.0) + 1.0)
}

impl Method<1> for CubedNormal {
    const STARTS_NORMAL: bool = true;
    const HAS_SHORTCUT: bool = true;

    /// The log of the chance to accept is at least `-3d t⁴ / (4 min(root, 1))`, and `log(u)` is at most
    /// `u - 1`. The margin covers the rounding of both tests.
    #[inline(always)]
    fn shortcut<S: Simd>([x, u]: [Reals<S>; 2], [shape]: [Reals<S>; 1]) -> Reals<S> {
        let (d, root) = proposal(x, shape);
        let square = (root - 1.0) * (root - 1.0);
        let is_sure = (((1.0 - 1e-6) - u) * root.at_most(1.0)).gt(d * 0.75 * square * square);
        (d * (root * root * root)).only_if(is_sure & root.gt(0.0) & d.lt(1e12))
    }

    #[inline(always)]
    fn attempt<S: Simd>([x, u]: [Reals<S>; 2], [shape]: [Reals<S>; 1]) -> Reals<S> {
        let (d, root) = proposal(x, shape);
        let t = root - 1.0;
        // The log of the chance to accept is 3d times what log(1 + t) has beyond its cubic. For a
        // huge shape that difference is all rounding, and its series takes over.
        let cubic = t * t.fma(t.fma(1.0 / 3.0, -0.5), 1.0);
        let series = (x * t) * (x * t) * t.fma(t.fma(-1.0 / 18.0, 1.0 / 15.0), -1.0 / 12.0);
        let bound = (d * 3.0 * (log_of_ordinary(root) - cubic)).unless(t.abs().lt(1e-4), series);
        (d * (root * root * root)).only_if(root.gt(0.0) & log_of_ordinary(u).lt(bound))
    }
}

/// Gamma variates of scale 1, or their logarithms. A negative or NaN shape gives NaN.
pub(super) fn gamma(lanes: &Lanes, shape: &[f64], as_log: bool, out: &mut [f64]) {
    let (level, mut raised) = (lanes.level, [0.0; CHUNK]);
    accepted::<CubedNormal, 1>(lanes, [shape], &mut raised[..out.len()]);
    dispatch!(level, simd => each_register(out, #[inline(always)] |at| {
        let [raised, shape] = load(simd, [&raised[..shape.len()], shape], at);
        let value = if as_log { raised.unless(raised.is_ordinary(), log_of_ordinary(raised)) } else { raised };
        value.only_if(shape.ge(0.0))
    }));
    let small = Chosen::of(level, shape, |shape| shape < 1.0);
    if small.count > 0 {
        ROOM.with_borrow_mut(|room| lower(room, lanes, small, shape, as_log, out));
    }
}

/// A variate of shape a is one of shape a + 1, times a uniform to the power 1 / a.
fn lower(
    room: &mut Room,
    lanes: &Lanes,
    mut small: Chosen,
    shape: &[f64],
    as_log: bool,
    out: &mut [f64],
) {
    let Room { places, random: [uniform, _], parameters: [values, shapes, ..], results, .. } = room;
    let (uniform, lowered) = (&mut uniform[..small.padded()], &mut results[..small.padded()]);
    let lanes = if small.count == out.len() { *lanes } else { lanes.among(&small, places) };
    lanes.uniform(0, &mut uniform[..lanes.len]);
    let columns = [&*uniform, small.gather(out, values), small.gather(shape, shapes)];
    dispatch!(lanes.level, simd => each_register(lowered, #[inline(always)] |at| {
        let [u, value, shape] = load(simd, columns, at);
        let power = log_of_ordinary(u) / shape.abs();
        if as_log { value + power } else { value * exp(power) }
    }));
    small.settle(lowered, out);
}

/// Best and Fisher (1979), in half angles, where nothing cancels at any concentration.
struct WrappedCauchy;

impl Method<1> for WrappedCauchy {
    #[inline(always)]
    fn attempt<S: Simd>([u, v]: [Reals<S>; 2], [given]: [Reals<S>; 1]) -> Reals<S> {
        let kappa = given.constant(0.0).unless(given.gt(0.0), given.at_most(f64::MAX));
        let least = 0.5 + 0.25 / (kappa.fma(kappa, 0.25).sqrt() + kappa);
        let half_tangent =
            tan((u - 0.5) * PI) * (least * 0.5).sqrt() / least.fma(0.5, kappa).sqrt();
        let scaled = half_tangent * kappa.sqrt();
        let c = least + scaled * scaled * 2.0 / half_tangent.fma(half_tangent, 1.0);
        let angle = (arctan(half_tangent) * 2.0).unless(given.eq(f64::INFINITY), 0.0);
        angle.only_if(v.lt(c * exp(1.0 - c)))
    }
}

/// Angles from -π to π around 0. A NaN concentration gives NaN.
pub(super) fn von_mises(lanes: &Lanes, kappa: &[f64], out: &mut [f64]) {
    accepted::<WrappedCauchy, 1>(lanes, [kappa], out);
    out.iter_mut()
        .zip(kappa)
        .filter(|(_, kappa)| kappa.is_nan())
        .for_each(|(out, nan)| *out = *nan);
}
