"""The ways that only long loops take, against NumPy: long tiles, strips, streamed results and plans
with little scratch.

Elements are small whole numbers wherever a result must be exact.
"""

import dimwise as dw
import numpy as np
import pytest
import scipy.special
from support import assert_same, declare

STEPS = [1, 2, 3, -1]


def whole(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def spaced(array, step):
    """The same elements, `step` apart along the last axis. What lies between must not count."""
    filler = np.nan if array.dtype.kind == "f" else 99
    room = np.full((*array.shape[:-1], abs(step) * array.shape[-1]), filler, array.dtype)
    room[..., ::step] = array
    return room[..., ::step]


def each_alone(build, arrays, **options):
    inputs, _ = declare(arrays, symbolic=True)
    return [dw.function(inputs, output, **options) for output in build(dw, *inputs)]


def assert_exact(functions, build, arrays, *layouts):
    expected = build(np, *arrays)
    for given in layouts:
        for at, (function, wanted) in enumerate(zip(functions, expected, strict=True)):
            assert np.array_equal(function(*given), wanted), (at, [x.strides for x in given])


def arithmetic(m, x, y):
    first = y[:, 0, None]
    return [
        x + y,
        x - first,
        x * y + (x + 1) * y,
        (x + y) + first * first,
        (x == y).astype(x.dtype) * y,
        x.sum(-1),
        x.max(-1),
        (x * y).sum(-1),
        (x * x).sum(-1),
        (x * first).sum(-1),
        (x * y).sum(),
        (x * y).sum(0),
        ((x == 0).astype(x.dtype) - y).sum(-1),
        m.count_nonzero(x > 0),
    ]


@pytest.mark.parametrize("simd", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_spacing_around_the_lengths_of_tiles(dtype, simd):
    functions = each_alone(arithmetic, [whole((2, 2), dtype)] * 2, simd=simd)
    lines = [(1, n) for n in [2, 15, 129, 256, 513, 1025, 2049, 16_384, 16_385, 40_001]]
    for shape in [*lines, (3, 20_000), (41, 1024), (150, 316), (1100, 37), (9000, 4)]:
        x, y = whole(shape, dtype), whole(shape, dtype, 1)
        steps = [*zip(STEPS, STEPS, strict=True), (1, 2), (2, 3)]
        assert_exact(
            functions, arithmetic, [x, y], *([spaced(x, i), spaced(y, j)] for i, j in steps)
        )


def test_a_long_sum_keeps_its_digits():
    x = dw.tensor("x", (dw.size("n"),), "float32")
    values = np.full(3_000_001, 0.1, "f4")
    for output, term in [(x.sum(), float(values[0])), ((x * x).sum(), float(values[0] ** 2))]:
        for step in [1, 2]:
            total = dw.function([x], output)(spaced(values, step))
            assert abs(total / (term * len(values)) - 1) < 1e-6


def indexed(m, x, index):
    def added(values):
        if m is dw:
            return x.at[index].add(values)
        result = x.copy()
        np.add.at(result, index, values)
        return result

    return [x[index], x[::-1][index], x[:, 0][index], x[:, ::-1][index], added(x)]


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_rows_of_a_large_array_are_picked(dtype):
    functions = each_alone(indexed, [whole((2, 2), dtype), np.arange(2)])
    for columns in [2, 3, 4, 8, 11, 16, 70]:
        x = whole((300_000 // columns, columns), dtype)
        index = np.random.default_rng(0).integers(-len(x), len(x), len(x))
        layouts = ([spaced(x, step), spaced(index, step)] for step in STEPS)
        assert_exact(functions, indexed, [x, index], *layouts)
    index[-1] = len(x)
    for function in functions:
        with pytest.raises(IndexError):
            function(x, index)


def transposed(m, x, y):
    return [x + y.T, (x * y.T).sum(1), (x * y.T).sum(0), m.where(y.T > 0, x, y.T)]


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_transposed_operands(dtype):
    functions = each_alone(transposed, [whole((2, 2), dtype)] * 2)
    for rows, columns in [(33, 64), (131, 700), (1031, 1027)]:
        x, y = whole((rows, columns), dtype), whole((columns, rows), dtype, 1)
        layouts = [[x, spaced(y, step)] for step in [*STEPS, 4]]
        assert_exact(functions, transposed, [x, y], *layouts, [x, spaced(y.T, -1).T])


def streamed(m, x, y):
    return [
        x + y,
        x * y[0],
        x[:, 0, None] - y,
        m.concatenate([x[:, :5], x - y], axis=1),
        abs(x - y) + x,
    ]


@pytest.mark.parametrize("simd", dw.simd_levels())
def test_results_that_pass_the_caches_by(simd):
    functions = each_alone(streamed, [whole((2, 2), "f8")] * 2, simd=simd)
    for shape in [(700_001, 3), (701, 3001)]:
        x, y = whole(shape, "f8"), whole(shape, "f8", 1)
        assert_exact(functions, streamed, [x, y], [x, y], [spaced(x, 2), y])


def with_two_passes(m, x):
    special = dw.special if m is dw else scipy.special
    pairs = x.reshape(-1, 2)
    return [
        m.exp(x).var(),
        special.logsumexp(2 * x, axis=1),
        (m.exp(x) / m.exp(x).sum(0)).max(1),
        m.cos(m.broadcast_to(pairs[:, 0], (2, *pairs[:, 0].shape)) * pairs.T).mean(0),
    ]


def test_a_plan_with_little_scratch_gives_the_same():
    x = np.random.default_rng(0).normal(size=(4200, 4100))
    functions = each_alone(with_two_passes, [x])
    for given in [x[:50, :60], x, x[:50, :60]]:
        for function, expected in zip(functions, with_two_passes(np, given), strict=True):
            assert_same(function(given), expected)


def test_a_draw_that_is_made_twice_is_the_same_draw():
    n = dw.size("n")
    draws = dw.random.Generator().gamma(2.0, size=(3000, n))
    options = {"seed": 1, "sizes": {"n": 3000}}
    stored = dw.function([], draws)(**options)
    assert_same(dw.function([], draws.var(1))(**options), stored.var(1))


def test_a_sum_of_negative_zeros_is_the_same_in_every_column():
    x = dw.tensor("x", (2, dw.size("n")))
    f = dw.function([x], (x * 2).sum(0))
    for columns in [513, 1025, 2049]:
        assert np.signbit(f(np.full((2, columns), -0.0))).all()
