"""Streams, seeds and the lift through draws."""

import subprocess
import sys

import dimwise as dw
import numpy as np
import pytest
import scipy.stats
from support import assert_same

n = dw.size("n")
COV = np.array([[2.0, 0.8, -0.3], [0.8, 1.0, 0.1], [-0.3, 0.1, 0.5]])


def test_normal_numbers_have_the_right_law():
    z = dw.random.Generator().normal(3, 2, size=(2, 200_000)).eval(seed=1)
    assert scipy.stats.kstest(z.ravel(), scipy.stats.norm(3, 2).cdf).pvalue > 0.01
    for a, b in [(z[0], z[1]), (z[0, 1:], z[0, :-1]), (z[0, ::2] ** 2, z[0, 1::2] ** 2)]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.01


@pytest.mark.parametrize("cov", [COV, np.outer([1.0, 2, -1], [1.0, 2, -1]), np.diag([1.0, 0, 2])])
def test_multivariate_normal_has_the_right_moments(cov):
    z = dw.random.Generator().multivariate_normal([1, 2, 3], cov, size=200_000).eval(seed=1)
    np.testing.assert_allclose(z.mean(0), [1, 2, 3], atol=0.02)
    np.testing.assert_allclose(np.cov(z.T), cov, atol=0.04)


def test_the_lifted_draw_gives_the_same_numbers():
    mu, cov = dw.tensor("mu", (n, 3)), dw.tensor("cov", (3, 3))
    few = dw.random.Generator().multivariate_normal(mu, cov)[:100]
    lifted = dw.rewrite(few)
    assert (lifted.op, lifted.type) == ("multivariate_normal", few.type)
    values = {mu: np.random.default_rng(0).random((100_000, 3)), cov: COV}
    np.testing.assert_array_equal(
        few.eval(values, seed=5), few.eval(values, seed=5, optimize="none")
    )


def test_only_what_is_used_is_drawn():
    rng, index = dw.random.Generator(), dw.tensor("index", (n,), "int64")
    groups = rng.normal(size=(10**7, 1, 3))
    z = dw.exp(rng.multivariate_normal(groups, COV, size=(10**7, 10**7)))
    results = dw.function([index], [z.T[:, 5, index], z[-1, :2].sum()])([3, -1, 3], seed=0)
    assert results[0].shape == (3, 3)
    assert_same(results[0][:, 0], results[0][:, 2])


def test_a_transposed_draw_keeps_its_means():
    mu = 100.0 * np.arange(6).reshape(2, 3)
    z = dw.random.Generator().normal(mu, size=(5, 2, 3)).T.eval(seed=0)
    np.testing.assert_allclose(z, np.broadcast_to(mu.T[..., None], (3, 2, 5)), atol=6)


def test_new_axes_and_repeats():
    rng = dw.random.Generator()
    assert rng.multivariate_normal(np.zeros(3), COV)[None, :, None].eval().shape == (1, 3, 1)
    assert len(set(rng.normal(0, 1, size=3)[[0, 0, -3]].eval())) == 1


def test_dims_come_from_size_and_parameters():
    draw, site, trait = dw.Dim("draw"), dw.Dim("site"), dw.Dim("trait", 3)
    z = dw.random.Generator().multivariate_normal(dw.zeros((site, trait)), COV, size=(draw, site))
    assert z.dims == ("draw", "site", "trait")
    assert z.eval(sizes={"draw": 4, site: 0}).shape == (4, 0, 3)


def test_seeds_and_streams():
    rng = dw.random.Generator()
    draws = [rng.normal(size=4), rng.normal(size=4), dw.random.Generator("other").normal(size=4)]
    f = dw.function([], draws)
    assert len(np.unique([f(seed=1), f(seed=2), f(), f()])) == 48
    assert_same(np.array(f(seed=1)), np.array(f(seed=np.int64(1))))
    assert_same(draws[1].eval(seed=1), f(seed=1)[1])
    script = "import dimwise as dw; print(dw.random.Generator().normal(size=4).eval(seed=1)[3])"
    assert float(subprocess.check_output([sys.executable, "-c", script])) == f(seed=1)[0][3]


def test_every_simd_level_draws_alike():
    z = dw.random.Generator().normal(size=1001)
    first, *others = (dw.function([], z, simd=level)(seed=3) for level in dw.simd_levels())
    for other in others:
        assert_same(other, first)


def test_mistakes():
    rng, scale = dw.random.Generator(), dw.tensor("scale")
    with pytest.raises(TypeError, match="seed="):
        dw.random.Generator(42)
    with pytest.raises(ValueError, match="two generators"):
        (rng.normal() + dw.random.Generator().normal()).eval()
    with pytest.raises(ValueError, match="scale"):
        rng.normal(0, scale).eval({scale: -1.0})
    with pytest.raises(ValueError, match="cov"):
        rng.multivariate_normal([0, 0], [[1, 2], [2, 1]]).eval()
    with pytest.raises(dw.ShapeError):
        rng.normal(np.zeros(3), size=(3, 2))
    with pytest.raises(dw.ShapeError):
        rng.multivariate_normal([0, 0], COV)


def test_a_generator_with_a_key_ignores_the_seed():
    key = dw.tensor("key", (), "uint64")
    rng, twin = (dw.random.Generator.from_key(key) for _ in range(2))
    f = dw.function([key], [rng.normal(size=3), rng.normal(size=3), twin.normal(size=3)])
    first, second, again = f(5, seed=1)
    assert first.tolist() == again.tolist() == f(5, seed=2)[0].tolist()
    assert not np.isin([second, f(6)[0]], first).any()
    with pytest.raises(TypeError, match="a key is a uint64 scalar"):
        dw.random.Generator.from_key(1.5)
