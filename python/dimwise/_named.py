"""Naming axes, and indexing by name and by label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dimwise._convert import is_data_array
from dimwise._core import Dim, ShapeError, Tensor, axis_position, build
from dimwise._creation import asarray
from dimwise._typing import Axis, Length, TensorLike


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


def isel(
    x: TensorLike,
    indexers: Mapping[Any, object] | None = None,
    /,
    drop: bool = True,
    **more: object,
) -> Tensor:
    """Indexes axes by name, as in xarray: `x.isel(country=[0, 2])`.

    The label of an axis that goes away is always dropped.
    """
    return build("isel", x, _by_axis(indexers, more))


def _as_times(labels: object, known: tuple[Any, ...]) -> object:
    """`labels` with dates in place of strings. One that is coarser than `known` is a period."""

    def last_instant(text: str) -> object:
        return (np.datetime64(text) + np.timedelta64(1, _unit(text))) - np.timedelta64(1, "ns")

    if isinstance(labels, slice):
        stop = last_instant(labels.stop) if isinstance(labels.stop, str) else labels.stop
        start = np.datetime64(labels.start) if isinstance(labels.start, str) else labels.start
        return slice(start, stop, labels.step)
    if not isinstance(labels, str):
        return np.array(labels, "M8")
    times, unit = np.array(known), _unit(labels)
    is_exact = unit not in ("Y", "M") and (times == times.astype(np.datetime64(labels).dtype)).all()
    return np.datetime64(labels) if is_exact else _as_times(slice(labels, labels), known)


def _unit(text: str) -> Any:
    return np.datetime_data(np.datetime64(text).dtype)[0]


def _sel_along(x: Tensor, axis: Axis, labels: object) -> Tensor:
    try:
        return build("sel", x, [(axis, labels)])
    except KeyError:
        known = x.labels[axis_position(x, axis)]
        if not (known and isinstance(known[0], np.datetime64)):
            raise
    return build("sel", x, [(axis, _as_times(labels, known))])


def sel(
    x: TensorLike,
    indexers: Mapping[Any, object] | None = None,
    /,
    drop: bool = True,
    **more: object,
) -> Tensor:
    """Indexes axes by label, as in xarray: `x.sel(species="Gentoo")`.

    An indexer is a label, a list or a DataArray of labels, or a slice that includes both ends.
    A date may be written as a string.
    """
    x = asarray(x)
    pairs = [(axis_position(x, axis), labels) for axis, labels in _by_axis(indexers, more)]
    if len(dict(pairs)) < len(pairs):
        raise ShapeError("sel: an axis is given twice")
    names, pointwise = x.dims, []
    # From the last axis on, so that one that goes away does not move the others.
    for axis, labels in sorted(pairs, key=lambda pair: -pair[0]):
        if is_data_array(labels):
            from dimwise._xarray import with_dims_of

            places = np.asarray(build("locate", x, axis, labels.to_numpy().ravel()).value)
            pointwise.append((names[axis], with_dims_of(labels, places.reshape(labels.shape))))
        else:
            x = _sel_along(x, axis, labels)
    return build("isel", x, pointwise) if pointwise else x
