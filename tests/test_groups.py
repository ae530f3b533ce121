"""Constant groups are sorted and summed as runs, which changes results by rounding at most."""

import dimwise as dw
import numpy as np
import pytest
from support import assert_same


@pytest.mark.parametrize("level", dw.simd_levels())
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("count", "groups"), [(70, 3), (1000, 85), (5003, 7), (5003, 1200)])
def test_a_hierarchical_model(count, groups, dtype, level):
    rng = np.random.default_rng(count)
    group, (x, y) = rng.integers(1, groups, count), rng.normal(size=(2, count)).astype(dtype)
    table, scale = dw.tensor("table", (groups, 2), dtype), dw.tensor("scale", (), dtype)
    residuals = (y - table[group, 0] - table[:, 1][group] * x) / scale
    cost = -0.5 * (residuals**2).sum()
    f = dw.function([table, scale], [cost, *dw.grad(cost, [table, scale])], simd=level)
    has_statistics = dtype == "f8" and count > 256 and count >= 6 * groups
    assert ("sufficient statistics" if has_statistics else "sort observations") in f.explain()

    values = rng.normal(size=(groups, 2)).astype(dtype)
    z = (y - values[group, 0].astype("f8") - values[group, 1] * x.astype("f8")) / 3
    slopes = np.stack([np.bincount(group, z * w / 3, groups) for w in (1, x)], 1)
    for result, expected in zip(f(values, 3), [-0.5 * z @ z, slopes, z @ z / 3], strict=True):
        assert_same(result, np.asarray(expected, dtype), rtol=1e-4 if dtype == "f4" else 1e-11)


def test_observations_keep_their_order_where_it_shows():
    group, means = np.arange(200) % 3, dw.tensor("means", (3,))
    fitted = means[group] * np.arange(200.0)
    results = dw.function([means], [fitted, dw.zeros(3).at[group].add(fitted)])([1, 2, 3])
    expected = (group + 1) * np.arange(200.0)
    assert_same(results[0], expected)
    assert_same(results[1], np.bincount(group, expected))


@pytest.mark.parametrize("scale", [0.0, 5e-324, 1e-200, 49.0, 1e308, np.inf, np.nan])
def test_an_extreme_scale_divides_as_in_numpy(scale):
    x, s = dw.tensor("x", (dw.size("n"),)), dw.tensor("s")
    values = np.linspace(0.5, 1, 300) * (scale if 0 < scale < np.inf else 1)
    with np.errstate(all="ignore"):
        assert_same(((x / s) ** 2).sum().eval({x: values, s: scale}), ((values / scale) ** 2).sum())
        np.testing.assert_array_equal((x / s).eval({x: values, s: scale}), values / scale)
