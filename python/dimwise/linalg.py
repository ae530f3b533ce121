"""Linear algebra on stacks of matrices, with NumPy's names and then SciPy's.

Values never raise: a matrix that has no answer gives NaN or infinities, and the others in its
stack are not affected.
"""

from typing import Literal, NamedTuple, overload

from numpy.typing import DTypeLike

from dimwise._core import Tensor, build, build_many
from dimwise._typing import Axes, TensorLike

type _Order = float | Literal["fro", "nuc"] | None


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


class EighResult(NamedTuple):
    """Column `j` of `eigenvectors` belongs to eigenvalue `j`."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    """The matrix is `Q @ R`."""

    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    """The matrix is `U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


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


def pinv(a: TensorLike, rcond: float = 1e-15) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero."""
    return build("pinv", a, rcond)


def matrix_power(a: TensorLike, n: int) -> Tensor:
    """Each square matrix to the whole power `n`. A negative power inverts it first."""
    return build("matrix_power", a, n)


def expm(a: TensorLike) -> Tensor:
    """The exponential of each matrix."""
    return build("expm", a)


def lu_factor(a: TensorLike) -> tuple[Tensor, Tensor]:
    """The packed LU factors of each square matrix, and its pivots. They have no derivative."""
    factors, pivots = build_many("lu_factor", a)
    return factors, pivots


def det(a: TensorLike) -> Tensor:
    """The determinant of each matrix."""
    return build("det", a)


def slogdet(a: TensorLike) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude: 0 and -inf if singular."""
    return SlogdetResult(*build_many("slogdet", a))


def _is_lower(uplo: str) -> bool:
    if uplo not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {uplo!r}")
    return uplo in "Ll"


def eigh(a: TensorLike, UPLO: Literal["L", "U", "l", "u"] = "L") -> EighResult:
    """The ascending eigenvalues and unit eigenvectors of each symmetric matrix.

    Only the triangle that `UPLO` names is read. The sign of a vector need not be NumPy's.
    """
    return EighResult(*build_many("eigh", a, _is_lower(UPLO)))


def eigvalsh(a: TensorLike, UPLO: Literal["L", "U", "l", "u"] = "L") -> Tensor:
    """The eigenvalues of `eigh` alone."""
    return build("eigvalsh", a, _is_lower(UPLO))


@overload
def qr(a: TensorLike, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: TensorLike, mode: Literal["r"]) -> Tensor: ...
def qr(a: TensorLike, mode: str = "reduced") -> QRResult | Tensor:
    """Factors each matrix into orthonormal columns `Q` and an upper triangle `R`.

    With `"complete"`, `Q` is square. With `"r"`, the result is `R` alone.
    """
    if mode == "r":
        return build("qr_triangle", a)
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    return QRResult(*build_many("qr", a, mode == "complete"))


@overload
def svd(
    a: TensorLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: TensorLike,
    full_matrices: bool = True,
    *,
    compute_uv: Literal[False],
    hermitian: bool = False,
) -> Tensor: ...
def svd(
    a: TensorLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Tensor:
    """The singular value decomposition of each matrix, or without `compute_uv` the values alone.

    With `full_matrices`, `U` and `Vh` are square. With `hermitian`, only the lower triangle is
    read. The signs of a pair of vectors need not be NumPy's.
    """
    if hermitian:
        a = build("symmetric_from_lower", a)
    return SVDResult(*build_many("svd", a, full_matrices)) if compute_uv else svdvals(a)


def svdvals(x: TensorLike, /) -> Tensor:
    """The descending singular values of each matrix."""
    return build("svdvals", x)


def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product of each pair of matrices, or of two vectors. Batch axes broadcast."""
    return build("matrix_kron", a, b)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum along a diagonal of each matrix in the last two axes."""
    return build("trace", x, offset, -2, -1, dtype)


def norm(
    x: TensorLike, ord: _Order = None, axis: Axes | None = None, keepdims: bool = False
) -> Tensor:
    """A vector norm along one axis, or a matrix norm along two.

    By default it is the square root of the sum of all squares.
    """
    return build("norm", x, ord, (axis, keepdims))


def vector_norm(
    x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The norm of the vectors that the axes form together."""
    return build("vector_norm", x, ord, (axis, keepdims))


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: _Order = "fro") -> Tensor:
    """The norm of each matrix in the last two axes."""
    return build("matrix_norm", x, ord, keepdims)
