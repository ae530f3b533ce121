//! Copying by byte shuffles, for narrow elements that lie near each other in the source.
//!
//! Each register of output is put together from a few registers of source, its windows. That one
//! scheme covers interleaving, de-interleaving, reversal, small strides and repeats.

use std::ops::Range;

use fearless_simd::prelude::*;
use smallvec::SmallVec;

use super::Job;
use super::layout::{Axis, Layout, Sheet, sheets, walk};
use crate::Level;
use crate::element::step;
use crate::level::dispatch;
use crate::simd::{AHEAD, LINE, byte_numbers, load, padded, prefetch_near, register_bytes, store};

/// A register of source, and which of its bytes goes to each byte of output. An index beyond the
/// register takes nothing.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Window {
    indices: [u8; LINE],
    offset: isize,
}

/// A plan that makes one register from each `count` steps along the axis at `depth`.
pub(super) struct Shuffle {
    depth: usize,
    count: usize,
    ahead: isize,
    windows: SmallVec<[Window; 4]>,
}

impl Shuffle {
    /// A plan, if there is one that costs less than `limit`.
    pub(super) fn plan(level: Level, layout: &Layout, limit: f32) -> Option<Shuffle> {
        let register = level.shuffles_bytes().then(|| level.register_bytes())?;
        let width = layout.width;
        let depth = layout.axes.iter().position(|axis| axis.to <= register)?;
        let line = layout.axes[depth];
        let count = line.len.min(register / line.to);

        // Only AVX-512 shuffles a whole register in one instruction.
        let shuffle = if register == 32 { 2.0 } else { 1.0 };
        let cost = |windows: usize| {
            (windows as f32 * shuffle * if windows > 4 { 3.0 } else { 1.5 } + 1.0)
                / (count * line.to) as f32
        };
        // Where each step needs a window of its own, the plan need not be made to see that it loses.
        if line.from.unsigned_abs() >= register && cost(count) >= limit {
            return None;
        }
        let mut places: SmallVec<[(isize, usize); LINE]> = SmallVec::new();
        for i in 0..count {
            let inner = &layout.axes[depth + 1..];
            walk(inner, step(0, i, line.from), i * line.to, &mut |from, to| {
                places.push((from as isize, to));
            });
        }
        places.sort_unstable();

        let mut windows: SmallVec<[Window; 4]> = SmallVec::new();
        for (from, to) in places {
            if windows.last().is_none_or(|last| (from - last.offset) as usize + width > register) {
                windows.push(Window { offset: from, indices: [u8::MAX; LINE] });
            }
            let window = windows.last_mut()?;
            let first = (from - window.offset) as u8;
            window.indices[to..to + width]
                .iter_mut()
                .zip(first..)
                .for_each(|(index, i)| *index = i);
        }
        (cost(windows.len()) < limit).then_some(Shuffle {
            depth,
            count,
            ahead: layout.lookahead(),
            windows,
        })
    }

    pub(super) fn copy(&self, job: Job, layout: &Layout, out: &mut [u8]) {
        sheets(&layout.axes[..=self.depth], job.start, self.count, &mut |sheet| {
            dispatch!(job.level, simd => match self.windows.len() {
                1 => self.sheet(simd, &self.in_registers::<1>(), &sheet, job.src, out),
                2 => self.sheet(simd, &self.in_registers::<2>(), &sheet, job.src, out),
                3 => self.sheet(simd, &self.in_registers::<3>(), &sheet, job.src, out),
                4 => self.sheet(simd, &self.in_registers::<4>(), &sheet, job.src, out),
                _ => self.sheet(simd, &self.windows, &sheet, job.src, out),
            }, else unreachable!("this level makes no plans"));
        });
    }

    /// A copy of known length, which the compiler can keep in registers.
    #[inline(always)]
    fn in_registers<const N: usize>(&self) -> [Window; N] {
        self.windows[..].try_into().expect("the caller matched the length")
    }

    #[inline(always)]
    fn sheet<S: Simd>(
        &self,
        simd: S,
        windows: &[Window],
        sheet: &Sheet,
        src: &[u8],
        out: &mut [u8],
    ) {
        let line = sheet.line;
        let steps = Steps { windows, count: self.count, line, ahead: self.ahead };
        sheet.lines(
            #[inline(always)]
            |from, to| {
                let out = &mut out[to..to + line.len * line.to];
                steps.copy(simd, sheet.stretch.clone(), (src, from), out);
            },
        );
    }
}

/// The steps along a line that each make one register.
#[derive(Clone, Copy)]
struct Steps<'a> {
    windows: &'a [Window],
    count: usize,
    line: Axis,
    /// Where to prefetch, from each window.
    ahead: isize,
}

impl Steps<'_> {
    /// Fills `stretch` of the line `out`, and may spoil what follows it in the line.
    #[inline(always)]
    fn copy<S: Simd>(
        self,
        simd: S,
        stretch: Range<usize>,
        (src, from): (&[u8], usize),
        out: &mut [u8],
    ) {
        let Steps { windows, count, line, ahead } = self;
        let (mut next, mut spare, size) = (stretch.start, [0; LINE], register_bytes::<S>());
        macro_rules! merge {
            ($from:expr, |$window:ident, $at:ident| $bytes:expr) => {{
                let mut merged = S::u8s::splat(simd, 0);
                for $window in windows {
                    let $at = $from.wrapping_add_signed($window.offset);
                    prefetch_near(src, $at.wrapping_add_signed(ahead));
                    let indices = load::<S, S::u8s>(simd, &$window.indices);
                    merged |= load::<S, S::u8s>(simd, $bytes).swizzle_dyn_precise(indices);
                }
                merged
            }};
        }
        if line.from == 0 {
            // Every step makes the same register.
            let merged = merge!(from, |window, at| padded(src, at, size, &mut spare));
            for index in stretch.step_by(count) {
                store(merged, &mut out[index * line.to..]);
            }
            return;
        }
        // Windows are in the order of their offsets.
        let lowest = windows[0].offset;
        let spread = windows[windows.len() - 1].offset.abs_diff(lowest).min(src.len());
        let starts = src.len().saturating_sub(spread + size - 1);
        let whole = stretch
            .end
            .min(line.len - count + 1)
            .min(out.len().saturating_sub(size - line.to) / line.to);
        while next < stretch.end {
            // Away from the ends, one test covers all windows.
            let (mut first, mut to) =
                (step(from, next, line.from).wrapping_add_signed(lowest), next * line.to);
            while next < whole && first < starts {
                let all = &src[first..][..spread + size];
                let merged = merge!(first.wrapping_sub(lowest as usize), |window, _at| {
                    &all[window.offset.abs_diff(lowest).min(spread)..][..size]
                });
                merged.store_slice(&mut out[to..][..size]);
                (next, first, to) =
                    (next + count, step(first, count, line.from), to + count * line.to);
            }
            if next < stretch.end {
                // The last register steps back, so as not to start past the view.
                let index = next.min(line.len - count);
                let merged = merge!(step(from, index, line.from), |window, at| padded(
                    src, at, size, &mut spare
                ));
                store(merged, &mut out[index * line.to..]);
                next += count;
            }
        }
    }
}

/// Fills `out` with elements of `width` bytes (a power of two) that lie `stride` elements apart
/// from element `offset` on, if shuffles do that faster than moves. Tells whether it did.
#[inline(always)]
pub(crate) fn load_strided<S: Simd>(
    simd: S,
    width: usize,
    (src, offset, stride): (&[u8], usize, isize),
    out: &mut [u8],
) -> bool {
    let (register, shift) = (register_bytes::<S>(), width.trailing_zeros());
    let (len, gap) = (out.len() >> shift, stride.unsigned_abs());
    if len < 8 || gap > (register >> shift) / 2 {
        return false;
    }
    // At most four windows, so that a place in them fits a byte.
    let fitting = if gap <= 4 { register } else { 4 * register / gap };
    let count = len.min(fitting >> shift);
    let span = (count - 1) * gap * width;

    let (numbers, low) = (byte_numbers(simd), width as u8 - 1);
    let first = if stride < 0 { span } else { 0 };
    let places = (numbers & !low) * stride as u8 + (numbers & low) + first as u8;
    let mut windows = [Window { offset: 0, indices: [0; LINE] }; 4];
    for (i, window) in windows.iter_mut().enumerate() {
        window.offset = (i * register) as isize - first as isize;
        store(places - (i * register) as u8, &mut window.indices);
    }
    let line = Axis { len, from: stride << shift, to: width };
    let (steps, src) = (
        Steps { windows: &windows, count, line, ahead: AHEAD as isize * stride.signum() },
        (src, offset << shift),
    );
    match span / register {
        0 => Steps { windows: &windows[..1], ..steps }.copy(simd, 0..len, src, out),
        1 => Steps { windows: &windows[..2], ..steps }.copy(simd, 0..len, src, out),
        2 => Steps { windows: &windows[..3], ..steps }.copy(simd, 0..len, src, out),
        _ => steps.copy(simd, 0..len, src, out),
    }
    true
}

/// Writes the first elements of `tile`, of `width` bytes (a power of two), `gap` elements apart in
/// `dst`, as far as shuffles do that faster than moves. Gives the count written.
#[inline(always)]
pub(crate) fn store_strided<S: Simd>(
    simd: S,
    width: usize,
    tile: &[u8],
    gap: usize,
    dst: &mut [u8],
) -> usize {
    let (register, shift) = (register_bytes::<S>(), width.trailing_zeros());
    if tile.len() < register || gap > (register >> shift) / 4 {
        return 0;
    }
    let places =
        (0..register).step_by(gap * width).fold(0, |bits, at| bits | ((1 << width) - 1) << at);
    let taken = S::mask8s::from_bitmask(simd, places);
    let (indices, size) = (byte_numbers(simd).expand(taken), places.count_ones() as usize);
    let mut done = 0;
    // Successive registers of `dst` do not overlap, so no load waits for a store.
    while done + size <= tile.len() && done * gap + register <= dst.len() {
        let (from, to) =
            (load::<S, S::u8s>(simd, &tile[done..]), &mut dst[done * gap..][..register]);
        store(taken.select(from.swizzle_dyn(indices), load::<S, S::u8s>(simd, to)), to);
        done += size;
    }
    done >> shift
}
