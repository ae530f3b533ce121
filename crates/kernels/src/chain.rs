//! Runs of float arithmetic that stay in registers.
//!
//! A block of elements is held in an accumulator of many registers while one link after another
//! works on it. So only the values that are needed again touch memory, and choosing the next link
//! is paid for once a block.

use dimwise_scalar::DType;
use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Float, typed};
use crate::level::dispatch;
use crate::reduce::{Sum, fold_registers};
use crate::simd::{LINE, byte_numbers, load, register_bytes, store};

/// What a [`Link`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// The input of this number.
    Tile(u8),
    /// The first element of the input of this number, in every lane.
    Scalar(u8),
    /// What an earlier link kept in this slot.
    Kept(u8),
}

/// One step of a chain. All but [`Link::Shrink`] round as the ops on their own would.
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
    /// `acc = acc + first * second`, where the first is not a scalar.
    AddProduct(Term, Term),
    /// `acc = acc * acc`.
    Square,
    /// `acc = -acc`.
    Negate,
    /// Keeps `acc` in this slot, for later links.
    Keep(u8),
    /// Writes `acc` to the output of this number.
    Store(u8),
    /// Writes the sum of `acc` over the tile to an output of one element, in an order that only the
    /// tile's length decides.
    Sum {
        /// The number of the output.
        output: u8,
        /// Holds the sum so far, and must have no other use.
        slot: u8,
    },
}

/// What a chain works on.
pub struct Tiles<'a, 'b> {
    /// The bytes in a tile.
    pub len: usize,
    /// Tiles and scalars.
    pub inputs: &'a [&'b [u8]],
    /// Tiles and sums.
    pub outputs: &'a mut [&'b mut [u8]],
    /// Room for each slot.
    pub slots: &'a mut [u8],
}

impl Tiles<'_, '_> {
    /// The bytes in a slot, which holds the longest block.
    pub const SLOT: usize = 16 * LINE;
}

/// Runs `links` over tiles of a float `dtype`.
pub fn run_chain(level: Level, dtype: DType, links: &[Link], tiles: &mut Tiles) {
    typed!(float dtype, T => run::<T>(level, links, tiles));
}

fn run<T: Float>(level: Level, links: &[Link], tiles: &mut Tiles) {
    // AVX-512 has 32 registers, and the others can spare 8.
    let shift = level.register_bytes().ilog2();
    let (most, mut at) = (if level.register_bytes() == LINE { 16 } else { 8 }, 0);
    while at < tiles.len {
        let count = (((tiles.len - at - 1) >> shift) + 1).min(most);
        let end = tiles.len.min(at + (count << shift));
        macro_rules! with_registers {
            ($($n:literal)*) => {
                match count {
                    $($n => dispatch!(level, simd => block::<_, T, $n>(simd, links, tiles, at, end)),)*
                    _ => unreachable!("a block has 1 to 16 registers"),
                }
            };
        }
        with_registers!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        at = end;
    }
}

/// Register number `i` of a block of `N`. Only the last may be short.
#[inline(always)]
fn register<S: Simd, T: Float, const N: usize>(simd: S, block: &[u8], i: usize) -> T::Floats<S> {
    let (whole, last) = block.split_at((N - 1) * register_bytes::<S>());
    Bytes::from_bytes(if i + 1 < N {
        S::u8s::from_slice(simd, &whole[i * register_bytes::<S>()..][..register_bytes::<S>()])
    } else {
        load::<S, S::u8s>(simd, last)
    })
}

#[inline(always)]
fn write<S: Simd, T: Float, const N: usize>(values: &[T::Floats<S>; N], block: &mut [u8]) {
    let (whole, last) = block.split_at_mut((N - 1) * register_bytes::<S>());
    for i in 0..N - 1 {
        values[i]
            .to_bytes()
            .store_slice(&mut whole[i * register_bytes::<S>()..][..register_bytes::<S>()]);
    }
    store::<S, S::u8s>(values[N - 1].to_bytes(), last);
}

/// Runs the chain on the bytes from `at` to `end`, which take `N` registers.
#[inline(always)]
fn block<S: Simd, T: Float, const N: usize>(
    simd: S,
    links: &[Link],
    tiles: &mut Tiles,
    at: usize,
    end: usize,
) {
    if N > 8 && register_bytes::<S>() < LINE {
        return;
    }
    let Tiles { len, inputs, outputs, slots } = tiles;
    let slot = |number: u8| {
        usize::from(number) * Tiles::SLOT
            ..usize::from(number) * Tiles::SLOT + N * register_bytes::<S>()
    };
    let scalar = |number: u8| {
        bytemuck::pod_read_unaligned::<T>(&inputs[usize::from(number)][..size_of::<T>()])
    };
    let zero = T::Floats::<S>::splat(simd, T::ZERO);
    let mut acc = [zero; N];
    macro_rules! elements {
        ($term:expr) => {
            match $term {
                Term::Tile(number) | Term::Scalar(number) => &inputs[usize::from(number)][at..end],
                Term::Kept(number) => &slots[slot(number)],
            }
        };
    }
    macro_rules! update {
        ($term:expr, |$i:ident, $x:ident| $new:expr) => {{
            if let Term::Scalar(number) = $term {
                let $x = T::Floats::<S>::splat(simd, scalar(number));
                for $i in 0..N {
                    acc[$i] = $new;
                }
            } else {
                let elements = elements!($term);
                for $i in 0..N {
                    let $x = register::<S, T, N>(simd, elements, $i);
                    acc[$i] = $new;
                }
            }
        }};
    }
    for link in links {
        match *link {
            Link::Load(term) => update!(term, |i, x| x),
            Link::Add(term) => update!(term, |i, x| acc[i] + x),
            Link::Subtract(term) => update!(term, |i, x| acc[i] - x),
            Link::SubtractFrom(term) => update!(term, |i, x| x - acc[i]),
            Link::Multiply(term) => update!(term, |i, x| acc[i] * x),
            Link::Divide(term) => update!(term, |i, x| acc[i] / x),
            Link::Shrink(number) => {
                let divisor = scalar(number).widen();
                // Narrow enough for either precision.
                if (1e-30..1e30).contains(&divisor.abs()) {
                    let reciprocal = T::Floats::<S>::splat(simd, T::narrow(divisor.recip()));
                    for a in &mut acc {
                        *a *= reciprocal;
                    }
                } else {
                    update!(Term::Scalar(number), |i, x| acc[i] / x);
                }
            }
            Link::DivideInto(term) => update!(term, |i, x| x / acc[i]),
            Link::AddProduct(first, second) => {
                let first = elements!(first);
                update!(second, |i, x| acc[i] + register::<S, T, N>(simd, first, i) * x);
            }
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
            Link::Keep(number) => write::<S, T, N>(&acc, &mut slots[slot(number)]),
            Link::Store(number) => {
                write::<S, T, N>(&acc, &mut outputs[usize::from(number)][at..end])
            }
            Link::Sum { output, slot } => {
                // Two cache lines of running sums, whatever the registers' width.
                let (width, count) = (register_bytes::<S>(), 2 * LINE / register_bytes::<S>());
                let kept = &mut slots[usize::from(slot) * Tiles::SLOT..][..2 * LINE];
                let mut sums = [zero; 8];
                for i in 0..if at > 0 { count } else { 0 } {
                    sums[i] =
                        Bytes::from_bytes(S::u8s::from_slice(simd, &kept[i * width..][..width]));
                }
                let is_present = byte_numbers(simd).simd_lt((end - at - (N - 1) * width) as u8);
                let last =
                    Bytes::from_bytes(is_present.select(acc[N - 1].to_bytes(), zero.to_bytes()));
                for i in 0..N {
                    sums[i % count] += if i + 1 < N { acc[i] } else { last };
                }
                if end < *len {
                    for i in 0..count {
                        sums[i].to_bytes().store_slice(&mut kept[i * width..][..width]);
                    }
                } else {
                    let mut registers = [T::Register::<S>::splat(simd, T::ZERO); 8];
                    for i in 0..count {
                        registers[i] = Bytes::from_bytes(sums[i].to_bytes());
                    }
                    let total = fold_registers::<S, T, Sum>(registers, count);
                    outputs[usize::from(output)][..size_of::<T>()]
                        .copy_from_slice(bytemuck::bytes_of(&total));
                }
            }
        }
    }
}
