"""Dtypes, constants, and what the array API standard asks about a namespace."""

import builtins
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dimwise._core import Size, Tensor

bool = np.bool
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float32, float64 = np.float32, np.float64
isdtype = np.isdtype

e, inf, nan, pi, newaxis = math.e, math.inf, math.nan, math.pi, None

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DEVICE = "cpu"
__array_api_version__ = API_VERSIONS[-1]


def check_device(device: str | None) -> None:
    """Refuses any device but the one there is."""
    if device not in (None, DEVICE):
        raise ValueError(f"the only device is {DEVICE!r}, not {device!r}")


def _typed(x: Any) -> Any:
    """What NumPy's dtype functions should see of `x`. A size acts as a Python integer."""
    return x.dtype if isinstance(x, Tensor) else 0 if isinstance(x, Size) else x


def result_type(*arrays_and_dtypes: object) -> np.dtype[Any]:
    """The dtype that promotion gives to these tensors, dtypes and numbers."""
    dtype = np.result_type(*map(_typed, arrays_and_dtypes))
    return np.dtype(float32) if dtype == np.float16 else dtype


def can_cast(from_: Tensor | DTypeLike, to: DTypeLike, /, casting: Any = "safe") -> builtins.bool:
    """Whether the rule `casting` allows this conversion."""
    return np.can_cast(_typed(from_), to, casting)


def finfo(type: Tensor | DTypeLike, /) -> Any:
    """The limits of a floating-point dtype."""
    return np.finfo(_typed(type))


def iinfo(type: Tensor | DTypeLike, /) -> Any:
    """The limits of an integer dtype."""
    return np.iinfo(_typed(type))


class __array_namespace_info__:
    """What this namespace can do, as the array API standard asks it."""

    def capabilities(self) -> dict[str, int]:
        """The optional features."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """The only device."""
        return DEVICE

    def devices(self) -> tuple[str]:
        """Every device."""
        return (DEVICE,)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, np.dtype[Any]]:
        """The dtypes of Python's numbers and of indices."""
        check_device(device)
        whole = np.dtype(int64)
        return {"real floating": np.dtype(float64), "integral": whole, "indexing": whole}

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, np.dtype[Any]]:
        """Every dtype, or those of a kind, by name."""
        check_device(device)
        every = [bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64]
        dtypes = map(np.dtype, every)
        return {dtype.name: dtype for dtype in dtypes if kind is None or isdtype(dtype, kind)}
