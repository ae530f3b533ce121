"""Shapes, contents, requirements and diagnostics of small models with known answers."""

import dimwise as dw
import numpy as np
import onnx
import pytest
from oracle import check, conditions, evaluate, infer, model, shape


def test_squeeze_without_axes_has_no_rank_while_a_length_may_be_one():
    proto = model("float[n,1,3] x", "y = Squeeze(x)")
    result = check(proto)
    assert shape(result) is None
    assert [(it.node, it.severity) for it in result.diagnostics] == [("y", "warning")]
    assert shape(infer(proto, n=1)) == [3]


def test_backward_slice_of_an_empty_axis():
    stored = "int64[1] a = {-1}, int64[1] b = {-9223372036854775807}, int64[1] axis = {0}"
    proto = model("float[n] x", "y = Slice(x, a, b, axis, a)", stored=stored)
    assert shape(check(proto)) == ["n"]
    assert shape(infer(proto, n=0)) == [0]


def test_broadcasting_lists_what_it_assumes():
    proto = model("float[n] a, float[m] b", "y = Add(a, b)")
    result = check(proto)
    assert shape(result) == ["max(m, n)"]
    assert conditions(result, assumed=True) == ["n >= 1", "m >= 1"]
    assert conditions(result) == ["n == m or n == 1 or m == 1"]
    assert shape(infer(proto, n=0, m=1)) == [0]
    assert not infer(model("float[n] a, float[1] b", "y = Add(a, b)")).requirements


def test_an_assumption_that_the_model_rules_out_is_dropped():
    body = "t = Add(a, b)  y = MatMul(a, empty)"
    result = check(model("float[n] a, float[m] b, float[0,2] empty", body))
    assert conditions(result) == ["n == 0"]
    assert not conditions(result, assumed=True)


def test_a_computed_zero_copies_the_length():
    body = "s = Shape(x)  t = Mul(s, mask)  y = Reshape(x, t)"
    result = check(model("float[2,3] x", body, stored="int64[2] mask = {0, 1}"))
    assert result.values["t"].value.tolist() == [0, 3]
    assert shape(result) == [2, 3]


def test_a_decoder_with_an_empty_cache():
    body = """
        keys = Concat<axis=1>(cache, x)
        turned = Transpose<perm=[0,2,1]>(keys)
        scores = MatMul(x, turned)
        masked = Add(scores, mask)
        y = MatMul(masked, keys)
    """
    proto = model("float[2,seq,4] x, float[2,past,4] cache, float[total] mask", body)
    result = check(proto)
    assert (shape(result, "keys"), shape(result)) == ([2, "past + seq", 4], [2, "seq", 4])
    empty = {"seq": 3, "past": 0, "total": 3}
    assert all(evaluate(need.condition, empty) for need in result.requirements)


def test_part_of_a_shape():
    value = check(model("float[b,3,h,w] x", "y = Shape<start=1, end=-1>(x)"), [0, 2]).values["y"]
    assert (value.dtype, value.shape) == (np.int64, (2,))
    assert value.value.tolist() == [3, dw.size("h")]


def test_cropping_undoes_padding():
    body = """
        h = Shape(x)  r = Mod(h, four)  short = Sub(four, r)  extra = Mod(short, four)
        pads = Concat<axis=0>(zero, extra)  padded = Pad(x, pads)  y = Slice(padded, zero, h)
    """
    proto = model("float[h] x", body, stored="int64[1] four = {4}, int64[1] zero = {0}")
    result = check(proto, range(10))
    assert (shape(result, "padded"), shape(result)) == (["4*((h + 3)//4)"], ["h"])
    assert not result.requirements


@pytest.mark.parametrize("scale", [1 / 300, 1 / 3, 0.1, 0.7, 0.9, 1.1, 2, 0.5, 1 / 41, 2**0.5])
def test_resizing_by_a_float_agrees_with_the_runtime(scale):
    proto = model("float[n] x", "y = Resize(x, , s)", stored=f"float[1] s = {{{scale!r}}}")
    result = check(proto, [*range(1, 130), 299, 300, 301, 600, 2100, 41 * 47, 90_000])
    assert (result.resolved == 1) == (scale not in (1 / 41, 2**0.5))


def test_float_arithmetic_on_sizes_stays_exact():
    body = """
        s = Shape(x)  f = Cast<to=1>(s)  q = Div(f, seven)  c = Ceil(q)  p = Mul(c, seven)
        t = Cast<to=7>(p)  y = ConstantOfShape(t)
    """
    result = check(model("float[n] x", body, stored="float seven = {7}"), range(30))
    assert shape(result) == ["7*((n + 6)//7)"]
    assert not all(evaluate(it, {"n": 2**24 + 1}) for it in conditions(result, assumed=True))


def test_one_bounded_symbol_for_each_mask():
    body = """
        found = NonZero(mask)  rows = Transpose(found)  y = GatherND(x, rows)
        again = NonZero(mask)
    """
    result = check(model("float[n,m] x, bool[n,m] mask", body))
    ((count, most),) = result.unknown_lengths.items()
    shapes = [shape(result, name) for name in ["found", "rows", "y", "again"]]
    assert shapes == [[2, count], [count, 2], [count], [2, count]]
    assert most == dw.size("n") * dw.size("m")


def test_an_element_of_data_gives_the_same_length_wherever_it_is_used():
    body = """
        k = ReduceMax<keepdims=0>(x)  a = Range(zero, k, one)
        t = Unsqueeze(k, axis)  y = ConstantOfShape(t)
    """
    stored = "int64 zero = {0}, int64 one = {1}, int64[1] axis = {0}"
    result = check(model("int64[n] x", body, stored=stored), [1, 2], given={"x": 3})
    assert shape(result, "a") == shape(result) == list(result.unknown_lengths)


def test_sixty_strided_convolutions_stay_small():
    steps = (
        f"p{at} = Pad(x{at}, pads)  x{at + 1} = Conv<strides=[2]>(p{at}, w)" for at in range(60)
    )
    stored = "int64[6] pads = {0,0,1,0,0,1}, float[1,1,3] w = {1,1,1}"
    result = check(model("float[1,1,n] x0", " ".join(steps), "x60", stored=stored), [1, 9, 999])
    assert shape(result, "x60") == [1, 1, f"(n + {2**60 - 1})//{2**60}"]


def test_unnamed_dims_get_symbols_that_can_be_set():
    proto = model("float[?,?] x", "y = Transpose(x)")
    assert shape(infer(proto)) == ["x_dim1", "x_dim0"]
    assert shape(infer(proto, x_dim0=5)) == ["x_dim1", 5]
    saved = onnx.load_from_string(infer(proto).to_bytes())
    assert [it.dim_param for it in saved.graph.input[0].type.tensor_type.shape.dim] == [
        "x_dim0",
        "x_dim1",
    ]


def test_dims_that_are_no_identifiers():
    proto = model("float[a,b] x, float[c] past, float[d] mask", "y = Flatten<axis=0>(x)")
    names = ["batch size", "höhe", "past", "past + 1"]
    dims = [dim for value in proto.graph.input for dim in value.type.tensor_type.shape.dim]
    for dim, name in zip(dims, names, strict=True):
        dim.dim_param = name
    result = infer(proto)
    assert (shape(result), shape(result, "mask")) == ([1, "batch_size*höhe"], ["past_1"])
    assert shape(infer(proto, **{"batch size": 2, "höhe": 3})) == [1, 6]
    dims[3].dim_param = "2*past + höhe"
    assert shape(infer(proto), "mask") == ["höhe + 2*past"]


@pytest.mark.parametrize(("ir_version", "is_constant"), [(3, True), (4, False)])
def test_an_initializer_that_is_an_input_can_be_overridden(ir_version, is_constant):
    inputs, stored = "float[6] x, int64[2] s", "int64[2] s = {2, 3}"
    result = infer(model(inputs, "y = Reshape(x, s)", stored=stored, ir_version=ir_version))
    assert (shape(result) == [2, 3]) == is_constant
    assert list(result.inputs) == (["x"] if is_constant else ["x", "s"])


def test_constants_are_pooled():
    body = "a = Shape<start=1>(x)  b = Add(one, two)  c = Identity(one)  y = Shape(x)"
    result = infer(model("float[n,3] x", body, stored="int64[1] one = {1}, int64[1] two = {2}"))
    assert result.constants == [["one", "c"], ["two"], ["a", "b"]]
    assert result.values["b"].value.dtype == np.int64


def test_integers_that_would_wrap_are_not_claimed():
    body = "s = Shape(x)  small = Cast<to=3>(s)  y = Add(top, top)  z = Add(s, top)"
    proto = model("float[n] x", body, stored="int64[1] top = {9223372036854775807}")
    result = check(proto, [0, 1, 200])
    assert [result.values[name].value for name in ["small", "y", "z"]] == [None] * 3


POSITIONS = """
    n = Shape<start=1, end=2>(x)  table = ConstantOfShape(lengths)
    used = Slice(table, zero, n)  [embed] y = Add(x, used)
"""


def test_a_requirement_names_its_node_and_fails_with_both_shapes():
    stored = "int64[2] lengths = {512, 8}, int64[1] zero = {0}"
    proto = model("float[batch,seq,8] x", POSITIONS, stored=stored)
    result = check(proto, [0, 1, 2, 512])
    assert [(it.condition, it.node, it.op) for it in result.requirements] == [
        ("seq <= 512", "embed", "Add")
    ]
    assert shape(result) == ["batch", "seq", 8]
    with pytest.raises(dw.ShapeError, match=r'(?s)Add "embed".*\[batch, 600, 8\].*\[512, 8\]'):
        infer(proto, seq=600)


def test_positions_that_are_gathered_must_be_in_the_table():
    body = """
        s = Shape(x)  n = Squeeze(s)  at = Range(zero, n, one)  shifted = Add(at, one)
        table = ConstantOfShape(lengths)  y = Gather(table, shifted)
    """
    stored = "int64 zero = {0}, int64 one = {1}, int64[2] lengths = {512, 8}"
    proto = model("float[seq] x", body, stored=stored)
    assert conditions(check(proto, [0, 1, 511, 512])) == ["seq <= 511"]
    with pytest.raises(dw.ShapeError, match="index 512 is out of range"):
        infer(proto, seq=512)


@pytest.mark.parametrize(
    "halve",
    ["MaxPool<kernel_shape=[2], strides=[2]>({})", "Conv<strides=[2], pads=[1,1]>({}, w)"],
)
def test_skip_connections_demand_a_multiple(halve):
    down = [f"d{at + 1} = " + halve.format(f"d{at}") for at in range(5)]
    up = [
        f"r{at} = Resize({'d5' if at == 4 else f'u{at + 1}'}, , s)"
        f"  u{at} = Concat<axis=1>(r{at}, d{at})"
        for at in reversed(range(5))
    ]
    stored = "float[3] s = {1,1,2}, float[1,1,3] w = {1,1,1}"
    proto = model("float[1,1,height] d0", " ".join(down + up), "u0", stored=stored)
    result = check(proto, range(30, 100))
    assert [it for it in conditions(result) if it != "height >= 1"] == ["height % 32 == 0"]
    assert shape(result, "u0") == [1, 6, "height"]


def test_patches_demand_a_multiple_of_each_axis():
    body = """
        b = Shape<end=1>(x)  h = Shape<start=1, end=2>(x)  w = Shape<start=2>(x)
        rows = Div(h, k)  columns = Div(w, k)
        t = Concat<axis=0>(b, rows, k, columns, k)  y = Reshape(x, t)
    """
    result = check(model("float[b,h,w] x", body, stored="int64[1] k = {4}"), [0, 1, 4, 6, 8])
    assert {"h % 4 == 0", "w % 4 == 0"} <= set(conditions(result))


def test_an_unknown_operator_is_named_and_annotations_take_over():
    body = (
        "[first] a = local.Mystery(x)  b = Relu(a)  c = Relu(b)  y = Flatten<axis=0>(c)  z = Neg(x)"
    )
    result = infer(model("float[n,3] x", body, stored="float[n,7] c"))
    shapes = [shape(result, name) for name in "abcyz"]
    assert shapes == [None, None, ["n", 7], [1, "7*n"], ["n", 3]]
    (diagnostic,) = result.diagnostics
    assert (diagnostic.node, diagnostic.severity) == ("first", "warning")
    assert "unknown operator local.Mystery" in diagnostic.message


def test_a_missing_input_shape_is_named_at_its_first_use():
    body = "a = Relu(x)  b = Neg(a)  y = Reshape(b, s)"
    result = infer(model("float[] x", body, stored="int64[2] s = {2, 3}"))
    assert (shape(result, "b"), result.values["b"].dtype, shape(result)) == (
        None,
        "float32",
        [2, 3],
    )
    assert [(it.node, it.message) for it in result.diagnostics] == [
        ("a", 'the input "x" has no declared shape')
    ]


@pytest.mark.parametrize(
    ("declared", "severity"),
    [
        ("float[n,4]", "error"),
        ("float[n]", "error"),
        ("int64[n,3]", "error"),
        ("seq(float[n,3])", "error"),
        ("float[1,3]", "warning"),
        ("float[m,3]", "warning"),
        ("float[n,3]", None),
        ("float[rows,?]", None),
    ],
)
def test_false_annotations_are_reported_and_corrected(declared, severity):
    result = infer(model("float[n,3] x, float[m] other", "y = Relu(x)", f"{declared} y"))
    assert [it.severity for it in result.diagnostics] == [severity] * bool(severity)
    assert shape(result) == ["n", 3]
    assert not dw.onnx.infer(result.to_bytes()).diagnostics


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul(x, x)", "lengths 3 and 2 must be equal"),
        ("t = Transpose(x)  y = Add(x, t)", "cannot be broadcast"),
        ("y = Concat<axis=2>(x, x)", "axis 2 is out of range"),
        ("y = Reshape(x, five)", "cannot reshape"),
        ("y = Gather(x, five)", "index 5 is out of range"),
        ("y = Add(x, five)", "one element type"),
        ("y = Transpose<perm=[0,0]>(x)", "named twice"),
    ],
)
def test_a_model_that_cannot_run_is_refused(body, message):
    with pytest.raises(dw.ShapeError, match=message):
        infer(model("float[2,3] x", body, stored="int64[1] five = {5}"))


def test_sizes_and_models_are_checked():
    proto = model("float[n] x", "y = Relu(x)")
    assert dw.onnx.infer(proto, {"n": np.int32(3)}).values["y"].shape == (3,)
    assert dw.onnx.infer(bytearray(proto.SerializeToString())).resolved == 1
    with pytest.raises(ValueError, match=r'no input has a dim named "m".*\["n"\]'):
        infer(proto, m=1)
    with pytest.raises(ValueError, match="negative"):
        infer(proto, n=-1)
    with pytest.raises(TypeError, match="path, bytes"):
        dw.onnx.infer(3)


def test_a_length_that_the_exporter_baked_in_is_named_plainly():
    body = """
        b = Shape<start=1, end=2>(x)  heads = Mul(b, two)
        target = Concat<axis=0>(seven, heads, four)  y = Reshape(x, target)
    """
    stored = "int64[1] two = {2}, int64[1] four = {4}, int64[1] seven = {7}"
    result = check(model("float[s,b,8] x", body, stored=stored), (0, 1, 7))
    assert conditions(result) == ["s == 7"]


def test_a_choice_that_a_later_node_rules_out_is_dropped():
    body = """
        lengths = Shape<end=2>(x)  target = Concat<axis=0>(lengths, rest)
        n = Shape<start=1, end=2>(x)
        at = Squeeze(n)  positions = Range(zero, at, one)  all = Expand(positions, lengths)
        found = Gather(table, all)  y = Reshape(x, target)
    """
    stored = "int64[1] rest = {-1}, int64 zero = {0}, int64 one = {1}, float[3] table = {1, 2, 3}"
    result = check(model("float[b,s,4] x", body, stored=stored))
    assert conditions(result) == ["s <= 3", "b >= 1", "s >= 1"]


def test_what_always_holds_is_no_requirement():
    body = """
        n = Shape(x)  end = Add(n, one)  first = Slice(x, zero, one)
        longer = Concat<axis=0>(first, x)
        head = Slice(longer, zero, n)  tail = Slice(longer, one, end)  y = Sub(tail, head)
    """
    stored = "int64[1] zero = {0}, int64[1] one = {1}"
    assert conditions(check(model("float[t] x", body, stored=stored))) == []


def test_an_output_is_stated_by_all_that_is_demanded():
    body = "y = Slice(x, zero, most)  z = Add(x, y)  w = Concat<axis=1>(x, y)"
    stored = "int64[1] zero = {0}, int64[1] most = {4}"
    assert shape(check(model("float[n,2] x", body, stored=stored))) == ["n", 2]


def test_a_node_that_fits_only_an_empty_batch_is_blamed_first():
    body = """
        b = Shape<end=1>(x)  target = Concat<axis=0>(b, seven)  [fold] t = Reshape(x, target)
        other = Concat<axis=0>(b, rest)  [flatten] y = Reshape(t, other)
    """
    proto = model("float[b,s] x", body, stored="int64[1] seven = {7}, int64[1] rest = {-1}")
    story = (
        r'^Reshape "fold": it can run only if b == 0\n  input "x": float32\[b, 5\](.|\n)*flatten'
    )
    with pytest.raises(dw.ShapeError, match=story):
        infer(proto, s=5)
