"""Sparse matrices. A constant one stays a SciPy matrix, and any other becomes a dense tensor."""

from collections.abc import Callable
from typing import Any

from pytensor.graph.basic import Apply

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._encoding import is_sparse
from dimwise.pytensor._fallback import detached, performer
from dimwise.pytensor._rules import Rule, rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import constant, dense, folded, lengths


def _times_dense(matrix: Any, x: Tensor) -> Tensor:
    """A product that costs as much as `matrix` has entries."""
    entries, spare = matrix.tocoo(), x.shape[1:]
    x = dw.specify_shape(x, (matrix.shape[1], *spare))
    terms = entries.data.reshape(-1, *[1] * len(spare)) * x[entries.col]
    return dw.zeros((matrix.shape[0], *spare), terms.dtype).at[entries.row].add(terms)


def _dot(op: Any, a: Any, b: Any) -> Tensor:
    if not isinstance(a, Tensor):
        return _times_dense(a, dense(b))
    return a @ b if isinstance(b, Tensor) else _times_dense(b.T, a.T).T


def _compressed(op: Any, data: Tensor, indices: Tensor, starts: Tensor, shape: Tensor) -> Tensor:
    lines = dw.searchsorted(starts, dw.arange(data.shape[0]), side="right") - 1
    key = (lines, indices) if op.format == "csr" else (indices, lines)
    return dw.zeros(lengths(dw.specify_shape(shape, (2,))), data.dtype).at[key].add(data)


def _on_dense(build: Callable[..., Tensor]) -> Rule:
    return lambda op, *inputs: build(*map(dense, inputs))


def _folding(build: Rule | None) -> Rule:
    """The rule that lets SciPy do now what depends on constants alone, and `build` the rest."""

    def translate(t: Translator, node: Apply, *inputs: Any) -> Any:
        arrays = [folded(x).value for x in inputs if isinstance(x, Tensor)]
        if any(array is None for array in arrays):
            return build(node.op, *inputs) if build else NotImplemented
        results = zip(node.outputs, performer(detached(node), inputs)(*arrays), strict=True)
        return [value if is_sparse(x.type) else constant(value) for x, value in results]

    return translate


_RULES: dict[str, Rule | None] = {
    "basic.CSM": _compressed,
    "basic.CSMProperties": None,
    "basic.Cast": _on_dense(lambda x: x),
    "basic.DenseFromSparse": _on_dense(lambda x: x),
    "basic.SparseFromDense": _on_dense(lambda x: x),
    "basic.Transpose": _on_dense(dw.transpose),
    "basic.Diag": _on_dense(dw.diagonal),
    "math.AddSparseDense": _on_dense(dw.add),
    "math.AddSparseSparse": _on_dense(dw.add),
    "math.MultiplySparseDense": _on_dense(lambda a, b: dw.where(a == 0, 0, a * b)),
    "math.MultiplySparseSparse": _on_dense(dw.multiply),
    "math.SpSum": lambda op, x: dw.sum(x, op.axis),
    "math.Dot": _dot,
    "math.StructuredDot": _dot,
    "math.TrueDot": _dot,
}
rule.update({f"pytensor.sparse.{name}": _folding(build) for name, build in _RULES.items()})
