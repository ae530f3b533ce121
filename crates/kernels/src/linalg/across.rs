//! Small matrices side by side: a register holds one element of as many matrices as it has lanes.

use fearless_simd::prelude::*;

use super::Matrix;
use crate::element::{Float, step};
use crate::simd::{as_if_changed, load, store};

/// One element of each matrix of a group.
pub(super) type Lanes<S, T> = <T as Float>::Floats<S>;

/// The most lanes that any register has.
pub(super) const MAX_LANES: usize = 16;

/// `value` in every lane.
#[inline(always)]
pub(super) fn splat<S: Simd, T: Float>(simd: S, value: f64) -> Lanes<S, T> {
    SimdBase::splat(simd, T::narrow(value))
}

/// How many matrices of this many elements make one task. They fill whole registers.
pub(super) fn matrices_per_task(elements: usize) -> usize {
    ((1 << 14) / elements.max(1)).max(1).next_multiple_of(MAX_LANES)
}

/// Transposes the square that the first registers of `block` form.
#[inline(always)]
fn transpose<S: Simd, T: Float>(block: &mut [Lanes<S, T>; MAX_LANES]) {
    let half = Lanes::<S, T>::LEN / 2;
    for _ in 0..Lanes::<S, T>::LEN.ilog2() {
        let old = *block;
        for i in 0..half {
            (block[2 * i], block[2 * i + 1]) = old[i].interleave(old[i + half]);
        }
    }
}

/// Fills `to` with the elements, in C order, of the first `count` matrices, which have `columns`
/// columns. Spare lanes repeat the last matrix. `spare` is scratch.
#[inline(never)]
pub(super) fn gather<S: Simd, T: Float>(
    simd: S,
    matrices: Matrix,
    [count, columns]: [usize; 2],
    to: &mut [Lanes<S, T>],
    spare: &mut Vec<Lanes<S, T>>,
) {
    let (elements, rows, lanes) =
        (matrices.elements::<T>(), to.len() / columns, Lanes::<S, T>::LEN);
    let Matrix { offset, batch_stride, row_stride, column_stride, .. } = matrices;
    let reach = [(rows, row_stride), (columns, column_stride)].map(|(n, by)| (n as isize - 1) * by);
    let span = reach[0].unsigned_abs() + reach[1].unsigned_abs() + 1;
    let before = (reach[0].min(0) + reach[1].min(0)).unsigned_abs();
    let is_packed = span == to.len() && reach[1] == columns as isize - 1 && before == 0;
    macro_rules! fill {
        ($first:expr, $at:ident => $value:expr) => {
            for (row, to) in to.chunks_exact_mut(columns).enumerate() {
                for (column, to) in to.iter_mut().enumerate() {
                    let $at = step(step($first, row, row_stride), column, column_stride);
                    *to = $value;
                }
            }
        };
    }
    simd.vectorize(
        #[inline(always)]
        || {
            if count == 1 || batch_stride == 0 {
                fill!(offset, at => SimdBase::splat(simd, elements[at]));
            } else if batch_stride == 1 && count == lanes {
                fill!(offset, at => load(simd, &elements[at..]));
            } else if span <= 2 * to.len() + lanes {
                // All that lies between a matrix's corners is transposed, and then picked from.
                let zero = splat::<S, T>(simd, 0.0);
                if !is_packed {
                    spare.resize(span, zero);
                }
                let whole = if is_packed { &mut *to } else { &mut spare[..] };
                for (part, whole) in whole.chunks_mut(lanes).enumerate() {
                    let mut block = [zero; MAX_LANES];
                    for (lane, register) in block[..lanes].iter_mut().enumerate() {
                        let first = step(offset - before, lane.min(count - 1), batch_stride);
                        *register = load(simd, &elements[first + part * lanes..]);
                    }
                    transpose::<S, T>(&mut block);
                    for (at, register) in block[..lanes].iter().enumerate() {
                        if let Some(to) = whole.get_mut(at) {
                            *to = *register;
                        }
                    }
                }
                if !is_packed {
                    fill!(before, at => spare[at]);
                }
            } else {
                fill!(offset, at => {
                    let mut register = splat::<S, T>(simd, 0.0);
                    for lane in 0..lanes {
                        register[lane] = elements[step(at, lane.min(count - 1), batch_stride)];
                    }
                    register
                });
            }
        },
    )
}

/// Writes the matrices in the first `count` lanes of `from`, end to end, at the start of `out`.
/// What follows them in `out` may be overwritten.
#[inline(never)]
pub(super) fn scatter<S: Simd, T: Float>(
    simd: S,
    from: &[Lanes<S, T>],
    count: usize,
    out: &mut [T],
) {
    let (lanes, size) = (Lanes::<S, T>::LEN, from.len());
    simd.vectorize(
        #[inline(always)]
        || {
            if count == 1 {
                return out.iter_mut().zip(from).for_each(|(out, from)| *out = from[0]);
            }
            // The last part goes first, so that what it spills is overwritten in turn.
            for part in (0..size.div_ceil(lanes)).rev() {
                let mut block = [from[0]; MAX_LANES];
                for (at, register) in block[..lanes].iter_mut().enumerate() {
                    *register = from[(part * lanes + at).min(size - 1)];
                }
                transpose::<S, T>(&mut block);
                for (lane, register) in block[..lanes].iter().enumerate() {
                    if lane < count {
                        store(*register, &mut out[lane * size + part * lanes..]);
                    }
                }
            }
        },
    )
}

/// In each lane, swaps row `row` of `matrix` with the row, no earlier, that `partner` names.
#[inline(always)]
pub(super) fn swap_rows<S: Simd, T: Float>(
    matrix: &mut [Lanes<S, T>],
    columns: usize,
    row: usize,
    partner: Lanes<S, T>,
) {
    let (own, mut later) = matrix[row * columns..].split_at_mut(columns);
    let mut number = splat::<S, T>(partner.token(), row as f64);
    while let Some((other, rest)) = later.split_at_mut_checked(columns) {
        number += T::ONE;
        let is_chosen = partner.simd_eq(number);
        for (own, other) in own.iter_mut().zip(other) {
            let [a, b] = as_if_changed([*own, *other]);
            (*own, *other) = (is_chosen.select(b, a), is_chosen.select(a, b));
        }
        later = rest;
    }
}
