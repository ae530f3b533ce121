//! `dw.draw`.

use std::io::Write;
use std::path::PathBuf;

use dimwise::{Picture, Tensor};
use dimwise_files::Staged;
use pyo3::prelude::*;

use crate::convert::convert;
use crate::error::Outcome;
use crate::function::{Packing, PyFunction};

/// The DOT text of a function, or of a list of tensors that may have titles.
#[pyfunction]
pub fn to_dot(
    value: &Bound<PyAny>,
    mut titles: Vec<String>,
    max_nodes: Option<usize>,
) -> Outcome<String> {
    let picture = match value.cast::<PyFunction>() {
        Ok(function) => {
            if let Packing::Dict(keys) = &function.get().packing {
                titles = keys.iter().map(ToString::to_string).collect();
            }
            function.get().function.picture()
        }
        Err(_) => Picture::of(&convert::<Vec<Tensor>>(value)?),
    };
    Ok(picture.titled(titles).to_dot(max_nodes.unwrap_or(Picture::MAX_NODES)))
}

/// Writes a file, whole or not at all.
#[pyfunction]
pub fn write_file(path: PathBuf, data: &[u8]) -> PyResult<()> {
    Ok(Staged::replace(&path, |file| file.write_all(data))?)
}
