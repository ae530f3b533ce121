//! Strided copies against a copy of one element at a time.

use dimwise_kernels::{Level, Strided, copy_strided};
use proptest::prelude::*;

use crate::support::{Source, config};

/// Copies the view of an array of `lens` that takes every `steps`th element, with axes in `order`.
fn check(width: usize, lens: &[usize], steps: &[isize], order: &[usize], skew: usize) {
    let (mut strides, mut offset, mut extent) = (vec![0; lens.len()], 0, 1);
    for axis in (0..lens.len()).rev() {
        strides[axis] = steps[axis] * extent as isize;
        offset += if steps[axis] < 0 { (lens[axis] - 1) * strides[axis].unsigned_abs() } else { 0 };
        extent *= (lens[axis] * steps[axis].unsigned_abs()).max(1);
    }
    let shape: Vec<usize> = order.iter().map(|&axis| lens[axis]).collect();
    let strides: Vec<isize> = order.iter().map(|&axis| strides[axis]).collect();
    let mut places = vec![offset];
    for (&len, &stride) in shape.iter().zip(&strides) {
        let along =
            |place: usize| (0..len).map(move |i| place.wrapping_add_signed(i as isize * stride));
        places = places.into_iter().flat_map(along).collect();
    }
    // The buffer ends with the view, so that reading past it would show.
    let size = (places.iter().max().unwrap() + 1) * width;
    let mut source = Source(9);
    let words: Vec<u64> = (0..size.div_ceil(8)).map(|_| source.bits()).collect();
    let bytes = &bytemuck::cast_slice::<_, u8>(&words)[..size];
    let mut expected = Vec::new();
    places.iter().for_each(|place| expected.extend_from_slice(&bytes[place * width..][..width]));
    for (level, parallel) in Level::available().into_iter().flat_map(|l| [(l, false), (l, true)]) {
        let mut out = vec![0xa5; expected.len() + skew];
        let view = Strided { bytes, offset, strides: &strides };
        copy_strided(level, width, &shape, view, &mut out[skew..], parallel);
        assert!(out[skew..] == expected, "{shape:?} by {strides:?} of {width} at {}", level.name());
    }
}

fn views() -> impl Strategy<Value = (Vec<(usize, isize)>, Vec<usize>)> {
    let len = prop_oneof![3 => 1..5usize, 2 => 5..20usize, 2 => 20..140usize];
    let step = prop_oneof![12 => Just(1isize), 1 => Just(-1), 1 => Just(0), 1 => -3..4isize];
    let axes = prop::collection::vec((len, step), 0..6).prop_filter("too large", |axes| {
        axes.iter().map(|axis| axis.0).product::<usize>() < 30_000
    });
    axes.prop_flat_map(|axes| {
        let order = Just((0..axes.len()).collect::<Vec<_>>()).prop_shuffle();
        (Just(axes), order)
    })
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn any_view_is_copied(
        (axes, order) in views(),
        width in prop::sample::select(&[1usize, 1, 1, 2, 3, 4, 4, 8, 8, 12, 16]),
        skew in 0..9usize,
    ) {
        let (lens, steps): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        check(width, &lens, &steps, &order, skew);
    }
}

#[test]
fn large_views_are_split_and_streamed() {
    check(8, &[1040, 1030], &[1, 1], &[1, 0], 8);
    check(4, &[2, 1072, 1030], &[1, 1, 1], &[0, 2, 1], 0);
    check(1, &[1088, 2100], &[1, 1], &[1, 0], 3);
    check(8, &[400, 400, 3], &[1, 1, 1], &[2, 0, 1], 0);
    check(4, &[3, 500, 400], &[1, -1, 1], &[1, 2, 0], 0);
    check(8, &[2, 300_000], &[-1, 1], &[0, 1], 0);
}

#[test]
fn any_count_of_channels_moves_first_and_last() {
    for (width, channels) in [1, 2, 3, 4, 8].into_iter().flat_map(|w| (2..=18).map(move |c| (w, c)))
    {
        check(width, &[2, channels, 203], &[1, -1, 1], &[0, 2, 1], 0);
        check(width, &[2, 203, channels], &[1, 1, 1], &[0, 2, 1], 0);
        check(width, &[2, 203, channels], &[1, 1, 1], &[2, 0, 1], 0);
    }
}

#[test]
fn an_empty_view_reads_nothing() {
    let view = Strided { bytes: &[], offset: 5, strides: &[3, 1] };
    let mut out = [7];
    copy_strided(Level::best(), 4, &[0, 3], view, &mut out[..0], true);
    assert_eq!(out, [7]);
}
