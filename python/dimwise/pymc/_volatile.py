"""Which variables come from the trace. The rules are PyMC's own functions."""

import functools
from collections.abc import Callable

import pymc as pm
import xarray as xr
from pymc.sampling.forward import (
    _build_constant_data,
    _compute_volatile_vars,
    _maybe_warn_implicit_freeze,
)
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph


def stored_variables(
    model: pm.Model,
    outputs: list[Variable],
    in_trace: set[Variable],
    resampled: set[Variable],
    frozen: set[Variable],
    idata: xr.DataTree | None,
    posterior: object,
) -> tuple[dict[Variable, str], Callable[[], None]]:
    """The variables that keep their values, with their names, and a function that warns of those
    that the user may have wanted drawn again. It blames the line that called its caller.
    """
    constants = None if idata is None else idata.children.get("constant_data")
    groups = [x for x in (constants, posterior) if isinstance(x, xr.Dataset | xr.DataTree)]
    coords = {str(dim): x.data for group in groups for dim, x in group.coords.items()}
    data = {str(name): x.data for name, x in (constants or {}).items()}
    known = {"constant_data": _build_constant_data(data, coords, model), "volatile_vars": resampled}

    kept = list(in_trace.intersection(model.free_RVs) - frozen - resampled)
    graph, rvs = FunctionGraph(outputs=outputs + kept, clone=False), set(model.basic_RVs)
    volatile = _compute_volatile_vars(
        graph, vars_in_trace=in_trace, rvs=rvs, freeze_vars=frozen.union(kept), **known
    )
    warn = functools.partial(
        _maybe_warn_implicit_freeze,
        auto_frozen=kept,
        volatile_closure=volatile,
        rv_set=rvs,
        vars_in_trace_set=in_trace,
        model=model,
        trace_coords=coords,
        **known,
    )
    return {x: x.name for x in in_trace - volatile}, warn
