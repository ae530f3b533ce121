"""Chunks have the bits of one call, and read and compute only their part."""

import warnings

import dask
import dask.array as da
import dimwise as dw
import numpy as np
import pytest
import xarray as xr
from dimwise.dask import RepeatedWorkWarning
from hypothesis import given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("error")

draw, home, county = dw.Dim("draw"), dw.Dim("home"), dw.Dim("county")
a = dw.tensor("a", (draw, county))
beta = dw.tensor("beta", (draw, 40))
x = dw.tensor("x", (home, 40))
where = dw.tensor("where", (home,), "int64", indexes=county)
z = dw.tensor("z", (draw, home))
INPUTS = [a, beta, x, where, z]

_rng = np.random.default_rng(0)
VALUES = {
    "a": _rng.normal(size=(45, 6)),
    "beta": _rng.normal(size=(45, 40)),
    "x": _rng.normal(size=(70, 40)),
    "where": _rng.integers(6, size=70),
    "z": _rng.normal(size=(45, 70)),
}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def mapped(build, source):
    one = dw.tensor("one", source.shape[1:])
    one = dw.specify_shape(one, [dim and dw.Dim(dim) for dim in source.dims[1:]])
    return dw.vmap(build(one), {one: source})


def walk(rng, steps):
    def step(level, push):
        level = dw.tanh(level.sum() + level) + push * rng.normal(size=3)
        return level, level[0]

    return dw.specify_shape(dw.scan(step, dw.zeros(3), steps)[1], (home,))


def smoothed(y, times):
    for _ in range(times):
        y = (y[:, 1:] + y[:, :-1]) / 2
    return y


def growing(rng):
    """Each step draws more than the last."""

    def step(level, count):
        return level + rng.normal(level[..., None], size=(draw, home, count)).sum(-1), None

    return dw.scan(step, z, dw.arange(3))[0]


def walks(rng):
    def step(level, _):
        level = rng.normal(0.9 * level, 1)
        return level, level

    return dw.scan(step, z, length=3)[1]


# Each with the dims along which chunks must share the work.
PROGRAMS = {
    "regression": (lambda rng: rng.normal(dw.exp(a)[:, where] + beta @ x.T, 0.5), "draw home"),
    "rejection": (lambda rng: rng.poisson(rng.gamma(dw.exp(z), 9)), "draw home"),
    "vectors": (lambda rng: rng.dirichlet(dw.exp(z)[..., None] + np.ones(3)), "draw home"),
    "groups": (lambda rng: rng.normal(rng.normal(a)[:, where]), "draw home"),
    "mapped": (lambda rng: mapped(lambda b: rng.poisson(abs(x @ b)), beta), "draw home"),
    "centred": (lambda rng: z - z.mean(home, keepdims=True), "draw"),
    "means": (lambda rng: [y := rng.normal(z), y.mean(draw), y.std(home), a.sum()], "draw home"),
    "differences": (lambda rng: dw.diff(rng.normal(z), 3), "draw home"),
    "smoothed": (lambda rng: smoothed(rng.normal(z), 25), "draw home"),
    "reversed": (lambda rng: (z[::-1] * z)[:, ::-2], "draw home"),
    "padded": (lambda rng: dw.pad(rng.normal(z), [(0, 0), (2, 3)]), "draw home"),
    "joined": (lambda rng: dw.concatenate([z, rng.normal(z[3:])]), "draw home"),
    "rolled": (lambda rng: dw.roll(rng.normal(z), 4, home), "draw home"),
    "updated": (lambda rng: rng.normal(z).at[2:, 5:-1].add(rng.normal(z[2:, 6:])), "draw home"),
    "set": (lambda rng: rng.normal(z).at[:, [3, 60, 3]].set(rng.normal(beta[:, :3])), "draw home"),
    "totals": (lambda rng: a.at[:, where].add(rng.normal(z)), "draw"),
    "running": (lambda rng: rng.normal(z).cumsum(home), "draw"),
    "sorted": (lambda rng: dw.sort(rng.normal(z), draw), "home"),
    "mapped loop": (lambda rng: mapped(lambda steps: walk(rng, steps), z), "draw"),
    "loop": (walks, "draw home"),
    "growing": (growing, "draw home"),
    "steps": (lambda rng: dw.scan(lambda _, row: ((), rng.normal(row)), (), z)[1], "draw home"),
    "gradient": (lambda rng: dw.grad((dw.tanh(a[:, where] + z)[:, 1:] ** 2).sum(), a), "draw"),
    "masked": (lambda rng: rng.normal(z)[:, where > 2].sum(1), "draw"),
}  # fmt: skip


def compiled(program, optimize="same-draws"):
    outputs = PROGRAMS[program][0](dw.random.Generator())
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return dw.function(INPUTS, outputs, optimize=optimize)


def assert_same_bits(lazy, expected):
    for array, result, whole in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert (array.shape, array.dtype) == (whole.shape, whole.dtype)
        np.testing.assert_array_equal(result, whole, strict=True)


@pytest.mark.parametrize("program", PROGRAMS)
@settings(max_examples=4)
@given(data=st.data())
def test_any_chunks_have_the_bits_of_one_call(program, data):
    f = compiled(program)
    dims = sorted({dim for output in f.outputs for dim in output.dims} & {"draw", "home"})
    lengths = st.sampled_from([1, 7, 16, 33, 44, 69, -1])
    chunks = {
        dim: data.draw(lengths.filter(lambda n: n != 1) if at else lengths)
        for at, dim in enumerate(dims)
    }
    inputs = {
        name: da.from_array(value, chunks=30) if data.draw(st.booleans()) else value
        for name, value in VALUES.items()
    }
    with warnings.catch_warnings(action="ignore", category=RepeatedWorkWarning):
        lazy = dw.dask.apply(f, inputs, chunks=chunks, seed=5)
    assert_same_bits(lazy, f(**VALUES, seed=5))


@pytest.mark.parametrize("program", PROGRAMS)
def test_work_is_shared_or_else_a_warning_says_so(program):
    f, shared = compiled(program, "full"), PROGRAMS[program][1].split()
    expected = compiled(program)(**VALUES, seed=1)
    for dim in {dim for output in f.outputs for dim in output.dims} & {"draw", "home"}:
        with warnings.catch_warnings(record=True, action="always") as caught:
            lazy = dw.dask.apply(f, VALUES, chunks={dim: 20}, seed=1)
        assert [w.category for w in caught] == ([] if dim in shared else [RepeatedWorkWarning])
        assert_same_bits(lazy, expected)


def test_the_warning_names_the_dim_and_the_line():
    message = r"7 chunks along dim home repeat most .* needs all of cumsum at .*test_dask.py"
    with pytest.warns(RepeatedWorkWarning, match=message):
        dw.dask.apply(dw.function([z], z.cumsum(home)), {z: VALUES["z"]}, chunks={home: 10})


@pytest.mark.parametrize(
    ("build", "blocks"),
    [
        (dw.exp, {(1, 2)}),
        (lambda z: dw.diff(z, axis=draw), {(1, 2), (2, 2)}),
        (lambda z: z[::-1], {(2, 2)}),
        (lambda z: z - z.mean(home, keepdims=True), {(1, 0), (1, 1), (1, 2), (1, 3)}),
        (lambda z: dw.pad(z, [(10, 0), (0, 0)]), {(0, 2)}),
        (lambda z: z.at[:, 5:].add(1), {(1, 2)}),
        (lambda z: sum(z[k : k - 10] for k in range(10)), {(1, 2), (2, 2)}),
        (lambda z: dw.scan(lambda c, _: (c * c, None), z, length=3)[0], {(1, 2)}),
    ],
)
def test_a_chunk_reads_only_the_blocks_that_it_needs(build, blocks):
    read = set()

    def load(block, block_id):
        read.add(block_id)
        return block

    values = VALUES["z"][:40, :40]
    source = da.from_array(values, chunks=10).map_blocks(load, meta=values[:0, :0])
    f = dw.function([z], build(z), optimize="same-draws")
    with warnings.catch_warnings(action="ignore", category=RepeatedWorkWarning):
        lazy = dw.dask.apply(f, {"z": source}, chunks={"draw": 10, "home": 10})
    np.testing.assert_array_equal(lazy.blocks[1, 2].compute(), f(values)[10:20, 20:30])
    assert read == blocks


def test_a_chunk_of_a_huge_draw_has_its_own_numbers():
    y = dw.random.Generator().normal(size=(draw, home))
    sizes, chunks = {"draw": 10**6, home: 10**6}, {draw: [10**6 - 2, 2], home: [7, 3, 10**6 - 10]}
    lazy = dw.dask.apply(dw.function([], y), chunks=chunks, sizes=sizes, seed=3)
    np.testing.assert_array_equal(
        lazy.blocks[1, 1].compute(), y[-2:, 7:10].eval(sizes=sizes, seed=3)
    )


def test_without_a_seed_each_apply_draws_once():
    f = dw.function([], dw.random.Generator().normal(size=draw))
    one, other = (dw.dask.apply(f, chunks={"draw": 2}, sizes={"draw": 5}) for _ in range(2))
    np.testing.assert_array_equal(one.compute(), one.compute())
    assert (one != other).all().compute()


def test_data_arrays_keep_their_coordinates_and_chunks():
    labels = {"home": [f"h{at}" for at in range(70)]}
    array = xr.DataArray(VALUES["z"].T, dims=("home", "draw"), coords=labels)
    f = dw.function([z], {"later": dw.exp(z[:, 1:]), "mean": z.mean(home)}, optimize="same-draws")
    lazy = dw.dask.apply(f, {"z": array.chunk(draw=(5, 0, 40), home=60)})
    assert lazy["later"].chunks == ((5, 40), (60, 9))
    for name, expected in f(array).items():
        xr.testing.assert_identical(lazy[name].compute(), expected)


def test_inputs_are_converted_and_fixed_at_the_call():
    f = dw.function([z], z / 2)
    counts = np.arange(12).reshape(3, 4)
    for value in [counts.tolist(), da.from_array(counts.astype(">i2"), chunks=2)]:
        np.testing.assert_array_equal(dw.dask.apply(f, {z: value}, chunks={draw: 2}), counts / 2)
    changed = counts.astype(float)
    lazy = dw.dask.apply(f, {z: changed}, chunks={draw: 2})
    changed[:] = 0
    np.testing.assert_array_equal(lazy, counts / 2)
    assert dw.dask.apply(f, {z: da.zeros((0, 4))}, chunks={draw: 2, home: 3}).compute().shape == (
        0,
        4,
    )


def test_an_axis_that_is_not_cut_may_depend_on_data():
    f = dw.function([z, where], z[:, where > 2])
    inputs = {"z": VALUES["z"], "where": VALUES["where"]}
    np.testing.assert_array_equal(dw.dask.apply(f, inputs, chunks={draw: 9}).compute(), f(**inputs))
    with pytest.raises(dw.ShapeError, match=r"dim home .* depends on data"):
        dw.dask.apply(f, inputs, chunks={home: 9})


def test_checks_on_values_fail_their_chunk():
    f = dw.function([a, where], a[:, where])
    lazy = dw.dask.apply(f, {"a": np.ones((2, 3)), "where": [0, 1, 2, 3]}, chunks={home: 2})
    assert lazy.blocks[0, 0].compute().sum() == 4
    with pytest.raises(IndexError, match="index 3 is out of range"):
        lazy.compute()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"chunks": {"drow": 5}}, dw.ShapeError, r'no output has dim drow.*"draw", "home"'),
        ({"chunks": {"draw": 0}}, ValueError, "must be a length"),
        ({"chunks": {"draw": [50, -5]}}, ValueError, "must be a length"),
        ({"chunks": {"draw": "auto"}}, TypeError, "must be a length"),
        ({"chunks": {"draw": 2.5}}, TypeError, "must be a length"),
        ({"chunks": {"draw": [40, 4]}}, dw.ShapeError, "add up to 44, not to 45"),
        ({"chunks": {"draw": [50]}}, dw.ShapeError, "add up to 50, not to 45"),
        ({"chunks": {0: 5}}, TypeError, "name of a dim"),
        ({"chunks": 5}, TypeError, "must be a dict"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"inputs": {}}, TypeError, "'z' is missing"),
        ({"inputs": {"y": 1}}, TypeError, "no input 'y'"),
        ({"inputs": {"z": da.zeros(3)}}, dw.ShapeError, r"z is declared as .* shape \[3\]"),
        ({"inputs": {"z": da.zeros((3, 3), dtype=complex)}}, TypeError, "z is declared as"),
        ({"inputs": {"z": da.eye(3)[da.ones(3) > 0]}}, dw.ShapeError, "compute_chunk_sizes"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        dw.dask.apply(dw.function([z], z + 1), **{"inputs": {"z": VALUES["z"]}, **arguments})
