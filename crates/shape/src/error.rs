use std::fmt;

/// What sort of mistake an error reports. Python raises a different exception for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Lengths, ranks, names or a pattern do not fit.
    Shape,
    /// An index is out of range or malformed.
    Index,
    /// A label is not on its axis.
    Label,
    /// An operand has the wrong dtype or sort.
    Type,
    /// An argument or a value in the data is not allowed.
    Value,
    /// An integer does not fit its dtype.
    Overflow,
    /// A result is too large for memory.
    Memory,
}

/// A mistake, with a message for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The sort of mistake.
    pub kind: ErrorKind,
    /// The cause and, where there is one, the likely mend.
    pub message: String,
}

/// The result of a shape rule.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into() }
    }

    /// An error of kind [`ErrorKind::Shape`].
    pub fn shape(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Shape, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
