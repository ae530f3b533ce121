//! Reductions of tiles, along them and across them.

use dimwise_scalar::{DType, Reduction};
use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Element, Float, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::simd::{LINE, as_if_changed, load, load_even, load_or, read_ahead, read_stream, store};
use crate::windows;

/// A [`Reduction`] as a type, so that loops are compiled for it.
pub(crate) trait Fold<T: Element> {
    const IDENTITY: T;
    /// Whether `many` can lose a NaN. Looking for those apart keeps its latency short.
    const SELECTS: bool;
    fn one(a: T, b: T) -> T;
    fn many<S: Simd>(a: T::Register<S>, b: T::Register<S>) -> T::Register<S>;
}

macro_rules! folds {
    ($($name:ident $identity:ident $one:ident $selects:literal |$a:ident, $b:ident| $many:expr,)*) => {$(
        pub(crate) struct $name;

        impl<T: Element> Fold<T> for $name {
            const IDENTITY: T = T::$identity;
            const SELECTS: bool = $selects;

            #[inline(always)]
            fn one(a: T, b: T) -> T { a.$one(b) }
            #[inline(always)]
            fn many<S: Simd>($a: T::Register<S>, $b: T::Register<S>) -> T::Register<S> { $many }
        }
    )*};
}

folds! {
    Sum ZERO plus false |a, b| a + b,
    Product ONE times false |a, b| a * b,
    Max LEAST greater true |a, b| a.max(b),
    Min GREATEST lesser true |a, b| a.min(b),
}

/// Evaluates `$body` with `$F` naming the [`Fold`] and `$T` the type of the elements.
macro_rules! folding {
    ($reduction:expr, $dtype:expr, $F:ident, $T:ident => $body:expr) => {{
        use dimwise_scalar::{DType, Reduction};
        match ($reduction, $dtype) {
            (Reduction::Max, _) | (Reduction::Sum, DType::Bool) => {
                type $F = $crate::reduce::Max;
                typed!(any $dtype, $T => $body)
            }
            (Reduction::Min, _) => {
                type $F = $crate::reduce::Min;
                typed!(any $dtype, $T => $body)
            }
            (Reduction::Sum, _) => {
                type $F = $crate::reduce::Sum;
                typed!(wrapping $dtype, $T => $body)
            }
            (Reduction::Product, _) => {
                type $F = $crate::reduce::Product;
                typed!(wrapping $dtype, $T => $body)
            }
        }
    }};
}
pub(crate) use folding;

/// The product of `$register` for each `$factor` below `$count`, which is 1 or 2.
macro_rules! product {
    ($count:ident, $factor:ident => $register:expr) => {{
        let $factor = 0;
        let first = $register;
        let $factor = $count - 1;
        if $count == 1 { first } else { first * $register }
    }};
}
pub(crate) use product;

/// One reduction on one dtype.
#[derive(Clone, Copy, Debug)]
pub struct Reducer {
    level: Level,
    identity: fn(&mut [u8]),
    fold: fn(Level, &[u8], &mut [u8]),
    accumulate: fn(Level, &[u8], &mut [u8]),
    fold_windows: fn(Level, &[u8], [usize; 2], &mut [u8]),
    fold_rows: fn(Level, &[u8], usize, &mut [u8]),
}

impl Reducer {
    /// The bytes of a cache line, which the widest register holds.
    pub const LINE: usize = LINE;

    /// The kernels of `reduction` on `dtype`.
    pub fn new(level: Level, reduction: Reduction, dtype: DType) -> Reducer {
        // "All" starts from true, which is not the greatest byte.
        let all = (reduction, dtype) == (Reduction::Min, DType::Bool);
        let reduction = if all { Reduction::Product } else { reduction };
        folding!(reduction, dtype, F, T => Reducer {
            level,
            identity: |out| cast_mut::<T>(out).fill(<F as Fold<T>>::IDENTITY),
            fold: |level, tile, out| cast_mut::<T>(out)[0] = fold::<T, F>(level, cast(tile)),
            accumulate: accumulate::<T, F>,
            fold_windows: windows::fold_windows::<T, F>,
            fold_rows: |level, src, len, out| windows::fold_rows::<T, F, 1>(level, [cast(src)], len, cast_mut(out)),
        })
    }

    /// Fills `out` with the result of reducing nothing.
    #[inline]
    pub fn identity(&self, out: &mut [u8]) {
        (self.identity)(out);
    }

    /// Reduces `tile` to the first element of `out`, in an order that only its length decides.
    #[inline]
    pub fn fold(&self, tile: &[u8], out: &mut [u8]) {
        (self.fold)(self.level, tile, out);
    }

    /// Combines each element of `acc` with the one beside it in `tile`.
    #[inline]
    pub fn accumulate(&self, acc: &mut [u8], tile: &[u8]) {
        (self.accumulate)(self.level, tile, acc);
    }

    /// Folds the middle axis of `src`, of shape `[_, len, inner]`, in order, until `out` is full.
    ///
    /// It is quicker where `src` goes on for a line beyond what is needed.
    #[inline]
    pub fn fold_windows(&self, src: &[u8], [len, inner]: [usize; 2], out: &mut [u8]) {
        (self.fold_windows)(self.level, src, [len, inner], out);
    }

    /// Folds rows of `len` elements, at least one, until `out` is full. Only `len` decides the order.
    #[inline]
    pub fn fold_rows(&self, src: &[u8], len: usize, out: &mut [u8]) {
        (self.fold_rows)(self.level, src, len, out);
    }
}

fn accumulate<T: Element, F: Fold<T>>(level: Level, tile: &[u8], acc: &mut [u8]) {
    let acc = cast_mut::<T>(acc);
    let tile = &cast::<T>(tile)[..acc.len()];
    dispatch!(level, simd => accumulate_lines::<_, T, F>(simd, tile, acc));
}

#[inline(always)]
fn accumulate_lines<S: Simd, T: Element, F: Fold<T>>(simd: S, tile: &[T], acc: &mut [T]) {
    let lanes = T::Register::<S>::LEN;
    let combine = |acc: T::Register<S>, x: T::Register<S>| {
        let folded = F::many::<S>(acc, x);
        if !(T::FLOAT && F::SELECTS) {
            return folded;
        }
        acc.simd_ne(acc).select(acc, x.simd_ne(x).select(x, folded))
    };
    let whole = acc.len() / lanes * lanes;
    for (acc, x) in acc.chunks_exact_mut(lanes).zip(tile.chunks_exact(lanes)) {
        read_ahead(x, 0);
        let held = as_if_changed(SimdBase::from_slice(simd, acc));
        combine(held, SimdBase::from_slice(simd, x)).store_slice(acc);
    }
    if whole < acc.len() {
        store(combine(load(simd, &acc[whole..]), load(simd, &tile[whole..])), &mut acc[whole..]);
    }
}

/// Reduces `tile` to one element.
#[inline(never)]
pub(crate) fn fold<T: Element, F: Fold<T>>(level: Level, tile: &[T]) -> T {
    if tile.len() < 8 {
        return tile.iter().fold(F::IDENTITY, |acc, &x| F::one(acc, x));
    }
    dispatch!(level, simd => if T::FLOAT {
        fold_in_order::<_, T, F, 1, 1>(simd, [tile])
    } else {
        // Order is nothing to integers, so the compiler vectorises this as it sees fit.
        let mut acc = F::IDENTITY;
        for &x in tile {
            acc = F::one(acc, x);
        }
        acc
    })
}

/// The sum of the products of two tiles, each rounded, in the order that [`fold`] takes. With a `GAP`
/// of 2, every other element counts.
pub(crate) fn dot<T: Float, const GAP: usize>(level: Level, a: &[T], b: &[T]) -> T {
    dispatch!(level, simd => fold_in_order::<_, T, Sum, 2, GAP>(simd, [a, b]))
}

/// Folds the products of `K` tiles of one length.
///
/// It keeps two cache lines of running results, whatever the registers' width, and halves them at the
/// end. They start afresh for each stretch, which keeps a long sum accurate.
#[inline(always)]
fn fold_in_order<S: Simd, T: Element, F: Fold<T>, const K: usize, const GAP: usize>(
    simd: S,
    tiles: [&[T]; K],
) -> T {
    const STRETCH: usize = 4096;
    let (len, lanes) = (tiles[0].len(), T::Register::<S>::LEN);
    let (tiles, block) = (tiles.map(|tile| &tile[..len]), GAP * 2 * LINE / size_of::<T>());
    let count = block / GAP / lanes;
    let identity = T::Register::<S>::splat(simd, F::IDENTITY);
    let (mut total, mut nan, mut at) = ([identity; 8], identity.simd_ne(identity), 0);
    while at < len {
        let (mut acc, end) = ([identity; 8], len.min(at + GAP * STRETCH / size_of::<T>()));
        macro_rules! take {
            ($len:expr) => {
                for i in 0..count {
                    let x = product!(K, factor => {
                        let rest = &tiles[factor][at..][..$len][$len.min(GAP * i * lanes)..];
                        match GAP {
                            1 => load_or(simd, rest, identity),
                            _ => load_even::<S, T>(simd, bytemuck::cast_slice(rest)),
                        }
                    });
                    (acc[i], nan) = (F::many::<S>(acc[i], x), nan | x.simd_ne(x));
                }
            };
        }
        while at + block <= end {
            for tile in tiles {
                (0..2 * GAP)
                    .for_each(|line| read_stream::<S, T>(tile, at + line * LINE / size_of::<T>()));
            }
            take!(block);
            at += block;
        }
        if at < end {
            take!(end - at);
            at = end;
        }
        for i in 0..count {
            total[i] = F::many::<S>(total[i], acc[i]);
        }
    }
    if F::SELECTS && nan.any_true() {
        return tiles[0].iter().copied().find(|x| x.is_nan()).unwrap_or(F::IDENTITY);
    }
    fold_registers::<S, T, F>(total, count)
}

/// Folds the first `count` registers to one element, by halves.
#[inline(always)]
pub(crate) fn fold_registers<S: Simd, T: Element, F: Fold<T>>(
    mut acc: [T::Register<S>; 8],
    mut count: usize,
) -> T {
    while count > 1 {
        count /= 2;
        for i in 0..count {
            acc[i] = F::many::<S>(acc[i], acc[i + count]);
        }
    }
    let (last, mut count) = (acc[0].as_mut_slice(), T::Register::<S>::LEN);
    while count > 1 {
        count /= 2;
        for i in 0..count {
            last[i] = F::one(last[i], last[i + count]);
        }
    }
    last[0]
}
