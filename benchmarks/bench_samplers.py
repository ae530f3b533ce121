"""A million draws whose parameters vary by element."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import dimwise as dw
import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

from benchmarks.harness import Table, best_times

COUNT = 1_000_000
# Past this many seconds a call, JAX is timed once.
SLOW = 0.1

type Draw = Callable[..., Any]


def assert_same_law(ours: np.ndarray, theirs: Any) -> None:
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape
    ours, theirs = (draws.reshape(COUNT, -1)[:100_000, -1] for draws in (ours, theirs))
    assert scipy.stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-6


def compare(
    table: Table, work: str, family: str, arrays: list[np.ndarray], by_numpy: Draw, by_jax: Draw
) -> None:
    n = dw.size("n")
    inputs = [
        dw.tensor(
            f"p{at}", (n, *array.shape[1:]) if len(array) == COUNT else array.shape, array.dtype
        )
        for at, array in enumerate(arrays)
    ]
    f = dw.function(inputs, getattr(dw.random.Generator(), family)(*inputs, size=n))
    key, on_device = jax.random.key(0), [jnp.asarray(array) for array in arrays]
    compiled = jax.jit(by_jax).lower(key, *on_device).compile()
    jobs = {
        "": partial(f, *arrays, seed=1, sizes={"n": COUNT}),
        "NumPy": partial(by_numpy, *arrays),
        "JAX": lambda: compiled(key, *on_device).block_until_ready(),
    }
    start = time.perf_counter()
    from_jax = jobs["JAX"]()
    once = time.perf_counter() - start
    for theirs in [jobs["NumPy"](), from_jax]:
        assert_same_law(jobs[""](), theirs)
    if once > SLOW:
        del jobs["JAX"]
    times = best_times(jobs)
    table.add(work, times.pop(""), {**times, "JAX": times.get("JAX", once)}, 1.5)


def main() -> None:
    rng, random, table = np.random.default_rng(0), jax.random, Table()

    def between(low: float, high: float) -> np.ndarray:
        """Spread evenly over the orders of magnitude, so that neighbours need different methods."""
        return np.exp(rng.uniform(np.log(low), np.log(high), COUNT))

    def normal(key: Any, loc: Any, scale: Any) -> Any:
        return loc + scale * random.normal(key, loc.shape)

    def dirichlet(alpha: np.ndarray) -> np.ndarray:
        # NumPy's own takes one vector of concentrations.
        gammas = rng.standard_gamma(alpha)
        return gammas / gammas.sum(-1, keepdims=True)

    loc, scale, chance = rng.normal(size=COUNT), between(0.5, 2), rng.uniform(0.05, 0.95, COUNT)
    shapes = [between(0.3, 30), between(0.3, 30)]
    chances = rng.dirichlet(np.ones(10), COUNT)
    cov = np.eye(5) + 0.5
    case = partial(compare, table)

    case("normal", "normal", [loc, scale], rng.normal, normal)
    case("lognormal", "lognormal", [loc, scale], rng.lognormal, lambda *a: jnp.exp(normal(*a)))
    case(
        "Student t",
        "standard_t",
        [between(1, 30)],
        rng.standard_t,
        lambda key, df: random.t(key, df, df.shape),
    )
    case(
        "gamma",
        "gamma",
        [shapes[0], scale],
        rng.gamma,
        lambda key, a, scale: random.gamma(key, a) * scale,
    )
    case("beta", "beta", shapes, rng.beta, random.beta)
    case("Poisson", "poisson", [between(0.5, 500)], rng.poisson, random.poisson)
    case(
        "binomial",
        "binomial",
        [between(1, 1000).astype(np.int64), chance],
        rng.binomial,
        random.binomial,
    )
    case(
        "negative binomial",
        "negative_binomial",
        [shapes[0], chance],
        rng.negative_binomial,
        lambda key, n, p: random.poisson(
            key, random.gamma(random.fold_in(key, 1), n) * (1 - p) / p
        ),
    )
    # Inversion is quicker than NumPy's multinomial, and than JAX's categorical.
    case(
        "categorical, 10 chances each",
        "categorical",
        [chances],
        lambda p: (p.cumsum(-1) < rng.random((COUNT, 1))).sum(-1),
        lambda key, p: (p.cumsum(-1) < random.uniform(key, (COUNT, 1))).sum(-1),
    )
    case(
        "Dirichlet, 3 cells",
        "dirichlet",
        [np.stack([*shapes, scale], -1)],
        dirichlet,
        random.dirichlet,
    )
    case(
        "multivariate normal, 5 means each",
        "multivariate_normal",
        [rng.normal(size=(COUNT, 5)), cov],
        lambda mean, cov: mean + rng.standard_normal(mean.shape) @ np.linalg.cholesky(cov).T,
        random.multivariate_normal,
    )
    table.add_geometric_mean(3)
    for categories in [10, 1000]:
        case(
            f"categorical, {categories} shared chances",
            "categorical",
            [rng.dirichlet(np.ones(categories))],
            lambda p: rng.choice(len(p), COUNT, p=p),
            lambda key, p: random.choice(key, len(p), (COUNT,), p=p),
        )
