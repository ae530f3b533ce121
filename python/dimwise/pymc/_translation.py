"""Translating the graphs of one model."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import pymc as pm
from pytensor import config
from pytensor.compile.mode import get_mode
from pytensor.graph.basic import Variable

import dimwise as dw
from dimwise._core import Size, Tensor
from dimwise.pytensor import FallbackWarning, Translator
from dimwise.pytensor._values import length

# PyTensor's flags are global, so threads that overlapped would restore each other's.
_FLAGS = threading.RLock()


@contextmanager
def without_compilers() -> Iterator[None]:
    """Has whatever PyMC compiles or evaluates on its own run on dimwise, never on C or Numba."""
    with _FLAGS, config.change_flags(mode=get_mode("DIMWISE"), cxx=""):
        yield


class Translation:
    """Makes translators that follow a model's settings. Between them, they warn once of an op."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.foreign_ops: set[str] = set()
        """The ops so far that run through their Python `perform`."""

    def translator(self, given: Mapping[Variable, Tensor] | None = None) -> Translator:
        """A translator that takes the model's data as constants."""
        translator = Translator(given, check_parameters=bool(self.model.check_bounds))
        translator.warned = self.foreign_ops
        return translator


class Shapes:
    """Gives the shape of a variable, with the data that the model has now. Nothing is drawn."""

    def __init__(self, model: pm.Model) -> None:
        self._translate = Translation(model).translator()

    def __call__(self, variable: Variable) -> tuple[int, ...]:
        if None not in variable.type.shape:
            return tuple(variable.type.shape)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            return as_lengths(self._translate(variable).shape)


def as_lengths(sizes: Iterable[int | Size | Tensor]) -> tuple[int, ...]:
    """Lengths that need no input as integers. One that depends on draws is that of some draws."""
    lengths = (length(size) if isinstance(size, Tensor) else size for size in sizes)
    return tuple(n if isinstance(n, int) else int(dw.asarray(n).eval(seed=0)) for n in lengths)
