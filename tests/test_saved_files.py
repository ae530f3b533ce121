"""The format: old files load, and damaged or crafted ones get a clear error."""

import json
import random
import struct
import zlib
from pathlib import Path

import dimwise as dw
import every_op
import numpy as np
import pytest
import xarray as xr
from dimwise._core import pickle, unpickle_function

SAVED = Path(__file__).parent / "saved"


def packed(document, data=b"", version=1):
    """A file, written from the manual's description."""
    text = json.dumps(document).encode()
    head = struct.pack("<8sIQ", b"\x89DIMWISE", version, len(text))
    return b"".join([head, *(part + struct.pack("<I", zlib.crc32(part)) for part in [text, data])])


def unpacked(function):
    file = pickle(function)[0]
    (length,) = struct.unpack_from("<Q", file, 12)
    return json.loads(file[20 : 20 + length]), file[24 + length : -4]


def load(file):
    return unpickle_function(file, None)


class Crafted:
    """A file, written entry by entry."""

    def __init__(self):
        self.entries, self.inputs, self.arrays, self.data = [], [], [], b""
        self.site = self.add(site={"operation": "craft", "file": "by.py", "line": 1})

    def add(self, **entry):
        self.entries.append(entry)
        return len(self.entries) - 1

    def size(self, size):
        return self.add(symbol=size) if isinstance(size, str) else self.add(int=size)

    def node(self, op, inputs=(), shape=(), dtype="float64", axes=None):
        ty = self.add(type={"dtype": dtype, "axes": axes or list(map(self.size, shape))})
        return self.add(node={"op": op, "inputs": list(inputs), "type": ty, "site": self.site})

    def input(self, *shape, dtype="float64"):
        self.inputs.append(self.node({"input": f"x{len(self.inputs)}"}, (), shape, dtype))
        return self.inputs[-1]

    def constant(self, array):
        self.arrays.append({"dtype": array.dtype.name, "shape": array.shape})
        self.data += array.tobytes()
        return self.node({"constant": len(self.arrays) - 1}, (), array.shape, array.dtype.name)

    def select(self, inputs, start, steps, shape):
        steps = [[variable, self.size(step)] for variable, step in steps]
        return self.node({"select": [{"start": self.size(start), "steps": steps}]}, inputs, shape)

    def body(self, parameters, outputs):
        return self.add(body={"parameters": parameters, "outputs": outputs, "requires": []})

    def repeat(self, body, operands, steps):
        """The last value of a loop's first operand, which is a scalar."""
        scan = {"body": body, "axis": self.size(steps), "reverse": False}
        loop = self.node({"scan": scan | {"carries": 1, "sequences": 0}}, operands, dtype="bool")
        return self.node({"output": 0}, [loop])

    def load(self, output, release="0.0.0"):
        function = {"inputs": self.inputs, "outputs": [output]}
        content = {"function": function | {"structure": "single", "optimize": "full"}}
        document = {"release": release, "arrays": self.arrays, "entries": self.entries}
        return load(packed(document | {"content": content}, self.data))


@pytest.fixture
def file():
    return Crafted()


def assert_gives_frozen_results(f):
    frozen = json.loads((SAVED / "v1-every-op.json").read_text("utf-8"))
    results = f(**frozen["arguments"], seed=1)
    assert list(results) == list(frozen["results"])
    for name, (dtype, values) in frozen["results"].items():
        # A sampler may improve. This is six standard errors of a difference of two such means.
        atol = 6 * np.sqrt(2 / every_op.DRAWS) * np.pi / 2 if "mean of" in name else 1e-9
        rtol = 1e-6 if dtype == "float32" else 1e-9
        expected = np.array(values, dtype)
        np.testing.assert_allclose(results[name], expected, rtol, atol, err_msg=name, strict=True)


def test_version_1_with_every_op(tmp_path):
    """The files in saved/ never change. They stand for those that users have."""
    f = dw.load(SAVED / "v1-every-op.dw")
    assert_gives_frozen_results(f)
    f.save(tmp_path / "again")
    assert_gives_frozen_results(dw.load(tmp_path / "again"))


def test_version_1_with_labels_and_requirements():
    f = dw.load(SAVED / "v1-labels.dw")
    assert (
        repr(f)
        == "Function((mass: float64[species=3, n], weights: float64[m]) -> float64[species=2])"
    )
    mass = xr.DataArray(np.arange(6.0).reshape(3, 2), dims=["species", "bird"])
    expected = xr.DataArray([54.0, 10.0], {"species": ["Gentoo", "Adélie"]})
    xr.testing.assert_identical(f(mass, [1.0, 10.0]), expected)
    with pytest.raises(dw.ShapeError, match=r"(?s)^multiply: .*n = 2 .*m = 3 .*at labels\.py:5$"):
        f(mass, [1.0, 2.0, 3.0])


def test_a_file_written_from_the_manual(file):
    x, y = file.input("n"), file.constant(np.array([1.0, 2.0]))
    assert file.load(file.node({"map": "add"}, [x, y], [2]))([10.0, 20.0]).tolist() == [11, 22]


def test_every_change_of_a_byte_and_every_cut_is_noticed():
    x = dw.tensor("x", (2,))
    good = pickle(dw.function([x], x + np.arange(2.0)))[0]
    flipped = [good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(len(good))]
    for bad in [*flipped, *(good[:at] for at in range(len(good))), good + b"\0"]:
        with pytest.raises(ValueError, match=r"damaged|not a file that dimwise saved|upgrade"):
            load(bad)


def test_later_files_ask_for_a_later_release(file, tmp_path):
    (tmp_path / "new").write_bytes(packed({}, version=2))
    with pytest.raises(ValueError, match=r"cannot load .*new.* version 2 .*upgrade dimwise"):
        dw.load(tmp_path / "new")
    with pytest.raises(ValueError, match='has no function "sinc"; a later release may'):
        file.load(file.node({"map": "sinc"}, [file.input()]))
    with pytest.raises(ValueError, match=r"dimwise 9.0.0, .*unknown variant `fft`\); upgrade"):
        file.load(file.node("fft"), release="9.0.0")


def listed(f, positions, length):
    dim = f.add(labelled_dim={"name": "d", "labels": [{"int": 1}, {"int": 2}]})
    axis = f.add(axis={"dim": dim, "part": {"listed": positions}, "length": f.size(length)})
    return f.node("positions", axes=[axis], dtype="int64")


def nested(f, depth, uses):
    """Loops within loops, each of which uses the one body within it many times."""
    result = parameter = f.node({"input": "carry"})
    for _ in range(depth):
        body = f.body([parameter], [result])
        result = parameter = f.node({"input": "carry"})
        for _ in range(uses):
            result = f.repeat(body, [result], 2)
    f.inputs.append(parameter)
    return result


def huge_array(f):
    f.arrays.append({"dtype": "float64", "shape": [2**40]})
    return f.input()


def squared_size(f):
    size = f.add(sum=[f.size(name) for name in "abcdefgh"])
    for _ in range(40):
        size = f.add(product=[size, size])
    return f.input()


REFUSED = {
    "must be an earlier node": lambda f: f.node({"map": "exp"}, [99]),
    "must be an earlier size": lambda f: f.add(sum=[f.input()]),
    r"add: it cannot take \(float64\[\]\)": lambda f: f.node({"map": "add"}, [f.input()]),
    r"exp: it cannot take \(int8": lambda f: f.node({"map": "exp"}, [f.input(dtype="int8")]),
    "a length of 2 stands for 3": lambda f: f.node({"map": "exp"}, [f.input(2)], [3]),
    "a length of 6 stands for 7": lambda f: f.node("reshape", [f.input(2, 3)], [7]),
    "may not be negative": lambda f: f.input(-1),
    "too many axes": lambda f: f.input(*[1] * 65),
    "reaches outside axis 0": lambda f: f.select([f.input(4)], 2, [({"axis": 0}, 1)], [3]),
    "an index that it lacks": lambda f: f.select([f.input(4)], 0, [({"index": 0}, 1)], []),
    "positions that its dim lacks": lambda f: listed(f, [0], 5),
    "holds positions that": lambda f: listed(f, [2], 1),
    "neither 0 nor 1": lambda f: f.constant(np.array([2], "u1").view("?")),
    "ends too soon": huge_array,
    "too complex": squared_size,
    "may have 1024 bytes": lambda f: f.input("n" * 2000),
    "only its parameters": lambda f: f.body([], [f.input()]),
    "no such result": lambda f: f.node({"output": 0}, [f.input()]),
    "not among the inputs": lambda f: f.node({"input": "stray"}),
    "may nest 20 deep": lambda f: nested(f, 30, 1),
    "too many times": lambda f: nested(f, 12, 10),
}


@pytest.mark.parametrize("problem", REFUSED)
def test_crafted_files_are_refused(problem, file):
    output = REFUSED[problem](file)
    with pytest.raises(ValueError, match=f"^cannot load .*{problem}"):
        file.load(output)


def test_a_requirement_that_was_left_out_is_put_back(file):
    f = file.load(file.node({"map": "add"}, [file.input("n"), file.input("m")], ["n"]))
    assert f([1.0], [2.0]) == 3
    with pytest.raises(dw.ShapeError, match=r"(?s)do not fit.*by\.py:1"):
        f([1.0, 2.0], [2.0])


def test_machine_code_does_not_read_outside_an_input(file):
    carry, values = file.node({"input": "carry"}), file.node({"input": "values"}, shape=["n"])
    step = file.node({"map": "multiply"}, [carry, file.select([values], 10**9, [], [])])
    f = file.load(
        file.repeat(file.body([carry, values], [step]), [file.input(), file.input("n")], 999)
    )
    with pytest.raises(IndexError, match="outside axis 0"):
        f(1.0, [1.0, 2.0])


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("position", [-9, 2, 2**62])
def test_an_unchecked_row_is_an_error(position, step, file):
    operands = [file.input("n"), file.input(dtype="int64")]
    f = file.load(file.select(operands, 0, [({"axis": 0}, step), ({"index": 0}, 1)], [99]))
    with pytest.raises(IndexError, match="out of range"):
        f(np.ones(98 * step + 1), position)


@pytest.mark.parametrize("position", [-1, 3, 2**62])
@pytest.mark.parametrize("op", ["select", "scatter_add"])
def test_an_unchecked_index_is_an_error(op, position, file):
    x, index = file.input("n"), file.constant(np.repeat([0, position], 300))
    steps = [{"start": file.size(0), "steps": [[{"index": 0}, file.size(1)]]}]
    operands, shape = ([x], [600]) if op == "select" else ([x, file.input(600)], ["n"])
    f = file.load(file.node({op: steps}, [*operands, index], shape))
    with pytest.raises(IndexError, match="out of range"):
        f(*[np.ones(3), np.ones(600)][: len(operands)])


def test_negative_groups_do_not_upset_the_rewrites(file):
    groups = file.constant(np.arange(4000) % 3 - 1)
    means = file.select([file.input(3), groups], 0, [({"index": 0}, 1)], [4000])
    errors = file.node({"map": "subtract"}, [file.constant(np.arange(4000.0)), means], [4000])
    squares = file.node({"map": "multiply"}, [errors, errors], [4000])
    f = file.load(file.node({"reduce": {"by": "sum", "axes": [0]}}, [squares]))
    with pytest.raises(IndexError, match="out of range"):
        f(np.ones(3))


def test_many_uses_of_many_labels_take_little_memory(file):
    dim = file.add(labelled_dim={"name": "d", "labels": [{"int": 0}] * 100_000})
    axis = file.add(axis={"dim": dim, "part": "whole", "length": file.size(100_000)})
    x = file.node("positions", axes=[axis], dtype="int64")
    file.node({"concatenate": {"axis": 0}}, [x] * 200_000, [2 * 10**10], "int64")
    assert file.load(x)()[-1] == 99_999


def places(value):
    """Each list or dict within `value`, with each of its keys."""
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def mutate(document, ops, rng):
    """Changes one thing for another of its sort."""
    entries = document["entries"]
    at = rng.choice([at for at, entry in enumerate(entries) if "site" not in entry])
    holder, key = rng.choice(list(places(entries[at])))
    value = holder[key]
    if key == "op" and rng.random() < 0.8:
        holder[key] = json.loads(json.dumps(rng.choice(ops)))
    elif isinstance(value, bool):
        holder[key] = not value
    elif key in ("int", "axis", "index", "output", "carries", "sequences"):
        holder[key] = rng.choice([-1, 0, 1, 2, 3, 5]) if isinstance(value, int) else value
    elif isinstance(value, int) and 0 <= value < at:
        like = [other for other in range(at) if entries[other].keys() == entries[value].keys()]
        holder[key] = rng.choice(like)
    elif key == "dtype":
        holder[key] = rng.choice(["bool", "int64", "uint8", "float32", "float64"])
    elif isinstance(value, list) and value:
        holder[key] = rng.choice([value[1:], value[::-1], [*value, value[0]]])


def summaries(v):
    """Sums over constant data with their gradients, which have rewrites of their own."""
    rng = np.random.default_rng(0)
    y, matrix, group = rng.normal(size=300), rng.normal(size=(300, 4)), rng.integers(0, 4, 300)
    for terms in [(y - v[group]) ** 2, dw.exp(matrix * v).sum(1), dw.log(v[0] + group), matrix @ v]:
        yield [terms.sum(), dw.grad(terms.sum(), v)]


def test_changed_files_run_or_fail_cleanly():
    """Most changes are refused. A panic is none of the errors that are caught here."""
    inputs, outputs = every_op.build()
    chosen = [x for name, x in outputs.items() if x.op + " 0" != name and "mean of" not in name]
    files = [unpacked(dw.function(inputs, x)) for x in [*chosen, *summaries(inputs[1])]]
    ops = [x["node"]["op"] for document, _ in files for x in document["entries"] if "node" in x]
    rng, ran, failed = random.Random(0), 0, 0
    for _ in range(3000):
        document, data = rng.choice(files)
        document = json.loads(json.dumps(document))
        for _ in range(rng.randint(1, 3)):
            mutate(document, ops, rng)
        try:
            f = load(packed(document, data))
            # A loop that was changed may well never end.
            if '"while"' not in json.dumps(document):
                f(**every_op.ARGUMENTS, seed=0)
            ran += 1
        except (ValueError, IndexError, TypeError, OverflowError, MemoryError):
            failed += 1
    assert min(ran, failed) > 300
