//! Reading and writing files: a large model is mapped, and output appears whole or not at all.

mod external;
mod mapping;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dimwise_files::{Staged, open};
use memmap2::Mmap;
#[cfg(target_os = "linux")]
use rustix::fs::{FallocateFlags, fallocate};

use crate::error::{Error, Result};
use crate::proto::ModelProto;
use crate::proto::wire::Message;
pub use external::Folder;

/// A smaller file is read, which is quicker than mapping it, and is written without reserving room.
const SMALL_FILE: u64 = 1 << 20;

/// A model's bytes, and the folder of its external data.
pub struct Source {
    bytes: Bytes,
    folder: Option<Folder>,
}

/// What will become of a model's weights.
#[derive(Clone, Copy)]
pub enum Weights {
    Untouched,
    Copied,
}

enum Bytes {
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
    Mapped { map: Mmap, file: File, opened_as: Stamp, path: PathBuf },
}

/// What changes when a file is written to.
type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl Source {
    pub fn in_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { bytes: Bytes::Memory(Box::new(bytes)), folder: None }
    }

    pub fn open(path: &Path, weights: Weights) -> Result<Self> {
        let opened = || {
            let (mut file, path) = (open(path)?, std::path::absolute(path)?);
            let (opened_as, folder) = (stamp(&file)?, Some(Folder::of(&path)));
            if opened_as.0 < SMALL_FILE {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes)?;
                return Ok(Self { folder, ..Self::in_memory(bytes) });
            }
            let map = match weights {
                Weights::Untouched => mapping::map_model(&file, opened_as.0)?,
                Weights::Copied => mapping::map(&file)?,
            };
            Ok(Self { bytes: Bytes::Mapped { map, file, opened_as, path }, folder })
        };
        opened().map_err(|error| Error::io("read", path, &error))
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Memory(bytes) => (**bytes).as_ref(),
            Bytes::Mapped { map, .. } => map,
        }
    }

    pub fn folder(&self) -> Option<&Folder> {
        self.folder.as_ref()
    }

    /// Refuses a file that was written to since it was mapped. One that was replaced is fine.
    pub fn check_unchanged(&self) -> Result<()> {
        let Bytes::Mapped { file, opened_as, path, .. } = &self.bytes else { return Ok(()) };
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
        if let Bytes::Mapped { map, .. } = &self.bytes {
            _ = map.advise(memmap2::Advice::PopulateRead);
        }
        let failed = |error| Error::io("write", path, &error);
        let Some(folder) =
            self.folder().filter(|_| model.has_external_data || model.has_training_graphs)
        else {
            return stage(path, rewritten).and_then(Staged::commit).map_err(failed);
        };
        let moved = folder.bring_along(model.raw, path)?;
        let staged = if moved.renamed.is_empty() {
            stage(path, rewritten)
        } else {
            let bytes = rewritten.to_vec();
            let relocated = external::relocate(&bytes, &moved.renamed)?;
            stage(path, &relocated)
        };
        moved
            .files
            .into_iter()
            .chain([staged.map_err(failed)?])
            .try_for_each(Staged::commit)
            .map_err(failed)
    }
}

fn stage(path: &Path, message: &Message<'_>) -> io::Result<Staged> {
    Staged::write(path, |file| {
        // Reserving the room saves a quarter of the time, and is only advice. It is not done for a
        // replacement, as ext4 would then no longer put the data on disk ahead of the new name.
        #[cfg(target_os = "linux")]
        if message.len() as u64 >= SMALL_FILE && !path.exists() {
            _ = fallocate(&*file, FallocateFlags::KEEP_SIZE, 0, message.len() as u64);
        }
        message.write_to(file)
    })
}
