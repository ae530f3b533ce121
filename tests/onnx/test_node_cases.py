"""The `onnx` package's own cases for each operator: no wrong claim, and nothing missed."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from oracle import conditions, evaluate, false_claims, infer


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def prepare(case, variant):
    """The case's model without annotations, and the sizes of its symbols."""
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


def missed(proto, annotated, sizes, outputs):
    """What `onnx.shape_inference` finds, and is true, but `annotated` does not say."""
    theirs = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    ours = {it.name: it.type for it in (*annotated.graph.value_info, *annotated.graph.output)}
    for value in (*theirs.value_info, *theirs.output):
        found, claimed = tensor_of(value.type), tensor_of(ours.get(value.name, onnx.TypeProto()))
        if found.elem_type and not claimed.elem_type:
            yield f"the dtype of {value.name}"
        real = outputs.get(value.name)
        real = getattr(real[0] if isinstance(real, list) and real else real, "shape", None)
        if real is not None and len(real) != len(found.shape.dim):
            continue
        if found.HasField("shape") and not claimed.HasField("shape"):
            yield f"the rank of {value.name}"
        for axis, (dim, own) in enumerate(zip(found.shape.dim, claimed.shape.dim, strict=False)):
            length = dim.dim_value if dim.HasField("dim_value") else sizes.get(dim.dim_param)
            if length is None or (real is not None and real[axis] != length):
                continue
            try:
                if evaluate(own.dim_param or own.dim_value, sizes) != length:
                    yield f"axis {axis} of {value.name} is {length}, not {own}"
            except NameError:
                yield f"axis {axis} of {value.name}"


@pytest.mark.parametrize("variant", ["plain", "symbolic", "stored", "stored symbolic"])
def test_every_case(cases, variant):
    faults = {}
    for case in cases:
        proto, sizes = prepare(case, variant)
        names = (output.name for output in proto.graph.output)
        outputs = dict(zip(names, map(as_array, case.data_sets[0][1]), strict=False))
        try:
            result = infer(proto)
        except ValueError as error:
            faults[case.name] = [str(error)]
            continue
        found = [it.message for it in result.diagnostics if "unknown operator" in it.message]
        if all(evaluate(condition, sizes) for condition in conditions(result, assumed=True)):
            found += [it for it in conditions(result) if not evaluate(it, sizes)]
            found += false_claims(result, outputs, sizes)
            found += missed(proto, onnx.ModelProto.FromString(result.to_bytes()), sizes, outputs)
        else:
            found += false_claims(infer(proto, **sizes), outputs, {})
        if found:
            faults[case.name] = found[:2]
    assert len(cases) > 1500
    assert not faults, "\n".join(f"{name}: {found}" for name, found in faults.items())
