//! Kernels that work along whole rows.

mod extreme;
mod network;
mod quicksort;
mod recurrence;
mod scan;
mod sort;

pub use extreme::arg_extreme;
pub use recurrence::recur;
pub use scan::{cumulate, nonzero};
pub use sort::{argsort, search_sorted, sort};
