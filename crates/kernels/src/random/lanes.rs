//! Random bits and uniform numbers for a chunk of lanes.

use super::chosen::Chosen;
use super::philox::block;
use crate::Level;
use crate::level::dispatch;

/// The most lanes that are drawn at once. A lane's number fits in a byte.
pub(super) const CHUNK: usize = 256;

/// A key and a position for each of some lanes.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a> {
    pub level: Level,
    pub keys: &'a [u64],
    pub positions: &'a [u64],
    /// From this lane on, positions count up from an even one under one key, so that each block
    /// serves two lanes.
    pub run_start: usize,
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
        let is_run = keys.len() > 8 && is_one_run(level, keys, positions);
        let run_start = if is_run { (positions[0] & 1) as usize } else { keys.len() };
        Lanes { level, keys, positions, run_start }
    }

    /// 64 bits for each lane.
    #[inline(never)]
    pub fn bits(&self, round: u64, out: &mut [u64]) {
        let Lanes { level, keys, positions, run_start } = *self;
        let (loose, run) = out.split_at_mut(run_start);
        let (pairs, last) = run.as_chunks_mut::<2>();
        dispatch!(level, _ => {
            for ((out, &key), &position) in loose.iter_mut().zip(keys).zip(positions) {
                *out = word(key, position, round);
            }
            let (key, first) = (keys[0], positions.get(run_start).map_or(0, |at| at >> 1));
            for (index, pair) in pairs.iter_mut().enumerate() {
                *pair = block(key, [first + index as u64, round]);
            }
        });
        if let [last] = last {
            *last = word(keys[0], positions[positions.len() - 1], round);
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
        let (keys, positions) =
            (chosen.gather(self.keys, keys), chosen.gather(self.positions, positions));
        Lanes { level: self.level, keys, positions, run_start: keys.len() }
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
                let bits = word(self.keys[lane], self.positions[lane], round);
                product = u128::from(bits) * u128::from(count);
            }
            *out = (product >> 64) as u64;
        }
    }
}
