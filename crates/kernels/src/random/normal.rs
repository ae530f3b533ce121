//! Normal numbers, by the Box-Muller transform.

use std::f64::consts::FRAC_PI_2;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Simd;

use super::lanes::{Lanes, fraction};
use super::philox::{GROUP, block};
use crate::Level;
use crate::level::dispatch;
use crate::math::logarithm::log_of_ordinary;
use crate::math::trigonometric::sin_cos_near_zero;
use crate::math::vector::Vector;

impl Lanes<'_> {
    /// Positions `2k` and `2k + 1` are the two coordinates of the point of block `k`.
    pub(super) fn normal(&self, round: u64, out: &mut [f64]) {
        let Lanes { level, keys, positions, .. } = *self;
        draw_anywhere(level, keys, positions, round, &mut out[..keys.len()]);
        if keys.len() < self.len {
            dispatch!(level, simd => self.along_run(simd, round, out, #[inline(always)] |halves, out| draw_pairs(simd, halves, out)));
        }
    }
}

/// Turns the first halves of `count` blocks into squared radii. With 63 bits, the tails reach past 9
/// standard deviations. Short loops keep more steps in flight than one long one would.
#[inline(always)]
fn make_radial<S: Simd>(simd: S, [radial, _]: &mut [[u64; GROUP]; 2], count: usize) {
    let lanes = Vector::<S, f64>::LEN;
    let radial = &mut radial[..count.next_multiple_of(lanes)];
    for bits in &mut *radial {
        *bits = fraction(*bits).to_bits();
    }
    for fractions in cast_slice_mut::<_, f64>(radial).chunks_exact_mut(lanes) {
        (log_of_ordinary(Vector::load(simd, fractions)) * -2.0).store(fractions);
    }
}

/// The coordinates of a register of points, from blocks whose first halves are [radial](make_radial).
#[inline(always)]
fn points<S: Simd>(
    simd: S,
    [radial, angular]: &[[u64; GROUP]; 2],
    start: usize,
) -> (Vector<S, f64>, Vector<S, f64>) {
    let square = Vector::<S, f64>::load(simd, cast_slice(&radial[start..]));
    let bits = Vector::load(simd, cast_slice(&angular[start..]));
    // The top 52 bits place the point in a quarter of the circle, and the low two pick which.
    let radius = square.sqrt().times_sign(bits.bit_as_sign(1));
    let centred = (bits.shift_right(12).or_bits(1.0) - 1.5) + f64::EPSILON / 2.0;
    let (sin, cos) = sin_cos_near_zero(centred * FRAC_PI_2);
    let swap = bits.is_odd();
    (radius * cos.unless(swap, sin), radius * sin.unless(swap, cos))
}

/// Draws both coordinates of each block.
#[inline(always)]
fn draw_pairs<S: Simd>(simd: S, halves: &mut [[u64; GROUP]; 2], out: &mut [f64]) {
    let lanes = Vector::<S, f64>::LEN;
    make_radial(simd, halves, out.len().div_ceil(2));
    for (index, out) in out.chunks_mut(2 * lanes).enumerate() {
        let (even, odd) = points(simd, halves, index * lanes);
        let [low, high] = even.interleave(odd);
        let (front, back) = out.split_at_mut(lanes.min(out.len()));
        low.store(front);
        high.store(back);
    }
}

/// Draws one coordinate of a block for each lane.
#[inline(never)]
fn draw_anywhere(level: Level, keys: &[u64], positions: &[u64], round: u64, out: &mut [f64]) {
    #[inline(always)]
    fn draw<S: Simd>(simd: S, keys: &[u64], positions: &[u64], round: u64, out: &mut [f64]) {
        let lanes = Vector::<S, f64>::LEN;
        let mut halves = [[0; GROUP]; 2];
        let len = out.len().min(GROUP);
        let (keys, positions) = (&keys[..len], &positions[..len]);
        for index in 0..len {
            [halves[0][index], halves[1][index]] =
                block(keys[index], [positions[index] >> 1, round]);
        }
        make_radial(simd, &mut halves, len);
        for (index, out) in out.chunks_mut(lanes).enumerate() {
            let (even, odd) = points(simd, &halves, index * lanes);
            let position = Vector::load(simd, cast_slice(&positions[index * lanes..]));
            even.unless(position.is_odd(), odd).store(out);
        }
    }
    for ((keys, positions), out) in
        keys.chunks(GROUP).zip(positions.chunks(GROUP)).zip(out.chunks_mut(GROUP))
    {
        dispatch!(level, simd => draw(simd, keys, positions, round, out));
    }
}
