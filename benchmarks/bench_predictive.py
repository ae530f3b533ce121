"""Predictions from 4,000 samples, from the model to the tree of results, against a warm PyMC."""

import logging
import time
from functools import partial

import dimwise as dw
import numpy as np
import pymc as pm
import xarray as xr

from benchmarks.harness import Job, Table, assert_close
from benchmarks.pymc_models import MODELS, radon

CHAINS, DRAWS = 4, 1000
# The 200 million counts of the other model would take PyMC minutes, and 3 GB to compare.
NAMES = [name for name in MODELS if name != "negbin_glmm"]


def stand_in_posterior(model: pm.Model) -> xr.DataTree:
    """The prior as a posterior, with the deterministics and the data that `pm.sample` keeps."""
    names = [x.name for x in model.unobserved_RVs]
    tree = dw.pymc.sample_prior_predictive(CHAINS * DRAWS, model, names, random_seed=1)
    draws = tree["prior"].to_dataset().squeeze("chain", drop=True).drop_vars("draw")
    tree["posterior"] = draws.coarsen(draw=DRAWS).construct(draw=("chain", "draw"))
    return tree


def best_of(job: Job, rounds: int) -> tuple[float, object]:
    """The least time of a job that has run once before, and its result."""
    result, times = job(), []
    for _ in range(rounds):
        del result
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def assert_same_law(ours: xr.DataTree, theirs: xr.DataTree) -> None:
    """Given one sample, either of two draws from one law is as likely to be the greater."""
    signs = np.sign(ours.posterior_predictive.y - theirs.posterior_predictive.y)
    balance = signs.stack(sample=["chain", "draw"]).transpose("sample", ...).to_numpy()
    balance = balance.reshape(CHAINS * DRAWS, -1).mean(1)
    assert abs(balance.mean()) < 5 * balance.std() / len(balance) ** 0.5


def main(*filters: str) -> None:
    logging.getLogger("pymc").setLevel(logging.WARNING)
    table = Table()

    def compare(work, function, check, target, model, **options):
        options |= {"model": model, "progressbar": False}
        trace = stand_in_posterior(model)
        ours, result = best_of(partial(getattr(dw.pymc, function), trace, **options), 3)
        theirs, expected = best_of(partial(getattr(pm, function), trace, **options), 2)
        check(result, expected)
        table.add(work, ours, {"PyMC": theirs}, target)

    def is_wanted(word: str) -> bool:
        return not filters or any(part in word for part in filters)

    for name in filter(is_wanted, NAMES):
        work = f"posterior predictive, {name}"
        compare(work, "sample_posterior_predictive", assert_same_law, 5, MODELS[name]())
    if table.ratios:
        table.add_geometric_mean(5)
    if is_wanted("likelihood"):
        compare(
            "log-likelihood, radon",
            "compute_log_likelihood",
            lambda ours, theirs: assert_close(ours.y.to_numpy(), theirs.y),
            None,
            radon(),
            extend_inferencedata=False,
        )
    if is_wanted("select"):
        model = radon(109)
        predict = partial(dw.pymc.sample_posterior_predictive, stand_in_posterior(model), model)
        select = {"y": {"home": np.arange(10) * 9973}}
        part, _ = best_of(partial(predict, select=select), 3)
        whole, _ = best_of(partial(predict, progressbar=False), 1)
        table.add("10 of 100,171 homes, radon", part, {"all of them, in dimwise": whole})
