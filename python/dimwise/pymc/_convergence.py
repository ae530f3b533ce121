"""PyMC's convergence warnings, with the costly part done in Rust."""

import math

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.stats.convergence import (
    log_warnings,
    run_convergence_checks,
    warn_divergences,
    warn_treedepth,
)

from dimwise._core import convergence


def warn_of_problems(result: xr.DataTree, model: pm.Model) -> None:
    """Logs the warnings that `pm.sample` would log for `result`."""
    posterior = result["posterior"]
    names = [rv.name for rv in model.free_RVs if rv.name in posterior and posterior[rv.name].size]
    if not names:
        log_warnings(warn_divergences(result) + warn_treedepth(result))
        return
    # Only the worst quantities decide, so PyMC's slow check need see no others.
    worst = _worst_quantities([posterior[name].to_numpy() for name in names])
    summary = {
        "posterior": xr.Dataset({names[0]: (("chain", "draw", "__sample__"), worst)}),
        "sample_stats": result["sample_stats"].to_dataset()[["diverging", "reached_max_treedepth"]],
    }
    log_warnings(run_convergence_checks(xr.DataTree.from_dict(summary), model))


def _worst_quantities(variables: list[NDArray[np.floating]]) -> NDArray[np.float64]:
    """The draws of the element with the largest R-hat, and of that with the smallest ESS."""
    tables = [
        np.ascontiguousarray(draws, np.float64).reshape(*draws.shape[:2], -1) for draws in variables
    ]
    places = [(table, at) for table in tables for at in range(table.shape[2])]
    rhat, ess = np.concatenate([convergence(table) for table in tables], axis=1)
    worst = np.nan_to_num([rhat, -ess], nan=-math.inf).argmax(axis=1)
    return np.stack([table[..., at] for table, at in (places[place] for place in worst)], axis=-1)
