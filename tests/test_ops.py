"""One table of examples for each op, and the checks that all must pass."""

import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dimwise as dw
import loops
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
from support import as_list, check, check_derivatives, check_vmap, declare

rng = np.random.default_rng(1)
A, B, V = rng.normal(size=(3, 4)), rng.normal(size=(3, 4)), rng.normal(size=4)
CUBE, UNIT = rng.normal(size=(2, 3, 4)), rng.uniform(0.1, 0.9, (3, 4))
ROWS, COLUMNS = np.array([2, 0, 2, -1, 1]), np.array([3, 3, 3, 0, -2])
WITH_ZEROS = np.array([[2.0, 0, 3, 0], [0, 1.5, -2, 0.5], [1, 2, 3, 4]])
SQUARES = (B[:, :3] * [[[0.2]], [[-0.3]]] + np.eye(3))[:, [1, 2, 0]]
DOMINANT = CUBE[..., 1:] / 2 + 3 * np.eye(3)
SIDES = [CUBE, A.T, DOMINANT]


def scipy_linalg(xp):
    return dw.linalg if xp is dw else scipy.linalg


def triangular_solves(xp, x, b):
    solve = partial(scipy_linalg(xp).solve_triangular, x, b)
    return [solve(), solve(lower=True), solve(trans="T", unit_diagonal=True)]


def cholesky_solves(xp, x, b):
    return [scipy_linalg(xp).cho_solve((x, lower), b) for lower in [False, True]]


def unsigned(parts):
    return [part * part for part in parts]


def square_bases(xp, x):
    """With one column to spare, that column is unique but for its sign."""
    return unsigned([*xp.linalg.qr(x, "complete"), *xp.linalg.svd(x), *xp.linalg.svd(x.T)])


def updated(xp, x, key, how, values):
    if xp is dw:
        return getattr(x.at[key], how)(values)
    if how == "add":
        np.add.at(x, key, values)
    else:
        x[key] = values
    return x


def function(name):
    return lambda xp, *operands: getattr(xp if hasattr(np, name) else xp.special, name)(*operands)


def of_shapes(name, *shapes):
    return lambda xp, x: getattr(xp.special, name)(*shapes, x)


def logarithm(name):
    def build(xp, *operands):
        if xp is dw:
            return getattr(dw.special, f"log_{name}")(*operands)
        return np.log(getattr(scipy.special, name)(*operands))

    return build


def erfcxinv(xp, y):
    def root(y):
        return scipy.optimize.brentq(lambda x: scipy.special.erfcx(x) - y, -5, 50, xtol=1e-15)

    return dw.special.erfcxinv(y) if xp is dw else np.vectorize(root)(y)


def flags_and_bits(xp, x, i):
    tests = [x != x[0], xp.isfinite(x), xp.signbit(x)]
    return [x * x, *tests, i ^ i[0], i << abs(i), i >> abs(i)]


def running(xp, x):
    extremes = [np.maximum.accumulate(x, axis=1), np.minimum.accumulate(x)]
    return [xp.cumsum(x, axis=0), xp.cumprod(x, axis=1), *extremes]


def ordering(xp, x, v):
    places = [xp.argsort(x, 0), x.argmax(1), x.argmin(), xp.searchsorted(xp.sort(v), x)]
    return [xp.sort(x), *places]


def foreign_sine(xp, x, phase=0.0):
    def derivative(operands, _, cotangent):
        return [cotangent * foreign_sine(dw, operands[0], phase + np.pi / 2)]

    if xp is not dw:
        return np.sin(x)
    return dw.callback(lambda x: np.sin(x + phase), x.type, x, derivative=derivative)


SHAPES = np.array([0.7, 1, 2.5, 6])
GAMMA_TAILS = "gammainc gammaincc gammaincinv gammainccinv"
BETA_TAILS = "betainc betaincc betaincinv"
ANYWHERE = """negative abs sign floor ceil trunc rint cbrt exp exp2 expm1 sin cos arctan sinh cosh
    tanh arcsinh erf erfc erfcx ndtr log_ndtr expit softplus"""
BETWEEN_0_AND_1 = "reciprocal sqrt log log2 log10 log1p tan arcsin arccos arctanh ndtri logit"
OF_TWO = """add subtract multiply divide floor_divide remainder fmod maximum minimum copysign
    nextafter hypot logaddexp arctan2"""

EXAMPLES = {
    **{name: (function(name), A) for name in ANYWHERE.split()},
    **{name: (function(name), UNIT) for name in BETWEEN_0_AND_1.split()},
    **{name: (function(name), A, V) for name in OF_TWO.split()},
    **{name: (function(name), V, UNIT) for name in ["xlogy", "xlog1py"]},
    **{name: (function(name), UNIT) for name in ["erfinv", "erfcinv"]},
    **{name: (of_shapes(name), A * 3) for name in ["i0", "i1", "i0e", "i1e"]},
    **{name: (function(name), UNIT + np.arange(-2, 2)) for name in ["gamma", "gammaln", "digamma"]},
    **{name: (function(name), SHAPES, UNIT) for name in GAMMA_TAILS.split()},
    **{name: (function(name), SHAPES, SHAPES[::-1], UNIT) for name in BETA_TAILS.split()},
    **{name: (function(name), SHAPES - 2, UNIT + 1) for name in ["iv", "ive", "kv", "kve"]},
    **{f"log_{f}": (logarithm(f), SHAPES, UNIT) for f in ["gammainc", "gammaincc", "ive", "kve"]},
    **{f"log_{f}": (logarithm(f), SHAPES, SHAPES[::-1], UNIT) for f in ["betainc", "betaincc"]},
    "erfcxinv": (erfcxinv, UNIT * 3),
    "tests and bits": (flags_and_bits, A, ROWS),
    "running": (running, A),
    "ordering": (ordering, A, V),
    "callback": (foreign_sine, A),
    "logsumexp": (lambda xp, x: xp.special.logsumexp(x, 1), A),
    "polygamma": (of_shapes("polygamma", np.arange(4)), UNIT + 1),
    "jv": (lambda xp, x: [xp.special.jv(v, x) for v in (0, 1, -1.5, SHAPES)], UNIT * 9),
    "ndtri_exp": (function("ndtri_exp"), -UNIT * [1, 2, 30, 900]),
    "betaln": (function("betaln"), UNIT * 9, SHAPES),
    "owens_t": (function("owens_t"), A, V),
    "far i0e and i1e": (lambda xp, x: [xp.special.i0e(x), xp.special.i1e(x)], V * 500),
    "log1mexp": (lambda xp, x: xp.log1p(-xp.exp(-x)), UNIT + np.arange(4)),
    "arccosh": (function("arccosh"), UNIT + 1),
    "far erfcx": (function("erfcx"), np.array([11.0, 13, 1e3])),
    "power": (function("power"), UNIT + 0.5, V),
    "constant powers": (lambda xp, x: [x**2, x**0, x**5, x**1, 2**x], WITH_ZEROS),
    "where": (lambda xp, x, v: xp.where(x > 0, x * x, v), A, V),
    "cast": (lambda xp, x, i: x[0, 0] * i.astype("f8") + (x > 0).sum(), A, ROWS),
    "stretch": (
        lambda xp, x, v: x[:, None] * v[:, None] + xp.broadcast_to(v, x.shape)[:, None],
        A,
        V,
    ),
    "slices": (lambda xp, x: [x[1:, ::-2], x[-1], x[:0], x[None, ::-1].T], A),
    "gather": (lambda xp, x, i, j: [x[i], x[i, j], x[:, j], x[i[:, None], j]], A, ROWS, COLUMNS),
    "constant mask": (lambda xp, x: x[np.array([True, False, True])], A),
    "computed mask": (lambda xp, x: x[xp.arange(x.shape[0]) % 2 == 0], A),
    "set": (lambda xp, x, i, v: updated(xp, x, i, "set", v[:, None] * x[0]), A, ROWS, ROWS * 0.3),
    "add at": (lambda xp, x, i, j: updated(xp, x, (i, j), "add", x[0, 0] * i), A, ROWS, COLUMNS),
    "set slice": (lambda xp, x, v: updated(xp, x, np.s_[::2, 1:], "set", v[1:]), A, V),
    "add slice": (lambda xp, x, v: updated(xp, x, np.s_[1], "add", v), A, V),
    "reshape": (lambda xp, x: [x.T.reshape(-1), x.reshape(-1, 2), x[0].reshape(-1, 2, 2)], CUBE),
    "concatenate": (lambda xp, x, y: xp.concatenate([x, y[:, 1:], x], 1), A, B),
    "sum": (lambda xp, x: [x.sum(), x.sum((0, 2)), x.mean(1, keepdims=True)], CUBE),
    "extremes": (lambda xp, x: [x.max(), x.min((0, 2)), x.max(1)], CUBE),
    "prod": (lambda xp, x: [x.prod(), x.prod(0), x.prod(1)], WITH_ZEROS),
    "matmul": (lambda xp, x, y, v: [x @ y.T, x @ v, v @ v, v @ x.mT], CUBE, A, V),
    "cholesky": (lambda xp, x: [xp.linalg.cholesky(x, upper=u) for u in [False, True]], DOMINANT),
    "solve": (lambda xp, x, b: [xp.linalg.solve(x, b), xp.linalg.solve(x.mT, b[:, 0])], SQUARES, A),
    "shared solve": (lambda xp, x, b: xp.linalg.solve(x, b), SQUARES[0], CUBE),
    "solve_triangular": (triangular_solves, DOMINANT[0], CUBE),
    "cho_solve": (cholesky_solves, DOMINANT, A),
    "inv": (lambda xp, x: xp.linalg.inv(x), SQUARES),
    "matrix_power": (lambda xp, x: [xp.linalg.matrix_power(x, n) for n in [-2, 0, 1, 5]], SQUARES),
    "pinv": (lambda xp, x: xp.linalg.pinv(x), A),
    "det": (lambda xp, x: [xp.linalg.det(x), *xp.linalg.slogdet(x)], SQUARES),
    "eigh": (lambda xp, x: [xp.linalg.eigvalsh(x, "U"), *unsigned(xp.linalg.eigh(x))], DOMINANT),
    **{f"qr {x.shape}": (lambda xp, x: [*xp.linalg.qr(x), xp.linalg.qr(x, "r")], x) for x in SIDES},
    **{f"svd {x.shape}": (lambda xp, x: unsigned(xp.linalg.svd(x, False)), x) for x in SIDES},
    "square bases": (square_bases, A.T),
    "kron": (lambda xp, x, y, v: [xp.kron(x, y), xp.kron(v, x)], A, B.T, V),
    "trace": (lambda xp, x: [xp.trace(x), xp.linalg.trace(x, offset=1)], CUBE),
    "norm": (
        lambda xp, x: [
            xp.linalg.norm(y, order) for y in [x, x[0]] for order in [None, 1, 2, -2, np.inf]
        ],
        A,
    ),
    **loops.examples(A, np.cos(np.outer(V, B[0])) / 2, V, ROWS),
}

NUMPY = SimpleNamespace(**{name: getattr(np, name) for name in np.__all__}, special=scipy.special)
NUMPY.scan, NUMPY.cond, NUMPY.while_loop = loops.scan, loops.cond, loops.while_loop


@pytest.mark.parametrize("name", EXAMPLES)
def test_types_and_values(name):
    build, *arrays = EXAMPLES[name]
    check(partial(build, dw), partial(build, NUMPY), *arrays)


@pytest.mark.parametrize("name", EXAMPLES)
def test_derivatives(name):
    build, *arrays = EXAMPLES[name]
    check_derivatives(partial(build, dw), *arrays)


@pytest.mark.parametrize("name", EXAMPLES)
def test_vmap(name):
    build, *arrays = EXAMPLES[name]
    check_vmap(partial(build, dw), *arrays)


# Draws have tables of their own, and the rest appear only as a function is compiled.
TESTED_ELSEWHERE = "key random_partition categorize shuffle check variable lu lu_solve region"
TESTED_ELSEWHERE += " cholesky_inverse matvec vecmat"


def test_every_op_has_an_example():
    crates = Path(__file__).parents[1] / "crates"
    wanted = re.findall(r'^    \w+ "(\w+)" \d', (crates / "scalar/src/op.rs").read_text(), re.M)
    for file in (crates / "graph/src/ops").glob("*.rs"):
        for body in re.findall(r"fn name\(&self\).*?\n    }", file.read_text(), re.S):
            wanted += re.findall(r'"(\w+)"', body)
    assert {"add", "matmul"} <= set(wanted)
    pending, seen = [], set()
    for build, *arrays in EXAMPLES.values():
        inputs, _ = declare(arrays, symbolic=True)
        outputs = as_list(build(dw, *inputs))
        cost = sum(output.sum() for output in outputs if output.dtype.kind == "f")
        gradients = dw.grad(cost, [x for x in inputs if x.dtype.kind == "f"])
        pending += [*outputs, *dw.rewrite(outputs), *gradients]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += node.inputs
    assert set(wanted) - {node.op for node in seen} == set(TESTED_ELSEWHERE.split())
