"""Builds small ONNX models, and checks what dimwise says of them against onnxruntime."""

import itertools

import dimwise as dw
import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as ort_state

REFUSALS = (
    ort_state.Fail,
    ort_state.InvalidArgument,
    ort_state.InvalidGraph,
    ort_state.NotImplemented,
    ort_state.RuntimeException,
)
ort.set_default_logger_severity(4)


def model(inputs, body, outputs="y", *, opset=20, ir_version=10, stored="", functions=""):
    """A model from ONNX's text format. An output that is only a name gets no type."""
    opsets = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1'
    header = f"<ir_version: {ir_version}, opset_import: [{opsets}]>"
    stored = f"<{stored}>" if stored else ""
    text = f"{header} g ({inputs}) => ({outputs}) {stored} {{ {body} }} {functions}"
    return onnx.parser.parse_model(text)


def infer(proto, **sizes):
    return dw.onnx.infer(proto.SerializeToString(), sizes=sizes)


def shape(result, name="y"):
    """A value's shape, with expressions as text."""
    lengths = result.values[name].shape
    return None if lengths is None else [n if isinstance(n, int) else str(n) for n in lengths]


def conditions(result, *, assumed=False):
    return [need.condition for need in result.requirements if need.assumed == assumed]


def evaluate(expression, sizes):
    return eval(str(expression), {"__builtins__": {}, "min": min, "max": max}, dict(sizes))


def session(proto, *, every_value=False):
    if every_value:
        proto = onnx.ModelProto.FromString(proto.SerializeToString())
        # The runtime cannot work out the types of some outputs.
        types = {value.name: value.type.tensor_type.elem_type for value in proto.graph.output}
        del proto.graph.output[:]
        names = (name for node in proto.graph.node for name in node.output if name)
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        for value in (value for value in proto.graph.output if types.get(value.name)):
            value.type.tensor_type.elem_type = types[value.name]
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Otherwise the runtime reuses buffers by its own guesses of shapes.
    options.enable_mem_reuse = options.enable_mem_pattern = False
    return ort.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])


def feeds(proto, sizes, given=None):
    """Seeded inputs: noise for floats and masks, zeros for integers."""
    rng, arrays = np.random.default_rng(sum(sizes.values())), {}
    stored = {tensor.name for tensor in proto.graph.initializer}
    for value in (value for value in proto.graph.input if value.name not in stored):
        tensor = value.type.tensor_type
        lengths = [evaluate(dim.dim_param or dim.dim_value, sizes) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        noise = rng.standard_normal(lengths)
        data = {"f": noise, "b": noise > 0, "O": np.full(lengths, "a")}.get(dtype.kind, 0)
        data = (given or {}).get(value.name, data)
        arrays[value.name] = np.broadcast_to(data, lengths).astype(dtype, order="C")
    return arrays


def run(runtime, arrays):
    """The outputs by name, or None if the runtime refuses these inputs."""
    try:
        results = runtime.run(None, arrays)
    except REFUSALS:
        return None
    return {out.name: result for out, result in zip(runtime.get_outputs(), results, strict=True)}


def false_claims(result, actual, sizes):
    """What `result` says wrongly of the arrays in `actual`."""
    sizes, unseen = dict(sizes), set(result.unknown_lengths)
    arrays = {name: it for name, it in actual.items() if isinstance(it, np.ndarray | np.generic)}
    # A length that depends on data takes its value from the first axis that has it alone.
    for name, array in arrays.items():
        for claimed, length in zip(result.values[name].shape or (), array.shape, strict=False):
            if str(claimed) in unseen:
                unseen.remove(str(claimed))
                sizes[str(claimed)] = length

    def known(expression):
        try:
            return evaluate(expression, sizes)
        except NameError as error:
            if error.name not in unseen:
                raise
            return None

    for symbol, most in result.unknown_lengths.items():
        if symbol in sizes and (limit := known(most)) is not None and sizes[symbol] > limit:
            yield f"{symbol} is {sizes[symbol]}, not at most {most}"
    for name, array in arrays.items():
        value = result.values[name]
        dtype = "string" if array.dtype.kind in "OU" else array.dtype.name
        if value.dtype is not None and str(value.dtype) != dtype:
            yield f"{name} is {dtype}, not {value.dtype}"
        if value.shape is None:
            continue
        claimed = [known(length) for length in value.shape]
        pairs = zip(claimed, array.shape, strict=False)
        if len(claimed) != array.ndim or any(ours not in (None, real) for ours, real in pairs):
            yield f"{name} has shape {array.shape}, not {value.shape}"
        elif value.value is not None:
            for ours, real in zip(value.value.flat, array.flat, strict=True):
                ours = ours if isinstance(ours, float | np.generic) else known(ours)
                tolerance = 1e-6 * abs(real) if array.dtype.kind == "f" else 0
                if ours is not None and ours != real and not abs(float(ours) - real) <= tolerance:
                    yield f"{name} holds {array}, not {value.value}"


def grid(proto, lengths):
    """Every way to give `lengths` to the model's input symbols."""
    dims = (dim for value in proto.graph.input for dim in value.type.tensor_type.shape.dim)
    names = sorted({dim.dim_param for dim in dims if dim.dim_param.isidentifier()})
    choices = itertools.product(lengths, repeat=len(names))
    return [dict(zip(names, choice, strict=True)) for choice in choices]


def check(proto, lengths=(0, 1, 2, 3, 5), *, bindings=None, given=None):
    """Holds the inference to every size that onnxruntime accepts, and gives it."""
    result, runtime, runs = infer(proto), session(proto, every_value=True), 0
    for sizes in bindings or grid(proto, lengths):
        actual = run(runtime, feeds(proto, sizes, given))
        if actual is None:
            continue
        runs += 1
        assert not list(false_claims(result.with_sizes(sizes), actual, {})), sizes
        if all(evaluate(condition, sizes) for condition in conditions(result, assumed=True)):
            assert not [it for it in conditions(result) if not evaluate(it, sizes)], sizes
            assert not list(false_claims(result, actual, sizes)), sizes
    assert runs > 0
    return result


def check_simplified(proto, folder, lengths=(0, 1, 2, 3, 5), *, bindings=None, given=None):
    """Holds the simplified model to the original's outputs, and gives it."""
    dw.onnx.simplify(proto.SerializeToString(), folder / "simple.onnx")
    simple = onnx.load(folder / "simple.onnx")
    before, after, runs = session(proto), session(simple), 0
    for sizes in bindings or grid(proto, lengths):
        arrays = feeds(proto, sizes, given)
        if (expected := run(before, arrays)) is not None:
            runs += 1
            actual = run(after, arrays)
            assert actual is not None, sizes
            assert list(actual) == list(expected)
            for name, array in expected.items():
                np.testing.assert_array_equal(actual[name], array, f"{name} {sizes}", strict=True)
    assert runs > 0
    return simple


def as_array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def prepare(case, variant):
    """The model of one of `onnx`'s node cases without annotations, and the sizes of its symbols."""
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, sizes = proto.graph, {}
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    for at, (value, data) in enumerate(zip(list(graph.input), case.data_sets[0][0], strict=False)):
        data = as_array(data)
        if isinstance(data, list):
            # A named dim says that all items have that length, which some cases do not keep to.
            for axis, dim in enumerate(tensor_of(value.type).shape.dim):
                lengths = {item.shape[axis] for item in data}
                if dim.dim_param and len(lengths) == 1:
                    sizes[dim.dim_param] = lengths.pop()
                elif dim.dim_param:
                    dim.ClearField("dim_param")
        if not value.type.HasField("tensor_type") or not isinstance(data, np.ndarray | np.generic):
            continue
        is_operand = data.dtype.kind in "iub" or (data.dtype.kind == "f" and data.ndim < 2)
        if "stored" in variant and at > 0 and is_operand and data.size <= 64:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), value.name))
            graph.input.remove(value)
            continue
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if "symbolic" in variant or not dim.HasField("dim_value"):
                dim.dim_param = f"s{at}_{axis}"
                sizes[dim.dim_param] = data.shape[axis]
    return proto, sizes


def tensor_of(kind):
    while kind.WhichOneof("value") in ("sequence_type", "optional_type"):
        kind = getattr(kind, kind.WhichOneof("value")).elem_type
    return kind.tensor_type
