"""Constants and lengths. PyTensor computes with lengths as tensors, and here they become sizes."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import dimwise as dw
from dimwise._core import Size, Tensor, build, to_size

type Length = int | Size


def constant(value: object) -> Tensor:
    return build("asarray", value, None)


def dense(x: Any) -> Tensor:
    """The tensor of a matrix that may be a sparse constant."""
    return x if isinstance(x, Tensor) else constant(x.toarray())


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """`x.astype(dtype)`, done at once for a single number."""
    if x.dtype == dtype:
        return x
    if x.size == 1 and (value := x.value) is not None and np.can_cast(value.dtype, dtype):
        return constant(value.astype(dtype))
    return build("astype", x, dtype)


def is_closed(x: Tensor) -> bool:
    """Whether `x` is made of constants and sizes alone."""
    pending, seen = [x], {x}
    while pending:
        node = pending.pop()
        if node.op in ("input", "key", "callback"):
            return False
        fresh = set(node.inputs) - seen
        seen |= fresh
        pending += fresh
    return True


def folded(x: Tensor) -> Tensor:
    """`x` as a constant, if it can be computed now. What fails is left to fail at the call."""
    if x.op != "constant" and is_closed(x):
        with contextlib.suppress(ValueError, IndexError):
            return constant(x.eval(optimize="none"))
    return x


def known(x: Tensor) -> Any:
    """The value of `x` in Python's numbers, or `None` if it must wait for the call."""
    value = folded(x).value
    return None if value is None else value.tolist()


def length(x: Tensor) -> Length:
    """An integer scalar as a length."""
    size = to_size(x if x.dtype.kind in "iu" else cast(x, "int64"))
    value = None if isinstance(size, int) else known(x)
    return size if value is None else int(value)


def lengths(vector: Tensor) -> list[Length]:
    """An integer vector as a shape."""
    return [length(x) for x in vector]


def shape_vector(shape: Sequence[Length]) -> Tensor:
    if all(isinstance(size, int) for size in shape):
        return constant(np.array(shape, np.int64))
    return dw.stack([constant(size) for size in shape])


def checked(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, but a call that uses an element for which `holds` is false raises a `ValueError`."""
    return build("check", x, holds, message)
