//! Reductions of tiles, along them and across them.

use dimwise_scalar::{DType, Reduction};
use fearless_simd::prelude::*;

use crate::Level;
use crate::element::{Element, cast, cast_mut, typed};
use crate::level::dispatch;
use crate::simd::{LINE, load_or};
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
            fold_rows: windows::fold_rows::<T, F>,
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
    dispatch!(level, _ => for (acc, &x) in acc.iter_mut().zip(tile) {
        *acc = F::one(*acc, x);
    });
}

/// Reduces `tile` to one element.
#[inline(never)]
pub(crate) fn fold<T: Element, F: Fold<T>>(level: Level, tile: &[T]) -> T {
    if tile.len() < 8 {
        return tile.iter().fold(F::IDENTITY, |acc, &x| F::one(acc, x));
    }
    dispatch!(level, simd => if T::FLOAT {
        fold_in_order::<_, T, F>(simd, tile)
    } else {
        // Order is nothing to integers, so the compiler vectorises this as it sees fit.
        let mut acc = F::IDENTITY;
        for &x in tile {
            acc = F::one(acc, x);
        }
        acc
    })
}

/// Keeps two cache lines of running results, whatever the registers' width, then halves them.
#[inline(always)]
fn fold_in_order<S: Simd, T: Element, F: Fold<T>>(simd: S, tile: &[T]) -> T {
    let lanes = T::Register::<S>::LEN;
    let count = 2 * LINE / size_of::<T>() / lanes;
    let identity = T::Register::<S>::splat(simd, F::IDENTITY);
    let mut acc = [identity; 8];
    let mut nan = identity.simd_ne(identity);
    let blocks = tile.chunks_exact(count * lanes);
    let tail = blocks.remainder();
    for block in blocks {
        for i in 0..count {
            let x = T::Register::<S>::from_slice(simd, &block[i * lanes..][..lanes]);
            (acc[i], nan) = (F::many::<S>(acc[i], x), nan | x.simd_ne(x));
        }
    }
    if !tail.is_empty() {
        for (i, acc) in acc[..count].iter_mut().enumerate() {
            let rest = &tail[tail.len().min(i * lanes)..];
            let x = load_or(simd, rest, identity);
            (*acc, nan) = (F::many::<S>(*acc, x), nan | x.simd_ne(x));
        }
    }
    if F::SELECTS && nan.any_true() {
        return tile.iter().copied().find(|x| x.is_nan()).unwrap_or(F::IDENTITY);
    }
    fold_registers::<S, T, F>(acc, count)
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
