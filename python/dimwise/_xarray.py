"""DataArrays in and out. This is imported only once one is seen, so xarray stays optional."""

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
    labelled_dims,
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
    """`values` as a tensor, with the dims and labels of `array`."""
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


class Call:
    """One call of a function on DataArrays, and the coordinates that they give to its dims."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._labelled = {dim.name: dim for dim in labelled_dims(function)}
        self._given: dict[str, tuple[xr.DataArray, str | None]] = {}

    def receive(self, array: xr.DataArray, declared: Tensor) -> xr.DataArray:
        """An input in the declared order of axes, once its coordinates are checked and noted."""
        array = _lined_up(array, declared)
        for own, dim in zip(array.dims, declared_dims(declared), strict=True):
            if dim is not None and own in array.xindexes:
                self._note(dim.name, array.coords[own], declared.name)
        return array

    def _note(self, name: str, given: xr.DataArray, source: str | None) -> None:
        index, dim = given.to_index(), self._labelled.get(name)
        first, first_source = self._given.setdefault(name, (given, source))
        if not index.equals(first.to_index()):
            raise _disagreement(
                name, f"{source} has", index, f"{first_source} has", first.to_index()
            )
        if dim is not None and first is given and _dim_of(given, 0, name) != dim:
            raise _disagreement(name, f"{source} has", index, "it is labelled", dim.labels)

    def _along(self, dim: str, name: str, places: NDArray[np.int64]) -> xr.Coordinates:
        """The coordinates, under `name`, of an axis that holds these positions of `dim`."""
        if dim in self._given:
            picked = self._given[dim][0][places].reset_coords(drop=True)
            (own,) = picked.dims
            if (
                own != name and len(picked.coords) > 1
            ):  # The levels keep their names, and may clash.
                return xr.Coordinates({name: picked.to_numpy()})
            return (picked if own == name else picked.rename({own: name})).coords
        labels = self._labelled[dim].labels if dim in self._labelled else None
        return xr.Coordinates({} if labels is None else {name: _as_vector(labels)[places]})

    def dress(
        self, shapes: list[tuple[int, ...]], sizes: list[tuple[str, int]], results: list[Any]
    ) -> list[xr.DataArray]:
        """The results as DataArrays, given the shapes of the inputs and the sizes of the call."""
        held = held_positions(self._function, shapes, sizes)
        return list(map(self._dressed, results, self._function.outputs, held))

    def _dressed(self, result: NDArray[Any], output: Tensor, held: list[Held]) -> xr.DataArray:
        names = _distinct_names(output.dims)
        array = xr.DataArray(result, dims=names)
        for at, (dim, part) in enumerate(zip(declared_dims(output), held, strict=True)):
            if dim is not None and part is not None:
                counts = np.arange(result.shape[at])
                places = part[0] + part[1] * counts if isinstance(part, tuple) else part
                array.coords.update(self._along(dim.name, names[at], np.asarray(places, np.int64)))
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


def _disagreement(dim: str, who: str, given: Any, other: str, expected: Any) -> ShapeError:
    pairs = enumerate(zip(given, expected, strict=False))
    detail = next(
        (f"{who} {a!r} at position {at}, but {other} {b!r}" for at, (a, b) in pairs if a != b),
        f"{who} {len(given)} of them, but {other} {len(expected)}",
    )
    return ShapeError(f"the coordinates of dim {dim!r} differ: {detail}; line them up with .sel")
