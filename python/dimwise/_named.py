"""Naming axes, and indexing by name and by label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dimwise._convert import is_data_array
from dimwise._core import Dim, Tensor, build
from dimwise._creation import asarray
from dimwise._typing import Length, TensorLike


def _by_axis[T](mapping: Mapping[Any, T] | None, keywords: Mapping[str, T]) -> list[tuple[Any, T]]:
    return [*(mapping or {}).items(), *keywords.items()]


def specify_shape(x: TensorLike, /, shape: Sequence[Length | None]) -> Tensor:
    """`x` with more known of its axes. `None` leaves an axis as it is.

    A length becomes a requirement. A `Dim` also names an axis, but does not rename one.
    """
    return build("specify_shape", x, shape)


def rename(
    x: TensorLike, names: Mapping[Any, str | Dim | None] | None = None, /, **more: str | Dim | None
) -> Tensor:
    """`x` with some axes named anew: `x.rename(country="nation")`.

    A string keeps the labels, a `Dim` brings its own, and `None` removes the name.
    """
    return build("rename", x, _by_axis(names, more))


def isel(x: TensorLike, indexers: Mapping[Any, object] | None = None, /, **more: object) -> Tensor:
    """Indexes axes by name, as in xarray: `x.isel(country=[0, 2])`."""
    return build("isel", x, _by_axis(indexers, more))


def sel(x: TensorLike, indexers: Mapping[Any, object] | None = None, /, **more: object) -> Tensor:
    """Indexes axes by a label, a list of labels or a slice of them: `x.sel(species="Gentoo")`."""
    x, by_label, by_position = asarray(x), [], []
    for axis, labels in _by_axis(indexers, more):
        if is_data_array(labels):
            from dimwise._xarray import with_dims_of

            places = build("locate", x, axis, labels.to_numpy().ravel()).value
            by_position.append(
                (axis, with_dims_of(labels, np.asarray(places).reshape(labels.shape)))
            )
        else:
            by_label.append((axis, labels))
    x = build("sel", x, by_label)
    return build("isel", x, by_position) if by_position else x
