"""Reading and writing: what survives, what is refused, and external data."""

import os

import dimwise as dw
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper
from oracle import infer, model, shape

# Field 1000, of 4 bytes.
UNKNOWN_FIELD = b"\xc2\x3e\x04mine"
WRITERS = {
    "annotate": lambda source, out: dw.onnx.infer(source).save(out),
    "simplify": dw.onnx.simplify,
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def layer(seed=0):
    body = "h = MatMul(x, w)  same = Identity(h)  y = Reshape(same, s)"
    proto = model("float[n,40] x", body, "float[rows,2,10] y")
    weights = np.random.default_rng(seed).random((40, 20), np.float32)
    arrays = {"w": weights, "s": np.array([0, 2, 10])}
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in arrays.items())
    return proto


def save_external(proto, path, location="weights.bin"):
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, path, save_as_external_data=True, location=location, size_threshold=100)
    return path


def output(path):
    return ort.InferenceSession(path).run(None, {"x": np.ones((3, 40), np.float32)})[0]


def test_an_annotated_model_is_valid_and_keeps_output_names(tmp_path):
    infer(layer()).save(tmp_path / "öut put.onnx")
    saved = onnx.load(tmp_path / "öut put.onnx")
    onnx.checker.check_model(saved, full_check=True)
    assert output(tmp_path / "öut put.onnx").shape == (3, 2, 10)
    assert saved.graph.output == layer().graph.output
    assert list(saved.graph.value_info) == [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 20])
        for name in ["h", "same"]
    ]
    assert infer(saved).to_bytes() == infer(layer()).to_bytes()


@each_writer
def test_unknown_fields_and_metadata_survive(write, tmp_path):
    def parts(proto):
        graph, dim = proto.graph, proto.graph.output[0].type.tensor_type.shape.dim[1]
        inner = [graph.node[0], graph.initializer[0], graph.input[0], graph.output[0].type, dim]
        return [proto, proto.opset_import[0], graph, *inner]

    proto = layer()
    helper.set_model_props(proto, {"licence": "MIT"})
    proto.graph.node[0].doc_string = "the layer"
    for part in parts(proto):
        part.MergeFromString(UNKNOWN_FIELD)
    write(proto, tmp_path / "out.onnx")
    saved = onnx.load(tmp_path / "out.onnx")
    assert all(part.SerializeToString().endswith(UNKNOWN_FIELD) for part in parts(saved))
    assert (saved.metadata_props, saved.graph.node[0]) == (
        proto.metadata_props,
        proto.graph.node[0],
    )


@each_writer
def test_writing_over_the_input(write, tmp_path):
    path = save_external(layer(), tmp_path / "model.onnx")
    path.chmod(0o640)
    expected = output(path)
    write(path, path)
    np.testing.assert_array_equal(output(path), expected)
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "weights.bin"]
    assert path.stat().st_mode & 0o777 == 0o640


@each_writer
def test_external_data_goes_along_and_replaces_nothing(write, tmp_path):
    (tmp_path / "out").mkdir()
    sources = [save_external(layer(at), tmp_path / f"{at}/m.onnx", "data/w.bin") for at in (0, 1)]
    for at, source in [*enumerate(sources)] * 2:
        write(source, tmp_path / f"out/{at}.onnx")
    for at, source in enumerate(sources):
        np.testing.assert_array_equal(output(tmp_path / f"out/{at}.onnx"), output(source))
    assert sorted(os.listdir(tmp_path / "out/data")) == ["w.bin", "w.bin.1"]


@each_writer
def test_a_failed_write_leaves_nothing(write, tmp_path):
    source = save_external(layer(), tmp_path / "in/model.onnx")
    with pytest.raises(ValueError, match="holds the model's external data"):
        write(source, tmp_path / "in/weights.bin")
    with pytest.raises(OSError, match="not a regular file"):
        write(source, tmp_path / "in")
    with pytest.raises(FileNotFoundError, match="cannot write"):
        write(source, tmp_path / "missing/out.onnx")
    (tmp_path / "in/weights.bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"weights\.bin"):
        write(source, tmp_path / "out.onnx")
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "model.onnx"]


def test_small_external_tensors_are_read_and_large_ones_are_not_needed(tmp_path):
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(layer(), tmp_path / "model.onnx", **options)
    (tmp_path / "w").unlink()
    result = dw.onnx.infer(tmp_path / "model.onnx")
    assert (shape(result), result.diagnostics) == (["n", 2, 10], [])
    (tmp_path / "s").unlink()
    assert "cannot read" in dw.onnx.infer(tmp_path / "model.onnx").diagnostics[-1].message


@pytest.mark.parametrize("location", ["../weights.bin", "a/../../weights.bin", "{}/weights.bin"])
def test_external_paths_may_not_leave_the_folder(location, tmp_path):
    proto = onnx.load(save_external(layer(), tmp_path / "model.onnx"), load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    with pytest.raises(ValueError, match="outside the model's folder"):
        infer(proto)


def test_external_links_may_not_leave_the_folder(tmp_path):
    source = save_external(layer(), tmp_path / "in/model.onnx")
    (tmp_path / "in/weights.bin").rename(tmp_path / "private")
    (tmp_path / "in/weights.bin").symlink_to(tmp_path / "private")
    with pytest.raises(ValueError, match="link to outside"):
        dw.onnx.infer(source).save(tmp_path / "out.onnx")


def test_a_result_outlives_its_file(tmp_path):
    def result_of_a_lost_file(proto):
        onnx.save(proto, tmp_path / "model.onnx")
        result = dw.onnx.infer(tmp_path / "model.onnx")
        (tmp_path / "model.onnx").write_bytes(b"")
        assert shape(result, "same") == ["n", 20]
        return result

    proto = layer()
    assert result_of_a_lost_file(proto).to_bytes() == infer(proto).to_bytes()
    proto.doc_string = "large enough to be mapped" * 100_000
    with pytest.raises(OSError, match="has changed"):
        result_of_a_lost_file(proto).save(tmp_path / "out.onnx")


@each_writer
def test_an_empty_attribute_is_written_as_it_is(write, tmp_path):
    proto = model("float[n] x", "y = Relu(x)")
    proto.graph.node[0].attribute.add()
    write(proto, tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.node == proto.graph.node


def test_nodes_out_of_order_are_sorted():
    proto = model("float[n] x", "y = Neg(a)  a = Relu(x)", "float[n] y")
    onnx.checker.check_model(infer(proto).to_bytes(), full_check=True)


def test_every_truncation_is_refused():
    whole = model("float[n] x", "y = Relu(x)")
    del whole.opset_import[1:]
    whole = whole.SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="not an ONNX model"):
            dw.onnx.infer(whole[:length])


@pytest.mark.parametrize("foreign", [b"hello\n", b"PK\x03\x04", b"\x89PNG\r\n", b"{}", bytes(99)])
def test_foreign_files_are_refused(foreign, tmp_path):
    (tmp_path / "model.onnx").write_bytes(foreign)
    with pytest.raises(ValueError, match=r"model\.onnx.*not an ONNX model"):
        dw.onnx.infer(tmp_path / "model.onnx")


def function(name, body):
    return f'<domain: "local", opset_import: ["": 20, "local": 1]> {name} (a) => (b) {{ {body} }}'


def chain(count, body):
    links = (function(f"F{at}", body.format(next=f"local.F{at + 1}")) for at in range(count))
    return " ".join([*links, function(f"F{count}", "b = Relu(a)")])


@pytest.mark.parametrize(
    ("inputs", "body", "functions", "message"),
    [
        ("float[n] x", "y = Relu(a)  a = Add(x, b)  b = Neg(a)", "", "cycle through"),
        ("float[n] x", "y = Relu(y)", "", "cycle through"),
        ("float[n] x", "y = Relu(z)", "", "never defined"),
        ("float[n] x", "y = Relu(x)  y = Neg(x)", "", "defined twice"),
        (f"float{[1] * 65} x", "y = Relu(x)", "", "limit of 64"),
        (f"int64{[1] * 40} x", "y = Gather(x, x)", "", "limit of 64"),
        ("int64[1000000000] x", "y = ConstantOfShape(x)", "", "limit of 64"),
        ("float[n] x", "y = local.F(x)", function("F", "b = local.F(a)"), "calls itself"),
        ("float[n] x", "y = local.F0(x)", chain(200, "b = {next}(a)"), "nest more than"),
        ("float[n] x", "y = local.F0(x)", chain(40, "t = {next}(a) b = {next}(t)"), "unfold"),
    ],
    ids=lambda part: part[:24],
)
def test_absurd_models_are_refused(inputs, body, functions, message):
    with pytest.raises(ValueError, match=message):
        infer(model(inputs, body, functions=functions))
