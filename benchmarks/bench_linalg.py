"""Linear algebra against NumPy and SciPy: stacks of small matrices, and large ones."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import dimwise as dw
import numpy as np
import scipy.linalg

from benchmarks.harness import Table, assert_close

rng = np.random.default_rng(0)

PEER = SimpleNamespace(
    **{name: getattr(np.linalg, name) for name in np.linalg.__all__},
    solve_triangular=partial(scipy.linalg.solve_triangular, check_finite=False),
    cho_solve=partial(scipy.linalg.cho_solve, check_finite=False),
)

OF_ONE_MATRIX: dict[str, Callable[..., Any]] = {
    "inv": lambda la, a: la.inv(a),
    "slogdet": lambda la, a: list(la.slogdet(a)),
    "eigh": lambda la, a: list(la.eigh(a)),
    "eigvalsh": lambda la, a: la.eigvalsh(a),
    "qr": lambda la, a: list(la.qr(a)),
    "svd": lambda la, a: list(la.svd(a)),
    "svdvals": lambda la, a: la.svdvals(a),
}


def normal(*shape: int) -> Any:
    return rng.normal(size=shape)


def definite(*shape: int) -> Any:
    root = normal(*shape, shape[-1])
    return root @ root.mT / shape[-1] + np.eye(shape[-1])


def assert_close_but_for_signs(ours: Any, theirs: Any) -> None:
    if not isinstance(ours, list):
        ours, theirs = [ours], [theirs]
    rtol = 1e-3 if ours[0].dtype == np.float32 else 1e-7
    assert_close([abs(x) for x in ours], [abs(x) for x in theirs], rtol)


def compare(
    table: Table, work: str, build: Callable[..., Any], *arrays: Any, target: float | None = None
) -> None:
    """Times a function whose lengths are all symbolic."""
    shapes = [[n if n == 1 else dw.size(f"n{n}") for n in array.shape] for array in arrays]
    inputs = [dw.tensor(f"x{at}", shapes[at], array.dtype) for at, array in enumerate(arrays)]
    ours = partial(dw.function(inputs, build(dw.linalg, *inputs)), *arrays)
    peer = "SciPy" if "triangular" in work or "cho_solve" in work else "NumPy"
    check = (
        assert_close_but_for_signs
        if "eigh" in work or "svd" in work
        else partial(assert_close, rtol=1e-3 if "float32" in work else 1e-9)
    )
    table.compare(work, ours, {peer: partial(build, PEER, *arrays)}, target, check)


def main() -> None:
    row = partial(compare, Table())

    def cholesky(la: Any, a: Any) -> Any:
        return la.cholesky(a)

    def matmul(la: Any, a: Any, b: Any) -> Any:
        return a @ b

    def solve(la: Any, a: Any, b: Any) -> Any:
        return la.solve(a, b)

    def substitute(la: Any, a: Any, b: Any) -> Any:
        return la.solve_triangular(a, b, lower=True)

    row("cholesky, 10,000 of 4x4", cholesky, definite(10_000, 4), target=3)
    row("cholesky, 1000x1000", cholesky, definite(1000), target=0.9)
    row("matmul, 1000x1000", matmul, normal(1000, 1000), normal(1000, 1000), target=0.9)
    singles = normal(2, 1000, 1000).astype(np.float32)
    row("matmul, 1000x1000, float32", matmul, *singles, target=0.9)
    for m, n in [(1000, 1000), (300, 70), (20_000, 10)]:
        row(f"matrix times vector, {m}x{n}", matmul, normal(m, n), normal(n))
        row(f"vector times matrix, {m}x{n}", matmul, normal(m), normal(m, n))
    row("outer product by matmul, 700x500", matmul, normal(700, 1), normal(1, 500))

    for count, n in [(10_000, 3), (2000, 10), (200, 27), (1, 100), (1, 700)]:
        a = definite(count, n) if count > 1 else definite(n)
        size = f"{count:,} of {n}x{n}" if count > 1 else f"{n}x{n}"
        row(f"matmul, {size}", matmul, a, a + 1)
        row(f"cholesky, {size}", cholesky, a)
        row(f"solve, {size}", solve, a, normal(*a.shape[:-1], 1))
        for name, build in OF_ONE_MATRIX.items():
            row(f"{name}, {size}", build, a)
    for n, sides in [(5, 20_000), (60, 2000), (700, 700), (700, 1)]:
        factor = np.linalg.cholesky(definite(n))
        row(f"solve_triangular, {n}x{n}, {sides:,} sides", substitute, factor, normal(n, sides))
    row("solve, one 50x50 for 1,000 vectors", solve, definite(50), normal(1000, 50, 1))
    row("qr, 5000x40", OF_ONE_MATRIX["qr"], normal(5000, 40))
