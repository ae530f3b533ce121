//! The CPU back end.
//!
//! Compiling a `function` knows no sizes: `fusion` groups nodes into loops, `program` turns each group
//! into instructions over tiles, and `schedule` puts the steps in order. The first `call` with a new
//! set of shapes and strides makes a `plan`, which fixes each loop's `nest` and each value's place
//! in `memory`. A `frame` runs the plan's `action`s: the tile `machine`, `short` loops of one tile, and
//! whole-array `routine`s.
//! The bodies of loops and branches have plans of their own in `control`, or become `native` code.

mod action;
mod call;
mod context;
mod control;
pub mod eager;
mod explain;
mod frame;
mod function;
mod fusion;
mod in_place;
mod machine;
mod memory;
mod native;
mod nest;
mod picture;
mod place;
mod plan;
mod pool;
mod program;
mod routine;
mod saving;
mod schedule;
mod sheet;
mod short;
mod split;
mod steady;
mod threads;
mod worker;

pub use call::{Call, Held, Results};
pub use context::Interrupt;
pub use dimwise_kernels::Level;
pub use function::{Function, Options, rewrite};
pub use place::copy_view;
pub use split::Chunks;
pub use threads::{set_threads, threads};
pub use worker::Worker;
