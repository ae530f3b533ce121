//! Random bits and uniform numbers for a chunk of lanes.

use fearless_simd::Simd;

use super::chosen::Chosen;
use super::philox::{GROUP, block, fill_blocks};
use crate::Level;
use crate::level::dispatch;

/// The most lanes that are drawn at once. A lane's number fits in a byte.
pub(super) const CHUNK: usize = 256;

/// A key and a position for each of some lanes.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a> {
    pub level: Level,
    pub len: usize,
    /// Those of the first lanes.
    pub keys: &'a [u64],
    pub positions: &'a [u64],
    /// The key of the others, and the even position that they count up from. Each block serves two.
    pub run: [u64; 2],
}

/// A number in `(0, 1]` from 63 of `bits`, so that its logarithm reaches -44.
#[inline(always)]
pub(super) fn fraction(bits: u64) -> f64 {
    (bits | 1) as f64 * (1.0 / (1u128 << 64) as f64)
}

/// The half of its block that belongs to a position.
#[inline(always)]
fn word(key: u64, position: u64, round: u64) -> u64 {
    let [even, odd] = block(key, [position >> 1, round]);
    if position & 1 == 0 { even } else { odd }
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

impl<'a> Lanes<'a> {
    pub fn new(level: Level, keys: &'a [u64], positions: &'a [u64]) -> Lanes<'a> {
        if keys.len() > 8 && is_one_run(level, keys, positions) {
            return Lanes::counting(level, &keys[0], &positions[0], keys.len());
        }
        Lanes { level, len: keys.len(), keys, positions, run: [0; 2] }
    }

    /// Lanes under one key, whose positions count up from `first` without wrapping.
    pub fn counting(level: Level, key: &'a u64, first: &'a u64, len: usize) -> Lanes<'a> {
        // A lone lane is quicker without a run.
        let odd = if len == 1 { 1 } else { (first & 1) as usize };
        let [keys, positions] = [key, first].map(|word| &std::slice::from_ref(word)[..odd]);
        Lanes { level, len, keys, positions, run: [*key, first.wrapping_add(odd as u64)] }
    }

    /// The key and the position of a lane.
    #[inline(always)]
    fn place(&self, lane: usize) -> [u64; 2] {
        match lane.checked_sub(self.keys.len()) {
            Some(later) => [self.run[0], self.run[1].wrapping_add(later as u64)],
            None => [self.keys[lane], self.positions[lane]],
        }
    }

    /// Shows `visit` each part of the run's share of `out`, with the halves of the blocks that serve it.
    #[inline(always)]
    pub fn along_run<S: Simd, T>(
        &self,
        simd: S,
        round: u64,
        out: &mut [T],
        mut visit: impl FnMut(&mut [[u64; GROUP]; 2], &mut [T]),
    ) {
        let ([key, first], mut halves) = (self.run, [[0; GROUP]; 2]);
        for (group, out) in out[self.keys.len()..].chunks_mut(2 * GROUP).enumerate() {
            let counter = [(first >> 1) + (group * GROUP) as u64, round];
            fill_blocks(simd, key, counter, out.len().div_ceil(2), &mut halves);
            visit(&mut halves, out);
        }
    }

    /// 64 bits for each lane.
    #[inline(never)]
    pub fn bits(&self, round: u64, out: &mut [u64]) {
        dispatch!(self.level, _ => for ((out, &key), &position) in out.iter_mut().zip(self.keys).zip(self.positions) {
            *out = word(key, position, round);
        });
        if self.keys.len() < self.len {
            dispatch!(self.level, simd => self.along_run(simd, round, out, #[inline(always)] |[even, odd], out| {
                let (pairs, last) = out.as_chunks_mut::<2>();
                if let [last] = last {
                    *last = even[pairs.len()];
                }
                for ((pair, &even), &odd) in pairs.iter_mut().zip(&*even).zip(&*odd) {
                    *pair = [even, odd];
                }
            }));
        }
    }

    /// A number strictly between 0 and 1 for each lane.
    #[inline(never)]
    pub fn uniform(&self, round: u64, out: &mut [f64]) {
        const BELOW_ONE: f64 = 1.0 - f64::EPSILON / 2.0;
        self.bits(round, bytemuck::cast_slice_mut(out));
        dispatch!(self.level, _ => for out in out {
            let value = fraction(out.to_bits());
            *out = if value < BELOW_ONE { value } else { BELOW_ONE };
        });
    }

    /// Some of the lanes, with their keys and positions in `room`.
    pub fn among<'r>(
        &self,
        chosen: &Chosen,
        [keys, positions]: &'r mut [[u64; CHUNK]; 2],
    ) -> Lanes<'r> {
        let len = chosen.padded();
        for ((key, position), lane) in keys.iter_mut().zip(&mut *positions).zip(chosen.lanes()) {
            [*key, *position] = self.place(lane);
        }
        Lanes { len, keys: &keys[..len], positions: &positions[..len], ..*self }
    }

    /// An integer from 0 to `most` for each lane, without bias (Lemire, 2019).
    pub fn up_to(&self, most: &[u64], out: &mut [u64]) {
        self.bits(0, out);
        for (lane, (out, most)) in out.iter_mut().zip(most).enumerate() {
            let Some(count) = most.checked_add(1) else { continue };
            let (mut product, mut round) = (u128::from(*out) * u128::from(count), 0);
            // Fewer than half of all words are refused.
            while (product as u64) < count && (product as u64) < count.wrapping_neg() % count {
                round += 1;
                let [key, position] = self.place(lane);
                product = u128::from(word(key, position, round)) * u128::from(count);
            }
            *out = (product >> 64) as u64;
        }
    }
}
