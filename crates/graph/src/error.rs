use std::fmt;
use std::sync::Arc;

use dimwise_shape::ErrorKind;

use crate::Site;

/// A mistake in building or calling a graph, with the op and the line that it belongs to.
#[derive(Clone, Debug)]
pub struct Error(Box<(dimwise_shape::Error, Option<Site>, Option<Arc<Foreign>>)>);

type Foreign = dyn std::error::Error + Send + Sync;

/// The result of building or calling a graph.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error that belongs to no line yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        dimwise_shape::Error::new(kind, message).into()
    }

    /// Lengths, ranks or names do not fit.
    pub fn shape(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Shape, message)
    }

    /// An index is out of range or malformed.
    pub fn index(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Index, message)
    }

    /// An operand has the wrong dtype or sort.
    pub fn dtype(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Type, message)
    }

    /// An argument or a value in the data is not allowed.
    pub fn value(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Value, message)
    }

    /// Carries an error of foreign code to the caller, who finds it again as the `source`.
    pub fn foreign(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        let mut error = Error::value(cause.to_string());
        error.0.2 = Some(Arc::new(cause));
        error
    }

    /// Blames `site`, unless another is blamed already.
    pub fn at(mut self, site: &Site) -> Error {
        self.0.1.get_or_insert_with(|| site.clone());
        self
    }

    /// The sort of mistake.
    pub fn kind(&self) -> ErrorKind {
        self.0.0.kind
    }

    /// The cause, without the op and the line.
    pub fn message(&self) -> &str {
        &self.0.0.message
    }
}

impl From<dimwise_shape::Error> for Error {
    fn from(error: dimwise_shape::Error) -> Error {
        Error(Box::new((error, None, None)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.1 {
            Some(site) => write!(f, "{}: {}\n  at {}", site.operation, self.message(), site.source),
            None => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.2.as_deref().map(|cause| cause as _)
    }
}
