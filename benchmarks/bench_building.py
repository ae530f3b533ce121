"""Building graphs of 10,000 ops from Python, types included."""

import dimwise as dw
import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.harness import Table, assert_close

OPS = 10_000


def elementwise(xp, x, y, ops=OPS):
    for _ in range(ops // 4):
        x = xp.tanh(x * y + 1.0) - y
    return x


def with_views(xp, x, y, ops=OPS):
    for _ in range(ops // 5):
        x = xp.tanh(x.T[::-1].T[1:]) + 1.0
    return x


def main() -> None:
    table, values = Table(), np.random.default_rng(0).random((2, 30, 4))
    ours = [dw.tensor(name, (dw.Dim("row"), dw.Dim("column"))) for name in "xy"]
    theirs = [pt.matrix(name) for name in "xy"]
    for work, chain in {
        "elementwise ops": elementwise,
        "slices and transposes": with_views,
    }.items():

        def check(*_, chain=chain):
            """A short chain stands in, as PyTensor cannot compile a long one in good time."""
            peer = pytensor.function(
                theirs, chain(pt, *theirs, ops=20), mode="FAST_COMPILE", on_unused_input="ignore"
            )
            assert_close(dw.function(ours, chain(dw, *ours, ops=20))(*values), peer(*values))

        table.compare(
            f"a chain of {OPS:,} {work}",
            lambda chain=chain: chain(dw, *ours),
            {"PyTensor": lambda chain=chain: chain(pt, *theirs)},
            target=20,
            check=check,
        )
