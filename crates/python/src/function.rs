//! `dw.Function`: calls to compiled graphs.

use dimwise::{
    ArrayView, Call, DType, Error, Function, Held, Level, Optimize, Options, Results, Tensor,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyList, PyString, PyTuple};
use smallvec::SmallVec;

use crate::arrays::{blank_view, borrow, result_to_numpy};
use crate::control::check_signals;
use crate::convert::{convert, python_helper};
use crate::error::{Outcome, expected};
use crate::tensor::PyTensor;

type Object<'py> = Bound<'py, PyAny>;
type Values<'py> = SmallVec<[Object<'py>; 4]>;

/// How the outputs were given, and so how results come back.
pub enum Packing {
    One,
    List,
    Tuple,
    Dict(Vec<Py<PyAny>>),
}

/// A compiled graph. Make one with `dw.function`.
#[pyclass(frozen, name = "Function", module = "dimwise")]
pub struct PyFunction {
    pub function: Function,
    pub packing: Packing,
}

/// The arguments of one call.
struct Arguments<'py> {
    values: Values<'py>,
    seed: Option<u64>,
    sizes: Vec<(String, i64)>,
}

#[pymethods]
impl PyFunction {
    #[new]
    #[pyo3(signature = (inputs, outputs, optimize, simd=None))]
    fn new(
        inputs: &Object,
        outputs: &Object,
        optimize: &Object,
        simd: Option<&str>,
    ) -> Outcome<PyFunction> {
        let py = outputs.py();
        let (packing, listed) = if let Ok(dict) = outputs.cast::<PyDict>() {
            (
                Packing::Dict(dict.keys().iter().map(Bound::unbind).collect()),
                dict.values().into_any(),
            )
        } else if outputs.is_instance_of::<PyList>() {
            (Packing::List, outputs.clone())
        } else if outputs.is_instance_of::<PyTuple>() {
            (Packing::Tuple, outputs.clone())
        } else {
            (Packing::One, PyList::new(py, [outputs])?.into_any())
        };
        let outputs: Vec<Tensor> = convert(&listed)?;
        let optimize: Optimize = convert(optimize)?;
        let level = simd.map_or(Some(Level::best()), |name| {
            Level::available().into_iter().find(|level| level.name() == name)
        });
        let level = level.ok_or_else(|| {
            Error::value(format!("simd must be one of {:?} on this machine", simd_levels()))
        })?;
        let inputs: Vec<Tensor> = convert(inputs)?;
        let function =
            py.detach(|| Function::with_options(&inputs, &outputs, Options { optimize, level }))?;
        Ok(PyFunction { function, packing })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Outcome<Object<'py>> {
        let (py, this) = (slf.py(), slf.get());
        // Most calls give every input by position, and nothing else.
        let values = args.iter_borrowed();
        let is_plain = kwargs.is_none() && values.len() == this.function.contract().inputs().len();
        let mut results = Values::new();
        if is_plain && this.run(py, values, None, &[], &mut results)? {
            return this.pack(py, &mut results);
        }
        PyFunction::call_in_general(slf, args, kwargs, is_plain)
    }

    /// The inputs, in order.
    #[getter]
    fn inputs(&self) -> Vec<PyTensor> {
        self.function.contract().inputs().iter().cloned().map(PyTensor).collect()
    }

    /// The outputs, in order.
    #[getter]
    fn outputs(&self) -> Vec<PyTensor> {
        self.function.outputs().iter().cloned().map(PyTensor).collect()
    }

    /// The requirements, the rewrites done and declined, the graph that runs, its kernels and the
    /// memory that they write.
    fn explain(&self) -> String {
        self.function.explain()
    }

    fn __repr__(&self) -> String {
        let inputs = self.function.contract().inputs().iter();
        let inputs: Vec<_> = inputs
            .map(|x| format!("{}: {}", x.name().unwrap_or_default().escape_debug(), x.ty()))
            .collect();
        let outputs: Vec<_> =
            self.function.outputs().iter().map(|output| output.ty().to_string()).collect();
        format!("Function(({}) -> {})", inputs.join(", "), outputs.join(", "))
    }
}

impl PyFunction {
    /// With `needs_converting`, the arguments have been tried as they are.
    #[inline(never)]
    fn call_in_general<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        needs_converting: bool,
    ) -> Outcome<Object<'py>> {
        let (py, this, mut results) = (slf.py(), slf.get(), Values::new());
        let Arguments { values, seed, sizes } = this.match_arguments(args, kwargs)?;
        let given: SmallVec<[_; 4]> =
            sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        if !needs_converting
            && this.run(py, values.iter().map(Bound::as_borrowed), seed, &given, &mut results)?
        {
            return this.pack(py, &mut results);
        }
        // Lists, other dtypes and DataArrays go through Python, which also dresses up the results.
        let values = PyList::new(py, values)?;
        let adapted = python_helper(py, "as_arguments")?.call1((slf, values, sizes.clone()))?;
        let (values, finish): (Vec<Object>, Object) = adapted.extract()?;
        if !this.run(py, values.iter().map(Bound::as_borrowed), seed, &given, &mut results)? {
            return Err(Error::dtype("an input is not an array").into());
        }
        let results: Vec<Object> = finish.call1((results.into_vec(),))?.extract()?;
        this.pack(py, &mut results.into())
    }

    fn match_arguments<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Outcome<Arguments<'py>> {
        let inputs = self.function.contract().inputs();
        let refuse = |problem: String| {
            let names: Vec<_> = inputs.iter().filter_map(Tensor::name).collect();
            Err(Error::dtype(format!("{problem}; the inputs are {names:?}")).into())
        };
        if args.len() > inputs.len() {
            return refuse(format!("{} arguments are too many", args.len()));
        }
        let mut arguments =
            Arguments { values: args.iter().collect(), seed: None, sizes: Vec::new() };
        let rest = &inputs[args.len()..];
        let mut named: SmallVec<[Option<Object>; 4]> = rest.iter().map(|_| None).collect();
        for (key, value) in kwargs.into_iter().flatten() {
            match key.cast::<PyString>().map_err(PyErr::from)?.to_str()? {
                "seed" | "sizes" if value.is_none() => {}
                "seed" => arguments.seed = Some(as_seed(&value)?),
                "sizes" => arguments.sizes = as_sizes(&value)?,
                name => match rest.iter().position(|input| input.name() == Some(name)) {
                    Some(at) => named[at] = Some(value),
                    None if inputs.iter().any(|input| input.name() == Some(name)) => {
                        return refuse(format!("{name:?} is given twice"));
                    }
                    None => return refuse(format!("there is no input {name:?}")),
                },
            }
        }
        for (input, value) in rest.iter().zip(named) {
            let Some(value) = value else {
                return refuse(format!("{:?} is missing", input.name().unwrap_or_default()));
            };
            arguments.values.push(value);
        }
        Ok(arguments)
    }

    /// Adds the results to `results`, and tells whether it did. If not, a value needs converting.
    #[inline]
    fn run<'a, 'py: 'a>(
        &self,
        py: Python<'py>,
        values: impl Iterator<Item = Borrowed<'a, 'py, PyAny>>,
        seed: Option<u64>,
        sizes: &[(&str, i64)],
        results: &mut Values<'py>,
    ) -> Outcome<bool> {
        let inputs = self.function.contract().inputs();
        // Each value has room for the number that it may be.
        let (mut few, mut many) = ([[0.0]; 8], Vec::new());
        let numbers = if inputs.len() <= few.len() {
            &mut few[..]
        } else {
            many.resize(inputs.len(), [0.0]);
            &mut many[..]
        };
        let mut views: SmallVec<[ArrayView; 8]> = SmallVec::new();
        for ((input, value), number) in inputs.iter().zip(values).zip(numbers) {
            // To copy a view that was just made would stall the processor.
            views.push(const { blank_view(DType::F64) });
            let Some(view) = views.last_mut() else { continue };
            view.dtype = input.dtype();
            if borrow(value, view).is_none() {
                let (Ok(float), DType::F64) = (value.cast::<PyFloat>(), input.dtype()) else {
                    return Ok(false);
                };
                *number = [float.value()];
                *view = ArrayView::new(&[], number)?;
            }
        }
        let mut call = self.function.prepare(&views, sizes)?.interruptible(check_signals);
        if call.is_long() {
            run_call(py, call, seed)?.for_each(|result| keep(py, result, results))?
        } else {
            call.for_each(
                seed,
                #[inline(always)]
                |result| keep(py, result, results),
            )?
        }
        Ok(true)
    }

    #[inline(always)]
    pub(crate) fn pack<'py>(
        &self,
        py: Python<'py>,
        results: &mut Values<'py>,
    ) -> Outcome<Object<'py>> {
        Ok(match &self.packing {
            Packing::One => results.swap_remove(0),
            Packing::List => PyList::new(py, std::mem::take(results))?.into_any(),
            Packing::Tuple => PyTuple::new(py, std::mem::take(results))?.into_any(),
            Packing::Dict(keys) => {
                let dict = PyDict::new(py);
                keys.iter()
                    .zip(results.drain(..))
                    .try_for_each(|(key, result)| dict.set_item(key, result))?;
                dict.into_any()
            }
        })
    }
}

#[inline(always)]
fn keep<'py>(py: Python<'py>, result: Held, results: &mut Values<'py>) -> Outcome<()> {
    results.push(result_to_numpy(py, result)?);
    Ok(())
}

/// Runs a call. A long one lets other threads run meanwhile, and Ctrl-C stops it.
#[inline(never)]
pub fn run_call<'a>(py: Python, call: Call<'a>, seed: Option<u64>) -> dimwise::Result<Results<'a>> {
    let call = call.interruptible(check_signals);
    if call.is_long() { py.detach(|| call.compute(seed)) } else { call.compute(seed) }
}

pub fn as_seed(value: &Object) -> Outcome<u64> {
    value.extract().map_err(|_| match crate::convert::as_integer(value) {
        Ok(Some(_)) => {
            Error::value(format!("seed must be from 0 to 2**64 - 1, not {value}")).into()
        }
        _ => expected("an integer for seed", value),
    })
}

/// `{"draw": 1000}`, where a key may also be a `Dim` or a symbol.
pub fn as_sizes(sizes: &Object) -> Outcome<Vec<(String, i64)>> {
    let sizes = sizes.cast::<PyDict>().map_err(|_| expected("a dict for sizes", sizes))?;
    let name = |key: &Object| match key.cast::<PyString>() {
        Ok(name) => Ok(name.to_str()?.to_owned()),
        Err(_) => {
            let symbol =
                convert::<dimwise::Size>(key)?.as_symbol().map(|symbol| symbol.name().to_owned());
            symbol.ok_or_else(|| expected("the name of a symbol in sizes", key))
        }
    };
    sizes.iter().map(|(key, value)| Ok((name(&key)?, convert(&value)?))).collect()
}

/// Sets the number of threads that large work is spread over. Results never depend on it.
///
/// The default is `DIMWISE_THREADS`, or else every core that the process may use.
#[pyfunction]
pub fn set_threads(count: i64) -> Outcome<()> {
    Ok(dimwise::set_threads(count.max(0) as usize)?)
}

/// The number of threads that large work is spread over.
#[pyfunction]
pub fn threads() -> usize {
    dimwise::threads()
}

/// The SIMD instruction sets that this machine can run.
#[pyfunction]
pub fn simd_levels() -> Vec<&'static str> {
    Level::available().into_iter().map(Level::name).collect()
}
