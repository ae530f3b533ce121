"""Files, pickles and copies."""

import os
from typing import Any

from dimwise import _core
from dimwise._core import Dim, Function, Shared, Size, Streams, Tensor, TensorType


def save(self: Function, path: str | os.PathLike[str]) -> None:
    """Writes this function to a file, whole or not at all, for `dw.load` or for Rust.

    The file holds the graph and its constants. A function with a callback cannot be saved.
    """
    _core.save(self, path)


def load(path: str | os.PathLike[str]) -> Function:
    """Reads a function that `Function.save` wrote, checks it, and compiles it for this machine.

    No code runs from the file. One that is damaged, or too new, raises `ValueError`.
    """
    return _core.load(path)


# A pickler writes this once, so all that one unpickler reads gets the same new table of nodes.
_SHARED = Shared()


def _reduce(self: object) -> tuple[Any, ...]:
    if isinstance(self, Shared):
        return Shared, ()
    if isinstance(self, Function):
        return _core.unpickle_function, _core.pickle(self)
    return _core.unpickle, (*_core.pickle(self), _SHARED)


def _itself[T](self: T, memo: object = None) -> T:
    return self


def _attach(name: str, method: object, *classes: type) -> None:
    for owner in classes:
        setattr(owner, name, method)


_IMMUTABLE = [Dim, Function, Size, Tensor, TensorType]
_attach("save", save, Function)
_attach("__reduce__", _reduce, *_IMMUTABLE, Shared, Streams)
_attach("__copy__", _itself, *_IMMUTABLE)
_attach("__deepcopy__", _itself, *_IMMUTABLE)
