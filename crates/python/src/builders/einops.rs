//! einops on tensors.

use dimwise::einops::{self, Fold, Operation};
use dimwise::{Axes, Error, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::convert::{Argument, convert};
use crate::einops::Lengths;
use crate::error::Outcome;
use crate::tensor::PyTensor;

super::builders! {
    rearrange(x: Tensor, pattern: String, lengths: Lengths) => x.rearrange(&pattern, &lengths.borrowed());
    repeat(x: Tensor, pattern: String, lengths: Lengths) => x.repeat_pattern(&pattern, &lengths.borrowed());
    reduce(x: Tensor, pattern: String, lengths: Lengths, reducer: Reducer) => reducer.apply(&x, &pattern, &lengths);
    einsum(form: Operation, operands: Vec<Tensor>, pattern: String, lengths: Lengths) =>
        einops::einsum_as(form, &operands, &pattern, &lengths.borrowed());
    pack(tensors: Vec<Tensor>, pattern: String) => einops::pack(&tensors, &pattern).map(|(packed, _)| packed);
    unpack(x: Tensor, packed: Vec<Axes>, pattern: String) => einops::unpack(&x, &packed, &pattern);
}

enum Reducer {
    Named(Fold),
    Callable(Py<PyAny>),
}

impl Argument for Reducer {
    fn convert(object: &Bound<PyAny>) -> Outcome<Reducer> {
        Ok(match object.cast::<PyString>() {
            Ok(name) => Reducer::Named(Fold::named(name.to_str()?)?),
            Err(_) => Reducer::Callable(object.clone().unbind()),
        })
    }
}

impl Reducer {
    fn apply(&self, x: &Tensor, pattern: &str, lengths: &Lengths) -> Outcome<Tensor> {
        let callable = match self {
            Reducer::Named(fold) => {
                return Ok(x.reduce_pattern(pattern, *fold, &lengths.borrowed())?);
            }
            Reducer::Callable(callable) => callable,
        };
        // The user's exception goes around the builder, which knows only its own errors.
        let mut raised = None;
        let fold = |whole: &Tensor, axes| {
            let folded = Python::attach(|py| {
                convert(
                    &callable.bind(py).call1((PyTensor(whole.clone()), PyTuple::new(py, axes)?))?,
                )
            });
            folded.map_err(|failure| {
                raised = Some(failure);
                Error::value("the reduction failed")
            })
        };
        let result = x.reduce_pattern_with(pattern, fold, &lengths.borrowed());
        result.map_err(|error| raised.unwrap_or(error.into()))
    }
}
