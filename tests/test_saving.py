"""What is saved or pickled comes back as it was."""

import copy
import pickle
import re
import subprocess
import sys

import dimwise as dw
import numpy as np
import pytest
import xarray as xr
from graphs import random_arrays, random_program
from support import as_list, declare
from test_ops import EXAMPLES


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def text_of(tensor):
    """The printed graph, without the numbers that tell fresh symbols apart."""
    return re.sub(r"_\d+\b", "_", str(tensor))


def assert_comes_back(inputs, outputs, arrays):
    f = dw.function(inputs, outputs)
    g = pickled(f)
    assert [x.type for x in g.inputs] == [x.type for x in inputs]
    for ours, theirs in zip(g(*arrays, seed=3), f(*arrays, seed=3), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def with_derivatives(inputs, outputs):
    variables = [x for x in inputs if x.dtype.kind == "f"]
    cost = sum(dw.sin(output).sum() for output in outputs if output.dtype.kind == "f")
    return [*outputs, *dw.grad(cost, variables)]


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "callback"])
def test_every_op(name):
    build, *arrays = EXAMPLES[name]
    for symbolic in [False, True]:
        inputs, _ = declare(arrays, symbolic)
        outputs = with_derivatives(inputs, as_list(build(dw, *inputs)))
        assert_comes_back(inputs, outputs, arrays)
        assert list(map(text_of, pickled(outputs))) == list(map(text_of, outputs))


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_with_their_derivatives_and_rewrites(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        arrays = random_arrays(rng)
        inputs, _ = declare(arrays, symbolic=rng.random() < 0.7)
        run = random_program(rng, arrays, steps=rng.integers(1, 10))
        outputs = with_derivatives(inputs, run(dw, *inputs))
        assert_comes_back(inputs, outputs, arrays)
        assert_comes_back(inputs, dw.rewrite(outputs), arrays)


X = dw.tensor("x", (dw.size("n"),))


@pytest.mark.parametrize(
    "outputs", [X, [X], (X, -X), [], {}, {"a": X, "ü\n": -X, 3: X, 0.5: X, True: X}], ids=repr
)
def test_files_keep_names_and_structure(outputs, tmp_path):
    f, path = dw.function([dw.tensor("unused", ()), X], outputs), tmp_path / "fü nf.dw"
    f.save(path)
    for g in [dw.load(path), dw.load(str(path)), pickled(f)]:
        assert repr(g(x=[1.0, 2.0], unused=0.0)) == repr(f(0.0, [1.0, 2.0]))


def test_only_pickles_take_any_key(tmp_path):
    dw.function([X], {np.int32(7): X}).save(tmp_path / "f")
    assert list(dw.load(tmp_path / "f")([1.0])) == [7]
    f = dw.function([X], {("a", None): X})
    assert list(pickled(f)([1.0])) == [("a", None)]
    with pytest.raises(TypeError, match=r"string or a number, not \('a', None\)"):
        f.save(tmp_path / "f")


@pytest.mark.parametrize("optimize", ["none", "same-draws", "full"])
def test_requirements_and_rewrites_stay(optimize):
    y, rng = dw.tensor("y", (dw.size("m"),)), dw.random.Generator()
    z = rng.multivariate_normal(np.zeros(9), np.eye(9))[:2].sum()
    f = dw.function([X, y], dw.grad(dw.log(1 + X * y)[2] * z, X), optimize=optimize)
    g = pickled(f)
    assert g.explain() == f.explain()
    for arguments, kind in [(([1.0] * 3, [1.0] * 4), dw.ShapeError), (([1.0], [1.0]), IndexError)]:
        with pytest.raises(kind, match=r"test_saving.py:\d+") as expected:
            f(*arguments)
        with pytest.raises(kind, match=re.escape(str(expected.value))):
            g(*arguments)


def test_draws_are_the_same_in_another_process(tmp_path):
    rng, other = dw.random.Generator(), dw.random.Generator("other")
    rng.normal()
    _, walk = dw.scan(lambda total, x: (total + rng.normal(x), total), 0.0, X)
    f = dw.function([X], dw.concatenate([walk, rng.gamma(2.0, size=2), other.normal(X)]))
    f.save(tmp_path / "f")
    script = "import dimwise, sys; print(dimwise.load(sys.argv[1])([1.0, 2.0], seed=7).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "f"], text=True)
    assert printed.strip() == str(f([1.0, 2.0], seed=7).tolist())


def test_labels_reach_the_results():
    kind = dw.Dim("kind", labels=["a", "b", "c"])
    x = dw.tensor("x", (kind,))
    f = pickled(dw.function([x], x.sel(kind=["c", "a"]).rename(kind="sort")))
    result = f(xr.DataArray([1.0, 2.0, 3.0], dims="kind"))
    xr.testing.assert_identical(result, xr.DataArray([3.0, 1.0], {"sort": ["c", "a"]}))
    with pytest.raises(dw.ShapeError, match="coordinates of dim 'kind' differ"):
        f(xr.DataArray([1.0, 2.0, 3.0], {"kind": ["a", "c", "b"]}))


LABELS = [True, -(2**63), 0.1, -0.0, np.nan, -np.inf, "é\0", np.datetime64("1066-10-14")]
N, K = dw.size("n"), dw.Dim("k", labels=[*LABELS, np.timedelta64(3, "ns")])


@pytest.mark.parametrize(
    "value",
    [
        N,
        (3 * N * N - 1) // dw.size("m") + N % 4,
        X[3:-2].shape[0],
        dw.Dim("a"),
        dw.Dim("a", 2 * N),
        K,
        dw.tensor("i", (K, N, 2), "int8", indexes=K)[::-2].type,
        dw.tensor("y", (K,))[[4, 0]].rename(k="j").type,
    ],
    ids=str,
)
def test_sizes_dims_and_types(value):
    for other in [pickled(value), copy.copy(value), copy.deepcopy(value)]:
        assert (other, hash(other), repr(other)) == (value, hash(value), repr(value))


def test_labels_keep_their_types():
    assert repr(pickled(K).labels) == repr(K.labels)


def test_errors():
    with pytest.raises(dw.ShapeError) as caught:
        dw.zeros(2) + dw.zeros(3)
    for error in [pickled(caught.value), copy.deepcopy(caught.value)]:
        assert (type(error), str(error)) == (dw.ShapeError, str(caught.value))


def test_one_pickle_keeps_its_tensors_related():
    rng = dw.random.Generator()
    kept = (X * rng.normal())[X > 0]
    y, hidden, x, count, again = pickled([(kept**2).sum(), kept, X.by_name, kept.shape[0], rng])
    assert (hidden.shape[0], repr(x)) == (count, repr(X.by_name))
    assert count != kept.shape[0]
    f = dw.function([x], [hidden, dw.grad(y, hidden), again.normal()])
    values, slopes, draw = f([1.0, -1.0, 2.0], seed=1)
    np.testing.assert_allclose(slopes, 2 * values, strict=True)
    assert draw == rng.normal().eval(seed=1)


def test_separate_pickles_are_unrelated():
    data = pickle.dumps([X, X[X > 0]])
    (x, a), (other, b) = pickle.loads(data), pickle.loads(data)
    with pytest.raises(ValueError, match="not among the inputs"):
        dw.function([x], b)
    b = dw.replace(b, {other: -x})
    assert [r.tolist() for r in dw.function([x], [a, b])([1.0, 2.0, -3.0])] == [[1, 2], [3]]


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_a_generator_goes_on_where_it_was(duplicate):
    rng = dw.random.Generator("mine")
    rng.normal()
    other = duplicate(rng)
    ours, theirs = rng.normal(), other.normal()
    assert ours.eval(seed=1) == theirs.eval(seed=1)
    with pytest.raises(ValueError, match="two generators"):
        (ours + theirs).eval()


def test_what_cannot_change_is_its_own_copy():
    f = dw.function([X], X + 1)
    assert copy.deepcopy([f, X])[0] is f
    assert copy.deepcopy([f, X])[1] is X


def test_callbacks_are_refused_by_name(tmp_path):
    def mystery(x):
        return x

    _, ys = dw.scan(lambda carry, x: (carry, dw.callback(mystery, x.type, x)), 0.0, X)
    f = dw.function([X], ys)
    for attempt in [lambda: f.save(tmp_path / "f"), lambda: pickled(f), lambda: pickled(ys)]:
        with pytest.raises(ValueError, match=r"(?s)callback .*mystery.* cannot be saved.*saving"):
            attempt()
    assert not list(tmp_path.iterdir())


def test_depth_is_no_limit():
    y = X
    for step in range(50_000):
        y = y[y > 0] if step % 5000 == 0 else -y
    x, y = pickled([X, y])
    assert y.eval({x: [-1.0]}, optimize="none").shape == (0,)


def test_a_constant_is_stored_once(tmp_path):
    values = np.arange(100_000.0)
    plain = dw.asarray(values)
    dw.function([], [plain, dw.specify_shape(plain, (dw.Dim("a", 100_000),))]).save(tmp_path / "f")
    assert (tmp_path / "f").stat().st_size < 1.01 * values.nbytes
    np.testing.assert_array_equal(dw.load(tmp_path / "f")(), [values, values])


def test_files_that_cannot_be_reached(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot read .*absent"):
        dw.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        dw.load(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"cannot write .*absent"):
        dw.function([X], X).save(tmp_path / "absent" / "f")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    dw.function([X], -X).save(tmp_path / "f")
    script = """if True:
        import dimwise as dw, numpy as np, resource, sys
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        dw.function([], dw.asarray(np.arange(1e6))).save(sys.argv[1])
    """
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "f"], capture_output=True)
    assert b"OSError: cannot write" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["f"]
    assert dw.load(tmp_path / "f")([1.0]) == -1
