//! Sorting and searching in NumPy's order, where NaN comes last.

use std::ops::Range;

use dimwise_scalar::DType;

use super::quicksort::{Key, quicksort};
use crate::element::{Element, cast, cast_mut, typed};
use crate::halt::zeroed;
use crate::level::dispatch;
use crate::reduce::{Max, Min, fold};
use crate::{Level, Stop};

/// An element that maps to a key of the same order. Keys are signed, since AVX2 compares no others.
trait Keyed: Element {
    type Key: Key + Into<i64>;
    fn key(self) -> Self::Key;
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! integer_keys {
    ($($type:ident $key:ident)*) => {$(
        impl Keyed for $type {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key { (self as $key).wrapping_sub(Self::MIN as $key) ^ $key::MIN }
            #[inline(always)]
            fn from_key(key: $key) -> Self { (key ^ $key::MIN).wrapping_add(Self::MIN as $key) as Self }
        }
    )*};
}
integer_keys!(i8 i32 u8 i32 i16 i32 u16 i32 i32 i32 u32 i32 i64 i64 u64 i64);

macro_rules! float_keys {
    ($($type:ident $key:ident)*) => {$(
        impl Keyed for $type {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key {
                let bits = if self.is_nan() { Self::NAN.abs() } else { self }.to_bits().cast_signed();
                if bits < 0 { bits ^ $key::MAX } else { bits }
            }

            #[inline(always)]
            fn from_key(key: $key) -> Self {
                // To test the sign would become a store under a mask, which is slow.
                Self::from_bits(key.cast_unsigned() ^ (key >> ($key::BITS - 1)).cast_unsigned() >> 1)
            }
        }
    )*};
}
float_keys!(f32 i32 f64 i64);

/// Sorts each row of `len` elements, as far as it takes for the `wanted` places to get theirs.
pub fn sort(
    level: Level,
    dtype: DType,
    len: usize,
    wanted: Range<usize>,
    rows: &[u8],
    out: &mut [u8],
) {
    assert_eq!(rows.len(), out.len(), "the output is not of the input's size");
    if len > 0 {
        typed!(any dtype, T => sort_rows::<T>(level, len, wanted, cast(rows), cast_mut(out)));
    }
}

fn sort_rows<T: Keyed>(level: Level, len: usize, wanted: Range<usize>, rows: &[T], out: &mut [T]) {
    // Keys as wide as their elements are sorted where the result goes.
    let in_place = size_of::<T>() == size_of::<T::Key>();
    let group = len * (2048 / len).max(1);
    let mut scratch = zeroed::<T::Key>(if in_place { 0 } else { group.min(rows.len()) });
    for (rows, out) in rows.chunks(group).zip(out.chunks_mut(group)) {
        Stop::checkpoint();
        // AVX2 takes the lesser of two doubles in one instruction, and of two such integers in two.
        if T::FLOAT && size_of::<T>() == 8 {
            let out = bytemuck::cast_slice_mut(out);
            if copy_if_keys(level, bytemuck::cast_slice(rows), out) {
                sort_keys(level, len, &wanted, out);
                continue;
            }
        }
        let keys =
            if in_place { bytemuck::cast_slice_mut(out) } else { &mut scratch[..rows.len()] };
        dispatch!(level, _ => for (key, x) in keys.iter_mut().zip(rows) {
            *key = x.key();
        });
        sort_keys(level, len, &wanted, keys);
        dispatch!(level, _ => if in_place {
            for x in out {
                *x = T::from_key(bytemuck::cast(*x));
            }
        } else {
            for (x, &key) in out.iter_mut().zip(&scratch) {
                *x = T::from_key(key);
            }
        });
    }
}

/// Copies `values`, and tells whether each is a [`Key`] as it stands.
fn copy_if_keys(level: Level, values: &[f64], out: &mut [f64]) -> bool {
    dispatch!(level, _ => {
        let mut others = 0;
        for (out, &x) in out.iter_mut().zip(values) {
            *out = x;
            others |= -i64::from(x.is_nan() | (x.to_bits() == (-0.0f64).to_bits()));
        }
        others == 0
    })
}

fn sort_keys<K: Key>(level: Level, len: usize, wanted: &Range<usize>, keys: &mut [K]) {
    // To load a register that overlaps the last one stored would stall, so short rows take turns.
    let turns = level.register_bytes().div_ceil(len * size_of::<K>()) + 1;
    for turn in 0..turns {
        keys.chunks_mut(len)
            .skip(turn)
            .step_by(turns)
            .for_each(|row| quicksort(level, row, wanted.clone()));
    }
}

/// Writes the positions that sort each row of `len` elements. Equal elements keep their order.
pub fn argsort(level: Level, dtype: DType, len: usize, rows: &[u8], out: &mut [i64]) {
    assert_eq!(rows.len(), out.len() * dtype.bytes(), "the output is not of the input's size");
    typed!(any dtype, T => for (row, out) in cast::<T>(rows).chunks(len.max(1)).zip(out.chunks_mut(len.max(1))) {
        Stop::checkpoint();
        // Adding zero makes the two zeros of floats one.
        let key = |x: T| Into::<i64>::into(x.plus(T::ZERO).key());
        out.iter_mut().zip(row).for_each(|(out, &x)| *out = key(x));
        rank(level, out, &|position| key(row[position as usize]));
    });
}

/// Replaces `keys` with the positions that sort them.
///
/// Each position is packed under the leading bits of its key, which makes a plain sort stable.
/// Where those bits tie and others were cut off, `key_at` settles the order.
fn rank(level: Level, keys: &mut [i64], key_at: &dyn Fn(i64) -> i64) {
    let position_bits = (keys.len() as u64 - 1).checked_ilog2().map_or(0, |bit| bit + 1);
    let (least, greatest) = (fold::<i64, Min>(level, keys), fold::<i64, Max>(level, keys));
    let cut = position_bits.saturating_sub(greatest.abs_diff(least).leading_zeros());
    for (key, position) in keys.iter_mut().zip(0..) {
        *key = (key.abs_diff(least) >> cut << position_bits | position).cast_signed() ^ i64::MIN;
    }
    quicksort(level, keys, 0..keys.len());
    let mask = (1 << position_bits) - 1;
    if cut > 0 {
        for tied in keys.chunk_by_mut(|a, b| a | mask == b | mask).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&packed| (key_at(packed & mask), packed));
        }
    }
    keys.iter_mut().for_each(|packed| *packed &= mask);
}

/// Writes where each of `values` would go in `sorted`: before its equals, or after them if `right`.
pub fn search_sorted(dtype: DType, sorted: &[u8], values: &[u8], right: bool, out: &mut [i64]) {
    typed!(any dtype, T => if right {
        bisect::<T>(cast(sorted), cast(values), out, |element, value| element <= value);
    } else {
        bisect::<T>(cast(sorted), cast(values), out, |element, value| element < value);
    });
}

/// Runs a group of branch-free searches in step, so that their cache misses overlap.
fn bisect<T: Element>(sorted: &[T], values: &[T], out: &mut [i64], passes: impl Fn(T, T) -> bool) {
    const GROUP: usize = 32;
    // A NaN passes every number, and other NaNs if a value passes its equals.
    let place_of_nan = || sorted.partition_point(|x| !x.is_nan() || passes(T::ZERO, T::ZERO));
    for (values, out) in values.chunks(GROUP).zip(out.chunks_mut(GROUP)) {
        Stop::checkpoint();
        out.fill(0);
        let mut span = sorted.len();
        while span > 0 {
            let half = span.div_ceil(2);
            for (low, &value) in out.iter_mut().zip(values) {
                let passed = passes(sorted[*low as usize + half - 1], value);
                *low += std::hint::select_unpredictable(passed, half as i64, 0);
            }
            span -= half;
        }
        for (place, _) in out.iter_mut().zip(values).filter(|(_, value)| value.is_nan()) {
            *place = place_of_nan() as i64;
        }
    }
}
