"""Symbolic shape inference, checking and simplification of ONNX models."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dimwise import _core
from dimwise._core import Size

__all__ = ["Diagnostic", "Inference", "Requirement", "Simplified", "Value", "infer", "simplify"]

_NUMPY_DTYPES = {np.dtype(code).name: np.dtype(code) for code in ["?", *"bhiqBHIQefdFD"]}


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


type _Path = str | os.PathLike[str]
type _Model = _Path | bytes | bytearray | memoryview | _Serializable


@dataclass(frozen=True, eq=False)
class Value:
    """What is known of one value. What is not known is `None`."""

    kind: str
    """`tensor`, `sequence`, `optional`, `map` or `unknown`."""
    type: str
    """The whole type as text, such as `float32[batch, 3]`."""
    dtype: np.dtype[Any] | str | None
    """A name, such as `bfloat16` or `string`, where NumPy has no such dtype."""
    shape: tuple[int | Size | None, ...] | None
    """Of the tensor, or of those in a container, where a length that varies is `None`."""
    value: NDArray[Any] | None
    """The contents of a small tensor. Unless it is constant, the array holds objects: numbers,
    sizes, the text of a float that depends on sizes, and `None` for what depends on data."""


@dataclass(frozen=True)
class Requirement:
    """Something that must hold of the inputs' sizes."""

    condition: str
    """A Python expression over the input symbols."""
    assumed: bool
    """If true, the model may run without it, but the inferred shapes rely on it."""
    node: str
    op: str

    def __str__(self) -> str:
        verb = "assumed at" if self.assumed else "demanded by"
        return f"{self.condition}  # {verb} {self.op} {self.node!r}"


@dataclass(frozen=True)
class Diagnostic:
    """A remark on the model: a `note`, a `warning`, or an `error` for a false annotation."""

    severity: str
    message: str
    node: str | None
    op: str | None

    def __str__(self) -> str:
        place = "" if self.node is None else f"{self.op} {self.node!r}: "
        return f"{self.severity}: {place}{self.message}"


@dataclass(frozen=True)
class Simplified:
    """What `simplify` did."""

    nodes_before: int
    nodes_after: int
    diagnostics: list[Diagnostic]


class _Values(Mapping[str, Value]):
    """Converts a value only when it is asked for."""

    def __init__(self, inference: _core.OnnxInference, names: list[str]) -> None:
        self._inference, self._names = inference, dict.fromkeys(names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Value:
        row = self._inference.value(name) if name in self._names else None
        if row is None:
            raise KeyError(name)
        kind, text, dtype_name, lengths, elements, is_constant = row
        dtype = _NUMPY_DTYPES.get(dtype_name, dtype_name) if dtype_name else None
        shape, contents = None if lengths is None else tuple(lengths), None
        if elements is not None:
            # Of the types that NumPy lacks, only bfloat16 has contents, and float32 holds those.
            stored = dtype if isinstance(dtype, np.dtype) else np.float32
            contents = np.fromiter(elements, stored if is_constant else object).reshape(lengths)
        return Value(kind, text, dtype, shape, contents)

    def __repr__(self) -> str:
        return repr({name: value.type for name, value in self.items()})


class Inference:
    """What is known of a model's values, and what the model demands of its inputs."""

    def __init__(self, inference: _core.OnnxInference) -> None:
        self._inference = inference

    @cached_property
    def _names(self) -> tuple[list[str], list[str], list[str]]:
        return self._inference.names()

    @cached_property
    def values(self) -> Mapping[str, Value]:
        """Every value by name, in dependency order, with those of subgraphs."""
        return _Values(self._inference, self._names[0])

    @cached_property
    def inputs(self) -> Mapping[str, Value]:
        """The model's inputs."""
        return _Values(self._inference, self._names[1])

    @cached_property
    def outputs(self) -> Mapping[str, Value]:
        """The model's outputs."""
        return _Values(self._inference, self._names[2])

    @cached_property
    def requirements(self) -> list[Requirement]:
        """What the model demands of its inputs' sizes, and what the inference assumed of them."""
        return [Requirement(*row) for row in self._inference.requirements()]

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Where knowledge was lost, and which annotations are false."""
        return _diagnostics(self._inference.diagnostics())

    @cached_property
    def unknown_lengths(self) -> dict[str, int | Size | None]:
        """The symbols that the inputs' sizes do not determine, each with its upper bound."""
        return dict(self._inference.unknown_lengths())

    @cached_property
    def constants(self) -> list[list[str]]:
        """For each distinct small constant, the names of the values that are proved to equal it."""
        return self._inference.constants()

    @property
    def resolved(self) -> float:
        """The share of computed values whose type is known in terms of the inputs' sizes."""
        resolved, total = self._inference.resolved()
        return resolved / total if total else 1.0

    def with_sizes(self, sizes: Mapping[str, int]) -> "Inference":
        """Infers the same model with these dims fixed, and no others, without reading it again."""
        return Inference(self._inference.with_sizes(list(sizes.items())))

    def save(self, path: _Path) -> None:
        """Writes the model with every value annotated. External data is copied along."""
        self._inference.save(path)

    def to_bytes(self) -> bytes:
        """The serialised model with every value annotated."""
        return self._inference.to_bytes()

    def to_dot(self, around: str | None = None, steps: int = 3) -> str:
        """A picture in Graphviz's DOT language: of the whole model, or of what lies at most `steps`
        nodes before or after the node or value named `around`."""
        return self._inference.to_dot(around, steps)

    def __repr__(self) -> str:
        return f"<Inference {self.inputs!r} -> {self.outputs!r}>"


def _diagnostics(rows: list[tuple[str, str, tuple[str | None, str | None]]]) -> list[Diagnostic]:
    return [Diagnostic(severity, message, *node) for severity, message, node in rows]


def _source(model: _Model) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"expected a path, bytes or a ModelProto, not {type(model).__name__}")


def infer(model: _Model, sizes: Mapping[str, int] | None = None) -> Inference:
    """Infers the type, shape and small contents of every value.

    `model` is a path, a serialised model or an `onnx.ModelProto`; `sizes` fixes input dims by name.
    Raises `ShapeError` if a node cannot run, `ValueError` for a damaged model and `OSError` for a
    file that cannot be read.
    """
    return Inference(_core.infer_onnx(_source(model), list((sizes or {}).items())))


def simplify(model: _Model, out: _Path, sizes: Mapping[str, int] | None = None) -> Simplified:
    """Writes to `out` a model with fewer nodes and equal outputs.

    Dims stay dynamic unless they are in `sizes`. Arguments and errors are those of `infer`.
    """
    before, after, rows = _core.simplify_onnx(_source(model), out, list((sizes or {}).items()))
    return Simplified(before, after, _diagnostics(rows))
