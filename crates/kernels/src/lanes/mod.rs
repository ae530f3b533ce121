//! Kernels that work along whole rows.

mod quicksort;
mod recurrence;
mod scan;
mod sort;

pub use recurrence::recur;
pub use scan::{arg_extreme, cumulate, nonzero};
pub use sort::{argsort, search_sorted, sort};
