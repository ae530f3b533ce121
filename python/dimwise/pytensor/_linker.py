"""The linker behind `mode="DIMWISE"`."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.compile.mode import Mode, optdb, register_linker, register_mode
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import walk
from pytensor.link.basic import Container, PerformLinker
from pytensor.tensor.random.type import RandomType

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._encoding import decode, encode, encoded_type, is_plain, key_of
from dimwise.pytensor._translator import CheckParameters, Translator
from dimwise.pytensor._values import constant

_ASKED_BY_PYMC: dict[str, CheckParameters] = {
    "local_check_parameter_to_ninf_switch": "-inf",
    "local_remove_check_parameter": "drop",
}


class ParameterChecks(ViewOp):  # type: ignore[misc]
    """Notes what PyMC's checks are to do, where copies and pickles of the graph keep it."""

    __props__ = ("choice",)

    def __init__(self, choice: CheckParameters) -> None:
        self.choice = choice


def _note_parameter_checks(fgraph: FunctionGraph) -> None:
    """PyMC asks for a rewrite by its name. The translation does its work, in inner graphs too."""
    included = getattr(fgraph._compile_mode.provided_optimizer, "include", ())
    for name, choice in _ASKED_BY_PYMC.items():
        if name in included and fgraph.outputs:
            noted = ParameterChecks(choice)(fgraph.outputs[0])
            fgraph.change_node_input(*fgraph.get_output_client(0), noted, reason="dimwise")


def _input(at: int, variable: Variable) -> Tensor:
    shape, dtype = encoded_type(variable.type)
    name = f"{variable.name or 'input'}#{at}"
    sizes = [dw.size(f"input{at}_dim{axis}") if n is None else n for axis, n in enumerate(shape)]
    return dw.tensor(name, sizes, dtype)


def _descends_from(generator: Variable, root: Variable) -> bool:
    def parents(x: Variable) -> list[Variable]:
        return [y for y in x.owner.inputs if isinstance(y.type, RandomType)] if x.owner else []

    return root in walk([generator], parents)


def _next_key(generator: np.random.Generator) -> NDArray[np.uint64]:
    """The key that `key_of` would take."""
    state = generator.bit_generator.state
    key = key_of(generator)
    generator.bit_generator.state = state
    return key


class _Program:
    """What a PyTensor `Function` calls. It reads its inputs from cells, and gives a list."""

    allow_gc = True

    def __init__(self, fgraph: FunctionGraph, cells: list[list[Any]]) -> None:
        notes = (node.op for node in fgraph.apply_nodes if isinstance(node.op, ParameterChecks))
        given = {x: _input(at, x) for at, x in enumerate(fgraph.inputs) if fgraph.clients[x]}
        translator = Translator(given, check_parameters=next((x.choice for x in notes), "raise"))
        results = [translator(x) for x in fgraph.outputs]
        self._exceptions = translator.exceptions

        cell_of = dict(zip(fgraph.inputs, cells, strict=True))
        self.storage_map = cell_of
        self._cells = [cell_of[x] for x in given]
        source_of = {tensor: x for x, tensor in given.items()}
        updated = {at: fgraph.inputs[to] for at, to in (fgraph.update_mapping or {}).items()}
        advanced: set[Variable] = set()
        computed: list[Tensor] = []
        self._finishers: list[Callable[[list[Any]], Any]] = []
        for at, (x, result) in enumerate(zip(fgraph.outputs, results, strict=True)):
            is_generator = isinstance(x.type, RandomType)
            if is_generator and result in source_of:
                self._finishers.append(_copier(cell_of[source_of[result]]))
            elif is_generator and at in updated and _descends_from(x, updated[at]):
                # Taking its key has moved the generator on, which is far cheaper than a new one.
                advanced.add(updated[at])
                self._finishers.append(_keeper(cell_of[updated[at]]))
            else:
                self._finishers.append(_decoder(x, len(computed)))
                computed.append(result if isinstance(result, Tensor) else _held(x, result))
        self._is_plain = all(is_plain(x.type) for x in fgraph.outputs)
        self._encoders = [
            (at, _encoder(x, x in advanced)) for at, x in enumerate(given) if not is_plain(x.type)
        ]
        # PyTensor's draws do not depend on which parts of them a function uses.
        self.jit_fn = dw.function(list(given.values()), computed, optimize="same-draws")

    def __call__(self) -> list[Any]:
        arguments = [cell[0] for cell in self._cells]
        for at, encoder in self._encoders:
            arguments[at] = encoder(arguments[at])
        try:
            results: list[Any] = self.jit_fn(*arguments)
        except ValueError as error:
            text = str(error)
            failed = max((x for x in self._exceptions if x in text), key=len, default=None)
            if failed is None:
                raise
            raise self._exceptions[failed](failed) from None
        return results if self._is_plain else [finish(results) for finish in self._finishers]


def _held(variable: Variable, value: object) -> Tensor:
    return constant(encode(variable.type, value))


def _encoder(variable: Variable, advances: bool) -> Callable[[Any], Any]:
    if isinstance(variable.type, RandomType):
        return key_of if advances else _next_key
    return lambda value: encode(variable.type, value)


def _decoder(variable: Variable, at: int) -> Callable[[list[Any]], Any]:
    if is_plain(variable.type):
        return lambda results: results[at]
    return lambda results: decode(variable.type, results[at])


def _keeper(cell: list[Any]) -> Callable[[list[Any]], Any]:
    return lambda _: cell[0]


def _copier(cell: list[Any]) -> Callable[[list[Any]], Any]:
    return lambda _: copy.deepcopy(cell[0])


class DimwiseLinker(PerformLinker):  # type: ignore[misc]
    """Runs a graph as one dimwise function, for inputs of any lengths that its types allow."""

    required_rewrites = ("dimwise",)
    incompatible_rewrites = (
        "cxx_only",
        "BlasOpt",
        "fusion",
        "inplace",
        "random_make_inplace",
        "compile_inner_graph",
    )

    def make_all(
        self,
        input_storage: list[list[Any]] | None = None,
        output_storage: list[list[Any]] | None = None,
        storage_map: object = None,
    ) -> tuple[Any, ...]:
        """The thunk that runs the whole graph, with the storage of its inputs and outputs."""
        fgraph = self.fgraph
        input_storage = input_storage or [[None] for _ in fgraph.inputs]
        output_storage = output_storage or [[None] for _ in fgraph.outputs]
        program = _Program(fgraph, input_storage)
        inputs = list(map(Container, fgraph.inputs, input_storage))
        pairs = zip(fgraph.outputs, output_storage, strict=True)
        return program, inputs, [Container(*pair, readonly=True) for pair in pairs], [program], []


optdb.register("dimwise_checks", graph_rewriter(_note_parameter_checks), "dimwise", position=100)
register_linker("dimwise", DimwiseLinker())
register_mode("DIMWISE", Mode(DimwiseLinker(), RewriteDatabaseQuery(include=[])))
