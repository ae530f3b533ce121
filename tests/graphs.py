"""Random programs that run alike on NumPy arrays and on tensors."""

import numpy as np


def _unary(rng, x):
    name = rng.choice(["sin", "tanh", "cos", "negative", "arctan"])
    return lambda xp, x: getattr(xp, name)(x)


def _slice(rng, x):
    def entry(length):
        if length and rng.random() < 0.2:
            return int(rng.integers(-length, length))
        start, stop = (None if rng.random() < 0.7 else int(rng.integers(-4, 5)) for _ in "ab")
        return slice(start, stop, rng.choice([1, 1, 2, -1]))

    key = [entry(length) for length in x.shape]
    if rng.random() < 0.3:
        key.insert(rng.integers(0, len(key) + 1), None)
    return lambda xp, x: x[tuple(key)]


def _take(rng, x):
    axis = rng.integers(0, x.ndim)
    index = rng.integers(-x.shape[axis], x.shape[axis], rng.integers(1, 4, rng.integers(1, 3)))
    return lambda xp, x: x[(slice(None),) * axis + (index,)]


def _mask(rng, x):
    axis = rng.integers(0, x.ndim)
    first = tuple(slice(None) if at == axis else 0 for at in range(x.ndim))
    return lambda xp, x: x[(slice(None),) * axis + (x[first] > 0.123,)]


def _transpose(rng, x):
    order = rng.permutation(x.ndim).tolist()
    return lambda xp, x: xp.transpose(x, order)


def _reduce(rng, x):
    name, keepdims = rng.choice(["sum", "sum", "mean", "max", "min"]), rng.random() < 0.4
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, 3)].tolist())
    return lambda xp, x: getattr(xp, name)(x, axis=axes, keepdims=keepdims)


def _merge(rng, x):
    at = rng.integers(0, x.ndim - 1)
    return lambda xp, x: x.reshape(*x.shape[:at], x.shape[at] * x.shape[at + 1], *x.shape[at + 2 :])


def _split(rng, x):
    return lambda xp, x: x.reshape(*x.shape[:-1], x.shape[-1] // 2, 2)


def _stretch(rng, x):
    return lambda xp, x: xp.broadcast_to(x, (2, *x.shape))


def _gram(rng, x):
    return lambda xp, x: x @ x.mT / (x.shape[-1] + 1)


def _factor(rng, x):
    identity = np.eye(x.shape[-2])
    return lambda xp, x: xp.linalg.cholesky(x @ x.mT + identity)


def _binary(rng, x, y):
    name = rng.choice(["add", "subtract", "multiply", "logaddexp"])
    if any(a != b and 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False)):
        # Only a length known to be 1 stretches, so say that it is.
        keys = [tuple(np.array([0]) if n == 1 else slice(None) for n in z.shape) for z in (x, y)]
        return lambda xp, x, y: getattr(xp, name)(_known(x, keys[0]), _known(y, keys[1]))
    return lambda xp, x, y: getattr(xp, name)(x, y)


def _known(x, key):
    for axis, entry in enumerate(key):
        x = x[(slice(None),) * axis + (entry,)]
    return x


def _join(rng, x, y):
    axis = int(rng.integers(0, x.ndim))
    return lambda xp, x, y: xp.concatenate([x, y, x], axis)


def _choose(rng, x, y):
    if x.shape != y.shape:
        raise ValueError
    return lambda xp, x, y: xp.where(x > 0.123, x * 2, y)


def _scatter(rng, x):
    index = rng.integers(0, x.shape[0], 3)

    def add(xp, x):
        if xp is not np:
            return x.at[index].add(x[0] * 2)
        result = x.copy()
        np.add.at(result, index, np.broadcast_to(x[0] * 2, (3, *x.shape[1:])))
        return result

    return add


ONE = [_unary, _unary, _slice, _slice, _take, _mask, _transpose, _reduce, _merge, _split, _stretch]
ONE += [_gram, _factor, _scatter]
TWO = [_binary, _binary, _binary, _join, _choose]


def random_program(rng, arrays, steps, without=()):
    """A function of a namespace and of operands like `arrays`, which gives a few outputs."""
    values, program, limit = list(arrays), [], 8 * max(array.size for array in arrays) + 64
    while len(program) < steps:
        makers = TWO if rng.random() < 0.4 else ONE
        maker = rng.choice([maker for maker in makers if maker.__name__[1:] not in without])
        picks = [-1 if rng.random() < 0.6 else rng.integers(len(values))]
        picks += [rng.integers(len(values))] if makers is TWO else []
        operands = [values[at] for at in picks]
        try:
            step = maker(rng, *operands)
            if maker in (_gram, _factor) and operands[0].size * operands[0].shape[-2] > 20 * limit:
                continue
            value = np.asarray(step(np, *operands)) if operands[0].size else None
        except (ValueError, IndexError):
            continue
        if value is not None and value.size <= limit and np.all(np.abs(value) < 1e3):
            values.append(value)
            program.append((step, picks))
    outputs = [-1, *rng.integers(len(values), size=rng.integers(0, 3))]

    def run(xp, *operands):
        values = list(operands)
        for step, picks in program:
            values.append(step(xp, *(values[at] for at in picks)))
        return [values[at] for at in outputs]

    return run


def random_arrays(rng, lengths=(1, 2, 3, 4, 6)):
    """Two arrays that broadcast, in any memory layout."""
    shape = rng.choice(lengths, rng.integers(1, 4))
    first = rng.normal(size=2 * shape)[tuple(slice(None, None, rng.choice([2, -2])) for _ in shape)]
    layout = rng.choice([np.ascontiguousarray, np.asfortranarray, np.asarray])
    return [layout(first), rng.normal(size=shape[rng.integers(0, len(shape)) :])]
