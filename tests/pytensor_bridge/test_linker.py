"""Functions in `mode="DIMWISE"`: state, generators, errors and foreign ops."""

import copy
import pickle
import warnings

import dimwise as dw
import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import scipy.sparse
from dimwise.pytensor import FallbackWarning, Translator
from pymc.logprob.utils import ParameterValueError
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import fft, optimize
from python_linker import PYTHON, assert_same, check


def function(inputs, outputs, **options):
    return pytensor.function(inputs, outputs, mode="DIMWISE", **options)


def test_one_function_takes_any_lengths_and_returns_its_own_memory():
    x, y = pt.dvectors("x", "x")
    f = function([x, y], [x, x, x[::-1], x.sum() + y, pt.constant([1, 2])])
    for count in (3, 0, 1):
        given = np.arange(float(count))
        first, second, backwards, total, fixed = f(given, [1, 2])
        assert_same([first, backwards, fixed], [given, given[::-1], [1, 2]])
        assert total.tolist() == [given.sum() + 1, given.sum() + 2]
        assert not any(np.shares_memory(first, other) for other in (given, second, backwards))
        fixed += 1


def test_shared_variables_and_updates():
    total, step = pytensor.shared(np.zeros(2)), pt.dvector()
    f = function([step], total, updates={total: total + step})
    assert [f([1, 2]).tolist() for _ in range(2)] == [[0, 0], [1, 2]]
    total.set_value(np.ones(3))
    f([1, 2, 3])
    assert total.get_value().tolist() == [2, 3, 4]
    other = pytensor.shared(np.zeros(1))
    f.copy(swap={total: other})([5])
    assert (other.get_value().tolist(), len(total.get_value())) == ([5], 3)


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_generators_are_read_at_each_call_and_advanced_only_by_an_update(kind):
    rng = pt.random.shared_rng(np.random.Generator(kind(1)))
    after, x = rng.normal(size=3)
    still, moving = function([], x), function([], x, updates={rng: after})
    first = still()
    assert still().tolist() == moving().tolist() == first.tolist()
    second = moving()
    assert not np.isin(second, first).any()
    rng.set_value(np.random.Generator(kind(1)))
    assert [moving().tolist(), moving().tolist()] == [first.tolist(), second.tolist()]


@pytest.mark.filterwarnings("ignore:.*already been used")
def test_two_draws_from_one_state_are_the_same_draw():
    rng = pt.random.shared_rng(seed=1)
    (after, x), (again, y) = (rng.multivariate_normal(np.zeros(40), np.eye(40)) for _ in range(2))
    outputs = [x[:2], y[:3], after.normal(size=2)[1], again.normal(size=2)[1]]
    for x, y, z, w in (
        function([], outputs)(),
        dw.function([], list(map(Translator(), outputs)))(),
    ):
        assert x.tolist() == y[:2].tolist() != z.tolist() == w.tolist()


def test_a_generator_may_be_an_argument_and_a_result():
    rng = pt.random.rng("rng")
    f = function([rng], list(rng.uniform()))
    given = np.random.default_rng(1)
    before = copy.deepcopy(given.bit_generator.state)
    after, x = f(given)
    assert given.bit_generator.state == before
    assert f(given)[1] == x != f(after)[1] == f(after)[1]


def test_a_generator_made_from_a_seed():
    seed = pt.lscalar()
    f = function([seed], pt.random.default_rng(seed).normal()[1])
    assert f(1) == f(1) != f(2)


def test_a_failed_assertion_raises_its_own_exception():
    x = pt.dscalar()
    f = function([x], CheckAndRaise(ArithmeticError, "too small")(x, x > 0) * 2)
    assert f(1) == 2
    with pytest.raises(ArithmeticError, match="too small"):
        f(-1)


def test_what_checks_of_parameters_do():
    sigma = pt.dscalar()
    logp = pm.logp(pm.Normal.dist(0, abs(sigma)), 0.0) + pm.logp(pm.Bernoulli.dist(sigma + 2), 1)
    with pytest.raises(ParameterValueError, match="0 <= p <= 1"):
        function([sigma], logp)(1)
    f = pm.compile([sigma], logp, mode="DIMWISE")
    assert f(1) == f.copy()(1) == pickle.loads(pickle.dumps(f))(1) == -np.inf
    with pm.Model(check_bounds=False):
        assert np.isfinite(pm.compile([sigma], logp, mode="DIMWISE")(1))
    given = {sigma: dw.asarray(1.0)}
    assert Translator(given)(logp).eval() == -np.inf
    assert np.isfinite(Translator(given, check_parameters=False)(logp).eval())
    with pytest.raises(ValueError, match="check_parameters must be"):
        Translator(check_parameters="ninf")


def test_a_length_that_happens_to_be_one_does_not_broadcast():
    x, y = pt.dvector("x"), pytensor.shared(np.ones(1), "y")
    with pytest.raises(dw.ShapeError):
        function([x], x + y)(np.ones(3))
    with pytest.raises(dw.ShapeError, match="axis 0 of y has length 1"):
        Translator({x: dw.tensor("x", 3)})(x + y)


def test_any_variable_may_be_given_and_the_hook_sees_the_rest():
    x = pt.dvector("x")
    inner = pt.exp(x)
    seen = []

    def after(variable, tensor):
        seen.append(variable)
        return dw.specify_shape(tensor, (dw.Dim("day", 2),))

    translate = Translator({inner: dw.asarray([1.0, 2.0])}, after=after)
    result = translate(outer := -inner)
    assert (seen, result.dims, result.eval().tolist()) == ([outer], ("day",), [-1, -2])
    assert translate(outer) is result
    with pytest.raises(pytensor.graph.utils.MissingInputError, match="no tensor is given for x"):
        translate(x + 1)


def test_deep_graphs_need_no_recursion():
    x = deep = branching = pt.dscalar()
    for _ in range(3000):
        deep = -deep
    for limit in range(30):
        branching = pytensor.ifelse(x > limit, x + limit, branching)
    assert function([x], [deep, branching])(12.5) == [12.5, 24.5]


def test_a_switch_keeps_nan_out_of_pytensors_gradient():
    x = pt.dvector()
    cost = pt.switch(x > 0, pt.switch(x < 5, -pt.sqrt(x) * pt.log(x), 1), 0).sum()
    assert function([x], pytensor.grad(cost, x))([-1, 0, 1, np.inf]).tolist() == [0, 0, -1, 0]


def test_the_branch_not_taken_cannot_fail():
    x, at = pt.dvector(), pt.lscalar()
    assert function([x, at], pytensor.ifelse(at < x.shape[0], x[at], x[0]))([4, 5], 9) == 4


class Cubes(Op):
    """The cubes of the positive elements, so its length is not known beforehand."""

    __props__ = ()

    def make_node(self, x):
        return Apply(self, [x], [pt.dvector()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = inputs[0][inputs[0] > 0] ** 3

    def pullback(self, inputs, outputs, cotangents):
        [x] = inputs
        return [x.zeros_like()[x > 0].set(3 * x[x > 0] ** 2 * cotangents[0])]


def test_an_unknown_op_runs_its_perform_and_warns_once():
    x = pt.dvector()
    with pytest.warns(FallbackWarning, match="Cubes") as caught:
        f = function([x], Cubes()(Cubes()(x) - 2))
    assert [warning.filename for warning in caught] == [__file__]
    assert f([1, -1, 2]).tolist() == [216]


def test_an_op_without_a_gradient_says_so():
    x, ours = pt.dvector(), dw.tensor("x", 2)
    with pytest.warns(FallbackWarning):
        result = Translator({x: ours})(pytensor.wrap_py([pt.dvector], [pt.dscalar])(np.sum)(x))
    with pytest.raises(TypeError, match="defines no pullback"):
        dw.grad(result, ours)


def minimum(a):
    x = pt.dscalar()
    [root, _] = optimize.minimize((x - a) ** 2 + pt.exp(x), x, optimizer_kwargs={"tol": 1e-12})
    return pytensor.graph.graph_replace(root, {x: pt.zeros(())})


SQUARE = np.array([[2.0, 0.5], [-0.7, 1.0]])
FOREIGN = {
    "own op": (lambda x: Cubes()(x), np.array([1.0, -1, 2])),
    "stacked": (pt.vectorize(lambda x: Cubes()(x * x), "(n)->(m)"), SQUARE),
    "hyp2f1": (lambda x: pt.hyp2f1(0.5, 1.5, 3.0, x), np.array([0.1, 0.6])),
    "sqrtm": (pt.linalg.sqrtm, SQUARE),
    "fft": (fft.rfft, SQUARE),
    "sylvester": (lambda a: pt.linalg.solve_continuous_lyapunov(a, a @ a), SQUARE),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_ops_without_a_rule_bring_their_gradients(name):
    with pytest.warns(FallbackWarning):
        check(*FOREIGN[name])


def test_an_op_with_an_inner_function():
    with pytest.warns(FallbackWarning):
        check(minimum, 1.5)


def test_complex_numbers_and_sparse_matrices_pass_through():
    x, z, s = pt.dmatrix(), pt.zvector(), pytensor.sparse.csr_dmatrix()
    outputs = [abs(pt.linalg.eig(x)[0] * z), z * 2j, pytensor.sparse.dot(s, x), s.T]
    arguments = [SQUARE, [1 + 2j, 3], scipy.sparse.csr_matrix(np.tril(SQUARE))]
    with pytest.warns(FallbackWarning):
        *ours, transposed = function([x, z, s], outputs)(*arguments)
    assert_same(ours, pytensor.function([x, z, s], outputs[:3], mode=PYTHON)(*arguments))
    assert (transposed != arguments[2].T).nnz == 0


def test_a_subclass_that_computes_something_else_does_not_take_the_rule_of_its_base():
    class Sevens(type(pt.random.normal)):
        def rng_fn(self, rng, loc, scale, size):
            return np.full(size, 7.0) + rng.integers(1000) * 1e-9

    rng = pt.random.shared_rng(seed=1)
    after, x = Sevens()(size=2, rng=rng, return_next_rng=True)
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        f = function([], x, updates={rng: after})
    np.testing.assert_allclose(first := f(), 7, atol=1e-6)
    assert first[0] != f()[0]
