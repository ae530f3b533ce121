"""Calls a function on a block of samples at a time, which bounds the memory on the way."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dimwise._core import Function, Tensor, split

# The largest value on the way to a block has about this many elements.
BLOCK = 2**20


def in_blocks(
    function: Function,
    arrays: Sequence[NDArray[Any]],
    sizes: Mapping[str, int],
    seed: int,
    progress: Any,
) -> list[NDArray[Any]]:
    """The results of a call, each of which starts with the dims `sizes`. `progress` is PyMC's."""
    longest = _block_lengths(sizes, largest(function.outputs))
    groups = (
        split(function, [x.shape for x in arrays], [], list(longest.items())) if longest else []
    )
    if not groups or groups[0].repeated_work():
        return list(function(*arrays, seed=seed))
    [chunks], first = groups, len(sizes)
    cuts = {dim: _ranges(length, longest[dim]) for dim, length in chunks.cuts}
    results: list[NDArray[Any]] = []
    with progress:
        task = progress.add_task("Sampling ...", total=math.prod(sizes.values()))
        for block in itertools.product(*cuts.values()):
            regions = chunks.regions(block)
            parts = [arrays[at][*itertools.starmap(slice, bounds)] for at, bounds in regions]
            values = chunks.call(block, parts, seed)
            if not results:
                results = [np.empty((*sizes.values(), *x.shape[first:]), x.dtype) for x in values]
            places = dict(zip(cuts, itertools.starmap(slice, block), strict=True))
            for result, value in zip(results, values, strict=True):
                result[*(places.get(dim, slice(None)) for dim in sizes)] = value
            progress.advance(task, math.prod(values[0].shape[:first]))
    return results


def _block_lengths(sizes: Mapping[str, int], elements: int) -> dict[str, int]:
    """A block's length along each dim that it does not fill, if all samples take `elements`."""
    if elements <= BLOCK:
        return {}
    room, longest = math.prod(sizes.values()) * BLOCK // elements, {}
    for dim, length in reversed(list(sizes.items())):
        if max(1, room) < length:
            longest[dim] = max(1, room)
        room //= max(1, length)
    return longest


def _ranges(length: int, longest: int) -> list[tuple[int, int]]:
    return [(start, min(start + longest, length)) for start in range(0, length, longest)]


def largest(outputs: Sequence[Tensor]) -> int:
    """The most elements in any value that is computed for `outputs`."""
    pending, seen, most = list(outputs), set(outputs), 0
    while pending:
        node = pending.pop()
        operands = node.inputs
        is_view = not operands or (node.op == "select" and len(operands) == 1)
        if not is_view and isinstance(size := node.size, int):
            most = max(most, size)
        pending += set(operands) - seen
        seen.update(operands)
    return most
