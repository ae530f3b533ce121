"""Sorting, searching and sets. A length that depends on data is a bounded symbol."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from dimwise._core import Tensor, build, build_many
from dimwise._joining import append
from dimwise._reordering import take
from dimwise._typing import Axes, Axis, TensorLike


def sort(
    x: TensorLike,
    /,
    axis: Axis | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The elements in order, with NaN last. Every `kind` is stable."""
    return build("sort", (x, axis), descending)


def argsort(
    x: TensorLike,
    /,
    axis: Axis | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The positions that would sort `x`. With every `kind`, equal elements keep their order."""
    return build("argsort", (x, axis), descending)


def lexsort(keys: Sequence[TensorLike] | Tensor, axis: Axis = -1) -> Tensor:
    """The positions that would sort by the last of `keys`, then by the one before, and so on."""
    return build("lexsort", keys, axis)


def argmax(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the first greatest element, or the first NaN, stands. Several axes count as one."""
    return build("argmax", x, (axis, keepdims))


def argmin(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the first least element, or the first NaN, stands. Several axes count as one."""
    return build("argmin", x, (axis, keepdims))


def searchsorted(
    x: TensorLike,
    /,
    v: TensorLike,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each element of `v` would go in the sorted vector `x`, or in `x[sorter]`."""
    return build("searchsorted", x if sorter is None else take(x, sorter, 0), v, side)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the nonzero elements."""
    return tuple(build_many("nonzero", x))


def flatnonzero(x: TensorLike, /) -> Tensor:
    """The positions of the nonzero elements of `x` flattened."""
    return build("flatnonzero", x)


def argwhere(x: TensorLike, /) -> Tensor:
    """The position of each nonzero element, as a row."""
    return build("argwhere", x)


def isin(
    element: TensorLike,
    test_elements: TensorLike,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each element is among `test_elements`, or with `invert` is not."""
    found = build("isin", element, test_elements)
    return ~found if invert else found


def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in order, with whatever else is asked for."""
    wanted = [True, return_index, return_inverse, return_counts]
    parts = zip(build_many("unique", x, axis, equal_nan), wanted, strict=True)
    results = tuple(part for part, is_wanted in parts if is_wanted)
    return results if len(results) > 1 else results[0]


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Tensor
    inverse_indices: Tensor


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct elements, where each first occurs, which each of `x` is, and their counts."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """The distinct elements and how often each occurs."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """The distinct elements, and which of them each element of `x` is."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct elements in ascending order. Each NaN is distinct."""
    return unique_all(x).values


def union1d(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The distinct elements that are in either."""
    union: Tensor = unique(append(x1, x2))
    return union


def setdiff1d(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The distinct elements of `x1` that are not in `x2`."""
    own: Tensor = unique(x1)
    return own[~isin(own, x2)]


def intersect1d(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The distinct elements that are in both."""
    union = union1d(x1, x2)
    return union[isin(union, x1) & isin(union, x2)]
