"""Special functions, named as in `scipy.special`."""

from typing import Any

from dimwise._core import Tensor, build, build_many
from dimwise._elementwise import binary, unary
from dimwise._typing import Axes, TensorLike

erf = unary("erf", "The error function.")
erfc = unary("erfc", "`1 - erf(x)`, accurate for large `x`.")
erfcx = unary("erfcx", "`exp(x**2) * erfc(x)`, without overflow.")
ndtr = unary("ndtr", "The standard normal distribution function.")
log_ndtr = unary("log_ndtr", "`log(ndtr(x))`, accurate in both tails.")
ndtri = unary("ndtri", "The inverse of `ndtr`.")
gammaln = unary("gammaln", "The logarithm of the magnitude of the gamma function.")
digamma = unary("digamma", "The derivative of `gammaln`.")
expit = unary("expit", "The logistic sigmoid, `1 / (1 + exp(-x))`.")
logit = unary("logit", "The inverse of `expit`.")
softplus = unary("softplus", "`log(1 + exp(x))`, without overflow.")
betaln = binary("betaln", "The logarithm of the magnitude of the beta function.")
xlogy = binary("xlogy", "`x1 * log(x2)`, and 0 where `x1` is 0.")
xlog1py = binary("xlog1py", "`x1 * log1p(x2)`, and 0 where `x1` is 0.")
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
