"""Every op family against the faster of NumPy or SciPy and jitted JAX.

Each op runs at four sizes, in two dtypes, on contiguous operands and on every second element of
wider ones. JAX has no strides, so it takes those elements inside its compiled function. Our
functions are compiled with symbolic lengths.

Filters name families, ops, sizes, dtypes and layouts, as in `sweep:sort:1e5:float32`.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

import dimwise as dw
import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

from benchmarks.harness import Job, Table, best_times, show_ratio
from benchmarks.sweep_cases import FAMILIES, Case

SIZES = {"10": 10, "1e3": 1000, "1e5": 100_000, "1e7": 10_000_000}
DTYPES = ["float32", "float64"]
LAYOUTS = ["contiguous", "strided"]
MEAN_TARGET, LEAST_TARGET = 2, 0.8

# A call this long is timed once, as its result is checked.
LONG_SECONDS = 0.25
# A peer that takes a millisecond, and this many times as long as the other, sits out larger sizes.
HOPELESS = 5


class Library:
    """The functions of several modules, each from the first that has it."""

    def __init__(self, *modules: Any) -> None:
        for module in reversed(modules):
            vars(self).update(vars(module))


OURS = Library(dw, dw.special, dw.linalg)
NUMPY = Library(np, scipy.special, np.linalg)
JAX = Library(jnp, jax.scipy.special, jnp.linalg)


def jobs_of(
    case: Case, count: int, dtype: str, layout: str, peers: Iterable[str]
) -> dict[str, Job]:
    """Our job, named by the empty string, and those of `peers`."""
    values = [operand(count, seed) for seed, operand in enumerate(case.operands)]
    stored = [x.astype(dtype if x.dtype.kind == "f" else x.dtype, copy=False) for x in values]
    step = 2 if layout == "strided" else 1
    stored = [np.repeat(x, step, axis=-1) if step > 1 else x for x in stored]
    arrays = [x[..., ::step] for x in stored]

    shapes = [[n if n == 1 else dw.size(f"n{n}") for n in x.shape] for x in arrays]
    inputs = [dw.tensor(f"x{at}", shapes[at], x.dtype) for at, x in enumerate(arrays)]
    ours = dw.function(inputs, case.build(OURS, *inputs))
    jobs = {"": partial(ours, *arrays)}
    if "NumPy" in peers:
        jobs["NumPy"] = partial(case.in_numpy or partial(case.build, NUMPY), *arrays)
    if "JAX" in peers and case.has_static_shape:
        placed = jax.device_put(stored)
        jitted = jax.jit(lambda *xs: case.build(JAX, *(x[..., ::step] for x in xs)))
        compiled = jitted.lower(*placed).compile()
        jobs["JAX"] = lambda: compiled(*placed).block_until_ready()
    return jobs


def assert_agree(ours: Any, theirs: Any, count: int) -> None:
    """Allows for the rounding of a sum of `count` terms, relative to the greatest element."""
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape
    if ours.dtype.kind != "f":
        assert np.array_equal(ours, theirs)
    else:
        allowed = np.finfo(ours.dtype).eps * (100 + 10 * count**0.5)
        assert np.abs(ours - theirs).max() <= allowed * np.abs(theirs).max()


def measure(jobs: dict[str, Job], count: int) -> dict[str, float]:
    """Checks our result against each peer's, and gives the seconds that each job takes."""
    times, results = {}, {}
    for name, job in jobs.items():
        start = time.perf_counter()
        results[name] = job()
        times[name] = time.perf_counter() - start
    ours = results.pop("")
    while results:
        assert_agree(ours, results.popitem()[1], count)
    short = {name: job for name, job in jobs.items() if times[name] < LONG_SECONDS}
    return times | best_times(short, rounds=3, seconds=0.002)


def ratios_by_size(case: Case, sizes: Sequence[str], dtype: str, layout: str) -> dict[str, float]:
    ratios, peers = {}, {"NumPy", "JAX"}
    for size in sizes:
        times = measure(jobs_of(case, SIZES[size], dtype, layout, peers), SIZES[size])
        ours = times.pop("")
        fastest = min(times.values())
        ratios[size] = fastest / ours
        peers = {name for name, took in times.items() if took < max(1e-3, HOPELESS * fastest)}
    return ratios


def chosen(names: Iterable[str], filters: Sequence[str]) -> list[str]:
    """The names that are among the filters, or all of them if none is."""
    return [name for name in names if name in filters] or list(names)


def cell(ratios: Sequence[float]) -> str:
    least = f"{min(ratios):.2f}" if min(ratios) < 10 else f"{min(ratios):.0f}"
    least = f"**{least}**" if min(ratios) < LEAST_TARGET else least
    return f"{show_ratio(geometric_mean(ratios))} ({least})"


def main(*filters: str) -> None:
    cases = [(family, op) for family, ops in FAMILIES.items() for op in ops]
    if unknown := set(filters).difference(SIZES, DTYPES, LAYOUTS, *cases):
        raise SystemExit(f"no family, op, size, dtype or layout is named {sorted(unknown)}")
    cases = [case for case in cases if set(case) & set(filters)] or cases
    sizes = chosen(SIZES, filters)
    variants = list(itertools.product(chosen(DTYPES, filters), chosen(LAYOUTS, filters)))

    print("A cell is the geometric mean of the ratios over dtypes and layouts, then their least.\n")
    print(f"| Family | Op | {' | '.join(sizes)} |\n|---|---|{'---|' * len(sizes)}")
    by_family = defaultdict(list)
    for family, op in cases:
        ratios = [ratios_by_size(FAMILIES[family][op], sizes, *variant) for variant in variants]
        cells = [cell([by_size[size] for by_size in ratios]) for size in sizes]
        print(f"| {family} | `{op}` | {' | '.join(cells)} |", flush=True)
        by_family[family] += [ratio for by_size in ratios for ratio in by_size.values()]

    print()
    table, ratios = Table(), list(itertools.chain(*by_family.values()))
    for family, own in by_family.items():
        table.add_ratio(f"{family}, geometric mean", geometric_mean(own))
    table.add_ratio(f"geometric mean of all {len(ratios):,}", geometric_mean(ratios), MEAN_TARGET)
    under = sum(ratio < LEAST_TARGET for ratio in ratios)
    table.add_ratio(f"the least; {under} are under its target", min(ratios), LEAST_TARGET)
