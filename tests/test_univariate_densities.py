"""The univariate log-densities, against SciPy and mpmath."""

import dimwise as dw
import mpmath as mp
import numpy as np
import pytest
from families import FAMILIES, INF
from scipy import special
from support import check_derivatives

each_family = pytest.mark.parametrize("family", FAMILIES, ids=str)


def density_of(family):
    """A function of float values and of parameters."""
    x = dw.tensor("x", (dw.size("count"),))
    inputs = [
        dw.tensor(f"p{at}", (), np.asarray(value).dtype)
        for at, value in enumerate(family.ordinary[0])
    ]
    return dw.function([x, *inputs], dw.logp(family.draw(*inputs, size=x.shape), x))


@each_family
def test_log_densities_are_scipys(family):
    f = density_of(family)
    for parameters in family.ordinary:
        law = family.law(*parameters)
        inside = law.rvs(30, random_state=0)
        ends = [end + step for end in law.support() if np.isfinite(end) for step in (-1, 0, 1)]
        x = np.array([*inside, *ends, -2.5, 0.5, 2.0, np.nan])
        with np.errstate(all="ignore"):
            expected = law.logpmf(x) if family.is_discrete else law.logpdf(x)
        actual = f(x, *parameters)
        # SciPy takes the logarithm of some densities after they have underflowed.
        is_lost = np.isneginf(expected) & (actual < -700)
        np.testing.assert_allclose(actual[~is_lost], expected[~is_lost], rtol=1e-11, atol=1e-11)
        assert np.isneginf(f([-INF, INF], *parameters)).all()
        outside = (x < law.support()[0]) | (x > law.support()[1])
        assert np.isneginf(actual[outside | (family.is_discrete & (x % 1 > 0))]).all()


@each_family
def test_invalid_parameters_give_minus_infinity(family):
    f, x = density_of(family), family.law(*family.ordinary[0]).rvs(3, random_state=0)
    for at, bad in enumerate(family.invalid):
        if bad is not None:
            parameters = [*family.ordinary[0][:at], bad, *family.ordinary[0][at + 1 :]]
            assert np.isneginf(f(x, *parameters)).all()


@each_family
def test_derivatives_take_no_nan_from_outside_the_support(family):
    inside = family.law(*family.ordinary[0]).rvs(4, random_state=0)
    if family.name != "integers":
        check_derivatives(
            lambda x, *parameters: dw.logp(family.draw(*parameters, size=x.shape), x),
            inside,
            *family.ordinary[0],
        )
    t, x = dw.tensor("t"), np.array([*inside, -INF, INF, -7.5, 0.0, 1e3])
    parameters = [t * p if isinstance(p, float) else p for p in family.ordinary[0]]
    density = dw.logp(family.draw(*parameters, size=len(x)), x)
    assert np.isfinite(dw.grad(dw.where(density > -INF, density, 0).sum(), t).eval({t: 1.0}))


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_f(x, m, n):
    ratio = m * x / n
    return (
        m / 2 * mp.log(ratio) - (m + n) / 2 * mp.log1p(ratio) - mp.log(x) - log_beta(m / 2, n / 2)
    )


def log_noncentral_f(x, m, n, nonc):
    series = mp.hyp1f1((m + n) / 2, m / 2, nonc / 2 * m * x / (m * x + n))
    return log_f(x, m, n) - nonc / 2 + mp.log(series)


def log_noncentral_chisquare(x, df, nonc):
    bessel = mp.besseli(df / 2 - 1, mp.sqrt(x * nonc))
    return -(x + nonc) / 2 + (df / 4 - 0.5) * mp.log(x / nonc) + mp.log(bessel / 2)


EXACT = {
    "poisson": lambda k, lam: k * mp.log(lam) - lam - mp.loggamma(k + 1),
    "gamma": lambda x, a: (a - 1) * mp.log(x) - x - mp.loggamma(a),
    "beta": lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
    "binomial": lambda k, n, p: log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p),
    "negative_binomial": lambda k, n, p: (
        log_choose(n + k - 1, k) + n * mp.log(p) + k * mp.log1p(-p)
    ),
    "betabinom": lambda k, n, a, b: log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b),
    "hypergeometric": lambda k, good, bad, n: (
        log_choose(good, k) + log_choose(bad, n - k) - log_choose(good + bad, n)
    ),
    "t": lambda x, df: (
        -log_beta(df / 2, 0.5) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(x * x / df)
    ),
    "f": log_f,
    "noncentral_f": log_noncentral_f,
    "noncentral_chisquare": log_noncentral_chisquare,
    "truncnorm": lambda x, a, b: mp.log(mp.npdf(x) / (mp.ncdf(-a) - mp.ncdf(-b))),
    "zipf": lambda k, a: -a * mp.log(k) - mp.log(mp.zeta(a)),
    "logseries": lambda k, p: k * mp.log(p) - mp.log(-k * mp.log1p(-p)),
    "vonmises": lambda x, mu, kappa: (
        kappa * mp.cos(x - mu) - mp.log(2 * mp.pi * mp.besseli(0, kappa))
    ),
}


@pytest.mark.parametrize(
    ("name", "x", "parameters"),
    [
        ("poisson", 10**15 + 3 * 10**7, (1e15,)), ("poisson", 101, (110.9,)),
        ("poisson", 10**12, (1.2e12,)), ("poisson", 3, (1e18,)),
        ("gamma", 1e14 + 1e7, (1e14,)), ("gamma", 1e-5, (1e-20,)),
        ("beta", 0.25 + 2.0**-25, (1e13, 3e13)), ("beta", 1e-15, (3.0, 1e15)),
        ("beta", 0.3, (1e-20, 2.0)),
        ("binomial", 2**48 + 10**7, (2**50, 0.25)), ("binomial", 3, (10**18, 2e-18)),
        ("binomial", 2**60 - 1000, (2**60, 1 - 2.0**-50)), ("binomial", 0, (5, 1e-20)),
        ("negative_binomial", 3 * 10**12 + 10**6, (1e12, 0.25)),
        ("negative_binomial", 10**15, (2.5, 1e-15)), ("negative_binomial", 4, (1e15, 1 - 2.0**-48)),
        ("betabinom", 3 * 10**11, (10**12, 2.0, 3.5)), ("betabinom", 4, (10, 1e14, 2e14)),
        ("betabinom", 10**12 - 1, (10**12, 0.5, 1e-9)),
        ("hypergeometric", 2**38 + 10**5, (2**40, 3 * 2**40, 2**40)),
        ("hypergeometric", 2, (5, 10**15, 10**15 - 3)),
        ("t", 1.5, (1e15,)), ("t", 1e250, (0.01,)),
        ("f", 1 + 2.0**-20, (2e12, 2e12)), ("f", 1.3, (1e14, 3.0)), ("f", 1.3, (3.0, 1e14)),
        ("noncentral_f", 3000.0, (4.0, 6.0, 1e4)), ("noncentral_f", 1e-9, (1.0, 6.0, 5e3)),
        ("noncentral_chisquare", 1e10 + 1e5, (3.0, 1e10)),
        ("noncentral_chisquare", 900.0, (1e3, 1e-6)),
        ("noncentral_chisquare", 33.0, (0.1, 33.0)), ("noncentral_chisquare", 1e5, (2.0, 1.0)),
        ("truncnorm", 1e6 + 1e-6, (1e6, 2e6)), ("truncnorm", 3.0, (3.0, 3 + 1e-12)),
        ("truncnorm", 0.5, (0.5, 0.5009)), ("truncnorm", 0.0, (-1e-20, 1e-20)),
        ("zipf", 5, (1 + 1e-9,)), ("zipf", 1, (1.7,)), ("zipf", 1, (9.0,)), ("zipf", 1, (60.0,)),
        ("logseries", 2, (1e-200,)), ("vonmises", 1e-6, (0.0, 1e12)),
    ],
)  # fmt: skip
def test_log_densities_keep_their_digits(name, x, parameters):
    density = dw.logp(getattr(dw.random.Generator(), name)(*parameters), x).eval()
    with mp.workdps(60):
        expected = float(EXACT[name](*map(mp.mpf, (x, *parameters))))
    assert density == pytest.approx(expected, rel=2e-12, abs=0)


@pytest.mark.parametrize(
    ("name", "x", "parameters"),
    [
        ("poisson", 505, (500.0,)), ("gamma", 310.0, (300.0,)), ("beta", 0.41, (200.0, 300.0)),
        ("negative_binomial", 290, (300.0, 0.5)), ("betabinom", 460, (700, 300.0, 150.0)),
        ("noncentral_chisquare", 950.0, (30.0, 900.0)), ("truncnorm", 8.1, (8.0, 8.5)),
    ],
)  # fmt: skip
def test_the_forms_for_large_values_have_derivatives(name, x, parameters):
    draw = getattr(dw.random.Generator(), name)
    check_derivatives(lambda *parameters: dw.logp(draw(*parameters), x), *parameters)


@pytest.mark.parametrize(
    ("name", "parameters", "x", "expected"),
    [
        ("poisson", (0,), 0, 0), ("poisson", (0,), 1, -INF), ("binomial", (3, 1), 3, 0),
        ("binomial", (3, 0), 0, 0), ("binomial", (3, 0), 1, -INF), ("binomial", (0, 0.3), 0, 0),
        ("bernoulli", (0,), 0, 0), ("bernoulli", (1,), 0, -INF), ("geometric", (1,), 1, 0),
        ("negative_binomial", (2, 1), 0, 0), ("logseries", (0,), 1, 0), ("zipf", (INF,), 1, 0),
        ("hypergeometric", (0, 0, 0), 0, 0), ("hypergeometric", (3, 4, 7), 3, 0),
        ("f", (2, 5), 0, 0), ("f", (1, 5), 0, INF), ("normal", (0, 0), 1, -INF),
        ("noncentral_chisquare", (2, 3), 0, -1.5 - np.log(2)), ("noncentral_f", (3, 3, 1), 0, -INF),
        ("betabinom", (10**12, 0.5, 1e-9), 10**12, -2.9594531139482574e-08),
        ("integers", (-(2**63), 2**63), 5, -64 * np.log(2)),
    ],
)  # fmt: skip
def test_edges(name, parameters, x, expected):
    density = dw.logp(getattr(dw.random.Generator(), name)(*parameters), x).eval()
    assert density == pytest.approx(expected, abs=1e-14)


def test_unsigned_integers():
    draw = dw.random.Generator().integers(2**63, 2**64, 2, "uint64")
    density = dw.logp(draw, np.array([2**63 - 1, 2**63], "uint64")).eval()
    np.testing.assert_allclose(density, [-INF, -63 * np.log(2)])


def test_categorical():
    p, x = dw.tensor("p", (2, dw.Dim("kind"))), np.array([[0, 2], [1, 1], [-1, 3], [0.5, 0]])
    density = dw.logp(dw.random.Generator().categorical(p, size=(4, 2)), x)
    chances = np.array([[0.2, 0.8, 0], [0, 0.3, 0.7]])
    np.testing.assert_allclose(
        np.exp(density.eval({p: chances})), [[0.2, 0.7], [0.8, 0.3], [0, 0], [0, 0]]
    )
    slopes = dw.grad(density[:2].sum(), p).eval({p: chances})
    np.testing.assert_allclose(slopes, [[1 / 0.2, 1 / 0.8, 0], [0, 1 / 0.3, 1 / 0.7]])
    assert np.isneginf(density.eval({p: [[0.2, 0.7, 0], [-0.1, 0.4, 0.7]]})).all()


@pytest.mark.parametrize(
    ("build", "at", "x", "expected"),
    [
        (lambda rng, t: rng.bernoulli(dw.special.expit(t)), 40, 0, [-40, -1]),
        (lambda rng, t: rng.bernoulli(dw.special.expit(t)), -800, 1, [-800, 1]),
        (lambda rng, t: rng.binomial(2, dw.special.expit(t)), 800, 0, [-1600, -2]),
        (lambda rng, t: rng.geometric(dw.special.expit(t)), -800, 3, [-800, 1]),
        (lambda rng, t: rng.negative_binomial(1, dw.special.expit(t)), 800, 1, [-800, -1]),
        (lambda rng, t: rng.poisson(dw.exp(t)), -800, 1, [-800, 1]),
        (
            lambda rng, t: rng.categorical(dw.special.softmax(t * np.array([1, 0]))),
            800,
            1,
            [-800, -1],
        ),
    ],
)
def test_the_stabilising_rewrites_reach_through(build, at, x, expected):
    t = dw.tensor("t")
    density = dw.logp(build(dw.random.Generator(), t), x)
    np.testing.assert_allclose(dw.function([t], [density, dw.grad(density, t)])(at), expected)


def test_beta():
    rng, shapes, t = dw.random.Generator(), dw.tensor("shapes", (2,)), dw.tensor("t")
    density = dw.logp(rng.beta(np.int8(90), np.int8(90)), 0.5)
    assert density.eval() == pytest.approx(2.3692981910559183, rel=1e-13)
    slopes = dw.grad(dw.logp(rng.beta(shapes[0], shapes[1]), 0.25), shapes).eval({shapes: [1, 1]})
    np.testing.assert_allclose(slopes, [-0.38629436111989063, 0.7123179275482191], rtol=1e-13)
    density = dw.logp(rng.beta(2, 3), dw.special.expit(t)).eval({t: 800})
    assert density == pytest.approx(-1600 - special.betaln(2, 3))
