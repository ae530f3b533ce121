//! Symbolic sizes, named dims and the rules that relate shapes.
//!
//! A question about sizes answers true, false or unknown. The rules here turn false into an
//! [`Error`] and unknown into a [`Requirement`]. Nothing in this crate knows of graphs or data.

mod axis;
mod dim;
pub mod einops;
mod error;
mod requirement;
pub mod rules;
mod size;

pub use axis::{Axes, Axis, Part, describe_shape, trusting_names};
pub use dim::{Dim, Label};
pub use error::{Error, ErrorKind, Result};
pub use requirement::{Requirement, Requirements};
pub use size::{Bounds, Condition, Facts, Form, Mark, Origin, Size, Symbol};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 64;

/// Shows a user's text with its control characters escaped, so that it stays text in a terminal.
pub fn printable(text: &str) -> impl std::fmt::Display {
    use std::fmt::Write;
    std::fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    })
}
