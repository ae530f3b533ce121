"""`pm.sample_prior_predictive` and `pm.sample_posterior_predictive` on dimwise."""

import logging
import secrets
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pymc as pm
import xarray as xr
from pymc.backends.arviz import (
    DataTreeConverter,
    dict_to_dataset_drop_incompatible_coords,
    find_constants,
)
from pymc.sampling.forward import observed_dependent_deterministics
from pymc.util import _get_seeds_per_chain
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from dimwise.pymc._outline import Outline
from dimwise.pymc._result import coords_of
from dimwise.pymc._sample import _count
from dimwise.pymc._select import Layout, Select, axis_names
from dimwise.pymc._trace import Trace, as_trace
from dimwise.pymc._translation import without_compilers
from dimwise.pymc._vectorize import Vectorized
from dimwise.pymc._volatile import stored_variables

# Whatever a user has set up for the messages of PyMC's functions holds for ours.
_log = logging.getLogger("pymc.sampling.forward")

type Names = str | Iterable[str] | None


def sample_prior_predictive(
    draws: int = 500,
    model: pm.Model | None = None,
    var_names: Names = None,
    random_seed: Any = None,
    return_inferencedata: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    *,
    select: Select | None = None,
    chunks: Mapping[str, Any] | None = None,
) -> Any:
    """Draws from the prior, as `pm.sample_prior_predictive` does, but all draws at once.

    `select` and `chunks` are those of `sample_posterior_predictive`.
    """
    model = pm.modelcontext(model)
    trace = Trace({"chain": 1, "draw": _count("draws", draws, 1)})
    _warn_of_potentials(model, "prior")
    chosen = _variables(model, "var_names", var_names)
    variables = model.basic_RVs + model.deterministics if chosen is None else chosen
    _log_draws(model, variables, ())
    with without_compilers():
        batch = Vectorized(model, {x.name: x for x in variables}, trace, {})
        whole = _layout(model, batch, idata_kwargs)
        layout = batch.select(whole, select)
        groups = _data_groups(model, whole, predictions=False) if return_inferencedata else {}
        values = batch.compute(layout, _seed(random_seed), chunks)
    if not return_inferencedata:
        return {name: value[0] for name, value in values.items()}
    observed = {rv.name for rv in model.observed_RVs}
    drawn = {
        group: dict_to_dataset_drop_incompatible_coords(
            {name: x for name, x in values.items() if (name in observed) == is_observed},
            dims=layout.dims,
            coords=layout.coords,
            sample_dims=list(trace.sizes),
            inference_library=pm,
        )
        for group, is_observed in [("prior", False), ("prior_predictive", True)]
    }
    return xr.DataTree.from_dict(drawn | groups)


def sample_posterior_predictive(
    trace: Any,
    model: pm.Model | None = None,
    *,
    var_names: Names = None,
    sample_vars: Names = None,
    freeze_vars: Names = None,
    sample_dims: Sequence[str] | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    progressbar_theme: Any = None,
    return_inferencedata: bool = True,
    extend_inferencedata: bool = False,
    predictions: bool = False,
    idata_kwargs: Mapping[str, Any] | None = None,
    select: Select | None = None,
    chunks: Mapping[str, Any] | None = None,
) -> Any:
    """Draws for each sample of `trace`, as `pm.sample_posterior_predictive` does, all at once.

    `select={"y": {"home": [3, 17]}}` takes labels or positions along a variable's dims, and only
    that part is computed. `select={"home": [3, 17]}` does so for every variable with that dim.

    With `chunks={"draw": 1000}`, the results are Dask arrays, and nothing is drawn until they are
    computed. They have the same numbers for any chunks.
    """
    model = pm.modelcontext(model)
    idata = trace if isinstance(trace, xr.DataTree) else None
    if idata is not None:
        trace = (idata["posterior"] if "posterior" in idata.children else idata).to_dataset()
    samples = as_trace(trace, ["chain", "draw"] if sample_dims is None else sample_dims)
    _warn_of_potentials(model, "posterior")

    in_trace = {x for x in model.free_RVs + model.deterministics if x.name in samples.names}
    resampled = _variables(model, "sample_vars", sample_vars)
    frozen = set(_variables(model, "freeze_vars", freeze_vars) or ())
    _check_choices(model, set(resampled or ()), frozen, in_trace)
    variables = _variables(model, "var_names", var_names)
    if variables is None:
        variables = _observables(model, idata) if resampled is None else resampled
    if not variables:
        unchanged = trace if idata is None else idata
        return (
            {} if not return_inferencedata else unchanged if extend_inferencedata else xr.DataTree()
        )

    stored, warn_of_frozen = stored_variables(
        model, variables, in_trace, set(resampled or ()), frozen, idata, trace
    )
    warn_of_frozen()
    _log_draws(model, variables, stored)

    with without_compilers():
        graphs = {x.name: x for x in sorted(variables, key=stored.__contains__)}
        batch = Vectorized(model, graphs, samples, stored)
        whole = _layout(model, batch, idata_kwargs)
        if return_inferencedata:
            for name, x in graphs.items():
                whole.check(name, batch.shape(name), " in the trace" if x in stored else "")
            groups = _data_groups(model, whole, predictions)
        layout = batch.select(whole, select)
        values = batch.compute(layout, _seed(random_seed), chunks, progressbar, progressbar_theme)
    if not return_inferencedata:
        return values
    drawn = layout.dataset(values, samples)
    groups = {"predictions" if predictions else "posterior_predictive": drawn, **groups}
    if not extend_inferencedata or idata is None:
        return xr.DataTree.from_dict(groups)
    if replaced := (groups.keys() & idata.children) - {"observed_data", "constant_data"}:
        warnings.warn(
            f"groups {replaced} already exist in the DataTree and will be overwritten", stacklevel=2
        )
    idata.update(xr.DataTree.from_dict(groups))
    return idata


def _variables(model: pm.Model, argument: str, names: Names) -> list[Variable] | None:
    if names is None:
        return None
    listed = list(dict.fromkeys([names] if isinstance(names, str) else names))
    if unknown := [name for name in listed if name not in model]:
        raise KeyError(f"{argument} holds {unknown}, which the model does not have")
    return [model[name] for name in listed]


def _check_choices(
    model: pm.Model, resampled: set[Variable], frozen: set[Variable], in_trace: set[Variable]
) -> None:
    drawable = {*model.basic_RVs, *model.deterministics}
    for variables, problem in [
        (resampled - drawable, "sample_vars holds {}, which are not random or deterministic"),
        (frozen - in_trace, "freeze_vars holds {}, which are not present in the trace"),
        (frozen & resampled, "{} are in both sample_vars and freeze_vars"),
    ]:
        if variables:
            raise ValueError(problem.format(sorted(x.name for x in variables)))


def _observables(model: pm.Model, idata: xr.DataTree | None) -> list[Variable]:
    """What is observed in the model or was for the trace, and the deterministics of that."""
    earlier = idata.children.get("observed_data", ()) if idata is not None else ()
    extra = [model[name] for name in earlier if name in model]
    derived = observed_dependent_deterministics(model, extra)
    return list(dict.fromkeys(model.observed_RVs + extra + derived))


def _warn_of_potentials(model: pm.Model, kind: str) -> None:
    if model.potentials:
        warnings.warn(
            f"The effect of Potentials on other parameters is ignored during {kind} predictive "
            "sampling, so the draws may be biased",
            stacklevel=3,
        )


def _log_draws(model: pm.Model, variables: list[Variable], stored: Collection[Variable]) -> None:
    drawn = set(ancestors(variables, blockers=stored)).intersection(model.basic_RVs) - set(stored)
    _log.info(f"Sampling: [{', '.join(sorted(rv.name for rv in drawn))}]")


def _seed(random_seed: Any) -> int:
    if random_seed is None:
        return secrets.randbits(64)
    return int(_get_seeds_per_chain(random_seed, 1)[0])


def _layout(model: pm.Model, batch: Vectorized, options: Mapping[str, Any] | None) -> Layout:
    """The model's dims and coords, with those that are inferred and those of `idata_kwargs`."""
    options = options or {}
    if refused := sorted(set(options) - {"coords", "dims"}):
        raise TypeError(f"idata_kwargs may hold 'coords' and 'dims', but not {refused}")
    coords = coords_of(model) | dict(options.get("coords") or {})
    declared = {**model.named_vars_to_dims, **(options.get("dims") or {})}
    bare = {x.name for x in model.deterministics if x.type.ndim} - declared.keys()
    if model.named_vars_to_dims and bare & batch.outputs.keys():
        outline = Outline(model)
        for name, inferred in outline.inferred_dims().items():
            # One that is kept from the trace may have the shape of other data.
            if (
                name in bare & batch.outputs.keys()
                and batch.shape(name) == outline.values[model[name]].shape
            ):
                declared[name] = inferred
    dims = {name: list(own) for name, own in declared.items()}
    for name in batch.outputs:
        dims[name] = axis_names(name, declared.get(name, ()), len(batch.shape(name)))
    return Layout(dims, coords)


def _data_groups(model: pm.Model, layout: Layout, predictions: bool) -> dict[str, xr.Dataset]:
    """The groups for the model's data, which `select` leaves whole."""
    converter = DataTreeConverter(prior={}, model=model, coords=layout.coords, dims=layout.dims)
    for name, value in find_constants(model).items():
        layout.check(name, value.shape)
    groups = {}
    if not predictions:
        for name, value in converter.observations.items():
            layout.check(name, value.shape, ", as it was observed,")
        groups["observed_data"] = converter.observed_data_to_xarray()
    if (constants := converter.constant_data_to_xarray()) is not None:
        groups["predictions_constant_data" if predictions else "constant_data"] = constants
    return groups
