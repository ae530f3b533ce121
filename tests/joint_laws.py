"""Each family of vectors and matrices beside its reference, and a test that two laws are equal."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import dimwise as dw
import numpy as np
import scipy.stats as st

COUNT = 4000
_rng = np.random.default_rng(6)


def covariance(order, batch=()):
    root = _rng.normal(size=(*batch, order, order)) + 0.8
    return root @ root.mT + 0.3 * np.eye(order)


MEAN, COV, ROWCOV = _rng.normal(size=6), covariance(6), covariance(4)
MEANS = _rng.normal(size=(4, 6))
ALPHA, COLORS = np.array([0.4, 2, 1, 3, 0.7, 5]), np.array([5, 20, 9, 14, 3, 30])
P = ALPHA / ALPHA.sum()


class Law(NamedTuple):
    draw: Callable
    """Takes a generator and a size."""
    sample: Callable
    """Takes NumPy's generator."""
    logp: Callable | None = None


def _of_scipy(draw, frozen):
    density = getattr(frozen, "logpdf", None) or frozen.logpmf
    return Law(draw, lambda rng: frozen.rvs(COUNT, random_state=rng), density)


def _lkj_by_rejection(rng, order=4, eta=2):
    upper = np.triu(rng.uniform(-1, 1, (COUNT * 40, order, order)), 1)
    matrices = upper + upper.mT + np.eye(order)
    matrices = matrices[rng.random(len(upper)) < np.linalg.det(matrices) ** (eta - 1)]
    return matrices[np.linalg.eigvalsh(matrices)[:, 0] > 0][:COUNT]


NORMAL = st.multivariate_normal(MEAN, COV)
VECTORS = {
    "normal": _of_scipy(lambda g, size: g.multivariate_normal(MEAN, COV, size), NORMAL),
    "normal from a factor": _of_scipy(
        lambda g, size: g.multivariate_normal(MEAN, size=size, chol=np.linalg.cholesky(COV)), NORMAL
    ),
    "t": _of_scipy(
        lambda g, size: g.multivariate_t(MEAN, COV, 2.5, size), st.multivariate_t(MEAN, COV, 2.5)
    ),
    "dirichlet": _of_scipy(lambda g, size: g.dirichlet(ALPHA, size), st.dirichlet(ALPHA)),
    "multinomial": _of_scipy(lambda g, size: g.multinomial(40, P, size), st.multinomial(40, P)),
    "dirichlet_multinomial": Law(
        lambda g, size: g.dirichlet_multinomial(ALPHA, 40, size),
        lambda rng: rng.multinomial(40, rng.dirichlet(ALPHA, COUNT)),
        st.dirichlet_multinomial(ALPHA, 40).logpmf,
    ),
    "hypergeometric": _of_scipy(
        lambda g, size: g.multivariate_hypergeometric(COLORS, 35, size),
        st.multivariate_hypergeom(COLORS, 35),
    ),
    "permutation": Law(
        lambda g, size: g.permutation(6, size=size),
        lambda rng: rng.permuted(np.tile(np.arange(6), (COUNT, 1)), axis=1),
        lambda x: -np.log(720),
    ),
}
MATRICES = {
    "matrix_normal": _of_scipy(
        lambda g, size: g.matrix_normal(MEANS, ROWCOV, COV, size),
        st.matrix_normal(MEANS, ROWCOV, COV),
    ),
    "wishart": _of_scipy(lambda g, size: g.wishart(5.5, COV, size), st.wishart(5.5, COV)),
    "invwishart": _of_scipy(lambda g, size: g.invwishart(7.5, COV, size), st.invwishart(7.5, COV)),
    "lkj": Law(lambda g, size: g.lkj(4, 2, size), _lkj_by_rejection),
}
LAWS = VECTORS | MATRICES


@functools.cache
def reference(name):
    return LAWS[name].sample(np.random.default_rng(1))


def drawn(name, size=COUNT):
    return LAWS[name].draw(dw.random.Generator(), size)


def have_one_law(ours, theirs):
    """Two-sample tests of each entry, and of mixtures of entries, which see their dependence."""
    assert ours.shape[1:] == theirs.shape[1:]
    both = np.concatenate([ours, theirs]).reshape(len(ours) + len(theirs), -1).round(9)
    low, middle, high = np.quantile(both, [0.1, 0.5, 0.9], axis=0)
    both = (both - middle) / np.where(high > low, high - low, 1)
    mixed = both @ np.random.default_rng(2).normal(size=(both.shape[1], 12))
    features = np.column_stack([both, mixed, (both**2).sum(axis=1)]).round(9).T
    gaps = []
    for feature in features:
        a, b = np.sort(feature[: len(ours)]), np.sort(feature[len(ours) :])
        points = np.concatenate([a[::8], b[::8]])
        below = [np.searchsorted(x, points, "right") / len(x) for x in (a, b)]
        gaps.append(np.abs(below[0] - below[1]).max())
    scale = np.sqrt(len(ours) * len(theirs) / len(both))
    return st.kstwobign.sf(max(gaps) * scale) * len(features) > 1e-3
