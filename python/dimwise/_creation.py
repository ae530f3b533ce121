"""Inputs, constants and ranges."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from dimwise._core import Dim, Tensor, build
from dimwise._typing import Length, ShapeLike, TensorLike


def tensor(
    name: str, shape: ShapeLike = (), dtype: DTypeLike = "float64", *, indexes: Dim | None = None
) -> Tensor:
    """An input for a function. Each entry of `shape` is an integer, a size or a `Dim`.

    With `indexes`, the elements are positions of that dim, and are refused on any other.
    """
    return build("tensor", name, shape, dtype, indexes)


def asarray(
    obj: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    dims: Sequence[Length | None] | None = None,
) -> Tensor:
    """A tensor, or a constant that holds a copy of `obj`. `dims` names its axes."""
    result = build("asarray", obj, dtype)
    return result if dims is None else build("specify_shape", result, dims)


def full(shape: ShapeLike, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    return build("full", shape, fill_value, dtype)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype)


def arange(
    start: TensorLike,
    /,
    stop: TensorLike | None = None,
    step: TensorLike = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The numbers from `start` up to `stop`, `step` apart. The bounds may be sizes or tensors."""
    bounds = (0, start) if stop is None else (start, stop)
    return asarray(build("arange", *bounds, step), dtype)
