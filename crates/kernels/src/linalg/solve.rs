//! Linear systems whose matrices are triangular or already factored.

use dimwise_scalar::DType;
use faer::traits::RealField;
use faer::{MatMut, MatRef};
use fearless_simd::prelude::*;

use super::across::{Lanes, MAX_LANES, gather, matrices_per_task, scatter, splat, swap_rows};
use super::{Matrix, large};
use crate::Level;
use crate::element::{Float, cast_mut, typed};
use crate::level::dispatch;
use crate::parallel::for_chunks;
use crate::simd::store;

/// Up to this order, systems are solved in registers.
const SMALL: usize = 32;
/// The right-hand sides of a large system that make one task.
const WIDE: usize = 512;

/// What the left operand of [`solve`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factors {
    /// A triangular matrix. The other triangle is not read.
    Triangle {
        /// Whether it is the lower triangle.
        lower: bool,
        /// Whether the diagonal counts as ones, and is not read.
        unit: bool,
    },
    /// What [`lu`](super::lu) writes.
    Lu {
        /// Whether the system's matrix is the transpose of the one that was factored.
        transposed: bool,
    },
}

/// One pass over the right-hand sides.
#[derive(Clone, Copy)]
enum Pass {
    Swap { backwards: bool },
    Substitute { lower: bool, unit: bool, transposed: bool },
}

impl Factors {
    fn passes(self) -> impl Iterator<Item = Pass> + Clone {
        let substitute =
            |lower, unit, transposed| Some(Pass::Substitute { lower, unit, transposed });
        let swap = |backwards| Some(Pass::Swap { backwards });
        let passes = match self {
            Factors::Triangle { lower, unit } => [substitute(lower, unit, false), None, None],
            Factors::Lu { transposed: false } => {
                [swap(false), substitute(true, true, false), substitute(false, false, false)]
            }
            Factors::Lu { transposed: true } => {
                [substitute(true, false, true), substitute(false, true, true), swap(true)]
            }
        };
        passes.into_iter().flatten()
    }

    fn rows(self, n: usize) -> usize {
        n + usize::from(matches!(self, Factors::Lu { .. }))
    }
}

/// Writes, in C order, the solutions of `batch` systems of order `n` with `k` right-hand sides each.
///
/// A zero or an infinity on a diagonal gives infinities or NaN.
/// The result does not depend on `parallel`.
pub fn solve(
    level: Level,
    dtype: DType,
    factors: Factors,
    [batch, n, k]: [usize; 3],
    [a, b]: [Matrix; 2],
    out: &mut [u8],
    parallel: bool,
) {
    let size = n * k * dtype.bytes();
    assert_eq!(out.len(), batch * size, "the output is not of the solutions' size");
    if out.is_empty() {
        return;
    }
    let systems = match n {
        ..=SMALL if k < WIDE => matrices_per_task(n * k),
        _ if a.batch_stride == 0 => WIDE.div_ceil(k),
        _ => 1,
    };
    for_chunks(out, systems * size, parallel, &|chunk, out| {
        let [a, b] = [a, b].map(|matrix| matrix.starting_at(chunk * systems, 0, 0));
        let stack = Stack { factors, batch: out.len() / size, n, k, a, b };
        typed!(float dtype, T => if n <= SMALL {
            dispatch!(level, simd => stack.solve_small::<_, T>(simd, cast_mut(out)));
        } else {
            stack.solve_large::<T>(level, cast_mut(out), parallel);
        });
    });
}

/// The systems of one task.
struct Stack<'a> {
    factors: Factors,
    batch: usize,
    n: usize,
    k: usize,
    a: Matrix<'a>,
    b: Matrix<'a>,
}

impl Stack<'_> {
    /// Lanes hold different systems, or else different right-hand sides of one.
    #[inline(always)]
    fn solve_small<S: Simd, T: Float>(&self, simd: S, out: &mut [T]) {
        let &Stack { batch, n, k, a, b, .. } = self;
        let (lanes, zero) = (Lanes::<S, T>::LEN, splat::<S, T>(simd, 0.0));
        let by_columns =
            k >= 2 * MAX_LANES || batch * k.div_ceil(lanes) < k * batch.div_ceil(lanes);
        let (together, width) = if by_columns { (1, 1) } else { (lanes, k) };
        let (mut registers, mut spare) =
            (vec![zero; self.factors.rows(n) * n + n * width], Vec::new());
        let (x, left) = registers.split_at_mut(n * width);
        for first in (0..batch).step_by(together) {
            let count = together.min(batch - first);
            if first == 0 || a.batch_stride != 0 {
                gather::<S, T>(simd, a.starting_at(first, 0, 0), [count, n], left, &mut spare);
            }
            let out = &mut out[first * n * k..];
            for column in (0..k).step_by(if by_columns { lanes } else { k }) {
                let mut sides = b.starting_at(first, 0, column);
                let count = if by_columns { lanes.min(k - column) } else { count };
                if by_columns {
                    sides.batch_stride = b.column_stride;
                }
                gather::<S, T>(simd, sides, [count, width], x, &mut spare);
                self.substitute::<S, T>(left, x, width);
                if by_columns {
                    for (row, x) in x.iter().enumerate() {
                        store(*x, &mut out[row * k + column..(row + 1) * k]);
                    }
                } else {
                    scatter::<S, T>(simd, x, count, out);
                }
            }
        }
    }

    /// Turns `x`, which has `width` columns, from the right-hand sides into the solutions.
    #[inline(always)]
    fn substitute<S: Simd, T: Float>(
        &self,
        a: &[Lanes<S, T>],
        x: &mut [Lanes<S, T>],
        width: usize,
    ) {
        let n = self.n;
        for pass in self.factors.passes() {
            match pass {
                Pass::Swap { backwards } => {
                    for turn in 0..n {
                        let j = if backwards { n - 1 - turn } else { turn };
                        swap_rows::<S, T>(x, width, j, a[n * n + j]);
                    }
                }
                Pass::Substitute { lower, unit, transposed } => {
                    let (down, across) = if transposed { (1, n) } else { (n, 1) };
                    for turn in 0..n {
                        let j = if lower { turn } else { n - 1 - turn };
                        let rest = if lower { j + 1..n } else { 0..j };
                        // An infinite pivot becomes NaN, or it would pass for a solution of 0.
                        let pivot = a[j * n + j] + a[j * n + j] * T::ZERO;
                        for column in 0..width {
                            let mut known = x[j * width + column];
                            if !unit {
                                known /= pivot;
                                x[j * width + column] = known;
                            }
                            for i in rest.clone() {
                                x[i * width + column] -= a[i * down + j * across] * known;
                            }
                        }
                    }
                }
            }
        }
    }

    /// Solves one system, or several that share their matrix as one wide system.
    fn solve_large<T: Float + RealField>(&self, level: Level, out: &mut [T], parallel: bool) {
        let &Stack { batch, n, k, b, .. } = self;
        let a = large::view::<T>(self.a, self.factors.rows(n), n);
        let is_unit = matches!(self.factors, Factors::Triangle { unit: true, .. });
        if !is_unit && !(0..n).all(|j| a[(j, j)].widen().is_finite()) {
            out.fill(T::narrow(f64::NAN));
        } else if k == 1 {
            b.pack_into(level, [batch, n, 1], out);
            self.solve_wide(a, MatMut::from_column_major_slice_mut(out, n, batch), parallel);
        } else if batch == 1 {
            b.pack_into(level, [1, n, k], out);
            self.solve_wide(a, MatMut::from_row_major_slice_mut(out, n, k), parallel);
        } else {
            let mut wide = crate::halt::zeroed::<T>(out.len());
            b.transposed().pack_into(level, [batch, k, n], &mut wide);
            self.solve_wide(
                a,
                MatMut::from_column_major_slice_mut(&mut wide, n, batch * k),
                parallel,
            );
            let solutions =
                Matrix { batch_stride: (n * k) as isize, ..Matrix::from_rows(&wide, n) };
            solutions.transposed().pack_into(level, [batch, n, k], out);
        }
    }

    fn solve_wide<T: Float + RealField>(&self, a: MatRef<T>, mut x: MatMut<T>, parallel: bool) {
        let n = self.n;
        if x.ncols() >= 2 * WIDE {
            let middle = (x.ncols() / 2).next_multiple_of(64);
            let (left, right) = x.split_at_col_mut(middle);
            let half = |x| self.solve_wide(a, x, parallel);
            if parallel {
                rayon::join(|| half(left), || half(right));
            } else {
                [left, right].into_iter().for_each(half);
            }
            return;
        }
        for pass in self.factors.passes() {
            crate::Stop::checkpoint();
            match pass {
                Pass::Swap { backwards } => {
                    let steps = (0..n).map(|turn| if backwards { n - 1 - turn } else { turn });
                    large::swap_rows(x.as_mut(), steps.map(|j| (j, a[(n, j)].widen() as usize)));
                }
                Pass::Substitute { lower, unit, transposed } => {
                    let square = a.subrows(0, n);
                    let triangle = if transposed { square.transpose() } else { square };
                    large::substitute(triangle, lower, unit, x.as_mut());
                }
            }
        }
    }
}
