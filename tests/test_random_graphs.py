"""Random programs give NumPy's results, however they are rewritten, fused and threaded."""

from functools import partial

import dimwise as dw
import numpy as np
import pytest
from graphs import random_arrays, random_program
from support import assert_same, check, check_derivatives, check_vmap, declare


@pytest.mark.parametrize("seed", range(20))
def test_small(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        arrays = random_arrays(rng)
        run = random_program(rng, arrays, steps=rng.integers(1, 14))
        check(partial(run, dw), partial(run, np), *arrays, rtol=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_large_on_any_number_of_threads(seed):
    rng = np.random.default_rng(seed)
    shape = [(400_000,), (700, 600), (130_001, 3), (3, 130_001), (40, 2, 70, 66), (300, 300, 4)]
    x = rng.normal(size=shape[seed % 6])
    arrays = [np.asfortranarray(x) if seed % 4 == 0 else x, rng.normal(size=x.shape[1:])]
    run = random_program(rng, arrays, steps=6, without=["factor"])
    inputs, _ = declare(arrays, symbolic=True)
    f = dw.function(inputs, run(dw, *inputs), simd=rng.choice(dw.simd_levels()))
    before = dw.threads()
    try:
        results = []
        for threads in [1, 3]:
            dw.set_threads(threads)
            results.append(f(*arrays))
    finally:
        dw.set_threads(before)
    for alone, together, expected in zip(*results, run(np, *arrays), strict=True):
        np.testing.assert_array_equal(alone, together)
        assert_same(alone, expected, rtol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_lifting_keeps_the_draws(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        arrays = random_arrays(rng)
        (mean, other), _ = declare(arrays, symbolic=rng.random() < 0.5)
        generator = dw.random.Generator()
        cov = np.eye(mean.eval({mean: arrays[0]}).shape[-1]) + 0.3
        draws = [generator.multivariate_normal(mean, cov), generator.normal(other, 0.5)]
        drawn = dw.function([mean, other], draws, optimize="none")(*arrays, seed=seed)
        run = random_program(rng, drawn, steps=rng.integers(1, 8))
        f = dw.function([mean, other], run(dw, *draws), optimize="same-draws")
        for result, expected in zip(f(*arrays, seed=seed), run(np, *drawn), strict=True):
            assert_same(result, expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_derivatives(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        arrays = random_arrays(rng)
        run = random_program(rng, arrays, steps=rng.integers(1, 9))
        check_derivatives(partial(run, dw), *arrays, rtol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_vmap(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        arrays = random_arrays(rng)
        run = random_program(rng, arrays, steps=rng.integers(1, 9), without=["mask"])
        check_vmap(partial(run, dw), *arrays)
