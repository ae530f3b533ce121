"""Ops without a rule, which run their own Python code, and the gradients that ops bring along."""

import copy
import functools
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor
from pytensor.compile.inner_function import HasInnerFunction
from pytensor.compile.mode import get_mode
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.null_type import NullType
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.exceptions import ShapeError as NoShape

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._encoding import decode, encode, encoded_type, is_complex
from dimwise.pytensor._values import Length, checked, length, lengths

if TYPE_CHECKING:
    from dimwise.pytensor._translator import Translator


class FallbackWarning(UserWarning):
    """An op has no translation, and runs through its Python `perform`."""


def through_perform(t: "Translator", node: Apply, inputs: Sequence[Any]) -> list[Tensor]:
    """The outputs of `node`, from a callback whose derivative is that of the op."""
    name = str(node.op)
    static, dtypes = zip(*(encoded_type(x.type) for x in node.outputs), strict=True)
    if name not in t.warned:
        t.warned.add(name)
        message = f"dimwise has no translation of {name}, which runs through its Python perform"
        loaded = filter(None, map(sys.modules.get, ("dimwise", "pytensor", "pymc")))
        packages = tuple(os.path.join(module.__path__[0], "") for module in loaded)
        warnings.warn(message, FallbackWarning, skip_file_prefixes=packages)

    node = detached(node)
    run = performer(node, inputs)

    def perform(*arrays: Any) -> list[Any]:
        return [encode(x.type, value) for x, value in zip(node.outputs, run(*arrays), strict=True)]

    perform.__name__ = name
    operands = _tensors(inputs)
    shapes: Any = static
    if any(None in shape for shape in static):
        shapes = _inferred_shapes(t, node, inputs) or _measured_shapes(perform, static, operands)
    types = list(zip(shapes, dtypes, strict=True))
    return list(dw.callback(perform, types, *operands, derivative=_pullback(t, node, inputs)))


def with_own_gradient(
    t: "Translator", node: Apply, inputs: Sequence[Any], results: Sequence[Tensor]
) -> list[Tensor]:
    """`results`, whose derivative is the one that the op of `node` defines."""
    derivative = _pullback(t, detached(node), inputs)
    return list(dw.custom_derivative(list(results), *_tensors(inputs), derivative=derivative))


def detached(node: Apply) -> Apply:
    """A copy of `node` whose inputs are roots."""
    inputs = [x.clone() if isinstance(x, Constant) else x.type() for x in node.inputs]
    return Apply(node.op, inputs, [x.type() for x in node.outputs])


def performer(node: Apply, inputs: Sequence[Any]) -> Callable[..., list[Any]]:
    """Runs the op of a detached node, given an array for each tensor among `inputs`."""
    op = node.op
    if isinstance(op, HasInnerFunction):
        # Left to itself, the op would compile its inner graph to C.
        op = copy.copy(op)
        op._fn = op.compile_fn(get_mode("DIMWISE"))
    op.prepare_node(node, None, None, "py")
    decoders = [
        functools.partial(decode, x.type)
        for x, value in zip(node.inputs, inputs, strict=True)
        if isinstance(value, Tensor)
    ]
    destroyed = {at for places in op.destroy_map.values() for at in places}

    def run(*arrays: Any) -> list[Any]:
        arguments = _filled(inputs, [read(x) for read, x in zip(decoders, arrays, strict=True)])
        arguments = [copy.copy(x) if at in destroyed else x for at, x in enumerate(arguments)]
        cells: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, arguments, cells)
        return [value for [value] in cells]

    return run


def _tensors(inputs: Sequence[Any]) -> list[Tensor]:
    return [x for x in inputs if isinstance(x, Tensor)]


def _filled(inputs: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """`inputs`, with `operands` in place of its tensors."""
    rest = iter(operands)
    return [next(rest) if isinstance(x, Tensor) else x for x in inputs]


def _is_float(variable: Variable) -> bool:
    return getattr(variable.type, "dtype", "").startswith("float")


def _pullback(t: "Translator", node: Apply, inputs: Sequence[Any]) -> Callable[..., Any]:
    """The gradient of a detached node, as a derivative in the tensors among `inputs`."""

    def derivative(operands: list[Tensor], results: list[Tensor], cotangents: list[Tensor]) -> Any:
        if any(is_complex(x.type) for x in (*node.inputs, *node.outputs)):
            raise TypeError(f"{node.op} has no derivative, as it works on complex numbers")
        seeds = {x: x.type() for x in node.outputs if _is_float(x)}
        wrt = [x for x in node.inputs if _is_float(x) and not isinstance(x, Constant)]
        try:
            pulled = pytensor.grad(
                None,
                wrt,
                known_grads=seeds,
                disconnected_inputs="ignore",
                return_disconnected="none",
                null_gradients="return",
            )
        except NotImplementedError as error:
            raise TypeError(f"{node.op} has no derivative, as it defines no pullback") from error
        gradients = dict(zip(wrt, pulled, strict=True))
        values = _filled(inputs, operands)
        given = dict(zip([*node.inputs, *node.outputs], [*values, *results], strict=True))
        given |= {seeds[x]: y for x, y in zip(node.outputs, cotangents, strict=True) if x in seeds}
        inner = t.within(given)

        def cotangent(variable: Variable, value: Tensor) -> Tensor | None:
            gradient = gradients.get(variable)
            if gradient is None or not isinstance(gradient.type, NullType):
                return None if gradient is None else inner(gradient)
            # That the op has no gradient in this input matters only if one is used.
            return checked(dw.zeros_like(value), dw.asarray(False), gradient.type.why_null)

        pairs = zip(node.inputs, values, strict=True)
        return [cotangent(*pair) for pair in pairs if isinstance(pair[1], Tensor)]

    return derivative


def _symbolic_shape(x: Variable) -> tuple[Variable, ...]:
    return tuple(
        x.shape[axis] if size is None else pytensor.tensor.constant(size, dtype="int64")
        for axis, size in enumerate(x.type.shape)
    )


def _inferred_shapes(t: "Translator", node: Apply, inputs: Sequence[Any]) -> list[Any] | None:
    if any(is_complex(x.type) for x in node.inputs):
        return None
    known = [_symbolic_shape(x) if hasattr(x, "shape") else None for x in node.inputs]
    try:
        inferred = node.op.infer_shape(node, known)
    except (AttributeError, NotImplementedError, MethodNotDefined, NoShape):
        return None
    inner = t.within(dict(zip(node.inputs, inputs, strict=True)))

    def translated(output: Variable, shape: Any) -> list[Length]:
        sizes = [pytensor.tensor.as_tensor(size) for size in (() if shape is None else shape)]
        return [length(inner(size)) for size in sizes] + [2] * is_complex(output.type)

    return list(map(translated, node.outputs, inferred))


def _measured_shapes(
    perform: Callable[..., list[Any]], static: Sequence[Any], operands: list[Tensor]
) -> list[Any]:
    """An op that does not say what shapes it gives runs once more, to find them."""

    def measure(*arrays: Any) -> list[Any]:
        return [np.array(result.shape, np.int64) for result in perform(*arrays)]

    measure.__name__ = f"the shapes of {perform.__name__}"
    found = dw.callback(measure, [((len(shape),), "int64") for shape in static], *operands)
    return [
        [size if sure is None else sure for size, sure in zip(lengths(vector), shape, strict=True)]
        for vector, shape in zip(found, static, strict=True)
    ]
