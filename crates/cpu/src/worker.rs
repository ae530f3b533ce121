//! Threads that call one function side by side, many times over, as the chains of a sampler do.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use crate::threads::lock_soon;

/// Workers whose numbers differ by a multiple of this share a shelf.
const SHELVES: usize = 16;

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

    pub(crate) fn current() -> Worker {
        CURRENT.get()
    }
}

/// Two cache lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Shelf<T>(Mutex<T>);

/// A `T` for each worker, which so stays in the cache of that worker's core.
#[derive(Default)]
pub(crate) struct PerWorker<T>(Box<[Shelf<T>; SHELVES]>);

impl<T> PerWorker<T> {
    pub fn lock_soon(&self) -> Option<MutexGuard<'_, T>> {
        lock_soon(&self.0[Worker::current().number % SHELVES].0)
    }
}
