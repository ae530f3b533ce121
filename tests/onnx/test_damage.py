"""Damaged models are inferred or refused with a ValueError: no panic, and no broken output."""

import contextlib
import random

import dimwise as dw
import numpy as np
import onnx
from oracle import prepare

NUMBERS = [0, 0, 1, 1, -1, 2, -2, 3, 5, 63, 64, 65, 2**31 - 1, 2**40, 2**62, 2**63 - 1, -(2**63)]


def damage_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 4])] = rng.randbytes(rng.choice([0, 1, 1, 1, 2]))
    return bytes(data)


def damage_meaning(rng, proto, operators):
    """Keeps the file well-formed, and changes what one of its parts says."""
    graph, node = proto.graph, rng.choice(proto.graph.node)
    numbers = [rng.choice(NUMBERS) for _ in range(rng.choice([0, 1, 1, 2, 3, 4]))]
    names = ["", *(it.name for it in (*graph.input, *graph.initializer))]
    match rng.randrange(8):
        case 0 if node.attribute:
            attribute = rng.choice(node.attribute)
            attribute.i = rng.choice(NUMBERS)
            attribute.ints[:] = numbers if attribute.ints else []
        case 1 if node.attribute:
            node.attribute.remove(rng.choice(node.attribute))
        case 2:
            node.input[:] = [rng.choice(names) for _ in numbers]
        case 3:
            node.domain, node.op_type = rng.choice(operators)
        case 4 if graph.input:
            dims = rng.choice(graph.input).type.tensor_type.shape.dim
            del dims[rng.randrange(3) :]
            dims.extend(onnx.TensorShapeProto.Dimension(dim_value=it) for it in numbers)
        case 5 if graph.input:
            rng.choice(graph.input).type.tensor_type.ClearField("shape")
        case 6:
            node.output.append(rng.choice(["", f"extra{rng.random()}"]))
        case _ if graph.initializer:
            tensor = rng.choice(graph.initializer)
            values = np.resize(np.array(numbers or [0]), rng.choice([len(numbers), tensor.dims]))
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))


def survives(data, folder):
    """Whether the model was accepted. Whatever is written for it must be readable again."""
    written = []
    with contextlib.suppress(ValueError):
        written.append(dw.onnx.infer(data).to_bytes())
        dw.onnx.simplify(data, folder / "out.onnx")
        written.append((folder / "out.onnx").read_bytes())
        (folder / "out.onnx").unlink()
    for output in written:
        with contextlib.suppress(dw.ShapeError):
            dw.onnx.infer(output)
    return bool(written)


def damaged(cases, seed):
    rng = random.Random(seed)
    operators = sorted({(it.domain, it.op_type) for case in cases for it in case.model.graph.node})
    for case in cases:
        proto, _ = prepare(case, rng.choice(["stored", "stored", "stored symbolic", "plain"]))
        yield damage_bytes(rng, proto.SerializeToString())
        for _ in range(3):
            damage_meaning(rng, proto, operators)
            yield proto.SerializeToString()


def test_damaged_models(cases, tmp_path):
    accepted = [survives(data, tmp_path) for data in damaged(cases, seed=1)]
    assert 0.2 < np.mean(accepted) < 0.8
