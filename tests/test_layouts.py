"""Loops over short, long and strided axes, whichever shape of tile they take, against NumPy.

Elements are small whole numbers, so that sums are exact in any order.
"""

import dimwise as dw
import numpy as np
import pytest

a, b, c = (dw.size(name) for name in "abc")

SHAPES = [(3, 3), (700, 2), (1001, 3), (345, 8), (90, 33), (9, 200), (40_003, 5), (70, 1100)]
STACKS = [(2, 3, 4), (301, 4, 4), (5, 700, 3), (40, 3, 17), (3, 9001, 7)]
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": np.asfortranarray,
    "alternate": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "padded": lambda x: np.concatenate([x, x], axis=-1)[..., : x.shape[-1]],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
}


def added(m, x, index, values):
    if m is dw:
        return x.at[index].add(values)
    result = x.copy()
    np.add.at(result, index, values)
    return result


def assigned(m, x, index, values):
    if m is dw:
        return x.at[index].set(values)
    result = x.copy()
    for at, row in zip(index, values, strict=True):
        result[at] = row
    return result


def of_matrix(m, x, rows, columns, places):
    row, column = x[0], x[:, 0, None]
    return [
        x * row + column,
        (x * row).sum(1),
        (x * column).sum(0),
        (x - row).max(1),
        (x - column).min(0),
        m.count_nonzero(x > row),
        x.argmax(0),
        x.argmin(1),
        x[rows],
        x[rows] * row,
        m.where(rows[:, None] > 0, x[rows], row),
        x[:, columns],
        x[rows[:, None], columns],
        m.take_along_axis(x, places, axis=1),
        added(m, x, rows, x * row),
        added(m, x, (rows[:, None], places), x),
        assigned(m, x, rows, x),
        m.concatenate([x * row, column], axis=1),
    ]


def of_stack(m, x):
    y = x * x[:, 0, None] + x[0]
    return [
        y,
        *(y.sum(axes) for axes in [0, 1, 2, (0, 1), (0, 2), (1, 2)]),
        *((x - x[..., 0, None]).max(axes) for axes in [0, 2, (1, 2)]),
        *(x.argmax(axis) for axis in range(3)),
        x + x[:, ::-1],
    ]


def check(build, shapes, cases, level):
    """Each output is compiled alone and with the others, which gives it other loops."""
    inputs = [
        dw.tensor(f"x{at}", shape, array.dtype)
        for at, (array, shape) in enumerate(zip(cases[0], shapes, strict=True))
    ]
    outputs = build(dw, *inputs)
    alone = [dw.function(inputs, output, simd=level) for output in outputs]
    together = dw.function(inputs, outputs, simd=level)
    for arrays in cases:
        expected = build(np, *arrays)
        for name, layout in LAYOUTS.items():
            given = [layout(array) for array in arrays]
            for results in [together(*given), [function(*given) for function in alone]]:
                for at, (result, wanted) in enumerate(zip(results, expected, strict=True)):
                    assert np.array_equal(result, wanted), (at, name, arrays[0].shape)


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_matrices_and_stacks(dtype, level):
    rng = np.random.default_rng(0)

    def whole(shape):
        return rng.integers(-3, 4, shape).astype(dtype)

    matrices = [
        [whole((m, n)), rng.integers(-m, m, m), rng.integers(0, n, n), rng.integers(0, n, (m, n))]
        for m, n in SHAPES
    ]
    check(of_matrix, [(a, b), (a,), (b,), (a, b)], matrices, level)
    check(of_stack, [(a, b, c)], [[whole(shape)] for shape in STACKS], level)


@pytest.mark.parametrize("shape", [(50, 2), (50, 5), (5, 50), (30, 2500), (2500, 30)])
def test_the_first_nan_is_the_extreme(shape):
    rng = np.random.default_rng(1)
    array = np.where(rng.random(shape) < 1 / max(shape), np.nan, rng.normal(size=shape))
    x = dw.tensor("x", (a, b))
    calls = [(name, axis) for name in ["argmax", "argmin", "max"] for axis in [0, 1]]
    f = dw.function([x], [getattr(x, name)(axis) for name, axis in calls])
    for layout in LAYOUTS.values():
        for result, (name, axis) in zip(f(layout(array)), calls, strict=True):
            np.testing.assert_array_equal(result, getattr(array, name)(axis))


def test_a_plan_follows_the_lengths_that_masks_give():
    x, y = dw.tensor("x", (a,)), dw.tensor("y", (a,))
    f = dw.function([x, y], [x[x > 0], y[y > 0], x[x > 0] + y[y > 1]])
    ramp = np.arange(6.0)
    for first, second in [(1, 0), (1, 0), (3, 2), (3, 1.5), (3, 0), (3, 2), (1, 0)]:
        xs, ys = ramp - first, ramp - second
        if (xs > 0).sum() != (ys > 1).sum():
            with pytest.raises(dw.ShapeError):
                f(xs, ys)
            continue
        expected = [xs[xs > 0], ys[ys > 0], xs[xs > 0] + ys[ys > 1]]
        assert all(map(np.array_equal, f(xs, ys), expected))


def test_results_do_not_share_memory_with_later_calls():
    x = dw.tensor("x", (a,))
    f = dw.function([x], x + 1)
    for length in [3, 128, 129, 5000]:
        results = [f(np.full(length, value)) for value in [1.0, 2.0, 3.0]]
        assert [set(result) for result in results] == [{2}, {3}, {4}]
