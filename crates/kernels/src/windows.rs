//! Folding many short windows at once, with whole registers however short they are.

use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Element, cast_mut};
use crate::level::dispatch;
use crate::reduce::{Fold, product};
use crate::simd::{
    LINE, byte_numbers, load, read_ahead, read_stream, register_at, register_bytes, store,
};

/// A fold in each lane.
#[derive(Clone, Copy)]
struct Running<S: Simd, T: Element> {
    folded: T::Register<S>,
    /// A NaN in each lane that has met one, which a fold that selects can lose.
    spoilt: T::Register<S>,
}

impl<S: Simd, T: Element> Running<S, T> {
    #[inline(always)]
    fn new(first: T::Register<S>) -> Self {
        Running { folded: first, spoilt: first }
    }

    #[inline(always)]
    fn take<F: Fold<T>>(&mut self, x: T::Register<S>) {
        self.folded = F::many::<S>(self.folded, x);
        self.spoilt = x.simd_ne(x).select(x, self.spoilt);
    }

    #[inline(always)]
    fn finish<F: Fold<T>>(self) -> T::Register<S> {
        let Running { folded, spoilt } = self;
        if T::FLOAT && F::SELECTS { spoilt.simd_ne(spoilt).select(spoilt, folded) } else { folded }
    }
}

/// Windows of `len` runs of `inner` bytes, and how those that share a register are folded.
struct Windows {
    len: usize,
    inner: usize,
    /// How many windows' first runs lie within one register.
    together: usize,
    /// The bytes of those runs.
    indices: [u8; LINE],
}

/// See [`Reducer::fold_windows`](crate::Reducer::fold_windows).
pub(crate) fn fold_windows<T: Element, F: Fold<T>>(
    level: Level,
    src: &[u8],
    [len, inner]: [usize; 2],
    out: &mut [u8],
) {
    let windows = Windows::new(level, len, inner * size_of::<T>());
    dispatch!(level, simd => windows.fold::<_, T, F>(simd, src, out));
}

impl Windows {
    fn new(level: Level, len: usize, inner: usize) -> Windows {
        let room = if level.shuffles_bytes() { level.register_bytes() } else { 0 };
        let together = room.saturating_sub(inner) / (len * inner) + 1;
        let mut indices = [0; LINE];
        let firsts =
            (0..together).flat_map(|window| window * len * inner..(window * len + 1) * inner);
        indices.iter_mut().zip(firsts).for_each(|(index, at)| *index = at as u8);
        Windows { len, inner, together, indices }
    }

    #[inline(always)]
    fn fold<S: Simd, T: Element, F: Fold<T>>(&self, simd: S, src: &[u8], out: &mut [u8]) {
        let Windows { len, inner, together, .. } = *self;
        let (mut from, mut to) = (0, 0);
        // A store may run past its own results, into those that the next one writes.
        if together > 1 {
            let indices: S::u8s = load(simd, &self.indices);
            while to < out.len() {
                let folded = self.fold_at::<S, T, F>(simd, src, from);
                store(folded.swizzle_dyn(indices), &mut out[to..]);
                (from, to) = (from + together * len * inner, to + together * inner);
            }
            return;
        }
        let mut column = 0;
        while to < out.len() {
            store(self.fold_at::<S, T, F>(simd, src, from + column), &mut out[to + column..]);
            column += register_bytes::<S>();
            if column >= inner {
                (from, to, column) = (from + len * inner, to + inner, 0);
            }
        }
    }

    /// In each lane, the fold of the `len` elements that lie `inner` bytes apart from there on.
    #[inline(always)]
    fn fold_at<S: Simd, T: Element, F: Fold<T>>(&self, simd: S, src: &[u8], from: usize) -> S::u8s {
        let (mut spare, mut at) = ([0; LINE], from);
        read_ahead(src, at);
        let mut acc = Running::<S, T>::new(register_at::<S, T>(simd, src, at, &mut spare));
        for _ in 1..self.len {
            at += self.inner;
            if self.together == 1 {
                read_ahead(src, at);
            }
            acc.take::<F>(register_at::<S, T>(simd, src, at, &mut spare));
        }
        acc.finish::<F>().to_bytes()
    }
}

/// As [`Reducer::fold_rows`](crate::Reducer::fold_rows), for the products of `K` arrays.
///
/// Each row is folded down to at most a cache line. Then neighbours are folded in pairs, again and
/// again, which takes many rows at once. Neither step's order depends on the level.
pub(crate) fn fold_rows<T: Element, F: Fold<T>, const K: usize>(
    level: Level,
    factors: [&[T]; K],
    len: usize,
    out: &mut [T],
) {
    const ROOM: usize = 2048;
    // The slack lets whole registers be read and written at the end.
    let mut room = Aligned([0; ROOM + 2 * LINE]);
    let lines = cast_mut::<T>(&mut room.0);
    let pitch = len.next_power_of_two().min(LINE / size_of::<T>());
    let rows = (ROOM / size_of::<T>()) >> pitch.ilog2();
    for (block, out) in out.chunks_mut(rows).enumerate() {
        let factors = factors.map(|factor| &factor[block * rows * len..]);
        dispatch!(level, simd => {
            rows_to_lines::<_, T, F, K>(simd, factors, [out.len(), len], pitch, lines);
            fold_neighbours::<_, T, F>(simd, lines, out.len() * pitch, out.len());
        });
        out.copy_from_slice(&lines[..out.len()]);
    }
}

#[repr(align(64))]
struct Aligned<T>(T);

/// Folds each row to `pitch` elements. A store may run on into those of the next.
#[inline(always)]
fn rows_to_lines<S: Simd, T: Element, F: Fold<T>, const K: usize>(
    simd: S,
    factors: [&[T]; K],
    [rows, len]: [usize; 2],
    pitch: usize,
    lines: &mut [T],
) {
    match (LINE / register_bytes::<S>()).min(pitch.div_ceil(T::Register::<S>::LEN)) {
        1 => rows_to_registers::<S, T, F, K, 1>(simd, factors, [rows, len], pitch, lines),
        2 => rows_to_registers::<S, T, F, K, 2>(simd, factors, [rows, len], pitch, lines),
        _ => rows_to_registers::<S, T, F, K, 4>(simd, factors, [rows, len], pitch, lines),
    }
}

/// As [`rows_to_lines`], where `pitch` elements take `PARTS` registers.
#[inline(always)]
fn rows_to_registers<S: Simd, T: Element, F: Fold<T>, const K: usize, const PARTS: usize>(
    simd: S,
    factors: [&[T]; K],
    [rows, len]: [usize; 2],
    pitch: usize,
    lines: &mut [T],
) {
    let (line, lanes) = (LINE / size_of::<T>(), T::Register::<S>::LEN);
    let (identity, whole) = (T::Register::<S>::splat(simd, F::IDENTITY), (len - 1) / line * line);
    // For each part of a row's last line, where it is loaded from and which bytes it has.
    let mut ends = [(0, byte_numbers(simd).simd_lt(0)); PARTS];
    for (part, end) in ends.iter_mut().enumerate() {
        let rest = (len - whole).saturating_sub(part * lanes).min(lanes);
        let start = if rest == 0 { 0 } else { whole + part * lanes };
        *end = (start, byte_numbers(simd).simd_lt((rest * size_of::<T>()) as u8));
    }
    let mut spare = [0; LINE];
    for row in 0..rows {
        let mut accs = [Running::<S, T>::new(identity); PARTS];
        factors.iter().for_each(|src| read_stream::<S, T>(src, row * len + whole));
        for (acc, (start, present)) in accs.iter_mut().zip(ends) {
            let end = product!(K, factor => {
                let (src, at) = (bytemuck::cast_slice(factors[factor]), row * len + start);
                register_at::<S, T>(simd, src, at * size_of::<T>(), &mut spare)
            });
            *acc = Running::new(Bytes::from_bytes(
                present.select(end.to_bytes(), identity.to_bytes()),
            ));
        }
        if whole > 0 {
            let first = factors[0][row * len..][..whole].chunks_exact(line);
            let last = factors[K - 1][row * len..][..whole].chunks_exact(line);
            for (first, last) in first.zip(last) {
                let pair = [first, last];
                pair[..K].iter().for_each(|line| read_stream::<S, T>(line, 0));
                for (part, acc) in accs.iter_mut().enumerate() {
                    acc.take::<F>(product!(K, factor => {
                        T::Register::<S>::from_slice(simd, &pair[factor][part * lanes..][..lanes])
                    }));
                }
            }
        }
        for (part, acc) in accs.into_iter().enumerate() {
            acc.finish::<F>().store_slice(&mut lines[row * pitch + part * lanes..][..lanes]);
        }
    }
}

/// Halves the first `count` elements until `wanted` are left.
#[inline(always)]
fn fold_neighbours<S: Simd, T: Element, F: Fold<T>>(
    simd: S,
    elements: &mut [T],
    mut count: usize,
    wanted: usize,
) {
    let lanes = T::Register::<S>::LEN;
    while count > wanted {
        count /= 2;
        for at in (0..count).step_by(lanes) {
            let (low, high) = elements[2 * at..][..2 * lanes].split_at(lanes);
            let (even, odd) = T::Register::<S>::from_slice(simd, low)
                .deinterleave(T::Register::<S>::from_slice(simd, high));
            let mut acc = Running::<S, T>::new(even);
            acc.take::<F>(odd);
            acc.finish::<F>().store_slice(&mut elements[at..at + lanes]);
        }
    }
}
