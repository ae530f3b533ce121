//! einops patterns. On tensors, `rearrange`, `repeat_pattern` and `reduce_pattern` are methods of
//! [`Tensor`](crate::Tensor); on arrays, [`eager`] runs them at once.
//!
//! ```
//! use dimwise::einops::{Fold, eager};
//! use dimwise::{ArrayView, DType, Dim, Size, Type, input, shape};
//!
//! let x = input("x", Type::new(DType::F32, shape![&Dim::new("batch"), Size::named("n")]))?;
//! let pooled = x.reduce_pattern("batch (t 2) -> t batch", Fold::Max, &[])?;
//! assert_eq!(pooled.ty().to_string(), "float32[n//2, batch]");
//!
//! let array = ArrayView::new(&[1, 4], &[1u8, 5, 3, 2])?;
//! let pooled = eager::reduce(&array, "batch (t 2) -> t batch", Fold::Max, &[])?;
//! assert_eq!(pooled.elements::<u8>()?, [5, 3]);
//! # Ok::<(), dimwise::Error>(())
//! ```

pub use dimwise_cpu::eager;
pub use dimwise_graph::build::einops::*;
pub use dimwise_shape::einops::{
    Contraction, MAX_OPERANDS, MAX_PATTERN_BYTES, Packing, Unpacking, parse_shape,
};
