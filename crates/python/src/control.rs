//! Loops, branches and callbacks, whose closures are Python functions on flat lists.

use dimwise::{
    Array, ArrayView, Axis, Callback, Error, Operand, Over, Result, Tensor, Type, copy_view,
};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::{into_numpy, view_of};
use crate::convert::{Argument, convert};
use crate::error::{Outcome, expected};
use crate::site::at_user_line;
use crate::tensor::{PyTensor, PyType};

type Object<'py> = Bound<'py, PyAny>;

fn wrap(tensors: &[Tensor]) -> Vec<PyTensor> {
    tensors.iter().cloned().map(PyTensor).collect()
}

/// Calls `function` with a list for each group of tensors. Its exception passes through the core.
fn call<T: Argument>(function: &Object, groups: &[&[Tensor]]) -> Result<T> {
    let run = || {
        convert(
            &function
                .call1(PyTuple::new(function.py(), groups.iter().map(|group| wrap(group)))?)?,
        )
    };
    Ok(run()?)
}

/// The last carries, and the stacked outputs.
#[pyfunction]
pub fn scan(
    step: &Object,
    init: &Object,
    xs: &Object,
    length: &Object,
    reverse: bool,
) -> Outcome<(Vec<PyTensor>, Vec<PyTensor>)> {
    at_user_line(step.py(), "scan", || {
        let over = Over { xs: convert(xs)?, length: convert::<Option<Axis>>(length)?, reverse };
        let step =
            |carries: &[Tensor], xs: &[Tensor]| call::<(Vec<Operand>, _)>(step, &[carries, xs]);
        let (carries, ys) = dimwise::scan(step, &convert::<Vec<_>>(init)?, &over)?;
        Ok((wrap(&carries), wrap(&ys)))
    })
}

/// The last carries.
#[pyfunction]
pub fn while_loop(condition: &Object, body: &Object, init: &Object) -> Outcome<Vec<PyTensor>> {
    at_user_line(body.py(), "while_loop", || {
        let body = |carries: &[Tensor]| call::<Vec<Operand>>(body, &[carries]);
        Ok(wrap(&dimwise::while_loop(
            |carries| call(condition, &[carries]),
            body,
            &convert::<Vec<_>>(init)?,
        )?))
    })
}

/// The results of one branch.
#[pyfunction]
pub fn cond(holds: &Object, if_true: &Object, if_false: &Object) -> Outcome<Vec<PyTensor>> {
    at_user_line(holds.py(), "cond", || {
        let branch = |function| move || call::<Vec<Operand>>(function, &[]);
        Ok(wrap(&dimwise::cond(&convert(holds)?, branch(if_true), branch(if_false))?))
    })
}

/// A tensor's type, or a pair of a shape and a dtype.
impl Argument for Type {
    fn convert(object: &Object) -> Outcome<Type> {
        if let Ok(ty) = object.cast::<PyType>() {
            return Ok(Type { indexes: None, ..ty.get().0.clone() });
        }
        let (axes, dtype) = convert(object)?;
        Ok(Type { dtype, axes, indexes: None })
    }
}

/// Runs foreign code on copies of the operands, which it may keep or change.
fn compute(function: &Object, operands: &[ArrayView]) -> Outcome<Vec<Array>> {
    let py = function.py();
    let operands = operands.iter().map(|view| Ok(into_numpy(py, copy_view(view)?)?));
    let results = function.call1((operands.collect::<Outcome<Vec<_>>>()?,))?;
    let copy = |result: &Object| {
        Ok(copy_view(&view_of(result).ok_or_else(|| expected("an array", result))?)?)
    };
    results.extract::<Vec<Object>>()?.iter().map(copy).collect()
}

/// The results of foreign code.
#[pyfunction]
pub fn callback(
    label: &str,
    function: Py<PyAny>,
    types: &Object,
    operands: &Object,
    derivative: Option<Py<PyAny>>,
    vectorized: bool,
) -> Outcome<Vec<PyTensor>> {
    at_user_line(types.py(), "callback", || {
        let mut callback = Callback::new(label, convert(types)?, move |operands| {
            Python::attach(|py| Ok(compute(function.bind(py), operands)?))
        });
        if let Some(derivative) = derivative {
            callback = callback.with_derivative(move |operands, results, cotangents| {
                Python::attach(|py| call(derivative.bind(py), &[operands, results, cotangents]))
            });
        }
        let callback = if vectorized { callback.vectorized() } else { callback };
        Ok(wrap(&callback.apply(&convert::<Vec<_>>(operands)?)?))
    })
}

/// `results`, with a derivative that a Python function builds.
#[pyfunction]
pub fn custom_derivative(
    results: &Object,
    operands: &Object,
    derivative: Py<PyAny>,
) -> Outcome<Vec<PyTensor>> {
    at_user_line(results.py(), "custom_derivative", || {
        let (results, operands): (Vec<_>, Vec<_>) = (convert(results)?, convert(operands)?);
        Ok(wrap(&Callback::overriding_derivative(&results, &operands, move |a, b, c| {
            Python::attach(|py| call(derivative.bind(py), &[a, b, c]))
        })?))
    })
}

/// Stops a long call with whatever a signal's handler raises, as that of Ctrl-C does.
pub fn check_signals() -> Result<()> {
    Python::attach(|py| py.check_signals()).map_err(Error::foreign)
}
