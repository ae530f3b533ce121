"""Convolutions and splines."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.signal.conv import Convolve1d, Convolve2d

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import known, length


@rule(Convolve1d, Convolve2d)
def _convolve(t: Translator, node: Apply, x: Tensor, kernel: Tensor, is_full: Tensor) -> Tensor:
    full = known(is_full)
    if x.ndim == 1 and full is not None:
        return dw.convolve(x, kernel, "full" if full else "valid")
    # Where the kernel is the longer, it must hold all of `x` for a place to be valid.
    margins = [
        length(dw.where(is_full, k - 1, dw.maximum(k - n, 0)))
        for n, k in zip(x.shape, kernel.shape, strict=True)
    ]
    padded = dw.pad(x, [(margin, margin) for margin in margins])
    windows = dw.sliding_window_view(padded, kernel.shape)
    return (windows * dw.flip(kernel)).sum(tuple(range(-x.ndim, 0)))


@rule("pymc.distributions.dist_math.SplineWrapper")
def _spline(t: Translator, node: Apply, x: Tensor) -> Any:
    """A polynomial for each interval between knots."""
    spline = node.op.spline
    extrapolate, zeros = 0, 1
    if spline.ext not in (extrapolate, zeros):
        return NotImplemented
    from scipy.interpolate import PPoly

    knots, weights = spline.get_knots(), spline.get_coeffs()
    degree = len(weights) - len(knots) + 1
    pieces = PPoly.from_spline(
        (np.pad(knots, degree, "edge"), np.pad(weights, (0, degree + 1)), degree)
    )
    at = dw.searchsorted(knots[1:-1], x, side="right")
    offset = x - dw.asarray(knots)[at]
    value, *rest = (dw.asarray(row[degree:])[at] for row in pieces.c)
    for coefficient in rest:
        value = value * offset + coefficient
    return dw.where((x < knots[0]) | (x > knots[-1]), 0, value) if spline.ext == zeros else value
