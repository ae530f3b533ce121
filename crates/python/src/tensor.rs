//! `dw.Tensor`: its attributes, operators and subscripts. Its other methods are written in Python.
#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3 trips it when a macro writes the operators")]

use dimwise::{Axis, Error, Operand, ScalarOp, Tensor, Type, elementwise};
use numpy::PyArrayDescr;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyString, PyTuple};

use crate::arrays::{descr_of, into_numpy};
use crate::convert::{Key, convert};
use crate::dim::{PyDim, labels_to_python};
use crate::error::Outcome;
use crate::site::at_user_line;
use crate::size::size_to_python;

type Object<'py> = Bound<'py, PyAny>;

/// A value in a graph, typed as it is built. `print` shows the graph behind it.
#[pyclass(frozen, weakref, name = "Tensor", module = "dimwise")]
pub struct PyTensor(pub Tensor);

/// The dtype and the axes of a tensor.
#[pyclass(frozen, eq, hash, name = "TensorType", module = "dimwise")]
#[derive(PartialEq, Hash)]
pub struct PyType(pub Type);

fn shape_of<'py>(py: Python<'py>, ty: &Type) -> Outcome<Bound<'py, PyTuple>> {
    let sizes = ty.sizes().map(|size| size_to_python(py, size.clone()));
    Ok(PyTuple::new(py, sizes.collect::<Outcome<Vec<_>>>()?)?)
}

#[pymethods]
impl PyType {
    /// The dtype of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        descr_of(py, self.0.dtype)
    }

    /// The length of each axis: an `int` where it is known, else a `Size`.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyTuple>> {
        shape_of(py, &self.0)
    }

    /// The name of each axis, or `None`.
    #[getter]
    fn dims<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.axes.iter().map(Axis::name))
    }

    /// The dim whose positions the elements are, or `None`.
    #[getter]
    fn indexes(&self) -> Option<PyDim> {
        self.0.indexes.clone().map(PyDim)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// `a op b`, or `NotImplemented` for an operand that is plainly no array.
pub fn operator<'py>(op: ScalarOp, a: &Object<'py>, b: &Object<'py>) -> Outcome<Object<'py>> {
    let py = a.py();
    if [a, b].iter().any(|operand| operand.is_none() || operand.is_instance_of::<PyString>()) {
        return Ok(py.NotImplemented().into_bound(py));
    }
    let result = at_user_line(py, op.name(), || Ok(elementwise(op, &[convert(a)?, convert(b)?])?))?;
    Ok(PyTensor(result).into_bound_py_any(py)?)
}

pub fn comparison(op: CompareOp) -> ScalarOp {
    match op {
        CompareOp::Lt => ScalarOp::Less,
        CompareOp::Le => ScalarOp::LessEqual,
        CompareOp::Eq => ScalarOp::Equal,
        CompareOp::Ne => ScalarOp::NotEqual,
        CompareOp::Gt => ScalarOp::Greater,
        CompareOp::Ge => ScalarOp::GreaterEqual,
    }
}

fn matmul(a: &Object, b: &Object) -> Outcome<PyTensor> {
    at_user_line(a.py(), "matmul", || Ok(PyTensor(convert::<Tensor>(a)?.matmul(&convert(b)?)?)))
}

impl PyTensor {
    fn derive(
        &self,
        py: Python,
        name: &'static str,
        build: fn(&Tensor) -> dimwise::Result<Tensor>,
    ) -> Outcome<PyTensor> {
        at_user_line(py, name, || Ok(PyTensor(build(&self.0)?)))
    }

    fn has_no_value<T>(&self, wanted: &str, mend: &str) -> Outcome<T> {
        Err(Error::dtype(format!("{:?} is symbolic, so it has no {wanted} yet; {mend}", self.0))
            .into())
    }
}

macro_rules! tensor_methods {
    ($($forward:ident $reflected:ident $op:ident),*; $($rest:tt)*) => {
        #[pymethods]
        impl PyTensor {
            $(fn $forward<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> Outcome<Object<'py>> {
                operator(ScalarOp::$op, slf, other)
            }

            fn $reflected<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> Outcome<Object<'py>> {
                operator(ScalarOp::$op, other, slf)
            })*

            $($rest)*
        }
    };
}

const EVALUATE: &str = "compute it with .eval or dw.function";

tensor_methods! {
    __add__ __radd__ Add, __sub__ __rsub__ Subtract, __mul__ __rmul__ Multiply,
    __truediv__ __rtruediv__ Divide, __floordiv__ __rfloordiv__ FloorDivide, __mod__ __rmod__ Remainder,
    __and__ __rand__ BitwiseAnd, __or__ __ror__ BitwiseOr, __xor__ __rxor__ BitwiseXor,
    __lshift__ __rlshift__ LeftShift, __rshift__ __rrshift__ RightShift;

    fn __pow__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>, _modulo: &Object<'py>) -> Outcome<Object<'py>> {
        operator(ScalarOp::Power, slf, other)
    }

    fn __rpow__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>, _modulo: &Object<'py>) -> Outcome<Object<'py>> {
        operator(ScalarOp::Power, other, slf)
    }

    fn __matmul__(slf: &Bound<Self>, other: &Object) -> Outcome<PyTensor> {
        matmul(slf, other)
    }

    fn __rmatmul__(slf: &Bound<Self>, other: &Object) -> Outcome<PyTensor> {
        matmul(other, slf)
    }

    fn __richcmp__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>, op: CompareOp) -> Outcome<Object<'py>> {
        operator(comparison(op), slf, other)
    }

    /// By identity, since `==` builds a tensor and so cannot settle a collision.
    fn __hash__(slf: &Bound<Self>) -> usize {
        slf.as_ptr().addr() >> 4
    }

    fn __neg__(&self, py: Python) -> Outcome<PyTensor> {
        self.derive(py, "negative", Tensor::negative)
    }

    fn __pos__(&self) -> PyTensor {
        PyTensor(self.0.clone())
    }

    fn __abs__(&self, py: Python) -> Outcome<PyTensor> {
        self.derive(py, "abs", Tensor::abs)
    }

    fn __invert__(&self, py: Python) -> Outcome<PyTensor> {
        self.derive(py, "invert", Tensor::invert)
    }

    fn __getitem__(&self, key: &Object) -> Outcome<PyTensor> {
        at_user_line(key.py(), "index", || Ok(PyTensor(self.0.index(&convert::<Key>(key)?.0)?)))
    }

    fn __setitem__(&self, _key: &Object, _value: &Object) -> Outcome<()> {
        Err(Error::dtype("a tensor never changes; write x = x.at[key].set(value)").into())
    }

    fn __len__(&self) -> Outcome<usize> {
        match self.0.axes().first().map(|axis| axis.size().as_int()) {
            Some(Some(length)) => Ok(length as usize),
            Some(None) => self.has_no_value("length", "use .shape[0]"),
            None => Err(Error::dtype("a scalar has no length").into()),
        }
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> Outcome<Object<'py>> {
        let builtins = slf.py().import("builtins")?;
        let positions = builtins.call_method1("range", (slf.get().__len__()?,))?;
        Ok(builtins.call_method1("map", (slf.getattr("__getitem__")?, positions))?)
    }

    fn __bool__(&self) -> Outcome<bool> {
        self.has_no_value("truth value", "choose with dw.where, and combine conditions with &, | and ~")
    }

    fn __float__(&self) -> Outcome<f64> {
        self.has_no_value("value", EVALUATE)
    }

    fn __int__(&self) -> Outcome<i64> {
        self.has_no_value("value", EVALUATE)
    }

    #[pyo3(signature = (*_args, **_kwargs))]
    fn __array__(&self, _args: &Object, _kwargs: Option<&Object>) -> Outcome<()> {
        self.has_no_value("elements", "use dimwise's functions on it, or compute it with .eval")
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    /// The dtype and the axes.
    #[getter]
    fn r#type(&self) -> PyType {
        PyType(self.0.ty().clone())
    }

    /// The dtype of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        descr_of(py, self.0.dtype())
    }

    /// The length of each axis: an `int` where it is known, else a `Size`.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyTuple>> {
        shape_of(py, self.0.ty())
    }

    /// The name of each axis, or `None`.
    #[getter]
    fn dims<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.axes().iter().map(Axis::name))
    }

    /// The labels along each axis, or `None` where they are not known.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let labels = self.0.axes().iter().map(|axis| axis.labels().map(|labels| labels_to_python(py, &labels)).transpose());
        PyTuple::new(py, labels.collect::<PyResult<Vec<_>>>()?)
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.rank()
    }

    /// The number of elements.
    #[getter]
    fn size<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        size_to_python(py, self.0.size())
    }

    /// The name of an input, or `None`.
    #[getter]
    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// The name of the op that computes this tensor.
    #[getter]
    fn op(&self) -> &'static str {
        self.0.op().name()
    }

    /// The op's operands.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.inputs().iter().cloned().map(PyTensor))
    }

    /// A copy of the elements of a constant, or `None`.
    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> Outcome<Option<Object<'py>>> {
        let Some(constant) = self.0.as_constant() else { return Ok(None) };
        Ok(Some(into_numpy(py, dimwise::copy_view(&constant.view())?)?))
    }

    /// The same tensor, broadcasting by name as in xarray. Results are by-name too.
    #[getter]
    fn by_name(&self) -> PyTensor {
        PyTensor(self.0.by_name())
    }

    /// The same tensor, broadcasting by position.
    #[getter]
    fn by_position(&self) -> PyTensor {
        PyTensor(self.0.by_position())
    }

    /// The axes in reverse order.
    #[getter(T)]
    fn transposed(&self, py: Python) -> Outcome<PyTensor> {
        self.derive(py, "transpose", Tensor::t)
    }

    /// The last two axes swapped.
    #[getter(mT)]
    fn matrix_transposed(&self, py: Python) -> Outcome<PyTensor> {
        self.derive(py, "matrix_transpose", Tensor::matrix_transpose)
    }

    /// For updates: `x.at[key].set(value)` and `x.at[key].add(value)` give a changed copy.
    #[getter]
    fn at(&self) -> Updater {
        Updater { target: self.0.clone(), key: None }
    }
}

/// `x.at` and `x.at[key]`.
#[pyclass(frozen, module = "dimwise._core")]
pub struct Updater {
    target: Tensor,
    key: Option<Key>,
}

impl Updater {
    fn update(
        &self,
        name: &'static str,
        value: &Object,
        write: fn(&dimwise::At, Operand) -> dimwise::Result<Tensor>,
    ) -> Outcome<PyTensor> {
        let key = self
            .key
            .as_ref()
            .ok_or_else(|| Error::dtype(format!("write x.at[key].{name}(value)")))?;
        at_user_line(value.py(), name, || {
            Ok(PyTensor(write(&self.target.at(&key.0), convert(value)?)?))
        })
    }
}

#[pymethods]
impl Updater {
    fn __getitem__(&self, key: &Object) -> Outcome<Updater> {
        if self.key.is_some() {
            return Err(Error::index("put all indices in one subscript: x.at[i, j]").into());
        }
        let key = at_user_line(key.py(), "index", || convert(key))?;
        Ok(Updater { target: self.target.clone(), key: Some(key) })
    }

    /// The tensor with `value` at these elements. Where an index repeats, the last value wins.
    fn set(&self, value: &Object) -> Outcome<PyTensor> {
        self.update("set", value, |at, value| at.set(value))
    }

    /// The tensor with `value` added at these elements, once for each time that an index occurs.
    fn add(&self, value: &Object) -> Outcome<PyTensor> {
        self.update("add", value, |at, value| at.add(value))
    }
}
