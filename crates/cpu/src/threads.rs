//! The pool of threads that large work is spread over.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dimwise_graph::{Error, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::worker::Worker;

/// Less work than this, in units of one addition, is done before another thread would wake.
pub(crate) const PARALLEL_FROM: usize = 600_000;

/// More threads than any machine has cores for are surely a mistake.
const MAX_THREADS: usize = 4096;

struct Threads {
    count: Option<usize>,
    /// The pool, and the process that started it.
    pool: Option<(Arc<ThreadPool>, u32)>,
}

static THREADS: Mutex<Threads> = Mutex::new(Threads { count: None, pool: None });

impl Threads {
    fn lock() -> MutexGuard<'static, Threads> {
        let mut threads = THREADS.lock().unwrap_or_else(PoisonError::into_inner);
        // A forked child inherits the pool but none of its threads, so it cannot even drop it.
        std::mem::forget(threads.pool.take_if(|(_, process)| *process != std::process::id()));
        threads
    }

    fn count(&mut self) -> usize {
        *self.count.get_or_insert_with(|| {
            let asked =
                std::env::var("DIMWISE_THREADS").ok().and_then(|text| text.trim().parse().ok());
            let count = asked.or_else(|| std::thread::available_parallelism().ok());
            count.map_or(1, NonZeroUsize::get).min(MAX_THREADS)
        })
    }

    fn pool(&mut self) -> Option<Arc<ThreadPool>> {
        let count = self.count();
        if self.pool.is_none() && count > 1 {
            let builder = ThreadPoolBuilder::new()
                .num_threads(count)
                .thread_name(|at| format!("dimwise-{at}"));
            self.pool = builder.build().ok().map(|pool| (Arc::new(pool), std::process::id()));
        }
        self.pool.as_ref().map(|(pool, _)| pool.clone())
    }
}

/// The number of threads that large work is spread over.
///
/// Unless it was set, this is `DIMWISE_THREADS`, or else every core that the process may use.
pub fn threads() -> usize {
    Threads::lock().count()
}

/// Sets the number of threads. Results never depend on it.
pub fn set_threads(count: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&count) {
        return Err(Error::value(format!(
            "the number of threads must be from 1 to {MAX_THREADS}, not {count}"
        )));
    }
    let mut threads = Threads::lock();
    if threads.count != Some(count) {
        *threads = Threads { count: Some(count), pool: None };
    }
    Ok(())
}

/// Runs `task`, telling it whether it is in the pool and should use rayon for this much `work`.
pub(crate) fn with_threads<T: Send>(work: usize, task: impl FnOnce(bool) -> T + Send) -> T {
    let is_spread = work >= PARALLEL_FROM && Worker::current().uses_pool;
    match is_spread.then(|| Threads::lock().pool()).flatten() {
        Some(pool) => pool.install(|| task(true)),
        None => task(false),
    }
}
