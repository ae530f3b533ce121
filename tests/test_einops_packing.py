"""pack, unpack and parse_shape, against einops."""

import dimwise as dw
import einops
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, check

shapes = st.lists(st.integers(1, 3), max_size=2)


@given(shapes, st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=1, max_size=4), shapes)
def test_round_trip(before, packed, after):
    pattern = " ".join([*"ab"[: len(before)], "*", *"yz"[: len(after)]])
    rng = np.random.default_rng(0)
    arrays = [rng.random([*before, *shape, *after]) for shape in packed]

    def round_trip(module, *tensors):
        whole, shapes = module.pack(tensors, pattern)
        return [whole, *module.unpack(whole, shapes, pattern)]

    check(lambda *xs: round_trip(dw, *xs), lambda *xs: round_trip(einops, *xs), *arrays)
    whole, *pieces = round_trip(dw, *arrays)
    for ours, theirs in zip([whole, *pieces], round_trip(einops, *arrays), strict=True):
        assert_same(ours, theirs)
    assert all(np.shares_memory(piece, whole) for piece in pieces if piece.size)
    assert dw.pack(arrays, pattern)[1] == einops.pack(arrays, pattern)[1]


@pytest.mark.parametrize("packed", [[[-1], [2]], [[], [2, -1], [3]], [[10], [-1]]])
def test_one_length_is_inferred(packed):
    x = np.arange(20).reshape(2, 10)
    check(*(lambda x, m=m: m.unpack(x, packed, "b *") for m in [dw, einops]), x)
    for pair in zip(dw.unpack(x, packed, "b *"), einops.unpack(x, packed, "b *"), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize(
    "packed", [[[4], [5]], [[11], [-1]], [[-1], [-1]], [[3, -1]], [[-2], [12]]]
)
def test_pieces_must_fill_the_axis(packed):
    x, symbolic = np.zeros(10), dw.tensor("x", (dw.size("n"),))
    with pytest.raises(dw.ShapeError):
        dw.unpack(x, packed, "*")
    with pytest.raises(dw.ShapeError):
        dw.unpack(symbolic, packed, "*")[0].eval({symbolic: x})


def test_dims_come_back():
    batch, h, w = dw.Dim("batch"), dw.Dim("h"), dw.Dim("w", 3)
    tensors = [dw.tensor("x", (batch, h, w)), dw.tensor("y", (batch, w)), dw.tensor("z", (batch,))]
    whole, packed = dw.pack(tensors, "batch *")
    assert whole.dims == ("batch", None)
    assert packed == [tensor.shape[1:] for tensor in tensors]
    assert [x.type for x in dw.unpack(whole, packed, "batch *")] == [x.type for x in tensors]
    with pytest.raises(dw.ShapeError, match="batch names axis 0"):
        dw.pack(tensors, "* batch")


@pytest.mark.parametrize(
    "pattern", ["a b", "* *", "a a *", "(a) *", "... *", "_ *", "1 *", "a b c *", "a *"]
)
def test_bad_packing(pattern):
    arrays = [np.zeros((2, 3)), np.zeros((3, 3))]
    with pytest.raises((einops.EinopsError, ValueError)):
        einops.pack(arrays, pattern)
    with pytest.raises(dw.ShapeError, match=r"\^"):
        dw.pack(arrays, pattern)


@pytest.mark.parametrize("pattern", ["r 1 c", "_ _ c", "... c", "r ... 1 3", "r () (c)", "7 ... ω"])
def test_parse_shape(pattern):
    x = np.zeros((7, 1, 3))
    assert dw.parse_shape(x, pattern) == einops.parse_shape(x, pattern)
    assert dw.parse_shape(dw.asarray(x), pattern) == einops.parse_shape(x, pattern)


@pytest.mark.parametrize(
    "pattern", ["i i j", "a b", "(a b) c d", "a 1 c", "a b 5", "a b c d ...", "a *"]
)
def test_bad_shapes(pattern):
    with pytest.raises(dw.ShapeError, match=r"\^"):
        dw.parse_shape(np.zeros((2, 3, 4)), pattern)


def test_symbolic_shapes():
    n = dw.size("n")
    assert dw.parse_shape(np.zeros((7, 1)), "r 1") == {"r": 7}
    assert dw.parse_shape(dw.tensor("x", (2 * n, 1)), "r 1") == {"r": 2 * n}
    with pytest.raises(dw.ShapeError, match="not known to have length 3"):
        dw.parse_shape(dw.tensor("x", (n, 1)), "3 c")
