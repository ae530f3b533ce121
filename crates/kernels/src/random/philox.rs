//! The counter-based generator behind every draw.

use std::ops::BitXor;

use fearless_simd::prelude::*;

use crate::simd::{crossed, high_products};

/// Words of 32 bits, one for each of some blocks.
trait Words: Copy + BitXor<Output = Self> {
    /// The high and the low halves of the products with `factor`.
    fn times(self, factor: u32) -> [Self; 2];
}

/// One word in the low half, so that a vectorised product needs no shuffle. The high half is ignored
/// on the way in and means nothing on the way out.
impl Words for u64 {
    #[inline(always)]
    fn times(self, factor: u32) -> [u64; 2] {
        let product = (self & 0xffff_ffff) * u64::from(factor);
        [product >> 32, product]
    }
}

/// The high halves come out [`crossed`]. So each round crosses all four words, as long as the even
/// words start crossed against the odd ones.
impl<S: Simd> Words for Register<S> {
    #[inline(always)]
    fn times(self, factor: u32) -> [Self; 2] {
        [Register(high_products::<S>(self.0, factor)), Register(self.0 * factor)]
    }
}

#[derive(Clone, Copy)]
struct Register<S: Simd>(S::u32s);

impl<S: Simd> BitXor for Register<S> {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Register(self.0 ^ other.0)
    }
}

/// The Philox4x32-10 blocks of `counters` under `keys` (Salmon, Moraes, Dror and Shaw, 2011). A round
/// is one chain of dependent steps, and those of the other counters fill its gaps.
#[inline(always)]
fn philox<W: Words, const N: usize>(
    mut counters: [[W; 4]; N],
    keys: &RoundKeys,
    spread: impl Fn(u32) -> W,
) -> [[W; 4]; N] {
    for key in keys {
        for counter in &mut counters {
            let (first, second) = (counter[0].times(0xd251_1f53), counter[2].times(0xcd9e_8d57));
            *counter = [
                counter[1] ^ spread(key[0]) ^ second[0],
                second[1],
                counter[3] ^ spread(key[1]) ^ first[0],
                first[1],
            ];
        }
    }
    counters
}

type RoundKeys = [[u32; 2]; 10];

/// From memory, a word reaches every lane without the help of the vector units.
#[inline(always)]
fn round_keys(key: u64) -> RoundKeys {
    let (mut keys, mut key) = ([[0; 2]; 10], [key as u32, (key >> 32) as u32]);
    for own in &mut keys {
        *own = key;
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    keys
}

/// The blocks that [`fill_blocks`] makes together, at most.
pub(super) const GROUP: usize = 64;

/// Fills `halves` with the halves of the [`block`]s from `counter` on, for at least `count` of them.
#[inline(always)]
pub(super) fn fill_blocks<S: Simd>(
    simd: S,
    key: u64,
    counter: [u64; 2],
    count: usize,
    halves: &mut [[u64; GROUP]; 2],
) {
    let (lanes, keys, mut done) = (S::u32s::LEN, round_keys(key), 0);
    // Left to itself, the compiler would work the keys out again in each round.
    let keys = std::hint::black_box(&keys);
    while done < count.min(GROUP) {
        let counter = [counter[0].wrapping_add(done as u64), counter[1]];
        if count - done > lanes && lanes < 16 {
            // More would not fit sixteen registers.
            fill_registers::<S, 2>(simd, keys, counter, done, halves);
            done += 2 * lanes;
        } else if count - done > lanes {
            fill_registers::<S, 4>(simd, keys, counter, done, halves);
            done += 4 * lanes;
        } else {
            return fill_registers::<S, 1>(simd, keys, counter, done, halves);
        }
    }
}

#[inline(always)]
fn fill_registers<S: Simd, const N: usize>(
    simd: S,
    keys: &RoundKeys,
    [low, high]: [u64; 2],
    start: usize,
    halves: &mut [[u64; GROUP]; 2],
) {
    let lanes = S::u32s::LEN;
    // The even lanes have the first half of the blocks, so no word has far to go in the end.
    let numbers = S::u32s::from_fn(simd, |lane| (lane / 2 + lane % 2 * lanes / 2) as u32);
    let zero = S::u32s::splat(simd, 0);
    let mut counters = [[Register::<S>(zero); 4]; N];
    for (at, counter) in counters.iter_mut().enumerate() {
        let first = numbers + (at * lanes) as u32 + low as u32;
        let carry = first.simd_lt(low as u32).select(zero + 1, zero);
        *counter = [
            Register(first),
            Register(crossed::<S>(carry) + (low >> 32) as u32),
            Register(zero + high as u32),
            Register(zero + (high >> 32) as u32),
        ];
    }
    let blocks = philox(
        counters,
        keys,
        #[inline(always)]
        |word| Register(zero + word),
    );
    for (at, block) in blocks.iter().enumerate() {
        for (half, out) in halves.iter_mut().enumerate() {
            let low = S::u64s::from_bytes(block[2 * half].0.to_bytes());
            let high = S::u64s::from_bytes(crossed::<S>(block[2 * half + 1].0).to_bytes());
            let (front, back) = out[start + at * lanes..][..lanes].split_at_mut(lanes / 2);
            ((low & 0xffff_ffff) | high << 32).store_slice(front);
            (low >> 32 | (high & !0xffff_ffff)).store_slice(back);
        }
    }
}

/// The 128 bits of Philox for a counter and key of 64-bit words, low words first.
#[inline(always)]
pub(super) fn block(key: u64, [low, high]: [u64; 2]) -> [u64; 2] {
    let [words] = philox([[low, low >> 32, high, high >> 32]], &round_keys(key), u64::from);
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

#[cfg(test)]
mod tests {
    use super::{GROUP, block, fill_blocks, philox, round_keys};
    use crate::Level;
    use crate::level::dispatch;

    /// The known answers that Random123 publishes.
    #[test]
    fn philox_gives_the_published_blocks() {
        let low_halves = |counter, key| {
            philox([counter], &round_keys(key), u64::from)[0].map(|word| word as u32)
        };
        assert_eq!(low_halves([0; 4], 0), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(
            low_halves([0xffffffff; 4], u64::MAX),
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]
        );
        assert_eq!(
            low_halves([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], 0x299f31d0_a4093822),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }

    #[test]
    fn registers_carry_into_the_second_word() {
        let (key, round) = (0x1234_5678_9abc_def0, 5 << 32 | 7);
        for level in Level::available() {
            for (first, count) in
                (0..70).map(|before| ((3 << 32) - before, 1 + before as usize % GROUP))
            {
                let mut halves = [[0; GROUP]; 2];
                dispatch!(level, simd => fill_blocks(simd, key, [first, round], count, &mut halves));
                for at in 0..count {
                    assert_eq!(halves.map(|half| half[at]), block(key, [first + at as u64, round]));
                }
            }
        }
    }
}
