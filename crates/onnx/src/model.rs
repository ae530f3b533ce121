use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::file::Source;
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
    /// Maps and parses a file. Its external data is looked for in the same folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        let in_file = |error: Error| match error.kind() {
            ErrorKind::Invalid => {
                Error::invalid(format!("cannot read {:?}: {error}", path.as_ref()))
            }
            _ => error,
        };
        Source::map(path.as_ref()).and_then(Model::parse).map_err(in_file)
    }

    /// Parses a serialised model, without copying it.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Model> {
        Model::parse(Source::Memory(Box::new(bytes)))
    }

    fn parse(source: Source) -> Result<Model> {
        Ok(Model(Arc::new(Parsed::try_new(source, |source| ModelProto::parse(source.bytes()))?)))
    }

    /// Infers the type, shape and small contents of every value, with the input dims in `sizes` fixed.
    ///
    /// Fails with [`ErrorKind::Contradiction`] if a node cannot run for any size that is left.
    pub fn infer(&self, sizes: &[(&str, i64)]) -> Result<Inference> {
        Inference::new(self, self.analyse(sizes, true, SMALL)?)
    }

    /// Makes a model with fewer nodes that gives the same outputs for every input that this one
    /// runs on. The input dims in `sizes` become fixed.
    pub fn simplify(&self, sizes: &[(&str, i64)]) -> Result<Simplified<'_>> {
        simplify::run(self, self.analyse(sizes, false, simplify::FOLD_LIMIT)?)
    }

    fn analyse(
        &self,
        sizes: &[(&str, i64)],
        may_assume: bool,
        fold_limit: usize,
    ) -> Result<Findings> {
        infer::run(
            self.proto()?,
            self.source().folder(),
            &Settings { sizes, may_assume, fold_limit },
        )
    }

    pub(crate) fn source(&self) -> &Source {
        self.0.borrow_owner()
    }

    pub(crate) fn proto(&self) -> Result<&ModelProto<'_>> {
        self.source().check_unchanged().map(|()| self.0.borrow_dependent())
    }
}
