//! Runs of float arithmetic that stay in registers.
//!
//! A block of elements is held in an accumulator of many registers while one link after another
//! works on it. So only the values that are needed again touch memory, and choosing the next link
//! is paid for once a block.

use dimwise_scalar::DType;
use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Float, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::simd::{load, register_bytes, store};

/// What a [`Link`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// The input of this number.
    Tile(u8),
    /// The first element of the input of this number, in every lane.
    Scalar(u8),
    /// What an earlier link stored in the output of this number.
    Stored(u8),
}

/// One step of a chain. All but [`Link::Shrink`] round as the op on its own would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// `acc = term`.
    Load(Term),
    /// `acc = acc + term`.
    Add(Term),
    /// `acc = acc - term`.
    Subtract(Term),
    /// `acc = term - acc`.
    SubtractFrom(Term),
    /// `acc = acc * term`.
    Multiply(Term),
    /// `acc = acc / term`.
    Divide(Term),
    /// `acc = acc / scalar` for the input of this number, with one more rounding: unless the scalar is
    /// extreme, it multiplies by the reciprocal, which is several times quicker.
    Shrink(u8),
    /// `acc = term / acc`.
    DivideInto(Term),
    /// `acc = acc * acc`.
    Square,
    /// `acc = -acc`.
    Negate,
    /// Writes `acc` to the output of this number.
    Store(u8),
}

/// Runs `links` over tiles of a float `dtype`. The outputs, of which there is at least one, are
/// equally long.
pub fn run_chain(
    level: Level,
    dtype: DType,
    links: &[Link],
    inputs: &[&[u8]],
    outputs: &mut [&mut [u8]],
) {
    typed!(float dtype, T => dispatch!(level, simd => run::<_, T>(simd, links, inputs, outputs)));
}

/// How much of its registers a block fills.
const WHOLE: u8 = 0;
const PART: u8 = 1;
const ONE_LANE: u8 = 2;

#[inline(always)]
fn run<S: Simd, T: Float>(simd: S, links: &[Link], inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
    let (len, register, mut at) = (outputs[0].len(), register_bytes::<S>(), 0);
    if len == size_of::<T>() {
        return block::<S, T, 1, ONE_LANE>(simd, links, inputs, outputs, 0);
    }
    // AVX-512 has 32 registers, and the others can spare 8.
    while register == 64 && at + 16 * register <= len {
        block::<S, T, 16, WHOLE>(simd, links, inputs, outputs, at);
        at += 16 * register;
    }
    while at + 8 * register <= len {
        block::<S, T, 8, WHOLE>(simd, links, inputs, outputs, at);
        at += 8 * register;
    }
    if at + 4 * register <= len {
        block::<S, T, 4, WHOLE>(simd, links, inputs, outputs, at);
        at += 4 * register;
    }
    while at < len {
        block::<S, T, 2, PART>(simd, links, inputs, outputs, at);
        at += 2 * register;
    }
}

/// Runs the chain on `N` registers' worth of elements, from the byte `at` on.
#[inline(always)]
fn block<S: Simd, T: Float, const N: usize, const FILL: u8>(
    simd: S,
    links: &[Link],
    inputs: &[&[u8]],
    outputs: &mut [&mut [u8]],
    at: usize,
) {
    let lanes = T::Floats::<S>::LEN;
    let span =
        |len: usize| if FILL == WHOLE { at..at + N * register_bytes::<S>() } else { at..len };
    let mut acc = [T::Floats::<S>::splat(simd, T::ZERO); N];
    macro_rules! update {
        ($term:expr, |$a:pat_param, $x:ident| $new:expr) => {{
            let bytes: &[u8] = match $term {
                Term::Tile(number) | Term::Scalar(number) => inputs[usize::from(number)],
                Term::Stored(number) => outputs[usize::from(number)],
            };
            if FILL == ONE_LANE || matches!($term, Term::Scalar(_)) {
                let $x = T::Floats::<S>::splat(
                    simd,
                    bytemuck::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]),
                );
                for i in 0..N {
                    let $a = acc[i];
                    acc[i] = $new;
                }
            } else {
                let elements = cast::<T>(&bytes[span(bytes.len())]);
                for i in 0..N {
                    let ($a, $x) = (
                        acc[i],
                        load::<S, T::Floats<S>>(simd, &elements[elements.len().min(i * lanes)..]),
                    );
                    acc[i] = $new;
                }
            }
        }};
    }
    for link in links {
        match *link {
            Link::Load(term) => update!(term, |_, x| x),
            Link::Add(term) => update!(term, |a, x| a + x),
            Link::Subtract(term) => update!(term, |a, x| a - x),
            Link::SubtractFrom(term) => update!(term, |a, x| x - a),
            Link::Multiply(term) => update!(term, |a, x| a * x),
            Link::Divide(term) => update!(term, |a, x| a / x),
            Link::Shrink(number) => {
                let divisor = bytemuck::pod_read_unaligned::<T>(
                    &inputs[usize::from(number)][..size_of::<T>()],
                )
                .widen();
                // Narrow enough for either precision.
                if (1e-30..1e30).contains(&divisor.abs()) {
                    let reciprocal = T::Floats::<S>::splat(simd, T::narrow(divisor.recip()));
                    for a in &mut acc {
                        *a *= reciprocal;
                    }
                } else {
                    update!(Term::Scalar(number), |a, x| a / x);
                }
            }
            Link::DivideInto(term) => update!(term, |a, x| x / a),
            Link::Square => {
                for a in &mut acc {
                    *a = *a * *a;
                }
            }
            Link::Negate => {
                for a in &mut acc {
                    *a = -*a;
                }
            }
            Link::Store(number) => {
                let bytes = &mut *outputs[usize::from(number)];
                let span = span(bytes.len());
                let elements = cast_mut::<T>(&mut bytes[span]);
                if FILL == ONE_LANE {
                    elements[0] = acc[0].as_slice()[0];
                    continue;
                }
                for (i, &a) in acc.iter().enumerate() {
                    let start = elements.len().min(i * lanes);
                    store::<S, _>(a, &mut elements[start..]);
                }
            }
        }
    }
}
