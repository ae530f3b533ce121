//! Element types and the table of scalar operations.
//!
//! This is the vocabulary that graphs and kernels share, so that neither needs to know the other.

mod dtype;
mod op;
mod sampler;

pub use dtype::{DType, Kind};
pub use op::{Domain, Reduction, ScalarOp};
pub use sampler::Sampler;
