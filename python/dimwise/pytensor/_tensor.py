"""Ops that make, reshape, join, reduce and order tensors."""

import functools
import math
from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp, ViewOp
from pytensor.graph.basic import Apply
from pytensor.scalar import basic as ps
from pytensor.tensor import basic, extra_ops, special
from pytensor.tensor import math as ptm
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import (
    Length,
    cast,
    constant,
    folded,
    known,
    length,
    lengths,
    shape_vector,
)


@rule(
    basic.TensorFromScalar,
    basic.ScalarFromTensor,
    DeepCopyOp,
    TypeCastingOp,
    ViewOp,
    extra_ops.CpuContiguous,
    "pytensor.assumptions.specify.SpecifyAssumptions",
    "pymc.logprob.abstract.ValuedRV",
    "pymc.logprob.transform_value.TransformedValue",
    "pymc.logprob.utils.DiracDelta",
    "pymc.model.fgraph.ModelVar",
    "pymc.variational.minibatch_rv.MinibatchRandomVariable",
)
def _first_input(t: Translator, node: Apply, x: Tensor, *_: object) -> Tensor:
    return x


rule(Shape)(lambda t, node, x: shape_vector(x.shape))
rule(Shape_i)(lambda t, node, x: constant(x.shape[node.op.i]))
rule(basic.AllocEmpty)(lambda t, node, *sizes: dw.zeros(list(map(length, sizes)), node.op.dtype))
rule(basic.Eye)(
    lambda t, node, n, m, k: dw.eye(length(n), length(m), k=length(k), dtype=node.op.dtype)
)
rule(basic.ExtractDiag)(
    lambda t, node, x: dw.diagonal(x, node.op.offset, node.op.axis1, node.op.axis2)
)
rule(ptm.Argmax)(lambda t, node, x: dw.argmax(x, node.op.axis))
rule(SortOp)(lambda t, node, x: dw.sort(x, node.op.axis))
rule(ArgSortOp)(lambda t, node, x: dw.argsort(x, node.op.axis))
rule(special.Softmax)(lambda t, node, x: dw.special.softmax(x, node.op.axis))
rule(special.LogSoftmax)(lambda t, node, x: dw.special.log_softmax(x, node.op.axis))
rule(special.LogSumExp)(lambda t, node, x: dw.special.logsumexp(x, node.op.axis))


@rule(DimShuffle)
def _dimshuffle(t: Translator, node: Apply, x: Tensor) -> Tensor:
    op = node.op
    if op.drop or op.shuffle != tuple(range(x.ndim)):
        x = dw.transpose(dw.squeeze(x, op.drop), np.argsort(np.argsort(op.shuffle)).tolist())
    return dw.expand_dims(x, op.augment) if op.augment else x


@rule(SpecifyShape)
def _specify_shape(t: Translator, node: Apply, x: Tensor, *sizes: Tensor | None) -> Tensor:
    wanted = tuple(None if size is None else length(size) for size in sizes)
    is_known = all(size is None or size == own for size, own in zip(wanted, x.shape, strict=True))
    return x if is_known else dw.specify_shape(x, wanted)


def _reshaped(x: Tensor, sizes: list[Length]) -> Tensor:
    return x if tuple(sizes) == x.shape else dw.reshape(x, sizes)


@rule(Reshape)
def _reshape(t: Translator, node: Apply, x: Tensor, sizes: Tensor) -> Tensor:
    return _reshaped(x, lengths(dw.specify_shape(sizes, (node.op.ndim,))))


@rule(JoinDims)
def _join_dims(t: Translator, node: Apply, x: Tensor) -> Tensor:
    start, stop = node.op.start_axis, node.op.start_axis + node.op.n_axes
    return _reshaped(x, [*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]])


@rule(SplitDims)
def _split_dims(t: Translator, node: Apply, x: Tensor, sizes: Tensor) -> Tensor:
    axis = node.op.axis
    return _reshaped(x, [*x.shape[:axis], *lengths(sizes), *x.shape[axis + 1 :]])


@rule(basic.Alloc)
def _alloc(t: Translator, node: Apply, x: Tensor, *sizes: Tensor) -> Tensor:
    wanted = tuple(map(length, sizes))
    return x if wanted == x.shape else dw.broadcast_to(x, wanted)


@rule(basic.MakeVector)
def _make_vector(t: Translator, node: Apply, *items: Tensor) -> Tensor:
    values = [x.value for x in items]
    if all(value is not None for value in values):
        return constant(np.array(values, node.op.dtype))
    return dw.stack([cast(x, node.op.dtype) for x in items])


@rule(basic.ARange)
def _arange(t: Translator, node: Apply, *bounds: Tensor) -> Tensor:
    if all(x.dtype.kind != "f" for x in bounds):
        numbers: list[Any] = list(map(length, bounds))
    else:
        numbers = [x if (value := known(x)) is None else value for x in bounds]
    return dw.arange(*numbers)


@rule(basic.Join)
def _join(t: Translator, node: Apply, *pieces: Tensor) -> Tensor:
    return dw.concatenate([cast(x, node.outputs[0].type.dtype) for x in pieces], node.op.axis)


@rule(basic.Split)
def _split(t: Translator, node: Apply, x: Tensor, sizes: Tensor) -> list[Tensor]:
    axis, counts = node.op.axis, lengths(dw.specify_shape(sizes, (node.op.len_splits,)))
    before = (None,) * axis
    after = (None,) * (x.ndim - axis - 1)
    x = dw.specify_shape(x, (*before, sum(counts), *after))
    pieces = []
    start: Length = 0
    for count in counts:
        piece = x[(slice(None),) * axis + (slice(start, start + count),)]
        is_plain = piece.shape[axis] == count
        pieces.append(piece if is_plain else dw.specify_shape(piece, (*before, count, *after)))
        start += count
    return pieces


def diagonal_matrices(x: Tensor, offset: int = 0) -> Tensor:
    """Matrices in the last two axes, with the last axis of `x` along a diagonal."""
    count = x.shape[-1]
    at, side = dw.arange(count), count + abs(offset)
    rows, columns = (at + shift if shift > 0 else at for shift in (-offset, offset))
    return dw.zeros((*x.shape[:-1], side, side), x.dtype).at[..., rows, columns].set(x)


@rule(basic.AllocDiag)
def _alloc_diag(t: Translator, node: Apply, x: Tensor) -> Tensor:
    op = node.op
    matrices = dw.diag(x, op.offset) if x.ndim == 1 else diagonal_matrices(x, op.offset)
    return matrices if x.ndim == 1 else dw.moveaxis(matrices, (-2, -1), (op.axis1, op.axis2))


rule("pymc.math.BatchedDiag")(lambda t, node, x: diagonal_matrices(x))


@rule(CAReduce, ptm.NonZeroDimsCAReduce)
def _reduce(t: Translator, node: Apply, x: Tensor) -> Any:
    op, axis, dtype = node.op.scalar_op, node.op.axis, node.outputs[0].type.dtype
    if x.ndim == 0 or axis == ():
        return x
    if isinstance(op, ps.AND | ps.OR) and dtype == "bool":
        # PyMC joins its conditions in a vector, only to ask whether all hold.
        if (vector := t.maker(node.inputs[0], basic.MakeVector)) and vector.inputs:
            combine = dw.bitwise_and if isinstance(op, ps.AND) else dw.bitwise_or
            return functools.reduce(combine, [cast(t.values[x], bool) for x in vector.inputs])
        return dw.all(x, axis) if isinstance(op, ps.AND) else dw.any(x, axis)
    if isinstance(op, ps.Maximum | ps.Minimum):
        initial = node.op.initial_value(dtype) if getattr(node.op, "initial", None) else None
        extreme = dw.max if isinstance(op, ps.Maximum) else dw.min
        return extreme(x, axis, initial=initial)
    x = cast(x, node.op.acc_dtype or dtype)
    if isinstance(op, ps.Add):
        return dw.sum(x, axis)
    if isinstance(op, ps.Mul):
        return dw.prod(x, axis)
    if isinstance(op, ptm.MulWithoutZeros):
        return dw.where(dw.any(x, axis), dw.prod(dw.where(x == 0, 1, x), axis), 0)
    return NotImplemented


@rule(extra_ops.CumOp)
def _cumulate(t: Translator, node: Apply, x: Tensor) -> Tensor:
    return (dw.cumsum if node.op.mode == "add" else dw.cumprod)(x, node.op.axis)


@rule(extra_ops.Repeat)
def _repeat(t: Translator, node: Apply, x: Tensor, repeats: Tensor) -> Tensor:
    return dw.repeat(x, folded(repeats), node.op.axis)


@rule(extra_ops.SearchsortedOp)
def _searchsorted(t: Translator, node: Apply, x: Tensor, keys: Tensor, *order: Tensor) -> Tensor:
    return dw.searchsorted(x[order[0]] if order else x, keys, side=node.op.side)


@rule(extra_ops.Unique)
def _unique(t: Translator, node: Apply, x: Tensor) -> Any:
    op = node.op
    if op.axis is not None and x.ndim > 1:
        return NotImplemented
    found = dw.unique_all(dw.ravel(folded(x)))
    wanted = (True, op.return_index, op.return_inverse, op.return_counts)
    return [part for part, is_wanted in zip(found, wanted, strict=True) if is_wanted]


@rule(extra_ops.Bartlett)
def _bartlett(t: Translator, node: Apply, count: Tensor) -> Tensor:
    last = cast(count, "float64") - 1
    return dw.where(last > 0, 1 - abs(2 * dw.arange(length(count)) - last) / last, 1)
