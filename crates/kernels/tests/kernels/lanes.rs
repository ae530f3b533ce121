//! Sorts, searches and running reductions against the standard library.

use std::cmp::Ordering;

use dimwise_kernels::{
    Level, Strided, arg_extreme, argsort, cumulate, nonzero, search_sorted, sort,
};
use dimwise_scalar::DType;
use proptest::prelude::*;

use crate::support::{Array, Source, config};
use crate::tiles::{REDUCTIONS, combine, reducible};

/// Numbers in the elements' order, with NaN last and both zeros equal.
fn ranks(array: &Array) -> Vec<i128> {
    if !array.dtype.is_float() {
        return array.integers();
    }
    let rank = |x: f64| match x.partial_cmp(&0.0) {
        None => i128::MAX,
        Some(Ordering::Less) => -i128::from((-x).to_bits()),
        Some(_) => x.abs().to_bits().into(),
    };
    array.floats().into_iter().map(rank).collect()
}

fn rows(dtype: DType, len: usize, style: u8, seed: u64) -> Array {
    let mut source = Source(seed);
    match style {
        0 => source.any(dtype, len),
        1 => source.small(dtype, len, 3),
        2 => Array::of_integers(dtype, (0..len as i128).map(|i| (i - len as i128 / 3).abs())),
        // Near ties among far outliers.
        _ => Array::of_floats(
            dtype,
            (0..len).map(|i| match i % 50 {
                0 => source.between(-9e18, 9e18),
                _ => 1.0 + source.below(99) as f64 * if dtype.is_float() { 1e-15 } else { 1.0 },
            }),
        ),
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn rows_are_ordered_as_in_numpy(
        dtype in prop::sample::select(DType::ALL),
        len in prop_oneof![1..40usize, 40..600usize, 600..5000usize],
        style in 0..4u8,
        seed: u64,
    ) {
        let rows = rows(dtype, 2 * len, style, seed);
        let ranked = ranks(&rows);
        let (mut order, mut sorted, mut extremes) = (vec![], vec![], [vec![], vec![]]);
        for row in ranked.chunks(len) {
            let mut positions: Vec<usize> = (0..len).collect();
            positions.sort_by_key(|&i| row[i]);
            sorted.extend(positions.iter().map(|&i| row[i]));
            order.extend(positions.iter().map(|&i| i as i64));
            let first = |rank| row.iter().position(|&x| x == rank).map(|i| i as i64);
            for (extremes, end) in extremes.iter_mut().zip([0, len - 1]) {
                extremes.extend(first(i128::MAX).or(first(row[positions[end]])));
            }
        }
        for level in Level::available() {
            let (mut out, mut positions) = (Array::blank(dtype, 2 * len), vec![-1; 2 * len]);
            let start = seed as usize % len;
            let wanted = start..len.min(start + 1 + (seed >> 32) as usize % 50);
            sort(level, dtype, len, wanted.clone(), rows.bytes(), out.bytes_mut());
            for (got, sorted) in ranks(&out).chunks(len).zip(sorted.chunks(len)) {
                prop_assert!(got[wanted.clone()] == sorted[wanted.clone()], "part at {}", level.name());
            }
            sort(level, dtype, len, 0..len, rows.bytes(), out.bytes_mut());
            prop_assert!(ranks(&out) == sorted, "sort at {}", level.name());
            argsort(level, dtype, len, rows.bytes(), &mut positions);
            prop_assert!(positions == order, "argsort at {}", level.name());
            for (greatest, expected) in [false, true].into_iter().zip(&extremes) {
                let rows = Strided { bytes: rows.bytes(), offset: 0, strides: &[len as isize, 1] };
arg_extreme(level, greatest, dtype, len, rows, &mut positions[..2]);
                prop_assert_eq!(&positions[..2], expected);
            }
            for right in [false, true] {
                search_sorted(dtype, out.part(0, len).bytes(), rows.bytes(), right, &mut positions);
                let place = |&x| sorted[..len].partition_point(|&y| y < x || right && y == x) as i64;
                prop_assert!(positions == ranked.iter().map(place).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn running_reductions_match_plain_loops(
        dtype in prop::sample::select(DType::ALL),
        reduction in prop::sample::select(&REDUCTIONS),
        shape in [0..3usize, 0..9usize, 0..24usize],
        seed: u64,
    ) {
        let [outer, len, inner] = shape;
        let src = reducible(&mut Source(seed), dtype, outer * len * inner);
        let mut expected = src.integers();
        for i in (0..src.len).filter(|i| i / inner % len > 0) {
            expected[i] = combine(reduction, dtype, expected[i - inner], expected[i]);
        }
        let expected = Array::of_integers(dtype, expected.into_iter());
        for level in Level::available() {
            let mut out = Array::blank(dtype, src.len);
            cumulate(level, reduction, dtype, shape, src.bytes(), out.bytes_mut());
            prop_assert_eq!(out.exact(), expected.exact());
        }
    }

    #[test]
    fn nonzero_finds_every_true_byte(len in 0..700usize, density in 0..=100usize, seed: u64) {
        let mut source = Source(seed);
        let mut byte = |_| if source.below(100) < density { 1 << source.below(8) } else { 0 };
        let mask: Vec<u8> = (0..len).map(&mut byte).collect();
        let expected: Vec<i64> = (0..len as i64).filter(|&i| mask[i as usize] != 0).collect();
        for level in Level::available() {
            let mut out = vec![-1; expected.len()];
            nonzero(level, &mask, &mut out);
            prop_assert_eq!(&out, &expected);
        }
    }
}

#[test]
fn empty_rows_are_accepted() {
    sort(Level::best(), DType::F64, 0, 0..0, &[], &mut []);
    argsort(Level::best(), DType::F64, 0, &[], &mut []);
    let mut out = [-1];
    search_sorted(DType::U8, &[], &[3], true, &mut out);
    assert_eq!(out, [0]);
}
