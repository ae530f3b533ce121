"""Assertions, and PyMC's checks of parameters."""

import functools

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import lazy, rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import checked

_PARAMETER_CHECK = "pymc.logprob.utils.CheckParameterValue"


@rule(CheckAndRaise)
def _assert(t: Translator, node: Apply, x: Tensor, *conditions: Tensor) -> Tensor:
    if not conditions:
        return x
    message = node.op.msg or f"{node.op} failed"
    t.exceptions[message] = node.op.exc_type
    return checked(x, functools.reduce(dw.bitwise_and, conditions), message)


@lazy(_PARAMETER_CHECK)
def _inputs_of_check(t: Translator, node: Apply) -> list[Variable]:
    return list(node.inputs[:1] if t.check_parameters == "drop" else node.inputs)


@rule(_PARAMETER_CHECK)
def _check_parameters(t: Translator, node: Apply, x: Tensor, *conditions: Tensor) -> Tensor:
    if t.check_parameters == "drop":
        return x
    if t.check_parameters == "-inf" and node.op.can_be_replaced_by_ninf:
        return dw.where(functools.reduce(dw.bitwise_and, conditions), x, -np.inf)
    return _assert(t, node, x, *conditions)
