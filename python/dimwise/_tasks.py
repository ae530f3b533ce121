"""The Dask graph of a split function."""

import bisect
import functools
import itertools
import operator
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import NDArray

from dimwise._convert import as_array, as_input
from dimwise._core import Chunks, Function, split

type Bounds = tuple[tuple[int, int], ...]
"""A start and a stop along each axis."""
type Grid = Sequence[Sequence[Any]]
"""The lengths of the chunks along each axis, with NaN where data decides one."""


class Split:
    """A split function. It travels as the function, which each worker splits for itself."""

    def __init__(self, function: Function, *arguments: Any) -> None:
        self.function, self._arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return Split, (self.function, *self._arguments)

    @functools.cached_property
    def groups(self) -> list[Chunks]:
        """The outputs, in groups that are cut alike."""
        return split(self.function, *self._arguments)

    def compute(self, group: int, chunk: Bounds, seed: int, *parts: object) -> list[NDArray[Any]]:
        """One chunk of each output of a group."""
        chunks, inputs = self.groups[group], self.function.inputs
        regions = zip(parts, chunks.regions(chunk), strict=True)
        return chunks.call(chunk, [as_input(part, inputs[at]) for part, (at, _) in regions], seed)


class Tasks:
    """Writes the tasks of one split call on NumPy and Dask arrays."""

    def __init__(self, split: Split, arrays: Sequence[Any], seed: int) -> None:
        self.split, self._arrays, self._seed = split, arrays, seed
        self._token = uuid.uuid4().hex
        self._graph: dict[Any, Any] = {}
        self._function = self._add(DataNode(self._name("function"), split))
        self._reads: dict[tuple[int, Bounds], TaskRef] = {}
        self._edges = [list(map(_edges, getattr(array, "chunks", ()))) for array in arrays]

    def as_arrays(self, grids: Mapping[int, Grid]) -> list[Any]:
        """Each output, given its grid."""
        picks: dict[int, dict[Any, Any]] = {}
        for group in range(len(self.split.groups)):
            picks |= self._add_group(group, grids)
        lazy: list[Any] = [array for array in self._arrays if isinstance(array, da.Array)]
        shared = HighLevelGraph.from_collections(self._name("dimwise"), self._graph, lazy)
        arrays = []
        for number, output in enumerate(self.split.function.outputs):
            name = self._name(f"result{number}")
            graph = HighLevelGraph(
                {**shared.layers, name: picks[number]},
                {**shared.dependencies, name: {self._name("dimwise")}},
            )
            meta = np.empty((0,) * output.ndim, output.dtype)
            arrays.append(da.Array(graph, name, tuple(grids[number]), meta=meta))  # type: ignore[no-untyped-call]
        return arrays

    def _add_group(self, group: int, grids: Mapping[int, Grid]) -> dict[int, dict[Any, Any]]:
        """Adds a task for each chunk of a group. Gives those that pick out each output's part."""
        chunks, outputs = self.split.groups[group], self.split.function.outputs
        axes = {number: outputs[number].dims for number, _ in chunks.outputs}
        first, dims = next(iter(axes)), [dim for dim, _ in chunks.cuts]
        edges = [_edges(grids[first][axes[first].index(dim)]) for dim in dims]
        picks: dict[int, dict[Any, Any]] = {number: {} for number in axes}
        for index in np.ndindex(*(len(along) - 1 for along in edges)):
            chunk = tuple(
                (along[at], along[at + 1]) for along, at in zip(edges, index, strict=True)
            )
            parts = [self._read(at, tuple(bounds)) for at, bounds in chunks.regions(chunk)]
            key = (self._name("dimwise"), group, *index)
            task = Task(key, Split.compute, self._function, group, chunk, self._seed, *parts)
            results, places = self._add(task), dict[str | None, int](zip(dims, index, strict=True))
            for at, (number, own) in enumerate(axes.items()):
                pick = (self._name(f"result{number}"), *(places.get(dim, 0) for dim in own))
                picks[number][pick] = Task(pick, operator.getitem, results, at)
        return picks

    def _name(self, what: str) -> str:
        return f"{what}-{self._token}"

    def _read(self, number: int, bounds: Bounds) -> TaskRef:
        """The task that gives this part of an input."""
        if (number, bounds) not in self._reads:
            self._reads[number, bounds] = self._new_read(number, bounds)
        return self._reads[number, bounds]

    def _new_read(self, number: int, bounds: Bounds) -> TaskRef:
        array, shape = self._arrays[number], [stop - start for start, stop in bounds]
        key = (self._name("read"), number, *itertools.chain(*bounds))
        if not isinstance(array, da.Array):
            return self._add(DataNode(key, array[*(slice(*ends) for ends in bounds), ...]))
        if 0 in shape:
            return self._add(DataNode(key, np.empty(shape, array.dtype)))
        pieces = list(map(_pieces, self._edges[number], bounds))
        if any(len(along) > 1 for along in pieces):
            boxes = [zip(*piece, strict=True) for piece in itertools.product(*pieces)]
            parts = [self._read(number, ends) for _, ends in boxes]
            return self._add(Task(key, _join, tuple(map(len, pieces)), *parts))
        index = [at for [(at, _)] in pieces]
        block = TaskRef((array.name, *index))
        if all(n == own[at] for n, own, at in zip(shape, array.chunks, index, strict=True)):
            return block
        # A task of its own runs where the block is, so only the part travels.
        places = zip(bounds, self._edges[number], index, strict=True)
        within = tuple(slice(start - own[at], stop - own[at]) for (start, stop), own, at in places)
        return self._add(Task(key, _cut, block, within))

    def _add(self, task: Any) -> TaskRef:
        self._graph[task.key] = task
        return TaskRef(task.key)


def _edges(lengths: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(lengths)]


def _pieces(edges: list[int], bounds: tuple[int, int]) -> list[tuple[int, tuple[int, int]]]:
    """The blocks along an axis that hold some of `bounds`, each with the part that it holds."""
    start, stop = bounds
    blocks = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
    parts = ((at, (max(start, edges[at]), min(stop, edges[at + 1]))) for at in blocks)
    return [(at, (first, end)) for at, (first, end) in parts if first < end]


def _cut(block: Any, within: tuple[slice, ...]) -> Any:
    return block[within].copy()  # A view would keep the whole block in memory.


def _join(counts: tuple[int, ...], *parts: object) -> NDArray[Any]:
    grid = np.fromiter(map(as_array, parts), object).reshape(counts)
    return np.block(grid.tolist())
