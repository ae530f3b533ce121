//! Square roots of covariance matrices that may be singular.
//!
//! Every tolerance applies to the matrix scaled to a unit diagonal, so units do not matter.

use super::Matrix;
use crate::element::Float;

/// Given in `factor` the plain Cholesky factor of `a` or NaN, leaves there a square root of `a`
/// if that is symmetric and positive semidefinite, and NaN if not.
#[inline]
pub(super) fn amend<T: Float>(n: usize, a: Matrix, factor: &mut [T]) {
    // A pivot this small is rounding error; a flaw larger than `slack` is not.
    let (noise, slack) = (4.0 * n as f64 * T::EPSILON, T::EPSILON.sqrt());
    let entry = |row, column| a.get::<T>(row, column).widen();
    let is_close = |row, column| {
        let gap = (entry(row, column) - entry(column, row)).abs();
        gap == 0.0 || gap <= slack * entry(row, row).sqrt() * entry(column, column).sqrt()
    };
    // Most are symmetric exactly, which takes no square roots to tell.
    let symmetric = below_diagonal(n, |row, column| entry(row, column) == entry(column, row))
        || below_diagonal(n, is_close);
    let regular = (0..n).all(|i| factor[i * n + i].widen().powi(2) > noise * entry(i, i));
    if !(symmetric && (regular || pivoted(n, a, noise, slack.max(2.0 * noise), factor))) {
        factor.fill(T::narrow(f64::NAN));
    }
}

#[inline(always)]
fn below_diagonal(n: usize, holds: impl Fn(usize, usize) -> bool) -> bool {
    (1..n).all(|row| (0..row).all(|column| holds(row, column)))
}

/// Cholesky with diagonal pivoting, stopped at the numerical rank. Tells whether what then
/// remains of the matrix is negligible.
#[cold]
fn pivoted<T: Float>(n: usize, a: Matrix, noise: f64, slack: f64, factor: &mut [T]) -> bool {
    let entry = |row, column| a.get::<T>(row, column).widen();
    let scales: Vec<f64> = (0..n).map(|i| entry(i, i).sqrt()).collect();
    let scaled = |row: usize, column: usize| match entry(row.max(column), row.min(column)) {
        0.0 => 0.0,
        value => value / scales[row] / scales[column],
    };
    crate::halt::require_room(n * n * size_of::<f64>());
    let mut rest: Vec<f64> = (0..n * n).map(|i| scaled(i / n, i % n)).collect();
    factor.fill(T::ZERO);
    for rank in 0..n {
        crate::Stop::checkpoint();
        let variance = |i: usize| rest[i * n + i];
        let pivot = (0..n).fold(0, |best, i| if variance(i) > variance(best) { i } else { best });
        if variance(pivot) <= noise {
            break;
        }
        let root = variance(pivot).sqrt();
        let column: Vec<f64> = rest[pivot * n..][..n].iter().map(|x| x / root).collect();
        for (row, rest) in rest.chunks_exact_mut(n).enumerate() {
            factor[row * n + rank] = T::narrow(column[row] * scales[row]);
            rest.iter_mut().zip(&column).for_each(|(rest, x)| *rest -= column[row] * x);
        }
    }
    rest.iter().all(|x| x.abs() <= slack)
}
