//! Symbolic shape inference, checking and simplification of ONNX models.
//!
//! ```no_run
//! use dimwise_onnx::Model;
//!
//! let model = Model::open("model.onnx")?;
//! let inference = model.infer(&[])?;
//! for entry in inference.outputs() {
//!     println!("{}: {}", entry.name, entry.value.ty());
//! }
//! inference.save("annotated.onnx")?;
//! model.simplify(&[("batch", 1)])?.save("smaller.onnx")?;
//! # Ok::<(), dimwise_onnx::Error>(())
//! ```

mod contents;
mod element;
mod error;
mod expression;
mod file;
mod infer;
mod inference;
mod model;
mod picture;
mod proto;
mod report;
mod rules;
mod simplify;
mod value;
mod write;

pub use contents::{Element, Fraction, Token};
pub use element::ElementType;
pub use error::{Error, ErrorKind, Result};
pub use inference::{Constants, Entry, Inference, Role};
pub use model::Model;
pub use report::{Diagnostic, NodeLabel, Requirement, Severity, UnknownLength};
pub use simplify::Simplified;
pub use value::{Sequence, Shape, Type, Value};
