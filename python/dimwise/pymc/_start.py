"""The points that chains start from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymc.exceptions import SamplingError
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pytensor.graph.basic import Variable

import dimwise as dw
from dimwise._core import Function, ShapeError
from dimwise.pymc._density import Density
from dimwise.pymc._translation import Shapes

type InitialValues = Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None
type Vector = NDArray[np.float64]

# As many as `pm.sample` makes.
_ATTEMPTS = 11


def starting_points(
    density: Density,
    with_gradient: Function | None,
    initvals: InitialValues,
    chains: int,
    rng: np.random.Generator,
) -> list[Vector]:
    """A vector for each chain, where the log-density is finite.

    For a sampler that uses `with_gradient`, they are jittered and the gradient is finite too.
    """
    is_jittered = with_gradient is not None
    if initvals is None or isinstance(initvals, Mapping):
        proposers = [_proposer(density, initvals, is_jittered)] * chains
    elif len(initvals) == chains:
        proposers = [_proposer(density, own, is_jittered) for own in initvals]
    else:
        raise ValueError(f"initvals holds {len(initvals)} dicts, but there are {chains} chains")
    evaluate = with_gradient or dw.function([density.vector], [density.logp])

    def search(propose: Function) -> Vector:
        for seed in rng.integers(2**63, size=_ATTEMPTS):
            point: Vector = propose(seed=seed)
            results = evaluate(point, seed=seed)
            if all(np.isfinite(values).all() for values in (point, *results)):
                return point
        faults = "; ".join(_faults(density, point, *results[1:]))
        raise SamplingError(
            f"cannot start sampling: at the initial point, {faults}. Look at the data and the "
            "parameters there, or pass other initvals"
        )

    return [search(propose) for propose in proposers]


def _proposer(density: Density, initvals: Mapping[Any, Any] | None, is_jittered: bool) -> Function:
    """Compiles PyMC's expression for an initial point. It takes only a seed."""
    model = density.model
    strategies = model.rvs_to_initial_values | convert_str_to_rv_dict(model, initvals or {})
    shape_of = Shapes(model)
    for rv, value in strategies.items():
        if value is None or isinstance(value, str):
            continue
        wanted, given = (
            shape_of(rv),
            shape_of(value) if isinstance(value, Variable) else np.shape(value),
        )
        if given != wanted:
            raise ShapeError(f"{rv.name!r} has shape {wanted}, but its initial value has {given}")
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=strategies,
        jitter_rvs=set(model.free_RVs) if is_jittered else None,
        return_transformed=True,
    )
    parts = map(density.translator(), expressions)
    return dw.function([], dw.concatenate([part.astype("float64").ravel() for part in parts]))


def _faults(density: Density, point: Vector, gradient: Vector | None = None) -> Iterator[str]:
    """Says which variables make `point` a bad start."""

    def not_finite(vector: Vector) -> list[str]:
        ends = np.cumsum([math.prod(shape) for shape in density.shapes.values()])
        parts = zip(density.model.free_RVs, np.split(vector, ends[:-1]), strict=True)
        return [rv.name for rv, part in parts if not np.isfinite(part).all()]

    terms = dw.function([density.vector], density.terms)(point)
    if outside := not_finite(point):
        # Those that follow may only depend on the first.
        yield f"the value of {outside[0]!r} is not inside its support"
    elif impossible := {name: term for name, term in terms.items() if not np.isfinite(term)}:
        yield from (f"the log-density of {name!r} is {term}" for name, term in impossible.items())
    elif gradient is not None and (steep := not_finite(gradient)):
        yield from (f"the gradient for {name!r} is not finite" for name in steep)
    else:
        yield "the log-density overflows"
