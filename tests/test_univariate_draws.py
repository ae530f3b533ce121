"""The laws of the univariate samplers, their purity, their errors and their derivatives."""

import inspect
import itertools

import dimwise as dw
import numpy as np
import pytest
from families import FAMILIES, INF
from scipy import special, stats
from support import assert_same, check_derivatives

COUNT = 100_000
each_family = pytest.mark.parametrize("family", FAMILIES, ids=str)


def assert_law(draws, cdf, lowest=-INF, highest=INF):
    """Pearson's test, in bins that a tenth of the draws choose for the rest, with fine tails."""
    pilot, rest = np.split(draws, [len(draws) // 10])
    shares = [0.001, 0.005, *np.linspace(0.025, 0.975, 39), 0.995, 0.999]
    edges = np.unique(np.quantile(pilot, shares, method="lower"))
    edges = edges[(edges > lowest) & (edges < highest) & (edges < rest.max())]
    counts = np.bincount(np.searchsorted(edges, rest), minlength=len(edges) + 1)
    expected = np.diff([0, *cdf(edges), 1]) * len(rest)
    assert len(edges) > 0
    assert stats.chisquare(counts, expected).pvalue > 1e-4


def names_of(family):
    names = inspect.signature(getattr(dw.random.Generator, family.name)).parameters
    return list(names)[1 : len(family.invalid) + 1]


def inputs_of(family, shapes=None):
    pairs = zip(names_of(family), family.ordinary[0], shapes or itertools.repeat(()), strict=False)
    return [dw.tensor(name, shape, np.asarray(value).dtype) for name, value, shape in pairs]


@each_family
def test_draws_have_scipys_law(family):
    inputs = inputs_of(family)
    f = dw.function(inputs, family.draw(*inputs, size=COUNT))
    for seed, parameters in enumerate(family.ordinary + family.extreme):
        draws, law = f(*parameters, seed=seed), family.law(*parameters)
        assert draws.dtype == (np.int64 if family.is_discrete else np.float64)
        assert law.support()[0] <= draws.min() <= draws.max() <= law.support()[1]
        if family.name == "vonmises":
            assert np.abs(draws).max() <= np.pi
            assert_law(draws, lambda x, law=law: law.cdf(x) - law.cdf(-np.pi))
        else:
            # Mass that rounds to an end of the support belongs to the bin beside it.
            is_rounded = not family.is_discrete and law.support()[0] == 0
            highest = 1 - 1e-10 if family.name == "beta" else INF
            assert_law(draws, law.cdf, 1e-300 if is_rounded else -INF, highest)


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "variance"),
    [
        ("poisson", (1e12,), 10**12, 1e12),
        ("poisson", (9e18,), 9 * 10**18, 9e18),
        ("binomial", (2**63 - 1, 0.5), 2**62, 2.0**61),
        ("binomial", (2**62 + 1, 1 - 2.0**-30), 2**62 + 1 - 2**32, 2.0**32),
        ("hypergeometric", (2**62, 2**62, 2**62), 2**61, 2.0**59),
        ("hypergeometric", (3 * 10**12, 10**12, 3 * 10**12), 225 * 10**10, 9e12 / 64),
    ],
)
def test_huge_counts_are_normal_and_keep_their_low_bits(name, parameters, mean, variance):
    draws = getattr(dw.random.Generator(), name)(*parameters, size=COUNT).eval(seed=1)
    assert_law(draws - mean, stats.norm(-0.5, np.sqrt(variance)).cdf)
    assert stats.chisquare(np.bincount(draws % 16, minlength=16)).pvalue > 1e-4


@pytest.mark.parametrize("a", [1.001, 1.05, 1.3])
def test_zipf_near_one_is_conditioned_on_int64(a):
    draws = dw.random.Generator().zipf(a, size=COUNT).eval(seed=1)
    mass = special.zeta(a, 1) - special.zeta(a, 2.0**63)
    assert_law(draws, lambda k: (special.zeta(a, 1) - special.zeta(a, k + 1.0)) / mass)
    assert stats.chisquare(np.bincount(draws[draws > 1000] % 4, minlength=4)).pvalue > 1e-4


def test_a_logarithmic_series_near_one_reaches_huge_counts():
    draws = dw.random.Generator().logseries(1 - 2.0**-52, size=COUNT).eval(seed=1)
    assert_law(draws, lambda k: 1 - special.exp1((k + 0.5) * 2.0**-52) / (52 * np.log(2)), 100)


def test_the_limits_of_the_truncated_normal_and_the_beta():
    rng = dw.random.Generator()
    assert_law((rng.truncnorm(1e4, INF, size=COUNT).eval(seed=1) - 1e4) * 1e4, stats.expon.cdf)
    assert_law(
        rng.truncnorm(1e-30, 2e-30, size=COUNT).eval(seed=1), stats.uniform(1e-30, 1e-30).cdf
    )
    assert rng.truncnorm(-INF, -1e300).eval() == -1e300
    assert_law(rng.beta(1e-310, 3e-310, size=COUNT).eval(seed=1), stats.bernoulli(0.25).cdf)


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [
        ("gamma", (0,), 0), ("gamma", (INF,), INF), ("weibull", (0,), 0), ("normal", (3, 0), 3),
        ("uniform", (2, 2), 2), ("vonmises", (1, INF), 1), ("poisson", (0,), 0),
        ("binomial", (0, 0.4), 0), ("binomial", (7, 0), 0), ("binomial", (2**63 - 1, 1), 2**63 - 1),
        ("geometric", (1,), 1), ("geometric", (1e-300,), 2**63 - 1), ("logseries", (0,), 1),
        ("zipf", (INF,), 1), ("negative_binomial", (3, 1), 0), ("bernoulli", (1,), 1),
        ("bernoulli", (0,), 0), ("hypergeometric", (0, 0, 0), 0), ("hypergeometric", (4, 5, 9), 4),
        ("hypergeometric", (4, 0, 3), 3), ("categorical", ([0, 0, 1, 0],), 2),
    ],
)  # fmt: skip
def test_degenerate_parameters(name, parameters, value):
    draws = getattr(dw.random.Generator(), name)(*parameters, size=300).eval(seed=0)
    assert set(draws.tolist()) == {value}


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_cover_each_dtype(dtype):
    rng = dw.random.Generator()
    low, last = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for high, endpoint in [(last + 1, False), (last, True)]:
        draws = rng.integers(low, high, 20_000, dtype, endpoint).eval(seed=1)
        assert draws.dtype == dtype
        assert_law(draws.astype(float), lambda x: (x - low + 1) / (last - low + 1))
        assert rng.integers(last, high, None, dtype, endpoint).eval() == last
        with pytest.raises(ValueError, match="high"):
            rng.integers(low, high + 1, None, dtype, endpoint)
    with pytest.raises(ValueError, match="low"):
        rng.integers(low - 1, last, dtype=dtype)


def test_integers_have_no_bias_where_a_quarter_of_all_words_is_refused():
    draws = dw.random.Generator().integers(3 * 2**62, size=COUNT, dtype="u8").eval(seed=1)
    for cells in [draws % 3, draws >> 62]:
        assert stats.chisquare(np.bincount(cells.astype(int))).pvalue > 1e-4


def test_integers_take_tensors_and_sizes():
    rng, high, n = dw.random.Generator(), dw.tensor("high", (2,), "int16"), dw.size("n")
    f = dw.function([high], rng.integers([0, 254], high, (200, 2), "uint8"))
    assert [set(column) for column in f([2, 256], seed=0).T] == [{0, 1}, {254, 255}]
    for bad in [[2, 257], [0, 256], [2, 254]]:
        with pytest.raises(ValueError, match="high"):
            f(bad)
    assert set(rng.integers(n, size=99).eval(sizes={"n": 3}, seed=0)) == {0, 1, 2}
    with pytest.raises(TypeError, match="float64"):
        rng.integers(3, dtype=float)


@pytest.mark.parametrize("categories", [2, 7, 64, 65, 500])
def test_categorical_is_the_same_for_shared_and_own_chances(categories):
    chances = np.random.default_rng(0).dirichlet(np.full(categories, 3.0))
    chances = np.insert(chances, [0, 1, categories], 0)
    shared = dw.random.Generator().categorical(chances, size=20_003).eval(seed=1)
    assert_law(shared, lambda k: chances.cumsum()[k])
    assert chances[shared].min() > 0
    own = dw.random.Generator().categorical(np.tile(chances, (1003, 1))).eval(seed=1)
    assert_same(own, shared[:1003])


def test_categorical_batches_lifts_and_errors():
    p = dw.tensor("p", (dw.size("n"), dw.Dim("kind")))
    draw, chances = dw.random.Generator().categorical(p, size=(4, p.shape[0])), np.eye(19)[::-1]
    assert_same(draw.eval({p: chances}), np.tile(np.arange(19)[::-1], (4, 1)))
    assert_same(draw.T[[3, 3, 0], 1:].eval({p: chances}), np.repeat([[15], [15], [18]], 3, 1))
    masked = dw.random.Generator().categorical([0.1, 0.2, 0.3, 0.4], size=7)
    assert_same(masked[np.arange(7) > 4].eval(seed=1), masked.eval(seed=1)[5:])
    for row, bad in itertools.product([2, 18], [[1.5, -0.5], [0.5, 0.4], [np.nan, 1]]):
        chances = np.full((19, 2), 0.5)
        chances[row] = bad
        with pytest.raises(ValueError, match="p must add up to 1"):
            draw.eval({p: chances})
    with pytest.raises(ValueError, match="p must add up to 1"):
        draw.eval({p: np.zeros((3, 0))})


def test_numpys_scalar_methods_are_all_here_with_their_arguments():
    others = {"bit_generator", "bytes", "spawn", "shuffle", "permuted", "permutation", "choice"}
    for name in set(dir(np.random.Generator)) - others:
        if not name.startswith(("_", "multi", "dirichlet")):
            theirs, ours = (
                inspect.signature(getattr(rng, name)).parameters
                for rng in [np.random.default_rng(), dw.random.Generator()]
            )
            assert list(ours) == [key for key in theirs if key != "out"]
            assert all(ours[key].default == theirs[key].default for key in ours if key != "dtype")


def test_the_standard_forms():
    rng = dw.random.Generator()
    for draw, law in [
        (rng.random(COUNT), stats.uniform),
        (rng.random(COUNT, "float32"), stats.uniform),
        (rng.standard_normal(COUNT, np.float32), stats.norm),
        (rng.standard_exponential(COUNT, method="inv"), stats.expon),
        (rng.standard_gamma(3, COUNT), stats.gamma(3)),
        (rng.standard_t(3, COUNT), stats.t(3)),
        (rng.standard_cauchy(COUNT), stats.cauchy),
    ]:
        assert_law(draw.eval(seed=1), law.cdf)
    assert rng.random(dtype="f4").dtype == np.float32
    assert len(np.unique(rng.weibull([[1], [2]], size=(2, 4)).eval())) == 8
    with pytest.raises(TypeError, match="int64"):
        rng.random(dtype=int)


@each_family
def test_a_draw_depends_on_its_position_and_parameters_alone(family):
    """So lifts, threads and SIMD levels change nothing, though they change a lane's neighbours."""
    rng = np.random.default_rng(len(family.name))
    rows, columns = rng.integers(40, 90), rng.integers(250, 700)
    options = family.ordinary + family.extreme
    shape = [(rows, 1), (columns,), (rows, columns)][rng.integers(3)]
    picks = rng.integers(len(options), size=shape)
    arrays = [np.array(values)[picks] for values in zip(*options, strict=True)]
    inputs = inputs_of(family, [shape] * len(arrays))
    draw = family.draw(*inputs, size=(rows, columns))
    whole = dw.function(inputs, draw, optimize="none")(*arrays, seed=3)
    index, mask = rng.integers(-columns, columns, 21), rng.random(rows) < 0.2
    parts = [
        lambda x: x[3, 1:],
        lambda x: x.T[index, ::-7],
        lambda x: x[mask, 5],
        lambda x: x[-1, 7],
    ]
    lifted = dw.function(inputs, [part(draw) for part in parts])
    assert "lifted through" in lifted.explain()
    for part, result in zip(parts, lifted(*arrays, seed=3), strict=True):
        assert_same(result, part(whole))
    before = dw.threads()
    try:
        for threads, level in zip(itertools.cycle([3, 1]), dw.simd_levels()):
            dw.set_threads(threads)
            assert_same(dw.function(inputs, draw, simd=level)(*arrays, seed=3), whole)
    finally:
        dw.set_threads(before)


@each_family
def test_invalid_parameters_are_named(family):
    inputs = inputs_of(family, [(2,)] * len(family.invalid))
    part = dw.function(inputs, family.draw(*inputs, size=(50, 2))[7, 1:])
    for at, (name, bad) in enumerate(zip(names_of(family), family.invalid, strict=True)):
        if bad is None:
            continue
        numbers = list(family.ordinary[0])
        arrays = [np.array([value, value]) for value in numbers]
        numbers[at] = arrays[at][1] = bad
        with pytest.raises(ValueError, match=rf"(?s)\b{name}\b"):
            family.draw(*numbers).eval()
        with pytest.raises(ValueError, match=rf"(?s)\b{name}\b") as error:
            part(*arrays)
        assert family.name in str(error.value)


@each_family
def test_nan_gives_nan_or_an_error(family):
    inputs = inputs_of(family)
    f = dw.function(inputs, family.draw(*inputs, size=20))
    for at in (at for at, x in enumerate(inputs) if x.dtype.kind == "f"):
        numbers = list(family.ordinary[0])
        numbers[at] = np.nan
        if family.is_discrete or family.name == "uniform":
            with pytest.raises(ValueError, match=names_of(family)[at]):
                f(*numbers)
        else:
            assert np.isnan(f(*numbers)).all()


def test_counts_must_be_whole_and_fit():
    rng, n = dw.random.Generator(), dw.tensor("n")
    assert rng.binomial(n, 1).eval({n: 4.0}) == rng.binomial(4.0, 1).eval() == 4
    for name, build in [
        ("n", lambda: rng.binomial(2.5, 0.5)),
        ("n", lambda: dw.replace(rng.binomial(n, 0.5), {n: 2.5})),
        ("lam", lambda: rng.poisson(1e19)),
        ("p", lambda: rng.negative_binomial(5, 1e-19)),
        ("p", lambda: rng.geometric(0)),
        ("p", lambda: rng.logseries(1)),
    ]:
        with pytest.raises(ValueError, match=rf"\b{name} (must|is|too)"):
            build().eval()


@each_family
def test_a_draw_has_a_derivative_or_says_that_it_has_none(family):
    values = dict(zip(names_of(family), family.ordinary[0], strict=True))
    smooth, t = family.smooth.split(), dw.tensor("t")

    def draw(**moving):
        return family.draw(*{**values, **moving}.values(), size=5)

    if smooth:
        check_derivatives(
            lambda *inputs: draw(**dict(zip(smooth, inputs, strict=True))) / 10,
            *(values[name] for name in smooth),
        )
    for name in values.keys() - smooth:
        rough = draw(**{name: t})
        with pytest.raises(TypeError, match=f"{family.name} draw .* no derivative in {name}"):
            dw.grad((rough * t).sum(), t)
        for held in [dw.stop_gradient(rough), draw(**{name: dw.stop_gradient(t)})]:
            total, slope = dw.function([t], [held.sum(), dw.grad((held * t).sum(), t)])(
                values[name]
            )
            assert slope == pytest.approx(total)


def test_a_discrete_draw_is_found_behind_indices_and_second_derivatives():
    rng, t, s = dw.random.Generator(), dw.tensor("t", (3,)), dw.tensor("s")
    with pytest.raises(TypeError, match="categorical"):
        dw.grad(t[rng.categorical(t / t.sum())], t)
    with pytest.raises(TypeError, match="bernoulli"):
        dw.jvp(dw.where(rng.bernoulli(s) == 1, 1.0, 2.0), s, 1.0)
    with pytest.raises(TypeError, match="gamma"):
        dw.grad(dw.grad(rng.gamma(t, s).sum(), s), t)


@pytest.mark.parametrize(("a", "b"), [(6.0, 6.4), (-9.0, -8.0), (-0.5, 0.3)])
def test_the_truncated_normal_moves_with_its_bounds(a, b):
    check_derivatives(lambda a, b: dw.random.Generator().truncnorm(a, b, size=6), a, b)
    check_derivatives(lambda s: dw.random.Generator().truncnorm(a / s, INF / s, size=6), 1.1)
