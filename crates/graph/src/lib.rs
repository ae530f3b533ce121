//! Typed tensor graphs: the ops, the NumPy-like builder, and rewrites.
//!
//! A [`Tensor`] is a node of an immutable graph, typed as it is made. Nothing here computes values.

mod array;
mod bindings;
mod buffer;
pub mod build;
mod contract;
pub mod control;
pub mod derive;
mod error;
mod graph;
mod measure;
pub mod ops;
mod picture;
mod print;
pub mod random;
mod replace;
pub mod rewrite;
pub mod save;
mod selection;
mod signature;
mod site;
pub mod split;
mod tensor;
mod vmap;

pub use array::{Array, ArrayView, Element, Lengths, Strides, contiguous_strides};
pub use bindings::Bindings;
pub use buffer::Buffer;
pub use contract::Contract;
pub use error::{Error, Result};
pub use graph::{Graph, NodeMap, NodeSet};
pub use picture::Picture;
pub use selection::{Coordinate, IndexMap, Selection, Variable};
pub use signature::{AxisSet, Signature};
pub use site::{Site, Source, operation};
pub use tensor::{Demand, Tensor, Type};
