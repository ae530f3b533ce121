//! Patterns on plain NumPy arrays. Each function gives `None` for what it must leave to Python:
//! tensors, lists, subclasses, symbolic lengths and dtypes that it cannot handle.

use std::ffi::c_int;

use dimwise::einops::eager::{self, Movement};
use dimwise::einops::{Fold, Operation};
use dimwise::{Array, ArrayView, Buffer, DType, Error, Function, Size};
use numpy::npyffi::{self, NpyTypes, npy_intp};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use smallvec::SmallVec;

use super::Object;
use crate::arrays::{into_numpy, view_as, view_of};
use crate::convert::convert;
use crate::error::{Failure, Outcome};
use crate::function::run_call;
use crate::site::at_user_line;

/// A copy of up to this many bytes goes to NumPy's own memory, which is quicker to get than ours.
const MAX_SMALL_BYTES: usize = 16 << 10;
/// A copy of more bytes than this lets other threads run meanwhile.
const MAX_ATTACHED_BYTES: usize = 256 << 10;

type Answer<'py> = Outcome<Option<Object<'py>>>;

/// Runs `work` on the lengths if all are numbers. The user's line is looked up only on failure.
fn with_lengths<'py>(
    operation: Operation,
    lengths: &Bound<'py, PyDict>,
    work: impl FnOnce(&eager::Given) -> Answer<'py>,
) -> Answer<'py> {
    let run = || {
        let mut held: SmallVec<[(Bound<PyString>, i64); 4]> = SmallVec::new();
        for (word, length) in lengths {
            let Some(length) = convert::<Size>(&length)?.as_int() else { return Ok(None) };
            held.push((word.cast_into().map_err(PyErr::from)?, length));
        }
        let given = held.iter().map(|(word, length)| Ok((word.to_str()?, *length)));
        work(&given.collect::<PyResult<SmallVec<[_; 4]>>>()?)
    };
    run().or_else(|failure| match failure {
        Failure::Dimwise(error) if std::error::Error::source(&error).is_none() => {
            at_user_line(lengths.py(), operation.name(), || {
                Err(Error::new(error.kind(), error.message()).into())
            })
        }
        other => Err(other),
    })
}

/// A new array over the memory of `base`, from its first element on and as writeable as it is, or
/// else over uninitialised memory of its own. Without `strides`, it is C-contiguous.
///
/// # Safety
/// Every element must lie within the memory of `base`, and `descr` must hold no references.
#[allow(unsafe_code)]
unsafe fn new_array<'py>(
    descr: Bound<'py, PyArrayDescr>,
    shape: &[usize],
    strides: Option<&mut [npy_intp]>,
    base: Option<&Bound<'py, PyUntypedArray>>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = descr.py();
    let mut shape: SmallVec<[npy_intp; 6]> =
        shape.iter().map(|&length| length as npy_intp).collect();
    // SAFETY: `base` is a live ndarray, which the view keeps alive. Both calls take over the
    // reference that they are given, and the first works out the other flags.
    unsafe {
        let fields = base.map(|base| &(*base.as_array_ptr()).fields);
        let raw = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            strides.map_or(std::ptr::null_mut(), <[_]>::as_mut_ptr),
            fields.map_or(std::ptr::null_mut(), |fields| fields.data.cast()),
            fields.map_or(0, |fields| fields.flags & npyffi::NPY_ARRAY_WRITEABLE),
            std::ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, raw)?.cast_into_unchecked();
        match base
            .map(|base| PY_ARRAY_API.PyArray_SetBaseObject(py, raw.cast(), base.clone().into_ptr()))
        {
            Some(..0) => Err(PyErr::fetch(py)),
            _ => Ok(array),
        }
    }
}

#[allow(unsafe_code)]
fn moved<'py>(
    operation: Operation,
    array: &Object<'py>,
    pattern: &str,
    lengths: &eager::Given,
) -> Answer<'py> {
    let Ok(array) = array.cast_exact::<PyUntypedArray>() else { return Ok(None) };
    let (py, descr) = (array.py(), array.dtype());
    let width = descr.itemsize();
    // References must be counted as they are copied, which only NumPy can do.
    if descr.has_object() || width == 0 {
        return Ok(None);
    }
    let movement = Movement::of(operation, pattern, array.shape(), lengths)?;
    let Some(movement): Option<&Movement> = movement.as_ref().as_ref() else { return Ok(None) };
    let shape = movement.shape();
    if let Some(mut strides) = movement.view_strides(array.strides()) {
        // SAFETY: a movement reaches only elements of its operand, and starts at the first.
        return Ok(Some(
            unsafe { new_array(descr, shape, Some(&mut strides), Some(array)) }?.into_any(),
        ));
    }
    let Some(source) = view_as(array, DType::U8) else { return Ok(None) };
    let bytes = shape.iter().fold(width, |bytes, &length| bytes.saturating_mul(length));
    if bytes <= MAX_SMALL_BYTES {
        // SAFETY: the new array has this many bytes, which no one else sees until they are filled.
        let (copy, out) = unsafe {
            let copy = new_array(descr, shape, None, None)?;
            let data = (*copy.as_array_ptr()).fields.data.cast::<u8>();
            data.write_bytes(0, bytes);
            (copy, std::slice::from_raw_parts_mut(data, bytes))
        };
        movement.copy(&source, width, out)?;
        return Ok(Some(copy.into_any()));
    }
    let mut copy = Array::from_buffer(DType::U8, &[bytes], Buffer::new(bytes)?)?;
    let mut fill = || movement.copy(&source, width, copy.bytes_mut());
    if bytes > MAX_ATTACHED_BYTES { py.detach(fill) } else { fill() }?;
    let base = into_numpy(py, copy)?.cast_into().map_err(PyErr::from)?;
    // SAFETY: the base is contiguous, and has `width` bytes for each element of the shape.
    Ok(Some(unsafe { new_array(descr, shape, None, Some(&base)) }?.into_any()))
}

/// Calls `function`. As in NumPy, a result of rank 0 is a scalar.
fn computed<'py>(py: Python<'py>, function: &Function, operands: &[ArrayView]) -> Answer<'py> {
    let mut results = run_call(py, function.prepare(operands, &[])?, None)?.into_arrays()?;
    let is_scalar = results[0].shape().is_empty();
    let result = into_numpy(py, results.swap_remove(0))?;
    Ok(Some(if is_scalar { result.get_item(())? } else { result }))
}

/// Runs a pattern that folds no axis, on elements of any fixed width.
#[pyfunction]
pub fn move_array<'py>(
    operation: &Object,
    array: &Object<'py>,
    pattern: &str,
    lengths: &Bound<'py, PyDict>,
) -> Answer<'py> {
    if !array.is_exact_instance_of::<PyUntypedArray>() {
        return Ok(None);
    }
    let operation = convert(operation)?;
    with_lengths(operation, lengths, |lengths| moved(operation, array, pattern, lengths))
}

/// Runs `reduce` with a named reduction, which is checked whatever `array` is.
#[pyfunction]
pub fn reduce_array<'py>(
    array: &Object<'py>,
    pattern: &str,
    fold: &str,
    lengths: &Bound<'py, PyDict>,
) -> Answer<'py> {
    with_lengths(Operation::Reduce, lengths, |lengths| {
        let fold = Fold::named(fold)?;
        match (moved(Operation::Reduce, array, pattern, lengths)?, view_of(array)) {
            (None, Some(x)) => {
                computed(array.py(), &*eager::reduce_function(&x, pattern, fold, lengths)?, &[x])
            }
            (result, _) => Ok(result),
        }
    })
}

/// Runs `einsum`.
#[pyfunction]
pub fn einsum_arrays<'py>(
    form: &Object,
    operands: Vec<Object<'py>>,
    pattern: &str,
    lengths: &Bound<'py, PyDict>,
) -> Answer<'py> {
    let (py, form) = (lengths.py(), convert(form)?);
    with_lengths(form, lengths, |lengths| {
        if let [array] = &operands[..]
            && let Some(view) = moved(form, array, pattern, lengths)?
        {
            return Ok(Some(view));
        }
        let views: Option<SmallVec<[_; 4]>> = operands.iter().map(view_of).collect();
        let Some(views) = views else { return Ok(None) };
        computed(py, &*eager::einsum_function(form, &views, pattern, lengths)?, &views)
    })
}
