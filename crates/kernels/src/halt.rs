//! Leaving a kernel early, when it is told to stop or has no memory for its scratch.
//!
//! Both unwind the stack up to [`Halt::catch`], so no kernel needs a path for them.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use bytemuck::Zeroable;

/// Why work ended early. What it was writing then holds anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// Its [`Stop`] was raised.
    Stopped,
    /// It could not get this many bytes.
    OutOfMemory(usize),
    /// It could not start a thread.
    NoThread,
}

impl Halt {
    /// Runs `work`, which may halt. A panic passes through.
    #[inline]
    pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Halt> {
        catch_unwind(AssertUnwindSafe(work))
            .map_err(|payload| *payload.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// Ends the work that is under way.
    pub fn raise(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

/// A flag that halts the threads which heed it, each at its next [`Stop::checkpoint`].
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

thread_local! {
    static HEEDED: OnceCell<Stop> = const { OnceCell::new() };
}

impl Stop {
    /// Has the current thread heed this flag for the rest of its life.
    pub fn heed(&self) {
        HEEDED.with(|heeded| _ = heeded.set(self.clone()));
    }

    /// The flag that the current thread heeds.
    pub fn heeded() -> Option<Stop> {
        HEEDED.with(|heeded| heeded.get().cloned())
    }

    /// Tells the threads to stop.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Halts if the current thread has been told to.
    #[inline]
    pub fn checkpoint() {
        if HEEDED.with(|heeded| heeded.get().is_some_and(|stop| stop.0.load(Ordering::Relaxed))) {
            Halt::Stopped.raise();
        }
    }
}

/// A factorisation of fewer multiplications than this ends soon enough by itself.
const WORTH_LEAVING: usize = 1 << 28;

/// Runs `work`, which has no checkpoints. If it is long and may be told to stop, it gets a thread of
/// its own, which is then left to finish alone.
pub(crate) fn abandonable<T: Send + 'static>(
    multiplications: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if multiplications < WORTH_LEAVING || Stop::heeded().is_none() {
        return work();
    }
    let (running, ended) = channel::<()>();
    let worker = thread::Builder::new().spawn(move || {
        let _running = running;
        work()
    });
    let worker = worker.unwrap_or_else(|_| Halt::NoThread.raise());
    while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
        Stop::checkpoint();
    }
    worker.join().unwrap_or_else(|payload| resume_unwind(payload))
}

/// Scratch of a size that the operands choose.
pub(crate) fn zeroed<T: Zeroable>(len: usize) -> Vec<T> {
    bytemuck::try_zeroed_vec(len)
        .unwrap_or_else(|()| Halt::OutOfMemory(len.saturating_mul(size_of::<T>())).raise())
}

/// Halts unless there is room for scratch that is then allocated in many pieces.
pub(crate) fn require_room(bytes: usize) {
    let mut room = Vec::<u8>::new();
    if room.try_reserve_exact(bytes).is_err() {
        Halt::OutOfMemory(bytes).raise();
    }
    std::hint::black_box(room);
}
