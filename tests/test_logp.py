"""Log-densities of draws and of their views, and imputation."""

import dimwise as dw
import numpy as np
import pytest
import scipy.stats as st
from joint_laws import (
    ALPHA,
    COLORS,
    COUNT,
    COV,
    LAWS,
    MEAN,
    MEANS,
    ROWCOV,
    P,
    covariance,
    drawn,
    have_one_law,
    reference,
)
from support import assert_same, check, check_derivatives

n = dw.size("n")


def normal_logp(x, kept):
    return st.multivariate_normal(MEAN[kept], COV[np.ix_(kept, kept)]).logpdf(x)


def with_rest(x, total):
    return np.append(x, total - np.sum(x))


PARTS = {
    "normal": normal_logp,
    "normal from a factor": normal_logp,
    "t": lambda x, i: st.multivariate_t(MEAN[i], COV[np.ix_(i, i)], 2.5).logpdf(x),
    "dirichlet": lambda x, i: st.dirichlet.logpdf(with_rest(x, 1), with_rest(ALPHA[i], sum(ALPHA))),
    "multinomial": lambda x, i: st.multinomial.logpmf(with_rest(x, 40), 40, with_rest(P[i], 1)),
    "dirichlet_multinomial": lambda x, i: st.dirichlet_multinomial.logpmf(
        with_rest(x, 40), with_rest(ALPHA[i], sum(ALPHA)), 40
    ),
    "hypergeometric": lambda x, i: st.multivariate_hypergeom.logpmf(
        with_rest(x, 35), with_rest(COLORS[i], sum(COLORS)), 35
    ),
    "permutation": lambda x, i: -np.log(6 - np.arange(len(i))).sum(),
}


def assert_close(ours, theirs):
    assert_same(ours, np.asarray(theirs, dtype=float), rtol=1e-9)


@pytest.fixture
def rng():
    return dw.random.Generator()


@pytest.mark.parametrize("name", [name for name, law in LAWS.items() if law.logp])
def test_whole_draws(name):
    x = reference(name)[:5]
    expected = [LAWS[name].logp(one) for one in x]
    for size in [5, None]:
        check(
            lambda x, size=size: dw.logp(drawn(name, size), x),
            lambda _: np.array(expected),
            x,
            rtol=1e-9,
        )


@pytest.mark.parametrize("name", PARTS)
def test_indexed_and_partly_observed_vectors(name):
    z, x, kept = drawn(name, 5), reference(name)[:5], np.array([4, 0, 5])
    expected = np.array([PARTS[name](one[kept], kept) for one in x])
    check(lambda i: dw.logp(z.T[i], x.T[kept]), lambda _: expected, kept - 6, rtol=1e-9)
    assert_close(dw.logp(z[:, ::-1], x[:, ::-1]).eval(), [LAWS[name].logp(one) for one in x])

    seen = np.array([[1, 0, 0, 1, 1, 0], [0] * 6, [1] * 6, [0, 1, 1, 1, 1, 1], [0, 0, 1, 0, 0, 0]])
    seen = seen == 1
    expected = [
        LAWS[name].logp(one)
        if mask.all()
        else mask.any() and PARTS[name](one[mask], *mask.nonzero())
        for one, mask in zip(x, seen, strict=True)
    ]
    holes = np.where(seen, x, np.nan)
    check(
        lambda x, m: dw.logp(z, x, observed=m),
        lambda *_: np.array(expected),
        holes,
        seen,
        rtol=1e-9,
    )
    both = dw.logp(z[0, [3, 1, 0]], holes[0, [3, 1, 0]], observed=[True, False, True])
    assert_close(both.eval(), PARTS[name](x[0, [3, 0]], np.array([3, 0])))


def test_one_density_for_each_batch_element(rng):
    means = np.random.default_rng(0).normal(size=(3, 4, 6))
    z, x = rng.multivariate_normal(means, COV), means + reference("normal")[:12].reshape(3, 4, 6)
    x -= MEAN

    def expected(kept):
        return normal_logp((x - means + MEAN)[..., kept], kept)

    whole, first = expected(np.arange(6)), expected([0])
    singles = st.norm.logpdf(x, means, np.sqrt(np.diag(COV)))
    rows, columns = np.array([2, 0]), np.array([5, 1])
    cases = [
        (lambda z: z.T, whole.T),
        (lambda z: z[..., 0], first),
        (lambda z: z[..., :1], first),
        (lambda z: z[..., [0]], first),
        (lambda z: z[..., 0, None], first[..., None]),
        (lambda z: z[:1, 1, 0], first[:1, 1]),
        (lambda z: z[None, 1, :, None], whole[None, 1, :, None]),
        (lambda z: z[rows, 1, columns], singles[rows, 1, columns]),
        (lambda z: z[..., np.arange(6) < 2][::-1], expected([0, 1])[::-1]),
        (lambda z: z.reshape(12, 2, 3), whole.ravel()),
        (lambda z: z.reshape(12, 6)[5:9, :2], expected([0, 1]).ravel()[5:9]),
        (lambda z: dw.rearrange(z, "a b k -> k (b a)"), whole.T.ravel()),
        (lambda z: dw.rearrange(z, "a b k -> b (k a)"), whole.T),
    ]
    for view, wanted in cases:
        assert_close(dw.logp(view(z), view(x)).eval(), wanted)


def test_a_masked_univariate_draw(rng):
    mean = np.array([[0], [10], [20]])
    z = rng.normal(mean, 1, size=(3, 4))[:, [True, False, True, True]]
    assert_close(dw.logp(z, mean).sum().eval(), -8.270446798842054)
    each = dw.logp(rng.normal(mean), [0, np.nan], observed=[True, False])
    assert_close(each.eval(), st.norm.logpdf(0, mean) * [1, 0])


def test_names(rng):
    site, trait = dw.Dim("site", 4), dw.Dim("trait", 6)
    z = rng.multivariate_normal(dw.asarray(MEANS, dims=(site, trait)), COV)
    density = dw.logp(z, dw.zeros((trait, site)).by_name)
    assert density.dims == ("site",)
    assert_close(density.eval(), st.multivariate_normal(cov=COV).logpdf(MEANS))
    with pytest.raises(dw.ShapeError):
        dw.logp(z, dw.zeros((site, dw.Dim("other", 6))))
    with pytest.raises(dw.ShapeError):
        dw.logp(z[:, :1], np.zeros((4, 3)))


def test_blocks_of_matrices():
    kept = np.array([3, 1])
    block = np.ix_(kept, kept)
    laws = {
        "wishart": st.wishart(5.5, COV[block]).logpdf,
        "invwishart": st.invwishart(3.5, COV[block]).logpdf,
        "matrix_normal": st.matrix_normal(MEANS[block], ROWCOV[block], COV[block]).logpdf,
        "lkj": lambda x: st.beta(3, 3, -1, 2).logpdf(x[0, 1]),
    }
    for name, density in laws.items():
        z, x = drawn(name, None), reference(name)[0][block]
        check(
            lambda i, z=z, x=x: dw.logp(z[i[:, None], i].T, x.T),
            lambda _, d=density, x=x: d(x),
            kept,
            rtol=1e-9,
        )


def test_scattered_entries_of_a_normal_matrix():
    x, seen = reference("matrix_normal")[0], (np.arange(24) % 5 < 3)
    law = st.multivariate_normal(MEANS.ravel()[seen], np.kron(ROWCOV, COV)[np.ix_(seen, seen)])
    ours = dw.logp(drawn("matrix_normal", None), x, observed=seen.reshape(4, 6))
    assert_close(ours.eval(), law.logpdf(x.ravel()[seen]))


def test_densities_that_scipy_lacks_add_up_to_one(rng):
    upper = np.triu(np.random.default_rng(0).uniform(-1, 1, (100_000, 4, 4)), 1)
    weights = 2**6 * np.exp(dw.logp(rng.lkj(4, 1.5), upper + upper.mT + np.eye(4)).eval())
    assert abs(weights.mean() - 1) < 4 * st.sem(weights)
    pairs = np.indices((7, 7)).reshape(2, -1).T
    chances = np.exp(dw.logp(rng.choice(6, 2, False, P), pairs).eval()).reshape(7, 7)
    assert_close(chances, np.pad(np.outer(P / (1 - P), P) * (1 - np.eye(6)), (0, 1)))


def test_given(rng):
    scale = rng.normal(size=())
    mean = rng.normal(0, dw.exp(scale), size=6)
    y = rng.multivariate_normal(2 * mean, COV)
    ours = dw.logp(y[:2], [1, 2], given={mean: MEAN / 2})
    assert_close(ours.eval(), normal_logp([1, 2], [0, 1]))
    assert_close(dw.logp(mean[0], 1, given={scale: 0}).eval(), st.norm.logpdf(1))
    with pytest.raises(ValueError, match=r"mean depends on the draw normal at .*given="):
        dw.logp(y, MEAN, given={scale: 0})


def test_impossible_values_and_parameters(rng):
    impossible = [
        dw.logp(rng.multivariate_normal([0, 0], [[1, 2], [2, 1]]), [0, 0]),
        dw.logp(rng.multivariate_t(MEAN, COV, [-1])[0], MEAN),
        dw.logp(rng.dirichlet([1, 2]), [0.5, 0.6]),
        dw.logp(rng.dirichlet([1, 2, 3])[:2], [0.5, 0.6]),
        dw.logp(rng.dirichlet([1, 2]), [1.5, -0.5]),
        dw.logp(rng.dirichlet([1, -2]), [0.5, 0.5]),
        dw.logp(rng.multinomial(3, [0.5, 0.5]), [1, 1]),
        dw.logp(rng.multinomial(3, [0.5, 0.5]), [1.5, 1.5]),
        dw.logp(rng.multinomial(3, [1, 0]), [2, 1]),
        dw.logp(rng.multivariate_hypergeometric([1, 5], 3), [2, 1]),
        dw.logp(rng.wishart(7, COV), -COV),
        dw.logp(rng.invwishart([2], COV)[0], COV),
        dw.logp(rng.lkj(6, 2), COV),
        dw.logp(rng.permutation(3), [0, 2, 2]),
    ]
    assert_close(np.array(dw.function([], impossible)()), [-np.inf] * len(impossible))


def test_stability(rng):
    t = dw.tensor("t")
    z = rng.multinomial(1, dw.special.softmax(t * np.array([1, 0, -1])))
    for density in [dw.logp(z, [0, 1, 0]), dw.logp(z[1], 1)]:
        assert_close(np.array(dw.function([t], [density, dw.grad(density, t)])(800)), [-800, -1])
    x = reference("normal")[0]
    for df in [1e15, np.inf]:
        assert_close(dw.logp(rng.multivariate_t(MEAN, COV, df), x).eval(), LAWS["normal"].logp(x))
    counts = reference("multinomial")[0]
    nearly_fixed = dw.logp(rng.dirichlet_multinomial(1e15 * P, 40), counts)
    assert_close(nearly_fixed.eval(), LAWS["multinomial"].logp(counts))


def test_derivatives_ignore_what_is_missing():
    seen = np.array([[True, False, True], [False, True, False]])
    shares = np.where(seen, [0.2, 0.3, 0.4], np.nan)
    counts = np.where(seen, [2, 0, 4], np.nan)

    def densities(mean, root, df):
        rng, cov, alpha = dw.random.Generator(), root @ root.mT, dw.exp(mean)
        return [
            dw.logp(rng.multivariate_normal(mean, cov), shares, observed=seen),
            dw.logp(rng.multivariate_t(mean, cov, df), shares, observed=seen),
            dw.logp(rng.multinomial(9, alpha / alpha.sum()), counts, observed=seen),
            dw.logp(rng.dirichlet(alpha)[::2], [0.1, 0.3]),
            dw.logp(rng.dirichlet_multinomial(alpha, 9), counts, observed=seen),
            dw.logp(rng.wishart(df, ROWCOV[:3, :3]), cov),
            dw.logp(rng.lkj(2, df), [[1, 0.3], [0.3, 1]]),
        ]

    check_derivatives(densities, MEAN[:3], np.linalg.cholesky(COV[:3, :3]), 4.5, rtol=1e-5)


@pytest.mark.parametrize("name", [*PARTS, "matrix_normal"])
def test_imputing_a_draw_keeps_its_law(name):
    x = reference(name)
    seen = np.random.default_rng(0).random(x.shape) < 0.6
    count = COUNT if name in PARTS else 1000
    filled = dw.impute(drawn(name, None), np.where(seen, x, np.nan)[:count], seen[:count])
    filled = filled.eval(seed=1)
    np.testing.assert_array_equal(filled[seen[:count]], x[:count][seen[:count]])
    assert np.isfinite(dw.logp(drawn(name, None), filled).eval()).all()
    assert have_one_law(filled, LAWS[name].sample(np.random.default_rng(5)))


def test_conditional_laws(rng):
    cov, seen, x = covariance(3), np.array([False, True, False]), np.array([np.nan, 9.0, np.nan])
    slope = cov[::2, 1] / cov[1, 1]
    rest = cov[::2, ::2] - np.outer(slope, cov[1, ::2])
    widening = (3 + 81 / cov[1, 1]) / 4
    laws = [
        (rng.multivariate_normal(np.zeros(3), cov, COUNT), st.multivariate_normal(9 * slope, rest)),
        (rng.multivariate_t(None, cov, 3, COUNT), st.multivariate_t(9 * slope, widening * rest, 4)),
        (rng.multinomial(20, [0.1, 0.6, 0.3], COUNT), st.multinomial(11, [0.25, 0.75])),
    ]
    for z, law in laws:
        filled = dw.impute(z.T, x[:, None], seen[:, None]).eval(seed=1)
        assert have_one_law(filled.T[:, ::2], law.rvs(COUNT, random_state=0))
    part = dw.impute(drawn("dirichlet")[:, :2], [0.6, np.nan], [True, False]).eval(seed=1)
    assert st.kstest(part[:, 1], st.beta(2, ALPHA[2:].sum(), 0, 0.4).cdf).pvalue > 1e-3


def test_impute_takes_the_next_stream(rng):
    z = rng.normal(5, 2, size=4)
    draws = [z, *(dw.impute(z, 0, [True, False, False, False]) for _ in range(2))]
    draws.append(rng.normal(5, 2, size=4))
    assert len(np.unique(dw.function([], draws)(seed=1))) == 15
    twin = dw.random.Generator()
    twin.normal()
    assert_same(draws[1].eval(seed=1)[1:], twin.normal(5, 2, size=4).eval(seed=1)[1:])


@pytest.mark.parametrize(
    ("view", "reason"),
    [
        (lambda g: g.normal(size=3)[[0, -3]], "repeated"),
        (lambda g: g.normal(size=(3, 3))[[0, 0], [1, 1]], "repeated"),
        (lambda g: dw.repeat(g.normal(size=3), "a -> a 2"), "repeated"),
        (lambda g: g.dirichlet(ALPHA)[[1, 2, 1]], "repeated"),
        (lambda g: dw.exp(g.normal()), "function of draws"),
        (lambda g: dw.zeros(3), "not random"),
        (lambda g: g.normal(g.normal()), "loc depends"),
        (lambda g: g.normal(size=9)[g.permutation(9)[:2]], "an index depends"),
        (lambda g: g.wishart(7, COV)[:2, 1:3], "principal"),
        (lambda g: g.matrix_normal(MEANS)[[0, 1], [2, 3]], "rectangle"),
        (lambda g: g.choice(6, 3, False, P)[1:], "weighted"),
    ],
)
def test_refusals_give_the_reason(rng, view, reason):
    with pytest.raises(ValueError, match=reason):
        dw.logp(view(rng), 0)
    with pytest.raises(ValueError, match=reason):
        dw.impute(view(rng), 0, False)


def test_refusals_that_depend_on_data(rng):
    i, z = dw.tensor("i", (n,), "int64"), drawn("normal", 4)
    for view in [z[i], z[0, i], z[i, dw.arange(n)], rng.normal(size=4)[i]]:
        f = dw.function([i], dw.logp(view, 0))
        assert np.isfinite(f([1, 2])).all()
        with pytest.raises(ValueError, match="repeated"):
            f([1, 2, 1])
    singular = rng.multivariate_normal([0, 0], np.ones((2, 2)))
    with pytest.raises(ValueError, match="singular"):
        dw.logp(singular, 0).eval()
    assert_close(dw.impute(singular, [3, np.nan], [True, False]).eval(), [3, 3])
    with pytest.raises(ValueError, match="impossible"):
        dw.impute(drawn("multinomial", None), 41, np.arange(6) == 0).eval()
    with pytest.raises(ValueError, match="principal block"):
        dw.logp(drawn("wishart", None), COV, observed=COV > 0)
    with pytest.raises(TypeError, match="boolean"):
        dw.logp(z, 0, observed=1)


def test_float32_draws(rng):
    values = np.array([0.25, 0.5, 2], "f4")
    for draw, law in [
        (rng.random(3, "f4"), st.uniform),
        (rng.standard_normal(3, "f4"), st.norm),
        (rng.standard_exponential(3, "f4"), st.expon),
        (rng.standard_gamma(2, 3, "f4"), st.gamma(2)),
    ]:
        assert_same(dw.logp(draw[::-1], values).eval(), law.logpdf(values.astype("f8")))
    with pytest.raises(ValueError, match="no closed form"):
        dw.logp(dw.minimum(rng.uniform(0, 2, 3).astype("f4"), 1 - 2**-24), values)
