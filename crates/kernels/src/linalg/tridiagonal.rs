//! The reduction of a large symmetric matrix to a tridiagonal one with the same eigenvalues.
//!
//! A reflection `I - τ v vᵀ` on both sides takes `v wᵀ + w vᵀ` from the matrix. Those of a panel of
//! columns are gathered and taken at once, so that each step only reads the matrix.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, ColMut, ColRef, MatMut, MatRef, Par};
use fearless_simd::prelude::*;

use crate::Level;
use crate::halt::zeroed;
use crate::level::dispatch;
use crate::simd::{load, store};

/// The columns in a panel.
const PANEL: usize = 24;
/// The columns that a product with a vector reads side by side.
const STREAMS: usize = 4;
/// A column this short counts as zero, in a matrix that is scaled to about 1.
const NEGLIGIBLE: f64 = f64::MIN_POSITIVE / f64::EPSILON;

/// Reduces the lower triangle of `a`, of order `n` and in column-major order. Gives the entry before
/// the diagonal and the one on it, for each row.
pub(super) fn reduce(level: Level, n: usize, a: &mut [f64]) -> Vec<[f64; 2]> {
    let mut band = vec![[0.0; 2]; n];
    // The columns are `v` and `w` of each reflection in turn, and in `swapped`, `w` and `v`.
    let (mut pairs, mut swapped) = (zeroed::<f64>(2 * PANEL * n), zeroed::<f64>(2 * PANEL * n));
    let mut weights = [0.0; 2 * PANEL];
    for first in (0..n).step_by(PANEL) {
        let end = n.min(first + PANEL);
        for at in first..end {
            let count = 2 * (at - first);
            let (earlier, own) = pairs.split_at_mut(count * n);
            let [left, right] = [&*earlier, &swapped[..count * n]]
                .map(|columns| MatRef::from_column_major_slice(columns, n, count));
            let column = &mut a[at * n..][at..n];
            subtract_product(column, left.get(at.., ..), right.row(at).transpose());
            band[at][1] = column[0];
            if at + 1 == n {
                break;
            }
            let (v, w) = own[..2 * n].split_at_mut(n);
            let (v, w) = (&mut v[at + 1..], &mut w[at + 1..]);
            let tau;
            (band[at + 1][0], tau) = reflect(&column[1..], v);
            dispatch!(level, simd => symmetric_product(simd, &a[(at + 1) * (n + 1)..], n, v, w));
            let (along, weights) = (ColRef::from_slice(v), &mut weights[..count]);
            let rows = right.get(at + 1.., ..).transpose();
            matmul(ColMut::from_slice_mut(weights), Accum::Replace, rows, along, 1.0, Par::Seq);
            subtract_product(w, left.get(at + 1.., ..), ColRef::from_slice(weights));
            let shift = 0.5 * tau * tau * (ColRef::from_slice(w).transpose() * along);
            w.iter_mut().zip(&*v).for_each(|(w, v)| *w = tau * *w - shift * v);
            swapped[count * n..][at + 1..n].copy_from_slice(w);
            swapped[(count + 1) * n..][at + 1..n].copy_from_slice(v);
        }
        let [left, right] = [&pairs, &swapped]
            .map(|columns| MatRef::from_column_major_slice(columns, n, 2 * PANEL).get(end.., ..));
        triangular::matmul(
            MatMut::from_column_major_slice_mut(a, n, n).get_mut(end.., end..),
            BlockStructure::TriangularLower,
            Accum::Add,
            left,
            BlockStructure::Rectangular,
            right.transpose(),
            BlockStructure::Rectangular,
            -1.0,
            Par::Seq,
        );
    }
    band
}

fn subtract_product(target: &mut [f64], matrix: MatRef<f64>, vector: ColRef<f64>) {
    matmul(ColMut::from_slice_mut(target), Accum::Add, matrix, vector, -1.0, Par::Seq);
}

/// Writes the `v` of the reflection that clears all but the first element of `x`. Gives what that
/// element becomes, and `τ`.
fn reflect(x: &[f64], v: &mut [f64]) -> (f64, f64) {
    let rest = ColRef::from_slice(&x[1..]).norm_l2();
    if rest < NEGLIGIBLE {
        v.fill(0.0);
        return (x[0], 0.0);
    }
    let head = -x[0].hypot(rest).copysign(x[0]);
    let scale = (x[0] - head).recip();
    v.iter_mut().zip(x).for_each(|(v, x)| *v = x * scale);
    v[0] = 1.0;
    (head, (head - x[0]) / head)
}

/// Writes the product with `x` of the symmetric matrix whose lower triangle starts `a`, with its
/// columns `pitch` apart. Each element is read once, for both of its places.
#[inline(always)]
fn symmetric_product<S: Simd>(simd: S, a: &[f64], pitch: usize, x: &[f64], y: &mut [f64]) {
    let (n, lanes) = (x.len(), S::f64s::LEN);
    y.fill(0.0);
    let groups = n.div_ceil(STREAMS);
    for group in 0..groups {
        // Every other step goes backwards, and so starts with what the cache still holds.
        let first = STREAMS * if n % 2 == 0 { group } else { groups - 1 - group };
        let below = n.min(first + STREAMS);
        for j in first..below {
            y[j] += a[j * pitch + j] * x[j];
            for i in j + 1..below {
                y[i] += a[j * pitch + i] * x[j];
                y[j] += a[j * pitch + i] * x[i];
            }
        }
        if below == n {
            continue;
        }
        let (mut columns, zero) = ([a; STREAMS], S::f64s::splat(simd, 0.0));
        let (mut weights, mut dots) = ([zero; STREAMS], [zero; STREAMS]);
        for j in 0..STREAMS {
            columns[j] = &a[(first + j) * pitch + below..][..n - below];
            weights[j] = S::f64s::splat(simd, x[first + j]);
        }
        let (x, (own, y)) = (&x[below..], y[..n].split_at_mut(below));
        macro_rules! take {
            ($rows:expr) => {{
                let (across, mut sum): (S::f64s, S::f64s) =
                    (load(simd, &x[$rows]), load(simd, &y[$rows]));
                for j in 0..STREAMS {
                    let entries: S::f64s = load(simd, &columns[j][$rows]);
                    (sum, dots[j]) =
                        (entries.mul_add(weights[j], sum), entries.mul_add(across, dots[j]));
                }
                store(sum, &mut y[$rows]);
            }};
        }
        for at in 0..x.len() / lanes {
            take!(at * lanes..(at + 1) * lanes);
        }
        take!(x.len() - x.len() % lanes..);
        for j in 0..STREAMS {
            own[first + j] += dots[j].reduce_sum();
        }
    }
}
