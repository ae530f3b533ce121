"""Pictures, as Graphviz reads them."""

import json
import re
import sys
from xml.etree import ElementTree

import dimwise as dw
import numpy as np
import pytest
from support import as_list, declare
from test_ops import EXAMPLES

X = dw.tensor("x", (dw.Dim("row"), 3))


def contents(picture):
    """The lines of each node, the arrows between their first lines, and what each frame holds."""
    drawn = json.loads(picture.render("json"))
    lines = [[op["text"] for op in x.get("_ldraw_", []) if "text" in op] for x in drawn["objects"]]
    frames = drawn["objects"][: drawn["_subgraph_cnt"]]
    return (
        lines[len(frames) :],
        {(lines[x["tail"]][0], lines[x["head"]][0]) for x in drawn.get("edges", [])},
        [(x["label"], {lines[at][0] for at in x["nodes"]}) for x in frames],
    )


def test_a_tensor_shows_its_types_and_its_flow():
    nodes, arrows, frames = contents(dw.draw({"total": (X * 2).sum(1)}))
    product, total = "%0 = multiply(x, 2.0)", "%1 = sum(%0, axes=[1])"
    assert nodes == [
        ["x", "float64[row, 3]"],
        [product, "float64[row, 3]"],
        [total, "float64[row]"],
        ["total"],
    ]
    assert arrows == {("x", product), (product, total), (total, "total")}
    assert frames == []


def test_a_function_shows_what_is_rewritten_and_fused():
    f = dw.function([X], {"a": dw.sort(dw.sin(dw.log(1 + X)))})
    nodes, _, frames = contents(dw.draw(f))
    assert frames == [("loop over [row, 3]", {"%0 = log1p(x)", "%1 = sin(%0)"})]
    assert nodes[-1] == ["a"]


def test_bodies_are_framed_and_joined_to_their_operands():
    flag = dw.tensor("flag", (), "bool")
    _, arrows, frames = contents(dw.draw(dw.cond(flag, dw.sin, dw.cos, X)))
    assert frames == [("%0: then", {"$0", "%0 = sin($0)"}), ("%0: else", {"$0", "%0 = cos($0)"})]
    branch = "%0 = cond(flag, x)"
    assert {("x", "$0"), ("flag", branch), ("%0 = cos($0)", branch)} <= arrows


def test_a_length_that_depends_on_data_has_an_arrow():
    k = dw.tensor("k", (), "int8")
    nodes, arrows, _ = contents(dw.draw(dw.ones(k)))
    assert re.fullmatch(r"size k_\d+", nodes[1][2])
    assert (nodes[1][0], nodes[2][0]) in arrows


@pytest.mark.parametrize("name", [name for name in EXAMPLES if re.search("scan|cond|while", name)])
def test_every_arrow_joins_two_nodes(name):
    build, *arrays = EXAMPLES[name]
    inputs, _ = declare(arrays, symbolic=True)
    outputs = as_list(build(dw, *inputs))
    for value in [outputs, dw.function(inputs, outputs)]:
        for max_nodes in [1, 7, None]:
            dot = dw.draw(value, max_nodes=max_nodes).dot
            nodes = re.findall(r"^  (n\d+) \[", dot, re.M)
            assert len(nodes) == len(set(nodes))
            assert set(np.ravel(re.findall(r"(n\d+) -> (n\d+)", dot))) <= set(nodes)


def test_text_stays_text():
    text = '<b>"é\\N&lt;]}'
    x = dw.tensor(text + "\n", (dw.Dim(text),))
    svg = ElementTree.fromstring(dw.draw({text: x})._repr_svg_())
    shown = [node.text for node in svg.iterfind(".//{*}text")]
    assert shown == [text + "\\n", f"float64[{text}]", text]


def test_a_large_graph_shows_its_end():
    y = X
    for _ in range(20_000):
        y = y * X
    nodes, arrows, _ = contents(dw.draw(y))
    assert len(nodes) == 303
    assert ("%19999 = multiply(%19998, x)", "output") in arrows
    assert nodes[-1] == ["nodes not shown: 19701", f"long arrows not shown: {599 - len(arrows)}"]
    assert len(arrows) < 400


def test_files(tmp_path):
    picture = dw.draw(X + 1, tmp_path / "ü.PNG")
    picture.save(str(tmp_path / "a.svg"))
    assert (tmp_path / "ü.PNG").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    for name, problem in [("a", "needs a suffix"), ("a.xyz", "unknown format")]:
        with pytest.raises(ValueError, match=problem):
            picture.save(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="cannot write"):
        picture.save(tmp_path / "absent" / "a.dot")
    assert len(list(tmp_path.iterdir())) == 2


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="dot program"):
        dw.draw(X).render()
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ModuleNotFoundError, match=r"dimwise\[draw\]"):
        dw.draw(X).render()
    assert dw.draw(X, tmp_path / "x.dot").dot == (tmp_path / "x.dot").read_text("utf-8")


def test_bad_arguments():
    with pytest.raises(TypeError, match="not str"):
        dw.draw("x")
    with pytest.raises(ValueError, match="at least 1"):
        dw.draw(X, max_nodes=0)
