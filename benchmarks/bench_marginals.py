"""Small parts of large multivariate draws, and whole ones of a million numbers."""

from functools import partial
from typing import Any

import dimwise as dw
import jax
import jax.numpy as jnp
import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Job, Table

rng = np.random.default_rng(0)
n, p, k = dw.size("n"), dw.size("p"), dw.size("k")


def covariances(*shape: int) -> np.ndarray:
    roots = rng.normal(size=(*shape, min(shape[-1], 20)))
    return roots @ roots.mT / roots.shape[-1] + np.eye(shape[-1])


def by_jax(draw: Any, *arrays: np.ndarray) -> Job:
    on_device = jax.random.key(1), *map(jnp.asarray, arrays)
    compiled = jax.jit(draw)
    return lambda: compiled(*on_device).block_until_ready()


def part(table: Table, work: str, take: Any, *arrays: np.ndarray, target: int | None) -> None:
    """`take` gets a normal draw and any index. `arrays` are the mean, covariance and index."""
    mean, cov, *index = arrays
    ours = [dw.tensor("mean", (n, p)[-mean.ndim :]), dw.tensor("cov", (p, p))]
    ours += [dw.tensor("index", (k,), "int64") for _ in index]
    f = dw.function(ours, take(dw.random.Generator().multivariate_normal(*ours[:2]), *ours[2:]))
    theirs = [pt.tensor(shape=(None,) * array.ndim, dtype=array.dtype.name) for array in arrays]
    z = pt.random.multivariate_normal(*theirs[:2])
    peers = {
        "PyTensor": partial(pytensor.function(theirs, take(z, *theirs[2:])), *arrays),
        "JAX": by_jax(
            lambda key, m, c, *i: take(jax.random.multivariate_normal(key, m, c), *i), *arrays
        ),
    }
    spread = take(np.broadcast_to(np.sqrt(np.diag(cov)), mean.shape), *index)

    def near_the_mean(*draws: Any) -> None:
        for draw in draws:
            assert draw.shape == spread.shape
            assert 0.05 < np.mean(((draw - take(mean, *index)) / spread) ** 2) < 4

    table.compare(work, partial(f, *arrays, seed=1), peers, target, near_the_mean)


def whole(table: Table, work: str, family: str, by_numpy: Any, *arrays: np.ndarray) -> None:
    inputs = [
        dw.tensor(f"p{at}", (n, *array.shape[1:]) if len(array) > 100 else array.shape)
        for at, array in enumerate(arrays)
    ]
    f = dw.function(inputs, getattr(dw.random.Generator(), family)(*inputs))
    peers = {
        "NumPy": partial(by_numpy, *arrays),
        "JAX": by_jax(getattr(jax.random, family), *arrays),
    }

    def same_moments(ours: np.ndarray, theirs: Any) -> None:
        for power in [1, 2]:
            gaps = ours**power - np.asarray(theirs) ** power
            assert np.all(np.abs(gaps.mean(0)) < 5 * gaps.std(0) / len(gaps) ** 0.5)

    table.compare(work, partial(f, *arrays, seed=1), peers, 1.5, same_moments)


def dirichlet(alpha: np.ndarray) -> np.ndarray:
    gammas = rng.standard_gamma(alpha)
    return gammas / gammas.sum(-1, keepdims=True)


def normal(mean: np.ndarray, cov: np.ndarray) -> np.ndarray:
    noise, factor = rng.standard_normal(mean.shape), np.linalg.cholesky(cov)
    return mean + (noise @ factor.T if cov.ndim == 2 else np.einsum("nij,nj->ni", factor, noise))


def main() -> None:
    table = Table()
    for rows, target in [(10_000, None), (100_000, 500)]:
        arrays = 10 * rng.normal(size=(rows, 10)), covariances(10)
        part(
            table, f"100 rows of {rows:,} normals of 10", lambda z: z[:100], *arrays, target=target
        )
    for order, target in [(200, None), (2000, 500)]:
        arrays = 10 * rng.normal(size=order), covariances(order)
        work = f"10 coordinates of {order:,}"
        part(table, f"{work}, a slice", lambda z: z[:10], *arrays, target=target)
        index = rng.choice(order, 10, replace=False)
        part(table, f"{work}, given at the call", lambda z, i: z[i], *arrays, index, target=target)

    alpha, means = rng.uniform(0.3, 10, (100_000, 10)), rng.normal(size=(200_000, 5))
    whole(table, "100,000 Dirichlet draws of 10", "dirichlet", dirichlet, alpha)
    work, family = "200,000 normals of 5", "multivariate_normal"
    whole(table, f"{work}, one covariance", family, normal, means, covariances(5))
    whole(table, f"{work}, a covariance each", family, normal, means, covariances(len(means), 5))
