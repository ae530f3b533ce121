//! Sampling from a compiled log-density with the No-U-Turn Sampler of `nuts-rs`.
//!
//! ```
//! use std::ops::ControlFlow;
//! use dimwise::{DType, Function, Type, derive, input, nuts, shape};
//!
//! let x = input("x", Type::new(DType::F64, shape![2]))?;
//! let logp = ((&x - 3.0)?.square()?.sum(..)? * -0.5)?;
//! let gradient = derive::grad(&logp, &[x.clone()])?.remove(0);
//! let density = Function::new(&[x], &[logp, gradient])?;
//!
//! let starts = [[0.0, 0.0], [1.0, -1.0]];
//! let settings = nuts::Settings { seed: 1, ..nuts::Settings::default() };
//! let chains = nuts::sample(&density, &starts, &settings, |_| ControlFlow::Continue(()))?;
//! let mean = chains[0].positions.iter().sum::<f64>() / 2000.0;
//! assert!((mean - 3.0).abs() < 0.2);
//! # Ok::<(), dimwise::Error>(())
//! ```

mod adapter;
mod diagnostics;

use std::iter::{repeat_n, repeat_with};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use diagnostics::{Convergence, convergence};

use crate::{Error, Function, Result, Worker};

/// How often the caller hears of the chains' progress.
const WATCH_EVERY: Duration = Duration::from_millis(100);

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The draws of each chain after tuning.
    pub draws: usize,
    /// The draws of each chain that tune its step size and its diagonal mass matrix.
    pub tune: usize,
    /// The acceptance rate that the step size is tuned for.
    pub target_accept: f64,
    /// The most doublings of a trajectory.
    pub max_tree_depth: u32,
    /// Fixes the draws.
    pub seed: u64,
    /// The most chains that run at once. With two or more for each chain, large gradients are
    /// spread over [`threads`](crate::threads) too. The draws do not depend on it.
    pub cores: usize,
    /// Whether an error of the log-density ends only the trajectory, as a divergence.
    pub is_divergence: fn(&Error) -> bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            draws: 1000,
            tune: 1000,
            target_accept: 0.8,
            max_tree_depth: 10,
            seed: 0,
            cores: crate::threads(),
            is_divergence: |_| false,
        }
    }
}

/// What the sampler did to make one draw. The names are those that ArviZ knows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    /// The log-density of the draw.
    pub lp: f64,
    /// Its kinetic energy less its log-density.
    pub energy: f64,
    /// How much that exceeds the energy at the start of the trajectory.
    pub energy_error: f64,
    /// The error of the largest magnitude along the trajectory.
    pub max_energy_error: f64,
    /// The mean probability of acceptance along the trajectory.
    pub acceptance_rate: f64,
    /// The step size for the next draw.
    pub step_size: f64,
    /// The best step size known so far.
    pub step_size_bar: f64,
    /// The number of leapfrog steps.
    pub n_steps: u64,
    /// The number of doublings, including one that was given up.
    pub tree_depth: u32,
    /// Whether the trajectory was cut short by [`Settings::max_tree_depth`].
    pub reached_max_treedepth: bool,
    /// The steps from the start of the trajectory to the draw, which are negative backwards.
    pub index_in_trajectory: i64,
    /// Whether the trajectory diverged.
    pub diverging: bool,
    /// The chain's divergences since tuning, up to this draw.
    pub divergences: u64,
    /// The time from the start of the chain to the start of this draw.
    pub started: Duration,
    /// The time that this draw took.
    pub elapsed: Duration,
    /// The processor time that it took, on the chain's thread.
    pub cpu_time: Duration,
}

/// The draws of one chain, after tuning.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// One position after another.
    pub positions: Vec<f64>,
    /// One for each position.
    pub stats: Vec<Stats>,
    /// When the chain started, if it did.
    pub started: Option<Instant>,
}

/// How far a chain has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The draws so far, tuning included.
    pub finished: usize,
    /// Those of the last of them.
    pub latest: Stats,
}

/// Runs a chain from each of `starts`, on threads of their own.
///
/// `density` takes one `float64` vector, and gives its log-density and the gradient of that.
/// `watch` runs on the calling thread, ten times a second and at the end. When it breaks, the chains
/// stop and their draws so far are returned.
pub fn sample(
    density: &Function,
    starts: &[impl AsRef<[f64]> + Sync],
    settings: &Settings,
    mut watch: impl FnMut(&[Progress]) -> ControlFlow<()>,
) -> Result<Vec<Chain>> {
    settings.check()?;
    let progress: Vec<Mutex<Progress>> = starts.iter().map(|_| Mutex::default()).collect();
    let lock = |chain: usize| progress[chain].lock().unwrap_or_else(PoisonError::into_inner);
    let (next, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = |number: usize, done: mpsc::Sender<_>| {
        Worker { number, uses_pool: settings.cores >= 2 * starts.len() }.enter();
        let waiting = repeat_with(|| next.fetch_add(1, Relaxed));
        for chain in waiting.take_while(|&chain| chain < starts.len() && !stop.load(Relaxed)) {
            let (start, report) = (starts[chain].as_ref(), |now| *lock(chain) = now);
            let result = adapter::run_chain(density, chain, start, settings, &stop, report);
            if done.send((chain, result)).is_err() {
                break;
            }
        }
    };
    let mut chains = vec![Chain::default(); starts.len()];
    std::thread::scope(|scope| {
        // However this thread leaves the scope, it must not wait there for whole chains.
        let _stop = RaiseOnDrop(&stop);
        let (done, results) = mpsc::channel();
        for (number, done) in repeat_n(done, settings.cores.min(starts.len())).enumerate() {
            let thread = std::thread::Builder::new().name("dimwise-chain".into());
            thread.spawn_scoped(scope, move || work(number, done)).map_err(Error::foreign)?;
        }
        let mut look = || watch(&(0..starts.len()).map(|chain| *lock(chain)).collect::<Vec<_>>());
        let mut due = Instant::now() + WATCH_EVERY;
        loop {
            match results.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok((chain, result)) => chains[chain] = result?,
                Err(RecvTimeoutError::Timeout) => {
                    stop.fetch_or(look().is_break(), Relaxed);
                    due = Instant::now() + WATCH_EVERY;
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let _nothing_left_to_stop = look();
        Ok(chains)
    })
}

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Settings {
    fn check(&self) -> Result<()> {
        let Settings { target_accept, max_tree_depth, .. } = *self;
        let problem = if !(target_accept > 0.0 && target_accept < 1.0) {
            format!("target_accept must be between 0 and 1, not {target_accept}")
        } else if !(1..=62).contains(&max_tree_depth) {
            format!("the maximum tree depth must be from 1 to 62, not {max_tree_depth}")
        } else if self.cores == 0 {
            "cores must be at least 1".into()
        } else {
            return Ok(());
        };
        Err(Error::value(problem))
    }
}
