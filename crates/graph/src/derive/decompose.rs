//! The derivatives of the orthogonal decompositions.
//!
//! The vectors of two equal values have no derivative. Terms for vectors that nothing uses are left
//! out, so that their NaN does not reach the rest.

use dimwise_scalar::DType;
use dimwise_shape::{Axis, Size};

use super::matrix::onto_lower;
use crate::build::{Along, Operand, concatenate, eye, where_, zeros};
use crate::ops::{Basis, Decompose, Decomposition, MatMul, Solve};
use crate::{Result, Tensor};

/// The cotangent of the operand of `node`, given that of `node` and which elements of it count.
pub(crate) fn pull(
    op: Decompose,
    node: &Tensor,
    cotangent: &Tensor,
    mask: Option<&Tensor>,
) -> Result<Tensor> {
    let a = &node.inputs()[0];
    let seeds = op.unpack(a, cotangent)?;
    let parts = match op.basis {
        Basis::None => Decompose { basis: Basis::Reduced, ..op }.parts(a)?,
        _ => op.unpack(a, node)?,
    };
    let masks = mask.map(|mask| op.unpack(a, mask)).transpose()?;
    let rank = a.length(-2)?.min(a.length(-1)?);
    let factor = |at: usize| {
        let used = masks.as_ref().map(|masks| masks[at].any(Along::keeping(-2))).transpose()?;
        let factor = Factor { vectors: parts[at].clone(), seed: seeds[at].clone(), used };
        if op.basis == Basis::Full { factor.reduced(&rank) } else { Ok(factor) }
    };
    let (head, seed, last) = (&parts[0], &seeds[0], &parts[parts.len() - 1]);
    match (op.kind, op.basis) {
        (Decomposition::Qr, Basis::None) => {
            let no_seed = zeros(last.ty().axes.clone(), a.dtype())?;
            qr(a, [last, &no_seed], [head, seed])
        }
        (Decomposition::Qr, _) => {
            let q = factor(1)?;
            let top = |x: &Tensor| {
                x.block([Size::ZERO, Size::ZERO], [(&rank).into(), x.length(-1)?.into()])
            };
            qr(a, [&q.vectors, &q.seed], [&top(head)?, &top(seed)?])
        }
        (Decomposition::Eigen, Basis::None) => {
            onto_lower(&times_transpose(&last.multiply(seed)?, last)?)
        }
        (Decomposition::Eigen, _) => {
            let v = factor(1)?;
            let mixing = v.mixing(&head.subtract(head.matrix_transpose()?)?)?.multiply(0.5)?;
            let left = (MatMul::apply(last, &mixing)? + last.multiply(seed))?;
            onto_lower(&times_transpose(&left, last)?)
        }
        (Decomposition::Singular, Basis::None) => times_transpose(&parts[1].multiply(seed)?, last),
        (Decomposition::Singular, _) => singular(&factor(1)?, [head, seed], &factor(2)?),
    }
}

fn times_transpose(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    MatMul::apply(a, &b.matrix_transpose()?)
}

fn transpose_times(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    MatMul::apply(&a.matrix_transpose()?, b)
}

/// The first `count` columns, and the rest.
fn split_columns(x: &Tensor, count: &Size) -> Result<[Tensor; 2]> {
    let [rows, columns] = x.matrix_axes()?;
    let part = |start: &Size, length: Size| {
        x.block([Size::ZERO, start.clone()], [rows.clone(), Axis::from(length)])
    };
    Ok([part(&Size::ZERO, count.clone())?, part(count, columns.size() - count)?])
}

/// An orthogonal factor, its cotangent, and a row that tells which of its columns are used.
struct Factor {
    vectors: Tensor,
    seed: Tensor,
    used: Option<Tensor>,
}

impl Factor {
    /// The first `rank` columns. The others are any basis of what those leave, and are taken to
    /// turn no more than they must to stay orthogonal to them.
    fn reduced(self, rank: &Size) -> Result<Factor> {
        let [vectors, extra] = split_columns(&self.vectors, rank)?;
        if extra.length(-1)?.is(0) {
            return Ok(self);
        }
        let [seed, extra_seed] = split_columns(&self.seed, rank)?;
        let seed = (seed - MatMul::apply(&extra, &transpose_times(&extra_seed, &vectors)?))?;
        let used = self.used.map(|used| {
            let [own, extra] = split_columns(&used, rank)?;
            own.bitwise_or(extra.any(Along::keeping(-1))?)
        });
        Ok(Factor { vectors, seed, used: used.transpose()? })
    }

    /// The cotangent for the turn of each vector towards each other, over the `gaps` between them.
    fn mixing(&self, gaps: &Tensor) -> Result<Tensor> {
        let overlap = transpose_times(&self.vectors, &self.seed)?;
        let order = gaps.length(-1)?;
        let mut counts = eye(&order, &order, 0, DType::Bool)?.invert()?;
        if let Some(used) = &self.used {
            counts = counts.bitwise_and(used.bitwise_or(used.matrix_transpose()?)?)?;
        }
        where_(counts, overlap.subtract(overlap.matrix_transpose()?)?.divide(gaps)?, 0)
    }

    /// The part of the cotangent that leaves the span of the vectors, over their `values`.
    fn leaving(&self, values: &Tensor) -> Result<Option<Tensor>> {
        let spare = self.vectors.length(-2)? - self.vectors.length(-1)?;
        if spare.is(0) {
            return Ok(None);
        }
        let within = MatMul::apply(&self.vectors, &transpose_times(&self.vectors, &self.seed)?)?;
        let has_room = Operand::from(spare).to_tensor()?.greater(0)?;
        let counts =
            self.used.as_ref().map_or(Ok(has_room.clone()), |used| used.bitwise_and(&has_room))?;
        where_(counts, self.seed.subtract(within)?.divide(values)?, 0).map(Some)
    }
}

fn singular(u: &Factor, [values, seed]: [&Tensor; 2], v: &Factor) -> Result<Tensor> {
    let column = values.matrix_transpose()?;
    let gaps = (values.subtract(&column)? * values.add(&column))?;
    let inner = (u.mixing(&gaps)?.multiply(values)? + v.mixing(&gaps)?.multiply(&column))?;
    let mut left = (MatMul::apply(&u.vectors, &inner)? + u.vectors.multiply(seed))?;
    if let Some(leaving) = u.leaving(values)? {
        left = left.add(leaving)?;
    }
    let pulled = times_transpose(&left, &v.vectors)?;
    v.leaving(values)?
        .map_or(Ok(pulled.clone()), |leaving| pulled + times_transpose(&u.vectors, &leaving))
}

/// The leading columns of `a` determine `Q`, and any others are only multiplied by it.
fn qr(a: &Tensor, [q, q_seed]: [&Tensor; 2], [r, r_seed]: [&Tensor; 2]) -> Result<Tensor> {
    let rank = q.length(-1)?;
    let ([square, _], [_, extra]) = (split_columns(r, &rank)?, split_columns(a, &rank)?);
    let [square_seed, extra_seed] = split_columns(&r_seed.triu(0)?, &rank)?;
    let may_be_wide = !extra.length(-1)?.is(0);
    let q_seed =
        if may_be_wide { (q_seed + times_transpose(&extra, &extra_seed))? } else { q_seed.clone() };
    let inner = (times_transpose(&square, &square_seed)? - transpose_times(&q_seed, q))?;
    let sides = (q_seed + MatMul::apply(q, &inner.symmetric_from_lower()?))?.matrix_transpose()?;
    let leading = Solve::Triangular { lower: false, unit: false }
        .apply(&square, &sides)?
        .matrix_transpose()?;
    if may_be_wide {
        concatenate(&[leading, MatMul::apply(q, &extra_seed)?], -1)
    } else {
        Ok(leading)
    }
}
