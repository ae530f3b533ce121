"""Indexing and updates against NumPy: types and values, with static and symbolic lengths."""

import itertools

import dimwise as dw
import numpy as np
import pytest
from support import assert_same, assert_type_fits, check, declare


def random_key(rng, shape):
    """Any mixture of indices that NumPy takes for `shape`, and now and then one that it refuses."""
    key, axis = [], 0
    block = tuple(rng.integers(0, 4, rng.integers(1, 3)))
    ellipsis_at = rng.integers(0, 2 * len(shape) + 2)
    while axis < len(shape) and rng.random() < 0.9:
        length, kind = shape[axis], rng.choice(7, p=[0.15, 0.3, 0.1, 0.25, 0.1, 0.05, 0.05])
        if len(key) == ellipsis_at:
            key.append(...)
            axis += rng.integers(0, len(shape) - axis + 1)
            continue
        low, high = (-length, length) if length and rng.random() < 0.98 else (-5, 5)
        if kind == 0:
            key.append(int(rng.integers(low, high)))
        elif kind == 1:
            start, stop = (None if rng.random() < 0.4 else int(rng.integers(-6, 7)) for _ in "ab")
            key.append(slice(start, stop, rng.choice([None, 1, 2, 3, -1, -2])))
        elif kind == 3:
            own = [n if rng.random() < 0.8 else 1 for n in block[rng.integers(0, len(block)) :]]
            key.append(rng.integers(low, high, own).astype(rng.choice(["i8", "i1", "i4"])))
        elif kind == 4:
            key.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.5)
            axis += key[-1].ndim - 1
        elif kind == 6:
            key.append(np.array(rng.integers(low, high)))
        else:
            key.append(None if kind == 2 else np.array(rng.random() < 0.8))
            continue
        axis += 1
    return tuple(key)


def at_run_time(rng, key):
    """The key with some of its arrays, integers and bounds as inputs, and the values of those."""
    values = {}

    def convert(entry):
        if isinstance(entry, slice):
            return slice(*map(convert, (entry.start, entry.stop, entry.step)))
        if entry is None or entry is ... or rng.random() < 0.4:
            return entry
        # NumPy stretches a mask that happens to pick one element; we only stretch a known 1.
        is_mask = np.asarray(entry).dtype == bool
        if is_mask and sum(isinstance(other, np.ndarray) for other in key) > 1:
            return entry
        tensor = dw.tensor(f"i{len(values)}", np.shape(entry), np.asarray(entry).dtype)
        values[tensor] = np.asarray(entry)
        return tensor

    return tuple(map(convert, key)), values


def cases(seed):
    rng = np.random.default_rng(seed)
    for _ in range(150):
        x = rng.random(rng.integers(0 if rng.random() < 0.1 else 1, 6, rng.integers(0, 5)))
        key = random_key(rng, np.shape(x))
        [tensor], sizes = declare([np.asarray(x)], symbolic=rng.random() < 0.5)
        symbolic_key, values = at_run_time(rng, key)
        optimize = rng.choice(["full", "none"])
        yield rng, np.asarray(x), key, tensor, symbolic_key, {tensor: x, **values}, sizes, optimize


@pytest.mark.parametrize("seed", range(20))
def test_reading_agrees_with_numpy(seed):
    for _, x, key, tensor, symbolic_key, values, sizes, optimize in cases(seed):
        try:
            expected = np.exp(x)[key]
        except IndexError:
            continue
        out = dw.exp(tensor)[symbolic_key]
        result = out.eval(values, optimize=optimize)
        assert_same(result, expected)
        assert_type_fits(out, result, sizes)
        if len(values) == 1:
            assert all(isinstance(n, int) or set(n.symbols) <= set(sizes) for n in out.shape)


def test_what_numpy_refuses_is_refused():
    refused = 0
    for _, x, key, tensor, _, _, _, optimize in itertools.chain(*map(cases, range(20))):
        try:
            x[key]
        except IndexError:
            refused += 1
            with pytest.raises((IndexError, dw.ShapeError)):
                dw.exp(tensor)[key].eval({tensor: x}, optimize=optimize)
    assert refused


@pytest.mark.parametrize("seed", range(20))
def test_updates_agree_with_numpy(seed):
    for rng, x, key, tensor, symbolic_key, values, _, optimize in cases(seed):
        try:
            shape = x[key].shape
        except IndexError:
            continue
        if x.size == 0 and len(values) > 1:
            continue  # NumPy lets a bad index pass if another index is empty, and we may not.
        update = rng.random([n if rng.random() < 0.8 else 1 for n in shape[rng.integers(0, 2) :]])
        # Going by flat positions pins down the order in which repeated indices are written.
        positions = np.arange(x.size).reshape(x.shape)[key].ravel()
        flat = np.broadcast_to(update, shape).ravel()
        assigned, added = x.flatten(), x.flatten()
        assigned[positions] = flat
        np.add.at(added, positions, flat)
        at = tensor.at[symbolic_key]
        f = dw.function(list(values), [at.set(update), at.add(update)], optimize=optimize)
        for result, expected in zip(f(*values.values()), [assigned, added], strict=True):
            assert_same(result, expected.reshape(x.shape))


def test_where_the_advanced_axes_go():
    a = dw.tensor("a", (2, 3, 4))
    i, j, k = (dw.tensor(name, (10,), "int64") for name in "ijk")
    assert a[i, j, k].shape == (10,)
    assert a[i, :, k].shape == a[0, :, k].shape == (10, 3)
    assert a[:, j, None, k].shape == (10, 2, 1)


def test_constant_indices_give_constant_shapes():
    assert dw.tensor("x", (2, 5, 6))[:, [4, 0, 0, 1], :].shape == (2, 4, 6)
    assert dw.tensor("x", (5, 2, 3))[..., [True, False, True]].shape == (5, 2, 2)
    x = dw.tensor("x", (4,))
    assert (x[True].shape, x[False].shape, x[[]].shape) == ((1, 4), (0, 4), (0,))


@pytest.mark.parametrize(
    "key",
    [[True, False, True], [0, 5], [-6], 5, 10**30, (0, 0), (..., ...), 1.0, "a", [0.5],
     np.array([2**64 - 1], "u8")],
)  # fmt: skip
def test_bad_indices_are_refused_when_built(key):
    with pytest.raises(IndexError):
        dw.tensor("x", (5,))[key]


def test_symbolic_lengths():
    n = dw.size("n")
    x = dw.tensor("x", (n,))
    assert str(dw.tensor("x", (5,))[:n].type) == "float64[min(n, 5)]"
    assert x[::2].shape == ((n + 1) // 2,)
    assert x[::-1].shape == x[:n].shape == x[: 10**30].shape == (n,)
    assert dw.concatenate([x[:3], x[3:]]).shape == (n,)
    assert_same(x[n - 1].eval({x: [1.0, 2.0]}), 2.0)


@pytest.mark.parametrize("optimize", ["full", "same-draws", "none"])
def test_no_level_hides_an_index_error(optimize):
    x, i = dw.tensor("x", (dw.size("n"),)), dw.tensor("i", (2,), "int64")
    values = {x: np.arange(5.0), i: [1, 7]}
    stretched = dw.broadcast_to(x[0], x.shape)
    draws = dw.random.Generator().normal(size=x.shape)
    with pytest.raises(IndexError, match="out of range"):
        x[:2][3]
    for out in [x[2:][3], x[i], (x * 0)[i], stretched[i], dw.exp(stretched)[i], draws[i], x[:1][i]]:
        with pytest.raises(IndexError, match="out of range"):
            out.eval(values, optimize=optimize)
    with pytest.raises(IndexError, match=r"index 7 .* length 5\n  at .*test_indexing.py"):
        x.at[i].add(1.0).eval(values, optimize=optimize)


def test_a_shifted_slice_never_pairs_with_the_whole():
    x = dw.tensor("x", (dw.size("n"),))
    f = dw.function([x], x[1:] + x)
    assert f([]).shape == (0,)
    for n in [1, 2, 5]:
        with pytest.raises(dw.ShapeError):
            f(np.ones(n))


def test_one_mask_gives_one_length():
    n = dw.size("n")
    x, m = dw.tensor("x", (n, 3)), dw.tensor("m", (n,), bool)
    assert x[m].shape == x[m].shape
    assert (x[m].shape[0] <= n) is True
    assert "Requirements:\n  none" in dw.function([x, m], x[m] + x[m]).explain()


def test_lengths_from_data_are_checked_at_every_call():
    n = dw.size("n")
    x, m, k = dw.tensor("x", (n,)), dw.tensor("m", (n,), bool), dw.tensor("k", (n,), bool)
    f = dw.function([x, m, k], x[m] + x[k])
    assert_same(f([1, 2, 3], [True, False, True], [False, True, True]), [3.0, 6.0])
    with pytest.raises(dw.ShapeError, match=r"= 2 .* = 1 "):
        f([1, 2, 3], [True, False, True], [False, True, False])
    assert_same(f([1, 2, 3], [True, False, False], [False, True, False]), [3.0])


def test_long_scatters_keep_the_last_write():
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 50, (700, 3)), rng.random((700, 3, 2))
    expected = np.zeros((50, 2))
    for at, value in zip(index.ravel(), values.reshape(-1, 2), strict=True):
        expected[at] = value
    i, v = dw.tensor("i", index.shape, "int64"), dw.tensor("v", values.shape)
    out = dw.zeros((50, 2)).at[i].set(v)
    assert_same(out.eval({i: np.asfortranarray(index), v: np.asfortranarray(values)}), expected)


def test_unchecked_indices_beside_an_empty_one_are_never_read():
    def take(x):
        return (x[:, :, None] + x[:, None])[np.array([[99], [-2]]), 0, []]

    check(take, take, np.ones((40, 30)))


def test_run_time_slices_chain_and_clamp():
    x, k = dw.tensor("x", (dw.size("n"),)), dw.tensor("k", (), "int64")
    values, trimmed = np.arange(50.0), x
    for _ in range(20):
        trimmed = trimmed[k:-k]
    assert_same(trimmed.eval({x: values, k: 1}), values[20:30])
    for bound in [2**63 - 1, -(2**63)]:
        assert_same(x[k::-1].eval({x: values, k: bound}), values[bound::-1])
        assert_same(x[k:].eval({x: values, k: bound}), values[bound:])
    with pytest.raises(IndexError, match="does not match"):
        x[k:-k][np.ones(50, bool)].eval({x: values, k: 1})
