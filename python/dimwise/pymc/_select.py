"""The dims and coords of results, and the parts of them that `select=` asks for."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.backends.arviz import dict_to_dataset

from dimwise._core import ShapeError, Tensor
from dimwise.pymc._trace import Trace

type Select = Mapping[str, Any]
"""For some variables, what to take along each dim. A dim alone stands for all that have it."""


@dataclass
class Layout:
    """The dims of some variables, apart from those of the samples, and the coords of dims."""

    dims: dict[str, list[str]]
    coords: dict[str, Any]

    def check(self, name: str, shape: Sequence[object], where: str = "") -> None:
        """Fails if the variable's shape does not fit the coords of its dims."""
        for dim, length in zip(self.dims.get(name, ()), shape, strict=False):
            if dim in self.coords and isinstance(length, int) and length != len(self.coords[dim]):
                raise ShapeError(
                    f"{name!r}{where} has length {length} along dim {dim!r}, "
                    f"but the dim has length {len(self.coords[dim])}"
                )

    def dataset(self, values: Mapping[str, Any], trace: Trace) -> xr.Dataset:
        """A group of results, whose first dims are those of the samples."""
        coords, sample_dims = {**trace.coords, **self.coords}, list(trace.sizes)
        result: xr.Dataset = dict_to_dataset(
            values, dims=self.dims, coords=coords, sample_dims=sample_dims, inference_library=pm
        )
        return result


def axis_names(name: str, declared: Iterable[str | None], ndim: int) -> list[str]:
    """A name for each axis of a variable. Those that it does not declare are ArviZ's."""
    spare = (f"{name}_dim_{at}" for at in itertools.count())
    dims = itertools.islice(itertools.chain(declared, itertools.repeat(None)), ndim)
    return [next(spare) if dim is None else dim for dim in dims]


def take_parts(
    outputs: Mapping[str, Tensor], layout: Layout, select: Select
) -> tuple[dict[str, Tensor], Layout]:
    """The parts of `outputs` that `select` asks for. The dims of `layout` are their last axes."""
    places: dict[tuple[str, str], Any] = {}
    for (name, dim), key in _keys(select, layout).items():
        shape = outputs[name].shape[outputs[name].ndim - len(layout.dims[name]) :]
        layout.check(name, shape)
        length = shape[layout.dims[name].index(dim)]
        try:
            if not isinstance(length, int):
                raise ValueError("its length depends on the samples")
            places[name, dim] = _locate(key, length, _labels(layout, dim))
        except (LookupError, TypeError, ValueError) as error:
            error.args = (f"cannot select along dim {dim!r} of {name!r}: {error.args[0]}",)
            raise

    parts, result = {}, Layout({}, dict(layout.coords))
    for name, x in outputs.items():
        dims = result.dims[name] = []
        for dim in reversed(layout.dims[name]):
            if (taken := places.get((name, dim))) is None:
                dims.insert(0, dim)
                continue
            x = x[..., _as_index(taken), *[slice(None)] * len(dims)]
            if taken.ndim:
                # A Dataset has one index for each dim, so a part that others lack needs its own.
                others: list[Any] = [
                    places.get((v, dim)) for v, own in layout.dims.items() if dim in own
                ]
                is_shared = all(np.array_equal(other, taken) for other in others)
                dims.insert(0, dim if is_shared else f"{name}_{dim}")
                labels = _labels(layout, dim)
                labels = pd.Index(taken) if labels is None else labels[taken]
                result.coords[dims[0]] = labels if is_shared else labels.to_flat_index()
        parts[name] = x
    return parts, result


def _keys(select: Select, layout: Layout) -> dict[tuple[str, str], Any]:
    """What to take, for each variable and dim."""
    if not isinstance(select, Mapping):
        raise TypeError(f"select must be a dict such as {{'y': {{'home': [3]}}}}, not {select!r}")
    for_all: dict[tuple[str, str], Any] = {}
    for_one: dict[tuple[str, str], Any] = {}
    for name, value in select.items():
        if not isinstance(value, Mapping):
            having = {(v, name): value for v, dims in layout.dims.items() if name in dims}
            if not having:
                raise ValueError(f"select names the dim {name!r}, but the dims are {layout.dims}")
            for_all |= having
        elif name not in layout.dims:
            raise ValueError(f"select names {name!r}, but the results are {list(layout.dims)}")
        elif unknown := [dim for dim in value if dim not in layout.dims[name]]:
            raise ValueError(f"{name!r} has no dim {unknown[0]!r}; it has {layout.dims[name]}")
        else:
            for_one |= {(name, dim): key for dim, key in value.items()}
    return for_all | for_one


def _labels(layout: Layout, dim: str) -> pd.Index | None:
    labels = layout.coords.get(dim)
    return labels if labels is None or isinstance(labels, pd.Index) else pd.Index(labels)


def _locate(key: Any, length: int, labels: pd.Index | None) -> NDArray[np.int64]:
    """The position of one element of a dim, or those of several."""
    positions = np.arange(length)
    if isinstance(key, xr.DataArray):
        key = key.to_numpy()
    elif isinstance(key, range | tuple) and not isinstance(labels, pd.MultiIndex):
        key = list(key)
    if _goes_by_position(key, labels):
        positions = positions[key]
    elif labels is None:
        raise KeyError(f"it has no coords, and {key!r} is no position")
    else:
        try:
            positions = (
                xr.DataArray(positions, _as_coordinates(labels), "_").sel({"_": key}).to_numpy()
            )
        except KeyError:
            listed = key if isinstance(key, list) else np.atleast_1d(key).tolist()
            missing = next((label for label in listed if label not in labels), key)
            raise KeyError(f"its coords do not hold {missing!r}") from None
    if positions.ndim > 1:
        raise ValueError(f"the selection has {positions.ndim} axes, and may have at most one")
    return np.asarray(positions)


def _goes_by_position(key: Any, labels: pd.Index | None) -> bool:
    if isinstance(key, slice):
        return all(
            end is None or isinstance(end, int | np.integer) for end in (key.start, key.stop)
        )
    given = np.asarray(key)
    if given.size == 0 or (given.dtype == bool and given.ndim > 0):
        return True
    are_numbers = labels is not None and labels.dtype.kind in "iuf"
    are_tuples = isinstance(labels, pd.MultiIndex) and (given.ndim > 1 or isinstance(key, tuple))
    return given.dtype.kind in "iu" and not (are_numbers or are_tuples)


def _as_coordinates(labels: pd.Index) -> xr.Coordinates:
    if isinstance(labels, pd.MultiIndex):
        return xr.Coordinates.from_pandas_multiindex(labels, "_")
    return xr.Coordinates({"_": labels.rename(None)})


def _as_index(positions: NDArray[np.int64]) -> int | slice | NDArray[np.int64]:
    """A run of positions as a slice, which lifts through more than an array does."""
    if positions.ndim == 0:
        return int(positions)
    is_run = len(positions) > 0 and (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions
