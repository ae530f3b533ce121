//! Python objects as the arguments of builder functions.

use dimwise::{
    Along, Axes, Axis, AxisRef, DType, Error, Index, Label, Labels, NewName, Operand, Optimize,
    Size, Slice, Tensor, constant, copy_view,
};
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple};
use pyo3::{ffi, intern};

use crate::arrays::{dtype_of, view_of};
use crate::dim::PyDim;
use crate::error::{Outcome, expected};
use crate::size::PySize;
use crate::tensor::PyTensor;

/// A Rust value that a Python argument can stand for.
pub trait Argument: Sized {
    fn convert(object: &Bound<PyAny>) -> Outcome<Self>;
}

/// Converts `object` to whatever is asked for.
pub fn convert<T: Argument>(object: &Bound<PyAny>) -> Outcome<T> {
    T::convert(object)
}

/// A function of `dimwise._convert`, for what only Python can do.
pub fn python_helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(intern!(py, "dimwise._convert"))?.getattr(name)
}

macro_rules! extracted {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            fn convert(object: &Bound<PyAny>) -> Outcome<$type> {
                Ok(object.extract()?)
            }
        }
    )*};
}

extracted!(i64, f64, String);

impl Argument for bool {
    fn convert(object: &Bound<PyAny>) -> Outcome<bool> {
        Ok(object.is_truthy()?)
    }
}

impl<T: Argument> Argument for Option<T> {
    fn convert(object: &Bound<PyAny>) -> Outcome<Option<T>> {
        if object.is_none() { Ok(None) } else { convert(object).map(Some) }
    }
}

/// Whether `object` holds several values, where one would do too.
fn is_sequence(object: &Bound<PyAny>) -> bool {
    let is_vector = |tensor: &Bound<PyTensor>| tensor.get().0.rank() > 0;
    object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyList>()
        || object.cast::<PyTensor>().map_or_else(
            |_| !object.is_instance_of::<PyString>() && object.try_iter().is_ok(),
            is_vector,
        )
}

/// The items of a sequence or of a dict, or else `object` alone.
impl<T: Argument> Argument for Vec<T> {
    fn convert(object: &Bound<PyAny>) -> Outcome<Vec<T>> {
        if let Ok(dict) = object.cast::<PyDict>() {
            return dict.items().iter().map(|item| convert(&item)).collect();
        }
        if !is_sequence(object) {
            return Ok(vec![convert(object)?]);
        }
        object.try_iter()?.map(|item| convert(&item?)).collect()
    }
}

impl<A: Argument, B: Argument> Argument for (A, B) {
    fn convert(object: &Bound<PyAny>) -> Outcome<(A, B)> {
        let (a, b): (Bound<PyAny>, Bound<PyAny>) = object.extract()?;
        Ok((convert(&a)?, convert(&b)?))
    }
}

impl Argument for DType {
    fn convert(object: &Bound<PyAny>) -> Outcome<DType> {
        let descr = PyArrayDescr::new(object.py(), object)?;
        let message =
            || format!("{descr} is not supported; use bool, an integer, float32 or float64");
        Ok(dtype_of(&descr).ok_or_else(|| Error::dtype(message()))?)
    }
}

impl Argument for Operand {
    fn convert(object: &Bound<PyAny>) -> Outcome<Operand> {
        // Only Python's own numbers are weak. NumPy's float64 is a subclass of float, and is not.
        Ok(if let Ok(tensor) = object.cast::<PyTensor>() {
            Operand::Tensor(tensor.get().0.clone())
        } else if let Ok(float) = object.cast_exact::<PyFloat>() {
            Operand::Float(float.value())
        } else if let Ok(truth) = object.cast::<PyBool>() {
            Operand::Bool(truth.is_true())
        } else if object.is_instance_of::<PyInt>() {
            Operand::Int(object.extract::<i64>().map(i128::from).or_else(|_| object.extract())?)
        } else if let Ok(size) = object.cast::<PySize>() {
            size.get().0.clone().into()
        } else if let Some(view) = view_of(object) {
            constant(copy_view(&view)?)?.into()
        } else {
            return convert(&python_helper(object.py(), "as_operand")?.call1((object,))?);
        })
    }
}

impl Argument for Tensor {
    fn convert(object: &Bound<PyAny>) -> Outcome<Tensor> {
        match convert(object)? {
            Operand::Tensor(tensor) => Ok(tensor),
            number => Ok(number.to_tensor()?),
        }
    }
}

/// The value of an `int`, a NumPy integer or anything else that Python indexes with.
#[allow(unsafe_code)]
pub fn as_integer(object: &Bound<PyAny>) -> PyResult<Option<i64>> {
    // SAFETY: the object is alive, and the thread is attached.
    let has_index = unsafe { ffi::PyIndex_Check(object.as_ptr()) } != 0;
    let is_ours = object.is_instance_of::<PySize>() || object.is_instance_of::<PyTensor>();
    if !has_index || is_ours || object.is_instance_of::<PyUntypedArray>() {
        return Ok(None);
    }
    // Python's slices clamp huge bounds too, and elsewhere they are as far out of range.
    let clamped = |_| PyResult::Ok(if object.lt(0)? { i64::MIN } else { i64::MAX });
    object.extract().or_else(clamped).map(Some)
}

impl Argument for Size {
    fn convert(object: &Bound<PyAny>) -> Outcome<Size> {
        match (as_integer(object)?, object.cast::<PyDim>()) {
            (Some(value), _) => Ok(value.into()),
            (_, Ok(dim)) => Ok(dim.get().0.length().clone()),
            _ if object.is_none() => Err(Error::dtype(
                "a length cannot be None; name an unknown one with dw.size or dw.Dim",
            )
            .into()),
            _ if object.is_instance_of::<PyString>() => {
                Err(expected("an integer, a size or a Dim", object))
            }
            _ => Ok(convert::<Operand>(object)?.to_size()?),
        }
    }
}

impl Argument for dimwise::Dim {
    fn convert(object: &Bound<PyAny>) -> Outcome<dimwise::Dim> {
        Ok(object.cast::<PyDim>().map_err(|_| expected("a Dim", object))?.get().0.clone())
    }
}

impl Argument for Axis {
    fn convert(object: &Bound<PyAny>) -> Outcome<Axis> {
        match object.cast::<PyDim>() {
            Ok(dim) => Ok((&dim.get().0).into()),
            Err(_) => convert::<Size>(object).map(Axis::from),
        }
    }
}

impl Argument for Axes {
    fn convert(object: &Bound<PyAny>) -> Outcome<Axes> {
        convert::<Vec<Axis>>(object).map(Axes::from)
    }
}

impl Argument for AxisRef {
    fn convert(object: &Bound<PyAny>) -> Outcome<AxisRef> {
        match (as_integer(object)?, object.cast::<PyDim>(), object.cast::<PyString>()) {
            (Some(at), ..) => Ok(at.into()),
            (_, Ok(dim), _) => Ok((&dim.get().0).into()),
            (.., Ok(name)) => Ok(name.to_str()?.into()),
            _ => Err(expected("an axis's position, name or Dim", object)),
        }
    }
}

/// From the pair `(axis, keepdims)`.
impl Argument for Along {
    fn convert(object: &Bound<PyAny>) -> Outcome<Along> {
        let (axes, keepdims) = convert(object)?;
        Ok(Along { axes, keepdims })
    }
}

/// The start, stop and step of a slice.
fn slice_parts<'py>(slice: &Bound<'py, PySlice>) -> PyResult<[Bound<'py, PyAny>; 3]> {
    let py = slice.py();
    Ok([
        slice.getattr(intern!(py, "start"))?,
        slice.getattr(intern!(py, "stop"))?,
        slice.getattr(intern!(py, "step"))?,
    ])
}

impl Argument for Index {
    fn convert(object: &Bound<PyAny>) -> Outcome<Index> {
        let py = object.py();
        Ok(if let Ok(slice) = object.cast::<PySlice>() {
            let [start, stop, step] = slice_parts(slice)?;
            Index::Slice(Slice {
                start: convert(&start)?,
                stop: convert(&stop)?,
                step: convert(&step)?,
            })
        } else if object.is_none() {
            Index::NewAxis
        } else if object.is(py.Ellipsis()) {
            Index::Ellipsis
        } else if object.is_instance_of::<PyBool>() || object.is_instance_of::<PyTensor>() {
            Index::Array(convert(object)?)
        } else if let Some(at) = as_integer(object)? {
            Index::At(at.into())
        } else if let Ok(size) = object.cast::<PySize>() {
            Index::At(size.get().0.clone())
        } else {
            Index::Array(convert(&python_helper(py, "as_index")?.call1((object,))?)?)
        })
    }
}

/// A whole subscript, in which only a tuple holds several indices.
pub struct Key(pub smallvec::SmallVec<[Index; 2]>);

impl Argument for Key {
    fn convert(object: &Bound<PyAny>) -> Outcome<Key> {
        match object.cast::<PyTuple>() {
            Ok(tuple) => tuple.iter().map(|item| convert(&item)).collect::<Outcome<_>>().map(Key),
            Err(_) => Ok(Key([convert(object)?].into_iter().collect())),
        }
    }
}

impl Argument for Label {
    fn convert(object: &Bound<PyAny>) -> Outcome<Label> {
        Ok(if let Ok(text) = object.cast::<PyString>() {
            text.to_str()?.into()
        } else if let Ok(truth) = object.cast::<PyBool>() {
            Label::Bool(truth.is_true())
        } else if object.is_instance_of::<PyInt>() {
            Label::Int(object.extract()?)
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Label::Real(float.value())
        } else {
            let (sort, value): (String, Bound<PyAny>) =
                python_helper(object.py(), "as_label")?.call1((object,))?.extract()?;
            match sort.as_str() {
                "time" => Label::Time(value.extract()?),
                "span" => Label::Span(value.extract()?),
                _ => return convert(&value),
            }
        })
    }
}

impl Argument for Labels {
    fn convert(object: &Bound<PyAny>) -> Outcome<Labels> {
        match object.cast::<PySlice>().ok().map(slice_parts).transpose()? {
            Some([first, last, step]) if step.is_none() => {
                Ok(Labels::Between(convert(&first)?, convert(&last)?))
            }
            Some(_) => Err(Error::index("a slice of labels takes no step").into()),
            None if is_sequence(object) => convert(object).map(Labels::Many),
            None => convert(object).map(Labels::One),
        }
    }
}

impl Argument for NewName {
    fn convert(object: &Bound<PyAny>) -> Outcome<NewName> {
        match object.cast::<PyString>() {
            Ok(name) => Ok(NewName::Name(name.to_str()?.into())),
            Err(_) => Ok(convert::<Option<_>>(object)?.map_or(NewName::Unnamed, NewName::Dim)),
        }
    }
}

impl Argument for Optimize {
    fn convert(object: &Bound<PyAny>) -> Outcome<Optimize> {
        match object.extract::<&str>() {
            Ok("full") => Ok(Optimize::Full),
            Ok("same-draws") => Ok(Optimize::SameDraws),
            Ok("none") => Ok(Optimize::None),
            _ => Err(Error::value(format!(
                "optimize must be 'full', 'same-draws' or 'none', not {}",
                object.repr()?
            ))
            .into()),
        }
    }
}
