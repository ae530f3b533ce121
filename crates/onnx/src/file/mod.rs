//! Reading and writing files: the model is mapped, and output appears whole or not at all.

mod external;
mod mapping;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dimwise_files::{Staged, open};
use memmap2::Mmap;

use crate::error::{Error, Result};
use crate::proto::ModelProto;
use crate::proto::wire::Message;
pub use external::Folder;

/// Where a model's bytes are.
pub enum Source {
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
    Mapped { map: Mmap, file: File, opened_as: Stamp, path: PathBuf, folder: Folder },
}

/// What changes when a file is written to.
type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl Source {
    pub fn map(path: &Path) -> Result<Self> {
        let mapped = || {
            let (file, path) = (open(path)?, std::path::absolute(path)?);
            let (opened_as, folder) = (stamp(&file)?, Folder::of(&path));
            Ok(Self::Mapped {
                map: mapping::map_model(&file, opened_as.0)?,
                file,
                opened_as,
                path,
                folder,
            })
        };
        mapped().map_err(|error| Error::io("read", path, &error))
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => (**bytes).as_ref(),
            Self::Mapped { map, .. } => map,
        }
    }

    pub fn folder(&self) -> Option<&Folder> {
        match self {
            Self::Memory(_) => None,
            Self::Mapped { folder, .. } => Some(folder),
        }
    }

    /// Refuses a file that was written to since it was mapped. One that was replaced is fine.
    pub fn check_unchanged(&self) -> Result<()> {
        let Self::Mapped { file, opened_as, path, .. } = self else { return Ok(()) };
        let check = |now| {
            if now == *opened_as {
                Ok(())
            } else {
                Err(io::Error::other("it has changed since it was opened"))
            }
        };
        stamp(file).and_then(check).map_err(|error| Error::io("read", path, &error))
    }

    /// Writes `rewritten`, a new version of `model`, and brings its external data along.
    pub fn save(&self, model: &ModelProto<'_>, rewritten: &Message<'_>, path: &Path) -> Result<()> {
        // Writing from pages that are not mapped in yet takes twice as long. This is only advice.
        #[cfg(target_os = "linux")]
        if let Self::Mapped { map, .. } = self {
            _ = map.advise(memmap2::Advice::PopulateRead);
        }
        let failed = |error| Error::io("write", path, &error);
        let Some(folder) =
            self.folder().filter(|_| model.has_external_data || model.has_training_graphs)
        else {
            return Staged::write(path, |sink| rewritten.write_to(sink))
                .and_then(Staged::commit)
                .map_err(failed);
        };
        let moved = folder.bring_along(model.raw, path)?;
        let staged = if moved.renamed.is_empty() {
            Staged::write(path, |sink| rewritten.write_to(sink))
        } else {
            let bytes = rewritten.to_vec();
            let relocated = external::relocate(&bytes, &moved.renamed)?;
            Staged::write(path, |sink| relocated.write_to(sink))
        };
        moved
            .files
            .into_iter()
            .chain([staged.map_err(failed)?])
            .try_for_each(Staged::commit)
            .map_err(failed)
    }
}
