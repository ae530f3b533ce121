//! Which call, on which of the user's lines, made a node.

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use dimwise_shape::printable;

use crate::Result;

/// A line of the user's program.
#[derive(Clone, Debug)]
pub enum Source {
    /// A line of Rust.
    Rust(&'static Location<'static>),
    /// A line of a script.
    Script {
        /// The script's path.
        file: Arc<str>,
        /// The line, counted from 1.
        line: u32,
    },
}

/// The call that made a node.
#[derive(Clone, Debug)]
pub struct Site {
    /// The name of the function that the user called, which may have made many nodes.
    pub operation: &'static str,
    /// Where the user called it.
    pub source: Source,
}

/// A site as nodes hold it. One call may make thousands.
#[derive(Clone)]
pub(crate) struct SharedSite(pub Arc<Site>);

thread_local! {
    static CURRENT: RefCell<Option<SharedSite>> = const { RefCell::new(None) };
}

/// Runs a builder function, so that its nodes and errors carry `name` and the caller's line.
///
/// Builder functions call each other, and the outermost one is the one that the user knows.
#[track_caller]
pub fn operation<T>(name: &'static str, build: impl FnOnce() -> Result<T>) -> Result<T> {
    if CURRENT.with_borrow(Option::is_some) {
        return build();
    }
    Site { operation: name, source: Source::Rust(Location::caller()) }.enter(build)
}

impl Site {
    /// Runs `build` with this as the site of every node that it makes and of its error.
    pub fn enter<T>(self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        SharedSite::from(self).enter(build)
    }

    /// Runs `build` with this as the site of every node that it makes.
    pub fn around<T>(self, build: impl FnOnce() -> T) -> T {
        SharedSite::from(self).around(build)
    }

    /// Runs a closure of the user's within a builder function, so that its nodes get their own lines.
    pub(crate) fn suspend<T>(build: impl FnOnce() -> T) -> T {
        Site::with_current(None, build)
    }

    fn with_current<T>(site: Option<SharedSite>, build: impl FnOnce() -> T) -> T {
        struct Restore(Option<SharedSite>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(site));
        build()
    }

    /// The site of the nodes that are being made.
    #[track_caller]
    pub fn current() -> Site {
        Arc::unwrap_or_clone(SharedSite::current().0)
    }
}

impl SharedSite {
    /// See [`Site::enter`].
    pub fn enter<T>(self, build: impl FnOnce() -> Result<T>) -> Result<T> {
        self.around(|| build().map_err(|error| error.at(&Site::current())))
    }

    /// See [`Site::around`].
    pub fn around<T>(self, build: impl FnOnce() -> T) -> T {
        Site::with_current(Some(self), build)
    }

    /// See [`Site::current`].
    #[track_caller]
    pub fn current() -> SharedSite {
        let source = Source::Rust(Location::caller());
        CURRENT
            .with_borrow(Clone::clone)
            .unwrap_or_else(|| Site { operation: "build", source }.into())
    }
}

impl From<Site> for SharedSite {
    fn from(site: Site) -> SharedSite {
        SharedSite(site.into())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Rust(location) => write!(f, "{}:{}", location.file(), location.line()),
            Source::Script { file, line } => write!(f, "{}:{line}", printable(file)),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.operation, self.source)
    }
}
