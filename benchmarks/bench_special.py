"""Special functions of 100,000 elements, and gradients in shape parameters."""

from functools import partial
from typing import Any

import dimwise as dw
import jax
import jax.scipy.special
import numpy as np
import scipy.special

from benchmarks.harness import Table, assert_close

COUNT = 100_000
REAL, UNIT, POSITIVE = (-4, 4), (0, 1), (0.1, 16)
BESSELS = ["iv", "ive", "kv", "kve"]

# The range of each operand.
RANGES = {
    **dict.fromkeys(["exp", "expit", "softplus", "erf", "erfcx", "log_ndtr"], (REAL,)),
    **dict.fromkeys(["log", "gammaln", "digamma", "gamma", "i0", "i1", "i0e", "i1e"], (POSITIVE,)),
    **dict.fromkeys(["betaln", "gammainc", "gammaincc"], (POSITIVE, POSITIVE)),
    **dict.fromkeys(BESSELS, (POSITIVE, POSITIVE)),
    "erfinv": (UNIT,),
    "owens_t": (REAL, REAL),
    "betainc": (POSITIVE, POSITIVE, UNIT),
    "gammaincinv": (POSITIVE, UNIT),
    "betaincinv": (POSITIVE, POSITIVE, UNIT),
}


def find(name: str, *modules: Any) -> Any:
    return next((getattr(module, name) for module in modules if hasattr(module, name)), None)


def compare(table: Table, work: str, ranges: Any, ours: Any, in_scipy: Any, in_jax: Any) -> None:
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(low, high, COUNT) for low, high in ranges]
    inputs = [dw.tensor(f"x{at}", (COUNT,)) for at in range(len(arrays))]
    peers = {"SciPy": partial(in_scipy, *arrays)} if in_scipy else {}
    if in_jax:
        compiled, placed = jax.jit(in_jax), jax.device_put(arrays)
        peers["JAX"] = lambda: jax.block_until_ready(compiled(*placed))
    job = partial(dw.function(inputs, ours(*inputs)), *arrays)
    # JAX's `betaln` has only six digits.
    table.compare(work, job, peers, 2, partial(assert_close, rtol=1e-6))


def main() -> None:
    table = Table()
    for name, ranges in RANGES.items():
        ours, in_scipy = find(name, dw.special, dw), find(name, scipy.special, np)
        # JAX's Bessel functions take no array of orders.
        modules = [] if name in BESSELS else [jax.scipy.special, jax.nn, jax.numpy]
        in_jax = find(name, *modules)
        compare(table, name, ranges, ours, in_scipy, in_jax)
    for order in [1, 3]:
        functions = [
            partial(m.polygamma, order) for m in [dw.special, scipy.special, jax.scipy.special]
        ]
        compare(table, f"polygamma({order}, x)", [POSITIVE], *functions)
    compare(
        table,
        "log1mexp",
        [(-4, 0)],
        dw.special.log1mexp,
        lambda x: np.log(-np.expm1(x)),
        lambda x: jax.nn.log1mexp(-x),
    )
    compare(
        table,
        "gradient of gammainc",
        RANGES["gammainc"],
        lambda a, x: dw.grad(dw.special.gammainc(a, x).sum(), [a, x]),
        None,
        jax.grad(lambda a, x: jax.scipy.special.gammainc(a, x).sum(), (0, 1)),
    )
    table.add_geometric_mean(2)
