use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements, Size};

use super::{Primitive, call};
use crate::derive::{Backward, Pulled, decompose};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// An orthogonal decomposition of a `float64` matrix, with its parts in blocks of rows.
///
/// For an `m` by `n` operand, the result is `min(m, n)` wide, or with [`Basis::Full`] as wide as the
/// widest part. Narrower parts are padded with zeros. An operand that is not finite gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decompose {
    /// Which decomposition.
    pub kind: Decomposition,
    /// How much of the orthogonal factors is computed.
    pub basis: Basis,
}

/// A decomposition, and the order of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decomposition {
    /// The transpose of `R`, then `Q`.
    Qr,
    /// Of a symmetric matrix, from its lower triangle: a row of ascending values, then `V`.
    Eigen,
    /// A row of descending values, then `U`, then `V`.
    Singular,
}

/// How many columns the orthogonal factors of a decomposition have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// The factors are left out.
    None,
    /// As many as the shorter side of the matrix.
    Reduced,
    /// As many as they have rows.
    Full,
}

impl Decompose {
    /// The packed parts, with no names on their two axes.
    pub(crate) fn apply(self, a: &Tensor) -> Result<Tensor> {
        a.matrix_axes()?;
        let mut needs = Requirements::default();
        let is_square = self.kind == Decomposition::Eigen;
        let mut axes = if is_square { a.square_axes(&mut needs)? } else { Axes::from(a.axes()) };
        let [m, n] = [2, 1].map(|back| axes[a.rank() - back].size().clone());
        let (head, bases, widest) = match self.kind {
            Decomposition::Qr => (n.clone(), m.clone(), m.clone()),
            Decomposition::Eigen => (Size::ONE, n.clone(), n.clone()),
            Decomposition::Singular => (Size::ONE, &m + &n, m.max(&n)),
        };
        let core = match self.basis {
            Basis::None => [head, m.min(&n)],
            Basis::Reduced => [head + bases, m.min(&n)],
            Basis::Full => [head + bases, widest],
        };
        axes.truncate(a.rank() - 2);
        axes.extend(core.map(Axis::from));
        Tensor::new(self, [a.clone()], Type::new(DType::F64, axes), needs)
    }

    /// The parts of `packed`, which has the shape of this op's result for `a`: first `R` or the
    /// row of values, then any orthogonal factors. Their axes are named as those of `a`.
    pub(crate) fn unpack(self, a: &Tensor, packed: &Tensor) -> Result<Vec<Tensor>> {
        let [rows, columns] = a.matrix_axes()?.clone();
        let (width, is_full) = (packed.length(-1)?, self.basis == Basis::Full);
        let rank = if is_full { rows.size().min(columns.size()) } else { width.clone() };
        let (head, sides) = match self.kind {
            Decomposition::Qr => ([columns, width.into()], vec![rows]),
            Decomposition::Eigen => {
                ([Axis::UNIT, width.clone().into()], vec![rows.restated(width)])
            }
            Decomposition::Singular => ([Axis::UNIT, (&rank).into()], vec![rows, columns]),
        };
        let mut start = head[0].size().clone();
        let head = packed.block([Size::ZERO, Size::ZERO], head)?;
        let mut parts =
            vec![if self.kind == Decomposition::Qr { head.matrix_transpose()? } else { head }];
        for side in sides.into_iter().filter(|_| self.basis != Basis::None) {
            let (length, width) =
                (side.size().clone(), if is_full { side.size() } else { &rank }.into());
            parts.push(packed.block([start.clone(), Size::ZERO], [side, width])?);
            start = start + length;
        }
        Ok(parts)
    }

    /// The parts of the decomposition of `a`.
    pub(crate) fn parts(self, a: &Tensor) -> Result<Vec<Tensor>> {
        self.unpack(a, &self.apply(a)?)
    }
}

impl Primitive for Decompose {
    fn name(&self) -> &'static str {
        match (self.kind, self.basis) {
            (Decomposition::Qr, _) => "qr",
            (Decomposition::Eigen, Basis::None) => "eigvalsh",
            (Decomposition::Eigen, _) => "eigh",
            (Decomposition::Singular, Basis::None) => "svdvals",
            (Decomposition::Singular, _) => "svd",
        }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2], 2))
    }

    fn describe(&self, operands: &[String]) -> String {
        call(self.name(), operands, (self.basis == Basis::Full).then(|| "full".into()))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        step.through_cores(|cotangent, _| {
            decompose::pull(*self, step.node, cotangent, step.cotangent.mask())
        })
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
