"""A mistake is an exception that names its cause and its line."""

import inspect

import dimwise as dw
import numpy as np
import pytest

n, m = dw.size("n"), dw.size("m")
x, y = dw.tensor("x", (n,)), dw.tensor("y", (m,))
country, state = dw.Dim("country", 50), dw.Dim("state", 50)


def next_line():
    return f"test_errors.py:{inspect.currentframe().f_back.f_lineno + 1}"


def test_a_mismatch_names_the_op_the_dims_the_lengths_the_line_and_a_mend():
    a, b = dw.tensor("a", (country,)), dw.tensor("b", (state,))
    with pytest.raises(dw.ShapeError) as caught:  # noqa: PT012
        line = next_line()
        dw.logaddexp(a, b)
    for part in ["logaddexp", "country (length 50)", "state (length 50)", "by_name", line]:
        assert part in str(caught.value)


@pytest.mark.parametrize("optimize", ["full", "same-draws", "none"])
@pytest.mark.parametrize(
    "use", [lambda z: z, lambda z: z[:1], lambda z: z[:0], lambda z: dw.where(False, z, x)]
)
def test_a_mismatch_at_the_call_names_the_inputs_and_the_line(use, optimize):
    line = next_line()
    total = x + y
    with pytest.raises(dw.ShapeError) as caught:
        use(total).eval({x: np.ones(3), y: np.ones(4)}, optimize=optimize)
    for part in ["add", "n = 3 (axis 0 of x)", "m = 4 (axis 0 of y)", line]:
        assert part in str(caught.value)


def test_an_unknown_length_does_not_stretch():
    with pytest.raises(dw.ShapeError):
        (x + y).eval({x: np.ones(3), y: np.ones(1)})


f = dw.function([x, dw.tensor("pair", (n, 2))], x)
pair = np.ones((1, 2))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: f([1]), TypeError, '"pair" is missing'),
        (lambda: f([1], pair, 3), TypeError, "too many"),
        (lambda: f([1], pair, x=[1]), TypeError, "twice"),
        (lambda: f([1], pair, z=[1]), TypeError, 'no input "z"'),
        (lambda: f([[1]], pair), dw.ShapeError, r"x is declared as float64\[n\], but has shape"),
        (lambda: f([1, 2], pair), dw.ShapeError, r"axis 0 of pair .* n = 2 \(axis 0 of x\)"),
        (lambda: f([1], np.ones((1, 3))), dw.ShapeError, "axis 1 of pair has length 3"),
        (lambda: f([1], pair, sizes={"n": 2}), dw.ShapeError, "given in sizes"),
        (lambda: f([[1], [1, 2]], pair), dw.ShapeError, "x is declared"),
        (lambda: f(["a"], pair), TypeError, "x is declared"),
        (lambda: f([1j], pair), TypeError, "complex"),
        (lambda: f(None, pair), TypeError, "NoneType"),
        (lambda: f(x, pair), TypeError, "symbolic"),
        (lambda: f(np.ma.masked_less([1.0], 2), pair), TypeError, "mask"),
        (lambda: f([1], pair, seed=-1), ValueError, "seed"),
        (lambda: f([1], pair, seed=1.5), TypeError, "seed"),
        (lambda: (i := dw.tensor("i", (), "int8")).eval({i: 1.5}), TypeError, "float64"),
        (lambda: (i := dw.tensor("i", (), "int8")).eval({i: 300}), OverflowError, "fit"),
        (lambda: dw.zeros(n).eval(), dw.ShapeError, "do not determine n"),
        (lambda: dw.zeros(n - 3).eval(sizes={"n": 1}), dw.ShapeError, "negative"),
        (lambda: dw.zeros(n).eval(sizes={"n": 10**15}), MemoryError, "allocate"),
        (lambda: dw.zeros((n, n)).eval(sizes={"n": 10**15}), MemoryError, "too large"),
        (lambda: dw.zeros(n * n).eval(sizes={"n": 10**15}), OverflowError, "overflow"),
        (lambda: dw.zeros(-1), dw.ShapeError, "negative"),
        (lambda: dw.zeros([1] * 65), dw.ShapeError, "64 axes"),
        (lambda: dw.zeros(2.5), TypeError, "integer"),
        (lambda: dw.function([x], y), ValueError, "not among the inputs"),
        (lambda: dw.function([x + 1], x), TypeError, "cannot be an input"),
        (lambda: dw.function(x, x), TypeError, "a list of tensors"),
        (lambda: x.eval({"x": [1]}), TypeError, "not their names"),
        (lambda: dw.tensor("z", (None, 3)), TypeError, "dw.size"),
        (lambda: dw.function([x, dw.tensor("x")], x), ValueError, "two inputs"),
        (lambda: dw.function([x], x, optimize="fast"), ValueError, "optimize"),
        (lambda: dw.tensor("seed"), ValueError, "seed"),
        (lambda: dw.tensor("z", (), "complex128"), TypeError, "not supported"),
        (lambda: bool(x > 0), TypeError, "dw.where"),
        (lambda: list(x), TypeError, "length"),
        (lambda: np.asarray(x), TypeError, "symbolic"),
        (lambda: range(n), TypeError, "not known"),
        (lambda: x.sum(1), dw.ShapeError, "out of range"),
        (lambda: x.sum("time"), dw.ShapeError, "no axis named time"),
        (lambda: x[::0], ValueError, "step"),
        (lambda: dw.zeros((2, 3)).reshape(4, -1), dw.ShapeError, "cannot reshape"),
        (lambda: dw.zeros((2, 3)) @ dw.zeros((2, 3)), dw.ShapeError, "cannot multiply"),
        (lambda: dw.linalg.cholesky(dw.zeros((2, 3))), dw.ShapeError, "square"),
        (lambda: dw.concatenate([x, dw.zeros((2, 3))]), dw.ShapeError, "ranks"),
        (lambda: dw.concatenate([]), ValueError, "at least one"),
        (lambda: x & x, TypeError, "float64"),
        (lambda: dw.set_threads(0), ValueError, "threads"),
    ],
)
def test_mistakes(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_conflicting_declarations_are_refused():
    a, b = dw.tensor("a", (dw.Dim("k", 3),)), dw.tensor("b", (dw.Dim("k", 4),))
    with pytest.raises(dw.ShapeError, match="lengths 3 and 4"):
        dw.function([a, b], [a, b])
    c = dw.tensor("c", (dw.size("k"),))
    with pytest.raises(dw.ShapeError, match="dim k has lengths"):
        dw.function([a, c], [a, c])(np.ones(3), np.ones(4))


def test_control_characters_in_names_stay_text():
    odd = dw.tensor("a\x1b[2J", (dw.Dim("é\n"),))
    assert str(odd).splitlines()[0] == r"a\u{1b}[2J: float64[é\n] = input"


def test_a_tensor_like_another_keeps_its_requirements():
    with pytest.raises(dw.ShapeError):
        dw.ones_like(x.reshape(2, -1)).eval({x: np.ones(5)})


@pytest.mark.parametrize(
    "pairing",
    [
        lambda a, b: a.by_name @ b,
        lambda a, b: dw.vecdot(a.by_name, b),
        lambda a, b: dw.inner(a.by_name, b),
        lambda a, b: dw.einsum(a.by_name, b, "i, i ->"),
        lambda a, b: a.isel(species=b > 0),
        lambda a, b: dw.replace(b * 2, {b: a}),
    ],
)
def test_other_labels_never_pair_by_name(pairing):
    w = dw.tensor("w", (dw.Dim("species", labels=["A", "B", "C"]),))
    with pytest.raises(dw.ShapeError, match="label"):
        pairing(w[::-1], w)


def test_other_positions_never_pair_by_name():
    series = dw.tensor("series", (dw.Dim("time"),))
    for a, b in [
        (series[1:], series[:-1]),
        (series[::-1], series),
        (series[[0, 1]], series[[1, 0]]),
    ]:
        with pytest.raises(dw.ShapeError, match="different positions"):
            a.by_name - b
    assert (series[1:].by_name - (2 * series)[1:]).dims == ("time",)
