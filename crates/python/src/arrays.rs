//! NumPy arrays in and out, without copies.
#![allow(unsafe_code)]

use std::ffi::c_int;

use dimwise::{Array, ArrayView, DType, Kind};
use numpy::npyffi::{self, NpyTypes, npy_intp};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use smallvec::SmallVec;

/// A result up to this size is copied into NumPy's own memory, which is quicker than lending ours.
const MAX_COPIED_BYTES: usize = 1024;

/// Our dtype for NumPy's, whatever its byte order.
pub fn dtype_of(descr: &Bound<PyArrayDescr>) -> Option<DType> {
    let kind = match descr.kind() {
        b'b' => Kind::Bool,
        b'i' => Kind::Signed,
        b'u' => Kind::Unsigned,
        b'f' => Kind::Float,
        _ => return None,
    };
    DType::of(kind, descr.itemsize())
}

/// NumPy's dtype for ours.
pub fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static ALL: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let make = |dtype: &DType| PyArrayDescr::new(py, dtype.name()).map(Bound::unbind);
    let all = ALL.get_or_try_init(py, || DType::ALL.iter().map(make).collect())?;
    Ok(all[dtype as usize].bind(py).clone())
}

/// Borrows a plain `ndarray` of one of our dtypes, if it is native and aligned.
pub fn view_of<'a>(object: &'a Bound<PyAny>) -> Option<ArrayView<'a>> {
    let array = object.cast_exact::<PyUntypedArray>().ok()?;
    let descr = array.dtype();
    let dtype = dtype_of(&descr).filter(|_| descr.is_native_byteorder() != Some(false))?;
    // NumPy takes any nonzero byte for true, and the kernels take only 1.
    let is_clean = |view: &ArrayView| view.bytes.iter().fold(0, |all, byte| all | byte) <= 1;
    view_as(array, dtype).filter(|view| dtype != DType::Bool || is_clean(view))
}

/// Borrows the memory of `array` as elements of `dtype`, which is as wide as its own or one byte.
pub fn view_as<'a>(array: &'a Bound<PyUntypedArray>, dtype: DType) -> Option<ArrayView<'a>> {
    let width = dtype.bytes() as isize;
    let mut view = ArrayView {
        dtype,
        bytes: &[],
        offset: 0,
        shape: SmallVec::from_slice(array.shape()),
        strides: SmallVec::new(),
    };
    let (mut low, mut high) = (0isize, array.dtype().itemsize() as isize);
    for (&length, &stride) in array.shape().iter().zip(array.strides()) {
        let stride = if length > 1 { stride } else { 0 };
        if stride & (width - 1) != 0 {
            return None;
        }
        let span = stride.checked_mul(length as isize - 1)?;
        (low, high) = (low.checked_add(span.min(0))?, high.checked_add(span.max(0))?);
        view.strides.push(stride >> width.trailing_zeros());
    }
    if !view.shape.contains(&0) {
        // SAFETY: `array` is a live ndarray.
        let first = unsafe { (*array.as_array_ptr()).fields.data }.cast::<u8>();
        if first.addr() & (width as usize - 1) != 0 {
            return None;
        }
        // SAFETY: the bytes from an array's lowest element to its highest lie in one allocation,
        // which the array keeps alive. As with NumPy's own functions, a thread that writes to it
        // meanwhile gets unspecified numbers; every index that is read from it is range-checked.
        view.bytes = unsafe {
            std::slice::from_raw_parts(first.offset(low), high.checked_sub(low)? as usize)
        };
        view.offset = low.unsigned_abs() >> width.trailing_zeros();
    }
    Some(view)
}

/// Keeps a result's memory alive for as long as NumPy uses it.
#[pyclass(frozen, module = "dimwise._core")]
struct Memory(#[expect(dead_code, reason = "it is only held")] Array);

/// Hands a result over to NumPy.
pub fn into_numpy(py: Python<'_>, mut array: Array) -> PyResult<Bound<'_, PyAny>> {
    let mut shape: SmallVec<[npy_intp; 4]> =
        array.shape().iter().map(|&length| length as npy_intp).collect();
    let descr = descr_of(py, array.dtype())?.into_dtype_ptr();
    let bytes = array.bytes_mut();
    let is_lent = bytes.len() > MAX_COPIED_BYTES;
    let (data, flags) = if is_lent {
        (bytes.as_mut_ptr().cast(), npyffi::NPY_ARRAY_CARRAY)
    } else {
        (std::ptr::null_mut(), 0)
    };
    // SAFETY: the new array is C-contiguous with the dtype and shape of `array`, so it has as many
    // bytes. Lent memory does not move with `array`, which becomes the base of the new array. Both
    // calls take over the reference that they are given.
    unsafe {
        let subtype = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let (rank, no_strides, no_source) =
            (shape.len() as c_int, std::ptr::null_mut(), std::ptr::null_mut());
        let raw = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            subtype,
            descr,
            rank,
            shape.as_mut_ptr(),
            no_strides,
            data,
            flags,
            no_source,
        );
        let result = Bound::from_owned_ptr_or_err(py, raw)?;
        let raw = raw.cast::<npyffi::PyArrayObject>();
        if !is_lent {
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), (*raw).fields.data.cast(), bytes.len());
        } else if PY_ARRAY_API.PyArray_SetBaseObject(
            py,
            raw,
            Bound::new(py, Memory(array))?.into_ptr(),
        ) < 0
        {
            return Err(PyErr::fetch(py));
        }
        Ok(result)
    }
}
