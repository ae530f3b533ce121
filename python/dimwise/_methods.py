"""Gives tensors their methods. Most are the functions of the same name."""

from typing import Any

from dimwise import (
    _compound,
    _dispatch,
    _dtypes,
    _function,
    _manipulation,
    _matrices,
    _named,
    _reductions,
    _reordering,
    _sequences,
    _sorting,
)
from dimwise._core import Size, Tensor


def reshape(x: Tensor, /, *shape: Any, order: _manipulation.Order = "C") -> Tensor:
    """`dw.reshape`, with the lengths given one by one or together."""
    return _manipulation.reshape(x, shape[0] if len(shape) == 1 else shape, order)


def transpose(x: Tensor, /, *axes: Any) -> Tensor:
    """`dw.transpose`, with the axes given one by one or together."""
    is_together = len(axes) == 1 and axes[0] is not ...
    return _manipulation.transpose(x, axes[0] if is_together else axes or None)


def to_device(x: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    """This tensor, since there is one device."""
    _dtypes.check_device(device)
    return x


_METHODS = [
    reshape,
    to_device,
    transpose,
    _compound.clip,
    _compound.round,
    _manipulation.astype,
    _manipulation.copy,
    _manipulation.ravel,
    _manipulation.squeeze,
    _manipulation.swapaxes,
    _matrices.diagonal,
    _matrices.dot,
    _named.isel,
    _named.rename,
    _named.sel,
    _reductions.all,
    _reductions.any,
    _reductions.max,
    _reductions.mean,
    _reductions.min,
    _reductions.prod,
    _reductions.std,
    _reductions.sum,
    _reductions.var,
    _reordering.repeat,
    _reordering.take,
    _sequences.cumprod,
    _sequences.cumsum,
    _sorting.argmax,
    _sorting.argmin,
    _sorting.argsort,
    _sorting.nonzero,
    _sorting.searchsorted,
]

for _owner, _name, _method in [
    *((Tensor, method.__name__, method) for method in _METHODS),
    (Tensor, "eval", _function.evaluate),
    (Tensor, "flatten", _manipulation.ravel),
    (Tensor, "conj", _compound.conj),
    (Tensor, "real", property(_compound.real)),
    (Tensor, "imag", property(_compound.imag)),
    (Tensor, "device", _dtypes.DEVICE),
    (Tensor, "__divmod__", _compound.divmod),
    (Tensor, "__round__", _compound.round),
    (Tensor, "__array_namespace__", _dispatch.array_namespace),
    (Tensor, "__array_function__", _dispatch.array_function),
    (Tensor, "__array_ufunc__", _dispatch.array_ufunc),
    (Size, "__array_ufunc__", _dispatch.array_ufunc),
]:
    setattr(_owner, _name, _method)
