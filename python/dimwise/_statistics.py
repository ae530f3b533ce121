"""Quantiles, weighted means, covariances and totals by group."""

from collections.abc import Callable
from typing import Any

from dimwise._core import Tensor, build, build_many
from dimwise._creation import asarray, ones_like
from dimwise._elementwise import named
from dimwise._joining import vstack
from dimwise._manipulation import squeeze
from dimwise._typing import Axes, Axis, Length, TensorLike


def median(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return build("median", x, (axis, keepdims))


def nanmedian(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """`median` of the elements that are not NaN."""
    return build("nanmedian", x, (axis, keepdims))


def _quantiles(name: str, whole: int, doc: str) -> Callable[..., Tensor]:
    def quantiles(
        x: TensorLike,
        /,
        q: TensorLike,
        axis: Axes | None = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        if whole != 1:
            q = q / whole if type(q) in (int, float) else asarray(q) / whole  # type: ignore[operator]
        return build("quantile", x, q, (axis, keepdims), method, name.startswith("nan"))

    return named(quantiles, name, doc)


quantile = _quantiles(
    "quantile", 1, "The quantiles `q`, whose axes come first, by any of NumPy's methods."
)
percentile = _quantiles("percentile", 100, "`quantile`, with `q` from 0 to 100.")
nanquantile = _quantiles("nanquantile", 1, "`quantile` of the elements that are not NaN.")
nanpercentile = _quantiles("nanpercentile", 100, "`percentile` of the elements that are not NaN.")


def average(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean, and with `returned` the sum of the weights too."""
    if weights is None and not returned:
        return build("mean", (x, True), (axis, keepdims), None)
    weights = ones_like(x) if weights is None else weights
    mean, total = build_many("average", x, weights, (axis, keepdims))
    return (mean, total) if returned else mean


def _variables(x: TensorLike, y: TensorLike | None, rowvar: bool) -> Tensor:
    given = [asarray(one) for one in ([x] if y is None else [x, y])]
    return vstack([one if rowvar else one.T for one in given])


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Tensor:
    """The covariance of the rows, or of the columns if not `rowvar`."""
    return squeeze(build("cov", _variables(m, y, rowvar), int(not bias) if ddof is None else ddof))


def corrcoef(x: TensorLike, y: TensorLike | None = None, rowvar: bool = True) -> Tensor:
    """The correlation of the rows, or of the columns if not `rowvar`."""
    return squeeze(build("corrcoef", _variables(x, y, rowvar)))


def group_sum(
    x: TensorLike, groups: TensorLike, /, dim: Length | None = None, *, axis: Axis | None = None
) -> Tensor:
    """The sum of each group, along `dim` in place of `axis`.

    `groups` holds a position of `dim` for each position along `axis`. By default `dim` is the one
    that `groups` is declared to index, and `axis` is named as that of `groups`, or is the first.
    """
    return build("group_sum", x, groups, dim, axis)


def group_mean(
    x: TensorLike, groups: TensorLike, /, dim: Length | None = None, *, axis: Axis | None = None
) -> Tensor:
    """The mean of each group, or NaN for one with no members. See `group_sum`."""
    return build("group_mean", x, groups, dim, axis)


def bincount(x: TensorLike, /, weights: TensorLike | None = None, minlength: Length = 0) -> Tensor:
    """How often each integer from 0 up occurs, or the sum of its `weights`."""
    return build("bincount", x, weights, minlength)
