"""Every scalar op against NumPy or SciPy, for every dtype, at every SIMD level."""

import itertools
import operator

import dimwise as dw
import mpmath
import numpy as np
import pytest
import scipy.special
from support import DTYPES, assert_same, check

UNARY = """negative abs sign reciprocal isnan isinf isfinite signbit invert floor ceil trunc rint
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh arccosh arctanh"""
BINARY = """add subtract multiply divide floor_divide remainder fmod power maximum minimum equal
    not_equal less less_equal greater greater_equal bitwise_and bitwise_or bitwise_xor left_shift
    right_shift copysign nextafter hypot logaddexp arctan2"""
SPECIAL = "erf erfc erfcx ndtr log_ndtr ndtri gammaln digamma expit logit softplus"

# SciPy overflows on subnormals, and loses digits where large terms cancel.
MORE_EXACT = {
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "betaln": lambda a, b: mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b),
}


def awkward(dtype):
    """The values at which functions change their behaviour."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 1e-9, 0.3, 0.5, 1, 1.5, 2, 2.5, 7, 30.25, 800, 1e10]
        sizes = np.array([*sizes, info.max, np.inf], dtype)
        return np.concatenate([sizes, -sizes, [np.nan]], dtype=dtype)
    info = np.iinfo(dtype)
    values = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 63, 64, info.max - 1, info.max]
    return np.array([value for value in values if value >= info.min], dtype)


def compare(ours, theirs, arrays, levels):
    tensors = [dw.tensor(f"x{at}", array.shape, array.dtype) for at, array in enumerate(arrays)]
    try:
        with np.errstate(all="ignore"):
            expected = theirs(*arrays)
            if expected.dtype == np.float16:
                expected = theirs(*(array.astype(np.float32) for array in arrays))
    except TypeError:
        with pytest.raises(TypeError):
            ours(*tensors)
        return
    for level in levels:
        result = dw.function(tensors, ours(*tensors), simd=level)(*arrays)
        assert_same(result, expected)
        if theirs not in (np.maximum, np.minimum, np.sign) and expected.dtype.kind == "f":
            zeros = (expected == 0) & (result == 0)
            assert_same(np.signbit(result[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("name", UNARY.split())
def test_unary(name):
    for dtype in DTYPES:
        x = awkward(dtype)
        if name == "reciprocal" and dtype.kind != "f":
            x = x[x != 0]  # NumPy's answer is whatever the processor makes of infinity.
        compare(getattr(dw, name), getattr(np, name), [x], dw.simd_levels())


@pytest.mark.parametrize("name", BINARY.split())
def test_binary(name):
    for a, b in itertools.product(DTYPES, DTYPES):
        x, y = awkward(a), awkward(b)
        if name == "power" and np.result_type(a, b).kind != "f":
            y = y[y >= 0]
        arrays = [array.ravel() for array in np.meshgrid(x, y)]
        compare(
            getattr(dw, name), getattr(np, name), arrays, dw.simd_levels() if a == b else [None]
        )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", [*SPECIAL.split(), "betaln", "xlogy", "xlog1py"])
def test_special(name, dtype):
    x = np.concatenate([awkward(np.dtype(dtype)), np.linspace(-9, 9, 77, dtype=dtype)])
    arrays = [x] if name in SPECIAL.split() else [array.ravel() for array in np.meshgrid(x, x)]
    if name == "betaln":
        arrays = [array[(np.array(arrays) >= 0).all(0)][::5] for array in arrays]
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(*(a.astype("f8") for a in arrays))
        if name in MORE_EXACT:
            for at in np.flatnonzero(
                np.all([(a > -1e-9) & (a != 0) & (a < np.inf) for a in arrays], 0)
            ):
                with mpmath.workprec(1200):
                    expected[at] = MORE_EXACT[name](*(mpmath.mpf(float(a[at])) for a in arrays))
        expected = expected.astype(dtype)
    tensors = [dw.tensor(f"x{at}", arrays[0].shape, dtype) for at in range(len(arrays))]
    for level in dw.simd_levels():
        result = dw.function(tensors, getattr(dw.special, name)(*tensors), simd=level)(*arrays)
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(dtype):
    for target in DTYPES:
        x = awkward(dtype)
        if dtype.kind == "f" and target.kind in "iu":  # Out of range, C leaves the result open.
            x = x[(x > (-1 if target.kind == "u" else -100)) & (x < 100)]
        check(lambda x, to=target: x.astype(to), lambda x, to=target: x.astype(to), x)


@pytest.mark.parametrize("number", [True, 2, -1, 300, 2**63, 1.5, np.float32(2), np.float64(2)])
@pytest.mark.parametrize("op", [operator.add, operator.truediv, operator.lt, operator.eq])
def test_numbers_promote_as_in_numpy(op, number):
    for dtype, apply in itertools.product(DTYPES, [op, lambda x, y: op(y, x)]):
        x = awkward(dtype)
        try:
            with np.errstate(all="ignore"):
                apply(x, number)
        except OverflowError:
            if op is operator.add:
                with pytest.raises(OverflowError):
                    apply(dw.asarray(x), number)
            continue
        check(lambda x, f=apply: f(x, number), lambda x, f=apply: f(x, number), x)


def test_where_broadcasts_and_promotes():
    rng = np.random.default_rng(0)
    check(dw.where, np.where, rng.random((3, 1)) < 0.5, rng.random(4, "f4"), np.int16(3))
    check(lambda c: dw.where(c, 1, 2.5), lambda c: np.where(c, 1, 2.5), np.array([0.0, np.nan]))


def test_a_negative_integer_power_is_an_error():
    x = dw.tensor("x", (2,), "int64")
    with pytest.raises(ValueError, match="negative power"):
        x**-1
    with pytest.raises(ValueError, match="negative power"):
        (2**x).eval({x: [1, -1]})


@pytest.mark.parametrize(
    "expression",
    [lambda x: x * 0, lambda x: x - x, lambda x: x / x, lambda x: x + 0.0, lambda x: 1 / (x + 0.0),
     lambda x: x**2, lambda x: x**3, lambda x: x**-1.0, lambda x: 1 / -(-x * 1 - 0)],
)  # fmt: skip
def test_rewrites_keep_nan_infinity_and_signed_zero(expression):
    check(expression, expression, awkward(np.dtype("f8")))
