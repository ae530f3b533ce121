//! einops: plans as Python objects, and the functions that run on NumPy arrays at once.

mod eager;

use dimwise::einops::{self, Group, Operation, Packing, Plan, Unpacking};
use dimwise::{Axes, Axis, Error};
pub use eager::{einsum_arrays, move_array, reduce_array};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::convert::{Argument, convert};
use crate::dim::PyDim;
use crate::error::Outcome;
use crate::site::at_user_line;
use crate::size::size_to_python;
use crate::tensor::PyTensor;

type Object<'py> = Bound<'py, PyAny>;
type Tuple<'py> = Bound<'py, PyTuple>;

/// The keyword arguments that go with a pattern.
pub struct Lengths(Vec<(String, Axis)>);

impl Lengths {
    pub fn borrowed(&self) -> Vec<(&str, Axis)> {
        self.0.iter().map(|(word, axis)| (word.as_str(), axis.clone())).collect()
    }
}

impl Argument for Lengths {
    fn convert(object: &Object) -> Outcome<Lengths> {
        convert(object).map(Lengths)
    }
}

impl Argument for Operation {
    fn convert(object: &Object) -> Outcome<Operation> {
        Ok(match object.extract::<&str>()? {
            "rearrange" => Operation::Rearrange,
            "repeat" => Operation::Repeat,
            "reduce" => Operation::Reduce,
            "einsum" => Operation::Einsum,
            "subscripts" => Operation::Subscripts,
            name => {
                let known = "'rearrange', 'repeat', 'reduce', 'einsum' or 'subscripts'";
                return Err(
                    Error::value(format!("the operation must be {known}, not {name:?}")).into()
                );
            }
        })
    }
}

/// The axes of a tensor, or of a shape.
struct Shaped(Axes);

impl Argument for Shaped {
    fn convert(object: &Object) -> Outcome<Shaped> {
        match object.cast::<PyTensor>() {
            Ok(tensor) => Ok(Shaped(tensor.get().0.ty().axes.clone())),
            Err(_) => convert(object).map(Shaped),
        }
    }
}

fn axes_of_each(operands: &[Shaped]) -> Vec<&[Axis]> {
    operands.iter().map(|operand| &operand.0[..]).collect()
}

fn tuple_of<'py, T>(
    py: Python<'py>,
    items: impl IntoIterator<Item = T>,
    each: impl Fn(T) -> Outcome<Object<'py>>,
) -> Outcome<Object<'py>> {
    Ok(PyTuple::new(py, items.into_iter().map(each).collect::<Outcome<Vec<_>>>()?)?.into_any())
}

fn shape_to_python<'py>(py: Python<'py>, axes: &[Axis]) -> Outcome<Object<'py>> {
    tuple_of(py, axes, |axis| size_to_python(py, axis.size().clone()))
}

/// The fields of a `dw.EinopsPlan`, in order.
#[pyfunction]
pub fn einops_plan<'py>(
    operation: &Object<'py>,
    pattern: &str,
    operands: &Object,
    lengths: &Object,
) -> Outcome<Tuple<'py>> {
    let (py, operation) = (operation.py(), convert::<Operation>(operation)?);
    let plan = at_user_line(py, operation.name(), || {
        let (operands, lengths): (Vec<Shaped>, Lengths) = (convert(operands)?, convert(lengths)?);
        Ok(Plan::new(operation, pattern, &axes_of_each(&operands), &lengths.borrowed())
            .map_err(Error::from)?)
    })?;
    let numbers = |numbers: &[usize]| Ok(PyTuple::new(py, numbers)?.into_any());
    let groups = |groups: &Vec<Group>| tuple_of(py, groups, |group| numbers(group));
    let fields = [
        PyTuple::new(py, (0..plan.axes.len()).map(|word| plan.word(word)))?.into_any(),
        shape_to_python(py, &plan.axes)?,
        tuple_of(py, &plan.inputs, groups)?,
        groups(&plan.output)?,
        numbers(&plan.reduced())?,
        shape_to_python(py, &plan.result)?,
        PyTuple::new(py, plan.requirements())?.into_any(),
        tuple_of(py, plan.contractions(), |step| numbers(&step.operands))?,
        plan.to_string().into_bound_py_any(py)?,
    ];
    Ok(PyTuple::new(py, fields)?)
}

/// The packed axis, each operand's flattened shape, and its packed lengths with their whole dims.
#[pyfunction]
pub fn pack_plan<'py>(
    pattern: &str,
    operands: &Object<'py>,
) -> Outcome<(usize, Object<'py>, Object<'py>)> {
    let py = operands.py();
    let Packing { axis, flattened, packed } = at_user_line(py, "pack", || {
        Ok(Packing::new(pattern, &axes_of_each(&convert::<Vec<Shaped>>(operands)?))
            .map_err(Error::from)?)
    })?;
    let dim_or_length = |axis: &Axis| match axis.whole_dim() {
        Some(dim) => Ok(PyDim(dim.clone()).into_bound_py_any(py)?),
        None => size_to_python(py, axis.size().clone()),
    };
    let both = |axes: &Axes| {
        Ok((shape_to_python(py, axes)?, tuple_of(py, axes, dim_or_length)?)
            .into_bound_py_any(py)?)
    };
    Ok((
        axis,
        tuple_of(py, &flattened, |axes| shape_to_python(py, axes))?,
        tuple_of(py, &packed, both)?,
    ))
}

/// The packed axis, and the start, the stop and the shape of each piece.
#[pyfunction]
pub fn unpack_plan<'py>(
    pattern: &str,
    operand: &Object<'py>,
    packed: &Object,
) -> Outcome<(usize, Object<'py>)> {
    let py = operand.py();
    let Unpacking { axis, pieces, .. } = at_user_line(py, "unpack", || {
        let (Shaped(axes), packed): (_, Vec<Axes>) = (convert(operand)?, convert(packed)?);
        Ok(Unpacking::new(pattern, &axes, &packed).map_err(Error::from)?)
    })?;
    let pieces = tuple_of(py, pieces, |(start, length, axes)| {
        let stop = size_to_python(py, &start + length)?;
        Ok((size_to_python(py, start)?, stop, shape_to_python(py, &axes)?).into_bound_py_any(py)?)
    });
    Ok((axis, pieces?))
}

/// The length of each axis that `pattern` names.
#[pyfunction]
pub fn parse_shape<'py>(operand: &Object<'py>, pattern: &str) -> Outcome<Bound<'py, PyDict>> {
    let py = operand.py();
    at_user_line(py, "parse_shape", || {
        let lengths = PyDict::new(py);
        let Shaped(axes) = convert(operand)?;
        for (word, length) in einops::parse_shape(pattern, &axes).map_err(Error::from)? {
            lengths.set_item(word, size_to_python(py, length)?)?;
        }
        Ok(lengths)
    })
}
