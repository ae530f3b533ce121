"""The special functions, their derivatives and their stable forms, against SciPy and mpmath."""

import itertools

import accuracy
import dimwise as dw
import mpmath as mp
import numpy as np
import pytest
import references as ref
import scipy.special
from dimwise import special
from dimwise._core import elementwise

# The greatest error in ULP, for `float64`.
BOUNDS = {
    2: "log1mexp",
    8: "erfinv erfcinv trigamma gamma betaln owens_t log_ive log_kve",
    12: "erfcx erfcxinv i0 i1 i0e i1e gamma_log_density",
    100: "polygamma iv ive kv kve log_iv_dv log_kv_dv",
    500: """gammainc gammaincc log_gammainc log_gammaincc betainc betaincc log_betainc log_betaincc
        gammaincinv gammainccinv betaincinv beta_log_density""",
    10000: """log_gammainc_da log_gammaincc_da log_betainc_da log_betainc_db log_betaincc_da
        log_betaincc_db""",
}
BOUND = {name: bound for bound, names in BOUNDS.items() for name in names.split()}
BOUND |= {"gammaln, negative": 12, "digamma, negative": 40, "polygamma, high order": 2000}


def evaluate(build, *arrays, dtype="f8", **options):
    arrays = [np.asarray(array, dtype) for array in arrays]
    inputs = [dw.tensor(f"x{at}", array.shape, dtype) for at, array in enumerate(arrays)]
    return dw.function(inputs, build(*inputs), **options)(*arrays)


def grid(name, values):
    arity = 3 if "beta" in name and name != "betaln" else 2
    arity = 1 if name in accuracy.FUNCTIONS and name != "betaln" else arity
    return np.array(list(itertools.product(values, repeat=arity))).T


@pytest.mark.parametrize("name", BOUND)
def test_errors_are_within_their_bounds(name):
    for dtype, bound in [("float64", BOUND[name]), ("float32", min(BOUND[name], 8))]:
        operands, errors = accuracy.measure(name, dtype, 240)
        for level, error in errors.items():
            assert error.max() <= bound, (dtype, level, operands[:, error.argmax()])


IN_SCIPY = """erfinv erfcinv gamma i0 i1 i0e i1e owens_t gammainc gammaincc gammaincinv gammainccinv
    betainc betaincc betaincinv iv ive kv kve"""


@pytest.mark.parametrize("name", IN_SCIPY.split())
def test_edges_are_scipys(name):
    operands = grid(name, [np.nan, -np.inf, -3, -2.5, -1, -0.5, 0, 0.25, 1, 2, 7.5, 60, np.inf])
    if name[0] in "ik":
        # SciPy has NaN for most limits at infinity, and at the pole of a negative order.
        operands = operands[
            :, ~np.isinf(operands).any(0) & ((operands[0] >= 0) | (operands[-1] != 0))
        ]
    if name == "betaincinv":
        operands = operands[:, ~np.isinf(operands).any(0)]
    expected = getattr(scipy.special, name)(*operands)
    for level in dw.simd_levels():
        result = evaluate(getattr(special, name), *operands, simd=level)
        np.testing.assert_allclose(result, expected, rtol=1e-12)


def test_limits_of_bessel_functions():
    x = [0, np.inf]
    for function, order, expected in [
        (special.iv, 0, [1, np.inf]),
        (special.iv, -0.5, [np.inf, np.inf]),
        (special.iv, -1.5, [-np.inf, np.inf]),
        (special.ive, 2, [0, 0]),
        (special.kv, 2, [np.inf, 0]),
        (special.kve, 0, [np.inf, 0]),
    ]:
        np.testing.assert_array_equal(function(order, x).eval(), expected)
    np.testing.assert_array_equal(special.i1([-np.inf, np.inf]).eval(), [-np.inf, np.inf])


def test_polygamma_at_poles_and_negative_arguments():
    n, x = np.meshgrid([0, 1, 2, 3, 20], [-7.25, -3, -0.3, 0, 0.5, np.inf, np.nan])
    expected = scipy.special.polygamma(n, x)
    np.testing.assert_allclose(special.polygamma(n, x).eval(), expected, rtol=1e-13)
    assert np.isnan(special.polygamma([-1, 1.5], 2.0).eval()).all()


@pytest.mark.parametrize("name", [name for name in BOUND if "," not in name])
def test_extreme_operands_finish_and_do_not_disturb_each_other(name):
    sizes = [5e-324, 1e-300, 1e-141, 1e-17, 0.5, 1 - 1e-16, 3, 1e15 + 0.5, 1e139, 1.7e308]
    operands = grid(name, [*sizes, -1e-300, -1.5, -1e15 - 0.5, -1e300, 0, np.inf, np.nan])
    forwards = evaluate(lambda *x: elementwise(name, *x), *operands)
    backwards = evaluate(lambda *x: elementwise(name, *x), *operands[:, ::-1])
    np.testing.assert_array_equal(forwards, backwards[::-1])


def tail(logs, side, log=False):
    return lambda *args: logs(*args)[side] if log else mp.exp(logs(*args)[side])


GAMMAS = [(0.01, 0.3), (1, 1), (3, 2), (3, 7), (40, 0.5), (2.5, 90), (9e3, 9.1e3)]
BETAS = [(0.2, 0.3, 0.6), (1, 1, 0.5), (2, 3, 0.2), (2, 3, 0.9), (50, 0.5, 0.1), (2e4, 3e4, 0.401)]
BESSELS = [(0.3, 0.01), (1, 2), (2.5, 9), (-0.4, 1), (-2.3, 1.5), (45, 30), (7, 60)]
DIFFERENTIABLE = {
    "gammainc": (tail(ref.log_gamma_tails, 0), GAMMAS),
    "gammaincc": (tail(ref.log_gamma_tails, 1), GAMMAS),
    "log_gammainc": (tail(ref.log_gamma_tails, 0, log=True), [*GAMMAS, (900, 2)]),
    "log_gammaincc": (tail(ref.log_gamma_tails, 1, log=True), [*GAMMAS, (2, 900)]),
    "betainc": (tail(ref.log_beta_tails, 0), BETAS),
    "betaincc": (tail(ref.log_beta_tails, 1), BETAS),
    "log_betainc": (tail(ref.log_beta_tails, 0, log=True), [*BETAS, (900, 2, 0.01)]),
    "log_betaincc": (tail(ref.log_beta_tails, 1, log=True), [*BETAS, (2, 900, 0.99)]),
    "iv": (mp.besseli, BESSELS),
    "kv": (mp.besselk, BESSELS),
    "ive": (lambda v, x: mp.besseli(v, x) * mp.exp(-x), BESSELS),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), BESSELS),
    "log_ive": (lambda v, x: accuracy.log_ive(v, x).real, [*BESSELS[:4], (-2.3, 0.5), (500, 1)]),
    "log_kve": (accuracy.log_kve, [*BESSELS, (500.5, 1)]),
    "log1mexp": (ref.log1mexp, [(-1e-9,), (-1,), (-50,)]),
    "erfcxinv": (ref.erfcxinv, [(0.01,), (0.9,), (1e9,)]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [(3,), (-201,), (1e9,)]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [(3,), (-201,), (1e9,)]),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_in_every_argument_and_then_in_the_point(name):
    reference, points = DIFFERENTIABLE[name]

    def build(*inputs):
        first = dw.grad(getattr(special, name)(*inputs).sum(), list(inputs))
        return [*first, dw.grad(first[0].sum(), inputs[-1])]

    arity = len(points[0])
    slopes = [ref.slope(reference, at) for at in range(arity)]
    slopes.append(ref.slope(slopes[0], arity - 1))
    results = evaluate(build, *np.transpose(points))
    for slope, result, rtol in zip(slopes, results, [1e-11] * arity + [1e-9], strict=True):
        with mp.workprec(260 if "inc" in name else 80):
            expected = [float(slope(*map(mp.mpf, point))) for point in points]
        np.testing.assert_allclose(result, expected, rtol=rtol)


@pytest.mark.parametrize(
    ("name", "points"),
    [("gammainc", GAMMAS[:4]), ("gammaincc", GAMMAS[:4]), ("betainc", BETAS)],
)
def test_an_inverse_undoes_the_derivatives_too(name, points):
    def build(*inputs):
        value = getattr(special, name)(*inputs)
        return dw.grad(getattr(special, f"{name}inv")(*inputs[:-1], value).sum(), list(inputs))

    *in_shapes, in_point = evaluate(build, *np.transpose(points))
    np.testing.assert_allclose(in_shapes, 0, atol=1e-11)
    np.testing.assert_allclose(in_point, 1, rtol=1e-11)


def test_shapes_have_no_effect_at_the_ends_of_the_range():
    def build(a):
        tails = special.gammainc(a, [0, np.inf]) + special.betainc(a, a, [0, 1])
        return dw.grad((tails + special.gammaincinv(a, 0) + special.iv(a, 0)).sum(), a)

    assert evaluate(build, 2.5) == 0


FAR_GAMMAS = [(1e-3, 2), (3, 1e-8), (900, 2), (2, 900)]
FAR_BETAS = [(1e-3, 2, 0.1), (3, 1e-3, 0.999), (900, 2, 0.01), (2, 900, 0.99)]
FAR_BESSELS = [(0.01, 1e-15), (0.2, 130), (0.2, 700), (3.5, 1e5), (500.5, 1)]
HIGHER = {
    **dict.fromkeys(["log_gammainc", "log_gammaincc"], GAMMAS + FAR_GAMMAS),
    **dict.fromkeys(["log_betainc", "log_betaincc"], BETAS[:-1] + FAR_BETAS),
    "log_ive": [*BESSELS[:4], (0, 1), *FAR_BESSELS],
    "log_kve": [(0.3, 0.01), (2.5, 9), (-2.3, 1.5), (45.5, 30), *FAR_BESSELS[:1], *FAR_BESSELS[3:]],
    "iv": [*BESSELS, (-3, 2)],
}


@pytest.mark.parametrize("name", HIGHER)
def test_higher_derivatives_in_a_shape(name):
    reference, points = DIFFERENTIABLE[name][0], HIGHER[name]
    orders = [(2, 0), (3, 0), (2, 1)] if len(points[0]) == 2 else [(2, 0, 0), (1, 1, 0), (0, 3, 0)]

    def build(*inputs):
        def derivative(counts):
            result = getattr(special, name)(*inputs)
            for x in np.repeat(np.arange(len(inputs)), counts):
                result = dw.grad(result.sum(), inputs[x])
            return result

        return [derivative(counts) for counts in orders]

    for counts, result in zip(orders, evaluate(build, *np.transpose(points)), strict=True):
        with mp.workprec(80):
            expected = [float(mp.diff(reference, point, counts)) for point in points]
        np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-13)


def test_higher_derivatives_at_the_ends_of_the_range_and_outside_it():
    def build(a):
        tails = special.gammainc(a, [0, np.inf, -1]) + special.betainc(a, a, [0, 1, 2])
        return dw.jacobian(dw.jacobian(tails + special.iv(a, 0), a), a)

    np.testing.assert_array_equal(evaluate(build, 2.5), [0, 0, np.nan])


def log_tail(logs, side, *shapes):
    return lambda x: logs(*map(mp.mpf, shapes), x)[side]


NEGATIVE = [-1e-20, -0.5, -50]
STABLE = [
    (lambda x: dw.log(1 - dw.exp(x)), ref.log1mexp, NEGATIVE),
    (lambda x: dw.log1p(-dw.exp(x)), ref.log1mexp, NEGATIVE),
    (lambda x: dw.log(-dw.expm1(x)), ref.log1mexp, NEGATIVE),
    (lambda x: dw.log(special.softplus(x)), lambda x: mp.log(mp.log1p(mp.exp(x))), [-900, -30, 2]),
    (lambda x: dw.log(special.i0(x)), lambda x: mp.log(mp.besseli(0, x)), [-900, 1e-5, 0.99, 3]),
    (lambda x: dw.log(6 * special.i0(x)), lambda x: mp.log(6 * mp.besseli(0, x)), [900]),
    (lambda x: dw.log(special.i1(x)), lambda x: mp.log(mp.besseli(1, x)), [0.1, 900]),
    (lambda x: dw.log(special.iv(300, x)), lambda x: mp.log(mp.besseli(300, x)), [1, 2000]),
    (lambda x: dw.log(special.kv(300.5, x)), lambda x: mp.log(mp.besselk(300.5, x)), [1, 2000]),
    (lambda x: 1 - special.gammainc(2, x), lambda x: (1 + x) * mp.exp(-x), [0.5, 99]),
    (lambda x: dw.log(1 - special.gammainc(2, x)), lambda x: mp.log1p(x) - x, [0.5, 900]),
    (lambda x: dw.log(special.gammainc(200, x)), log_tail(ref.log_gamma_tails, 0, 200), [0.1, 400]),
    (lambda x: dw.log1p(-special.betainc(1, 900, x)), lambda x: 900 * mp.log1p(-x), [1e-9, 0.9]),
]  # fmt: skip


@pytest.mark.parametrize(("build", "reference", "points"), STABLE)
def test_stable_forms_keep_values_and_gradients(build, reference, points):
    results = evaluate(lambda x: [build(x), dw.grad(build(x).sum(), x)], points)
    with mp.workprec(200):
        expected = [
            [float(f(mp.mpf(x))) for x in points] for f in [reference, ref.slope(reference, 0)]
        ]
    np.testing.assert_allclose(results, expected, rtol=1e-11)


def test_log_i0_is_smooth_at_zero():
    assert evaluate(lambda x: dw.grad(dw.grad(dw.log(special.i0(x)), x), x), 0) == 0.5


def test_jv_and_ndtri_exp_are_scipys():
    points = [np.nan, -300.5, -3, -2.5, -1, 0, 1e-9, 0.25, 1, 2, 7.5, 60, 700]
    operands = np.array(list(itertools.product(points, repeat=2))).T
    expected = scipy.special.jv(*operands)
    np.testing.assert_allclose(evaluate(special.jv, *operands), expected, rtol=1e-10, atol=1e-290)
    logs = [-np.inf, -1e300, *points]
    expected = scipy.special.ndtri_exp(logs)
    np.testing.assert_allclose(evaluate(special.ndtri_exp, logs), expected, rtol=1e-12)


def test_the_logarithm_of_softplus_is_rewritten_once_under_a_view():
    x = dw.tensor("x", 1)
    f = dw.function([x], dw.log(special.softplus(x)))
    assert f([-900]) == -900
    assert "stopped early" not in f.explain()


@pytest.mark.parametrize("name", ["power", "tanh"])
def test_errors_of_what_is_made_from_tables_and_fractions(name):
    for dtype in ["float64", "float32"]:
        operands, errors = accuracy.measure(name, dtype, 2000)
        for level in set(errors) - {"baseline"}:
            assert errors[level].max() <= 0.7, (dtype, level, operands[:, errors[level].argmax()])
