"""Derivatives: their types, untaken branches, stability and maps over lanes."""

import dimwise as dw
import numpy as np
import pytest
from dimwise import special
from support import assert_same, check_derivatives

n = dw.size("n")
t, x = dw.tensor("t"), dw.tensor("x", (n,))
LOG_NDTR_AT_MINUS_40 = -804.6084420137538, 40.02496884720726


def value_and_gradient(cost, variable, at):
    return dw.function([variable], [cost, dw.grad(cost, variable)])(at)


def bernoulli(p, y):
    return dw.where(y, dw.log(p), dw.log1p(-p))


def softmax(v):
    return dw.exp(v) / dw.exp(v).sum()


@pytest.mark.parametrize(
    ("density", "at", "value", "slope"),
    [
        (lambda t: bernoulli(special.expit(t), False), 40, -40, -1),
        (lambda t: dw.log(1 - 1 / (1 + dw.exp(-t))), 40, -40, -1),
        (lambda t: dw.log(1 - dw.minimum(dw.maximum(special.expit(t), 0), 1)), 800, -800, -1),
        (lambda t: bernoulli(dw.where(t > 0, special.expit(t), 0.5), False), 800, -800, -1),
        (lambda t: dw.log(dw.exp(t) / (1 + dw.exp(t))), -800, -800, 1),
        (lambda t: dw.log(special.expit(t.astype("f4")).astype("f8")), -800, -800, 1),
        (lambda t: special.xlog1py(1, -special.expit(t)), 800, -800, -1),
        (lambda t: special.xlogy(1, dw.exp(t)) - dw.exp(t), -800, -800, 1),
        (lambda t: 1 * dw.log(3 * dw.exp(t)) - dw.exp(t), -800, np.log(3) - 800, 1),
        (lambda t: dw.log(softmax(dw.asarray([t, 0]))[1]), 800, -800, -1),
        (lambda t: dw.log(dw.exp(dw.asarray([t, t - 2])).sum()), -900, -899.873071988957, 1),
        (lambda t: dw.log(1 + dw.exp(t)), 800, 800, 1),
        (lambda t: dw.log(1 + t), 1e-30, 1e-30, 1),
        (lambda t: dw.exp(t) - 1, 1e-30, 1e-30, 1),
        (lambda t: dw.log(1 - dw.exp(t)), -1e-30, np.log(1e-30), -1e30),
        (lambda t: dw.log(special.ndtr(t)), -40, *LOG_NDTR_AT_MINUS_40),
        (lambda t: dw.log(0.5 + 0.5 * special.erf(t / 2**0.5)), -40, *LOG_NDTR_AT_MINUS_40),
        (lambda t: dw.log(1 - special.ndtr(t)), 40, -804.6084420137538, -40.02496884720726),
        (lambda t: dw.expm1(t), -50, -1, 1.9287498479639178e-22),
        (lambda t: dw.tanh(t), 30, 1, 3.502604305078608e-26),
    ],
)  # fmt: skip
def test_stable_values_and_gradients(density, at, value, slope):
    np.testing.assert_allclose(value_and_gradient(density(t), t, at), [value, slope], rtol=1e-12)


def test_stabilising_keeps_what_is_really_nan_or_infinite():
    values = np.array([np.nan, np.inf, -np.inf, -1.0, 0.0, 2.0])
    for f in [
        lambda xp, x: xp.log(xp.exp(x) * x),
        lambda xp, x: xp.log(xp.exp(x) - 2),
        lambda xp, x: xp.log(xp.maximum(xp.exp(x), x)),
        lambda xp, x: xp.log(xp.where(x > 0, xp.exp(x), x)),
        lambda xp, x: xp.log(1 - xp.exp(x)),
        lambda xp, x: xp.log(xp.exp(x[1:]).sum()),
        lambda xp, x: xp.exp(xp.log(x)),
    ]:
        with np.errstate(all="ignore"):
            assert_same(f(dw, x).eval({x: values}), f(np, values))


@pytest.mark.parametrize(
    "cost",
    [
        dw.where(x > 0, dw.sqrt(x), 0).sum(),
        dw.where(x[::-1] > 0, (2 * dw.sqrt(x) / 2)[::-1], 0).sum(),
        dw.where(x[:, None] > 0, dw.sqrt(x)[:, None] * np.array([0.25, 0.75]), 0).sum(),
        dw.where(x > 0, (dw.sqrt(x)[:, None] * np.array([0.25, 0.75])).sum(1), 0).sum(),
        dw.where(x > 0, dw.sqrt(x)[:, None] @ np.ones(1), 0).sum(),
        dw.where(x[[2, 1, 0]] > 0, dw.sqrt(x)[[2, 1, 0]], 0).sum(),
        dw.sqrt(x)[x > 0].sum(),
        dw.sqrt(x)[2],
        dw.sqrt(x).at[:2].set(0).sum(),
    ],
)
def test_an_untaken_branch_puts_no_nan_into_the_gradient(cost):
    assert_same(dw.grad(cost, x).eval({x: [-1, 0, 4]}), [0, 0, 0.25])
    assert_same(dw.jvp(cost, x, 1).eval({x: [-1, 0, 4]}), 0.25)
    assert_same(dw.hessian(cost, x).eval({x: [-1, 0, 4]}), np.diag([0, 0, -1 / 32]))


def test_missing_data_stays_out_of_a_regression():
    design = np.array([[1, 2], [np.nan, 1], [3, 4]])
    residuals = (design @ x - np.array([1, np.nan, 1])) ** 2
    cost = dw.where(np.array([True, False, True]), residuals, 0).sum()
    assert_same(dw.grad(cost, x).eval({x: [0, 0]}), [-8.0, -12.0])


def test_a_taken_nan_stays():
    assert np.isnan(dw.grad(dw.where(t < 0, dw.sqrt(t), 0), t).eval({t: -1}))
    assert np.isnan(dw.grad(x.max(), x).eval({x: [1, np.nan]})).any()


def test_known_gradients():
    row = dw.zeros((1, 3)).at[0].set(x)
    assert_same(dw.grad((row**2).sum(), x).eval({x: [1, 2, 3]}), [2.0, 4.0, 6.0])
    beta = ((x - 1) * np.log([0.25, 0.75])).sum() - special.betaln(x[0], x[1])
    assert_same(dw.grad(beta, x).eval({x: [1, 1]}), [-0.38629436111989063, 0.7123179275482191])
    masked = dw.log((dw.exp(x) * np.array([1, 0], bool)).sum())
    assert_same(dw.grad(masked, x).eval({x: [1, 900]}), [1.0, 0.0])
    assert_same(dw.grad(x.max(), x).eval({x: [2, 1, 2]}), [0.5, 0, 0.5])


def test_any_order():
    derivative = dw.sin(2 * t)
    for _ in range(5):
        derivative = dw.grad(derivative, t)
    assert_same(derivative.eval({t: 0.3}), 32 * np.cos(0.6))


def test_a_variable_may_be_computed():
    p = special.expit(t)
    for_p, for_t = dw.grad(dw.log(p), [p, t])
    assert_same(np.array(dw.function([t], [for_p, for_t, dw.grad(for_p, p)])(0)), [2, 0.5, -4])


def test_stop_gradient_and_unused_variables():
    gradients = dw.grad(t * dw.stop_gradient(t), [t, x])
    assert_same(gradients[0].eval({t: 3}), 3.0)
    assert_same(gradients[1].eval({x: [1, 2]}), [0.0, 0.0])


def test_names_ride_through():
    country, state = dw.Dim("country"), dw.Dim("state", labels=["a", "b"])
    a, b = dw.tensor("a", (country,)), dw.tensor("b", (state,), "float32")
    table = dw.sin(a.by_name * b)
    assert [g.type for g in dw.grad(table.sum(), [a, b])] == [a.type, b.type]
    assert dw.jacobian(table, b).dims == ("country", "state", "state")
    assert dw.hessian(table.sum(), a).dims == ("country", "country")
    assert_same(dw.grad(table.sum(), a).eval({a: [0, 0, 0], b: [1, 2]}), [3.0, 3.0, 3.0])


@pytest.mark.parametrize("shape", [(2, 3), (dw.size("a"), dw.size("b"))])
def test_jacobian(shape):
    m, values = dw.tensor("m", shape), np.arange(6.0).reshape(2, 3)
    wide = dw.jacobian(m[..., None] * m[..., None] * np.ones(2), m).eval({m: values})
    assert_same(wide, np.einsum("ij,ia,jb,k->ijkab", 2 * values, np.eye(2), np.eye(3), np.ones(2)))
    narrow = dw.jacobian((m**2).sum(1), m).eval({m: values})
    assert_same(narrow, np.einsum("ib,ia->iab", 2 * values, np.eye(2)))


def test_a_gradient_keeps_the_requirements_of_its_cost():
    y = dw.tensor("y", (dw.size("m"),))
    with pytest.raises(dw.ShapeError):
        dw.grad((x + y).sum(), x).eval({x: [1, 2], y: [1]})


def test_derivatives_never_draw_again():
    rng = dw.random.Generator()
    check_derivatives(lambda mu, s: rng.normal(mu, s, size=(4, 3))[1:], [1.0, 2, 3], 0.5)
    z = rng.normal(0, t, size=3)
    draws, slopes = dw.function([t], [z, dw.jacobian(z, t)])(2, seed=1)
    assert_same(slopes, draws / 2)


def test_what_has_no_derivative_is_refused():
    with pytest.raises(TypeError, match="greater"):
        dw.grad(t > 0, t)
    with pytest.raises(TypeError, match="float variable"):
        dw.grad(t, dw.tensor("i", (), "int64"))
    with pytest.raises(dw.ShapeError, match="scalar"):
        dw.grad(x, x)


def test_each_lane_draws_anew_unless_the_draw_is_shared():
    rng = dw.random.Generator()
    own, common = rng.normal(size=2), rng.normal(t, size=2)
    a, b = dw.function([x], dw.vmap([own, common], {t: x}, shared=[common]))([0, 10, 20], seed=1)
    assert len(np.unique(a)) == 6
    assert_same(b - [[0], [10], [20]], np.tile(common.eval({t: 0}, seed=1), (3, 1)))
    nested = dw.vmap(dw.vmap(own + t, {t: x}), {x: np.zeros((3, 3))})
    assert len(np.unique(nested.eval(seed=1))) == 18


def test_a_length_may_not_vary_between_lanes():
    with pytest.raises(dw.ShapeError, match="lane"):
        dw.vmap(x[x > 0].sum(), {x: dw.tensor("xs", (3, n))})
    same_mask = dw.vmap((x[x > 0] * t).sum(), {t: np.array([1.0, 2.0])})
    assert_same(same_mask.eval({x: [1, -1, 2]}), [3.0, 6.0])


@pytest.mark.parametrize(
    "cost",
    [
        lambda xp, x: xp.log1p(x[0] * xp.exp(x[1])),
        lambda xp, x: xp.log(1 + x[1] ** 2 / xp.exp(x[0])),
        lambda xp, x: xp.log1p(xp.where(x > 1, xp.exp(x), x)).sum(),
        lambda xp, x: xp.log(xp.exp(x[0]) + x[1] ** 2),
        lambda xp, x: xp.log((xp.exp(x) * xp.sqrt(x + 1) * np.array([0.0, 2.0])).sum()),
        lambda xp, x: xp.log(xp.exp(x[1]) - xp.exp(x[0])),
        lambda xp, x: xp.log(1 - 2 / (2 + xp.exp(x))).sum(),
        lambda xp, x: xp.log(xp.logaddexp(0, x)).sum(),
        lambda xp, x: (np.array([0.0, 2.0]) ** (x + 2)).sum(),
    ],
)
def test_stabilising_is_right_at_negative_and_zero_terms(cost):
    values = np.array([-0.5, 0.0])
    f = dw.function([x], cost(dw, x))
    assert_same(f(values), cost(np, values))
    assert "budget" not in f.explain()
    check_derivatives(lambda x: cost(dw, x), values)


@pytest.mark.parametrize(
    ("expression", "at", "value"),
    [
        (lambda t: 1 / (1 - dw.exp(t)), 0, np.inf),
        (lambda t: dw.log1p(-special.erf(t)), 1e-20, -1.1283791670955126e-20),
        (lambda t: dw.log1p(-special.erfc(t) / 2), 7, -2.091912803889707e-23),
        (lambda t: dw.log(dw.exp(t) - 1), 800, 800),
        (lambda t: dw.log(dw.exp(t) - dw.exp(t - 1)), -900, -900 + np.log1p(-np.exp(-1))),
        (lambda t: dw.log(1 - 2 / (2 + dw.exp(t))), -800, -800 - np.log(2)),
        (lambda t: dw.log((np.array([0.25, 0.75]) * dw.exp(t)).sum()), -900, -900),
    ],
)
def test_tails_keep_their_digits(expression, at, value):
    np.testing.assert_allclose(expression(t).eval({t: at}), value, rtol=1e-12)


def test_a_gradient_holds_the_nodes_of_its_cost():
    y = t + 1
    gradient = dw.grad(y**3, t)
    assert_same(dw.grad(gradient, y).eval({t: 1}), 12.0)
    assert_same(dw.vmap(gradient, {y: np.arange(3.0)}).eval({t: 1}), [0.0, 3.0, 12.0])
    assert_same(dw.replace(gradient, {y: 5.0}).eval({t: 1}), 75.0)


def test_the_gradient_of_a_part_of_a_draw_costs_a_part():
    z = dw.random.Generator().normal(t, 1, size=(10**6, 10**6))[0, :3]
    draws, gradient = dw.function([t], [z, dw.grad((z**2).sum(), t)])(1, seed=0)
    assert_same(gradient, 2 * draws.sum())


def test_a_running_product_leaves_out_its_unused_tail():
    cost = dw.where(x > 0, dw.cumprod(dw.sqrt(x)), 0).sum()
    assert_same(dw.grad(cost, x).eval({x: [4, -1]}), [0.25, 0])


def test_scalar_factors_do_not_overflow_together():
    cost = (dw.exp(x) * dw.exp(t) * dw.exp(t)).sum()
    assert_same(dw.grad(cost, x).eval({x: [-700], t: 400}), [np.exp(100)])


def test_a_masked_update_can_be_mapped():
    rows = dw.vmap(x.at[x > 0].set(0), {x: np.array([[1.0, -1], [-2, -3]])})
    assert_same(rows.eval(), [[0.0, -1], [-2, -3]])


@pytest.mark.parametrize("copies", [1, 2])
def test_an_infinite_slope_stays_in_its_own_entry_of_a_jacobian(copies):
    """With more results than variables, the Jacobian is taken forwards."""
    x = dw.tensor("x", (3,))
    slopes = dw.jacobian(dw.tile(dw.sqrt(x), copies), x).eval({x: [0, 4, np.nan]})
    np.testing.assert_array_equal(slopes, np.tile(np.diag([np.inf, 0.25, np.nan]), (copies, 1)))
    curvatures = dw.hessian((x**1.5).sum(), x).eval({x: [0, 1, 9]})
    np.testing.assert_array_equal(curvatures, np.diag([np.inf, 0.75, 0.25]))
