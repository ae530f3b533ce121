"""Under "same-draws", a part of a result has the bits that it has in the whole."""

import dimwise as dw
import numpy as np
import pytest
from support import assert_same

row = dw.Dim("row")
GROUPS = np.repeat(np.arange(5), 40)


def fixed(*shape, like):
    return np.random.default_rng(1).normal(size=shape).astype(like.dtype)


def definite(n, like):
    return (np.cov(fixed(n, 3 * n, like=like)) + np.eye(n)).astype(like.dtype)


def recurrent(x):
    def step(carry, _):
        return dw.tanh(carry.sum(-1, keepdims=True) + carry @ fixed(5, 5, like=x)), None

    return dw.scan(step, x, length=4)[0]


# The axes after the first, and what is computed for each row.
CASES = {
    "short sum": ((9,), lambda x: x.sum(1)),
    "long sum": ((20_000,), lambda x: x.sum(1)),
    "product": ((40,), lambda x: (1 + x / 10).prod(1)),
    "middle sum": ((70, 3), lambda x: x.sum(1)),
    "two sums": ((12, 40), lambda x: dw.concatenate([x.sum(1), dw.exp(x).sum(2)], 1)),
    "sum of two axes": ((50, 2, 7), lambda x: x.sum((1, 3))),
    "squares": ((50,), lambda x: ((x / x.dtype.type(3)) ** 2).sum(1)),
    "sums by group": ((200,), lambda x: x[:, :5].at[:, GROUPS].add(x).at[:, GROUPS].add(x * x)),
    "running sum": ((50, 2), lambda x: x.cumsum(1)),
    "times a vector": ((50,), lambda x: x @ fixed(50, like=x)),
    "times a short vector": ((20,), lambda x: x @ fixed(20, like=x)),
    "times a matrix": ((300,), lambda x: x @ fixed(300, 65, like=x)),
    "matrix times each": ((50, 1), lambda x: fixed(70, 50, like=x) @ x),
    "each times itself": ((3, 40), lambda x: x @ x.mT),
    "dots": ((1, 100), lambda x: x @ x.mT),
    "small systems": ((5, 1), lambda x: dw.linalg.solve(definite(5, x), x)),
    "large systems": ((40, 1), lambda x: dw.linalg.solve(definite(40, x), x)),
    "factors": ((4, 9), lambda x: dw.linalg.cholesky(x @ x.mT)),
    "eigenvalues": ((4, 9), lambda x: dw.linalg.eigvalsh(x @ x.mT)),
    "singular values": ((4, 9), dw.linalg.svdvals),
    "loop": ((5,), recurrent),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("case", CASES)
def test_rows_depend_on_neither_their_number_nor_their_layout(case, dtype):
    shape, build = CASES[case]
    x = dw.tensor("x", (row, *shape), dtype)
    out = dw.specify_shape(y := build(x), (row, *y.shape[1:]))
    f = dw.function([x], out, optimize="same-draws")
    values = np.random.default_rng(0).normal(size=(150, *shape)).astype(dtype)
    whole = f(values)
    plain = dw.function([x], out, optimize="none")(values)
    assert_same(whole, plain, rtol=1e-10 if dtype == "float64" else 1e-2)
    assert f(np.asfortranarray(values)).tobytes() == whole.tobytes()
    for part in [slice(0, 1), slice(3, 5), slice(7, 16), slice(20, 90), slice(None, None, -3)]:
        assert f(values[part]).tobytes() == whole[part].tobytes()


@pytest.mark.parametrize("terms", [1, 2, 3])
def test_a_product_of_few_terms_gives_each_row_the_same_bits(terms):
    rng, d, h = np.random.default_rng(terms), dw.Dim("d"), dw.Dim("h")
    a, b = dw.tensor("a", (d, terms)), dw.tensor("b", (h, terms))
    f = dw.function([a, b], [a @ b.T, a @ b[0]], optimize="same-draws")
    left, right = rng.normal(size=(600, terms)), rng.normal(size=(500, terms))
    whole = f(left, right)
    for part in [left[:1], left[:4], left[:5], left[:40], np.asfortranarray(left)]:
        for result, expected in zip(f(part, right), whole, strict=True):
            np.testing.assert_array_equal(result, expected[: len(part)])
