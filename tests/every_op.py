"""A function whose file holds every kind of record, from which those in `saved/` were made."""

from inspect import signature

import dimwise as dw
import loops
import numpy as np
from dimwise._core import elementwise
from families import FAMILIES
from support import DTYPES, as_list

rng = np.random.default_rng(0)
ARGUMENTS = {
    "x": rng.uniform(0.1, 0.9, (3, 4)),
    "v": rng.uniform(0.1, 0.9, 4),
    "a": rng.uniform(0, 1, (3, 3)) + 2 * np.eye(3),
    "i": np.array([2, 0, 2, -1, 1]),
    "k": np.int8(2),
}
DRAWS = 20_000

OF_ONE = """negative abs sign reciprocal isnan isinf isfinite signbit floor ceil trunc rint sqrt
    cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
    arctanh erf erfc erfcx ndtr log_ndtr ndtri gammaln digamma expit logit softplus erfinv erfcinv
    erfcxinv gamma trigamma i0 i1 i0e i1e"""
OF_TWO = """add subtract multiply divide floor_divide remainder fmod power maximum minimum equal
    not_equal less less_equal greater greater_equal copysign nextafter hypot logaddexp arctan2
    betaln xlogy xlog1py owens_t gammainc gammaincc gammaincinv gammainccinv log_gammainc
    log_gammaincc gamma_log_density log_gammainc_da log_gammaincc_da iv ive kv kve log_ive log_kve
    log_iv_dv log_kv_dv jv"""
OF_THREE = """betainc betaincc betaincinv log_betainc log_betaincc beta_log_density log_betainc_da
    log_betainc_db log_betaincc_da log_betaincc_db"""
OF_BITS = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"


def _scalar_ops(x, v, i):
    operands = {OF_ONE: [v], OF_TWO: [v, x[0]], OF_THREE: [v, x[0], x[1]], OF_BITS: [i + 1, 2]}
    operands |= {"arccosh": [v + 1], "log1mexp": [-v], "polygamma": [2.0, v], "invert": [i]}
    operands |= {"where": [v > 0.5, v, x[0]], "ndtri_exp": [-v]}
    for names, values in operands.items():
        yield from ((name, elementwise(name, *values)) for name in names.split())
    for dtype in DTYPES:
        yield dtype.name, (v * 100).astype(dtype) + dw.asarray(np.arange(4).astype(dtype))


def _structure(x, v, i, k):
    n, m = x.shape
    yield "views", [x[1:, ::-2], x[-1], x.T[None], dw.sliding_window_view(v, 2)]
    yield "gathers", [x[i], x[i, i], x[:, v > 0.5], dw.nonzero(x > 0.5)[1]]
    yield "scatters", [x.at[i].add(v), x.at[::2].set(v)]
    yield "reshapes", [x.reshape(-1), x.reshape(-1, 2), dw.concatenate([x, x], 1)]
    yield "sizes", [dw.arange((n * m + 1) // 2 % 5), dw.ones(k) * dw.asarray(m), v[:k]]
    yield "reductions", [x.sum(0), x.prod(), x.max(1), x.min(0), x.argmax(0), x.argmin(1)]
    yield "running", [dw.cumsum(x, 1), dw.cumprod(x, 0), dw.grad(dw.cumprod(v).sum(), v)]
    yield "sorting", [dw.sort(x), dw.argsort(x, 0), dw.stop_gradient(v)]
    yield "searching", [dw.searchsorted(dw.sort(v), v, side) for side in ["left", "right"]]

    labels = ["é", 7, 0.5, True, np.datetime64("2000-01-01"), np.timedelta64(1, "D")]
    kind = dw.Dim("kind", labels=labels)
    y = dw.asarray(np.arange(6.0), dims=[kind]) * v[0]
    yield "dims", [y[::-2], y.sel(kind=[0.5, "é"]).rename(kind="sort"), y[y.argmax()]]


def _matrices(a, x):
    la, gram = dw.linalg, a @ a.T
    yield "solves", [la.solve(a, x), la.solve_triangular(a, x, lower=True), la.cholesky(gram)]
    yield "unit solve", la.solve_triangular(a, x, unit_diagonal=True)
    slope = dw.grad(la.det(a), a)
    yield "determinants", [la.det(a), *la.slogdet(a), slope, dw.grad((slope**2).sum(), a)]
    parts = [*la.eigh(gram), *la.qr(x, "complete"), *la.svd(x, False), la.svdvals(x)]
    yield "decompositions", [part**2 for part in parts]


def _draws(v, a):
    """Streams are pinned by their numbers. Of each family only the law is, under "mean of"."""
    rng, gram, counts = dw.random.Generator(), a @ a.T, np.array([3, 5, 2])
    yield "streams", [rng.random(3), dw.random.Generator("named").random(3), rng.normal(v)]
    yield "steps", dw.scan(lambda total, x: (total + rng.uniform(0, x), total), 0.0, v)[1]
    yield "density", dw.logp(rng.multivariate_normal(a[0], gram), a[1])
    laws = {family.name: family.ordinary[0] for family in FAMILIES} | {
        "integers": (2, 9),
        "categorical": (counts / 10,),
        "multivariate_normal": (a[0], gram),
        "multivariate_t": (a[0], gram, 4.0),
        "matrix_normal": (a, gram, a.T @ a),
        "dirichlet": (v,),
        "multinomial": (4, counts / 10),
        "dirichlet_multinomial": (v, 4),
        "multivariate_hypergeometric": (counts, 4),
        "wishart": (5.0, gram / 20),
        "invwishart": (5.0, gram),
        "lkj": (3, 2.0),
    }
    draws = {name: getattr(rng, name)(*law, size=DRAWS) for name, law in laws.items()}
    draws["factor"] = rng.multivariate_normal(a[0], size=DRAWS, chol=dw.tril(a))
    draws["unsigned"] = rng.integers(1, 4, DRAWS, "uint64")
    draws["permuted"] = rng.permuted(dw.broadcast_to(v, (DRAWS, 4)), axis=1)
    lanes = {v: dw.broadcast_to(v, (DRAWS, 4))}
    draws["choice"] = dw.vmap(rng.choice(3, 2, replace=False, p=counts / 10), lanes)
    # The derivative of a draw holds its primitive variates.
    for family in FAMILIES:
        method, law = getattr(rng, family.name), family.ordinary[0]
        given = signature(method).bind(*law, size=DRAWS).arguments
        for name in family.smooth.split()[:1]:
            moved = method(**given | {name: given[name] + v[0] / 100})
            draws[f"slope of {family}"] = dw.jvp(dw.sin(moved), v, dw.ones(4))
    for name, draw in draws.items():
        yield f"mean of {name}", dw.arctan(draw.astype("f8")).mean(0)


def build():
    """The inputs, and the outputs by name."""
    row, m = dw.Dim("row"), dw.size("m")
    x, v = dw.tensor("x", (row, m)), dw.tensor("v", (4,))
    a, k = dw.tensor("a", (3, 3)), dw.tensor("k", (), "int8")
    i = dw.tensor("i", (dw.size("p"),), "int64", indexes=row)
    plain = x.rename(row=None)
    examples = loops.examples(plain, dw.outer(v, v), v, i).items()
    control = [(name, run(dw, *operands)) for name, (run, *operands) in examples]
    groups = [*_scalar_ops(x, v, i), *_structure(plain, v, i, k), *_matrices(a, plain), *control]
    return [x, v, a, i, k], {
        f"{name} {at}": output
        for name, outputs in [*groups, *_draws(v, a), ("by dim", x[i])]
        for at, output in enumerate(as_list(outputs))
    }
