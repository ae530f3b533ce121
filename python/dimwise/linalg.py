"""Linear algebra on stacks of matrices."""

from dimwise._core import Tensor, build
from dimwise._typing import TensorLike


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 @ x2`. The contracted axes must pair: equal lengths, and no two different names."""
    return build("matmul", x1, x2)


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The Cholesky factor of each matrix, or NaN where it is not positive definite.

    Only the lower triangle is read, or with `upper` only the upper one.
    """
    if upper:
        return build("cholesky", build("asarray", x, None).mT).mT
    return build("cholesky", x)
