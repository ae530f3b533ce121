//! Threads that call one function side by side, many times over, as the chains of a sampler do.

use std::cell::Cell;
use std::sync::Mutex;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::threads::lock_soon;

/// Workers whose numbers differ by a multiple of this share a shelf.
const SHELVES: usize = 16;
/// How many more calls at once keep their plans and scratch.
const MAX_SPARE: usize = 256;

thread_local! {
    static CURRENT: Cell<Worker> = const { Cell::new(Worker { number: 0, uses_pool: true }) };
}

/// One of several threads that call the same functions at once.
#[derive(Clone, Copy, Debug)]
pub struct Worker {
    /// Workers of different numbers use different scratch memory, and do not wait for each other.
    pub number: usize,
    /// Whether large work is spread over the pool. That only costs time if the workers fill the
    /// cores already.
    pub uses_pool: bool,
}

impl Worker {
    /// Makes the calling thread this worker from now on. Results never depend on it.
    pub fn enter(self) {
        CURRENT.set(self);
    }

    #[inline]
    pub(crate) fn current() -> Worker {
        CURRENT.get()
    }
}

/// Two cache lines, since processors fetch them in pairs. Nobody waits for its lock, which is the kind
/// that costs least to take and to give back.
#[repr(align(128))]
struct Shelf<T>(SpinMutex<Option<Box<T>>>);

/// Keeps a `T` for each call that runs at the same time. Each worker has one of its own, which so
/// stays in the cache of that worker's core.
pub(crate) struct Workspaces<T> {
    shelves: Box<[Shelf<T>; SHELVES]>,
    #[allow(
        clippy::vec_box,
        reason = "a call moves its workspace in and out, and that must be cheap"
    )]
    spare: Mutex<Vec<Box<T>>>,
}

/// The shelf that a workspace goes back to.
pub(crate) type Home<'a, T> = Option<SpinMutexGuard<'a, Option<Box<T>>>>;

impl<T> Default for Workspaces<T> {
    fn default() -> Self {
        let shelves = Box::new(std::array::from_fn(|_| Shelf(SpinMutex::new(None))));
        Workspaces { shelves, spare: Mutex::default() }
    }
}

impl<T> Workspaces<T> {
    /// An idle workspace, if there is one.
    #[inline(always)]
    pub fn take(&self) -> (Option<Box<T>>, Home<'_, T>) {
        match self.shelves[Worker::current().number % SHELVES].0.try_lock() {
            Some(mut home) => (home.take(), Some(home)),
            None => (lock_soon(&self.spare).and_then(|mut spare| spare.pop()), None),
        }
    }

    #[inline(always)]
    pub fn put_back(&self, workspace: Box<T>, home: Home<T>) {
        if let Some(mut home) = home {
            *home = Some(workspace);
        } else if let Some(mut spare) =
            lock_soon(&self.spare).filter(|spare| spare.len() < MAX_SPARE)
        {
            spare.push(workspace);
        }
    }
}
