"""Log-densities of draws."""

from dimwise._core import Tensor, build
from dimwise._typing import TensorLike


def logp(draw: Tensor, value: TensorLike) -> Tensor:
    """The log-density of `draw` at `value`, for each batch element."""
    return build("logp", draw, value)
