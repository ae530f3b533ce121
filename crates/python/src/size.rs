//! `dw.Size`.
#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3 trips it when a macro writes the operators")]

use dimwise::{Condition, Error, ErrorKind, ScalarOp, Size};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::PyDict;

use crate::convert::{as_integer, convert};
use crate::error::Outcome;
use crate::tensor::{comparison, operator};

/// An integer that depends on symbols, such as `2*n + 1`.
///
/// `==` says whether two sizes are proved equal; `dw.equal` compares their values in a graph.
#[pyclass(frozen, name = "Size", module = "dimwise")]
pub struct PySize(pub Size);

pub fn check_symbol_name(name: &str) -> Outcome<()> {
    if name.is_empty() { Err(Error::value("a name may not be empty").into()) } else { Ok(()) }
}

/// The length called `name`, which names no axis.
#[pyfunction]
pub fn size(name: &str) -> Outcome<PySize> {
    check_symbol_name(name)?;
    Ok(PySize(Size::named(name)))
}

/// A plain `int` where the value is known.
pub fn size_to_python(py: Python<'_>, size: Size) -> Outcome<Bound<'_, PyAny>> {
    match size.as_int() {
        Some(value) => Ok(value.into_bound_py_any(py)?),
        None if size.is_valid() => Ok(PySize(size).into_bound_py_any(py)?),
        None => Err(Error::new(
            ErrorKind::Overflow,
            "a size overflows 64 bits, divides by zero or is too complex",
        )
        .into()),
    }
}

fn as_size(object: &Bound<PyAny>) -> PyResult<Option<Size>> {
    match object.cast::<PySize>() {
        Ok(size) => Ok(Some(size.get().0.clone())),
        // A clamped integer would give a wrong size.
        Err(_) => as_integer(object)?.map(|_| object.extract::<i64>().map(Size::from)).transpose(),
    }
}

type Object<'py> = Bound<'py, PyAny>;

/// A size if both operands are integers, else a tensor.
fn arithmetic<'py>(op: ScalarOp, a: &Object<'py>, b: &Object<'py>) -> Outcome<Object<'py>> {
    let (Some(x), Some(y)) = (as_size(a)?, as_size(b)?) else { return operator(op, a, b) };
    let result = match (op, y.as_int()) {
        (ScalarOp::Add, _) => x + y,
        (ScalarOp::Subtract, _) => x - y,
        (ScalarOp::Multiply, _) => x * y,
        (ScalarOp::FloorDivide, _) => x.floor_div(y),
        (ScalarOp::Remainder, _) => x.modulo(y),
        (ScalarOp::Power, Some(exponent @ 0..64)) => (0..exponent).map(|_| &x).product(),
        _ => return operator(op, a, b),
    };
    size_to_python(a.py(), result)
}

macro_rules! size_methods {
    ($($forward:ident $reflected:ident $op:ident),*; $($rest:tt)*) => {
        #[pymethods]
        impl PySize {
            $(fn $forward<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> Outcome<Object<'py>> {
                arithmetic(ScalarOp::$op, slf, other)
            }

            fn $reflected<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> Outcome<Object<'py>> {
                arithmetic(ScalarOp::$op, other, slf)
            })*

            $($rest)*
        }
    };
}

size_methods! {
    __add__ __radd__ Add, __sub__ __rsub__ Subtract, __mul__ __rmul__ Multiply,
    __truediv__ __rtruediv__ Divide, __floordiv__ __rfloordiv__ FloorDivide, __mod__ __rmod__ Remainder;

    fn __pow__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>, _modulo: &Object<'py>) -> Outcome<Object<'py>> {
        arithmetic(ScalarOp::Power, slf, other)
    }

    fn __rpow__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>, _modulo: &Object<'py>) -> Outcome<Object<'py>> {
        arithmetic(ScalarOp::Power, other, slf)
    }

    fn __neg__<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        size_to_python(py, -&self.0)
    }

    fn __abs__<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        size_to_python(py, self.0.abs())
    }

    fn __richcmp__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>, op: CompareOp) -> Outcome<Object<'py>> {
        let (py, own) = (slf.py(), slf.get().0.clone());
        let decided = match (as_size(other)?, op) {
            (None, CompareOp::Eq | CompareOp::Ne) => return Ok(py.NotImplemented().into_bound(py)),
            (None, _) => None,
            (Some(other), CompareOp::Eq | CompareOp::Ne) => {
                Some((Condition::Equal(own, other).decide() == Some(true)) == matches!(op, CompareOp::Eq))
            }
            (Some(other), CompareOp::Le) => Condition::AtMost(own, other).decide(),
            (Some(other), CompareOp::Lt) => Condition::AtMost(own + 1, other).decide(),
            (Some(other), CompareOp::Ge) => Condition::AtMost(other, own).decide(),
            (Some(other), CompareOp::Gt) => Condition::AtMost(other + 1, own).decide(),
        };
        match decided {
            Some(truth) => Ok(truth.into_bound_py_any(py)?),
            None => operator(comparison(op), slf, other),
        }
    }

    /// Sizes that are proved equal need not look alike, but they agree at every point.
    fn __hash__(&self) -> isize {
        let at_one_point = |symbol: &dimwise::Symbol| Some(symbol.ceiling().map_or(1009, |_| 0).clamp(symbol.bounds().min, symbol.bounds().max));
        self.0.eval(&at_one_point).unwrap_or(0) as isize
    }

    fn __bool__(&self) -> Outcome<bool> {
        let is_zero = Condition::Equal(self.0.clone(), Size::ZERO).decide();
        Ok(!is_zero.ok_or_else(|| Error::dtype(format!("whether {} is zero is not known until the call", self.0)))?)
    }

    fn __index__(&self) -> Outcome<i64> {
        Err(Error::dtype(format!("the size {} is not known until the call; bind its symbols with .subs", self.0)).into())
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    /// The names of the symbols in this size.
    #[getter]
    fn symbols(&self) -> Vec<String> {
        self.0.symbols().iter().map(|symbol| symbol.name().to_owned()).collect()
    }

    /// This size with values for some symbols: an `int` once all have one. Spare names are ignored.
    #[pyo3(signature = (**values))]
    fn subs<'py>(&self, py: Python<'py>, values: Option<&Bound<PyDict>>) -> Outcome<Object<'py>> {
        let values: Vec<(String, Size)> = values.map(|values| convert(values)).transpose()?.unwrap_or_default();
        let value_of = |symbol: &dimwise::Symbol| values.iter().find(|(name, _)| name == symbol.name()).map(|(_, value)| value.clone());
        for symbol in self.0.symbols() {
            if let Some(value) = value_of(&symbol).filter(|value| value.bounds().max < symbol.bounds().min) {
                return Err(Error::shape(format!("the size {symbol} may not be {value}")).into());
            }
        }
        size_to_python(py, self.0.substitute(&value_of))
    }
}

/// An integer scalar as a length: an `int` if it is known, and else a size.
#[pyfunction]
pub fn to_size<'py>(value: &Object<'py>) -> Outcome<Object<'py>> {
    size_to_python(value.py(), crate::site::at_user_line(value.py(), "size", || convert(value))?)
}
