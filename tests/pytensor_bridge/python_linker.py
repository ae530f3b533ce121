"""Comparisons with PyTensor's own Python linker."""

import dimwise as dw
import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy.stats
from dimwise.pytensor import Translator
from pytensor.compile.mode import Mode

PYTHON = Mode("py", None)


def assert_same(results, expected, rtol=1e-9):
    assert len(results) == len(expected)
    for result, wanted in zip(results, map(np.asarray, expected), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind not in "fc":
            np.testing.assert_array_equal(result, wanted)
            continue
        tolerance = max(rtol, 20 * np.finfo(wanted.dtype).eps)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=1e-4 * tolerance * scale)


def compiled(inputs, outputs, mode):
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")


def check(build, *arrays, gradient=True):
    """Compares what `build` makes, and both PyTensor's and our gradient of it, with PyTensor.

    The linker gets inputs of unknown lengths, and the translator gets those of the arrays.
    """
    arrays = [np.asarray(array) for array in arrays]
    inputs = [
        pt.tensor(dtype=x.dtype, shape=[1 if n == 1 else None for n in x.shape]) for x in arrays
    ]
    outputs = build(*inputs)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    wrt = [x for x in inputs if x.dtype == "float64" and gradient]
    floats = [x for x in outputs if x.dtype == "float64"]
    cost = sum(pt.sin(x + at).sum() for at, x in enumerate(floats)) if wrt and floats else None
    gradients = [] if cost is None else pytensor.grad(cost, wrt, disconnected_inputs="ignore")
    expected = compiled(inputs, outputs + gradients, PYTHON)(*arrays)
    assert_same(compiled(inputs, outputs + gradients, "DIMWISE")(*arrays), expected)

    tensors = [dw.tensor(f"x{at}", x.shape, x.dtype) for at, x in enumerate(arrays)]
    translate = Translator(dict(zip(inputs, tensors, strict=True)))
    ours = list(map(translate, outputs))
    if gradients:
        ours += dw.grad(translate(cost), list(map(translate, wrt)))
    assert_same(dw.function(tensors, ours)(*arrays), expected)


def assert_same_law(ours, theirs):
    """Each entry, and some functions of all, pass a test that 1 in 100,000 right draws fail."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    both = np.round(np.concatenate([ours, theirs]).reshape(2 * len(ours), -1), 9)
    ranks = scipy.stats.rankdata(both, axis=0) / len(both) - 0.5
    mixes = np.random.default_rng(0).normal(size=(ranks.shape[1], 3))
    for statistic in np.column_stack([both, np.round(ranks @ mixes, 9)]).T:
        assert scipy.stats.ks_2samp(*statistic.reshape(2, -1), method="asymp").pvalue > 1e-5
