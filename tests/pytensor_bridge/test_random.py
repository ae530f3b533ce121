"""The random variables of PyTensor that no distribution of PyMC draws from as they are."""

import dimwise as dw
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from dimwise.pytensor import Translator
from python_linker import PYTHON, assert_same_law

N = 3000
ROWS = np.arange(8.0).reshape(4, 2)
ROUNDED = np.array([[1, 1.00001], [1.00001, 1]])
DRAWS = {
    "integers": lambda rng: rng.integers([0, -3], 4, size=(N, 2)),
    "halfcauchy": lambda rng: rng.halfcauchy(1, 2, size=N),
    "gengamma": lambda rng: rng.gengamma(3, 2, 1.5, size=N),
    "truncexpon": lambda rng: rng.truncexpon(2, 1, 3, size=N),
    "weibull": lambda rng: rng.weibull(1.5, size=N),
    "wald": lambda rng: rng.wald(1, 2, size=N),
    "beta": lambda rng: rng.beta(2, 3, size=N),
    "float32": lambda rng: rng.normal(np.float32(1), 2, size=N, dtype="float32"),
    "no size": lambda rng: rng.normal(np.zeros((N, 1)), [1, 2]),
    "singular": lambda rng: rng.multivariate_normal([0, 1], np.ones((2, 2)), size=N, method="eigh"),
    "rounded": lambda rng: rng.multivariate_normal([0, 1], ROUNDED, size=N, method="svd"),
    "one triangle": lambda rng: rng.multivariate_normal([0, 1], [[1, 9], [0.5, 1]], size=N),
    "choice": lambda rng: rng.choice(ROWS, size=N, p=[0.1, 0.2, 0.3, 0.4]),
}
ORDERINGS = {
    "of a range": lambda rng: rng.permutation(4),
    "of rows": lambda rng: rng.permutation(ROWS),
    "picks": lambda rng: rng.choice(5, size=(2, 2), replace=False),
    "weighted picks": lambda rng: rng.choice(ROWS, size=2, replace=False, p=[0.1, 0.2, 0.3, 0.4]),
}


@pytest.mark.parametrize("name", DRAWS)
def test_laws(name):
    _, x = DRAWS[name](pt.random.shared_rng(seed=1))
    assert_same_law(*(pm.draw(x, random_seed=1, mode=mode) for mode in ("DIMWISE", PYTHON)))


@pytest.mark.parametrize("name", ORDERINGS)
def test_orderings(name):
    _, x = ORDERINGS[name](pt.random.shared_rng(seed=1))
    assert_same_law(*(pm.draw(x, N, random_seed=1, mode=mode) for mode in ("DIMWISE", PYTHON)))


def test_batches_of_orderings():
    rows = pt.dmatrix()
    outputs = [
        build(pt.random.shared_rng(seed=1))[1]
        for build in (
            lambda rng: rng.permutation(rows),
            lambda rng: rng.choice(rows, size=2, replace=False),
        )
    ]
    many = pt.constant(ROWS + np.zeros((N, 1, 1)))
    for x in pytensor.graph.vectorize_graph(outputs, {rows: many}):
        assert_same_law(*(pm.draw(x, random_seed=1, mode=mode) for mode in ("DIMWISE", PYTHON)))


def test_a_part_of_a_translated_draw_costs_that_part():
    x = pm.MvNormal.dist(pm.Normal.dist(size=50), np.eye(50), size=10**12)
    f = dw.function([], Translator()(x)[:4, :2])
    assert f(seed=1).tolist() == f(seed=1).tolist() != f(seed=2).tolist()
    assert "marginalised" in f.explain()


@pytest.mark.parametrize("family", [pm.OrderedLogistic, pm.OrderedProbit])
def test_cutpoints_out_of_order_can_be_drawn_from(family):
    x = family.dist(0, pm.Normal.dist(size=3))
    assert set(pm.draw(x, 200, mode="DIMWISE", random_seed=1)) == {0, 1, 2, 3}
