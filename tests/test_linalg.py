"""Linear algebra against NumPy and SciPy, on every kernel path and on awkward matrices."""

import itertools

import dimwise as dw
import numpy as np
import pytest
import scipy.linalg
from support import assert_same, check, check_derivatives, declare

la = dw.linalg
LEVELS = dw.simd_levels()
# Each side of every limit between kernels, with batches that leave registers partly empty.
STACKS = [(n,) for n in [1, 2, 4, 5, 13, 33, 70, 150]]
STACKS += [(37, 1), (19, 3), (3, 7, 8), (5, 21), (5, 33)]
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda x: x.mT.copy().mT,
    lambda x: np.flip(np.flip(x).copy()),
    lambda x: np.repeat(x, 5, axis=-1)[..., ::5],
]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def definite(*shape):
    root = normal(*shape, shape[-1])
    return root @ root.mT / max(shape[-1], 1) + np.eye(shape[-1])


def regular(*shape):
    """Well conditioned, but in need of pivoting."""
    return np.linalg.qr(normal(*shape, shape[-1])).Q @ definite(*shape)


def compiled(build, *arrays, **options):
    inputs, _ = declare(arrays, symbolic=True)
    outputs = build(*inputs)
    return dw.function(inputs, list(outputs) if isinstance(outputs, tuple) else outputs, **options)


def run(build, *arrays, **options):
    return compiled(build, *arrays, **options)(*arrays)


def close(actual, expected, tolerance=1e-11):
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, 0, tolerance * scale, equal_nan=False, strict=True)


def everything(xp, a, b, cov):
    sp = la if xp is dw else scipy.linalg
    return [
        xp.linalg.solve(a, b),
        xp.linalg.solve(a.mT, b),
        xp.linalg.inv(a),
        xp.linalg.det(a / 2),
        *xp.linalg.slogdet(2 * a),
        xp.linalg.cholesky(cov),
        xp.linalg.eigvalsh(a),
        xp.linalg.eigvalsh(a, "U"),
        xp.linalg.svdvals(b),
        *xp.linalg.qr(a),
        xp.linalg.qr(b, "r"),
        sp.cho_solve((cov, True), b),
        sp.solve_triangular(cov, b, unit_diagonal=True),
        sp.solve_triangular(cov, b, "T", lower=True),
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", STACKS, ids=str)
def test_every_path(shape, dtype):
    for at, sides in enumerate([1, 3, 9, 40, 17]):
        arrays = [regular(*shape), normal(*shape, sides), definite(*shape)]
        arrays = [LAYOUTS[at](x.astype(dtype)) for x in arrays]
        results = run(lambda *xs: everything(dw, *xs), *arrays, simd=LEVELS[at % len(LEVELS)])
        for result, expected in zip(results, everything(np, *arrays), strict=True):
            close(result, expected, 1e-3 if dtype == "f4" else 1e-11)


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize(
    ("left", "right"),
    [((), (700,)), ((3,), (50, 3)), ((3, 1), (20,)), ((6,), ()), ((2, 1, 3), (9, 1))],
)
def test_batches_broadcast(n, left, right):
    a = regular(*left, n)
    for b in [normal(*right, n, 1), normal(*right, n, 2)]:
        check(la.solve, np.linalg.solve, a, b, rtol=1e-10)
        check(lambda a, b: b.mT @ a, lambda a, b: b.mT @ a, a, b, rtol=1e-10)


def test_threads_change_nothing():
    before = dw.threads()
    try:
        for shape, sides in [((5000, 4), 2), ((40,), 1500), ((12, 60), 3)]:
            arrays, results = [regular(*shape), normal(*shape, sides), definite(*shape)], []
            for threads in [1, 3]:
                dw.set_threads(threads)
                results.append(run(lambda *xs: everything(dw, *xs), *arrays))
            close(results[0][0], np.linalg.solve(*arrays[:2]))
            for alone, together in zip(*results, strict=True):
                np.testing.assert_array_equal(alone, together)
    finally:
        dw.set_threads(before)


def awkward(m, n):
    """Matrices that are deficient, degenerate, graded or near the ends of the range."""
    x, identity, graded = normal(m, n), np.eye(m, n), np.logspace(0, -30, n)
    twice = x.copy()
    twice[:, -1], twice[:, n // 2] = x[:, 0], 0
    return np.stack([
        x, 0 * x, 0 * x + 1, twice, x[:, :1] * x[0], np.triu(x), x.round(),
        identity, identity[::-1], np.eye(m, n, 1), np.eye(m, n, -1), identity + 1,
        x * graded, x * graded[::-1], x * 1e300, x * 1e-300, identity + 1e-9 * x,
        identity + 1e-170 * x, 1 / (1 + np.add.outer(np.arange(m), np.arange(n))),
    ])  # fmt: skip


def assert_orthonormal(columns):
    close(columns.T @ columns, np.eye(columns.shape[1]))


def each_way(build, stack):
    """Each matrix with its results, from the whole stack and on its own."""
    yield from zip(stack, *run(build, stack), strict=True)
    alone = compiled(build, stack[0])
    yield from ((a, *alone(a)) for a in stack)


SHAPES = [(1, 1), (2, 2), (3, 3), (5, 2), (2, 5), (1, 6), (9, 9), (18, 16)]
SHAPES += [(45, 45), (130, 42), (43, 90), (140, 140)]


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_svd(shape, full):
    for a, u, s, vh in each_way(lambda a: la.svd(a, full), awkward(*shape)):
        assert [x.shape for x in (u, s, vh)] == [x.shape for x in np.linalg.svd(a, full)]
        close(s, np.linalg.svdvals(a))
        close(u[:, : len(s)] * s @ vh[: len(s)], a)
        assert_orthonormal(u)
        assert_orthonormal(vh.T)


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_qr(shape, mode):
    for a, q, r in each_way(lambda a: la.qr(a, mode), awkward(*shape)):
        assert [q.shape, r.shape] == [x.shape for x in np.linalg.qr(a, mode)]
        close(q @ r, a)
        assert not np.tril(r, -1).any()
        assert_orthonormal(q)
    check(lambda a: la.qr(a, mode), lambda a: np.linalg.qr(a, mode), normal(*shape), rtol=1e-9)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 9, 20, 45, 140])
def test_eigh(n):
    for a, w, v in each_way(la.eigh, awkward(n, n)):
        close(w, np.linalg.eigvalsh(a))
        close(v * w @ v.T, np.tril(a) + np.tril(a, -1).T)
        assert_orthonormal(v)


def test_clustered_singular_values_keep_their_digits():
    """Dividing and conquering in faer gets a few of these wrong in the sixth digit."""
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.normal(size=(60, 130, 130))).Q
    values = np.sort(rng.integers(0, 3, (60, 130)))[:, ::-1] * 1.0
    stack = bases * values[:, None] @ bases.mT
    u, s, vh = run(la.svd, stack)
    close(u * s[:, None] @ vh, stack)
    close(run(la.svdvals, stack), values)


def test_signs_do_not_depend_on_the_batch():
    stack = normal(9, 7, 7)
    for build in [la.eigh, la.svd]:
        for together, alone in zip(run(build, stack), run(build, stack[0]), strict=True):
            close(together[0], alone)


@pytest.mark.parametrize(
    "shape", [(0, 0), (0, 3, 3), (2, 0, 0), (3, 0), (0, 3), (2, 0, 40)], ids=str
)
def test_empty(shape):
    def build(xp, a):
        results = [*xp.linalg.svd(a), *xp.linalg.svd(a, False), *xp.linalg.qr(a)]
        results += [*xp.linalg.qr(a, "complete"), xp.linalg.qr(a, "r"), xp.linalg.trace(a)]
        results += [xp.linalg.matrix_norm(a, ord=order) for order in ["fro", "nuc", 1, 2, np.inf]]
        if shape[-1] == shape[-2]:
            results += [xp.linalg.solve(a, a), xp.linalg.inv(a), xp.linalg.det(a)]
            results += [*xp.linalg.slogdet(a), *xp.linalg.eigh(a), xp.linalg.cholesky(a)]
        return results

    a = np.zeros(shape)
    check(lambda a: build(dw, a), lambda a: build(np, a), a)
    assert run(lambda a: dw.grad(sum(x.sum() for x in build(dw, a)), a), a).shape == shape


@pytest.mark.parametrize("n", [2, 6, 50])
@pytest.mark.parametrize("flaw", [np.nan, np.inf, -np.inf])
def test_a_bad_matrix_spoils_only_itself(n, flaw):
    arrays = [regular(9, n), normal(9, n, 2), definite(9, n)]
    good = run(lambda *xs: everything(dw, *xs), *arrays)
    for x in arrays:
        x[4, 1, 0] = x[4, 0, 1] = flaw
    results = run(lambda *xs: everything(dw, *xs), *arrays)
    for at, (result, expected) in enumerate(zip(results, good, strict=True)):
        np.testing.assert_array_equal(np.delete(result, 4, 0), np.delete(expected, 4, 0))
        is_sign = at == 4
        assert is_sign or not np.isfinite(result[4]).all(), at


@pytest.mark.parametrize("n", [3, 20, 60])
def test_singular(n):
    stack = np.stack([regular(n), np.zeros((n, n)), np.ones((n, n)), regular(n), regular(n)])
    stack[3, :, 1] = stack[4, 1] = 0
    results = run(lambda a: [la.det(a), *la.slogdet(a), la.inv(a), la.cholesky(a)], stack)
    det, sign, log, inverse, factor = (result[1:] for result in results)
    assert (det.tolist(), sign.tolist(), log.tolist()) == ([0] * 4, [0] * 4, [-np.inf] * 4)
    assert not np.isfinite(inverse).all((1, 2)).any()
    assert np.isnan(factor).all()
    close(results[3][0], np.linalg.inv(stack[0]))


def derivative_of_det(a, order):
    """By Leibniz's formula, whose every term is a product of distinct elements."""
    n, result = len(a), np.zeros(a.shape * order)
    for columns in itertools.permutations(range(n)):
        sign = np.linalg.det(np.eye(n)[list(columns)])
        for rows in itertools.permutations(range(n), order):
            rest = [a[row, columns[row]] for row in range(n) if row not in rows]
            result[tuple(at for row in rows for at in (row, columns[row]))] += sign * np.prod(rest)
    return result


@pytest.mark.parametrize("order", [1, 2, 3])
def test_det_has_derivatives_at_singular_matrices(order):
    a = dw.tensor("a", (dw.size("n"),) * 2)
    derivative = la.det(a)
    for _ in range(order):
        derivative = dw.jacobian(derivative, a)
    f, counts = dw.function([a], derivative), np.arange(1.0, 10).reshape(3, 3)
    ranks = [np.zeros((3, 3)), np.ones((3, 3)), counts, counts**2, np.eye(4, k=1), np.zeros((1, 1))]
    for matrix in [*ranks, np.array([[1.0, 2], [2, 4]]), np.zeros((0, 0))]:
        np.testing.assert_allclose(f(matrix), derivative_of_det(matrix, order), atol=1e-11)


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e200), ("f4", 1e30)])
def test_the_gradient_of_det_is_in_range_where_det_is_not(dtype, scale):
    base = np.array([[1, 2], [3, 4]])
    stack = np.array([base, base * scale, base / scale, [[1, 2], [0, 0]] / np.array(scale)], dtype)
    expected = stack[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    result = run(lambda a: dw.grad(la.det(a).sum(), a), stack)
    np.testing.assert_allclose(result, expected, rtol=20 * np.finfo(dtype).eps)


def test_det_has_no_overflow_on_the_way():
    check(la.det, np.linalg.det, np.diag([1e200, -1e200, 1e-200, 1e-200]))


@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f4", "f8"), ("i1", "f4"), ("?", "u8")])
def test_promotion(dtypes):
    def build(xp, a, b):
        results = [xp.linalg.solve(a, b), xp.linalg.det(a), xp.linalg.eigvalsh(a), *xp.linalg.qr(a)]
        return [*results, xp.linalg.norm(a), xp.linalg.norm(a, 2), xp.trace(a), xp.kron(a, b)]

    a, b = np.array([[2, 0], [1, 3]], dtypes[0]), np.array([1, 2], dtypes[1])
    check(lambda *xs: build(dw, *xs), lambda *xs: build(np, *xs), a, b)


@pytest.mark.parametrize("keepdims", [False, True])
def test_norms(keepdims):
    def build(la, x):
        results = [la.norm(x, keepdims=keepdims), la.norm(x[0], 1, keepdims=keepdims)]
        for order in [0, 1, 2, 3, 0.5, -1, np.inf, -np.inf]:
            results += [la.norm(x, order, 1, keepdims), la.norm(x[0, 0], order)]
            results += [
                la.vector_norm(x, axis=axis, ord=order, keepdims=keepdims)
                for axis in [None, (2, 0)]
            ]
        for order in ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]:
            results += [
                la.norm(x, order, (2, 0), keepdims),
                la.matrix_norm(x, ord=order, keepdims=keepdims),
            ]
        return results

    check(lambda x: build(la, x), lambda x: build(np.linalg, x), normal(2, 3, 4))


@pytest.mark.parametrize(
    "shapes", [((2, 3), (4, 2)), ((3,), (2,)), ((3,), (2, 2)), ((), (2,)), ((2, 2, 3), (3, 2))]
)
def test_kron(shapes):
    for kron in [dw.kron, la.kron]:
        check(kron, np.kron, *(normal(*shape) for shape in shapes))


def test_kron_of_stacks():
    a, b = normal(3, 2, 2), normal(3, 2, 3)
    check(la.kron, lambda a, b: np.stack([*map(np.kron, a, b)]), a, b)
    check(dw.kron, np.kron, a, b)


def test_hermitian_svd_reads_the_lower_triangle():
    def values(la):
        return lambda a: la.svd(a, hermitian=True).S

    check(values(la), values(np.linalg), normal(2, 4, 4))


def test_types_keep_names():
    run, row, column, side = (dw.Dim(name) for name in ["run", "row", "column", "side"])
    a, b = dw.tensor("a", (run, row, column)), dw.tensor("b", (row, side))
    assert la.solve(a, b).dims == ("run", "column", "side")
    assert la.solve_triangular(a, b[:, 0]).dims == ("run", "column")
    assert la.cho_solve((a, True), b).dims == ("run", "row", "side")
    assert la.inv(a).dims == ("run", "column", "row")
    assert la.cholesky(a, upper=True).dims == a.dims
    assert la.det(a).dims == la.trace(a).dims == la.norm(a, 2, (row, "column")).dims == ("run",)
    assert la.kron(a, b).dims == ("run", None, None)
    for uplo in "LU":
        assert [x.dims for x in la.eigh(a, uplo)] == [("run", None), ("run", "row", None)]
    assert [x.dims for x in la.qr(a)] == [("run", "row", None), ("run", None, "column")]
    assert [str(x.type) for x in la.svd(a, full_matrices=False)] == [
        "float64[run, row, min(column, row)]",
        "float64[run, min(column, row)]",
        "float64[run, min(column, row), column]",
    ]
    others = dw.tensor("others", (side, row, 2))
    assert la.solve(a.by_name, others).dims == ("run", "side", "column", None)
    assert la.inv(a.by_name).dims == ("run", "column", "row")
    assert la.kron(a.by_name, others).dims == ("run", "side", None, None)


WIDE, NAMED = dw.zeros((2, 3)), dw.zeros((dw.Dim("row", 2), dw.Dim("column", 2)))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        *((lambda f=f: f(WIDE), dw.ShapeError, "square") for f in [la.inv, la.det, la.eigh]),
        *((lambda f=f: f(WIDE[0]), dw.ShapeError, "two axes") for f in [la.inv, la.qr, la.svd]),
        (lambda: la.matrix_norm(WIDE[0]), dw.ShapeError, "two axes"),
        (lambda: la.solve(NAMED, NAMED.T), dw.ShapeError, "different dims"),
        (lambda: la.solve(NAMED, WIDE[0]), dw.ShapeError, "cannot solve"),
        (lambda: la.solve(NAMED, 1.0), dw.ShapeError, "scalar"),
        (lambda: la.solve_triangular(NAMED, WIDE, "X"), ValueError, "trans"),
        (lambda: la.cho_solve(NAMED, WIDE), TypeError, "pair"),
        (lambda: la.eigh(NAMED, "X"), ValueError, "UPLO"),
        (lambda: la.qr(WIDE, "raw"), ValueError, "mode"),
        (lambda: la.norm(WIDE, 3), ValueError, "order 3"),
        (lambda: la.norm(WIDE[0], "nuc"), ValueError, "vector"),
        (lambda: la.norm(WIDE[None], 2), dw.ShapeError, "one axis or two"),
    ],
)  # fmt: skip
def test_errors(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_squareness_is_checked_at_the_call():
    a = normal(2, 3)
    for build in [la.inv, la.det, la.eigh, lambda a: la.det(dw.where(a > 0, a, 0))]:
        with pytest.raises(dw.ShapeError, match="square"):
            run(build, a)


def test_unused_systems_put_no_nan_into_a_gradient():
    a, b = definite(3, 4), normal(3, 4, 2)
    a[1], b[2, :, 1] = -np.eye(4), np.nan
    used = np.array([[True, True], [False, False], [True, False]])

    def cost(a, b):
        factor = la.cholesky(a)
        terms = (la.solve(factor + 1, b) * la.cho_solve((factor, True), b)).sum(1)
        terms += (la.slogdet(factor + 1)[1] + la.eigh(factor).eigenvectors[:, 0, 0] ** 2)[:, None]
        return dw.where(used, terms, 0).sum()

    check_derivatives(cost, a, b)


def test_repeated_values_spoil_only_their_own_vectors():
    a = np.diag([1.0, 1, 3])
    # Element (2, 0) tilts the last vector towards the first, by its size over the gap.
    tilt = run(lambda a: dw.grad(la.eigh(a).eigenvectors[0, -1], a), a)
    assert_same(tilt, np.eye(3, k=-2) / 2)
    tilt = run(lambda a: dw.grad(la.svd(a).U[0, 0], a), a)
    assert_same(tilt, (np.eye(3, k=-2) + 3 * np.eye(3, k=2)) / 8)
    assert_same(run(lambda a: dw.grad((la.eigh(a)[0] ** 2).sum(), a), a), 2 * a)
    assert_same(run(lambda a: dw.grad(la.norm(a, "nuc"), a), a), np.eye(3))
    assert not np.isfinite(run(lambda a: dw.grad(la.eigh(a)[1][1, 0], a), a)).all()


def test_draws_have_a_derivative_for_their_covariance():
    def draw(root):
        return dw.random.Generator().multivariate_normal(np.zeros(3), root @ root.T, size=4)

    check_derivatives(draw, regular(3))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("simd", LEVELS)
def test_products_of_every_width(simd, dtype):
    """Each operand is cut from NaN, which a kernel must not let in from past the end of a row."""

    def cut(*shape):
        padded = np.full([n + 1 for n in shape], np.nan, dtype)
        inside = padded[tuple(slice(n) for n in shape)]
        inside[...] = (4 * normal(*shape)).round()
        return inside

    def build(a, row, column, b):
        return [a @ column, row @ a, a.T @ row, column @ a.T, a @ b]

    f = compiled(build, cut(2, 2), cut(2), cut(2), cut(2, 2), simd=simd)
    for m in [1, 3, 6, 33, 71]:
        for n in [*range(1, 52), 64, 67, 200]:
            arrays = [cut(m, n), cut(m), cut(n), cut(n, n)]
            for result, expected in zip(f(*arrays), build(*arrays), strict=True):
                np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("simd", LEVELS)
def test_products_with_a_vector_in_every_layout(simd, dtype):
    def build(a, row, column):
        return [(a @ column[..., None])[..., 0], (row[..., None, :] @ a)[..., 0, :]]

    f = compiled(build, *(np.ones((2,) * rank, dtype) for rank in [3, 2, 2]), simd=simd)
    tiny = [(7, m, n) for m in [1, 2, 3, 4, 5] for n in [2, 3, 4]]
    for batch, m, n in [*tiny, (2, 33, 40), (1, 301, 45), (1, 37, 2100), (2, 1000, 50)]:
        shapes = [(batch, m, n), (batch, m), (batch, n)]
        arrays = [(4 * normal(*shape)).round().astype(dtype) for shape in shapes]
        for layout in [*LAYOUTS, lambda x: np.repeat(x.T, 2, axis=-1)[..., ::2].T]:
            for result, expected in zip(f(*map(layout, arrays)), build(*arrays), strict=True):
                np.testing.assert_array_equal(result, expected, strict=True)


def test_a_product_in_square_blocks():
    arrays = [(4 * normal(*shape)).round().astype("f4") for shape in [(1201, 1402), (1402, 1503)]]
    f, expected = compiled(lambda a, b: a @ b, *arrays), np.matmul(*arrays)
    for layout in LAYOUTS[1::3]:
        np.testing.assert_array_equal(f(*map(layout, arrays)), expected, strict=True)


@pytest.mark.parametrize("simd", LEVELS)
def test_eigenvalues_alone_of_every_order(simd):
    f = compiled(la.eigvalsh, normal(2, 2), simd=simd)
    for n in [*range(5, 60), 97, 200]:
        banded = np.triu(np.tril(normal(n, n), 2), -2) * (np.arange(n) % 7 > 0)
        graded = normal(n, n) * np.logspace(0, -320, n)
        for a in [normal(n, n), banded, graded, np.ones((n, n))]:
            expected = np.linalg.eigvalsh(a)
            np.testing.assert_allclose(f(a), expected, rtol=0, atol=1e-14 * abs(expected).max())


@pytest.mark.parametrize("level", dw.simd_levels())
def test_values_alone_keep_what_a_diagonal_holds(level):
    diagonal = np.array([3.0, -1e-150, 0, 0, 7e-20, -2, 3, 1e-90, *np.linspace(-1, 1, 30)])
    a = dw.tensor("a", (38, 38))
    f = dw.function([a], [dw.linalg.eigvalsh(a), dw.linalg.svdvals(a)], simd=level)
    for scale in [1, 2.0**-400, 2.0**900, 0]:
        eigenvalues, singular_values = f(np.diag(diagonal * scale))
        np.testing.assert_array_equal(eigenvalues, np.sort(diagonal * scale))
        np.testing.assert_array_equal(singular_values, np.sort(abs(diagonal * scale))[::-1])


def test_expm():
    stack = normal(4, 3, 3) * np.array([0, 0.1, 1, 30])[:, None, None]
    check(la.expm, scipy.linalg.expm, stack, rtol=1e-10)
    check_derivatives(la.expm, normal(2, 3, 3) * 2)
    assert np.isnan(la.expm([[np.inf, 1], [0, np.nan]]).eval()).all()


def test_pinv_of_a_singular_matrix():
    check(la.pinv, np.linalg.pinv, np.array([[1.0, 0, 2], [0, 0, 0]]))


@pytest.mark.parametrize("side", [1, 4, 40])
def test_lu_factor(side):
    check(la.lu_factor, scipy.linalg.lu_factor, normal(side, side), rtol=1e-10)
