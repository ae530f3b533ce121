"""Loops, branches and callbacks. The table of ops has more of their values and derivatives."""

import signal
import sys
from collections import namedtuple

import dimwise as dw
import loops
import numpy as np
import pytest
import scipy.special
from graphs import random_arrays, random_program
from support import assert_same, check, check_derivatives, check_vmap

rng = np.random.default_rng(5)
time, state, n, m = dw.Dim("time"), dw.Dim("state", 3), dw.size("n"), dw.size("m")
LEVELS = ["full", "none"]


def run(inputs, outputs, *arrays, **options):
    """The results, which are the same with and without rewrites."""
    full, none = (dw.function(inputs, outputs, optimize=x)(*arrays, **options) for x in LEVELS)
    for a, b in zip(*([x] if isinstance(x, np.ndarray) else x for x in (full, none)), strict=True):
        assert_same(a, b, rtol=1e-10)
    return full


def line_here():
    return f"test_control.py:{sys._getframe(1).f_lineno}"


def test_nests_and_names_are_kept():
    xs, Pair = dw.tensor("xs", (time, state)), namedtuple("Pair", "low high")

    def step(carry, x):
        assert (x["row"].dims, x["nothing"], type(carry["range"])) == (("state",), None, Pair)
        low, high = carry["range"]
        bounds = Pair(dw.minimum(low, x["row"]), dw.maximum(high, x["row"]))
        return {"count": carry["count"] + 1, "range": bounds}, [None, {"gap": x["row"] - low}]

    init = {"range": Pair(dw.zeros(3), dw.zeros(3)), "count": 0}
    carry, ys = dw.scan(step, init, {"row": xs, "nothing": None})
    assert (ys[0], str(ys[1]["gap"].type)) == (None, str(xs.type))
    assert carry["range"].low.dims == ("state",)
    data = rng.normal(size=(6, 3))
    low, count = run([xs], [carry["range"].low, carry["count"]], data)
    assert_same(low, np.minimum(data.min(0), 0))
    assert_same(count, 6)


def test_a_plain_number_takes_the_dtype_of_its_steps():
    xs = dw.tensor("xs", (n,), "float32")
    (a, b, c), _ = dw.scan(lambda c, x: ((c[0] + x.astype("f8"), c[0], 2), None), (0, 0, 1.0), xs)
    assert [x.dtype for x in (a, b, c)] == [np.float64] * 3
    assert run([xs], [a, b, c], np.float32([0.5, 1, 2])) == [3.5, 1.5, 2]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 7])
@pytest.mark.parametrize("width", [0, 2, 100])
def test_any_length_and_layout(length, width, reverse):
    xs, w = dw.tensor("xs", (n, m)), dw.tensor("w", (m,))
    last, ys = dw.scan(lambda c, x: (c * w + x, c), w, xs, reverse=reverse)
    data = rng.normal(size=(2 * width, 2 * length))[::-2, ::-2].T
    weights = rng.normal(size=width)
    expected = (weights, data)
    if length:
        expected = loops.scan(lambda c, x: (c * weights + x, c), weights, data, reverse=reverse)
    *results, gradient = run([xs, w], [last, ys, dw.grad(last.sum(), w)], data, weights)
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)
    powers = np.arange(length)[:, None]
    ordered = data if reverse else data[::-1]
    slopes = (length + 1) * weights**length + (ordered * powers * weights ** (powers - 1.0)).sum(0)
    assert_same(gradient, slopes, rtol=1e-9)


def test_lengths_that_depend_on_data():
    x, count = dw.tensor("x", (n,)), dw.tensor("count", (), "int64")
    kept = x[x > 0]
    _, sums = dw.scan(lambda c, x: (c + x,) * 2, 0.0, kept)
    _, rows = dw.scan(lambda c, _: (c + 1, x[x > 0] * c), 1.0, length=count)
    data, other = np.array([1.0, -2, 3, 0.5]), dw.tensor("other", (n,))
    for inputs, outputs in [
        (x, [sums, rows + kept]),
        (other, dw.replace([sums, rows + kept], {x: other})),
    ]:
        results = run([inputs, count], outputs, data, 2)
        assert_same(results[0], [1.0, 4, 4.5])
        assert_same(results[1], [[2.0, 6, 1], [3, 9, 1.5]])
    with pytest.raises(dw.ShapeError, match="may vary from step to step"):
        dw.scan(lambda c, _: (c + 1, x[x > c]), 0.0, length=3)
    with pytest.raises(dw.ShapeError, match="may not be negative"):
        rows.eval({x: data, count: -1})


def test_the_third_derivative():
    x = dw.tensor("x", ())
    derivative, _ = dw.scan(lambda c, _: (c * x, None), 1.0, length=5)
    for expected in [5 * 2.0**4, 20 * 2.0**3, 60 * 2.0**2]:
        derivative = dw.grad(derivative, x)
        assert run([x], derivative, 2.0) == expected
    xs = dw.tensor("xs", (n,))
    product, _ = dw.scan(lambda c, x: (c * x, None), 1.0, xs)
    hessian = run([xs], dw.hessian(product, xs), np.array([2.0, 3, 5]))
    assert_same(hessian, [[0.0, 5, 3], [5, 0, 2], [3, 2, 0]])


def test_what_is_not_used_puts_no_nan_into_a_gradient():
    xs, w = dw.tensor("xs", (n,)), dw.tensor("w", ())
    # The carry is NaN from the third step on, and the roots are NaN where they are not taken.
    _, ys = dw.scan(lambda c, x: (dw.sqrt(c * w + x), c), 4.0, xs)
    inner, _ = dw.scan(lambda c, x: (c + dw.where(x[0] > 0, x[1], 0), None), 0.0, (xs, dw.sqrt(xs)))
    branch = dw.cond(w > 0, lambda root: w * 3, lambda root: root, dw.sqrt(-w))
    gradients = [*dw.grad(ys[:2].sum(), [xs, w]), dw.grad(inner, xs), dw.grad(branch, w)]
    results = run([xs, w], gradients, np.array([12.0, -100, 4]), 1.0)
    expected = [[1 / 8, 0, 0], 0.5, [0.5 / 12**0.5, 0, 0.25], 3.0]
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


def test_a_body_is_stabilised():
    xs = dw.tensor("xs", (n,))
    total, _ = dw.scan(lambda c, x: (dw.log(dw.special.expit(x + c)), None), 0.0, xs)
    value, gradient = dw.function([xs], [total, dw.grad(total, xs)])(np.array([-800.0, -1]))
    assert (value, list(gradient)) == (-801, [1, 1])


@pytest.mark.parametrize("width", [3, 80])
def test_a_wide_network_and_its_gradient(width):
    def network(xp, xs, w, h):
        return list(xp.scan(lambda h, x: (xp.tanh(h @ w + xp.exp(x)), xp.log1p(h * h)), h, xs))

    arrays = [rng.normal(size=shape) / 9 for shape in [(5, width), (width, width), (width,)]]
    np_ = type("NumPy", (), {**vars(np), "scan": loops.scan})
    check(lambda *x: network(dw, *x), lambda *x: network(np_, *x), *arrays)
    check_derivatives(lambda *x: network(dw, *x), *arrays, rtol=1e-4)


def test_work_leaves_the_loop():
    xs, w = dw.tensor("xs", (n,)), dw.tensor("w", ())

    def step(carry, x):
        level, total, unused = carry
        return (level * dw.cosh(w) + dw.sin(x), total + dw.log(level), dw.tan(unused)), dw.exp(x)

    (_, total, _), _ = dw.scan(step, (1.0, 0.0, 1.0), xs)
    lines = str(dw.rewrite(total)).splitlines()
    inside, outside = ("".join(x for x in lines if x.startswith(" ") == i) for i in (True, False))
    assert "multiply" in inside
    for name in ["cosh", "sin", "log"]:
        assert (name in inside, name in outside) == (False, True)
    assert not any(name in inside + outside for name in ["tan", "exp"])
    assert "machine code" in dw.function([xs, w], total).explain()


def test_a_scan_of_normal_draws_is_a_random_walk():
    generator = dw.random.Generator()
    fixed = generator.normal(0, 1)
    _, (walk, line) = dw.scan(
        lambda c, _: ((c[0] + generator.normal(0, 1), c[1] + fixed),) * 2, (0.0, 0.0), length=4000
    )
    walk, line = run([], [walk, line], seed=1)
    steps = np.diff(walk)
    assert abs(steps.mean()) < 0.06
    assert abs(steps.std() - 1) < 0.05
    assert abs(np.corrcoef(steps[1:], steps[:-1])[0, 1]) < 0.06
    assert np.ptp(np.diff(line)) < 1e-9


def test_each_level_and_lane_draws_anew():
    generator, x, xs = dw.random.Generator(), dw.tensor("x", ()), dw.tensor("xs", (3,))

    def outer(carry, _):
        once = generator.normal(x, 1)
        return carry, dw.scan(lambda c, _: (c, (generator.normal(0, 1, 2), once)), None, length=5)[
            1
        ]

    fresh, once = run(
        [xs], dw.vmap(dw.scan(outer, None, length=4)[1], {x: xs}), np.zeros(3), seed=2
    )
    assert len(np.unique(fresh)) == 3 * 4 * 5 * 2
    assert len(np.unique(once)) == 3 * 4

    def retry(carry):
        return carry[0] + 1, generator.normal(x, 1)

    tries, last = dw.while_loop(lambda carry: carry[1] < 2, retry, (0, 0.0))
    tries, last = run([xs], dw.vmap([tries, last], {x: xs}), np.zeros(3), seed=2)
    assert (last >= 2).all()
    assert len(set(tries)) > 1


def test_a_derivative_sees_the_same_draws():
    generator = dw.random.Generator()
    check_derivatives(
        lambda s, xs: dw.scan(lambda c, x: (dw.sin(generator.normal(c + x, s)), c), s, xs),
        0.7,
        rng.normal(size=5),
    )


def test_requirements_and_faults_in_a_body_have_their_line():
    xs, w, at = dw.tensor("xs", (time, n)), dw.tensor("w", (m,)), dw.tensor("at", (time,), "int64")
    (_, sums), line = dw.scan(lambda c, x: (c, x + w), None, xs), line_here()
    (last, _), other = dw.scan(lambda c, i: (c + w[i + c.astype("i8")], None), 0.0, at), line_here()
    for level in LEVELS:
        with pytest.raises(dw.ShapeError, match=f"(?s)^add: .*{line}"):
            dw.function([xs, w], sums, optimize=level)(np.ones((2, 3)), np.ones(4))
        with pytest.raises(IndexError, match=f"(?s)index 9 is out of range.*{other}"):
            dw.function([at, w], last, optimize=level)([0, 1, 7, 0], np.ones(4))


def test_no_steps_check_nothing():
    w, at = dw.tensor("w", (3,)), dw.tensor("at", (), "int64")
    total, _ = dw.scan(lambda c, _: (c + w[at], None), 1.0, length=n)
    assert run([w, at], total, np.ones(3), 9, sizes={"n": 0}) == 1


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda c, x: (c.astype("f4"), x), TypeError, r"carry 0 is float64\[.*float32.* after it"),
        (lambda c, x: (c[:2], x), dw.ShapeError, "carry 0 is .* before a step"),
        (lambda c, x: (c.sum(), x), dw.ShapeError, r"but float64\[\] after it"),
        (lambda c, x: (dw.zeros(dw.Dim("other", 3)), x), dw.ShapeError, "state.*other"),
        (lambda c, x: ((c, c), x), TypeError, r"is \* before a step, but \(\*, \*\) after"),
        (lambda c, x: c, TypeError, "must give a pair"),
        (lambda c, x: 1 / 0, ZeroDivisionError, "division by zero"),
    ],
)
def test_a_bad_step(step, error, message):
    with pytest.raises(error, match=message):
        dw.scan(step, dw.zeros(state), dw.zeros(4))


def test_bad_arguments():
    def step(carry, x):
        return carry, x

    with pytest.raises(ValueError, match="either xs or length"):
        dw.scan(step, 0)
    with pytest.raises(dw.ShapeError, match="needs an axis"):
        dw.scan(step, 0, 1.0)
    with pytest.raises(dw.ShapeError, match="as long as"):
        dw.scan(step, 0, dw.zeros(3), length=4)
    with pytest.raises(dw.ShapeError, match="must be a scalar"):
        dw.while_loop(lambda x: x > 0, lambda x: x, dw.zeros(2))
    with pytest.raises(TypeError, match=r"the branches give \* and \[\*\]"):
        dw.cond(True, lambda: 1, lambda: [1])
    with pytest.raises(TypeError, match=r"if true.*if false"):
        dw.cond(True, lambda: dw.zeros(2), lambda: dw.zeros(2, "int8"))

    def nest(depth):
        return dw.cond(True, lambda: nest(depth - 1), lambda: 0) if depth else 1

    assert nest(16).eval() == 1
    with pytest.raises(ValueError, match="may nest 16 deep"):
        nest(17)


def test_the_branch_not_taken_checks_and_requires_nothing():
    x, y, at = dw.tensor("x", (n,)), dw.tensor("y", (m,)), dw.tensor("at", (), "int64")
    picked = dw.cond(at < x.shape[0], lambda: x[at] + (x * y).sum(), lambda: -1)
    data = np.array([1.0, 2, 3])
    assert run([x, y, at], picked, data, data, 1) == 16
    assert run([x, y, at], picked, data, np.ones(5), 3) == -1
    assert_same(run([x, y, at], dw.grad(picked, x), data, np.ones(5), 3), np.zeros(3))
    with pytest.raises(dw.ShapeError, match=r"^multiply: "):
        picked.eval({x: data, y: np.ones(5), at: 0})
    ats = dw.tensor("ats", (time,), "int64")
    assert_same(run([x, y, ats], dw.vmap(picked, {at: ats}), data, data, [7, 2, 3]), [-1.0, 17, -1])


@pytest.mark.parametrize("level", LEVELS)
def test_a_signal_stops_an_endless_loop(level):
    x = dw.tensor("x", ())
    f = dw.function([x], dw.while_loop(lambda c: c > 0, lambda c: c * 0.5 + 1, x), optimize=level)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            f(1.0)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert f(-1.0) == -1


def bessel(order, x, **options):
    def slope(operands, _, cotangent):
        below, above = (bessel(order + shift, operands[0], **options) for shift in (-1, 1))
        return cotangent * (below - above) / 2

    return dw.callback(lambda x: scipy.special.jv(order, x), x.type, x, derivative=slope, **options)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_callback_with_a_derivative(vectorized):
    def build(x):
        inner = dw.scan(lambda c, row: (bessel(1, c + row, vectorized=vectorized), c), x[0], x)
        return [bessel(2, x.T, vectorized=vectorized), *inner]

    def reference(x):
        inner = loops.scan(lambda c, row: (scipy.special.jv(1, c + row), c), x[0], x)
        return [scipy.special.jv(2, x.T), *inner]

    data = rng.normal(size=(3, 2))
    check(build, reference, data)
    check_derivatives(build, data)
    check_vmap(build, data)


def test_a_callback_is_checked():
    x = dw.tensor("x", (state,))
    ordered, count = dw.callback(lambda x: (np.sort(x), len(x)), [x.type, ((), "int32")], x)
    assert ordered.dims == ("state",)
    results = run([x], [ordered, count], [3.0, 1, 2])
    assert_same(results[0], [1.0, 2, 3])
    assert_same(results[1], np.int32(3))
    with pytest.raises(TypeError, match=r"callback, from .* has no derivative"):
        dw.grad(ordered.sum(), x)
    with pytest.raises(dw.ShapeError, match=r"result 0 of diff is float64\[2\], but is declared"):
        dw.callback(np.diff, x.type, x).eval({x: np.ones(3)})
    with pytest.raises(TypeError, match=r"result 0 of argsort is int64\[3\]"):
        dw.callback(np.argsort, x.type, x).eval({x: np.ones(3)})
    with pytest.raises(TypeError, match="gave 1 results, not 2"):
        dw.callback(np.sort, [x.type, x.type], x)[0].eval({x: np.ones(3)})


def test_an_exception_passes_through_a_callback():
    x, error = dw.tensor("x", ()), LookupError("mine")

    def fail(_):
        raise error

    guarded = dw.cond(x > 0, lambda: dw.callback(fail, x.type, x), lambda: x)
    f = dw.function([x], dw.scan(lambda c, _: (c + guarded, None), 0.0, length=2)[0])
    assert f(-1.0) == -2
    with pytest.raises(LookupError) as caught:
        f(1.0)
    assert caught.value is error


@pytest.mark.parametrize("seed", range(6))
def test_derivatives_and_maps_of_random_bodies(seed):
    rng = np.random.default_rng(seed)
    for _ in range(6):
        first, second = random_arrays(rng, lengths=(1, 2, 3))
        program = random_program(rng, [first, second], steps=rng.integers(1, 7))

        def build(start, xs, program=program):
            def step(carry, x):
                total = sum(dw.sin(y).sum() for y in program(dw, carry, x))
                moved = dw.cond(x.sum() > 0, lambda: carry + total / 9, lambda: carry * 0.5)
                return moved, total

            return dw.scan(step, start, xs)

        arrays = [first, np.stack([second, -second, second / 2])]
        check_derivatives(build, *arrays, rtol=1e-4)
        check_vmap(build, *arrays)


@pytest.mark.parametrize("optimize", ["full", "none"])
def test_a_custom_derivative_leaves_no_callback(optimize):
    x, xs = dw.tensor("x", 2), dw.tensor("xs", (3, 2))
    rounded = dw.custom_derivative(dw.rint(x), x, derivative=lambda _, y, seed: seed * y)
    outputs = [rounded, dw.grad(rounded.sum(), x), dw.hessian(rounded.sum(), x)]
    f = dw.function([xs], dw.vmap(outputs, {x: xs}), optimize=optimize)
    values, slopes, curvatures = f(np.full((3, 2), [0.8, 2.2]))
    assert values.tolist() == slopes.tolist() == [[1, 2]] * 3
    assert curvatures.tolist() == [[[1, 0], [0, 2]]] * 3
    assert "callback" not in f.explain()
