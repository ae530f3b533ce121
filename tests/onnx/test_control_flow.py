"""Subgraphs, functions and containers."""

import dimwise as dw
import pytest
from oracle import check, check_simplified, conditions, infer, model, shape

STORED = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, bool yes = {1}"


def branches(when_true, when_false):
    return f"""y = If(c) <
        then_branch = a () => (float[] t) {{ t = {when_true} }},
        else_branch = b () => (float[] e) {{ e = {when_false} }}>"""


def loop(count, step, outputs="y", condition="go"):
    results = "bool again, float[] next" + ", float[] item" * ("," in outputs)
    return f"""{outputs} = Loop({count}, yes, x) <
        body = b (int64 i, bool go, float[] state) => ({results}) {{
            {step}  again = Identity({condition})
        }}>"""


def test_a_length_that_one_branch_finds_bounds_the_result():
    body = branches("NonZero(x)", "Identity(none)").replace("float[]", "int64[]")
    result = check(model("float[n] x, bool c", body, stored="int64[1,0] none = {}"))
    assert {name: str(most) for name, most in result.unknown_lengths.items()} == {
        "nonzero_len": "n",
        "if_len": "nonzero_len",
    }
    assert "the length if_len depends" in result.diagnostics[-1].message


def test_branches_that_differ_give_a_bounded_length():
    body = branches("Concat<axis=0>(x, x)", "Identity(x)")
    result = check(model("float[n,3] x, bool c", body))
    ((length, most),) = result.unknown_lengths.items()
    assert (shape(result), str(most), shape(result, "t")) == ([length, 3], "2*n", ["2*n", 3])


def test_a_condition_on_sizes_gives_an_exact_length(tmp_path):
    body = "n = Size(x)  c = Greater(n, one) " + branches("Concat<axis=0>(x, x)", "Identity(x)")
    proto = model("float[n] x", body, stored=STORED)
    assert check(proto).resolved == 1
    check_simplified(proto, tmp_path)
    assert "t" not in infer(proto, n=1).values


def test_what_a_branch_demands_does_not_bind_the_other():
    body = branches("MatMul(x, x)", "Identity(x)") + " z = Transpose(x)"
    result = check(model("float[n,m] x, bool c", body))
    assert (shape(result, "z"), conditions(result)) == (["m", "n"], [])
    failing = infer(model("float[2,3] x, bool c", body))
    assert shape(failing) == [2, 3]
    assert "fails if it runs" in failing.diagnostics[0].message


def test_branches_of_different_rank():
    body = "n = Size(x)  c = Equal(n, one) " + branches("Squeeze(x, first)", "Identity(x)")
    result = check(model("float[n] x", body, stored=STORED))
    assert (shape(result), result.diagnostics[0].node) == (None, "y")


def test_a_loop_that_grows_evenly_is_exact(tmp_path):
    body = "count = Size(k) " + loop("count", "next = Concat<axis=0>(state, x)")
    proto = model("float[n,3] x, float[m] k", body, stored=STORED)
    assert shape(check(proto)) == ["m*n + n", 3]
    check_simplified(proto, tmp_path)


def test_a_loop_that_doubles_is_not():
    body = "count = Size(k) " + loop("count", "next = Concat<axis=0>(state, state)")
    result = check(model("float[n,3] x, float[m] k", body, stored=STORED))
    assert shape(result) == [list(result.unknown_lengths)[-1], 3]


def test_stacked_items_of_a_loop(tmp_path):
    step = "next = Neg(state)  item = Gather(x, i)"
    body = "s = Shape(x)  count = Gather(s, zero) " + loop("count", step, "y, items")
    proto = model("float[n,m] x", body, "y, items", stored=STORED)
    result = check(proto)
    assert (shape(result), shape(result, "items")) == (["n", "m"], ["n", "m"])
    check_simplified(proto, tmp_path)


def test_a_loop_that_may_stop_early_has_a_bounded_count():
    step = "next = Neg(state)  item = Identity(state)  more = Less(i, one)"
    body = "count = Size(k) " + loop("count", step, "y, items", "more")
    result = check(model("float[2] x, float[m] k", body, "y, items", stored=STORED), [1, 2, 5])
    count, width = shape(result, "items")
    assert (str(result.unknown_lengths[count]), width) == ("m", 2)


def test_a_sequence_that_a_loop_fills():
    body = """
        empty = SequenceEmpty()  count = Size(k)
        full = Loop(count, yes, empty) <
            body = b (int64 i, bool go, seq(float[]) so_far) => (bool again, seq(float[]) next) {
                next = SequenceInsert(so_far, x)  again = Identity(go)
            }>
        y = ConcatFromSequence<axis=0, new_axis=1>(full)
    """
    result = check(model("float[n] x, float[m] k", body, stored=STORED))
    assert (shape(result), result.values["full"].type) == (["m", "n"], "sequence<float32[n]>")


def test_items_of_a_sequence_keep_their_own_shapes():
    body = """
        s = SequenceConstruct(a, b)  second = SequenceAt(s, one)  any = SequenceAt(s, at)
        y = ConcatFromSequence<axis=0>(s)  rows = SplitToSequence<keepdims=0>(a)
        count = SequenceLength(rows)
    """
    proto = model("float[n,3] a, float[m,3] b, int64 at", body, stored=STORED)
    result = check(proto)
    assert (shape(result, "second"), shape(result)) == (["m", 3], ["m + n", 3])
    assert result.values["s"].shape == (None, 3)
    assert result.values["count"].value.item() == dw.size("n")


def test_scan_along_another_axis():
    body = """y, z = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
        body = b (float[] total, float[] column) => (float[] next, float[] item) {
            next = Add(total, column)  item = Concat<axis=0>(next, next)
        }>(start, x)"""
    result = check(model("float[n] start, float[n,m] x", body, "y, z"), [1, 2, 3])
    assert (shape(result), shape(result, "z")) == (["n"], ["2*n", "m"])


FUNCTIONS = """
    <domain: "local", opset_import: ["": 20]>
    Join <axis: int = 0> (a, b) => (c) { c = Concat<axis: int = @axis>(a, b) }
    <domain: "local", opset_import: ["": 20, "local": 1]>
    Twice <along> (a) => (c) { c = local.Join<axis: int = @along>(a, a) }
"""


def test_each_call_of_a_function_has_its_own_shapes(tmp_path):
    body = "a = local.Join(x, x)  y = local.Twice<along=1>(a)  z = local.Twice(y)"
    proto = model("float[n,3] x", body, "y, z", functions=FUNCTIONS)
    result = check(proto)
    assert [shape(result, name) for name in "ayz"] == [["2*n", 3], ["2*n", 6], ["4*n", 6]]
    assert len(check_simplified(proto, tmp_path).functions) == 2


def test_a_fault_in_a_function_names_the_call():
    body = "[call] y = local.Join(x, z)"
    with pytest.raises(dw.ShapeError, match='Concat "call/c"'):
        infer(model("float[2,3] x, float[2,4] z", body, functions=FUNCTIONS))
