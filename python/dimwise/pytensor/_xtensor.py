"""PyTensor's tensors with named dims, whose axes stay in the order of their types."""

import importlib
from typing import Any

from pytensor.graph.basic import Apply

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import Rule, rule
from dimwise.pytensor._scalar import apply_scalar
from dimwise.pytensor._translator import Translator


def _aligned(x: Tensor, own: tuple[str, ...], wanted: tuple[str, ...]) -> Tensor:
    """`x`, ready to broadcast by position against a tensor with the dims `wanted`."""
    order = [own.index(dim) for dim in wanted if dim in own]
    if order != sorted(order):
        x = dw.transpose(x, order)
    first = next((at for at, dim in enumerate(wanted) if dim in own), len(wanted))
    missing = [at for at, dim in enumerate(wanted[first:]) if dim not in own]
    return dw.expand_dims(x, missing) if missing else x


@rule("pytensor.xtensor.vectorization.XElemwise")
def _elemwise(t: Translator, node: Apply, *inputs: Tensor) -> Any:
    kind = node.outputs[0].type
    operands = [
        _aligned(x, y.type.dims, kind.dims) for x, y in zip(inputs, node.inputs, strict=True)
    ]
    results = apply_scalar(t, node.op.scalar_op, kind.dtype, operands)
    if results is NotImplemented:
        return _lowered("vectorization.lower_elemwise")(t, node, *inputs)
    return results


def _lowered(path: str) -> Rule:
    """The rule that translates what PyTensor lowers one node to."""
    module, name = f"pytensor.xtensor.rewriting.{path}".rsplit(".", 1)

    def build(t: Translator, node: Apply, *inputs: Any) -> Any:
        outputs = getattr(importlib.import_module(module), name).transform(None, node)
        return t.inline(node.inputs, inputs, outputs) if outputs else NotImplemented

    return build


_LOWERINGS = {
    "indexing.Index": "indexing.lower_index",
    "indexing.IndexUpdate": "indexing.lower_index_update",
    "math.Dot": "math.lower_dot",
    "reduction.XReduce": "reduction.lower_reduce",
    "reduction.XCumReduce": "reduction.lower_cumreduce",
    "shape.Broadcast": "shape.lower_broadcast",
    "shape.Concat": "shape.lower_concat",
    "shape.ExpandDims": "shape.lower_expand_dims",
    "shape.Squeeze": "shape.lower_squeeze",
    "shape.Stack": "shape.lower_stack",
    "shape.Transpose": "shape.lower_transpose",
    "shape.UnStack": "shape.lower_unstack",
    "vectorization.XBlockwise": "vectorization.lower_blockwise",
    "vectorization.XRV": "vectorization.lower_rv",
}
rule.update({f"pytensor.xtensor.{op}": _lowered(path) for op, path in _LOWERINGS.items()})
