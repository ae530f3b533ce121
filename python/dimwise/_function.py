"""Compiling, rewriting and changing whole graphs."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

from dimwise._core import Function, Tensor, build_many
from dimwise._typing import Optimize, TensorLike


def function(
    inputs: Sequence[Tensor],
    outputs: TensorLike | Mapping[Any, TensorLike],
    *,
    optimize: Optimize = "full",
    simd: str | None = None,
) -> Function:
    """Compiles a function from `inputs` to one output, or to a list, tuple or dict of them.

    Call it with an array for each input, by position or by name, of any sizes that fit the types.
    `seed=` fixes its draws, and `sizes={"n": 10}` binds the symbols that no input carries.

    `optimize` is `"full"`; `"same-draws"`, which leaves out the rewrites that keep a draw's law
    but change its numbers; or `"none"`. `simd` picks one of `simd_levels()` in place of the best.
    """
    listed = None if isinstance(inputs, Tensor) else list(inputs)
    if listed is None or not all(isinstance(x, Tensor) for x in listed):
        raise TypeError("the inputs must be a list of tensors made by dw.tensor, not their names")
    return Function(listed, outputs, optimize, simd)


def evaluate(
    x: Tensor,
    /,
    inputs: Mapping[Tensor, object] | None = None,
    *,
    seed: int | None = None,
    sizes: Mapping[Any, int] | None = None,
    optimize: Optimize = "full",
) -> Any:
    """Compiles this tensor and computes it from the given inputs, for a quick look."""
    values = inputs or {}
    return function(list(values), x, optimize=optimize)(*values.values(), seed=seed, sizes=sizes)


def on_outputs(
    builder: str, outputs: Tensor | Sequence[Tensor], *arguments: object
) -> Tensor | list[Tensor]:
    """Runs a builder on a list of tensors, or on one, which then comes back alone."""
    if isinstance(outputs, list | tuple):
        return build_many(builder, outputs, *arguments)
    return build_many(builder, [outputs], *arguments)[0]


@overload
def rewrite(outputs: Tensor, /, *, optimize: Optimize = "full") -> Tensor: ...
@overload
def rewrite(outputs: Sequence[Tensor], /, *, optimize: Optimize = "full") -> list[Tensor]: ...
def rewrite(
    outputs: Tensor | Sequence[Tensor], /, *, optimize: Optimize = "full"
) -> Tensor | list[Tensor]:
    """The graph as a function would rewrite it, to print or to match on (`.op`, `.inputs`)."""
    return on_outputs("rewrite", outputs, optimize)


@overload
def replace(
    outputs: Tensor, /, replacements: Mapping[Tensor, TensorLike], *, strict: bool = True
) -> Tensor: ...
@overload
def replace(
    outputs: Sequence[Tensor], /, replacements: Mapping[Tensor, TensorLike], *, strict: bool = True
) -> list[Tensor]: ...
def replace(
    outputs: Tensor | Sequence[Tensor],
    /,
    replacements: Mapping[Tensor, TensorLike],
    *,
    strict: bool = True,
) -> Tensor | list[Tensor]:
    """The graph with some tensors swapped for others of the same dtype and shape.

    A key that is not in the graph is a `ValueError`, or with `strict=False` is passed over.
    """
    return on_outputs("replace", outputs, list(replacements.items()), strict)
