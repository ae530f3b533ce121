//! Rejection sampling in registers: every lane makes an attempt, and those that fail are packed
//! together for the next.

use std::cell::RefCell;

use fearless_simd::Simd;

use super::chosen::Chosen;
use super::lanes::{CHUNK, Lanes};
use crate::Level;
use crate::level::dispatch;
use crate::math::vector::Vector;

pub(super) type Reals<S> = Vector<S, f64>;

/// Every method accepts over a fifth of its attempts, so that it gets this far with a chance below
/// 1e-24. The limit is there so that no parameters at all can make a draw hang.
const MAX_ATTEMPTS: u64 = 256;

const MAX_PARAMETERS: usize = 4;

/// A rejection method with `N` parameters.
pub(super) trait Method<const N: usize> {
    /// Whether the first random number of an attempt is normal. Otherwise both are uniform.
    const STARTS_NORMAL: bool = false;
    /// Whether there is a [`Method::shortcut`].
    const HAS_SHORTCUT: bool = false;

    /// The result of an attempt where that is quick to find, and NaN elsewhere.
    #[inline(always)]
    fn shortcut<S: Simd>(random: [Reals<S>; 2], _: [Reals<S>; N]) -> Reals<S> {
        random[0].constant(f64::NAN)
    }

    /// The variate, or NaN where the attempt fails.
    fn attempt<S: Simd>(random: [Reals<S>; 2], parameters: [Reals<S>; N]) -> Reals<S>;
}

/// Room for the first attempt's random numbers, and for all that the lanes that are packed need.
pub(super) struct Room {
    first: [[f64; CHUNK]; 2],
    pub places: [[u64; CHUNK]; 2],
    pub random: [[f64; CHUNK]; 2],
    pub parameters: [[f64; CHUNK]; MAX_PARAMETERS],
    pub results: [f64; CHUNK],
}

thread_local! {
    // To clear it for each chunk would take a tenth of the time.
    pub(super) static ROOM: RefCell<Box<Room>> = RefCell::new(Box::new(Room {
        first: [[0.0; CHUNK]; _],
        places: [[0; CHUNK]; _],
        random: [[0.0; CHUNK]; _],
        parameters: [[0.0; CHUNK]; _],
        results: [0.0; CHUNK],
    }));
}

/// Fills `out` with each lane's first accepted variate. Round 0 is left to the caller.
pub(super) fn accepted<M: Method<N>, const N: usize>(
    lanes: &Lanes,
    parameters: [&[f64]; N],
    out: &mut [f64],
) {
    ROOM.with_borrow_mut(|room| accept_in::<M, N>(room, lanes, parameters, out));
}

fn accept_in<M: Method<N>, const N: usize>(
    room: &mut Room,
    lanes: &Lanes,
    parameters: [&[f64]; N],
    out: &mut [f64],
) {
    let (level, random) = (lanes.level, draw::<M, N>(lanes, 0, &mut room.first));
    let mut waiting = None;
    if M::HAS_SHORTCUT {
        shortcut::<M, N>(level, random, parameters, out);
        waiting =
            Some(Chosen::of(level, out, f64::is_nan)).filter(|chosen| chosen.count < out.len());
    }
    let is_tried = waiting.is_none();
    let mut waiting = waiting.unwrap_or_else(|| {
        attempt::<M, N>(level, random, parameters, out);
        Chosen::of(level, out, f64::is_nan)
    });
    for number in u64::from(is_tried)..MAX_ATTEMPTS {
        if waiting.count == 0 {
            return;
        }
        let random = match number {
            0 => gather(&waiting, random, &mut room.random),
            _ => draw::<M, N>(&lanes.among(&waiting, &mut room.places), number, &mut room.random),
        };
        let (parameters, results) = (
            gather(&waiting, parameters, &mut room.parameters),
            &mut room.results[..waiting.padded()],
        );
        attempt::<M, N>(level, random, parameters, results);
        waiting.settle(results, out);
    }
}

fn gather<'r, const N: usize>(
    chosen: &Chosen,
    columns: [&[f64]; N],
    room: &'r mut [[f64; CHUNK]],
) -> [&'r [f64]; N] {
    let mut room = room.iter_mut();
    columns
        .map(|column| chosen.gather(column, room.next().expect("there is room for each parameter")))
}

/// The random numbers of the attempt with this `number`.
fn draw<'r, M: Method<N>, const N: usize>(
    lanes: &Lanes,
    number: u64,
    room: &'r mut [[f64; CHUNK]; 2],
) -> [&'r [f64]; 2] {
    let [first, second] = room.each_mut().map(|room| &mut room[..lanes.len]);
    if M::STARTS_NORMAL {
        lanes.normal(2 * number + 1, first);
    } else {
        lanes.uniform(2 * number + 1, first);
    }
    lanes.uniform(2 * number + 2, second);
    [first, second]
}

#[inline(never)]
fn shortcut<M: Method<N>, const N: usize>(
    level: Level,
    random: [&[f64]; 2],
    parameters: [&[f64]; N],
    out: &mut [f64],
) {
    dispatch!(level, simd => each_register(out, #[inline(always)] |at| {
        M::shortcut(load(simd, random, at), load(simd, parameters, at))
    }));
}

#[inline(never)]
fn attempt<M: Method<N>, const N: usize>(
    level: Level,
    random: [&[f64]; 2],
    parameters: [&[f64]; N],
    out: &mut [f64],
) {
    dispatch!(level, simd => each_register(out, #[inline(always)] |at| {
        M::attempt(load(simd, random, at), load(simd, parameters, at))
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
