"""Inputs, constants and ranges. A `Dim` in place of a length names the axis."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from dimwise._convert import _holds_tensors
from dimwise._core import Dim, ShapeError, Tensor, build, build_many
from dimwise._dtypes import check_device
from dimwise._typing import Length, ShapeLike, TensorLike


def tensor(
    name: str, shape: ShapeLike = (), dtype: DTypeLike = "float64", *, indexes: Dim | None = None
) -> Tensor:
    """An input for a function. Each entry of `shape` is an integer, a size or a `Dim`.

    With `indexes`, the elements are positions of that dim, and are refused on any other.
    """
    return build("tensor", name, shape, dtype, indexes)


def asarray(
    obj: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    dims: Sequence[Length | str | None] | Dim | str | None = None,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor, or a constant that holds a copy of `obj`. `dims` names its axes.

    A DataArray brings its own dims and labels.
    """
    check_device(device)
    if copy is False and not isinstance(obj, Tensor):
        raise ValueError("a constant always holds a copy of its elements")
    if dtype is not None and type(obj) in (np.ndarray, list, tuple) and not _holds_tensors(obj):
        obj = np.asarray(obj, dtype)  # It stays a constant, which as an index gives known shapes.
    result = build("asarray", obj, dtype)
    if dims is None:
        return result
    entries = [dims] if isinstance(dims, Dim | str) else list(dims)
    names = [(at, entry) for at, entry in enumerate(entries) if isinstance(entry, str)]
    result = build("specify_shape", result, [None if isinstance(e, str) else e for e in entries])
    if any(result.dims[at] not in (None, name) for at, name in names):
        raise ShapeError(f"asarray: {result.type} is named otherwise; use .rename or .transpose")
    return build("rename", result, names) if names else result


array = asarray


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A constant that holds a copy of another library's array."""
    return asarray(x if isinstance(x, Tensor) else np.from_dlpack(x), device=device, copy=copy)


def full(
    shape: ShapeLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    check_device(device)
    return build("full", shape, fill_value, dtype)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype, device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """A tensor with the dtype and axes of `x`, and `fill_value` everywhere."""
    check_device(device)
    like = x if shape is None else zeros(shape, asarray(x).dtype)
    return build("full_like", like, fill_value, dtype)


def zeros_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Zeros with the dtype and axes of `x`."""
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Ones with the dtype and axes of `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)


empty, empty_like = zeros, zeros_like


def arange(
    start: TensorLike | Dim = 0,
    stop: TensorLike | None = None,
    step: TensorLike | None = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """The numbers from `start` up to `stop`, `step` apart. The bounds may be sizes or tensors.

    `arange(dim)` gives the positions of a `Dim`, along that dim.
    """
    if isinstance(start, Dim) and stop is None and isinstance(step, int) and step == 1:
        return asarray(build("positions", start), dtype, device=device)
    bounds = (0, start) if stop is None else (start, stop)
    return asarray(build("arange", *bounds, 1 if step is None else step), dtype, device=device)


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: Length = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, and with `retstep` their spacing too."""
    check_device(device)
    values, step = build_many("linspace", start, stop, num, endpoint, dtype)
    values = build("moveaxis", values, 0, axis)
    return (values, step) if retstep else values


def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: Length = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of each number of `linspace`."""
    return asarray(base ** linspace(start, stop, num, endpoint, axis=axis), dtype)


def meshgrid(
    *arrays: TensorLike, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Tensor, ...]:
    """Each vector stretched over a grid. With `"xy"`, the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    grids = build_many("meshgrid", arrays, sparse)
    is_swapped = indexing == "xy" and len(grids) > 1
    return tuple(build("swapaxes", grid, 0, 1) if is_swapped else grid for grid in grids)


def eye(
    N: Length,
    M: Length | None = None,
    k: Length = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on the diagonal `k` places above the main one."""
    check_device(device)
    return build("eye", N, N if M is None else M, k, np.dtype(dtype))


def identity(n: Length, dtype: DTypeLike | None = None) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(
    N: Length, M: Length | None = None, k: Length = 0, dtype: DTypeLike | None = None
) -> Tensor:
    """A matrix with ones on and below the diagonal `k` places above the main one."""
    return build("tri", N, N if M is None else M, k, np.dtype(dtype))
