"""A part of a support is drawn from its own law, and all users of a draw keep their joint law."""

import dimwise as dw
import numpy as np
import pytest
import scipy.stats as st
from joint_laws import (
    ALPHA,
    COUNT,
    COV,
    MATRICES,
    MEAN,
    MEANS,
    ROWCOV,
    VECTORS,
    P,
    drawn,
    have_one_law,
    reference,
)
from support import assert_same

n, k = dw.size("n"), dw.size("k")
INDEX, MASK = dw.tensor("index", (k,), "int64"), dw.tensor("mask", (n,), "bool")
KEPT = np.array([3, 1])


def side_by_side(parts):
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


def check_marginal(name, take, *arguments):
    """`take` gives a list of parts of a draw. It gets inputs, or else their values."""
    inputs, values = [x for x, _ in arguments], [np.array(value) for _, value in arguments]
    f = dw.function(inputs, take(drawn(name), *inputs))
    assert "marginalised" in f.explain()
    expected = side_by_side(take(reference(name), *values))
    assert have_one_law(side_by_side(f(*values, seed=1)), expected)
    return f


@pytest.mark.parametrize("name", VECTORS)
def test_parts_of_vectors(name):
    check_marginal(name, lambda z: [z[:, KEPT]])
    check_marginal(name, lambda z: [z[:, -1], z[:, [1, -1, 1]], (2 * z + 1).T[None, 1:3].T])
    check_marginal(name, lambda z, mask: [z[:, mask]], (MASK, np.arange(6) % 2 == 1))
    f = check_marginal(name, lambda z, i: [z[:, i], z[:, 2]], (INDEX, [5, -1, 0, 5]))
    for index in [[], [2, 2], [0, 0, 1, 2, 3, 4, 5, 5, 4]]:
        expected = side_by_side([reference(name)[:, index], reference(name)[:, 2]])
        assert have_one_law(side_by_side(f(index, seed=2)), expected)
    with pytest.raises(IndexError):
        f([6])


@pytest.mark.parametrize("name", MATRICES)
def test_parts_of_matrices(name):
    check_marginal(name, lambda z: [z[:, KEPT[:, None], KEPT].mT])
    check_marginal(name, lambda z: [z[:, 0, 1:3], z[:, [0, 2], [1, 1]]])
    check_marginal(name, lambda z, i: [z[:, i[:, None], i]], (INDEX, [-1, 0, 0]))


def test_an_index_of_unknown_length_passes_elementwise_work():
    check_marginal("normal", lambda z, i: [abs(2 * z + MEAN)[:, i]], (INDEX, [5, 0]))


def test_whole_rows_of_a_normal_matrix():
    check_marginal("matrix_normal", lambda z: [z[:, 2]])


def _scaled_to_one(x):
    return x / x.sum()


BLOCK = np.ix_(KEPT, KEPT)
TRAPS = {
    "a block of the factor": (
        "normal",
        lambda g: g.multivariate_normal(
            MEAN[KEPT], size=COUNT, chol=np.tril(np.linalg.cholesky(COV)[BLOCK])
        ),
    ),
    "a block of the precision": (
        "t",
        lambda g: g.multivariate_t(
            MEAN[KEPT], np.linalg.inv(np.linalg.inv(COV)[BLOCK]), 2.5, COUNT
        ),
    ),
    "a transpose that does not swap": (
        "matrix_normal",
        lambda g: g.matrix_normal(MEANS[BLOCK], COV[BLOCK], ROWCOV[BLOCK], COUNT),
    ),
    "renormalised shares": ("dirichlet", lambda g: g.dirichlet(ALPHA[KEPT], COUNT)),
    "renormalised counts": (
        "multinomial",
        lambda g: g.multinomial(40, _scaled_to_one(P[KEPT]), COUNT),
    ),
    "renormalised urns": (
        "dirichlet_multinomial",
        lambda g: g.dirichlet_multinomial(ALPHA[KEPT], 40, COUNT),
    ),
    "the same df": ("invwishart", lambda g: g.invwishart(7.5, COV[BLOCK], COUNT)),
    "the same eta": ("lkj", lambda g: g.lkj(2, 2, COUNT * 4)),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_wrong_marginal_would_be_caught(trap):
    name, draw = TRAPS[trap]
    expected = reference(name)[:, KEPT] if name in VECTORS else reference(name)[:, *BLOCK]
    assert not have_one_law(draw(dw.random.Generator()).eval(seed=1), expected)


def test_wrong_parts_of_matrices_would_be_caught():
    rng, rows, columns = dw.random.Generator(), [0, 1], [2, 3]
    as_principal = rng.wishart(5.5, COV[np.ix_(rows, rows)], COUNT).eval(seed=1)
    assert not have_one_law(as_principal, reference("wishart")[:, *np.ix_(rows, columns)])
    as_row = rng.matrix_normal(MEANS[None, rows, columns], ROWCOV[:1, :1], COV[2:4, 2:4], COUNT)
    assert not have_one_law(as_row[:, 0].eval(seed=1), reference("matrix_normal")[:, rows, columns])


def test_the_rewritten_graph_is_the_small_draw():
    mean, cov = dw.tensor("mean", (n,)), dw.tensor("cov", (n, n))
    z = dw.random.Generator().multivariate_normal(mean, cov, size=5)
    for part in [z[:, [7, 2, 4]], z[:, :10]]:
        small = dw.rewrite(part)
        assert (small.op, small.shape) == ("multivariate_normal", part.shape)
        assert dw.rewrite(part, optimize="same-draws").op == "select"


def test_the_rest_is_never_computed_or_checked():
    x = dw.arange(10**6) / 7
    cov = dw.exp(-dw.abs(x[:, None] - x)) - 2 * (x[:, None] + x > 10**5)
    z = dw.random.Generator().multivariate_normal(x, cov, size=(10**6, COUNT))
    values = dw.exp(z)[17, :, INDEX].T.eval({INDEX: [3, 0, 9]}, seed=1)
    points = np.array([3, 0, 9]) / 7
    law = st.multivariate_normal(points, np.exp(-np.abs(points[:, None] - points)))
    assert have_one_law(np.log(values), law.rvs(COUNT, random_state=0))


def test_users_of_different_rows_agree_where_they_meet():
    z, rows = drawn("dirichlet", 10**9), dw.tensor("rows", (k,), "int64")
    f = dw.function([rows, INDEX], [z[:5, :2], z[3:8, 1:3], z[rows, INDEX]])
    assert "marginalised" in f.explain()
    first, second, points = f([4, 4, 7, 4], [0, 2, 1, 0], seed=1)
    assert_same(first[3:, 1], second[:2, 0])
    assert_same(points, np.array([first[4, 0], second[1, 1], second[4, 0], first[4, 0]]))


@pytest.mark.parametrize("name", ["normal", "multinomial"])
def test_each_element_may_keep_other_positions(name):
    z, rows = drawn(name), np.arange(COUNT)
    columns = np.random.default_rng(0).integers(-6, 6, (COUNT, 2))
    index = dw.tensor("index", (COUNT, 2), "int64")
    for take in [lambda z, i: z[rows, i[:, 0], None], lambda z, i: z[rows[:, None], i]]:
        f = dw.function([index], take(z, index))
        assert "marginalised" in f.explain()
        ours, theirs = f(columns, seed=1), take(reference(name), columns)
        for chosen in [columns[:, 0] == 3, columns[:, 0] % 6 == columns[:, 1] % 6, rows]:
            assert have_one_law(ours[chosen], theirs[chosen])


def test_a_repeated_row_is_one_draw():
    z = drawn("normal", (2, COUNT))[[0, 0], :, [1, 2]].T
    assert have_one_law(z.eval(seed=1), reference("normal")[:, 1:3])


def test_a_hierarchy_shrinks_at_each_level():
    rng, z = dw.random.Generator(), MEAN
    for _ in range(3):
        z = rng.multivariate_normal(z, COV / 3, COUNT)
    f = dw.function([], z[:, KEPT])
    assert "marginalise draws: 3" in f.explain()
    assert have_one_law(f(seed=1), reference("normal")[:, KEPT])


def test_lanes_and_other_parts_draw_other_numbers():
    lane, z = dw.tensor("lane"), drawn("normal", None)
    assert have_one_law(
        dw.vmap(z[KEPT] + lane, {lane: np.zeros(COUNT)}).eval(seed=1), reference("normal")[:, KEPT]
    )
    z = dw.random.Generator().multivariate_normal(np.zeros(4), np.eye(4))
    assert len({z[at].eval(seed=1).item() for at in range(4)}) == 4


def _with_gradient(z):
    mean = dw.asarray(MEAN)
    part = dw.random.Generator().multivariate_normal(mean, COV)[:2]
    return [part, dw.grad((part**2).sum(), mean)]


@pytest.mark.parametrize(
    ("take", "reason"),
    [
        (lambda z: [z[:2], z.sum()], "all of it is used"),
        (lambda z: [z[:3], z[2:]], "about as many entries"),
        (lambda z: [z[[0, 1, 2, 3, 4, 5, 0]]], "about as many entries"),
        (lambda z: [z[(z[:1] > 0).astype(int)]], "depend on the draw itself"),
        (_with_gradient, "such as a gradient"),
    ],
)
def test_a_declined_marginal_says_why_and_keeps_the_numbers(take, reason):
    outputs = take(drawn("normal", None))
    f = dw.function([], outputs)
    assert "did not marginalise multivariate_normal" in f.explain()
    assert reason in f.explain()
    plain = dw.function([], outputs, optimize="none")
    for ours, theirs in zip(f(seed=1), plain(seed=1), strict=True):
        assert_same(ours, theirs)


def _random_key(rng, shape, declare):
    """A subscript for tensors, with some entries given at the call, and the same for arrays."""
    ours, theirs, count = [], [], rng.integers(0, 4)
    for length in shape:
        start, stop = rng.integers(-length, length + 1, 2)
        entry = [
            slice(None),
            slice(int(start), int(stop), [1, 2, -1][rng.integers(3)]),
            int(rng.integers(-length, length)),
            rng.integers(-length, length, count),
            rng.integers(-length, length, (2, 1)),
            rng.permutation(length) < count,
        ][rng.integers(6)]
        is_input = not isinstance(entry, slice) and rng.random() < 0.5
        new_axes = [None] * (rng.random() < 0.15)
        ours += [declare(np.asarray(entry)) if is_input else entry, *new_axes]
        theirs += [entry, *new_axes]
    return tuple(ours), tuple(theirs)


@pytest.mark.parametrize("seed", range(10))
def test_any_users_get_the_right_entries_of_one_draw(seed):
    rng = np.random.default_rng(seed)
    for case in range(30):
        is_matrix, values = case % 3 == 0, {}

        def declare(array, values=values):
            name = f"x{len(values)}"
            sizes = [dw.size(f"{name}_{at}") for at in range(array.ndim)]
            shape = [
                s if n > 1 and rng.random() < 0.5 else n
                for s, n in zip(sizes, array.shape, strict=True)
            ]
            x = dw.tensor(name, shape, array.dtype)
            values[x] = array
            return x

        # The noise is so small that each entry tells which mean it has.
        mean = np.arange(4 * 5 * 19.0).reshape(4, 5, 19)
        generator, cov = dw.random.Generator(), declare(1e-4 * np.eye(19))
        if is_matrix:
            z = generator.matrix_normal(declare(mean), np.eye(5), cov)
        else:
            z = generator.multivariate_normal(declare(mean), cov)
        keys = [_random_key(rng, mean.shape, declare) for _ in range(rng.integers(1, 4))]
        results = dw.function(list(values), [z[key] for key, _ in keys])(*values.values(), seed=1)
        for result, (_, key) in zip(results, keys, strict=True):
            assert_same(np.rint(result) + 0, mean[key])
        entries = np.concatenate([np.ravel(result) for result in results])
        assert len(np.unique(entries.round(10))) == len(np.unique(np.rint(entries)))
