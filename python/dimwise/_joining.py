"""Joining tensors, and taking them apart."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from dimwise._core import Dim, Tensor, build, build_many
from dimwise._creation import asarray
from dimwise._manipulation import atleast_1d, atleast_2d, atleast_3d, name_first_axis, ravel
from dimwise._typing import Axis, ShapeLike, TensorLike

type Pieces = Sequence[TensorLike] | Tensor


def _converted(arrays: Pieces, dtype: DTypeLike | None) -> Pieces:
    return arrays if dtype is None else [asarray(x, dtype) for x in arrays]


def concatenate(
    arrays: Pieces, /, axis: Axis | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The tensors joined along an axis that they all have, or flattened and joined for `None`."""
    if axis is None:
        arrays, axis = [ravel(x) for x in arrays], 0
    return build("concatenate", _converted(arrays, dtype), axis)


concat = concatenate


def stack(arrays: Pieces, /, axis: Axis = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Tensors of one shape joined along a new axis. A name or a `Dim` gives a first axis."""
    if isinstance(axis, str | Dim):
        return name_first_axis(stack(arrays, dtype=dtype), axis)
    return build("stack", _converted(arrays, dtype), axis)


def append(arr: TensorLike, values: TensorLike, axis: Axis | None = None) -> Tensor:
    """`arr` followed by `values`."""
    return concatenate([arr, values], axis)


def hstack(tup: Pieces, *, dtype: DTypeLike | None = None) -> Tensor:
    """The tensors joined along their second axis, or vectors along their only one."""
    pieces = [atleast_1d(x) for x in tup]
    return concatenate(pieces, int(any(x.ndim > 1 for x in pieces)), dtype=dtype)


def vstack(tup: Pieces, *, dtype: DTypeLike | None = None) -> Tensor:
    """The tensors joined along their first axis. A vector counts as a row."""
    return concatenate([atleast_2d(x) for x in tup], 0, dtype=dtype)


def dstack(tup: Pieces) -> Tensor:
    """The tensors joined along their third axis."""
    return concatenate([atleast_3d(x) for x in tup], 2)


def column_stack(tup: Pieces) -> Tensor:
    """The tensors joined along their second axis. A vector counts as a column."""
    return concatenate([x if x.ndim > 1 else atleast_2d(x).T for x in map(asarray, tup)], 1)


def split(x: TensorLike, /, indices_or_sections: ShapeLike, axis: Axis = 0) -> list[Tensor]:
    """`x` in so many equal pieces, or cut before each of these positions."""
    return build_many("split", x, (indices_or_sections, True), axis)


def array_split(x: TensorLike, /, indices_or_sections: ShapeLike, axis: Axis = 0) -> list[Tensor]:
    """As `split`, but the first few pieces may be one longer than the rest."""
    return build_many("split", x, (indices_or_sections, False), axis)


def hsplit(x: TensorLike, /, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` along the second axis, or the only one of a vector."""
    x = asarray(x)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(x: TensorLike, /, indices_or_sections: ShapeLike) -> list[Tensor]:
    """`split` along the first axis."""
    return split(x, indices_or_sections, 0)


def unstack(x: TensorLike, /, *, axis: Axis = 0) -> tuple[Tensor, ...]:
    """One tensor for each position along `axis`, whose length must be known."""
    return tuple(build_many("unstack", x, axis))
