//! Copying one element at a time, with moves of a size that is fixed for the whole copy.

use super::Job;
use super::layout::{Layout, Sheet, sheets};
use crate::element::step;
use crate::level::dispatch;
use crate::mover::load_each;
use crate::simd::{LINE, copy_ends, prefetch};

/// A wider element is left to `memcpy`.
const LONG: usize = 1024;

pub(super) fn copy(job: Job, layout: &Layout, out: &mut [u8]) {
    let (src, width) = (job.src, layout.width);
    let ahead = if out.len() < 1 << 16 { 0 } else { layout.lookahead() };
    let src = (src, ahead);
    sheets(&layout.axes, job.start, 1, &mut |sheet| match width {
        4 if is_long_and_even(&sheet, 4) => whole_lines::<4>(&sheet, src.0, out),
        8 if is_long_and_even(&sheet, 8) => whole_lines::<8>(&sheet, src.0, out),
        1 => each(&sheet, 1, src, out, copy_ends::<1>),
        2 => each(&sheet, 2, src, out, copy_ends::<2>),
        3 => each(&sheet, 3, src, out, copy_ends::<2>),
        4 => each(&sheet, 4, src, out, copy_ends::<4>),
        5..8 => each(&sheet, width, src, out, copy_ends::<4>),
        8 => each(&sheet, 8, src, out, copy_ends::<8>),
        9..16 => each(&sheet, width, src, out, copy_ends::<8>),
        16 => each(&sheet, 16, src, out, copy_ends::<16>),
        17..=32 => each(&sheet, width, src, out, copy_ends::<16>),
        33..=LINE => dispatch!(job.level, _ => each(&sheet, width, src, out, copy_ends::<32>)),
        ..=LONG => dispatch!(job.level, _ => each(&sheet, width, src, out, copy_lines)),
        _ => each(&sheet, width, src, out, |from, to| to.copy_from_slice(from)),
    });
}

fn is_long_and_even(sheet: &Sheet, width: isize) -> bool {
    sheet.stretch.len() >= 8 && sheet.line.from % width == 0
}

/// For elements that are a whole number of widths apart. Bounds are checked once for each line.
fn whole_lines<const WIDTH: usize>(sheet: &Sheet, src: &[u8], out: &mut [u8]) {
    let (stride, first, len) = (sheet.line.from, sheet.stretch.start, sheet.stretch.len());
    sheet.lines(
        #[inline(always)]
        |from, to| {
            let from = step(from, first, stride);
            let elements = src[from % WIDTH..].as_chunks::<WIDTH>().0;
            let out = &mut out[to + first * WIDTH..].as_chunks_mut().0[..len];
            load_each(elements, (from / WIDTH, stride / WIDTH as isize), out);
        },
    );
}

#[inline(always)]
fn each(
    sheet: &Sheet,
    width: usize,
    (src, ahead): (&[u8], isize),
    out: &mut [u8],
    copy: impl Fn(&[u8], &mut [u8]),
) {
    let (stride, first, len) = (sheet.line.from, sheet.stretch.start, sheet.stretch.len());
    sheet.lines(
        #[inline(always)]
        |from, to| {
            let mut from = step(from, first, stride);
            let mut rest = &mut out[to + first * width..][..len * width];
            while let Some((element, after)) = rest.split_at_mut_checked(width) {
                if (9..=LONG).contains(&width) {
                    for line in 0..width.div_ceil(LINE) {
                        prefetch(src, from.wrapping_add_signed(ahead).wrapping_add(line * LINE));
                    }
                }
                copy(&src[from..from + width], element);
                (from, rest) = (step(from, 1, stride), after);
            }
        },
    );
}

/// Copies at least one cache line's worth.
#[inline(always)]
fn copy_lines(from: &[u8], to: &mut [u8]) {
    let (last, mut start) = (to.len() - LINE, 0);
    loop {
        // The clamp also keeps the compiler from turning this into a call to `memcpy`.
        let at = start.min(last);
        to[at..at + LINE].copy_from_slice(&from[at..at + LINE]);
        if at == last {
            return;
        }
        start += LINE;
    }
}
