//! Counter-based random streams.

use std::f64::consts::FRAC_PI_2;

use fearless_simd::Simd;

use crate::element::{cast, cast_mut};
use crate::level::dispatch;
use crate::math::logarithm::log_of_ordinary;
use crate::math::trigonometric::sin_cos_near_zero;
use crate::math::vector::Vector;

use crate::{Fault, Level};

/// The Philox4x32-10 block of `counter` under `key` (Salmon, Moraes, Dror and Shaw, 2011).
///
/// Words sit in the low halves of `u64`s, so that a vectorised product needs no shuffle. The high
/// halves are ignored on the way in and mean nothing on the way out.
#[inline(always)]
fn philox(mut counter: [u64; 4], mut key: [u64; 2]) -> [u64; 4] {
    for _ in 0..10 {
        let first = (counter[0] & 0xffff_ffff) * 0xd251_1f53;
        let second = (counter[2] & 0xffff_ffff) * 0xcd9e_8d57;
        counter = [
            (second >> 32) ^ counter[1] ^ key[0],
            second,
            (first >> 32) ^ counter[3] ^ key[1],
            first,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

/// The 128 bits of Philox for a counter and key of 64-bit words, low words first.
#[inline(always)]
fn block(key: u64, [low, high]: [u64; 2]) -> [u64; 2] {
    let words = philox([low, low >> 32, high, high >> 32], [key, key >> 32]);
    [(words[0] & 0xffff_ffff) | words[1] << 32, (words[2] & 0xffff_ffff) | words[3] << 32]
}

/// The key of stream number `stream` of the generator named `generator`, under `seed`.
///
/// The value is the same on every platform.
pub fn stream_key(seed: u64, generator: &str, stream: u64) -> u64 {
    let start = block(seed, [stream, generator.len() as u64])[0];
    generator.as_bytes().chunks(8).fold(start, |key, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        // Draws never use a counter whose high half is all ones.
        block(key, [u64::from_le_bytes(word), u64::MAX])[0]
    })
}

/// The Philox blocks that are made before any is transformed.
const GROUP: usize = 64;

/// Positions `2k` and `2k + 1` are the two coordinates of the Box-Muller point of block `k`.
pub(crate) fn standard_normal(level: Level, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
    let out = cast_mut::<f64>(out);
    let (keys, positions) =
        (&cast::<u64>(args[0])[..out.len()], &cast::<u64>(args[1])[..out.len()]);
    if out.len() > 8 && is_one_run(level, keys, positions) {
        let odd = (positions[0] & 1) as usize;
        draw_anywhere(level, &keys[..odd], &positions[..odd], &mut out[..odd]);
        dispatch!(level, simd => draw_run(simd, keys[0], positions[odd] >> 1, &mut out[odd..]));
    } else {
        draw_anywhere(level, keys, positions, out);
    }
    Ok(())
}

/// Whether the keys are equal, and the positions count up without wrapping.
fn is_one_run(level: Level, keys: &[u64], positions: &[u64]) -> bool {
    let (key, mut expected) = (keys[0], positions[0]);
    expected.checked_add(keys.len() as u64).is_some()
        && dispatch!(level, _ => {
            let mut differences = 0;
            for (&other, &position) in keys.iter().zip(positions) {
                differences |= (other ^ key) | (position ^ expected);
                expected += 1;
            }
            differences == 0
        })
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
    fn set(&mut self, index: usize, key: u64, counter: u64) {
        // The counter's high half is kept for the attempt number of a rejection sampler.
        let [radial, angular] = block(key, [counter, 0]);
        self.radial[index] = (radial | 1) as f64 * (1.0 / (1u128 << 64) as f64);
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
fn draw_run<S: Simd>(simd: S, key: u64, counter: u64, out: &mut [f64]) {
    let lanes = Vector::<S, f64>::LEN;
    let mut uniforms = Uniforms::EMPTY;
    for (group, out) in out.chunks_mut(2 * GROUP).enumerate() {
        let first = counter + (group * GROUP) as u64;
        for index in 0..(out.len().div_ceil(16) * 8).min(GROUP) {
            uniforms.set(index, key, first + index as u64);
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
fn draw_anywhere(level: Level, keys: &[u64], positions: &[u64], out: &mut [f64]) {
    #[inline(always)]
    fn draw<S: Simd>(simd: S, keys: &[u64], positions: &[u64], out: &mut [f64]) {
        let lanes = Vector::<S, f64>::LEN;
        let mut uniforms = Uniforms::EMPTY;
        let len = out.len().min(GROUP);
        let (keys, positions) = (&keys[..len], &positions[..len]);
        for index in 0..len {
            uniforms.set(index, keys[index], positions[index] >> 1);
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
        dispatch!(level, simd => draw(simd, keys, positions, out));
    }
}

#[cfg(test)]
mod tests {
    use super::philox;

    /// The known answers that Random123 publishes.
    #[test]
    fn philox_gives_the_published_blocks() {
        let low_halves = |counter, key| philox(counter, key).map(|word| word as u32);
        assert_eq!(low_halves([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(
            low_halves([0xffffffff; 4], [0xffffffff; 2]),
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]
        );
        assert_eq!(
            low_halves([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
