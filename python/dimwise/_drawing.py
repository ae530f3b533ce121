"""Pictures of graphs."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from dimwise._core import Function, Tensor, to_dot, write_file
from dimwise._extras import needs_extra


@dataclass(frozen=True)
class Picture:
    """A picture of a graph, which a notebook shows. Make one with `dw.draw`."""

    dot: str = field(repr=False)
    """The picture in Graphviz's DOT language."""

    def render(self, format: str = "svg") -> bytes:
        """The picture as a file of this format. All but `"dot"` and `"gv"` need Graphviz."""
        if format in ("dot", "gv"):
            return self.dot.encode()
        with needs_extra("draw"):
            import graphviz  # type: ignore[import-untyped]
        try:
            return bytes(graphviz.pipe("dot", format, self.dot.encode()))
        except graphviz.ExecutableNotFound as error:
            raise RuntimeError(
                "this needs Graphviz's dot program on the PATH; install the graphviz package of "
                "apt, Homebrew or conda, or save the picture as a .dot file"
            ) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file, whole or not at all, in the format that its suffix names."""
        suffix = PurePath(path).suffix
        if not suffix:
            raise ValueError(f"{os.fspath(path)!r} needs a suffix, such as .svg, .png or .dot")
        write_file(path, self.render(suffix[1:].lower()))

    def _repr_svg_(self) -> str:
        return self.render().decode()


def draw(
    value: Tensor | Sequence[Tensor] | Mapping[Any, Tensor] | Function,
    /,
    path: str | os.PathLike[str] | None = None,
    *,
    max_nodes: int | None = None,
) -> Picture:
    """A picture of a graph with its types, which is also saved at `path` if that is given.

    Tensors are drawn as they were built. A function is drawn as it runs: rewritten, with a frame
    around each fused loop. Of a graph with more than `max_nodes` nodes, by default 300, the picture
    shows those nearest to the outputs.
    """
    if max_nodes is not None and operator.index(max_nodes) < 1:
        raise ValueError(f"max_nodes must be at least 1, not {max_nodes}")
    titles = []
    if isinstance(value, Mapping):
        titles, value = list(map(str, value)), list(value.values())
    elif isinstance(value, Tensor):
        value = [value]
    elif not isinstance(value, Function | list | tuple):
        raise TypeError(f"expected a function or some tensors, not {type(value).__name__}")
    picture = Picture(to_dot(value, titles, max_nodes))
    if path is not None:
        picture.save(path)
    return picture
