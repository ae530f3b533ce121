//! The builder: NumPy's functions, written over the primitives.
//!
//! Most are methods of [`Tensor`](crate::Tensor). Each runs inside
//! [`operation`](crate::operation), so that its nodes and errors name it and the user's line.

mod axes;
mod creation;
mod elementwise;
mod indexing;
mod linalg;
mod manipulation;
mod named;
mod operand;
mod reductions;
mod reshape;
mod sorting;

pub use axes::{Along, AxisRef};
pub use creation::{arange, constant, full, input, ones, zeros};
pub use elementwise::{elementwise, where_};
pub use indexing::{At, Index, Slice};
pub use manipulation::concatenate;
pub(crate) use manipulation::fit_into;
pub use named::{Labels, NewName};
pub use operand::{Operand, result_type};

/// The axes of a shape, from any mixture of integers, sizes and references to dims.
#[macro_export]
macro_rules! shape {
    ($($axis:expr),* $(,)?) => {
        <$crate::build::Axes>::from_iter::<::std::vec::Vec<$crate::build::Axis>>(::std::vec![$($axis.into()),*])
    };
}

/// The indices of a subscript, from any mixture of integers, ranges, tensors and
/// [`Index`](crate::build::Index)es.
#[macro_export]
macro_rules! index {
    ($($index:expr),* $(,)?) => {
        &[$($crate::build::Index::from($index)),*]
    };
}

#[doc(hidden)]
pub use dimwise_shape::{Axes, Axis};
