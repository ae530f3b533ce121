//! What the actions of one call share, and how the call is stopped.

use std::cell::Cell;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use dimwise_graph::{Error, Result};
use dimwise_kernels::{Halt, Level, Stop};
use dimwise_shape::ErrorKind;

/// Loops ask whether to stop after this much work, which takes some tens of milliseconds.
pub(crate) const WORK_BETWEEN_POLLS: usize = 1 << 27;
/// A single kernel or fused loop with less work than this ends soon enough by itself.
pub(crate) const WATCHED_FROM: usize = 1 << 29;
const POLL: Duration = Duration::from_millis(20);

/// Tells a call to stop, by giving the error to stop with.
pub type Interrupt = fn() -> Result<()>;

/// What all the actions of a call share.
pub(crate) struct Context {
    pub level: Level,
    pub seed: u64,
    interrupt: Option<Interrupt>,
    work_since_poll: Cell<usize>,
}

impl Context {
    pub fn new(level: Level, seed: u64, interrupt: Option<Interrupt>) -> Context {
        Context { level, seed, interrupt, work_since_poll: Cell::new(0) }
    }

    /// Notes some work that is done, and fails if the caller wants it to stop.
    pub fn spend(&self, work: usize) -> Result<()> {
        let total = self.work_since_poll.get().saturating_add(work);
        let is_due = total >= WORK_BETWEEN_POLLS;
        self.work_since_poll.set(if is_due { 0 } else { total });
        self.interrupt.filter(|_| is_due).map_or(Ok(()), |interrupt| interrupt())
    }

    /// Runs one kernel or fused loop. A long one gets a thread, so that this one is free to ask.
    #[inline]
    pub fn watch(&self, work: usize, task: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        match self.interrupt {
            Some(interrupt) if work >= WATCHED_FROM => run_aside(interrupt, Box::new(task)),
            _ => Halt::catch(task).map_err(explain)?.and_then(|()| self.spend(work)),
        }
    }
}

fn run_aside(
    interrupt: Interrupt,
    task: Box<dyn FnOnce() -> Result<()> + Send + '_>,
) -> Result<()> {
    let (stop, (running, ended)) = (Stop::default(), channel::<()>());
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, || {
            let _running = running;
            stop.heed();
            Halt::catch(task)
        });
        let worker = worker.map_err(|_| explain(Halt::NoThread))?;
        let mut verdict = Ok(());
        while verdict.is_ok() && ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            verdict = interrupt();
        }
        stop.raise();
        let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        verdict.and_then(|()| outcome.map_err(explain)?)
    })
}

#[cold]
fn explain(halt: Halt) -> Error {
    let message = match halt {
        Halt::OutOfMemory(bytes) => format!("cannot allocate {bytes} bytes to work in"),
        Halt::NoThread => "cannot start a thread".into(),
        Halt::Stopped => unreachable!("work is stopped only for an error, which takes its place"),
    };
    Error::new(ErrorKind::Memory, message)
}
