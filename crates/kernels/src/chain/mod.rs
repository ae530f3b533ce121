//! Runs of float arithmetic that stay in registers.
//!
//! A block of elements is held in an accumulator of many registers while one link after another
//! works on it. So only the values that are needed again touch memory, and choosing the next link
//! is paid for once a block.

mod single;

use std::ops::Range;

use dimwise_scalar::DType;
use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Float, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::reduce::{Sum, dot, fold_registers};
use crate::simd::{Fence, LINE, byte_numbers, load, load_even, read_ahead, register_bytes, store};
use crate::windows::fold_rows;

/// What a [`Link`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// The input of this number.
    Input(u8),
    /// What an earlier link kept in this slot.
    Kept(u8),
}

/// One step of a chain. All but [`Link::Shrink`] round as the ops on their own would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// A tag of its own is quicker to dispatch on than one hidden in a field.
#[repr(u8)]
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
    /// `acc = acc + first * second`, where neither has elements to skip.
    AddProduct(Term, Term),
    /// `acc = 1` where it equals the term, and 0 elsewhere.
    Match(Term),
    /// `acc = other`, except where the mask is `keeps`.
    Choose {
        /// The number of an input that is a tile of booleans.
        mask: u8,
        /// The truth value for which `acc` stays.
        keeps: bool,
        /// What the other lanes get.
        other: Term,
    },
    /// `acc = acc * acc`.
    Square,
    /// `acc = -acc`.
    Negate,
    /// Keeps `acc` in this slot, for later links.
    Keep(u8),
    /// Writes `acc` to the output of this number.
    Store(u8),
    /// Writes the sum of `acc` over the tile to an output of one element, in an order that only the
    /// tile's length decides. A longer output gets `acc` itself.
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
    /// Each is a tile, or one element that stands in every lane, or a tile with an element to skip
    /// between each two. Their lengths tell which. A mask is always a tile, of zeros and ones.
    pub inputs: &'a [&'b [u8]],
    /// Tiles and sums.
    pub outputs: &'a mut [&'b mut [u8]],
    /// Room for each slot.
    pub slots: &'a mut [u8],
    /// Whether it pays to ask for the memory that follows each input.
    pub reads_ahead: bool,
    /// With this, stores pass the caches by. The chain then has no sums.
    pub fence: Option<&'a Fence>,
}

impl Tiles<'_, '_> {
    /// The bytes in a slot, which holds the longest block.
    pub const SLOT: usize = 16 * LINE;
}

/// What a [`Term`] holds for one block.
enum Operand<'a, T> {
    Scalar(T),
    Block(&'a [u8]),
    /// Every other element of these, from the first to the last.
    Alternate(&'a [u8]),
}

/// Runs `links` over tiles of a float `dtype`.
pub fn run_chain(level: Level, dtype: DType, links: &[Link], tiles: &mut Tiles) {
    typed!(float dtype, T => run::<T>(level, links, tiles));
}

/// If all that a chain does is sum the products of two inputs, their numbers and the output's. Such a
/// chain has a loop of its own, which keeps its accuracy over tiles of any length. If its output is
/// shorter than a tile, that gets the sum of each of so many rows.
pub fn dot_factors(links: &[Link]) -> Option<([u8; 2], u8)> {
    let &[Link::Load(Term::Input(a)), product, Link::Sum { output, .. }] = links else {
        return None;
    };
    match product {
        Link::Multiply(Term::Input(b)) => Some(([a, b], output)),
        Link::Square => Some(([a, a], output)),
        _ => None,
    }
}

/// The registers in a full block, by their bytes. They leave a few to work in, and fill whole pairs of
/// cache lines, which sums go by.
const fn block_registers(bytes: usize) -> usize {
    match bytes {
        64 => 16,
        32 => 12,
        _ => 8,
    }
}

fn run<T: Float>(level: Level, links: &[Link], tiles: &mut Tiles) {
    if let Some((factors, output)) = dot_factors(links)
        && let [a, b] = factors.map(|number| tiles.inputs[usize::from(number)])
        && let out = &mut *tiles.outputs[usize::from(output)]
        && a.len() == b.len()
        && a.len() >= tiles.len
        && out.len() < tiles.len
    {
        return match cast_mut::<T>(out) {
            sums if a.len() > tiles.len => {
                let row = 2 * tiles.len / size_of_val(sums);
                let rows = cast(a).chunks(row).zip(cast(b).chunks(row));
                sums.iter_mut().zip(rows).for_each(|(sum, (a, b))| *sum = dot::<T, 2>(level, a, b));
            }
            [sum] => *sum = dot::<T, 1>(level, cast(a), cast(b)),
            sums => {
                fold_rows::<T, Sum, 2>(level, [cast(a), cast(b)], a.len() / size_of_val(sums), sums)
            }
        };
    }
    if single::run::<T>(level, links, tiles) {
        return;
    }
    // Only whole cache lines can be streamed.
    let first = match (tiles.fence, &*tiles.outputs) {
        (Some(_), [out, ..]) => tiles.len.min(out.as_ptr().addr().wrapping_neg() % LINE),
        _ => 0,
    };
    let left = tiles.len - first;
    let whole = first..tiles.len - beyond_blocks(level, left);
    let rest = whole.end..tiles.len;
    if first > 0 {
        short_block::<T>(level, links, tiles, 0..first);
    }
    match tiles.reads_ahead {
        _ if whole.is_empty() => {}
        false => {
            dispatch!(level, simd => whole_blocks::<_, T, false>(simd, links, tiles, whole))
        }
        true => dispatch!(level, simd => whole_blocks::<_, T, true>(simd, links, tiles, whole)),
    }
    if !rest.is_empty() {
        short_block::<T>(level, links, tiles, rest);
    }
}

/// What is left of `bytes` after all full blocks.
#[inline(always)]
fn beyond_blocks(level: Level, bytes: usize) -> usize {
    // A constant divisor takes no division.
    match level.register_bytes() {
        64 => bytes % (64 * block_registers(64)),
        32 => bytes % (32 * block_registers(32)),
        _ => bytes % (16 * block_registers(16)),
    }
}

/// Runs the chain on some bytes that are fewer than a full block's.
#[inline]
fn short_block<T: Float>(level: Level, links: &[Link], tiles: &mut Tiles, bytes: Range<usize>) {
    let (at, size) = (bytes.start, bytes.len());
    macro_rules! with_registers {
        ($($n:literal)*) => {
            match ((size - 1) >> level.register_bytes().ilog2()) + 1 {
                $($n => dispatch!(level, simd => block::<_, T, $n, false>(simd, links, tiles, at, size)),)*
                _ => unreachable!("a block has at most 16 registers"),
            }
        };
    }
    with_registers!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

/// Runs the chain on some bytes that are a number of full blocks.
#[inline(always)]
fn whole_blocks<S: Simd, T: Float, const AHEAD: bool>(
    simd: S,
    links: &[Link],
    tiles: &mut Tiles,
    bytes: Range<usize>,
) {
    let size = block_registers(register_bytes::<S>()) * register_bytes::<S>();
    for at in bytes.step_by(size) {
        match block_registers(register_bytes::<S>()) {
            16 => block::<S, T, 16, AHEAD>(simd, links, tiles, at, size),
            12 => block::<S, T, 12, AHEAD>(simd, links, tiles, at, size),
            _ => block::<S, T, 8, AHEAD>(simd, links, tiles, at, size),
        }
    }
}

/// Register number `i` of a block of `N`. Only the last may be short.
#[inline(always)]
fn register<S: Simd, T: Float, const N: usize, const AHEAD: bool>(
    simd: S,
    block: &[u8],
    i: usize,
) -> T::Floats<S> {
    if AHEAD && (i * register_bytes::<S>()).is_multiple_of(LINE) {
        read_ahead(block, i * register_bytes::<S>());
    }

    let (whole, last) = block.split_at((N - 1) * register_bytes::<S>());
    Bytes::from_bytes(if i + 1 < N {
        S::u8s::from_slice(simd, &whole[i * register_bytes::<S>()..][..register_bytes::<S>()])
    } else {
        load::<S, S::u8s>(simd, last)
    })
}

/// As [`register`], for every other element of `spaced`.
#[inline(always)]
fn alternate<S: Simd, T: Float, const N: usize, const AHEAD: bool>(
    simd: S,
    spaced: &[u8],
    i: usize,
) -> T::Floats<S> {
    let size = register_bytes::<S>();
    let (whole, last) = spaced.split_at(2 * (N - 1) * size);
    if AHEAD {
        (0..2 * size).step_by(LINE).for_each(|line| read_ahead(spaced, 2 * i * size + line));
    }
    let pairs = if i + 1 < N { &whole[2 * i * size..][..2 * size] } else { last };
    Bytes::from_bytes(load_even::<S, T>(simd, pairs).to_bytes())
}

/// For register number `i` of a block of `N`, the lanes of `kept` whose truth is `keeps`, and else of `other`.
#[inline(always)]
fn choose<S: Simd, T: Float, const N: usize>(
    truths: &[u8],
    i: usize,
    keeps: bool,
    [kept, other]: [T::Floats<S>; 2],
) -> T::Floats<S> {
    let (simd, lanes) = (kept.token(), T::Floats::<S>::LEN);
    let (whole, last) = truths.split_at((N - 1) * lanes);
    let padded;
    let truths = match (i + 1 < N, last.get(..lanes)) {
        (true, _) => &whole[i * lanes..][..lanes],
        (false, Some(last)) => last,
        (false, None) => {
            padded = load::<S, S::u8s>(simd, last);
            &padded.as_slice()[..lanes]
        }
    };
    macro_rules! in_lanes {
        ($words:ident) => {{
            let stays = S::$words::from_fn(simd, |lane| truths[lane].into())
                .simd_eq(S::$words::splat(simd, keeps.into()));
            let (kept, other) =
                (S::$words::from_bytes(kept.to_bytes()), S::$words::from_bytes(other.to_bytes()));
            Bytes::from_bytes(stays.select(kept, other).to_bytes())
        }};
    }
    if T::DOUBLE { in_lanes!(u64s) } else { in_lanes!(u32s) }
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

/// Runs the chain on the `size` bytes from `at` on, which take `N` registers.
#[inline(always)]
fn block<S: Simd, T: Float, const N: usize, const AHEAD: bool>(
    simd: S,
    links: &[Link],
    tiles: &mut Tiles,
    at: usize,
    size: usize,
) {
    if N > block_registers(register_bytes::<S>()) {
        return;
    }
    let Tiles { len, inputs, outputs, slots, fence, .. } = tiles;
    let slot = |number: u8| {
        usize::from(number) * Tiles::SLOT
            ..usize::from(number) * Tiles::SLOT + N * register_bytes::<S>()
    };
    let scalar = |number: u8| {
        bytemuck::pod_read_unaligned::<T>(&inputs[usize::from(number)][..size_of::<T>()])
    };
    let zero = T::Floats::<S>::splat(simd, T::ZERO);
    let mut acc = [zero; N];
    macro_rules! operand {
        ($term:expr) => {
            match $term {
                Term::Input(number) => match inputs[usize::from(number)] {
                    one if one.len() == size_of::<T>() => Operand::Scalar(scalar(number)),
                    tile if tile.len() == *len => Operand::Block(&tile[at..][..size]),
                    spaced => Operand::Alternate(&spaced[2 * at..][..2 * size - size_of::<T>()]),
                },
                Term::Kept(number) => Operand::Block(&slots[slot(number)][..size]),
            }
        };
    }
    macro_rules! update {
        ($term:expr, |$i:ident, $x:ident| $new:expr) => {
            update!(@ operand!($term), |$i, $x| $new)
        };
        (@ $operand:expr, |$i:ident, $x:ident| $new:expr) => {
            match $operand {
                Operand::Scalar(value) => {
                    let $x = T::Floats::<S>::splat(simd, value);
                    for $i in 0..N {
                        acc[$i] = $new;
                    }
                }
                Operand::Alternate(elements) => {
                    for $i in 0..N {
                        let $x = alternate::<S, T, N, AHEAD>(simd, elements, $i);
                        acc[$i] = $new;
                    }
                }
                Operand::Block(elements) => {
                    for $i in 0..N {
                        let $x = register::<S, T, N, AHEAD>(simd, elements, $i);
                        acc[$i] = $new;
                    }
                }
            }
        };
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
                    update!(@ Operand::Scalar(scalar(number)), |i, x| acc[i] / x);
                }
            }
            Link::DivideInto(term) => update!(term, |i, x| x / acc[i]),
            Link::AddProduct(first, second) => match (operand!(first), operand!(second)) {
                (Operand::Alternate(_), _) | (_, Operand::Alternate(_)) => {
                    unreachable!("a factor has no gaps")
                }
                (Operand::Block(block), other) | (other, Operand::Block(block)) => {
                    update!(@ other, |i, x| acc[i] + register::<S, T, N, AHEAD>(simd, block, i) * x)
                }
                (Operand::Scalar(a), Operand::Scalar(b)) => {
                    update!(@ Operand::Scalar(a.times(b)), |i, x| acc[i] + x)
                }
            },
            Link::Match(term) => {
                let one = T::Floats::<S>::splat(simd, T::ONE);
                update!(term, |i, x| acc[i].simd_eq(x).select(one, zero))
            }
            Link::Choose { mask, keeps, other } => {
                let truths =
                    &inputs[usize::from(mask)][at / size_of::<T>()..][..size / size_of::<T>()];
                update!(other, |i, x| choose::<S, T, N>(truths, i, keeps, [acc[i], x]))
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
            Link::Sum { output, slot } if outputs[usize::from(output)].len() < *len => {
                // Two cache lines of running sums, whatever the registers' width.
                let (width, count) = (register_bytes::<S>(), 2 * LINE / register_bytes::<S>());
                let kept = &mut slots[usize::from(slot) * Tiles::SLOT..][..2 * LINE];
                let mut sums = [zero; 8];
                for i in 0..if at > 0 { count } else { 0 } {
                    sums[i] =
                        Bytes::from_bytes(S::u8s::from_slice(simd, &kept[i * width..][..width]));
                }
                let is_present = byte_numbers(simd).simd_lt((size - (N - 1) * width) as u8);
                let last =
                    Bytes::from_bytes(is_present.select(acc[N - 1].to_bytes(), zero.to_bytes()));
                for i in 0..N {
                    sums[i % count] += if i + 1 < N { acc[i] } else { last };
                }
                if at + size < *len {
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
            Link::Store(output) | Link::Sum { output, .. } => {
                let (block, width) =
                    (&mut outputs[usize::from(output)][at..][..size], register_bytes::<S>());
                match fence {
                    Some(fence) if Fence::suits::<S>(block, N) => {
                        for i in 0..N {
                            fence.stream::<S>(acc[i].to_bytes(), &mut block[i * width..][..width]);
                        }
                    }
                    _ => write::<S, T, N>(&acc, block),
                }
            }
        }
    }
}
