"""The cost of calling a tiny function, against PyTensor with `trust_input` and a NumPy ufunc."""

from functools import partial

import dimwise as dw
import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Table


def with_gradient(xp, x):
    cost = xp.sum(x * x)
    return [cost, xp.grad(cost, x)]


# The rank of each input, and the function.
FUNCTIONS = {
    "a + b, scalars": ([0, 0], lambda xp, a, b: a + b),
    "x + y, 10 elements": ([1, 1], lambda xp, x, y: x + y),
    "sum(exp(x) * y), 10 elements": ([1, 1], lambda xp, x, y: xp.sum(xp.exp(x) * y)),
    "sum(x * x) and its gradient, 10 elements": ([1], with_gradient),
}


def main() -> None:
    table, rng = Table(), np.random.default_rng(0)
    for work, (ranks, build) in FUNCTIONS.items():
        arrays = [rng.normal(size=(10,) * rank) for rank in ranks]
        inputs = [dw.tensor(f"x{at}", (dw.size("n"),) * rank) for at, rank in enumerate(ranks)]
        ours = partial(dw.function(inputs, build(dw, *inputs)), *arrays)
        inputs = [pt.tensor(shape=(None,) * rank) for rank in ranks]
        compiled = partial(pytensor.function, inputs, build(pt, *inputs), trust_input=True)
        modes = {"PyTensor on Numba": "NUMBA", "PyTensor on C": "CVM"}
        peers = {name: partial(compiled(mode=mode), *arrays) for name, mode in modes.items()}
        table.compare(work, ours, peers, target=4)

    x, values = dw.tensor("x", (dw.size("n"),)), rng.normal(size=10)
    y = dw.tensor("y", x.shape)
    for name, inputs in [("add", [x, y]), ("exp", [x])]:
        functions = dw.function(inputs, getattr(dw, name)(*inputs)), getattr(np, name)
        ours, theirs = (partial(function, *[values] * len(inputs)) for function in functions)
        table.compare(f"{name}, 10 elements", ours, {"NumPy": theirs}, target=1)
