//! Reductions of tiles, and their loads and stores.

use dimwise_kernels::{Fault, Level, Mover, Picks, Reducer, add_scaled, ramp};
use dimwise_scalar::{DType, Reduction};

use crate::support::{Array, Source};

pub const REDUCTIONS: [Reduction; 4] =
    [Reduction::Sum, Reduction::Product, Reduction::Max, Reduction::Min];

/// `reduction` of two whole numbers, before wrapping.
pub fn combine(reduction: Reduction, dtype: DType, a: i128, b: i128) -> i128 {
    match reduction {
        Reduction::Sum if dtype == DType::Bool => a | b,
        Reduction::Sum => a + b,
        Reduction::Product => a.wrapping_mul(b),
        Reduction::Max => a.max(b),
        Reduction::Min => a.min(b),
    }
}

/// Elements whose reduction is exact in any order, and whose product is not soon zero.
pub fn reducible(source: &mut Source, dtype: DType, len: usize) -> Array {
    let value = |_| match dtype {
        DType::Bool => i128::from(source.below(len) > 0),
        DType::F32 | DType::F64 if source.below(len) < 8 => [2, -4][source.below(2)],
        DType::F32 | DType::F64 => [1, -1][source.below(2)],
        _ => i128::from(source.bits() | 1),
    };
    Array::of_integers(dtype, (0..len).map(value))
}

fn fold(level: Level, reduction: Reduction, tile: &Array) -> Array {
    let mut out = Array::blank(tile.dtype, 1);
    Reducer::new(level, reduction, tile.dtype).fold(tile.bytes(), out.bytes_mut());
    out
}

#[test]
fn reductions_match_plain_loops() {
    let mut source = Source(1);
    for (&dtype, reduction) in DType::ALL.iter().flat_map(|dtype| REDUCTIONS.map(|r| (dtype, r))) {
        for len in (1..70).chain([127, 256, 2047]) {
            let tiles = [(); 2].map(|()| reducible(&mut source, dtype, len));
            let [a, b] = tiles.each_ref().map(Array::integers);
            let combine = |a, b| combine(reduction, dtype, a, b);
            let folded = Array::of_integers(dtype, a.iter().copied().reduce(combine).into_iter());
            let paired = Array::of_integers(dtype, a.iter().zip(&b).map(|(&a, &b)| combine(a, b)));
            for level in Level::available() {
                assert_eq!(fold(level, reduction, &tiles[0]).exact(), folded.exact());
                let (reducer, mut acc) =
                    (Reducer::new(level, reduction, dtype), Array::blank(dtype, len));
                reducer.identity(acc.bytes_mut());
                tiles.iter().for_each(|tile| reducer.accumulate(acc.bytes_mut(), tile.bytes()));
                assert_eq!(acc.exact(), paired.exact(), "{reduction:?} {dtype}");
            }
        }
    }
}

#[test]
fn float_folds_keep_nan_and_agree_across_levels() {
    let mut source = Source(2);
    for (dtype, reduction) in
        REDUCTIONS.into_iter().flat_map(|r| [(DType::F32, r), (DType::F64, r)])
    {
        for len in 1..=256 {
            let mut values: Vec<f64> = (0..len).map(|_| source.between(-2.0, 2.0)).collect();
            let numbers = Array::of_floats(dtype, values.iter().copied());
            values[source.below(len)] = f64::NAN;
            let spoilt = Array::of_floats(dtype, values.into_iter());
            let expected = fold(Level::best(), reduction, &numbers);
            let as_row = |level, row: &Array| {
                let mut out = Array::blank(dtype, 1);
                Reducer::new(level, reduction, dtype).fold_rows(row.bytes(), len, out.bytes_mut());
                out
            };
            for level in Level::available() {
                assert_eq!(fold(level, reduction, &numbers).bytes(), expected.bytes());
                assert!(fold(level, reduction, &spoilt).floats()[0].is_nan());
                assert_eq!(
                    as_row(level, &numbers).bytes(),
                    as_row(Level::best(), &numbers).bytes()
                );
                assert!(as_row(level, &spoilt).floats()[0].is_nan());
            }
        }
    }
}

const WIDTHS: [DType; 4] = [DType::U8, DType::U16, DType::U32, DType::U64];

#[test]
fn strided_loads_and_stores_touch_their_elements_alone() {
    let mut source = Source(4);
    for (dtype, stride) in
        WIDTHS.into_iter().flat_map(|dtype| (-35..=35isize).map(move |s| (dtype, s)))
    {
        for len in [1, 7, 8, 9, 21, 33, 64, 65, 150] {
            // The buffer ends with the view on both sides.
            let reach = (len - 1) * stride.unsigned_abs();
            let offset = if stride < 0 { reach } else { 0 };
            let places = || (0..len).map(|i| offset.wrapping_add_signed(i as isize * stride));
            let src = source.any(dtype, reach + 1);
            let (values, mut stored) = (src.integers(), Array::blank(dtype, reach + 1).integers());
            let loaded: Vec<i128> = places().map(|place| values[place]).collect();
            places().for_each(|place| stored[place] = values[place]);
            for level in Level::available() {
                let mover = Mover::new(level, dtype.bytes());
                let (mut tile, mut dst) =
                    (Array::blank(dtype, len), Array::blank(dtype, reach + 1));
                mover.load(src.bytes(), offset, stride, tile.bytes_mut());
                assert_eq!(tile.integers(), loaded, "{dtype} by {stride} at {}", level.name());
                mover.store(tile.bytes(), dst.bytes_mut(), offset, stride);
                assert_eq!(dst.integers(), stored);
            }
        }
    }
}

#[test]
fn indexed_moves_are_checked_and_keep_their_order() {
    for (dtype, level) in
        WIDTHS.into_iter().flat_map(|d| Level::available().into_iter().map(move |l| (d, l)))
    {
        for (width, columns) in [1, 2, 3, 8, 15, 16, 47].map(|columns| (dtype.bytes(), columns)) {
            let row = |x: i128| (0..columns).map(move |column| x * (column as i128 % 3 + 1));
            let rows = |firsts: [i128; 3]| firsts.into_iter().flat_map(row).collect::<Vec<_>>();
            let starts = |rows: [i64; 3]| rows.map(|row| row * columns as i64);
            let values = Array::of_integers(dtype, rows([10, 20, 30]).into_iter());
            let (tile, mut out) = (values.bytes(), values.clone());
            let offsets = starts([2, 0, 2]);
            let picks = Picks::at(&offsets).of_rows(columns, 1);
            picks.gather(level, width, tile, out.bytes_mut()).unwrap();
            assert_eq!(out.integers(), rows([30, 10, 30]));
            Picks::at(&starts([1, 0, 1]))
                .of_rows(columns, 1)
                .scatter(level, width, tile, out.bytes_mut())
                .unwrap();
            assert_eq!(out.integers(), rows([20, 30, 30]));
            picks.scatter_add(level, dtype, tile, out.bytes_mut()).unwrap();
            assert_eq!(out.integers(), rows([40, 30, 70]));
            for offsets in [&[0, 2 * columns as i64 + 1, 999], &[0, -1, 0]] {
                let (picks, fault) =
                    (Picks::at(offsets).of_rows(columns, 1), Err(Fault { lane: columns }));
                assert_eq!(picks.gather(level, width, tile, out.bytes_mut()), fault);
                assert_eq!(picks.scatter(level, width, tile, out.bytes_mut()), fault);
                assert_eq!(picks.scatter_add(level, dtype, tile, out.bytes_mut()), fault);
            }
        }
    }
    let (mut any, picks) = ([1, 0], Picks::at(&[0, 0]));
    picks.scatter_add(Level::best(), DType::Bool, &[1, 1], &mut any).unwrap();
    assert_eq!(any, [1, 0]);
}

#[test]
fn index_arithmetic_wraps() {
    for level in Level::available() {
        let (mut acc, mut terms) = ([0; 77], [0; 77]);
        ramp(level, i64::MAX, 3, &mut acc);
        ramp(level, 0, -1, &mut terms);
        add_scaled(level, &mut acc, &terms, 2);
        assert_eq!(acc, std::array::from_fn(|i| i64::MAX.wrapping_add(i as i64)));
    }
}

#[test]
fn windows_match_plain_loops() {
    let mut source = Source(2);
    for (&dtype, reduction) in DType::ALL.iter().flat_map(|dtype| REDUCTIONS.map(|r| (dtype, r))) {
        for (len, inner) in
            [(2, 1), (3, 1), (2, 3), (7, 2), (3, 21), (2, 64), (5, 70), (49, 1), (200, 1)]
        {
            let rows = 1 + source.below(40);
            let src = reducible(&mut source, dtype, rows * len * inner);
            let values = src.integers();
            let window = |at: usize| {
                let members = values[at / inner * len * inner + at % inner..].iter().step_by(inner);
                members.take(len).copied().reduce(|a, b| combine(reduction, dtype, a, b))
            };
            let expected = Array::of_integers(dtype, (0..rows * inner).filter_map(window)).exact();
            for level in Level::available() {
                let (reducer, mut out) =
                    (Reducer::new(level, reduction, dtype), Array::blank(dtype, rows * inner));
                reducer.fold_windows(src.bytes(), [len, inner], out.bytes_mut());
                assert_eq!(out.exact(), expected, "{reduction:?} {dtype} {len} {inner}");
                if inner == 1 {
                    let mut out = Array::blank(dtype, rows);
                    reducer.fold_rows(src.bytes(), len, out.bytes_mut());
                    assert_eq!(out.exact(), expected, "{reduction:?} {dtype} {len}");
                }
            }
        }
    }
}
