"""Computes some of a model's graphs for all the samples of a trace, in one function."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import pymc as pm
from pymc.progress_bar import create_simple_progress
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

import dimwise as dw
from dimwise._convert import as_array
from dimwise._core import Dim, ShapeError, Tensor
from dimwise.pymc._blocks import in_blocks
from dimwise.pymc._dims import dims_of, model_dims
from dimwise.pymc._outline import NamingShapeErrors
from dimwise.pymc._select import Layout, Select, take_parts
from dimwise.pymc._trace import Trace
from dimwise.pymc._translation import Translation


class Vectorized:
    """Graphs of a model, with the dims of the samples before their own. Each sample draws anew.

    `stored` has the variables that the trace gives, each with its name there.
    """

    def __init__(
        self,
        model: pm.Model,
        graphs: Mapping[str, Variable],
        trace: Trace,
        stored: Mapping[Variable, str],
    ) -> None:
        self._model, self._trace = model, trace
        used = [x for x in ancestors(list(graphs.values()), blockers=stored) if x in stored]
        self._arrays = {stored[x]: _as_dtype(trace.values(stored[x]), x.type.dtype) for x in used}
        given = {x: self._one_sample(stored[x], x) for x in used}
        with NamingShapeErrors(self._model, self._misfits):
            outputs = list(map(Translation(model).translator(given), graphs.values()))
            inputs = list(given.values())
            for dim in reversed([Dim(name, length) for name, length in trace.sizes.items()]):
                batches = [dw.tensor(x.name or "", (dim, *_axes(x)), x.dtype) for x in inputs]
                # With nothing from the trace, only this says how many samples there are.
                lanes = {dw.tensor("sample", ()): dw.zeros((dim,))}
                outputs = dw.vmap(outputs, lanes | dict(zip(inputs, batches, strict=True)))
                inputs = batches
        self._inputs, self.outputs = inputs, dict(zip(graphs, outputs, strict=True))

    def shape(self, name: str) -> tuple[Any, ...]:
        """The shape of an output at one sample."""
        return self.outputs[name].shape[len(self._trace.sizes) :]

    def select(self, layout: Layout, select: Select | None) -> Layout:
        """Keeps only the parts that are asked for, and gives their layout."""
        if select is None:
            return layout
        own = Layout({name: layout.dims[name] for name in self.outputs}, layout.coords)
        parts, layout = take_parts(self.outputs, own, select)
        # Here, and not as the function is compiled, so that chunks draw from marginals too.
        self.outputs = dict(zip(parts, dw.rewrite(list(parts.values())), strict=True))
        return layout

    def compute(
        self,
        layout: Layout,
        seed: int = 0,
        chunks: Mapping[str, Any] | None = None,
        progressbar: bool = False,
        theme: Any = None,
    ) -> dict[str, Any]:
        """The outputs as NumPy arrays, or with `chunks` as Dask arrays that have the same bits."""
        cut = chunks if isinstance(chunks, Mapping) else {}
        named = [self._named(x, layout.dims[name], cut) for name, x in self.outputs.items()]
        function = dw.function(self._inputs, named, optimize="same-draws")
        if chunks is None:
            arrays = list(map(as_array, self._arrays.values()))
            progress = create_simple_progress(progressbar, theme)
            with NamingShapeErrors(self._model, self._misfits):
                results = in_blocks(function, arrays, self._trace.sizes, seed, progress)
        else:
            from dimwise.dask import apply

            inputs = dict(zip(self._inputs, self._arrays.values(), strict=True))
            results = apply(function, inputs, chunks=chunks, seed=seed)
        return dict(zip(self.outputs, results, strict=True))

    def _named(self, x: Tensor, dims: Sequence[str], cut: Container[str]) -> Tensor:
        """`x` with just those of its own dims that are cut. PyMC lets one name have two lengths."""
        first = len(self._trace.sizes)
        return x.rename({at: dim if dim in cut else None for at, dim in enumerate(dims, first)})

    def _one_sample(self, name: str, variable: Variable) -> Tensor:
        shape, static = self._arrays[name].shape[len(self._trace.sizes) :], variable.type.shape
        if len(shape) != len(static) or any(
            n not in (None, own) for n, own in zip(static, shape, strict=True)
        ):
            raise ShapeError(f"{name!r} has shape {shape} in the trace, but {static} in the model")
        return dw.tensor(f"trace[{name}]", shape, variable.type.dtype)

    def _misfits(self) -> Iterator[str]:
        """Says where the trace does not fit the model's dims."""
        dims = model_dims(self._model, labelled=False)
        for name, array in self._arrays.items():
            shape = array.shape[len(self._trace.sizes) :]
            for dim, length in zip(dims_of(self._model, name, dims), shape, strict=False):
                if dim is not None and dim.length != length:
                    yield (
                        f"{name!r} has length {length} along dim {dim.name!r} in the trace, "
                        f"but {dim.length} in the model"
                    )


def _as_dtype(array: Any, dtype: str) -> Any:
    """PyMC converts the trace even where that rounds."""
    return array if array.dtype == dtype else array.astype(dtype)


def _axes(x: Tensor) -> list[Any]:
    return [n if dim is None else Dim(dim, n) for dim, n in zip(x.dims, x.shape, strict=True)]
