//! A bitonic network that sorts a few registers of keys.
//!
//! While they are sorted, neighbouring keys lie in the same lane of neighbouring registers. So most
//! steps compare whole registers, and need no shuffle.

use fearless_simd::prelude::*;

use crate::element::Element;
use crate::simd::{byte_numbers, load_or, store};

/// The registers that are sorted at most.
pub(super) const NETWORK: usize = 16;

#[inline(always)]
pub(super) fn network<S: Simd, K: Element>(simd: S, keys: &mut [K]) {
    match keys.len().div_ceil(K::Register::<S>::LEN) {
        0 | 1 => sort_registers::<S, K, 1>(simd, keys),
        2 => sort_registers::<S, K, 2>(simd, keys),
        3 | 4 => sort_registers::<S, K, 4>(simd, keys),
        5..=8 => sort_registers::<S, K, 8>(simd, keys),
        _ => sort_registers::<S, K, NETWORK>(simd, keys),
    }
}

/// Runs `$body` for each `$i` below `$count`, with no loop left that would keep registers in memory.
macro_rules! unrolled {
    ($i:ident < $count:expr => $body:block) => {
        unrolled!($i < $count => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($i:ident < $count:expr => $body:block; $($number:literal)*) => {
        $(if const { $number < $count } {
            let $i: usize = std::convert::identity($number);
            $body
        })*
    };
}

/// Sorts at most `N` registers of keys.
#[inline(always)]
fn sort_registers<S: Simd, K: Element, const N: usize>(simd: S, keys: &mut [K]) {
    let (len, lanes) = (keys.len(), K::Register::<S>::LEN);
    let padding = K::Register::<S>::splat(simd, K::GREATEST);
    let mut registers = [padding; N];
    unrolled!(i < N => {
        if i * lanes < len {
            registers[i] = load_or(simd, &keys[i * lanes..], padding);
        }
    });
    merge_within_lanes::<S, K, N, 2>(&mut registers);
    merge_within_lanes::<S, K, N, 4>(&mut registers);
    merge_within_lanes::<S, K, N, 8>(&mut registers);
    merge_within_lanes::<S, K, N, 16>(&mut registers);
    merge_lanes::<S, K, N, 2>(&mut registers);
    merge_lanes::<S, K, N, 4>(&mut registers);
    merge_lanes::<S, K, N, 8>(&mut registers);
    merge_lanes::<S, K, N, 16>(&mut registers);
    unrolled!(_round < N.ilog2() => {
        let before = registers;
        unrolled!(i < N / 2 => {
            (registers[2 * i], registers[2 * i + 1]) = before[i].interleave(before[i + N / 2]);
        });
    }; 0 1 2 3);
    unrolled!(i < N => {
        if i * lanes < len {
            store(registers[i], &mut keys[i * lanes..]);
        }
    });
}

/// In each lane, merges the sorted halves of each `RUN` registers.
#[inline(always)]
fn merge_within_lanes<S: Simd, K: Element, const N: usize, const RUN: usize>(
    registers: &mut [K::Register<S>; N],
) {
    if const { RUN <= N } {
        order_registers::<S, K, N>(registers, RUN - 1);
        clean_within_lanes::<S, K, N>(registers, RUN / 2);
    }
}

/// In each lane, sorts each bitonic run of `run` registers.
#[inline(always)]
fn clean_within_lanes<S: Simd, K: Element, const N: usize>(
    registers: &mut [K::Register<S>; N],
    run: usize,
) {
    unrolled!(halvings < N.ilog2() => {
        if run >> halvings > 1 {
            order_registers::<S, K, N>(registers, run >> halvings >> 1);
        }
    }; 0 1 2 3);
}

/// Merges the sorted halves of each `RUN` lanes.
#[inline(always)]
fn merge_lanes<S: Simd, K: Element, const N: usize, const RUN: usize>(
    registers: &mut [K::Register<S>; N],
) {
    if const { RUN <= K::Register::<S>::LEN } {
        // Each key of the first half meets its mirror image in the second.
        unrolled!(i < N.div_ceil(2) => {
            let mirrored = swapped::<S, K>(registers[N - 1 - i], RUN - 1);
            let (own, other) = ordered::<S, K>(registers[i], mirrored, RUN / 2);
            registers[N - 1 - i] = swapped::<S, K>(other, RUN - 1);
            registers[i] = own;
        });
        unrolled!(halvings < RUN.ilog2() - 1 => {
            let gap = RUN >> halvings >> 2;
            unrolled!(i < N => {
                registers[i] = ordered::<S, K>(registers[i], swapped::<S, K>(registers[i], gap), gap).0;
            });
        }; 0 1 2);
        clean_within_lanes::<S, K, N>(registers, N);
    }
}

/// Orders each register `i` with register `i ^ partner`.
#[inline(always)]
fn order_registers<S: Simd, K: Element, const N: usize>(
    registers: &mut [K::Register<S>; N],
    partner: usize,
) {
    unrolled!(i < N => {
        if i < i ^ partner {
            let (low, high) = (registers[i], registers[i ^ partner]);
            (registers[i], registers[i ^ partner]) = (low.min(high), low.max(high));
        }
    });
}

/// `keys`, with each lane `i` taken from lane `i ^ partner`.
#[inline(always)]
fn swapped<S: Simd, K: Element>(keys: K::Register<S>, partner: usize) -> K::Register<S> {
    keys.swizzle_dyn(byte_numbers(keys.token()) ^ (partner * size_of::<K>()) as u8)
}

/// The lesser and the greater keys, but the other way round in the lanes whose number has the bit `side`.
#[inline(always)]
fn ordered<S: Simd, K: Element>(
    a: K::Register<S>,
    b: K::Register<S>,
    side: usize,
) -> (K::Register<S>, K::Register<S>) {
    let side = byte_numbers(a.token()) & (side * size_of::<K>()) as u8;
    let is_first = K::Register::<S>::from_bytes(side).simd_eq(K::ZERO);
    (is_first.select(a.min(b), a.max(b)), is_first.select(a.max(b), a.min(b)))
}
