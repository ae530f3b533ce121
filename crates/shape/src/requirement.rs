use crate::{Condition, Error, ErrorKind, Result, Size};

/// A condition that could not be proved, and must be checked once the symbols have values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    /// What must hold.
    pub condition: Condition,
    /// What to report if it does not.
    pub error: Error,
}

/// Collects what a shape rule could not prove.
#[derive(Clone, Debug, Default)]
pub struct Requirements(Vec<Requirement>);

impl Requirements {
    /// Fails at once if `condition` is false, and records it if that is not known yet.
    pub fn require(
        &mut self,
        condition: Condition,
        kind: ErrorKind,
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        match condition.decide() {
            Some(true) => {}
            Some(false) => return Err(Error::new(kind, message())),
            None => self.0.push(Requirement { condition, error: Error::new(kind, message()) }),
        }
        Ok(())
    }

    /// Requires two lengths to be equal, and gives the simpler of them.
    pub fn equal(&mut self, a: &Size, b: &Size, message: impl FnOnce() -> String) -> Result<Size> {
        if a == b {
            return Ok(a.clone());
        }
        self.require(Condition::Equal(a.clone(), b.clone()), ErrorKind::Shape, message)?;
        let complexity = |size: &Size| {
            (size.as_int().is_none(), size.depends_on_data(), size.as_symbol().is_none())
        };
        Ok(if complexity(b) < complexity(a) { b } else { a }.clone())
    }

    /// Requires `low <= high` of two lengths.
    pub fn at_most(
        &mut self,
        low: impl Into<Size>,
        high: impl Into<Size>,
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        self.require(Condition::AtMost(low.into(), high.into()), ErrorKind::Shape, message)
    }

    /// Requires `size` to be fit for a length.
    pub fn length(&mut self, size: &Size) -> Result<()> {
        if size.bounds().min >= 0 {
            return Ok(());
        }
        self.at_most(0, size, || format!("a length may not be negative, but one is {size}"))
    }

    /// Whether everything was proved.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl IntoIterator for Requirements {
    type Item = Requirement;
    type IntoIter = std::vec::IntoIter<Requirement>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
