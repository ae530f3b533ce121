"""`Scan` in all its forms, against PyTensor."""

import dimwise as dw
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from dimwise.pytensor import Translator
from pytensor.compile.mode import Mode
from pytensor.scan import until
from python_linker import PYTHON, assert_same, check

RNG = np.random.default_rng(1)
SERIES, ROWS = RNG.normal(size=6), RNG.normal(size=(6, 2))
START, MATRIX = RNG.normal(size=2), RNG.normal(size=(2, 2)) / 2


def scan(*arguments, **options):
    return pytensor.scan(*arguments, **options, return_updates=False)


def recurrence(xs, start, matrix, **options):
    return scan(lambda x, h, m: pt.tanh(m @ h + x), xs, start, matrix, **options)


def taps(xs, start, matrix):
    def step(older, newer, third, first, second):
        return older * third + newer * first, pt.sin(second) + third, first.sum()

    history = {"initial": xs[:3], "taps": [-3, -1]}
    return scan(step, {"input": xs, "taps": [-1, 1]}, [history, start @ matrix, None])


def nested(xs, start, matrix):
    return scan(lambda x, h: recurrence(xs * x, h, matrix)[-1], xs, start)


def second_derivative(xs, start, matrix):
    return pytensor.grad(recurrence(xs, start, matrix).sum(), matrix)


def stopping(xs, start, matrix):
    def step(x, total):
        total = total + abs(matrix @ x)
        return [total, total.sum()], until(total.sum() > start.sum() + 2)

    totals, sums = scan(step, xs, [start, None])
    return [totals, sums, totals[-1], totals[-1, 0]]


LOOPS = {
    "recurrence": recurrence,
    "last step": lambda *inputs: recurrence(*inputs)[-1],
    "backwards": lambda *inputs: recurrence(*inputs, go_backwards=True),
    "fewer steps": lambda *inputs: recurrence(*inputs, n_steps=3),
    "map": lambda xs, start, matrix: scan(lambda x, y: [x * start, y @ matrix], [xs, xs[2:]]),
    "no sequence": lambda xs, start, m: scan(lambda h: m @ h, None, start, n_steps=xs.shape[0]),
    "taps": taps,
    "nested": nested,
    "second derivative": second_derivative,
    "second derivative with taps": lambda *inputs: pytensor.grad(taps(*inputs)[0].sum(), inputs[0]),
    "until": stopping,
    "branch": lambda xs, start, matrix: scan(
        lambda x, h: pytensor.ifelse(x[0] > 0, h * x, matrix @ h), xs, start
    ),
    "jacobian": lambda xs, start, m: pytensor.gradient.jacobian(
        recurrence(xs, start, m)[-1], start
    ),
    "vectorized": lambda xs, start, matrix: pytensor.graph.vectorize_graph(
        recurrence(xs, start, matrix), {start: matrix * start}
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_values_and_gradients(name):
    check(LOOPS[name], ROWS, START, MATRIX)


@pytest.mark.parametrize("name", LOOPS)
def test_graphs_that_pytensor_has_rewritten(name):
    inputs = [pt.dmatrix(), pt.dvector(), pt.dmatrix()]
    outputs = LOOPS[name](*inputs)
    cost = sum(pt.sin(x).sum() for x in (outputs if isinstance(outputs, list) else [outputs]))
    outputs = [cost, pytensor.grad(cost, inputs[1])]
    ours, theirs = (
        pytensor.function(inputs, outputs, mode=mode)(ROWS, START, MATRIX)
        for mode in (Mode(dw.pytensor.DimwiseLinker(), "fast_run"), PYTHON)
    )
    assert_same(ours, theirs)


def test_a_truncated_gradient_stays_truncated():
    def build(*inputs):
        return pytensor.grad(recurrence(*inputs, truncate_gradient=2).sum(), list(inputs))

    check(build, ROWS, START, MATRIX, gradient=False)


def test_the_number_of_steps_may_be_an_input():
    def build(steps, x):
        return scan(lambda h: h * x, None, pt.ones_like(x), n_steps=steps)

    for steps in (0, 1, 4):
        check(build, steps, START, gradient=steps > 0)
    steps = pt.lscalar()
    with pytest.raises(IndexError):
        pytensor.function([steps], build(steps, START)[-1], mode="DIMWISE")(0)


def test_the_end_of_a_long_loop_needs_no_history():
    x, ours = pt.dscalar(), dw.tensor("x")
    roots = scan(lambda h: (h / 2, until(h < 1)), None, x, n_steps=10**12)
    last = Translator({x: ours})(roots[-1])
    assert dw.vmap(last, {ours: [3.0, 40.0]}).eval().tolist() == [0.375, 0.3125]


def test_shared_variables_are_updated_by_a_loop():
    count = pytensor.shared(np.array(1))
    _, updates = pytensor.scan(lambda: {count: count * 2}, n_steps=3)
    function = pytensor.function([], [], updates=updates, mode="DIMWISE")
    function(), function()
    assert count.get_value() == 64


@pytest.mark.parametrize("ends_early", [False, True])
def test_a_generator_is_carried(ends_early):
    def step(position, rng):
        rng, move = rng.normal(size=2000)
        results = [position + move, rng]
        return (results, until(position.std() > 1.6)) if ends_early else results

    rng = pt.random.shared_rng(seed=1)
    walk, after = scan(step, None, [pt.zeros(2000), rng], n_steps=9)
    outputs = [walk, walk[-1], after.normal(size=2000)[1]]
    for walk, last, later in (
        pytensor.function([], outputs, mode="DIMWISE")(),
        dw.function([], list(map(Translator(), outputs)))(seed=1),
    ):
        assert len(walk) == (4 if ends_early else 9)
        np.testing.assert_array_equal(last, walk[-1])
        moves = np.vstack([np.diff(walk, axis=0, prepend=0), later])
        np.testing.assert_allclose(np.cov(moves), np.eye(len(moves)), atol=0.12)
