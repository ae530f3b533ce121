"""einsum, against NumPy and einops."""

import dimwise as dw
import einops
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DTYPES, assert_same, check


def values(*shape, dtype="f8"):
    return np.random.default_rng(shape).integers(0, 3, shape).astype(dtype)


@st.composite
def sums(draw):
    """Each operand's letters, the result's, and the operands."""
    lengths = {letter: draw(st.sampled_from([2, 3, 2, 4, 1, 0])) for letter in "abcdZ"}
    terms, arrays = [], []
    for _ in range(draw(st.integers(1, 4))):
        term = draw(st.lists(st.sampled_from([*lengths]), max_size=3))
        stretched = draw(st.sampled_from([*lengths, *"     "]))
        shape = [1 if letter == stretched else lengths[letter] for letter in term]
        if draw(st.integers(0, 3)) == 0:
            at = draw(st.integers(0, len(term)))
            term.insert(at, "...")
            shape[at:at] = draw(st.sampled_from([[], [2], [1], [3, 2], [3, 1]]))
        terms.append(term)
        arrays.append(values(*shape, dtype=draw(st.sampled_from(DTYPES))))
    used = sorted({letter for term in terms for letter in term})
    result = [letter for letter in used if letter == "..." or draw(st.booleans())]
    return terms, draw(st.permutations(result)), arrays


@settings(max_examples=300)
@given(sums(), st.booleans())
def test_subscripts(case, is_implied):
    terms, result, arrays = case
    pattern = ",".join(map("".join, terms)) + ("" if is_implied else "->" + "".join(result))
    check(lambda *xs: dw.einsum(pattern, *xs), lambda *xs: np.einsum(pattern, *xs), *arrays)
    ours, theirs = dw.einsum(pattern, *arrays), np.einsum(pattern, *arrays)
    assert_same(ours, theirs)
    assert np.shares_memory(ours, arrays[0]) or not np.shares_memory(theirs, arrays[0])


@given(sums(), st.sampled_from(["f8", ">f4", "c16", "O"]))
def test_words(case, dtype):
    terms, result, arrays = case
    arrays = [array.astype(dtype) for array in arrays]
    pattern = f"{', '.join(map(' '.join, terms))} -> {' '.join(result)}".replace("a", "größe")
    np.testing.assert_array_equal(dw.einsum(*arrays, pattern), einops.einsum(*arrays, pattern))


def test_lists_of_axes():
    a, b = values(2, 3, 4), values(4, 5)
    for arguments in [(a, [..., 30, 1], b, [1, 2]), (a, [0, 3, 1], b, [1, 2], [2, 0])]:
        assert_same(dw.einsum(*arguments), np.einsum(*arguments))
    assert_same(dw.einsum("abi,ij", a, b, optimize=True), a @ b)


def test_three_dtypes_promote_at_once():
    arrays = [values(3, dtype=dtype) for dtype in ["u2", "i2", "f4"]]
    assert_same(dw.einsum("i,i,i", *arrays), np.einsum("i,i,i", *arrays))


def test_gradient_through_a_diagonal_and_a_group():
    def ours(a, x):
        return dw.grad(dw.einsum(a, x, "i i, (i 2) ->"), [a, x])

    def theirs(a, x):
        return np.diag(x.reshape(3, 2).sum(1)), np.repeat(np.diag(a), 2)

    check(ours, theirs, values(3, 3), values(6))


def test_grouped_axes():
    def ours(q, k):
        return dw.einsum(q, k, "i (h d), j (h d) () -> (h i) 1 j", h=2)

    def theirs(q, k):
        return np.einsum("ihd,jhd->hij", q.reshape(3, 2, 4), k.reshape(5, 2, 4)).reshape(6, 1, 5)

    q, k = values(3, 8), values(5, 8, 1)
    check(ours, theirs, q, k)
    for dtype in ["f8", "c8"]:
        assert_same(ours(q.astype(dtype), k), theirs(q.astype(dtype), k))
    # One operand tells how to split another.
    check(
        lambda *xs: dw.einsum(*xs, "(a b), b -> a"),
        lambda x, y: x.reshape(-1, 3) @ y,
        values(12),
        values(3),
    )


def test_dims():
    country, state = dw.Dim("country", 4), dw.Dim("state", 4)
    x, y = dw.tensor("x", (country, state)), dw.tensor("y", (state, 2))
    assert dw.einsum(x, y, "a b, b c -> c a").dims == (None, "country")
    assert dw.einsum(x.by_name, x, "a b, a c -> a c b").dims == ("country", "state", "state")
    assert dw.einsum("ii->i", x).dims == (None,)
    with pytest.raises(dw.ShapeError, match="different dims"):
        dw.einsum(x, y, "a b, a c -> b c")


def test_lengths_are_checked_at_the_call():
    x, y = dw.tensor("x", (2, dw.size("n"))), dw.tensor("y", (dw.size("m"),))
    f = dw.function([x, y], dw.einsum("ij,j", x, y))
    with pytest.raises(dw.ShapeError, match="stands for"):
        f(values(2, 3), values(4))


def test_order():
    n = dw.size("n")
    a, v = dw.tensor("a", (n, n)), dw.tensor("v", (n,))
    assert dw.einops_plan("einsum", "ij,jk,k", a, a, v).contractions == ((1, 2), (0, 3))
    assert dw.einops_plan("einsum", "i,ij,jk", v, a, a).contractions == ((0, 1), (3, 2))


@pytest.mark.parametrize("count", [9, 100])
def test_long_chains(count):
    matrices = [np.random.default_rng(at).random((5, 5)) / 2 for at in range(count)]
    order = np.random.default_rng(0).permutation(count)
    pattern = ", ".join(f"i{at} i{at + 1}" for at in order) + f" -> i0 i{count}"
    assert_same(dw.einsum(*(matrices[at] for at in order), pattern), np.linalg.multi_dot(matrices))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("ij,jk->il", "l is not on the left"),
        ("ij,jk->ii", "i stands twice"),
        ("ij->i", "for 1 operands"),
        ("ij,ik", "length 2.*length 3"),
        ("ii,jk", "length 2.*length 3"),
        ("...j,jk->k", "no ellipsis"),
        ("i1,jk", "must be a letter"),
        ("ijk,jk", "rank is 2"),
    ],
)
def test_refusals(pattern, cause):
    a, b = values(2, 3), values(3, 4)
    with pytest.raises(ValueError, match=r"operand|subscript|dimension"):
        np.einsum(pattern, a, b)
    for make in [np.asarray, dw.asarray]:
        with pytest.raises(dw.ShapeError, match=cause):
            dw.einsum(pattern, make(a), b)
