//! Finds the line of the user's script that is building a node.

use std::sync::{Arc, Mutex, PoisonError};

use dimwise::{Site, Source};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};
use rustc_hash::FxHashMap;

use crate::error::{Failure, Outcome};

const MAX_KNOWN_CODE: usize = 512;

/// The file of each code object seen, or `None` for dimwise's own. Holding the object keeps its
/// address from being used again.
type Files = FxHashMap<usize, (Py<PyAny>, Option<Arc<str>>)>;

fn user_file(code: Bound<PyAny>) -> PyResult<Option<Arc<str>>> {
    static FILES: Mutex<Option<Files>> = Mutex::new(None);
    static PACKAGE: PyOnceLock<String> = PyOnceLock::new();
    let (py, address) = (code.py(), code.as_ptr().addr());
    let files = || FILES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, file)) = files().get_or_insert_default().get(&address) {
        return Ok(file.clone());
    }
    let package = PACKAGE.get_or_try_init(py, || {
        let folder = py.import("dimwise")?.getattr("__path__")?.get_item(0)?;
        PyResult::Ok(format!("{folder}{}", std::path::MAIN_SEPARATOR))
    })?;
    let file = code.getattr(intern!(py, "co_filename"))?.to_string();
    let file = (!file.starts_with(package)).then(|| Arc::from(file));
    // Dropping code objects may run Python, so it is done outside the lock.
    let _forgotten = files().take_if(|files| files.len() >= MAX_KNOWN_CODE);
    let _replaced = files().get_or_insert_default().insert(address, (code.unbind(), file.clone()));
    Ok(file)
}

#[allow(unsafe_code)]
fn user_line(py: Python) -> PyResult<Source> {
    // SAFETY: the thread is attached, and the frame is borrowed or null.
    let mut frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    while let Some(current) = frame.filter(|frame| !frame.is_none()) {
        let raw = current.as_ptr().cast();
        // SAFETY: `current` is a live frame, and a frame always has code, which comes back owned.
        let code = unsafe { Bound::from_owned_ptr(py, ffi::PyFrame_GetCode(raw).cast()) };
        if let Some(file) = user_file(code)? {
            // SAFETY: `current` is a live frame.
            let line = unsafe { ffi::PyFrame_GetLineNumber(raw) };
            return Ok(Source::Script { file, line: line.max(0) as u32 });
        }
        frame = Some(current.getattr(intern!(py, "f_back"))?);
    }
    Ok(Source::Script { file: "<unknown>".into(), line: 0 })
}

/// Runs `build`, so that its nodes and errors name `operation` and the user's line.
pub fn at_user_line<T>(
    py: Python,
    operation: &'static str,
    build: impl FnOnce() -> Outcome<T>,
) -> Outcome<T> {
    Site { operation, source: user_line(py)? }.around(|| {
        build().map_err(|failure| match failure {
            Failure::Dimwise(error) => error.at(&Site::current()).into(),
            python => python,
        })
    })
}
