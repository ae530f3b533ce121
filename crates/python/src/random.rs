//! The streams behind `dw.random.Generator`.

use dimwise::Operand;
use dimwise::random::{Family, Generator};
use pyo3::prelude::*;

use crate::convert::{Argument, convert};
use crate::error::Outcome;
use crate::site::at_user_line;
use crate::tensor::PyTensor;

/// Hands out one stream for each draw.
#[pyclass(frozen, module = "dimwise._core")]
pub struct Streams(pub Generator);

impl Argument for Generator {
    fn convert(object: &Bound<PyAny>) -> Outcome<Generator> {
        Ok(object.cast::<Streams>().map_err(PyErr::from)?.get().0.clone())
    }
}

#[pymethods]
impl Streams {
    #[new]
    fn new(name: &str) -> Streams {
        Streams(Generator::named(name))
    }

    /// Streams that depend on `key` in place of the seed.
    #[staticmethod]
    fn from_key(key: &Bound<PyAny>) -> Outcome<Streams> {
        at_user_line(key.py(), "from_key", || Ok(Streams(Generator::from_key(&convert(key)?)?)))
    }

    /// Takes the next stream, and gives its key.
    fn key(&self, py: Python) -> Outcome<PyTensor> {
        at_user_line(py, "key", || Ok(PyTensor(self.0.key()?)))
    }

    /// Draws from the family of this name.
    fn draw(
        &self,
        family: &str,
        parameters: &Bound<PyAny>,
        size: &Bound<PyAny>,
    ) -> Outcome<PyTensor> {
        let family = Family::named(family)?;
        at_user_line(size.py(), family.name(), || {
            Ok(PyTensor(self.0.draw(
                family,
                &convert::<Vec<Operand>>(parameters)?,
                convert(size)?,
            )?))
        })
    }

    /// Draws integers, whose bounds may be one past the end of any dtype.
    fn integers(
        &self,
        bounds: &Bound<PyAny>,
        size: &Bound<PyAny>,
        dtype: &Bound<PyAny>,
        endpoint: bool,
    ) -> Outcome<PyTensor> {
        at_user_line(size.py(), "integers", || {
            let (low, high): (Operand, Operand) = convert(bounds)?;
            Ok(PyTensor(self.0.integers(low, high, convert(size)?, convert(dtype)?, endpoint)?))
        })
    }
}
