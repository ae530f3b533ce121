use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::file::{Source, Weights};
use crate::infer::{self, Findings, SMALL, Settings};
use crate::inference::Inference;
use crate::proto::ModelProto;
use crate::simplify::{self, Simplified};

self_cell::self_cell! {
    struct Parsed {
        owner: Source,
        #[covariant]
        dependent: ModelProto,
    }
}

/// A parsed ONNX model. Its weights stay where they are, unread, and cloning it is cheap.
#[derive(Clone)]
pub struct Model(Arc<Parsed>);

impl Model {
    /// Parses a file, which is mapped if it is large. Its external data is looked for in the same folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        Model::open_with(path.as_ref(), Weights::Untouched)
    }

    /// Like [`open`](Self::open), and quicker for a large model that will be saved. It does not
    /// take care to keep the weights out of memory, since saving brings them in.
    pub fn open_to_save(path: impl AsRef<Path>) -> Result<Model> {
        Model::open_with(path.as_ref(), Weights::Copied)
    }

    fn open_with(path: &Path, weights: Weights) -> Result<Model> {
        let in_file = |error: Error| match error.kind() {
            ErrorKind::Invalid => Error::invalid(format!("cannot read {path:?}: {error}")),
            _ => error,
        };
        Source::open(path, weights).and_then(Model::parse).map_err(in_file)
    }

    /// Parses a serialised model, without copying it.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Model> {
        Model::parse(Source::in_memory(bytes))
    }

    fn parse(source: Source) -> Result<Model> {
        Ok(Model(Arc::new(Parsed::try_new(source, |source| ModelProto::parse(source.bytes()))?)))
    }

    /// Infers the type, shape and small contents of every value, with the input dims in `sizes` fixed.
    ///
    /// Fails with [`ErrorKind::Contradiction`] if a node cannot run for any size that is left.
    pub fn infer(&self, sizes: &[(&str, i64)]) -> Result<Inference> {
        let settings = Settings { sizes, may_assume: true, is_reported: true, fold_limit: SMALL };
        Inference::new(self, self.analyse(&settings)?)
    }

    /// Makes a model with fewer nodes that gives the same outputs for every input that this one
    /// runs on. The input dims in `sizes` become fixed.
    pub fn simplify(&self, sizes: &[(&str, i64)]) -> Result<Simplified<'_>> {
        let fold_limit = simplify::FOLD_LIMIT;
        let settings = Settings { sizes, may_assume: false, is_reported: false, fold_limit };
        simplify::run(self, self.analyse(&settings)?)
    }

    fn analyse(&self, settings: &Settings<'_>) -> Result<Findings> {
        infer::run(self.proto()?, self.source().folder(), settings)
    }

    pub(crate) fn source(&self) -> &Source {
        self.0.borrow_owner()
    }

    pub(crate) fn proto(&self) -> Result<&ModelProto<'_>> {
        self.source().check_unchanged().map(|()| self.0.borrow_dependent())
    }
}
