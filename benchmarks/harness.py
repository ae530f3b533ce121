"""Timing, and the table that each benchmark prints."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

type Job = Callable[[], Any]

ROUNDS = 5
SECONDS_PER_ROUND = 0.02
# JAX's threads go on spinning after a call, on the one core that the next job needs.
SECONDS_TO_SETTLE = 0.03
# A pause, or another job, leaves the caches cold.
SECONDS_TO_WARM = 0.002


def best_times(
    jobs: Mapping[str, Job], rounds: int = ROUNDS, seconds: float = SECONDS_PER_ROUND
) -> dict[str, float]:
    """The least seconds a call of each job. They take turns, so that noise falls on all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    calls = {name: calls_in(job, seconds) for name, job in jobs.items()}
    is_spinning = True
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(SECONDS_TO_SETTLE if is_spinning else 0)
            timeit.timeit(job, number=int(calls[name] * SECONDS_TO_WARM / seconds))
            best[name] = min(best[name], timeit.timeit(job, number=calls[name]) / calls[name])
            is_spinning = "jax" in name.lower()
    return best


def calls_in(job: Job, seconds: float) -> int:
    """Warms a job up, and gives about how many calls of it take `seconds`."""
    if timeit.timeit(job, number=1) > seconds:
        return 1
    return max(1, int(seconds / timeit.timeit(job, number=1)))


def show(seconds: float) -> str:
    """A time with three significant digits."""
    for unit, scale in [("s", 1), ("ms", 1e3), ("µs", 1e6)]:
        if seconds * scale >= 0.9995:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def show_ratio(ratio: float) -> str:
    """A ratio with three significant digits, or all of its whole part."""
    return f"{ratio:.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def assert_close(ours: Any, theirs: Any, rtol: float = 1e-9) -> None:
    """Compares arrays, or lists of them."""
    if not isinstance(ours, list | tuple):
        ours, theirs = [ours], [theirs]
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, np.asarray(b), rtol=rtol, atol=rtol)


class Table:
    """Prints one Markdown row for each comparison."""

    def __init__(self) -> None:
        self.ratios: list[float] = []
        print("| Work | dimwise | Peers | Ratio to the fastest | Target |\n|---|---|---|---|---|")

    def compare(
        self,
        work: str,
        ours: Job,
        peers: Mapping[str, Job],
        target: float | None = None,
        check: Callable[[Any, Any], None] = assert_close,
    ) -> None:
        """Checks our result against each peer's, and then times them all."""
        for peer in peers.values():
            check(ours(), peer())
        times = best_times({"": ours, **peers})
        self.add(work, times.pop(""), times, target)

    def add(
        self, work: str, ours: float, peers: Mapping[str, float], target: float | None = None
    ) -> None:
        """Adds a row for times that were measured already."""
        self.ratios.append(min(peers.values()) / ours)
        theirs = ", ".join(f"{name} {show(seconds)}" for name, seconds in peers.items())
        self._print(work, show(ours), theirs, self.ratios[-1], target)

    def add_geometric_mean(self, target: float | None) -> None:
        """Sums up the rows since the last mean."""
        self.add_ratio("geometric mean", statistics.geometric_mean(self.ratios), target)
        self.ratios.clear()

    def add_ratio(self, work: str, ratio: float, target: float | None = None) -> None:
        """Adds a row that sums up others, and so has no times."""
        self._print(work, "", "", ratio, target)

    @staticmethod
    def _print(work: str, ours: str, theirs: str, ratio: float, target: float | None) -> None:
        goal = "" if target is None else f"{target:g}x{'' if ratio >= target else ', missed'}"
        print(f"| {work} | {ours} | {theirs} | {show_ratio(ratio)} | {goal} |", flush=True)
