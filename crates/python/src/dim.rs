//! `dw.Dim`.

use dimwise::{Condition, Dim, Error, Label, Size};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::convert::{convert, python_helper};
use crate::error::{Outcome, expected};
use crate::size::{check_symbol_name, size_to_python};

/// A named dimension. Axes pair up by this name.
///
/// Its length is `length`, or the number of `labels`, or else the symbol called `name`.
#[pyclass(frozen, eq, hash, name = "Dim", module = "dimwise")]
#[derive(PartialEq, Hash)]
pub struct PyDim(pub Dim);

pub fn labels_to_python<'py>(py: Python<'py>, labels: &[Label]) -> PyResult<Bound<'py, PyTuple>> {
    let to_python = |label: &Label| match label {
        Label::Bool(value) => value.into_bound_py_any(py),
        Label::Int(value) => value.into_bound_py_any(py),
        Label::Real(value) => value.into_bound_py_any(py),
        Label::Text(text) => text.into_bound_py_any(py),
        Label::Time(value) => python_helper(py, "from_nanoseconds")?.call1(("M8", value)),
        Label::Span(value) => python_helper(py, "from_nanoseconds")?.call1(("m8", value)),
    };
    PyTuple::new(py, labels.iter().map(to_python).collect::<PyResult<Vec<_>>>()?)
}

#[pymethods]
impl PyDim {
    #[new]
    #[pyo3(signature = (name, length=None, *, labels=None))]
    fn new(
        name: &str,
        length: Option<&Bound<PyAny>>,
        labels: Option<&Bound<PyAny>>,
    ) -> Outcome<PyDim> {
        check_symbol_name(name)?;
        let length: Option<Size> = length.map(convert).transpose()?;
        let dim = match (labels, &length) {
            (Some(text), _) if text.is_instance_of::<PyString>() => {
                return Err(expected("a list of labels", text));
            }
            (Some(labels), _) => {
                let labels = labels.try_iter()?.map(|label| convert::<Label>(&label?));
                Dim::labelled(name, labels.collect::<Outcome<Vec<_>>>()?)
            }
            (None, Some(length)) => Dim::sized(name, length),
            (None, None) => Dim::new(name),
        };
        if let Some(length) = length.filter(|length| length != dim.length()) {
            return Err(Error::shape(format!(
                "dim {dim} has length {length}, but {} labels",
                dim.length()
            ))
            .into());
        }
        if Condition::AtMost(Size::ZERO, dim.length().clone()).decide() == Some(false) {
            return Err(
                Error::shape(format!("dim {dim} cannot have length {}", dim.length())).into()
            );
        }
        Ok(PyDim(dim))
    }

    /// The name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The length of the whole dim.
    #[getter]
    fn length<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        size_to_python(py, self.0.length().clone())
    }

    /// The label of each position, or `None`.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.0.labels().map(|labels| labels_to_python(py, labels)).transpose()
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        let name = PyString::new(py, self.0.name()).repr()?;
        Ok(match self.labels(py)? {
            Some(labels) if labels.len() <= 8 => {
                format!("Dim({name}, labels={})", labels.to_list().repr()?)
            }
            _ if *self.0.length() == Size::named(self.0.name()) => format!("Dim({name})"),
            _ => format!("Dim({name}, {})", self.0.length()),
        })
    }
}
