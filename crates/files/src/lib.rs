//! Opening files without waiting, and writing them whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Opens a regular file. Opening anything else, such as a pipe, could wait for ever.
pub fn open(path: &Path) -> io::Result<File> {
    match fs::metadata(path)? {
        found if found.is_file() => File::open(path),
        found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// `cause`, with what was being done to which file.
pub fn failed(action: &str, path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot {action} {path:?}: {cause}"))
}

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A complete file under a temporary name, which is removed unless it is committed.
pub struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    /// Has `fill` write the file that is to be at `path`.
    pub fn write(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<Self> {
        let replaced = fs::metadata(path).ok();
        if replaced.as_ref().is_some_and(|replaced| !replaced.is_file()) {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        // Created like any other file, so that it gets the usual permissions.
        let mut file =
            tempfile::Builder::new().make_in(parent(path), |path| File::create_new(path))?;
        if let Some(replaced) = replaced {
            file.as_file().set_permissions(replaced.permissions())?;
        }
        fill(file.as_file_mut())?;
        Ok(Self { file, path: path.into() })
    }

    /// Writes a single file and commits it. An error names the path.
    pub fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        Self::write(path, fill)
            .and_then(Self::commit)
            .map_err(|cause| failed("write", path, &cause))
    }

    /// Puts the file in its place, in one step.
    pub fn commit(self) -> io::Result<()> {
        Ok(self.file.persist(self.path).map(drop)?)
    }
}
