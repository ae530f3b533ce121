"""Functions on Dask arrays, computed chunk by chunk on any number of machines."""

import math
import operator
import secrets
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dimwise._convert import as_input, is_data_array
from dimwise._core import Dim, Function, ShapeError, Tensor, call_options, pack_results
from dimwise._extras import needs_extra

with needs_extra("dask"):
    import dask.array as da

    from dimwise._tasks import Grid, Split, Tasks

__all__ = ["ChunkSpec", "RepeatedWorkWarning", "apply"]

type ChunkSpec = int | Sequence[int] | None
"""The length of each chunk along a dim, as one number or one by one. -1 or `None` is one chunk."""

type _Spec = int | tuple[int, ...]


class RepeatedWorkWarning(UserWarning):
    """Each chunk needs most of the work of the whole, so the split gains little."""


def apply(
    function: Function,
    inputs: Mapping[Any, object] | None = None,
    *,
    chunks: Mapping[Any, ChunkSpec] | None = None,
    seed: int | None = None,
    sizes: Mapping[Any, int] | None = None,
) -> Any:
    """The results of `function` as Dask arrays, in which a chunk reads and draws only its part.

    `inputs` has a NumPy array, a Dask array or a DataArray for each input, by name or by tensor.
    With any DataArray among them, the results are DataArrays that hold Dask arrays.

    `chunks` gives the lengths of the chunks for some dims of the outputs, by name or by `Dim`.
    Without it, each dim is chunked as it is in the inputs. `seed` and `sizes` are those of a call.
    Without a seed, one is drawn now, so that a chunk that is computed again comes out the same.

    For any chunks, the results have the bits of one call under `optimize="same-draws"`.
    """
    if not isinstance(function, Function):
        raise TypeError(f"expected a function made by dw.function, not {type(function).__name__}")
    seed, bound = call_options(
        secrets.randbits(64) if seed is None else seed, {} if sizes is None else sizes
    )
    pairs = _match_inputs(function, inputs or {})
    labelled = None
    if any(is_data_array(value) for value, _ in pairs):
        from dimwise._xarray import Call

        labelled = Call(function)
        pairs = [(_unwrap(labelled.receive(v, x)) if is_data_array(v) else v, x) for v, x in pairs]
    arrays = [_as_source(value, declared) for value, declared in pairs]
    shapes = [array.shape for array in arrays]
    specs = _chunks_of(arrays, function) if chunks is None else _as_specs(chunks)
    longest = [(dim, spec if isinstance(spec, int) else max(spec)) for dim, spec in specs.items()]

    tasks = Tasks(Split(function, shapes, bound, longest), arrays, seed)
    outputs, grids = function.outputs, {}
    for group in tasks.split.groups:
        for number, shape in group.outputs:
            grids[number] = _grid(outputs[number], shape, specs, is_asked=chunks is not None)
    for message in dict.fromkeys(m for group in tasks.split.groups for m in group.repeated_work()):
        warnings.warn(message, RepeatedWorkWarning, stacklevel=2)
    results = tasks.as_arrays(grids)
    if labelled:
        results = [array.rename(None) for array in labelled.dress(shapes, bound, results)]
    return pack_results(function, results)


def _match_inputs(function: Function, given: Mapping[Any, object]) -> list[tuple[Any, Tensor]]:
    """Each input's value, with the input."""
    if not isinstance(given, Mapping):
        raise TypeError(f"the inputs must be a dict of arrays by name, not {type(given).__name__}")
    values = {key.name if isinstance(key, Tensor) else key: value for key, value in given.items()}
    names = [x.name for x in function.inputs]
    problems = [f"there is no input {name!r}" for name in values if name not in names]
    problems += [f"{name!r} is missing" for name in names if name not in values]
    problems += ["an input is given twice"] * (len(values) < len(given))
    if problems:
        raise TypeError(f"{problems[0]}; the inputs are {names}")
    return [(values[x.name], x) for x in function.inputs]


def _unwrap(array: Any) -> Any:
    """The elements of a DataArray, still lazy if they are chunked."""
    return array.data if isinstance(array.data, da.Array) else array.to_numpy()


def _as_source(value: object, declared: Tensor) -> Any:
    """A Dask array whose parts can become the input, or else a copy that no one else can change."""
    if not isinstance(value, da.Array):
        return as_input(value, declared).copy()
    as_input(np.zeros(0, value.dtype), declared)  # Refuses a dtype now, and not on a worker.
    if any(map(math.isnan, value.shape)):
        raise ShapeError(
            f"the shape of {declared.name} is not known; call its .compute_chunk_sizes() first"
        )
    return value


def _chunks_of(arrays: list[Any], function: Function) -> dict[str, _Spec]:
    """The chunks of the first input that has several, for each dim that an output has once."""
    named = {dim for x in function.outputs for dim in x.dims if dim is not None}
    named -= {dim for x in function.outputs for dim in x.dims if x.dims.count(dim) > 1}
    specs: dict[str, _Spec] = {}
    for array, declared in zip(arrays, function.inputs, strict=True):
        for dim, lengths in zip(declared.dims, getattr(array, "chunks", ()), strict=False):
            if dim in named and len(lengths) > 1 and any(lengths):
                specs.setdefault(dim, lengths)
    return specs


def _as_specs(chunks: Mapping[Any, ChunkSpec]) -> dict[str, _Spec]:
    if not isinstance(chunks, Mapping):
        raise TypeError(f"chunks must be a dict such as {{'draw': 1000}}, not {chunks!r}")
    specs: dict[str, _Spec] = {}
    for key, spec in chunks.items():
        dim = key.name if isinstance(key, Dim) else key
        if not isinstance(dim, str):
            raise TypeError(f"chunks go by the name of a dim, not by {key!r}")
        problem = (
            f"the chunks of dim {dim!r} must be a length, a list of lengths or -1, not {spec!r}"
        )
        try:
            if isinstance(spec, Sequence | np.ndarray):
                lengths = specs[dim] = tuple(map(operator.index, spec))
            else:
                lengths = (operator.index(sys.maxsize if spec in (None, -1) else spec),)
                specs[dim] = min(lengths[0], sys.maxsize)
        except TypeError:
            raise TypeError(problem) from None
        if not any(lengths) or min(lengths) < 0:
            raise ValueError(problem)
    return specs


def _lengths(dim: str, spec: _Spec, length: int, is_asked: bool) -> tuple[int, ...]:
    """The length of each chunk along an axis."""
    if isinstance(spec, tuple):
        if sum(spec) == length:
            return tuple(filter(None, spec))
        if is_asked:
            raise ShapeError(f"the chunks of dim {dim!r} add up to {sum(spec)}, not to {length}")
        spec = max(spec)
    return tuple(min(spec, length - start) for start in range(0, length, spec)) or (0,)


def _grid(
    output: Tensor, shape: list[int | None], specs: Mapping[str, _Spec], is_asked: bool
) -> Grid:
    grid: list[tuple[float, ...]] = []
    for dim, length in zip(output.dims, shape, strict=True):
        if length is None:
            grid.append((math.nan,))
        elif dim is not None and dim in specs:
            grid.append(_lengths(dim, specs[dim], length, is_asked))
        else:
            grid.append((length,))
    return grid
