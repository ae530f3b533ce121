"""Products, factorisations and solves. Most take stacks, so `Blockwise` passes its inputs on."""

import math
from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle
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
from pytensor.tensor.linalg.solvers.lstsq import Lstsq, TensorSolve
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


def _core_op(node: Apply) -> Any:
    return node.op.core_op if isinstance(node.op, Blockwise) else node.op


def _on_stacks(*kinds: type | str) -> Callable[[Rule], Rule]:
    """Lists `build(op, *inputs)` as the rule for one matrix and for stacks."""

    def add(build: Rule) -> Rule:
        rule(*kinds)(stacked(*kinds)(lambda t, node, *inputs: build(_core_op(node), *inputs)))
        return build

    return add


_on_stacks(Dot, "pytensor.tensor.blas.batched.BatchedDot")(lambda op, a, b: a @ b)
_on_stacks(MatrixInverse)(lambda op, a: linalg.inv(a))
_on_stacks(Det)(lambda op, a: linalg.det(a))
_on_stacks(SLogDet)(lambda op, a: linalg.slogdet(a))
_on_stacks(Expm)(lambda op, a: linalg.expm(a))
_on_stacks(SVD)(
    lambda op, a: linalg.svd(a, op.full_matrices) if op.compute_uv else linalg.svdvals(a)
)


def _declared_factor(t: Translator, matrix: Variable) -> Tensor | None:
    """The `L` of `L @ L.mT`, if that is tagged as lower triangular, as PyMC's `chol=` is."""
    while (padding := t.maker(matrix, DimShuffle)) and padding.op.is_left_expand_dims:
        [matrix] = padding.inputs
    product = t.maker(matrix, Blockwise) or t.maker(matrix, Dot)
    if not product or not isinstance(_core_op(product), Dot):
        return None
    left, right = product.inputs
    flip = t.maker(right, DimShuffle)
    is_transpose = flip and flip.op.is_matrix_transpose and flip.inputs[0] is left
    return t.values[left] if is_transpose and getattr(left.tag, "lower_triangular", False) else None


@rule(Cholesky)
@stacked(Cholesky)
def _cholesky(t: Translator, node: Apply, a: Tensor) -> Tensor:
    is_lower, factor = _core_op(node).lower, _declared_factor(t, node.inputs[0])
    if factor is None:
        return linalg.cholesky(a, upper=not is_lower)
    padded = factor[(None,) * (a.ndim - factor.ndim)] if a.ndim > factor.ndim else factor
    return padded if is_lower else padded.mT


def symmetric(a: Tensor, lower: bool) -> Tensor:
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
        factor = linalg.cholesky(a, upper=not op.lower)
        return _solved(op, lambda b: linalg.cho_solve((factor, op.lower), b), b)
    if op.assume_a in ("sym", "her"):
        a = symmetric(a, op.lower)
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
    half = linalg.solve_triangular(factor, symmetric(a, op.lower), lower=True)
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
    inverse = linalg.pinv(symmetric(a, lower=True) if node.op.hermitian else a)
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


@rule(Lstsq)
def _lstsq(t: Translator, node: Apply, a: Tensor, b: Tensor, rcond: Tensor) -> list[Tensor]:
    left, values, right = linalg.svd(a, full_matrices=False)
    counts = values > dw.where(rcond < 0, dw.finfo(values.dtype).eps, rcond) * values.max(initial=0)
    solution = (right.T * dw.where(counts, 1 / values, 0)) @ (left.T @ b)
    rows, columns = a.shape
    residuals = dw.atleast_1d(((a @ solution - b) ** 2).sum(0))
    has_residuals = (counts.sum() == columns) & (rows > columns)
    return [
        solution,
        residuals[dw.broadcast_to(has_residuals, residuals.shape)],
        counts.sum(),
        values,
    ]


@rule(SolveSylvester)
def _sylvester(t: Translator, node: Apply, a: Tensor, b: Tensor, q: Tensor) -> Any:
    if not isinstance(q.size, int) or q.size > _MAX_SYLVESTER:
        return inline_op(t, node, a, b, q)
    rows, columns = (dw.eye(n, dtype=q.dtype) for n in q.shape)
    return linalg.solve(dw.kron(a, columns) + dw.kron(rows, b.T), q.ravel()).reshape(q.shape)
