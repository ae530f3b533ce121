"""PyMC models on dimwise, unchanged."""

from dimwise._extras import needs_extra

with needs_extra("pymc"):
    import pymc as _pymc  # noqa: F401

from dimwise.pymc._density import logp_and_grad

__all__ = ["logp_and_grad"]
