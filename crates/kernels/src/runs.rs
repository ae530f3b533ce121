//! Gathers and scatter-adds by an index in which equal values stand together.

use std::ops::Range;

use dimwise_scalar::DType;
use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Float, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::simd::{load, store};

/// How far apart the positions are whose run is looked up and not searched for.
const LANDMARK: usize = 64;

/// An index as runs of equal values.
#[derive(Debug)]
pub struct Runs {
    /// Where each run ends, and its value.
    runs: Vec<(usize, i64)>,
    /// The run of every [`LANDMARK`]th position.
    landmarks: Vec<usize>,
}

/// Elements `stride` apart, from the one at `offset` on, which an index picks from.
#[derive(Clone, Copy)]
pub struct Spacing {
    /// Where the element for index 0 is.
    pub offset: isize,
    /// The distance from each to the next.
    pub stride: isize,
}

impl Runs {
    /// The runs of `index`, if they are long enough on average to be worth it.
    pub fn of(index: &[i64]) -> Option<Runs> {
        let (mut runs, mut landmarks, mut end) = (Vec::new(), Vec::new(), 0);
        for run in index.chunk_by(|a, b| a == b) {
            end += run.len();
            landmarks.resize(end.div_ceil(LANDMARK), runs.len());
            runs.push((end, run[0]));
            if runs.len() > index.len() / 4 {
                return None;
            }
        }
        Some(Runs { runs, landmarks })
    }

    /// Calls `visit` with the lanes and the offset of each run in `len` positions from `first` on.
    #[inline(always)]
    fn for_each(
        &self,
        first: usize,
        len: usize,
        spacing: Spacing,
        mut visit: impl FnMut(Range<usize>, usize),
    ) {
        let mut start = 0;
        for &(end, value) in &self.runs[self.landmarks[first / LANDMARK]..] {
            if end > first {
                let end = len.min(end - first);
                visit(start..end, (spacing.offset + value as isize * spacing.stride) as usize);
                if end == len {
                    return;
                }
                start = end;
            }
        }
    }

    /// Fills `out` with the floats of `src` that the index picks, from its position `first` on.
    pub fn gather(
        &self,
        level: Level,
        dtype: DType,
        first: usize,
        src: &[u8],
        spacing: Spacing,
        out: &mut [u8],
    ) {
        typed!(float dtype, T => dispatch!(level, simd => {
            self.spread::<_, T>(simd, first, cast(src), spacing, cast_mut(out));
        }));
    }

    #[inline(always)]
    fn spread<S: Simd, T: Float>(
        &self,
        simd: S,
        first: usize,
        src: &[T],
        spacing: Spacing,
        out: &mut [T],
    ) {
        self.for_each(
            first,
            out.len(),
            spacing,
            #[inline(always)]
            |lanes, offset| {
                // A store may reach into the next run, which then writes over it.
                let (value, mut at) = (T::Floats::<S>::splat(simd, src[offset]), lanes.start);
                while at < lanes.end {
                    store::<S, _>(value, &mut out[at..]);
                    at += T::Floats::<S>::LEN;
                }
            },
        );
    }

    /// Adds the floats of `tile` to those of `dst` that the index picks, from its position `first` on.
    pub fn scatter_add(
        &self,
        level: Level,
        dtype: DType,
        first: usize,
        tile: &[u8],
        spacing: Spacing,
        dst: &mut [u8],
    ) {
        typed!(float dtype, T => dispatch!(level, simd => {
            self.collect::<_, T>(simd, first, cast(tile), spacing, cast_mut(dst));
        }));
    }

    #[inline(always)]
    fn collect<S: Simd, T: Float>(
        &self,
        simd: S,
        first: usize,
        tile: &[T],
        spacing: Spacing,
        dst: &mut [T],
    ) {
        self.for_each(
            first,
            tile.len(),
            spacing,
            #[inline(always)]
            |lanes, offset| {
                let registers = tile[lanes].chunks_exact(T::Floats::<S>::LEN);
                let mut sum: T::Floats<S> = load(simd, registers.remainder());
                for register in registers {
                    sum += T::Floats::<S>::from_slice(simd, register);
                }
                dst[offset] = dst[offset].plus(sum.reduce_sum());
            },
        );
    }
}
