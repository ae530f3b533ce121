"""The `dimwise` command, as the wheel runs it."""

import json
import re
import subprocess
import sys

import dimwise as dw
import onnx
import pytest
from oracle import model

BODY = """
    n = Shape<start=1, end=2>(x)  table = ConstantOfShape(lengths)
    used = Slice(table, zero, n)  [embed] y = Add(x, used)  found = NonZero(y)
"""
STORED = "int64[2] lengths = {512, 8}, int64[1] zero = {0}"


@pytest.fixture
def dimwise(tmp_path):
    onnx.save(model("float[batch,seq,8] x", BODY, stored=STORED), tmp_path / "m.onnx")

    def run(*args):
        paths = [str(tmp_path / arg) if arg.endswith(".onnx") else arg for arg in args]
        command = [sys.executable, "-m", "dimwise", *paths]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_the_report(dimwise):
    done = dimwise("shapes", "m.onnx")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "Inputs",
        "  x  float32[batch, seq, 8]",
        "Outputs",
        "  y  float32[batch, seq, 8]",
        "Requirements",
        '  seq <= 512  demanded by Add "embed"',
        "Lengths that the inputs' sizes do not determine",
        '  0 <= nonzero_len <= 8*batch*seq  from NonZero "found"',
        "Diagnostics",
        '  note: NonZero "found": the length nonzero_len depends on data, or cannot be computed '
        "exactly",
        "Resolved 4 of 5 values (80.0%)",
    ]
    assert "  n        int64[1] = [seq]\n" in dimwise("shapes", "m.onnx", "--all").stdout


def test_json(dimwise):
    report = json.loads(dimwise("shapes", "m.onnx", "--json", "--all", "--set", "batch=2").stdout)
    values = {value["name"]: value for value in report["values"]}
    assert report["outputs"][0]["shape"] == [2, "seq", 8]
    assert report["requirements"] == [
        {"condition": "seq <= 512", "assumed": False, "node": "embed", "op": "Add"}
    ]
    assert values["n"]["value"] == ["seq"]
    assert report["constants"][values["lengths"]["constant"]]["value"] == [512, 8]


def arrows(picture):
    """The edges, each end by the first line of its label."""
    titles = dict(re.findall(r'(n\d+) \[label="([^\\"]*)', picture))
    return {f"{titles[a]} > {titles[b]}" for a, b in re.findall(r"(n\d+) -> (n\d+)", picture)}


def test_a_picture(dimwise):
    picture = dimwise("shapes", "m.onnx", "--dot").stdout
    assert r'"Add\nembed\n→ float32[batch, seq, 8]\ndemands seq <= 512"' in picture
    assert arrows(picture) == {
        *["x > Shape", "Shape > Slice", "ConstantOfShape > Slice", "Slice > Add", "x > Add"],
        *["Add > NonZero", "Add > y"],
    }
    part = dimwise("shapes", "m.onnx", "--dot", "--around", "found", "--steps", "1").stdout
    assert arrows(part) == {"x > Add", "Slice > Add", "Add > NonZero", "Add > 1 more"}


def test_a_picture_frames_the_branches_that_can_run():
    body = """
        n = Size(x)  is_long = Greater(n, one)
        y = If(is_long) <then_branch = g () => (a) { a = Relu(x) },
                         else_branch = g () => (b) { b = Neg(x) }>
    """
    result = dw.onnx.infer(model("float[n] x", body, stored="int64 one = {1}"))
    assert re.search(r'label="then_branch of If"\n  n\d+ \[label="Relu', result.to_dot())
    assert {"x > Relu", "Relu > a", "a > If", "b > If"} < arrows(result.to_dot())
    assert "Neg" not in result.with_sizes({"n": 2}).to_dot()


def test_a_size_that_the_model_rules_out(dimwise, tmp_path):
    done = dimwise("shapes", "m.onnx", "--set", "seq=600", "--json", "-o", "out.onnx")
    assert done.returncode == 1
    assert all(part in done.stderr for part in ['Add "embed"', "[batch, 600, 8]", "[512, 8]"])
    assert "embed" in json.loads(done.stdout)["error"]
    assert not (tmp_path / "out.onnx").exists()


def test_a_false_annotation(dimwise, tmp_path):
    onnx.save(model("float[2] x", "y = Relu(x)", "float[3] y"), tmp_path / "false.onnx")
    done = dimwise("shapes", "false.onnx", "-o", "true.onnx")
    assert done.returncode == 1
    assert '"y" is declared as float32[3] but is float32[2]' in done.stdout
    assert dimwise("shapes", "true.onnx").returncode == 0


def test_simplify(dimwise, tmp_path):
    done = dimwise("simplify", "m.onnx", "-o", "out.onnx", "--set", "seq=4")
    assert (done.returncode, done.stdout) == (0, "Nodes: 5 before, 1 after\n")
    assert len(onnx.load(tmp_path / "out.onnx").graph.node) == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "Usage"),
        ("shapes", "MODEL"),
        ("simplify m.onnx", "--output"),
        ("shapes m.onnx --around embed", "--dot"),
        ("shapes m.onnx --dot --around nothing", 'is named "nothing"'),
        ("shapes missing.onnx", "cannot read"),
        ("shapes m.onnx --set seq", "NAME=SIZE"),
        ("shapes m.onnx --set seq=-1", "negative"),
        ("shapes m.onnx --set seq=1 --set seq=2", "two different sizes"),
        ("shapes m.onnx --set length=1", '["batch", "seq"]'),
    ],
)
def test_bad_usage(dimwise, args, message):
    done = dimwise(*args.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_names_stay_text(dimwise, tmp_path):
    proto = model("float[n] x", "y = local.Mystery(x)")
    node, hostile = proto.graph.node[0], '\x1b[2J"\n'
    node.name = node.op_type = node.input[0] = proto.graph.input[0].name = hostile
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = hostile
    onnx.save(proto, tmp_path / "odd.onnx")
    assert "\x1b" not in dimwise("shapes", "odd.onnx", "--all").stdout
    assert r'"\\u{1b}[2J\"\\n\n' in dimwise("shapes", "odd.onnx", "--dot").stdout
    assert (
        json.loads(dimwise("shapes", "odd.onnx", "--json").stdout)["inputs"][0]["name"] == hostile
    )
