//! Linear algebra on tiny matrices, as scalar operations.

use dimwise_graph::Tensor;
use dimwise_graph::ops::Op;
use dimwise_scalar::{DType, ScalarOp};

use super::tape::{Id, Tape};

/// The elements of an operand's core axes in row-major order, and their lengths.
pub(super) type Core<'a> = (&'a [Id], &'a [usize]);

/// Whether [`compute`] has a rule for the op.
pub(super) fn knows(op: &Op) -> bool {
    match op {
        Op::Cholesky(op) => !op.semidefinite,
        _ => matches!(op, Op::MatMul(_) | Op::ArgExtreme(_)),
    }
}

/// One batch element of `node`.
pub(super) fn compute(tape: &mut Tape, node: &Tensor, operands: &[Core]) -> Option<Vec<Id>> {
    let mut algebra = Algebra { tape, dtype: node.inputs()[0].dtype() };
    Some(match (node.op(), operands) {
        (Op::MatMul(_), &[(a, &[m, k]), (b, &[_, n])]) => {
            let entry = |at: usize| {
                algebra.dot((0..k).map(|inner| [a[at / n * k + inner], b[inner * n + at % n]]))
            };
            (0..m * n).map(entry).collect()
        }
        (Op::Cholesky(_), &[(a, &[n, _])]) => algebra.cholesky(a, n),
        (Op::ArgExtreme(op), &[(x, _)]) => vec![algebra.arg_extreme(x, op.greatest)?],
        _ => return None,
    })
}

struct Algebra<'a> {
    tape: &'a mut Tape,
    dtype: DType,
}

impl Algebra<'_> {
    fn number(&mut self, value: f64) -> Id {
        self.tape.number(value, self.dtype)
    }

    fn apply<const N: usize>(&mut self, op: ScalarOp, operands: [Id; N]) -> Id {
        self.tape.apply(op, &operands)
    }

    fn dot(&mut self, pairs: impl Iterator<Item = [Id; 2]>) -> Id {
        let products: Vec<Id> = pairs.map(|pair| self.apply(ScalarOp::Multiply, pair)).collect();
        self.tape.fold(ScalarOp::Add, &products).unwrap_or_else(|| self.number(0.0))
    }

    /// `from` less each product in turn.
    fn less_products(&mut self, from: Id, pairs: impl Iterator<Item = [Id; 2]>) -> Id {
        pairs.fold(from, |rest, pair| {
            let product = self.apply(ScalarOp::Multiply, pair);
            self.apply(ScalarOp::Subtract, [rest, product])
        })
    }

    /// All of `elements` if `holds`, and else all NaN.
    fn or_nan(&mut self, holds: Id, elements: Vec<Id>) -> Vec<Id> {
        let nan = self.number(f64::NAN);
        elements
            .into_iter()
            .map(|element| self.apply(ScalarOp::Where, [holds, element, nan]))
            .collect()
    }

    fn cholesky(&mut self, a: &[Id], n: usize) -> Vec<Id> {
        let [zero, infinity] = [0.0, f64::INFINITY].map(|value| self.number(value));
        let (mut factor, mut is_definite) = (vec![zero; n * n], self.tape.number(1.0, DType::Bool));
        for column in 0..n {
            let mut inverse = zero;
            for row in column..n {
                let done = (0..column).map(|k| [factor[row * n + k], factor[column * n + k]]);
                let rest = self.less_products(a[row * n + column], done);
                factor[row * n + column] = if row == column {
                    for ordered in [[zero, rest], [rest, infinity]] {
                        let holds = self.apply(ScalarOp::Less, ordered);
                        is_definite = self.apply(ScalarOp::BitwiseAnd, [is_definite, holds]);
                    }
                    let root = self.apply(ScalarOp::Sqrt, [rest]);
                    inverse = self.apply(ScalarOp::Reciprocal, [root]);
                    root
                } else {
                    self.apply(ScalarOp::Multiply, [rest, inverse])
                };
            }
        }
        self.or_nan(is_definite, factor)
    }

    /// The position of the first NaN, or else of the first greatest or least element.
    fn arg_extreme(&mut self, x: &[Id], greatest: bool) -> Option<Id> {
        let (mut best, mut position) = (*x.first()?, self.tape.integer(0));
        for (at, &other) in x.iter().enumerate().skip(1) {
            let holds = self.apply(
                if greatest { ScalarOp::GreaterEqual } else { ScalarOp::LessEqual },
                [best, other],
            );
            let is_nan = self.apply(ScalarOp::NotEqual, [best, best]);
            let (stays, at) =
                (self.apply(ScalarOp::BitwiseOr, [holds, is_nan]), self.tape.integer(at as i64));
            best = self.apply(ScalarOp::Where, [stays, best, other]);
            position = self.apply(ScalarOp::Where, [stays, position, at]);
        }
        Some(position)
    }
}
