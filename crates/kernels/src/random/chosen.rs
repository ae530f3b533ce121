//! Some of a chunk's lanes, packed together so that whole registers work on them.

use fearless_simd::prelude::*;

use super::lanes::CHUNK;
use crate::Level;
use crate::level::dispatch;
use crate::simd::{byte_numbers, register_bytes};

/// The numbers of some lanes, in order.
pub(super) struct Chosen {
    lanes: [u8; CHUNK],
    pub count: usize,
}

impl Chosen {
    /// The lanes whose value `is_wanted`.
    #[inline(always)]
    pub fn of(level: Level, values: &[f64], is_wanted: impl Fn(f64) -> bool) -> Chosen {
        let (mut chosen, mut flags) = (Chosen { lanes: [0; CHUNK], count: 0 }, [0; CHUNK]);
        dispatch!(level, simd => {
            for (flag, &value) in flags.iter_mut().zip(values) {
                *flag = u8::from(is_wanted(value));
            }
            chosen.take(simd, &flags, values.len());
        });
        chosen
    }

    /// Adds the lanes below `len` whose flag is set.
    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, flags: &[u8; CHUNK], len: usize) {
        let size = register_bytes::<S>();
        for first in (0..len).step_by(size) {
            let wanted = S::u8s::from_slice(simd, &flags[first..][..size]).simd_ne(0);
            let numbers = (byte_numbers(simd) + first as u8).compress(wanted);
            numbers.store_slice(&mut self.lanes[self.count..][..size]);
            self.count += wanted.to_bitmask().count_ones() as usize;
        }
    }

    /// The length of what is gathered. Whole registers are quicker than a remainder.
    pub fn padded(&self) -> usize {
        self.count.next_multiple_of(8)
    }

    /// The numbers of these lanes, and of others that pad them out.
    pub fn lanes(&self) -> impl Iterator<Item = usize> {
        self.lanes[..self.padded()].iter().map(|&lane| lane.into())
    }

    /// These lanes of `all`, copied to `room`. Other lanes pad them out.
    #[inline]
    pub fn gather<'r, T: Copy>(&self, all: &[T], room: &'r mut [T; CHUNK]) -> &'r [T] {
        let room = &mut room[..self.padded()];
        // Eight at a turn spend less on counting.
        for (to, lanes) in room.as_chunks_mut::<8>().0.iter_mut().zip(self.lanes.as_chunks::<8>().0)
        {
            for at in 0..8 {
                to[at] = *all.get(usize::from(lanes[at])).unwrap_or(&all[0]);
            }
        }
        room
    }

    /// Writes `results` to these lanes of `out`, and keeps the lanes whose result is NaN.
    pub fn settle(&mut self, results: &[f64], out: &mut [f64]) {
        for (at, &result) in results[..std::mem::take(&mut self.count)].iter().enumerate() {
            out[usize::from(self.lanes[at % CHUNK])] = result;
            self.lanes[self.count % CHUNK] = self.lanes[at % CHUNK];
            self.count += usize::from(result.is_nan());
        }
    }
}
