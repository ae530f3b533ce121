"""Scalar ops, alone and under `Elemwise`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.scalar import basic as ps
from pytensor.scalar import math as psm
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor import special
from pytensor.tensor.elemwise import DimShuffle, Elemwise

import dimwise as dw
from dimwise._core import Tensor, elementwise
from dimwise.pytensor._rules import Rule, Table, rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import cast

scalar = Table()
"""`scalar(*operands)` takes operands that have been converted to the dtype to compute in."""

_SAME_MEANING: dict[type | str, str] = {
    ps.LT: "less",
    ps.GT: "greater",
    ps.LE: "less_equal",
    ps.GE: "greater_equal",
    ps.EQ: "equal",
    ps.NEQ: "not_equal",
    ps.IsNan: "isnan",
    ps.IsInf: "isinf",
    ps.Switch: "where",
    ps.Invert: "invert",
    ps.Sub: "subtract",
    ps.TrueDiv: "divide",
    ps.IntDiv: "floor_divide",
    ps.Mod: "remainder",
    ps.Pow: "power",
    ps.Abs: "abs",
    ps.Sign: "sign",
    ps.Ceil: "ceil",
    ps.Floor: "floor",
    ps.Trunc: "trunc",
    ps.RoundHalfToEven: "rint",
    ps.Neg: "negative",
    ps.Reciprocal: "reciprocal",
    ps.Log: "log",
    ps.Log2: "log2",
    ps.Log10: "log10",
    ps.Log1p: "log1p",
    ps.Exp: "exp",
    ps.Exp2: "exp2",
    ps.Expm1: "expm1",
    ps.Sqrt: "sqrt",
    ps.Cos: "cos",
    ps.ArcCos: "arccos",
    ps.Sin: "sin",
    ps.ArcSin: "arcsin",
    ps.Tan: "tan",
    ps.ArcTan: "arctan",
    ps.ArcTan2: "arctan2",
    ps.Cosh: "cosh",
    ps.ArcCosh: "arccosh",
    ps.Sinh: "sinh",
    ps.ArcSinh: "arcsinh",
    ps.Tanh: "tanh",
    ps.ArcTanh: "arctanh",
    psm.Erf: "erf",
    psm.Erfc: "erfc",
    psm.Erfcx: "erfcx",
    psm.Erfinv: "erfinv",
    psm.Erfcinv: "erfcinv",
    psm.Owens_t: "owens_t",
    psm.Gamma: "gamma",
    psm.GammaLn: "gammaln",
    psm.Psi: "digamma",
    psm.TriGamma: "trigamma",
    psm.PolyGamma: "polygamma",
    psm.GammaInc: "gammainc",
    psm.GammaIncC: "gammaincc",
    psm.GammaIncInv: "gammaincinv",
    psm.GammaIncCInv: "gammainccinv",
    psm.NdtriExp: "ndtri_exp",
    psm.Jv: "jv",
    psm.I0: "i0",
    psm.I1: "i1",
    psm.Ive: "ive",
    psm.Kve: "kve",
    psm.Sigmoid: "expit",
    psm.Softplus: "softplus",
    psm.Log1mexp: "log1mexp",
    psm.BetaInc: "betainc",
    psm.BetaIncInv: "betaincinv",
    "pymc.distributions.dist_math.I0e": "i0e",
    "pymc.distributions.dist_math.I1e": "i1e",
}
_FOLDS: dict[type | str, str] = {
    ps.Add: "add",
    ps.Mul: "multiply",
    ps.Maximum: "maximum",
    ps.Minimum: "minimum",
    ps.AND: "bitwise_and",
    ps.OR: "bitwise_or",
    ps.XOR: "bitwise_xor",
}


def _fold(name: str) -> Callable[..., Tensor]:
    combine = functools.partial(elementwise, name)
    return lambda *operands: functools.reduce(combine, operands)


scalar.update({kind: functools.partial(elementwise, name) for kind, name in _SAME_MEANING.items()})
scalar.update({kind: _fold(name) for kind, name in _FOLDS.items()})
scalar(ps.Identity, ps.Cast, ps.Real, ps.Conj)(lambda x: x)
scalar.update(
    {
        psm.J0: functools.partial(dw.special.jv, 0),
        psm.J1: functools.partial(dw.special.jv, 1),
        ps.Imag: dw.zeros_like,
        ps.Sqr: lambda x: x * x,
        ps.Second: lambda like, x: dw.broadcast_arrays(like, x)[1],
        ps.Clip: lambda x, low, high: dw.where(x < low, low, dw.where(x > high, high, x)),
        "pytensor.tensor.math.MulWithoutZeros": lambda x, y: dw.where(
            x == 0, y, dw.where(y == 0, x, x * y)
        ),
    }
)


@scalar(ps.RoundHalfAwayFromZero)
def _round_away(x: Tensor) -> Tensor:
    whole = dw.trunc(x)
    return dw.where(abs(x - whole) >= 0.5, whole + dw.sign(x), whole)


def _is_zero(x: Tensor) -> bool:
    while x.op in ("select", "astype") and len(x.inputs) == 1:
        x = x.inputs[0]
    return x.size == 1 and (value := x.value) is not None and not value


def _keeping_zeros(count: int | None, build: Rule, dtype: str, *factors: Tensor) -> Any:
    """A product in which one of the first `count` factors may be switched to zero.

    PyTensor takes it for zero there even if the rest is not finite, and its gradients rely on that.
    """
    operands, masks = [cast(x, dtype) for x in factors], []
    for at, x in enumerate(operands[:count]):
        while x.op == "where" and x.dtype.kind == "f":
            holds, *branches = x.inputs
            zeros = list(map(_is_zero, branches))
            if not any(zeros):
                break
            masks.append((holds, zeros[0], x.shape))
            operands[at] = x = branches[zeros[0]]
    result = build(*operands)
    for holds, is_first, shape in reversed(masks):
        result = dw.where(holds, 0, result) if is_first else dw.where(holds, result, 0)
        if result.shape != shape:
            result = dw.broadcast_to(result, dw.broadcast_shapes(result.shape, shape))
    return result


def _scalar_loop(t: Translator, op: ScalarLoop, steps: Tensor, *operands: Tensor) -> list[Tensor]:
    """All elements step together, and each keeps its state once it is done."""
    count = len(op.outputs) - op.is_while
    steps, *stretched = dw.broadcast_arrays(steps, *operands)

    def step(state: Any) -> Any:
        taken, done, carries = state
        results = t.inline(op.inputs, [*carries, *operands[count:]], op.outputs)
        runs = ~done & (taken < steps)
        carries = [dw.where(runs, *pair) for pair in zip(results, carries, strict=False)]
        return taken + 1, done | (runs & results[-1]) if op.is_while else done, carries

    start = (dw.asarray(0), dw.zeros(steps.shape, bool), stretched[:count])
    _, done, carries = dw.while_loop(lambda s: (~s[1] & (s[0] < steps)).any(), step, start)
    return [*carries, done] if op.is_while else carries


def apply_scalar(t: Translator, op: ps.ScalarOp, dtype: str, operands: Sequence[Tensor]) -> Any:
    """`op` on each element, where its result has `dtype`."""
    build = scalar.find(type(op))
    if build is None:
        if isinstance(op, ScalarLoop):
            return _scalar_loop(t, op, *operands)
        if isinstance(op, ps.Composite):
            results = t.inline(op.fgraph.inputs, operands, op.fgraph.outputs)
            return dw.broadcast_arrays(*results, *operands)[: len(results)]
        return NotImplemented
    return _way_to_apply(op.__class__)(build, dtype, *operands)


def _compare(build: Rule, dtype: str, first: Tensor, second: Tensor) -> Any:
    common = np.promote_types(first.dtype, second.dtype)
    # No dtype holds both `int64` and `uint64`, which the builder compares exactly.
    is_exact = common.kind != "f" or "f" in (first.dtype.kind, second.dtype.kind)
    return build(cast(first, common), cast(second, common)) if is_exact else build(first, second)


def _convert(build: Rule, dtype: str, *operands: Tensor) -> Any:
    return build(*[cast(x, dtype) for x in operands])


@functools.cache
def _way_to_apply(kind: type) -> Rule:
    """Which operands of an op take the dtype of its result."""
    if issubclass(kind, ps.LogicalComparison):
        return _compare
    if issubclass(kind, ps.FixedLogicalComparison):
        return lambda build, dtype, x: build(x)
    if issubclass(kind, ps.Switch | ps.Second):
        return lambda build, dtype, x, *rest: build(x, *[cast(y, dtype) for y in rest])
    if issubclass(kind, ps.Mul | ps.TrueDiv | ps.Neg):
        return functools.partial(_keeping_zeros, None if issubclass(kind, ps.Mul) else 1)
    return _convert


@rule(ScalarLoop, ps.Composite, *scalar.by_name)
def _scalar_node(t: Translator, node: Apply, *inputs: Tensor) -> Any:
    return apply_scalar(t, node.op, node.outputs[0].type.dtype, inputs)


@rule(Elemwise)
def _elemwise(t: Translator, node: Apply, *inputs: Tensor) -> Any:
    operands = list(inputs)
    rank = node.outputs[0].type.ndim
    if rank and len(operands) > 1:
        # PyTensor pads every operand to one rank, which broadcasting does not need.
        for at, variable in enumerate(node.inputs):
            padding = t.maker(variable, DimShuffle)
            if padding and padding.op.input_ndim == 0:
                operands[at] = t.values[padding.inputs[0]]
        if not any(x.ndim for x in operands):
            operands = list(inputs)
    return apply_scalar(t, node.op.scalar_op, node.outputs[0].type.dtype, operands)


def _in_result_dtype(build: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda t, node, *inputs: _convert(build, node.outputs[0].type.dtype, *inputs)


rule.update(
    {
        special.XLogY: _in_result_dtype(dw.special.xlogy),
        special.XLog1PY: _in_result_dtype(dw.special.xlog1py),
        special.LogAddExp: _in_result_dtype(_fold("logaddexp")),
    }
)
