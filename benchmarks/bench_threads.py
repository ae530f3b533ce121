"""Large work on two threads, against one. The bits must be the same.

The last rows do no arithmetic to speak of, and show how far the memory itself scales.
"""

from functools import partial

import dimwise as dw
import numpy as np

from benchmarks.harness import Table, best_times
from benchmarks.machine import CORES, every_core

COUNT = 10_000_000
TARGET = 1.7


def on_threads(count, job):
    dw.set_threads(count)
    return job()


def compare(table, work, job, target=TARGET):
    assert on_threads(1, job).tobytes() == on_threads(2, job).tobytes()
    # A change of the count starts a new pool, so the two cannot take turns call by call.
    times = [on_threads(count, partial(best_times, {"": job}, 3))[""] for count in [1, 2, 1, 2]]
    table.add(work, min(times[1::2]), {"one thread": min(times[::2])}, target)


def compare_all(table):
    rng = np.random.default_rng(0)
    x, y = (dw.tensor(name, (dw.size("n"),)) for name in "xy")
    a = dw.tensor("a", (dw.size("rows"), dw.size("columns")))
    vectors, matrix = rng.uniform(0.1, 4, (2, COUNT)), rng.normal(size=(4096, 4096))

    def fused(output):
        return partial(dw.function([x, y], output), *vectors)

    def drawn(output):
        return partial(dw.function([], output), seed=1)

    def of_matrix(output):
        return partial(dw.function([a], output), matrix)

    generator = dw.random.Generator()
    compare(table, "sum(y*x - softplus(x))", fused((y * x - dw.special.softplus(x)).sum()))
    compare(table, "gammaln(x + y) - x*log(y)", fused(dw.special.gammaln(x + y) - x * dw.log(y)))
    compare(table, "logsumexp of rows, 4096x4096", of_matrix(dw.special.logsumexp(a, axis=1)))
    compare(table, "normal draws", drawn(generator.normal(size=COUNT)))
    compare(table, "gamma draws", drawn(generator.gamma(2.5, size=COUNT)))
    compare(table, "mean of Poisson draws", drawn(generator.poisson(40, size=COUNT).mean()))
    compare(table, "sort of rows, 4096x4096", of_matrix(dw.sort(a, axis=1)))
    compare(table, "transpose, 4096x4096", of_matrix(a.T))
    compare(table, "bound by memory: x + y", fused(x + y), None)
    compare(table, "bound by memory: a copy, 4096x4096", of_matrix(a.copy()), None)


def main() -> None:
    if len(CORES) < 2:
        return print("This needs two cores.")
    with every_core():
        compare_all(Table())
    dw.set_threads(1)
