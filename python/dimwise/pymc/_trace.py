"""The values that predictions are conditioned on, from any of the forms that PyMC takes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from pymc.backends.base import MultiTrace

from dimwise._core import ShapeError


@dataclass(frozen=True)
class Trace:
    """Some variables' values at each of many samples."""

    sizes: Mapping[str, int]
    """The dims that the samples run over, with their lengths."""
    names: Collection[str] = ()
    """The variables that it holds."""
    values: Callable[[str], Any] = dict[str, Any]().__getitem__
    """The NumPy or Dask array of one of those. The dims of `sizes` come first."""
    coords: Mapping[str, Any] = field(default_factory=dict)
    """The coordinates of the dims of `sizes`, where they have any."""


def as_trace(trace: object, sample_dims: Sequence[str]) -> Trace:
    """A Dataset, a `MultiTrace` or a list of points. Only the first has `sample_dims`."""
    if isinstance(trace, xr.Dataset):
        return _of_dataset(trace, [sample_dims] if isinstance(sample_dims, str) else sample_dims)
    if isinstance(trace, MultiTrace):
        return Trace(
            {"chain": trace.nchains, "draw": len(trace)},
            trace.varnames,
            lambda name: np.stack(trace.get_values(name, combine=False, squeeze=False)),
        )
    if isinstance(trace, list) and all(isinstance(point, dict) for point in trace):
        return Trace(
            {"chain": 1, "draw": len(trace)},
            list(trace[0]) if trace else [],
            lambda name: np.stack([point[name] for point in trace])[None],
        )
    raise TypeError(
        "the trace must be a DataTree, a Dataset, a MultiTrace or a list of dicts, "
        f"not {type(trace).__name__}"
    )


def _of_dataset(dataset: xr.Dataset, sample_dims: Sequence[str]) -> Trace:
    def require_dims(what: str, dims: Collection[Any]) -> None:
        if missing := [dim for dim in sample_dims if dim not in dims]:
            raise ShapeError(
                f"{what} has dims {tuple(dims)}, and not {missing[0]!r}; "
                "sample_dims must name those that the samples run over"
            )

    def values(name: str) -> Any:
        if name not in dataset:
            raise KeyError(f"the trace does not hold {name!r}")
        require_dims(f"{name!r} in the trace", dataset[name].dims)
        return dataset[name].variable.transpose(*sample_dims, ...).data

    require_dims("the trace", dataset.sizes)
    return Trace(
        {dim: dataset.sizes[dim] for dim in sample_dims},
        [str(name) for name in dataset],
        values,
        {dim: dataset[dim] for dim in sample_dims},
    )
