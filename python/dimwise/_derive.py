"""Derivatives, and maps over a new axis. A list of tensors in gives a list out."""

from collections.abc import Mapping, Sequence
from typing import overload

from dimwise._core import Tensor, build
from dimwise._function import on_outputs
from dimwise._typing import TensorLike

type Tensors = Tensor | Sequence[Tensor]


def _paired(owners: Tensors, values: TensorLike) -> tuple[object, object]:
    return (owners, values) if isinstance(owners, list | tuple) else ([owners], [values])


def stop_gradient(x: TensorLike, /) -> Tensor:
    """The same value, which derivatives take for a constant."""
    return build("stop_gradient", x)


@overload
def grad(cost: Tensor, wrt: Tensor) -> Tensor: ...
@overload
def grad(cost: Tensor, wrt: Sequence[Tensor]) -> list[Tensor]: ...
def grad(cost: Tensor, wrt: Tensors) -> Tensor | list[Tensor]:
    """The gradient of the scalar `cost`, which has the type of `wrt`.

    `wrt` may be any float tensor in the graph, not only an input.
    """
    return on_outputs("grad", wrt, cost)


@overload
def vjp(outputs: Tensors, wrt: Tensor, cotangents: TensorLike) -> Tensor: ...
@overload
def vjp(outputs: Tensors, wrt: Sequence[Tensor], cotangents: TensorLike) -> list[Tensor]: ...
def vjp(outputs: Tensors, wrt: Tensors, cotangents: TensorLike) -> Tensor | list[Tensor]:
    """The sum over `outputs` of each one's cotangent times its Jacobian, typed as `wrt`."""
    return on_outputs("vjp", wrt, *_paired(outputs, cotangents))


@overload
def jvp(outputs: Tensor, wrt: Tensors, tangents: TensorLike) -> Tensor: ...
@overload
def jvp(outputs: Sequence[Tensor], wrt: Tensors, tangents: TensorLike) -> list[Tensor]: ...
def jvp(outputs: Tensors, wrt: Tensors, tangents: TensorLike) -> Tensor | list[Tensor]:
    """How `outputs` change when each of `wrt` moves along its tangent."""
    return on_outputs("jvp", outputs, *_paired(wrt, tangents))


@overload
def jacobian(output: Tensor, wrt: Tensor) -> Tensor: ...
@overload
def jacobian(output: Tensor, wrt: Sequence[Tensor]) -> list[Tensor]: ...
def jacobian(output: Tensor, wrt: Tensors) -> Tensor | list[Tensor]:
    """The derivative of each element of `output` for each of `wrt`, with the axes of both."""
    return on_outputs("jacobian", wrt, output)


@overload
def hessian(cost: Tensor, wrt: Tensor) -> Tensor: ...
@overload
def hessian(cost: Tensor, wrt: Sequence[Tensor]) -> list[Tensor]: ...
def hessian(cost: Tensor, wrt: Tensors) -> Tensor | list[Tensor]:
    """The second derivatives of the scalar `cost`, with the axes of `wrt` twice."""
    return on_outputs("hessian", wrt, cost)


@overload
def vmap(
    outputs: Tensor, mapped: Mapping[Tensor, TensorLike], *, shared: Sequence[Tensor] = ()
) -> Tensor: ...
@overload
def vmap(
    outputs: Sequence[Tensor], mapped: Mapping[Tensor, TensorLike], *, shared: Sequence[Tensor] = ()
) -> list[Tensor]: ...
def vmap(
    outputs: Tensors, mapped: Mapping[Tensor, TensorLike], *, shared: Sequence[Tensor] = ()
) -> Tensor | list[Tensor]:
    """`outputs` for each lane of `mapped`, whose values have one more leading axis than its keys.

    The results have that axis, and its name. Each lane draws anew, except the draws in `shared`.
    """
    return on_outputs("vmap", outputs, list(mapped.items()), shared)
