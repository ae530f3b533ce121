//! Sorting and searching in NumPy's order, where NaN comes last.

use dimwise_scalar::DType;

use super::quicksort::quicksort;
use crate::element::{Element, cast, cast_mut, typed};
use crate::halt::zeroed;
use crate::level::dispatch;
use crate::reduce::{Max, Min, fold};
use crate::{Level, Stop};

#[inline(always)]
fn precedes<T: Element>(a: T, b: T) -> bool {
    (a < b) | (b.is_nan() & !a.is_nan())
}

/// An element that maps to an unsigned key of the same order.
trait Keyed: Element {
    type Key: Element + Ord + Into<u64>;
    fn key(self) -> Self::Key;
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! integer_keys {
    ($($type:ident $key:ident)*) => {$(
        impl Keyed for $type {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key { (self as $key).wrapping_sub(Self::MIN as $key) }
            #[inline(always)]
            fn from_key(key: $key) -> Self { key.wrapping_add(Self::MIN as $key) as Self }
        }
    )*};
}
integer_keys!(i8 u32 u8 u32 i16 u32 u16 u32 i32 u32 u32 u32 i64 u64 u64 u64);

macro_rules! float_keys {
    ($($type:ident $key:ident)*) => {$(
        impl Keyed for $type {
            type Key = $key;

            #[inline(always)]
            fn key(self) -> $key {
                let bits = if self.is_nan() { Self::NAN.abs() } else { self }.to_bits();
                let sign = !($key::MAX >> 1);
                if bits & sign == 0 { bits | sign } else { !bits }
            }

            #[inline(always)]
            fn from_key(key: $key) -> Self {
                let sign = !($key::MAX >> 1);
                Self::from_bits(if key & sign == 0 { !key } else { key ^ sign })
            }
        }
    )*};
}
float_keys!(f32 u32 f64 u64);

/// Sorts each row of `len` elements.
pub fn sort(level: Level, dtype: DType, len: usize, rows: &[u8], out: &mut [u8]) {
    assert_eq!(rows.len(), out.len(), "the output is not of the input's size");
    if len > 0 {
        typed!(any dtype, T => sort_rows::<T>(level, len, cast(rows), cast_mut(out)));
    }
}

fn sort_rows<T: Keyed>(level: Level, len: usize, rows: &[T], out: &mut [T]) {
    // Keys as wide as their elements are sorted where the result goes.
    let in_place = size_of::<T>() == size_of::<T::Key>();
    let group = len * (2048 / len).max(1);
    let mut scratch = zeroed::<T::Key>(if in_place { 0 } else { group.min(rows.len()) });
    for (rows, out) in rows.chunks(group).zip(out.chunks_mut(group)) {
        Stop::checkpoint();
        let keys =
            if in_place { bytemuck::cast_slice_mut(out) } else { &mut scratch[..rows.len()] };
        dispatch!(level, _ => for (key, x) in keys.iter_mut().zip(rows) {
            *key = x.key();
        });
        keys.chunks_mut(len).for_each(|row| quicksort(level, row));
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

/// Writes the positions that sort each row of `len` elements. Equal elements keep their order.
pub fn argsort(level: Level, dtype: DType, len: usize, rows: &[u8], out: &mut [i64]) {
    assert_eq!(rows.len(), out.len() * dtype.bytes(), "the output is not of the input's size");
    let out: &mut [u64] = bytemuck::cast_slice_mut(out);
    typed!(any dtype, T => for (row, out) in cast::<T>(rows).chunks(len.max(1)).zip(out.chunks_mut(len.max(1))) {
        Stop::checkpoint();
        // Adding zero makes the two zeros of floats one.
        let key = |x: T| Into::<u64>::into(x.plus(T::ZERO).key());
        out.iter_mut().zip(row).for_each(|(out, &x)| *out = key(x));
        rank(level, out, &|position| key(row[position as usize]));
    });
}

/// Replaces `keys` with the positions that sort them.
///
/// Each position is packed under the leading bits of its key, which makes a plain sort stable.
/// Where those bits tie and others were cut off, `key_at` settles the order.
fn rank(level: Level, keys: &mut [u64], key_at: &dyn Fn(u64) -> u64) {
    let position_bits = (keys.len() as u64 - 1).checked_ilog2().map_or(0, |bit| bit + 1);
    let (least, greatest) = (fold::<u64, Min>(level, keys), fold::<u64, Max>(level, keys));
    let cut = position_bits.saturating_sub((greatest - least).leading_zeros());
    for (key, position) in keys.iter_mut().zip(0..) {
        *key = (*key - least) >> cut << position_bits | position;
    }
    quicksort(level, keys);
    let mask = (1 << position_bits) - 1;
    if cut > 0 {
        for tied in keys.chunk_by_mut(|a, b| a ^ b <= mask).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&packed| (key_at(packed & mask), packed));
        }
    }
    keys.iter_mut().for_each(|packed| *packed &= mask);
}

/// Writes where each of `values` would go in `sorted`: before its equals, or after them if `right`.
pub fn search_sorted(dtype: DType, sorted: &[u8], values: &[u8], right: bool, out: &mut [i64]) {
    typed!(any dtype, T => if right {
        bisect::<T>(cast(sorted), cast(values), out, |element, value| !precedes(value, element));
    } else {
        bisect::<T>(cast(sorted), cast(values), out, precedes);
    });
}

/// Runs a group of branch-free searches in step, so that their cache misses overlap.
fn bisect<T: Element>(sorted: &[T], values: &[T], out: &mut [i64], passes: impl Fn(T, T) -> bool) {
    const GROUP: usize = 32;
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
    }
}
