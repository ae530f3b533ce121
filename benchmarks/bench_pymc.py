"""How long a PyMC user waits: for the first gradient of a model, and for its draws.

Each run gets a model that is new, so that nothing about it is cached in memory. The imports and
the peers' caches on disk are warm.
"""

import logging
import math
import time

import arviz_stats
import dimwise as dw
import jax
import numpy as np
import pymc as pm
import pytensor

from benchmarks.harness import Table, assert_close
from benchmarks.pymc_models import MODELS

TARGET = 10


def best_on_new_models(build, jobs, rounds):
    """The least seconds of each job, and its last result."""
    times, results = dict.fromkeys(jobs, math.inf), {}
    for _ in range(rounds):
        for name, job in jobs.items():
            model, start = build(), time.perf_counter()
            results[name] = job(model)
            times[name] = min(times[name], time.perf_counter() - start)
    return times, results


def first_gradient(table, name):
    jax.devices()  # Or else this import would have JAX start with 100 of them.
    from pymc.sampling.jax import get_jaxified_logp

    with pytensor.config.change_flags(cxx=""):
        values = [value + 0.1 for value in MODELS[name]().initial_point().values()]
    vector = np.concatenate(values, axis=None)

    def through_jax(model):
        logp, gradients = jax.jit(jax.value_and_grad(get_jaxified_logp(model)))(values)
        return logp, np.concatenate(gradients, axis=None)

    jobs = {"": lambda model: dw.pymc.logp_and_grad(model)(vector), "JAX": through_jax}
    times, results = best_on_new_models(MODELS[name], jobs, rounds=2)
    assert_close(results[""], results["JAX"], 1e-7)
    table.add(f"{name}: model to first gradient", times.pop(""), times)


def end_to_end(table, name):
    def run(sample):
        return lambda model: sample(model=model, random_seed=1, progressbar=False).posterior

    jobs = {"": run(dw.pymc.sample), "pm.sample": run(pm.sample)}
    times, results = best_on_new_models(MODELS[name], jobs, rounds=2)
    ours, theirs = (posterior.to_dataset() for posterior in results.values())
    error = np.hypot(arviz_stats.mcse(ours), arviz_stats.mcse(theirs))
    distance = abs(ours.mean(("chain", "draw")) - theirs.mean(("chain", "draw"))) / error
    assert all(distance.max().to_dataarray() < 5)
    table.add(f"{name}: sample, with every default", times.pop(""), times, TARGET)


def main(part: str = "") -> None:
    """`part` is "gradient" or "sample", to run only that."""
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    table = Table()
    if part != "sample":
        for name in MODELS:
            first_gradient(table, name)
        table.add_geometric_mean(TARGET)
    if part != "gradient":
        for name in ["eight_schools", "radon"]:
            end_to_end(table, name)
