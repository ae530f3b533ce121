"""Ops that hold other graphs or ops: `OpFromGraph`, `IfElse` and `Blockwise`."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.gradient import DisconnectedGrad, GradClip, GradScale, UndefinedGrad, ZeroGrad
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.blockwise import Blockwise

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._fallback import with_own_gradient
from dimwise.pytensor._rules import Rule, lazy, rule, stacked
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import Length, cast, constant, folded, is_closed, known, length

# Deeper than this both branches run, which leaves room for loops within the limit on nesting.
_MAX_LAZY_DEPTH = 8

rule(ZeroGrad, DisconnectedGrad)(lambda t, node, x: dw.stop_gradient(x))


rule(GradClip, GradScale, UndefinedGrad)(lambda t, node, x: with_own_gradient(t, node, [x], [x]))


@rule(OpFromGraph)
def inline_op(t: Translator, node: Apply, *inputs: Any) -> list[Any]:
    """The inner graph of an `OpFromGraph`, with the gradient that it has been given, if any."""
    op = node.op
    results = t.inline(op.inner_inputs, inputs, op.inner_outputs)
    is_custom = op.pullback_overrides is not None or type(op).pullback is not OpFromGraph.pullback
    return with_own_gradient(t, node, inputs, results) if is_custom else results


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
        return list(node.inputs)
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
        return list(map(_shaped, results, wanted)) if wanted else results

    def choose(wanted: Sequence[Any] = ()) -> Any:
        return dw.cond(condition, *(functools.partial(run, x, wanted) for x in _branches(node)))

    def either(first: Any, second: Any) -> Any:
        return first if first == second else length(dw.where(condition, first, second))

    try:
        results: list[Tensor] = choose()
    except _ShapesDiffer:
        results = choose([list(map(either, *pair)) for pair in zip(*shapes, strict=True)])
    return results


def _shaped(x: Tensor, shape: Sequence[Length]) -> Tensor:
    """`x`, which must have these lengths, with a type that says so in these very terms."""
    for axis, wanted in enumerate(shape):
        if str(x.shape[axis]) != str(wanted):
            required = dw.specify_shape(x, [wanted if at == axis else None for at in range(x.ndim)])
            x = dw.take(required, dw.arange(wanted), axis)
    return x


class _ShapesDiffer(Exception):
    """The lengths of an `IfElse` depend on its condition."""


@rule(Blockwise)
def _blockwise(t: Translator, node: Apply, *inputs: Tensor) -> Any:
    op = node.op
    if build := stacked.find(type(op.core_op)):
        return build(t, node, *inputs)
    core = op._create_dummy_core_node(node.inputs)
    return _mapped(lambda *cores: t.apply(core, cores), inputs, op.batch_ndim(node))


def _mapped(build: Rule, inputs: Sequence[Tensor], rank: int) -> list[Tensor]:
    """What `build` gives at each position of the first `rank` axes of `inputs`, broadcast."""
    if rank == 0:
        return list(build(*inputs))
    count = dw.broadcast_shapes(*(x.shape[:1] for x in inputs))[0]
    inputs = list(map(_collapsed, inputs))

    def one_lane(*cores: Tensor) -> list[Tensor]:
        return _mapped(build, cores, rank - 1)

    if all(x.shape[0] == 1 for x in inputs):
        results = one_lane(*(x[0] for x in inputs))
        return [dw.broadcast_to(x, (count, *x.shape)) for x in results]
    # Stand-ins keep `vmap` away from the rest of the graph, whose draws it would repeat.
    lanes, whole, cores = {}, {}, []
    for x in inputs:
        is_shared = x.shape[0] == 1
        if is_shared and is_closed(x):
            cores.append(x[0])
            continue
        cores.append(core := dw.tensor("core", x.shape[1:], x.dtype))
        if is_shared:
            whole[core] = x[0]
        else:
            lanes[core] = dw.tensor("lanes", x.shape, x.dtype)
            whole[lanes[core]] = x
    results = one_lane(*cores)
    try:
        return dw.replace(dw.vmap(results, lanes), whole, strict=False)
    except dw.ShapeError:
        return _lane_by_lane(one_lane, inputs, count)


def _collapsed(x: Tensor) -> Tensor:
    """PyTensor repeats a shape for each lane, where one lane of it tells what the lengths are."""
    value = folded(x).value if x.dtype.kind != "f" and x.shape[0] != 1 else None
    is_uniform = value is not None and len(value) and (value == value[0]).all()
    return constant(value[:1]) if value is not None and is_uniform else x


def _lane_by_lane(build: Rule, inputs: Sequence[Tensor], count: Length) -> list[Tensor]:
    """For lengths that each lane computes. Those of the results must be as in the first lane."""
    shapes = [x.shape for x in build(*(x[0] for x in inputs))]

    def step(_: None, lane: list[Tensor]) -> tuple[None, list[Tensor]]:
        return None, list(map(_shaped, build(*lane), shapes))

    return list(dw.scan(step, None, [dw.broadcast_to(x, (count, *x.shape[1:])) for x in inputs])[1])
