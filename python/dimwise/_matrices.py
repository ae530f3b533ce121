"""Diagonals, triangles, and inner and outer products."""

from collections.abc import Sequence
from typing import SupportsIndex

from dimwise._core import Dim, Tensor, build
from dimwise._manipulation import ravel
from dimwise._typing import Axes, Axis, Length, TensorLike


def tril(x: TensorLike, /, k: Length = 0) -> Tensor:
    """Each matrix with zeros above the diagonal `k` places above the main one."""
    return build("tril", x, k)


def triu(x: TensorLike, /, k: Length = 0) -> Tensor:
    """Each matrix with zeros below the diagonal `k` places above the main one."""
    return build("triu", x, k)


def diag(x: TensorLike, /, k: Length = 0) -> Tensor:
    """A diagonal of a matrix, or the matrix that has a vector as that diagonal."""
    return build("diag", x, k)


def diagonal(x: TensorLike, /, offset: Length = 0, axis1: Axis = 0, axis2: Axis = 1) -> Tensor:
    """The elements `[i, i + offset]` of two axes, as a new last axis."""
    return build("diagonal", x, offset, axis1, axis2)


def dot(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The sum of products over the last axis of `x1` and the last but one of `x2`."""
    return build("dot", x1, x2)


def vdot(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The dot product of both, flattened."""
    return dot(ravel(x1), ravel(x2))


def inner(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The sum of products over the last axis of each."""
    return build("inner", x1, x2)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix of the products of each element of `x1` with each of `x2`."""
    return build("outer", x1, x2)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: Axis = -1) -> Tensor:
    """The dot products of vectors along `axis`. The other axes broadcast."""
    return build("vecdot", x1, x2, axis)


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: Axis | Sequence[Axes] = 2) -> Tensor:
    """The sum of products over pairs of axes.

    `axes` is a number of last axes of `x1` and first axes of `x2`, a list of axes for each, or a
    name or `Dim` that both have.
    """
    left: Axes
    right: Axes
    if isinstance(axes, str | Dim):
        left = right = axes
    elif isinstance(axes, SupportsIndex):
        count = axes.__index__()
        if count < 0:
            raise ValueError(f"the number of axes may not be {count}")
        left, right = range(-count, 0), range(count)
    else:
        left, right = axes
    return build("tensordot", x1, x2, left, right)
