"""From the sampler's vectors to the tree that `pm.sample` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.backends.arviz import dict_to_dataset, find_constants, find_observations
from pytensor.graph.basic import Variable

import dimwise as dw
from dimwise._core import Function, Tensor
from dimwise.pymc._density import Density
from dimwise.pymc._translation import as_lengths

type Arrays = Mapping[str, NDArray[Any]]


def recorded_variables(model: pm.Model, names: Sequence[str] | None) -> list[Variable]:
    """The variables of the posterior, in PyMC's order."""
    if names is None:
        free = sorted(model.free_RVs, key=lambda rv: model.rvs_to_transforms[rv] is not None)
        return [*free, *model.deterministics]
    wanted = {names} if isinstance(names, str) else set(names)
    variables = [variable for variable in model.unobserved_RVs if variable.name in wanted]
    if unknown := sorted(wanted - {variable.name for variable in variables}, key=str):
        raise ValueError(
            f"var_names holds {unknown}, which are not free variables or deterministics"
        )
    return variables


def recorder(density: Density, variables: Sequence[Variable], start: NDArray[Any]) -> Function:
    """Compiles a function from a table of vectors to a dict of the variables' values at each.

    A length that is known only from values, as after a user's own op, must be that at `start`.
    """
    graphs = density.model.replace_rvs_by_values(variables)
    at_start = density.translator(density.unravel(dw.asarray(start)))

    def at_one_draw(_: None, vector: Tensor) -> tuple[None, dict[str, Tensor]]:
        translate, values = density.translator(density.unravel(vector)), {}
        for variable, graph in zip(variables, graphs, strict=True):
            value = translate(graph)
            if not isinstance(value.size, int):
                value = dw.specify_shape(value, as_lengths(at_start(graph).shape))
            values[variable.name] = value
        return None, values

    # Unlike `vmap`, a loop needs no room for the intermediate values of every draw at once.
    vectors = dw.tensor("vectors", (dw.size("draws"), *density.vector.shape))
    return dw.function([vectors], dw.scan(at_one_draw, None, vectors)[1] if variables else {})


def coords_of(model: pm.Model) -> dict[str, Any]:
    """The model's coords as xarray takes them. PyMC keeps a `MultiIndex` as its tuples."""

    def index(dim: str, values: Sequence[Any]) -> Any:
        if values and all(isinstance(value, tuple) for value in values):
            levels = [f"{dim}_level_{at}" for at in range(max(map(len, values)))]
            return pd.MultiIndex.from_tuples(values, names=levels)
        return np.array(values)

    return {dim: index(dim, values) for dim, values in model.coords.items() if values is not None}


def result_tree(
    model: pm.Model,
    posterior: Arrays,
    stats: Arrays,
    inferred_dims: Mapping[str, Sequence[str | None]],
    attrs: Mapping[str, Any],
) -> xr.DataTree:
    """The groups of `pm.sample`. The first two axes of each array are the chain and the draw."""
    coords = coords_of(model)
    declared = {**model.named_vars_to_dims, **inferred_dims}
    dims = {name: list(own) for name, own in declared.items()}

    def group(arrays: Arrays, **options: Any) -> Any:
        return dict_to_dataset(
            arrays, inference_library=pm, coords=coords, check_conventions=False, **options
        )

    groups = {
        "posterior": group(posterior, dims=dims, attrs=attrs),
        "sample_stats": group(stats, attrs=attrs),
        "observed_data": group(find_observations(model), dims=dims, sample_dims=[]),
    }
    if constants := find_constants(model):
        groups["constant_data"] = group(constants, dims=dims, sample_dims=[])
    return xr.DataTree.from_dict(groups)
