"""Folding axes away. `axis` takes positions, names or dims, and `None` for all."""

from numpy.typing import DTypeLike

from dimwise._core import Tensor, build
from dimwise._typing import Axes, TensorLike


def sum(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The sum. Booleans and integers add up in 64 bits unless `dtype` is given."""
    return build("sum", x, (axis, keepdims), dtype)


def prod(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The product. Booleans and integers multiply in 64 bits unless `dtype` is given."""
    return build("prod", x, (axis, keepdims), dtype)


def max(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The greatest element, or NaN if there is one. The axes may not be empty."""
    return build("max", x, (axis, keepdims))


def min(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The least element, or NaN if there is one. The axes may not be empty."""
    return build("min", x, (axis, keepdims))


def any(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return build("any", x, (axis, keepdims))


def all(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return build("all", x, (axis, keepdims))


def mean(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean. That of integers is a float64."""
    return build("mean", x, (axis, keepdims))
