//! Numbers among tensors, and NumPy 2's promotion.

use dimwise_scalar::{DType, Kind};
use dimwise_shape::{Condition, ErrorKind, Requirements, Size};

use crate::ops::{Constant, SizeValue};
use crate::{Array, Error, Result, Tensor};

/// A tensor, or a number that takes on the dtype of the tensors that it meets.
#[derive(Clone, Debug)]
pub enum Operand {
    /// A tensor, whose dtype counts in full.
    Tensor(Tensor),
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A float.
    Float(f64),
    /// A size, which acts as an integer.
    Size(Size),
}

macro_rules! operand_from {
    ($($source:ty, $value:ident => $operand:expr;)*) => {$(
        impl From<$source> for Operand {
            fn from($value: $source) -> Operand {
                $operand
            }
        }
    )*};
}

operand_from! {
    Tensor, tensor => Operand::Tensor(tensor);
    &Tensor, tensor => Operand::Tensor(tensor.clone());
    bool, value => Operand::Bool(value);
    i32, value => Operand::Int(value.into());
    i64, value => Operand::Int(value.into());
    f64, value => Operand::Float(value);
    Size, size => size.as_int().map_or(Operand::Size(size), Operand::from);
    &Size, size => size.clone().into();
    &Operand, operand => operand.clone();
}

/// The dtype that holds all of `dtypes`. Floats go first, since `int16` and `uint16` each fit in a
/// `float32`, but the `int32` that holds both does not.
pub(crate) fn promote_all(dtypes: impl Iterator<Item = DType> + Clone) -> DType {
    dtypes.clone().filter(|dtype| dtype.is_float()).chain(dtypes).fold(DType::Bool, DType::promote)
}

/// The dtype of an op on these operands. A number counts only if it is of a higher kind.
pub fn result_type<'a>(operands: impl IntoIterator<Item = &'a Operand, IntoIter: Clone>) -> DType {
    let operands = operands.into_iter();
    let [strong, weak] = [true, false].map(|is_tensor| {
        promote_all(
            operands
                .clone()
                .filter(|operand| matches!(operand, Operand::Tensor(_)) == is_tensor)
                .map(Operand::dtype),
        )
    });
    let outranks = strong == DType::Bool || (weak.is_float() && !strong.is_float());
    if outranks { weak } else { strong }
}

impl Operand {
    /// The dtype that this operand has on its own.
    pub fn dtype(&self) -> DType {
        match self {
            Operand::Tensor(tensor) => tensor.dtype(),
            Operand::Bool(_) => DType::Bool,
            Operand::Int(_) | Operand::Size(_) => DType::I64,
            Operand::Float(_) => DType::F64,
        }
    }

    /// The tensor that this operand is on its own.
    pub fn to_tensor(&self) -> Result<Tensor> {
        match self {
            Operand::Int(value) if *value > i64::MAX.into() => self.to_dtype(DType::U64),
            _ => self.to_dtype(self.dtype()),
        }
    }

    /// A tensor of `dtype`. An integer or a size that does not fit is an error.
    pub fn to_dtype(&self, dtype: DType) -> Result<Tensor> {
        let range = dtype.integer_range().filter(|_| dtype.kind() != Kind::Bool);
        let out_of_range =
            |value: &dyn std::fmt::Display| format!("{value} is out of range for {dtype}");
        let array = match *self {
            Operand::Tensor(ref tensor) => return tensor.astype(dtype),
            Operand::Size(ref size) => {
                let mut needs = Requirements::default();
                if let Some((min, max)) = range {
                    let (min, max) =
                        (Size::from(min as i64), Size::from(max.min(i64::MAX.into()) as i64));
                    for (low, high) in [(min, size.clone()), (size.clone(), max)] {
                        needs.require(Condition::AtMost(low, high), ErrorKind::Overflow, || {
                            out_of_range(size)
                        })?;
                    }
                }
                return SizeValue::of(size, needs)?.astype(dtype);
            }
            Operand::Bool(value) => Array::integer(dtype, value.into())?,
            Operand::Int(value) if range.is_some_and(|(min, max)| value < min || value > max) => {
                return Err(Error::new(ErrorKind::Overflow, out_of_range(&value)));
            }
            Operand::Int(value) => Array::integer(dtype, value)?,
            Operand::Float(value) => match dtype {
                DType::F64 => Array::scalar(value)?,
                DType::F32 => Array::scalar(value as f32)?,
                DType::Bool => Array::scalar(value != 0.0)?,
                _ if value.is_finite() => return Operand::Int(value as i128).to_dtype(dtype),
                _ => return Err(Error::value(out_of_range(&value))),
            },
        };
        Constant::of(array)
    }

    /// The size that an integer operand of rank 0 stands for.
    pub fn to_size(&self) -> Result<Size> {
        match self {
            Operand::Size(size) => Ok(size.clone()),
            Operand::Int(value) => {
                Ok((*value.clamp(&i64::MIN.into(), &i64::MAX.into()) as i64).into())
            }
            other => other.to_tensor()?.to_size(),
        }
    }
}

impl Tensor {
    /// The value of a literal constant that has one element.
    pub(crate) fn as_number(&self) -> Option<f64> {
        self.as_constant()?.as_number()
    }
}
