"""PyMC models on dimwise, unchanged."""

from dimwise._extras import needs_extra

with needs_extra("pymc"):
    import pymc as _pymc  # noqa: F401

from dimwise.pymc._density import logp_and_grad
from dimwise.pymc._outline import Mismatch, check
from dimwise.pymc._sample import sample

__all__ = ["Mismatch", "check", "logp_and_grad", "sample"]
