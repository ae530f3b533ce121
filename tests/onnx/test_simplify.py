"""What `simplify` removes, and what it must leave."""

import dimwise as dw
import numpy as np
import onnx
import pytest
from oracle import check_simplified, feeds, model, run, session

STORED = """int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] rest = {-1}, int64[2] heads = {2, 3}, float unit = {1}, float nothing = {0},
    int64[6] no_pads = {0,0,0,0,0,0}, bool yes = {1}"""
LENGTHS = """
    s = Shape(x)  a = Gather(s, zero)  b = Gather(s, one)
    n = Unsqueeze(a, first)  m = Unsqueeze(b, first)
"""


def ops(proto):
    return [node.op_type for node in proto.graph.node]


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (LENGTHS + "t = Concat<axis=0>(n, m, heads)  y = Reshape(x, t)", "Reshape"),
        (LENGTHS + "k = Mul(n, m)  t = Concat<axis=0>(k, heads)  y = Reshape(x, t)", None),
        (LENGTHS + "t = Concat<axis=0>(m, n, rest)  y = Reshape(x, t)", None),
        (LENGTHS + "t = Concat<axis=0>(n, m)  y = ConstantOfShape(t)", "Shape ConstantOfShape"),
        (LENGTHS + "t = Concat<axis=0>(heads, n, m, second)  y = Expand(x, t)", "Expand"),
        (LENGTHS + "t = Slice(x, first, m, second)  y = Relu(t)", "Relu"),
        (LENGTHS + "y = Slice(x, second, m, second)", "Slice"),
        ("a = Identity(x)  b = Cast<to=1>(a)  c = Dropout(b)  y = Relu(c)", "Relu"),
        ("a = Mul(x, unit)  b = Pad(a, no_pads)  c = Add(b, nothing)  y = Relu(c)", "Relu"),
        ("a = Relu(x)  b = Relu(x)  dead = Exp(x)  y = Add(a, b)", "Relu Add"),
        ("a = Transpose<perm=[1,2,0]>(x)  b = Transpose<perm=[2,0,1]>(a)  y = Neg(b)", "Neg"),
        ("a = Unsqueeze(x, first)  b = Squeeze(a, first)  y = Neg(b)", "Neg"),
        ("a = Slice(x, first, rest, first)  y = Slice(a, second, rest, second)", "Slice"),
        ("s = Shape(x)  e = Expand(unit, s)  y = Sub(e, x)", "Sub"),
        ("two = Add(unit, unit)  root = Sqrt(two)  y = Div(x, root)", "Div"),
        ("y = Identity(x)", "Identity"),
        ("y = Shape<start=2>(x)", "Identity"),
        # Rounding is no no-op, and neither is turning -0 into +0 ahead of a division.
        ("a = Cast<to=6>(x)  y = Cast<to=1>(a)", "Cast Cast"),
        ("a = Mul(x, nothing)  b = Add(a, nothing)  y = Reciprocal(b)", "Mul Add Reciprocal"),
    ],
)
def test_rewrites_hold_at_every_size(body, left, tmp_path):
    simple = check_simplified(model("float[n,m,6] x", body, stored=STORED), tmp_path)
    assert left is None or ops(simple) == left.split()
    dims = simple.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param for dim in dims] == ["n", "m", ""]


def test_draws_and_unknown_operators_are_not_merged(tmp_path):
    body = """
        a = RandomUniformLike(x)  b = RandomUniformLike(x)  c = local.Counter(x)
        d = local.Counter(x)  y = Sum(a, b, c, d)
    """
    assert dw.onnx.simplify(model("float[n] x", body), tmp_path / "out.onnx").nodes_after == 5


def test_outputs_keep_their_names_and_order(tmp_path):
    body = "a = Relu(x)  y = Identity(a)  z = Relu(x)  w = Neg(y)"
    outputs = "float[n] z, float[n] x, float[n] y, float[n] w, float unit"
    simple = check_simplified(model("float[n] x", body, outputs, stored=STORED), tmp_path)
    onnx.checker.check_model(simple, full_check=True)
    assert sorted(ops(simple)) == ["Identity", "Neg", "Relu"]


def test_sizes_that_are_set_become_fixed(tmp_path):
    body = LENGTHS + "t = Concat<axis=0>(m, n, heads)  y = Reshape(x, t)"
    proto = model("float[n,m,6] x", body, "float[m,n,2,3] y", stored=STORED)
    dw.onnx.simplify(proto, tmp_path / "out.onnx", sizes={"n": 2, "m": 5})
    simple = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(simple, full_check=True)
    assert ops(simple) == ["Reshape"]
    assert onnx.printer.to_text(simple.graph).startswith("g (float[2,5,6] x) => (float[5,2,2,3] y)")


def test_an_initializer_that_can_be_overridden_is_not_folded(tmp_path):
    body = "twice = Add(k, k)  y = Mul(x, twice)"
    proto = model(
        "float[n] x, float k, float spare", body, stored="float k = {1}, float spare = {1}"
    )
    simple = check_simplified(proto, tmp_path)
    arrays = {"x": np.ones(1, np.float32), "k": np.array(3, np.float32)}
    assert run(session(simple), arrays)["y"] == 6
    assert [it.name for it in simple.graph.initializer] == ["k", "spare"]


def test_old_models_list_every_initializer_as_an_input(tmp_path):
    body = "twice = Add(k, k)  y = Mul(x, twice)"
    inputs, stored = "float[n] x, float[1] k", "float[1] k = {2}"
    proto = model(inputs, body, "float[n] y", stored=stored, ir_version=3, opset=8)
    simple = check_simplified(proto, tmp_path)
    onnx.checker.check_model(simple, full_check=True)
    assert (ops(simple), len(simple.graph.input)) == (["Mul"], 2)


@pytest.mark.parametrize("condition", ["yes", "c"])
def test_subgraphs_are_simplified_or_inlined(condition, tmp_path):
    def choice(output):
        return f"""{output} = If({condition}) <
            then_branch = a () => (float[n] t) {{
                k = Constant<value_float=2.0>()  [same] p = Mul(copy, k)  t = Identity(p)
            }},
            else_branch = b () => (float[n] t) {{ t = Identity(copy) }}>"""

    body = f"copy = Identity(x)  {choice('u')}  {choice('v')}  y = Add(u, v)"
    proto = model("float[n] x, bool c", body, "float[n] y", stored=STORED)
    for truth in (False, True):
        simple = check_simplified(proto, tmp_path, given={"c": truth})
    onnx.checker.check_model(simple, full_check=True)
    assert ops(simple) == (["Mul", "Add"] if condition == "yes" else ["If", "If", "Add"])


def test_a_large_constant_is_not_made_from_a_small_one(tmp_path):
    body = "big = ConstantOfShape(lengths)  y = Concat<axis=0>(x, big)"
    proto = model("float[n] x", body, stored="int64[1] lengths = {10000}")
    assert ops(check_simplified(proto, tmp_path)) == ["ConstantOfShape", "Concat"]


def test_a_dim_that_is_set_to_zero_gives_a_model_that_loads(tmp_path):
    body = "b = Shape<end=1>(x)  t = Concat<axis=0>(b, rest)  y = Reshape<allowzero=1>(x, t)"
    proto = model("float[b,2,3] x", body, stored="int64[1] rest = {-1}")
    dw.onnx.simplify(proto, tmp_path / "empty.onnx", {"b": 0})
    arrays = feeds(proto, {"b": 0})
    before, after = (session(it) for it in (proto, onnx.load(tmp_path / "empty.onnx")))
    assert after.run(None, arrays)[0].shape == before.run(None, arrays)[0].shape == (0, 6)
