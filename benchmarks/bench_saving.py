"""Saving and loading a large constant, with the file in the page cache."""

import pickle
import tempfile
from pathlib import Path

import dimwise as dw
import numpy as np

from benchmarks.harness import Table, best_times


def main() -> None:
    table, values = Table(), np.random.default_rng(0).random(1 << 24)
    index = dw.tensor("index", (), "int64")
    f = dw.function([index], dw.asarray(values)[index])
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "f.dw"), Path(folder, "values.npy")
        pickled = pickle.dumps(f), pickle.dumps(values)
        jobs = {
            "saving 128 MiB": (lambda: f.save(ours), lambda: np.save(theirs, values)),
            "loading them": (lambda: dw.load(ours), lambda: np.load(theirs)),
            "pickling them": (lambda: pickle.dumps(f), lambda: pickle.dumps(values)),
            "unpickling them": (lambda: pickle.loads(pickled[0]), lambda: pickle.loads(pickled[1])),
        }
        for work, (job, peer) in jobs.items():
            times = best_times({"": job, "NumPy, with no checksum": peer}, rounds=3)
            table.add(work, times.pop(""), times)
        assert dw.load(ours)(-1) == pickle.loads(pickled[0])(-1) == values[-1]
