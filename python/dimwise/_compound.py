"""Elementwise functions that are a few scalar ops each."""

import math
from collections.abc import Sequence

from dimwise._core import Tensor, build, elementwise
from dimwise._creation import asarray, zeros_like
from dimwise._dtypes import float32, result_type
from dimwise._typing import TensorLike


def logical_not(x: TensorLike, /) -> Tensor:
    """Whether each element is zero."""
    return build("logical_not", x)


def logical_and(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether both are nonzero."""
    return build("logical_and", x1, x2)


def logical_or(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether either is nonzero."""
    return build("logical_or", x1, x2)


def logical_xor(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether just one is nonzero."""
    return build("logical_xor", x1, x2)


def positive(x: TensorLike, /) -> Tensor:
    """`+x`, which is `x`."""
    return asarray(x)


def real(x: TensorLike, /) -> Tensor:
    """The real part, which is `x`."""
    return asarray(x)


def conj(x: TensorLike, /) -> Tensor:
    """The complex conjugate, which is `x`."""
    return asarray(x)


conjugate = conj


def imag(x: TensorLike, /) -> Tensor:
    """The imaginary part, which is zero."""
    return zeros_like(x)


def square(x: TensorLike, /) -> Tensor:
    """`x * x`."""
    return build("square", x)


def fabs(x: TensorLike, /) -> Tensor:
    """The magnitude, as a float."""
    return abs(_as_float(x))


def round(x: TensorLike, /, decimals: int = 0) -> Tensor:
    """Rounds to `decimals` places, and a half to the even neighbour."""
    return build("round", x, decimals)


around = round


def clip(
    x: TensorLike,
    /,
    a_min: TensorLike | None = None,
    a_max: TensorLike | None = None,
    *,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
) -> Tensor:
    """The elements limited to an interval. Either bound may be `None`."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("a bound is given twice")
    return build("clip", x, min if a_min is None else a_min, max if a_max is None else a_max)


def fmax(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The greater, or the other where one is NaN."""
    return build("fmax", (x1, x2))


def fmin(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The lesser, or the other where one is NaN."""
    return build("fmin", (x1, x2))


def divmod(x1: TensorLike, x2: TensorLike, /) -> tuple[Tensor, Tensor]:
    """`x1 // x2` and `x1 % x2`."""
    return elementwise("floor_divide", x1, x2), elementwise("remainder", x1, x2)


def deg2rad(x: TensorLike, /) -> Tensor:
    """Degrees as radians."""
    return _as_float(x) * (math.pi / 180)


def rad2deg(x: TensorLike, /) -> Tensor:
    """Radians as degrees."""
    return _as_float(x) * (180 / math.pi)


def _as_float(x: TensorLike) -> Tensor:
    x = asarray(x)
    return asarray(x, result_type(x, float32))


radians, degrees = deg2rad, rad2deg


def isposinf(x: TensorLike, /) -> Tensor:
    """Whether each element is plus infinity."""
    return elementwise("equal", x, math.inf)


def isneginf(x: TensorLike, /) -> Tensor:
    """Whether each element is minus infinity."""
    return elementwise("equal", x, -math.inf)


def nan_to_num(
    x: TensorLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """With numbers in place of NaN and of the infinities, by default the dtype's extremes."""
    return build("nan_to_num", x, nan, posinf, neginf)


def isclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-5,
    atol: TensorLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    return build("isclose", a, b, rtol, atol, equal_nan)


def allclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-5,
    atol: TensorLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `isclose` holds everywhere, as a scalar tensor."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """The choice for the first condition that holds, or else `default`."""
    return build("select", list(zip(condlist, choicelist, strict=True)), default)
