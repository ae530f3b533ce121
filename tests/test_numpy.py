"""NumPy's functions give NumPy's types and values, and refuse what NumPy refuses."""

import itertools
import warnings

import dimwise as dw
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DTYPES, assert_same, check, check_derivatives, check_vmap

REFUSALS = (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError)
METHODS = [
    *["linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "hazen", "weibull"],
    *["averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"],
    *["median_unbiased", "normal_unbiased"],
]


def sample(shape, dtype="f8", seed=0, wild=False):
    """Small numbers with many ties. Wild floats also hold NaN and the infinities."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    values = np.asarray(rng.integers(0 if dtype.kind in "bu" else -4, 5, shape))
    if dtype.kind != "f":
        return np.asarray(values % 2 if dtype.kind == "b" else values, dtype)
    odd = rng.choice([np.nan, np.inf, -np.inf], shape)
    return np.where(wild & (rng.random(shape) < 0.2), odd, values * 0.75).astype(dtype)


def agree(expression, *arrays, ours=dw, theirs=np):
    """`expression` of `xp`, `x`, `y` and `z` means the same in both namespaces.

    Gives whether it has a value there. If it has none, both must refuse it.
    """
    code = eval(f"lambda xp, x=None, y=None, z=None: ({expression})")
    with warnings.catch_warnings(action="ignore"):
        try:
            code(theirs, *arrays)
        except REFUSALS:
            inputs = [dw.tensor(f"x{n}", a.shape, a.dtype) for n, a in enumerate(arrays)]
            with pytest.raises(REFUSALS):
                dw.function(inputs, code(ours, *inputs))(*arrays)
            return False
        check(lambda *x: code(ours, *x), lambda *x: code(theirs, *x), *arrays)
        return True


def variants(*shapes, dtypes=DTYPES):
    """Operands of each dtype, then wild ones, then with each length in turn 0 and 1."""
    for dtype in dtypes:
        yield [sample(shape, dtype, n) for n, shape in enumerate(shapes)]
    for seed, dtype in [(3, "f4"), (6, "f8"), (9, "f8")]:
        yield [sample(shape, dtype, seed + n, wild=True) for n, shape in enumerate(shapes)]
    for old, new in itertools.product(sorted({*itertools.chain(*shapes)}), [0, 1]):
        resized = [[new if length == old else length for length in shape] for shape in shapes]
        yield [sample(shape, "f8", n) for n, shape in enumerate(resized)]


NUMBERS = DTYPES[1:]

OF_A_CUBE = """
xp.permute_dims(x, (2, 0, -2)), xp.matrix_transpose(x), x.swapaxes(0, -1)
xp.moveaxis(x, 0, -1), xp.moveaxis(x, (0, 2), (1, 0))
x.ravel(), x.flatten("F"), xp.reshape(x, (x.shape[2], x.shape[0] * x.shape[1]), order="F")
xp.expand_dims(x, 1), xp.expand_dims(x, (0, -1)), xp.squeeze(x[:, None], 1)
xp.squeeze(x, 0)
xp.flip(x), xp.flip(x, 1), xp.flip(x, (0, -1)), xp.flipud(x), xp.fliplr(x)
[xp.rot90(x, k, (2, 0)) for k in range(-1, 4)]
xp.roll(x, 1), xp.roll(x, -7, 1), xp.roll(x, (1, 2), (0, 2)), xp.roll(x, 3, (1, 2))
xp.roll(x, (1, 2), 2), xp.roll(x, x.shape[0], 2)
xp.tile(x, 2), xp.tile(x, (2, 1, 3)), xp.tile(x, (2, 1, 1, 0))
xp.repeat(x, 2), xp.repeat(x, 3, axis=1), x.repeat([2], -1), xp.repeat(x, 0, 0)
xp.take(x, [0, -1]), xp.take(x, [[1], [0]], axis=1), x.take(1, 2)
xp.take(x, [7, -9, 1], 2, mode="wrap"), xp.take(x, [7, -9, 1], 2, mode="clip")
xp.take_along_axis(x, xp.argsort(x, 1, stable=True), 1)
xp.take_along_axis(x, xp.argmax(x, -1, keepdims=True), axis=-1)
xp.delete(x, 1, 1), xp.delete(x, [0, -1], 2), xp.delete(x, slice(None, None, 2))
xp.compress([True, False, True], x, 1)
xp.stack([x, x]), xp.stack([x, x * 2], -1), xp.stack([x], 2), xp.concat([x, x], axis=None)
xp.hstack([x, x]), xp.vstack([x, x]), xp.dstack([x, x]), xp.append(x, x), xp.append(x, x, 1)
xp.split(x, 2, 2)
xp.split(x, [1, 3, 2, 9], 2) + xp.array_split(x, 3, -1) + xp.array_split(x, 5, 1)
xp.tril(x), xp.triu(x), xp.tril(x, -1), xp.triu(x, 2), xp.tril(x, 9)
x.diagonal(), xp.diagonal(x, 1, 2, 1), xp.diagonal(x, -1, 0, 2), xp.diagonal(x, 9)
xp.zeros_like(x), xp.ones_like(x, "f4"), xp.full_like(x, 1), xp.ones_like(x, shape=(2,))
xp.sum(x, 1, initial=3), xp.prod(x, (0, 2), keepdims=True), x.sum(0, where=x > 0)
xp.max(x, 1, initial=1), x.min((0, 2), initial=0, where=x != 0), xp.amax(x, (), initial=1)
x.any(1, where=x < 1), xp.all(x, 2, where=x > 0), xp.count_nonzero(x, axis=(0, 1))
x.mean(1, where=x > 0), x.mean(dtype="f4"), x.mean((0, 1), keepdims=True)
x.var(), x.std(1), xp.var(x, (0, 2), ddof=1, keepdims=True), xp.std(x, 0, correction=2.5)
x.var(2, where=x > 0, ddof=1)
xp.ptp(x, 1)
xp.nansum(x, 1), xp.nanprod(x, 0), xp.nanmean(x, 2), xp.nanvar(x, 1), xp.nanstd(x)
xp.nanmax(x, 0), xp.nanmin(x, (1, 2), keepdims=True)
xp.median(x, 1), xp.median(x, -1, keepdims=True), xp.median(x, 0)
x.argmax(), x.argmin(1), xp.argmax(x, 0, keepdims=True), xp.argmin(x, keepdims=True)
xp.sort(x), xp.sort(x, 0), xp.sort(x, None), xp.argsort(x, 1, kind="stable")
x.cumsum(), x.cumsum(1), xp.cumprod(x, -1), xp.cumsum(x, 0, "f4")
xp.cumulative_sum(x, axis=1, include_initial=True), xp.cumulative_prod(x, axis=2)
xp.cumulative_prod(x, axis=0, include_initial=True, dtype="f8")
xp.diff(x), xp.diff(x, 2, 1), xp.diff(x, 0), xp.diff(x, 5, 0)
xp.diff(x, prepend=0), xp.diff(x, axis=1, prepend=x, append=1.5)
[*x.nonzero(), *xp.where(x > 1), xp.flatnonzero(x), xp.argwhere(x)]
xp.unique(x, True, True, True)
xp.unique_all(x)
xp.unique(x, True, True, True, equal_nan=False)
xp.pad(x, 1), xp.pad(x, (0, 2), constant_values=(1, 0))
xp.pad(x, ((1, 0), (0, 0), (2, 3)), constant_values=((1, 2), (3, 4), (0, 1)))
[xp.pad(x, ((0, 0), (9, 1), (2, 11)), mode) for mode in ["edge", "wrap", "reflect", "symmetric"]]
[xp.pad(x, 2, mode) for mode in ["maximum", "minimum"]]
xp.logical_not(x), xp.logical_and(x, 2), xp.logical_or(x, x - 1.0), xp.logical_xor(x, True)
xp.square(x), xp.real(x), x.imag, xp.fabs(x), xp.isposinf(x), xp.isneginf(x)
xp.round(x), xp.deg2rad(x), xp.degrees(x), xp.nan_to_num(x), xp.nan_to_num(x, nan=2, neginf=-7)
xp.clip(x, 1, 3), x.clip(max=2), xp.clip(x, -0.5, None), xp.clip(x, 3, 1)
xp.clip(x, -1000, 1000), xp.clip(x, min=x.T.T * 0, max=xp.asarray(2, "i2"))
xp.select([x > 2, x > 0], [x, x * 2], 1), xp.fmax(x, 1), xp.fmin(1.5, x), *divmod(x, 3)
""".strip().splitlines()


@pytest.mark.parametrize("expression", OF_A_CUBE)
def test_functions_of_one_operand(expression):
    assert sum(agree(expression, *arrays) for arrays in variants((2, 3, 4))) > 0


OF_NUMBERS = """
xp.round(x, 1), x.round(-1), xp.round(x * 7, -1), xp.positive(x), xp.conj(x)
xp.median(x), xp.median(x, (0, 2), keepdims=True), xp.nanmedian(x, 1), xp.nanmedian(x)
xp.quantile(x, 0.3), xp.quantile(x, [0.0, 0.5, 1.0], 1), xp.percentile(x, 35.0, (0, 2))
xp.quantile(x, [[0.1, 0.9]], (0, 2), keepdims=True), xp.percentile(x, [10, 50], -1)
xp.pad(x, 2, "mean"), xp.pad(x, (1, 3), "median", stat_length=(2, 9))
xp.trapezoid(x), xp.trapezoid(x, dx=0.5, axis=1), xp.trapezoid(x, x.cumsum(0), axis=0)
*xp.average(x, 2, xp.arange(x.shape[2]) + 1, True), xp.average(x, 1)
xp.average(x, (2, 0), xp.ones((x.shape[2], x.shape[0])), keepdims=True)
""".strip().splitlines()


@pytest.mark.parametrize("expression", OF_NUMBERS)
def test_functions_of_numbers(expression):
    for (x,) in variants((2, 3, 4), dtypes=NUMBERS):
        assert x.size == 0 or agree(expression, x)


OF_SEVERAL = [
    ("xp.dot(x, y), xp.vdot(x, y), xp.inner(x, y), xp.vecdot(x, y)", (3,), (3,)),
    ("x.dot(y), xp.tensordot(x, y, ([2], [1]))", (2, 3, 4), (5, 4, 2)),
    ("xp.dot(x, y), xp.inner(x, y), xp.tensordot(x, y, 1), xp.vecdot(x, y)", (2, 3, 4), (4,)),
    ("xp.dot(x, y), xp.inner(y, x), xp.outer(x, y), xp.tensordot(x, y, 0)", (2, 3), ()),
    ("xp.tensordot(x, y), xp.tensordot(x, y, ([2, 1], [1, 0]))", (2, 3, 4), (3, 4, 5)),
    ("xp.outer(x, y), xp.tensordot(x, y, 0), xp.vecdot(x, y, axis=0)", (2, 3), (2, 1)),
    ("xp.broadcast_arrays(x, y, z)", (2, 1, 3), (4, 1), ()),
    ("xp.meshgrid(x, y, z) + xp.meshgrid(x, y, indexing='ij', sparse=True)", (2,), (3,), (4,)),
    ("xp.hstack([x, y, z]), *xp.atleast_2d(x, z), *xp.atleast_3d(y, z)", (2,), (3,), ()),
    ("xp.vstack([x, y]), xp.column_stack([x, y.T]), xp.dstack([x, x])", (3,), (2, 3)),
    ("xp.diag(x), xp.diag(x, 2), xp.diag(x, -1), xp.diag(y, 1), xp.tril(x)", (3,), (2, 4)),
    ("xp.isin(x, y), xp.isin(x, y, invert=True), xp.isin(x, [])", (4, 3), (5,)),
    ("xp.union1d(x, y), xp.intersect1d(x, y), xp.setdiff1d(x, y)", (4, 3), (5,)),
    ("[xp.searchsorted(xp.sort(x), y, side) for side in ['left', 'right']]", (6,), (2, 3)),
    ("xp.searchsorted(x, y, sorter=xp.argsort(x))", (6,), (3,)),
    ("xp.lexsort([x, y]), xp.lexsort([x, y, x], 0)", (2, 7), (2, 7)),
    ("xp.fmax(x, y), xp.fmin(x, y), xp.clip(x, y, z)", (4, 3), (3,), (4, 1)),
    ("xp.isclose(x, y), xp.isclose(x, y, 0.5, 1, True), xp.allclose(x, x)", (9, 3), (3,)),
]


@pytest.mark.parametrize("case", OF_SEVERAL, ids=lambda case: case[0])
def test_functions_of_several_operands(case):
    expression, *shapes = case
    assert sum(agree(expression, *arrays) for arrays in variants(*shapes)) > len(DTYPES)
    for dtypes in [("i1", "u1", "f4"), ("f4", "i8", "?"), ("i8", "u8", "i2"), ("u8", "i1", "f8")]:
        agree(expression, *map(sample, shapes, dtypes))


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_convolution(name):
    expression = f"[xp.{name}(x, y, mode) for mode in ['full', 'same', 'valid']]"
    for n, m in itertools.product(range(7), repeat=2):
        agree(expression, sample((n,), wild=n == 5), sample((m,), seed=1, wild=m == 4))
    for dtype in DTYPES:
        agree(expression, sample((6,), dtype), sample((3,), dtype))


@pytest.mark.parametrize("method", METHODS)
def test_quantile_methods(method):
    q = np.array([0, 0.05, 0.1, 0.25, 0.3, 0.5, 0.625, 0.75, 0.9, 1])
    for length, dtype in [(1, "f8"), (2, "f4"), (4, "i4"), (5, "f8"), (8, "f8")]:
        x = np.random.default_rng(length).permutation(3 * length).reshape(3, -1).astype(dtype)
        agree(f"xp.quantile(x, y, 1, method='{method}'), xp.quantile(x, 0.4)", x, q)
    holed = np.where(sample((5, 6)) > 1, np.nan, sample((5, 6), seed=1))
    holed[2] = np.nan
    agree(f"xp.nanquantile(x, y, 1, method='{method}'), xp.nanpercentile(x, 40.0)", holed, q)


OF_CONSTANTS = """
xp.eye(3), xp.eye(2, 4, 1, 'i1'), xp.eye(3, k=-1, dtype=bool), xp.eye(0), xp.identity(2)
xp.tri(3), xp.tri(2, 4, 1, int), xp.eye(1, 3), xp.eye(3, 1)
[xp.linspace(0, 1, n, end) for n in range(4) for end in [True, False]]
xp.linspace(2, 3, 5, retstep=True) + xp.linspace(2, 3, 1, retstep=True)
xp.linspace(-3, 7, 7, dtype=int), xp.linspace([0, 1], [[5], [7]], 4, axis=1)
xp.linspace(xp.float32(0), 1), xp.logspace(0, 2, 5), xp.logspace(0, 3, 4, base=2.0)
xp.arange(start=1, stop=7, step=2), xp.arange(stop=3), xp.arange(3, dtype='f4')
xp.pad(xp.ones((3, 2)), {-1: (1, 2)}), xp.pad(xp.ones((3, 2)), [[1], [2]])
xp.pad(xp.arange(6).reshape(2, 3), (3, 2), 'linear_ramp', end_values=(5, -4))
xp.pad(xp.arange(3.0), 4, 'linear_ramp')
xp.repeat(xp.arange(3), [2, 0, 1]), xp.repeat(7, 3), xp.take(xp.ones(2), [])
xp.bincount([3, 1, 1]), xp.bincount([0, 1], minlength=4), xp.argwhere(3), xp.cumsum(2)
xp.unstack(xp.eye(3, 2), axis=1) + tuple(xp.hsplit(xp.eye(2), 2) + xp.vsplit(xp.eye(2), 1))
xp.unique(xp.asarray([[1, 2], [0, 5], [1, 2], [1, 0]]), True, True, True, axis=0)
xp.unique(xp.asarray([[1.0, 0, 1, 1], [2, 5, 2, 0]]), True, True, True, axis=1)
xp.isin(xp.asarray([2**63 - 1, -1]), xp.asarray([2**63, 2**64 - 1], 'u8'))
""".strip().splitlines()

REFUSED = """
xp.linspace(0, 1, -1)
xp.eye(-1)
xp.cumulative_sum(xp.eye(2))
xp.stack([])
xp.stack([xp.ones(2), xp.ones(3)])
xp.stack([xp.ones(2), xp.ones((2, 1))])
xp.split(xp.ones(4), 0)
xp.pad(xp.ones(3), -1)
xp.pad(xp.ones(3), 1, 'mirror')
xp.pad(xp.ones(3), 1, 'edge', constant_values=1)
xp.pad(xp.ones((3, 2)), [(1, 1)] * 3)
xp.repeat(xp.ones(2), [1, -1])
xp.repeat(xp.ones(2), [1, 1, 1])
xp.tile(xp.ones(2), -1)
xp.quantile(xp.ones(2), 1.5)
xp.quantile(xp.ones(2), 0.5, method='best')
xp.expand_dims(xp.ones(2), (0, 0))
xp.diag(xp.ones((2, 2, 2)))
xp.diagonal(xp.ones((2, 2)), 0, 1, 1)
xp.diff(xp.ones(2), -1)
xp.convolve(xp.ones((2, 2)), xp.ones(2))
xp.average(xp.ones(2), weights=[1, -1])
xp.take_along_axis(xp.ones((2, 2)), xp.asarray([[2]]), 1)
xp.max(xp.arange(3), where=xp.asarray([True] * 3))
xp.bincount([1, -1])
""".strip().splitlines()


@pytest.mark.parametrize("expression", OF_CONSTANTS + REFUSED)
def test_constants_and_refusals(expression):
    assert agree(expression) == (expression not in REFUSED)


def test_repeat_takes_a_pattern_or_counts():
    x = dw.tensor("x", (2,))
    assert dw.repeat(x, "a -> a axis", axis=3).shape == (2, 3)
    assert dw.repeat(tensor=x, pattern="a -> repeats a", repeats=3).shape == (3, 2)
    assert dw.repeat(x, repeats=3, axis=0).shape == (6,)


def test_counts_that_are_computed():
    counts = np.array([2, 0, 3])
    agree("xp.repeat(x, y, 1), xp.repeat(x, y[0]), xp.roll(x, y[2], 1)", sample((2, 3)), counts)
    agree("xp.repeat(x, y)", sample((3,)), -counts)
    for dtype, length in [("u1", 9), ("i8", 9), ("?", 4), ("i4", 0)]:
        x, weights = abs(sample((length,), dtype)), sample((length,), "f4")
        agree("xp.bincount(x), xp.bincount(x, minlength=7)", x)
        if length:
            agree("xp.bincount(x, y)", x, weights)
    agree("xp.bincount(x)", -counts)
    agree("xp.quantile(x, y)", sample((3,)), np.array([0.5, np.nan]))


def test_interpolation_and_covariance():
    x = np.array([[-9, 0, 0.5, 1], [2.5, 3, 9, np.nan], [np.inf, -np.inf, 1, 1]])
    for knots in [[0, 1, 3], [0, 3], []]:
        expression = "xp.interp(x, y, z), xp.interp(x, y, z, -1, 7)"
        agree(expression, x, np.array(knots), sample((len(knots),)))
    agree("xp.interp(x, y, z)", x[0], np.array([0.5]), np.array([2.0]))
    expression = "xp.cov(x), xp.cov(x, y, bias=True), xp.cov(x, rowvar=False, ddof=2), xp.cov(y)"
    for dtype in ["f4", "f8", "i2"]:
        agree(f"{expression}, xp.corrcoef(x, y)", sample((3, 5), dtype), sample((5,), dtype))


def test_sliding_windows():
    theirs = np.lib.stride_tricks
    for window in ["(2, 3)", "2, -1", "(2, 2), (1, 1)", "5, 0", "2"]:
        agree(f"xp.sliding_window_view(x, {window})", sample((3, 4)), theirs=theirs)


@pytest.mark.parametrize("dtype", DTYPES)
def test_descending_sorts_are_stable_and_put_nan_last(dtype):
    x = sample((20,), dtype, wild=True)
    order = sorted(range(20), key=lambda at: (np.isnan(x[at]), -np.nan_to_num(float(x[at]))))
    check(
        lambda x: [dw.argsort(x, descending=True), dw.sort(x, descending=True)],
        lambda x: [np.array(order), x[order]],
        x,
    )


extremes = st.sampled_from([-np.inf, np.inf, np.nan, -900.0, -902.0, 800.0, -40.0, 0.0, 1.5])


@settings(max_examples=150)
@given(st.lists(st.tuples(extremes, extremes), max_size=4), st.sampled_from(["f4", "f8"]))
def test_log_sums_follow_scipy(rows, dtype):
    x = np.array(rows, dtype).reshape(-1, 2)
    names = ["logsumexp", "softmax", "log_softmax"] if rows else ["logsumexp"]
    for name in names:
        expression = f"[xp.{name}(x, axis) for axis in [0, 1]]"
        agree(expression, x, ours=dw.special, theirs=scipy.special)


def test_log_sums_with_weights_signs_and_integers():
    special = {"ours": dw.special, "theirs": scipy.special}
    x, weights = np.array([[1, 900, 2], [-np.inf, 3, 4]]), np.array([2.0, 0.0, -3.0])
    agree("xp.logsumexp(x, 1, y), xp.logsumexp(x, b=abs(y), keepdims=True)", x, weights, **special)
    agree("xp.logsumexp(x, 1, y, return_sign=True)", x, weights, **special)
    agree("xp.logsumexp(x, b=0.5), xp.log_expit(x)", x.astype("f4"), **special)
    whole = sample((2, 3), "i8")
    agree("xp.logsumexp(x), xp.softmax(x), xp.log_softmax(x, (0, 1))", whole, **special)


@pytest.mark.parametrize("optimize", ["full", "same-draws", "none"])
def test_logsumexp_keeps_its_digits(optimize):
    x = dw.tensor("x", (dw.size("n"),))
    f = dw.function([x], dw.special.logsumexp(x), optimize=optimize)
    assert f([-900.0, -902.0]) == pytest.approx(-899.873071988957, rel=1e-15)
    assert f([0.0, -40.0]) == pytest.approx(np.exp(-40), rel=1e-15, abs=0)
    assert f([]) == -np.inf
    masked = dw.special.logsumexp(x[np.array([True, False])])
    assert dw.grad(masked, x).eval({x: [1.0, 900.0]}, optimize=optimize).tolist() == [1, 0]


@pytest.mark.parametrize(
    "expression",
    [
        "dw.special.logsumexp(x, 0), dw.special.softmax(x), dw.special.log_softmax(x, 1)",
        "dw.special.logsumexp(x, 1, b=x**2)",
        "x.std(0), x.var(ddof=1), dw.median(x, 1), dw.quantile(x, [0.3, 0.8], 0)",
        "dw.average(x, 1, dw.exp(x)), dw.cov(x), dw.corrcoef(x), dw.nanmean(x, 0)",
        "dw.roll(x, 1), dw.tile(x, 2), dw.repeat(x, [2, 0, 1], 0), dw.flip(x), dw.stack([x, -x])",
        "dw.pad(x, 2, 'reflect'), dw.pad(x, 1, 'mean'), dw.pad(x, 2, 'linear_ramp')",
        "dw.diag(x[0], 1), x.diagonal(), dw.tril(x), dw.outer(x[0], x[1]), dw.tensordot(x, x)",
        "dw.convolve(x[0], x[:, 0]), dw.diff(x), dw.trapezoid(x), x.clip(-0.5, 0.5)",
        "dw.interp(x, [-1, 0, 2], x[:, 0]), dw.group_mean(x, [1, 0, 1], 2)",
        "dw.sort(x, descending=True), dw.linspace(x[0], x[1], 3)",
    ],
)
def test_derivatives_and_batching_come_with_the_primitives(expression):
    build = eval(f"lambda x: [{expression}]")
    x = np.random.default_rng(1).normal(size=(3, 4))
    check_derivatives(build, x, rtol=1e-5)
    check_vmap(build, x)


def test_numpy_sends_its_functions_to_ours():
    def code(x):
        left = np.arange(3.0)
        return [
            *[left + x, np.float32(2) * x, np.int8(1) < x, left @ x.T, np.True_ & (x > 0)],
            *[np.sum(x, axis=0, out=None), np.concatenate([x, [left]]), np.where(x > 0, x, left)],
            *[np.square(x), np.clip(x, 0, 1), np.repeat(x, 2, 0), np.amax(x), np.dot(x, left)],
            *[np.add.reduce(x), np.maximum.accumulate(x, axis=1), np.subtract.outer(x, left)],
            *[np.logaddexp.reduce(x, axis=1), scipy.special.expit(x), np.vecdot(x, left)],
            np.ones_like(x) * np.size(x, 1) * np.ndim(x) * np.shape(x)[0],
            np.linalg.cholesky(x @ x.T + np.eye(2)),
            round(x[0, 0] / 7, 2),
        ]

    check(code, code, sample((2, 3)))
    x, array = dw.tensor("x", (3,)), np.ones(3)
    with pytest.raises(TypeError, match=r"numpy\.fft\.fft"):
        np.fft.fft(x)
    with pytest.raises(TypeError, match="a = a \\+ x"):
        array += x


def test_the_array_api_namespace():
    x = dw.tensor("x", (3,), dw.float32)
    xp = x.__array_namespace__(api_version="2024.12")
    assert xp is dw
    with pytest.raises(ValueError, match="versions"):
        x.__array_namespace__(api_version="1999.12")
    assert xp.result_type(x, 1.0, xp.int8) == xp.float32
    assert xp.result_type(xp.int8, dw.size("n")) == xp.int8
    assert xp.can_cast(x, xp.float64)
    assert not xp.can_cast(x, xp.int64)
    assert (xp.finfo(x).bits, xp.iinfo(xp.uint8).max) == (32, 255)
    assert xp.isdtype(x.dtype, "real floating")
    info = xp.__array_namespace_info__()
    assert list(info.dtypes().values()) == DTYPES
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert xp.zeros(2, device=x.device).to_device(info.default_device()).shape == (2,)
    with pytest.raises(ValueError, match="only device"):
        xp.zeros(2, device="cuda")
    assert xp.broadcast_shapes((dw.size("n"), 1), 3) == (dw.size("n"), 3)
    assert_same(xp.from_dlpack(np.arange(3)).eval(), np.arange(3))


@pytest.mark.parametrize("name", [n for n in dw.__all__ if type(getattr(np, n, None)) is np.ufunc])
def test_a_ufunc_under_any_of_its_names(name):
    theirs = getattr(np, name)
    x = sample((3, 3), "i8" if "f" not in "".join(theirs.types) else "f8")
    agree(f"xp.{name}(*[abs(x), abs(x.T) + 1][: {theirs.nin}])", x)
