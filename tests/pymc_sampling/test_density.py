"""`dw.pymc.logp_and_grad`, against PyMC's own log-density."""

import dimwise as dw
import numpy as np
import pymc as pm
import pytest
from pymc.blocking import DictToArrayBijection

from benchmarks.pymc_models import MODELS


def assert_matches_pymc(model, rtol=1e-9):
    """The value must be PyMC's, and the gradient must give PyMC's slope in a random direction."""
    rng, start = np.random.default_rng(0), DictToArrayBijection.map(model.initial_point())
    vector = start.data + rng.uniform(-0.3, 0.3, start.data.size)
    logp, gradient = dw.pymc.logp_and_grad(model)(vector)

    reference, step = model.compile_logp(), rng.normal(size=vector.size) * 1e-5
    here, ahead, behind = (
        reference(DictToArrayBijection.rmap(start._replace(data=at)))
        for at in (vector, vector + step, vector - step)
    )
    np.testing.assert_allclose(logp, here, rtol)
    np.testing.assert_allclose(gradient @ step, (ahead - behind) / 2, 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_everyday_models(name):
    assert_matches_pymc(MODELS[name]())


def test_lengths_that_come_from_data():
    with pm.Model(coords={"k": "abc", "t": range(2), "none": []}) as model:
        x = pm.Data("x", np.arange(4.0))
        pm.Dirichlet("w", np.ones(3), dims="k")
        pm.ZeroSumNormal("z", dims="k")
        pm.Normal("empty", dims="none")
        pm.Flat("flat", shape=x.shape)
        step = {"mu": np.zeros(3), "cov": np.eye(3)}
        pm.MvGaussianRandomWalk("walk", **step, init_dist=pm.MvNormal.dist(**step), dims=("t", "k"))
        low = pm.Normal("low", x)
        pm.Uniform("above", low, low + 2)
        pm.Potential("pull", -((model["flat"] - low) ** 2))
    assert_matches_pymc(model)
    pm.set_data({"x": np.arange(2.0)}, model)
    assert_matches_pymc(model)


@pytest.mark.parametrize(("check_bounds", "is_finite"), [(True, False), (False, True)])
def test_bounds_are_checked_if_the_model_asks(check_bounds, is_finite):
    with pm.Model(check_bounds=check_bounds):
        pm.Bernoulli("y", pm.Normal("p"), observed=1)
        assert np.isfinite(dw.pymc.logp_and_grad()([1.5])[0]) == is_finite


def test_discrete_unknowns_are_named():
    with pm.Model() as model:
        pm.Poisson("count", 3)
    with pytest.raises(TypeError, match="'count'"):
        dw.pymc.logp_and_grad(model)
