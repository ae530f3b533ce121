//! A quicksort that partitions whole registers, and ends in a [`network`].

use std::ops::Range;

use fearless_simd::prelude::*;

use super::network::{NETWORK, network};
use crate::Level;
use crate::element::Element;
use crate::level::dispatch;
use crate::simd::{load, load_or, partition_lanes};

/// The registers that a partition reads between choices of side.
const STRIDE: usize = 4;

/// What can be sorted. Keys that compare equal must have the same bits, so none is NaN or `-0.0`.
pub(super) trait Key: Element {
    /// The least number that is greater. It is only compared with, so it may be `-0.0`.
    fn successor(self) -> Self;
}

impl Key for i32 {
    fn successor(self) -> i32 {
        self + 1
    }
}

impl Key for i64 {
    fn successor(self) -> i64 {
        self + 1
    }
}

impl Key for f64 {
    fn successor(self) -> f64 {
        self.next_up()
    }
}

/// Gives the `wanted` places the keys that they would have if all were sorted.
pub(super) fn quicksort<K: Key>(level: Level, keys: &mut [K], wanted: Range<usize>) {
    if keys.len() > 1 {
        descend(level, keys, wanted, 2 * keys.len().ilog2());
    }
}

/// After `patience` partitions, the input is taken to be one that defeats the choice of pivot.
fn descend<K: Key>(level: Level, mut keys: &mut [K], mut wanted: Range<usize>, mut patience: u32) {
    let split = |keys: &mut [K], pivot| dispatch!(level, simd => Some(partition(simd, keys, pivot)), else None);
    while size_of_val(keys) > NETWORK * level.register_bytes() {
        if keys.len() > 1 << 12 {
            crate::Stop::checkpoint();
        }
        let pivot = choose_pivot(keys);
        let Some(lesser) = (patience > 0).then(|| split(keys, pivot)).flatten() else {
            return sort_plainly(keys);
        };
        patience -= 1;
        let done = match lesser {
            0 if pivot == K::GREATEST => return,
            // The pivot is the least key, and all its copies are done with at once.
            0 => split(keys, pivot.successor()).unwrap_or(0),
            _ => lesser,
        };
        if wanted.start < lesser {
            descend(level, &mut keys[..lesser], wanted.clone(), patience);
        }
        if wanted.end <= done {
            return;
        }
        (keys, wanted) = (&mut keys[done..], wanted.start.saturating_sub(done)..wanted.end - done);
    }
    dispatch!(level, simd => network(simd, keys), else sort_plainly(keys));
}

fn sort_plainly<K: Key>(keys: &mut [K]) {
    keys.sort_unstable_by(|a, b| a.partial_cmp(b).expect("no key is NaN"));
}

/// The median of three medians of three.
fn choose_pivot<K: Key>(keys: &[K]) -> K {
    let median = |[a, b, c]: [K; 3]| a.lesser(b).greater(a.greater(b).lesser(c));
    let gap = keys.len() / 9;
    median([0, 1, 2].map(|i| median([0, 3, 6].map(|j| keys[(i + j) * gap + gap / 2]))))
}

/// Moves the keys below `pivot` to the front, and counts them.
#[inline(always)]
fn partition<S: Simd, K: Element>(simd: S, keys: &mut [K], pivot: K) -> usize {
    let lanes = K::Register::<S>::LEN;
    let block = STRIDE * lanes;
    // Holding back a block from each end makes the room that whole-register stores need.
    let (mut unread, mut unread_end) = (block, keys.len() - block);
    let mut held = [K::Register::<S>::splat(simd, pivot); 3 * STRIDE];
    for i in 0..STRIDE {
        held[i] = load(simd, &keys[i * lanes..]);
        held[STRIDE + i] = load(simd, &keys[unread_end + i * lanes..]);
    }
    let mut free = 0..keys.len();
    while unread_end - unread >= block {
        let from_front = unread - free.start <= free.end - unread_end;
        let start = if from_front { unread } else { unread_end - block };
        (unread, unread_end) =
            if from_front { (start + block, unread_end) } else { (unread, start) };
        let mut registers = [held[0]; STRIDE];
        let source = &keys[start..start + block];
        for (i, register) in registers.iter_mut().enumerate() {
            *register = load(simd, &source[i * lanes..]);
        }
        for register in registers {
            place::<S, K>(register, lanes, pivot, keys, &mut free);
        }
    }
    // The odd keys go first, so that the last stores fill the gap exactly.
    let (whole, odd) = ((unread_end - unread) / lanes, (unread_end - unread) % lanes);
    for i in 0..whole {
        held[2 * STRIDE + i] = load(simd, &keys[unread + odd + i * lanes..]);
    }
    let odd_keys = load_or(simd, &keys[unread..unread + odd], SimdBase::splat(simd, pivot));
    place::<S, K>(odd_keys, odd, pivot, keys, &mut free);
    for &register in &held[..2 * STRIDE + whole] {
        place::<S, K>(register, lanes, pivot, keys, &mut free);
    }
    free.start
}

/// Puts each of the first `count` keys of `register` at one end of `free`, and shrinks that. Any other
/// lanes hold the pivot.
#[inline(always)]
fn place<S: Simd, K: Element>(
    register: K::Register<S>,
    count: usize,
    pivot: K,
    keys: &mut [K],
    free: &mut Range<usize>,
) {
    let lanes = K::Register::<S>::LEN;
    let below = register.simd_lt(pivot);
    let lesser = below.to_bitmask().count_ones() as usize;
    let arranged = partition_lanes::<S, K>(register, below);
    arranged.store_slice(&mut keys[free.start..free.start + lanes]);
    arranged.store_slice(&mut keys[free.end - lanes..free.end]);
    *free = free.start + lesser..free.end - (count - lesser);
}
