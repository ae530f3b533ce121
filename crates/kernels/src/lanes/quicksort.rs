//! A quicksort of unsigned keys that partitions whole registers, and ends in a bitonic network.

use fearless_simd::prelude::*;

use crate::Level;
use crate::element::Element;
use crate::level::dispatch;
use crate::simd::{byte_numbers, load, load_or, store};

/// The registers that the network sorts at most.
const NETWORK: usize = 16;
/// The registers that a partition reads between choices of side.
const STRIDE: usize = 4;

pub(super) fn quicksort<K: Element + Ord>(level: Level, keys: &mut [K]) {
    if keys.len() > 1 {
        descend(level, keys, 2 * keys.len().ilog2());
    }
}

/// After `patience` partitions, the input is taken to be one that defeats the choice of pivot.
fn descend<K: Element + Ord>(level: Level, mut keys: &mut [K], mut patience: u32) {
    let split = |keys: &mut [K], pivot| dispatch!(level, simd => Some(partition(simd, keys, pivot)), else None);
    while size_of_val(keys) > NETWORK * level.register_bytes() {
        if keys.len() > 1 << 12 {
            crate::Stop::checkpoint();
        }
        let pivot = choose_pivot(keys);
        let Some(lesser) = (patience > 0).then(|| split(keys, pivot)).flatten() else {
            return keys.sort_unstable();
        };
        patience -= 1;
        if lesser > 0 {
            let (low, high) = keys.split_at_mut(lesser);
            descend(level, low, patience);
            keys = high;
        } else if pivot == K::GREATEST {
            return;
        } else {
            // The pivot is the least key, and all its copies are done with at once.
            let equal = split(keys, pivot.plus(K::ONE)).unwrap_or(0);
            keys = &mut keys[equal..];
        }
    }
    dispatch!(level, simd => network(simd, keys), else keys.sort_unstable());
}

/// The median of three medians of three.
fn choose_pivot<K: Ord + Copy>(keys: &[K]) -> K {
    let median = |[a, b, c]: [K; 3]| a.min(b).max(a.max(b).min(c));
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
    place::<S, K>(load_or(simd, &keys[unread..], held[0]), odd, pivot, keys, &mut free);
    for &register in &held[..2 * STRIDE + whole] {
        place::<S, K>(register, lanes, pivot, keys, &mut free);
    }
    free.start
}

/// Puts each of the first `count` keys of `register` at one end of `free`, and shrinks that.
#[inline(always)]
fn place<S: Simd, K: Element>(
    register: K::Register<S>,
    count: usize,
    pivot: K,
    keys: &mut [K],
    free: &mut std::ops::Range<usize>,
) {
    let lanes = K::Register::<S>::LEN;
    let mut below = register.simd_lt(pivot);
    let mut above = !below;
    if count < lanes {
        let present = SimdMask::from_bitmask(register.token(), (1 << count) - 1);
        (below, above) = (below & present, above & present);
    }
    let lesser = below.to_bitmask().count_ones() as usize;
    // The lesser keys at the bottom and the others at the top, so that one register serves both.
    let arranged = register.compress_merge(below, register.compress(above).reverse());
    arranged.store_slice(&mut keys[free.start..free.start + lanes]);
    arranged.store_slice(&mut keys[free.end - lanes..free.end]);
    *free = free.start + lesser..free.end - (count - lesser);
}

/// Orders each lane `i` with lane `i ^ partner`.
#[inline(always)]
fn exchange<S: Simd, K: Element>(keys: K::Register<S>, partner: usize) -> K::Register<S> {
    if partner >= K::Register::<S>::LEN {
        return keys;
    }
    let numbers = byte_numbers(keys.token());
    let other = keys.swizzle_dyn(numbers ^ (partner * size_of::<K>()) as u8);
    let side = numbers & (size_of::<K>() << partner.ilog2()) as u8;
    K::Register::<S>::from_bytes(side).simd_eq(K::ZERO).select(keys.min(other), keys.max(other))
}

/// Sorts each bitonic run of `run` lanes.
#[inline(always)]
fn clean<S: Simd, K: Element>(mut keys: K::Register<S>, run: usize) -> K::Register<S> {
    if run > 8 {
        keys = exchange::<S, K>(keys, 8);
    }
    if run > 4 {
        keys = exchange::<S, K>(keys, 4);
    }
    if run > 2 {
        keys = exchange::<S, K>(keys, 2);
    }
    exchange::<S, K>(keys, 1)
}

#[inline(always)]
fn sort_register<S: Simd, K: Element>(keys: K::Register<S>) -> K::Register<S> {
    let lanes = K::Register::<S>::LEN;
    let mut keys = exchange::<S, K>(keys, 1);
    if lanes >= 4 {
        keys = clean::<S, K>(exchange::<S, K>(keys, 3), 2);
    }
    if lanes >= 8 {
        keys = clean::<S, K>(exchange::<S, K>(keys, 7), 4);
    }
    if lanes >= 16 {
        keys = clean::<S, K>(exchange::<S, K>(keys, 15), 8);
    }
    keys
}

#[inline(always)]
fn network<S: Simd, K: Element>(simd: S, keys: &mut [K]) {
    match keys.len().div_ceil(K::Register::<S>::LEN) {
        0 | 1 => merge_registers::<S, K, 1>(simd, keys),
        2 => merge_registers::<S, K, 2>(simd, keys),
        3 | 4 => merge_registers::<S, K, 4>(simd, keys),
        5..=8 => merge_registers::<S, K, 8>(simd, keys),
        _ => merge_registers::<S, K, NETWORK>(simd, keys),
    }
}

/// Sorts at most `N` registers of keys.
#[inline(always)]
fn merge_registers<S: Simd, K: Element, const N: usize>(simd: S, keys: &mut [K]) {
    let (len, lanes) = (keys.len(), K::Register::<S>::LEN);
    let padding = K::Register::<S>::splat(simd, K::GREATEST);
    let mut registers = [padding; N];
    for (register, keys) in registers.iter_mut().zip(keys.chunks(lanes)) {
        *register = sort_register::<S, K>(load_or(simd, keys, padding));
    }
    merge_runs::<S, K, N, 2>(&mut registers);
    merge_runs::<S, K, N, 4>(&mut registers);
    merge_runs::<S, K, N, 8>(&mut registers);
    merge_runs::<S, K, N, 16>(&mut registers);
    for (&register, start) in registers.iter().zip((0..len).step_by(lanes)) {
        store(register, &mut keys[start..]);
    }
}

/// Merges the sorted halves of each `RUN` registers.
#[inline(always)]
fn merge_runs<S: Simd, K: Element, const N: usize, const RUN: usize>(
    registers: &mut [K::Register<S>; N],
) {
    for run in registers.as_chunks_mut::<RUN>().0 {
        for i in 0..RUN / 2 {
            let (low, high) = (run[i], run[RUN - 1 - i].reverse());
            (run[i], run[RUN - 1 - i]) = (low.min(high), low.max(high).reverse());
        }
        for stage in 2..=RUN.ilog2() {
            let gap = RUN >> stage;
            for pair in 0..RUN / 2 {
                let i = pair + (pair & !(gap - 1));
                (run[i], run[i + gap]) = (run[i].min(run[i + gap]), run[i].max(run[i + gap]));
            }
        }
        for register in run {
            *register = clean::<S, K>(*register, K::Register::<S>::LEN);
        }
    }
}
