"""`pm.compute_log_likelihood` on dimwise."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm
import xarray as xr
from pymc.logprob.basic import transformed_conditional_logp

from dimwise.pymc._outline import NamingShapeErrors
from dimwise.pymc._result import coords_of
from dimwise.pymc._select import Layout, Select, axis_names
from dimwise.pymc._trace import as_trace
from dimwise.pymc._translation import without_compilers
from dimwise.pymc._vectorize import Vectorized


def compute_log_likelihood(
    idata: xr.DataTree,
    *,
    var_names: str | Sequence[str] | None = None,
    extend_inferencedata: bool = True,
    model: pm.Model | None = None,
    sample_dims: Sequence[str] = ("chain", "draw"),
    progressbar: bool = True,
    select: Select | None = None,
    chunks: Mapping[str, Any] | None = None,
) -> Any:
    """The log-density of each observation at each sample, as `pm.compute_log_likelihood` gives it.

    `select` and `chunks` are those of `sample_posterior_predictive`.
    """
    model, posterior = pm.modelcontext(model), idata["posterior"]
    is_tree = isinstance(posterior, xr.DataTree)
    trace = as_trace(posterior.to_dataset() if is_tree else posterior, sample_dims)
    observed = [rv.name for rv in model.observed_RVs]
    names = (
        observed if var_names is None else [var_names] if isinstance(var_names, str) else var_names
    )
    if others := [name for name in names if name not in observed]:
        raise ValueError(f"var_names must refer to observed_RVs in the model, and {others} do not")

    # The trace holds the variables themselves, and not their transformed values.
    free = {rv: rv.type(rv.name) for rv in model.free_RVs}
    with without_compilers():
        with NamingShapeErrors(model):
            terms = transformed_conditional_logp(
                [model[name] for name in names],
                rvs_to_values={**model.rvs_to_values, **free},
                rvs_to_transforms={},
            )
        stored = {value: rv.name for rv, value in free.items()}
        batch = Vectorized(model, dict(zip(names, terms, strict=True)), trace, stored)
        coords = coords_of(model)
        dims = {name: _dims(model, name, batch.shape(name), coords) for name in names}
        layout = batch.select(Layout(dims, coords), select)
        values = batch.compute(layout, chunks=chunks, progressbar=progressbar)
    result = layout.dataset(values, trace)
    if not extend_inferencedata:
        return result
    idata["log_likelihood"] = result
    return idata


def _dims(
    model: pm.Model, name: str, shape: Sequence[object], coords: Mapping[str, Any]
) -> list[str]:
    """A variable's dims, up to the first that its log-density does not have."""
    pairs = zip(model.named_vars_to_dims.get(name, ()), shape, strict=False)
    kept = itertools.takewhile(lambda x: x[0] not in coords or len(coords[x[0]]) == x[1], pairs)
    return axis_names(name, [dim for dim, _ in kept], len(shape))
