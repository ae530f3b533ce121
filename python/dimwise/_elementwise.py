"""Elementwise functions, with NumPy's broadcasting and promotion."""

from collections.abc import Callable
from typing import overload

from dimwise._core import Tensor, build_many, elementwise
from dimwise._typing import TensorLike


def named[F: Callable[..., Tensor]](function: F, name: str, doc: str) -> F:
    """`function`, under this name and docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def unary(name: str, doc: str) -> Callable[[TensorLike], Tensor]:
    """The function that applies the scalar op `name` to one operand."""

    def apply(x: TensorLike, /) -> Tensor:
        return elementwise(name, x)

    return named(apply, name, doc)


def binary(name: str, doc: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    """The function that applies the scalar op `name` to two operands."""

    def apply(x1: TensorLike, x2: TensorLike, /) -> Tensor:
        return elementwise(name, x1, x2)

    return named(apply, name, doc)


def ternary(name: str, doc: str) -> Callable[[TensorLike, TensorLike, TensorLike], Tensor]:
    """The function that applies the scalar op `name` to three operands."""

    def apply(a: TensorLike, b: TensorLike, x: TensorLike, /) -> Tensor:
        return elementwise(name, a, b, x)

    return named(apply, name, doc)


@overload
def where(condition: TensorLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor: ...
def where(
    condition: TensorLike, x1: TensorLike | None = None, x2: TensorLike | None = None, /
) -> Tensor | tuple[Tensor, ...]:
    """`x1` where `condition` holds, else `x2`. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return tuple(build_many("nonzero", condition))
    if x1 is None or x2 is None:
        raise ValueError("give both values, or neither")
    return elementwise("where", condition, x1, x2)


negative = unary("negative", "`-x`.")
abs = unary("abs", "The magnitude.")
sign = unary("sign", "-1, 0 or 1, by the sign.")
reciprocal = unary("reciprocal", "`1 / x`, in the dtype of `x`.")
isnan = unary("isnan", "Whether each element is NaN.")
isinf = unary("isinf", "Whether each element is infinite.")
isfinite = unary("isfinite", "Whether each element is neither infinite nor NaN.")
signbit = unary("signbit", "Whether the sign bit is set.")
invert = unary("invert", "`~x`.")
floor = unary("floor", "Rounds down.")
ceil = unary("ceil", "Rounds up.")
trunc = unary("trunc", "Rounds towards zero.")
rint = unary("rint", "Rounds to the nearest integer, and a half to the even one.")
sqrt = unary("sqrt", "The square root.")
cbrt = unary("cbrt", "The cube root.")
exp = unary("exp", "`e ** x`.")
exp2 = unary("exp2", "`2 ** x`.")
expm1 = unary("expm1", "`exp(x) - 1`, accurate near 0.")
log = unary("log", "The natural logarithm.")
log2 = unary("log2", "The logarithm to base 2.")
log10 = unary("log10", "The logarithm to base 10.")
log1p = unary("log1p", "`log(1 + x)`, accurate near 0.")
sin = unary("sin", "The sine.")
cos = unary("cos", "The cosine.")
tan = unary("tan", "The tangent.")
arcsin = unary("arcsin", "The inverse sine.")
arccos = unary("arccos", "The inverse cosine.")
arctan = unary("arctan", "The inverse tangent.")
sinh = unary("sinh", "The hyperbolic sine.")
cosh = unary("cosh", "The hyperbolic cosine.")
tanh = unary("tanh", "The hyperbolic tangent.")
arcsinh = unary("arcsinh", "The inverse hyperbolic sine.")
arccosh = unary("arccosh", "The inverse hyperbolic cosine.")
arctanh = unary("arctanh", "The inverse hyperbolic tangent.")

add = binary("add", "`x1 + x2`.")
subtract = binary("subtract", "`x1 - x2`.")
multiply = binary("multiply", "`x1 * x2`.")
divide = binary("divide", "`x1 / x2`.")
floor_divide = binary("floor_divide", "`x1 // x2`. An integer divided by zero gives 0.")
remainder = binary("remainder", "`x1 % x2`, with the sign of `x2`.")
fmod = binary("fmod", "The remainder with the sign of `x1`.")
power = binary("power", "`x1 ** x2`.")
maximum = binary("maximum", "The greater, or NaN if either is.")
minimum = binary("minimum", "The lesser, or NaN if either is.")
equal = binary("equal", "`x1 == x2`.")
not_equal = binary("not_equal", "`x1 != x2`.")
less = binary("less", "`x1 < x2`.")
less_equal = binary("less_equal", "`x1 <= x2`.")
greater = binary("greater", "`x1 > x2`.")
greater_equal = binary("greater_equal", "`x1 >= x2`.")
bitwise_and = binary("bitwise_and", "`x1 & x2`.")
bitwise_or = binary("bitwise_or", "`x1 | x2`.")
bitwise_xor = binary("bitwise_xor", "`x1 ^ x2`.")
left_shift = binary("left_shift", "`x1 << x2`.")
right_shift = binary("right_shift", "`x1 >> x2`.")
copysign = binary("copysign", "The magnitude of `x1` with the sign of `x2`.")
nextafter = binary("nextafter", "The float next to `x1` in the direction of `x2`.")
hypot = binary("hypot", "`sqrt(x1**2 + x2**2)`, without overflow.")
logaddexp = binary("logaddexp", "`log(exp(x1) + exp(x2))`, without overflow.")
arctan2 = binary("arctan2", "The angle of the point `(x2, x1)`.")

absolute, true_divide, mod, pow = abs, divide, remainder, power
acos, asin, atan, atan2 = arccos, arcsin, arctan, arctan2
acosh, asinh, atanh = arccosh, arcsinh, arctanh
bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
