//! The chunks of a split function, for `dw.dask`.

use std::ops::Range;

use dimwise::{Chunks, Error};
use pyo3::prelude::*;

use crate::arrays::{result_to_numpy, view_of};
use crate::error::Outcome;
use crate::function::{PyFunction, as_seed, as_sizes, run_call};

type Object<'py> = Bound<'py, PyAny>;
/// A start and a stop for each axis.
type Bounds = Vec<(usize, usize)>;

fn as_ranges(bounds: Bounds) -> Vec<Range<usize>> {
    bounds.into_iter().map(|(start, stop)| start..stop).collect()
}

/// Those outputs of a function that are cut alike.
#[pyclass(frozen, name = "Chunks", module = "dimwise._core")]
pub struct PyChunks(Chunks);

#[pymethods]
impl PyChunks {
    /// The number of each output, and its whole shape.
    #[getter]
    fn outputs(&self) -> Vec<(usize, Vec<Option<usize>>)> {
        self.0.outputs().iter().copied().zip(self.0.shapes().to_vec()).collect()
    }

    /// The dims along which they are cut, with their lengths.
    #[getter]
    fn cuts(&self) -> Vec<(&str, usize)> {
        self.0.cuts().iter().map(|cut| (cut.dim.as_str(), cut.length)).collect()
    }

    /// A sentence for each dim along which chunks repeat most of the work.
    fn repeated_work(&self) -> Vec<String> {
        self.0.repeated_work()
    }

    /// For each argument of a chunk, the number of an input and the part of it.
    fn regions(&self, chunk: Bounds) -> Outcome<Vec<(usize, Bounds)>> {
        let bounds = |ranges: &[Range<usize>]| ranges.iter().map(|x| (x.start, x.end)).collect();
        let regions = self.0.regions(&as_ranges(chunk))?;
        Ok(regions.iter().map(|region| (region.input, bounds(&region.ranges))).collect())
    }

    /// One chunk of each output, from plain arrays of the declared dtypes.
    fn call<'py>(
        &self,
        py: Python<'py>,
        chunk: Bounds,
        parts: Vec<Object<'py>>,
        seed: u64,
    ) -> Outcome<Vec<Object<'py>>> {
        let views: Option<Vec<_>> = parts.iter().map(view_of).collect();
        let views = views.ok_or_else(|| Error::dtype("a part of an input is not an array"))?;
        let computed = run_call(py, self.0.prepare(&as_ranges(chunk), &views)?, Some(seed))?;
        let mut results = Vec::new();
        computed.for_each(|result| result_to_numpy(py, result).map(|array| results.push(array)))?;
        Ok(results)
    }
}

/// Splits the call on inputs of these shapes. `longest` has the most positions in a chunk of a dim.
#[pyfunction]
pub fn split(
    function: &Bound<PyFunction>,
    shapes: Vec<Vec<usize>>,
    sizes: Vec<(String, i64)>,
    longest: Vec<(String, usize)>,
) -> Outcome<Vec<PyChunks>> {
    let (py, function) = (function.py(), &function.get().function);
    let shapes: Vec<_> = shapes.iter().map(Vec::as_slice).collect();
    let sizes: Vec<_> = sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
    let longest: Vec<_> = longest.iter().map(|(name, count)| (name.as_str(), *count)).collect();
    Ok(py.detach(|| function.split(&shapes, &sizes, &longest))?.into_iter().map(PyChunks).collect())
}

/// The `seed` and the `sizes` of a call, checked as a call checks them.
#[pyfunction]
pub fn call_options(seed: &Object, sizes: &Object) -> Outcome<(u64, Vec<(String, i64)>)> {
    Ok((as_seed(seed)?, as_sizes(sizes)?))
}

/// One result for each output, alone or in a list, a tuple or a dict, as the function gives them.
#[pyfunction]
pub fn pack_results<'py>(
    function: &Bound<'py, PyFunction>,
    results: Vec<Object<'py>>,
) -> Outcome<Object<'py>> {
    let (py, function) = (function.py(), function.get());
    if results.len() != function.function.outputs().len() {
        return Err(Error::value("there must be one result for each output").into());
    }
    function.pack(py, &mut results.into())
}
