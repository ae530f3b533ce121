//! ONNX models, and the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use dimwise::Size;
use dimwise::onnx::{Diagnostic, Element, Error, ErrorKind, Inference, Model, NodeLabel};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::error::{Outcome, ShapeError};
use crate::size::size_to_python;

type Object<'py> = Bound<'py, PyAny>;
/// A node's name and operator.
type NodeRow = (Option<String>, Option<String>);
type DiagnosticRow = (String, String, NodeRow);
/// A value's kind, type, dtype, shape and elements, and whether those are constant.
type ValueRow<'py> = (
    &'static str,
    String,
    Option<&'static str>,
    Option<Vec<Object<'py>>>,
    Option<Vec<Object<'py>>>,
    bool,
);

fn raise(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Io(kind) => std::io::Error::new(kind, error.to_string()).into(),
        ErrorKind::Contradiction => ShapeError::new_err(error.to_string()),
        ErrorKind::Invalid | ErrorKind::Usage => PyValueError::new_err(error.to_string()),
    }
}

/// A serialised model, or the path of one.
enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl Source {
    fn of(model: &Object<'_>) -> PyResult<Source> {
        Ok(if model.is_instance_of::<PyBytes>() {
            Source::Bytes(model.extract()?)
        } else {
            Source::Path(model.extract()?)
        })
    }

    /// Runs `job` on the model, while other Python threads go on.
    fn with<T: Send>(
        self,
        py: Python<'_>,
        open_file: fn(PathBuf) -> Result<Model, Error>,
        sizes: &[(String, i64)],
        job: impl FnOnce(&Model, &[(&str, i64)]) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let open = || match self {
            Source::Bytes(bytes) => Model::from_bytes(bytes),
            Source::Path(path) => open_file(path),
        };
        py.detach(|| job(&open()?, &borrowed(sizes))).map_err(raise)
    }
}

fn borrowed(sizes: &[(String, i64)]) -> Vec<(&str, i64)> {
    sizes.iter().map(|(name, size)| (name.as_str(), *size)).collect()
}

fn node_row(node: Option<&NodeLabel>) -> NodeRow {
    node.map(|node| (node.name.clone(), node.op.clone())).unzip()
}

fn diagnostic_row(diagnostic: &Diagnostic) -> DiagnosticRow {
    (
        diagnostic.severity.to_string(),
        diagnostic.message.clone(),
        node_row(diagnostic.node.as_ref()),
    )
}

fn length<'py>(py: Python<'py>, size: &Size) -> Outcome<Object<'py>> {
    if size.is_valid() { size_to_python(py, size.clone()) } else { Ok(py.None().into_bound(py)) }
}

fn element<'py>(py: Python<'py>, element: &Element) -> Outcome<Object<'py>> {
    match element {
        Element::Int(size) => length(py, size),
        Element::Float(number) => Ok(number.into_bound_py_any(py)?),
        other => Ok(other.is_known().then(|| other.to_string()).into_bound_py_any(py)?),
    }
}

/// The result of `infer_onnx`, which `dimwise.onnx` wraps.
#[pyclass(frozen, module = "dimwise._core")]
pub struct OnnxInference(Inference);

#[pymethods]
impl OnnxInference {
    /// The names of all values, of the inputs and of the outputs.
    fn names(&self) -> (Vec<&str>, Vec<&str>, Vec<&str>) {
        let all = self.0.values().map(|entry| entry.name).collect();
        (
            all,
            self.0.inputs().map(|it| it.name).collect(),
            self.0.outputs().map(|it| it.name).collect(),
        )
    }

    fn value<'py>(&self, py: Python<'py>, name: &str) -> Outcome<Option<ValueRow<'py>>> {
        let Some(value) = self.0.value(name) else { return Ok(None) };
        let shape = value.ty().innermost().shape();
        Ok(Some((
            value.ty().kind(),
            value.ty().to_string(),
            value.dtype().map(|dtype| dtype.name()),
            shape.map(|shape| shape.iter().map(|size| length(py, size)).collect()).transpose()?,
            value
                .contents()
                .map(|all| all.iter().map(|it| element(py, it)).collect())
                .transpose()?,
            value.constant().is_some(),
        )))
    }

    /// For each distinct constant, the names of the values that equal it.
    fn constants(&self) -> Vec<Vec<&str>> {
        let constants = self.0.constants();
        let mut names = vec![Vec::new(); constants.pool.len()];
        for (entry, position) in self.0.values().zip(constants.positions) {
            position.into_iter().for_each(|at| names[at].push(entry.name));
        }
        names
    }

    fn requirements(&self) -> Vec<(String, bool, &str, &str)> {
        let requirements = self.0.requirements().iter();
        requirements
            .map(|it| (it.to_string(), it.is_assumption, &*it.node.name, &*it.node.op))
            .collect()
    }

    fn diagnostics(&self) -> Vec<DiagnosticRow> {
        self.0.diagnostics().iter().map(diagnostic_row).collect()
    }

    fn unknown_lengths<'py>(&self, py: Python<'py>) -> Outcome<Vec<(&str, Object<'py>)>> {
        let unknowns = self.0.unknown_lengths().iter();
        unknowns
            .map(|it| {
                Ok((it.symbol.name(), length(py, it.at_most.as_ref().unwrap_or(&Size::INVALID))?))
            })
            .collect()
    }

    fn with_sizes(&self, py: Python<'_>, sizes: Vec<(String, i64)>) -> PyResult<Self> {
        py.detach(|| self.0.model().infer(&borrowed(&sizes))).map(Self).map_err(raise)
    }

    fn resolved(&self) -> (usize, usize) {
        self.0.resolved()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raise)
    }

    fn to_dot(&self, around: Option<&str>, steps: usize) -> PyResult<String> {
        let picture = match around {
            Some(name) => self.0.to_dot_around(name, steps),
            None => self.0.to_dot(),
        };
        picture.map_err(raise)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.to_bytes().map_err(raise)?))
    }
}

#[pyfunction]
pub fn infer_onnx(
    py: Python<'_>,
    model: &Object<'_>,
    sizes: Vec<(String, i64)>,
) -> PyResult<OnnxInference> {
    Source::of(model)?.with(py, Model::open, &sizes, Model::infer).map(OnnxInference)
}

/// Gives the number of nodes before and after, and the diagnostics.
#[pyfunction]
pub fn simplify_onnx(
    py: Python<'_>,
    model: &Object<'_>,
    out: PathBuf,
    sizes: Vec<(String, i64)>,
) -> PyResult<(usize, usize, Vec<DiagnosticRow>)> {
    Source::of(model)?.with(py, Model::open_to_save, &sizes, |model, sizes| {
        let simplified = model.simplify(sizes)?;
        simplified.save(out)?;
        Ok((
            simplified.nodes_before(),
            simplified.nodes_after(),
            simplified.diagnostics().map(diagnostic_row).collect(),
        ))
    })
}

#[pyfunction]
pub fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| dimwise::cli::run(args))
}
