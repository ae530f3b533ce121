"""A model's dims and coords, as ours."""

import contextlib

import pymc as pm

from dimwise._core import Dim
from dimwise.pymc._translation import Translation, as_lengths


def model_dims(model: pm.Model, *, labelled: bool = True) -> dict[str, Dim]:
    """A `Dim` for each of the model's dims, with the length that it has now.

    Its coords are its labels, if `labelled`, unless they are of a sort that labels cannot be.
    """
    translate, dims = Translation(model).translator(), {}
    for name, length in model.dim_lengths.items():
        coords = model.coords.get(name)
        if coords is not None and labelled:
            with contextlib.suppress(TypeError, OverflowError):
                dims[name] = Dim(name, labels=coords)
        if name not in dims:
            dims[name] = Dim(name, *as_lengths([translate(length)]))
    return dims


def dims_of(model: pm.Model, name: str, dims: dict[str, Dim]) -> tuple[Dim | None, ...]:
    """For each axis of a named variable, the one of `dims` that it declares, if any."""
    declared = model.named_vars_to_dims.get(name) or (None,) * model[name].type.ndim
    return tuple(dims.get(dim) for dim in declared)
