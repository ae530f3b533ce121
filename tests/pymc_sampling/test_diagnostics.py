"""R-hat and the effective sample size, against ArviZ."""

import arviz_stats
import numpy as np
import pytest
from dimwise._core import convergence
from scipy.signal import lfilter


@pytest.mark.parametrize("memory", [-0.8, 0, 0.7, 0.999])
@pytest.mark.parametrize(
    ("chains", "draws"), [(4, 1000), (2, 101), (1, 50), (3, 9), (2, 4), (2, 3)]
)
def test_against_arviz(chains, draws, memory):
    noise = np.random.default_rng(draws).normal(size=(chains, draws, 12))
    values = np.ascontiguousarray(lfilter([1], [1, -memory], noise, axis=1))
    values[..., 0] = np.round(values[..., 0])
    values[0, :, 1] *= 3
    values[0, :, 2] += 5
    values[..., 3] = 7
    values[-1, draws // 2, 4] = np.nan
    values[0, 1, 5] = np.inf
    rhat, ess = convergence(values)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(rhat, arviz_stats.rhat(values, chain_axis=0, draw_axis=1), 1e-9)
        np.testing.assert_allclose(ess, arviz_stats.ess(values, chain_axis=0, draw_axis=1), 1e-9)
