"""Translating the graphs of one model."""

from collections.abc import Iterable, Mapping

import pymc as pm
from pytensor.graph.basic import Variable

import dimwise as dw
from dimwise._core import Size, Tensor
from dimwise.pytensor import Translator
from dimwise.pytensor._values import length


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


def as_lengths(sizes: Iterable[int | Size | Tensor]) -> tuple[int, ...]:
    """Lengths that need no input as integers. One that depends on draws is that of some draws."""
    lengths = (length(size) if isinstance(size, Tensor) else size for size in sizes)
    return tuple(n if isinstance(n, int) else int(dw.asarray(n).eval(seed=0)) for n in lengths)
