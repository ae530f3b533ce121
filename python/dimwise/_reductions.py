"""Folding axes away. `axis` takes positions, names or dims, and `None` for all.

Only the elements that `where` picks count, and `initial` counts as one more.
"""

from collections.abc import Callable
from typing import Any, Concatenate

from numpy.typing import DTypeLike

from dimwise._core import Tensor, build, elementwise
from dimwise._creation import asarray
from dimwise._elementwise import named
from dimwise._typing import Axes, TensorLike


def sum(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The sum. Booleans and integers add up in 64 bits unless `dtype` is given."""
    return build("sum", (x, where), (axis, keepdims), dtype, initial)


def prod(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The product. Booleans and integers multiply in 64 bits unless `dtype` is given."""
    return build("prod", (x, where), (axis, keepdims), dtype, initial)


def max(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The greatest element, or NaN if there is one. Without `initial`, no axis may be empty."""
    return build("max", (x, where), (axis, keepdims), initial)


def min(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The least element, or NaN if there is one. Without `initial`, no axis may be empty."""
    return build("min", (x, where), (axis, keepdims), initial)


amax, amin = max, min


def ptp(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The greatest element less the least."""
    return build("ptp", x, (axis, keepdims))


def any(
    x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False, where: TensorLike = True
) -> Tensor:
    """Whether any element is nonzero."""
    return build("any", (x, where), (axis, keepdims))


def all(
    x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False, where: TensorLike = True
) -> Tensor:
    """Whether every element is nonzero."""
    return build("all", (x, where), (axis, keepdims))


def count_nonzero(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The number of nonzero elements."""
    return build("count_nonzero", x, (axis, keepdims))


def mean(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: TensorLike = True,
) -> Tensor:
    """The arithmetic mean. That of integers is a float64."""
    return build("mean", (x, where), (axis, keepdims), dtype)


def _correction(ddof: float, correction: float | None) -> float:
    if ddof and correction is not None:
        raise ValueError("give ddof or correction, not both")
    return ddof if correction is None else correction


def var(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    keepdims: bool = False,
    where: TensorLike = True,
) -> Tensor:
    """The sum of squared deviations, over the count less `ddof` or `correction`."""
    return build("var", (x, where), (axis, keepdims), dtype, _correction(ddof, correction))


def std(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    keepdims: bool = False,
    where: TensorLike = True,
) -> Tensor:
    """The square root of `var`."""
    return build("std", (x, where), (axis, keepdims), dtype, _correction(ddof, correction))


def _skipping_nan[**P](
    reduce: Callable[Concatenate[TensorLike, P], Tensor],
) -> Callable[Concatenate[TensorLike, P], Tensor]:
    def reduce_numbers(x: TensorLike, /, *args: P.args, **options: P.kwargs) -> Tensor:
        x = asarray(x)
        if x.dtype.kind == "f":
            is_number = ~elementwise("isnan", x)
            mask: Any = options.get("where", True)
            options["where"] = is_number if mask is True else is_number & mask
        return reduce(x, *args, **options)

    name = reduce.__name__
    return named(reduce_numbers, f"nan{name}", f"`{name}` of the elements that are not NaN.")


nansum, nanprod = _skipping_nan(sum), _skipping_nan(prod)
nanmax, nanmin = _skipping_nan(max), _skipping_nan(min)
nanmean, nanvar, nanstd = _skipping_nan(mean), _skipping_nan(var), _skipping_nan(std)
