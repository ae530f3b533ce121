"""Measure the float kernels' greatest error against mpmath, in units in the last place.

Usage: accuracy.py EVALUATE [POINTS [OP ...]], where EVALUATE is the built `evaluate` example.
Needs NumPy and mpmath.
"""

import os
import subprocess
import sys

import mpmath as mp
import numpy as np

mp.mp.prec = 120
LEVELS = ["avx512", "avx2", "baseline"]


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


def erfc(x):
    return mp.erfc(max(min(x, 1e5), -1e5))


def erfcx(x):
    if x > 1e8:
        return (1 - 1 / (2 * x * x)) / (x * mp.sqrt(mp.pi))
    return mp.exp(min(x * x, 1e17)) * mp.erfc(max(x, -1e5))


def log_ndtr(x):
    if x > 0:
        return mp.log1p(-erfc(x / mp.sqrt(2)) / 2)
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def ndtri(p):
    if not 0 < p < 1:
        return mp.nan
    if p > 0.5:
        return -ndtri(1 - p)
    x = (p - 0.5) * 2.5 if p > 0.1 else -mp.sqrt(-2 * mp.log(p))
    for _ in range(7):
        tail = mp.ncdf(x)
        x -= mp.log(tail / p) * tail / mp.npdf(x)
    return x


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
POWERS = [(span(0, 4), span(-9, 9)), (span(0.5, 2), exponents(1, 2.9)), (magnitudes, span(-1, 1))]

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
}


def error(got, exact, info):
    """The distance in ULP. An infinity counts as the first number past the greatest."""
    if mp.isnan(exact) or mp.im(exact) != 0:
        return 0.0
    if np.isnan(got):
        return np.inf
    limit = mp.ldexp(1, info.maxexp)
    got, exact = (max(min(x, limit), -limit) for x in (mp.mpf(got), mp.re(exact)))
    exponent = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(mp.ldexp(abs(got - exact), info.nmant - exponent))


def measure(evaluate, name, dtype, points):
    """The greatest error at each level."""
    reference, regions = FUNCTIONS[name]
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    regions = [region if isinstance(region, tuple) else (region,) for region in regions]
    samples = [[draw(rng, points // len(regions), info) for draw in region] for region in regions]
    operands = np.concatenate(samples, axis=1).astype(dtype)
    operands = operands[:, operands.all(axis=0) & (abs(operands[0]) != 1)]
    exact = [reference(*map(mp.mpf, row)) for row in operands.T.tolist()]
    worst = {}
    for level in LEVELS:
        run = subprocess.run(
            [evaluate, name, dtype],
            input=operands.tobytes(),
            capture_output=True,
            check=True,
            env=os.environ | {"DIMWISE_SIMD": level},
        )
        if run.stdout not in worst:
            results = np.frombuffer(run.stdout, dtype).tolist()
            worst[run.stdout] = max(error(*pair, info) for pair in zip(results, exact, strict=True))
        yield worst[run.stdout]


def main(evaluate, points="20000", *names):
    dtypes = ["float64", "float32"]
    print("op", *(f"{dtype} {level}" for dtype in dtypes for level in LEVELS), sep=" | ")
    for name in names or FUNCTIONS:
        errors = [e for dtype in dtypes for e in measure(evaluate, name, dtype, int(points))]
        print(name, *(f"{e:.2f}" for e in errors), sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
