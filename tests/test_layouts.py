"""Loops over short, long and strided axes, whichever shape of tile they take, against NumPy.

Elements are small whole numbers, so that sums are exact in any order.
"""

import itertools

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
                    assert np.array_equal(result, wanted, equal_nan=True), (
                        at,
                        name,
                        arrays[0].shape,
                    )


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


def of_vectors(m, x, y):
    """Each is a loop of one op."""
    return [x + y, x - y, x * y, x / y, 2 - x, x / 4, 3 / y, x[::-1] - y]


def of_products(m, x, y, square):
    return [x @ square, m.einsum("bi,ij,bj->b", x, square, y), x.T @ y, x.T + y.T[::-1]]


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_operands_that_lie_differently(dtype, level):
    rng = np.random.default_rng(2)

    def compare(build, shapes, cases):
        inputs = [dw.tensor(f"x{at}", shape, dtype) for at, shape in enumerate(shapes)]
        functions = [dw.function(inputs, output, simd=level) for output in build(dw, *inputs)]
        for case in cases:
            arrays = [rng.choice([-4, -1, 2, 8], shape).astype(dtype) for shape in case]
            expected = build(np, *arrays)
            for first, rest in itertools.product(LAYOUTS, repeat=2):
                given = [LAYOUTS[first](arrays[0]), *map(LAYOUTS[rest], arrays[1:])]
                for at, (function, wanted) in enumerate(zip(functions, expected, strict=True)):
                    assert np.array_equal(function(*given), wanted), (at, first, rest, case)

    compare(of_vectors, [(a,), (a,)], [[n, n] for n in [1, 15, 16, 17, 32, 33, 257, 40_001]])
    sizes = [(1, 1), (7, 3), (33, 10), (1000, 13), (67, 37), (130, 70)]
    compare(of_products, [(a, b), (a, b), (b, b)], [[(m, n), (m, n), (n, n)] for m, n in sizes])


def choices(m, x, y, mask):
    product = x * y
    return [
        m.where(mask, x, y),
        m.where(mask, product, y) + 1,
        m.where(mask, 3, product) - product,
        m.where(mask[0], product, product),
        m.where(mask[:, 0, None], m.where(x > y, -x, np.nan), x / 4),
        m.where(product < 0, 0, product).sum(1),
        m.where(mask, x + product, y * y).sum(),
        m.where(mask[0, 0], x, y) * 2,
    ]


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_choices_among_arithmetic(dtype, level):
    rng = np.random.default_rng(6)
    shapes = [(1, n) for n in [*range(1, 20), 47, 48, 49, 97, 255]] + SHAPES
    cases = [
        [*rng.integers(-3, 4, (2, *shape)).astype(dtype), rng.random(shape) < 0.5]
        for shape in shapes
    ]
    check(choices, [(a, b)] * 3, cases, level)


@pytest.mark.parametrize("count", [5, 3000, 70_001])
def test_one_odd_index_among_many(count):
    """Indices that count from the start are read where they lie, which each call decides anew."""
    x, index = dw.tensor("x", (a,)), dw.tensor("index", (b,), "int64")
    picked, summed = x[index], x.at[index].add(1.0)
    functions = [dw.function([x, index], y) for y in [[picked], [summed], [picked, summed]]]
    values, plain = np.arange(100.0), np.random.default_rng(3).integers(0, 100, count)
    for at, odd in itertools.product(
        [0, count // 2, count - 1], [99, -1, 100, -100, -101, 2**63 - 1, 0]
    ):
        indices = plain.copy()
        indices[at] = odd
        given = indices.copy()
        if -100 <= odd < 100:
            wanted = [values[indices], added(np, values, indices, 1.0)] * 2
            results = [result for function in functions for result in function(values, given)]
            assert all(map(np.array_equal, results, wanted))
        else:
            for function in functions:
                with pytest.raises(IndexError, match=f"index {odd} is out of range"):
                    function(values, given)
        assert np.array_equal(given, indices)


def parts_of_sorts(m, x):
    rows = m.sort(x, axis=1)
    parts = [rows[:, :5], rows[:, -3:], rows[:, 2], rows[1, ::-7], rows[:, 9:9], rows[::-1]]
    return [*parts, m.sort(x, axis=0)[1], m.median(x, axis=1), m.median(x)]


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_a_sort_orders_the_part_that_is_read(dtype, level):
    rng = np.random.default_rng(4)
    shapes = [(3, 10), (2, 301), (3, 5000), (700, 20)]
    cases = [[rng.integers(-99, 99, shape).astype(dtype)] for shape in shapes]
    check(parts_of_sorts, [(a, b)], cases, level)


@pytest.mark.parametrize("odd", [1.0, -0.0, np.nan, np.inf, -np.inf, -5e-324])
def test_a_sort_keeps_each_element(odd):
    x = dw.tensor("x", (a,))
    f, rng = dw.function([x], dw.sort(x)), np.random.default_rng(5)
    for length in [7, 64, 3000]:
        array = rng.choice([odd, odd, odd, 0.0, 2.5, -5e-324], length)
        np.testing.assert_array_equal(f(array), np.sort(array))
        assert sorted(f(array).view("int64")) == sorted(array.view("int64"))


@pytest.mark.parametrize("shape", [(50, 2), (50, 5), (5, 50), (30, 2500), (2500, 30), (511, 9)])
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
