"""Random graphs of shape computations, held to onnxruntime at sizes from 0 up."""

import random

import numpy as np
import onnx
import oracle
import pytest
from onnx import TensorProto, helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
ENDS = [-(2**63), -9, -3, -2, -1, 0, 1, 2, 3, 7, 2**63 - 1]


class Grower:
    """Adds random nodes, and keeps those that onnxruntime can run at one size."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.opset = self.pick([13, 18, 21])
        shapes = {"a": ["n", "m"], "b": ["m"], "c": ["n", 2, "m", 3], "d": [1, "n", 4]}
        self.inputs = [helper.make_tensor_value_info(k, FLOAT, v) for k, v in shapes.items()]
        self.sizes = self.pick([{"n": 4, "m": 6}, {"n": 3, "m": 3}, {"n": 5, "m": 2}])
        self.nodes, self.count = [], 0
        self.tensors = oracle.feeds(self.model([]), self.sizes)

    def model(self, outputs):
        outputs = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "g", self.inputs, outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def op(self, op, *inputs, **attributes):
        self.count += 1
        self.nodes.append(helper.make_node(op, inputs, [f"v{self.count}"], **attributes))
        return f"v{self.count}"

    def constant(self, value, dtype=np.int64):
        return self.op("Constant", value=onnx.numpy_helper.from_array(np.array(value, dtype)))

    def tensor(self):
        name = self.pick(list(self.tensors)[self.pick([0, -3]) :])
        return name, self.tensors[name].ndim

    def axis(self, rank):
        return self.random.randrange(-rank, rank) if rank else 0

    def length(self, depth=2):
        """A list of one integer, computed from the shapes of the tensors so far."""
        kind = self.random.randrange(9 if depth else 3)
        if kind == 0:
            return self.constant([self.pick([-1, 0, 1, 1, 2, 3, 4])])
        if kind < 4:
            name, rank = self.tensor()
            return self.op("Gather", self.op("Shape", name), self.constant([self.axis(rank)]))
        left, right = self.length(depth - 1), self.length(depth - 1)
        if kind == 4:
            divisor = self.constant([self.pick([2, 3, -2])])
            return self.pick([self.op("Div", left, divisor), self.op("Mod", left, divisor)])
        if kind == 5:
            truth = self.op(self.pick(["Equal", "Less", "GreaterOrEqual"]), left, right)
            return self.op("Where", truth, self.length(0), left)
        if kind == 6:
            scale = self.constant(self.pick([0.5, 3, 1.5, 0.7, 1 / 3, 0.9]), np.float32)
            scaled = self.op(self.pick(["Mul", "Div", "Sub"]), self.op("Cast", left, to=1), scale)
            rounded = self.op(self.pick(["Floor", "Ceil", "Identity"]), scaled)
            return self.op("Cast", rounded, to=INT64)
        return self.op(self.pick(["Add", "Sub", "Mul", "Min", "Max"]), left, right)

    def lengths(self, count, depth=1):
        return self.op("Concat", *(self.length(depth) for _ in range(count)), axis=0)

    def bound(self):
        return self.length() if self.random.random() < 0.4 else self.constant([self.pick(ENDS)])

    def scalar(self, listed):
        return self.op("Squeeze", listed, self.constant([0]))

    def permuted_shape(self, x, rank):
        parts = [
            self.op("Gather", self.op("Shape", x), self.constant([axis])) for axis in range(rank)
        ]
        if self.random.random() < 0.5:
            self.random.shuffle(parts)
        if rank > 1 and self.random.random() < 0.5:
            parts[-2:] = [self.op("Mul", *parts[-2:])]
        parts.insert(self.axis(rank), self.constant([1]))
        parts[self.axis(len(parts))] = self.pick([parts[0], self.constant([-1]), self.length(0)])
        return self.op("Concat", *parts, axis=0)

    def window(self, x, rank):
        spatial, pick = range(max(rank - 2, 1)), self.pick
        kernel = [pick([2, 3]) for _ in spatial]
        attributes = {"strides": [pick([1, 2, 3]) for _ in spatial], "kernel_shape": kernel}
        attributes["pads"] = [pick([0, 1]) for _ in (*spatial, *spatial)]
        op = pick(["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
        if op.endswith("Pool"):
            return self.op(op, x, ceil_mode=pick([0, 1]), **attributes)
        weights = self.constant(np.ones([2, 2, *kernel]), np.float32)
        return self.op(op, x, weights, dilations=[pick([1, 2]) for _ in spatial], **attributes)

    def candidate(self):
        op, pick, constant = self.op, self.pick, self.constant
        (x, rank), (y, _) = self.tensor(), self.tensor()
        axis, zeros = self.axis(rank), {"allowzero": pick([0, 1])} if self.opset > 13 else {}
        scales = [pick([1, 1, 2, 0.5, 0.7, 1 / 3]) for _ in range(rank)]

        def positive():
            return op("Greater", x, constant(0, np.float32))

        def counted():
            start, stop = self.scalar(self.length(1)), self.scalar(self.length())
            return op("Range", start, stop, constant(pick([1, 1, 2, -1])))

        makers = [
            lambda: op(pick(["Add", "Mul", "MatMul"]), x, y),
            lambda: op("Concat", x, pick([x, y]), axis=axis),
            lambda: op("Transpose", x, perm=self.random.sample(range(rank), rank) or None),
            lambda: op("Reshape", x, self.permuted_shape(x, rank), **zeros),
            lambda: op("Reshape", x, self.permuted_shape(x, rank), **zeros),
            lambda: op("Reshape", x, self.lengths(pick([1, 2, 3])), **zeros),
            lambda: op("Slice", x, self.bound(), self.bound(), constant([axis])),
            lambda: op(
                "Slice", x, self.bound(), self.bound(), constant([axis]), constant([pick([2, -1])])
            ),
            lambda: op("Expand", x, self.lengths(pick([1, 2, 3]))),
            lambda: op("Expand", x, op("Shape", y)),
            lambda: op("Tile", x, self.lengths(rank or 1, 0)),
            lambda: op("Pad", x, self.lengths(2 * rank or 1, 0)),
            lambda: op("ConstantOfShape", self.lengths(pick([1, 2]), 2)),
            lambda: op("Cast", counted(), to=FLOAT),
            lambda: op("Cast", self.lengths(2, 2), to=FLOAT),
            lambda: op("Gather", x, pick([counted, lambda: self.length(1)])(), axis=axis),
            lambda: op("Unsqueeze", x, constant([self.axis(rank + 1)])),
            lambda: op("Squeeze", x, *pick([[], [constant([axis])]])),
            lambda: op("Flatten", x, axis=axis),
            lambda: op("ReduceSum", x, constant([axis % (rank or 1)]), keepdims=pick([0, 1])),
            lambda: op("Resize", x, "", constant(scales, np.float32)),
            lambda: op("GatherND", x, op("Transpose", op("NonZero", positive()))),
            lambda: op("Where", positive(), x, y),
            lambda: self.window(x, rank),
            lambda: self.window("c", 4),
        ]
        return pick(makers)()

    def grow(self, count):
        made = []
        while len(made) < count:
            kept = len(self.nodes)
            name = self.candidate()
            proto = self.model([name])
            try:
                results = oracle.run(oracle.session(proto), oracle.feeds(proto, self.sizes))
            except oracle.REFUSALS:
                results = None
            if results and 0 < results[name].size < 500 and results[name].ndim < 6:
                self.tensors.update(results)
                made.append(name)
            else:
                del self.nodes[kept:]
        return self.model(made)


@pytest.mark.parametrize("seed", range(100))
def test_claims_and_simplified_outputs_hold_at_every_size(seed, tmp_path):
    proto = Grower(seed).grow(5)
    oracle.check(proto, range(7))
    oracle.check_simplified(proto, tmp_path, range(7))
