use dimwise_shape::{Requirements, describe_shape};
use smallvec::smallvec;

use super::{Cholesky, Lu, Op, Primitive, call};
use crate::build::{Along, where_};
use crate::derive::matrix::{at_or_below, summed_product};
use crate::derive::{Backward, Cotangent, Pulled};
use crate::signature::broadcast_batches;
use crate::vmap::Batch;
use crate::{Error, Result, Signature, Tensor, Type};

/// The `x` with `a @ x` equal to `b`, for floats of one dtype: `(n,n),(n,k)->(n,k)`.
///
/// A singular `a` gives infinities or NaN, and an infinite pivot counts as NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Solve {
    /// For any `a`. It is spelled out as [`Lu`] and [`Solve::Factored`] before it runs.
    General,
    /// By substitution, reading one triangle of `a`.
    Triangular {
        /// Whether that is the lower triangle.
        lower: bool,
        /// Whether the diagonal counts as ones, and is not read.
        unit: bool,
    },
    /// With the result of [`Lu`] in place of `a`: swaps the rows of `b` as it says, then
    /// substitutes with `L` and with `U`.
    Factored {
        /// Whether to solve for the transpose: with `U.T`, with `L.T`, then the swaps backwards.
        transposed: bool,
    },
}

impl Solve {
    pub(crate) fn apply(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let mut needs = Requirements::default();
        let mut operands = smallvec![a.clone(), b.clone()];
        let mut axes = broadcast_batches(&mut operands, &[2, 2], &mut needs)?;
        let [equations, sides] = b.matrix_axes()?;
        let unknowns = if let Solve::Factored { .. } = self {
            equations.clone()
        } else {
            let square = a.square_axes(&mut needs)?;
            let paired = square[a.rank() - 2].pair(equations, &mut needs).map_err(|error| {
                let (a, b) = (describe_shape(a.axes()), describe_shape(b.axes()));
                Error::shape(format!("cannot solve {a} for {b}: {error}"))
            })?;
            square[a.rank() - 1].restated(paired.size().clone())
        };
        axes.extend([unknowns, sides.clone()]);
        Tensor::new(self, operands, Type::new(a.dtype(), axes), needs)
    }

    /// What [`Solve::General`] stands for.
    pub(crate) fn by_factors(a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (factors, transposed) = Lu::of_either_way(a)?;
        Solve::Factored { transposed }.apply(&factors, b)
    }

    /// The op that solves for the transpose of the same matrix, when given that transpose.
    pub(crate) fn transposed(self) -> Solve {
        match self {
            Solve::Triangular { lower, unit } => Solve::Triangular { lower: !lower, unit },
            other => other,
        }
    }

    /// The derivative, in which that for `a` is a product with `solution`.
    pub(crate) fn pull_back(self, step: &Backward, solution: &Tensor) -> Result<Pulled> {
        let a = &step.node.inputs()[0];
        // Each right-hand side is a system of its own, which may go unused.
        let used = step.cotangent.mask().map(|mask| mask.any(Along::keeping(-2))).transpose()?;
        let clean = |x: &Tensor| used.as_ref().map_or(Ok(x.clone()), |used| where_(used, x, 0));
        let for_b = self.transposed().apply(&a.matrix_transpose()?, &step.cotangent.cleaned()?)?;
        step.each(|at| {
            if at == 1 {
                return Ok(Some(Cotangent::within(for_b.clone(), used.clone())));
            }
            let (left, right) = (clean(&for_b)?.negative()?, clean(solution)?.matrix_transpose()?);
            let used = used.as_ref().map(|used| used.any(Along::keeping(-1))).transpose()?;
            let for_a = summed_product([&left, &right], used, a)?;
            self.read_part(a)?.map_or(Ok(for_a.clone()), |read| for_a.masked(&read)).map(Some)
        })
    }

    /// Which elements of `a` are read, unless its cotangent may as well be taken for all.
    fn read_part(self, a: &Tensor) -> Result<Option<Tensor>> {
        let Solve::Triangular { lower, unit } = self else { return Ok(None) };
        // The derivative of a Cholesky factor ignores the other triangle itself.
        let factor = if lower { Some(a) } else { a.transpose_source() };
        let plain = Op::Cholesky(Cholesky { semidefinite: false });
        if !unit && factor.is_some_and(|factor| *factor.op() == plain) {
            return Ok(None);
        }
        let below = at_or_below(a, if lower == unit { -1 } else { 0 })?;
        if lower { Ok(below) } else { below.invert() }.map(Some)
    }
}

impl Primitive for Solve {
    fn name(&self) -> &'static str {
        match self {
            Solve::General => "solve",
            Solve::Triangular { .. } => "solve_triangular",
            Solve::Factored { .. } => "lu_solve",
        }
    }

    fn signature(&self, node: &Tensor) -> Option<Signature> {
        Some(Signature::trailing(node, &[2, 2], 2))
    }

    fn describe(&self, operands: &[String]) -> String {
        let flags = match *self {
            Solve::General => [None, None],
            Solve::Triangular { lower, unit } => {
                [Some(if lower { "lower" } else { "upper" }), unit.then_some("unit")]
            }
            Solve::Factored { transposed } => [transposed.then_some("transposed"), None],
        };
        call(self.name(), operands, flags.into_iter().flatten().map(String::from))
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        if let Solve::Factored { .. } = self {
            return step.no_derivative();
        }
        self.pull_back(step, step.node)
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        step.by_signature()
    }
}
