"""The ops of the sweep, and their operands. `n` is about the size of the largest array."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt
from typing import Any

import numpy as np

type Shape = Callable[[int], tuple[int, ...]]
type Operand = Callable[[int, int], Any]


@dataclass
class Case:
    """`build` takes a library and the operands. NumPy runs `in_numpy` if there is a quicker way."""

    build: Callable[..., Any]
    operands: list[Operand]
    in_numpy: Callable[..., Any] | None = None
    # JAX cannot compile an op whose shape depends on data.
    has_static_shape: bool = True


def vector(n):
    return (n,)


def side(n):
    return (isqrt(n),)


def square(n):
    return side(n) * 2


def cube(n):
    return (round(n ** (1 / 3)),) * 3


def fixed(*shape: int) -> Shape:
    return lambda n: shape


def stack(*inner: int, of: int | None = None) -> Shape:
    """As many arrays of a small shape as hold `n` elements, were each to have `of`."""
    return lambda n: (max(1, n // (of or int(np.prod(inner)))), *inner)


@lru_cache(maxsize=8)
def drawn(draw: Callable[..., Any], shape: tuple[int, ...], seed: int) -> Any:
    return draw(np.random.default_rng(seed), shape)


def kind(draw: Callable[..., Any]) -> Callable[[Shape], Operand]:
    return lambda shape: lambda n, seed: drawn(draw, shape(n), seed)


real = kind(lambda rng, shape: rng.normal(size=shape))
unit = kind(lambda rng, shape: rng.uniform(0.001, 0.999, shape))
positive = kind(lambda rng, shape: rng.uniform(0.1, 16, shape))
near_one = kind(lambda rng, shape: np.exp(rng.normal(0, 1e-3, shape)))
distinct = kind(lambda rng, shape: 0.37 * rng.permutation(shape[0]))
ascending = kind(lambda rng, shape: np.sort(rng.normal(size=shape)))
permutation = kind(lambda rng, shape: rng.permutation(shape[0]))
own_index = kind(lambda rng, shape: rng.integers(0, shape[-1], shape))
of_hundred = kind(lambda rng, shape: rng.integers(0, 100, shape))


@kind
def definite(rng, shape):
    noise = rng.uniform(-1, 1, shape) / np.sqrt(shape[-1])
    return noise + noise.mT + 5 * np.eye(shape[-1])


def added_at(target, index, values):
    result = target.copy()
    np.add.at(result, index, values)
    return result


def set_at(target, index, values):
    result = target.copy()
    result[index] = values
    return result


def normal_logpdf(m, x, mean, scale):
    return -0.5 * ((x - mean) / scale) ** 2 - m.log(scale) - 0.9189385332046727


def call(name: str, *operands: Operand, **options: Any) -> Case:
    return Case(lambda m, *values: getattr(m, name)(*values, **options), list(operands))


def einsum(subscripts: str, *shapes: Shape, in_numpy: Any = None) -> dict[str, Case]:
    operands = [unit(shape) for shape in shapes]
    return {subscripts: Case(lambda m, *x: m.einsum(subscripts, *x), operands, in_numpy)}


def linear_algebra(matrix: Shape, column: Shape) -> dict[str, Case]:
    return {
        "matmul": call("matmul", unit(matrix), unit(matrix)),
        "cholesky": call("cholesky", definite(matrix)),
        "solve": call("solve", definite(matrix), real(column)),
        "slogdet": Case(lambda m, a: m.slogdet(a)[1], [definite(matrix)]),
        "eigvalsh": call("eigvalsh", definite(matrix)),
    }


FAMILIES: dict[str, dict[str, Case]] = {
    "elementwise": {
        "x + y": Case(lambda m, x, y: x + y, [real(vector)] * 2),
        "x / y": Case(lambda m, x, y: x / y, [real(vector), positive(vector)]),
        "2*x + 1": Case(lambda m, x: 2 * x + 1, [real(vector)]),
        "x - row": Case(lambda m, x, row: x - row, [real(square), real(side)]),
        "x + y.T": Case(lambda m, x, y: x + y.T, [real(square)] * 2),
        "maximum": call("maximum", real(vector), real(vector)),
        "sqrt": call("sqrt", positive(vector)),
        "exp": call("exp", real(vector)),
        "log": call("log", positive(vector)),
        "tanh": call("tanh", real(vector)),
        "sin": call("sin", real(vector)),
        "power": call("power", positive(vector), real(vector)),
        "normal log-density": Case(normal_logpdf, [real(vector), real(vector), positive(vector)]),
    },
    "special": {
        "expit": call("expit", real(vector)),
        "logaddexp": call("logaddexp", real(vector), real(vector)),
        "erf": call("erf", real(vector)),
        "log_ndtr": call("log_ndtr", real(vector)),
        "ndtri": call("ndtri", unit(vector)),
        "gammaln": call("gammaln", positive(vector)),
        "digamma": call("digamma", positive(vector)),
        "i0e": call("i0e", positive(vector)),
    },
    "reductions": {
        "sum": call("sum", unit(vector)),
        "sum, axis 0": call("sum", unit(square), axis=0),
        "sum, axis 1": call("sum", unit(square), axis=1),
        "sum, middle axis": call("sum", unit(cube), axis=1),
        "max": call("max", real(vector)),
        "max, axis 0": call("max", real(square), axis=0),
        "max, axis 1": call("max", real(square), axis=1),
        "argmax, axis 0": call("argmax", real(square), axis=0),
        "argmax, axis 1": call("argmax", real(square), axis=1),
        "var": call("var", real(vector)),
        "logsumexp, axis 1": call("logsumexp", real(square), axis=1),
    },
    "short-axes": {
        "sum of rows of 3": call("sum", unit(stack(3)), axis=1),
        "sum of 3 columns": call("sum", unit(stack(3)), axis=0),
        "max of rows of 10": call("max", real(stack(10)), axis=1),
        "argmax of rows of 5": call("argmax", real(stack(5)), axis=1),
        "x * row of 3": Case(lambda m, x, row: x * row, [real(stack(3)), real(fixed(3))]),
        "rows of 3 * column": Case(lambda m, x, y: x * y, [real(stack(3)), real(stack(1, of=3))]),
        "softmax of rows of 5": call("softmax", real(stack(5)), axis=1),
    },
    "gather": {
        "x[i]": Case(lambda m, x, i: x[i], [real(vector), own_index(vector)], np.take),
        "from 100": Case(lambda m, x, i: x[i], [real(fixed(100)), of_hundred(vector)], np.take),
        "rows of 8": call("take", real(stack(8)), own_index(stack(of=8)), axis=0),
        "columns": call("take", real(square), own_index(side), axis=1),
        "take_along_axis": call("take_along_axis", real(square), own_index(square), axis=1),
    },
    "scatter": {
        "add to 100": Case(
            lambda m, x, i, v: x.at[i].add(v),
            [unit(fixed(100)), of_hundred(vector), unit(vector)],
            added_at,
        ),
        "add": Case(
            lambda m, x, i, v: x.at[i].add(v),
            [unit(vector), own_index(vector), unit(vector)],
            added_at,
        ),
        "add rows of 8": Case(
            lambda m, x, i, v: x.at[i].add(v),
            [unit(stack(8)), own_index(stack(of=8)), unit(stack(8))],
            added_at,
        ),
        "set": Case(
            lambda m, x, i, v: x.at[i].set(v),
            [real(vector), permutation(vector), real(vector)],
            set_at,
        ),
    },
    "masks": {
        "where": Case(lambda m, x, y: m.where(x > 0, x, y), [real(vector)] * 2),
        "count": Case(lambda m, x: m.count_nonzero(x > 0), [real(vector)]),
        "masked sum": Case(lambda m, x: m.where(x > 0, x, 0).sum(), [real(vector)]),
        "x[x > 0]": Case(lambda m, x: x[x > 0], [real(vector)], lambda x: x.compress(x > 0), False),
        "nonzero": Case(lambda m, x: m.nonzero(x > 0)[0], [real(vector)], None, False),
    },
    "sort": {
        "sort": call("sort", real(vector)),
        "sort rows": call("sort", real(square), axis=1),
        "sort rows of 10": call("sort", real(stack(10)), axis=1),
        "argsort": call("argsort", distinct(vector)),
        "searchsorted in 1,000": call("searchsorted", ascending(fixed(1000)), real(vector)),
        "median": call("median", unit(vector)),
    },
    "cumulative": {
        "cumsum": call("cumsum", unit(vector)),
        "cumsum, axis 0": call("cumsum", unit(square), axis=0),
        "cumsum, axis 1": call("cumsum", unit(square), axis=1),
        "cumprod": call("cumprod", near_one(vector)),
        "diff": call("diff", real(vector)),
    },
    "einsum": {
        **einsum("i,i->", vector, vector, in_numpy=np.dot),
        **einsum("ij,ij->i", square, square, in_numpy=np.vecdot),
        **einsum("ij,j->i", square, side, in_numpy=np.matmul),
        **einsum("i,ij->j", side, square, in_numpy=np.matmul),
        **einsum("i,j->ij", side, side),
        **einsum("bij,bj->bi", stack(4, 4), stack(4, of=16)),
        **einsum(
            "bi,ij,bj->b",
            *[stack(10), fixed(10, 10), stack(10)],
            in_numpy=lambda x, a, y: np.einsum("bj,bj->b", x @ a, y),
        ),
    },
    "small-linalg": linear_algebra(stack(4, 4), stack(4, 1, of=16)),
    "large-linalg": linear_algebra(square, lambda n: (isqrt(n), 1)),
}
