"""Names and labels ride through every function, and by-name results are xarray's."""

import subprocess
import sys

import dimwise as dw
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

country, state, obs = dw.Dim("country"), dw.Dim("state", 50), dw.Dim("obs")
species = dw.Dim("species", labels=["Adelie", "Chinstrap", "Gentoo"])
COORDS = {"a": ["x", "y"], "b": [30, 10, 20], "c": [0.5, 1.5, 2.5, 3.5], "d": [7]}


def data(dims, seed=0):
    shape = [len(COORDS[name]) for name in dims]
    values = np.random.default_rng(seed).normal(size=shape)
    return xr.DataArray(values, dims=dims, coords={name: COORDS[name] for name in dims})


def declare(name, array, labelled=False):
    dims = [dw.Dim(d, labels=COORDS[d]) if labelled else dw.Dim(d) for d in array.dims]
    return dw.tensor(name, dims, array.dtype)


def assert_matches(actual, expected):
    """The same dims in order, values and coordinates. We keep only those that index a dim."""
    xr.testing.assert_allclose(actual, expected.reset_coords(drop=True), rtol=1e-12)


some_dims = st.lists(st.sampled_from("abcd"), unique=True)


@given(some_dims, some_dims, some_dims, st.booleans())
def test_by_name_is_xarray(first, second, third, labelled):
    arrays = [data(dims, seed) for seed, dims in enumerate([first, second, third])]
    inputs = [declare(name, array, labelled) for name, array in zip("xyz", arrays, strict=True)]
    (x, y, z), (a, b, c) = inputs, arrays
    pairs = [
        (x.by_name * y - z, a * b - c),
        (x + dw.exp(y.by_name), a + np.exp(b)),
        (dw.where(x.by_name > 0, y, z), xr.where(a > 0, b, c)),
        (dw.clip(x.by_name, y, z), np.minimum(np.maximum(a, b), c)),
        (dw.fmax(x.by_name, y), np.fmax(a, b)),
        (dw.logical_and(x > 0, y.by_name > 0), (a > 0) & (b > 0)),
        (dw.isclose(x.by_name, y, atol=1, rtol=0), abs(a - b) <= 1),
        *zip(dw.broadcast_arrays(x.by_name, y), xr.broadcast(a, b), strict=True),
        (dw.stack([x.by_name, y], "new"), xr.concat(xr.broadcast(a, b), "new")),
    ]
    for name in first:
        pairs += [
            (x.by_name - x.mean(name), a - a.mean(name)),
            (x.by_name.std(name) * y, a.std(name) * b),
            (x.by_name.cumsum(name) * y, a.cumsum(name).assign_coords(a.coords) * b),
            (dw.median(x.by_name, name) + z, a.median(name) + c),
            (dw.special.logsumexp(x.by_name, name) + y, np.log(np.exp(a).sum(name)) + b),
            (x.argmax(name), a.argmax(name)),
        ]
    shuffled = [array.transpose(*sorted(array.dims)) for array in arrays]
    results = dw.function(inputs, [ours for ours, _ in pairs])(*shuffled)
    for result, (_, expected) in zip(results, pairs, strict=True):
        assert_matches(result, expected)


def indexers(name):
    length = len(COORDS[name])
    position, bound = st.integers(-length, length - 1), st.none() | st.integers(-5, 5)
    return st.one_of(
        position,
        st.builds(slice, bound, bound, st.sampled_from([None, 2, -1, -2])),
        st.lists(position, min_size=1, max_size=4),
        st.lists(st.booleans(), min_size=length, max_size=length).map(np.array),
        st.lists(position, min_size=2, max_size=2).map(lambda at: xr.DataArray(at, dims="point")),
    )


@given(st.fixed_dictionaries({}, optional={n: indexers(n) for n in "abc"}), st.booleans())
def test_isel_is_xarray(key, labelled):
    array = data(("a", "b", "c"))
    x = declare("x", array, labelled)
    assert_matches(x.isel(key).eval({x: array}), array.isel(key))


@given(indexers("c"), st.sampled_from([slice(None, None, -1), slice(1, None), [3, 0, 0, -1]]))
def test_coordinates_follow_one_index_after_another(second, first):
    array = data(("c",))
    x = declare("x", array)
    try:
        expected = array.isel(c=first).isel(c=second)
    except IndexError:
        with pytest.raises(IndexError):
            x.isel(c=first).isel(c=second).eval({x: array})
        return
    if first == slice(1, None) and isinstance(second, list) and min(second) < 0:
        expected = expected.drop_vars("c")  # It is no fixed distance from either end of the dim.
    assert_matches(x.isel(c=first).isel(c=second).eval({x: array}), expected)


def label_indexers(name):
    label = st.sampled_from(COORDS[name])
    return st.one_of(
        label,
        st.lists(label, min_size=1, max_size=3),
        st.builds(slice, st.none() | label, st.none() | label),
        st.lists(label, min_size=2, max_size=2).map(lambda at: xr.DataArray(at, dims="point")),
    )


@given(st.fixed_dictionaries({}, optional={n: label_indexers(n) for n in "abc"}))
def test_sel_is_xarray(key):
    array = data(("a", "b", "c"))
    x, expected = declare("x", array, labelled=True), array.sel(key)
    assert_matches(x.sel(key).eval({x: array}), expected)
    selected = dw.asarray(array).sel(key)
    assert selected.dims == expected.dims
    known = [tuple(expected[d].values) if d in expected.coords else None for d in expected.dims]
    assert list(selected.labels) == known


@pytest.mark.parametrize("step", ["D", "12h"])
@pytest.mark.parametrize(
    "key",
    [
        "2024-02-01",
        "2024-02",
        ["2024-01-31", "2024-02-02"],
        slice("2024-01-31", "2024-02"),
        slice(None, "2024-02-01"),
        pd.Timestamp("2024-02-01"),
    ],
)
def test_dates_may_be_strings(step, key):
    times = pd.date_range("2024-01-30", "2024-03-02", freq=step)
    array = xr.DataArray(np.arange(len(times)), coords={"time": times})
    x = dw.tensor("x", (dw.Dim("time", labels=times),), "int64")
    assert_matches(x.sel(time=key, drop=True).eval({x: array}), array.sel(time=key))


ALL, UNKNOWN = species.labels, None


@pytest.mark.parametrize(
    ("expression", "dims", "labels"),
    [
        ("dw.flip(x, 'species')", ("country", "species"), ALL[::-1]),
        ("dw.roll(x, 1, species)", ("country", "species"), ALL[-1:] + ALL[:-1]),
        ("dw.roll(x, 1)", ("country", "species"), UNKNOWN),
        ("dw.sort(x, 'species')", ("country", "species"), UNKNOWN),
        ("dw.sort(x, 'country', descending=True)", ("country", "species"), ALL),
        ("dw.diff(x, axis='species')", ("country", "species"), UNKNOWN),
        ("dw.pad(x, {'country': 1}, 'reflect')", ("country", "species"), ALL),
        ("dw.pad(x, {species: 1})", ("country", "species"), UNKNOWN),
        ("dw.tile(x, (2, 1))", ("country", "species"), ALL),
        ("dw.repeat(x, 2, 'species')", ("country", "species"), UNKNOWN),
        ("dw.take(x, [2, 0], 'species')", ("country", "species"), (ALL[2], ALL[0])),
        ("dw.delete(x, 0, 'species')", ("country", "species"), ALL[1:]),
        ("dw.take_along_axis(x, x.argsort('country'), 'country')", ("country", "species"), ALL),
        ("dw.split(x, [1], 'species')[1]", ("country", "species"), ALL[1:]),
        ("dw.concat([x[:, 2:], x[:, :1]], 'species')", ("country", "species"), (ALL[2], ALL[0])),
        ("dw.stack([x, x], 1)", ("country", None, "species"), ALL),
        ("dw.stack([x[0, 0]] * 3, species)", ("species",), ALL),
        ("dw.expand_dims(x, state)", ("state", "country", "species"), ALL),
        ("dw.moveaxis(x.T, 'country', 0)", ("country", "species"), ALL),
        ("x[None].transpose('country', ...)", ("country", None, "species"), ALL),
        ("x.cumsum('species') + dw.tril(x)", ("country", "species"), ALL),
        ("dw.special.softmax(x, species)", ("country", "species"), ALL),
        ("dw.quantile(x, [0.5], 'country')", (None, "species"), ALL),
        ("dw.average(x, country, x[:, 0])", ("species",), ALL),
        ("x.var('country', keepdims=True)", (None, "species"), ALL),
        ("dw.cov(x, rowvar=False)", ("species", "species"), ALL),
        ("dw.diag(dw.eye(species))", ("species",), ALL),
        ("dw.diag(x[0])", ("species", "species"), ALL),
        ("dw.diagonal(x)", (None,), UNKNOWN),
        ("dw.outer(x[:, 0], x[0])", ("country", "species"), ALL),
        ("dw.tensordot(x, x, 'country')", ("species", "species"), ALL),
        ("dw.vecdot(x, x, axis='country')", ("species",), ALL),
        ("dw.meshgrid(x[0], x[:, 0])[0]", ("country", "species"), ALL),
        ("dw.zeros_like(x)", ("country", "species"), ALL),
        ("dw.isin(x, x)", ("country", "species"), ALL),
        ("dw.interp(x, x[0], x[0])", ("country", "species"), ALL),
        ("dw.linspace(0, 1, species) + dw.arange(species)", ("species",), ALL),
        ("dw.convolve(x[0], [1, 1], 'same')", ("species",), ALL),
        ("dw.unique(x[0])", (None,), UNKNOWN),
    ],
)
def test_names_and_labels_are_kept_where_they_stay_true(expression, dims, labels):
    result = eval(expression, {**globals(), "x": dw.tensor("x", (country, species))})
    assert (result.dims, result.labels[-1]) == (dims, labels)


@pytest.mark.parametrize(
    "expression",
    [
        "x + y",
        "dw.stack([x, y])",
        "dw.concatenate([x, y])",
        "dw.dot(x, y)",
        "dw.vecdot(x, y)",
        "dw.tensordot(x, y, 1)",
        "dw.clip(x, y)",
        "dw.average(x, weights=y)",
        "x.sum(where=y > 0)",
        "dw.repeat(x, y.astype(int))",
        "dw.group_sum(x, y.astype(int), 3)",
        "dw.broadcast_to(x, (state,))",
        "dw.specify_shape(x, (state,))",
    ],
)
def test_different_names_never_pair(expression):
    x, y = dw.tensor("x", (dw.Dim("country", 50),)), dw.tensor("y", (state,))
    with pytest.raises(dw.ShapeError, match=r"country.*state|state.*country"):
        eval(expression, {**globals(), "x": x, "y": y})
    assert (x.by_name + y).dims == ("country", "state")


def test_parts_of_one_dim():
    x = dw.tensor("x", (species,))
    assert (x[1:] - x[:-1]).labels == (None,)
    assert (x[1:] - x[[1, 2]]).labels == (ALL[1:],)
    with pytest.raises(dw.ShapeError, match="Chinstrap"):
        x[1:].by_name - x[:-1]
    with pytest.raises(dw.ShapeError, match="Gentoo"):
        dw.stack([x.by_name, x[::-1]])
    with pytest.raises(KeyError, match="Emperor"):
        x.sel(species="Emperor")


def test_a_name_may_repeat():
    k = dw.Dim("k")
    matrix = dw.asarray([[1, 2], [3, 4]], dims=(k, k))
    assert matrix[0].eval().tolist() == [1, 2]
    assert dw.asarray([[1, 2]], dims=("row", None)).dims == ("row", None)
    for refused in [lambda: matrix.sum("k"), lambda: matrix.by_name + matrix[0]]:
        with pytest.raises(dw.ShapeError, match="k"):
            refused()


def test_a_declared_index_needs_the_whole_dim():
    x, y = dw.tensor("x", (country,)), dw.tensor("y", (state,))
    home = dw.tensor("home", (obs,), "int64", indexes=country)
    assert x[home].dims == dw.take(x, home).dims == dw.flip(dw.flip(x))[home].dims == ("obs",)
    for wrong in [x[::-1], x[1:], dw.sort(x), dw.roll(x, 1), y]:
        for index in [
            home,
            home[::2],
            dw.unique(home),
            x.argsort(),
            x.argmax(),
            dw.arange(country),
        ]:
            with pytest.raises(dw.ShapeError, match="positions of dim country"):
                dw.take(wrong, index)


def test_totals_by_group():
    rng = np.random.default_rng(0)
    values = xr.DataArray(rng.normal(size=(2, 9)), dims=("country", "obs"))
    kinds = xr.DataArray([2, 0, 0, 2, 2, 0, 2, 0, 0], dims="obs")
    x, kind = dw.tensor("x", (country, obs)), dw.tensor("kind", (obs,), "int64", indexes=species)
    f = dw.function([x, kind], [dw.group_sum(x, kind), dw.group_mean(x, kind)])
    groups = values.groupby(xr.DataArray(np.array(ALL)[kinds], dims="obs", name="species"))
    total, mean = f(values, kinds)
    assert_matches(total, groups.sum().reindex(species=list(ALL), fill_value=0))
    assert_matches(mean, groups.mean().reindex(species=list(ALL)))
    with pytest.raises(IndexError):
        f(values, kinds + 1)
    assert dw.group_sum([True, True, False], [1, 1, 0], 3).eval().tolist() == [0, 2, 0]
    with pytest.raises(dw.ShapeError, match="positions of dim species"):
        dw.group_sum(x, kind, state)
    with pytest.raises(dw.ShapeError, match="indexes="):
        dw.group_sum(x, kind + 0)


def test_by_name_joins_and_weights():
    a, b = data(("a", "b")), data(("b", "c", "a"), 1)
    x, y = declare("x", a), declare("y", b)
    weights = abs(y.by_name[0, :, 0])
    outputs = [dw.concatenate([x.by_name, y], "b"), dw.average(y, "c", weights)]
    joined, mean = dw.function([x, y], outputs)(a, b)
    assert_matches(joined, xr.concat(xr.broadcast(a, b), "b").drop_vars("b"))
    assert_matches(mean, b.weighted(abs(b[0, :, 0]).reset_coords(drop=True)).mean("c"))


def test_coordinates_are_never_left_wrong():
    array = data(("b", "c"))
    x = declare("x", array)
    unknown = [x[1:] - x[:-1], x[x[:, 0] > 0], dw.sort(x, 0), x + x[::-1], dw.pad(x, {0: 1})]
    for result in dw.function([x], unknown)(array):
        assert (result.dims, list(result.coords)) == (("b", "c"), ["c"])
    renamed = x[::-1].rename(b="c", c="b")
    assert_matches(renamed.eval({x: array}), array[::-1].rename(b="c", c="b"))
    k = dw.size("k")
    assert_matches(x[k::2].eval({x: array}, sizes={"k": 1}), array[1::2])


def test_coordinates_must_agree():
    array = data(("b",))
    x, y = declare("x", array), declare("y", array)
    f = dw.function([x, y], {"sum": x + y})
    assert_matches(f(array.drop_vars("b"), y=array)["sum"], array * 2)
    assert_matches(f(array, array.values)["sum"], array * 2)
    assert type(f(array.values, array.values)["sum"]) is np.ndarray
    with pytest.raises(dw.ShapeError, match="y has 20 at position 0, but x has 30"):
        f(array, array[::-1])
    labelled = declare("x", array, labelled=True)
    for z, out in [(labelled, labelled.sum()), (x, (x + dw.asarray(array)).sum())]:
        with pytest.raises(dw.ShapeError, match="20"):
            out.eval({z: array[::-1]})
    assert_matches(labelled.eval({labelled: array.drop_vars("b")}), array)
    with pytest.raises(dw.ShapeError, match=r"x is declared as float64\[b\], but has dims"):
        f(data(("c",)), array)


def test_unnamed_and_repeated_axes_go_by_position():
    array, k = data(("b", "c")), dw.Dim("k")
    x = dw.tensor("x", (dw.Dim("b"), 4))
    assert x.eval({x: array}).dims == ("b", "dim_1")
    with pytest.raises(dw.ShapeError, match="by position"):
        x.eval({x: array.T})
    square = dw.tensor("square", (k, k))
    matrix = xr.DataArray(np.eye(2), coords={"row": ["p", "q"], "column": ["p", "q"]})
    result = square.eval({square: matrix})
    assert_matches(result, matrix.rename(row="k", column="k_1"))
    with pytest.raises(dw.ShapeError, match="coordinates of dim 'k' differ"):
        square.eval({square: matrix[::-1]})


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("1970-01-01", periods=3),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        pd.to_timedelta([0, 1, 2], unit="h"),
        pd.Index(["ö", "東京", ""]),
        pd.Index([np.nan, 0.1, 0.2], dtype="f4"),
        pd.Index(["one", 2, 3.5]),
        pd.CategoricalIndex(["u", "v", "u"]),
        pd.interval_range(0, 3),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")], names=["p", "q"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_coordinates_of_any_sort(index):
    array = xr.DataArray(pd.Series([1.0, 2.0, 3.0], index)).rename(dim_0="t")
    x = dw.tensor("x", (dw.Dim("t"),))
    result = (x + dw.asarray(array))[::-1].eval({x: array})
    xr.testing.assert_identical(result, (array * 2)[::-1])


def test_xarray_stays_optional():
    code = "import sys, dimwise as dw; dw.asarray([1]).eval(); sys.exit('xarray' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_data_array_on_the_left_of_a_tensor():
    table = xr.DataArray([1.0, 2], {"side": ["left", "right"]})
    x, other = dw.tensor("x", (dw.Dim("side", 2),)), dw.tensor("other", (dw.Dim("other", 2),))
    assert dw.exp(table - x).labels == (("left", "right"),)
    assert dw.function([x], table - x)([5, 5]).tolist() == [-4, -3]
    with pytest.raises(dw.ShapeError, match="different dims"):
        dw.asarray(table + other)
