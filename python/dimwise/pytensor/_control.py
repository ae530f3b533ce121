"""Ops that hold other graphs or ops: `OpFromGraph`, `IfElse` and `Blockwise`."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.gradient import DisconnectedGrad, UndefinedGrad, ZeroGrad
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.blockwise import Blockwise

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import lazy, rule, stacked
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import cast, folded, is_closed, known, length

# Deeper than this both branches run, which leaves room for loops within the limit on nesting.
_MAX_LAZY_DEPTH = 8

rule(ZeroGrad, DisconnectedGrad, UndefinedGrad)(lambda t, node, x: dw.stop_gradient(x))


@rule(OpFromGraph)
def _op_from_graph(t: Translator, node: Apply, *inputs: Any) -> list[Any]:
    return t.inline(node.op.inner_inputs, inputs, node.op.inner_outputs)


def _branches(node: Apply) -> tuple[list[Variable], list[Variable]]:
    return node.inputs[1 : 1 + node.op.n_outs], node.inputs[1 + node.op.n_outs :]


def _sure_to_run(t: Translator, outputs: Iterable[Variable]) -> dict[Variable, None]:
    """What is left to translate for `outputs`, outside the branches of any `IfElse` among it."""
    found: dict[Variable, None] = {}
    pending = list(outputs)
    while pending:
        variable = pending.pop()
        if variable not in found and variable not in t.values:
            found[variable] = None
            if node := variable.owner:
                pending += node.inputs[:1] if isinstance(node.op, IfElse) else node.inputs
    return found


@lazy(IfElse)
def _before_branches(t: Translator, node: Apply) -> list[Variable]:
    condition = node.inputs[0]
    if condition not in t.values:
        return [condition]
    if (holds := known(t.values[condition])) is not None:
        return _branches(node)[not holds]
    if t.branch_depth >= _MAX_LAZY_DEPTH:
        return node.inputs
    first, second = (_sure_to_run(t, branch) for branch in _branches(node))
    return [variable for variable in first if variable in second]


@rule(IfElse)
def _if_else(t: Translator, node: Apply, condition: Tensor, *_: object) -> list[Tensor]:
    if (holds := known(condition)) is not None:
        return [t(x) for x in _branches(node)[not holds]]
    condition = cast(condition, bool)
    if t.branch_depth >= _MAX_LAZY_DEPTH:
        return [dw.where(condition, t(a), t(b)) for a, b in zip(*_branches(node), strict=True)]
    shapes: list[list[Any]] = []

    def run(outputs: Sequence[Variable], wanted: Sequence[Any] = ()) -> list[Tensor]:
        results = list(map(t.branch(), outputs))
        shapes.append([x.shape for x in results])
        if not wanted and shapes[0] != shapes[-1]:
            raise _ShapesDiffer
        return list(map(dw.specify_shape, results, wanted)) if wanted else results

    def choose(wanted: Sequence[Any] = ()) -> Any:
        return dw.cond(condition, *(functools.partial(run, x, wanted) for x in _branches(node)))

    def either(first: Any, second: Any) -> Any:
        return first if first == second else length(dw.where(condition, first, second))

    try:
        results: list[Tensor] = choose()
    except _ShapesDiffer:
        results = choose([list(map(either, *pair)) for pair in zip(*shapes, strict=True)])
    return results


class _ShapesDiffer(Exception):
    """The lengths of an `IfElse` depend on its condition."""


@rule(Blockwise)
def _blockwise(t: Translator, node: Apply, *inputs: Tensor) -> Any:
    op = node.op
    if build := stacked.find(op.core_op):
        return build(op.core_op, *inputs)
    core = op._create_dummy_core_node(node.inputs)
    return mapped(lambda *cores: t.apply(core, cores), inputs, op.batch_ndim(node))


def mapped(build: Any, inputs: Sequence[Tensor], rank: int) -> list[Tensor]:
    """What `build` gives for each position in the first `rank` axes of `inputs`, which broadcast."""
    if rank == 0:
        return list(build(*inputs))
    if all(x.shape[0] == 1 for x in inputs):
        return [x[None] for x in mapped(build, [x[0] for x in inputs], rank - 1)]
    # Stand-ins keep `vmap` away from the rest of the graph, whose draws it would repeat.
    lanes, whole, cores = {}, {}, []
    for x in inputs:
        is_shared = x.shape[0] == 1
        if is_shared and is_closed(x):
            cores.append(folded(x[0]) if x.dtype.kind != "f" else x[0])
            continue
        cores.append(core := dw.tensor("core", x.shape[1:], x.dtype))
        if is_shared:
            whole[core] = x[0]
        else:
            lanes[core] = dw.tensor("lanes", x.shape, x.dtype)
            whole[lanes[core]] = x
    return dw.replace(dw.vmap(mapped(build, cores, rank - 1), lanes), whole)
