"""Rewrites use the structure of matrices, and keep values and derivatives."""

import re

import dimwise as dw
import numpy as np
import pytest
from support import assert_same, check_derivatives, declare

la = dw.linalg
rng = np.random.default_rng(3)
A = rng.normal(size=(4, 4)) / 3 + np.diag([2, -2, 2, 2])
B, V = rng.normal(size=(4, 4)), rng.uniform(1, 2, 4)


def gram(factor):
    return factor @ factor.T


def factored(a):
    return la.cholesky(a * a + np.eye(4))


# Each with the routines that are left.
CASES = {
    "inverse times": (lambda a, b, v: [la.inv(a) @ b, la.inv(a).T @ v], "lu lu_solve lu_solve"),
    "times inverse": (lambda a, b, v: [v @ la.inv(a), b @ la.inv(a).T], "lu lu_solve lu_solve"),
    "lower": (
        lambda a, b, v: [la.solve(dw.tril(a), b), *la.slogdet(dw.tril(a))],
        "solve_triangular",
    ),
    "upper": (lambda a, b, v: [la.inv(dw.triu(a)) @ v, la.det(dw.triu(a).T)], "solve_triangular"),
    "not triangular": (lambda a, b, v: [la.det(dw.tril(a, 1)), la.det(dw.triu(a, -1))], "lu lu"),
    "factor": (
        lambda a, b, v: la.solve((v[:, None] * factored(a)).T, b),
        "cholesky solve_triangular",
    ),
    "diagonal": (
        lambda a, b, v: [la.solve(dw.diag(v), b), la.inv(dw.diag(v)), la.det(dw.diag(v))],
        "",
    ),
    "scaling": (lambda a, b, v: [dw.diag(v) @ a @ dw.diag(v), la.cholesky(dw.diag(v))], ""),
    "off the diagonal": (lambda a, b, v: dw.diag(v[1:], 1) @ a, "matmul"),
    "scaled identity": (
        lambda a, b, v: [la.solve(v[0] * np.eye(4), b), la.cholesky(dw.eye(4) * v)],
        "",
    ),
    "gram factor": (lambda a, b, v: [la.cholesky(gram(dw.tril(a))), la.det(gram(dw.tril(a)))], ""),
    "gram of upper": (lambda a, b, v: la.cholesky(gram(dw.triu(a))), "cholesky matmul"),
    "gram solve": (
        lambda a, b, v: v @ la.inv(gram(dw.tril(a))),
        "solve_triangular solve_triangular",
    ),
    "log det": (lambda a, b, v: [dw.log(abs(la.det(a))), dw.log(la.det(gram(dw.tril(b))))], "lu"),
    "outer": (lambda a, b, v: v[:, None] @ b[None, 0], ""),
    "values alone": (lambda a, b, v: [la.eigh(a).eigenvalues, la.svd(b).S], "eigvalsh svdvals"),
    "values too": (lambda a, b, v: [*la.eigh(a), *la.svd(b), la.norm(b, 2)], "eigh svd"),
}


def routines(inputs, outputs):
    """The names of the kernels that run on whole matrices."""
    text = dw.function(inputs, outputs).explain()
    # A region's own kernels count in its place, but not those of a branch.
    text = re.sub(r"^  cond to .*\n(    .*\n)*", "  cond to %\n", text, flags=re.M)
    return sorted(re.findall(r"^ +(?!region)(\w+) to %", text, re.M))


def both_ways(build, *arrays):
    inputs, _ = declare(arrays, symbolic=False)
    return [dw.function(inputs, build(*inputs), optimize=how)(*arrays) for how in ["full", "none"]]


@pytest.mark.parametrize("name", CASES)
def test_structure(name):
    build, left = CASES[name]
    inputs = [dw.tensor(f"x{at}", [dw.size("n")] * x.ndim) for at, x in enumerate([A, B, V])]
    if name in ["factor", "scaled identity"]:
        inputs, _ = declare([A, B, V], symbolic=False)
    assert routines(inputs, build(*inputs)) == sorted(left.split())
    for rewritten, plain in zip(*both_ways(build, A, B, V), strict=True):
        assert_same(rewritten, plain, rtol=1e-9)
    check_derivatives(build, A, B, V, rtol=1e-5)


def test_one_factorisation_serves_all():
    a, b = dw.tensor("a", (dw.size("n"),) * 2), dw.tensor("b", (dw.size("m"), dw.size("n"), 1))
    copies = dw.broadcast_to(a, (b.shape[0], *a.shape))
    cost = la.solve(copies, b).sum() + la.inv(a).sum() + la.det(a.T) + la.slogdet(a)[1]
    assert routines([a, b], [cost, *dw.grad(cost, [a, b])]).count("lu") == 1


def test_log_det_does_not_overflow():
    stack = np.stack([1e200 * np.eye(3), -1e200 * np.eye(3), np.zeros((3, 3))])
    rewritten, _ = both_ways(lambda a: dw.log(la.det(a)), stack)
    assert_same(rewritten, np.array([600 * np.log(10), np.nan, -np.inf]))


def test_no_nan_is_lost():
    a, v = A.copy(), np.array([1.0, -1, np.inf, 2])
    a[1, 1], a[2, 0] = 0, np.inf

    def build(a, v):
        products = [dw.diag(v) @ a, a @ dw.diag(v), la.det(dw.eye(4) * v[2])]
        return [*products, la.cholesky(dw.diag(v)), la.cholesky(gram(dw.tril(a)))]

    for rewritten, plain in zip(*both_ways(build, a, v), strict=True):
        assert_same(rewritten, plain)
