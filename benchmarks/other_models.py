"""Five PyMC models of other kinds. Nothing is tuned to them, so they show what a new one gets."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline
from scipy.special import expit, softmax


def survival(scale: int = 1) -> pm.Model:
    """Weibull regression on 2,000 lifetimes, of which the longest are censored."""
    rng = np.random.default_rng(11)
    n, d = 2_000 * scale, 6
    x = rng.normal(size=(n, d))
    lifetimes = np.exp(1 + x @ rng.normal(0, 0.3, d)) * rng.weibull(1.5, n)
    followed = rng.uniform(2, 8, n)
    with pm.Model() as model:
        shape = pm.Gamma("shape", 2.0, 1.0)
        eta = pm.Normal("intercept", 0.0, 2.0) + pt.dot(x, pm.Normal("beta", shape=d))
        latent = pm.Weibull.dist(shape, pt.exp(eta))
        pm.Censored("y", latent, None, followed, observed=np.minimum(lifetimes, followed))
    return model


def zero_inflated(scale: int = 1) -> pm.Model:
    """Zero-inflated Poisson counts at 40 sites, 4,000 visits."""
    rng = np.random.default_rng(12)
    n, sites = 4_000 * scale, 40
    site, effort, cover = rng.integers(sites, size=n), rng.normal(size=n), rng.normal(size=n)
    rate = np.exp(1 + 0.4 * effort + rng.normal(0, 0.4, sites)[site])
    y = rng.poisson(rate) * (rng.random(n) < expit(0.5 + cover))
    with pm.Model() as model:
        a, b = pm.Normal("a", shape=2), pm.Normal("b", shape=2)
        u = pm.HalfNormal("sd") * pm.Normal("z", shape=sites)
        psi, mu = pm.math.invlogit(a[0] + a[1] * cover), pt.exp(b[0] + b[1] * effort + u[site])
        pm.ZeroInflatedPoisson("y", psi=psi, mu=mu, observed=y)
    return model


def multinomial(scale: int = 1) -> pm.Model:
    """Softmax regression: 1,500 rows of 20 trials in 5 classes, with 10 predictors."""
    rng = np.random.default_rng(13)
    n, d, k = 1_500 * scale, 10, 5
    x = rng.normal(size=(n, d))
    y = rng.multinomial(20, softmax(x @ rng.normal(0, 0.4, (d, k)), axis=1))
    with pm.Model() as model:
        scores = pm.Normal("a", shape=k) + pt.dot(x, pm.Normal("w", shape=(d, k)))
        pm.Multinomial("y", 20, pm.math.softmax(scores, axis=1), observed=y)
    return model


def splines(scale: int = 1) -> pm.Model:
    """A smooth curve through 1,200 points, from 30 cubic B-splines with a random-walk prior."""
    rng = np.random.default_rng(14)
    n, k = 1_200 * scale, 30
    x = np.sort(rng.uniform(0, 1, n))
    basis = BSpline.design_matrix(x, np.r_[[0] * 3, np.linspace(0, 1, k - 2), [1] * 3], 3).toarray()
    y = np.sin(9 * x) + rng.normal(0, 0.3, n)
    with pm.Model() as model:
        weights = pt.cumsum(pm.HalfNormal("tau") * pm.Normal("steps", shape=k))
        pm.Normal("y", pt.dot(basis, weights), pm.HalfNormal("sigma"), observed=y)
    return model


def convolution(scale: int = 1) -> pm.Model:
    """Sales over 800 weeks from the spending on 4 channels, whose effect decays and saturates."""
    rng = np.random.default_rng(15)
    n, channels, lags = 800 * scale, 4, 12
    spent = rng.gamma(2.0, 0.5, (channels, n + lags - 1))
    y = 1 + np.tanh(spent[:, lags - 1 :]).sum(axis=0) + rng.normal(0, 0.3, n)
    with pm.Model() as model:
        weights = pm.Beta("decay", 2.0, 2.0, shape=channels)[:, None] ** np.arange(lags)
        carried = pt.signal.convolve1d(spent, weights / weights.sum(1, keepdims=True), mode="valid")
        response = pt.tanh(pm.Gamma("rate", 3.0, 3.0, shape=channels)[:, None] * carried)
        mean = pm.Normal("base") + pt.dot(pm.HalfNormal("gain", shape=channels), response)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    return model


MODELS = {
    build.__name__: build for build in (survival, zero_inflated, multinomial, splines, convolution)
}
