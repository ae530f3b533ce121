"""The special functions that mpmath lacks, or computes too slowly or not at all in their tails."""

import mpmath as mp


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


def erfcxinv(y):
    if y < 1e-12:
        return 1 / (y * mp.sqrt(mp.pi))
    start = -mp.sqrt(mp.log(y)) if y > 1 else (1 / y - y) / mp.sqrt(mp.pi)
    return mp.findroot(lambda x: mp.log(erfcx(x) / y), (start, start * 0.99), verify=False)


def log1mexp(x):
    return mp.log(-mp.expm1(x)) if x > -1 else mp.log1p(-mp.exp(max(x, -1e5)))


def betaln(a, b):
    with mp.extraprec(max(0, mp.mag(a + b))):
        return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def polygamma(n, x):
    if x > 0:
        return mp.polygamma(int(n), x)
    return (-1) ** n * polygamma(n, 1 - x) - mp.diff(lambda t: mp.pi * mp.cot(mp.pi * t), x, int(n))


def owens_t(h, a):
    reach = min(abs(a), 14 / abs(h))
    cuts = (
        [0, reach / 2, reach]
        if reach < 2
        else [0, *mp.matrix(mp.linspace(0, mp.log(reach), 8)).apply(mp.exp)]
    )
    integral = mp.quad(
        lambda t: mp.exp(-((h * t) ** 2) / 2) / (1 + t * t) / cuts[1], cuts, method="gauss-legendre"
    )
    return mp.sign(a) * integral * cuts[1] * mp.exp(-h * h / 2) / (2 * mp.pi)


def fraction(first, terms):
    """`1 / (first + a1 / (b1 + ...))`, where `terms(k)` is `(ak, bk)`."""
    inverse = term = total = 1 / first
    k = 0
    while abs(term) > mp.eps * abs(total):
        k += 1
        a, b = terms(k)
        carried, inverse = a * inverse, 1 / (b + a * inverse)
        term *= -carried * inverse
        total += term
    return total


def log_gamma_tails(a, x):
    """The logarithms of `gammainc` and `gammaincc`."""
    power = a * mp.log(x) - x - mp.loggamma(a)
    if x < a + 20:
        lower = power + mp.log(mp.hyp1f1(1, a + 1, x, maxterms=10**6) / a)
        return lower, log1mexp(lower)
    upper = power + mp.log(fraction(x - a + 1, lambda k: (k * (a - k), x - a + 2 * k + 1)))
    return log1mexp(upper), upper


def log_beta_tails(a, b, x):
    """The logarithms of `betainc` and `betaincc`."""

    def lower(a, b, x):
        def terms(k):
            m = k // 2
            top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
            return top * x / ((a + k - 1) * (a + k)), 1

        power = a * mp.log(x) + b * mp.log1p(-x) - betaln(a, b)
        tail = power + mp.log(fraction(mp.mpf(1), terms) / a)
        return tail, log1mexp(tail)

    if x >= 1:
        return mp.nan, mp.nan
    return lower(a, b, x) if x < (a + 1) / (a + b + 2) else lower(b, a, 1 - x)[::-1]


def besseli(v, x):
    return mp.besseli(v, x, maxterms=10**6)


def besselk(v, x):
    return mp.besselk(v, x, maxprec=10**5)


def slope(function, at):
    """The derivative of `function` in its argument number `at`, by a central difference."""

    def derivative(*args):
        def moved(step):
            return function(*args[:at], args[at] + step, *args[at + 1 :])

        with mp.extraprec(60 + min(120, max(0, mp.mag(args[-1])))):
            step = mp.ldexp(args[at], -60)
            return (moved(step) - moved(-step)) / (2 * step)

    return derivative


def inverse(log_tail, guess):
    """The point at which `log_tail` is the logarithm of its last argument."""

    def solve(*args):
        *shapes, p = args
        start = mp.mpf(guess(*map(float, args)))
        if not 1e-300 < start < mp.inf or start == 1:
            return mp.nan
        return start - (log_tail(*shapes, start) - mp.log(p)) / slope(log_tail, len(shapes))(
            *shapes, start
        )

    return solve
