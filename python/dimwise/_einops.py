"""einops patterns. On tensors they build graph, and on NumPy arrays they run at once."""

import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dimwise import _core
from dimwise._convert import _holds_tensors, as_array
from dimwise._core import (
    Dim,
    ShapeError,
    Size,
    Tensor,
    build,
    build_many,
    einsum_arrays,
    move_array,
    reduce_array,
)
from dimwise._typing import Length, TensorLike

type Array = NDArray[Any]
type Group = tuple[int, ...]
type Lengths = Mapping[str, Length]
type Reduction = str | Callable[[Any, tuple[int, ...]], Any]


@dataclass(frozen=True)
class EinopsPlan:
    """What a pattern does to some operands. Print it for the steps.

    Words are numbered by their place in `words`.
    """

    words: tuple[str, ...]
    """The axes that the pattern does not split further."""
    lengths: tuple[Any, ...]
    """The length of each word."""
    inputs: tuple[tuple[Group, ...], ...]
    """The words in each axis of each operand. An axis that is broadcast has none."""
    output: tuple[Group, ...]
    """The words in each axis of the result."""
    reduced: Group
    """The words that are folded away."""
    shape: tuple[Any, ...]
    """The shape of the result."""
    requirements: tuple[str, ...]
    """What is checked at the call."""
    contractions: tuple[tuple[int, int], ...]
    """The pairs that `einsum` multiplies. Products are numbered on from the operands."""
    _steps: str = field(repr=False)

    def __str__(self) -> str:
        return self._steps


class _PackedShape(tuple[Any, ...]):
    """A shape that also remembers the dims of its axes, for `unpack` to give back."""

    axes: tuple[Length, ...]


def _flat(groups: Iterable[Group]) -> list[int]:
    return [word for group in groups for word in group]


def _operand(value: Any) -> Tensor | Array:
    """A tensor or an array. The items of a list are stacked along a new first axis."""
    if isinstance(value, Tensor | np.ndarray):
        return value
    if _holds_tensors(value):
        return build("asarray", value, None)
    if not isinstance(value, list | tuple):
        return np.asarray(value)
    if not value:
        raise TypeError("an empty list has no shape to work on")
    try:
        return np.stack(value)
    except ValueError as error:
        raise ShapeError(f"cannot stack the list: {error}") from None


def _arrays(operands: Sequence[Tensor | Array], lengths: Iterable[object]) -> list[Array] | None:
    """The operands, unless a tensor or a symbolic length calls for a graph."""
    sizes = (length.length if isinstance(length, Dim) else length for length in lengths)
    arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
    if len(arrays) < len(operands) or any(isinstance(size, Size | Tensor) for size in sizes):
        return None
    return arrays


def _shaped(operand: Tensor | Array) -> object:
    return operand if isinstance(operand, Tensor) else operand.shape


def _for_kernels(array: Array) -> Array:
    """The array made native and aligned, if that is all that keeps it from the kernels."""
    is_ours = array.dtype.kind in "biu" or array.dtype.char in "fd"
    return as_array(array) if is_ours and type(array) is np.ndarray else array


def _plan(
    operation: str, pattern: str, operands: Sequence[Tensor | Array], lengths: Lengths
) -> EinopsPlan:
    return EinopsPlan(*_core.einops_plan(operation, pattern, [*map(_shaped, operands)], lengths))


def _split(array: Array, plan: EinopsPlan, at: int) -> Array:
    return array.reshape([plan.lengths[word] for word in _flat(plan.inputs[at])])


def _follow(plan: EinopsPlan, array: Array, reduction: Reduction | None) -> Any:
    """Follows a plan with NumPy's methods, for callables and for arrays that the kernels lack."""
    own, wanted = _flat(plan.inputs[0]), _flat(plan.output)
    kept = [word for word in wanted if word in own]
    array = _split(array, plan, 0).transpose([own.index(word) for word in [*kept, *plan.reduced]])
    if reduction is not None and plan.reduced:
        axes, shape = tuple(range(len(kept), array.ndim)), array.shape[: len(kept)]
        if reduction == "mean" and array.dtype.kind in "biu":
            raise TypeError(
                f"reduce: the mean of {array.dtype} is refused; convert it to floats with .astype"
            )
        array = reduction(array, axes) if callable(reduction) else getattr(array, reduction)(axes)
        if np.shape(array) not in [shape, shape + (1,) * len(axes)]:
            raise ShapeError(
                f"reduce: the reduction must give the shape {shape}, not {np.shape(array)}"
            )
    if len(kept) < len(wanted):
        array = array.reshape([plan.lengths[word] if word in own else 1 for word in wanted])
        array = np.tile(array, [1 if word in own else plan.lengths[word] for word in wanted])
    return array if np.shape(array) == plan.shape else np.reshape(array, plan.shape)


def _apply(
    operation: str,
    value: object,
    pattern: str,
    lengths: Lengths,
    reduction: Reduction | None = None,
) -> Any:
    """Everything but a plain array that the kernels take as it is."""
    operand = _operand(value)
    arrays = _arrays([operand], lengths.values())
    if arrays is None:
        return build(operation, operand, pattern, lengths, reduction)
    if isinstance(reduction, str):
        result = reduce_array(_for_kernels(arrays[0]), pattern, reduction, lengths)
    else:
        result = move_array(operation, operand, pattern, lengths)
    if result is None:
        return _follow(_plan(operation, pattern, arrays, lengths), arrays[0], reduction)
    return result


def rearrange(tensor: TensorLike, pattern: str, **axes_lengths: Length) -> Any:
    """Splits, reorders and merges axes, as in `"b (h p) c -> b h (p c)"` with `p=2`.

    On an array, the result is a view unless merging axes needs a copy.
    """
    result = move_array("rearrange", tensor, pattern, axes_lengths)
    return _apply("rearrange", tensor, pattern, axes_lengths) if result is None else result


def repeat(tensor: TensorLike, pattern: str, **axes_lengths: Length) -> Any:
    """As `rearrange`, and repeats along the axes that only the right side has."""
    result = move_array("repeat", tensor, pattern, axes_lengths)
    return _apply("repeat", tensor, pattern, axes_lengths) if result is None else result


def reduce(tensor: TensorLike, pattern: str, reduction: Reduction, **axes_lengths: Length) -> Any:
    """As `rearrange`, and folds away the axes that the right side lacks.

    `reduction` is "min", "max", "sum", "mean" (of floats), "prod", "any" or "all", or a function
    of a tensor and a tuple of axes.
    """
    if not isinstance(reduction, str):
        if not callable(reduction):
            raise TypeError(f"a reduction is a name or a function, not {type(reduction).__name__}")
    elif reduction in {"rearrange", "repeat"}:
        return _apply(reduction, tensor, pattern, axes_lengths)
    elif (result := reduce_array(tensor, pattern, reduction, axes_lengths)) is not None:
        return result
    return _apply("reduce", tensor, pattern, axes_lengths, reduction)


def _letters(sublist: Iterable[Any]) -> str:
    """One of `numpy.einsum`'s lists of axis numbers, as subscripts that sort alike."""
    letters = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase)) | {...: "..."}
    try:
        return "".join(letters[number] for number in sublist)
    except (KeyError, TypeError):
        raise ShapeError(
            "einsum: give a pattern first or last, or after each operand a list of numbers below 52"
        ) from None


def _einsum_form(arguments: tuple[Any, ...]) -> tuple[str, Sequence[Any], str]:
    """The form of the pattern, the operands and the pattern."""
    if len(arguments) < 2:
        raise ShapeError("einsum: a pattern and at least one operand are needed")
    if isinstance(arguments[0], str):
        return "subscripts", arguments[1:], arguments[0]
    if isinstance(arguments[-1], str):
        return "einsum", arguments[:-1], arguments[-1]
    result = f"->{_letters(arguments[-1])}" if len(arguments) % 2 else ""
    return "subscripts", arguments[:-1:2], ",".join(map(_letters, arguments[1::2])) + result


def einsum(*tensors_and_pattern: Any, **axes_lengths: Any) -> Any:
    """A sum of products, taken in a cheap order.

    With the pattern last, axes are words: `einsum(a, b, "row (h d), d col -> row h col")`. With it
    first, they are letters as in NumPy: `einsum("ij,jk", a, b)`.
    """
    form, values, pattern = _einsum_form(tensors_and_pattern)
    if form == "subscripts":
        axes_lengths.pop("optimize", None)  # NumPy's switch for what is always done here.
    if (result := einsum_arrays(form, values, pattern, axes_lengths)) is not None:
        return result
    operands = [_operand(value) for value in values]
    arrays = _arrays(operands, axes_lengths.values())
    if arrays is None:
        return build("einsum", form, operands, pattern, axes_lengths)
    result = einsum_arrays(form, [*map(_for_kernels, arrays)], pattern, axes_lengths)
    if result is not None:
        return result
    plan = _plan(form, pattern, arrays, axes_lengths)
    arguments: list[Any] = []
    for at, array in enumerate(arrays):
        arguments += [_split(array, plan, at), _flat(plan.inputs[at])]
    result = np.einsum(*arguments, _flat(plan.output), optimize=len(arrays) > 2)
    return result if np.shape(result) == plan.shape else np.reshape(result, plan.shape)


def pack(tensors: Iterable[TensorLike], pattern: str) -> tuple[Any, list[tuple[Any, ...]]]:
    """Flattens the axes at the `*` of a pattern such as `"batch * channel"`, and joins there.

    Also gives the shapes that were flattened, for `unpack`.
    """
    operands = [_operand(tensor) for tensor in tensors]
    axis, flattened, packed = _core.pack_plan(pattern, [*map(_shaped, operands)])
    arrays = _arrays(operands, [])
    if arrays is not None:
        pieces = [array.reshape(shape) for array, shape in zip(arrays, flattened, strict=True)]
        return np.concatenate(pieces, axis), [shape for shape, _ in packed]
    shapes: list[tuple[Any, ...]] = []
    for lengths, axes in packed:
        shapes.append(shape := _PackedShape(lengths))
        shape.axes = axes
    return build("pack", operands, pattern), shapes


def unpack(
    tensor: TensorLike, packed_shapes: Iterable[Sequence[Length]], pattern: str
) -> list[Any]:
    """Cuts what `pack` joined into pieces of these shapes. One length among them may be -1."""
    operand = _operand(tensor)
    shapes = [shape.axes if isinstance(shape, _PackedShape) else shape for shape in packed_shapes]
    if _arrays([operand], (length for shape in shapes for length in shape)) is None:
        return build_many("unpack", operand, shapes, pattern)
    axis, pieces = _core.unpack_plan(pattern, operand.shape, shapes)
    before = (slice(None),) * axis
    return [operand[*before, start:stop].reshape(shape) for start, stop, shape in pieces]


def parse_shape(x: TensorLike, pattern: str) -> dict[str, Any]:
    """The length of each axis that a pattern such as `"batch _ h w"` names."""
    return _core.parse_shape(_shaped(_operand(x)), pattern)


def einops_plan(
    operation: Literal["rearrange", "repeat", "reduce", "einsum"],
    /,
    *tensors_and_pattern: Any,
    **axes_lengths: Length,
) -> EinopsPlan:
    """What the function of this name would do with these tensors, pattern and lengths."""
    if operation == "einsum":
        form, values, pattern = _einsum_form(tensors_and_pattern)
    else:
        form, (*values, pattern) = operation, tensors_and_pattern
    return _plan(form, pattern, [_operand(value) for value in values], axes_lengths)
