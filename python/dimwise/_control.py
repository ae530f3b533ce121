"""Loops, branches and foreign code, on tensors in any nest of tuples, lists and dicts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dimwise import _core
from dimwise._convert import as_array
from dimwise._core import Dim, Size, Tensor, TensorType
from dimwise._typing import ShapeLike, TensorLike

type Tree = Any
type Derivative = Callable[[list[Tensor], Any, Any], Any]
type Declared = TensorType | tuple[ShapeLike, DTypeLike]


class _Leaf:
    def __repr__(self) -> str:
        return "*"


_LEAF = _Leaf()


def _rebuilt(tree: Tree, leaves: Iterator[object]) -> Tree:
    if tree is None:
        return None
    if isinstance(tree, dict):
        return {key: _rebuilt(item, leaves) for key, item in tree.items()}
    if not isinstance(tree, list | tuple):
        return next(leaves)
    items = [_rebuilt(item, leaves) for item in tree]
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def _fill(tree: Tree, leaves: Iterable[object]) -> Tree:
    """A nest like `tree` that holds `leaves`."""
    return _rebuilt(tree, iter(leaves))


def _leaves(tree: Tree, like: Tree) -> list[object]:
    """What `tree` holds, in the order of `like`. A `LookupError` if they are not nested alike."""
    if isinstance(like, dict) and isinstance(tree, dict) and tree.keys() == like.keys():
        return [leaf for key in like for leaf in _leaves(tree[key], like[key])]
    if isinstance(like, list | tuple) and isinstance(tree, list | tuple) and len(tree) == len(like):
        return [leaf for pair in zip(tree, like, strict=True) for leaf in _leaves(*pair)]
    if like is None and tree is None:
        return []
    if any(part is None or isinstance(part, dict | list | tuple) for part in (tree, like)):
        raise LookupError
    return [tree]


def _flat(tree: Tree) -> list[object]:
    return _leaves(tree, tree)


def _matched(tree: Tree, like: Tree, problem: str) -> list[object]:
    """What `tree` holds, if it is nested as `like` is. `problem` has a place for each."""
    try:
        return _leaves(tree, like)
    except LookupError:
        outlines = (_fill(part, [_LEAF] * len(_flat(part))) for part in (like, tree))
        raise TypeError(problem.format(*outlines)) from None


def scan(
    step: Callable[[Tree, Tree], tuple[Tree, Tree]],
    init: Tree,
    xs: Tree = None,
    length: int | Size | Dim | Tensor | None = None,
    reverse: bool = False,
) -> tuple[Tree, Tree]:
    """Runs `carry, y = step(carry, x)` for each `x` along the first axis of `xs`.

    Gives the last carry, and each `y` stacked along that same axis. `init`, `xs` and `y` may be
    tensors, `None`, or tuples, lists and dicts of them. Without `xs`, `length` is the number of
    steps. With `reverse`, the steps go from the last position to the first.

    `step` is called to build the graph, not at each step. It may use any tensor from around it.
    The draws that it makes are fresh at each step.
    """
    ys: Tree = None

    def flat_step(carries: list[Tensor], slices: list[Tensor]) -> tuple[object, object]:
        nonlocal ys
        result: object = step(_fill(init, carries), _fill(xs, slices))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"scan: a step must give a pair (carry, y), not {result!r}")
        carry, ys = result
        return _matched(carry, init, "scan: the carry is {} before a step, but {} after"), _flat(ys)

    carries, stacks = _core.scan(flat_step, _flat(init), _flat(xs), length, bool(reverse))
    return _fill(init, carries), _fill(ys, stacks)


def while_loop(
    cond_fn: Callable[[Tree], TensorLike], body_fn: Callable[[Tree], Tree], init: Tree
) -> Tree:
    """Runs `carry = body_fn(carry)` for as long as `cond_fn(carry)` holds. Gives the last carry.

    The carry may be a tensor, or tuples, lists and dicts of them. Draws are fresh at each step. A
    derivative takes the number of steps for a constant.
    """
    problem = "while_loop: the carry is {} before a step, but {} after"
    carries = _core.while_loop(
        lambda carries: cond_fn(_fill(init, carries)),
        lambda carries: _matched(body_fn(_fill(init, carries)), init, problem),
        _flat(init),
    )
    return _fill(init, carries)


def cond(
    pred: TensorLike, true_fn: Callable[..., Tree], false_fn: Callable[..., Tree], *operands: Tree
) -> Tree:
    """`true_fn(*operands)` if the scalar `pred` holds, and else `false_fn(*operands)`.

    Both are called to build the graph. What the one that is not taken builds does not run, and
    its checks and requirements do not count.
    """
    results: Tree = None
    operands = _fill(operands, (_core.build("asarray", x, None) for x in _flat(operands)))

    def if_true() -> list[object]:
        nonlocal results
        results = true_fn(*operands)
        return _flat(results)

    def if_false() -> list[object]:
        return _matched(false_fn(*operands), results, "cond: the branches give {} and {}")

    tensors = _core.cond(pred, if_true, if_false)
    return _fill(results, tensors)


def _as_result(value: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As in NumPy, Python's own numbers have a kind but no width. An array keeps its dtype."""
    array = as_array(value)
    is_weak = type(value) in (bool, int, float, list, tuple)
    kinds = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}[dtype.kind]
    fits = is_weak and (array.dtype.kind in kinds or array.size == 0)
    return np.asarray(value, dtype) if fits else array


def _on_lists(derivative: Derivative, is_one: bool) -> Callable[..., object]:
    def pull_back(inputs: list[Tensor], results: list[Tensor], cotangents: list[Tensor]) -> object:
        pulled = derivative(inputs, *(x[0] if is_one else x for x in (results, cotangents)))
        return pulled if isinstance(pulled, list | tuple) else [pulled]

    return pull_back


def custom_derivative(
    results: Tensor | Sequence[Tensor], *operands: TensorLike, derivative: Derivative
) -> Any:
    """`results`, which were computed from `operands`, with `derivative` in place of their own.

    `derivative` is as for `callback`. It builds graph, so no Python runs at a call.
    """
    listed = [results] if isinstance(results, Tensor) else results
    given = _core.custom_derivative(listed, operands, _on_lists(derivative, listed is not results))
    return given if listed is results else given[0]


def callback(
    function: Callable[..., Any],
    types: Declared | Sequence[Declared],
    *operands: TensorLike,
    derivative: Derivative | None = None,
    vectorized: bool = False,
) -> Any:
    """The results of `function`, which gets a NumPy array for each operand when the graph runs.

    `types` is a tensor's `.type` or a pair `(shape, dtype)`, or a list of them if `function`
    gives several arrays. The results are checked against them. `function` must be pure, and an
    exception that it raises reaches the caller unchanged.

    `derivative(operands, results, cotangents)` builds a list with the cotangent of each operand,
    or `None` where that is zero. Its last two arguments are lists if `types` is one.

    `vmap` calls `function` for each lane. With `vectorized`, it makes one call, in which every
    operand and result has one more leading axis.
    """
    is_one = not isinstance(types, list | tuple) or not all(
        isinstance(item, TensorType | tuple) for item in types
    )
    listed: Any = [types] if is_one else types
    label = getattr(function, "__name__", type(function).__name__)
    dtypes: list[np.dtype[Any]] = []

    def compute(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
        given = function(*arrays)
        values = [given] if is_one or not isinstance(given, list | tuple) else given
        if len(values) != len(dtypes):
            raise TypeError(f"callback: {label} gave {len(values)} results, not {len(dtypes)}")
        return [_as_result(*pair) for pair in zip(values, dtypes, strict=True)]

    backward = None if derivative is None else _on_lists(derivative, is_one)
    results = _core.callback(label, compute, listed, operands, backward, bool(vectorized))
    dtypes.extend(result.dtype for result in results)
    return results[0] if is_one else results
