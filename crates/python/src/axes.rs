//! What the Python package needs to know of axes: where they are, and what they hold of their dims.

use dimwise::{Axis, AxisRef, Bindings, Dim, Part};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::convert::convert;
use crate::dim::PyDim;
use crate::error::Outcome;
use crate::function::PyFunction;
use crate::tensor::PyTensor;

/// The position of an axis that is given by position, by name or by dim.
#[pyfunction]
pub fn axis_position(x: &PyTensor, axis: &Bound<PyAny>) -> Outcome<usize> {
    Ok(x.0.axis_position(convert::<AxisRef>(axis)?)?)
}

/// For each axis of `x`, the dim that names it, as it was declared before any renaming.
#[pyfunction]
pub fn declared_dims(x: &PyTensor) -> Vec<Option<PyDim>> {
    x.0.axes().iter().map(|axis| axis.dim().map(|dim| PyDim(dim.declared().clone()))).collect()
}

/// For each axis of `x`, the name of the dim that it holds all of, in order.
#[pyfunction]
pub fn whole_dims(x: &PyTensor) -> Vec<Option<&str>> {
    x.0.axes().iter().map(|axis| axis.whole_dim().map(Dim::name)).collect()
}

/// The dims that are declared with labels anywhere in a function.
#[pyfunction]
pub fn labelled_dims(function: &PyFunction) -> Vec<PyDim> {
    function.function.contract().labelled_dims().iter().cloned().map(PyDim).collect()
}

/// For each axis of each output, in a call on inputs of these shapes, where its elements stand in
/// its dim: a pair of the start and the step, a list, or `None` if that is not known.
#[pyfunction]
pub fn held_positions<'py>(
    function: &Bound<'py, PyFunction>,
    shapes: Vec<Vec<usize>>,
    sizes: Vec<(String, i64)>,
) -> Outcome<Vec<Vec<Bound<'py, PyAny>>>> {
    let (py, function) = (function.py(), &function.get().function);
    let shapes: Vec<_> = shapes.iter().map(Vec::as_slice).collect();
    let sizes: Vec<_> = sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
    let bindings = function.contract().bind(&shapes, &sizes)?;
    let outputs = function.outputs().iter();
    let held = outputs.map(|x| x.axes().iter().map(|axis| held_by(py, axis, &bindings)).collect());
    Ok(held.collect::<PyResult<_>>()?)
}

fn held_by<'py>(py: Python<'py>, axis: &Axis, bindings: &Bindings) -> PyResult<Bound<'py, PyAny>> {
    match axis.part() {
        Part::Whole => (0, 1).into_bound_py_any(py),
        Part::Stepped { start, step } => {
            bindings.get(start).zip(bindings.get(step)).into_bound_py_any(py)
        }
        Part::Listed(listed) => listed.to_vec().into_bound_py_any(py),
        Part::Unknown => Ok(py.None().into_bound(py)),
    }
}
