//! SIMD kernels behind a non-generic API: elementwise maps, reductions, random draws, memory
//! movement, linear algebra and sorting. This crate knows nothing of graphs.
//!
//! Buffers are byte slices aligned for their dtype. A boolean is one byte, 0 or 1. Offsets and
//! strides count elements, and strides may be negative or zero. A buffer that is misaligned or too
//! short for the call is a bug in the caller, and panics. A kernel that needs scratch memory, or may
//! take long, can [`Halt`].
//!
//! ```
//! use dimwise_kernels::{Kernel, Level};
//! use dimwise_scalar::{DType, ScalarOp};
//!
//! let sqrt = Kernel::map(Level::best(), ScalarOp::Sqrt, DType::F64).unwrap();
//! let mut roots = [0.0f64; 2];
//! let squares = bytemuck::cast_slice(&[9.0f64, 16.0]);
//! sqrt.run(&[squares], bytemuck::cast_slice_mut(&mut roots)).unwrap();
//! assert_eq!(roots, [3.0, 4.0]);
//! ```

mod chain;
mod copy;
mod element;
mod halt;
mod indexed;
mod lanes;
mod level;
mod linalg;
mod map;
mod math;
mod mover;
mod parallel;
mod random;
mod reduce;
mod runs;
mod simd;
mod windows;

pub use chain::{Link, Term, Tiles, dot_factors, run_chain};
pub use copy::{Copier, Strided, copy_strided};
pub use halt::{Halt, Stop};
pub use indexed::{Picks, are_in_range};
pub use lanes::{arg_extreme, argsort, cumulate, nonzero, recur, search_sorted, sort};
pub use level::Level;
pub use linalg::{
    Decomposition, Factors, MAX_PANEL_COLUMNS, Matrix, PANEL, cholesky, cholesky_inverse,
    decompose, lu, matmul, panel_dots, panel_sums, solve,
};
pub use map::{Fault, Kernel, Logistic};
pub use mover::{Mover, add_scaled, ramp};
pub use random::{Categorizer, Share, partition, shuffle, stream_key};
pub use reduce::Reducer;
pub use runs::{Runs, Spacing};
pub use simd::Fence;
