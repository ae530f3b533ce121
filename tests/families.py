"""Every univariate family, with its twin in SciPy and parameters to try."""

from collections.abc import Callable
from dataclasses import dataclass, field

import dimwise as dw
import numpy as np
from scipy import stats

INF = np.inf


@dataclass
class Family:
    name: str
    law: Callable
    # The first is inside the valid range. SciPy is accurate for all.
    ordinary: list[tuple]
    # For each parameter, a value that is not valid beside the first ordinary ones, or None.
    invalid: tuple
    # The parameters in which a draw has a derivative.
    smooth: str = ""
    extreme: list[tuple] = field(default_factory=list)

    def __str__(self):
        return self.name

    @property
    def is_discrete(self):
        return isinstance(self.law(*self.ordinary[0]).dist, stats.rv_discrete)

    def draw(self, *parameters, size=None):
        return getattr(dw.random.Generator(), self.name)(*parameters, size=size)


def located(name, law):
    return Family(name, law, [(1.5, 2.0), (-30.0, 0.01)], (None, -1.0), "loc scale", [(0.0, 1e200)])


FAMILIES = [
    located("normal", stats.norm),
    located("halfnorm", stats.halfnorm),
    located("cauchy", stats.cauchy),
    located("laplace", stats.laplace),
    located("logistic", stats.logistic),
    located("gumbel", stats.gumbel_r),
    Family(
        "t",
        stats.t,
        [(4.0, 1.0, 2.0), (0.5, 0.0, 1.0), (300.0, 0.0, 1.0), (INF, 0.0, 1.0)],
        (0.0, None, -1.0),
        "loc scale",
        [(0.03, 0.0, 1.0), (1e18, 0.0, 1.0)],
    ),
    Family("exponential", lambda s: stats.expon(0, s), [(2.0,)], (-1.0,), "scale", [(1e-200,)]),
    Family(
        "lognormal",
        lambda m, s: stats.lognorm(s, 0, np.exp(m)),
        [(0.5, 0.7)],
        (None, -1.0),
        "mean sigma",
        [(0.0, 100.0)],
    ),
    Family("pareto", stats.lomax, [(2.5,), (0.3,)], (0.0,), "a", [(1e12,), (0.03,)]),
    Family("rayleigh", lambda s: stats.rayleigh(0, s), [(2.0,)], (-1.0,), "scale"),
    Family(
        "wald",
        lambda m, s: stats.invgauss(m / s, 0, s),
        [(2.0, 3.0), (1.0, 0.05)],
        (0.0, 0.0),
        "",
        [(1e9, 1e-9), (1.0, 1e5)],
    ),
    Family("weibull", stats.weibull_min, [(1.7,), (1.0,), (0.4,)], (-1.0,), "a", [(0.02,), (1e6,)]),
    Family(
        "gamma",
        lambda a, s: stats.gamma(a, 0, s),
        [(2.5, 2.0), (1.0, 1.0), (0.3, 1.0), (0.999, 1.0), (150.0, 0.1)],
        (-1.0, -1.0),
        "scale",
        [(1e-3, 1.0), (1e7, 1.0), (1e9, 1.0), (1e20, 1.0)],
    ),
    Family("chisquare", stats.chi2, [(3.0,), (2.0,), (0.5,)], (0.0,), "", [(0.01,), (1e8,)]),
    Family(
        "invgamma",
        stats.invgamma,
        [(2.5, 0.25, 2.0), (0.4, 0.0, 1.0)],
        (0.0, None, -1.0),
        "loc scale",
        [(0.02, 0.0, 1.0), (1e6, 0.0, 1.0)],
    ),
    Family(
        "beta",
        stats.beta,
        [(2.0, 3.5), (1.0, 1.0), (0.5, 0.5), (1.0, 4.0), (200.0, 300.0)],
        (0.0, 0.0),
        "",
        [(1e-3, 2e-3), (1e-2, 1e6), (1e8, 3e8), (3.0, 1e15)],
    ),
    Family(
        "f",
        stats.f,
        [(5.0, 7.0), (2.0, 3.0), (0.7, 1.0), (400.0, 500.0)],
        (0.0, 0.0),
        "",
        [(0.03, 0.03), (1e7, 3.0)],
    ),
    Family(
        "noncentral_chisquare",
        stats.ncx2,
        [(3.0, 2.0), (0.5, 40.0), (5.0, 0.0), (30.0, 900.0)],
        (0.0, -1.0),
        "",
        [(0.05, 1e-3), (2.0, 1e7)],
    ),
    Family(
        "noncentral_f",
        stats.ncf,
        [(5.0, 7.0, 2.0), (0.8, 3.0, 60.0), (30.0, 90.0, 400.0)],
        (0.0, 0.0, -1.0),
        "",
        [(0.1, 0.1, 1e-3)],
    ),
    Family(
        "uniform",
        lambda a, b: stats.uniform(a, b - a),
        [(-1.0, 3.0)],
        (4.0, INF),
        "low high",
        [(-1e300, 1e300)],
    ),
    Family("power", stats.powerlaw, [(2.5,), (1.0,), (0.3,)], (0.0,), "a", [(0.01,), (1e6,)]),
    Family(
        "triangular",
        lambda a, m, b: stats.triang((m - a) / (b - a), a, b - a),
        [(-1.0, 0.7, 3.0), (0.0, 0.0, 1.0), (0.0, 1.0, 1.0)],
        (1.0, 4.0, 0.0),
        "left mode right",
    ),
    Family(
        "truncnorm",
        stats.truncnorm,
        [
            (-1.0, 2.0, 0.5, 2.0),
            (-INF, INF, 0.0, 1.0),
            (0.0, INF, 0.0, 1.0),
            (2.0, 3.0, 0.0, 1.0),
            (-INF, -6.0, 0.0, 1.0),
            (5.1, 5.3, 0.0, 1.0),
            (4.9, INF, 0.0, 1.0),
        ],
        (3.0, -2.0, None, -1.0),
        "a b loc scale",
        [(50.0, INF, 0.0, 1.0), (-1001.0, -1e3, 0.0, 1.0), (3.0, 3 + 1e-7, 0.0, 1.0)],
    ),
    Family(
        "vonmises",
        lambda mu, kappa: stats.vonmises(kappa, mu),
        [(0.5, 2.0), (3.0, 0.3), (0.0, 40.0)],
        (None, -1.0),
        "mu",
        [(0.0, 1e-9), (0.0, 1e7), (0.0, 1e30)],
    ),
    Family(
        "poisson",
        stats.poisson,
        [(3.5,), (0.02,), (23.9,), (24.0,), (61.3,), (900.0,)],
        (-1.0,),
        "",
        [(1e6 + 0.5,)],
    ),
    Family(
        "negative_binomial",
        stats.nbinom,
        [(3.5, 0.4), (0.2, 0.01), (300.0, 0.5)],
        (0.0, 1.5),
        "",
        [(1e-2, 1e-9), (1e9, 1 - 1e-8)],
    ),
    Family("geometric", stats.geom, [(0.3,), (0.99,), (1e-3,)], (1.5,), "", [(1e-15,)]),
    Family("logseries", stats.logser, [(0.6,), (0.02,), (0.999,)], (-0.5,)),
    Family("zipf", stats.zipf, [(2.5,), (1.8,), (7.0,)], (1.0,)),
    Family(
        "integers", stats.randint, [(-3, 11), (0, 2)], (11, -3), "", [(-(2**61), 2**62 + 2**60)]
    ),
    Family("bernoulli", stats.bernoulli, [(0.3,), (0.999,)], (1.5,)),
    Family(
        "binomial",
        stats.binom,
        [
            (12, 0.3),
            (1, 0.5),
            (47, 0.5),
            (48, 0.5),
            (70, 0.64),
            (2500, 0.01),
            (900, 0.97),
            (900, 0.4),
        ],
        (-1, 1.5),
        "",
        [(10**18, 3e-18), (10**15, 1e-13), (10**9, 0.3)],
    ),
    Family(
        "betabinom",
        stats.betabinom,
        [(12, 2.0, 3.5), (40, 0.3, 0.2), (700, 300.0, 150.0)],
        (-1, 0.0, 0.0),
        "",
        [(9, 1e-3, 3e-3)],
    ),
    Family(
        "hypergeometric",
        lambda good, bad, n: stats.hypergeom(good + bad, good, n),
        [(9, 14, 7), (1, 1, 1), (30, 4, 29), (2, 500, 3), (5, 60, 50), (700, 500, 450)],
        (-1, -1, 24),
    ),
]
