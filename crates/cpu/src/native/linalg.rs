//! Linear algebra on tiny matrices, as scalar operations.

use dimwise_graph::Tensor;
use dimwise_graph::ops::{Op, Solve};
use dimwise_scalar::{DType, ScalarOp};

use super::tape::{Id, Tape};

/// The elements of an operand's core axes in row-major order, and their lengths.
pub(super) type Core<'a> = (&'a [Id], &'a [usize]);

/// Whether [`compute`] has a rule for the op.
pub(super) fn knows(op: &Op) -> bool {
    match op {
        Op::Cholesky(op) => !op.semidefinite,
        _ => matches!(op, Op::MatMul(_) | Op::Lu(_) | Op::Solve(_) | Op::ArgExtreme(_)),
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
        (Op::Lu(_), &[(a, &[n, _])]) => algebra.lu(a, n),
        (Op::Solve(op), &[(a, _), (b, &[n, _])]) => algebra.solve(*op, a, b, n)?,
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

    /// Swaps row `j` of a matrix with `n` rows and the row, from `j` on, whose number is `partner`.
    fn swap_rows(&mut self, matrix: &mut [Id], n: usize, j: usize, partner: Id) {
        let width = matrix.len() / n;
        for row in j + 1..n {
            let number = self.number(row as f64);
            let swaps = self.apply(ScalarOp::Equal, [partner, number]);
            for (own, other) in (j * width..).zip(row * width..(row + 1) * width) {
                let (a, b) = (matrix[own], matrix[other]);
                matrix[own] = self.apply(ScalarOp::Where, [swaps, b, a]);
                matrix[other] = self.apply(ScalarOp::Where, [swaps, a, b]);
            }
        }
    }

    fn lu(&mut self, a: &[Id], n: usize) -> Vec<Id> {
        let [zero, one] = [0.0, 1.0].map(|value| self.number(value));
        let (mut matrix, mut partners) = (a.to_vec(), Vec::new());
        for j in 0..n {
            let mut greatest = self.apply(ScalarOp::Abs, [matrix[j * n + j]]);
            let mut partner = self.number(j as f64);
            for row in j + 1..n {
                let candidate = self.apply(ScalarOp::Abs, [matrix[row * n + j]]);
                let wins = self.apply(ScalarOp::Greater, [candidate, greatest]);
                let number = self.number(row as f64);
                greatest = self.apply(ScalarOp::Where, [wins, candidate, greatest]);
                partner = self.apply(ScalarOp::Where, [wins, number, partner]);
            }
            partners.push(partner);
            self.swap_rows(&mut matrix, n, j, partner);
            let is_singular = self.apply(ScalarOp::Equal, [greatest, zero]);
            let pivot = self.apply(ScalarOp::Where, [is_singular, one, matrix[j * n + j]]);
            for row in j + 1..n {
                matrix[row * n + j] = self.apply(ScalarOp::Divide, [matrix[row * n + j], pivot]);
                for column in j + 1..n {
                    let pair = [matrix[row * n + j], matrix[j * n + column]];
                    matrix[row * n + column] =
                        self.less_products(matrix[row * n + column], [pair].into_iter());
                }
            }
        }
        [matrix, partners].concat()
    }

    fn solve(&mut self, op: Solve, a: &[Id], b: &[Id], n: usize) -> Option<Vec<Id>> {
        let (mut x, plain, flipped) = (b.to_vec(), |i, j| a[i * n + j], |i, j| a[j * n + i]);
        match op {
            Solve::General => return None,
            Solve::Triangular { lower, unit } => self.substitute(plain, &mut x, n, lower, unit),
            Solve::Factored { transposed: false } => {
                (0..n).for_each(|j| self.swap_rows(&mut x, n, j, plain(n, j)));
                self.substitute(plain, &mut x, n, true, true);
                self.substitute(plain, &mut x, n, false, false);
            }
            Solve::Factored { transposed: true } => {
                self.substitute(flipped, &mut x, n, true, false);
                self.substitute(flipped, &mut x, n, false, true);
                (0..n).rev().for_each(|j| self.swap_rows(&mut x, n, j, plain(n, j)));
            }
        }
        Some(x)
    }

    /// Turns right-hand sides into the solutions for one triangle of `a`.
    fn substitute(
        &mut self,
        a: impl Fn(usize, usize) -> Id,
        x: &mut [Id],
        n: usize,
        lower: bool,
        unit: bool,
    ) {
        let (width, zero) = (x.len() / n, self.number(0.0));
        let order: Vec<usize> =
            (0..n).map(|turn| if lower { turn } else { n - 1 - turn }).collect();
        for (turn, &row) in order.iter().enumerate() {
            // An infinite pivot becomes NaN, or it would pass for a solution of 0.
            let spoiler = self.apply(ScalarOp::Multiply, [a(row, row), zero]);
            let pivot = self.apply(ScalarOp::Add, [a(row, row), spoiler]);
            for column in 0..width {
                let known = order[..turn].iter().map(|&j| [a(row, j), x[j * width + column]]);
                let rest = self.less_products(x[row * width + column], known);
                x[row * width + column] =
                    if unit { rest } else { self.apply(ScalarOp::Divide, [rest, pivot]) };
            }
        }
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
