"""Draws of vectors, matrices and orderings."""

import dimwise as dw
import numpy as np
import pytest
import scipy.stats as st
from joint_laws import ALPHA, COUNT, COV, LAWS, MEAN, P, covariance, drawn, have_one_law, reference
from support import assert_same, check_derivatives

n = dw.size("n")


@pytest.fixture
def rng():
    return dw.random.Generator()


@pytest.mark.parametrize("name", LAWS)
def test_law(name):
    z = drawn(name).eval(seed=1)
    assert z.dtype == reference(name).dtype
    assert have_one_law(z, reference(name))


@pytest.mark.parametrize("name", LAWS)
def test_a_lift_keeps_the_numbers(name):
    z, index = drawn(name, (500, 7)), dw.tensor("index", (n,), "int64")
    outputs = [z[index, 2], z[3:9:2, ::-1, 1], z.T[..., 4]]
    f, plain = (dw.function([index], outputs, optimize=level) for level in ["same-draws", "none"])
    assert "lifted through" in f.explain()
    assert "marginalised" not in f.explain()
    for ours, theirs in zip(f([4, -1, 4], seed=2), plain([4, -1, 4], seed=2), strict=True):
        assert_same(ours, theirs, rtol=1e-9)


def test_parameters_vary_by_element_and_lengths_are_symbolic(rng):
    group, trait = dw.Dim("group"), dw.Dim("trait")
    alpha, cov = dw.tensor("alpha", (group, trait)), dw.tensor("cov", (group, trait, trait))
    count, size = dw.tensor("count", (group,), "int64"), (dw.Dim("draw", COUNT), group)
    a, c, m = np.array([[1.0, 2, 5], [9, 1, 0]]), covariance(3, (2,)), np.array([8, 30])
    p = a / a.sum(axis=1, keepdims=True)
    means = [
        (rng.multivariate_normal(alpha, cov, size), a),
        (rng.multivariate_t(alpha, cov, count, size), a),
        (rng.dirichlet(alpha, size), p),
        (rng.multinomial(count, alpha / alpha.sum(-1, keepdims=True), size), m[:, None] * p),
        (rng.dirichlet_multinomial(alpha, count, size), m[:, None] * p),
        (rng.multivariate_hypergeometric((9 * alpha).astype(int), count, size), m[:, None] * p),
        (rng.matrix_normal(cov, cov, cov, size), c),
        (rng.wishart(count, cov, size), m[:, None, None] * c),
        (rng.invwishart(count + 4, cov, size), c / m[:, None, None]),
        (rng.lkj(trait, count, size), np.eye(3)),
    ]
    results = dw.function([alpha, cov, count], [z for z, _ in means])(a, c, m, seed=3)
    for (z, mean), values in zip(means, results, strict=True):
        assert z.dims[:3] == ("draw", "group", "trait")
        assert set(z.dims[2:]) == {"trait"}
        assert np.all(np.abs(values.mean(0) - mean) <= 4.5 * values.std(0) / COUNT**0.5)


def test_extreme_concentrations(rng):
    tiny = rng.dirichlet([1e-200, 3e-200, 0], COUNT).eval(seed=1)
    assert set(np.unique(tiny)) == {0, 1}
    assert np.all(tiny.sum(axis=1) == 1)
    assert st.binomtest(int(tiny[:, 0].sum()), COUNT, 0.25).pvalue > 1e-3
    small = rng.dirichlet([0.02, 0.05], COUNT).eval(seed=1)[:, 0]
    assert st.kstest(small[small < 0.5], lambda x: _cdf_below_half(x, 0.02, 0.05)).pvalue > 1e-3
    huge = rng.dirichlet([1e14, 3e14], COUNT).eval(seed=1)[:, 0]
    assert st.kstest(huge, st.norm(0.25, (0.1875 / 4e14) ** 0.5).cdf).pvalue > 1e-3
    correlation = rng.lkj(2, 1e-3, COUNT).eval(seed=1)[:, 0, 1]
    assert np.all(np.abs(correlation) <= 1)


def _cdf_below_half(x, a, b):
    return st.beta.cdf(x, a, b) / st.beta.cdf(0.5, a, b)


def test_multinomial_edges(rng):
    huge = rng.multinomial(10**17, [1 - 2e-16, 0, 2e-16], COUNT).eval(seed=1)
    assert np.all(huge.sum(axis=1) == 10**17)
    assert have_one_law(huge[:, 1:], np.random.default_rng(0).poisson([0, 20], (COUNT, 2)))
    assert_same(rng.multinomial(7, [0.0, 0.0]).eval(), np.array([0, 7]))
    assert_same(rng.multinomial([0, 3], [1.0]).eval(), np.array([[0], [3]]))
    wide = rng.multinomial(10**6, np.full(5001, 1 / 5001)).eval(seed=1)
    assert st.chisquare(wide).pvalue > 1e-3


def test_scipys_short_forms(rng):
    assert rng.multivariate_t(size=3).shape == (3, 1)
    assert rng.matrix_normal(rowcov=np.eye(2), colcov=[1, 2, 3]).shape == (2, 3)
    assert rng.wishart(3, 2.0).shape == (1, 1)
    normal = rng.multivariate_t(MEAN, 4.0, np.inf, COUNT).eval(seed=1)
    assert have_one_law(normal, np.random.default_rng(0).normal(MEAN, 2, (COUNT, 6)))


def test_symmetric_draws_are_so_exactly(rng):
    cov = covariance(40)
    for z in [rng.wishart(45, cov, 2), rng.invwishart(45, cov, 2), rng.lkj(40, 0.5, 2)]:
        values = z.eval(seed=1)
        np.testing.assert_array_equal(values, values.mT)


@pytest.mark.parametrize("p", [None, P])
@pytest.mark.parametrize("replace", [True, False])
def test_choice_has_numpys_law(rng, replace, p):
    lanes, theirs = dw.tensor("lane"), np.random.default_rng(0)
    picks = dw.vmap(rng.choice(MEAN, (2, 2), replace, p) + lanes, {lanes: np.zeros(COUNT)})
    expected = [theirs.choice(MEAN, (2, 2), replace, p) for _ in range(COUNT)]
    assert have_one_law(picks.eval(seed=1), np.array(expected))


def test_a_few_picks_from_a_huge_range(rng):
    for z in [rng.choice(10**18, 1000, replace=False), rng.permutation(10**15)[:1000] * 1000]:
        picks = z.eval(seed=1)
        assert len(set(picks)) == 1000
        assert st.kstest(picks / 1e18, "uniform").pvalue > 1e-3


def test_orderings_of_tensors(rng):
    row, column = dw.Dim("row"), dw.Dim("column", labels=list("abcde"))
    x, values = dw.tensor("x", (row, column), "int64"), np.arange(40).reshape(8, 5)
    outputs = [
        rng.permutation(x),
        rng.permutation(x, axis="column"),
        rng.permuted(x, axis=column),
        rng.permuted(x),
        rng.choice(x, 5, replace=False, axis=1),
    ]
    assert all(z.dims == ("row", "column") for z in outputs)
    rows, columns, lanes, flat, chosen = dw.function([x], outputs)(values, seed=1)
    assert_same(rows[np.argsort(rows[:, 0])], values)
    for z in [columns, lanes, chosen]:
        assert_same(np.sort(z, axis=1), values)
    assert len(np.unique(columns % 5, axis=0)) == 1 < len(np.unique(lanes % 5, axis=0))
    assert_same(np.sort(flat, axis=None), values.ravel())
    assert not np.array_equal(np.sort(flat, axis=1), values)
    assert rng.choice(x).dims == ("column",)
    assert rng.choice(9, dw.Dim("pick", 2), replace=False).dims == ("pick",)
    assert rng.permutation(0).eval().shape == (0,)
    with pytest.raises((KeyError, ValueError)):
        outputs[1].sel(column="a")


def test_location_and_scale_have_derivatives():
    def draws(mean, root):
        rng, cov = dw.random.Generator(), root @ root.mT
        return [rng.multivariate_normal(mean, cov, 2), rng.multivariate_t(mean, cov, 5) / 9]

    check_derivatives(draws, MEAN[:3], np.linalg.cholesky(COV[:3, :3]), rtol=1e-5)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda g: g.multivariate_normal([0, 0], chol=[[1, 1], [0, 1]]), "chol"),
        (lambda g: g.multivariate_normal([0], [[1]], method="qr"), "method"),
        (lambda g: g.multivariate_t([0, 0], [[1, 2], [2, 1]]), "shape"),
        (lambda g: g.multivariate_t(MEAN, COV, 0), "df"),
        (lambda g: g.matrix_normal(None, COV, -COV), "colcov"),
        (lambda g: g.dirichlet([1, -1, 3]), "alpha"),
        (lambda g: g.dirichlet([0, 0]), "alpha"),
        (lambda g: g.dirichlet(-ALPHA * [-1, -1, -1, -1, -1, 0.1])[:2], "alpha"),
        (lambda g: g.dirichlet([]), "cell"),
        (lambda g: g.multinomial(-1, P), "n may"),
        (lambda g: g.multinomial(3, [0.7, 0.7, 0]), "pvals"),
        (lambda g: g.multivariate_hypergeometric([1, 2], 4), "nsample"),
        (lambda g: g.multivariate_hypergeometric([5, -2], 1), "colors"),
        (lambda g: g.wishart(5, COV), "df"),
        (lambda g: g.wishart(5, COV)[:2, :2], "df"),
        (lambda g: g.invwishart(9, np.ones((2, 2))), "scale"),
        (lambda g: g.lkj(3, 0), "eta"),
        (lambda g: g.choice(3, 4, replace=False), "size"),
        (lambda g: g.choice(3, 2, replace=False, p=[1, 0, 0]), "p has fewer"),
        (lambda g: g.choice(3, p=[0.5, 0.5]), "p needs"),
        (lambda g: g.choice(2, p=[0.5, 0.6]), "p must"),
        (lambda g: g.choice(2.5), "integer"),
    ],
)
def test_mistakes_name_their_cause(rng, draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw(rng).eval()
