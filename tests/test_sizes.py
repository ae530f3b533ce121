"""Sizes flow into tensors and back, and stay symbolic."""

import itertools
import re

import dimwise as dw
import numpy as np
import pytest
from support import assert_same, check

n, m = dw.size("n"), dw.size("m")


def test_computed_sizes_stay_symbolic():
    x = dw.tensor("x", (n, m))
    shape = dw.asarray(x.shape)
    assert dw.arange(x.shape[0] * 2).shape == (2 * n,)
    assert dw.arange(1, n + 1).shape == (n,)
    assert x.reshape(x.shape[1], -1).shape == (m, n)
    assert x.reshape(shape[::-1]).shape == (m, n)
    assert dw.zeros(shape * 2 + 1).shape == (2 * n + 1, 2 * m + 1)
    assert dw.ones(shape.prod()).shape == (n * m,)
    assert dw.zeros(dw.concatenate([shape[1:], [3]])).shape == (m, 3)
    assert dw.zeros(dw.stack([shape[1], n // 2])).shape == (m, n // 2)
    assert dw.zeros(dw.maximum(n, 3)).shape[0].subs(n=1) == 3
    assert dw.broadcast_to(x[:, :, None], (*x.shape, n)).shape == (n, m, n)
    assert dw.zeros(np.int64(2) * n + np.int32(1)).shape == (2 * n + 1,)


@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("dw.concatenate([x, x, x[:, :0] @ x[:0]])", (3 * n, m)),
        ("dw.stack([x, x], -1)", (n, m, 2)),
        ("dw.tile(x, (2, n))", (2 * n, m * n)),
        ("dw.repeat(x, 3, 1)", (n, 3 * m)),
        ("dw.repeat(x, m, 0)", (n * m, m)),
        ("dw.roll(x, 3, 0)", (n, m)),
        ("dw.pad(x, ((1, 2), (0, n)), 'reflect')", (n + 3, m + n)),
        ("dw.diff(x, prepend=0)", (n, m)),
        ("dw.cumulative_sum(x, axis=0, include_initial=True)", (n + 1, m)),
        ("dw.convolve(x[0], x[:, 0])", (n + m - 1,)),
        ("dw.sliding_window_view(x, 3, 0)", (n - 2, m, 3)),
        ("dw.diag(x[0], -2)", (m + 2, m + 2)),
        ("dw.outer(x, x[0])", (n * m, m)),
        ("dw.split(dw.tile(x, 2), 2, 1)[1]", (n, m)),
        ("dw.linspace(0, 1, n + 1)", (n + 1,)),
        ("dw.eye(n, m)", (n, m)),
        ("dw.quantile(x, [0.1, 0.9], 1, keepdims=True)", (2, n, 1)),
        ("dw.unique_inverse(x).inverse_indices", (n, m)),
    ],
)
def test_exact_shapes(expression, shape):
    assert eval(expression, {**globals(), "x": dw.tensor("x", (n, m))}).shape == shape


def test_sizes_mix_with_tensors():
    def code(xp, x):
        rows, columns = x.shape
        return [
            x / rows + columns,
            xp.arange(2 * rows * columns).reshape(rows, 2, columns),
            xp.sqrt(x.size) * xp.asarray(x.shape),
            xp.eye(rows, columns, rows - columns),
            xp.linspace(0, rows, columns),
        ]

    for shape in [(2, 3), (4, 1)]:
        check(lambda x: code(dw, x), lambda x: code(np, x), np.ones(shape, "f4"))


def test_empty_tensors_reshape_to_any_empty_shape():
    shapes = [s for rank in (1, 2, 3) for s in itertools.product([0, 1, 2], repeat=rank) if 0 in s]
    for old, new in itertools.product(shapes, repeat=2):
        x = dw.tensor("x", old)
        assert (x.reshape(new) + 1).eval({x: np.zeros(old)}).shape == new


@pytest.mark.parametrize("optimize", ["full", "none"])
def test_sizes_that_are_known_only_at_the_call(optimize):
    k, shape = dw.tensor("k", (), "int32"), dw.tensor("shape", (2,), "int64")
    outputs = [dw.arange(k * 2), dw.arange(6).reshape(shape), dw.ones(k) + dw.arange(k)]
    f = dw.function([k, shape], outputs, optimize=optimize)
    for count, lengths in [(3, [2, 3]), (0, [6, 1])]:
        expected = [np.arange(count * 2), np.arange(6).reshape(lengths), 1.0 + np.arange(count)]
        for result, wanted in zip(f(count, lengths), expected, strict=True):
            assert_same(result, wanted)
    with pytest.raises(dw.ShapeError, match="cannot reshape"):
        f(1, [4, 2])
    with pytest.raises(dw.ShapeError, match="negative"):
        f(-1, [2, 3])


def test_a_length_that_depends_on_data_is_one_bounded_symbol():
    x, counts = dw.tensor("x", (n, 3)), dw.tensor("counts", (n,), "int64")
    mask = x > 0
    (count,) = x[mask].shape
    assert count.symbols != ["n"]
    assert (count <= 3 * n) is True
    assert dw.argwhere(mask).shape == (count, 2)
    assert dw.nonzero(mask)[1].shape == dw.flatnonzero(mask).shape == (count,)
    assert dw.zeros(mask.sum()).shape == dw.zeros(dw.count_nonzero(mask)).shape == (count,)
    unique = dw.unique_all(x)
    assert unique.values.shape == unique.counts.shape == unique.indices.shape
    assert (unique.values.shape[0] <= 3 * n) is True
    assert dw.repeat(x[:, 0], counts).shape == dw.repeat(x[:, 1], counts).shape
    assert dw.repeat(x[:, 0], [2, 0, 5]).shape == (7,)


def test_declared_lengths_are_solved_or_checked():
    odd, flat, row = dw.tensor("odd", (2 * n + 1,)), dw.tensor("flat", (n * m,)), dw.tensor("r", m)
    f = dw.function([odd, flat], [dw.arange(n), flat.reshape(n, m)])
    positions, matrix = f(np.ones(5), np.arange(6.0))
    assert (positions.tolist(), matrix.shape) == ([0, 1], (2, 3))
    with pytest.raises(dw.ShapeError, match=r"odd has length 4.*2\*n \+ 1"):
        f(np.ones(4), np.ones(6))
    with pytest.raises(dw.ShapeError, match="flat has length 7"):
        f(np.ones(5), np.ones(7))
    g = dw.function([flat, row], flat.reshape(n, m) + row)
    assert g(np.ones(8), np.ones(2)).shape == (4, 2)
    h = dw.function([flat], flat.reshape(n, m))
    assert h(np.ones(8), sizes={"m": 4}).shape == (2, 4)
    with pytest.raises(dw.ShapeError, match="do not determine"):
        h(np.ones(8))


def test_a_comparison_that_sizes_decide_keeps_a_length_symbolic():
    n = dw.size("n")
    count = dw.asarray(n)
    assert dw.zeros(dw.where((count < 0) | (count == -1), 7, count + 1)).shape == (n + 1,)
    assert dw.zeros(dw.stack([count, count + 2]).max()).shape == (n + 2,)
    undecided = dw.zeros(dw.where(count < 3, 7, count))
    assert [len(undecided.eval(sizes={"n": value})) for value in (2, 4)] == [7, 4]


@pytest.mark.parametrize("optimize", ["full", "none"])
def test_integer_tensors_wrap_around_and_sizes_do_not(optimize):
    def at_large(tensor):
        return tensor.eval(sizes={n: 2**40 + 1}, optimize=optimize)

    value, exact = dw.asarray(n), np.array([2**40 + 1])
    for build in [lambda x: x * x, lambda x: x * 6364136223846793005 // 7 + 1, lambda x: 3 * x - 1]:
        assert at_large(build(value)) == build(exact)
    with pytest.raises(OverflowError, match=r"n\*n overflows"):
        at_large(dw.asarray(n * n))


@pytest.mark.parametrize(
    "build",
    [
        lambda: dw.zeros(2**70),
        lambda: dw.arange(0, 2**70, 7),
        lambda: dw.arange(1e300),
        lambda: dw.pad(dw.tensor("x", n), 2**62),
        lambda: dw.tile(dw.ones(n), 2**62).eval(sizes={n: 4}),
        lambda: dw.repeat(dw.ones(n), dw.full(n, 2**62)).eval(sizes={n: 4}),
        lambda: dw.ones((n, n, n)).sum().eval(sizes={n: 2**30}),
    ],
)
def test_a_length_beyond_64_bits_is_refused(build):
    with pytest.raises((OverflowError, ValueError), match=r"overflows|out of range"):
        build()


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_a_long_chain_of_convolutions(mode):
    def chain(xp, x, weights):
        for _ in range(20):
            x = xp.convolve(x, weights, mode)
        return x

    values = np.random.default_rng(0).random(30)
    check(lambda *x: chain(dw, *x), lambda *x: chain(np, *x), values, [0.5, 0.25, 0.25])


def test_the_length_of_a_slice_prints_as_what_it_is():
    x, k = dw.tensor("x", n), dw.tensor("k", (), "int64")
    for key in [lambda k: np.s_[:k], lambda k: np.s_[k:], lambda k: np.s_[k::-1]]:
        text = re.sub(r"k_\d+", "k", str(x[key(k)].shape[0]))
        assert "(k < 0)" in text
        for length, bound in itertools.product(range(4), range(-5, 6)):
            printed = eval(text, {"n": length, "k": bound, "clip": np.clip})
            assert printed == len(range(length)[key(bound)])
