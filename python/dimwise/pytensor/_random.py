"""Random variables. Each takes a generator's key, and gives the key that follows and a draw."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.random import basic as rv
from pytensor.tensor.random.op import DefaultGeneratorMakerOp

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._linalg import symmetric
from dimwise.pytensor._rules import Rule, rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import Length, cast, checked, dense, length, lengths
from dimwise.random import Generator

type Shape = tuple[Length, ...]

_CONTINUOUS = "pymc.distributions.continuous"
_MULTIVARIATE = "pymc.distributions.multivariate"


def _unpadded(x: Tensor, core: int) -> Tensor:
    """`x` without the leading axes of length 1 that PyTensor gives each parameter."""
    spare = 0
    while spare < x.ndim - core and x.shape[spare] == 1:
        spare += 1
    return x[(0,) * spare] if spare else x


def _batch_shape(node: Apply, size: Tensor | None, parameters: tuple[Tensor, ...]) -> Shape:
    if size is not None:
        return tuple(lengths(dw.specify_shape(size, (node.op.batch_ndim(node),))))
    cores = zip(parameters, node.op.ndims_params, strict=True)
    return dw.broadcast_shapes(*(x.shape[: x.ndim - core] for x, core in cores))


def _draw(sample: Rule, t: Translator, node: Apply, key: Tensor, size: Any, *inputs: Any) -> Any:
    generator, next_key = t.draw_from(key)
    parameters = map(_unpadded, map(dense, inputs), node.op.ndims_params)
    drawn = sample(generator, _batch_shape(node, size, inputs), *parameters)
    return next_key(), drawn


def _sampler(kind: type | str) -> Callable[[Rule], Rule]:
    """Lists `sample(generator, batch shape, *parameters)` as the rule of a random variable."""
    return lambda sample: rule(kind)(functools.partial(_draw, sample))


def _method(name: str) -> Rule:
    return lambda g, size, *parameters: getattr(g, name)(*parameters, size=size)


_SAME_PARAMETERS: dict[type | str, str] = {
    rv.UniformRV: "uniform",
    rv.TriangularRV: "triangular",
    rv.BetaRV: "beta",
    rv.NormalRV: "normal",
    rv.HalfNormalRV: "halfnorm",
    rv.LogNormalRV: "lognormal",
    rv.GammaRV: "gamma",
    rv.GumbelRV: "gumbel",
    rv.ExponentialRV: "exponential",
    rv.WeibullRV: "weibull",
    rv.LogisticRV: "logistic",
    rv.VonMisesRV: "vonmises",
    rv.DirichletRV: "dirichlet",
    rv.PoissonRV: "poisson",
    rv.GeometricRV: "geometric",
    rv.HyperGeometricRV: "hypergeometric",
    rv.CauchyRV: "cauchy",
    rv.WaldRV: "wald",
    rv.StudentTRV: "t",
    rv.BernoulliRV: "bernoulli",
    rv.LaplaceRV: "laplace",
    rv.BinomialRV: "binomial",
    rv.NegBinomialRV: "negative_binomial",
    rv.BetaBinomialRV: "betabinom",
    rv.MultinomialRV: "multinomial",
    rv.IntegersRV: "integers",
}
_SAMPLERS: dict[type | str, Rule] = {
    rv.ParetoRV: lambda g, size, a, scale: (g.pareto(a, size) + 1) * scale,
    rv.HalfCauchyRV: lambda g, size, loc, scale: loc + abs(g.cauchy(0.0, scale, size)),
    rv.InvGammaRV: lambda g, size, a, scale: g.invgamma(a, 0.0, scale, size),
    rv.GenGammaRV: lambda g, size, a, p, scale: g.gamma(a / p, 1.0, size) ** (1 / p) * scale,
    rv.TruncExponentialRV: lambda g, size, end, loc, scale: (
        loc - scale * dw.log1p(g.uniform(size=size) * dw.expm1(-1.0 * end))
    ),
    f"{_CONTINUOUS}.TruncatedNormalRV": lambda g, size, mu, sigma, lower, upper: g.truncnorm(
        (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma, size
    ),
    f"{_CONTINUOUS}.WaldRV": lambda g, size, mu, lam, shift: g.wald(mu, lam, size) + shift,
    f"{_CONTINUOUS}.BetaClippedRV": lambda g, size, a, b: dw.clip(
        g.beta(a, b, size), np.nextafter(0, 1), np.nextafter(1, 0)
    ),
    f"{_CONTINUOUS}.RiceRV": lambda g, size, b, sigma: dw.hypot(
        g.normal(b * sigma, sigma, size), g.normal(0.0, sigma, size)
    ),
    f"{_CONTINUOUS}.MoyalRV": lambda g, size, mu, sigma: (
        mu - 2.0 * sigma * dw.log(abs(g.normal(size=size)))
    ),
    "pymc.distributions.discrete.DiscreteUniformRV": lambda g, size, lower, upper: g.integers(
        lower, upper, size, endpoint=True
    ),
}
_SAMPLERS |= {kind: _method(name) for kind, name in _SAME_PARAMETERS.items()}
rule.update({kind: functools.partial(_draw, sample) for kind, sample in _SAMPLERS.items()})


@_sampler(rv.CategoricalRV)
def _categorical(g: Generator, size: Shape, p: Tensor) -> Tensor:
    # PyTensor refuses no chances, and prior draws of cutpoints out of order give negative ones,
    # or NaN with a probit.
    weights = dw.fmax(cast(p, "float64"), 0)
    return g.categorical(weights / weights.sum(-1, keepdims=True), size)


def _by_cholesky(g: Generator, size: Shape, mean: Tensor, cov: Tensor) -> Tensor:
    return g.multivariate_normal(mean, symmetric(cov, lower=True), size)


def _by_eigenvalues(g: Generator, size: Shape, mean: Tensor, cov: Tensor) -> Tensor:
    """Users pick this for a covariance that rounding has left a little short of semidefinite."""
    values, vectors = dw.linalg.eigh(cov)
    noise = g.normal(0.0, dw.sqrt(abs(values)), (*size, cov.shape[-1]))
    return mean + (noise[..., None, :] @ vectors.mT)[..., 0, :]


@rule(rv.MvNormalRV)
def _multivariate_normal(t: Translator, node: Apply, *inputs: Any) -> Any:
    return _draw(
        _by_cholesky if node.op.method == "cholesky" else _by_eigenvalues, t, node, *inputs
    )


@_sampler(f"{_CONTINUOUS}.SkewNormalRV")
def _skew_normal(g: Generator, size: Shape, mu: Tensor, sigma: Tensor, alpha: Tensor) -> Tensor:
    skewed = alpha * g.halfnorm(0.0, sigma, size) + g.normal(0.0, sigma, size)
    return mu + skewed / dw.hypot(1.0, cast(alpha, "float64"))


@_sampler(f"{_CONTINUOUS}.SkewStudentTRV")
def _skew_t(g: Generator, size: Shape, a: Tensor, b: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    """Jones and Faddy's, with a beta draw written as two gammas so that both tails are accurate."""
    x, y = g.gamma(a, size=size), g.gamma(b, size=size)
    return mu + sigma * dw.sqrt(cast(a, "float64") + b) * (x - y) / (2 * dw.sqrt(x) * dw.sqrt(y))


@_sampler(f"{_CONTINUOUS}.InterpolatedRV")
def _interpolated(g: Generator, size: Shape, x: Tensor, pdf: Tensor, cdf: Tensor) -> Tensor:
    level = g.uniform(size=size)
    at = dw.clip(dw.searchsorted(cdf, level) - 1, 0, x.shape[0] - 2)
    slope, mass = (dw.diff(pdf) / dw.diff(x))[at], level - cdf[at]
    # The root of `pdf*d + slope*d**2/2 = mass`, in the form that holds at a slope of zero.
    return x[at] + 2 * mass / (pdf[at] + dw.sqrt(dw.maximum(pdf[at] ** 2 + 2 * slope * mass, 0)))


@_sampler(f"{_MULTIVARIATE}.MatrixNormalRV")
def _matrix_normal(g: Generator, size: Shape, mu: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return mu + rows @ g.normal(size=(*size, rows.shape[-1], columns.shape[-1])) @ columns.mT


@_sampler(f"{_MULTIVARIATE}.CARRV")
def _car(
    g: Generator, size: Shape, mu: Tensor, w: Tensor, alpha: Tensor, tau: Tensor, is_valid: Tensor
) -> Tensor:
    alpha = checked(alpha, abs(alpha) < 1, "the domain of alpha is: -1 < alpha < 1")
    alpha = checked(alpha, is_valid, "W must be a valid adjacency matrix")
    degrees = dw.eye(w.shape[-1]) * w.sum(-1)[..., None]
    factor = dw.linalg.cholesky(tau[..., None, None] * (degrees - alpha[..., None, None] * w))
    noise = g.normal(size=(*size, w.shape[-1], 1))
    return mu + dw.linalg.solve_triangular(factor, noise, trans=1, lower=True)[..., 0]


@_sampler(f"{_MULTIVARIATE}.StickBreakingWeightsRV")
def _stick_breaking(g: Generator, size: Shape, alpha: Tensor, count: Tensor) -> Tensor:
    shares = g.beta(1.0, alpha[..., None], (*size, length(count)))
    left = dw.cumulative_prod(1 - shares, axis=-1, include_initial=True)
    return dw.concatenate([left[..., :-1] * shares, left[..., -1:]], -1)


@rule(f"{_CONTINUOUS}.FlatRV", f"{_CONTINUOUS}.HalfFlatRV", f"{_MULTIVARIATE}.ICARRV")
def _improper(t: Translator, node: Apply, key: Tensor, size: Any, *inputs: Tensor) -> Any:
    """These have no draws, but a graph may still ask for their shapes."""
    message = f"cannot draw from the improper distribution {node.op.name}"
    t.exceptions[message] = NotImplementedError
    support = inputs[0].shape[-1:] if node.op.ndim_supp else ()
    shape = (*_batch_shape(node, size, inputs), *support)
    return key, checked(dw.zeros(shape), dw.asarray(False), message)


def _along(x: Tensor, rank: int, size: Shape, picks: Tensor) -> Tensor:
    """The rows of `x` at `picks`, in each batch element. `x` has `rank` axes of its own."""
    if rank == 0:
        return picks
    if x.ndim == rank:
        return x[picks]
    spare = (...,) + (None,) * (picks.ndim - len(size))
    batch = dw.meshgrid(*map(dw.arange, size), indexing="ij", sparse=True)
    whole = dw.broadcast_to(x, (*size, *x.shape[-rank:]))
    return whole[*(index[spare] for index in batch), picks]


@rule(rv.PermutationRV, rv.ChoiceWithoutReplacement)
def _ordering(t: Translator, node: Apply, key: Tensor, size: Any, *inputs: Tensor) -> Any:
    g, next_key = t.draw_from(key)
    batch, ranks = _batch_shape(node, size, inputs), node.op.ndims_params
    x, *options = map(_unpadded, inputs, ranks)
    if ranks[0] == 0 and x.ndim:
        return NotImplemented
    count = x.shape[-ranks[0]] if ranks[0] else length(x)
    if not options:
        picks = g.permutation(count, size=batch)
    else:
        *weights, support = options
        p = weights[0] if weights else dw.full((count,), 1 / count) if batch else None
        p = None if p is None else dw.broadcast_to(p, (*batch, count))
        picks = g.choice(count, lengths(support[(0,) * (support.ndim - 1)]), replace=False, p=p)
    return next_key(), _along(x, ranks[0], batch, picks)


@rule(DefaultGeneratorMakerOp)
def _default_rng(t: Translator, node: Apply, seed: Tensor | None) -> Any:
    if seed is None:
        return t.rng.key()
    return NotImplemented if seed.size != 1 else cast(seed.reshape(()), "uint64")
