//! Chains of one op.
//!
//! They gain nothing from an accumulator. A plain loop reads both operands side by side, which the
//! caches serve more quickly than one block after another.

use std::cmp::Ordering;

use fearless_simd::prelude::*;

use super::{Link, Term, Tiles};
use crate::Level;
use crate::element::Float;
use crate::level::dispatch;
use crate::simd::{LINE, load, load_even, read_ahead, register_bytes, store};

/// The bytes of the result in one turn of the loop.
const TURN: usize = 2 * LINE;

/// Runs the chain if it stores one op on two inputs, and tells whether it did.
#[inline]
pub(super) fn run<T: Float>(level: Level, links: &[Link], tiles: &mut Tiles) -> bool {
    use Term::Input;
    let (&[Link::Load(Input(a)), op, Link::Store(out)], None) = (links, tiles.fence) else {
        return false;
    };
    macro_rules! with {
        ($b:ident, $operator:tt) => {{
            let inputs = [a, $b].map(|number| tiles.inputs[usize::from(number)]);
            let (out, ahead) = (&mut tiles.outputs[usize::from(out)][..tiles.len], tiles.reads_ahead);
            dispatch!(level, simd => at_any_strides::<_, T>(simd, inputs, out, ahead, #[inline(always)] |a, b| a $operator b))
        }};
    }
    match op {
        Link::Add(Input(b)) => with!(b, +),
        Link::Subtract(Input(b)) => with!(b, -),
        Link::Multiply(Input(b)) => with!(b, *),
        Link::Divide(Input(b)) => with!(b, /),
        _ => false,
    }
}

#[inline(always)]
fn at_any_strides<S: Simd, T: Float>(
    simd: S,
    inputs: [&[u8]; 2],
    out: &mut [u8],
    reads_ahead: bool,
    op: impl Fn(T::Floats<S>, T::Floats<S>) -> T::Floats<S>,
) -> bool {
    let stride = |input: &[u8]| match input.len().cmp(&out.len()) {
        Ordering::Less => 0,
        Ordering::Equal => 1,
        Ordering::Greater => 2,
    };
    macro_rules! choose {
        ($($a:literal $b:literal),*) => {
            match inputs.map(stride) {
                $([$a, $b] => combine::<S, T, $a, $b>(simd, inputs, out, reads_ahead, op),)*
                _ => return false,
            }
        };
    }
    choose!(1 1, 0 1, 1 0, 0 2, 2 0, 1 2, 2 1, 2 2);
    true
}

/// Fills `out` from operands with the strides `A` and `B`.
#[inline(always)]
fn combine<S: Simd, T: Float, const A: usize, const B: usize>(
    simd: S,
    [mut a, mut b]: [&[u8]; 2],
    mut out: &mut [u8],
    reads_ahead: bool,
    op: impl Fn(T::Floats<S>, T::Floats<S>) -> T::Floats<S>,
) {
    let size = register_bytes::<S>();
    // The last element of an operand with gaps has none after it.
    while out.len() > TURN && a.len() > A * TURN && b.len() > B * TURN {
        if reads_ahead {
            (0..A * TURN / LINE).for_each(|line| read_ahead(a, line * LINE));
            (0..B * TURN / LINE).for_each(|line| read_ahead(b, line * LINE));
        }
        for at in (0..TURN / size).map(|register| register * size) {
            // With constant lengths, nothing is left of the code for short registers.
            let a = register::<S, T, A>(simd, &a[A * at..][..(A * size).max(size_of::<T>())]);
            let b = register::<S, T, B>(simd, &b[B * at..][..(B * size).max(size_of::<T>())]);
            op(a, b).to_bytes().store_slice(&mut out[at..at + size]);
        }
        (a, b, out) = (&a[A * TURN..], &b[B * TURN..], &mut out[TURN..]);
    }
    let mut at = 0;
    while at < out.len() {
        let (a, b) =
            (register::<S, T, A>(simd, &a[A * at..]), register::<S, T, B>(simd, &b[B * at..]));
        store::<S, S::u8s>(op(a, b).to_bytes(), &mut out[at..]);
        at += size;
    }
}

/// The first register's worth of `operand`.
#[inline(always)]
fn register<S: Simd, T: Float, const STRIDE: usize>(simd: S, operand: &[u8]) -> T::Floats<S> {
    match STRIDE {
        0 => SimdBase::splat(simd, bytemuck::pod_read_unaligned::<T>(&operand[..size_of::<T>()])),
        1 => Bytes::from_bytes(load::<S, S::u8s>(simd, operand)),
        _ => Bytes::from_bytes(load_even::<S, T>(simd, operand).to_bytes()),
    }
}
