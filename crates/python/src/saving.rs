//! Files and pickles.

use std::path::PathBuf;

use dimwise::save::{Content, Encoded, Recipe};
use dimwise::{Error, Function, Label, Structure};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::convert::convert;
use crate::dim::{PyDim, labels_to_python};
use crate::error::{Failure, Outcome};
use crate::function::{Packing, PyFunction};
use crate::random::Streams;
use crate::size::{PySize, size_to_python};
use crate::tensor::{PyTensor, PyType};

type Object<'py> = Bound<'py, PyAny>;

impl PyFunction {
    /// The function's file, in which outputs that have keys get the structure from `keyed`.
    fn encoded(&self, keyed: impl FnOnce(&[Py<PyAny>]) -> Outcome<Structure>) -> Outcome<Encoded> {
        let structure = match &self.packing {
            Packing::One => Structure::Single,
            Packing::List => Structure::List,
            Packing::Tuple => Structure::Tuple,
            Packing::Dict(keys) => keyed(keys)?,
        };
        Ok(Encoded::new(&Content::Function(Recipe { structure, ..self.function.recipe() }))?)
    }

    fn loaded(py: Python, function: Function) -> PyResult<PyFunction> {
        let packing = match function.structure() {
            Structure::Single => Packing::One,
            Structure::List => Packing::List,
            Structure::Tuple => Packing::Tuple,
            Structure::Keyed(keys) => Packing::Dict(labels_to_python(py, keys)?.extract()?),
        };
        Ok(PyFunction { function, packing })
    }
}

#[pyfunction]
pub fn save(py: Python, function: &PyFunction, path: PathBuf) -> Outcome<()> {
    let label = |key: &Object| match convert(key) {
        Ok(label @ (Label::Bool(_) | Label::Int(_) | Label::Real(_) | Label::Text(_))) => Ok(label),
        _ => Err(Failure::from(Error::dtype(format!(
            "the key of a saved output must be a string or a number, not {}",
            key.repr()?
        )))),
    };
    let encoded = function.encoded(|keys| {
        keys.iter().map(|key| label(key.bind(py))).collect::<Outcome<_>>().map(Structure::Keyed)
    })?;
    Ok(py.detach(|| encoded.save(&path))?)
}

#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> Outcome<PyFunction> {
    Ok(PyFunction::loaded(py, py.detach(|| Function::load(path))?)?)
}

/// The nodes that one unpickler has loaded so far.
#[pyclass(module = "dimwise._core")]
pub struct Shared(dimwise::save::Shared);

#[pymethods]
impl Shared {
    #[new]
    fn new() -> Shared {
        Shared(dimwise::save::Shared::default())
    }
}

/// The first two arguments of `unpickle_function` for a function, and else of `unpickle`.
#[pyfunction]
pub fn pickle<'py>(value: &Object<'py>) -> Outcome<(Bound<'py, PyBytes>, Object<'py>)> {
    let py = value.py();
    let (encoded, extra) = if let Ok(function) = value.cast::<PyFunction>() {
        // Keys may be any objects, so the pickler gets them.
        let keys = match &function.get().packing {
            Packing::Dict(keys) => Some(keys),
            _ => None,
        };
        (function.get().encoded(|_| Ok(Structure::List))?, keys.into_bound_py_any(py)?)
    } else {
        let encoded = Encoded::new(&content_of(value)?)?;
        let identities = encoded.identities().iter().flat_map(|identity| identity.to_le_bytes());
        let identities = PyBytes::new(py, &identities.collect::<Vec<_>>());
        (encoded, identities.into_any())
    };
    let fill = |sink: &mut dyn std::io::Write| Ok(encoded.write_to(sink).map_err(Failure::from)?);
    Ok((PyBytes::new_with(py, encoded.length(), |mut bytes| fill(&mut bytes))?, extra))
}

fn content_of(value: &Object) -> Outcome<Content> {
    Ok(if let Ok(tensor) = value.cast::<PyTensor>() {
        Content::Tensor(tensor.get().0.clone())
    } else if let Ok(ty) = value.cast::<PyType>() {
        Content::Type(ty.get().0.clone())
    } else if let Ok(dim) = value.cast::<PyDim>() {
        Content::Dim(dim.get().0.clone())
    } else if let Ok(size) = value.cast::<PySize>() {
        Content::Size(size.get().0.clone())
    } else {
        Content::Generator(convert(value)?)
    })
}

#[pyfunction]
pub fn unpickle<'py>(
    py: Python<'py>,
    data: &[u8],
    identities: &[u8],
    shared: &mut Shared,
) -> Outcome<Object<'py>> {
    let identities: Vec<_> =
        identities.as_chunks().0.iter().copied().map(usize::from_le_bytes).collect();
    Ok(match shared.0.decode(data, &identities)? {
        Content::Function(_) => return Err(Error::value("the pickle holds a function").into()),
        Content::Tensor(tensor) => PyTensor(tensor).into_bound_py_any(py)?,
        Content::Type(ty) => PyType(ty).into_bound_py_any(py)?,
        Content::Dim(dim) => PyDim(dim).into_bound_py_any(py)?,
        Content::Size(size) => size_to_python(py, size)?,
        Content::Generator(generator) => Streams(generator).into_bound_py_any(py)?,
    })
}

#[pyfunction]
pub fn unpickle_function(
    py: Python,
    data: &[u8],
    keys: Option<Vec<Py<PyAny>>>,
) -> Outcome<PyFunction> {
    let loaded = PyFunction::loaded(py, py.detach(|| Function::from_bytes(data))?)?;
    Ok(PyFunction { packing: keys.map_or(loaded.packing, Packing::Dict), ..loaded })
}
