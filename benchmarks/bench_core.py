"""A fused likelihood, plain and lifted draws, and the time to compile."""

import dimwise as dw
import jax
import jax.numpy as jnp
import numba
import numpy as np

from benchmarks.harness import Table

rng = np.random.default_rng(0)
n = dw.size("n")


def likelihood(xp, x, y, a, b):
    eta = a + b * x
    return xp.sum(y * eta - xp.logaddexp(0.0, eta))


@numba.njit(fastmath=True)
def numba_likelihood(x, y, a, b):
    total = 0.0
    for i in range(x.size):
        eta = a + b * x[i]
        total += y[i] * eta - max(eta, 0.0) - np.log1p(np.exp(-abs(eta)))
    return total


def compile_likelihood():
    inputs = [dw.tensor("x", (n,)), dw.tensor("y", (n,)), dw.tensor("a"), dw.tensor("b")]
    return dw.function(inputs, likelihood(dw, *inputs))


def jit_likelihood():
    return jax.jit(lambda *values: likelihood(jnp, *values))


def logit_data(count):
    values = rng.normal(size=count), rng.integers(0, 2, count).astype(float), 0.3, -1.2
    return values, [jnp.asarray(value) for value in values]


def fused(table: Table) -> None:
    ours, theirs = compile_likelihood(), jit_likelihood()
    for count in [1000, 1_000_000]:
        values, on_device = logit_data(count)
        peers = {
            "Numba": lambda values=values: numba_likelihood(*values),
            "JAX": lambda values=on_device: theirs(*values).block_until_ready(),
        }
        work = f"Bernoulli-logit likelihood, {count:,} elements"
        table.compare(work, lambda values=values: ours(*values), peers, target=2)

    values, on_device = logit_data(1000)
    table.compare(
        "building, compiling and first calling that likelihood",
        lambda: compile_likelihood()(*values),
        {"jax.jit": lambda: jit_likelihood()(*on_device).block_until_ready()},
        target=20,
    )


def same_moments(ours, theirs):
    assert ours.shape == theirs.shape
    assert abs(ours.mean() - theirs.mean()) < 6 * np.sqrt(2 * ours.var() / ours.size)
    assert abs(ours.std() / theirs.std() - 1) < 6 / np.sqrt(ours.size)


def draws(table: Table) -> None:
    normal = dw.function([], dw.random.Generator().normal(size=1_000_000))
    peers = {"NumPy": lambda: rng.standard_normal(1_000_000)}
    table.compare("1,000,000 normal draws", lambda: normal(seed=1), peers, 3, same_moments)

    means, cov = rng.normal(size=(100_000, 5)), np.eye(5) + 0.5
    inputs = [dw.tensor("mu", (n, 5)), dw.tensor("cov", (5, 5))]
    lifted = dw.function(inputs, dw.random.Generator().multivariate_normal(*inputs)[:100])
    unlifted = jax.jit(lambda *values: jax.random.multivariate_normal(*values)[:100])
    on_device = jax.random.key(1), jnp.asarray(means), jnp.asarray(cov)
    table.compare(
        "multivariate_normal(mu, cov)[:100], 100,000 means of 5",
        lambda: lifted(means, cov, seed=1),
        {"JAX": lambda: unlifted(*on_device).block_until_ready()},
        target=200,
        check=same_moments,
    )


def main() -> None:
    table = Table()
    fused(table)
    draws(table)
