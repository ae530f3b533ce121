"""PyMC models on dimwise, unchanged."""

from dimwise._extras import needs_extra

with needs_extra("pymc"):
    import pymc as _pymc  # noqa: F401

from dimwise.pymc._density import logp_and_grad
from dimwise.pymc._likelihood import compute_log_likelihood
from dimwise.pymc._outline import Mismatch, check
from dimwise.pymc._predictive import sample_posterior_predictive, sample_prior_predictive
from dimwise.pymc._sample import sample

__all__ = [
    "Mismatch",
    "check",
    "compute_log_likelihood",
    "logp_and_grad",
    "sample",
    "sample_posterior_predictive",
    "sample_prior_predictive",
]
