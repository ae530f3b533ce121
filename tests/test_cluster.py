"""Chunks on a real Dask cluster, of two processes on this machine."""

import os
import signal
import time

import dask
import dask.array as da
import dimwise as dw
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from distributed import Client, Event, LocalCluster

MEMORY = 400 * 2**20


@pytest.fixture(scope="module")
def client():
    # With nowhere to spill to, a worker that needs more than its memory is restarted.
    settings = {f"distributed.worker.memory.{key}": False for key in ["target", "spill", "pause"]}
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_predictive_larger_than_the_workers_is_reduced_to_its_means(client):
    homes, rng = 40_000, np.random.default_rng(0)
    county, floor = rng.integers(85, size=homes), rng.uniform(size=homes)
    with pm.Model(coords={"home": range(homes)}) as model:
        a, b = pm.Normal("a", shape=85), pm.Normal("b")
        pm.Normal("y", a[county] + b * floor, 0.5, observed=np.zeros(homes), dims="home")
    a, b = rng.normal(size=(4, 1000, 85)), rng.normal(2, size=(4, 1000))
    trace = xr.Dataset({"a": (("chain", "draw", "county"), a), "b": (("chain", "draw"), b)})

    def predict(**options):
        tree = dw.pymc.sample_posterior_predictive(trace, model, random_seed=1, **options)
        return tree.posterior_predictive.y

    y, processes = predict(chunks={"home": 500}), client.run(os.getpid)
    assert y.nbytes > 3 * MEMORY
    means = client.compute(y.data.mean((0, 1))).result(timeout=120)
    assert client.run(os.getpid) == processes

    errors = (means - a.mean((0, 1))[county] - b.mean() * floor) / (0.5 / 4000**0.5)
    assert abs(errors.mean()) < 0.02
    assert abs(errors.std() - 1) < 0.02
    some = [0, 777, homes - 1]
    np.testing.assert_allclose(means[some], predict(select={"home": some}).mean(["chain", "draw"]))


def test_chunks_that_a_killed_worker_held_come_out_the_same(client):
    draw = dw.Dim("draw")
    beta = dw.tensor("beta", (draw, 50))
    x = np.random.default_rng(0).normal(size=(50, 300))
    y = dw.random.Generator().poisson(dw.exp(beta @ x / 7))
    f = dw.function([beta], (y, dw.sqrt(y).sum(1)), optimize="same-draws")
    values = np.random.default_rng(1).normal(size=(160, 50))

    def load(block, block_id):
        if block_id[0] == 9:
            Event("go on").wait(60)
        return block

    source = da.from_array(values, chunks=(10, -1)).map_blocks(load, meta=values[:0])
    y, sums = client.persist(dw.dask.apply(f, {"beta": source}, seed=7))
    deadline = time.monotonic() + 60
    while not (done := {k: w for k, w in client.who_has(y).items() if w}):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert len(done) < y.npartitions
    key, [victim] = next(iter(done.items()))
    os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)
    Event("go on", client).set()

    for result, expected in zip(client.compute([y, sums]), f(values, seed=7), strict=True):
        np.testing.assert_array_equal(result.result(timeout=120), expected, strict=True)
    assert victim not in client.who_has(y)[key]


def test_an_error_on_a_worker_keeps_its_type(client):
    home = dw.Dim("home")
    scale = dw.tensor("scale", (home,))
    f = dw.function([scale], dw.random.Generator().normal(0, scale))
    with pytest.raises(ValueError, match=r"scale may not be negative\s+at .*test_cluster.py"):
        client.compute(dw.dask.apply(f, {scale: [1, 2, -1]}, chunks={home: 2})).result(timeout=120)
