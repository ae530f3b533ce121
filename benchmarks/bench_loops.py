"""Recurrences, each as a value with its gradient, called from Python. The data are constants."""

import time
from functools import partial
from types import SimpleNamespace

import dimwise as dw
import jax
import jax.numpy as jnp
import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Table, show

rng = np.random.default_rng(0)


def pytensor_scan(step, init, xs):
    """`jax.lax.scan` for a tuple of carries, one sequence and one output."""

    def flat_step(x, *carries):
        carries, y = step(carries, x)
        return [*carries, y]

    *carries, ys = pytensor.scan(flat_step, [xs], [*init, None], return_updates=False)
    return [history[-1] for history in carries], ys


def namespace(xp, constant, scan):
    names = {name: getattr(xp, name) for name in ["exp", "log", "tanh", "linalg"]}
    return SimpleNamespace(constant=lambda x: constant(np.asarray(x, float)), scan=scan, **names)


def normal(xp, x, variance):
    return -0.5 * (x * x / variance + xp.log(variance))


def local_trend(xp, theta):
    """The transition and the covariances of a damped linear trend."""
    transition = xp.constant([[1, 1], [0, 0]]) + xp.constant([[0, 0], [0, 1]]) * xp.tanh(theta[0])
    return transition, xp.constant(np.eye(2)) * xp.exp(theta[1:3]), xp.exp(theta[3])


def kalman(steps):
    """The first state is observed, so the update needs no solve."""
    data = rng.normal(size=steps).cumsum()

    def density(xp, theta):
        transition, noise, error = local_trend(xp, theta)

        def step(carry, y):
            mean, cov = carry
            variance, surprise = cov[0, 0] + error, y - mean[0]
            gain = cov[:, 0] / variance
            cov = transition @ (cov - gain[:, None] * gain * variance) @ transition.T + noise
            return (transition @ (mean + gain * surprise), cov), normal(xp, surprise, variance)

        start = xp.constant(np.zeros(2)), xp.constant(10 * np.eye(2))
        return xp.scan(step, start, xp.constant(data))[1].sum()

    return density, 4


def kalman_with_solves(steps):
    """Both states are observed, so each step solves a 2x2 system and takes its determinant."""
    data = rng.normal(size=(steps, 2)).cumsum(0)

    def density(xp, theta):
        transition, noise, error = local_trend(xp, theta)

        def step(carry, y):
            mean, cov = carry
            spread, surprise = cov + error * xp.constant(np.eye(2)), y - mean
            gain = xp.linalg.solve(spread, cov).T
            misfit = surprise @ xp.linalg.solve(spread, surprise) + xp.linalg.slogdet(spread)[1]
            cov = transition @ (cov - gain @ cov) @ transition.T + noise
            return (transition @ (mean + gain @ surprise), cov), -0.5 * misfit

        start = xp.constant(np.zeros(2)), xp.constant(10 * np.eye(2))
        return xp.scan(step, start, xp.constant(data))[1].sum()

    return density, 4


def garch(steps):
    data = rng.standard_t(5, steps)

    def density(xp, theta):
        base, shock, memory = (xp.exp(theta[at]) * 0.3 for at in range(3))

        def step(carry, y):
            return (base + shock * y * y + memory * carry[0],), normal(xp, y, carry[0])

        return xp.scan(step, (base,), xp.constant(data))[1].sum()

    return density, 3


def arma(steps):
    """Two lags of the data and one of the errors."""
    data = rng.normal(size=steps)

    def density(xp, theta):
        def step(carry, y):
            last, before, error = carry
            error = y - theta[0] * last - theta[1] * before - theta[2] * error
            return (y, last, error), normal(xp, error, xp.exp(theta[3]))

        return xp.scan(step, (xp.constant(0),) * 3, xp.constant(data))[1].sum()

    return density, 4


def hidden_markov(steps, states):
    data = rng.normal(size=steps)

    def density(xp, theta):
        weights = xp.exp(theta[states:].reshape((states, states)))
        transition = weights / weights.sum(1)[:, None]

        def step(carry, y):
            joint = (carry[0] @ transition) * xp.exp(-0.5 * (y - theta[:states]) ** 2)
            return (joint / joint.sum(),), xp.log(joint.sum())

        return xp.scan(step, (xp.constant(np.ones(states) / states),), xp.constant(data))[1].sum()

    return density, states + states**2


def recurrent_network(steps, width):
    data = rng.normal(size=(steps, width))

    def loss(xp, theta):
        weights = theta.reshape((width, width)) * 0.3

        def step(carry, x):
            hidden = xp.tanh(weights @ carry[0] + x)
            return (hidden,), hidden

        return (xp.scan(step, (xp.constant(np.zeros(width)),), xp.constant(data))[1] ** 2).sum()

    return loss, width**2


MODELS = {
    "Kalman filter, 2x2 state, 500 steps": (kalman(500), 2),
    "the same, with solve and slogdet": (kalman_with_solves(500), 2),
    "GARCH(1, 1), 1,000 steps": (garch(1000), None),
    "ARMA(2, 1), 1,000 steps": (arma(1000), None),
    "hidden Markov model, 4 states, 500 steps": (hidden_markov(500, 4), None),
    "RNN, 64-vector state, 200 steps": (recurrent_network(200, 64), None),
}


def compile_ours(model, count):
    theta = dw.tensor("theta", (count,))
    value = model(namespace(dw, dw.asarray, dw.scan), theta)
    return dw.function([theta], [value, dw.grad(value, theta)])


def compile_numba(model, count):
    theta = pt.tensor("theta", shape=(count,))
    value = model(namespace(pt, pt.as_tensor, pytensor_scan), theta)
    outputs = [value, pytensor.grad(value, theta)]
    return pytensor.function([theta], outputs, mode="NUMBA", trust_input=True)


def compile_jax(model, point):
    f = jax.jit(jax.value_and_grad(lambda x: model(namespace(jnp, jnp.asarray, jax.lax.scan), x)))
    on_device = jnp.asarray(point)

    def call():
        results = f(on_device)
        results[1].block_until_ready()
        return results

    return call


def main():
    table, waits = Table(), []
    for name, ((model, count), target) in MODELS.items():
        point, start = rng.normal(size=count) * 0.3, time.perf_counter()
        ours = compile_ours(model, count)
        ours(point)
        waits.append(time.perf_counter() - start)
        peers = {
            "Numba": partial(compile_numba(model, count), point),
            "JAX": compile_jax(model, point),
        }
        table.compare(name, partial(ours, point), peers, target)
    print(
        f"\nBuilding, compiling and the first call took {show(min(waits))} to {show(max(waits))}."
    )
