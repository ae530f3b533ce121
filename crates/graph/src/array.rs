//! Values: the arrays that go into a function, come out of it, or sit in a graph as constants.

use bytemuck::{CheckedBitPattern, NoUninit};
use dimwise_scalar::DType;
use dimwise_shape::{ErrorKind, describe_shape};
use smallvec::{SmallVec, smallvec};

use crate::{Buffer, Error, Result};

/// The lengths of an array's axes.
pub type Lengths = SmallVec<[usize; 4]>;
/// The distance between neighbours along each axis, in elements.
pub type Strides = SmallVec<[isize; 4]>;

/// A Rust type that has a [`DType`].
pub trait Element: NoUninit + CheckedBitPattern {
    /// The dtype of arrays of this type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ident $dtype:ident $from_integer:expr, $to_integer:expr;)*) => {
        $(impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        })*

        impl Array {
            /// A scalar of `dtype` that holds `value`, wrapped or rounded as need be.
            pub(crate) fn integer(dtype: DType, value: i128) -> Result<Array> {
                match dtype { $(DType::$dtype => Array::scalar::<$type>($from_integer(value)),)* }
            }

            /// The elements as whole numbers, with any fraction cut off.
            pub(crate) fn integers(&self) -> impl ExactSizeIterator<Item = i128> + Clone {
                self.buffer.chunks_exact(self.dtype.bytes()).map(|bytes| match self.dtype {
                    $(DType::$dtype => $to_integer(*bytemuck::checked::from_bytes::<$type>(bytes)),)*
                })
            }
        }
    };
    ($($type:ident $dtype:ident),*) => {
        elements! {
            bool Bool (|value| value != 0), i128::from;
            $($type $dtype (|value| value as $type), (|value| value as i128);)*
        }
    };
}

elements!(i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64, f32 F32, f64 F64);

/// The strides of a C-contiguous array.
pub fn contiguous_strides(shape: &[usize]) -> Strides {
    let mut strides: Strides = smallvec![0; shape.len()];
    let mut stride = 1isize;
    for (slot, &length) in strides.iter_mut().zip(shape).rev() {
        *slot = stride;
        stride = stride.wrapping_mul(length as isize);
    }
    strides
}

fn wrong_count(count: usize, shape: &[usize]) -> Error {
    Error::shape(format!("{count} elements do not fill the shape {}", describe_shape(shape)))
}

/// A C-contiguous array that owns its elements.
#[derive(Debug)]
pub struct Array {
    dtype: DType,
    shape: Lengths,
    buffer: Buffer,
}

impl Array {
    /// The number of bytes in an array of this dtype and shape.
    pub fn bytes_needed(dtype: DType, shape: &[usize]) -> Result<usize> {
        let mut lengths = shape.iter().map(|&length| length.max(1));
        let bytes = lengths.try_fold(dtype.bytes(), usize::checked_mul);
        let bytes = bytes.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(|| {
            let message = format!("an array of {dtype}{} is too large", describe_shape(shape));
            Error::new(ErrorKind::Memory, message)
        })?;
        Ok(if shape.contains(&0) { 0 } else { bytes })
    }

    /// An array over `buffer`, whose length must fit the shape.
    pub fn from_buffer(dtype: DType, shape: &[usize], buffer: Buffer) -> Result<Array> {
        if Array::bytes_needed(dtype, shape)? != buffer.len() {
            return Err(wrong_count(buffer.len() / dtype.bytes(), shape));
        }
        Ok(Array { dtype, shape: Lengths::from_slice(shape), buffer })
    }

    /// A copy of `elements`, in row-major order, with the given shape.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Array> {
        let mut buffer = Buffer::new(size_of_val(elements))?;
        buffer.copy_from_slice(bytemuck::cast_slice(elements));
        Array::from_buffer(T::DTYPE, shape, buffer)
    }

    /// An array of rank 1.
    pub fn vector<T: Element>(elements: &[T]) -> Result<Array> {
        Array::new(&[elements.len()], elements)
    }

    /// An array of rank 0.
    pub fn scalar<T: Element>(value: T) -> Result<Array> {
        Array::new(&[], &[value])
    }

    /// The dtype of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' bytes, in row-major order.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// The elements in row-major order. `T` must match the dtype.
    pub fn elements<T: Element>(&self) -> Result<&[T]> {
        let elements = bytemuck::checked::try_cast_slice(&self.buffer).ok();
        elements.filter(|_| T::DTYPE == self.dtype).ok_or_else(|| {
            Error::dtype(format!("the array holds {}, not {}", self.dtype, T::DTYPE))
        })
    }

    /// Whether the elements are floats that all pass `test`.
    pub(crate) fn all_floats(&self, test: impl Fn(f64) -> bool) -> bool {
        match self.dtype {
            DType::F32 => {
                bytemuck::cast_slice::<_, f32>(&self.buffer).iter().all(|&x| test(x.into()))
            }
            DType::F64 => bytemuck::cast_slice(&self.buffer).iter().all(|&x| test(x)),
            _ => false,
        }
    }

    /// Whether no element is infinite or NaN.
    pub fn is_finite(&self) -> bool {
        self.buffer.is_finite(self.dtype)
    }

    /// The only element as a float, if there is just one.
    pub(crate) fn as_number(&self) -> Option<f64> {
        (self.buffer.len() == self.dtype.bytes()).then(|| match self.dtype {
            DType::F32 => f64::from(*bytemuck::from_bytes::<f32>(&self.buffer)),
            DType::F64 => *bytemuck::from_bytes(&self.buffer),
            _ => self.integers().sum::<i128>() as f64,
        })
    }

    /// The elements' bytes, to write to. A boolean must stay 0 or 1.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// Borrows the array.
    pub fn view(&self) -> ArrayView<'_> {
        let (shape, strides) = (self.shape.clone(), contiguous_strides(&self.shape));
        ArrayView { dtype: self.dtype, bytes: &self.buffer, offset: 0, shape, strides }
    }
}

/// Equal bits, so that a NaN equals itself and the two zeros differ.
impl PartialEq for Array {
    fn eq(&self, other: &Array) -> bool {
        (self.dtype, &self.shape, self.bytes()) == (other.dtype, &other.shape, other.bytes())
    }
}

impl Eq for Array {}

/// A borrowed array with any strides. Functions check that it stays within its bytes.
#[derive(Clone, Debug)]
pub struct ArrayView<'a> {
    /// The dtype of the elements.
    pub dtype: DType,
    /// Memory that holds every element, aligned for the dtype. A boolean is 0 or 1.
    pub bytes: &'a [u8],
    /// Where the element at index zero stands in `bytes`, in elements.
    pub offset: usize,
    /// The length of each axis.
    pub shape: Lengths,
    /// The stride of each axis, in elements.
    pub strides: Strides,
}

impl<'a> ArrayView<'a> {
    /// Borrows `elements`, in row-major order, with the given shape.
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<ArrayView<'a>> {
        if Array::bytes_needed(T::DTYPE, shape)? != size_of_val(elements) {
            return Err(wrong_count(elements.len(), shape));
        }
        let (bytes, strides) = (bytemuck::cast_slice(elements), contiguous_strides(shape));
        Ok(ArrayView { dtype: T::DTYPE, bytes, offset: 0, shape: shape.into(), strides })
    }
}

impl<'a, T: Element> From<&'a [T]> for ArrayView<'a> {
    fn from(elements: &'a [T]) -> ArrayView<'a> {
        let (shape, strides) = (smallvec![elements.len()], smallvec![1]);
        ArrayView {
            dtype: T::DTYPE,
            bytes: bytemuck::cast_slice(elements),
            offset: 0,
            shape,
            strides,
        }
    }
}
