"""PyMC's own progress bars, for the terminal and for notebooks, fed by our sampler."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

from pymc.progress_bar import NutpieProgressBarManager
from pymc.progress_bar.rich_progress import RichProgressBackend


class ProgressBars(NutpieProgressBarManager):  # type: ignore[misc]
    """A context manager that shows the bars."""

    def __init__(self, chains: int, draws: int, tune: int, progressbar: Any) -> None:
        super().__init__(chains, draws, progressbar)
        self._total = tune + draws

    def __enter__(self) -> Self:
        # The parent prepares for updates from other threads, with nutpie's help. Ours need none.
        self._backend.__enter__()
        return self

    def show(self, chains: Sequence[tuple[int, int, float, int, float]]) -> None:
        """Takes a report of `sample_nuts`."""
        self.update(
            [
                SimpleNamespace(
                    started=finished > 0,
                    finished_draws=finished,
                    total_draws=self._total,
                    divergent_draws=range(divergences),
                    step_size=step_size,
                    latest_num_steps=steps,
                    runtime_ms=1000 * seconds,
                )
                for finished, divergences, step_size, steps, seconds in chains
            ]
        )
        # PyMC would show a speed of zero for a chain that took less than a quarter of a second.
        if isinstance(self._backend, RichProgressBackend):
            for task in self._backend._progress.tasks:
                if task.finished_time and not task.fields["sampling_speed"]:
                    task.fields["sampling_speed"] = task.completed / task.finished_time
