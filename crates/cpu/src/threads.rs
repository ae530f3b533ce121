//! The pool of threads that large work is spread over.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use dimwise_graph::{Error, Result};
use dimwise_kernels::Stop;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::context::WATCHED_FROM;
use crate::worker::Worker;

/// Less work than this, in units of one addition, is done before another thread would wake.
pub(crate) const PARALLEL_FROM: usize = 600_000;

/// More threads than any machine has cores for are surely a mistake.
const MAX_THREADS: usize = 4096;

/// The number of threads, or 0 until it is first asked for.
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The pool that all calls share, and the process that started it.
static SHARED: Mutex<Option<(Arc<ThreadPool>, u32)>> = Mutex::new(None);

/// The number of threads that large work is spread over.
///
/// Unless it was set, this is `DIMWISE_THREADS`, or else every core that the process may use.
pub fn threads() -> usize {
    if COUNT.load(Ordering::Relaxed) == 0 {
        let asked = std::env::var("DIMWISE_THREADS").ok().and_then(|text| text.trim().parse().ok());
        let count = asked.or_else(|| std::thread::available_parallelism().ok());
        let count = count.map_or(1, NonZeroUsize::get).min(MAX_THREADS);
        let _ = COUNT.compare_exchange(0, count, Ordering::Relaxed, Ordering::Relaxed);
    }
    COUNT.load(Ordering::Relaxed)
}

/// Sets the number of threads. Results never depend on it.
pub fn set_threads(count: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&count) {
        return Err(Error::value(format!(
            "the number of threads must be from 1 to {MAX_THREADS}, not {count}"
        )));
    }
    COUNT.store(count, Ordering::Relaxed);
    Ok(())
}

/// Takes a lock that is only ever held for a moment, or gives up: a forked child may find it held by
/// a thread that it does not have.
#[inline]
pub(crate) fn lock_soon<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..200).find_map(|_| mutex.try_lock().map_err(|_| std::thread::yield_now()).ok())
}

fn start(count: usize, stop: Option<Stop>) -> Option<Arc<ThreadPool>> {
    let builder = ThreadPoolBuilder::new().num_threads(count);
    let builder = builder.thread_name(|at| format!("dimwise-{at}"));
    builder.start_handler(move |_| stop.iter().for_each(Stop::heed)).build().ok().map(Arc::new)
}

/// The threads for this much work, or `None` if the current one must do it alone.
fn pool(work: usize) -> Option<Arc<ThreadPool>> {
    let is_spread = work >= PARALLEL_FROM && Worker::current().uses_pool;
    let count = is_spread.then(threads).filter(|&count| count > 1)?;
    // Work that may be told to stop needs threads that no other call uses.
    if let Some(stop) = Stop::heeded().filter(|_| work / count >= WATCHED_FROM) {
        return start(count, Some(stop));
    }
    let process = std::process::id();
    let Some(mut shared) = lock_soon(&SHARED) else { return start(count, None) };
    // A forked child inherits the pool but none of its threads, and so cannot even drop it.
    std::mem::forget(shared.take_if(|(_, owner)| *owner != process));
    shared.take_if(|(pool, _)| pool.current_num_threads() != count);
    if shared.is_none() {
        *shared = start(count, None).map(|pool| (pool, process));
    }
    shared.as_ref().map(|(pool, _)| pool.clone())
}

/// Runs `task`, telling it whether it is in a pool and should use rayon for this much `work`.
pub(crate) fn with_threads<T: Send>(work: usize, task: impl FnOnce(bool) -> T + Send) -> T {
    match pool(work) {
        Some(pool) => pool.install(|| task(true)),
        None => task(false),
    }
}
