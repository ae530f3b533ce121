"""NumPy's `kron` and `trace`, which differ from those of `linalg` on more than two axes."""

from numpy.typing import DTypeLike

from dimwise._core import Tensor, build
from dimwise._typing import Axis, TensorLike


def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product along every axis. `linalg.kron` takes stacks of matrices."""
    return build("kron", a, b)


def trace(
    a: TensorLike, offset: int = 0, axis1: Axis = 0, axis2: Axis = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum along a diagonal of two axes."""
    return build("trace", a, offset, axis1, axis2, dtype)
