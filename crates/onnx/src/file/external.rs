//! Tensors whose elements lie in other files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::mapping::map;
use dimwise_files::{Staged, open, parent};

use crate::error::{Error, ErrorKind, Result};
use crate::proto::field::Kind;
use crate::proto::wire::{Message, each_field};
use crate::proto::{self, MAX_DEPTH, field};

/// The folder that a model's external data must stay in.
pub struct Folder {
    model: PathBuf,
}

/// External files on their way to another folder.
#[derive(Default)]
pub(super) struct Moved<'a> {
    pub files: Vec<Staged>,
    /// The new names of those whose own names are taken there.
    pub renamed: FxHashMap<&'a str, String>,
}

impl Folder {
    pub(super) fn of(model: &Path) -> Self {
        Self { model: model.into() }
    }

    /// The real path of an external file.
    ///
    /// Download caches keep a model and its data as links into one store, so the folder that the
    /// model's own link leads to counts as its folder too.
    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let stated = parent(&self.model).join(location);
        let real = fs::canonicalize(&stated).map_err(|error| Error::io("read", &stated, &error))?;
        let folders = [
            fs::canonicalize(parent(&self.model)),
            fs::canonicalize(&self.model).map(|model| parent(&model).into()),
        ];
        if folders.iter().flatten().any(|folder| real.starts_with(folder)) {
            return Ok(real);
        }
        Err(Error::invalid(format!(
            "the external data at {location:?} is a link to outside the model's folder"
        )))
    }

    pub fn read(&self, location: &str, offset: u64, length: usize) -> Result<Vec<u8>> {
        let (path, mut bytes) = (self.resolve(location)?, vec![0; length]);
        let mut read = |mut file: fs::File| {
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes))
        };
        open(&path).and_then(&mut read).map_err(|error| Error::io("read", &path, &error))?;
        Ok(bytes)
    }

    /// Copies the external files of `model` to the folder of `output`, replacing no file there.
    pub(super) fn bring_along<'a>(&self, model: &'a [u8], output: &Path) -> Result<Moved<'a>> {
        let mut locations = BTreeSet::new();
        rewrite(Kind::Model, model, 0, &mut |location| locations.replace(location).and(None))?;
        let destination =
            fs::canonicalize(parent(output)).map_err(|error| Error::io("write", output, &error))?;
        let stays = fs::canonicalize(parent(&self.model)).is_ok_and(|folder| folder == destination);
        let output = destination.join(output.file_name().unwrap_or_default());
        let (mut moved, mut taken) = (Moved::default(), BTreeSet::from([output.clone()]));
        for location in locations {
            let source = self.resolve(location);
            if source.as_ref().is_ok_and(|source| *source == output)
                || stays && destination.join(location) == output
            {
                return Err(Error::new(
                    ErrorKind::Usage,
                    format!("{output:?} holds the model's external data"),
                ));
            }
            if stays {
                continue;
            }
            let source = source?;
            let numbered = (1..).map(|number| format!("{location}.{number}"));
            for name in std::iter::once(location.to_owned()).chain(numbered) {
                let target = destination.join(&name);
                let failed = |error| Error::io("write", &target, &error);
                match fs::symlink_metadata(&target) {
                    _ if taken.contains(&target) => continue,
                    Ok(found)
                        if found.is_file()
                            && has_same_bytes(&source, &target).map_err(failed)? => {}
                    Ok(_) => continue,
                    Err(_) => moved.files.push(copy(&source, &target).map_err(failed)?),
                }
                taken.insert(target);
                moved.renamed.extend((name != location).then_some((location, name)));
                break;
            }
        }
        Ok(moved)
    }
}

fn has_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    Ok(map(&open(a)?)?[..] == map(&open(b)?)?[..])
}

fn copy(source: &Path, target: &Path) -> io::Result<Staged> {
    fs::create_dir_all(parent(target))?;
    Staged::write(target, |sink| io::copy(&mut open(source)?, sink).map(drop))
}

/// `model` with its external files under new names.
pub(super) fn relocate<'a>(
    model: &'a [u8],
    renamed: &FxHashMap<&str, String>,
) -> Result<Message<'a>> {
    rewrite(Kind::Model, model, 0, &mut |location| renamed.get(location).cloned())
}

/// Copies a message, offering each external location to `rename`.
fn rewrite<'a>(
    kind: Kind,
    raw: &'a [u8],
    depth: usize,
    rename: &mut dyn FnMut(&'a str) -> Option<String>,
) -> Result<Message<'a>> {
    if depth > 4 * MAX_DEPTH {
        return Err(Error::invalid(format!("subgraphs nest more than {MAX_DEPTH} deep")));
    }
    if kind == Kind::Tensor
        && let proto::Data::External { location, .. } = proto::Tensor::parse(raw)?.1.data
        && let Some(name) = rename(location)
    {
        return with_location(raw, &name);
    }
    let mut message = Message::default();
    each_field(raw, |field| {
        match kind.child(field.number) {
            Some(child) => {
                message.message(field.number, rewrite(child, field.bytes()?, depth + 1, rename)?)
            }
            None => message.copy(field),
        }
        Ok(())
    })?;
    Ok(message)
}

fn with_location<'a>(tensor: &'a [u8], location: &str) -> Result<Message<'a>> {
    let mut message = Message::default();
    each_field(tensor, |found| {
        if found.number == field::tensor::EXTERNAL && proto::entry(found.bytes()?)?.0 == "location"
        {
            let mut entry = Message::without(found.bytes()?, &[field::entry::VALUE])?;
            entry.text(field::entry::VALUE, location);
            message.message(found.number, entry);
        } else {
            message.copy(found);
        }
        Ok(())
    })?;
    Ok(message)
}
