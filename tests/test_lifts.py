"""Only what is used gets drawn. The draws here are far too large to make whole."""

import dimwise as dw
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same

HUGE = 10**7
n = dw.size("n")
COV = np.eye(4) + 0.5
WEIGHTS = np.random.default_rng(0).normal(size=(4, 6))


def hierarchy(rng, n):
    groups = rng.normal(0, dw.exp(rng.normal()), size=n)
    members = rng.normal(groups[:, None], 1, size=(n, n))
    return rng.normal(dw.tanh(members)[::-1], 0.5)


def by_group(rng, n):
    means = rng.multivariate_normal(np.zeros(4), COV, size=(n, n))
    return rng.multivariate_normal(means[(dw.arange(n) * 7) % n], COV)


MODELS = {
    "hierarchy": hierarchy,
    "by group": by_group,
    "merged": lambda rng, n: rng.normal(size=(n, 3, n)).T.reshape(-1, n),
    "flattened": lambda rng, n: rng.normal(size=(n, n, 2)).reshape(-1, 2),
    "split": lambda rng, n: rng.normal(size=2 * n * n).reshape(n, 2, n),
    "patches": lambda rng, n: dw.rearrange(
        rng.normal(size=(2 * n, 2 * n)), "(h a) (w b) -> (h w) (a b)", a=2, b=2
    ),
    "rows": lambda rng, n: rng.normal(size=(n * n, 4)) @ WEIGHTS,
    "rows and columns": lambda rng, n: rng.normal(size=(n, 4)) @ rng.normal(size=(4, n)),
    "stacked products": lambda rng, n: rng.normal(size=(n, 1, 4)) @ rng.normal(size=(n, 1, 4, 6)),
    "summed": lambda rng, n: rng.normal(size=(n, 5, n)).sum(1),
    "joined": lambda rng, n: dw.concatenate([rng.normal(size=(n, n, k)) for k in (1, 2)], 2),
}

index = dw.tensor("index", (dw.size("k"),), "int64")
USES = {
    "slices": lambda z: z[1:7:2, :2],
    "integers": lambda z: z[-1, 1],
    "paired": lambda z: z[index, index % 2],
    "outer": lambda z: z[index[:, None], [1, 0, 1]],
    "mask": lambda z: z[:3, :2][index > 0][None].T,
    "several users": lambda z: z[:2, 0].sum() * z[1:3, 1] + z[index[0], 0],
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("model", MODELS)
def test_a_part_costs_a_part_and_has_the_same_numbers(model, use):
    part = USES[use](MODELS[model](dw.random.Generator(), n))
    lifted, plain = (dw.function([index], part, optimize=o) for o in ["same-draws", "none"])
    small = {"index": [5, -2, 5], "sizes": {"n": 9}, "seed": 1}
    assert_same(lifted(**small), plain(**small))
    assert np.isfinite(lifted([5, -2, 5], sizes={"n": HUGE})).all()


def test_an_index_longer_than_its_axis_is_not_lifted():
    z = dw.random.Generator().normal(size=5)[np.arange(1000) % 5]
    assert dw.rewrite(z).inputs[0].shape == (5,)
    assert "did not lift through normal" in dw.function([], z).explain()


@pytest.mark.parametrize("share", [lambda c: dw.broadcast_to(c[0], (n, 4, 4)), lambda c: c[index]])
def test_a_shared_covariance_is_factored_once(share):
    covs = dw.tensor("covs", (3, 4, 4))
    z = dw.random.Generator().multivariate_normal(np.zeros(4), share(covs))
    f = dw.function([covs, index], z)
    [factor] = [line for line in f.explain().splitlines() if "= cholesky" in line]
    assert "[n," not in factor
    assert "[k," not in factor
    arguments = {"covs": [COV, 2 * COV, 3 * COV], "index": [2, 0, 2], "sizes": {"n": 3}, "seed": 0}
    assert_same(f(**arguments), dw.function([covs, index], z, optimize="none")(**arguments))


def test_a_huge_draw_is_not_made_on_a_guess():
    z = dw.random.Generator().normal(size=(1000, 10**4, 10**4))
    assert dw.rewrite(z[index]).op == "normal"


home = dw.Dim("home", 6000)
EVEN = np.arange(0, 6000, 2)


def filled(rng, lanes):
    blank = dw.zeros((lanes, home))
    even = blank.at[:, EVEN].set(rng.normal(size=(lanes, 3000)))
    return even.at[:, 1::2].set(rng.poisson(3, size=(lanes, 3000)))


def walks(rng, lanes):
    start = rng.normal(size=(dw.Dim("lane", lanes), home))
    return dw.scan(lambda level, _: (rng.normal(level), None), start, length=3)[0]


def mapped(rng, lanes):
    mean = dw.tensor("mean", ())
    return dw.vmap(rng.normal(mean, size=home), {mean: rng.normal(size=lanes)})


PIECEWISE = {
    "joined": lambda rng, k: dw.concatenate([rng.normal(size=(k, 2000)) for _ in range(3)], 1),
    "padded": lambda rng, k: dw.pad(rng.normal(size=(k, 5990)), [(1, 0), (7, 3)]),
    "set": filled,
    "mapped": mapped,
}
SLICED = {
    "added": lambda rng, k: rng.normal(size=(k, home)).at[:, 3:].add(rng.normal(size=(k, 5997))),
    "loop": walks,
}
PARTS = [np.s_[:4, 1:9], np.s_[2, 1995:2005], np.s_[3:1:-1, -1], np.s_[:0, :5]]
PICKS = [np.s_[:3, [5999, 0, 2000, 7, 7]], np.s_[[1, 2], [6, 4001]], np.s_[:2, ::-1500]]


@pytest.mark.parametrize(
    ("model", "part"),
    [(model, part) for model in PIECEWISE for part in PARTS + PICKS]
    + [(model, part) for model in SLICED for part in PARTS[:2]],
    ids=str,
)
def test_a_part_of_what_is_put_together_costs_a_part(model, part):
    build = (PIECEWISE | SLICED)[model]
    whole = build(dw.random.Generator(), 5).eval(seed=1, optimize="none")
    assert_same(build(dw.random.Generator(), 5)[part].eval(seed=1), whole[part])
    assert np.isfinite(build(dw.random.Generator(), 10**9)[part].eval()).all()


def test_the_slice_beside_a_long_index_is_still_lifted():
    z = dw.random.Generator().normal(size=(10**12, 5))[:2, np.arange(1000) % 5]
    assert dw.rewrite(z).inputs[0].shape == (2, 5)


@given(data=st.data())
def test_parts_of_scatters_and_concatenations_are_numpys(data):
    length = data.draw(st.integers(1, 12))
    places = st.slices(length) | st.lists(st.integers(0, length - 1), min_size=1, max_size=4)
    x, y = dw.random.Generator().normal(size=(2, n, dw.size("m")))
    if data.draw(st.booleans()):
        x, y = (dw.specify_shape(z, (length, length)) for z in (x, y))
    for _ in range(data.draw(st.integers(1, 3))):
        key = (data.draw(st.slices(length)), data.draw(places))[
            :: data.draw(st.sampled_from([1, -1]))
        ]
        cut = data.draw(st.integers(0, length))
        x = data.draw(
            st.sampled_from(
                [
                    x.at[key].set(y[key]),
                    x.at[key].add(y[key]),
                    dw.concatenate([y[:, cut:], x[:, :cut]], 1),
                    dw.concatenate([x[:cut], y[cut:]]),
                ]
            )
        )
    keys = data.draw(st.lists(st.tuples(st.slices(length), places), min_size=1, max_size=2))
    call = {"seed": 0, "sizes": {"n": length, "m": length}}
    whole = x.eval(optimize="none", **call)
    parts = dw.function([], [x[key] for key in keys], optimize="same-draws")(**call)
    for key, part in zip(keys, parts, strict=True):
        assert_same(part, whole[key])
