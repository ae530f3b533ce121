"""Moving, adding, merging and stretching axes."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal

from numpy.typing import DTypeLike

from dimwise._core import Dim, Size, Tensor, build, build_many
from dimwise._creation import asarray, zeros
from dimwise._dtypes import check_device
from dimwise._typing import Axes, Axis, ShapeLike, TensorLike, listed

type Order = Literal["C", "F"]


def astype(
    x: TensorLike, /, dtype: DTypeLike, *, copy: bool = True, device: str | None = None
) -> Tensor:
    """The elements converted to `dtype`. A tensor never changes, so `copy` makes no difference."""
    check_device(device)
    return build("astype", x, dtype)


def copy(x: TensorLike, /) -> Tensor:
    """`x` itself, since a tensor never changes."""
    return asarray(x)


def transpose(x: TensorLike, /, axes: Axes | Sequence[Axis | EllipsisType] | None = None) -> Tensor:
    """The axes in the given order, or reversed. Among names, `...` stands for the other axes."""
    if isinstance(axes, list | tuple) and any(axis is ... for axis in axes):
        at = [axis is ... for axis in axes].index(True)
        places = [*range(at), *range(at + 1 - len(axes), 0)]
        return build("moveaxis", x, [*axes[:at], *axes[at + 1 :]], places)
    return build("transpose", x, axes)


permute_dims = transpose


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """The last two axes swapped."""
    return asarray(x).mT


def moveaxis(x: TensorLike, /, source: Axes, destination: Axes) -> Tensor:
    """Some axes moved to other positions. The rest keep their order."""
    return build("moveaxis", x, source, destination)


def swapaxes(x: TensorLike, /, axis1: Axis, axis2: Axis) -> Tensor:
    """Two axes in each other's place."""
    return build("swapaxes", x, axis1, axis2)


def reshape(
    x: TensorLike, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None
) -> Tensor:
    """The same elements under another shape, in which one length may be -1.

    An axis that is neither split nor merged keeps its name.
    """
    if order == "C":
        return build("reshape", x, shape)
    if order != "F":
        raise ValueError(f"a tensor has no layout, so order must be 'C' or 'F', not {order!r}")
    return build("reshape", asarray(x).T, listed(shape)[::-1]).T


def ravel(x: TensorLike, /, order: Order = "C") -> Tensor:
    """All elements along one axis."""
    return reshape(x, -1, order)


def name_first_axis(x: Tensor, name: str | Dim) -> Tensor:
    """`x` with its new first axis named."""
    return build("rename", x, [(0, name)])


def expand_dims(x: TensorLike, /, axis: Axes = 0) -> Tensor:
    """New axes of length 1 at these positions of the result.

    A name gives a new first axis of that name, and a `Dim` one that is stretched over it.
    """
    if isinstance(axis, str):
        return name_first_axis(build("expand_dims", x, 0), axis)
    if isinstance(axis, Dim):
        raised = build("expand_dims", x, 0)
        return name_first_axis(build("repeat_elements", (raised, 0), axis.length), axis)
    return build("expand_dims", x, axis)


def squeeze(x: TensorLike, /, axis: Axes | None = None) -> Tensor:
    """Without these axes, whose length must be 1, or without all that are known to have it."""
    return build("squeeze", x, (axis, False))


def _at_least(rank: int, added: dict[int, tuple[int, ...]]) -> Callable[..., Any]:
    def raise_rank(*arrays: TensorLike) -> Any:
        raised = tuple(expand_dims(x, added.get(x.ndim, ())) for x in map(asarray, arrays))
        return raised[0] if len(raised) == 1 else raised

    raise_rank.__name__ = raise_rank.__qualname__ = f"atleast_{rank}d"
    raise_rank.__doc__ = f"Each tensor, with axes of length 1 added until it has {rank}."
    return raise_rank


atleast_1d = _at_least(1, {0: (0,)})
atleast_2d = _at_least(2, {0: (0, 1), 1: (0,)})
atleast_3d = _at_least(3, {0: (0, 1, 2), 1: (0, 2), 2: (2,)})


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """`x` stretched to `shape`."""
    return build("broadcast_to", x, shape)


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """The tensors stretched to their common shape."""
    return tuple(build_many("broadcast_arrays", arrays))


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int | Size, ...]:
    """The shape that these broadcast to."""
    return broadcast_arrays(0, *map(zeros, shapes))[0].shape


def shape(x: TensorLike, /) -> tuple[int | Size, ...]:
    """The length of each axis."""
    return asarray(x).shape


def ndim(x: TensorLike, /) -> int:
    """The number of axes."""
    return asarray(x).ndim
