//! einops patterns, from text to a plan.
//!
//! A pattern is parsed, matched with its operands' ranks into a cached recipe, and solved against
//! their axes into a [`Plan`]. `rearrange`, `repeat`, `reduce` and `einsum` share all three steps.
//!
//! ```
//! use dimwise_shape::einops::{Operation, Plan};
//! use dimwise_shape::{Axis, Size, describe_shape};
//!
//! let axes = [Axis::from(Size::named("n")), 3.into()];
//! let plan = Plan::new(Operation::Rearrange, "(a b) c -> a (b c)", &[&axes], &[("b", 2.into())])?;
//! assert_eq!(describe_shape(&plan.result), "[n//2, 6]");
//! assert_eq!(plan.requirements(), ["n % 2 == 0"]);
//! # Ok::<(), dimwise_shape::Error>(())
//! ```

mod cache;
mod order;
mod packing;
mod pattern;
mod plan;
mod recipe;

pub use cache::Cache;
pub use order::Contraction;
pub use packing::{Packing, Unpacking, parse_shape};
pub use pattern::MAX_PATTERN_BYTES;
pub use plan::{Group, Plan};
pub use recipe::{MAX_OPERANDS, Operation};
