"""A model's log-density, as a function of one vector."""

import functools
import math
import operator

import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.tensor.random.type import RandomType

import dimwise as dw
from dimwise._core import Function, Tensor
from dimwise.pymc._outline import NamingShapeErrors
from dimwise.pymc._translation import Shapes, Translation, without_compilers


class Density(Translation):
    """The graph of a model's log-density, with its data as constants.

    `vector` is the input. It holds `model.value_vars`, each raveled, one after another.
    """

    def __init__(self, model: pm.Model) -> None:
        super().__init__(model)
        self.shapes = value_shapes(model)
        self.vector = dw.tensor("vector", (sum(map(math.prod, self.shapes.values())),))
        translate = self.translator(self.unravel(self.vector))
        factors = model.basic_RVs + model.potentials
        self.terms = {
            factor.name: dw.sum(translate(term).astype("float64"))
            for factor, term in zip(factors, model.logp(factors, sum=False), strict=True)
        }
        """What each variable and each potential adds to `logp`."""
        self.logp: Tensor = functools.reduce(operator.add, self.terms.values() or [dw.zeros(())])
        self.is_random = any(isinstance(x.type, RandomType) for x in translate.values)
        """Whether `logp` draws, as it does for a `Simulator` or a `Minibatch`."""

    def unravel(self, vector: Tensor) -> dict[Variable, Tensor]:
        """The part of `vector` that is each value variable."""
        parts, start = {}, 0
        for value, shape in self.shapes.items():
            stop = start + math.prod(shape)
            part = vector[start:stop].reshape(shape) if shape else vector[start]
            parts[value], start = part.astype(value.type.dtype), stop
        return parts

    def with_gradient(self) -> Function:
        """Compiles `vector -> (logp, gradient)`."""
        return dw.function([self.vector], (self.logp, dw.grad(self.logp, self.vector)))


def value_shapes(model: pm.Model) -> dict[Variable, tuple[int, ...]]:
    """The shape of each value variable, with the data that the model has now."""
    shape_of, shapes = Shapes(model), {}
    for rv in model.free_RVs:
        value, transform = model.rvs_to_values[rv], model.rvs_to_transforms[rv]
        shapes[value] = value.type.shape
        if None in value.type.shape:
            draw = rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            shapes[value] = shape_of(draw)
    return shapes


def logp_and_grad(model: pm.Model | None = None) -> Function:
    """Compiles `f(vector) -> (logp, gradient)`, with the data that the model has now.

    The vector holds `model.value_vars`, each raveled, one after another. They are the transformed
    variables, and the log-density includes the Jacobians.
    """
    model = pm.modelcontext(model)
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise TypeError(f"the model has no gradient, since {discrete} are discrete")
    with without_compilers(), NamingShapeErrors(model):
        return Density(model).with_gradient()
