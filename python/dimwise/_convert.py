"""Turns what users pass into what the core takes. The core calls these for all but plain arrays."""

import datetime
import functools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from dimwise._core import Dim, Function, ShapeError, Size, Tensor, build

if TYPE_CHECKING:
    import xarray

type Results = list[Any]


def is_data_array(value: object) -> TypeGuard["xarray.DataArray"]:
    """Whether `value` is a DataArray. If xarray has not been imported, nothing is."""
    module = sys.modules.get("xarray")
    return module is not None and isinstance(value, module.DataArray)


def as_array(value: object) -> NDArray[Any]:
    """A plain, native, aligned array of a supported dtype, copied only if it must be."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise TypeError("a masked array would lose its mask; fill it first with .filled(...)")
    array = np.asarray(value)
    dtype = np.dtype(np.float32 if array.dtype.name == "float16" else array.dtype.newbyteorder("="))
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        found = array.dtype if isinstance(value, np.ndarray | list) else type(value).__name__
        raise TypeError(f"expected booleans, integers or floats of up to 64 bits, not {found}")
    if dtype.kind == "b":
        return np.asarray(array.view(np.uint8) != 0)  # Any nonzero byte is true.
    is_packed = array.flags.aligned and all(step % dtype.itemsize == 0 for step in array.strides)
    return array.astype(dtype, copy=not is_packed)


def _holds_tensors(value: object) -> bool:
    pending: list[Iterable[object]] = [[value]]
    seen: set[int] = set()
    while pending:
        for item in pending.pop():
            if isinstance(item, Tensor | Size):
                return True
            if isinstance(item, list | tuple) and id(item) not in seen:
                seen.add(id(item))
                pending.append(item)
    return False


def as_operand(value: object) -> Tensor | NDArray[Any]:
    """A list, a NumPy scalar, a DataArray or an unusual array, as an operand."""
    if isinstance(value, Dim):
        raise TypeError(f"{value} is an axis and not a number; use its .length")
    if isinstance(value, Tensor | Size):
        return build("asarray", value, None)
    if isinstance(value, list | tuple) and _holds_tensors(value):
        return build("stack", value, 0)
    if is_data_array(value):
        from dimwise._xarray import with_dims_of

        # With a DataArray on its left, an operator never yields, and wraps the tensor that it gets.
        held = value.data
        return with_dims_of(value, held if isinstance(held, Tensor) else as_array(value))
    return as_array(value)


def as_index(value: object) -> Tensor | NDArray[Any]:
    """An entry of a subscript that is no integer, slice or tensor."""
    if isinstance(value, str | float):
        raise IndexError(f"{value!r} is not an index; to index by label, use .sel")
    index = as_operand(value)
    is_empty_list = isinstance(index, np.ndarray) and index is not value and index.size == 0
    return index.astype(np.int64) if is_empty_list and index.dtype.kind == "f" else index


def as_label(value: object) -> tuple[str, object]:
    """A label that is no plain string or number, as its sort and its value."""
    if (isinstance(value, np.ndarray) or is_data_array(value)) and value.ndim == 0:
        return "plain", np.asarray(value)[()]
    if isinstance(value, datetime.date | datetime.timedelta):
        to_numpy = np.timedelta64 if isinstance(value, datetime.timedelta) else np.datetime64
        value = getattr(value, "asm8", None) or to_numpy(value)  # pandas keeps nanoseconds there.
    if isinstance(value, np.datetime64 | np.timedelta64) and not np.isnat(value):
        kind = value.dtype.kind
        seconds = value.astype(f"{kind}8[s]")
        rest = (value - seconds).astype("m8[ns]")
        nanoseconds = int(seconds.view(np.int64)) * 10**9 + int(rest.view(np.int64))
        return ("time" if kind == "M" else "span"), nanoseconds
    if isinstance(value, np.bool | np.integer | np.float32 | np.float16):
        return "plain", value.item()
    raise TypeError(f"a label must be a string, a number, a date or a duration, not {value!r}")


def from_nanoseconds(code: str, nanoseconds: int) -> object:
    """A date or a duration, in seconds if nanoseconds would overflow."""
    if abs(nanoseconds) < 2**63:
        return np.int64(nanoseconds).view(f"{code}[ns]")
    return np.int64(nanoseconds // 10**9).view(f"{code}[s]")


def as_input(value: object, declared: Tensor) -> NDArray[Any]:
    """The value of an input, in its declared dtype. A conversion that may lose data is refused."""
    prefix = f"{declared.name} is declared as {declared.type}"
    try:
        array = as_array(value)
    except TypeError as error:
        raise TypeError(f"{prefix}: {error}") from None
    except ValueError as error:
        raise ShapeError(f"{prefix}: {error}") from None
    dtype = declared.dtype
    if np.can_cast(array.dtype, dtype):
        return array.astype(dtype, copy=False)
    # As in NumPy, Python's own numbers have a kind but no width.
    is_weak = isinstance(value, int | float | list | tuple | range)
    if is_weak and (dtype.kind == "f" or array.size == 0):
        return array.astype(dtype)
    if array.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if array.size and not limits.min <= int(array.min()) <= int(array.max()) <= limits.max:
            raise OverflowError(f"{prefix}, but holds integers that do not fit")
        return array.astype(dtype)
    raise TypeError(f"{prefix}, but holds {array.dtype}; convert it with .astype if you mean to")


def as_arguments(
    function: Function, values: list[object], sizes: list[tuple[str, int]]
) -> tuple[list[NDArray[Any]], Callable[[Results], Results]]:
    """Plain arrays for a call, and what to do to its results."""
    pairs = list(zip(values, function.inputs, strict=True))
    if not any(map(is_data_array, values)):
        return [as_input(*pair) for pair in pairs], list
    from dimwise._xarray import Call

    call = Call(function)
    arrays = [
        as_input(call.receive(v, x).to_numpy() if is_data_array(v) else v, x) for v, x in pairs
    ]
    return arrays, functools.partial(call.dress, [array.shape for array in arrays], sizes)
