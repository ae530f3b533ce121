"""rearrange, repeat and reduce, against einops."""

import gc
import math
from functools import partial

import dimwise as dw
import einops
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DTYPES, assert_same, check

REDUCTIONS = ["min", "max", "sum", "mean", "prod", "any", "all"]
FOREIGN = ["f2", "c8", "c16", "g", "M8[ns]", "m8[s]", "S3", "U5", ">f8", ">i2", "i1,f8", "O", "T"]


def values(shape, dtype="f8"):
    return np.random.default_rng(0).integers(0, 4, shape).astype(dtype)


@st.composite
def grouped(draw, words):
    groups, words = [], list(words)
    while words or draw(st.integers(0, 5)) == 0:
        count = draw(st.sampled_from([1, 1, 2, 2, 3, 0]))
        groups.append(words[:count])
        del words[:count]
    return groups


def spell(group):
    return group[0] if len(group) == 1 else f"({' '.join(group)})"


@st.composite
def cases(draw, operation):
    """A shape, a pattern and its lengths."""
    words = ["a", "höhe", "幅", "d_1", "e"][: draw(st.integers(0, 5))]
    lengths = {word: draw(st.integers(1, 4)) for word in words}
    left = draw(grouped(words + ["2"] * (operation == "reduce" and draw(st.booleans()))))
    shape = [math.prod(lengths.get(word, 2) for word in group) for group in left]
    unknown = {draw(st.sampled_from([*group, ""])) for group in left}
    given_lengths = {word: lengths[word] for word in words if word not in unknown}
    if draw(st.booleans()):
        at = draw(st.integers(0, len(left)))
        left.insert(at, ["..."])
        shape[at:at] = draw(st.lists(st.integers(1, 3), max_size=2))
        words.append("...")
    if operation == "reduce":
        words = [word for word in words if draw(st.booleans())]
    if operation == "repeat":
        words += ["r", "3"][: draw(st.integers(0, 2))]
        given_lengths |= {"r": draw(st.integers(0, 2))} if "r" in words else {}
    right = draw(grouped(draw(st.permutations(words))))
    return shape, " -> ".join(" ".join(map(spell, side)) for side in [left, right]), given_lengths


@st.composite
def laid_out(draw, array):
    """The same values in another order in memory, with gaps and reversed axes."""
    order = draw(st.permutations(range(array.ndim)))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2])) for _ in order]
    room = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
    view = room.transpose(np.argsort(order))[..., *(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


@pytest.mark.parametrize("operation", ["rearrange", "repeat"])
@given(data=st.data())
def test_moves_on_tensors(operation, data):
    shape, pattern, lengths = data.draw(cases(operation))
    ours, theirs = (
        partial(getattr(m, operation), pattern=pattern, **lengths) for m in [dw, einops]
    )
    check(ours, theirs, np.arange(math.prod(shape)).reshape(shape))


@settings(max_examples=300)
@given(cases("reduce"), st.sampled_from(REDUCTIONS), st.sampled_from(DTYPES))
def test_reductions(case, reduction, dtype):
    shape, pattern, lengths = case
    x = values(shape, "f4" if reduction == "mean" and dtype.kind != "f" else dtype)
    x = x % 2 if reduction == "prod" and dtype.kind == "f" else x
    ours, theirs = (
        partial(m.reduce, pattern=pattern, reduction=reduction, **lengths) for m in [dw, einops]
    )
    check(ours, theirs, x)
    assert_same(ours(np.asarray(x)), theirs(np.asarray(x)))


@pytest.mark.parametrize("operation", ["rearrange", "repeat"])
@settings(max_examples=400)
@given(data=st.data(), dtype=st.sampled_from(DTYPES + FOREIGN), writeable=st.booleans())
def test_moves_on_arrays(operation, data, dtype, writeable):
    shape, pattern, lengths = data.draw(cases(operation))
    x = data.draw(laid_out(np.arange(math.prod(shape)).astype(dtype).reshape(shape)))
    x.flags.writeable = writeable
    ours, theirs = (getattr(module, operation)(x, pattern, **lengths) for module in [dw, einops])
    np.testing.assert_array_equal(ours, theirs, strict=True)
    assert np.shares_memory(ours, x) == np.shares_memory(theirs, x)
    assert ours.flags.writeable == theirs.flags.writeable


@given(cases("reduce"), st.booleans())
def test_callables(case, keepdims):
    shape, pattern, lengths = case
    x = values(shape)
    expected = einops.reduce(x, pattern, lambda t, axes: (t * t).sum(axes), **lengths)

    def ours(x):
        return dw.reduce(
            x, pattern, lambda t, axes: (t * t).sum(axes, keepdims=keepdims), **lengths
        )

    check(ours, lambda _: expected, x)
    assert_same(ours(x), expected)


@pytest.mark.parametrize("make", [np.asarray, dw.asarray])
def test_bad_reductions(make):
    x = make(np.ones((2, 3), int))
    with pytest.raises(TypeError, match="mean of int64"):
        dw.reduce(x, "a b -> a", "mean")
    with pytest.raises(dw.ShapeError, match="no reduction 'median'"):
        dw.reduce(x, "a b -> a", "median")
    with pytest.raises(dw.ShapeError, match="must give the shape"):
        dw.reduce(x, "a b -> a", lambda t, _: t.sum(0))
    with pytest.raises(ZeroDivisionError):
        dw.reduce(x, "a b -> a", lambda *_: 1 // 0)
    with pytest.raises(dw.ShapeError, match="may not be empty"):
        dw.reduce(x[:, :0], "a b -> a", "max")


@pytest.mark.parametrize("dtype", ["f2", "c16", "g", "m8[s]", ">f4", ">u2", "O"])
@pytest.mark.parametrize("reduction", ["max", "sum", "any"])
def test_reductions_of_dtypes_that_graphs_lack(dtype, reduction):
    x = values((4, 6), dtype)
    ours, theirs = (m.reduce(x, "a (b 2) -> (b a) 1", reduction) for m in [dw, einops])
    np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("reduction", ["max", "sum"])
@pytest.mark.parametrize(
    ("shape", "pattern"),
    [
        ((3, 5, 62, 302), "b c (h 2) (w 2) -> b c h w"),
        ((5, 33, 14, 14), "b c (h 2) (w 2) -> b c h w"),
        ((3, 66, 150, 3), "b (h 3) (w 3) c -> b h w c"),
        ((3, 18, 22, 37), "b (h 2) (w 2) c -> b c h w"),
        ((7, 64, 320), "b (h 8) (w 8) -> w (b h)"),
        ((3, 3, 100003), "b c n -> b n"),
        ((700, 300, 7), "b c w -> b c"),
        ((3, 70001, 3), "b n c -> b c"),
    ],
)
def test_large_pools(shape, pattern, reduction, dtype):
    x = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    if dtype == "f8":
        x.flat[::1009] = np.nan
    assert_same(dw.reduce(x, pattern, reduction), einops.reduce(x, pattern, reduction))


@pytest.mark.parametrize("dtype", ["u1", "f2", "c16", "S7", ">f4", "i1,f8"])
def test_large_copies(dtype):
    x = np.random.default_rng(0).integers(0, 2000, (3, 310, 450)).astype(dtype)[:, ::-1]
    for pattern in ["c h w -> (h w c)", "c h w -> (c w h)"]:
        np.testing.assert_array_equal(
            dw.rearrange(x, pattern), einops.rearrange(x, pattern), strict=True
        )


def test_unaligned_fields():
    records = np.zeros((4, 6), "i1,f8")
    x = records["f1"]
    x[...] = values(x.shape)
    assert_same(dw.rearrange(x, "a b -> (b a)"), x.T.ravel())
    assert_same(dw.reduce(x, "a b -> b", "sum"), x.sum(0))


def test_a_view_keeps_its_base_and_writes_through():
    x = np.zeros((300, 400))
    view = dw.rearrange(x, "a (b c) -> c b a", c=2)
    view[1, 2, 3] = 7
    assert x[3, 5] == 7
    del x
    gc.collect()
    np.ones((300, 400))
    assert view.sum() == 7


def test_subclasses_stay():
    x = np.ma.masked_greater(values((4, 6)), 2)
    for reduction, pattern in [("rearrange", "a b -> (b a)"), ("sum", "a b -> b")]:
        ours, theirs = (m.reduce(x, pattern, reduction) for m in [dw, einops])
        assert ours.tolist() == theirs.tolist()


def test_lists_are_stacked():
    a, b = values((2, 3)), values((2, 3), "i4") + 5
    check(*(lambda *xs, m=m: m.rearrange(list(xs), "n h w -> h (n w)") for m in [dw, einops]), a, b)
    assert_same(dw.reduce([a, b], "n h w -> w", "max"), b.max(0).astype(float))
    with pytest.raises(TypeError, match="empty list"):
        dw.rearrange([], "a -> a")
    with pytest.raises(dw.ShapeError, match="cannot stack"):
        dw.rearrange([a, a.T], "n h w -> h w n")


def test_a_full_reduction_is_a_scalar():
    assert type(dw.reduce(np.ones((2, 3)), "... ->", "sum")) is np.float64


@pytest.mark.parametrize(
    ("pattern", "lengths", "shape"),
    [("a b -> 1 a b", {}, (1, 0, 5)), ("(a c) b -> c (b a)", {"c": 3}, (3, 0))],
)
def test_zero_lengths(pattern, lengths, shape):
    x = np.zeros((0, 5))
    check(lambda x: dw.rearrange(x, pattern, **lengths), lambda _: np.zeros(shape), x)
    assert dw.rearrange(x, pattern, **lengths).shape == shape


def test_divisibility_is_a_requirement():
    x = dw.tensor("x", (dw.size("n"),))
    for optimize in ["full", "none"]:
        f = dw.function([x], dw.rearrange(x, "(a b) -> b a", b=3), optimize=optimize)
        assert f(np.arange(6.0)).tolist() == [[0, 3], [1, 4], [2, 5]]
        with pytest.raises(dw.ShapeError, match="cannot be split into parts of 3"):
            f(np.arange(7.0))


def test_symbolic_lengths():
    n, m = dw.size("n"), dw.size("m")
    x = dw.tensor("x", (n * m, 4))
    assert dw.rearrange(x, "(a b) c -> a (b c)", b=m).shape == (n, 4 * m)
    tiled = dw.repeat(np.arange(2), "a -> (r a)", r=n)
    assert dw.function([], tiled)(sizes={"n": 2}).tolist() == [0, 1, 0, 1]


def test_a_draw_keeps_its_numbers():
    z = dw.random.Generator().normal(np.arange(6.0), 1, size=(4, 6))
    pattern, lengths = "(a b) (c d) -> (d a) r (c b)", {"b": 2, "d": 3, "r": 2}
    moved = dw.function([], dw.repeat(z, pattern, **lengths)[1:], optimize="same-draws")
    assert_same(moved(seed=1), einops.repeat(z.eval({}, seed=1), pattern, **lengths)[1:])


def test_dims():
    country, state, half = dw.Dim("country"), dw.Dim("state", labels=[*"wxyz"]), dw.Dim("half", 2)
    x = dw.tensor("x", (country, state))
    assert dw.rearrange(x, "a b -> b 1 a").dims == ("state", None, "country")
    assert dw.rearrange(x, "country b -> b country").sel(state="y").dims == ("country",)
    assert dw.rearrange(x, "a (b c) -> a b c", c=half).dims == ("country", None, "half")
    assert dw.rearrange(x, "a (b c) -> a b c", c=1).dims == ("country", None, None)
    assert dw.rearrange(x[:1], "a b -> (a b)").dims == (None,)
    assert dw.rearrange(x, "a (b c) -> (c b) a", c=2, **{"(c b)": dw.Dim("z", 4)}).dims == (
        "z",
        "country",
    )
    assert dw.repeat(x, "a b -> r a b", r=half).dims == ("half", "country", "state")
    assert dw.reduce(x, "a (b 2) -> b a", "sum").dims == (None, "country")
    for pattern in ["state country -> country state", "state b -> b state"]:
        with pytest.raises(dw.ShapeError, match="state names axis 1"):
            dw.rearrange(x, pattern)
    with pytest.raises(dw.ShapeError, match="different dims"):
        dw.rearrange(x, "a b -> b a", a=dw.Dim("city"))


def test_a_rearrange_is_one_selection_and_one_reshape():
    x = dw.tensor("x", (dw.size("n"), 6, 4))
    y = dw.rearrange(x, "(a b) (c d) e -> (e b) (d a) c", b=2, d=3)
    assert (y.op, y.inputs[0].op, y.inputs[0].inputs[0].name) == ("reshape", "select", "x")


@pytest.mark.parametrize("make", [np.asarray, dw.asarray])
@pytest.mark.parametrize(
    ("pattern", "carets", "lengths", "cause"),
    [
        ("i i j -> i j", "  ^", {}, "stands twice"),
        ("a b c -> a b", "    ^", {}, "not on the right"),
        ("a b c -> a b c new", "               ^^^", {}, "not on the left"),
        ("高さ 幅 c -> 高さ c", "     ^^", {}, "not on the right"),
        ("e\u0301 b c -> e\u0301 b c?", "              ^", {}, "no meaning"),
        ("a\tb c -> a b c \x1b", "                ^^^^^^", {}, "no meaning"),
        ("a (b c -> a b c", "  ^", {}, "never closed"),
        ("a b) c -> a b c", "   ^", {}, "never opened"),
        ("a ((b)) c -> a b c", "   ^", {}, "may not nest"),
        ("a .. -> a", "  ^^", {}, "dots"),
        ("... a ... -> a", "      ^^^", {}, "one ellipsis"),
        ("a (...) -> a ...", "  ^^^^^", {}, "only on the right"),
        ("a b c -> a b c ...", "               ^^^", {}, "left side has no ellipsis"),
        ("a b c ... -> a b c", "      ^^^", {}, "right side has no ellipsis"),
        ("a b _c -> a b _c", "    ^^", {}, "underscore"),
        ("a b 2c -> a b", "    ^^", {}, "start with a letter"),
        ("2 b c -> b c 2", "^", {}, "anonymous"),
        ("a b c", "^^^^^", {}, "needs an arrow"),
        ("a -> b -> c", "       ^^", {}, "one arrow"),
        ("a b -> b a", "^^^", {}, "rank is 3"),
        ("a 1 c -> a c", "  ^", {}, "must have length 1"),
        ("a (b d) c -> a b c d", "  ^^^^^", {}, "give all but one"),
        ("a (b d) c -> a b c d", "  ^^^^^", {"d": 2}, "parts of 2"),
        ("a (b d) c -> a b c d", "  ^^^^^", {"d": 0}, "parts of 0"),
        ("a (b d) c -> a b c d", "     ^", {"d": -1}, "negative"),
        ("a b c -> a b c", "    ^", {"c": 5}, "length 4.*length 5"),
        ("a b c -> a b c", "^^^^^^^^^^^^^^", {"z": 5}, "not in the pattern"),
    ],
)
def test_a_caret_marks_the_fault(make, pattern, carets, lengths, cause):
    with pytest.raises(dw.ShapeError, match=cause) as caught:
        dw.rearrange(make(np.zeros((2, 3, 4))), pattern, **lengths)
    lines = str(caught.value).split("\n")
    assert lines[2] == f"    {carets}"
    assert __file__ in lines[3]


@settings(max_examples=500)
@given(*[st.lists(st.sampled_from([*"abc()12_", "...", "(a b)"]), max_size=4)] * 2, st.data())
def test_refuses_just_what_einops_refuses(left, right, data):
    pattern = f"{' '.join(left)} -> {' '.join(right)}"
    x = values([2] * data.draw(st.integers(0, len(left))))
    reduction = data.draw(st.sampled_from(["rearrange", "repeat", "sum"]))
    try:
        expected = einops.reduce(x, pattern, reduction)
    except einops.EinopsError:
        with pytest.raises(dw.ShapeError):
            dw.reduce(x, pattern, reduction)
    else:
        assert_same(dw.reduce(x, pattern, reduction), expected)


def test_limits():
    x = np.zeros(2)
    with pytest.raises(dw.ShapeError, match="10000 bytes"):
        dw.rearrange(x, "a -> a" + " " * 10_000)
    with pytest.raises(dw.ShapeError, match="64 axes"):
        dw.rearrange(x, "a -> a" + " 1" * 64)
    with pytest.raises(dw.ShapeError, match="overflows"):
        dw.repeat(x, "a -> a b c", b=2**40, c=2**40)
    with pytest.raises(MemoryError):
        dw.repeat(x, "a -> a b", b=2**58)


def test_the_plan_is_visible():
    x = dw.tensor("x", (dw.size("n"), 3))
    plan = dw.einops_plan("reduce", x, "(a 2) c -> (c a)")
    assert (plan.words, plan.reduced, plan.output) == (("a", "2", "c"), (1,), ((2, 0),))
    assert plan.requirements == ("n % 2 == 0",)
    assert plan.shape == (3 * (dw.size("n") // 2),)


@settings(max_examples=300)
@given(st.data(), st.sampled_from(DTYPES), st.sampled_from(["min", "max", "sum", "any", "all"]))
def test_windows_of_any_layout(data, dtype, reduction):
    inner = data.draw(st.lists(st.sampled_from([2, 3, 5, 8, 11, 49, 70]), min_size=1, max_size=3))
    shape = [1 + 5000 // math.prod(inner) + data.draw(st.integers(1, 40)) % 7, *inner]
    x = np.random.default_rng(0).integers(-128, 128, shape).astype(dtype)
    if dtype.kind == "f":
        x.flat[::401] = np.nan
    order = data.draw(st.permutations(range(x.ndim)))
    words = ["abcd"[axis] for axis in order]
    kept = data.draw(st.permutations([w for w in words if w == "a" or data.draw(st.booleans())]))
    x, pattern = x.transpose(order), f"{' '.join(words)} -> {' '.join(kept)}"
    assert_same(dw.reduce(x, pattern, reduction), einops.reduce(x, pattern, reduction))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2"])
@pytest.mark.parametrize("window", [2, 255, 256, 257, 258, 1000])
def test_window_sums_do_not_overflow(dtype, window):
    extremes = [0, 1] if dtype == "?" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x = np.repeat(np.array(extremes * 600, dtype), window)
    assert_same(dw.reduce(x, "(a w) -> a", "sum", w=window), x.reshape(-1, window).sum(1))
