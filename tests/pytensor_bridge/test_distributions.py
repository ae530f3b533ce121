"""Every distribution of PyMC: its log-density, our gradient of that, and the law of its draws."""

# The tables hold keyword arguments, and read best as such.
# ruff: noqa: C408

import functools

import dimwise as dw
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.sparse
from dimwise.pytensor import Translator
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import ancestors
from python_linker import PYTHON, assert_same, assert_same_law, compiled

COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 1.5]])
RING = np.roll(np.eye(4, dtype=int), 1, 0) + np.roll(np.eye(4, dtype=int), -1, 0)
MEAN, WEIGHTS = [0.5, -1.0, 2.0], [0.2, 0.5, 0.3]
DRAWS = 3000


def p(value):
    """A parameter, in which gradients are compared."""
    value = np.array(value, float)
    return pytensor.shared(value, "parameter", shape=value.shape)


def cov():
    root = p(np.linalg.cholesky(COV))
    return root @ root.T


def weights():
    return pt.special.softmax(p(np.log(WEIGHTS)), axis=-1)


def normal(shape=()):
    return pm.Normal.dist(p(0.3), p(1.2), shape=shape)


def autoregression(mean, size):
    def step(last, mean):
        draw = pm.Normal.dist(mean + 0.5 * last, 1.0)
        return draw, pm.pytensorf.collect_default_updates([draw])

    return pytensor.scan(step, outputs_info=[pt.zeros(())], non_sequences=[mean], n_steps=4)[0]


# The part of a name before any comma is PyMC's for the distribution.
ARGUMENTS = {
    "AR": lambda: dict(
        rho=p([0.2, 0.5, -0.3]), sigma=p(0.7), constant=True, init_dist=normal(2), steps=4
    ),
    "AsymmetricLaplace": lambda: dict(kappa=p(1.5), mu=p(0.5), b=p(2)),
    "Bernoulli": lambda: dict(p=p([0.3, 0.8])),
    "Bernoulli, logit": lambda: dict(logit_p=p([-1, 2])),
    "Beta": lambda: dict(alpha=p([0.7, 3]), beta=p(2)),
    "BetaBinomial": lambda: dict(n=9, alpha=p(2), beta=p([0.5, 4])),
    "Binomial": lambda: dict(n=[5, 200], p=p(0.3)),
    "CAR": lambda: dict(mu=p([0, 1, 2, 3]), W=RING, alpha=p(0.6), tau=p(2)),
    "CAR, sparse": lambda: dict(
        mu=p([0, 1, 2, 3]), W=scipy.sparse.csr_matrix(RING), alpha=p(0.6), tau=p(2)
    ),
    "Categorical": lambda: dict(p=weights(), shape=2),
    "Cauchy": lambda: dict(alpha=p(1), beta=p([0.5, 2])),
    "Censored": lambda: dict(dist=normal(), lower=-0.2, upper=0.9, shape=8),
    "Censored, counts": lambda: dict(dist=pm.Poisson.dist(p(3)), lower=2, upper=4, shape=8),
    "ChiSquared": lambda: dict(nu=p([1.5, 6])),
    "DiracDelta": lambda: dict(c=3, shape=2),
    "Dirichlet": lambda: dict(a=p([[0.8, 2, 5], [1, 1, 3]])),
    "DirichletMultinomial": lambda: dict(n=12, a=p([0.8, 2, 5])),
    "DiscreteUniform": lambda: dict(lower=-2, upper=[1, 6]),
    "DiscreteWeibull": lambda: dict(q=p(0.8), beta=p([0.9, 1.6])),
    "EulerMaruyama": lambda: dict(
        dt=0.1,
        sde_fn=lambda x, a, b: (-a * x, b),
        sde_pars=(p(2), p(0.5)),
        init_dist=normal(),
        steps=4,
    ),
    "ExGaussian": lambda: dict(mu=p(1), sigma=p(0.5), nu=p([0.01, 2])),
    "Exponential": lambda: dict(lam=p([0.5, 3])),
    "Flat": lambda: dict(shape=2),
    "GARCH11": lambda: dict(
        omega=p(0.5), alpha_1=p(0.3), beta_1=p(0.4), initial_vol=p(1.2), steps=4
    ),
    "Gamma": lambda: dict(alpha=p([0.6, 4]), beta=p(2)),
    "GaussianRandomWalk": lambda: dict(mu=p(0.2), sigma=p(0.6), init_dist=normal(), steps=3),
    "Geometric": lambda: dict(p=p([0.2, 0.7])),
    "Gumbel": lambda: dict(mu=p(1), beta=p([0.5, 2])),
    "HalfCauchy": lambda: dict(beta=p([0.5, 2]), shape=2),
    "HalfFlat": lambda: dict(shape=2),
    "HalfNormal": lambda: dict(sigma=p([0.5, 2])),
    "HalfStudentT": lambda: dict(nu=p(3), sigma=p([0.5, 2]), shape=2),
    "HurdleGamma": lambda: dict(psi=p(0.6), alpha=p(2), beta=p(3), shape=5, default_transform=None),
    "HurdleLogNormal": lambda: dict(
        psi=p(0.6), mu=p(0.2), sigma=p(0.7), shape=5, default_transform=None
    ),
    "HurdleNegativeBinomial": lambda: dict(psi=p(0.6), mu=p(3), alpha=p(2), shape=3),
    "HurdlePoisson": lambda: dict(psi=p(0.6), mu=p(2), shape=3),
    "HyperGeometric": lambda: dict(N=20, k=np.array([7, 12]), n=9),
    "ICAR": lambda: dict(W=RING, sigma=p(1.5)),
    "Interpolated": lambda: dict(
        x_points=np.array([0.0, 1, 1.5, 4]), pdf_points=np.array([0.0, 2, 2, 0.5]), shape=6
    ),
    "InverseGamma": lambda: dict(alpha=p([1.5, 5]), beta=p(2)),
    "KroneckerNormal": lambda: dict(mu=p(np.arange(6)), covs=[cov(), COV[:2, :2]], sigma=p(0.5)),
    "Kumaraswamy": lambda: dict(a=p([0.7, 3]), b=p(2)),
    "LKJCholeskyCov": lambda: dict(
        n=3, eta=2.0, sd_dist=pm.Exponential.dist(p(1.5)), compute_corr=False
    ),
    "LKJCorr": lambda: dict(n=3, eta=1.5),
    "Laplace": lambda: dict(mu=p(1), b=p([0.5, 2])),
    "LogNormal": lambda: dict(mu=p(1), sigma=p([0.5, 2])),
    "Logistic": lambda: dict(mu=p(1), s=p([0.5, 2])),
    "LogitNormal": lambda: dict(mu=p(1), sigma=p([0.5, 2])),
    "MatrixNormal": lambda: dict(mu=p(np.ones((3, 2))), rowcov=cov(), colcov=COV[:2, :2]),
    "Mixture": lambda: dict(
        w=weights(),
        comp_dists=[normal(), pm.Laplace.dist(p(3), 1), pm.StudentT.dist(p(4), mu=-2)],
        shape=2,
    ),
    "Mixture, of vectors": lambda: dict(
        w=weights(), comp_dists=pm.MvNormal.dist(p(COV * 3), cov())
    ),
    "Moyal": lambda: dict(mu=p(1), sigma=p([0.5, 2])),
    "Multinomial": lambda: dict(n=[4, 30], p=weights()),
    "MvGaussianRandomWalk": lambda: dict(
        mu=p(MEAN), cov=cov(), init_dist=pm.MvNormal.dist(0, COV), steps=2
    ),
    "MvNormal": lambda: dict(mu=p([MEAN, WEIGHTS]), cov=cov()),
    "MvNormal, factor": lambda: dict(mu=p(MEAN), chol=pt.tril(p(COV))),
    "MvNormal, precision": lambda: dict(mu=p(MEAN), tau=cov()),
    "MvStudentT": lambda: dict(nu=p(4), mu=p(MEAN), scale=cov()),
    "MvStudentTRandomWalk": lambda: dict(
        nu=p(4), mu=p(MEAN), scale=cov(), init_dist=pm.MvNormal.dist(0, COV), steps=2
    ),
    "NegativeBinomial": lambda: dict(mu=p([2, 30]), alpha=p(1.5)),
    "Normal": lambda: dict(mu=p(1), tau=p([0.5, 2])),
    "NormalMixture": lambda: dict(w=weights(), mu=p(MEAN), sigma=p(WEIGHTS), shape=2),
    "OrderedLogistic": lambda: dict(eta=p([0.2, 1]), cutpoints=p([-1, 0.5, 2])),
    "OrderedMultinomial": lambda: dict(eta=p(0.2), cutpoints=p([-1, 0.5, 2]), n=9),
    "OrderedProbit": lambda: dict(eta=p([0.2, 1]), cutpoints=p([-1, 0.5, 2]), sigma=p(1.3)),
    "Pareto": lambda: dict(alpha=p([1.5, 4]), m=p(2)),
    "Poisson": lambda: dict(mu=p([0.7, 40])),
    "RandomWalk": lambda: dict(
        init_dist=normal(), innovation_dist=pm.Laplace.dist(p(0.1), p(1)), steps=3
    ),
    "Rice": lambda: dict(nu=p([0.5, 3]), sigma=p(1.5)),
    "SkewNormal": lambda: dict(mu=p(1), sigma=p(2), alpha=p([-3, 0.8])),
    "SkewStudentT": lambda: dict(a=p([1.5, 6]), b=p(3), mu=p(1), sigma=p(2)),
    "StickBreakingWeights": lambda: dict(alpha=p([1.5, 4]), K=3),
    "StudentT": lambda: dict(nu=p([1.5, 9]), mu=p(1), sigma=p(2)),
    "Triangular": lambda: dict(lower=p(-1), c=p([0, 2.5]), upper=p(3)),
    "Truncated": lambda: dict(dist=pm.Logistic.dist(p(0.5), p(1)), lower=p(-1), upper=p([0.5, 4])),
    "Truncated, by rejection": lambda: dict(
        dist=pm.Wald.dist(p(1), p(2)), lower=p(0.4), upper=p([1.5, 4])
    ),
    "Truncated, gamma": lambda: dict(dist=pm.Gamma.dist(p(2.5), p(1.5)), lower=p(0.5), upper=3),
    "Truncated, t": lambda: dict(dist=pm.StudentT.dist(p(4), mu=p(0.3), sigma=p(1)), lower=-1),
    "Truncated, counts": lambda: dict(dist=pm.Poisson.dist(p(3)), lower=2, upper=[4, 9]),
    "TruncatedNormal": lambda: dict(mu=p(1), sigma=p(2), lower=p([-1, 6]), upper=p(8)),
    "TruncatedNormal, one side": lambda: dict(mu=p(1), sigma=p(2), upper=p([0, 3])),
    "Uniform": lambda: dict(lower=p(-1), upper=p([0, 3])),
    "VonMises": lambda: dict(mu=p(2.5), kappa=p([0.5, 9])),
    "Wald": lambda: dict(mu=p([0.5, 2]), lam=p(3), alpha=p(0.01)),
    "Weibull": lambda: dict(alpha=p([0.7, 3]), beta=p(2)),
    "Wishart": lambda: dict(nu=p(5), V=cov()),
    "WishartBartlett": lambda: dict(S=COV, nu=5),
    "ZeroInflatedBinomial": lambda: dict(psi=p(0.6), n=8, p=p(0.4), shape=5),
    "ZeroInflatedNegativeBinomial": lambda: dict(psi=p(0.6), mu=p(3), alpha=p(2), shape=5),
    "ZeroInflatedPoisson": lambda: dict(psi=p(0.6), mu=p(2), shape=5),
    "ZeroSumNormal": lambda: dict(sigma=p(1.5), shape=(2, 3), n_zerosum_axes=2),
    "CustomDist": lambda: dict(
        dist=lambda size: pt.exp(pm.Gumbel.dist(0.2, 0.5, size=size)) + 1, shape=2
    ),
    "Normal, ordered": lambda: dict(mu=p([-20, 0, 20]), transform=transforms.ordered),
    "Gamma, chained": lambda: dict(
        mu=p([1, 20, 50]),
        sigma=0.3,
        default_transform=transforms.Chain([transforms.log, transforms.ordered]),
    ),
    "Gamma, softplus": lambda: dict(
        alpha=p([2, 3]), beta=1, default_transform=transforms.log_exp_m1
    ),
    "Dirichlet, last left out": lambda: dict(a=p([2, 3, 4]), default_transform=transforms.sum_to_1),
    "Beta, interval": lambda: dict(
        alpha=p(2), beta=3, default_transform=transforms.Interval(-1, 2)
    ),
}
IMPROPER = ["Flat", "HalfFlat", "ICAR"]


def test_every_distribution_is_listed():
    aliases = {"DensityDist", "Lognormal"}
    bases = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
    need_outside_code = {"PolyaGamma", "Simulator"}
    assert set(pm.distributions.__all__) - set(ARGUMENTS) == aliases | bases | need_outside_code


@functools.cache
def model_of(name):
    with pm.Model() as model:
        getattr(pm, name.split(",")[0])("x", **ARGUMENTS[name]())
    return model


def check_density(logp, point):
    """Compares `logp` and its gradient in the values and the parameters with PyTensor's."""
    parameters = [x for x in ancestors([logp]) if x.name == "parameter"]
    values = point | {x: x.get_value() for x in parameters}
    wrt = [x for x in values if x.dtype == "float64"]

    # As PyMC does it, on a copy, since rewriting changes nodes in place.
    rewritten = rewrite_pregrad(pytensor.graph.clone_replace(logp))
    outputs = [rewritten, *pytensor.grad(rewritten, wrt, disconnected_inputs="ignore")]
    expected = compiled(list(point), outputs, PYTHON)(*point.values())
    assert all(np.isfinite(x).all() for x in expected)
    assert_same(compiled(list(point), outputs, "DIMWISE")(*point.values()), expected)

    tensors = {x: dw.tensor(f"x{at}", y.shape, x.dtype) for at, (x, y) in enumerate(values.items())}
    ours = Translator(tensors)(logp)
    function = dw.function(
        list(tensors.values()), [ours, *dw.grad(ours, [tensors[x] for x in wrt])]
    )
    assert_same(function(*values.values()), expected)


def drawn_point(model):
    """A value for each unknown, from a draw, as the log-density takes it."""
    values = []
    for rv in model.free_RVs:
        transform = model.rvs_to_transforms[rv]
        values.append(rv if transform is None else transform.forward(rv, *rv.owner.inputs))
    arrays = dw.function([], list(map(Translator(), values)))(seed=1)
    return dict(zip(model.value_vars, arrays, strict=True))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_log_density_and_gradient(name):
    model = model_of(name)
    if name in IMPROPER:
        [value] = model.value_vars
        check_density(model.logp(), {value: np.linspace(-1, 2, value.type.shape[0])})
    else:
        check_density(model.logp(), drawn_point(model))


@pytest.mark.parametrize("name", [name for name in ARGUMENTS if name not in IMPROPER])
def test_draws(name):
    rv = model_of(name)["x"]
    many = change_dist_size(rv, DRAWS, expand=True)
    reference = many
    if name.startswith("CAR"):
        # PyMC's own draws have the square of the covariance that its log-density has.
        precision = 2.0 * (2 * np.eye(4) - 0.6 * RING)
        reference = pm.MvNormal.dist(np.arange(4), tau=precision, size=DRAWS)
    # Without this rewrite, a rejection loop stores all the steps that it might take.
    frugal = (
        PYTHON.including("canonicalize", "scan")
        if name.startswith(("Hur", "Truncated,"))
        else PYTHON
    )
    expected = pm.draw(reference, random_seed=1, mode=frugal)
    assert_same_law(pm.draw(many, random_seed=2, mode="DIMWISE"), expected)
    lanes = {dw.tensor("lane"): dw.zeros(DRAWS)}
    assert_same_law(dw.vmap(Translator()(rv), lanes).eval(seed=3), expected)


@pytest.mark.parametrize("name", IMPROPER)
def test_improper_distributions_have_no_draws(name):
    with pytest.raises(NotImplementedError, match="improper"):
        pm.draw(model_of(name)["x"], mode="DIMWISE")


def test_distribution_functions_and_quantiles():
    checked = 0
    for name in ARGUMENTS:
        rv = model_of(name)["x"]
        if name in IMPROPER or "," in name or getattr(rv.owner.op, "ndim_supp", 1):
            continue
        value = Translator()(rv).eval(seed=1)
        for function, at in [(pm.logcdf, value), (pm.icdf, np.full(value.shape, 0.3))]:
            try:
                result = function(rv, at)
            except (NotImplementedError, TypeError):
                continue
            assert_same([Translator()(result).eval()], [result.eval(mode=PYTHON)])
            checked += 1
    assert checked > 60


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_missing_data():
    data = np.array([[0.5, np.nan, 1.0], [np.nan, np.nan, 2.0], [0.1, 0.2, 0.3]])
    with pm.Model() as model:
        pm.Gamma("scalars", p([2, 3, 4]), p(2), observed=data)
        pm.MvNormal("vectors", p(MEAN), cov(), observed=data)
        pm.Poisson("counts", p(3), observed=np.array([1, np.nan, 4]))
    check_density(model.logp(), drawn_point(model))


def test_custom_densities():
    with pm.Model() as model:
        mean = pm.CustomDist("mean", p(0.5), logp=lambda x, a: -((x - a) ** 4))
        pm.CustomDist("series", mean, dist=autoregression, observed=np.arange(4.0))
        pm.CustomDist(
            "most", mean, dist=lambda m, size: pm.Normal.dist(m, size=3).max(), observed=1
        )
    check_density(model.logp(), {model.value_vars[0]: np.array(0.2)})


@pytest.mark.parametrize(
    ("distribution", "observed", "at", "expected"),
    [
        (lambda t: pm.Bernoulli.dist(pt.sigmoid(t)), 0, 40, [-40, -1]),
        (lambda t: pm.Bernoulli.dist(logit_p=t), 1, -800, [-800, 1]),
        (lambda t: pm.Binomial.dist(3, logit_p=t), 0, 50, [-150, -3]),
        (lambda t: pm.Poisson.dist(pt.exp(t)), 1, -800, [-800, 1]),
        (lambda t: pm.Categorical.dist(pt.special.softmax([t, 0], axis=0)), 1, 800, [-800, -1]),
    ],
)
def test_far_tails_are_stable(distribution, observed, at, expected):
    t, ours = pt.dscalar(), dw.tensor("t")
    logp = Translator({t: ours})(pm.logp(distribution(t), observed))
    np.testing.assert_allclose(dw.function([ours], [logp, dw.grad(logp, ours)])(at), expected)


def test_a_factor_is_not_recovered_from_its_badly_conditioned_product():
    with pm.Model() as model:
        pm.Wishart("x", p(5), cov())
    check_density(model.logp(), {model.value_vars[0]: np.array([30.0, 1e3, -30, 2, 3, -20])})
