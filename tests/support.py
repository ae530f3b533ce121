"""The one way in which tests compare a graph with a reference."""

import numpy as np

import dimwise as dw

DTYPES = [
    np.dtype(name)
    for name in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
]  # fmt: skip


def declare(arrays, symbolic):
    """An input for each array, and the value of each symbol.

    With `symbolic`, every axis gets a symbol of its own, unless its length is 1 and may stretch.
    """
    inputs, sizes = [], {}
    for at, array in enumerate(arrays):
        shape = list(array.shape)
        for axis, length in enumerate(shape):
            if symbolic and length != 1:
                sizes[f"n{at}{axis}"] = length
                shape[axis] = dw.size(f"n{at}{axis}")
        inputs.append(dw.tensor(f"x{at}", shape, array.dtype))
    return inputs, sizes


def assert_same(actual, expected, rtol=None):
    """Equal dtype and shape, and values equal to rounding."""
    expected = np.asarray(expected)
    if expected.dtype == np.float16:
        assert actual.dtype == np.float32
        expected, rtol = expected.astype(np.float32), 2e-3
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    rtol = rtol or (2e-5 if expected.dtype == np.float32 else 1e-12)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol / 8, strict=True)


def assert_type_fits(tensor, array, sizes):
    """The inferred type is that of the result, in every length that does not depend on data."""
    assert (tensor.dtype, tensor.ndim) == (array.dtype, array.ndim)
    for inferred, actual in zip(tensor.shape, array.shape, strict=True):
        value = inferred if isinstance(inferred, int) else inferred.subs(**sizes)
        assert value == actual if isinstance(value, int) else (value < actual) is not True


def as_list(values):
    return list(values) if isinstance(values, list | tuple) else [values]


def check(build, reference, *arrays, rtol=None):
    """`build` on tensors gives the types and values that `reference` gives on arrays.

    That holds with static and with symbolic lengths, and with and without rewrites.
    """
    arrays = [np.asarray(array) for array in arrays]
    with np.errstate(all="ignore"):
        expected = as_list(reference(*(array.copy() for array in arrays)))
    for symbolic in [False, True]:
        inputs, sizes = declare(arrays, symbolic)
        outputs = as_list(build(*inputs))
        for optimize in ["full", "none"]:
            results = dw.function(inputs, outputs, optimize=optimize)(*arrays)
            for output, result, wanted in zip(outputs, results, expected, strict=True):
                assert_same(result, wanted, rtol)
                assert_type_fits(output, result, sizes)
