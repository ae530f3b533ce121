//! A tensor compiler that knows every dimension.
//!
//! Build a NumPy-like graph of [`Tensor`]s, whose types hold named, symbolic dims, and compile it
//! into a [`Function`] that serves all sizes.
//!
//! ```
//! use dimwise::{ArrayView, DType, Dim, Function, Type, index, input, shape};
//!
//! let country = Dim::new("country");
//! let x = input("x", Type::new(DType::F64, shape![&country, 3]))?;
//! let growth = (x.index(index![1..])? - x.index(index![..-1])?)?.sum(1)?;
//! assert_eq!(growth.ty().to_string(), "float64[country=max(country - 1, 0)]");
//!
//! let f = Function::new(&[x], &[growth])?;
//! let results = f.call(&[ArrayView::new(&[2, 3], &[1.0, 2.0, 3.0, 2.0, 4.0, 6.0])?])?;
//! assert_eq!(results[0].elements::<f64>()?, [6.0]);
//! # Ok::<(), dimwise::Error>(())
//! ```

pub mod cli;

pub use dimwise_cpu::{
    Call, Chunks, Function, Held, Interrupt, Level, Options, Results, Worker, copy_view, rewrite,
    set_threads, threads,
};
pub use dimwise_graph::build::*;
pub use dimwise_graph::control::{Over, cond, scan, while_loop};
pub use dimwise_graph::derive;
pub use dimwise_graph::ops::Callback;
pub use dimwise_graph::rewrite::Optimize;
pub use dimwise_graph::save::{self, Structure};
pub use dimwise_graph::split::{Cut, Region};
pub use dimwise_graph::{
    Array, ArrayView, Bindings, Buffer, Contract, Element, Error, Graph, Picture, Result, Site,
    Source, Tensor, Type, index, ops, random, shape,
};
pub use dimwise_onnx as onnx;
pub use dimwise_scalar::{DType, Kind, Reduction, ScalarOp};
pub use dimwise_shape::{Axes, Axis, Condition, Dim, ErrorKind, Label, Part, Size, Symbol};

pub mod einops;
pub mod nuts;
