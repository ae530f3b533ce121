//! The builder functions, by name.
//!
//! Their signatures, defaults and docstrings are written once, in the Python package, which calls
//! `build(name, *arguments)`. Here each is one row that says what to convert its arguments to.

mod core;
mod derive;
mod einops;
mod linalg;
mod multivariate;
mod numpy;

use dimwise::{Error, Operand, ScalarOp, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::convert::convert;
use crate::error::Outcome;
use crate::site::at_user_line;
use crate::tensor::PyTensor;

/// Every table of builders.
const TABLES: &[Table] =
    &[core::table, derive::table, einops::table, linalg::table, multivariate::table, numpy::table];

/// Runs the builder of this name, if it is in the table.
type Table = fn(&str, &Bound<PyTuple>) -> Option<Outcome<Built>>;

/// The tensors that a builder gives.
pub struct Built(SmallVec<[Tensor; 1]>);

impl From<Tensor> for Built {
    fn from(tensor: Tensor) -> Built {
        Built([tensor].into())
    }
}

impl From<Vec<Tensor>> for Built {
    fn from(tensors: Vec<Tensor>) -> Built {
        Built(tensors.into())
    }
}

/// Defines `table` from rows of the form `name(argument: Type, ...) => call;`.
macro_rules! builders {
    ($($name:ident($($argument:ident: $type:ty),*) => $call:expr;)*) => {
        pub(super) fn table(
            name: &str,
            arguments: &pyo3::Bound<pyo3::types::PyTuple>,
        ) -> Option<crate::error::Outcome<super::Built>> {
            use pyo3::prelude::*;
            match name {
                $(stringify!($name) => Some(crate::site::at_user_line(arguments.py(), stringify!($name), || {
                    let mut positions = 0..;
                    $(let $argument: $type =
                        crate::convert::convert(&arguments.get_item(positions.next().unwrap_or_default())?)?;)*
                    Ok($call?.into())
                })),)*
                _ => None,
            }
        }
    };
}
use builders;

fn run(name: &str, arguments: &Bound<PyTuple>) -> Outcome<Built> {
    let found = TABLES.iter().find_map(|table| table(name, arguments));
    found.unwrap_or_else(|| Err(Error::value(format!("there is no builder {name:?}")).into()))
}

/// Runs a builder that gives one tensor.
#[pyfunction]
#[pyo3(signature = (name, /, *arguments))]
pub fn build(name: &str, arguments: &Bound<PyTuple>) -> Outcome<PyTensor> {
    let tensor = run(name, arguments)?.0.pop();
    Ok(PyTensor(
        tensor.ok_or_else(|| Error::value(format!("the builder {name:?} gave no tensor")))?,
    ))
}

/// Runs a builder that gives any number of tensors.
#[pyfunction]
#[pyo3(signature = (name, /, *arguments))]
pub fn build_many(name: &str, arguments: &Bound<PyTuple>) -> Outcome<Vec<PyTensor>> {
    Ok(run(name, arguments)?.0.into_iter().map(PyTensor).collect())
}

/// Applies the scalar op of this name.
#[pyfunction]
#[pyo3(signature = (name, /, *operands))]
pub fn elementwise(name: &str, operands: &Bound<PyTuple>) -> Outcome<PyTensor> {
    let op = ScalarOp::named(name)
        .ok_or_else(|| Error::value(format!("there is no scalar op {name:?}")))?;
    at_user_line(operands.py(), op.name(), || {
        let operands: SmallVec<[Operand; 3]> =
            operands.iter().map(|operand| convert(&operand)).collect::<Outcome<_>>()?;
        Ok(PyTensor(dimwise::elementwise(op, &operands)?))
    })
}
