//! Errors as Python exceptions.

use dimwise::{Error, ErrorKind};
use pyo3::exceptions::{
    PyIndexError, PyKeyError, PyMemoryError, PyOverflowError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

pyo3::create_exception!(
    dimwise,
    ShapeError,
    PyValueError,
    "Lengths, ranks, names or a pattern do not fit."
);

/// An error from either side.
pub enum Failure {
    Dimwise(Error),
    Python(PyErr),
}

pub type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Dimwise(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

/// For an exception that must pass through the core. It comes out again as it went in.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Dimwise(error) => error,
            Failure::Python(exception) => Error::foreign(exception),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        let error = match failure {
            Failure::Dimwise(error) => error,
            Failure::Python(error) => return error,
        };
        let cause = std::error::Error::source(&error);
        if let Some(exception) = cause.and_then(|cause| cause.downcast_ref::<PyErr>()) {
            return Python::attach(|py| exception.clone_ref(py));
        }
        let message = error.to_string();
        if let Some(cause) = cause.and_then(|cause| cause.downcast_ref::<std::io::Error>()) {
            return std::io::Error::new(cause.kind(), message).into();
        }
        match error.kind() {
            ErrorKind::Shape => ShapeError::new_err(message),
            ErrorKind::Index => PyIndexError::new_err(message),
            // A KeyError shows its message as a literal, in which a line break would be noise.
            ErrorKind::Label => PyKeyError::new_err(message.replace("\n ", "")),
            ErrorKind::Type => PyTypeError::new_err(message),
            ErrorKind::Value => PyValueError::new_err(message),
            ErrorKind::Overflow => PyOverflowError::new_err(message),
            ErrorKind::Memory => PyMemoryError::new_err(message),
        }
    }
}

/// A `TypeError` that says what was expected in place of `found`.
pub fn expected(what: &str, found: &Bound<PyAny>) -> Failure {
    match found.get_type().name() {
        Ok(name) => Error::dtype(format!("expected {what}, not {name}")).into(),
        Err(error) => error.into(),
    }
}
