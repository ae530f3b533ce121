"""Threads, forks, signals, depth and lack of memory. Each case has its own process, under caps."""

import concurrent.futures
import functools
import gc
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import dimwise as dw
import numpy as np
import pytest

la = dw.linalg
SECONDS = 120


def isolated(test):
    """Runs a test in a new interpreter, where an abort or a hang fails that test alone."""

    @functools.wraps(test)
    def run(**arguments):
        code = f"from test_stress import *; {test.__name__}.__wrapped__(**{arguments!r})"
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", code]
        subprocess.run(command, env=environment, timeout=SECONDS, check=True)

    return run


def bytes_in_use():
    """Of address space, and of memory."""
    pages = Path("/proc/self/statm").read_text().split()
    return [int(count) * resource.getpagesize() for count in pages[:2]]


def cap_memory(megabytes):
    resource.setrlimit(resource.RLIMIT_AS, [bytes_in_use()[0] + (megabytes << 20)] * 2)


def prepare(build, *arrays):
    inputs = [dw.tensor(f"x{at}", x.shape, x.dtype) for at, x in enumerate(arrays)]
    return functools.partial(dw.function(inputs, build(*inputs)), *arrays)


def call(build, *arrays):
    return prepare(build, *arrays)()


def copies(*shape, dtype="f8"):
    """An array that takes no memory."""
    return np.broadcast_to(np.ones((), dtype), shape)


def noise(*shape):
    return np.random.default_rng(0).random(shape)


def varied(scale=1.0, name="n"):
    """A function with a mask, a draw, machine code and a product, and inputs for it."""
    x = dw.tensor("x", (dw.size(name),))
    last, _ = dw.scan(lambda c, v: (dw.tanh(c + scale * v), None), 0.0, x[:50])
    draws = dw.random.Generator().normal(x[x > 0.5])
    return dw.function([x], [last, draws.sum(), dw.exp(x[1:]) @ x[:-1]])


@isolated
def test_threads_call_compile_and_resize_the_pool_at_once():
    shared, inputs = varied(), [noise(length) for length in [*range(1, 12), 400_000]]
    expected = [shared(x, seed=1) for x in inputs]

    def work(turn):
        dw.set_threads(1 + turn % 3)
        f, at = varied() if turn % 7 == 0 else shared, turn % len(inputs)
        assert f(inputs[at], seed=1) == expected[at]

    sys.setswitchinterval(1e-5)
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(1200)))


@isolated
def test_a_forked_child_works_whatever_other_threads_were_doing():
    dw.set_threads(2)
    shared, large, done = varied(), noise(400_000), threading.Event()
    expected = shared(large, seed=1)
    # Compiling this spends much of its time on sizes, under the lock of their table.
    x = y = dw.tensor("x", (dw.size("a"), dw.size("b")))
    for turn in range(100):
        y = dw.exp(y[turn % 3 :, 2:][::-1]).T
    jobs = [lambda: dw.function([x], y), lambda: shared(large), lambda: varied()(large[:9])]

    def repeat(job):
        while not done.is_set():
            job()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = [pool.submit(repeat, job) for job in jobs]
        try:
            for turn in range(200):
                if (child := os.fork()) == 0:
                    signal.alarm(SECONDS // 4)
                    f = shared if turn % 2 else varied()
                    os._exit(turn % 9 == 0 and f(large, seed=1) != expected)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
    assert [job.result() for job in running] == [None] * 3


def many_steps(x):
    for _ in range(2000):
        x = dw.sin(x - x.max())
    return x


LONG = {
    "fused loop": lambda: prepare(lambda x: dw.sin(x[:, None] * x).sum(), noise(10**7)),
    "many kernels": lambda: prepare(many_steps, noise(10**6)),
    "draws": lambda: dw.random.Generator().gamma(2, size=10**14).max().eval,
    "machine code": lambda: dw.while_loop(lambda x: x < 2, dw.sin, 1.0).eval,
    "loop": lambda: dw.while_loop(lambda x: x[0] < 2, dw.sort, dw.ones(1000)).eval,
    "product": lambda: prepare(dw.matmul, noise(4000, 4000), noise(4000, 4000)),
    "eager einsum": lambda: functools.partial(
        dw.einsum, *[noise(4000, 4000)] * 2, "i j, j k -> i k"
    ),
    "inverse": lambda: prepare(la.inv, noise(4000, 4000)),
    "cholesky": lambda: prepare(la.cholesky, np.eye(5000)),
    "svd": lambda: prepare(la.svd, noise(3000, 3000)),
    "argsort": lambda: prepare(dw.argsort, noise(4 * 10**7)),
}


@pytest.mark.parametrize(
    ("name", "threads"), [*((name, 1) for name in LONG), ("fused loop", 2), ("product", 2)]
)
@isolated
def test_ctrl_c_stops_a_long_call(name, threads):
    """Signals that are not looked at merge into one, so only a call that looks sees the third."""
    dw.set_threads(threads)
    remaining = iter(range(2))

    def handle(*_):
        if next(remaining, None) is None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    job = LONG[name]()
    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with pytest.raises(KeyboardInterrupt):
        job()
    assert call(lambda x: (x * 2).sum(), np.ones(10**6)) == 2e6


TOO_LARGE = [
    lambda: call(dw.exp, copies(10**6, 10**6)),
    lambda: call(la.eigvalsh, copies(10**5, 10**5)),
    lambda: call(lambda a: la.qr(a, "r"), copies(10**10, 3)),
    lambda: call(dw.matmul, copies(2, 10**10, dtype="i8"), copies(10**10, 2, dtype="i8")),
    lambda: call(dw.cumsum, copies(10**12)),
    lambda: dw.asarray(copies(10**12)),
    lambda: dw.random.Generator().permutation(10**12).eval(),
    lambda: dw.zeros((2**62, 4)).eval(),
    lambda: dw.scan(lambda c, _: (c + 1, c), 0.0, length=2**62)[1].eval(),
    # The results of these fit, but not the scratch that they need as well.
    lambda: call(la.cholesky, copies(4000, 4000)),
    lambda: call(la.det, copies(4000, 4000)),
    lambda: call(la.eigh, copies(2500, 2500)),
    lambda: call(dw.sort, copies(6 * 10**7, dtype="i1")),
    lambda: dw.random.Generator().multinomial(5, dw.full(5 * 10**6, 2e-7)).eval(),
]


@isolated
def test_lack_of_memory_is_an_error_to_go_on_from():
    dw.set_threads(1)
    cap_memory(220)
    for job in TOO_LARGE:
        with pytest.raises(MemoryError):
            job()
    assert call(dw.negative, copies(14 * 10**6))[-1] == -1


@isolated
def test_large_work_needs_no_room_but_for_its_inputs_and_results():
    dw.set_threads(1)
    x = dw.tensor("x", (dw.size("m"), dw.size("n")))
    means = dw.random.Generator().normal(x, 0.0, (2, *x.shape)).mean(0)
    outputs = [dw.exp(x).var(), dw.special.logsumexp(2 * x, axis=1), means]
    functions, ones = [dw.function([x], output) for output in outputs], np.ones((4000, 4000))
    cap_memory(100)
    assert functions[0](ones) < 1e-25
    np.testing.assert_allclose(functions[1](ones), 2 + np.log(4000), rtol=1e-14)
    assert functions[2](ones[:2200], seed=0).min() == 1


def assert_no_growth(job, times):
    def use_after(turns):
        for turn in turns:
            job(turn)
        gc.collect()
        return bytes_in_use()[1], sys.getallocatedblocks()

    before, after = use_after(range(-times // 4, 0)), use_after(range(times))
    assert after[0] - before[0] < 1 << 20
    assert after[1] - before[1] < 1000


@isolated
def test_calls_leave_nothing_behind():
    f, values = varied(), noise(300)

    def job(turn):
        f(values[: 1 + turn // 100 % 300] if turn % 10 else [0.75, 1], seed=abs(turn))
        dw.rearrange(values[:6], f"(a{abs(turn)} b) -> b a{abs(turn)}", b=2)
        if turn % 10 == 0:
            with pytest.raises(dw.ShapeError):
                f(np.ones((2, 2)))

    assert_no_growth(job, 100_000)


@isolated
def test_compilations_leave_nothing_behind():
    values = noise(5)
    assert_no_growth(lambda turn: varied(turn, f"n{abs(turn)}")(values), 10_000)


@isolated
def test_a_graph_a_million_nodes_deep():
    def work():
        x = y = dw.tensor("x", (dw.size("n"),))
        for _ in range(1_000_000):
            y = y + x
        assert str(y).count("\n") == 1_000_001
        return dw.function([x], [y, dw.grad(y.sum(), x)])([2.0])

    cap_memory(5000)
    threading.stack_size(256 << 10)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(work).result() == [2_000_002, 1_000_001]


def nested_loops(depth, x):
    step = functools.partial(nested_loops, depth - 1) if depth > 1 else dw.sin
    return dw.scan(lambda carry, _: (step(carry), None), x, length=1)[0]


def long_size(terms):
    return dw.zeros(sum(dw.size(f"n{at}") for at in range(terms)))


VECTOR = dw.ones(2)
LIMITS = {
    64: lambda rank: dw.exp(dw.zeros((1,) * rank)).T.eval(),
    1499: long_size,
    10_000: lambda length: dw.rearrange(VECTOR, "a -> a".ljust(length)).eval(),
    256: lambda count: dw.einsum(",".join("i" * count), *[VECTOR] * count).eval(),
    16: lambda depth: nested_loops(depth, 1.0).eval(),
    1024: lambda order: dw.diff(dw.ones(2000), order).eval(),
    4096: dw.set_threads,
}


@isolated
def test_each_limit_can_be_reached_and_not_passed():
    cap_memory(500)
    for limit, job in LIMITS.items():
        job(limit)
        with pytest.raises((ValueError, OverflowError), match=f"{limit}|too complex"):
            job(limit + 1)
    with pytest.raises(ValueError, match="1048576"):
        dw.unstack(dw.zeros(10**10))
