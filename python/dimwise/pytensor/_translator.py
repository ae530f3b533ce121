"""Walks a PyTensor graph, and builds each node with the rule of its op."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.utils import MissingInputError
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._encoding import FOREIGN_DTYPES, encode, is_sparse
from dimwise.pytensor._fallback import through_perform
from dimwise.pytensor._rules import lazy, rule
from dimwise.pytensor._values import cast, constant

type CheckParameters = Literal["raise", "-inf", "drop"] | bool


class Translator:
    """Turns PyTensor variables into tensors: `Translator({x: tensor})(y)`.

    `given` holds the tensors of any variables, not only of roots. A shared variable that is not
    given becomes a constant of its present value.

    A generator stands for its key, a `uint64` scalar. One that is not given takes its keys from
    `rng`, so its draws follow `seed=`, and are fresh in each lane of a `vmap`.

    `check_parameters` says what PyMC's checks of a distribution's parameters do where they fail:
    `"-inf"` (or `True`) gives a log-density of minus infinity, `"drop"` (or `False`) leaves the
    checks out, and `"raise"` fails the call.

    `after(variable, tensor)` is called for each variable that is not given, outside inner graphs,
    and returns the tensor to use for it.
    """

    def __init__(
        self,
        given: Mapping[Variable, Tensor] | None = None,
        *,
        check_parameters: CheckParameters = "-inf",
        rng: dw.random.Generator | None = None,
        after: Callable[[Variable, Tensor], Tensor] | None = None,
    ) -> None:
        if isinstance(check_parameters, bool):
            check_parameters = "-inf" if check_parameters else "drop"
        if check_parameters not in ("raise", "-inf", "drop"):
            raise ValueError(
                f"check_parameters must be 'raise', '-inf' or 'drop', not {check_parameters!r}"
            )
        self.check_parameters = check_parameters
        self.rng = rng or dw.random.Generator()
        self.values: dict[Variable, Any] = dict(given or {})
        self.exceptions: dict[str, type[Exception]] = {}
        """What PyTensor raises for the message of each check, where a call raises `ValueError`."""
        self.warned: set[str] = set()
        self.last_rows: dict[Tensor, tuple[int, Tensor, Tensor]] = {}
        """For the history of a loop: its initial rows' count, its last row, and if it may step."""
        self.branch_depth = 0
        self._after = after
        self._given = set(self.values)
        self._derives_keys = any(isinstance(x.type, RandomType) for x in self.values)
        self._next_keys: dict[Tensor, Tensor] = {}
        self._root_keys: dict[Variable, Tensor] = {}
        self._has_unsure_one = any(map(_has_unsure_one, self.values, self.values.values()))

    def __call__(self, variable: Variable) -> Tensor:
        """The tensor of `variable`. Each variable is translated once."""
        values = self.values
        pending = [variable]
        while pending:
            wanted = pending[-1]
            if wanted in values:
                pending.pop()
            elif (node := wanted.owner) is None:
                self._record(wanted, self._root(wanted))
            else:
                choose = lazy.find(type(node.op))
                needed = choose(self, node) if choose else node.inputs
                missing = [x for x in needed if x not in values]
                if missing:
                    pending += reversed(missing)
                else:
                    self._translate(node)
        result: Tensor = values[variable]
        return result

    def apply(self, node: Apply, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of `node` for these inputs, with PyTensor's dtypes and static lengths."""
        build = rule.find(type(node.op))
        results = build(self, node, *inputs) if build and _is_real(node) else NotImplemented
        if results is NotImplemented:
            results = through_perform(self, node, inputs)
        listed = results if isinstance(results, list | tuple) else [results]
        return [_conformed(*pair) for pair in zip(node.outputs, listed, strict=True)]

    def within(self, given: Mapping[Variable, Any], *, repeatable: bool = False) -> "Translator":
        """A translator for an inner graph. If `repeatable`, its draws depend on `given` alone."""
        inner = copy.copy(self)
        inner.values, inner._given, inner._after = dict(given), set(given), None
        inner._derives_keys |= repeatable
        return inner

    def inline(
        self,
        inputs: Iterable[Variable],
        values: Iterable[Any],
        outputs: Iterable[Variable],
        *,
        repeatable: bool = False,
    ) -> list[Any]:
        """The outputs of an inner graph."""
        given = dict(zip(inputs, values, strict=True))
        return list(map(self.within(given, repeatable=repeatable), outputs))

    def branch(self) -> "Translator":
        """A translator that knows what this one does, and keeps what it adds to itself."""
        inner = copy.copy(self)
        inner.values = dict(self.values)
        inner.branch_depth += 1
        return inner

    def maker(self, variable: Variable, kind: type) -> Apply | None:
        """The node that `variable` was translated from, if its op is of this kind."""
        node = variable.owner
        is_match = (
            node is not None and kind in type(node.op).__mro__ and variable not in self._given
        )
        return node if is_match and all(x in self.values for x in node.inputs) else None

    def draw_from(self, key: Tensor) -> tuple[dw.random.Generator, Callable[[], Tensor]]:
        """The generator with this key, and a function for the key that follows its draws."""
        if key in self._next_keys:
            # A marginal would take two draws with one key for copies of each other.
            return dw.random.Generator.from_key(dw.stop_gradient(key)), lambda: self._next_keys[key]
        generator = dw.random.Generator.from_key(key)
        source = generator if self._derives_keys else self.rng
        return generator, lambda: self._next_keys.setdefault(key, source.key())

    def _translate(self, node: Apply) -> None:
        inputs = [self.values.get(x) for x in node.inputs]
        try:
            results = self.apply(node, inputs)
            if self._has_unsure_one:
                _refuse_stretching(node, inputs, results[-1])
        except (ValueError, TypeError, IndexError) as error:
            error.add_note(f"while translating {node}")
            raise
        for output, result in zip(node.outputs, results, strict=True):
            if output not in self._given:
                self._record(output, result)

    def _record(self, variable: Variable, value: object) -> None:
        if self._after and isinstance(value, Tensor) and not isinstance(variable.type, RandomType):
            value = self._after(variable, value)
        self.values[variable] = value

    def _root(self, variable: Variable) -> object:
        if isinstance(variable.type, RandomType) and isinstance(
            variable, SharedVariable | Constant
        ):
            if variable not in self._root_keys:
                key = self.rng.key()
                self._root_keys[variable] = dw.stop_gradient(key) if self._derives_keys else key
            return self._root_keys[variable]
        if isinstance(variable, Constant):
            data = variable.data
        elif isinstance(variable, SharedVariable):
            data = variable.get_value(borrow=True)
        else:
            raise MissingInputError(f"no tensor is given for {variable}", variable=variable)
        if not hasattr(variable.type, "dtype") or is_sparse(variable.type):
            return data
        tensor = constant(encode(variable.type, data))
        self._has_unsure_one |= _has_unsure_one(variable, tensor)
        return tensor


def _is_real(node: Apply) -> bool:
    """Whether a rule can take the node's dtypes. One that only passes values on takes any."""
    for variable in (*node.inputs, *node.outputs):
        if getattr(variable.type, "dtype", None) in FOREIGN_DTYPES:
            return isinstance(node.op, OpFromGraph | Scan | IfElse | TypeCastingOp | DeepCopyOp)
    return True


def _conformed(variable: Variable, value: object) -> object:
    kind = variable.type
    if not isinstance(value, Tensor) or not hasattr(kind, "dtype") or kind.dtype in FOREIGN_DTYPES:
        return value
    tensor = cast(value, kind.dtype)
    shape = tensor.shape
    if shape != kind.shape and any(
        static is not None and not isinstance(own, int)
        for static, own in zip(kind.shape, shape, strict=False)
    ):
        return dw.specify_shape(tensor, kind.shape)
    return tensor


def _unsure_ones(variable: Variable, value: object) -> list[int]:
    """The axes that have length 1, though PyTensor does not know that."""
    if not isinstance(value, Tensor):
        return []
    pairs = zip(getattr(variable.type, "shape", ()), value.shape, strict=False)
    return [at for at, (static, own) in enumerate(pairs) if static is None and own == 1]


def _has_unsure_one(variable: Variable, value: object) -> bool:
    return bool(_unsure_ones(variable, value))


def _refuse_stretching(node: Apply, inputs: Sequence[Any], result: Tensor) -> None:
    """Data that happens to have one row would broadcast here, where PyTensor raises."""
    if not isinstance(node.op, Elemwise):
        return
    for variable, value in zip(node.inputs, inputs, strict=True):
        for axis in _unsure_ones(variable, value):
            if result.shape[axis] != 1:
                raise dw.ShapeError(
                    f"axis {axis} of {variable} has length 1 and meets one of length "
                    f"{result.shape[axis]}, but only a length that is declared as 1 broadcasts"
                )
