"""What the public functions accept."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex

from numpy.typing import ArrayLike

from dimwise._core import Dim, Size, Tensor

type TensorLike = Tensor | Size | ArrayLike | Sequence[Any]
"""A tensor, or anything that `asarray` turns into one."""

type Length = SupportsIndex | Size | Dim | Tensor
"""The length of one axis. A `Dim` names the axis too, and a tensor is an integer scalar."""

type ShapeLike = Length | Sequence[Length]

type Axis = SupportsIndex | str | Dim
"""An axis, by position, by name or by dim."""

type Axes = Axis | Sequence[Axis]

type Optimize = Literal["full", "same-draws", "none"]


def is_sequence(value: object) -> bool:
    """Whether `value` holds several lengths, axes or numbers, where one would do too."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def listed(value: Any) -> list[Any]:
    """The items of a sequence, or else `value` alone."""
    return list(value) if is_sequence(value) else [value]
