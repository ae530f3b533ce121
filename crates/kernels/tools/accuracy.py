"""Measure the float kernels' greatest error against mpmath, in units in the last place.

Usage: accuracy.py [POINTS [OP ...]]. Needs dimwise, SciPy and mpmath.
"""

import sys

import dimwise as dw
import mpmath as mp
import numpy as np
import references as ref
import scipy.special
from dimwise._core import elementwise
from references import erfc, erfcx, log_ndtr, ndtri


def span(low, high):
    return lambda rng, n, info: rng.uniform(low, high, n)


def magnitudes(rng, n, info):
    """Positive numbers of every exponent, subnormals included."""
    return np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 1e-3, n))


def anything(rng, n, info):
    return magnitudes(rng, n, info) * rng.choice([-1, 1], n)


def near(*centres, sides=(-1, 1)):
    def sample(rng, n, info):
        gaps = np.exp2(rng.uniform(-info.nmant - 2, -1, n))
        return rng.choice(centres, n) + rng.choice(sides, n) * gaps

    return sample


def exponents(power=1.0, scale=1.0):
    """Out to where exp(|x / scale| ** power) overflows or underflows."""

    def sample(rng, n, info):
        reach = scale * (0.7 * (info.nmant - info.minexp)) ** (1 / power)
        return rng.uniform(-reach, reach, n)

    return sample


def quarter_turns(rng, n, info):
    return np.round(np.exp2(rng.uniform(0, 34, n))) * (np.pi / 2)


def fractions(rng, n, info):
    return np.exp2(rng.uniform(info.minexp - info.nmant, 0, n))


def decades(low, high):
    return lambda rng, n, info: 10 ** rng.uniform(low, high, n)


def whole(low, high):
    return lambda rng, n, info: rng.integers(low, high, n)


def negative(sample):
    return lambda rng, n, info: -sample(rng, n, info)


def around_gamma(shapes):
    """Shapes, and points within some standard deviations of the mean."""

    def sample(rng, n, info):
        a = shapes(rng, n, info)
        return a, a * np.exp(rng.normal(size=n) * 3 / np.sqrt(a + 1))

    return [sample]


def around_beta(first, second):
    def sample(rng, n, info):
        a, b = first(rng, n, info), second(rng, n, info)
        spread = 3 * np.sqrt(1 / (a + 1) + 1 / (b + 1))
        return a, b, scipy.special.expit(np.log(a / b) + rng.normal(size=n) * spread)

    return [sample]


def exp(x):
    return mp.exp(max(min(x, 1e5), -1e5))


SMALL = [span(-1, 1), span(-4, 4), near(0)]
GROWTH = [*SMALL, span(-40, 40), exponents(), anything]
LOGS = [span(0, 4), near(1), magnitudes]
ANGLES = [*SMALL, span(-1e4, 1e4), quarter_turns, anything]
UNIT = [span(-1, 1), near(0), near(1, sides=[-1])]
GAUSS = [*SMALL, span(-10, 10), exponents(2, 1.42), anything]
CHANCES = [span(0, 1), near(0.5), near(0, sides=[1]), near(1, sides=[-1]), fractions]
GAMMAS = [span(0, 3), span(0, 12), span(0, 200), near(1, 2, 1.4616321449683622), magnitudes]
PLANE = [(span(-2, 2), span(-2, 2)), (anything, anything), (near(0), near(0))]
POWERS = [
    (span(0, 4), span(-9, 9)),
    (span(0.5, 2), exponents(1, 2.9)),
    (span(1.02, 1.04), exponents(1, 50)),
    (magnitudes, span(-1, 1)),
]
REFLECTED = [span(-6, 0), span(-180, 0), near(-1, -2, -3, -20), negative(decades(-30, 15))]
SHAPES = [span(0, 3), span(0, 30), decades(-8, 8)]

FUNCTIONS = {
    "exp": (exp, GROWTH),
    "exp2": (lambda x: exp(x * mp.ln2), [*GROWTH, exponents(1, 1.45)]),
    "expm1": (lambda x: mp.expm1(max(min(x, 1e5), -1e5)), GROWTH),
    "log": (mp.log, LOGS),
    "log2": (lambda x: mp.log(x) / mp.ln2, LOGS),
    "log10": (mp.log10, LOGS),
    "log1p": (mp.log1p, [span(-1, 3), near(0), near(-1, sides=[1]), magnitudes]),
    "power": (mp.power, POWERS),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [*SMALL, anything]),
    "hypot": (mp.hypot, PLANE),
    "sin": (mp.sin, ANGLES),
    "cos": (mp.cos, ANGLES),
    "tan": (mp.tan, ANGLES),
    "arcsin": (mp.asin, UNIT),
    "arccos": (mp.acos, UNIT),
    "arctan": (mp.atan, [*SMALL, anything]),
    "arctan2": (mp.atan2, PLANE),
    "sinh": (lambda x: mp.sinh(max(min(x, 1e5), -1e5)), GROWTH),
    "cosh": (lambda x: mp.cosh(min(abs(x), 1e5)), GROWTH),
    "tanh": (mp.tanh, GROWTH),
    "arcsinh": (mp.asinh, [*SMALL, anything]),
    "arccosh": (mp.acosh, [span(1, 4), near(1, sides=[1]), magnitudes]),
    "arctanh": (mp.atanh, UNIT),
    "expit": (lambda x: 1 / (1 + exp(-x)), GROWTH),
    "logit": (lambda p: mp.log(p / (1 - p)), CHANCES),
    "softplus": (lambda x: max(x, 0) + mp.log1p(exp(-abs(x))), GROWTH),
    "logaddexp": (
        lambda a, b: max(a, b) + mp.log1p(exp(-abs(a - b))),
        [(span(0, 4), span(-4, 4)), (magnitudes, anything)],
    ),
    "xlogy": (lambda x, y: x * mp.log(y), [(span(-9, 9), y) for y in LOGS]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [(span(-9, 9), y) for y in UNIT]),
    "erf": (mp.erf, GAUSS),
    "erfc": (erfc, GAUSS),
    "erfcx": (erfcx, GAUSS),
    "ndtr": (lambda x: erfc(-x / mp.sqrt(2)) / 2, GAUSS),
    "log_ndtr": (log_ndtr, GAUSS),
    "ndtri": (ndtri, CHANCES),
    "gammaln": (mp.loggamma, GAMMAS),
    "digamma": (mp.digamma, GAMMAS),
    "gammaln, negative": (lambda x: mp.log(abs(mp.gamma(x))) if x % 1 else mp.nan, REFLECTED),
    "digamma, negative": (lambda x: ref.polygamma(0, x) if x % 1 else mp.nan, REFLECTED),
    "trigamma": (lambda x: ref.polygamma(1, x) if x > 0 or x % 1 else mp.nan, GAMMAS + REFLECTED),
    "gamma": (
        lambda x: mp.gamma(min(x, 1e3)) if x > 0 or x % 1 else mp.nan,
        GAMMAS + REFLECTED,
    ),
    "betaln": (ref.betaln, [(x, y) for x in SHAPES for y in [*SHAPES, magnitudes]]),
    "log1mexp": (ref.log1mexp, [span(-2, 0), span(-40, 0), span(-750, 0), negative(magnitudes)]),
    "erfinv": (lambda y: mp.erfinv(y) if abs(y) < 1 else mp.nan, [*UNIT, fractions]),
    "erfcinv": (lambda q: -ndtri(q / 2) / mp.sqrt(2), [*CHANCES, span(1, 2)]),
    "erfcxinv": (ref.erfcxinv, LOGS),
    "i0": (lambda x: mp.besseli(0, min(abs(x), 1e3)), GROWTH),
    "i1": (lambda x: mp.besseli(1, max(min(x, 1e3), -1e3)), GROWTH),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), GROWTH),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), GROWTH),
}

GAMMA_TAILS = [
    *map(around_gamma, [span(0, 3), span(0, 30), decades(1, 3.7), decades(3.7, 6)]),
    (decades(-8, 3), decades(-3, 3)),
    (decades(-3, 2), decades(-30, 30)),
]
BETA_TAILS = [
    *(around_beta(a, b) for a, b in [[span(0, 3)] * 2, [span(0, 30)] * 2, [decades(-1, 4)] * 2]),
    around_beta(decades(0, 7), decades(0, 7)),
    (decades(-3, 3), decades(-3, 3), span(0, 1)),
    (decades(-2, 2), decades(-2, 2), decades(-30, 0)),
]
ORDERS = [
    (span(0, 3), span(0, 4)),
    (span(0, 40), span(0, 60)),
    (decades(-2, 2.5), decades(-3, 2.8)),
    (span(0, 3), magnitudes),
    (span(-9, 0), span(0, 30)),
]
GAMMA_QUANTILES = [
    (a, p) for a in [span(0, 30), decades(-1, 4)] for p in [*CHANCES[:4:2], decades(-300, 0)]
]


def log_ive(v, x):
    return mp.log(ref.besseli(v, x) * mp.exp(-x))


def log_kve(v, x):
    return mp.log(ref.besselk(v, x) * mp.exp(x))


def tails(name, logs, shapes, regions):
    """The rows of both tails of a distribution."""
    for side, op in enumerate([name, name + "c"]):

        def log(*args, side=side):
            return logs(*args)[side]

        yield op, (lambda *args, log=log: exp(log(*args)), regions)
        yield f"log_{op}", (log, regions)
        for at, shape in enumerate(shapes):
            yield f"log_{op}_d{shape}", (ref.slope(log, at), regions)


# These have slow references, and get a twentieth of the points.
SLOW = {
    "polygamma": (
        ref.polygamma,
        [(whole(2, 16), span(0, 30)), (whole(2, 16), magnitudes), (whole(2, 5), span(-9, 0))],
    ),
    "polygamma, high order": (ref.polygamma, [(whole(16, 200), span(0, 99))]),
    "owens_t": (
        ref.owens_t,
        [
            (span(-9, 9), span(-2, 2)),
            (span(0, 38), decades(-3, 3)),
            (decades(-6, 1), decades(-6, 6)),
        ],
    ),
    **dict(tails("gammainc", ref.log_gamma_tails, "a", GAMMA_TAILS)),
    **dict(tails("betainc", ref.log_beta_tails, "ab", BETA_TAILS)),
    "gamma_log_density": (lambda a, x: (a - 1) * mp.log(x) - x - mp.loggamma(a), GAMMA_TAILS),
    "beta_log_density": (
        lambda a, b, x: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - ref.betaln(a, b),
        BETA_TAILS,
    ),
    "gammaincinv": (
        ref.inverse(lambda *args: ref.log_gamma_tails(*args)[0], scipy.special.gammaincinv),
        GAMMA_QUANTILES,
    ),
    "gammainccinv": (
        ref.inverse(lambda *args: ref.log_gamma_tails(*args)[1], scipy.special.gammainccinv),
        GAMMA_QUANTILES,
    ),
    "betaincinv": (
        ref.inverse(lambda *args: ref.log_beta_tails(*args)[0], scipy.special.betaincinv),
        [(a, a, p) for a in [span(0, 30), decades(-1, 4)] for p in [span(0, 1), decades(-30, 0)]],
    ),
    "iv": (lambda v, x: ref.besseli(v, min(x, 1e4)), ORDERS),
    "ive": (lambda v, x: ref.besseli(v, x) * mp.exp(-x), ORDERS),
    "log_ive": (log_ive, ORDERS),
    "log_iv_dv": (ref.slope(lambda v, x: mp.re(log_ive(v, x)), 0), ORDERS),
    "kv": (lambda v, x: ref.besselk(v, min(x, 1e4)), ORDERS),
    "kve": (lambda v, x: ref.besselk(v, x) * mp.exp(x), ORDERS),
    "log_kve": (log_kve, ORDERS),
    "log_kv_dv": (ref.slope(log_kve, 0), ORDERS),
}

# These are sums that cancel near their roots, so a result below 1 is measured in the ULP of 1.
CANCELLING = {"gammaln, negative", "digamma, negative", "betaln", "log_ive", "log_kve"}
CANCELLING |= {"log_iv_dv", "log_kv_dv", "gamma_log_density", "beta_log_density"}


def error(got, exact, info, floor):
    """The distance in ULP. An infinity counts as the first number past the greatest."""
    if mp.isnan(exact) or mp.im(exact) != 0:
        return 0.0
    if np.isnan(got):
        return np.inf
    limit = mp.ldexp(1, info.maxexp)
    got, exact = (max(min(x, limit), -limit) for x in (mp.mpf(got), mp.re(exact)))
    exponent = mp.frexp(max(abs(exact), floor))[1] - 1
    return float(mp.ldexp(abs(got - exact), info.nmant - exponent))


def measure(name, dtype, points):
    """The operands, one row each, and the error of each result at each SIMD level."""
    reference, regions = (FUNCTIONS | SLOW)[name]
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    count = max(1, points // len(regions) // (20 if name in SLOW else 1))
    regions = [region if isinstance(region, tuple | list) else [region] for region in regions]
    samples = [np.vstack([draw(rng, count, info) for draw in region]) for region in regions]
    operands = np.hstack(samples).astype(dtype)
    operands = operands[:, operands.all(axis=0) & (abs(operands[0]) != 1)]
    inputs = [dw.tensor(f"x{at}", row.shape, dtype) for at, row in enumerate(operands)]
    output = elementwise(name.split(",")[0], *inputs)
    floor, errors = 1.0 if name in CANCELLING else float(info.smallest_normal), {}
    with mp.workprec(120):
        exact = [reference(*map(mp.mpf, row)) for row in operands.T.tolist()]
        for level in dw.simd_levels():
            results = dw.function(inputs, output, simd=level)(*operands).tolist()
            pairs = zip(results, exact, strict=True)
            errors[level] = np.array([error(*pair, info, floor) for pair in pairs])
    return operands, errors


def main(points="20000", *names):
    """Prints the greatest errors, then the 95th percentile and the worst point in `float64`."""
    dtypes = ["float64", "float32"]
    print("op", *(f"{dtype} {level}" for dtype in dtypes for level in dw.simd_levels()), sep=" | ")
    for name in names or FUNCTIONS | SLOW:
        runs = [measure(name, dtype, int(points)) for dtype in dtypes]
        worst = [f"{errors.max():.2f}" for _, levels in runs for errors in levels.values()]
        operands, errors = runs[0][0], runs[0][1][dw.simd_levels()[0]]
        usual = f"{np.quantile(errors, 0.95, method='higher'):.2f}"
        print(name, *worst, usual, operands[:, errors.argmax()], sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
