"""Calling compiled functions: arguments, memory, threads and errors."""

import gc
import sys
import threading
import time
import tracemalloc

import dimwise as dw
import numpy as np
import pytest
from support import assert_same, check

n, m = dw.size("n"), dw.size("m")
x, y = dw.tensor("x", (n,)), dw.tensor("y", (m,))


def test_results_come_back_as_the_outputs_were_given():
    assert_same(dw.function([x], x.sum())([1, 2]), 3.0)
    assert isinstance(dw.function([x], [x])([1]), list)
    assert isinstance(dw.function([x], (x, x))([1]), tuple)
    results = dw.function([x, y], {"total": x.sum(), "rows": x.shape[0]})([1, 2], y=[])
    assert results == {"total": 3, "rows": 2}


def test_one_function_serves_all_sizes():
    f = dw.function([x], dw.exp(x[1:]).sum())
    for length in [*range(20), 255, 256, 257, 5000, 3, 0]:
        values = np.linspace(0, 1, length)
        assert_same(f(values), np.exp(values[1:]).sum())


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def packed_field(array):
    records = np.zeros(array.shape, "i1, f8")
    records["f1"] = array
    return records["f1"]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, np.asfortranarray, unaligned, packed_field, read_only, np.ma.array,
     lambda a: a.astype(">f8"), lambda a: a.astype("i2"), lambda a: a.astype("f2"),
     lambda a: np.repeat(a, 2, 1)[:, ::2], lambda a: a[::-1].copy()[::-1]],
)  # fmt: skip
def test_input_in_any_form(form):
    matrix, values = dw.tensor("matrix", (n, m)), np.arange(12.0).reshape(3, 4)
    outputs = [matrix, matrix.sum(0), matrix @ matrix.T, matrix.reshape(-1)]
    expected = [values, values.sum(0), values @ values.T, values.ravel()]
    results = dw.function([matrix], outputs)(form(values.copy()))
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


def test_a_strided_input_is_not_copied():
    huge = np.broadcast_to(np.arange(3.0), (10**12, 3))
    matrix = dw.tensor("matrix", (n, 3))
    tracemalloc.start()
    result = dw.function([matrix], dw.exp(matrix)[-2:])(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(result, np.exp(huge[-2:]))
    assert peak < 10**5


@pytest.mark.parametrize("length", [3, 5000, 400_000])
def test_inputs_and_results_are_never_overwritten(length):
    doubled = x * 2
    constant = dw.asarray(np.ones(length))
    outputs = [x, doubled, doubled, doubled.reshape(1, -1), x.at[0].set(9), constant]
    f, first = dw.function([x], outputs), np.ones(length)
    results = f(first)
    kept = [result.copy() for result in results]
    for result in f(np.zeros(length)):
        result[...] = -1
    del f
    gc.collect()
    dw.function([x], outputs)(np.zeros(length))
    assert_same(first, np.ones(length))
    for at, (result, wanted) in enumerate(zip(results, kept, strict=True)):
        assert_same(result, wanted)
        assert not any(np.shares_memory(result, other) for other in [first, *results[:at]])


def test_a_constant_is_a_copy():
    values = np.ones(3)
    constant = dw.asarray(values)
    values[0] = 5
    assert_same(constant.eval(), np.ones(3))


def test_a_long_call_releases_the_gil():
    f = dw.function([], dw.random.Generator().normal(size=n).sum())
    events, started = [], threading.Event()

    def other():
        started.wait()
        events.append("other")

    thread, interval = threading.Thread(target=other), sys.getswitchinterval()
    thread.start()
    time.sleep(0.01)
    # With so long an interval, the other thread runs only if this one lets go.
    sys.setswitchinterval(1000)
    try:
        started.set()
        for _ in range(200):
            if not events:
                f(sizes={"n": 10**7})
        events.append("main")
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert events == ["other", "main"]


def test_many_threads_share_a_function():
    f, results = dw.function([x], (x[x > 0] ** 2).sum()), {}

    def work(length):
        results[length] = {float(f(np.ones(length))) for _ in range(50)}

    threads = [threading.Thread(target=work, args=(10**power,)) for power in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {10**power: {10.0**power} for power in range(6)}


def test_a_deep_graph_is_built_compiled_printed_and_dropped():
    out = x
    for _ in range(50_000):
        out = out[::-1] + 1
    assert_same(out.eval({x: [1, 2]}), [50_001.0, 50_002.0])
    assert str(out).count("\n") == 100_001


def test_sums_stay_accurate():
    for shape, axis in [((10**7,), 0), ((2, 3 * 10**6), 1), ((3 * 10**6, 2), 0)]:
        values = np.full(shape, 0.1, np.float32)
        assert_same(dw.sum(values, axis).eval(), values.sum(axis, "f8").astype("f4"))


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f4", "f8"])
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "any", "all", "mean"])
def test_reductions(name, dtype):
    values = np.random.default_rng(0).integers(0, 3, (3, 5, 2)).astype(dtype)
    for axis, keepdims in [(None, False), (1, False), ((0, -1), True), ((), False)]:
        options = {"axis": axis, "keepdims": keepdims}
        check(*(lambda x, xp=xp, o=options: getattr(xp, name)(x, **o) for xp in (dw, np)), values)


def test_reductions_of_nothing():
    for name in ["sum", "prod", "any", "all"]:
        check(*(lambda x, xp=xp, f=name: getattr(xp, f)(x, 0) for xp in (dw, np)), np.ones((0, 2)))
    assert np.isnan(x.mean().eval({x: []}))
    with pytest.raises(ValueError, match="empty"):
        x.max().eval({x: []})


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8"])
@pytest.mark.parametrize(
    ("a", "b"),
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (4, 3, 2)), ((5, 1, 2, 3), (4, 3, 2)), ((2, 0), (0, 3)),
     ((0, 2, 3), (3, 2)), ((40, 50), (50, 30)), ((300, 1, 4), (4, 4))],
)  # fmt: skip
def test_matmul(a, b, dtype):
    rng = np.random.default_rng(0)
    check(dw.matmul, np.matmul, *(rng.integers(0, 3, shape).astype(dtype) for shape in (a, b)))


def test_reshape_infers_a_symbolic_length():
    w = dw.tensor("w", (n, 4, 6))
    assert w.reshape(-1, 6).shape == (4 * n, 6)
    assert w.reshape(w.shape[0], -1).shape == (n, 24)
    assert w.reshape(w.shape[0], -1).eval({w: np.ones((0, 4, 6))}).shape == (0, 24)


def test_rewriting_keeps_types_and_requirements():
    out = dw.exp(x + y)[:2] * (dw.asarray(2.0) - 1)
    rewritten = dw.rewrite(out)
    assert (rewritten.op, rewritten.type) == ("exp", out.type)
    with pytest.raises(dw.ShapeError):
        rewritten.eval({x: np.ones(3), y: np.ones(4)})


def test_equal_work_is_done_once():
    total = dw.rewrite(dw.exp(x) + dw.exp(x))
    assert str(total).count("exp") == 1


def test_replace():
    out = x[x > 0].sum() + x.shape[0]
    assert_same(dw.replace(out, {x: -x}).eval({x: [1, -2, -3]}), 8.0)
    with pytest.raises(TypeError):
        dw.replace(out, {x: x.astype("f4")})
    with pytest.raises(ValueError, match=r"greater.* is not in the graph"):
        dw.replace(out, {x > 0: x < 0})
    assert_same(dw.replace(out, {x > 0: x < 0, x: -x}, strict=False).eval({x: [1, -2]}), 4.0)


def test_the_printer_shows_each_type():
    country = dw.Dim("country")
    table = dw.tensor("table", (country, 3))
    assert str(dw.exp(table.T[1:] * 2).sum(country)).splitlines() == [
        "table: float64[country, 3] = input",
        "%0: float64[3, country] = table[i1, i0]",
        "%1: float64[2, country] = %0[1 + i0, i1]",
        "%2: float64[2, country] = multiply(%1, 2.0)",
        "%3: float64[2, country] = exp(%2)",
        "%4: float64[2] = sum(%3, axes=[1])",
        "return %4",
    ]


def test_any_nonzero_byte_is_true():
    flags, mask = np.array([255, 0, 2], "u1").view(bool), dw.tensor("mask", (n,), bool)
    results = dw.function([x, mask], [mask.sum(), ~mask, x[mask]])([1, 2, 3], flags)
    for result, expected in zip(results, [2, [False, True, False], [1.0, 3.0]], strict=True):
        assert_same(result, expected)
    assert dw.sum(flags).eval() == dw.reduce(flags, "a ->", "sum") == 2
