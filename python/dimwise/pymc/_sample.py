"""`pm.sample` on dimwise."""

import logging
import operator
import re
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.exceptions import SamplingError
from pymc.sampling.mcmc import assign_step_methods
from pymc.sampling.parallel import _cpu_count
from pymc.step_methods import STEP_METHODS
from pymc.util import get_random_generator

from dimwise._core import Function, sample_nuts, threads
from dimwise.pymc._convergence import warn_of_problems
from dimwise.pymc._density import Density
from dimwise.pymc._outline import NamingShapeErrors, Outline
from dimwise.pymc._progress import ProgressBars
from dimwise.pymc._result import coords_of, recorded_variables, recorder, result_tree
from dimwise.pymc._start import InitialValues, Vector, starting_points
from dimwise.pymc._translation import without_compilers
from dimwise.pytensor import FallbackWarning

# Whatever a user has set up for the messages of `pm.sample` holds for ours.
_log = logging.getLogger("pymc.sampling.mcmc")


@dataclass
class _Options:
    """The settings that `sample_nuts` reads."""

    draws: int
    tune: int
    cores: int
    target_accept: float = 0.8
    max_treedepth: int = 10


def sample(
    draws: int = 1000,
    *,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    target_accept: float | None = None,
    max_treedepth: int | None = None,
    initvals: InitialValues = None,
    var_names: Sequence[str] | None = None,
    random_seed: Any = None,
    progressbar: bool | str = True,
    model: pm.Model | None = None,
) -> xr.DataTree:
    """Draws from the posterior, as `pm.sample` does with these arguments and with its defaults.

    NUTS runs in Rust, with each chain on a thread. The draws depend on `random_seed`, and not on
    `cores`. Ctrl-C returns the draws so far. A model that NUTS cannot sample alone, such as one
    with discrete unknowns, goes to PyMC's own step methods, on our back end.
    """
    model = pm.modelcontext(model)
    if not model.free_RVs:
        raise SamplingError("cannot sample from a model that has no free variables")
    cores = None if cores is None else _count("cores", cores, 1)
    if chains is None:
        chains = max(2, cores or min(4, _cpu_count()))
    chains = _count("chains", chains, 1)
    given: dict[str, Any] = {"target_accept": target_accept, "max_treedepth": max_treedepth}
    if max_treedepth is not None:
        _count("max_treedepth", max_treedepth, 1)
    nuts = {name: value for name, value in given.items() if value is not None}
    tuning = 1000 if tune is None else _count("tune", tune, 0)
    options = _Options(_count("draws", draws, 0), tuning, cores or threads(), **nuts)
    variables = recorded_variables(model, var_names)
    rng = get_random_generator(random_seed)
    sampler_seed, recorder_seed = map(int, rng.integers(2**63, size=2))

    with without_compilers(), NamingShapeErrors(model):
        dims = _checked_dims(model, [variable.name for variable in variables])
        density = Density(model)
        with_gradient = _for_nuts(density)
        starts = starting_points(density, with_gradient, initvals, chains, rng)
        if with_gradient is None:
            return _with_step_methods(
                density,
                draws=draws,
                tune=tune,
                chains=chains,
                cores=cores,
                initvals=initvals,
                var_names=None if var_names is None else [x.name for x in variables],
                random_seed=random_seed,
                progressbar=progressbar,
                idata_kwargs={"dims": dims, "coords": coords_of(model)},
                **({"nuts": nuts} if nuts else {}),
            )
        if density.foreign_ops:
            options.cores = 1  # Such code holds the GIL, and may not expect threads.
        record = recorder(density, variables, starts[0])

    _log.info(f"NUTS[dimwise]: {[rv.name for rv in model.free_RVs]}")
    vectors, stats, attrs = _run_chains(with_gradient, starts, options, sampler_seed, progressbar)
    count, length, width = vectors.shape
    with without_compilers():
        values = record(vectors.reshape(count * length, width), seed=recorder_seed)
        posterior = {name: x.reshape(count, length, *x.shape[1:]) for name, x in values.items()}
        result = result_tree(model, posterior, stats, dims, attrs)
    if length:
        warn_of_problems(result, model)
    return result


def _count(name: str, value: int, least: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def _checked_dims(model: pm.Model, recorded: list[str]) -> dict[str, list[str | None]]:
    """The inferred dims. Coords that will not fit the result are refused before sampling."""
    if not model.named_vars_to_dims:
        return {}
    outline = Outline(model)
    shown = {*recorded, *(variable.name for variable in model.observed_RVs + model.data_vars)}
    for name, dims in outline.misdeclared.items():
        if name in shown and any(model.coords[dim] is not None for dim in dims):
            raise outline.errors[name]
    return outline.inferred_dims()


def _for_nuts(density: Density) -> Function | None:
    """The log-density with its gradient, unless PyMC's step methods are needed."""
    model = density.model
    if model.discrete_value_vars or density.is_random:
        return None
    # A package may add a step method for its own variables, as that for BART does.
    for rv in model.free_RVs:
        if max(STEP_METHODS, key=lambda method: method._competence(rv, True)) is not pm.NUTS:
            return None
    if density.foreign_ops and list(assign_step_methods(model)[1]) != [pm.NUTS]:
        return None
    try:
        return density.with_gradient()
    except TypeError:  # An op has no derivative of ours. PyTensor may know one.
        return None


def _with_step_methods(density: Density, **arguments: Any) -> xr.DataTree:
    """`pm.sample` on the default back end, without a second warning of any op."""
    with warnings.catch_warnings():
        for name in density.foreign_ops:
            warnings.filterwarnings("ignore", f".*{re.escape(name)}", FallbackWarning)
        result: xr.DataTree = pm.sample(model=density.model, nuts_sampler="pymc", **arguments)
    return result


def _run_chains(
    with_gradient: Function, starts: list[Vector], options: _Options, seed: int, progressbar: Any
) -> tuple[Vector, dict[str, Any], dict[str, Any]]:
    """The vectors and the stats, by chain and draw, and the attributes of the run."""
    if options.draws < 100:
        _log.warning(f"Only {options.draws} samples per chain are too few for R-hat and ESS.")
    with ProgressBars(len(starts), options.draws, options.tune, progressbar) as bars:
        began = time.perf_counter()
        chains, was_stopped = sample_nuts(with_gradient, starts, options, seed, bars.show)
        seconds = time.perf_counter() - began

    # Chains that were stopped differ in length. Those that make the largest table stay.
    lengths = [len(vectors) for vectors, _ in chains]
    length = max(lengths, key=lambda least: least * sum(n >= least for n in lengths))
    chains = [chain for chain, n in zip(chains, lengths, strict=True) if n >= length]
    summary = f"{len(chains)} chains of {length:_d} draws, after {seconds:.2f} seconds."
    if was_stopped:
        _log.warning(f"Sampling was interrupted. Keeping {summary}")
    else:
        _log.info(f"Sampled {summary}")

    stats = {name: np.stack([own[name][:length] for _, own in chains]) for name in chains[0][1]}
    stats["perf_counter_start"] += began
    # PyMC has these for its dense mass matrices, and leaves them so for a diagonal one.
    for name in ("largest_eigval", "smallest_eigval"):
        stats[name] = np.full((len(chains), length), np.nan)
    vectors = np.stack([vectors[:length] for vectors, _ in chains])
    return vectors, stats, {"sampling_time": seconds, "tuning_steps": options.tune}
