//! Normal numbers, by the Box-Muller transform.

use std::f64::consts::FRAC_PI_2;

use fearless_simd::Simd;

use super::lanes::{Lanes, fraction};
use super::philox::block;
use crate::Level;
use crate::level::dispatch;
use crate::math::logarithm::log_of_ordinary;
use crate::math::trigonometric::sin_cos_near_zero;
use crate::math::vector::Vector;

/// The Philox blocks that are made before any is transformed.
const GROUP: usize = 64;

impl Lanes<'_> {
    /// Positions `2k` and `2k + 1` are the two coordinates of the point of block `k`.
    pub(super) fn normal(&self, round: u64, out: &mut [f64]) {
        let Lanes { level, keys, positions, .. } = *self;
        let (loose, run) = out.split_at_mut(self.run_start);
        draw_anywhere(level, keys, positions, round, loose);
        if let Some(position) = positions.get(self.run_start) {
            dispatch!(level, simd => draw_run(simd, keys[0], [position >> 1, round], run));
        }
    }
}

/// The random bits of some points, as two floats each.
struct Uniforms {
    /// In `(0, 1]`, from 63 bits, so that the tails reach past 9 standard deviations.
    radial: [f64; GROUP],
    /// Raw bits.
    angular: [f64; GROUP],
}

impl Uniforms {
    const EMPTY: Uniforms = Uniforms { radial: [1.0; GROUP], angular: [0.0; GROUP] };

    #[inline(always)]
    fn set(&mut self, index: usize, key: u64, counter: [u64; 2]) {
        let [radial, angular] = block(key, counter);
        self.radial[index] = fraction(radial);
        self.angular[index] = f64::from_bits(angular);
    }

    /// The coordinates of a register of points.
    #[inline(always)]
    fn points<S: Simd>(&self, simd: S, start: usize) -> (Vector<S, f64>, Vector<S, f64>) {
        let radial = Vector::load(simd, &self.radial[start..]);
        let bits = Vector::load(simd, &self.angular[start..]);
        // The top 52 bits place the point in a quarter of the circle, and the low two pick which.
        let radius = (log_of_ordinary(radial) * -2.0).sqrt().times_sign(bits.bit_as_sign(1));
        let centred = (bits.shift_right(12).or_bits(1.0) - 1.5) + f64::EPSILON / 2.0;
        let (sin, cos) = sin_cos_near_zero(centred * FRAC_PI_2);
        let swap = bits.is_odd();
        (radius * cos.unless(swap, sin), radius * sin.unless(swap, cos))
    }
}

/// Draws both coordinates of the blocks from `counter` on.
#[inline(always)]
fn draw_run<S: Simd>(simd: S, key: u64, [counter, round]: [u64; 2], out: &mut [f64]) {
    let lanes = Vector::<S, f64>::LEN;
    let mut uniforms = Uniforms::EMPTY;
    for (group, out) in out.chunks_mut(2 * GROUP).enumerate() {
        let first = counter + (group * GROUP) as u64;
        for index in 0..(out.len().div_ceil(16) * 8).min(GROUP) {
            uniforms.set(index, key, [first + index as u64, round]);
        }
        for (index, out) in out.chunks_mut(2 * lanes).enumerate() {
            let (even, odd) = uniforms.points(simd, index * lanes);
            let [low, high] = even.interleave(odd);
            let (front, back) = out.split_at_mut(lanes.min(out.len()));
            low.store(front);
            high.store(back);
        }
    }
}

/// Draws one coordinate of a block for each lane.
#[inline(never)]
fn draw_anywhere(level: Level, keys: &[u64], positions: &[u64], round: u64, out: &mut [f64]) {
    #[inline(always)]
    fn draw<S: Simd>(simd: S, keys: &[u64], positions: &[u64], round: u64, out: &mut [f64]) {
        let lanes = Vector::<S, f64>::LEN;
        let mut uniforms = Uniforms::EMPTY;
        let len = out.len().min(GROUP);
        let (keys, positions) = (&keys[..len], &positions[..len]);
        for index in 0..len {
            uniforms.set(index, keys[index], [positions[index] >> 1, round]);
        }
        for (index, out) in out.chunks_mut(lanes).enumerate() {
            let (even, odd) = uniforms.points(simd, index * lanes);
            let position = Vector::load(simd, bytemuck::cast_slice(&positions[index * lanes..]));
            even.unless(position.is_odd(), odd).store(out);
        }
    }
    for ((keys, positions), out) in
        keys.chunks(GROUP).zip(positions.chunks(GROUP)).zip(out.chunks_mut(GROUP))
    {
        dispatch!(level, simd => draw(simd, keys, positions, round, out));
    }
}
