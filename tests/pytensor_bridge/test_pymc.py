"""PyMC's own samplers and optimisers on the linker."""

import dimwise as dw
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from dimwise.pytensor import FallbackWarning, Translator
from python_linker import PYTHON, assert_same

DATA = np.array([0.3, 1.9, 1.2, 0.8, 2.4, 1.4])
MEAN, SD = DATA.sum() / 7, 7**-0.5
QUIET = {"progressbar": False, "random_seed": 1, "backend": "dimwise"}
ON_DIMWISE = {"compile_kwargs": {"mode": "DIMWISE"}}


def conjugate():
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Deterministic("twice", 2 * mean)
        pm.Normal("y", mean, observed=pm.Data("data", DATA))
    return model


def sample(**options):
    options = {"chains": 1, "tune": 200, "compute_convergence_checks": False} | QUIET | options
    return pm.sample(600, **options).posterior


@pytest.mark.parametrize("step", [pm.NUTS, pm.Metropolis, pm.Slice])
def test_step_methods(step):
    with conjugate():
        draws = sample(step=step(**ON_DIMWISE))
    np.testing.assert_allclose([draws["mean"].mean(), draws["mean"].std()], [MEAN, SD], atol=0.1)
    np.testing.assert_array_equal(draws["twice"], 2 * draws["mean"])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_discrete_unknowns_in_several_processes(start):
    with pm.Model():
        kind = pm.Categorical("kind", [0.2, 0.3, 0.5])
        pm.Normal("y", kind + pm.Normal("shift"), observed=0.0)
        draws = sample(chains=2, cores=2, mp_ctx=start)
    chances = [0.2, 0.3, 0.5] * np.exp(-(np.arange(3) ** 2) / 4)
    shares = np.bincount(draws["kind"].values.ravel()) / draws["kind"].size
    np.testing.assert_allclose(shares, chances / chances.sum(), atol=0.07)


def test_optimisers():
    with conjugate():
        assert pm.find_MAP(progressbar=False, **ON_DIMWISE)["mean"] == pytest.approx(MEAN)
        fit = pm.fit(3000, obj_optimizer=pm.adam(learning_rate=0.01), **QUIET)
    np.testing.assert_allclose([fit.mean.eval(), fit.std.eval()], [[MEAN], [SD]], atol=0.1)


def test_minibatches():
    data = np.random.default_rng(1).normal(3, 1, 500)
    with pm.Model():
        pm.Normal("y", pm.Flat("mean"), observed=pm.Minibatch(data, batch_size=50), total_size=500)
        fit = pm.fit(1500, obj_optimizer=pm.adam(learning_rate=0.02), **QUIET)
    np.testing.assert_allclose(fit.mean.eval(), data.mean(), atol=0.1)


def test_predictions_follow_new_data():
    with conjugate():
        prior = pm.sample_prior_predictive(500, random_seed=1, backend="dimwise")
        pm.set_data({"data": np.zeros(2)})
        drawn = pm.sample_posterior_predictive(prior.prior.to_dataset(), **QUIET)
    residuals = drawn.posterior_predictive["y"] - prior.prior["mean"]
    assert residuals.shape == (1, 500, 2)
    assert residuals.std() == pytest.approx(1, abs=0.1)


def processes():
    x = np.linspace(0, 3, 7)[:, None]
    y, cov = np.sin(x[:, 0]), pm.gp.cov
    with pm.Model() as model:
        length, scale = pm.Gamma("length", 2, 2), pm.HalfNormal("scale")
        kernel = scale**2 * cov.Matern32(1, length) + cov.Periodic(1, 2, length) * cov.Linear(1, 0)
        pm.gp.Latent(cov_func=kernel + cov.WhiteNoise(0.1)).prior("latent", x)
        pm.gp.TP(scale_func=cov.RatQuad(1, 2, length), nu=4).prior("heavy", x[::2])
        pm.gp.HSGP([5], c=2, cov_func=cov.ExpQuad(1, length)).prior("basis", x)
        pm.gp.HSGPPeriodic(3, cov_func=cov.Periodic(1, 2, length)).prior("cycle", x)
        pm.gp.MarginalApprox(cov_func=kernel).marginal_likelihood("few", x, x[::3], y, scale)
        grid = pm.gp.MarginalKron(cov_funcs=[cov.Exponential(1, length), cov.Cosine(1, length)])
        grid.marginal_likelihood("grid", [x[:3], x[:2]], y[:6], scale)
    return model


def named():
    with pm.Model(coords={"group": range(3), "row": range(6), "kind": range(2)}) as model:
        group = pmd.Data("which", np.array([0, 1, 2, 2, 1, 0]), dims="row")
        effect = pmd.ZeroSumNormal("effect", pmd.HalfNormal("scale"), core_dims="group")
        shares = pmd.Dirichlet("shares", pmd.as_xtensor([2.0, 3], dims=["kind"]), core_dims="kind")
        slopes = pmd.StudentT("slopes", 4, dims=("kind", "group"))
        mean = (effect + slopes.dot(shares)).isel(group=group)
        pmd.Normal("y", mean, observed=pmd.as_xtensor(DATA, dims=["row"]))
    return model


@pytest.mark.parametrize("build", [processes, named])
def test_models(build):
    model = build()
    rng = np.random.default_rng(1)
    point = {name: x + rng.normal(0, 0.2, x.shape) for name, x in model.initial_point().items()}
    outputs = [model.logp(), model.dlogp()]
    expected = model.compile_fn(outputs, mode=PYTHON)(point)
    assert_same(model.compile_fn(outputs, mode="DIMWISE")(point), expected, rtol=1e-8)

    tensors = {x: dw.tensor(x.name, point[x.name].shape) for x in model.value_vars}
    logp = Translator(tensors)(model.logp())
    gradient = dw.concatenate([x.ravel() for x in dw.grad(logp, list(tensors.values()))])
    assert_same(dw.function(list(tensors.values()), [logp, gradient])(**point), expected, rtol=1e-8)
    assert np.isfinite(pm.draw(model.free_RVs[-1], mode="DIMWISE")).all()


def test_a_simulator_runs_its_own_code():
    with pm.Model():
        x = pm.Simulator("x", lambda rng, a, size: rng.normal(a, 1e-3, size), 5.0, shape=3)
    with pytest.warns(FallbackWarning, match="Simulator"):
        draws = pm.draw(x, 2, mode="DIMWISE", random_seed=1)
    np.testing.assert_allclose(draws, 5, atol=0.01)
    assert len(np.unique(draws)) == 6
