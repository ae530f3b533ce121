//! Sorting and searching in NumPy's order, where NaN comes last.

use std::cmp::Ordering;

use dimwise_scalar::DType;

use crate::Level;
use crate::element::{Element, cast, cast_mut, typed};

#[inline(always)]
fn precedes<T: Element>(a: T, b: T) -> bool {
    (a < b) | (b.is_nan() & !a.is_nan())
}

fn order<T: Element>(a: T, b: T) -> Ordering {
    precedes(b, a).cmp(&precedes(a, b))
}

/// Sorts each row of `len` elements.
pub fn sort(level: Level, dtype: DType, len: usize, rows: &[u8], out: &mut [u8]) {
    let mut places = vec![0; rows.len() / dtype.bytes()];
    argsort(level, dtype, len, rows, &mut places);
    typed!(width dtype.bytes(), T => for (i, out) in cast_mut::<T>(out).iter_mut().enumerate() {
        *out = cast::<T>(rows)[i / len * len + places[i] as usize];
    });
}

/// Writes the positions that sort each row of `len` elements. Equal elements keep their order.
pub fn argsort(_level: Level, dtype: DType, len: usize, rows: &[u8], out: &mut [i64]) {
    for (index, out) in out.chunks_mut(len.max(1)).enumerate() {
        out.iter_mut().zip(0..).for_each(|(out, i)| *out = i);
        out.sort_by(|&a, &b| {
            typed!(any dtype, T => {
                let row = &cast::<T>(rows)[index * len..];
                order(row[a as usize], row[b as usize])
            })
        });
    }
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
