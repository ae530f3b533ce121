"""Log-densities with their gradients, called from Python. The data are constants, as in PyMC."""

from types import SimpleNamespace

import dimwise as dw
import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Table

rng = np.random.default_rng(0)


def namespace(xp, constant, gammaln):
    return SimpleNamespace(exp=xp.exp, log=xp.log, constant=constant, gammaln=gammaln)


def normal(xp, x, mean, scale):
    return (-0.5 * ((x - mean) / scale) ** 2 - xp.log(scale)).sum()


def hierarchical_normal(count, groups):
    """A mean for each group, drawn from a common normal."""
    group, y = rng.integers(0, groups, count), rng.normal(size=count)

    def density(xp, theta):
        means, between, within = theta[3:], xp.exp(theta[1]), xp.exp(theta[2])
        return normal(xp, xp.constant(y), means[group], within) + normal(
            xp, means, theta[0], between
        )

    return density, 3 + groups


def varying_slopes(count, groups):
    """An intercept and a slope for each group, not centred."""
    group, x, y = rng.integers(0, groups, count), rng.normal(size=count), rng.normal(size=count)

    def density(xp, theta):
        z, scales = theta[5:], xp.exp(theta[2:5])
        intercepts, slopes = theta[0] + scales[0] * z[:groups], theta[1] + scales[1] * z[groups:]
        mean = intercepts[group] + slopes[group] * xp.constant(x)
        return normal(xp, xp.constant(y), mean, scales[2]) - 0.5 * (theta**2).sum()

    return density, 5 + 2 * groups


def negative_binomial(count, features):
    design, y = rng.normal(size=(count, features)), rng.poisson(4, count).astype(float)

    def density(xp, theta):
        alpha, counts = xp.exp(theta[0]), xp.constant(y)
        mean = xp.exp(theta[1] + xp.constant(design) @ theta[2:])
        ways = xp.gammaln(counts + alpha) - xp.gammaln(alpha) - xp.gammaln(counts + 1)
        odds = alpha * xp.log(alpha / (alpha + mean)) + counts * xp.log(mean / (alpha + mean))
        return (ways + odds).sum() - 0.5 * (theta**2).sum()

    return density, 2 + features


def compare(table: Table, work: str, density, length: int) -> None:
    point = rng.normal(size=length) / 4

    theta = dw.tensor("theta", (length,))
    cost = density(namespace(dw, dw.asarray, dw.special.gammaln), theta)
    ours = dw.function([theta], [cost, dw.grad(cost, theta)])

    theta = pt.vector(shape=(length,))
    cost = density(namespace(pt, pt.constant, pt.gammaln), theta)
    numba = pytensor.function([theta], [cost, pt.grad(cost, theta)], mode="NUMBA", trust_input=True)

    in_jax = namespace(jnp, jnp.asarray, jax.scipy.special.gammaln)
    jitted = jax.jit(jax.value_and_grad(lambda theta: density(in_jax, theta)))
    on_device = jnp.asarray(point)

    def with_jax():
        results = jitted(on_device)
        results[1].block_until_ready()
        return results

    table.compare(work, lambda: ours(point), {"Numba": lambda: numba(point), "JAX": with_jax}, 2)


def main() -> None:
    table = Table()
    for name, model in {
        "hierarchical normal": hierarchical_normal,
        "with slopes": varying_slopes,
    }.items():
        for count, groups in [(1000, 85), (100_000, 1000)]:
            work = f"{name}, {count:,} observations in {groups:,} groups"
            compare(table, work, *model(count, groups))
    for count, features in [(1000, 5), (100_000, 20)]:
        work = f"negative-binomial regression, {count:,} by {features}"
        compare(table, work, *negative_binomial(count, features))
