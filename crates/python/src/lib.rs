//! `dimwise._core`: conversions between Python and Rust. It holds no rule about shapes or numbers.

mod arrays;
mod axes;
mod builders;
mod control;
mod convert;
mod dim;
mod einops;
mod error;
mod function;
mod nuts;
mod onnx;
mod picture;
mod random;
mod saving;
mod site;
mod size;
mod split;
mod tensor;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::axes::{axis_position, declared_dims, held_positions, labelled_dims, whole_dims};
    #[pymodule_export]
    use crate::builders::{build, build_many, elementwise};
    #[pymodule_export]
    use crate::control::{callback, cond, custom_derivative, scan, while_loop};
    #[pymodule_export]
    use crate::dim::PyDim;
    #[pymodule_export]
    use crate::einops::{
        einops_plan, einsum_arrays, move_array, pack_plan, parse_shape, reduce_array, unpack_plan,
    };
    #[pymodule_export]
    use crate::error::ShapeError;
    #[pymodule_export]
    use crate::function::{PyFunction, set_threads, simd_levels, threads};
    #[pymodule_export]
    use crate::nuts::{convergence, sample_nuts};
    #[pymodule_export]
    use crate::onnx::{OnnxInference, infer_onnx, run_command, simplify_onnx};
    #[pymodule_export]
    use crate::picture::{to_dot, write_file};
    #[pymodule_export]
    use crate::random::Streams;
    #[pymodule_export]
    use crate::saving::{Shared, load, pickle, save, unpickle, unpickle_function};
    #[pymodule_export]
    use crate::size::{PySize, size, to_size};
    #[pymodule_export]
    use crate::split::{PyChunks, call_options, pack_results, split};
    #[pymodule_export]
    use crate::tensor::{PyTensor, PyType, Updater};
}
