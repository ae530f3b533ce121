"""Log-densities of draws, and draws of what was not observed."""

from collections.abc import Mapping

from dimwise._core import Tensor, build
from dimwise._typing import TensorLike


def logp(
    draw: Tensor,
    value: TensorLike,
    given: Mapping[Tensor, TensorLike] | None = None,
    observed: TensorLike | None = None,
) -> Tensor:
    """The log-density of `draw` at `value`: one number for each batch element.

    `draw` may be indexed, transposed or rearranged, but may not repeat an element. `value`
    broadcasts with it. `given` holds the value of each draw that the parameters depend on. Entries
    where `observed` is false are integrated out, and `value` may be NaN there.

    The result is `-inf` outside the support, and where the parameters are not valid.
    """
    return build("logp", draw, value, observed, dict(given or {}))


def impute(
    draw: Tensor,
    value: TensorLike,
    observed: TensorLike,
    given: Mapping[Tensor, TensorLike] | None = None,
) -> Tensor:
    """`value`, with the entries where `observed` is false drawn from their law given the others.

    The arguments are those of `logp`. It takes the next stream of the generator of `draw`.
    """
    return build("impute", draw, value, observed, dict(given or {}))
