"""A model's graph with its dims as names of axes: what they infer, and where they do not fit."""

import itertools
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pymc as pm
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

import dimwise as dw
from dimwise._core import ShapeError, Tensor, whole_dims
from dimwise.pymc._dims import dims_of, model_dims
from dimwise.pymc._translation import Shapes, without_compilers
from dimwise.pytensor import Translator

_NOT_OF_SHAPES = (NotImplementedError, TypeError, ValueError)


@dataclass(frozen=True)
class Mismatch:
    """A place where two different dims are paired by position."""

    variable: str
    """The first named variable that is computed from that place."""
    dims: tuple[str, str]
    """The two dims."""
    cause: str
    """The name of the op, or `"its distribution"`, or `"its declaration"`."""

    def __str__(self) -> str:
        first, second = self.dims
        return f"in {self.variable!r}, {self.cause} pairs dim {first!r} with dim {second!r}"


class Outline(Translator):
    """Follows the dims through every named variable. The graph is built only for its types.

    An axis keeps its name for as long as it is the whole dim, since PyMC lets a part of one dim
    stand for another: `x[1:]` for steps, or `a[county]` for homes.
    """

    def __init__(self, model: pm.Model) -> None:
        super().__init__(check_parameters="drop", after=self._with_sure_names)
        self.model, self.dims = model, model_dims(model, labelled=False)
        self.mismatches: dict[tuple[str, frozenset[str]], Mismatch] = {}
        self.errors: dict[str, Exception] = {}
        """What is wrong with each variable's shapes, causes ahead of their effects."""
        self.misdeclared: dict[str, list[str]] = {}
        """The dims that a variable declares for axes of other lengths."""
        self._shape_of, self._random = Shapes(model), set(model.basic_RVs)
        self._computed = {*model.basic_RVs, *model.deterministics}
        self._name, self._cause = "", ""
        # What matters of these is said when the model is compiled.
        with warnings.catch_warnings(action="ignore"):
            for self._name, variable in model.named_vars.items():
                try:
                    self._visit(variable)
                except (ShapeError, IndexError) as error:
                    # The advice and the line that follow the cause are not about the model.
                    cause = re.split("[;\n]", str(error))[0]
                    self._blame(type(error), f"in {self._name!r}, {cause}")
                except _NOT_OF_SHAPES:
                    pass  # It will be raised again by whatever needs this variable.

    def inferred_dims(self) -> dict[str, list[str | None]]:
        """The dims of each `Deterministic` that declares none. xarray lets no name repeat."""
        found = {
            variable.name: self.values[variable].dims
            for variable in self.model.deterministics
            if variable.name not in self.model.named_vars_to_dims and variable in self.values
        }
        return {
            name: [None if dim in dims[:at] else dim for at, dim in enumerate(dims)]
            for name, dims in found.items()
        }

    def apply(self, node: Apply, inputs: Sequence[Any]) -> list[Any]:
        """As `Translator.apply`, but names that do not pair are noted and dropped."""
        if hasattr(node.outputs[0].type, "dims"):  # An xtensor op pairs by name on its own.
            return self._apply_keeping(node, inputs, ())
        if isinstance(node.op, AdvancedSubtensor):
            # Constant indices are checked, but 0, 1, 2, ... must not pass for the whole dim.
            self._apply_keeping(node, inputs, ())
            inputs = [inputs[0], *(dw.stop_gradient(x) if x.ndim else x for x in inputs[1:])]
        try:
            return super().apply(node, inputs)
        except ShapeError:
            tensors = [x for x in inputs if isinstance(x, Tensor)]
            names = list(dict.fromkeys(dim for x in tensors for dim in x.dims if dim))
            if not names or not self._fits(node, inputs, ()):
                raise
        kept = {name for name in names if self._fits(node, inputs, [name])}
        for pair in list(itertools.combinations(filter(kept.__contains__, names), 2)):
            if not self._fits(node, inputs, pair):
                self._note(pair, self._cause or str(node.op))
                kept -= set(pair)
        return self._apply_keeping(node, inputs, kept if self._fits(node, inputs, kept) else ())

    def _apply_keeping(
        self, node: Apply, inputs: Sequence[Any], names: Collection[str]
    ) -> list[Any]:
        def stripped(x: Tensor) -> Tensor:
            return self._named(x, [dim if dim in names else None for dim in x.dims])

        return super().apply(node, [stripped(x) if isinstance(x, Tensor) else x for x in inputs])

    def _fits(self, node: Apply, inputs: Sequence[Any], names: Collection[str]) -> bool:
        try:
            self._apply_keeping(node, inputs, names)
        except ShapeError:
            return False
        return True

    def _with_sure_names(self, variable: Variable, x: Tensor) -> Tensor:
        return self._named(x, getattr(variable.type, "dims", None) or whole_dims(x))

    def _named(self, x: Tensor, names: Sequence[str | None]) -> Tensor:
        """`x` with these names, where they are those of dims with the lengths of its axes."""
        dims = [self.dims.get(name or "") for name in names]
        dims = [
            dim if dim and dim.length == n else None for dim, n in zip(dims, x.shape, strict=True)
        ]
        pairs = enumerate(zip(dims, x.dims, strict=True))
        changes = {at: dim for at, (dim, own) in pairs if (dim and dim.name) != own}
        return x.rename(changes) if changes else x

    def _visit(self, variable: Variable) -> None:
        self._cause = ""
        if variable not in self._random or hasattr(variable.type, "dims"):
            if isinstance(x := self(variable), Tensor):
                self.values[variable] = self._declared(x)
            if variable in self.model.observed_RVs:
                self._declared(self._value_of(variable))
            return
        node = variable.owner
        parameters = [self(x) for x in node.inputs]
        self.values[variable] = value = self._declared(self._value_of(variable))
        if all(map(_fits_anything, node.inputs, parameters)):
            return
        self._cause = "its distribution"
        if (density := self._density_of(variable)) is not None:
            batch = self(density).dims
        else:
            batch = self.apply(node, parameters)[variable.index].dims
        if len(batch) <= value.ndim:
            names = [own or dim for own, dim in itertools.zip_longest(value.dims, batch)]
            self.values[variable] = self._named(value, names)

    def _density_of(self, rv: Variable) -> Variable | None:
        """The log-density of `rv`, which pairs it with its parameters, if it stands on its own."""
        inputs = rv.owner.inputs
        # PyMC would take the parents for a part of the distribution, and copy them.
        parents = [x for x in ancestors(inputs, self._computed) if x in self._computed]
        roots = {x: x.type() for x in [*parents, rv]}
        self.values.update({root: self(x) for x, root in roots.items()})
        try:
            density = _logprob(rv.owner.op, [roots.pop(rv)], *graph_replace(inputs, roots))
        except _NOT_OF_SHAPES:
            return None
        return density if isinstance(density, Variable) else None

    def _value_of(self, rv: Variable) -> Tensor:
        """The data of a random variable, or else a stand-in with the shape of a draw."""
        if rv in self.model.observed_RVs:
            return self(self.model.rvs_to_values[rv])
        try:
            shape: Any = self._shape_of(rv)
        except ShapeError:
            # Pairing its declared dims with the parameters will say more.
            if None in (shape := dims_of(self.model, self._name, self.dims)):
                raise
        return dw.tensor("value", shape, rv.type.dtype)

    def _declared(self, x: Tensor) -> Tensor:
        """`x` with the dims that the variable at hand declares."""
        names = list(x.dims)
        for at, dim in enumerate(dims_of(self.model, self._name, self.dims)):
            if dim is None:
                continue
            own, length = names[at], x.shape[at]
            if isinstance(length, int) and length != dim.length:
                self.misdeclared.setdefault(self._name, []).append(dim.name)
                found = f"{self._name!r} has length {length} along dim {dim.name!r}"
                self._blame(ShapeError, f"{found}, but the dim has length {dim.length}")
            elif own not in (None, dim.name):
                self._note((str(own), dim.name), "its declaration")
            names[at] = dim.name
        return self._named(x, names)

    def _note(self, dims: tuple[str, str], cause: str) -> None:
        self.mismatches.setdefault((self._name, frozenset(dims)), Mismatch(self._name, dims, cause))

    def _blame(self, kind: type[Exception], message: str) -> None:
        self.errors.setdefault(self._name, kind(message))


def _fits_anything(variable: Variable, x: object) -> bool:
    """Whether a parameter is one number. Data that happens to have one row does not broadcast."""
    if not isinstance(x, Tensor):
        return True
    return x.size == 1 and not any(x.dims) and None not in getattr(variable.type, "shape", ())


@dataclass
class NamingShapeErrors:
    """A context that turns an error about shapes into one that names the variable and its dims.

    It is no generator, since a frame of `contextlib` would pass for the user's line.
    """

    model: pm.Model
    misfits: Callable[[], Iterable[str]] = tuple
    """Lists causes outside the model, which are blamed first."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, ShapeError | IndexError):
            return
        for misfit in self.misfits():
            raise ShapeError(misfit) from None
        for named in Outline(self.model).errors.values():
            raise named from None


def check(model: pm.Model | None = None) -> list[Mismatch]:
    """Lists the places where two different dims of the model are paired by position.

    PyMC allows that wherever the lengths agree, and so does `sample`, though it is mostly a
    mistake. Lengths that do not agree raise a `ShapeError`.
    """
    with without_compilers():
        outline = Outline(pm.modelcontext(model))
    for error in outline.errors.values():
        raise error
    return list(outline.mismatches.values())
