"""Rewrites for sums over constant data change results by rounding at most, and NaN not at all."""

import dimwise as dw
import numpy as np
import pytest
from scipy import special, stats
from support import assert_same, check_derivatives

rng = np.random.default_rng(5)
ROWS = 1500
GROUP, OTHER = rng.integers(1, 9, ROWS), rng.integers(0, 30, ROWS)
X, Y, ERRORS = rng.normal(size=ROWS), rng.normal(size=ROWS), rng.uniform(1, 2, ROWS)
COUNTS, FLIPS = rng.poisson(3, ROWS).astype(float), rng.random(ROWS) < 0.4
NARROW, WIDE = rng.normal(size=(ROWS, 3)), rng.normal(size=(ROWS, 21))
ANSWERS = rng.choice([-1.0, 1.0], (300, 12))
DISTANCES = np.subtract.outer(X[:40], X[:40]) ** 2

NUMPY = {
    "log": np.log,
    "exp": np.exp,
    "where": np.where,
    "cholesky": np.linalg.cholesky,
    "diagonal": np.diagonal,
    "gammaln": special.gammaln,
    "logsumexp": special.logsumexp,
    "softplus": special.softplus,
    "solve": np.linalg.solve,
}
DIMWISE = {
    **{name: getattr(dw, name) for name in ["log", "exp", "where", "diagonal"]},
    **{name: getattr(dw.special, name) for name in ["gammaln", "logsumexp", "softplus"]},
    "cholesky": dw.linalg.cholesky,
    "solve": lambda a, b: dw.linalg.solve_triangular(a, b, lower=True),
}


def normal(xp, residual, scale):
    terms = -0.5 * (residual / scale) ** 2 - xp["log"](scale)
    return xp["where"]((scale > 0).all(), terms, -np.inf).sum()


def gaussian_process(xp, t):
    factor = xp["cholesky"](xp["exp"](-DISTANCES * t[0]) * t[1] + np.eye(40) * t[2])
    whitened = xp["solve"](factor, NARROW[:40] - t[3])
    return -0.5 * (whitened**2).sum() - 3 * xp["log"](xp["diagonal"](factor)).sum()


STATISTICS, COLUMNS = "sum from sufficient statistics", "split short axes into columns"
# Each with a rewrite that it must get.
CASES = {
    "means": (lambda xp, t: normal(xp, Y - t[1:][GROUP], t[0]), STATISTICS),
    "slopes": (lambda xp, t: normal(xp, Y - t[1:][GROUP] - t[10:][GROUP] * X, t[0]), STATISTICS),
    "a scale for each group": (lambda xp, t: normal(xp, Y - t[0] * X, t[GROUP]), STATISTICS),
    "known errors": (lambda xp, t: -(((Y - t[GROUP]) / ERRORS) ** 2).sum(), STATISTICS),
    "regression": (lambda xp, t: normal(xp, Y - t[1] - NARROW @ t[2:5], t[0]), STATISTICS),
    "rows of slopes": (
        lambda xp, t: normal(xp, Y - (t[3:].reshape(9, 3)[GROUP] * NARROW).sum(1), t[0]),
        STATISTICS,
    ),
    "crossed": (lambda xp, t: normal(xp, Y - t[GROUP] - t[OTHER], t[0]), "sort observations"),
    "mixture": (
        lambda xp, t: xp["logsumexp"](t[3:6] - ((Y[:, None] - t[6:9]) / t[:3]) ** 2, axis=1).sum(),
        COLUMNS,
    ),
    "wide mixture": (lambda xp, t: xp["exp"](-((t[:4, None] - Y) ** 2)).max(0).sum(), COLUMNS),
    "logistic": (
        lambda xp, t: xp["where"](
            FLIPS, -xp["softplus"](-(WIDE @ t[:21])), -xp["softplus"](WIDE @ t[:21])
        ).sum(),
        "fuse products with a vector",
    ),
    "a row times a matrix": (
        lambda xp, t: xp["softplus"](t[:21] @ WIDE.T).sum(),
        "fuse products with a vector",
    ),
    "counts": (
        lambda xp, t: (xp["gammaln"](COUNTS + t[0]) * (1 + X * t[1])).sum(),
        "once for each value",
    ),
    "answers": (
        lambda xp, t: xp["softplus"](ANSWERS * (t[:12] - X[:300, None] * t[12])).sum(),
        "store short rows as long columns",
    ),
    "gaussian process": (gaussian_process, "invert from the Cholesky factor"),
}


def compiled(density, **options):
    t = dw.tensor("t", (30,))
    total = density(DIMWISE, t)
    return dw.function([t], [total, dw.grad(total, t)], **options)


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name, level):
    density, rewrite = CASES[name]
    f, point = compiled(density, simd=level), np.random.default_rng(0).uniform(0.5, 1.5, 30)
    assert rewrite in f.explain()
    total, gradient = f(point)
    assert "ran again" not in f.explain()
    assert_same(total, density(NUMPY, point))
    steps = np.eye(30) * 1e-5
    slopes = [(density(NUMPY, point + h) - density(NUMPY, point - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7 * abs(total))
    assert_same(gradient, compiled(density, optimize="none")(point)[1], rtol=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_extreme_points_give_what_the_plain_graph_does(name):
    f, plain = (compiled(CASES[name][0], optimize=how) for how in ["full", "none"])
    for at in [0, 1, 2, 4, 11, 29]:
        for extreme in [0.0, -1.0, np.inf, -np.inf, np.nan]:
            point = np.linspace(0.5, 1.5, 30)
            point[at] = extreme
            for result, expected in zip(f(point), plain(point), strict=True):
                assert_same(result, expected, rtol=1e-9)


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("rows", "columns"), [(1024, 9), (1087, 256), (40_001, 33)])
def test_products_with_a_tall_constant(rows, columns, dtype, level):
    design = np.random.default_rng(rows).normal(size=(rows, columns)).astype(dtype)
    t, point = dw.tensor("t", (2 * columns,), dtype), X[: 2 * columns].astype(dtype) / 20
    total = dw.sin(design @ t[::2]).sum()
    f = dw.function([t], [total, dw.grad(total, t)], simd=level)
    assert "fuse products with a vector: 2" in f.explain()
    fitted, tolerance = design.astype("f8") @ point[::2], np.finfo(dtype).eps * rows
    np.testing.assert_allclose(f(point)[0], np.sin(fitted).sum(), atol=tolerance)
    np.testing.assert_allclose(f(point)[1][::2], np.cos(fitted) @ design, atol=tolerance)


def test_a_failed_condition_is_seen_without_the_total():
    t = dw.tensor("t", (2,))
    f = dw.function([t], dw.grad(normal(DIMWISE, Y - t[1], t[0]), t))
    assert "sufficient statistics" in f.explain()
    assert_same(f([-1.0, 0.0]), np.zeros(2))
    assert_same(f([0.0, 0.0]), np.zeros(2))
    assert "ran again" in f.explain()
    assert_same(f([1.0, 0.0]), np.array([Y @ Y - ROWS, Y.sum()]))


def test_an_assumption_causes_no_error():
    x, table = dw.tensor("x"), dw.asarray([1.0, 2.0])
    total = dw.where(x > 0, table[dw.where(x > 0, x, 0).astype(int)], -np.inf)
    assert dw.function([x], [total, total * 2])(-7.0) == [-np.inf, -np.inf]


def test_an_assumption_about_integers_causes_no_error():
    at, table = dw.tensor("at", (), "int64"), dw.tensor("table", (2,))
    total = dw.where(at < 2, table[dw.where(at < 2, at, 0)], -np.inf)
    f = dw.function([at, table], [total, total * 2])
    assert f(7, [1.0, 2.0]) == [-np.inf, -np.inf]
    assert f(1, [1.0, 2.0]) == [2, 4]


def test_a_stable_form_hides_no_overflow_that_is_tested_for():
    x = dw.tensor("x")
    total = dw.log(1 + dw.where(dw.exp(x) == np.inf, x, dw.exp(x)))
    assert_same(dw.function([x], [total, x * 2])(1000.0)[0], np.log(1001.0))


# Conditions whose parts may be empty, or cannot all hold.
CONDITIONS = {
    "and": lambda xp, x, s: xp.where((x > 0) & (s > 0), x * s, -np.inf),
    "or": lambda xp, x, s: xp.where((x < 0) | (s < 0), -np.inf, x * s),
    "joined": lambda xp, x, s: xp.where(xp.concatenate([x > 0, x * s > 0]), s, -np.inf),
    "opposite": lambda xp, x, s: xp.logaddexp(
        xp.where(s > 0, x, -np.inf), xp.where(~(s > 0), 2 * x, -np.inf)
    ),
    "corner case": lambda xp, x, s: (
        xp.where(s * np.inf == np.inf, x.sum(), -np.inf)
        + xp.where(s * np.inf == np.inf, 0, s / (s - 1))
        + xp.isfinite(s / (s - 1))
    ),
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_every_part_of_an_assumed_condition_is_tested(name):
    x, s = dw.tensor("x", (dw.size("n"),)), dw.tensor("s")
    total = CONDITIONS[name](dw, x, s).sum()
    f = dw.function([x, s], [total, total * 2])
    for values in [np.array([1.0, 2.0]), np.array([1.0, -2.0]), np.zeros(0)]:
        for scale in np.array([1.0, -1.0]):
            with np.errstate(all="ignore"):
                expected = CONDITIONS[name](np, values, scale).sum()
            assert_same(f(values, scale)[0], expected)


@pytest.mark.parametrize("offset", [10.0, 1e3, 1e9])
def test_data_far_from_zero_lose_no_digits(offset):
    f = compiled(lambda xp, t: normal(xp, Y + offset - t[1:][GROUP], t[0]))
    point = np.r_[1.0, np.full(29, offset)]
    expected = stats.norm.logpdf(Y + offset - offset).sum() + ROWS / 2 * np.log(2 * np.pi)
    assert_same(f(point)[0], expected)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_data_of_extreme_size(unit):
    t = dw.tensor("t", (2,))
    total = (((Y * unit - t[0]) / t[1]) ** 2).sum()
    assert_same(total.eval({t: [unit, 2 * unit]}), (((Y - 1) / 2) ** 2).sum())


def test_second_derivatives_pass_a_cholesky_factor():
    check_derivatives(lambda t: gaussian_process(DIMWISE, t) / 100, np.array([0.5, 1, 1.5, 0.2]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_softplus_and_expit_share_parts_with_the_same_bits(dtype):
    x = dw.tensor("x", (dw.size("n"),), dtype)
    values = np.r_[np.linspace(-800, 800, 999), X, 0, np.inf, -np.inf, np.nan].astype(dtype)
    outputs = [f(y) for f in (dw.special.softplus, dw.special.expit) for y in (x, -x)]
    for output, result in zip(outputs, dw.function([x], outputs)(values), strict=True):
        np.testing.assert_array_equal(result, output.eval({x: values}))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_chains_of_every_length_agree_at_every_level(dtype):
    x, y = (dw.tensor(name, (dw.size("n"),), dtype) for name in "xy")

    def build(x, y):
        mixed = x * y + x * 3 + y * y
        return [mixed, (mixed / y - x).sum(), (-mixed * mixed).sum()]

    functions = [dw.function([x, y], build(x, y), simd=level) for level in dw.simd_levels()]
    for count in [*range(270), 511, 513, ROWS]:
        a, b = X[:count].astype(dtype) ** 2, ERRORS[:count].astype(dtype)
        first, *others = (f(a, b) for f in functions)
        np.testing.assert_array_equal(first[0], build(a, b)[0])
        for at, expected in enumerate(build(a, b)):
            assert_same(first[at], expected)
            for other in others:
                np.testing.assert_array_equal(other[at], first[at])
