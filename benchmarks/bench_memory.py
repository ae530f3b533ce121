"""Peak memory over 1e8 elements, against that of the inputs and outputs alone.

Each case runs in a process of its own, whose peak is counted from just before its inputs are made.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import dimwise as dw
import numpy as np

COUNT = 100_000_000
ALLOWED = 1.1


def normal(mean, size=None):
    return dw.random.Generator().normal(mean, 2.0, size)


# The shapes of the inputs, and the function.
CASES = {
    "exp(-(x - y)**2) * tanh(x) + y": (
        [(COUNT,)] * 2,
        lambda x, y: dw.exp(-((x - y) ** 2)) * dw.tanh(x) + y,
    ),
    "sum(y*x - softplus(x))": ([(COUNT,)] * 2, lambda x, y: (y * x - dw.special.softplus(x)).sum()),
    "var(exp(x))": ([(COUNT,)], lambda x: dw.exp(x).var()),
    "logsumexp(2*x, axis=1)": ([(10_000, 10_000)], lambda x: dw.special.logsumexp(2 * x, axis=1)),
    "normal(x, 2).mean()": ([(COUNT,)], lambda x: normal(x).mean()),
    "normal(x, 2, (10, n)).mean(0)": (
        [(COUNT // 10,)],
        lambda x: normal(x, (10, *x.shape)).mean(0),
    ),
}


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure(work: str) -> tuple[int, int]:
    """How far the peak grew, and the bytes of the inputs and the output."""
    shapes, build = CASES[work]
    sizes = [[dw.size(f"n{axis}") for axis in range(len(shape))] for shape in shapes]
    inputs = [dw.tensor(f"x{at}", shape) for at, shape in enumerate(sizes)]
    function = dw.function(inputs, build(*inputs))
    before = peak_bytes()
    arrays = [np.full(shape, 0.5) for shape in shapes]
    result = function(*arrays, seed=1)
    return peak_bytes() - before, sum(array.nbytes for array in [*arrays, result])


def main() -> None:
    print("| Work | Peak | Inputs plus outputs | Excess | Allowed |\n|---|---|---|---|---|")
    # A spawned process would start with this one's peak.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for work, (peak, needed) in zip(CASES, pool.map(measure, CASES), strict=True):
            allowed = f"{ALLOWED - 1:.0%}{'' if peak <= ALLOWED * needed else ', missed'}"
            cells = [f"{peak / 1e6:.0f} MB", f"{needed / 1e6:.0f} MB", f"{peak / needed - 1:.1%}"]
            print(f"| `{work}` | {' | '.join(cells)} | {allowed} |", flush=True)
