//! What the way that a matrix was made says of its zeros.

use dimwise_scalar::ScalarOp;

use super::driver::has_same_type;
use crate::build::where_;
use crate::ops::{Cholesky, Op, Scatter};
use crate::{Result, Tensor};

/// How many transposes and scalings are looked through.
const DEPTH: usize = 4;

/// A stack of square matrices that are lower triangular, upper triangular, or both.
pub(super) struct Triangular {
    /// The matrices. A NaN that stands where a zero should is on the diagonal too.
    pub matrix: Tensor,
    pub is_lower: bool,
    pub is_upper: bool,
}

impl Triangular {
    pub fn of(x: &Tensor) -> Result<Option<Triangular>> {
        Triangular::within(x, DEPTH)
    }

    fn within(x: &Tensor, depth: usize) -> Result<Option<Triangular>> {
        if x.rank() < 2 || depth == 0 {
            return Ok(None);
        }
        if let Some(source) = x.transpose_source() {
            let Some(found) = Triangular::within(source, depth - 1)? else { return Ok(None) };
            let matrix = if found.matrix.id() == source.id() {
                x.clone()
            } else {
                found.matrix.matrix_transpose()?
            };
            return Ok(Some(Triangular {
                matrix,
                is_lower: found.is_upper,
                is_upper: found.is_lower,
            }));
        }
        if let Some([a, b]) = x.operands_of(ScalarOp::Multiply) {
            for (matrix, scale) in [(a, b), (b, a)] {
                let is_vector =
                    scale.rank() < 2 || scale.matrix_axes()?.iter().any(|axis| axis.is_unit());
                if is_vector
                    && has_same_core(matrix, x)
                    && let Some(found) = Triangular::within(matrix, depth - 1)?
                {
                    let matrix = spoiled(&found.matrix.multiply(scale)?, &scale.isfinite()?)?;
                    return Ok(Some(Triangular { matrix, ..found }));
                }
            }
        }
        let is_zero = |x: &Tensor| x.uniform_value() == Some(0.0);
        let edge = |mask: &Tensor| {
            diagonal_offset(mask, ScalarOp::GreaterEqual).filter(|_| has_same_core(mask, x))
        };
        let (is_lower, is_upper) = match (x.op(), x.operands_of(ScalarOp::Where)) {
            (Op::Cholesky(Cholesky { semidefinite: false }), _) => (true, false),
            (_, Some([mask, below, above])) => edge(mask).map_or((false, false), |offset| {
                (offset <= 0.0 && is_zero(above), offset >= -1.0 && is_zero(below))
            }),
            _ if is_identity(x) || diagonal_source(x)?.is_some() => (true, true),
            _ => (false, false),
        };
        Ok((is_lower || is_upper).then(|| Triangular { matrix: x.clone(), is_lower, is_upper }))
    }

    /// The two factors, if `x` is a product of square triangular matrices.
    pub fn factors_of(x: &Tensor) -> Result<Option<[Triangular; 2]>> {
        let (Op::MatMul(_), [a, b]) = (x.op(), x.inputs()) else { return Ok(None) };
        if !has_same_core(a, x) || !has_same_core(b, x) {
            return Ok(None);
        }
        Ok(Triangular::of(a)?.zip(Triangular::of(b)?).map(Into::into))
    }

    pub fn is_diagonal(&self) -> bool {
        self.is_lower && self.is_upper
    }

    pub fn diagonal(&self) -> Result<Tensor> {
        diagonal_source(&self.matrix)?.map_or_else(|| self.matrix.diagonal(0, -2, -1), Ok)
    }
}

fn has_same_core(a: &Tensor, b: &Tensor) -> bool {
    a.ty().sizes().rev().take(2).eq(b.ty().sizes().rev().take(2))
}

/// `x`, or NaN where `holds` is false. Unlike a choice, the sum puts no mask on a derivative.
pub(super) fn spoiled(x: &Tensor, holds: &Tensor) -> Result<Tensor> {
    x.add(where_(holds, -0.0, f64::NAN)?.astype(x.dtype())?)
}

/// The `offset`, if `mask` compares each row number plus that with each column number.
fn diagonal_offset(mask: &Tensor, comparison: ScalarOp) -> Option<f64> {
    let [down, across] = mask.operands_of(comparison)?;
    let (down, offset) = match down.operands_of(ScalarOp::Add) {
        Some([down, offset]) => (down, offset.uniform_value()?),
        None => (down, 0.0),
    };
    let counts = |x: &Tensor, axis: usize| {
        matches!(x.op(), Op::Positions(_)) && x.rank() == 2 && x.axes()[1 - axis].is_unit()
    };
    (counts(down, 0) && counts(across, 1)).then_some(offset)
}

/// Whether `x` is a square identity matrix, made by `eye` or given as a constant.
pub(super) fn is_identity(x: &Tensor) -> bool {
    fn holds_identity<T: crate::Element + Into<f64>>(x: &Tensor) -> bool {
        x.as_constant().is_some_and(|array| {
            let is_right =
                |(at, x): (usize, &T)| (*x).into() == f64::from(at % (array.shape()[0] + 1) == 0);
            array.elements::<T>().is_ok_and(|all| all.iter().enumerate().all(is_right))
        })
    }
    let is_eye = x
        .operands_of(ScalarOp::Cast(x.dtype()))
        .is_some_and(|[mask]| diagonal_offset(mask, ScalarOp::Equal) == Some(0.0));
    matches!(x.axes(), [rows, columns] if rows.size() == columns.size())
        && (is_eye || holds_identity::<f64>(x) || holds_identity::<f32>(x))
}

/// The vectors that `x` is the diagonal matrices of, if that is how it was made.
pub(super) fn diagonal_source(x: &Tensor) -> Result<Option<Tensor>> {
    let (Op::Scatter(Scatter { .. }), [blank, vectors]) = (x.op(), x.inputs()) else {
        return Ok(None);
    };
    if blank.uniform_value() != Some(0.0) || vectors.rank() + 1 != x.rank() || vectors.rank() == 0 {
        return Ok(None);
    }
    let model = vectors.to_diagonal(0)?;
    Ok((model.op() == x.op() && has_same_type(&model, x)).then(|| vectors.clone()))
}
