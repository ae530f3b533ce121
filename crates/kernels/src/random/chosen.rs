//! Some of a chunk's lanes, packed together so that whole registers work on them.

use super::lanes::CHUNK;
use crate::Level;
use crate::level::dispatch;

/// The numbers of some lanes, in order.
pub(super) struct Chosen {
    lanes: [u8; CHUNK],
    pub count: usize,
}

impl Chosen {
    /// The lanes whose value `is_wanted`.
    #[inline(always)]
    pub fn of(level: Level, values: &[f64], is_wanted: impl Fn(f64) -> bool) -> Chosen {
        let mut chosen = Chosen { lanes: [0; CHUNK], count: 0 };
        dispatch!(level, _ => for (group, values) in values.chunks(64).enumerate() {
            let mut wanted = 0u64;
            for (lane, &value) in values.iter().enumerate() {
                wanted |= u64::from(is_wanted(value)) << lane;
            }
            while wanted != 0 {
                chosen.lanes[chosen.count % CHUNK] = (group * 64) as u8 + wanted.trailing_zeros() as u8;
                (chosen.count, wanted) = (chosen.count + 1, wanted & (wanted - 1));
            }
        });
        chosen
    }

    /// The length of what is gathered. Whole registers are quicker than a remainder.
    pub fn padded(&self) -> usize {
        self.count.next_multiple_of(8)
    }

    /// These lanes of `all`, copied to `room`. Other lanes pad them out.
    #[inline]
    pub fn gather<'r, T: Copy>(&self, all: &[T], room: &'r mut [T; CHUNK]) -> &'r [T] {
        let (room, last) = (&mut room[..self.padded()], all.len() - 1);
        room.iter_mut().zip(&self.lanes).for_each(|(to, &lane)| *to = all[last.min(lane.into())]);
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
