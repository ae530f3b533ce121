//! Rejection sampling in registers: every lane makes an attempt, and those that fail are packed
//! together for the next.

use fearless_simd::Simd;

use super::lanes::{CHUNK, Lanes};
use crate::level::dispatch;
use crate::math::vector::Vector;

pub(super) type Reals<S> = Vector<S, f64>;

/// Every method accepts over a fifth of its attempts, so that it gets this far with a chance below
/// 1e-24. The limit is there so that no parameters at all can make a draw hang.
const MAX_ATTEMPTS: u64 = 256;

/// A rejection method with `N` parameters.
pub(super) trait Method<const N: usize> {
    /// Whether the first random number of an attempt is normal. Otherwise both are uniform.
    const STARTS_NORMAL: bool = false;

    /// The variate, or NaN where the attempt fails.
    fn attempt<S: Simd>(random: [Reals<S>; 2], parameters: [Reals<S>; N]) -> Reals<S>;
}

/// Fills `out` with each lane's first accepted variate. Round 0 is left to the caller.
pub(super) fn accepted<M: Method<N>, const N: usize>(
    lanes: &Lanes,
    parameters: [&[f64]; N],
    out: &mut [f64],
) {
    let mut random = [[0.5; CHUNK]; 2];
    attempt::<M, N>(lanes, 0, parameters, &mut random, out);
    let (mut waiting, mut count) = ([0u8; CHUNK + 1], 0);
    for (group, values) in out.chunks(64).enumerate() {
        let mut failed = dispatch!(lanes.level, _ => {
            let mut failed = 0u64;
            for (lane, value) in values.iter().enumerate() {
                failed |= u64::from(value.is_nan()) << lane;
            }
            failed
        });
        while failed != 0 {
            waiting[count] = (group * 64) as u8 + failed.trailing_zeros() as u8;
            (count, failed) = (count + 1, failed & (failed - 1));
        }
    }
    if count == 0 {
        return;
    }
    let (mut keys, mut positions) = ([0; CHUNK], [0; CHUNK]);
    let (mut packed, mut results) = ([[0.0; CHUNK]; N], [0.0; CHUNK]);
    for number in 1..MAX_ATTEMPTS {
        // Whole registers are quicker than a remainder, so the last lane is repeated.
        let len = count.next_multiple_of(16);
        for at in 0..len {
            let lane = usize::from(waiting[at.min(count - 1)]);
            (keys[at], positions[at]) = (lanes.keys[lane], lanes.positions[lane]);
            (0..N).for_each(|column| packed[column][at] = parameters[column][lane]);
        }
        let again =
            Lanes { keys: &keys[..len], positions: &positions[..len], run_start: len, ..*lanes };
        let parameters = packed.each_ref().map(|column| &column[..len]);
        attempt::<M, N>(&again, number, parameters, &mut random, &mut results[..len]);
        for (at, &result) in results[..std::mem::take(&mut count)].iter().enumerate() {
            out[usize::from(waiting[at])] = result;
            waiting[count] = waiting[at];
            count += usize::from(result.is_nan());
        }
        if count == 0 {
            return;
        }
    }
}

#[inline(never)]
fn attempt<M: Method<N>, const N: usize>(
    lanes: &Lanes,
    number: u64,
    parameters: [&[f64]; N],
    [first, second]: &mut [[f64; CHUNK]; 2],
    out: &mut [f64],
) {
    let (first, second) = (&mut first[..out.len()], &mut second[..out.len()]);
    if M::STARTS_NORMAL {
        lanes.normal(2 * number + 1, first);
    } else {
        lanes.uniform(2 * number + 1, first);
    }
    lanes.uniform(2 * number + 2, second);
    dispatch!(lanes.level, simd => each_register(out, #[inline(always)] |at| {
        M::attempt(load(simd, [first, second], at), load(simd, parameters, at))
    }));
}

/// Fills `out` from `formula`, which is given the number of the first lane of each register.
#[inline(always)]
pub(super) fn each_register<S: Simd>(out: &mut [f64], formula: impl Fn(usize) -> Reals<S>) {
    let mut at = 0;
    while at < out.len() {
        formula(at).store(&mut out[at..]);
        at += Reals::<S>::LEN;
    }
}

/// A register of each column, from lane `at` on.
#[inline(always)]
pub(super) fn load<S: Simd, const N: usize>(
    simd: S,
    columns: [&[f64]; N],
    at: usize,
) -> [Reals<S>; N] {
    let mut registers = [Vector::load(simd, &columns[0][at..]); N];
    for column in 1..N {
        registers[column] = Vector::load(simd, &columns[column][at..]);
    }
    registers
}
