"""PyMC models: one call of the log-density with its gradient, and the wait for the first."""

import time
from collections.abc import Callable

import dimwise as dw
import jax
import numpy as np
import pymc as pm
from dimwise.pymc._density import Density
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.pytensorf import join_nonshared_inputs
from pymc.sampling.jax import get_jaxified_graph

from benchmarks import other_models, pymc_models
from benchmarks.harness import Job, Table, assert_close


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def start_dimwise(density: Density, point: np.ndarray) -> Job:
    f = dw.function([density.vector], (density.logp, dw.grad(density.logp, density.vector)))
    f(point)
    return lambda: f(point)


def start_jax(vector, logp, point: np.ndarray) -> Job:
    in_jax = get_jaxified_graph([vector], [logp])
    jitted, on_device = jax.jit(jax.value_and_grad(lambda x: in_jax(x)[0])), jax.device_put(point)

    def call():
        results = jitted(on_device)
        results[1].block_until_ready()
        return results

    call()
    return call


def start_numba(model: pm.Model, point: np.ndarray) -> Job:
    f = model.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")._pytensor_function
    f.trust_input = True
    return lambda: f(point)


def compare(table: Table, work: str, model: pm.Model, target: float | None) -> tuple:
    """Adds the row for a call, and gives that for the first one."""
    # Peers are faster with their data as constants, which is how dimwise takes them too.
    model = freeze_dims_and_data(model)
    start = model.initial_point(0)
    point = np.concatenate([start[value.name].ravel() for value in model.value_vars])
    point += np.random.default_rng(0).normal(0, 0.1, point.size)
    density = Density(model)
    [logp], vector = join_nonshared_inputs(start, [model.logp()], model.value_vars)

    ours, our_wait = timed(lambda: start_dimwise(density, point))
    with_jax, their_wait = timed(lambda: start_jax(vector, logp, point))
    peers = {"Numba": start_numba(model, point), "JAX": with_jax}
    # JAX differentiates branches that are not taken, which makes its gradient of the survival
    # model NaN. It is timed all the same, so only Numba's gradient is compared.
    assert_close(ours(), peers["Numba"](), 1e-8)
    table.compare(work, ours, peers, target, lambda a, b: assert_close(a[0], b[0], 1e-8))
    return f"first gradient of {work}", our_wait, {"JAX": their_wait}


def main(*filters: str) -> None:
    def cases(models):
        for name, build in models.items():
            for scale in [1, 3 if name == "gp_marginal" else 10]:
                if not filters or name in filters:
                    yield f"{name}, scale {scale}", build(scale)

    table = Table()
    if waits := [compare(table, *case, 1.5) for case in cases(pymc_models.MODELS)]:
        table.add_geometric_mean(3)
        for row in waits:
            table.add(*row)
        table.add_geometric_mean(50)
    if [compare(table, *case, None) for case in cases(other_models.MODELS)]:
        table.add_geometric_mean(None)
