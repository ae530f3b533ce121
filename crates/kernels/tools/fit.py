"""Fit the polynomials of the vector math, and write `src/math/coefficients.rs`.

Each is the Chebyshev interpolant of least degree that meets its tolerance. Needs mpmath and NumPy.
"""

import textwrap
from itertools import pairwise, zip_longest
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 80
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def atanh_tail(z, terms):
    """What is left of 2 atanh(s) / s, with z = s * s, after `terms` terms, over z**terms."""
    return 2 * sum(z**k / (2 * (k + terms) + 1) for k in range(80))


def odd_tail(function):
    """P such that function(x) = x + x**3 P(x * x)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erfcx_part(t):
    u = (t + 1) / 2
    x = 4 * u / (1 - u)
    return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / u


def ndtri_ratio(w):
    q = mp.sqrt(-mp.expm1(-w))
    return mp.sqrt(2) * mp.erfinv(q) / q


def stirling_tail(z):
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def digamma_tail(z):
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z


def trigamma_tail(z):
    x = 1 / mp.sqrt(z)
    return (mp.polygamma(1, x) - 1 / x - z / 2) * x**3


def bessel_near(order):
    def function(z):
        x = mp.sqrt(z)
        return (mp.besseli(order, x) / (x / 2) ** order - 1) / z

    return function


def bessel_far(order):
    def function(t):
        x = 16 / (t + 1)
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    return function


def legendre(count):
    """The positive nodes of the Gauss-Legendre rule, with their weights."""
    nodes, weights = mp.gauss_quadrature(count, "legendre")
    return sorted(((x, w) for x, w in zip(nodes, weights, strict=True) if x > 0), reverse=True)


# Name, meaning, function, interval, and the absolute tolerance in units of half an epsilon.
FITS = [
    ("EXP", "`(exp(r) - 1 - r) / r²`", lambda r: (mp.expm1(r) - r) / r**2, (-0.3467, 0.3466), 0.3),
    ("LOG", "`(2 atanh(s) / s - 2) / s²` in `s²`", lambda z: atanh_tail(z, 1), (0, 0.0295), 8),
    ("LOG_WIDE", "As `LOG`", lambda z: atanh_tail(z, 1), (0, 0.1112), 3),
    (
        "LOG_FINE",
        "`(2 atanh(s) - 2s - 2s³/3) / s⁵` in `s²`",
        lambda z: atanh_tail(z, 2),
        (0, 0.0295),
        0.2,
    ),
    (
        "LOG_NEAR",
        "`(log1p(r) - r + r²/2 - r³/3) / r⁴`",
        lambda r: -sum((-r) ** k / (k + 4) for k in range(80)),
        (-0.0343, 0.0313),
        2,
    ),
    ("EXP_NEAR", "As `EXP`", lambda r: (mp.expm1(r) - r) / r**2, (-0.0218, 0.0217), 16),
    ("SIN", "`(sin(r) - r) / r³` in `r²`", odd_tail(mp.sin), (0, 0.63), 0.25),
    (
        "COS",
        "`(cos(r) - 1 + r²/2) / r⁴` in `r²`",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        (0, 0.63),
        0.25,
    ),
    ("ATAN", "`(atan(t) - t) / t³` in `t²`", odd_tail(mp.atan), (0, 0.1716), 1),
    (
        "ERF",
        "`erf(x) / x - 1` in `x²`",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        (0, 1),
        0.1,
    ),
    (
        "ERFCX",
        "`((1 + 2x) erfcx(x) - 1) / u` in `2u - 1`, with `u = x / (x + 4)`",
        erfcx_part,
        (-1, 1),
        0.4,
    ),
    (
        "NDTRI",
        "`ndtri(p) / (2p - 1)` in `w - 3`, with `w = -log(4p (1 - p))`",
        lambda t: ndtri_ratio(t + 3),
        (-3, 3.25),
        0.5,
    ),
    (
        "NDTRI_TAIL",
        "`ndtri(p) / (2p - 1) / √w` in `1/√w - 0.25`",
        lambda t: ndtri_ratio((t + 0.25) ** -2) * (t + 0.25),
        (-0.125, 0.15),
        0.5,
    ),
    (
        "GAMMALN",
        "`gammaln(2 + t) / (t (t + 1))` in `t + 1/4`",
        lambda v: mp.loggamma(1.75 + v) / ((v - 0.25) * (v + 0.75)),
        (-0.5, 0.5),
        0.1,
    ),
    (
        "STIRLING",
        "`x` times the rest of Stirling's series, in `1/x²`",
        stirling_tail,
        (0, 1 / 64),
        8,
    ),
    (
        "DIGAMMA",
        "`y digamma(y) / (y - root)` in `y - 3/2`",
        lambda v: (v + 1.5) * mp.digamma(v + 1.5) / (v + 1.5 - DIGAMMA_ROOT),
        (-0.5, 0.5),
        0.2,
    ),
    ("DIGAMMA_TAIL", "`x² (log(x) - 1/2x - digamma(x))` in `1/x²`", digamma_tail, (0, 1 / 64), 16),
    ("TRIGAMMA_TAIL", "`x³ (trigamma(x) - 1/x - 1/2x²)` in `1/x²`", trigamma_tail, (0, 1 / 64), 8),
    ("I0_NEAR", "`(i0(x) - 1) / x²` in `x²`", bessel_near(0), (0, 64), 0.02),
    ("I1_NEAR", "`(2 i1(x) / x - 1) / x²` in `x²`", bessel_near(1), (0, 64), 0.01),
    ("I0_FAR", "`√x i0e(x)` in `16/x - 1`", bessel_far(0), (-1, 1), 0.1),
    ("I1_FAR", "`√x i1e(x)` in `16/x - 1`", bessel_far(1), (-1, 1), 0.1),
]

# Name, odd function, the slope that spreads it over the pieces, where it rounds to 1 in `float32`,
# and the tolerance in units of half an epsilon.
PIECES = [("TANH_PIECES", mp.tanh, 2, 9.5, 0.04), ("ERF_PIECES", mp.erf, 4, 4.0, 0.1)]

# Name, meaning, type of an entry, and entries.
TABLES = [
    (
        "EULER_MACLAURIN",
        "`B(2j) / (2j)!` for `j` from 1, with `B` the Bernoulli numbers",
        "f64",
        [float(mp.bernoulli(2 * j) / mp.factorial(2 * j)) for j in range(1, 11)],
    ),
    (
        "LEGENDRE",
        "The positive nodes of a Gauss-Legendre rule on `[-1, 1]`, with their weights",
        "(f64, f64)",
        [(float(node), float(weight)) for node, weight in legendre(44)],
    ),
]


def fit(function, interval, tolerance):
    """The coefficients, constant term first."""
    low, high = map(mp.mpf, interval)
    count = 48
    angles = [mp.pi * (k + 0.5) / count for k in range(count)]
    values = [function((low + high) / 2 + (high - low) / 2 * mp.cos(a)) for a in angles]
    series = [2 * mp.fdot(values, [mp.cos(j * a) for a in angles]) / count for j in range(count)]
    terms = next(n for n in range(3, count) if sum(map(abs, series[n:])) < tolerance)

    def truncated(x):
        t = (2 * x - low - high) / (high - low)
        return series[0] / 2 + sum(series[j] * mp.chebyt(j, t) for j in range(1, terms))

    points = mp.linspace(low, high, terms)
    powers = mp.matrix([[x**j for j in range(terms)] for x in points])
    return list(mp.lu_solve(powers, [truncated(x) for x in points]))


def to_single(x):
    with mp.workprec(24):
        return +x


def fit_piece(function, low, high, is_near, tolerance):
    """A centre, then the coefficients about it of what `function` adds to `x`, or else to 0."""

    def excess(x):
        return function(x) - (x if is_near else 0)

    # Of many centres near the middle, take the one whose constant term rounds best.
    centres = [to_single((low + high) / 2 + (high - low) * k / 2**14) for k in range(-99, 100)]
    centre = min(centres, key=lambda x: abs(to_single(excess(x)) - excess(x))) if low else mp.mpf(0)
    reach = (high - low) / 2 / function(low) if low else 1

    def slope(t):
        return (excess(centre + t) - excess(centre)) / t

    return [centre, excess(centre), *fit(slope, (low - centre, high - centre), tolerance / reach)]


def fit_pieces(function, slope, limit, tolerance):
    """A row of sixteen pieces for each term. Each is a quarter of an octave of `slope*x + 2`."""
    edges = [mp.mpf(2 ** (k // 4 + 1) * (4 + k % 4) / 4 - 2) / slope for k in range(17)]
    pieces = [
        fit_piece(function, low, min(high, limit), slope * low < 1, tolerance / 2**24)
        for low, high in pairwise(edges)
        if low < limit
    ]
    return [[*row, *[0] * (16 - len(row))] for row in zip_longest(*pieces, fillvalue=0)]


def inverse_of_piece(piece):
    """A short number whose product with each float of a piece, less 1, is small and exact."""
    low, high = (1 + mp.mpf(k) / (32 if k < 0 else 16) for k in (piece - 8.5, piece - 7.5))

    def reach(inverse):
        return max(abs(low * inverse - 1), abs(high * inverse - 1))

    candidates = [
        mp.mpf(k) / 2**bits
        for bits in (4, 5, 6)
        for k in range(2 ** (bits + 1))
        if reach(mp.mpf(k) / 2**bits) < (1 if low < 1 else 2) / 2**bits
    ]
    return min(candidates, key=reach)


def shortened(x, bits):
    """The nearest multiple of `2**-bits`."""
    return mp.nint(x * 2**bits) / 2**bits


def log_of_piece(piece, spare):
    """Minus the logarithm of a piece's inverse, as a multiple of `2**-spare` and the rest."""
    log = -mp.log(inverse_of_piece(piece))
    return shortened(log, spare), log - shortened(log, spare)


def root_of_two(piece, bits):
    """`2**(piece/16)` as a float, and the relative error of that."""
    root = mp.mpf(2) ** (mp.mpf(piece) / 16)
    return shortened(root, bits - 1), root / shortened(root, bits - 1) - 1


# Name, meaning, and the entry for a piece, given the bits of a float and of a short logarithm.
LOOKUPS = [
    ("INVERSE", "About one over the middle of each piece", lambda j, *_: inverse_of_piece(j)),
    ("LOG_HIGH", "`-log(INVERSE)`, cut short", lambda j, _, short: log_of_piece(j, short)[0]),
    ("LOG_LOW", "What `LOG_HIGH` lacks", lambda j, _, short: log_of_piece(j, short)[1]),
    ("ROOT", "`2^(j/16)`", lambda j, bits, _: root_of_two(j, bits)[0]),
    ("ROOT_ERROR", "The share that `ROOT` lacks", lambda j, bits, _: root_of_two(j, bits)[1]),
]


def wrapped(numbers):
    return [" " * 8 + line for line in textwrap.wrap(numbers, 92, break_on_hyphens=False)]


def main():
    lines = [
        "//! Written by `tools/fit.py`. Constant terms come first.",
        "",
        "use super::pieces::Pieces;",
        "use super::vector::{Lookup, Polynomial};",
    ]
    for name, meaning, function, interval, tolerance in FITS:
        single, double = (fit(function, interval, tolerance / 2**bits) for bits in (24, 53))
        lines += [
            "",
            f"/// {meaning}, on `[{interval[0]}, {interval[1]}]`.",
            "#[rustfmt::skip]",
            f"pub(super) const {name}: Polynomial<{len(single)}, {len(double)}> = Polynomial {{",
        ]
        for field, coefficients in ("single", single), ("double", double):
            text = " ".join(f"{float(c)!r}," for c in coefficients)
            lines += [f"    {field}: [", *wrapped(text), "    ],"]
        lines.append("};")
    for name, function, slope, limit, tolerance in PIECES:
        rows = fit_pieces(function, slope, limit, tolerance)
        lines += [
            "",
            f"/// `{name.removesuffix('_PIECES').lower()}` in `f32`.",
            "#[rustfmt::skip]",
            f"pub(super) const {name}: Pieces<{len(rows)}> = Pieces {{",
            f"    slope: {slope}.0, limit: {limit}, rows: [[",
        ]
        for at, row in enumerate(rows):
            lines += wrapped(" ".join(f"{np.float32(float(c))!s}," for c in row))
            lines.append("    ], [" if at + 1 < len(rows) else "    ]],")
        lines.append("};")
    for name, meaning, entry in LOOKUPS:
        lines += ["", f"/// {meaning}.", "#[rustfmt::skip]", "#[allow(clippy::approx_constant)]"]
        lines.append(f"pub(super) const {name}: Lookup = Lookup {{")
        for field, kind, bits in ("single", np.float32, (24, 16)), ("double", float, (53, 42)):
            text = " ".join(f"{kind(float(entry(piece, *bits)))!s}," for piece in range(16))
            lines += [f"    {field}: [", *wrapped(text), "    ],"]
        lines.append("};")
    for name, meaning, kind, entries in TABLES:
        lines += ["", f"/// {meaning}.", f"pub(super) const {name}: [{kind}; {len(entries)}] = ["]
        lines += [*(f"    {entry!r}," for entry in entries), "];"]
    target = Path(__file__).parent.parent / "src" / "math" / "coefficients.rs"
    target.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
