"""Running totals, differences, convolution and interpolation."""

from typing import Literal

from numpy.typing import DTypeLike

from dimwise._core import ShapeError, Tensor, build
from dimwise._creation import asarray
from dimwise._typing import Axis, TensorLike

type Overlap = Literal["full", "same", "valid"]


def cumsum(x: TensorLike, /, axis: Axis | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along `axis`, or of `x` flattened."""
    return build("cumsum", (x, axis), dtype)


def cumprod(x: TensorLike, /, axis: Axis | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along `axis`, or of `x` flattened."""
    return build("cumprod", (x, axis), dtype)


def _cumulative(
    builder: str, x: TensorLike, axis: Axis | None, dtype: DTypeLike | None, initial: int | None
) -> Tensor:
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise ShapeError(f"{x.type} has several axes, so axis= is needed")
    totals = build(builder, (x, axis), dtype)
    if initial is None:
        return totals
    return build("pad", totals, 0 if axis is None else axis, (1, 0), ("constant", (initial, 0)))


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along `axis`, which with `include_initial` starts with 0."""
    return _cumulative("cumsum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along `axis`, which with `include_initial` starts with 1."""
    return _cumulative("cumprod", x, axis, dtype, 1 if include_initial else None)


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: Axis = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """Each element less the one before it, `n` times over. For booleans, whether they differ."""
    return build("diff", x, n, axis, prepend, append)


def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: Axis = -1
) -> Tensor:
    """The integral by the trapezoidal rule, over the points `x` or in steps of `dx`."""
    if x is not None:
        x = asarray(x)
        dx = diff(x, axis=axis if x.ndim > 1 else 0)
    return build("trapezoid", y, dx, axis)


def convolve(a: TensorLike, v: TensorLike, mode: Overlap = "full") -> Tensor:
    """The discrete convolution of two vectors."""
    return build("convolve", a, v, mode)


def correlate(a: TensorLike, v: TensorLike, mode: Overlap = "valid") -> Tensor:
    """The cross-correlation of two vectors."""
    return build("correlate", a, v, mode)


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
) -> Tensor:
    """The piecewise linear function through the points `(xp, fp)`, at each element of `x`."""
    return build("interp", x, xp, fp, (left, right))
