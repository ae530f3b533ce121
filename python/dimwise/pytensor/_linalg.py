"""Products, factorisations and solves. Most take stacks, so `Blockwise` passes its inputs on."""

import math
from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Apply
from pytensor.tensor.linalg.constructors import BlockDiagonal
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.decomposition.eigen import Eigh, Eigvalsh
from pytensor.tensor.linalg.decomposition.lu import LU, LUFactor, PivotToPermutations
from pytensor.tensor.linalg.decomposition.qr import QR
from pytensor.tensor.linalg.decomposition.svd import SVD
from pytensor.tensor.linalg.inverse import MatrixInverse, MatrixPinv, TensorInv
from pytensor.tensor.linalg.products import Expm
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.linear_control import SolveSylvester
from pytensor.tensor.linalg.solvers.lstsq import TensorSolve
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det, SLogDet
from pytensor.tensor.math import Dot

import dimwise as dw
from dimwise import linalg
from dimwise._core import Tensor, build
from dimwise.pytensor._control import inline_op
from dimwise.pytensor._fallback import with_own_gradient
from dimwise.pytensor._rules import Rule, rule, stacked
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import Length

# Up to this many unknowns, a Sylvester equation is solved as one linear system.
_MAX_SYLVESTER = 256


def _on_stacks(*kinds: type | str) -> Callable[[Rule], Rule]:
    def add(build: Rule) -> Rule:
        rule(*kinds)(lambda t, node, *inputs: build(node.op, *inputs))
        return stacked(*kinds)(build)

    return add


_on_stacks(Dot)(lambda op, a, b: a @ b)
_on_stacks(MatrixInverse)(lambda op, a: linalg.inv(a))
_on_stacks(Det)(lambda op, a: linalg.det(a))
_on_stacks(SLogDet)(lambda op, a: linalg.slogdet(a))
_on_stacks(Cholesky)(lambda op, a: linalg.cholesky(a, upper=not op.lower))
_on_stacks(Expm)(lambda op, a: linalg.expm(a))
_on_stacks(SVD)(
    lambda op, a: linalg.svd(a, op.full_matrices) if op.compute_uv else linalg.svdvals(a)
)


def _symmetric(a: Tensor, lower: bool) -> Tensor:
    """The matrices that have one triangle of `a`."""
    return build("symmetric_from_lower", a if lower else a.mT)


def _solved(op: Any, solve: Callable[[Tensor], Tensor], b: Tensor) -> Tensor:
    return solve(b[..., None])[..., 0] if op.b_ndim == 1 and b.ndim > 1 else solve(b)


@_on_stacks(SolveTriangular)
def _solve_triangular(op: Any, a: Tensor, b: Tensor) -> Tensor:
    options = {"lower": op.lower, "unit_diagonal": op.unit_diagonal}
    return _solved(op, lambda b: linalg.solve_triangular(a, b, **options), b)


@_on_stacks(CholeskySolve)
def _cho_solve(op: Any, factor: Tensor, b: Tensor) -> Tensor:
    return _solved(op, lambda b: linalg.cho_solve((factor, op.lower), b), b)


@_on_stacks(Solve)
def _solve(op: Any, a: Tensor, b: Tensor) -> Tensor:
    if op.assume_a == "pos":
        return _cho_solve(op, linalg.cholesky(a, upper=not op.lower), b)
    if op.assume_a in ("sym", "her"):
        a = _symmetric(a, op.lower)
    elif op.assume_a == "tridiagonal":
        a = dw.tril(dw.triu(a, -1), 1)
    return _solved(op, lambda b: linalg.solve(a, b), b)


@_on_stacks(Eigh, Eigvalsh)
def _eigh(op: Any, a: Tensor, b: Tensor | None = None) -> Any:
    decompose: Any = linalg.eigh if isinstance(op, Eigh) else linalg.eigvalsh
    if b is None:
        return decompose(a, "L" if op.lower else "U")
    # With `b == L @ L.T`, the problem is an ordinary one for `inv(L) @ a @ inv(L).T`.
    factor = linalg.cholesky(b if op.lower else b.mT)
    half = linalg.solve_triangular(factor, _symmetric(a, op.lower), lower=True)
    parts = decompose(linalg.solve_triangular(factor, half.mT, lower=True))
    if isinstance(op, Eigvalsh):
        return parts
    return parts[0], linalg.solve_triangular(factor, parts[1], trans=1, lower=True)


@_on_stacks(QR)
def _qr(op: Any, a: Tensor) -> Any:
    if op.pivoting or op.mode == "raw":
        return NotImplemented
    parts = linalg.qr(a, "reduced" if op.mode == "economic" else "complete")
    return parts.R if op.mode == "r" else parts


@rule(MatrixPinv)
def _pinv(t: Translator, node: Apply, a: Tensor) -> list[Tensor]:
    # The derivative of a singular value decomposition has poles that this function has not.
    inverse = linalg.pinv(_symmetric(a, lower=True) if node.op.hermitian else a)
    return with_own_gradient(t, node, [a], [inverse])


def _row_order(pivots: Tensor) -> Tensor:
    """Which row is at each place, after the swaps that `pivots` lists."""

    def swap(order: Tensor, pair: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        here, there = pair
        return order.at[here].set(order[there]).at[there].set(order[here]), None

    places = dw.arange(pivots.shape[0])
    order: Tensor = dw.scan(swap, places, (places, pivots))[0]
    return order


@rule(PivotToPermutations)
def _pivot_to_permutation(t: Translator, node: Apply, pivots: Tensor) -> Tensor:
    return _row_order(pivots) if node.op.inverse else dw.argsort(_row_order(pivots))


@rule(LUFactor)
def _lu_factor(t: Translator, node: Apply, a: Tensor) -> list[Tensor]:
    factors, pivots = linalg.lu_factor(a)
    factors = dw.where(dw.all(dw.diagonal(factors)), factors, dw.nan)
    return with_own_gradient(t, node, [a], [factors, pivots])


@rule(LU)
def _lu(t: Translator, node: Apply, a: Tensor) -> Any:
    rows, columns = a.shape
    if isinstance(rows, int) and isinstance(columns, int) and rows != columns:
        return NotImplemented
    factors, pivots = linalg.lu_factor(a)
    identity = dw.eye(rows, dtype=factors.dtype)
    lower, upper = dw.tril(factors, -1) + identity, dw.triu(factors)
    places = dw.argsort(_row_order(pivots))
    if node.op.permute_l:
        return with_own_gradient(t, node, [a], [lower[places], upper])
    first = places.astype(node.outputs[0].type.dtype) if node.op.p_indices else identity[places]
    return with_own_gradient(t, node, [a], [first, lower, upper])


@rule(BlockDiagonal)
def _block_diagonal(t: Translator, node: Apply, *blocks: Tensor) -> Tensor:
    before: Length = 0
    width, bands = sum(block.shape[1] for block in blocks), []
    for block in blocks:
        bands.append(dw.pad(block, [(0, 0), (before, width - before - block.shape[1])]))
        before += block.shape[1]
    return dw.concatenate(bands)


@rule(TensorInv)
def _tensor_inv(t: Translator, node: Apply, a: Tensor) -> Tensor:
    rows, columns = a.shape[: node.op.ind], a.shape[node.op.ind :]
    return linalg.inv(a.reshape(math.prod(rows), math.prod(columns))).reshape(*columns, *rows)


@rule(TensorSolve)
def _tensor_solve(t: Translator, node: Apply, a: Tensor, b: Tensor) -> Tensor:
    if axes := node.op.axes:
        a = dw.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    return linalg.solve(a.reshape(b.size, math.prod(shape)), b.ravel()).reshape(shape)


@rule(SolveSylvester)
def _sylvester(t: Translator, node: Apply, a: Tensor, b: Tensor, q: Tensor) -> Any:
    if not isinstance(q.size, int) or q.size > _MAX_SYLVESTER:
        return inline_op(t, node, a, b, q)
    rows, columns = (dw.eye(n, dtype=q.dtype) for n in q.shape)
    return linalg.solve(dw.kron(a, columns) + dw.kron(rows, b.T), q.ravel()).reshape(q.shape)
