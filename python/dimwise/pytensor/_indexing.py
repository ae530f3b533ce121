"""Ops that pick or update elements."""

import math
from collections.abc import Sequence
from typing import Any

from pytensor.graph.basic import Apply
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.type_other import MakeSlice

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import cast, checked, constant, folded, length, lengths


def _entry(entry: Any) -> object:
    """An index in the form from which the most is known of the result."""
    if isinstance(entry, slice):
        parts = (entry.start, entry.stop, entry.step)
        return slice(*(length(x) if isinstance(x, Tensor) else x for x in parts))
    if entry.dtype == bool:
        return folded(entry)
    return int(value) if entry.ndim == 0 and (value := entry.value) is not None else entry


def _key(node: Apply, indices: Sequence[Tensor]) -> tuple[object, ...]:
    return tuple(map(_entry, subtensor.unflatten_index_variables(indices, node.op.idx_list)))


rule(MakeSlice)(lambda t, node, *parts: slice(*parts))
rule(basic.Nonzero)(lambda t, node, x: dw.nonzero(folded(x)))


@rule(subtensor.Subtensor, subtensor.AdvancedSubtensor)
def _subtensor(t: Translator, node: Apply, x: Tensor, *indices: Tensor) -> Tensor:
    key = _key(node, indices)
    first = key[0] if key else None
    # PyMC takes one length from among several, of which the others may fail their assertions.
    vector = t.maker(node.inputs[0], basic.MakeVector)
    if vector and isinstance(first, int) and -len(vector.inputs) <= first < len(vector.inputs):
        return t(vector.inputs[first])
    if x in t.last_rows and isinstance(first, int | slice):
        start, last, has_steps = t.last_rows[x]
        if first == -1 and isinstance(node.op, subtensor.Subtensor):
            return last[key[1:]] if key[1:] else last
        if len(key) == 1 and first == slice(start, None):
            if not has_steps.value:
                t.exceptions[message := "a loop of no steps has no last one"] = IndexError
                last = checked(last, has_steps, message)
            t.last_rows[rest := x[key]] = (0, last, has_steps)
            return rest
    # A length out of a known shape stays a number, which later rules can read.
    is_shape = x.ndim == 1 and x.dtype == "int64" and isinstance(x.size, int) and x.size <= 64
    value = x.value if is_shape else None
    if value is not None and isinstance(first, int) and -len(value) <= first < len(value):
        return constant(value[first])
    return x[key]


@rule(subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
def _update(t: Translator, node: Apply, x: Tensor, value: Tensor, *indices: Tensor) -> Tensor:
    key = _key(node, indices)
    if node.op.set_instead_of_inc:
        return x.at[key].set(value)
    if getattr(node.op, "ignore_duplicates", False):
        return x.at[key].set(x[key] + value)
    return x.at[key].add(cast(value, x.dtype))


def _in_range(index: Tensor, count: Any, mode: str) -> Tensor:
    index = cast(index, "int64")
    if mode == "raise":
        return checked(index, (index >= 0) & (index < count), "an index is out of range")
    return index % count if mode == "wrap" else dw.clip(index, 0, count - 1)


@rule(basic.Choose)
def _choose(t: Translator, node: Apply, index: Tensor, choices: Any) -> Any:
    if not isinstance(choices, Tensor):
        return NotImplemented
    index, choices = dw.broadcast_arrays(index[..., None], dw.moveaxis(choices, 0, -1))
    picked = _in_range(index[..., :1], choices.shape[-1], node.op.mode)
    return dw.take_along_axis(choices, picked)[..., 0]


@rule(basic.PermuteRowElements)
def _permute_rows(t: Translator, node: Apply, x: Tensor, order: Tensor) -> Tensor:
    return dw.take_along_axis(x, dw.argsort(order) if node.op.inverse else order)


@rule(extra_ops.FillDiagonal, extra_ops.FillDiagonalOffset)
def _fill_diagonal(t: Translator, node: Apply, x: Tensor, value: Tensor, *offset: Tensor) -> Tensor:
    first, *others = dw.meshgrid(*map(dw.arange, x.shape), indexing="ij", sparse=True)
    holds = others[0] == (first + offset[0] if offset else first)
    for other in others[1:]:
        holds &= other == first
    return dw.where(holds, cast(value, x.dtype), x)


@rule(extra_ops.UnravelIndex)
def _unravel_index(t: Translator, node: Apply, index: Tensor, sizes: Tensor) -> list[Tensor]:
    shape, step = lengths(dw.specify_shape(sizes, (len(node.outputs),))), _fastest_first(node)
    rest, positions = _in_range(index, math.prod(shape), "raise"), []
    for size in shape[::step]:
        positions.append(rest % size)
        rest = rest // size
    return positions[::step]


@rule(extra_ops.RavelMultiIndex)
def _ravel_multi_index(t: Translator, node: Apply, *inputs: Tensor) -> Tensor:
    *indices, sizes = inputs
    shape, flat = lengths(dw.specify_shape(sizes, (len(indices),))), constant(0)
    for index, size in list(zip(indices, shape, strict=True))[:: -_fastest_first(node)]:
        flat = flat * size + _in_range(index, size, node.op.mode)
    return flat


def _fastest_first(node: Apply) -> int:
    """The step that lists the axes from the one that varies fastest."""
    return -1 if node.op.order == "C" else 1
