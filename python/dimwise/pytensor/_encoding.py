"""How values for which dimwise has no type travel through a graph as real arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.graph.type import Type
from pytensor.scalar.basic import ScalarType
from pytensor.tensor.random.type import RandomType

FOREIGN_DTYPES = {"float16": "float32", "complex64": "float32", "complex128": "float64"}
"""What holds each. A complex number takes a last axis of length 2."""


def key_of(generator: np.random.Generator) -> NDArray[np.uint64]:
    """Takes a key from `generator`. Some generators give only 32 bits at a time."""
    raw = generator.bit_generator.random_raw
    return np.array((raw() << 32 ^ raw()) & (2**64 - 1), np.uint64)


def is_sparse(kind: Type) -> bool:
    return hasattr(kind, "format")


def is_complex(kind: Type) -> bool:
    return getattr(kind, "dtype", "").startswith("complex")


def is_plain(kind: Type) -> bool:
    """Whether values of this type are arrays that need no encoding."""
    is_array = hasattr(kind, "dtype") and not (is_sparse(kind) or isinstance(kind, ScalarType))
    return is_array and kind.dtype not in FOREIGN_DTYPES


def encoded_type(kind: Type) -> tuple[tuple[int | None, ...], str]:
    """The static shape and the dtype of the arrays that stand for values of this type."""
    if isinstance(kind, RandomType):
        return (), "uint64"
    if not hasattr(kind, "dtype"):
        raise TypeError(f"dimwise has no type for values of {kind}")
    shape = (*kind.shape, 2) if is_complex(kind) else kind.shape
    return shape, FOREIGN_DTYPES.get(kind.dtype, kind.dtype)


def encode(kind: Type, value: Any) -> NDArray[Any]:
    """A generator becomes its next key, and a sparse matrix a dense one."""
    if isinstance(kind, RandomType):
        return key_of(value)
    if is_sparse(kind):
        value = value.toarray()
    if is_complex(kind):
        value = np.stack([np.real(value), np.imag(value)], -1)
    return np.asarray(value, encoded_type(kind)[1])


def decode(kind: Type, array: NDArray[Any]) -> Any:
    if isinstance(kind, RandomType):
        return np.random.default_rng(int(array))
    if is_complex(kind):
        array = np.ascontiguousarray(array).view(kind.dtype)[..., 0]
    array = np.asarray(array, kind.dtype)
    if is_sparse(kind):
        return kind.format_cls[kind.format](array)
    return array[()] if isinstance(kind, ScalarType) else array
