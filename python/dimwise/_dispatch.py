"""Sends NumPy's functions on tensors to ours of the same name."""

import functools
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from dimwise._core import Size, Tensor, axis_position, build
from dimwise._creation import asarray
from dimwise._dtypes import API_VERSIONS

_SIZE_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "equal": operator.eq,
    "not_equal": operator.ne,
}

_FOLDS = {
    "reduce": {
        "add": "sum",
        "multiply": "prod",
        "maximum": "max",
        "minimum": "min",
        "logical_and": "all",
        "logical_or": "any",
        "logaddexp": "logsumexp",
    },
    "accumulate": {"add": "cumsum", "multiply": "cumprod"},
}


def array_namespace(_: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """The `dimwise` module, as the array API standard's namespace."""
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"the array API's versions are {API_VERSIONS}, not {api_version!r}")
    return sys.modules["dimwise"]


def _find(name: str, *modules: str) -> Any:
    found = (getattr(sys.modules[module], name, None) for module in modules)
    return next(filter(callable, found), None)


def _refuse_out(options: dict[str, Any]) -> None:
    if options.pop("out", None) is not None:
        raise TypeError("a NumPy array cannot hold a symbolic result; write a = a + x, not a += x")


def array_ufunc(_: object, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    """NumPy's elementwise functions and operators, and their `reduce`, `accumulate` and `outer`."""
    _refuse_out(options)
    name = {"psi": "digamma"}.get(ufunc.__name__, ufunc.__name__)
    if method == "accumulate" and name in ("maximum", "minimum") and options.keys() <= {"axis"}:
        return build(f"cum{name[:3]}", (operands[0], options.get("axis", 0)))
    if method in _FOLDS:
        name, options = _FOLDS[method].get(name, ""), {"axis": 0, **options}
    elif method == "outer":
        first, second = map(asarray, operands)
        operands = (first[(..., *[None] * second.ndim)], second)
    ours = _find(name, "dimwise", "dimwise.special")
    if ours is None or method in ("at", "reduceat"):
        return NotImplemented
    if name in _SIZE_OPERATORS and all(isinstance(x, Size | int | np.integer) for x in operands):
        return _SIZE_OPERATORS[name](*(x if isinstance(x, Size) else int(x) for x in operands))
    return ours(*operands, **options)


def _size(x: Tensor, axis: int | None = None) -> int | Size:
    return x.size if axis is None else x.shape[axis_position(x, axis)]


@functools.cache
def _counterpart(function: Callable[..., Any]) -> Any:
    if function is np.size:
        return _size
    module = {
        "numpy": "dimwise",
        "numpy.lib.stride_tricks": "dimwise",
        "numpy.linalg": "dimwise.linalg",
    }.get(function.__module__)
    return module and _find(function.__name__, module)


def array_function(
    _: Tensor, function: Callable[..., Any], types: object, args: Any, options: dict[str, Any]
) -> Any:
    """NumPy's other functions, such as `np.sum` and `np.concatenate`."""
    ours = _counterpart(function)
    if ours is None:
        return NotImplemented
    _refuse_out(options)
    return ours(*args, **options)
