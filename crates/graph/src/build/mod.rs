//! The builder: NumPy's functions, written over the primitives.
//!
//! Most are methods of [`Tensor`](crate::Tensor). Each runs inside
//! [`operation`](crate::operation), so that its nodes and errors name it and the user's line.

mod axes;
mod compound;
mod creation;
mod decompositions;
pub mod einops;
mod elementwise;
mod groups;
mod indexing;
mod internal;
mod joining;
mod linalg;
mod manipulation;
mod matrices;
mod matrix_functions;
mod named;
mod norms;
mod operand;
mod padding;
mod products;
mod quantiles;
mod reductions;
mod reordering;
mod reshape;
mod sequences;
mod sets;
mod sorting;
mod special;
mod statistics;

pub use axes::{Along, AxisRef};
pub use compound::{Closeness, isclose, select};
pub use creation::{arange, constant, full, input, linspace, meshgrid, ones, positions, zeros};
pub use elementwise::{elementwise, where_};
pub use groups::Groups;
pub use indexing::{At, Index, Slice};
pub use joining::{Cuts, concatenate, stack};
pub use linalg::Triangle;
pub use manipulation::broadcast_arrays;
pub(crate) use manipulation::fit_into;
pub use matrices::{eye, tri};
pub use named::{Labels, NewName};
pub use norms::Norm;
pub use operand::{Operand, result_type};
pub use padding::{Padding, Statistic};
pub use quantiles::QuantileMethod;
pub use reordering::OutOfRange;
pub(crate) use reshape::matching_groups;
pub use sequences::Overlap;
pub use sets::Unique;
pub use sorting::lexsort;
pub use statistics::Among;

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
