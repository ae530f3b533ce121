"""The one way in which tests compare a graph with a reference."""

import dimwise as dw
import numpy as np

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


def check_derivatives(build, *arrays, rtol=1e-6):
    """First and second derivatives, forward and reverse, agree with finite differences."""
    arrays, rng = [np.asarray(array) for array in arrays], np.random.default_rng(0)
    inputs, _ = declare(arrays, symbolic=True)
    variables = [x for x in inputs if x.dtype.kind == "f"]
    directions = [rng.normal(size=a.shape) if a.dtype.kind == "f" else None for a in arrays]
    tangents = [direction for direction in directions if direction is not None]

    def slopes(outputs):
        f, step = dw.function(inputs, outputs), 1e-4

        def at(t):
            moved = zip(arrays, directions, strict=True)
            return f(*(a if d is None else a + t * step * d for a, d in moved), seed=0)

        points = zip(at(-2), at(-1), at(1), at(2), strict=True)
        return [(8 * (c - b) - (d - a)) / (12 * step) for a, b, c, d in points]

    def assert_close(actual, expected):
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol, equal_nan=False)

    outputs = [output for output in as_list(build(*inputs)) if output.dtype.kind == "f"]
    cost = sum(dw.sin(output).sum() for output in outputs)
    gradients = dw.grad(cost, variables)
    assert [g.type for g in gradients] == [x.type for x in variables]
    values = dw.function(inputs, gradients)(*arrays, seed=0)
    assert_close(sum(map(np.vdot, values, tangents)), slopes([cost])[0])
    for tensors in [outputs, gradients]:
        moved = dw.jvp(tensors, variables, tangents)
        assert [t.shape for t in moved] == [t.shape for t in tensors]
        results = dw.function(inputs, moved)(*arrays, seed=0)
        for result, expected in zip(results, slopes(tensors), strict=True):
            assert_close(result, expected)


def check_vmap(build, *arrays):
    """Mapping over any one operand, or over all, gives what a loop gives."""
    arrays = [np.asarray(array) for array in arrays]
    inputs, _ = declare(arrays, symbolic=True)
    outputs = as_list(build(*inputs))
    f, lane = dw.function(inputs, outputs), dw.Dim("lane")
    for chosen in [*([at] for at in range(len(arrays))), range(len(arrays))]:
        stacks, mapped = list(arrays), {}
        for at in chosen:
            a = arrays[at]
            other = a * 1.01 if a.dtype.kind == "f" else a.ravel()[::-1].reshape(a.shape)
            stacks[at] = np.stack([a, other, a])
            mapped[inputs[at]] = dw.tensor(f"lanes{at}", (lane, *inputs[at].shape), a.dtype)
        batched = dw.vmap(outputs, mapped)
        assert all(tensor.dims[0] == "lane" for tensor in batched)
        results = dw.function([mapped.get(x, x) for x in inputs], batched)(*stacks)
        for n in range(3):
            operands = (stack[n] if at in chosen else stack for at, stack in enumerate(stacks))
            for result, expected in zip(results, f(*operands), strict=True):
                assert_same(result[n], expected, rtol=1e-9)
