"""Each kind of op, its gradient graph and our gradient of it, against PyTensor."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.sparse as sparse
import pytensor.tensor as pt
import pytensor.xtensor as px
import pytest
import scipy.sparse
from pytensor import gradient
from pytensor.compile.builders import OpFromGraph
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor import extra_ops, linalg, signal, special
from pytensor.tensor.elemwise import Elemwise
from python_linker import check

RNG = np.random.default_rng(0)
V, W, LONG = RNG.normal(size=4), RNG.normal(size=4), RNG.normal(size=7)
M, N, SQUARE = RNG.normal(size=(3, 4)), RNG.normal(size=(4, 3)), RNG.normal(size=(4, 4))
T, STACK = RNG.normal(size=(2, 3, 4)), RNG.normal(size=(2, 4, 4))
UNIT, POSITIVE = RNG.uniform(0.1, 0.9, 4), RNG.uniform(1.2, 4, 4)
SPD = STACK @ STACK.mT + np.eye(4) + 0.01 * SQUARE
INTS, AT = np.array([3, -2, 0, 5]), np.array([2, 0, -1, 2])
CSR = scipy.sparse.random(3, 4, 0.5, "csr", random_state=1)

UNARY = {
    "abs sign ceil floor trunc neg reciprocal exp exp2 expm1 sqr cos sin tan arctan cosh sinh": V,
    "arcsinh tanh erf erfc erfcx sigmoid softplus i0 i1 j0 j1 isnan isinf deg2rad real conj": V,
    "log log2 log10 log1p sqrt arccosh gamma gammaln psi tri_gamma": POSITIVE,
    "arccos arcsin arctanh erfinv erfcinv": UNIT,
    "log1mexp ndtri_exp": -POSITIVE,
}
UNARY = {name: x for names, x in UNARY.items() for name in names.split()}
BINARY = """add sub mul true_div int_div mod pow maximum minimum lt le gt ge eq neq arctan2 owens_t
    logaddexp"""


@pytest.mark.parametrize("name", UNARY)
def test_unary_functions(name):
    function = getattr(pt, name)
    check(function, UNARY[name])
    check(function, UNARY[name].astype("float32"))


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_functions(name):
    check(getattr(pt, name), POSITIVE, M)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint64", "float32"])
def test_dtypes(dtype):
    def build(x, y):
        mixed = [x + y, x * 2, x / y, x // y, x % y, x**2, x < y, pt.eq(x, y), pt.maximum(x, y)]
        folds = [x.sum(), x.prod(), x.mean(), x.max(), x.all(), x.any(), x.argmax(), pt.sort(x)]
        return [*mixed, *folds, pt.exp(x), abs(x), pt.switch(x, y, 1.5), pt.sqr(x), x + x, x * x]

    check(build, np.array([3, 0, 2, 20]).astype(dtype), np.array([1, -4, 7, 3], "int16"))


def _scalar_loop(x):
    total, rate = ps.float64(), ps.float64()
    loop = ScalarLoop([total], [total * rate + 1], [rate], until=total > 20)
    return Elemwise(loop)(5, x, x)


def _composite(x, y):
    a, b = ps.float64(), ps.float64()
    return Elemwise(ps.Composite([a, b], [ps.exp(a) * b, b + 1]))(x, y)


def _custom_gradient(x, y):
    a, b = x.type(), y.type()
    op = OpFromGraph([a, b], [a * b], pullback=lambda i, o, g: [g[0] * 3 + o[0], g[0] * i[0]])
    return op(x, y)


def _vectorized(signature, build):
    return pt.vectorize(build, signature=signature)


SMOOTH = {
    "switch": (lambda x, y: pt.switch(x > 0, x * y, 2), V, M),
    "clip": (lambda x, y: pt.clip(y, -0.5, abs(x)), V, M),
    "round": (
        lambda x: [pt.round(x, "half_to_even"), pt.round(x, "half_away_from_zero")],
        INTS / 2,
    ),
    "second": (pt.second, M, V),
    "variadic": (lambda x, y: [pt.add(x, y, x, 1), pt.mul(x, y, 2)], V, M),
    "incomplete gamma": (lambda x: [pt.gammainc(2.5, x), pt.gammaincc(2.5, x)], POSITIVE),
    "its inverses": (lambda x: [pt.gammaincinv(2.5, x), pt.gammainccinv(2.5, x)], UNIT),
    "incomplete beta": (lambda x: [pt.betainc(2.0, 3.5, x), pt.betaincinv(2.0, 3.5, x)], UNIT),
    "bessel": (lambda x: [f(1.5, x) for f in (pt.iv, pt.ive, pt.kv, pt.kve, pt.jv)], POSITIVE),
    "polygamma": (lambda x: pt.polygamma(2, x), POSITIVE),
    "xlogy": (lambda x, y: [special.xlogy(x, y), special.xlog1py(x, y)], V, POSITIVE),
    "softmax": (lambda x: [special.softmax(x, axis=1), special.log_softmax(x, axis=None)], T),
    "logsumexp": (lambda x: pt.logsumexp(x, axis=(0, 2), keepdims=True), T),
    "reductions": (lambda x: [x.sum((0, 2)), x.prod(1), x.max(0), x.min(), x.std(-1)], T),
    "product with zeros": (lambda x: x.prod(1), M * (abs(M) > 0.4)),
    "cumulative": (lambda x: [x.cumsum(1), x.cumprod(0), x.cumsum(), pt.diff(x, 2)], M),
    "median": (lambda x: pt.median(x, axis=1), M),
    "sort": (lambda x: [pt.sort(x, 0), pt.argsort(x), pt.argmax(x, (0, 2)), pt.argmin(x, 1)], T),
    "dimshuffle": (lambda x: x[:, None].dimshuffle(3, "x", 0, 2), T),
    "reshape": (lambda x: [x.reshape((-1, 2)), x.flatten(2), x.reshape(x.shape[::-1])], T),
    "join dims": (lambda x: [pt.join_dims(x, 1, 2), pt.split_dims(x, (2, 2), 2)], T),
    "specify shape": (lambda x: pt.specify_shape(x, (3, None)), M),
    "alloc": (lambda x: [pt.alloc(x, 2, x.shape[0]), pt.zeros_like(x), pt.tile(x, (2, 2))], V),
    "broadcast": (lambda x, y: pt.broadcast_to(x, pt.broadcast_shape(x, y)), V, M),
    "join": (lambda x, y: [pt.concatenate([x, y.T], 1), pt.stack([x[0, 0], 2])], M, N),
    "split": (lambda x: pt.split(x, [1, 0, x.shape[1] - 1], n_splits=3, axis=1), M),
    "roll": (lambda x: [pt.roll(x, 3, 1), pt.roll(x, -1), pt.flip(x, 0)], M),
    "repeat": (lambda x: [pt.repeat(x, 2, 0), pt.repeat(x, [1, 0, 3], 0)], M),
    "pad": (lambda x: [pt.pad(x, 2, mode) for mode in ("constant", "edge", "wrap", "mean")], M),
    "reflect": (lambda x: [pt.pad(x, 5, mode) for mode in ("reflect", "symmetric")], V),
    "diagonals": (lambda x: [pt.diag(x[0], -1), pt.diagonal(x, 1), pt.trace(x), pt.tril(x, 1)], M),
    "stacked diagonals": (lambda x: [pt.diagonal(x, 1, 2, 0), pm.math.batched_diag(x[0])], T),
    "alloc diag": (lambda x: pt.basic.alloc_diag(x, 1, 0, 2), M),
    "fill diagonal": (lambda x, y: pt.fill_diagonal(x, y), N, 2.5),
    "fill offset": (lambda x, y: extra_ops.fill_diagonal_offset(x, y, -1), M, 2.5),
    "slices": (lambda x: [x[1], x[::-1, 1:], x[-1, :, ::2], x[:, 5:], x[..., -3:-1]], T),
    "symbolic slices": (lambda x, k: [x[k], x[k:], x[:, :k], x[:, ::k]], M, 2),
    "gathers": (lambda x, i: [x[:, i], x[1, i, i], x[i % 2, :, i], x[:, i[:, None], i]], T, AT),
    "masks": (lambda x: [x[x > 0], x[x[:, 0] > 0], x[:, V > 0]], M),
    "take along": (lambda x: pt.take_along_axis(x, pt.argsort(x, 0), 0), M),
    "set": (lambda x, y: [x[1].set(y), x[:, 1:3].set(y[0]), x[::-2].inc(y)], M, V),
    "scatter": (lambda x, y, i: [x[i].inc(y), x[i, i].inc(y), x[i[:2]].set(y)], M, V, AT),
    "masked update": (lambda x, y: [x[x > 0].set(y), x[x[:, 0] < 0].inc(y)], M, 2.5),
    "permute rows": (lambda x: pt.permute_row_elements(x, [2, 0, 3, 1], True), M),
    "interp": (lambda x, y: pt.interp(x, np.arange(-2.0, 2), y), LONG, V),
    "dot": (lambda x, y, v: [x @ y, x @ v, v @ y, v @ v, pt.outer(v, v)], M, N, V),
    "stacked dot": (lambda x, y: [x @ y, pt.tensordot(x, y, 1), pt.matvec(x, y[:, 0])], T, N),
    "einsum": (lambda x, y: pt.einsum("abc,cb,cd->da", x, y, y), T, N),
    "kron": (linalg.kron, M, N),
    "block diagonal": (linalg.block_diag, M, STACK),
    "inverse": (lambda x: [linalg.inv(x), linalg.det(x), *linalg.slogdet(x)], STACK),
    "pinv": (linalg.pinv, T),
    "expm": (linalg.expm, STACK * [[[0.1]], [[2.5]]]),
    "matrix power": (lambda x: linalg.matrix_power(x, 3), SQUARE),
    "norms": (lambda x: [linalg.norm(x), linalg.norm(x, 1), linalg.norm(x[0], 3)], M),
    "cholesky": (lambda x: [linalg.cholesky(x), linalg.cholesky(x, lower=False)], SPD),
    "solve": (lambda a, b: [linalg.solve(a, b), linalg.solve(a, b.T, b_ndim=1)], STACK, N[:, :2]),
    "symmetric solve": (
        lambda a, b: [linalg.solve(a + a.mT, b, assume_a=kind) for kind in ("pos", "sym")],
        SPD,
        N,
    ),
    "triangular": (
        lambda a, b: [
            linalg.solve_triangular(a, b, lower=True, trans=1),
            linalg.solve_triangular(a, b[:, 0], unit_diagonal=True),
            linalg.cho_solve((linalg.cholesky(a), True), b),
        ],
        SPD,
        N,
    ),
    "eigh": (lambda x: [(parts := linalg.eigh(x, lower=False))[0], parts[1] ** 2], SPD[0]),
    "generalised eigh": (lambda a, b: [linalg.eigvalsh(a, b), linalg.eigh(a, b)[1] ** 2], *SPD),
    "svd": (lambda x: [part**2 for part in linalg.svd(x, full_matrices=False)], M),
    "singular values": (lambda x: linalg.svd(x, compute_uv=False), T),
    "qr": (lambda x: linalg.qr(pt.specify_shape(x, N.shape), mode="economic"), N),
    "lu": (lambda x: [*linalg.lu(x), *linalg.lu(x, permute_l=True)], SQUARE),
    "lu solve": (lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b), STACK, V),
    "lyapunov": (
        lambda a, q: linalg.solve_discrete_lyapunov(*(pt.specify_shape(x, (4, 4)) for x in (a, q))),
        SQUARE / 4,
        SPD[0],
    ),
    "convolve": (
        lambda x, y: [signal.convolve1d(x, y, m) for m in ("full", "valid", "same")],
        LONG,
        V,
    ),
    "stacked convolve": (lambda x, y: signal.convolve1d(x, y, "valid"), T, LONG),
    "convolve2d": (
        lambda x, y: [signal.convolve2d(x, y, m) for m in ("full", "valid")],
        T,
        M[:2, :3],
    ),
    "vectorize": (_vectorized("(n),(m)->(k)", lambda x, y: pt.join(0, x[1:], y).cumsum()), T, V),
    "vectorize an index": (_vectorized("(n),()->(m)", lambda x, i: x[i].inc(1)), M, AT[:3]),
    "vectorize a slice": (
        _vectorized("(n),()->(m)", lambda x, i: x[i : i + 2]),
        M,
        np.array([2, 0, 1]),
    ),
    "op from graph": (lambda x: OpFromGraph([y := x.type()], [y * 2, y.sum()])(x), V),
    "custom gradient": (_custom_gradient, V, W),
    "stacked custom gradient": (_vectorized("(n),(n)->(n)", _custom_gradient), M, W),
    "gradient ops": (
        lambda x: [
            gradient.zero_grad(x) * x,
            gradient.disconnected_grad(x) * x,
            gradient.grad_clip(x, -0.1, 0.1),
            gradient.grad_scale(x, 3),
        ],
        V,
    ),
    "hessian": (lambda x: gradient.hessian((x**3).sum() * x[0], x), V),
    "jacobian": (lambda x: gradient.jacobian(pt.sin(x).cumsum(), x, vectorize=True), V),
    "assert": (lambda x: pytensor.raise_op.Assert("fine")(x, (x < 9).all()), V),
    "ifelse": (lambda x, y: pytensor.ifelse(x[0] > y[0], [x * 2, y], [y, x]), V, W),
    "ifelse of two lengths": (lambda x, y: pytensor.ifelse(x[0] > 9, x, y[1:]) * 2, V, LONG),
    "ifelse is lazy": (lambda x, i: pytensor.ifelse(i < x.shape[0], x[i], x[0]), V, 2),
    "scalars": (lambda x: pt.as_tensor(ps.exp(pt.scalar_from_tensor(x)) + 1), 0.5),
    "sparse product": (lambda x: [sparse.dot(CSR, x), sparse.dot(x.T, CSR.T)], N),
    "structured product": (lambda x: sparse.structured_dot(sparse.as_sparse(CSR), x), N),
}
ROUGH = {
    "bits": (lambda x, y: [x & y, x | y, x ^ y, ~x, ~(x > 0)], INTS, AT),
    "casts": (lambda x: [x.astype(kind) for kind in ("bool", "int8", "float32")], V * 3),
    "scalar loop": (_scalar_loop, POSITIVE),
    "composite": (_composite, M, V),
    "ranges": (lambda n: [pt.arange(n), pt.arange(9, n, -2), pt.arange(0.5, n, 0.75)], 5),
    "eye": (lambda n: [pt.eye(n), pt.eye(n, 3, -1, "int8"), pt.tri(n), pt.linspace(0, 1, n)], 5),
    "bartlett": (lambda n: [pt.bartlett(n), pt.bartlett(1)], 6),
    "nonzero": (lambda x: [*pt.nonzero(x > 0), pt.flatnonzero(x < 0)], M),
    "unique": (lambda x: pt.unique(x, True, True, True), np.array([[3, 1, 3], [0, 1, 3]])),
    "bincount": (lambda x: pt.bincount(abs(x), minlength=2), INTS),
    "searchsorted": (lambda x, y: pt.searchsorted(x, y, "right", pt.argsort(x)), V, M),
    "choose": (lambda x, i: [pt.choose(i, x, mode) for mode in ("wrap", "clip")], M, INTS),
    "unravel": (lambda i: [x for o in "CF" for x in pt.unravel_index(abs(i), (2, 3), o)], INTS),
    "ravel": (lambda i, j: pt.ravel_multi_index((i, j), (3, 4), "wrap", "F"), INTS, AT),
    "repeated update": (
        lambda x, i: [x[i].set(x[:4]), pt.inc_subtensor(x[i], 1, ignore_duplicates=True)],
        LONG,
        AT,
    ),
    "empty": (lambda x: [x.sum(), x.prod(0), x[::-1], x @ x.T, pt.logsumexp(x)], np.ones((0, 3))),
    "one triangle": (
        lambda a, b: [linalg.solve(a, b, assume_a=kind, lower=True) for kind in ("pos", "sym")],
        SPD,
        N,
    ),
    "lstsq": (lambda a, b: [*linalg.lstsq(a, b, -1), *linalg.lstsq(a.T, b[:3], 0.5)], N, SQUARE),
    "tensor solves": (
        lambda a, b: [
            linalg.tensorinv(a, 1),
            linalg.tensorsolve(a, b),
            linalg.tensorsolve(a.T, b, (1, 0)),
        ],
        SQUARE.reshape(4, 2, 2),
        V,
    ),
    "not definite": (linalg.cholesky, -SPD),
    "full qr": (lambda x: [*linalg.qr(x), linalg.qr(x, mode="r")], N),
    "lu indices": (lambda x: linalg.lu(x, p_indices=True), SQUARE),
    "sparse arithmetic": (
        lambda x: sparse.dense_from_sparse((sparse.csr_from_dense(x) * sparse.as_sparse(CSR)).T),
        M,
    ),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_values_and_gradients(name):
    check(*SMOOTH[name])


@pytest.mark.parametrize("name", ROUGH)
def test_values(name):
    check(*ROUGH[name], gradient=False)


NAMED = {
    "broadcast": lambda x, y: px.math.exp(x) * y + y.sum("c"),
    "dot": lambda x, y: x.dot(y, dim="c"),
    "index": lambda x, y: x.isel(b=px.as_xtensor(AT, dims=["i"]), c=slice(1, None), a=0),
    "update": lambda x, y: x.isel(a=1).inc(y.isel(d=0)),
    "stack": lambda x, y: x.stack({"z": ["c", "a"]}).unstack({"z": {"p": 2, "q": 4}}),
    "concat": lambda x, y: px.concat([x, y], "c").cumsum("c").transpose("d", ...),
    "expand": lambda x, y: px.broadcast(x, y)[1].expand_dims(e=1).squeeze("e").rename(a="f"),
    "solve": lambda x, y: px.linalg.solve(y + np.float64(3), x, dims=["d", "c"]),
}


@pytest.mark.parametrize("name", NAMED)
def test_named_dims(name):
    def build(x, y):
        return NAMED[name](
            px.as_xtensor(x, dims=("a", "b", "c")), px.as_xtensor(y, dims=("d", "c"))
        ).values

    check(build, T, SQUARE, gradient=False)
