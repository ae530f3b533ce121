"""Reversing, rotating, repeating, picking and padding."""

from collections.abc import Mapping
from typing import Any, Literal, overload

import numpy as np

from dimwise import _einops
from dimwise._convert import as_index
from dimwise._core import ShapeError, Tensor, axis_position, build
from dimwise._creation import arange, asarray
from dimwise._manipulation import ravel, swapaxes
from dimwise._typing import Axes, Axis, Length, ShapeLike, TensorLike, is_sequence, listed


def flip(x: TensorLike, /, axis: Axes | None = None) -> Tensor:
    """The elements in reverse order along some axes, or along all."""
    return build("flip", x, (axis, False))


def flipud(x: TensorLike, /) -> Tensor:
    """The first axis reversed."""
    return flip(x, 0)


def fliplr(x: TensorLike, /) -> Tensor:
    """The second axis reversed."""
    return flip(x, 1)


def rot90(x: TensorLike, /, k: int = 1, axes: tuple[Axis, Axis] = (0, 1)) -> Tensor:
    """`x` turned `k` quarter turns, from the first of `axes` towards the second."""
    first, second = axes
    flipped = flip(x, [(), second, axes, first][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


def _pairs(first: object, second: object) -> list[tuple[Any, Any]]:
    """The items of two lists in pairs. A lone item pairs with each of the other's."""
    a, b = listed(first), listed(second)
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise ShapeError(f"{len(a)} values are given for {len(b)} axes")
    return list(
        zip(a * len(b) if len(a) == 1 else a, b * len(a) if len(b) == 1 else b, strict=True)
    )


def roll(x: TensorLike, /, shift: ShapeLike, axis: Axes | None = None) -> Tensor:
    """The elements moved `shift` places. Those that leave one end come in at the other."""
    x = asarray(x)
    if axis is None and x.ndim != 1:
        return build("roll_flat", x, sum(listed(shift)))
    for places, along in _pairs(shift, 0 if axis is None else axis):
        x = build("roll", x, places, along)
    return x


def tile(x: TensorLike, /, reps: ShapeLike) -> Tensor:
    """Copies of `x` side by side, as many along each of the last axes as `reps` says."""
    return build("tile", x, reps)


def _repeat_elements(x: TensorLike, /, repeats: TensorLike, axis: Axis | None = None) -> Tensor:
    return build("repeat_elements", (x, axis), repeats)


@overload
def repeat(tensor: TensorLike, pattern: str, **axes_lengths: Length) -> Any: ...
@overload
def repeat(x: TensorLike, /, repeats: TensorLike, axis: Axis | None = None) -> Tensor: ...
def repeat(*arguments: Any, **options: Any) -> Any:
    """einops' `repeat(x, pattern, **lengths)`, or NumPy's `repeat(x, repeats, axis)`.

    The first is as `rearrange`, and repeats along the axes that only the right side has. The second
    repeats each element: `repeats` is one count for all, or one for each.
    """
    second = arguments[1] if len(arguments) > 1 else options.get("pattern")
    if isinstance(second, str):
        return _einops.repeat(*arguments, **options)
    return _repeat_elements(*arguments, **options)


def take(
    x: TensorLike,
    /,
    indices: TensorLike,
    axis: Axis | None = None,
    *,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Tensor:
    """The elements at `indices` along `axis`, or of `x` flattened."""
    return build("take", (x, axis), as_index(indices), mode)


def take_along_axis(x: TensorLike, /, indices: TensorLike, axis: Axis | None = -1) -> Tensor:
    """For each lane along `axis`, the elements at that lane of `indices`."""
    return build("take_along_axis", (x, axis), indices)


def compress(condition: TensorLike, x: TensorLike, /, axis: Axis | None = None) -> Tensor:
    """The slices along `axis` for which the vector `condition` holds."""
    return take(x, build("flatnonzero", condition), axis)


def delete(x: TensorLike, /, obj: object, axis: Axis | None = None) -> Tensor:
    """`x` without the slices that the index `obj` picks along `axis`."""
    x, axis = (ravel(x), 0) if axis is None else (asarray(x), axis)
    length = x.shape[axis_position(x, axis)]
    if isinstance(length, int) and isinstance(obj, int | np.integer | list | np.ndarray):
        return take(x, np.delete(np.arange(length), obj), axis)
    return compress((arange(length) >= 0).at[obj].set(False), x, axis)


def _for_each_end(value: object, rank: int) -> list[tuple[Any, Any]]:
    """A pair for each axis, from one value, one pair, or a value or a pair for each axis."""
    rows = listed(value)
    rows = rows if any(map(is_sequence, rows)) else [rows]
    pairs = [listed(row) for row in (rows * rank if len(rows) == 1 else rows)]
    if len(pairs) != rank or any(len(pair) not in (1, 2) for pair in pairs):
        raise ShapeError(
            f"pad: {value!r} is not a value, a pair, or a pair for each of {rank} axes"
        )
    return [(pair[0], pair[-1]) for pair in pairs]


_PAD_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(["maximum", "minimum", "mean", "median"], "stat_length"),
}


def pad(x: TensorLike, /, pad_width: object, mode: str = "constant", **options: object) -> Tensor:
    """`x` lengthened at the ends of its axes. `pad_width` may also map axes to widths.

    The modes are `constant` (with `constant_values`), `edge`, `reflect`, `symmetric`, `wrap`,
    `linear_ramp` (with `end_values`), and `maximum`, `minimum`, `mean` and `median` (with
    `stat_length`).
    """
    x = asarray(x)
    option = _PAD_OPTIONS.get(mode, "")
    ends = options.pop(option, None if option == "stat_length" else 0)
    if options and options != {"reflect_type": "even"}:
        raise ValueError(f"pad: mode {mode!r} does not take {options}")
    if isinstance(pad_width, Mapping):
        widths = [(0, 0)] * x.ndim
        for axis, width in pad_width.items():
            widths[axis_position(x, axis)] = _for_each_end(width, 1)[0]
    else:
        widths = _for_each_end(pad_width, x.ndim)
    for axis, pair in enumerate(_for_each_end(ends, x.ndim)):
        x = build("pad", x, axis, widths[axis], (mode, pair))
    return x


def sliding_window_view(
    x: TensorLike, /, window_shape: ShapeLike, axis: Axes | None = None
) -> Tensor:
    """Every window of this shape over some axes, along new last axes."""
    x = asarray(x)
    windows: list[Length] = listed(window_shape)
    axes = range(x.ndim) if axis is None else [axis_position(x, one) for one in listed(axis)]
    if len(axes) != len(windows):
        raise ShapeError(f"{len(windows)} window lengths are given for {len(axes)} axes")
    for window, along in zip(windows, axes, strict=True):
        x = build("sliding_window_view", x, window, along)
    return x
