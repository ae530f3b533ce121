"""Optional dependencies, which load on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal


@contextmanager
def needs_extra(extra: Literal["dask", "draw", "pymc", "xarray"]) -> Iterator[None]:
    """Wraps the imports of an extra's packages, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        # Where one extra's module imports another's, the inner advice stands.
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise
        raise ModuleNotFoundError(
            f"this needs {error.name}, which is not installed; run: pip install 'dimwise[{extra}]'",
            name=error.name,
        ) from error
