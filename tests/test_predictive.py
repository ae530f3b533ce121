"""Predictions and log-likelihoods, against PyMC's own on its Python back end."""

import copy
import io
import logging
import warnings

import dimwise as dw
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from dimwise.pymc import _blocks
from dimwise.pymc import compute_log_likelihood as log_likelihood
from dimwise.pymc import sample_posterior_predictive as posterior_predictive
from dimwise.pymc import sample_prior_predictive as prior_predictive
from scipy import stats

pytestmark = pytest.mark.filterwarnings("error::dimwise.pytensor.FallbackWarning")

HOMES = [f"h{at}" for at in range(12)]


@pytest.fixture(autouse=True)
def _pymc_in_python():
    mode = pytensor.compile.mode.Mode("py", "fast_compile")
    with pytensor.config.change_flags(mode=mode, cxx=""):
        yield


def homes():
    """Its noise is so slight that two runs agree wherever they condition on the same values."""
    with pm.Model(coords={"county": [10, 20, 30], "home": HOMES}) as model:
        where = pm.Data("where", np.arange(12) % 3, dims="home")
        floor = pm.Data("floor", np.linspace(0, 1, 12), dims="home")
        pm.Data("scale", 2.0)
        top = pm.Normal("top", 3, 1e-9)
        a = pm.Normal("a", top + np.arange(3), 1e-9, dims="county")
        centre = pm.Deterministic("centre", floor.mean())
        mu = pm.Deterministic("mu", a[where] + floor - centre, dims="home")
        y = pm.Normal("y", mu, 1e-9, observed=np.zeros(12), dims="home")
        pm.Deterministic("worst", y.max())
    return model


def trace_of(model, chains=2, draws=3):
    """A posterior of prior draws, with the groups that `pm.sample` gives."""
    tree = prior_predictive(chains * draws, model, random_seed=1)
    prior = tree["prior"].to_dataset().squeeze("chain", drop=True).drop_vars("draw")
    posterior = prior.coarsen(draw=draws).construct(draw=("chain", "draw"))
    tree["posterior"] = posterior.assign_coords(chain=range(chains), draw=np.arange(draws) * 5)
    return tree.drop_nodes(["prior", "prior_predictive"])


def scrambled(tree):
    """The same trace, with values that no variable would get if it were computed again."""
    noise = np.random.default_rng(0).normal
    tree["posterior"] = tree["posterior"].to_dataset().map(lambda x: x + noise(size=x.shape))
    return tree


def assert_same_results(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, xr.DataTree):
        assert set(ours.children) == set(theirs.children)
        for name, group in theirs.children.items():
            assert_same_results(ours[name].to_dataset(), group.to_dataset())
        return
    assert set(ours) == set(theirs)
    if isinstance(theirs, xr.Dataset):
        assert ours.attrs.keys() == theirs.attrs.keys()
        xr.testing.assert_allclose(ours, theirs, atol=1e-6)
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6, strict=True)


def outcome(function, trace, model, caplog, **options):
    caplog.clear()
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        caplog.at_level(logging.INFO, "pymc.sampling.forward"),
    ):
        result = function(copy.deepcopy(trace), model=model, progressbar=False, **options)
    return (
        result,
        [w.category for w in caught if issubclass(w.category, UserWarning)],
        caplog.messages,
    )


def assert_as_in_pymc(trace, model, caplog, **options):
    ours = outcome(posterior_predictive, trace, model, caplog, **options)
    theirs = outcome(pm.sample_posterior_predictive, trace, model, caplog, **options)
    assert_same_results(ours[0], theirs[0])
    assert ours[1:] == theirs[1:]


ALL = ["top", "a", "centre", "mu", "y"]
NEW_DATA = {
    "same data": {},
    "other values": {"new_data": {"floor": np.linspace(5, 7, 12)}},
    "other homes": {
        "new_data": {"floor": [4.0, 8.0], "where": [2, 2]},
        "coords": {"home": ["p", "q"]},
    },
}


@pytest.mark.parametrize("data", NEW_DATA)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"var_names": ["top", "a", "centre", "mu", "y", "floor"]},
        {"sample_vars": ["mu", "y"]},
        {"sample_vars": "top", "var_names": ALL},
        {"sample_vars": "top", "freeze_vars": "a", "var_names": ALL},
        {"sample_vars": ["top", "a"], "var_names": ALL},
        {"freeze_vars": ["centre"]},
        {"var_names": "a"},
    ],
    ids=str,
)
def test_the_same_variables_are_drawn_again_as_in_pymc(options, data, caplog):
    model = homes()
    trace = scrambled(trace_of(model))
    if NEW_DATA[data]:
        pm.set_data(**NEW_DATA[data], model=model)
    assert_as_in_pymc(trace, model, caplog, predictions=data == "other homes", **options)


def as_points(tree):
    posterior = tree["posterior"]
    return [{name: x[0, at].to_numpy() for name, x in posterior.items()} for at in range(3)]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (lambda tree: tree["posterior"].to_dataset(), {}),
        (lambda tree: tree["posterior"], {"extend_inferencedata": False}),
        (lambda tree: tree["posterior"].to_dataset().drop_vars(["a", "mu"]), {}),
        (lambda tree: tree["posterior"].to_dataset().transpose("draw", ...).astype("f4"), {}),
        (lambda tree: tree["posterior"].to_dataset().chunk(draw=2), {}),
        (
            lambda tree: tree["posterior"].to_dataset().expand_dims(copy=2),
            {"sample_dims": ["draw", "chain", "copy"]},
        ),
        (lambda tree: tree["posterior"].to_dataset().isel(chain=0), {"sample_dims": ["draw"]}),
        (as_points, {}),
        (as_points, {"return_inferencedata": False}),
        (lambda tree: tree, {"extend_inferencedata": True}),
        (lambda tree: tree, {"extend_inferencedata": True, "predictions": True}),
        (
            lambda tree: tree.assign(posterior_predictive=xr.DataTree()),
            {"extend_inferencedata": True},
        ),
        (lambda tree: tree, {"var_names": []}),
        (
            lambda tree: tree,
            {"idata_kwargs": {"coords": {"flat": range(12)}, "dims": {"y": ["flat"]}}},
        ),
    ],
)
def test_traces_and_results_have_pymcs_forms(form, options, caplog):
    model = homes()
    assert_as_in_pymc(form(scrambled(trace_of(model))), model, caplog, **options)


def test_a_multitrace_is_a_trace(caplog):
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Normal("y", x, 1e-9, observed=[0, 0])
        chains = [pm.backends.NDArray() for _ in range(2)]
    for at, chain in enumerate(chains):
        chain.setup(3, at)
        for draw in range(3):
            chain.record({"x": np.array([at, draw], float)}, in_warmup=False)
    trace = pm.backends.base.MultiTrace(chains)
    ours = posterior_predictive(trace, model)
    assert_same_results(ours, pm.sample_posterior_predictive(trace, model, progressbar=False))


@pytest.mark.parametrize(
    "options", [{}, {"var_names": ["a", "worst"]}, {"return_inferencedata": False}]
)
def test_the_prior_has_pymcs_form(options):
    model = homes()
    assert_same_results(
        prior_predictive(4, model, **options), pm.sample_prior_predictive(4, model, **options)
    )


def test_draws_are_independent_and_have_their_law():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 2)
        pm.Exponential("y", rate, observed=np.ones(3))
    prior = prior_predictive(5000, model, random_seed=1)
    assert stats.kstest(prior.prior.rate[0], stats.gamma(3, scale=0.5).cdf).pvalue > 0.01
    trace = trace_of(model, 4, 1000)
    y = posterior_predictive(trace, model, random_seed=2).posterior_predictive.y
    standard = (y * trace.posterior.rate).to_numpy()
    assert stats.kstest(standard.ravel(), "expon").pvalue > 0.01
    series = standard.transpose(0, 2, 1).reshape(12, 1000)
    assert np.abs(np.corrcoef(series) - np.eye(12)).max() < 0.12
    assert len(np.unique(standard)) == standard.size


def test_seeds_reproduce():
    with pm.Model() as model:
        pm.Normal("x")

    def draw(seed):
        return prior_predictive(2, model, random_seed=seed, return_inferencedata=False)[
            "x"
        ].tolist()

    rng = np.random.default_rng(0)
    assert draw(1) == draw(1) != draw(2)
    assert draw(None) != draw(None)
    assert draw(rng) == draw(np.random.default_rng(0)) != draw(rng)


def assorted():
    """One of each way in which a variable is put together."""
    rng = np.random.default_rng(0)
    gaps = np.where(np.arange(12) % 5, rng.normal(size=12), np.nan)
    with (
        pm.Model(coords={"home": HOMES, "pair": ["u", "v"]}) as model,
        warnings.catch_warnings(action="ignore"),
    ):
        beta = pm.Normal("beta", shape=40)
        sd = pm.HalfNormal("sd")
        mu = pm.Deterministic("mu", rng.normal(size=(12, 40)) @ beta / 6, dims="home")
        pm.Poisson("count", pt.exp(mu), observed=np.ones(12), dims="home")
        pm.Normal("gaps", mu, sd, observed=gaps, dims="home")
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal(
            "both",
            mu[:, None] * [1, -1],
            chol=chol,
            observed=np.ones((12, 2)),
            dims=("home", "pair"),
        )
        pm.NormalMixture("mixed", [0.3, 0.7], beta[:2], sd, observed=np.ones(12), dims="home")
        pm.Truncated("cut", pm.Gamma.dist(2, sd), upper=9, observed=np.ones(12), dims="home")
        pm.AR(
            "series", [0.5, 0.1], sd, init_dist=pm.Normal.dist(), observed=np.ones(12), dims="home"
        )
        pm.Censored("clipped", pm.Normal.dist(mu), lower=0, upper=None, observed=np.ones(12))
    return model


@pytest.fixture(scope="module")
def whole():
    model = assorted()
    trace = trace_of(model, 2, 9)
    return (
        model,
        trace,
        posterior_predictive(trace, model, random_seed=3).posterior_predictive.to_dataset(),
    )


def test_log_likelihoods_are_pymcs(whole):
    model, trace, _ = whole
    trace = trace.isel(draw=[0, 4])
    expected = pm.compute_log_likelihood(trace.copy(), model=model, progressbar=False)
    assert log_likelihood(trace, model=model) is trace
    assert_same_results(trace, expected)
    xr.testing.assert_allclose(
        *(x.log_likelihood.to_dataset() for x in (trace, expected)), rtol=1e-9
    )
    options = {"var_names": ["both"], "extend_inferencedata": False, "model": model}
    part = log_likelihood(trace, select={"home": ["h3"]}, chunks={"draw": 1}, **options)
    xr.testing.assert_identical(part.both.compute(), trace.log_likelihood.both.isel(home=[3]))
    point = log_likelihood(trace.isel(chain=1, draw=1), sample_dims=(), **options)
    np.testing.assert_allclose(point.both, expected.log_likelihood.both[1, 1])


@pytest.mark.filterwarnings("ignore::dimwise.dask.RepeatedWorkWarning")
@pytest.mark.parametrize(
    "chunks", [{"draw": 4}, {"chain": 1, "home": 5}, {"draw": 1, "clipped_dim_0": 7}]
)
def test_chunks_have_the_same_bits(whole, chunks):
    model, trace, expected = whole
    for given in [trace, trace.chunk(draw=2)]:
        lazy = posterior_predictive(given, model, random_seed=3, chunks=chunks).posterior_predictive
        assert all(
            max(lazy.chunksizes["/posterior_predictive"][dim]) == n for dim, n in chunks.items()
        )
        xr.testing.assert_equal(lazy.to_dataset().compute(scheduler="synchronous"), expected)


@pytest.mark.filterwarnings("error::dimwise.dask.RepeatedWorkWarning", "ignore:The following trace")
def test_chunks_of_draws_repeat_no_work(whole):
    model, trace, expected = whole
    for name in [*expected, "chol"]:
        posterior_predictive(trace, model, sample_vars=name, chunks={"draw": 2})


@pytest.mark.parametrize("block", [1, 100, 500])
def test_blocks_have_the_same_bits(whole, block, monkeypatch):
    model, trace, expected = whole
    monkeypatch.setattr("pymc.progress_bar.rich_progress.stderr", shown := io.StringIO())
    monkeypatch.setattr(_blocks, "BLOCK", block)
    result = posterior_predictive(trace, model, random_seed=3, progressbar=block == 100)
    xr.testing.assert_equal(result.posterior_predictive.to_dataset(), expected)
    assert ("100%" in shown.getvalue()) == (block == 100)


@pytest.mark.parametrize(
    ("key", "positions"),
    [
        (["h5", "h0", "h5"], [5, 0, 5]),
        (np.array([-1, 2]), [11, 2]),
        (range(3, 6), [3, 4, 5]),
        (slice(None, 4), [0, 1, 2, 3]),
        (slice("h2", "h4"), [2, 3, 4]),
        (np.arange(12) > 9, [10, 11]),
        (xr.DataArray(["h7"]), [7]),
        ([], []),
        ("h10", 10),
    ],
    ids=str,
)
def test_a_selection_has_the_numbers_of_the_whole(whole, key, positions):
    model, trace, expected = whole
    part = posterior_predictive(trace, model, random_seed=3, select={"home": key})
    xr.testing.assert_allclose(
        part.posterior_predictive.to_dataset(), expected.isel(home=positions, drop=True), rtol=1e-12
    )
    assert part.observed_data.sizes["home"] == 12


def test_a_part_that_other_variables_lack_gets_a_dim_of_its_own(whole):
    model, trace, expected = whole
    select = {"count": {"home": ["h1"]}, "clipped": {"clipped_dim_0": [4, 2]}}
    part = posterior_predictive(trace, model, random_seed=3, select=select).posterior_predictive
    xr.testing.assert_equal(part["count"], expected["count"][..., [1]].rename(home="count_home"))
    xr.testing.assert_equal(part["clipped"], expected["clipped"][..., [4, 2]])
    xr.testing.assert_equal(part["mixed"], expected["mixed"])


@pytest.mark.parametrize(
    ("labels", "key", "position"),
    [
        ([30, 10, 20], [10], 1),
        ([30, 10, 20], slice(2, 3), 2),
        ([0.5, 1.0, 1.5], [1], 1),
        (pd.date_range("2020-01-01", periods=3), ["2020-01-03"], 2),
        (pd.date_range("2020-01-01", periods=3), [1], 1),
        (pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]), [("b", 1)], 2),
    ],
)
def test_numbers_are_labels_only_where_the_labels_are_numbers(labels, key, position):
    with pm.Model(coords={"k": labels}) as model:
        pm.Normal("x", np.arange(3), 1e-9, dims="k")
    part = prior_predictive(1, model, select={"x": {"k": key}}).prior.x
    assert part.item() == pytest.approx(position, abs=1e-6)
    assert list(part.indexes["k"]) == [labels[position]]


@pytest.mark.parametrize("name", ["y", "gaps", "joined", "mixed", "field"])
def test_ten_of_many_cost_ten(name, monkeypatch):
    n, picks = 2000 if name == "field" else 100_000, np.arange(10) * 199
    x = np.linspace(0, 1, n)
    with pm.Model(coords={"home": range(n)}) as model, warnings.catch_warnings(action="ignore"):
        a, beta = pm.Normal("a", shape=5), pm.Normal("beta", shape=2)
        mu = a[np.arange(n) % 5] + pm.Data("x", np.stack([x, x * x], 1)) @ beta
        match name:
            case "y":
                pm.NegativeBinomial(name, mu=pt.exp(mu), alpha=2, dims="home")
            case "gaps":
                pm.Normal(name, mu, observed=np.where(np.arange(n) % 3, x, np.nan), dims="home")
            case "joined":
                pm.Normal(name, pt.concatenate([mu[1:], mu[:1]]), dims="home")
            case "mixed":
                pm.NormalMixture(name, [0.5, 0.5], pt.stack([mu, -mu], 1), dims="home")
            case "field":
                cov = pm.gp.cov.Matern32(1, pt.exp(beta[0]))(x[:, None]) + pt.eye(n)
                pm.MvNormal(name, mu, cov, dims="home")
    values = {"a": np.ones((1, 4000, 5)), "beta": np.ones((1, 4000, 2))}
    trace = xr.Dataset({k: (("chain", "draw", f"{k}_0"), v) for k, v in values.items()})
    sizes, largest = [], _blocks.largest

    def measure(outputs):
        sizes.append(largest(outputs))
        assert sizes[0] <= 4000 * (100 if name == "field" else 20)
        return sizes[0]

    monkeypatch.setattr(_blocks, "largest", measure)
    select = {name: {"home": picks}}
    part = posterior_predictive(trace, model, var_names=name, select=select).posterior_predictive
    assert sizes
    assert part[name].shape == (1, 4000, 10)
    assert np.isfinite(part[name]).all()


def test_a_model_of_named_dims_predicts(caplog):
    with pm.Model(coords={"home": HOMES[:4], "pair": ["u", "v"]}) as model:
        x = pmd.Data("x", np.arange(4.0), dims="home")
        slope = pmd.Normal("slope", dims="pair")
        pmd.Normal(
            "y",
            slope * x,
            1e-9,
            observed=pmd.as_xtensor(np.ones((4, 2)), dims=("home", "pair")),
            dims=("home", "pair"),
        )
    trace = trace_of(model)
    y = posterior_predictive(trace, model).posterior_predictive.y
    expected = trace.posterior.slope * trace.constant_data.x
    xr.testing.assert_allclose(y, expected.transpose("chain", "draw", "home", "pair"), atol=1e-6)
    assert log_likelihood(trace, model=model).log_likelihood.y.dims == y.dims


def test_a_deterministic_gets_its_inferred_dims():
    with homes() as model:
        pm.Deterministic("twice", 2 * model["y"])
    part = prior_predictive(2, model, select={"home": ["h3"]}).prior.twice
    assert part.dims == ("chain", "draw", "home")
    assert part.home.item() == "h3"


def test_shape_errors_name_the_variable_the_dim_and_both_lengths():
    model = homes()
    trace = trace_of(model)
    pm.set_data({"floor": [1.0, 2.0]}, model, coords={"home": ["p", "q"]})
    with pytest.raises(dw.ShapeError, match=r"'where' has length 12 along dim 'home', .* length 2"):
        posterior_predictive(trace, model, predictions=True)
    pm.set_data({"where": [0, 1]}, model)
    with pytest.raises(dw.ShapeError, match=r"'y', as it was observed, has length 12 .*'home'.* 2"):
        posterior_predictive(trace, model)
    with pytest.raises(dw.ShapeError, match=r"'y' has length 12 along dim 'home', .* length 2"):
        log_likelihood(trace, model=model)
    with pytest.raises(
        dw.ShapeError, match=r"'mu' has length 12 along dim 'home' in the trace, but 2"
    ):
        posterior_predictive(trace, model, predictions=True, freeze_vars="mu")
    with pytest.raises(
        dw.ShapeError, match=r"'mu' in the trace has length 12 along dim 'home'.* 2"
    ):
        posterior_predictive(trace, model, predictions=True, freeze_vars="mu", var_names="mu")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "jax"}, TypeError, "backend"),
        ({"compile_kwargs": {}}, TypeError, "compile_kwargs"),
        ({"idata_kwargs": {"log_prior": True}}, TypeError, "log_prior"),
        ({"trace": 3}, TypeError, "not int"),
        ({"var_names": ["z"]}, KeyError, "var_names holds .'z'"),
        ({"sample_vars": "floor"}, ValueError, "sample_vars holds .'floor'"),
        ({"freeze_vars": "y"}, ValueError, "not present in the trace"),
        ({"freeze_vars": "a", "sample_vars": "a"}, ValueError, "in both"),
        ({"sample_dims": ["sample"]}, dw.ShapeError, "not 'sample'"),
        ({"select": [1]}, TypeError, "must be a dict"),
        ({"select": {"mu": {"home": [1]}}}, ValueError, r"results are \['y', 'worst'\]"),
        ({"select": {"y": {"county": [1]}}}, ValueError, "'y' has no dim 'county'"),
        ({"select": {"town": [1]}}, ValueError, "'town'"),
        ({"select": {"home": ["h1", "z"]}}, KeyError, "dim 'home' of 'y'.* not hold 'z'"),
        ({"select": {"home": [12]}}, IndexError, "dim 'home' of 'y'.* 12"),
        ({"select": {"home": [True]}}, IndexError, "dim 'home' of 'y'"),
        ({"select": {"home": [[1]]}}, ValueError, "2 axes"),
        ({"select": {"county": [0]}, "var_names": "a"}, KeyError, "not hold 0"),
        ({"chunks": {"county": 1}}, dw.ShapeError, "no output has dim county"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, error, message):
    model = homes()
    with pytest.raises(error, match=message):
        posterior_predictive(**{"trace": trace_of(model), "model": model, **options})


def test_potentials_are_warned_of():
    with homes() as model:
        pm.Potential("pull", -model["top"])
    with pytest.warns(UserWarning, match="Potentials .* prior"):
        trace = trace_of(model)
    with pytest.warns(UserWarning, match="Potentials .* posterior"):
        posterior_predictive(trace, model)


def test_no_compiler_runs(whole, monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("something was compiled")

    model, trace, _ = whole
    monkeypatch.setattr("pytensor.link.c.cmodule.GCC_compiler.compile_str", refuse)
    monkeypatch.setattr("pytensor.link.numba.linker.NumbaLinker.fgraph_convert", refuse)
    with pytensor.config.change_flags(mode="NUMBA", cxx="g++"):
        prior_predictive(2, model)
        posterior_predictive(trace, model)
        log_likelihood(trace, model=model, extend_inferencedata=False)
