"""Moving, stretching and joining axes."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from dimwise._core import Tensor, build
from dimwise._typing import Axes, Axis, ShapeLike, TensorLike


def astype(x: TensorLike, dtype: DTypeLike, /) -> Tensor:
    """The elements converted to `dtype`."""
    return build("astype", x, dtype)


def transpose(x: TensorLike, /, axes: Axes | None = None) -> Tensor:
    """The axes in the given order, or reversed."""
    return build("transpose", x, axes)


def reshape(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """The same elements under another shape, in which one length may be -1.

    An axis that is neither split nor merged keeps its name.
    """
    return build("reshape", x, shape)


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """`x` stretched to `shape`."""
    return build("broadcast_to", x, shape)


def concatenate(arrays: Sequence[TensorLike], /, axis: Axis | None = 0) -> Tensor:
    """The tensors joined along an axis that they all have, or flattened and joined for `None`."""
    if axis is None:
        return build("concatenate", [reshape(x, -1) for x in arrays], 0)
    return build("concatenate", arrays, axis)
