//! Where the greatest or least element of each row stands.

use dimwise_scalar::DType;
use fearless_simd::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::element::{Element, cast, step, typed};
use crate::level::dispatch;
use crate::reduce::{Fold, Max, Min, fold};
use crate::simd::{
    LINE, as_if_changed, load, prefetch_near, read_ahead, register_at, register_bytes,
};
use crate::{Level, Mover, Strided};

/// The bytes that are searched at a time, along one row or across many.
const BLOCK: usize = 8192;
/// Rows up to this length are searched side by side, if there are enough of them.
const SHORT: usize = 16;
const ENOUGH: usize = 8;

/// Writes the position of the first greatest (or least) element of each of `rows`, a matrix with
/// `len` columns. NaN beats every number. An empty row gives 0.
pub fn arg_extreme(
    level: Level,
    greatest: bool,
    dtype: DType,
    len: usize,
    rows: Strided,
    out: &mut [i64],
) {
    if len == 0 {
        return out.fill(0);
    }
    typed!(any dtype, T => {
        let search = if greatest { search::<T, Max> } else { search::<T, Min> };
        search(Lines { level, bytes: rows.bytes, room: SmallVec::new() }, len, rows, out);
    });
}

/// Reads evenly spaced elements of an array as slices.
struct Lines<'a> {
    level: Level,
    bytes: &'a [u8],
    room: SmallVec<[u64; 32]>,
}

impl Lines<'_> {
    fn read<T: Element>(&mut self, offset: usize, stride: isize, len: usize) -> &[T] {
        if stride == 1 {
            return &cast(self.bytes)[offset..][..len];
        }
        let size = len * size_of::<T>();
        self.room.resize(self.room.len().max(size.div_ceil(8)), 0);
        let room = &mut bytemuck::cast_slice_mut(&mut self.room)[..size];
        Mover::new(self.level, size_of::<T>()).load(self.bytes, offset, stride, room);
        cast(room)
    }
}

fn search<T: Element, F: Fold<T>>(mut lines: Lines, len: usize, rows: Strided, out: &mut [i64]) {
    let ([down, along], level) = ([rows.strides[0], rows.strides[1]], lines.level);
    if out.len() < ENOUGH || (len > SHORT && along.unsigned_abs() <= down.unsigned_abs()) {
        for (row, out) in out.iter_mut().enumerate() {
            *out = along_row::<T, F>(&mut lines, step(rows.offset, row, down), along, len) as i64;
        }
        return;
    }
    if len <= SHORT
        && along > 0
        && down > along
        && 2 * down as usize * size_of::<T>() < level.register_bytes()
    {
        return dispatch!(level, simd => within_registers::<_, T, F>(simd, len, rows, out));
    }
    // Short rows share cache lines, which must last from one column to the next.
    let count = if len > SHORT { BLOCK / 8 } else { (2 * BLOCK / 8 / len.max(4)) & !15 };
    let padded = count.min(out.len()).next_multiple_of(LINE / size_of::<T>());
    let mut room: SmallVec<[T; 64]> = smallvec![T::ZERO; 2 * padded];
    let (best, marks) = room.split_at_mut(padded);
    let is_dense = out.len() > count && len <= SHORT && (1..=2 * SHORT as isize).contains(&down);
    let share = if is_dense { (count * down as usize).div_ceil(len) } else { 0 };
    for (block, out) in out.chunks_mut(count).enumerate() {
        let first = step(rows.offset, block * count, down);
        // A mark is a byte, which counts the columns since `marked`.
        let mut marked = 0;
        for column in 0..len {
            // Each pass over this block asks for its share of the next.
            let later = step(first, count, down).wrapping_add(column * share);
            for at in (0..share).step_by(LINE / size_of::<T>()) {
                prefetch_near(cast::<T>(rows.bytes), later.wrapping_add(at));
            }
            let rivals = lines.read(step(first, column, along), down, out.len());
            match column {
                0 => best[..rivals.len()].copy_from_slice(rivals),
                _ => dispatch!(level, simd => {
                    challenge::<_, T, F>(simd, rivals, (column - marked) as u8, best, marks)
                }),
            }
            if column - marked == u8::MAX.into() || column + 1 == len {
                settle(marks, marked as i64, out);
                marked = column;
            }
        }
    }
}

/// For rows so close together that several start in one register. Each lane searches the row that would
/// start there, and those that do start one are kept.
#[inline(always)]
fn within_registers<S: Simd, T: Element, F: Fold<T>>(
    simd: S,
    len: usize,
    rows: Strided,
    out: &mut [i64],
) {
    let [down, along] = [0, 1].map(|axis| rows.strides[axis] as usize * size_of::<T>());
    let (together, mut spare) = (register_bytes::<S>().div_ceil(down), [0; LINE]);
    let mut at = rows.offset * size_of::<T>();
    for out in out.chunks_mut(together) {
        read_ahead(rows.bytes, at);
        let mut best = register_at::<S, T>(simd, rows.bytes, at, &mut spare);
        let mut positions = T::Register::<S>::splat(simd, T::ZERO);
        for column in 1..len {
            let rival = register_at::<S, T>(simd, rows.bytes, at + column * along, &mut spare);
            [best, positions] = contest::<S, T, F>([best, positions], rival, column as u8);
        }
        let positions = positions.to_bytes();
        for (row, out) in out.iter_mut().enumerate() {
            *out = positions[row * down % register_bytes::<S>()].into();
        }
        at += together * down;
    }
}

/// The best so far and its mark, once it has met `rival`. Every byte of a lane holds that lane's mark.
#[inline(always)]
fn contest<S: Simd, T: Element, F: Fold<T>>(
    [best, marks]: [T::Register<S>; 2],
    rival: T::Register<S>,
    mark: u8,
) -> [T::Register<S>; 2] {
    let wins =
        (F::many::<S>(best, rival).simd_ne(best) | rival.simd_ne(rival)) & best.simd_eq(best);
    let mark = Bytes::from_bytes(S::u8s::splat(rival.token(), mark));
    [wins.select(rival, best), wins.select(mark, marks)]
}

/// Puts each of `rivals` that beats the best so far in its place, with `mark` beside it. `best` and
/// `marks` have room for whole registers.
#[inline(always)]
fn challenge<S: Simd, T: Element, F: Fold<T>>(
    simd: S,
    rivals: &[T],
    mark: u8,
    best: &mut [T],
    marks: &mut [T],
) {
    let lanes = T::Register::<S>::LEN;
    let mut places = best.chunks_exact_mut(lanes).zip(marks.chunks_exact_mut(lanes));
    macro_rules! meet {
        ($rivals:expr, $best:ident, $marks:ident) => {
            let held = as_if_changed([load(simd, $best), load(simd, $marks)]);
            let [best, marks] = contest::<S, T, F>(held, load(simd, $rivals), mark);
            best.store_slice($best);
            marks.store_slice($marks);
        };
    }
    let whole = rivals.chunks_exact(lanes);
    let rest = whole.remainder();
    for (rivals, (best, marks)) in whole.zip(&mut places) {
        meet!(rivals, best, marks);
    }
    if let (false, Some((best, marks))) = (rest.is_empty(), places.next()) {
        meet!(rest, best, marks);
    }
}

/// Turns `marks` into `positions`, and clears them. They count from the column `marked`.
fn settle<T: Element>(marks: &mut [T], marked: i64, positions: &mut [i64]) {
    for (position, mark) in positions.iter_mut().zip(&*marks) {
        let mark = i64::from(bytemuck::bytes_of(mark)[0]);
        *position = if mark > 0 || marked == 0 { marked + mark } else { *position };
    }
    marks.fill(T::ZERO);
}

/// Reduces block by block, and searches only the block that won.
fn along_row<T: Element, F: Fold<T>>(
    lines: &mut Lines,
    offset: usize,
    stride: isize,
    len: usize,
) -> usize {
    let (size, level) = (BLOCK / size_of::<T>(), lines.level);
    let (mut best, mut winner) = (F::IDENTITY, 0);
    for start in (0..len).step_by(size) {
        let block = lines.read(step(offset, start, stride), stride, size.min(len - start));
        let extreme = F::one(best, fold::<T, F>(level, block));
        if len <= size || extreme.is_nan() {
            return start + first_match(level, block, extreme);
        }
        if extreme != best {
            (best, winner) = (extreme, start);
        }
    }
    let block = lines.read(step(offset, winner, stride), stride, size.min(len - winner));
    winner + first_match(level, block, best)
}

/// Where `wanted`, which may be NaN, first is in `row`.
#[inline(never)]
fn first_match<T: Element>(level: Level, row: &[T], wanted: T) -> usize {
    dispatch!(level, simd => find(simd, row, wanted))
}

#[inline(always)]
fn find<S: Simd, T: Element>(simd: S, row: &[T], wanted: T) -> usize {
    let (mut start, lanes) = (0, T::Register::<S>::LEN);
    // Four registers at a turn, until one of them has it.
    for four in row.chunks_exact(4 * lanes) {
        let mut hits = T::Register::<S>::splat(simd, T::ZERO).simd_ne(T::ZERO);
        for register in four.chunks_exact(lanes) {
            let register = T::Register::<S>::from_slice(simd, register);
            hits |= register.simd_eq(wanted) | register.simd_ne(register);
        }
        if hits.any_true() {
            break;
        }
        start += 4 * lanes;
    }
    loop {
        let lanes: T::Register<S> = load(simd, &row[start..]);
        let hits = (lanes.simd_eq(wanted) | lanes.simd_ne(lanes)).to_bitmask();
        if hits != 0 {
            return start + hits.trailing_zeros() as usize;
        }
        start += T::Register::<S>::LEN;
    }
}
