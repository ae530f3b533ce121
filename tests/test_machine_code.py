"""Machine code agrees with the tile machine, which runs everything under `optimize="none"`."""

import dimwise as dw
import numpy as np
import pytest
from graphs import random_arrays, random_program
from support import DTYPES, assert_same, declare

UNARY = """negative abs sign reciprocal invert floor ceil trunc rint sqrt exp tanh log isnan isinf
    isfinite signbit"""
BINARY = """add subtract multiply divide floor_divide remainder maximum minimum equal not_equal less
    less_equal greater greater_equal bitwise_and bitwise_or bitwise_xor left_shift right_shift
    copysign hypot"""


def compare(inputs, outputs, arrays, rtol=None):
    """Without `rtol`, bit for bit."""
    f = dw.function(inputs, outputs)
    expected = dw.function(inputs, outputs, optimize="none")(*arrays, seed=1)
    for result, wanted in zip(f(*arrays, seed=1), expected, strict=True):
        if rtol:
            assert_same(result, wanted, rtol)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)
            np.testing.assert_array_equal(*(np.signbit(x[x == 0]) for x in (result, wanted)))
    return "machine code" in f.explain()


def awkward(dtype):
    if dtype.kind == "f":
        return np.array(
            [0, -0.0, 1, -1.5, 2.5, 300.7, 1e-40, -3e38, np.inf, -np.inf, np.nan], dtype
        )
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array([x for x in [0, 1, 2, 7, 64, -1, -5, low, high] if low <= x <= high], dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_scalar_ops(dtype):
    def step(carry, x):
        # Each operand is a carry, so that no work can leave the loop.
        (a, b), ys = carry[:2], [dw.where(carry[0] > carry[1], *carry[:2])]
        calls = [(name, [a]) for name in UNARY.split()] + [(x, [a, b]) for x in BINARY.split()]
        for name, operands in [*calls, ("right_shift", [a, 3]), ("left_shift", [a, 3])]:
            try:
                ys.append(getattr(dw, name)(*operands))
            except TypeError:
                assert dtype.kind in "bf"
        return x, ys + [a.astype(target) for target in DTYPES]

    arrays = [np.tile(x.ravel(), 2) for x in np.meshgrid(awkward(dtype), awkward(dtype))]
    (a, b), _ = declare(arrays, symbolic=True)
    assert compare([a, b], dw.scan(step, (a[0], b[0]), (a, b))[1], arrays)


@pytest.mark.parametrize("seed", range(10))
def test_random_bodies(seed):
    rng, compiled = np.random.default_rng(seed), 0
    for _ in range(20):
        first, second = random_arrays(rng, lengths=(1, 2, 3))
        run = random_program(rng, [first, second], steps=rng.integers(1, 12), without=["mask"])
        arrays = [first, np.stack([second, -second, second / 2])]
        (start, xs), _ = declare(arrays, symbolic=rng.random() < 0.3)

        def step(carry, x, run=run):
            ys = run(dw, carry, x)
            return dw.sin(carry + sum(y.sum() for y in ys)), ys

        last, ys = dw.scan(step, start, xs, reverse=rng.random() < 0.5)
        compiled += compare([start, xs], [last, *ys], arrays, rtol=1e-8)
    assert compiled >= 10


@pytest.mark.parametrize("seed", range(5))
def test_random_scalar_regions(seed):
    rng, compiled = np.random.default_rng(seed), 0
    for _ in range(12):
        arrays = random_arrays(rng, lengths=(1, 2))
        inputs, _ = declare(arrays, symbolic=False)
        programs = [random_program(rng, arrays, steps=12) for _ in range(10)]
        outputs = [output for run in programs for output in run(dw, *inputs)]
        compiled += compare(inputs, outputs, arrays, rtol=1e-8)
    assert compiled >= 4


def test_indices_that_depend_on_the_carry():
    table, moves = dw.tensor("table", (dw.size("n"), 2)), dw.tensor("moves", (9,), "int64")

    def step(carry, move):
        at, counts = carry
        counts = counts.at[at % 3].add(table[at, 0]).at[move].set(counts[at % 3 - 1] + 1)
        return (dw.cond(move < 0, lambda: -at, lambda: at + 41 * move), counts), table[at]

    (at, counts), rows = dw.scan(step, (1, dw.zeros(3)), moves)
    arrays = [np.arange(1000.0).reshape(2, 500).T[::-1], [0, 2, -1, 1, 1, -3, 2, 2, 0]]
    assert compare([table, moves], [at, counts, rows], arrays)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_linear_algebra(order, dtype):
    def step(a, following):
        b, la = a[:, ::-1][:, :2] + 1, dw.linalg
        ys = [la.solve(a, b), la.solve(a.T, b), la.inv(a), la.det(a), *la.slogdet(a)]
        ys += [la.solve_triangular(a, b, lower=x, unit_diagonal=x) for x in (False, True)]
        ys += [la.cholesky(a), la.solve_triangular(a, b, lower=True), dw.argmax(a, 1)]
        return following, [*ys, dw.argmin(a), dw.cumsum(a, 0)]

    stack = np.random.default_rng(order).normal(size=(14, order, order)) / 4
    stack[:6] += np.eye(order)
    stack[6:] += np.eye(order)[::-1]
    stack[1, 0], stack[2, -1, -1], stack[3, 0, 0], stack[4] = 0, np.nan, np.inf, 0
    xs = dw.tensor("xs", stack.shape, dtype)
    tolerance = 1e-4 if dtype == "float32" else 1e-12
    assert compare([xs], dw.scan(step, xs[0], xs)[1], [stack.astype(dtype)], tolerance)


@pytest.mark.parametrize("start", [0, 1, 6, 40])
def test_boolean_carries_that_settle(start):
    def step(carry, x):
        seen, toggle, total = carry
        total = dw.where(seen, total + x, -total).sum() + toggle
        return (seen | (x >= [start, 2]), ~toggle, total), (seen, total)

    xs = dw.tensor("xs", (20,))
    last, ys = dw.scan(step, (dw.zeros(2, "bool"), True, 1.0), xs)
    assert compare([xs], [*last, *ys], [np.arange(20.0)])
