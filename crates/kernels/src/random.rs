//! Counter-based random streams.

use crate::element::{cast, cast_mut};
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

pub(crate) fn standard_normal(_: Level, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
    let lanes = cast::<u64>(args[0]).iter().zip(cast::<u64>(args[1]));
    for (out, (&key, &position)) in cast_mut::<f64>(out).iter_mut().zip(lanes) {
        let [radial, angular] = block(key, [position >> 1, 0]).map(|bits| bits as f64 + 0.5);
        let radius = (-2.0 * libm::log(radial / 2f64.powi(64))).sqrt();
        let (sin, cos) = libm::sincos(angular / 2f64.powi(64) * std::f64::consts::TAU);
        *out = radius * if position & 1 == 0 { cos } else { sin };
    }
    Ok(())
}
