"""Special functions, named as in `scipy.special`."""

from typing import Any

from dimwise._core import Tensor, build, build_many
from dimwise._elementwise import binary, ternary, unary
from dimwise._typing import Axes, TensorLike

erf = unary("erf", "The error function.")
erfc = unary("erfc", "`1 - erf(x)`, accurate for large `x`.")
erfcx = unary("erfcx", "`exp(x**2) * erfc(x)`, without overflow.")
ndtr = unary("ndtr", "The standard normal distribution function.")
log_ndtr = unary("log_ndtr", "`log(ndtr(x))`, accurate in both tails.")
ndtri = unary("ndtri", "The inverse of `ndtr`.")
ndtri_exp = unary("ndtri_exp", "The inverse of `log_ndtr`.")
gammaln = unary("gammaln", "The logarithm of the magnitude of the gamma function.")
digamma = unary("digamma", "The derivative of `gammaln`.")
expit = unary("expit", "The logistic sigmoid, `1 / (1 + exp(-x))`.")
logit = unary("logit", "The inverse of `expit`.")
softplus = unary("softplus", "`log(1 + exp(x))`, without overflow.")
betaln = binary("betaln", "The logarithm of the magnitude of the beta function.")
xlogy = binary("xlogy", "`x1 * log(x2)`, and 0 where `x1` is 0.")
xlog1py = binary("xlog1py", "`x1 * log1p(x2)`, and 0 where `x1` is 0.")
log1mexp = unary("log1mexp", "`log(1 - exp(x))`, accurate for every negative `x`.")
erfinv = unary("erfinv", "The inverse of `erf`.")
erfcinv = unary("erfcinv", "The inverse of `erfc`.")
erfcxinv = unary("erfcxinv", "The inverse of `erfcx`.")
owens_t = binary("owens_t", "Owen's T function of the height `x1` and the slope `x2`.")
gamma = unary("gamma", "The gamma function.")
trigamma = unary("trigamma", "The derivative of `digamma`.")
polygamma = binary("polygamma", "Derivative number `x1` of `digamma`, at `x2`.")
gammainc = binary("gammainc", "The regularised lower incomplete gamma function of shape `x1`.")
gammaincc = binary("gammaincc", "`1 - gammainc(x1, x2)`, accurate for large `x2`.")
gammaincinv = binary("gammaincinv", "The `x` at which `gammainc(x1, x)` is `x2`.")
gammainccinv = binary("gammainccinv", "The `x` at which `gammaincc(x1, x)` is `x2`.")
log_gammainc = binary("log_gammainc", "`log(gammainc(x1, x2))`, accurate in both tails.")
log_gammaincc = binary("log_gammaincc", "`log(gammaincc(x1, x2))`, accurate in both tails.")
betainc = ternary("betainc", "The regularised incomplete beta function of shapes `a` and `b`.")
betaincc = ternary("betaincc", "`1 - betainc(a, b, x)`, accurate where that is small.")
betaincinv = ternary("betaincinv", "The point at which `betainc` of shapes `a` and `b` is `x`.")
log_betainc = ternary("log_betainc", "`log(betainc(a, b, x))`, accurate in both tails.")
log_betaincc = ternary("log_betaincc", "`log(betaincc(a, b, x))`, accurate in both tails.")
jv = binary("jv", "The Bessel function of the first kind, of order `x1`.")
i0 = unary("i0", "The modified Bessel function of the first kind, of order 0.")
i1 = unary("i1", "The modified Bessel function of the first kind, of order 1.")
i0e = unary("i0e", "`i0(x) * exp(-abs(x))`, without overflow.")
i1e = unary("i1e", "`i1(x) * exp(-abs(x))`, without overflow.")
iv = binary("iv", "The modified Bessel function of the first kind, of order `x1`.")
ive = binary("ive", "`iv(x1, x2) * exp(-abs(x2))`, without overflow.")
kv = binary("kv", "The modified Bessel function of the second kind, of order `x1`.")
kve = binary("kve", "`kv(x1, x2) * exp(x2)`, without underflow.")
log_ive = binary("log_ive", "`log(ive(x1, x2))`, without underflow at a high order.")
log_kve = binary("log_kve", "`log(kve(x1, x2))`, without overflow at a high order.")
psi = digamma


def log_expit(x: TensorLike, /) -> Tensor:
    """`log(expit(x))`, accurate in both tails."""
    return -softplus(-1.0 * build("asarray", x, None))


def logsumexp(
    a: TensorLike,
    axis: Axes | None = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow. That of nothing is minus infinity.

    A negative sum gives NaN, or with `return_sign` the logarithm of its magnitude and its sign.
    """
    if b is None and not return_sign:
        return build("logsumexp", a, (axis, keepdims))
    pair = (a, 1.0 if b is None else b)
    magnitude, sign = build_many("weighted_logsumexp", pair, (axis, keepdims), return_sign)
    return (magnitude, sign) if return_sign else magnitude


def softmax(x: TensorLike, axis: Axes | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))`, without overflow."""
    return build("softmax", x, (axis, False))


def log_softmax(x: TensorLike, axis: Axes | None = None) -> Tensor:
    """`log(softmax(x))`, which stays finite where `softmax` is 0."""
    return build("log_softmax", x, (axis, False))
