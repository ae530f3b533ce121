//! Folding many short windows at once, with whole registers however short they are.

use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Element, cast, cast_mut};
use crate::level::dispatch;
use crate::reduce::Fold;
use crate::simd::{LINE, load, load_or, padded, prefetch, register_bytes, store};

/// How far ahead of its loads a kernel asks for memory.
const AHEAD: usize = 4096;

/// A fold in each lane.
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
        prefetch(src, at + AHEAD);
        let mut acc = Running::<S, T>::new(register_at::<S, T>(simd, src, at, &mut spare));
        for _ in 1..self.len {
            at += self.inner;
            if self.together == 1 {
                prefetch(src, at + AHEAD);
            }
            acc.take::<F>(register_at::<S, T>(simd, src, at, &mut spare));
        }
        acc.finish::<F>().to_bytes()
    }
}

#[inline(always)]
fn register_at<S: Simd, T: Element>(
    simd: S,
    src: &[u8],
    at: usize,
    spare: &mut [u8; LINE],
) -> T::Register<S> {
    Bytes::from_bytes(load::<S, S::u8s>(simd, padded(src, at, register_bytes::<S>(), spare)))
}

/// See [`Reducer::fold_to_lines`](crate::Reducer::fold_to_lines).
pub(crate) fn fold_to_lines<T: Element, F: Fold<T>>(
    level: Level,
    src: &[u8],
    len: usize,
    out: &mut [u8],
) {
    dispatch!(level, simd => rows_to_lines::<_, T, F>(simd, cast(src), len, cast_mut(out)));
}

#[inline(always)]
fn rows_to_lines<S: Simd, T: Element, F: Fold<T>>(simd: S, src: &[T], len: usize, out: &mut [T]) {
    let (line, lanes) = (LINE / size_of::<T>(), T::Register::<S>::LEN);
    let identity = T::Register::<S>::splat(simd, F::IDENTITY);
    for (row, out) in src.chunks_exact(len).zip(out.chunks_exact_mut(line)) {
        for (part, out) in out.chunks_exact_mut(lanes).enumerate() {
            let (mut acc, mut at) = (Running::<S, T>::new(identity), part * lanes);
            while at < len {
                prefetch(bytemuck::cast_slice(row), at * size_of::<T>() + AHEAD);
                acc.take::<F>(load_or(simd, &row[at..], identity));
                at += line;
            }
            acc.finish::<F>().store_slice(out);
        }
    }
}
