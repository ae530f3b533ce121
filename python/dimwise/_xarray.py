"""DataArrays in and out. This is imported only once one is seen, so xarray stays optional."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dimwise._core import (
    Dim,
    Function,
    ShapeError,
    Tensor,
    build,
    declared_dims,
    held_positions,
)

type Held = tuple[int, int] | list[int] | None


def _dim_of(array: xr.DataArray, axis: int, name: str) -> Dim:
    """A dim called `name` for an axis of `array`, labelled if its coordinates can be labels."""
    index = array.indexes.get(array.dims[axis])
    try:
        return Dim(name, array.shape[axis], labels=index)
    except (TypeError, OverflowError):
        return Dim(name, array.shape[axis])


def with_dims_of(array: xr.DataArray, values: object) -> Tensor:
    """A constant of `values`, with the dims and labels of `array`."""
    dims = [_dim_of(array, axis, str(name)) for axis, name in enumerate(array.dims)]
    return build("specify_shape", values, dims)


def _lined_up(array: xr.DataArray, declared: Tensor) -> xr.DataArray:
    """`array` with its axes in the declared order."""
    names, own = declared.dims, [str(name) for name in array.dims]
    is_unique = [name is not None and names.count(name) == 1 for name in names]
    problem = f"{declared.name} is declared as {declared.type}, but has dims {array.dims}"
    if len(own) != len(names) or (all(is_unique) and set(own) != set(names)):
        raise ShapeError(problem)
    if all(is_unique):
        order = [array.dims[own.index(str(name))] for name in names]
        return array if tuple(order) == array.dims else array.transpose(*order)
    if any(unique and a != b for unique, a, b in zip(is_unique, names, own, strict=True)):
        raise ShapeError(f"{problem}; with unnamed or repeated axes, they go by position")
    return array


class Coordinates:
    """The coordinates that the DataArrays of one call give to the dims."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[xr.DataArray, int, str | None]] = {}

    def receive(self, array: xr.DataArray, declared: Tensor) -> NDArray[Any]:
        """The elements of an input, once its coordinates are checked and noted."""
        array = _lined_up(array, declared)
        for axis, dim in enumerate(declared_dims(declared)):
            if dim is not None and array.dims[axis] in array.xindexes:
                self._note(dim, array, axis, declared.name)
        return array.to_numpy()

    def _note(self, dim: Dim, array: xr.DataArray, axis: int, source: str | None) -> None:
        index = array.indexes[array.dims[axis]]
        first, first_axis, first_source = self._known.setdefault(dim.name, (array, axis, source))
        if not index.equals(expected := first.indexes[first.dims[first_axis]]):
            raise _disagreement(dim, f"{source} has", index, f"{first_source} has", expected)
        self._check_labels(dim)

    def _check_labels(self, dim: Dim) -> None:
        if dim.name in self._known and (labels := dim.labels) is not None:
            array, axis, source = self._known[dim.name]
            if _dim_of(array, axis, dim.name) != dim:
                index = array.indexes[array.dims[axis]]
                raise _disagreement(dim, f"{source} has", index, "it is labelled", labels)

    def _along(self, dim: Dim, name: str, held: Held, length: int) -> xr.Coordinates | None:
        """The coordinates, under `name`, of an axis that holds these positions of `dim`."""
        if held is None:
            return None
        places = held[0] + held[1] * np.arange(length) if isinstance(held, tuple) else held
        places = np.asarray(places, np.int64)
        if dim.name not in self._known:
            labels = dim.labels
            return None if labels is None else xr.Coordinates({name: _as_vector(labels)[places]})
        array, axis, _ = self._known[dim.name]
        own = array.dims[axis]
        index = array.indexes[own]
        if index.nlevels > 1 and own == name:
            return xr.Coordinates.from_pandas_multiindex(index[places], name)
        picked = array.coords[own].variable[places]
        return xr.Coordinates({name: (name, picked.data, picked.attrs)})

    def dresser(
        self, function: Function, shapes: list[tuple[int, ...]], sizes: list[tuple[str, int]]
    ) -> Callable[[list[Any]], list[Any]]:
        """What turns the results of a call on inputs of these shapes into DataArrays."""

        def dress(results: list[Any]) -> list[Any]:
            held = held_positions(function, shapes, sizes)
            return list(map(self._dressed, results, function.outputs, held))

        for x in [*function.inputs, *function.outputs]:
            for dim in filter(None, declared_dims(x)):
                self._check_labels(dim)
        return dress

    def _dressed(self, result: NDArray[Any], output: Tensor, held: list[Held]) -> xr.DataArray:
        names = _distinct_names(output.dims)
        array = xr.DataArray(result, dims=names)
        for dim, name, part, length in zip(
            declared_dims(output), names, held, result.shape, strict=True
        ):
            if (
                dim is not None
                and (coordinates := self._along(dim, name, part, length)) is not None
            ):
                array.coords.update(coordinates)
        return array


def _as_vector(labels: tuple[Any, ...]) -> NDArray[Any]:
    """The labels as an array, in which numbers among strings stay numbers."""
    return np.array(labels, object if len(set(map(type, labels))) > 1 else None)


def _distinct_names(dims: tuple[str | None, ...]) -> list[str]:
    """A name for each axis: `dim_1` for an unnamed axis 1, and `k_1` if it repeats the name `k`."""
    names: list[str] = []
    for at, name in enumerate(dims):
        if name is None or name in names:
            name = f"{name or 'dim'}_{at}"
            while name in dims or name in names:
                name += "_"
        names.append(name)
    return names


def _disagreement(dim: Dim, who: str, given: Any, other: str, expected: Any) -> ShapeError:
    pairs = enumerate(zip(given, expected, strict=False))
    detail = next(
        (f"{who} {a!r} at position {at}, but {other} {b!r}" for at, (a, b) in pairs if a != b),
        f"{who} {len(given)} of them, but {other} {len(expected)}",
    )
    return ShapeError(
        f"the coordinates of dim {dim.name!r} differ: {detail}; line them up with .sel"
    )
