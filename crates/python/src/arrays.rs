//! NumPy arrays in and out, without copies.
#![allow(unsafe_code)]

use std::ffi::c_int;

use dimwise::{Array, ArrayView, DType, Held, Kind};
use numpy::npyffi;
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use smallvec::SmallVec;

use crate::error::Outcome;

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

/// What each call needs of NumPy, looked up once.
struct Known {
    ndarray: Py<PyType>,
    /// The usual descriptor of each of our dtypes.
    descrs: Vec<Py<PyArrayDescr>>,
}

#[inline(always)]
fn known(py: Python<'_>) -> PyResult<&Known> {
    static KNOWN: PyOnceLock<Known> = PyOnceLock::new();
    KNOWN.get_or_try_init(py, || {
        let make = |dtype: &DType| PyArrayDescr::new(py, dtype.name()).map(Bound::unbind);
        let descrs = DType::ALL.iter().map(make).collect::<PyResult<_>>()?;
        Ok(Known { ndarray: py.get_type::<PyUntypedArray>().unbind(), descrs })
    })
}

/// NumPy's dtype for ours.
#[inline]
pub fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    Ok(known(py)?.descrs[dtype as usize].bind(py).clone())
}

/// A view of `dtype` that [`borrow`] can fill in.
#[inline]
pub const fn blank_view<'a>(dtype: DType) -> ArrayView<'a> {
    ArrayView {
        dtype,
        bytes: &[],
        offset: 0,
        shape: SmallVec::new_const(),
        strides: SmallVec::new_const(),
    }
}

/// Borrows a plain `ndarray` of one of our dtypes, if it is native and aligned.
pub fn view_of<'a>(object: &'a Bound<PyAny>) -> Option<ArrayView<'a>> {
    let mut view = blank_view(dtype_of(&object.cast_exact::<PyUntypedArray>().ok()?.dtype())?);
    borrow(object.as_borrowed(), &mut view).map(|()| view)
}

/// As [`view_of`], for an array that has the dtype of a blank view. Filling that where it stands is
/// much quicker than moving one there.
#[inline(always)]
pub fn borrow<'a>(object: Borrowed<'a, '_, PyAny>, view: &mut ArrayView<'a>) -> Option<()> {
    let known = known(object.py())
        .ok()
        .filter(|known| object.get_type_ptr().cast() == known.ndarray.as_ptr())?;
    // SAFETY: the object is a live ndarray.
    let (array, descr) = unsafe {
        let array = object.cast_unchecked::<PyUntypedArray>();
        (array, (*array.as_array_ptr()).fields.descr)
    };
    if descr.cast() != known.descrs[view.dtype as usize].as_ptr() {
        let descr = array.dtype();
        dtype_of(&descr)
            .filter(|&dtype| dtype == view.dtype && descr.is_native_byteorder() != Some(false))?;
    }
    fill_view(array, view.dtype.bytes(), view)?;
    // NumPy takes any nonzero byte for true, and the kernels take only 1.
    (view.dtype != DType::Bool || view.bytes.iter().fold(0, |all, byte| all | byte) <= 1)
        .then_some(())
}

/// Borrows the memory of `array` as elements of `dtype`, which is as wide as its own or one byte.
pub fn view_as<'a>(array: &'a Bound<PyUntypedArray>, dtype: DType) -> Option<ArrayView<'a>> {
    let mut view = blank_view(dtype);
    fill_view(array.as_borrowed(), array.dtype().itemsize(), &mut view).map(|()| view)
}

/// Points a blank view at `array`, whose own elements have `itemsize` bytes.
#[inline(always)]
fn fill_view<'a>(
    array: Borrowed<'a, '_, PyUntypedArray>,
    itemsize: usize,
    view: &mut ArrayView<'a>,
) -> Option<()> {
    let width = view.dtype.bytes() as isize;
    let (mut low, mut high, mut is_empty) = (0isize, itemsize as isize, false);
    for (&length, &stride) in array.shape().iter().zip(array.strides()) {
        let stride = if length > 1 { stride } else { 0 };
        if stride & (width - 1) != 0 {
            return None;
        }
        let span = stride.checked_mul(length as isize - 1)?;
        (low, high) = (low.checked_add(span.min(0))?, high.checked_add(span.max(0))?);
        is_empty |= length == 0;
        view.shape.push(length);
        view.strides.push(stride >> width.trailing_zeros());
    }
    if !is_empty {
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
    Some(())
}

/// Keeps a result's memory alive for as long as NumPy uses it.
#[pyclass(frozen, module = "dimwise._core")]
struct Memory(#[expect(dead_code, reason = "it is only held")] Array);

/// Hands a result over to NumPy. A small one leaves its memory with the function.
#[inline(always)]
pub fn result_to_numpy<'py>(py: Python<'py>, result: Held) -> Outcome<Bound<'py, PyAny>> {
    Ok(if result.bytes().len() > MAX_COPIED_BYTES {
        into_numpy(py, result.into_array()?)?
    } else {
        copy_to_numpy(py, result.dtype, result.shape, result.bytes())?
    })
}

/// Hands an array over to NumPy.
pub fn into_numpy(py: Python<'_>, mut array: Array) -> PyResult<Bound<'_, PyAny>> {
    if array.bytes().len() <= MAX_COPIED_BYTES {
        return copy_to_numpy(py, array.dtype(), array.shape(), array.bytes());
    }
    let data = array.bytes_mut().as_mut_ptr();
    // SAFETY: the memory does not move with `array`, which becomes the base of the new array. That
    // call takes over the reference that it is given.
    unsafe {
        let result = new_array(py, array.dtype(), array.shape(), data)?;
        let base = Bound::new(py, Memory(array))?.into_ptr();
        match PY_ARRAY_API.PyArray_SetBaseObject(py, result.as_ptr().cast(), base) {
            0.. => Ok(result),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// `bytes` are the elements of an array of this dtype and shape.
#[inline(always)]
fn copy_to_numpy<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    bytes: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the new array has memory of its own, of the same length.
    unsafe {
        let result = new_array(py, dtype, shape, std::ptr::null_mut())?;
        let data = (*result.as_ptr().cast::<npyffi::PyArrayObject>()).fields.data;
        std::ptr::copy_nonoverlapping(bytes.as_ptr(), data.cast(), bytes.len());
        Ok(result)
    }
}

/// A C-contiguous array over `data`, or over memory of its own if that is null.
///
/// # Safety
/// Any `data` must hold all the elements, and outlive the array.
#[inline(always)]
unsafe fn new_array<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    data: *mut u8,
) -> PyResult<Bound<'py, PyAny>> {
    let (ndarray, descr) =
        (known(py)?.ndarray.as_ptr().cast(), descr_of(py, dtype)?.into_dtype_ptr());
    let flags = if data.is_null() { 0 } else { npyffi::NPY_ARRAY_CARRAY };
    let (lengths, no_strides, no_source) =
        (shape.as_ptr().cast_mut().cast(), std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: NumPy only reads the lengths, which fit its signed words. It takes over `descr`.
    unsafe {
        let raw = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            ndarray,
            descr,
            shape.len() as c_int,
            lengths,
            no_strides,
            data.cast(),
            flags,
            no_source,
        );
        Bound::from_owned_ptr_or_err(py, raw)
    }
}
