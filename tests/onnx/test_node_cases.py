"""The `onnx` package's own cases for each operator: no wrong claim, and nothing missed."""

import onnx
import pytest
from oracle import as_array, conditions, evaluate, false_claims, infer, prepare, tensor_of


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
