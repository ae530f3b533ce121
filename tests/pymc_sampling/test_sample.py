"""`dw.pymc.sample`, against `pm.sample` and against posteriors that are known exactly."""

import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz_stats
import bambi
import dimwise as dw
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from dimwise.pymc._progress import ProgressBars
from dimwise.pytensor import FallbackWarning
from pymc.exceptions import ImputationWarning, SamplingError
from pymc.stats.convergence import run_convergence_checks
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy import stats

from benchmarks.pymc_models import eight_schools

QUICK = {"draws": 20, "tune": 20, "chains": 2, "cores": 1}


def sample(model=None, **options):
    defaults = {"chains": 4, "random_seed": 1, "progressbar": False}
    return dw.pymc.sample(model=model, **defaults | options)


def assert_mean(draws, expected):
    error = arviz_stats.mcse(draws.astype(float))
    np.testing.assert_array_less(abs(draws.mean(("chain", "draw")) - expected), 4 * error)


def standard_normal():
    with pm.Model() as model:
        pm.Normal("x", shape=2)
    return model


def test_the_result_is_laid_out_as_that_of_pymc():
    coords = {"größe": ["S", "M", "L"], "day": pd.date_range("2020", periods=4), "none": []}
    with pm.Model(coords=coords) as model:
        x = pm.Data("x", np.arange(4, dtype="float32"), dims="day")
        offset = pm.Data("offset", 2.0)
        share = pm.Dirichlet("share", np.ones(3), dims="größe")
        with pm.Model("inner"):
            slope = pm.Normal("β", shape=(1, 2))
        pm.Normal("empty", dims="none")
        pm.Deterministic("is_large", share > 0.5, dims="größe")
        pm.Deterministic("best", share.argmax())
        pm.Deterministic("twice", 2 * x, dims="day")
        with pytest.warns(ImputationWarning):
            pm.Normal("y", offset + slope[0, 0] * x, observed=[1, np.nan, 2, 3], dims="day")
        pm.Poisson("n", 3 * share[0], observed=pm.Data("counts", [1, 2]))
        pm.Potential("pull", -(slope**2))
    ours, theirs = sample(model, **QUICK), pm.sample(model=model, progressbar=False, **QUICK)

    assert list(ours.children) == list(theirs.children)
    assert list(ours.posterior.data_vars) == list(theirs.posterior.data_vars)
    for name, group in theirs.children.items():
        own, expected = ours[name].to_dataset(), group.to_dataset()
        assert own.attrs.keys() == expected.attrs.keys()
        differing = {key for key, value in own.attrs.items() if value != expected.attrs[key]}
        assert differing <= {"created_at", "sampling_time"}
        assert dict(own.dtypes) == dict(expected.dtypes)
        blank = xr.zeros_like if name in ("posterior", "sample_stats") else xr.Dataset.copy
        xr.testing.assert_equal(blank(own), blank(expected))
    np.testing.assert_array_equal(ours.posterior["is_large"], ours.posterior["share"] > 0.5)
    np.testing.assert_array_equal(ours.posterior["y"][..., 1:2], ours.posterior["y_unobserved"])


def test_conjugate_posteriors():
    seen = np.array([0.3, 1.9, 1.1, 2.4])
    with pm.Model():
        pm.Normal("y", pm.Normal("mean", 0, 2), 1, observed=seen)
        pm.Binomial("wins", 20, pm.Beta("p", 2, 3), observed=15)
        pm.Multinomial("votes", 10, pm.Dirichlet("w", [1, 2, 3]), observed=[7, 0, 3])
        pm.Uniform("boxed", 1, 3, default_transform=None)
        pm.Deterministic("square", pm.Normal("z", 0, 3) ** 2)
        posterior = sample(draws=2000).posterior
    exact = {"mean": seen.sum() / 4.25, "p": 17 / 25, "w": np.array([8, 2, 6]) / 16}
    for name, mean in (exact | {"boxed": 2, "square": 9}).items():
        assert_mean(posterior[name], mean)


def test_the_stats_mean_what_pymc_means():
    with pm.Model():
        pm.Normal("x", 0, 100, shape=6)
        result = sample(target_accept=0.95)
    found = result.sample_stats
    np.testing.assert_allclose(
        found["lp"], stats.norm(0, 100).logpdf(result.posterior["x"]).sum(-1)
    )
    assert_mean(found["energy"] + found["lp"], 3)
    assert abs(found["acceptance_rate"].mean() - 0.95) < 0.02
    assert (2 ** (found["tree_depth"] - 1) <= found["n_steps"]).all()
    assert (found["n_steps"] < 2 ** found["tree_depth"]).all()
    assert (found["perf_counter_start"].diff("draw") > 0).all()


def test_a_bambi_model():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "g": np.tile(list("abcd"), 50)})
    table["y"] = 1 + 2 * table["x"] + rng.normal(size=200)
    model = bambi.Model("y ~ x + (1|g)", table)
    model.build()
    assert dw.pymc.check(model.backend.model) == []
    posterior = sample(model.backend.model, draws=300, tune=300).posterior
    assert abs(posterior["x"].mean() - np.polyfit(table["x"], table["y"], 1)[0]) < 0.02


def test_a_model_of_pymc_dims():
    seen = np.arange(6.0).reshape(2, 3)
    with pm.Model(coords={"trial": range(2), "arm": list("abc")}):
        mean = pmd.Normal("mean", 0, 1, dims="arm")
        pmd.ZeroSumNormal("contrast", core_dims="arm")
        pmd.Deterministic("crossed", mean * pmd.HalfNormal("scale", dims="trial"))
        pmd.Normal("y", mean, 1, observed=pmd.Data("seen", seen, dims=("trial", "arm")))
        posterior = sample().posterior
    assert_mean(posterior["mean"], seen.sum(0) / 3)
    xr.testing.assert_allclose(posterior["crossed"], posterior["mean"] * posterior["scale"])


def test_a_multi_index_can_be_selected_from():
    with pm.Model(coords={"cell": pd.MultiIndex.from_product([["a", "b"], [1, 2]])}):
        pm.Normal("x", dims="cell")
        x = sample(**QUICK).posterior["x"]
    np.testing.assert_array_equal(x.sel(cell=("b", 1)), x[..., 2])


@pytest.mark.parametrize("is_discrete", [False, True])
def test_the_seed_fixes_the_draws_for_any_cores(is_discrete):
    with pm.Model():
        x = pm.Normal("x", pm.Poisson("n", 3) if is_discrete else 0, initval="prior")
        if not is_discrete:
            pm.Deterministic("noise", pm.Normal.dist(x) - x)
        first, second, other = (
            sample(**QUICK | {"cores": cores, "random_seed": seed}).posterior.to_dataset()
            for cores, seed in [(1, 5), (2, np.random.default_rng(5)), (1, 6)]
        )
    xr.testing.assert_equal(first, second)
    assert (first["x"] != other["x"]).all()
    assert (first["x"][0] != first["x"][1]).all()
    assert is_discrete or len(np.unique(first["noise"].round(9))) == 40


def test_threads_may_sample_at_once():
    def run(seed):
        return sample(eight_schools(), draws=50, random_seed=seed % 2).posterior.to_dataset()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(4)))
    xr.testing.assert_equal(results[0], results[2])
    xr.testing.assert_equal(results[1], results[3])
    assert pytensor.config.mode == "FAST_COMPILE"


def test_initvals_choose_the_mode():
    with pm.Model():
        pm.NormalMixture("x", [0.5, 0.5], [-50, 50], 1)
        pm.Mixture("s", [0.5, 0.5], pm.LogNormal.dist([-20, 20], 0.3))
        each = sample(**QUICK, initvals=[{"x": -50, "s_log__": 20}, {"x": 50, "s": np.exp(-20)}])
        both = sample(**QUICK, initvals={"x": 50})
    np.testing.assert_allclose(each.posterior["x"].mean("draw"), [-50, 50], atol=3)
    np.testing.assert_allclose(np.log(each.posterior["s"]).mean("draw"), [20, -20], atol=3)
    assert (both.posterior["x"] > 0).all()


def test_var_names():
    model = eight_schools()
    whole = sample(model, draws=100).posterior.to_dataset()
    for names in [["theta", "tau"], ["theta"]]:
        part = sample(model, draws=100, var_names=names).posterior.to_dataset()
        xr.testing.assert_allclose(part, whole[names])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"nuts_sampler": "nutpie"}, TypeError, "nuts_sampler"),
        ({"draws": 1e3}, TypeError, "draws must be an integer"),
        ({"tune": -1}, ValueError, "tune must be at least 0"),
        ({"chains": 0}, ValueError, "chains must be at least 1"),
        ({"cores": 0}, ValueError, "cores must be at least 1"),
        ({"target_accept": 95}, ValueError, "target_accept"),
        ({"max_treedepth": -1}, ValueError, "max_treedepth"),
        ({"var_names": ["x", "z"]}, ValueError, r"\['z'\]"),
        ({"initvals": [{}]}, ValueError, "4 chains"),
        ({"initvals": {"z": 1}}, KeyError, "z"),
        ({"initvals": {"x": [1, 2, 3]}}, ValueError, r"'x' has shape \(2,\)"),
        ({"initvals": {"x": 1}}, ValueError, r"'x' has shape \(2,\)"),
        ({"progressbar": "loud"}, ValueError, "progressbar"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    with pytest.raises(error, match=words):
        sample(standard_normal(), **options)


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda x: pm.Gamma("y", 2, pt.exp(x), observed=-1), "log-density of 'y' is -inf"),
        (lambda x: pm.Potential("p", pt.log(-(x**2) - 1)), "log-density of 'p' is nan"),
        (lambda x: pm.HalfNormal("s", initval=-1), "value of 's'"),
        (lambda x: pm.Potential("p", pt.sqrt(x + 9 - abs(x + 9))), "gradient for 'x'"),
        (lambda x: pm.Binomial("y", pm.Poisson("n", 3), 0.5, observed=9), "of 'y' is -inf"),
    ],
)
def test_a_bad_start_names_its_variable(add, words):
    with pm.Model() as model:
        pm.Normal("fine")
        add(pm.Normal("x"))
    with pytest.raises(SamplingError, match=words) as error:
        sample(model)
    assert "fine" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target_accept": 0.2}, "divergences"),
        ({"max_treedepth": 1, "draws": 200}, "rhat"),
        ({"chains": 1, "draws": 100}, "one chain"),
    ],
)
def test_the_warnings_are_those_of_pymc(options, words, caplog):
    model = eight_schools()
    with caplog.at_level(logging.INFO, "pymc"):
        result = sample(model, **options)
    logged = [x.message for x in caplog.records if x.name == "pymc.stats.convergence"]
    assert logged == [warning.message for warning in run_convergence_checks(result, model)]
    assert words in " ".join(logged)
    found = result.sample_stats
    np.testing.assert_array_equal(found["divergences"], found["diverging"].cumsum("draw"))


@pytest.mark.parametrize("progressbar", [True, "combined"])
def test_progress_bars(progressbar, capsys):
    sample(standard_normal(), draws=123, chains=2, progressbar=progressbar)
    shown = capsys.readouterr().out
    assert shown.count(" 123 ") == 2 if progressbar is True else " 246 " in shown
    assert " 0.00 draws/s" not in shown


@pytest.mark.parametrize("is_tuning", [False, True])
def test_ctrl_c_returns_the_draws_so_far(is_tuning, monkeypatch, caplog):
    has_draws = threading.Event()
    monkeypatch.setattr(ProgressBars, "show", lambda _, now: now[0][0] > 50 and has_draws.set())

    def press():
        if has_draws.wait(60):
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    model = standard_normal()
    stopped = sample(model, draws=10**12, tune=10**12 if is_tuning else 50, cores=1).posterior["x"]
    assert "interrupted" in caplog.text
    count = stopped.sizes["draw"]
    assert (count == 0) == is_tuning
    np.testing.assert_array_equal(stopped[0], sample(model, draws=count, tune=50).posterior["x"][0])


def test_discrete_unknowns():
    with pm.Model(coords={"item": ["a", "b"]}):
        group = pm.Categorical("group", [0.2, 0.8], dims="item")
        pm.Normal("y", group + pm.Normal("shift"), observed=[0.0, 1.0])
        pm.Deterministic("twice", 2 * group)
        posterior = sample(draws=500, tune=200, chains=2, cores=1).posterior
    groups = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    likelihood = stats.multivariate_normal([0, 1], np.eye(2) + 1).pdf(groups)
    weights = np.array([0.2, 0.8])[groups].prod(1) * likelihood
    assert_mean(posterior["group"], weights @ groups / weights.sum())
    assert posterior["twice"].dims == ("chain", "draw", "item")


class Square(Op):
    """A user's own op, with no gradient. It fails beyond `limit`."""

    def __init__(self, limit=np.inf, error=None):
        self.limit, self.error = limit, error

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        if inputs[0] > self.limit:
            raise self.error
        outputs[0][0] = np.asarray(inputs[0] ** 2)


class SmoothSquare(Square):
    def pullback(self, inputs, outputs, cotangents):
        return [2 * inputs[0] * cotangents[0]]


def with_op(op):
    with pm.Model() as model:
        pm.Potential("p", -pm.Deterministic("square", op(pm.Flat("x"))))
    return model


@pytest.mark.parametrize("op", [Square(), SmoothSquare()])
def test_a_users_own_op(op):
    with pytest.warns(FallbackWarning) as caught:
        result = sample(with_op(op), draws=400, tune=100, chains=2, cores=1)
    assert_mean(result.posterior["square"], 0.5)
    assert ("energy" in result.sample_stats) == isinstance(op, SmoothSquare)
    assert sum(warning.category is FallbackWarning for warning in caught) == 1


def test_a_deterministic_whose_length_only_a_call_tells():
    black_box = pytensor.wrap_py([pt.dvector], [pt.dvector])(lambda x: np.tile(x, 2))
    with standard_normal() as model:
        pm.Deterministic("twice", black_box(model["x"]))
    with pytest.warns(FallbackWarning):
        posterior = sample(model, **QUICK).posterior
    np.testing.assert_array_equal(posterior["twice"], np.tile(posterior["x"], 2))


@pytest.mark.filterwarnings("ignore::dimwise.pytensor.FallbackWarning")
def test_errors_of_an_op():
    with pytest.raises(ZeroDivisionError, match="my own"):
        sample(with_op(SmoothSquare(1, ZeroDivisionError("my own"))))
    result = sample(with_op(SmoothSquare(1, np.linalg.LinAlgError())), draws=100, tune=100)
    assert result.sample_stats["diverging"].any()
    assert (result.posterior["x"] <= 1).all()


def test_nothing_is_compiled_by_c_or_numba(tmp_path):
    script = """if True:
        import sys
        import dimwise as dw, numpy as np, pymc as pm
        from benchmarks.pymc_models import lkj_slopes, state_space

        with pm.Model(coords={"k": range(3)}) as discrete:
            chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
            pm.Categorical("pick", pm.Dirichlet("w", np.ones(3), dims="k"))
            pm.AR("path", [0.5], init_dist=pm.Normal.dist(), steps=3, initval="prior")
            pm.Poisson("count", 3)
        models = [lkj_slopes(), state_space(), discrete]

        programs = []
        sys.addaudithook(lambda event, of: event == "subprocess.Popen" and programs.append(of[1]))
        dw.pymc.logp_and_grad(models[0])
        for model in models:
            dw.pymc.check(model)
            dw.pymc.sample(5, tune=5, chains=2, cores=1, progressbar=False, model=model)
        assert all(arguments[1:] == ["-v"] for arguments in programs), programs
        assert "numba" not in sys.modules
    """
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script], check=True, env=environment, cwd=root)
    assert not list(tmp_path.rglob("*.cpp"))
