"""Ops without a rule, which run their own Python code."""

import copy
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.null_type import NullType
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.exceptions import ShapeError as NoShape
from pytensor.tensor.random.type import RandomType

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._values import Length, length, lengths

if TYPE_CHECKING:
    from dimwise.pytensor._translator import Translator


class FallbackWarning(UserWarning):
    """An op has no translation, and runs through its Python `perform`."""


def key_of(generator: np.random.Generator) -> np.uint64:
    """Takes a key from `generator`. Some generators give only 32 bits at a time."""
    raw = generator.bit_generator.random_raw
    return np.uint64((raw() << 32 ^ raw()) & (2**64 - 1))


def through_perform(t: "Translator", node: Apply, inputs: Sequence[Any]) -> list[Tensor]:
    """The outputs of `node`, from a callback whose derivative is that of the op."""
    name = str(node.op)
    for output in node.outputs:
        if not isinstance(output.type, RandomType) and not _is_supported(output):
            raise TypeError(f"{name} gives {output.type}, which dimwise has no type for")
    if name not in t.warned:
        t.warned.add(name)
        message = f"dimwise has no translation of {name}, which runs through its Python perform"
        packages = tuple(str(Path(module.__file__ or "").parent) for module in (dw, pytensor))
        warnings.warn(message, FallbackWarning, skip_file_prefixes=packages)

    node = detached(node)
    operands = [x for x in inputs if isinstance(x, Tensor)]
    perform = _performer(node, inputs)
    perform.__name__ = name
    shapes = _inferred_shapes(t, node, inputs) or _measured_shapes(node, perform, operands)
    types = [
        (shape, "uint64" if isinstance(output.type, RandomType) else output.type.dtype)
        for shape, output in zip(shapes, node.outputs, strict=True)
    ]
    derivative = pullback(t, node, inputs)
    results: list[Tensor] = dw.callback(perform, types, *operands, derivative=derivative)
    return results


def detached(node: Apply) -> Apply:
    """A copy of `node` whose inputs are roots."""
    inputs = [x if isinstance(x, Constant) else x.type() for x in node.inputs]
    return Apply(node.op, inputs, [x.type() for x in node.outputs])


def pullback(t: "Translator", node: Apply, inputs: Sequence[Any]) -> Callable[..., Any]:
    """The op's own gradient, as the derivative of a callback on the tensors among `inputs`."""

    def derivative(operands: list[Tensor], results: list[Tensor], cotangents: list[Tensor]) -> Any:
        values = _filled(inputs, operands)
        roots = [x.type() for x in node.inputs]
        outputs = Apply(node.op, roots, [x.type() for x in node.outputs]).outputs
        seeds = {x: x.type() for x in outputs if _is_float(x)}
        wrt = [x for x in roots if _is_float(x)]
        pulled = pytensor.grad(
            None,
            wrt,
            known_grads=seeds,
            disconnected_inputs="ignore",
            return_disconnected="none",
            null_gradients="return",
        )
        gradients = {x: grad for x, grad in zip(wrt, pulled, strict=True) if grad is not None}
        given = dict(zip([*roots, *outputs], [*values, *results], strict=False))
        given |= {
            seeds[x]: seed for x, seed in zip(outputs, cotangents, strict=False) if x in seeds
        }
        # An undefined gradient matters only if it is used, and then its NaN shows.
        defined = {x: g for x, g in gradients.items() if not isinstance(g.type, NullType)}
        found = dict(zip(defined, t.inline(given, given.values(), defined.values()), strict=True))
        return [
            found.get(x, dw.full_like(value, np.nan)) if x in gradients else None
            for x, value in zip(roots, values, strict=True)
            if isinstance(value, Tensor)
        ]

    return derivative


def _filled(inputs: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """`inputs`, with `operands` in place of its tensors."""
    rest = iter(operands)
    return [next(rest) if isinstance(x, Tensor) else x for x in inputs]


def _is_supported(variable: Variable) -> bool:
    kind = variable.type
    is_real = hasattr(kind, "dtype") and np.dtype(kind.dtype).kind in "biuf"
    return is_real and not hasattr(kind, "format")


def _is_float(variable: Variable) -> bool:
    return _is_supported(variable) and variable.type.dtype.startswith("float")


def _performer(node: Apply, inputs: Sequence[Any]) -> Callable[..., list[Any]]:
    node.op.prepare_node(node, None, None, "py")

    def perform(*arrays: Any) -> list[Any]:
        arguments = [
            np.random.default_rng(int(value)) if isinstance(x.type, RandomType) else value
            for x, value in zip(node.inputs, _filled(inputs, arrays), strict=True)
        ]
        for destroyed in node.op.destroy_map.values():
            for at in destroyed:
                arguments[at] = copy.copy(arguments[at])
        cells: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, arguments, cells)
        return [
            key_of(value) if isinstance(x.type, RandomType) else np.asarray(value, x.type.dtype)
            for x, [value] in zip(node.outputs, cells, strict=True)
        ]

    return perform


def _static_shapes(node: Apply) -> list[tuple[int | None, ...]]:
    return [getattr(output.type, "shape", ()) for output in node.outputs]


def _inferred_shapes(t: "Translator", node: Apply, inputs: Sequence[Any]) -> list[Any] | None:
    static = _static_shapes(node)
    if not any(None in shape for shape in static):
        return static
    known = [tuple(x.shape) if hasattr(x, "shape") else None for x in node.inputs]
    try:
        inferred = node.op.infer_shape(node, known)
    except (AttributeError, NotImplementedError, MethodNotDefined, NoShape):
        return None

    def translated(shape: Any) -> list[Length]:
        sizes = [pytensor.tensor.as_tensor(size) for size in (() if shape is None else shape)]
        return [length(size) for size in t.inline(node.inputs, inputs, sizes)]

    return [translated(shape) for shape in inferred]


def _measured_shapes(
    node: Apply, perform: Callable[..., list[Any]], operands: list[Tensor]
) -> list[Any]:
    """An op that does not say what shapes it gives runs once more, to find them."""

    def measure(*arrays: Any) -> list[Any]:
        return [np.array(np.shape(result), np.int64) for result in perform(*arrays)]

    measure.__name__ = f"the shapes of {perform.__name__}"
    static = _static_shapes(node)
    found = dw.callback(measure, [((len(shape),), "int64") for shape in static], *operands)
    return [
        [size if sure is None else sure for size, sure in zip(lengths(vector), shape, strict=True)]
        for vector, shape in zip(found, static, strict=True)
    ]
