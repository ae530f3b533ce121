"""Random totals of masked values, whose lengths may be 0, against the same formulas in NumPy."""

import random

import dimwise as dw
import numpy as np
import pytest

TESTS = [
    lambda xp, a, c: a > 0,
    lambda xp, a, c: a <= 0,
    lambda xp, a, c: a == np.inf,
    lambda xp, a, c: a == -np.inf,
    lambda xp, a, c: xp.isfinite(a),
    lambda xp, a, c: xp.isnan(a),
    lambda xp, a, c: ~c,
    lambda xp, a, c: c.all(),
    lambda xp, a, c: c.any(),
    lambda xp, a, c: c & (a > 0),
    lambda xp, a, c: c | (a < 0),
]
STEPS = [
    lambda xp, a, b, c: xp.where(c, a, -np.inf),
    lambda xp, a, b, c: xp.where(c, -np.inf, a),
    lambda xp, a, b, c: xp.where(c, a, -np.inf) + b,
    lambda xp, a, b, c: xp.where(c, a, b),
    lambda xp, a, b, c: xp.logaddexp(a, b),
    lambda xp, a, b, c: a * b,
    lambda xp, a, b, c: xp.tanh(a),
    lambda xp, a, b, c: a.sum(),
]


def totals(xp, seed, inputs):
    rng, values, conditions = random.Random(seed), list(inputs), [inputs[-1] > 0]
    for _ in range(rng.randint(2, 6)):
        conditions.append(rng.choice(TESTS)(xp, rng.choice(values), rng.choice(conditions)))
        a, b = rng.choice(values[-3:]), rng.choice(values)
        values.append(rng.choice(STEPS)(xp, a, b, conditions[-1]))
    return [values[-1].sum() + values[-2].sum(), values[-1].sum(), rng.choice(conditions).any()]


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_leaving_out_masks_changes_no_result(first):
    shapes = [(dw.size("n"),), (dw.size("m"), 1), (), ()]
    inputs = [dw.tensor(f"x{at}", shape) for at, shape in enumerate(shapes)]
    rng = np.random.default_rng(first)
    for seed in range(first, first + 100):
        f = dw.function(inputs, totals(dw, seed, inputs))
        for share_of_odd in [0, 0, 0, 0, 0.2, 0.2]:
            n, m = rng.integers(3, size=2)
            arrays = [
                np.where(
                    rng.random(shape) < share_of_odd,
                    rng.choice([0, np.inf, -np.inf, np.nan], shape),
                    rng.normal(1, 1, shape),
                )
                for shape in [(n,), (m, 1), (), ()]
            ]
            with np.errstate(all="ignore"):
                expected = totals(np, seed, arrays)
            np.testing.assert_allclose(f(*arrays), expected, 1e-9, 1e-12, err_msg=f"seed {seed}")
