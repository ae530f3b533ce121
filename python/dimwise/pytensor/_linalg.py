"""Products, factorisations and solves. All take stacks, so `Blockwise` passes its inputs on."""

from collections.abc import Callable
from typing import Any

from pytensor.tensor.linalg import inverse, summary
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers import general, psd, triangular
from pytensor.tensor.math import Dot

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import Rule, rule, stacked


def _on_stacks(*kinds: type | str) -> Callable[[Rule], Rule]:
    def add(build: Rule) -> Rule:
        rule(*kinds)(lambda t, node, *inputs: build(node.op, *inputs))
        return stacked(*kinds)(build)

    return add


_on_stacks(Dot)(lambda op, a, b: a @ b)
_on_stacks(inverse.MatrixInverse)(lambda op, a: dw.linalg.inv(a))
_on_stacks(summary.Det)(lambda op, a: dw.linalg.det(a))
_on_stacks(summary.SLogDet)(lambda op, a: dw.linalg.slogdet(a))
_on_stacks(Cholesky)(lambda op, a: dw.linalg.cholesky(a, upper=not op.lower))


def _solved(op: Any, solve: Callable[[Tensor], Tensor], b: Tensor) -> Tensor:
    return solve(b[..., None])[..., 0] if op.b_ndim == 1 and b.ndim > 1 else solve(b)


@_on_stacks(triangular.SolveTriangular)
def _solve_triangular(op: Any, a: Tensor, b: Tensor) -> Tensor:
    options = {"lower": op.lower, "unit_diagonal": op.unit_diagonal}
    return _solved(op, lambda b: dw.linalg.solve_triangular(a, b, **options), b)


@_on_stacks(psd.CholeskySolve)
def _cho_solve(op: Any, factor: Tensor, b: Tensor) -> Tensor:
    return _solved(op, lambda b: dw.linalg.cho_solve((factor, op.lower), b), b)


@_on_stacks(general.Solve)
def _solve(op: Any, a: Tensor, b: Tensor) -> Tensor:
    return _solved(op, lambda b: dw.linalg.solve(a, b), b)
