"""Gives tensors their methods. Most are the functions of the same name."""

import operator
from typing import Any

import numpy as np

from dimwise import _function, _manipulation, _named, _reductions
from dimwise._core import Size, Tensor


def reshape(x: Tensor, /, *shape: Any) -> Tensor:
    """`dw.reshape`, with the lengths given one by one or together."""
    return _manipulation.reshape(x, shape[0] if len(shape) == 1 else shape)


def transpose(x: Tensor, /, *axes: Any) -> Tensor:
    """`dw.transpose`, with the axes given one by one or together."""
    return _manipulation.transpose(x, axes[0] if len(axes) == 1 else axes or None)


_SIZE_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def _array_ufunc(_: object, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    """Sends NumPy's elementwise functions, and its operators, to ours of the same name."""
    import dimwise

    name = {"absolute": "abs", "psi": "digamma"}.get(ufunc.__name__, ufunc.__name__)
    ours = getattr(dimwise, name, None) or getattr(dimwise.special, name, None)
    if "out" in options:
        raise TypeError("a NumPy array cannot hold a symbolic result; write a = a + x, not a += x")
    if ours is None or method != "__call__" or options:
        return NotImplemented
    if name in _SIZE_OPERATORS and all(isinstance(x, Size | int | np.integer) for x in operands):
        return _SIZE_OPERATORS[name](*(x if isinstance(x, Size) else int(x) for x in operands))
    return ours(*operands)


_METHODS = [
    reshape,
    transpose,
    _manipulation.astype,
    _named.isel,
    _named.rename,
    _named.sel,
    _reductions.all,
    _reductions.any,
    _reductions.max,
    _reductions.mean,
    _reductions.min,
    _reductions.prod,
    _reductions.sum,
]

for _owner, _name, _method in [
    *((Tensor, method.__name__, method) for method in _METHODS),
    (Tensor, "eval", _function.evaluate),
    (Tensor, "__array_ufunc__", _array_ufunc),
    (Size, "__array_ufunc__", _array_ufunc),
]:
    setattr(_owner, _name, _method)
