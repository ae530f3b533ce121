"""Linear algebra on stacks of matrices, with NumPy's names and then SciPy's.

Values never raise: a matrix that has no answer gives NaN or infinities, and the others in its
stack are not affected.
"""

from typing import Literal, NamedTuple

from dimwise._core import Tensor, build, build_many
from dimwise._typing import TensorLike


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 @ x2`. The contracted axes must pair: equal lengths, and no two different names."""
    return build("matmul", x1, x2)


def cholesky(a: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The Cholesky factor of each matrix, or NaN where it is not positive definite.

    Only the lower triangle is read, or with `upper` only the upper one.
    """
    return build("cholesky", a, upper)


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """The `x` with `a @ x == b`. `b` is a vector if it has one axis, else a stack of matrices.

    The rows of `a` pair with those of `b`, and its columns name the rows of `x`.
    """
    return build("solve", a, b)


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """As `solve`, reading one triangle of `a`. With `trans`, it solves `a.mT @ x == b`.

    `overwrite_b` and `check_finite` are SciPy's, and have no effect.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return build("solve_triangular", a, b, trans not in (0, "N"), lower, unit_diagonal)


def cho_solve(
    c_and_lower: tuple[TensorLike, bool],
    b: TensorLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """As `solve`, given a Cholesky factor of the matrix and whether it is the lower one.

    `overwrite_b` and `check_finite` are SciPy's, and have no effect.
    """
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError("cho_solve takes the pair (factor, lower) as its first argument")
    return build("cho_solve", c_and_lower[0], b, c_and_lower[1])


def inv(a: TensorLike) -> Tensor:
    """The inverse of each matrix, with the names of its two axes swapped."""
    return build("inv", a)


def det(a: TensorLike) -> Tensor:
    """The determinant of each matrix."""
    return build("det", a)


def slogdet(a: TensorLike) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude: 0 and -inf if singular."""
    return SlogdetResult(*build_many("slogdet", a))
