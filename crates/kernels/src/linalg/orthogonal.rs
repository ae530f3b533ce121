//! Orthogonal decompositions of small matrices, side by side in registers.
//!
//! QR is by Householder reflections, and eigenvalues are by Jacobi rotations. Singular values take
//! one and then the other. No lane's result depends on its neighbours.

use fearless_simd::prelude::*;

use super::Matrix;
use super::across::{Lanes, gather, scatter, splat, swap_rows};
use super::decompose::{Decomposition, Layout};
use crate::simd::as_if_changed;

type Register<S> = Lanes<S, f64>;

/// In a matrix scaled to about 1, a square below this counts as zero, well before it underflows.
const NEGLIGIBLE: f64 = 1e-280;
/// Rotations converge quadratically, in about ten sweeps.
const MAX_SWEEPS: usize = 100;

/// Decomposes the matrices that `out` has room for.
#[inline(always)]
pub(super) fn decompose_across<S: Simd>(simd: S, layout: Layout, a: Matrix, out: &mut [f64]) {
    let Layout { kind, rows, columns, width, .. } = layout;
    let is_flipped = kind == Decomposition::Singular && rows < columns;
    let (a, m, n) = if is_flipped { (a.transposed(), columns, rows) } else { (a, rows, columns) };
    let (lanes, size, k) = (Register::<S>::LEN, layout.size(), m.min(n));
    let (zero, batch) = (splat::<S, f64>(simd, 0.0), out.len() / size);
    let basis = if layout.has_vectors() { k * k } else { 0 };
    let (mut registers, mut spare) = (vec![zero; size + m * n + k + k * k + 2 * basis], Vec::new());
    let (packed, rest) = registers.split_at_mut(size);
    let (matrix, rest) = rest.split_at_mut(m * n);
    let (weights, rest) = rest.split_at_mut(k);
    let (square, rest) = rest.split_at_mut(k * k);
    let (left, right) = rest.split_at_mut(basis);
    for first in (0..batch).step_by(lanes) {
        let count = lanes.min(batch - first);
        gather::<S, f64>(simd, a.starting_at(first, 0, 0), [count, n], matrix, &mut spare);
        if kind == Decomposition::Eigen {
            for row in 0..n {
                for column in 0..row {
                    matrix[column * n + row] = matrix[row * n + column];
                }
            }
        }
        let (scale, is_finite) = normalise(simd, matrix);
        packed.fill(zero);
        if kind != Decomposition::Eigen {
            triangularise(simd, matrix, n, weights);
        }
        match kind {
            Decomposition::Qr => {
                let (r, q) = packed.split_at_mut(n * width);
                for row in 0..k {
                    for column in row..n {
                        r[column * width + row] = matrix[row * n + column] * scale;
                    }
                }
                set_diagonal(simd, q, width);
                reflect_back(matrix, n, weights, q, width);
            }
            Decomposition::Eigen => {
                let (values, vectors) = packed.split_at_mut(n);
                diagonalise::<S, true>(simd, n, matrix, &mut [], right);
                for (j, value) in values.iter_mut().enumerate() {
                    *value = matrix[j * n + j] * scale;
                }
                sort(simd, values, 1.0, [right, &mut []]);
                transpose_into(right, n, vectors, n);
            }
            Decomposition::Singular => {
                square.fill(zero);
                for row in 0..k {
                    square[row * k..][row..k].copy_from_slice(&matrix[row * k..][row..k]);
                }
                diagonalise::<S, false>(simd, k, square, left, right);
                let (values, vectors) = packed.split_at_mut(width);
                for j in 0..k {
                    let value = square[j * k + j];
                    values[j] = value.abs() * scale;
                    for entry in left.iter_mut().skip(j * k).take(k) {
                        let held = as_if_changed(*entry);
                        *entry = value.simd_lt(0.0).select(-held, held);
                    }
                }
                sort(simd, &mut values[..k], -1.0, [left, right]);
                if layout.has_vectors() {
                    let (u, v) = vectors.split_at_mut(rows * width);
                    let (long, short) = if is_flipped { (v, u) } else { (u, v) };
                    set_diagonal(simd, long, width);
                    transpose_into(left, k, long, width);
                    reflect_back(matrix, n, weights, long, width);
                    transpose_into(right, k, short, width);
                }
            }
        }
        if !is_finite.all_true() {
            for entry in packed.iter_mut() {
                *entry = is_finite.select(as_if_changed(*entry), splat::<S, f64>(simd, f64::NAN));
            }
        }
        scatter::<S, f64>(simd, packed, count, &mut out[first * size..]);
    }
}

/// Divides each matrix by a power of two near its largest element, or clears it if it is not
/// finite. Gives that power, and which are finite.
#[inline(always)]
fn normalise<S: Simd>(simd: S, matrix: &mut [Register<S>]) -> (Register<S>, S::mask64s) {
    let zero = splat::<S, f64>(simd, 0.0);
    let (mut greatest, mut poison) = (splat::<S, f64>(simd, f64::MIN_POSITIVE), zero);
    for entry in matrix.iter() {
        (greatest, poison) = (greatest.max(entry.abs()), poison + *entry * zero);
    }
    let exponent = splat::<S, f64>(simd, f64::INFINITY).to_bits();
    let scale: Register<S> = SimdFloat::from_bits(greatest.to_bits() & exponent);
    let (inverse, is_finite) = (splat::<S, f64>(simd, 1.0) / scale, poison.simd_eq(zero));
    for entry in matrix {
        *entry = is_finite.select(*entry * inverse, zero);
    }
    (scale, is_finite)
}

#[inline(always)]
fn set_diagonal<S: Simd>(simd: S, matrix: &mut [Register<S>], columns: usize) {
    for entry in matrix.iter_mut().step_by(columns + 1).take(columns) {
        *entry = splat::<S, f64>(simd, 1.0);
    }
}

/// Writes the transpose of the square `from` into the top left corner of `to`.
#[inline(always)]
fn transpose_into<V: Copy>(from: &[V], n: usize, to: &mut [V], columns: usize) {
    for (row, from) in from.chunks_exact(n).enumerate() {
        for (column, entry) in from.iter().enumerate() {
            to[column * columns + row] = *entry;
        }
    }
}

/// Leaves `R` in the upper triangle. Reflection `j` is `I - weights[j] v vᵀ`, where `v` has a 1
/// in place `j` and then what is left below the diagonal. Signs are those of LAPACK.
#[inline(always)]
fn triangularise<S: Simd>(simd: S, a: &mut [Register<S>], n: usize, weights: &mut [Register<S>]) {
    let (m, zero) = (a.len() / n, splat::<S, f64>(simd, 0.0));
    for (j, weight) in weights.iter_mut().enumerate() {
        let (head, mut tail) = (a[j * n + j], zero);
        for i in j + 1..m {
            tail = a[i * n + j].mul_add(a[i * n + j], tail);
        }
        let reflects = tail.simd_gt(NEGLIGIBLE);
        let image = -head.mul_add(head, tail).sqrt().copysign(head);
        *weight = reflects.select((image - head) / image, zero);
        let shrink = reflects.select(splat::<S, f64>(simd, 1.0) / (head - image), zero);
        a[j * n + j] = reflects.select(image, head);
        for i in j + 1..m {
            a[i * n + j] *= shrink;
        }
        for column in j + 1..n {
            let mut along = a[j * n + column];
            for i in j + 1..m {
                along = a[i * n + j].mul_add(a[i * n + column], along);
            }
            along *= -*weight;
            a[j * n + column] += along;
            for i in j + 1..m {
                a[i * n + column] = a[i * n + j].mul_add(along, a[i * n + column]);
            }
        }
    }
}

/// Multiplies `x`, unless it is empty, by the `Q` that [`triangularise`] left in `a`.
#[inline(always)]
fn reflect_back<S: Simd, V: SimdFloat<S>>(
    a: &[V],
    n: usize,
    weights: &[V],
    x: &mut [V],
    width: usize,
) {
    if x.is_empty() {
        return;
    }
    let m = a.len() / n;
    for (j, weight) in weights.iter().enumerate().rev() {
        for column in 0..width {
            let mut along = x[j * width + column];
            for i in j + 1..m {
                along = a[i * n + j].mul_add(x[i * width + column], along);
            }
            along *= -*weight;
            x[j * width + column] += along;
            for i in j + 1..m {
                x[i * width + column] = a[i * n + j].mul_add(along, x[i * width + column]);
            }
        }
    }
}

/// A plane rotation, by its cosine and sine.
#[derive(Clone, Copy)]
struct Rotation<S: Simd>(Register<S>, Register<S>);

impl<S: Simd> Rotation<S> {
    #[inline(always)]
    fn turn(self, x: Register<S>, y: Register<S>) -> (Register<S>, Register<S>) {
        (self.0.mul_sub(x, self.1 * y), self.0.mul_add(y, self.1 * x))
    }

    /// Turns row `p` of `matrix`, unless that is empty, with the later row `q`.
    #[inline(always)]
    fn turn_rows(self, matrix: &mut [Register<S>], n: usize, [p, q]: [usize; 2]) {
        if let Some((before, after)) = matrix.split_at_mut_checked(q * n) {
            for (x, y) in before[p * n..][..n].iter_mut().zip(after) {
                (*x, *y) = self.turn(*x, *y);
            }
        }
    }
}

/// Rotates `a` until it is diagonal. The old `a` is then `leftᵀ a right`, if those are not empty.
#[inline(always)]
fn diagonalise<S: Simd, const SYMMETRIC: bool>(
    simd: S,
    n: usize,
    a: &mut [Register<S>],
    left: &mut [Register<S>],
    right: &mut [Register<S>],
) {
    let (zero, one) = (splat::<S, f64>(simd, 0.0), splat::<S, f64>(simd, 1.0));
    for basis in [&mut *left, &mut *right] {
        basis.fill(zero);
        set_diagonal(simd, basis, n);
    }
    for _ in 0..MAX_SWEEPS {
        let mut is_done = true;
        for p in 0..n {
            for q in p + 1..n {
                let (pp, pq, qp, qq) = (a[p * n + p], a[p * n + q], a[q * n + p], a[q * n + q]);
                let noise = (pp * qq).abs() * (f64::EPSILON * f64::EPSILON / 4.0) + NEGLIGIBLE;
                let turns = (pq * pq + qp * qp).simd_gt(noise);
                if !turns.any_true() {
                    continue;
                }
                is_done = false;
                // One rotation of the rows makes the 2 by 2 block symmetric.
                let mut balance = Rotation::<S>(one, zero);
                let (mut first, mut coupling, mut last) = (pp, pq, qq);
                if !SYMMETRIC {
                    let (trace, skew) = (pp + qq, pq - qp);
                    let square = trace * trace + skew * skew;
                    let (inverse, counts) =
                        (one / square.sqrt(), turns & square.simd_gt(NEGLIGIBLE));
                    balance = Rotation(
                        counts.select(trace * inverse, one),
                        counts.select(skew * inverse, zero),
                    );
                    (first, (coupling, last)) = (balance.turn(pp, qp).0, balance.turn(pq, qq));
                }
                let gap = (last - first) * 0.5;
                let square = gap * gap + coupling * coupling;
                let tangent = coupling / (gap + square.sqrt().copysign(gap));
                let tangent = (turns & square.simd_gt(NEGLIGIBLE / 4.0)).select(tangent, zero);
                let cosine = one / tangent.mul_add(tangent, one).sqrt();
                let across = Rotation::<S>(cosine, tangent * cosine);
                let (cosine, sine) = balance.turn(across.0, across.1);
                let down = if SYMMETRIC { across } else { Rotation(cosine, sine) };

                down.turn_rows(a, n, [p, q]);
                for i in 0..n {
                    (a[i * n + p], a[i * n + q]) = match SYMMETRIC {
                        true => (a[p * n + i], a[q * n + i]),
                        false => across.turn(a[i * n + p], a[i * n + q]),
                    };
                }
                (a[p * n + p], a[q * n + q]) =
                    (first - tangent * coupling, last + tangent * coupling);
                (a[p * n + q], a[q * n + p]) = (turns.select(zero, pq), turns.select(zero, qp));
                down.turn_rows(left, n, [p, q]);
                across.turn_rows(right, n, [p, q]);
            }
        }
        if is_done {
            break;
        }
    }
}

/// Orders `values` so that they ascend when multiplied by `sign`, and the rows of `bases` with them.
#[inline(always)]
fn sort<S: Simd>(simd: S, values: &mut [Register<S>], sign: f64, bases: [&mut [Register<S>]; 2]) {
    let (n, [left, right]) = (values.len(), bases);
    for j in 0..n - 1 {
        let (mut least, mut partner) = (values[j] * sign, splat::<S, f64>(simd, j as f64));
        for (i, value) in values.iter().enumerate().skip(j + 1) {
            let wins = (*value * sign).simd_lt(least);
            least = wins.select(*value * sign, least);
            partner = wins.select(splat::<S, f64>(simd, i as f64), partner);
        }
        for (rows, columns) in [(&mut *values, 1), (&mut *left, n), (&mut *right, n)] {
            if !rows.is_empty() {
                swap_rows::<S, f64>(rows, columns, j, partner);
            }
        }
    }
}
