"""A model's dims: those that are inferred, those that clash, and those that do not fit."""

import re

import dimwise as dw
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from dimwise.pymc import Mismatch
from dimwise.pymc._dims import model_dims

COORDS = {"a": ["x", "y", "z"], "b": [1, 2, 3], "c": range(2)}


def quick_sample(model=None):
    return dw.pymc.sample(5, tune=5, chains=2, random_seed=1, progressbar=False, model=model)


def test_coords_become_labels_where_they_can():
    days, pairs = pd.date_range("2020", periods=2), pd.MultiIndex.from_product([[1, 2], [3, 4]])
    with pm.Model(coords={"größe": "SM", "day": days, "pair": pairs}) as model:
        pm.Data("x", np.zeros(5), dims="row")
    assert model_dims(model) == {
        "größe": dw.Dim("größe", labels=["S", "M"]),
        "day": dw.Dim("day", labels=days),
        "pair": dw.Dim("pair", 4),
        "row": dw.Dim("row", 5),
    }


def test_deterministics_get_the_dims_that_are_certain():
    with pm.Model(coords=COORDS):
        u, v = pm.Normal("u", dims="a"), pm.HalfNormal("v", dims=("c", "a"))
        rows = pm.Data("rows", [2, 2], dims="c")
        cases = {
            "sum": (u + v, ("c", "a")),
            "turned": (v.T, ("a", "c")),
            "product": (v @ u, ("c",)),
            "gathered": (u[rows], ("c",)),
            "inherited": (pt.exp(pm.Normal("w", u)), ("a",)),
            "softmax": (pt.special.softmax(v, axis=0), ("c", "a")),
            "outer": (u[:, None] * u, ("a", "outer_dim_0")),
            "part": (v[:, 1:], ("c", "part_dim_0")),
            "reversed": (u[::-1], ("reversed_dim_0",)),
            "shuffled": (u[[2, 0, 1]], ("shuffled_dim_0",)),
            "sorted": (pt.sort(u), ("sorted_dim_0",)),
            "clash": (u + pm.Normal("t", dims="b"), ("clash_dim_0",)),
        }
        for name, (value, _) in cases.items():
            pm.Deterministic(name, value)
        posterior = quick_sample().posterior
    assert {name: posterior[name].dims[2:] for name in cases} == {
        name: dims for name, (_, dims) in cases.items()
    }
    np.testing.assert_allclose(posterior["sum"], posterior["v"] + posterior["u"])
    assert list(posterior["turned"].a) == COORDS["a"]


def test_check_finds_each_pairing_of_different_dims():
    with pm.Model(coords=COORDS):
        u, v = pm.Normal("u", dims="a"), pm.Normal("v", dims="b")
        pm.Deterministic("total", pt.exp(u + v))
        pm.Deterministic("renamed", 2 * u, dims="b")
        pm.Potential("inner", pt.dot(u, v))
        pm.Normal("child", u, dims="b")
        pm.MvNormal("joint", u, np.eye(3), dims="b")
        pm.Normal("y", observed=pm.Data("seen", np.ones(3), dims="a"), dims="b")
        found = dw.pymc.check()
        posterior = quick_sample().posterior
    assert [(one.variable, sorted(one.dims)) for one in found] == [
        (name, ["a", "b"]) for name in ["total", "renamed", "inner", "child", "joint", "y"]
    ]
    assert found[0] == Mismatch("total", ("a", "b"), "Add")
    assert str(found[1]) == "in 'renamed', its declaration pairs dim 'a' with dim 'b'"
    expected = np.exp(posterior["u"].to_numpy() + posterior["v"].to_numpy())
    np.testing.assert_allclose(posterior["total"], expected)


def test_check_accepts_what_is_usual_in_pymc():
    with pm.Model(coords=COORDS | {"a2": COORDS["a"]}):
        u = pm.Normal("u", dims="a")
        pm.Normal("indexed", u[np.arange(3)], dims="b")
        pm.Normal("steps", u[1:] - u[:-1], dims="c")
        pm.MvNormal("joint", u, pm.Data("cov", np.eye(3), dims=("a", "a2")), dims=("c", "a"))
        weights = pm.Dirichlet("weights", np.ones(3), dims="a")
        pm.Categorical("pick", weights, dims="b")
        pm.NormalMixture("mixed", weights, u, 1, observed=[1, 2, 3], dims="b")
        pm.GaussianRandomWalk("walk", u, init_dist=pm.Normal.dist(), dims=("a", "b"))
        pmd.Deterministic("crossed", pmd.Normal("p", dims="a") + pmd.Normal("q", dims="b"))
        assert dw.pymc.check() == []


@pytest.mark.parametrize("entry", [dw.pymc.check, dw.pymc.logp_and_grad, quick_sample])
@pytest.mark.parametrize("coords", [{"home": range(7)}, {}])
@pytest.mark.parametrize("stale", ["price", "noise", "y"])
def test_stale_data_is_named(entry, coords, stale):
    with pm.Model(coords=coords) as model:
        area = pm.Data("area", np.ones(7), dims="home")
        if stale == "price":
            pm.Normal(
                "y", area * pm.Normal("b"), observed=pm.Data("price", np.ones(7), dims="home")
            )
        elif stale == "noise":
            pm.Normal("noise", area, np.arange(1.0, 8), dims="home")
        else:
            pm.Normal("y", area * pm.Normal("b"), observed=np.ones(7))
        pm.set_data({"area": np.ones(5)}, coords={"home": range(5)} if coords else None)
    with pytest.raises(dw.ShapeError) as error:
        entry(model)
    assert all(word in str(error.value) for word in [repr(stale), "home", "length 5", "length 7"])


def test_coords_that_cannot_fit_the_result_are_refused_before_sampling():
    with pm.Model(coords=COORDS) as model:
        pm.Deterministic("tail", pm.Normal("u", dims="a")[1:], dims="a")
    with pytest.raises(dw.ShapeError, match=r"'tail' has length 2 along dim 'a'.* length 3"):
        quick_sample(model)


def test_an_index_out_of_range_names_its_variable():
    with pm.Model(coords=COORDS) as model:
        pm.Normal("y", pm.Normal("u", dims="a")[pm.Data("rows", [0, 3])], observed=[0, 1])
    with pytest.raises(IndexError, match="'y'"):
        quick_sample(model)


@pytest.mark.parametrize("entry", [dw.pymc.logp_and_grad, dw.pymc.sample_prior_predictive])
def test_a_line_in_a_shape_error_is_the_users(entry):
    with pm.Model() as model:
        levels = pt.unique(pm.Data("old", [1, 2])) + pt.unique(pm.Data("new", [1, 2, 3]))
        pm.Normal("z", shape=levels.sum())
    with pytest.raises(dw.ShapeError, match=rf"^in 'z', .* at {re.escape(__file__)}:"):
        entry(model=model)


@pytest.mark.parametrize("entry", [dw.pymc.check, dw.pymc.logp_and_grad, quick_sample])
def test_data_of_one_row_is_named(entry):
    with pm.Model() as model:
        pm.Normal("y", pm.Data("x", [1.0]) * pm.Normal("b"), observed=pm.Data("seen", [1.0, 2.0]))
    with pytest.raises(dw.ShapeError, match=r"in 'y', .* length 1 .* length 2"):
        entry(model)


@pytest.mark.parametrize("entry", [dw.pymc.check, dw.pymc.logp_and_grad, quick_sample])
def test_stale_observations_with_named_dims_are_named(entry):
    with pm.Model(coords={"home": range(3)}) as model:
        mean = pmd.Data("area", np.ones(3), dims=("home",)) * pmd.Normal("b")
        pmd.Normal("y", mean, observed=pmd.as_xtensor(np.ones(3), dims=("home",)))
        pm.set_data({"area": np.ones(2)}, coords={"home": range(2)})
    with pytest.raises(dw.ShapeError, match=r"'y' has length 3 along dim 'home'.* length 2"):
        entry(model)
