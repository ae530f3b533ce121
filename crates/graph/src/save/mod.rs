//! Graphs as bytes, in the format that `docs/saving.md` lays down.
//!
//! `write` turns a graph into the `records` of the format, and `container` puts those and the
//! constants in a file. `read` builds the graph again, and has `rules` check each node.

mod container;
mod limits;
mod read;
mod records;
mod rules;
mod write;

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use dimwise_files::{Staged, failed};
use dimwise_shape::{Dim, Label, Size};
pub use read::Shared;

use crate::random::Generator;
use crate::rewrite::Optimize;
use crate::{Array, Error, Result, Tensor, Type};

/// How the outputs of a function belong together, and so how Python hands back its results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Structure {
    /// The only output, by itself.
    Single,
    /// A list.
    List,
    /// A tuple.
    Tuple,
    /// A dict, with the key of each output.
    Keyed(Vec<Label>),
}

impl Structure {
    /// Fails unless it is a structure of this many outputs.
    pub fn check(&self, outputs: usize) -> Result<()> {
        let places = match self {
            Structure::Single => 1,
            Structure::List | Structure::Tuple => outputs,
            Structure::Keyed(keys) => keys.iter().collect::<std::collections::HashSet<_>>().len(),
        };
        let repeats = matches!(self, Structure::Keyed(keys) if keys.len() != places);
        if places == outputs && !repeats {
            return Ok(());
        }
        Err(Error::value(format!(
            "the structure must have one place for each of {outputs} outputs"
        )))
    }
}

/// All that a function is compiled from.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The inputs, in order.
    pub inputs: Vec<Tensor>,
    /// The outputs, as they were built.
    pub outputs: Vec<Tensor>,
    /// How the outputs belong together.
    pub structure: Structure,
    /// Which rewrites run.
    pub optimize: Optimize,
}

/// What a file may hold. All but functions are there for Python's pickles.
#[derive(Clone, Debug)]
pub enum Content {
    /// A function.
    Function(Recipe),
    /// A tensor, with its graph.
    Tensor(Tensor),
    /// A type.
    Type(Type),
    /// A dim.
    Dim(Dim),
    /// A size.
    Size(Size),
    /// A generator, with the number of its streams that are taken.
    Generator(Generator),
}

/// A file that is ready to be written. Its constants have not been copied.
pub struct Encoded {
    text: Vec<u8>,
    arrays: Vec<Arc<Array>>,
    identities: Vec<usize>,
}

impl Encoded {
    /// Fails if `content` holds a callback, or is past a limit of the format.
    pub fn new(content: &Content) -> Result<Encoded> {
        write::encode(content)
    }

    /// The length of the file in bytes.
    pub fn length(&self) -> usize {
        container::length(&self.text, &self.arrays)
    }

    /// What tells its nodes from all others of this process. See [`Shared`].
    pub fn identities(&self) -> &[usize] {
        &self.identities
    }

    /// Writes the bytes of the file.
    pub fn write_to(&self, sink: &mut dyn Write) -> Result<()> {
        container::write(&self.text, &self.arrays, sink).map_err(Error::foreign)
    }

    /// Writes the file at `path`, whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        Staged::replace(path, |file| container::write(&self.text, &self.arrays, file))
            .map_err(Error::foreign)
    }
}

impl Recipe {
    /// Reads a function's file, and hands the recipe to `compile`.
    pub fn load<T>(path: &Path, compile: impl FnOnce(Recipe) -> Result<T>) -> Result<T> {
        let opened = dimwise_files::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (length, mut file) =
            opened.map_err(|cause| Error::foreign(failed("read", path, &cause)))?;
        let loaded = Recipe::read(&mut file, length).and_then(compile);
        loaded.map_err(|error| refused(format_args!("{path:?}"), error))
    }

    /// As [`Recipe::load`], from the bytes of such a file.
    pub fn from_bytes<T>(mut bytes: &[u8], compile: impl FnOnce(Recipe) -> Result<T>) -> Result<T> {
        let length = bytes.len() as u64;
        let loaded = Recipe::read(&mut bytes, length).and_then(compile);
        loaded.map_err(|error| refused("the function", error))
    }

    fn read(source: &mut dyn Read, length: u64) -> Result<Recipe> {
        match read::decode(container::read(source, length)?, None)? {
            Content::Function(recipe) => Ok(recipe),
            _ => Err(Error::value("it holds no function")),
        }
    }
}

impl Shared {
    /// What `bytes` hold, given the [`Encoded::identities`] that they were written with.
    pub fn decode(&mut self, mut bytes: &[u8], identities: &[usize]) -> Result<Content> {
        let length = bytes.len() as u64;
        container::read(&mut bytes, length)
            .and_then(|parts| read::decode(parts, Some((self, identities))))
            .map_err(|error| refused("the pickle", error))
    }
}

/// Whichever rule a file breaks, it is the file that is at fault.
fn refused(what: impl std::fmt::Display, error: Error) -> Error {
    let message = format!("cannot load {what}: {}", dimwise_shape::printable(error.message()));
    match (
        error.kind(),
        std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>()),
    ) {
        (_, Some(cause)) => Error::foreign(io::Error::new(cause.kind(), message)),
        (kind @ dimwise_shape::ErrorKind::Memory, _) => Error::new(kind, message),
        _ => Error::value(message),
    }
}
